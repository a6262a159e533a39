//! First guesses from the data: backgrounds, each frame's weights, and the classes.

use rayon::prelude::*;

use super::classes::{self, Origin};
use super::context::{Context, Mixture, Shots, scramble};
use super::state::{Frame, State};
use crate::backend::{Backend, FLOOR, Shot};
use crate::data::geometry::{at_radius, extend_profile};
use crate::data::{Stack, memory};
use crate::error::Result;

/// A seed takes frames until it has about this many photons.
const SEED_PHOTONS: f64 = 1000.0;

/// Fills in whatever the first iteration needs and the user has not given.
pub fn complete(context: &Context, backend: &mut dyn Backend, state: &mut State) -> Result<()> {
    let settings = context.settings;
    if state.model.backgrounds.n_rows() == 0 && settings.background_count > 0 {
        state.model.backgrounds = super::dimmest::backgrounds(context, &state.values)?;
        state.values.reset_background_weights(settings.background_count)?;
    }
    let unknown = |frame: usize| {
        let frame = &state.values.frames[frame];
        needs_fluence(context, frame) || needs_background(context, frame)
    };
    let guessing = settings.method == super::Method::Auto
        && state.model.backgrounds.n_rows() > 0
        && context.cluster.any(context.active(&state.values).any(unknown))?;
    if state.model.has_classes() && !guessing {
        return Ok(());
    }
    let round = Round::fit(context, state)?;
    if state.model.has_classes() {
        let mixture = Mixture::of(context, &state.model)?;
        return round.guess_weights(context, state, mixture.photons_for()(None));
    }
    round.guess_weights(context, state, round.total)?;
    state.model.images = seed(context, backend, state, &round)?;
    Ok(())
}

fn needs_fluence(context: &Context, frame: &Frame) -> bool {
    context.settings.fit_fluence && (!frame.fluence_known || frame.fluence == 0.0)
}

fn needs_background(context: &Context, frame: &Frame) -> bool {
    context.settings.fit_background_weights && !frame.background_known
}

/// The mean frame as one round particle over the backgrounds. Whatever in a background is not
/// round fixes its weight.
struct Round {
    /// The intensity on each ring, for a fluence of 1.
    profile: Vec<f64>,
    /// Its photons on the pixels that orient.
    total: f64,
    background_weights: Vec<f64>,
    background_totals: Vec<f64>,
}

impl Round {
    fn fit(context: &Context, state: &State) -> Result<Self> {
        let (geometry, backgrounds, values) =
            (context.geometry, &state.model.backgrounds, &state.values);
        let cluster = context.cluster;
        let n_active = cluster.count(context.active(values).count())? as f64;
        let mean_over_frames = |value: &dyn Fn(usize) -> f64| {
            cluster.total(context.active(values).map(value).sum()).map(|sum| sum / n_active)
        };
        let mut mean: Vec<f64> = memory::zeros(geometry.n_pixels())?;
        for frame in context.active(values) {
            context
                .frames
                .frame(frame)
                .iter()
                .for_each(|lit| mean[lit.pixel as usize] += f64::from(lit.count) / n_active);
        }
        cluster.sum(&mut mean)?;
        let background_totals: Vec<f64> =
            backgrounds.rows().map(|image| geometry.orient_sum(image)).collect();
        let mut weights: Vec<f64> = (0..backgrounds.n_rows())
            .map(|l| mean_over_frames(&|frame| values.background_weights[frame][l]))
            .collect::<Result<_>>()?;
        let free = cluster.any(
            context.active(values).any(|frame| needs_background(context, &values.frames[frame])),
        )?;
        // Backgrounds are usually in photons. If these cannot be, start them at half of the light.
        let share = weights.iter().zip(&background_totals).map(|(b, total)| b * total).sum::<f64>()
            / geometry.orient_sum(&mean);
        if free && share > 0.0 && !(0.02..1.0).contains(&share) {
            weights.iter_mut().for_each(|weight| *weight *= 0.5 / share);
        }

        let background = |weights: &[f64], i: usize| {
            weights.iter().zip(backgrounds.rows()).map(|(b, image)| b * image[i]).sum::<f64>()
        };
        let exposure = geometry.ring_sums(|i| geometry.correction[i]);
        let (photons, explained) =
            (geometry.ring_sums(|i| mean[i]), geometry.ring_sums(|i| background(&weights, i)));
        let excess = |ring: usize| {
            (photons[ring] - explained[ring]).max(0.05 * photons[ring]) / exposure[ring].max(FLOOR)
        };
        let mut profile: Vec<f64> = (0..exposure.len()).map(excess).collect();
        let signal = |profile: &[f64], i: usize| {
            geometry.correction[i] * at_radius(profile, geometry.radii[i])
        };
        let mut ratios: Vec<f64> = memory::zeros(geometry.n_pixels())?;
        for _ in 0..if weights.is_empty() { 0 } else { 100 } {
            ratios.par_iter_mut().enumerate().for_each(|(i, ratio)| {
                *ratio = if geometry.uses(i) {
                    mean[i] / (signal(&profile, i) + background(&weights, i)).max(FLOOR)
                } else {
                    0.0
                };
            });
            let gains = geometry.ring_sums(|i| geometry.correction[i] * ratios[i]);
            (0..profile.len())
                .for_each(|ring| profile[ring] *= gains[ring] / exposure[ring].max(FLOOR));
            for (l, image) in
                backgrounds.rows().enumerate().filter(|&(l, _)| free && background_totals[l] > 0.0)
            {
                weights[l] *= (0..image.len())
                    .filter(|&i| geometry.orients(i))
                    .map(|i| image[i] * ratios[i])
                    .sum::<f64>()
                    / background_totals[l];
            }
        }

        let fluence = mean_over_frames(&|frame| {
            if needs_fluence(context, &values.frames[frame]) {
                1.0
            } else {
                values.frames[frame].fluence
            }
        })?;
        extend_profile(&mut profile, &exposure);
        let least = (1e-6 * profile.iter().copied().fold(0.0, f64::max)).max(FLOOR);
        profile.iter_mut().for_each(|value| *value = value.max(least) / fluence.max(FLOOR));
        let total = (0..geometry.n_pixels())
            .filter(|&i| geometry.orients(i))
            .map(|i| signal(&profile, i))
            .sum();
        Ok(Self { profile, total, background_weights: weights, background_totals })
    }

