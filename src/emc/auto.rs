//! An iteration of `method=auto`: expectation-maximisation in model space.
//!
//! While the fluence is fitted, a frame holds a number of signal photons `n` instead, and its
//! fluence in state `s` is `n / Σ W[s]`. With `y = P K · signal / T` for each lit pixel:
//!
//! - `n = Σ y`, and `b[l] = Σ P K b[l] B[l] / T / Σ B[l]`;
//! - `I = I · A'(Σ y / A I) / A'(C · Σ y[s] / Σ W[s])`, or with `Σ P w` below when `w` is held;
//! - `B[l] = Σ P K b[l] B[l] / T / Σ b[l]`, with the new `b`.
//!
//! Each step raises the likelihood. The prior and the class moves then trade some of it for sense.

use super::annealing::COOL;
use super::classes::{self, Origin};
use super::context::{Context, Mixture, Shots};
use super::state::State;
use super::{Step, moves, stopping};
use crate::backend::{Backend, Outcome, Shot, Wanted};
use crate::data::Stack;
use crate::error::Result;

/// The least share of a frame's photons that its particle, or a background, is left with. A weight
/// at 0 could never rise again.
const LEAST_SHARE: f64 = 1e-5;

pub fn iterate(context: &Context, backend: &mut dyn Backend, state: &mut State) -> Result<Step> {
    let settings = context.settings;
    let learning_backgrounds = settings.fit_backgrounds && state.model.backgrounds.n_rows() > 0;
    if settings.fit_classes {
        lift_zeros(&mut state.model.images, 1e-8, |class| !state.model.frozen[class]);
    }
    if learning_backgrounds {
        lift_zeros(&mut state.model.backgrounds, 1e-6, |_| true);
    }
    let mut mixture = Mixture::of(context, &state.model)?;
    let shots = shots(context, state, &mixture)?;
    let beta = super::mean_beta(context, &shots)?;

    let mut moves = 0;
    if stopping::round_is_due(settings, state) {
        if let Some(moved) = moves::round(context, backend, state, &mixture, &shots)? {
            (mixture, moves) = moved;
        }
        stopping::note_round(&mut state.search, moves);
    }

    let scene = context.scene(
        &mixture,
        &state.model.backgrounds,
        &state.values,
        &shots,
        settings.fit_fluence,
    );
    let wanted = Wanted {
        background_photons: scene.n_backgrounds() > 0
            && (settings.fit_fluence || settings.fit_background_weights),
        class_sums: settings.fit_classes,
        background_sums: learning_backgrounds,
        ..Wanted::default()
    };
    let Outcome { fits, background_photons, mut halves, .. } = backend.pass(&scene, wanted)?;
    let mut background_counts = std::mem::take(&mut halves[0].background_counts);
    background_counts.add(&halves[1].background_counts);

    if settings.fit_classes {
        let estimate =
            classes::estimate(context, &mixture, &mut halves, Origin::Posterior, settings.prior)?;
        let mut images = estimate.images;
        super::restrain(settings, &state.model.frozen, &mixture.images, &mut images);
        state.model.images = images;
        // Classes that have not formed yet must not lose their say.
        if beta > COOL {
            let weights = estimate.frames.iter().map(|frames| frames.max(1e-3));
            let sum: f64 = weights.clone().sum();
            state.model.class_weights = weights.map(|weight| weight / sum).collect();
        }
    }
    if settings.fit_background_weights {
        update_background_weights(context, state, &shots, &background_photons);
    }
    if learning_backgrounds {
        context.cluster.sum(background_counts.values_mut())?;
        update_backgrounds(context, state, &shots, &background_counts)?;
    }
    if settings.fit_fluence {
        let totals = if settings.fit_classes {
            context.totals(&state.model.images)?
        } else {
            mixture.totals
        };
        for ((shot, fit), background) in shots.list.iter().zip(&fits).zip(background_photons.rows())
        {
            let signal =
                (shot.photons - background.iter().sum::<f64>()).max(LEAST_SHARE * shot.photons);
            state.values.frames[shot.frame].fluence =
                signal / totals[fit.state as usize].max(crate::backend::FLOOR);
        }
    }
    let step = Step { shots, fits, beta, moves };
    if settings.fit_fluence && settings.fit_classes {
        pin_fluence(context, state, &step)?;
    }
    Ok(step)
}

