//! An iteration of `method=classic`, the published one.

use super::Step;
use super::classes::{STARVED, symmetrise};
use super::context::{Context, Mixture, Shots};
use super::state::State;
use crate::backend::{Backend, Searches, Shot};
use crate::error::Result;

pub fn iterate(context: &Context, backend: &mut dyn Backend, state: &mut State) -> Result<Step> {
    let settings = context.settings;
    let mixture = Mixture::of(context, &state.model)?;
    let shots = Shots::new(context.active(&state.values).map(|frame| {
        let shot = context.plain_shot(&state.values, frame);
        Shot { beta: settings.annealing.beta(&state.search, shot.photons) as f32, ..shot }
    }))?;
    let searches = Searches {
        fluence: settings.fit_fluence,
        background_weights: settings.fit_background_weights,
        tomograms: settings.fit_classes,
    };
    let mut outcome = backend.classic(
        &context.scene(&mixture, &state.model.backgrounds, &state.values, &shots, false),
        searches,
    )?;

    for (shot, weights) in shots.list.iter().zip(outcome.weights.rows()) {
        if settings.fit_fluence {
            state.values.frames[shot.frame].fluence = weights[0];
        }
        state.values.background_weights[shot.frame].copy_from_slice(&weights[1..]);
    }
    let sums = &mut outcome.sums;
    symmetrise(context.geometry, &mixture.turns, sums)?;
    for class in (0..mixture.n_classes()).filter(|&class| sums.class_frames[class] >= STARVED) {
        for ((value, counts), &exposure) in
            state.model.images[class].iter_mut().zip(&sums.counts[class]).zip(&sums.exposure[class])
        {
            *value = if exposure > 0.0 { counts / exposure } else { 0.0 };
        }
    }
    super::restrain(settings, &state.model.frozen, &mixture.images, &mut state.model.images);
    Ok(Step { beta: super::mean_beta(&shots), shots, fits: outcome.fits, moves: 0 })
}
