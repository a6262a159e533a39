//! The detector cut into sectors of rings, each large enough for its photons to be tested.

use std::f64::consts::TAU;
use std::ops::Range;

use crate::data::chunk::LitPixels;
use crate::data::geometry::{Grid, Turn};
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel;

const RINGS: usize = 6;
const IN_A_RING: usize = 16;
pub const N_SECTORS: usize = RINGS * IN_A_RING;
/// Samples of the class along the detector's radius.
const PATCHES: f64 = 32.0;

/// A value for each sector, and one more for the pixels that do not orient.
pub type SectorSums = [f64; N_SECTORS + 1];

pub struct Sectors {
    /// Each pixel's sector.
    sectors: Vec<u8>,
    /// Ordered by sector.
    patches: Vec<SectorPatch>,
}

impl Sectors {
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let sectors = parallel::tabulate(geometry.n_pixels(), |i| sector_of(geometry, i))?;
        Ok(Self { patches: patches(geometry, &sectors)?, sectors })
    }

    /// The sectors that lie on the same ring as this one.
    pub fn ring_of(sector: usize) -> Range<usize> {
        let first = sector - sector % IN_A_RING;
        first..first + IN_A_RING
    }

    /// The sums of values that are given with their pixels.
    pub fn sums(&self, values: impl Iterator<Item = (usize, f64)>) -> SectorSums {
        let mut sums = [0.0; _];
        values.for_each(|(pixel, value)| sums[usize::from(self.sectors[pixel])] += value);
        sums
    }

    /// A frame's photons. Whole numbers add up several times as fast, since neighbours share a sum.
    pub fn counts(&self, frame: LitPixels) -> SectorSums {
        let mut sums = [0; _];
        for lit in frame {
            sums[usize::from(self.sectors[lit.pixel as usize])] += i64::from(lit.count);
        }
        sums.map(|sum: i64| sum as f64)
    }

    /// The sectors as they lie on the classes at one rotation.
    pub fn turned(&self, grid: Grid, turn: Turn) -> Result<TurnedSectors> {
        let mut lengths = [0; N_SECTORS];
        let taps = memory::collect(self.patches.iter().map(|patch| {
            let tap = grid.turned_tap(patch.position, turn);
            lengths[usize::from(patch.sector)] += 1;
            (tap.voxels[0], tap.weights.map(|weight| weight * patch.correction))
        }))?;
        Ok(TurnedSectors { size: grid.size, lengths, taps })
    }
}

pub struct TurnedSectors {
    size: usize,
    /// The patches in each sector.
    lengths: [usize; N_SECTORS],
    /// For each patch, the first of its four voxels and their weights.
    taps: Vec<(usize, [f64; 4])>,
}

impl TurnedSectors {
    /// The sums of a class's tomogram.
    pub fn of_class(&self, image: &[f64]) -> SectorSums {
        let (mut sums, mut taps) = ([0.0; _], self.taps.iter());
        for (sum, &length) in sums.iter_mut().zip(&self.lengths) {
            // A sum for each corner, since one would wait on itself.
            let mut corners = [0.0; 4];
            for (first, weights) in taps.by_ref().take(length) {
                let (near, far) = (&image[*first..first + 2], &image[first + self.size..][..2]);
                let values = [near[0], near[1], far[0], far[1]];
                corners = std::array::from_fn(|at| corners[at] + weights[at] * values[at]);
            }
            *sum = corners.iter().sum();
        }
        sums
    }
}

fn sector_of(geometry: &Geometry, pixel: usize) -> u8 {
    if !geometry.orients(pixel) {
        return N_SECTORS as u8;
    }
    let ((x, y), (inner, outer)) = (geometry.positions[pixel], geometry.span);
    // Narrow rings near the beam, where the photons are.
    let ring = (((geometry.radii[pixel] - inner) / (outer - inner).max(1.0)).sqrt() * RINGS as f64)
        as usize;
    let place = ((y.atan2(x) / TAU).rem_euclid(1.0) * IN_A_RING as f64) as usize;
    (ring.min(RINGS - 1) * IN_A_RING + place.min(IN_A_RING - 1)) as u8
}

/// A patch of one sector, small enough that the class is nearly straight across it.
struct SectorPatch {
    sector: u8,
    position: (f64, f64),
    correction: f64,
}

/// Pixels that share a sector and a small square are sampled once, at their centre.
fn patches(geometry: &Geometry, sectors: &[u8]) -> Result<Vec<SectorPatch>> {
    let (side, reach) = ((geometry.span.1 / PATCHES).max(1.0), PATCHES as usize + 1);
    let square = |position: f64| (position / side + reach as f64) as usize;
    // A square's patches form a chain. A list for each would be thousands of small allocations,
    // which cannot fail with an error.
    let mut latest: Vec<Option<usize>> = memory::filled((2 * reach).pow(2), None)?;
    let mut chains: Vec<(SectorPatch, Option<usize>)> = Vec::new();
    for i in geometry.orienting() {
        let ((x, y), correction, sector) =
            (geometry.positions[i], geometry.correction[i], sectors[i]);
        let latest = &mut latest[square(x) * 2 * reach + square(y)];
        let mut chain = std::iter::successors(*latest, |&at| chains[at].1);
        let at = chain.find(|&at| chains[at].0.sector == sector).unwrap_or(chains.len());
        if at == chains.len() {
            let patch = SectorPatch { sector, position: (0.0, 0.0), correction: 0.0 };
            memory::push(&mut chains, (patch, latest.replace(at)))?;
        }
        let patch = &mut chains[at].0;
        patch.position = (patch.position.0 + correction * x, patch.position.1 + correction * y);
        patch.correction += correction;
    }
    let centred = |SectorPatch { sector, position: (x, y), correction }| SectorPatch {
        sector,
        position: (x / correction, y / correction),
        correction,
    };
    let mut patches = memory::collect(chains.into_iter().map(|link| centred(link.0)))?;
    patches.sort_by_key(|patch| patch.sector);
    Ok(patches)
}
