//! How far out the two half sets of a class agree on its angular detail.
//!
//! Agreement comes cheap in four ways, none of which may count. A ring has a radial slope. A beam
//! that is off its centre makes it brighter on one side. Frames that take the best of many states
//! all lean toward whatever noise the class has. And blank shots
//! share the streaks of a background that was not given.

use std::f64::consts::TAU;

use super::context::Context;
use super::prior::Halves;
use super::random::BEYOND_CHANCE;
use crate::data::Pose;
use crate::data::geometry::{Grid, at_radius, ratio};
use crate::data::memory;
use crate::error::Result;

/// The half sets share one alignment, which lends them some correlation, so the limit is strict.
const RESOLVED: f64 = 0.5;
/// A ring with less than this share of a neighbour's exposure is only grazed by the pixels.
const GRAZED: f64 = 0.2;
/// Detail under this share of a ring's level is no more than square voxels and pixels leave.
const LEAST_CONTRAST: f64 = 0.1;
/// The nats that alignment lends each frame of a round class are under the first, plus the second
/// times the root of the voxels for each frame. In simulations they reached 1.4 times that root.
const LENT: (f64, f64) = (0.5, 2.0);
/// Fewer frames are in one class because they happen to agree.
const LEAST_FRAMES: f64 = 10.0;
/// A class is locked if the mean of exp(i m angle) over its frames is this long beyond chance, for an
/// m that suits a streak or a cross. With m = 1 a beam that is off its centre would lock them all.
const LOCKED: f64 = 0.8;
const FOLDS: [f64; 2] = [2.0, 4.0];
/// The functions on a ring that are no detail.
const TRENDS: usize = 7;

/// The sums over a ring of the products of its trends, the two half sets and the class.
#[derive(Clone, Copy, Default)]
struct Moments([[f64; TRENDS + 3]; TRENDS + 3]);

impl Moments {
    fn add(&mut self, weight: f64, values: [f64; TRENDS + 3]) {
        for (row, first) in self.0.iter_mut().zip(values) {
            row.iter_mut().zip(values).for_each(|(sum, second)| *sum += weight * first * second);
        }
    }

    fn exposure(&self) -> f64 {
        self.0[0][0]
    }

    /// The mean of `a²`, `b²`, `a b` and the class's square, once each trend has been taken out of all.
    fn detail(mut self) -> [f64; 4] {
        let exposure = self.exposure();
        for trend in 0..TRENDS {
            let pivot = self.0[trend];
            // On a ring of few voxels, some trends repeat the others.
            for row in self.0[trend + 1..].iter_mut().filter(|_| pivot[trend] > 1e-9 * exposure) {
                let factor = row[trend] / pivot[trend];
                row.iter_mut().zip(pivot).for_each(|(sum, part)| *sum -= factor * part);
            }
        }
        let [.., a, b, own] = self.0;
        [a[TRENDS], b[TRENDS + 1], a[TRENDS + 1], own[TRENDS + 2]].map(|sum| ratio(sum, exposure))
    }
}

/// What the half sets of a class share.
pub struct Agreement {
    /// The outermost ring of three in a row on which they share detail, or 0.
    pub last_ring: f64,
    /// The log-likelihood that all the shared detail is worth, in nats.
    pub information: f64,
}

