//! The size of each class's particle: the diameter of the ball that scatters most like it.
//!
//! A class's photons, ring by ring, are held against those of balls of every size, by the overlap
//! `Σ √(p q)` of the two as probabilities. That goes by where the photons are, so the central speckle
//! decides where the detector sees it, and the fringes where it does not. Other shapes, and a spread
//! of sizes, fill in a ball's minima, so each size is tried with several degrees of that.

use std::f64::consts::PI;

use super::evidence::{Evidence, n_rings};
use crate::data::geometry::{Grid, ratio};
use crate::data::optics::Optics;
use crate::data::{Stack, memory};
use crate::error::Result;

/// The fewest fringes to the image's edge that are tried, and the fewest voxels across one.
const LEAST_FRINGES: f64 = 0.4;
const NARROWEST: f64 = 1.8;
/// From each size to the next.
const STEP: f64 = 1.005;
/// Relative spreads of the diameter.
const SPREADS: [f64; 4] = [0.01, 0.04, 0.1, 0.25];
/// Rings for each voxel of radius.
const FINENESS: usize = 2;
/// A size counts only if it leaves less than this share of the overlap to be had, and less than this
/// share of what a power law leaves, which has no size. A cube seen face on leaves 0.06 and 0.8.
const WORST_LOSS: f64 = 0.08;
const DISTINCT: f64 = 0.9;
/// The intensity of such a law falls with the radius to a power of so many quarters.
const QUARTERS: std::ops::RangeInclusive<i32> = 4..=18;

/// A ball's intensity at `u = π × fringes`, once its size has this spread.
fn ball(u: f64, spread: f64) -> f64 {
    let sharp = if u < 1e-2 { 1.0 } else { (3.0 * (u.sin() - u * u.cos()) / u.powi(3)).powi(2) };
    let smooth = 1.0 / (1.0 + u * u / 5.0 + u.powi(4) / 4.5);
    smooth + (-2.0 * (spread * u).powi(2)).exp() * (sharp - smooth)
}

/// A class on rings: the exposure, and its geometric mean with the photons.
struct Profile {
    exposure: Vec<f64>,
    root: Vec<f64>,
    photons: f64,
}

impl Profile {
    fn new(ring_of: &[usize], n_rings: usize, image: &[f64], coverage: &[f64]) -> Self {
        let (mut exposure, mut photons) = (vec![0.0; n_rings], vec![0.0; n_rings]);
        for (voxel, &ring) in ring_of.iter().enumerate().filter(|(_, ring)| **ring < n_rings) {
            exposure[ring] += coverage[voxel];
            photons[ring] += coverage[voxel] * image[voxel];
        }
        let root = exposure.iter().zip(&photons).map(|(a, b)| (a * b).sqrt()).collect();
        Self { exposure, root, photons: photons.iter().sum() }
    }

    /// One less the overlap with a pattern of this amplitude on each ring.
    fn loss(&self, amplitudes: &[f64]) -> f64 {
        let (mut overlap, mut total) = (0.0, 0.0);
        for ((root, exposure), amplitude) in self.root.iter().zip(&self.exposure).zip(amplitudes) {
            overlap += root * amplitude;
            total += exposure * amplitude * amplitude;
        }
        1.0 - ratio(overlap, (total * self.photons).sqrt())
    }
}

/// For each class, the width of that ball's fringes in the unit of x and y, or 0 if no ball is like it.
pub fn fringe_widths(
    grid: Grid,
    optics: Optics,
    images: &Stack,
    evidence: &Evidence,
) -> Result<Vec<f64>> {
    let n_rings = FINENESS * n_rings(grid.size);
    let ring = |voxel| (FINENESS as f64 * grid.radius(voxel)).round() as usize;
    let ring_of = memory::collect((0..grid.n_voxels()).map(ring))?;
    let classes = images.rows().zip(evidence.coverage.rows());
    let profiles =
        Vec::from_iter(classes.map(|(image, seen)| Profile::new(&ring_of, n_rings, image, seen)));
    let radius = |ring: usize| optics.flattened(ring as f64 / FINENESS as f64 * grid.voxel_size);
    let radii = Vec::from_iter((0..n_rings).map(radius));

    let (widest, narrowest) = (radii[n_rings - 1] / LEAST_FRINGES, NARROWEST * grid.voxel_size);
    let narrower = |width: &f64| Some(width / STEP).filter(|&width| width > narrowest);
    let widths = Vec::from_iter(std::iter::successors(Some(widest), narrower));
    let mut best = vec![(1.0, 0); profiles.len()];
    for (at, width) in widths.iter().enumerate() {
        for spread in SPREADS {
            let amplitude = |radius: &f64| ball(PI * radius / width, spread).sqrt();
            let amplitudes = Vec::from_iter(radii.iter().map(amplitude));
            for (best, loss) in best.iter_mut().zip(profiles.iter().map(|it| it.loss(&amplitudes)))
            {
                *best = if loss < best.0 { (loss, at) } else { *best };
            }
        }
    }
    let law = |quarters: i32| {
        let amplitude = |radius: &f64| radius.max(radii[1]).powf(f64::from(-quarters) / 8.0);
        Vec::from_iter(radii.iter().map(amplitude))
    };
    let laws = Vec::from_iter(QUARTERS.map(law));
    let width = |((&(loss, at), profile), &is_empty): ((&(f64, usize), &Profile), &bool)| {
        let is_inside = at > 0 && at + 1 < widths.len();
        let is_told = is_inside
            && !is_empty
            && loss < WORST_LOSS
            && laws.iter().all(|law| loss < DISTINCT * profile.loss(law));
        if is_told { widths[at] } else { 0.0 }
    };
    Ok(best.iter().zip(&profiles).zip(&evidence.empty).map(width).collect())
}
