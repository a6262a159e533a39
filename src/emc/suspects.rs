//! What the frames' misfits say about class moves: whether any are needed, and which frames to try.

use super::context::Context;
use super::random::Draw;
use super::sample::{Need, Sample};
use super::solution::{FrameValue, Solution};
use crate::data::geometry::ratio;
use crate::data::memory;
use crate::error::Result;

const TRIAL: Need = Need { frames: 120.0, photons: 2e5 };
/// A rare kind would miss a sample, so each also has the frames that fit worst, up to this share.
const SUSPECTS: f64 = 0.1;
/// Once it has a class it fits well. Lest it be merged away for want of frames, so many are kept in.
const RARE_FRAMES: f64 = 40.0;
/// A class is strained if its mean misfit is over this, beside so many standard errors.
const STRAIN: (f64, f64) = (0.1, 3.0);
/// Noise takes a couple of frames over this misfit, and this share of them.
const STRAY: (f64, f64) = (6.0, 1e-4);

/// The hits that have been scored, each with its class and its misfit.
fn hits<'a>(
    context: &'a Context,
    solution: &'a Solution,
) -> impl Iterator<Item = (usize, usize, f64)> {
    context.active(&solution.values).filter_map(|index| {
        let frame = Some(&solution.values.frames[index]).filter(|frame| !frame.is_blank())?;
        Some((index, frame.pose?.class(), frame.misfit.into()))
    })
}

/// For each class: its hits, their photons, their misfit, and the strays among them.
fn class_sums(context: &Context, solution: &Solution) -> Result<Vec<[f64; 4]>> {
    let terms = hits(context, solution).map(|(frame, class, misfit)| {
        (class, [1.0, context.photons[frame], misfit, f64::from(misfit > STRAY.0)])
    });
    context.sum_by_class(solution.n_classes(), terms)
}

/// Whether a class, or a few frames, fit worse than noise explains.
pub fn are_strained(context: &Context, solution: &Solution) -> Result<bool> {
    let sums = class_sums(context, solution)?;
    let [hits, strays] = [0, 3].map(|at| sums.iter().map(|sums| sums[at]).sum::<f64>());
    let is_strained =
        |&[hits, _, misfit, _]: &[f64; 4]| misfit > STRAIN.0 * hits + STRAIN.1 * hits.sqrt();
    Ok(strays > 2.0 + STRAY.1 * hits || sums.iter().any(is_strained))
}

/// The frames that are in every trial, and the size of the sample that joins them.
pub struct Suspects {
    pub sample: Sample,
    /// Ascending.
    frames: Vec<usize>,
    /// Each class's misfit for each photon.
    strains: Vec<f64>,
}

impl Suspects {
    pub fn new(context: &Context, solution: &Solution, is_count_free: bool) -> Result<Self> {
        let sample = Sample::new(context, &solution.values, solution.n_classes(), TRIAL)?;
        let sums = class_sums(context, solution)?;
        let strains = sums.iter().map(|&[_, photons, misfit, _]| ratio(misfit, photons)).collect();
        if sample.is_all() {
            return Ok(Self { sample, frames: Vec::new(), strains });
        }
        let (mut all, _) =
            context.gather(&memory::gather(hits(context, solution).map(|hit| hit.2))?)?;
        let count = (SUSPECTS * sample.share * all.len() as f64) as usize;
        let limit = (count < all.len())
            .then(|| *all.select_nth_unstable_by(count, |a, b| b.total_cmp(a)).1);
        let is_rare = |frame: usize, class: usize| {
            let share = RARE_FRAMES / sums[class][0];
            is_count_free
                && share > sample.share
                && context.is_drawn(Draw::RARE_KINDS, frame, share)
        };
        let worst = hits(context, solution)
            .filter(|&(frame, class, misfit)| Some(misfit) > limit || is_rare(frame, class));
        Ok(Self { sample, frames: memory::gather(worst.map(|hit| hit.0))?, strains })
    }

    pub fn has(&self, frame: usize) -> bool {
        self.frames.binary_search(&frame).is_ok()
    }

    /// The frames that one of a sample stands for.
    pub fn standing(&self, frame: usize) -> f64 {
        if self.has(frame) { 1.0 } else { self.sample.share.recip() }
    }

    /// A frame that fits worse than its class's others may be of the kind that a trial seeks, so it
    /// is weighed as they are.
    pub fn misfit(&self, frame: &FrameValue, photons: f64) -> f32 {
        frame
            .pose
            .map_or(0.0, |pose| frame.misfit.min((self.strains[pose.class()] * photons) as f32))
    }
}
