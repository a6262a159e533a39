//! The beam centre, from a sample of the frames.

use std::ops::Range;

use super::pull::{Pull, Puller, Vector};
use super::round;
use crate::data::geometry::ratio;
use crate::data::{Stack, memory};
use crate::emc::context::Context;
use crate::emc::mismatch;
use crate::emc::random::Draw;
use crate::emc::solution::Solution;
use crate::emc::tally::summed_frames;
use crate::error::Result;

/// The sample has about so many photons, which place the centre to 0.01 voxel, in so many frames.
const PHOTONS: f64 = 1e6;
const FRAMES: (f64, f64) = (500.0, 8000.0);
/// However bright a frame is, it places the beam no better than to this variance, in voxels.
const STRAY: f64 = 0.1;
/// The scatter of fewer frames than this says nothing about their mean.
const LEAST_FRAMES: f64 = 20.0;
/// A blank is hardly ever given this probability of being a hit.
const SURE: f64 = 0.99;
/// Noise stays under this χ² for each ring.
const RING_NOISE: f64 = 3.0;
/// In voxels. A centre that is this far off blurs nothing.
const LEAST_STEP: f64 = 0.02;

pub const EVERYWHERE: Range<f64> = 0.0..f64::INFINITY;

/// From the centre in force to where the frames put the beam, in voxels.
#[derive(Clone, Copy, Debug)]
pub struct Offset {
    pub step: Vector,
    /// The standard error along an axis, from the frames' scatter.
    pub error: f64,
}

impl Offset {
    pub fn length(&self) -> f64 {
        self.step[0].hypot(self.step[1])
    }

    /// Whether it is longer than so many voxels, and than so many times its error.
    pub fn exceeds(&self, voxels: f64, errors: f64) -> bool {
        self.length() > voxels.max(errors * self.error)
    }

    /// The step, or none if it is too short or too doubtful to pay for a new geometry.
    pub fn worthwhile_step(&self) -> Vector {
        if self.exceeds(LEAST_STEP, 2.0) { self.step } else { [0.0; 2] }
    }

    /// Of the frames of all ranks, which stray from it with this variance.
    pub(super) fn of(context: &Context, pulls: &[Pull], variance: f64) -> Result<Self> {
        let pulls = pulls.iter().map(|pull| pull.loosened(variance));
        let terms =
            |Pull { slope: [x, y], curvature: [xx, xy, yy] }| [x, y, xx, xy, yy, (xx + yy).powi(2)];
        let [x, y, xx, xy, yy, squares] = context.sum(pulls.clone().map(terms))?;
        let all = Pull { slope: [x, y], curvature: [xx, xy, yy] };
        let step = all.solve(all.slope);
        let scatter =
            pulls.map(|pull| all.solve(pull.from(step).slope)).map(|[x, y]| [x * x + y * y]);
        let ([scatter], n_frames) = (context.sum(scatter)?, ratio((xx + yy).powi(2), squares));
        let is_known = n_frames >= LEAST_FRAMES && (step[0] + step[1] + scatter).is_finite();
        Ok(match is_known {
            true => Self { step, error: (scatter / 2.0).sqrt() },
            false => Self { step: [0.0; 2], error: f64::INFINITY },
        })
    }
}

fn sample(context: &Context, solution: &Solution) -> Result<Vec<usize>> {
    let active = context.active(&solution.values);
    let [n_frames, photons] =
        context.sum(active.clone().map(|frame| [1.0, context.photons[frame]]))?;
    let share = (PHOTONS / photons).max(FRAMES.0 / n_frames).min(FRAMES.1 / n_frames);
    memory::gather(active.filter(|&frame| context.is_drawn(Draw::CENTRING, frame, share)))
}

fn measure(
    context: &Context,
    solution: &Solution,
    frames: &[usize],
    radii: Range<f64>,
) -> Result<Offset> {
    let pulls = Puller::new(context, &solution.images, radii)?.pulls(solution, frames)?;
    Offset::of(context, &pulls, STRAY)
}

/// Whether hardly any frame is a sure hit. The classes are then noise, and would lead the centre anywhere.
pub fn lacks_hits(context: &Context, solution: &Solution) -> Result<bool> {
    let frames = context.active(&solution.values).map(|frame| &solution.values.frames[frame]);
    let [hits, all] = context.sum(frames.map(|frame| [f64::from(frame.hit > SURE), 1.0]))?;
    Ok(hits < LEAST_FRAMES.min(0.5 * all))
}

/// By the classes, with each frame in its last pose.
pub fn by_classes(context: &Context, solution: &Solution) -> Result<Offset> {
    measure(context, solution, &sample(context, solution)?, EVERYWHERE)
}

/// By the rings that particles at random angles add up to. It needs no classes.
pub fn by_rings(context: &Context, solution: &Solution) -> Result<Offset> {
    let frames = sample(context, solution)?;
    measure(context, &round::solution(context, solution, &frames)?, &frames, EVERYWHERE)
}

/// Whether the frames' rings are more than the backgrounds, or even light, would give. If not, they
/// are noise, and would lead the centre anywhere.
pub fn has_rings(context: &Context, solution: &Solution) -> Result<bool> {
    let geometry = context.geometry;
    let sum = summed_frames(context, &sample(context, solution)?)?;
    let even = Stack::from_values(1, sum.len(), memory::copy(&geometry.correction)?);
    let found = geometry.ring_sums(|i| sum[i]);
    for images in [&even, &solution.backgrounds].into_iter().filter(|all| all.n_rows() > 0) {
        let closest = mismatch::closest(context, images, &sum)?;
        let expected = geometry.ring_sums(|i| closest[i]);
        let rings = found.iter().zip(&expected).filter(|ring| ring.0 + ring.1 > 0.0);
        let squares: f64 = rings.clone().map(|(a, b)| 2.0 * (a - b).powi(2) / (a + b)).sum();
        if squares < RING_NOISE * rings.count() as f64 {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the inner and the outer rings both lie within `tolerance` voxels of the centre in force.
/// They do not if the frames are lopsided, through aligned particles or an unknown background.
pub fn rings_agree(context: &Context, solution: &Solution, tolerance: f64) -> Result<bool> {
    let (geometry, frames) = (context.geometry, sample(context, solution)?);
    let round = round::solution(context, solution, &frames)?;
    let light = geometry.ring_sums(|i| geometry.expected(&round.images[0], i, 0));
    let (half, mut inside) = (light.iter().sum::<f64>() / 2.0, 0.0);
    let is_inner = |&&ring: &&f64| {
        inside += ring;
        inside < half
    };
    let middle = light.iter().take_while(is_inner).count() as f64;
    let [inner, outer] =
        [0.0..middle, middle..f64::INFINITY].map(|radii| measure(context, &round, &frames, radii));
    Ok([inner?, outer?].iter().all(|zone| zone.length() <= tolerance + 2.0 * zone.error))
}
