//! Each frame against the current model: at beta 1, at its stored weights, and exactly.

use std::ops::Range;

use super::context::{Context, Mixture, Shots};
use super::state::State;
use crate::backend::{Backend, Fit, Wanted};
use crate::data::{Stack, memory};
use crate::error::Result;

/// Values of `logR` that are held at once on the way to a caller's array.
const CHUNK_VALUES: usize = 1 << 22;

#[derive(Default)]
pub struct Labels {
    /// None for a frame that takes no part.
    pub fits: Vec<Option<Fit>>,
    /// `[frame][t]`
    pub occupancy: Stack<f32>,
}

pub fn label(context: &Context, backend: &mut dyn Backend, state: &State) -> Result<Labels> {
    let (mixture, values) = (Mixture::of(context, &state.model)?, &state.values);
    let shots =
        Shots::new(context, context.active(values).map(|frame| context.plain_shot(values, frame)))?;
    let scene = context.scene(&mixture, &state.model.backgrounds, values, &shots, false);
    let outcome =
        backend.pass(&scene, Wanted { exact: true, occupancy: true, ..Wanted::default() })?;
    let n_frames = values.frames.len();
    let mut labels = Labels {
        fits: memory::filled(n_frames, None)?,
        occupancy: Stack::zeros(n_frames, mixture.n_classes())?,
    };
    for ((shot, &fit), occupancy) in
        shots.list.iter().zip(&outcome.fits).zip(outcome.occupancy.rows())
    {
        labels.fits[shot.frame] = Some(fit);
        labels.occupancy[shot.frame].copy_from_slice(occupancy);
    }
    Ok(labels)
}

/// Hands `each` every frame of the range that takes part, with its `logR` and the log prior, by state.
pub fn for_each_log_likelihood(
    context: &Context,
    backend: &mut dyn Backend,
    state: &State,
    frames: Range<usize>,
    mut each: impl FnMut(usize, &[f64], &[f64]) -> Result<()>,
) -> Result<()> {
    let (mixture, values) = (Mixture::of(context, &state.model)?, &state.values);
    let chunk = (CHUNK_VALUES / mixture.totals.len()).max(1);
    for first in frames.clone().step_by(chunk) {
        let active = (first..frames.end.min(first + chunk))
            .filter(|&frame| context.takes_part(values, frame));
        let shots = Shots::new(context, active.map(|frame| context.plain_shot(values, frame)))?;
        let scene = context.scene(&mixture, &state.model.backgrounds, values, &shots, false);
        for (shot, row) in shots.list.iter().zip(backend.log_likelihoods(&scene)?.rows()) {
            each(shot.frame, row, scene.log_prior)?;
        }
    }
    Ok(())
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
