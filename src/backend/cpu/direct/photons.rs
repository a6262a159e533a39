//! Some frames sorted by block of pixels, so that one block of a table serves them all while it is
//! in cache.

use bytemuck::Zeroable;

use super::table::{DirectTables, LEAST_BLOCK};
use crate::backend::batch::{Batch, Shot};
use crate::backend::cpu::simd::resize;
use crate::backend::cpu::tables::Tables;
use crate::backend::rules::FLOOR;
use crate::data::chunk::Lit;
use crate::data::detector::{GOOD, MERGE_ONLY};
use crate::data::memory;
use crate::error::Result;

/// Under background, a count up to this is so many factors of a product. A logarithm costs more.
const MOST_REPEATS: u32 = 5;

#[derive(Clone, Copy, Zeroable)]
pub struct Entry {
    /// The pixel, from the start of its block.
    pub row: u32,
    pub count: f32,
}

/// Under background, `T = base · (signal · V + background)` for a table value `V`. The two add up
/// to 1, so the factor stays between `V` and 1.
#[derive(Clone, Copy, Zeroable)]
pub struct Mix {
    pub signal: f32,
    pub background: f32,
}

/// One frame's entries in a block. They start where the segment before ends, and are of three kinds.
#[derive(Clone, Copy, Zeroable)]
pub struct Segment {
    /// Where [`PLAIN`], [`LARGE`] and [`MERGED`] entries end.
    pub ends: [u32; 3],
    pub least_background: f32,
}

/// Entries that orient and, under background, have a count of 1.
pub const PLAIN: usize = 0;
/// Under background, those that orient and have large counts.
pub const LARGE: usize = 1;
/// Those that do not orient.
pub const MERGED: usize = 2;

#[derive(Default)]
pub struct Photons {
    /// The frames' places in the batch.
    pub shots: Vec<u32>,
    /// Each frame's `Σ K log T` where the table is 1.
    pub offsets: Vec<f64>,
    entries: Vec<Entry>,
    /// Under background, one of each for every entry. The second is `count / base`.
    mixes: Vec<Mix>,
    per_base: Vec<f32>,
    /// `[block][frame]`, after an empty one.
    segments: Vec<Segment>,
}

/// The frames' entries in one block.
pub struct Block<'a> {
    pub entries: &'a [Entry],
    pub mixes: &'a [Mix],
    per_base: &'a [f32],
    /// One for each frame, after the one that says where they start.
    pub segments: &'a [Segment],
}

/// One frame's entries in one block.
pub struct Terms<'a> {
    pub entries: &'a [Entry],
    pub mixes: &'a [Mix],
    pub per_base: &'a [f32],
}

impl<'a> Block<'a> {
    pub fn is_empty(&self) -> bool {
        self.segments[0].ends[MERGED] == self.segments[self.segments.len() - 1].ends[MERGED]
    }

    #[inline(always)]
    pub fn frame(&self, frame: usize) -> Terms<'a> {
        let [start, end] = [frame, frame + 1].map(|at| self.segments[at].ends[MERGED] as usize);
        Terms {
            entries: &self.entries[start..end],
            mixes: self.mixes.get(start..end).unwrap_or_default(),
            per_base: self.per_base.get(start..end).unwrap_or_default(),
        }
    }
}

impl Photons {
    /// The most that a shot takes here.
    pub fn bytes(tables: &Tables, batch: &Batch, shot: &Shot) -> usize {
        let (n_lit, geometry) = (batch.lit(shot).len(), tables.model.geometry);
        let entries = if tables.is_mixed {
            let merged = if geometry.has_merge_only { n_lit } else { 0 };
            let most = (MOST_REPEATS as usize * n_lit).min(shot.photons as usize + merged);
            most * size_of::<(Entry, Mix, f32)>()
        } else {
            n_lit * size_of::<Entry>()
        };
        entries + geometry.n_pixels().div_ceil(LEAST_BLOCK) * size_of::<Segment>()
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> Block<'_> {
        let segments = &self.segments[index * self.shots.len()..=(index + 1) * self.shots.len()];
        Block { entries: &self.entries, mixes: &self.mixes, per_base: &self.per_base, segments }
    }

    pub fn pack(
        &mut self,
        tables: &Tables,
        classes: &DirectTables,
        batch: Batch,
        shots: &[u32],
    ) -> Result<()> {
        let (model, is_mixed, mask) =
            (tables.model, tables.is_mixed, &tables.model.geometry.mask[..]);
        // A lit pixel's kind, its number of entries, and their count.
        let sort = |lit: Lit| match mask[lit.pixel as usize] {
            GOOD if !is_mixed => (PLAIN, 1, lit.count),
            GOOD if lit.count <= MOST_REPEATS => (PLAIN, lit.count, 1),
            GOOD => (LARGE, 1, lit.count),
            other => (MERGED, u32::from(other == MERGE_ONLY), lit.count),
        };
        let bits = classes.block_size.ilog2();
        let segment_of =
            |lit: Lit, frame: usize| 1 + (lit.pixel >> bits) as usize * shots.len() + frame;
        let frames = || shots.iter().map(|&shot| &batch.shots[shot as usize]).enumerate();

        // Each kind's entries are counted, which gives their start. Filling moves that to their end.
        let empty = Segment { ends: [0; 3], least_background: 1.0 };
        self.segments = memory::filled(1 + classes.n_blocks * shots.len(), empty)?;
        for (frame, shot) in frames() {
            for lit in batch.lit(shot) {
                let (kind, repeats, _) = sort(lit);
                self.segments[segment_of(lit, frame)].ends[kind] += repeats;
            }
        }
        let counts = self.segments.iter_mut().flat_map(|segment| &mut segment.ends);
        let n_entries =
            counts.fold(0, |start, slot| start + std::mem::replace(slot, start)) as usize;
        resize(&mut self.entries, n_entries)?;
        resize(&mut self.mixes, if is_mixed { n_entries } else { 0 })?;
        resize(&mut self.per_base, self.mixes.len())?;

        (self.shots, self.offsets) = (shots.to_vec(), Vec::new());
        for (frame, shot) in frames() {
            let mut offset = if is_mixed { 0.0 } else { shot.photons * shot.signal.ln() };
            for lit in batch.lit(shot) {
                let ((kind, repeats, count), pixel) = (sort(lit), lit.pixel as usize);
                let segment = &mut self.segments[segment_of(lit, frame)];
                let places = segment.ends[kind] as usize..(segment.ends[kind] + repeats) as usize;
                segment.ends[kind] += repeats;
                let entry =
                    Entry { row: lit.pixel & ((1 << bits) - 1), count: count as i32 as f32 };
                let [unit, mut log_base] = classes.units[pixel];
                if is_mixed {
                    let signal = shot.signal * unit;
                    let background = model.background(batch.weights(shot), pixel).max(FLOOR);
                    let share = (signal + background).recip();
                    let mix = Mix {
                        signal: (signal * share) as f32,
                        background: (background * share) as f32,
                    };
                    segment.least_background = segment.least_background.min(mix.background);
                    log_base = ((signal + background) as f32).ln().into();
                    for at in places.clone() {
                        (self.mixes[at], self.per_base[at]) = (mix, entry.count * share as f32);
                    }
                }
                places.for_each(|at| self.entries[at] = entry);
                offset += if kind == MERGED { 0.0 } else { f64::from(lit.count) * log_base };
            }
            self.offsets.push(offset);
        }
        Ok(())
    }
}
