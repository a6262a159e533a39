//! The nearest pixels to a pixel, on a detector that is only a list of places.

use crate::data::{Geometry, memory};
use crate::error::Result;

/// As many as touch a pixel of a square lattice.
pub const NEIGHBOURS: usize = 8;
/// The side of a bucket in pixels, at which the neighbours mostly lie in the nine nearest buckets.
const BUCKET: f64 = 1.5;
/// A pixel that lacks neighbours within so many buckets stands alone.
const FURTHEST: usize = 8;

/// The pixels in use, sorted into square buckets.
pub struct Buckets<'a> {
    positions: &'a [(f64, f64)],
    corner: (f64, f64),
    side: f64,
    shape: (usize, usize),
    /// Where each bucket's pixels start.
    starts: Vec<u32>,
    pixels: Vec<u32>,
}

/// The least corner of a box round the points, and its sides.
pub fn bounds(points: impl Iterator<Item = (f64, f64)>) -> ((f64, f64), (f64, f64)) {
    let (mut low, mut high) = ((f64::MAX, f64::MAX), (f64::MIN, f64::MIN));
    for (x, y) in points {
        (low, high) = ((low.0.min(x), low.1.min(y)), (high.0.max(x), high.1.max(y)));
    }
    (low, (high.0 - low.0, high.1 - low.1))
}

/// The spacing of so many points that fill a box, or a line.
pub fn spacing((width, height): (f64, f64), count: usize) -> f64 {
    (width * height / count as f64).sqrt().max(width.max(height) / count as f64).max(1e-9)
}

impl<'a> Buckets<'a> {
    pub fn new(geometry: &'a Geometry) -> Result<Self> {
        let (positions, n_used) = (&geometry.positions[..], geometry.used().count());
        let (corner, sides) = bounds(geometry.used().map(|i| positions[i]));
        let side = BUCKET * spacing(sides, n_used);
        let shape = ((sides.0 / side) as usize + 1, (sides.1 / side) as usize + 1);
        let (starts, pixels) = (memory::zeros(shape.0 * shape.1 + 2)?, memory::zeros(n_used)?);
        let mut buckets = Self { positions, corner, side, shape, starts, pixels };
        for i in geometry.used() {
            let (m, n) = buckets.place(i);
            buckets.starts[m * shape.1 + n + 2] += 1;
        }
        (1..buckets.starts.len()).for_each(|at| buckets.starts[at] += buckets.starts[at - 1]);
        for i in geometry.used() {
            let (m, n) = buckets.place(i);
            let next = &mut buckets.starts[m * shape.1 + n + 1];
            buckets.pixels[*next as usize] = i as u32;
            *next += 1;
        }
        Ok(buckets)
    }

    fn place(&self, pixel: usize) -> (usize, usize) {
        let (x, y) = self.positions[pixel];
        (((x - self.corner.0) / self.side) as usize, ((y - self.corner.1) / self.side) as usize)
    }

    /// The nearest of the other pixels that are not left out, nearest first.
    pub fn nearest(&self, pixel: usize, left_out: &[bool]) -> Option<[u32; NEIGHBOURS]> {
        let ((x, y), (m, n)) = (self.positions[pixel], self.place(pixel));
        (1..=FURTHEST).find_map(|reach| {
            let mut best = [((reach as f64 * self.side).powi(2), u32::MAX); NEIGHBOURS];
            let (first, end) = (n.saturating_sub(reach), self.shape.1.min(n + reach + 1));
            for row in m.saturating_sub(reach)..self.shape.0.min(m + reach + 1) {
                let [first, end] = [first, end].map(|n| self.starts[row * self.shape.1 + n]);
                for &other in &self.pixels[first as usize..end as usize] {
                    let (u, v) = self.positions[other as usize];
                    let distance = (u - x).powi(2) + (v - y).powi(2);
                    let is_nearer = distance < best[NEIGHBOURS - 1].0;
                    if is_nearer && other as usize != pixel && !left_out[other as usize] {
                        let at = best.partition_point(|near| near.0 <= distance);
                        best.copy_within(at..NEIGHBOURS - 1, at + 1);
                        best[at] = (distance, other);
                    }
                }
            }
            (best[NEIGHBOURS - 1].1 != u32::MAX).then(|| best.map(|near| near.1))
        })
    }
}
