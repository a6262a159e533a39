//! The algorithm, written once above the backends.

mod annealing;
mod auto;
mod classes;
mod classic;
mod context;
mod dimmest;
pub mod evidence;
mod likeness;
mod misfit;
mod moves;
mod prior;
mod pruning;
pub mod results;
mod start;
mod state;
mod stopping;
mod tomograms;

pub use annealing::Annealing;
pub use context::Context;
use context::Shots;
pub use state::{FrameValues, Method, Model, Record, Search, Settings, State};

use crate::backend::{Backend, Fit};
use crate::data::Stack;
use crate::error::{Result, ensure};

/// What either method reports of an iteration.
struct Step {
    shots: Shots,
    fits: Vec<Fit>,
    beta: f64,
    moves: usize,
}

/// The state after one more iteration. The old one is left as it was.
pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    old: &State,
    search: Search,
) -> Result<(State, Record)> {
    let (settings, cluster) = (context.settings, context.cluster);
    ensure!(
        cluster.any(context.active(&old.values).next().is_some())?,
        State,
        "no frame can take part: each is excluded or has no photon on a pixel of mask 0"
    );
    ensure!(
        settings.fit_classes || old.model.has_classes(),
        State,
        "fit_classes is 0, but there are no classes yet: set them first"
    );
    ensure!(
        old.model.has_classes() || !old.model.frozen.contains(&true),
        State,
        "a class is frozen, but there are no classes yet: set them first"
    );
    ensure!(
        settings.method == Method::Auto || !settings.fit_backgrounds,
        Unsupported,
        "method=classic cannot learn backgrounds: use method=auto"
    );

    let mut state =
        State { model: old.model.duplicate()?, values: old.values.duplicate()?, search };
    start::complete(context, backend, &mut state)?;
    let step = match settings.method {
        Method::Auto => auto::iterate(context, backend, &mut state)?,
        Method::Classic => classic::iterate(context, backend, &mut state)?,
    };

    // Ranks may round their own share of the work differently, but must all hold one model.
    let model = &mut state.model;
    for values in [model.images.values_mut(), model.backgrounds.values_mut()] {
        if let Some(first) = cluster.first_if_different(values)? {
            values.copy_from_slice(&first);
        }
    }

    let n_classes = state.model.frozen.len() as u32;
    let [n_shots, photons] = step.shots.count_and_sum(context, |shot| shot.photons)?;
    let mut record = Record {
        beta: step.beta,
        moves: step.moves as f64,
        model_change: change(&old.model.images, &state.model.images),
        ..Record::default()
    };
    for (shot, fit) in step.shots.list.iter().zip(&step.fits) {
        let class_before = old.values.frames[shot.frame].state.map(|state| state % n_classes);
        record.changed_share += f64::from(class_before != Some(fit.state % n_classes));
        record.log_likelihood += fit.log_likelihood;
        record.mutual_information += f64::from(fit.mutual_information) / n_shots;
        let frame = &mut state.values.frames[shot.frame];
        frame.state = Some(fit.state);
        frame.fluence_known |= settings.fit_fluence;
        frame.background_known |= settings.fit_background_weights;
    }
    [record.changed_share, record.log_likelihood, record.mutual_information] =
        cluster.totals([record.changed_share, record.log_likelihood, record.mutual_information])?;
    record.changed_share /= n_shots;
    ensure!(
        record.log_likelihood.is_finite() && record.model_change.is_finite(),
        Argument,
        "the iteration overflowed: the classes, fluences, corrections or backgrounds are too large or too small for float32"
    );
    stopping::note_iteration(settings, &mut state, step.beta, record.log_likelihood, photons);
    Ok((state, record))
}

fn mean_beta(context: &Context, shots: &Shots) -> Result<f64> {
    let [count, sum] = shots.count_and_sum(context, |shot| shot.beta.into())?;
    Ok(sum / count)
}

/// Keeps the damped share of each old class, and the whole of a frozen one.
fn restrain(settings: &Settings, frozen: &[bool], old: &Stack, new: &mut Stack) {
    for (class, &frozen) in frozen.iter().enumerate() {
        let kept = if frozen { 1.0 } else { settings.damping };
        if kept > 0.0 {
            new[class]
                .iter_mut()
                .zip(&old[class])
                .for_each(|(new, old)| *new = kept * old + (1.0 - kept) * *new);
        }
    }
}

/// The size of the step, over the size of the new classes.
fn change(old: &Stack, new: &Stack) -> f64 {
    let old = old.values().iter().chain(std::iter::repeat(&0.0));
    let (step, size) = new.values().iter().zip(old).fold((0.0, 0.0), |(step, size), (new, old)| {
        (step + (new - old).powi(2), size + new * new)
    });
    (step / f64::max(size, f64::MIN_POSITIVE)).sqrt()
}
