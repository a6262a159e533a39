//! The detector cut into sectors of rings, each large enough for its photons to be tested.

use std::f64::consts::TAU;

use crate::data::geometry::Turn;
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel;

const RINGS: usize = 6;
const SECTORS: usize = 16;
pub const N_CELLS: usize = RINGS * SECTORS;
/// Samples of the class along the detector's radius.
const PATCHES: f64 = 32.0;

/// A value for each cell, and one more for the pixels that do not orient.
pub type Cells = [f64; N_CELLS + 1];

pub struct Sectors {
    /// Each pixel's cell.
    cells: Vec<u8>,
    /// Ordered by cell.
    patches: Vec<CellPatch>,
}

impl Sectors {
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let cells = parallel::tabulate(geometry.n_pixels(), |i| cell_of(geometry, i))?;
        Ok(Self { patches: patches(geometry, &cells)?, cells })
    }

    /// The sums of values that are given with their pixels.
    pub fn sums(&self, values: impl Iterator<Item = (usize, f64)>) -> Cells {
        let mut sums = [0.0; _];
        values.for_each(|(pixel, value)| sums[usize::from(self.cells[pixel])] += value);
        sums
    }

    /// The sums of a tomogram.
    pub fn of_class(&self, geometry: &Geometry, image: &[f64], turn: Turn) -> Cells {
        let mut sums = [0.0; _];
        let value = |patch: &CellPatch| {
            patch.correction * geometry.grid.turned_tap(patch.position, turn).sample(image)
        };
        for cell in self.patches.chunk_by(|a, b| a.cell == b.cell) {
            sums[usize::from(cell[0].cell)] = cell.iter().map(value).sum();
        }
        sums
    }
}

fn cell_of(geometry: &Geometry, pixel: usize) -> u8 {
    if !geometry.orients(pixel) {
        return N_CELLS as u8;
    }
    let ((x, y), (inner, outer)) = (geometry.positions[pixel], geometry.span);
    // Narrow rings near the beam, where the photons are.
    let ring = (((geometry.radii[pixel] - inner) / (outer - inner).max(1.0)).sqrt() * RINGS as f64)
        as usize;
    let sector = ((y.atan2(x) / TAU).rem_euclid(1.0) * SECTORS as f64) as usize;
    (ring.min(RINGS - 1) * SECTORS + sector.min(SECTORS - 1)) as u8
}

/// A patch of one cell, small enough that the class is nearly straight across it.
struct CellPatch {
    cell: u8,
    position: (f64, f64),
    correction: f64,
}

/// Pixels that share a cell and a small square are sampled once, at their centre.
fn patches(geometry: &Geometry, cells: &[u8]) -> Result<Vec<CellPatch>> {
    let square = |position: f64| (position / (geometry.span.1 / PATCHES).max(1.0)).floor() as i32;
    let places = geometry.positions.iter().zip(cells);
    let keys = memory::collect(places.map(|(&(x, y), &cell)| (cell, square(x), square(y))))?;
    let key = |&i: &usize| keys[i];
    let mut pixels = memory::gather(geometry.orienting())?;
    pixels.sort_unstable_by_key(|i| (key(i), *i));
    let mut patches = Vec::new();
    memory::reserve(&mut patches, pixels.len())?;
    for group in pixels.chunk_by(|a, b| key(a) == key(b)) {
        let sum = |value: &dyn Fn(usize) -> f64| {
            group.iter().map(|&i| geometry.correction[i] * value(i)).sum::<f64>()
        };
        let correction = sum(&|_| 1.0);
        let (x, y) = (sum(&|i| geometry.positions[i].0), sum(&|i| geometry.positions[i].1));
        let position = (x / correction, y / correction);
        patches.push(CellPatch { cell: cells[group[0]], position, correction });
    }
    Ok(patches)
}
