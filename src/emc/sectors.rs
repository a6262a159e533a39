//! The detector cut into sectors of rings, each large enough for its photons to be tested.

use std::f64::consts::TAU;
use std::ops::Range;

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
pub type SectorSums = [f64; N_CELLS + 1];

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

    /// The cells that lie on the same ring as this one.
    pub fn ring_of(cell: usize) -> Range<usize> {
        let first = cell - cell % SECTORS;
        first..first + SECTORS
    }

    /// The sums of values that are given with their pixels.
    pub fn sums(&self, values: impl Iterator<Item = (usize, f64)>) -> SectorSums {
        let mut sums = [0.0; _];
        values.for_each(|(pixel, value)| sums[usize::from(self.cells[pixel])] += value);
        sums
    }

    /// The sums of a tomogram.
    pub fn of_class(&self, geometry: &Geometry, image: &[f64], turn: Turn) -> SectorSums {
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
    let (side, reach) = ((geometry.span.1 / PATCHES).max(1.0), PATCHES as usize + 1);
    let square = |position: f64| (position / side + reach as f64) as usize;
    // A square's patches form a chain. A list for each would be thousands of small allocations,
    // which cannot fail with an error.
    let mut latest: Vec<Option<usize>> = memory::filled((2 * reach).pow(2), None)?;
    let mut chains: Vec<(CellPatch, Option<usize>)> = Vec::new();
    for i in geometry.orienting() {
        let ((x, y), correction, cell) = (geometry.positions[i], geometry.correction[i], cells[i]);
        let latest = &mut latest[square(x) * 2 * reach + square(y)];
        let mut chain = std::iter::successors(*latest, |&at| chains[at].1);
        let at = chain.find(|&at| chains[at].0.cell == cell).unwrap_or(chains.len());
        if at == chains.len() {
            let patch = CellPatch { cell, position: (0.0, 0.0), correction: 0.0 };
            memory::push(&mut chains, (patch, latest.replace(at)))?;
        }
        let patch = &mut chains[at].0;
        patch.position = (patch.position.0 + correction * x, patch.position.1 + correction * y);
        patch.correction += correction;
    }
    let centred = |CellPatch { cell, position: (x, y), correction }| CellPatch {
        cell,
        position: (x / correction, y / correction),
        correction,
    };
    let mut patches = memory::collect(chains.into_iter().map(|link| centred(link.0)))?;
    patches.sort_by_key(|patch| patch.cell);
    Ok(patches)
}
