//! The rows and columns of a detector, worked out from its pixels' places.

use std::ops::Range;

use super::neighbours::{Buckets, bounds, spacing};
use crate::data::{Geometry, memory};
use crate::error::Result;

/// Pixels whose nearest neighbours give the pitch and the direction of the rows.
const SAMPLE: usize = 200;
/// Cells are made larger than pixels, if those fill less than this share of their box.
const LEAST_FILL: f64 = 0.25;

pub type Cell = [u16; 2];

/// The cells from `[0].start, [1].start` up to `[0].end, [1].end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Block(pub [Range<usize>; 2]);

impl Block {
    #[inline]
    pub fn contains(&self, cell: Cell) -> bool {
        self.0[0].contains(&cell[0].into()) & self.0[1].contains(&cell[1].into())
    }

    /// This block with another range on one axis.
    pub fn with(&self, axis: usize, range: Range<usize>) -> Self {
        let mut block = self.clone();
        block.0[axis] = range;
        block
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.start < b.end && b.start < a.end)
    }

    /// Without a rim of this depth.
    pub fn shrunk(&self, depth: usize) -> Self {
        let shrink = |all: &Range<usize>| {
            let start = all.end.min(all.start + depth);
            start..start.max(all.end.saturating_sub(depth))
        };
        Self(self.0.each_ref().map(shrink))
    }
}

pub struct Lattice {
    pub shape: [usize; 2],
    /// Each pixel's cell, unless it is left out.
    pub cells: Vec<Option<Cell>>,
    /// Where the beam is, in cells.
    beam: [f64; 2],
    /// `[m][n]`: the pixels in the cells before `m` and `n`.
    areas: Vec<u32>,
}

impl Lattice {
    pub fn new(geometry: &Geometry, buckets: &Buckets, left_out: &[bool]) -> Result<Self> {
        let (positions, n_used) = (&geometry.positions, geometry.used().count());
        let step = |i: usize| {
            let (own, other) = (positions[i], positions[buckets.nearest(i, left_out)?[0] as usize]);
            Some((other.0 - own.0, other.1 - own.1))
        };
        let steps =
            Vec::from_iter(geometry.used().step_by(n_used.div_ceil(SAMPLE)).filter_map(step));
        let mut lengths = Vec::from_iter(steps.iter().map(|(x, y)| x.hypot(*y)));
        lengths.sort_unstable_by(f64::total_cmp);
        // Four times the angle is the same for all four ways along a lattice.
        let turns = steps.iter().map(|(x, y)| (4.0 * y.atan2(*x)).sin_cos());
        let (sin, cos) = turns.fold((0.0, 0.0), |sum, turn| (sum.0 + turn.0, sum.1 + turn.1));
        let (sin, cos) = (f64::atan2(sin, cos) / 4.0).sin_cos();
        let along = |i: usize| {
            let (x, y) = positions[i];
            (x * cos + y * sin, y * cos - x * sin)
        };

        let (corner, sides) = bounds(geometry.used().map(along));
        let least = (LEAST_FILL.sqrt() * spacing(sides, n_used)).max(sides.0.max(sides.1) / 6e4);
        let pitch = lengths.get(lengths.len() / 2).map_or(least, |length| length.max(least));
        let index = |offset: f64| (offset / pitch + 0.5) as u16;
        let cell = |i: usize| [index(along(i).0 - corner.0), index(along(i).1 - corner.1)];
        let is_kept = |i: usize| geometry.uses(i) && !left_out[i];
        let cells = memory::collect((0..positions.len()).map(|i| is_kept(i).then(|| cell(i))))?;

        let shape = [sides.0, sides.1].map(|side| usize::from(index(side)) + 1);
        let width = shape[1] + 1;
        let mut areas: Vec<u32> = memory::zeros((shape[0] + 1) * width)?;
        for &[m, n] in cells.iter().flatten() {
            areas[(usize::from(m) + 1) * width + usize::from(n) + 1] += 1;
        }
        for row in areas.chunks_mut(width) {
            (1..width).for_each(|n| row[n] += row[n - 1]);
        }
        (width..areas.len()).for_each(|at| areas[at] += areas[at - width]);
        Ok(Self { shape, cells, beam: [-corner.0 / pitch, -corner.1 / pitch], areas })
    }

    /// The pixels in a block.
    #[inline]
    pub fn area(&self, Block([m, n]): &Block) -> f64 {
        let before = |m: usize, n: usize| f64::from(self.areas[m * (self.shape[1] + 1) + n]);
        before(m.end, n.end) - before(m.start, n.end) - before(m.end, n.start)
            + before(m.start, n.start)
    }

    /// The cells across the beam from a block.
    pub fn opposite(&self, block: &Block) -> Block {
        Block([0, 1].map(|axis| {
            let across = |edge: usize| (2.0 * self.beam[axis] + 1.0 - edge as f64).round() as usize;
            let across = |edge: usize| across(edge).min(self.shape[axis]);
            across(block.0[axis].end)..across(block.0[axis].start)
        }))
    }

    /// A block with a further rim of this depth.
    pub fn grown(&self, block: &Block, depth: usize) -> Block {
        Block([0, 1].map(|axis| {
            let range = &block.0[axis];
            range.start.saturating_sub(depth)..self.shape[axis].min(range.end + depth)
        }))
    }
}