    /// Fits the unknown weights of each frame against the round particle. `unit` is the photons
    /// that a fluence of 1 will give.
    fn guess_weights(&self, context: &Context, state: &mut State, unit: f64) -> Result<()> {
        let backgrounds = &state.model.backgrounds;
        let n_weights = 1 + backgrounds.n_rows();
        let mut guesses = Stack::zeros(state.values.frames.len(), n_weights)?;
        let values = &state.values;
        guesses
            .par_rows_mut()
            .enumerate()
            .filter(|(frame, _)| context.takes_part(values, *frame))
            .for_each(|(index, weights)| {
                let frame = &values.frames[index];
                let free = [needs_fluence(context, frame), needs_background(context, frame)];
                weights[0] = if free[0] { self.total } else { frame.fluence * unit };
                weights[1..].copy_from_slice(if free[1] {
                    &self.background_weights
                } else {
                    &values.background_weights[index]
                });
                if n_weights == 1 && free[0] {
                    weights[0] = context.photons[index];
                } else if free.contains(&true) {
                    self.refine(context, backgrounds, index, free, weights);
                }
            });
        for (index, weights) in guesses.rows().enumerate() {
            if context.takes_part(&state.values, index) {
                let frame = &mut state.values.frames[index];
                if needs_fluence(context, frame) {
                    (frame.fluence, frame.state) = (weights[0] / unit, None);
                }
                state.values.background_weights[index].copy_from_slice(&weights[1..]);
            }
        }
        Ok(())
    }

    /// A few steps only, since the frame's own particle is not the mean one. `weights` holds the
    /// signal photons and then the background weights.
    fn refine(
        &self,
        context: &Context,
        backgrounds: &Stack,
        frame: usize,
        free: [bool; 2],
        weights: &mut [f64],
    ) {
        let geometry = context.geometry;
        let mut shapes = vec![0.0; weights.len()];
        for _ in 0..4 {
            let mut gains = vec![0.0; weights.len()];
            for lit in context
                .frames
                .frame(frame)
                .iter()
                .filter(|lit| geometry.orients(lit.pixel as usize))
            {
                let i = lit.pixel as usize;
                shapes[0] = geometry.correction[i] * at_radius(&self.profile, geometry.radii[i])
                    / self.total;
                shapes[1..]
                    .iter_mut()
                    .zip(backgrounds.rows())
                    .for_each(|(shape, image)| *shape = image[i]);
                let ratio = f64::from(lit.count)
                    / shapes
                        .iter()
                        .zip(&*weights)
                        .map(|(shape, weight)| shape * weight)
                        .sum::<f64>()
                        .max(FLOOR);
                gains.iter_mut().zip(&shapes).for_each(|(gain, shape)| *gain += ratio * shape);
            }
            let totals = std::iter::once(&1.0).chain(&self.background_totals);
            for (which, total) in
                totals.enumerate().filter(|&(which, total)| free[which.min(1)] && *total > 0.0)
            {
                weights[which] *= (gains[which] / total).max(0.01);
            }
        }
    }
}

/// Each class starts from a few random frames, as they lie on the detector.
fn seed(
    context: &Context,
    backend: &mut dyn Backend,
    state: &State,
    round: &Round,
) -> Result<Stack> {
    let (grid, n_classes) = (context.geometry.grid, state.model.class_weights.len());
    let mut images = Stack::zeros(n_classes, grid.n_voxels())?;
    images.par_rows_mut().for_each(|image| {
        for (voxel, value) in image.iter_mut().enumerate() {
            let (x, y) = grid.position(voxel);
            *value = at_radius(&round.profile, x.hypot(y));
        }
    });
    let mixture = Mixture::new(context, images, vec![1.0; n_classes], context.turns(n_classes))?;

    let shot = |frame: usize| context.plain_shot(&state.values, frame);
    let signal = |shot: Shot| (shot.amplitude * round.total).min(shot.photons);
    let mut order = context.gather_active(&state.values, |frame| signal(shot(frame)))?;
    order
        .sort_unstable_by_key(|&(frame, _)| scramble(context.settings.seed.wrapping_add(1), frame));
    let mut pool = order.iter().cycle();
    let mut members: Vec<(Shot, u32)> = Vec::new();
    for class in 0..n_classes {
        let mut photons = 0.0;
        for &(frame, signal) in pool.by_ref().take(order.len().div_ceil(n_classes)) {
            members.extend(context.own_frame(frame).map(|frame| (shot(frame), class as u32)));
            photons += signal;
            if photons >= SEED_PHOTONS {
                break;
            }
        }
    }
    let (shots, states) = Shots::with_states(context, members)?;
    let scene = context.scene(&mixture, &state.model.backgrounds, &state.values, &shots, false);
    let mut halves = backend.merge(&scene, &states)?;
    Ok(classes::estimate(context, &mixture, &mut halves, Origin::Seeds, 0.5)?.images)
}