impl Agreement {
    /// Fills `rings` with each ring's correlation. `background` is a radial profile.
    pub fn new(
        grid: Grid,
        sums: &Halves,
        model: &[f64],
        background: &[f64],
        rings: &mut [f64],
    ) -> Result<Self> {
        let mut moments = memory::filled(rings.len(), Moments::default())?;
        let mut photons = vec![0.0; rings.len()];
        for (voxel, &intensity) in model.iter().enumerate() {
            let ((x, y), radius) = (grid.position(voxel), grid.radius(voxel));
            let weight = sums.0[0].exposure[voxel].min(sums.0[1].exposure[voxel]);
            let ring = radius.round() as usize;
            if ring < rings.len() && weight > 0.0 && intensity > 0.0 {
                // Under background a half set moves the model only by the signal's share of the way.
                // The whole step takes the model, which both halves share, out of the comparison.
                let whole_step = 1.0 + at_radius(background, radius) / intensity;
                let [a, b] = sums.0.each_ref().map(|half| {
                    intensity + whole_step * (half.counts[voxel] / half.exposure[voxel] - intensity)
                });
                let (t, cos, sin) = (radius - ring as f64, ratio(x, radius), ratio(y, radius));
                moments[ring]
                    .add(weight, [1.0, t, t * t, cos, sin, t * cos, t * sin, a, b, intensity]);
                photons[ring] += weight * intensity;
            }
        }
        let (mut is_resolved, mut information) = (vec![false; rings.len()], 0.0);
        for (ring, correlation) in rings.iter_mut().enumerate() {
            let (exposure, [aa, bb, ab, own]) = (moments[ring].exposure(), moments[ring].detail());
            let level = ratio(photons[ring], exposure);
            // On a ring that pixels only graze, one photon in each half could pass for agreement.
            let mut near = moments[ring.saturating_sub(1)..].iter().take(3);
            let grazed = near.any(|near| exposure < GRAZED * near.exposure());
            // A half with no photon on the ring varies only by rounding.
            let varies = aa.min(bb) > 1e-9 * level * level;
            *correlation =
                if varies && !grazed { (ab / (aa * bb).sqrt()).clamp(-1.0, 1.0) } else { 0.0 };
            is_resolved[ring] =
                *correlation >= RESOLVED && ab.min(own) > (LEAST_CONTRAST * level).powi(2);
            // Half the squared detail over the variance, for two halves with this exposure.
            information += ratio(exposure * ab, level + at_radius(background, ring as f64));
        }
        // The outermost, not the first to fail: inner rings and dark fringes can lack contrast.
        let first = is_resolved.windows(3).rposition(|three| three == [true; 3]);
        Ok(Self { last_ring: first.map_or(0.0, |first| (first + 2) as f64), information })
    }

    /// In voxels, for a class of so many frames and voxels. No choice among `n_states` lends a frame
    /// more than their logarithm.
    pub fn resolution(&self, n_frames: f64, n_voxels: usize, n_states: usize) -> f64 {
        let lent =
            (LENT.0 + LENT.1 * (n_voxels as f64 / n_frames).sqrt()).min((n_states as f64).ln());
        let is_earned = self.information > n_frames * lent;
        if n_frames >= LEAST_FRAMES && is_earned { self.last_ring } else { 0.0 }
    }
}

/// Takes the resolution from the classes whose frames lie at one angle, since their detail is fixed
/// on the detector. If all that have detail are like that, the particles may be aligned.
pub fn discount_locked(context: &Context, poses: &[Pose], resolution: &mut [f64]) -> Result<()> {
    let mut sums = vec![[0.0; 1 + 2 * FOLDS.len()]; resolution.len()];
    for pose in poses {
        let angle = TAU * pose.rotation() as f64 / context.geometry.n_rotations() as f64;
        let terms = FOLDS.iter().flat_map(|fold| [(fold * angle).cos(), (fold * angle).sin()]);
        let slots = sums[pose.class()].iter_mut().zip([1.0].into_iter().chain(terms));
        slots.for_each(|(sum, term)| *sum += term);
    }
    context.add_up(sums.as_flattened_mut())?;
    let is_locked = |class: usize| {
        let [count, waves @ ..] = sums[class];
        let limit = (LOCKED * count).powi(2) + BEYOND_CHANCE * count;
        waves.chunks(2).any(|wave| wave[0].powi(2) + wave[1].powi(2) > limit)
    };
    if (0..sums.len()).any(|class| resolution[class] > 0.0 && !is_locked(class)) {
        (0..sums.len()).filter(|&class| is_locked(class)).for_each(|class| resolution[class] = 0.0);
    }
    Ok(())
}
