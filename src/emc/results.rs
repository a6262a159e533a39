//! Each frame against the current model: at beta 1, at its stored weights, and exactly.

use std::ops::Range;

use super::context::{Context, Engine};
use super::passes::{self, for_each_batch};
use super::shots::Shots;
use super::solution::Solution;
use crate::backend::{Accuracy, Backend, Fit, Purpose, Shot};
use crate::data::{Stack, memory};
use crate::error::Result;

/// Values of `logR` that are held at once on the way to a caller's array.
const MOST_VALUES: usize = 1 << 22;
const EXACT: Purpose = Purpose { accuracy: Accuracy::Exact, ..Purpose::SCORES };

#[derive(Default)]
pub struct Labels {
    /// None for a frame that takes no part.
    pub fits: Vec<Option<Fit>>,
    /// `[frame][t]`
    pub occupancy: Stack<f32>,
}

impl Labels {
    pub(super) fn new(n_frames: usize, n_classes: usize) -> Result<Self> {
        let occupancy = Stack::zeros(n_frames, n_classes)?;
        Ok(Self { fits: memory::filled(n_frames, None)?, occupancy })
    }

    pub(super) fn put(&mut self, shots: &[Shot], fits: &[Fit], occupancy: &Stack<f32>) {
        for ((shot, &fit), shares) in shots.iter().zip(fits).zip(occupancy.rows()) {
            self.fits[shot.frame] = Some(fit);
            self.occupancy[shot.frame].copy_from_slice(shares);
        }
    }
}

pub fn label(context: &Context, backend: &mut dyn Backend, solution: &Solution) -> Result<Labels> {
    let (mixture, n_frames) = (context.mixture_of(solution)?, context.photons.len());
    let shots = Shots::for_results(context, solution, &mixture, 0..n_frames)?;
    let model = passes::model(context, &mixture, &shots, context.engine, EXACT)?;
    let mut labels = Labels::new(n_frames, solution.n_classes())?;
    let mut scorer = backend.set_model(&model)?;
    for_each_batch(&mut *scorer, shots.all(), 0..shots.list.len(), |scorer, batch| {
        let scored = scorer.posteriors()?;
        labels.put(&shots.list[batch], &scored.fits, &scored.occupancy);
        Ok(())
    })?;
    Ok(labels)
}

/// Hands `each` every frame of the range that takes part, with its `logR` and the log prior, by state.
pub fn for_each_log_likelihood(
    context: &Context,
    backend: &mut dyn Backend,
    solution: &Solution,
    frames: Range<usize>,
    mut each: impl FnMut(usize, &[f64], &[f64]) -> Result<()>,
) -> Result<()> {
    let mixture = context.mixture_of(solution)?;
    let shots = Shots::for_results(context, solution, &mixture, frames)?;
    let model = passes::model(context, &mixture, &shots, Engine::Direct, EXACT)?;
    let (mut scorer, step) =
        (backend.set_model(&model)?, MOST_VALUES.div_ceil(mixture.totals.len()));
    (0..shots.list.len()).step_by(step).try_for_each(|first| {
        let run = first..shots.list.len().min(first + step);
        for_each_batch(&mut *scorer, shots.all(), run, |scorer, batch| {
            let values = scorer.log_likelihoods()?;
            let mut rows = shots.list[batch].iter().zip(values.rows());
            rows.try_for_each(|(shot, row)| each(shot.frame, row, &model.log_prior))
        })
    })
}

/// The `count` likeliest states with their probabilities, best first. There may be fewer.
pub fn leading_states(
    log_likelihoods: &[f64],
    log_prior: &[f64],
    count: usize,
) -> Result<Vec<(usize, f64)>> {
    let mut states =
        memory::collect(log_likelihoods.iter().zip(log_prior).map(|(a, b)| a + b).enumerate())?;
    states.retain(|state| state.1 > f64::NEG_INFINITY);
    let peak = states.iter().map(|state| state.1).fold(f64::MIN, f64::max);
    let sum: f64 = states.iter().map(|state| (state.1 - peak).exp()).sum();
    let best_first = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if count < states.len() {
        states.select_nth_unstable_by(count, best_first);
        states.truncate(count);
    }
    states.sort_unstable_by(best_first);
    states.iter_mut().for_each(|state| state.1 = (state.1 - peak).exp() / sum);
    Ok(states)
}
