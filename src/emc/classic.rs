//! An iteration of `method=classic`, the published one.

use super::classes::{self, STARVED};
use super::context::{Context, Mixture, Shots};
use super::state::State;
use super::{Step, tomograms};
use crate::backend::{Backend, Searches, Shot};
use crate::error::Result;

pub fn iterate(context: &Context, backend: &mut dyn Backend, state: &mut State) -> Result<Step> {
    let settings = context.settings;
    let mixture = Mixture::of(context, &state.model)?;
    let shots = Shots::new(
        context,
        context.active(&state.values).map(|frame| {
            let shot = context.plain_shot(&state.values, frame);
            Shot { beta: settings.annealing.beta(&state.search, shot.photons) as f32, ..shot }
        }),
    )?;
    // Without background a tomogram is linear in the frames, so each rank can find its own part.
    let joint_search =
        settings.fit_classes && state.model.backgrounds.n_rows() > 0 && !context.cluster.is_alone();
    let searches = Searches {
        fluence: settings.fit_fluence,
        background_weights: settings.fit_background_weights,
        tomograms: settings.fit_classes && !joint_search,
    };
    let scene = context.scene(&mixture, &state.model.backgrounds, &state.values, &shots, false);
    let mut outcome = backend.classic(&scene, searches)?;
    if joint_search {
        outcome.sums = tomograms::search(context, backend, &scene, &outcome.weights)?;
    }

    for (shot, weights) in shots.list.iter().zip(outcome.weights.rows()) {
        if settings.fit_fluence {
            state.values.frames[shot.frame].fluence = weights[0];
        }
        state.values.background_weights[shot.frame].copy_from_slice(&weights[1..]);
    }
    if settings.fit_classes {
        let (sums, images) = (&mut outcome.sums, &mut state.model.images);
        classes::complete(context, &mixture.turns, sums)?;
        for class in (0..mixture.n_classes()).filter(|&class| sums.class_frames[class] >= STARVED) {
            for ((value, counts), &exposure) in
                images[class].iter_mut().zip(&sums.counts[class]).zip(&sums.exposure[class])
            {
                *value = if exposure > 0.0 { counts / exposure } else { 0.0 };
            }
        }
        super::restrain(settings, &state.model.frozen, &mixture.images, images);
    }
    Ok(Step { beta: super::mean_beta(context, &shots)?, shots, fits: outcome.fits, moves: 0 })
}