/// A multiplicative step cannot move a 0.
fn lift_zeros(images: &mut Stack, share_of_mean: f64, may_change: impl Fn(usize) -> bool) {
    for row in (0..images.n_rows()).filter(|&row| may_change(row)) {
        let mean = images[row].iter().sum::<f64>() / images.width() as f64;
        let least = share_of_mean * if mean > 0.0 { mean } else { 1.0 };
        images[row].iter_mut().for_each(|value| *value = value.max(least));
    }
}

fn shots(context: &Context, state: &State, mixture: &Mixture) -> Result<Shots> {
    let (settings, photons_for) = (context.settings, mixture.photons_for());
    Shots::new(
        context,
        context.active(&state.values).map(|index| {
            let (shot, frame) =
                (context.plain_shot(&state.values, index), &state.values.frames[index]);
            let amplitude = match (settings.fit_fluence, state.model.backgrounds.n_rows()) {
                (false, _) => shot.amplitude,
                (true, 0) => shot.photons,
                (true, _) => {
                    (frame.fluence * photons_for(frame.state)).max(LEAST_SHARE * shot.photons)
                }
            };
            Shot {
                amplitude,
                beta: settings.annealing.beta(&state.search, shot.photons) as f32,
                ..shot
            }
        }),
    )
}

fn update_background_weights(context: &Context, state: &mut State, shots: &Shots, photons: &Stack) {
    for (l, image) in state.model.backgrounds.rows().enumerate() {
        let total = context.geometry.orient_sum(image);
        for (shot, photons) in shots.list.iter().zip(photons.rows()).filter(|_| total > 0.0) {
            state.values.background_weights[shot.frame][l] =
                photons[l].max(LEAST_SHARE * shot.photons) / total;
        }
    }
}

fn update_backgrounds(
    context: &Context,
    state: &mut State,
    shots: &Shots,
    counts: &Stack,
) -> Result<()> {
    let (geometry, settings) = (context.geometry, context.settings);
    let weights = &mut state.values.background_weights;
    for l in 0..counts.n_rows() {
        let [n_shots, exposure] = shots.count_and_sum(context, |shot| weights[shot.frame][l])?;
        if exposure <= 0.0 {
            continue;
        }
        // Under the prior, a pixel that has seen no photon yet is not taken to be dead.
        let belief = 0.1
            * settings.prior.min(1.0)
            * (geometry.orient_sum(&counts[l]) / geometry.n_pixels() as f64).min(1.0);
        let mean_weight = if settings.fit_background_weights { exposure / n_shots } else { 1.0 };
        for (i, value) in state.model.backgrounds[l].iter_mut().enumerate() {
            let fitted =
                if geometry.uses(i) { counts[l][i].max(belief) / exposure } else { *value };
            *value = mean_weight * (fitted + settings.damping * (*value - fitted));
        }
        (0..weights.n_rows()).for_each(|frame| weights[frame][l] /= mean_weight);
    }
    Ok(())
}

/// The data fix only the product of fluence and class. Every kind of particle meets the same beam,
/// so each class is scaled to give its own frames a mean fluence of 1.
fn pin_fluence(context: &Context, state: &mut State, step: &Step) -> Result<()> {
    let n_classes = state.model.frozen.len();
    let members = || {
        step.shots
            .list
            .iter()
            .zip(&step.fits)
            .map(|(shot, fit)| (shot.frame, fit.state as usize % n_classes))
    };
    let mut sums = vec![[0.0; 2]; n_classes];
    members().for_each(|(frame, class)| {
        sums[class] = [sums[class][0] + state.values.frames[frame].fluence, sums[class][1] + 1.0]
    });
    context.cluster.sum(sums.as_flattened_mut())?;
    let mean = |class: usize| {
        let [fluence, count] = sums[class];
        if state.model.frozen[class] || count == 0.0 { 1.0 } else { fluence / count }
    };
    let means: Vec<f64> = (0..n_classes).map(mean).collect();
    members().for_each(|(frame, class)| state.values.frames[frame].fluence /= means[class]);
    for index in 0..state.values.frames.len() {
        if let Some(last) =
            state.values.frames[index].state.filter(|_| !context.takes_part(&state.values, index))
        {
            state.values.frames[index].fluence /= means[last as usize % n_classes];
        }
    }
    for (class, mean) in means.iter().enumerate() {
        state.model.images[class].iter_mut().for_each(|value| *value *= mean);
    }
    Ok(())
}
