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

use std::sync::Arc;

use super::classes::{self, restrain};
use super::context::Context;
use super::moves;
use super::passes::{self, CLASS_SUMS, Expectation, Step};
use super::prior::NoiseSource;
use super::progress::{COOL, Progress};
use super::shots::Shots;
use super::solution::Solution;
use crate::backend::{Backend, Brightness, Fit, Mixture, Purpose, Shot};
use crate::data::{Stack, stack};
use crate::error::Result;
use crate::parallel;

/// The least share of a frame's photons that its particle, or a background, is left with. A weight
/// at 0 could never rise again.
const LEAST_SHARE: f64 = 1e-5;
/// For the same reason, the least voxel and the least background pixel, over their image's mean.
const LEAST_VOXEL: f64 = 1e-8;
const LEAST_PIXEL: f64 = 1e-6;
/// The least frames' worth of weight that a class keeps.
const LEAST_FRAMES: f64 = 1e-3;
/// Under the prior, a background pixel that has seen no photon is given this share of one, or of
/// the mean pixel's if that is less. It would otherwise be taken for dead.
const UNSEEN_PHOTONS: f64 = 0.1;

pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    mut old: Solution,
    progress: &mut Progress,
) -> Result<Step> {
    let options = context.options;
    let learns_backgrounds = options.learns_backgrounds() && old.backgrounds.n_rows() > 0;
    if options.fit_classes {
        old.images = lift_zeros(&old.images, LEAST_VOXEL, |_| true, |class| !old.frozen[class])?;
    }
    if learns_backgrounds {
        old.backgrounds =
            lift_zeros(&old.backgrounds, LEAST_PIXEL, |i| context.geometry.uses(i), |_| true)?;
    }
    let mut mixture = context.mixture_of(&old)?;
    let shots = shots(context, &old, &mixture, progress)?;

    let mut moves = 0;
    if progress.round_is_due(options, &old) {
        if let Some(moved) = moves::round(context, backend, &mixture, &shots, progress.rounds)? {
            (mixture, moves) = moved;
        }
        progress.note_round(moves);
    }

    let (class_sums, background_sums) = (options.fit_classes, learns_backgrounds);
    let purpose = Purpose { class_sums, background_sums, ..CLASS_SUMS };
    let model = passes::model(context, &mixture, &shots, context.engine, purpose)?;
    let Expectation { fits, background_photons, class_frames, mut halves } =
        passes::expect(context, backend, &model, &shots)?;
    let mut new = old.duplicate()?;
    for (l, &total) in model.background_totals.iter().enumerate() {
        let fitted = shots.list.iter().zip(background_photons.rows());
        for (shot, photons) in fitted.filter(|_| options.fit_background_weights && total > 0.0) {
            new.values.background_weights[shot.frame][l] =
                photons[l].max(LEAST_SHARE * shot.photons) / total;
        }
    }
    if learns_backgrounds {
        let mut gain = Stack::zeros(old.backgrounds.n_rows(), old.backgrounds.width())?;
        for sums in &mut halves {
            stack::add(gain.values_mut(), std::mem::take(&mut sums.background_gain).values());
        }
        update_backgrounds(context, &mut new, &shots.list, gain)?;
    }
    if options.fit_classes {
        let finish = |class: usize, image: &mut [f64]| {
            restrain(options.damping, old.frozen[class], &mixture.images[class], image);
        };
        let source = NoiseSource::HalfSets;
        let estimate = classes::estimate(context, &model, halves, source, options.prior, finish)?;
        new.images = estimate.images.into();
        let [n_shots, beta] = context.sum(shots.list.iter().map(|shot| [1.0, shot.beta.into()]))?;
        // Classes that have not formed yet must not lose their say.
        if beta / n_shots > COOL {
            let weights = class_frames.iter().map(|frames| frames.max(LEAST_FRAMES));
            let sum: f64 = weights.clone().sum();
            new.class_weights = weights.map(|weight| weight / sum).collect();
        }
    }
    if options.fit_fluence {
        let updated = options.fit_classes.then(|| context.mixture_of(&new)).transpose()?;
        let mixture = updated.as_ref().unwrap_or(&mixture);
        let mean_total = mixture.mean_total();
        for ((shot, fit), background) in shots.list.iter().zip(&fits).zip(background_photons.rows())
        {
            let signal =
                (shot.photons - background.iter().sum::<f64>()).max(LEAST_SHARE * shot.photons);
            // A class that is dark says nothing about the fluence of the frames that it takes.
            let total = mixture.totals[mixture.space.state_of(fit.pose)];
            new.values.frames[shot.frame].fluence =
                signal / if total > 0.0 { total } else { mean_total };
        }
    }
    if options.fit_fluence && options.fit_classes {
        pin_fluence(context, &mut new, &shots.list, &fits)?;
    }
    Ok(Step { solution: new, shots: shots.list, fits, moves })
}

/// `change(row, old, new)` for every row.
fn map_rows(
    images: &Stack,
    change: impl Fn(usize, &[f64], &mut [f64]) + Sync,
) -> Result<Arc<Stack>> {
    let mut changed = Stack::zeros(images.n_rows(), images.width())?;
    parallel::each(changed.rows_mut().enumerate(), |(row, new)| {
        change(row, &images[row], new);
        Ok(())
    })?;
    Ok(changed.into())
}

/// A multiplicative step cannot move a 0. Each image gets a share of its mean over the places in
/// use or, if that is 0, of the greatest other one.
fn lift_zeros(
    images: &Stack,
    share: f64,
    is_used: impl Fn(usize) -> bool + Sync,
    may_change: impl Fn(usize) -> bool + Sync,
) -> Result<Arc<Stack>> {
    let mean = |image: &[f64]| {
        let sum: f64 = (0..image.len()).filter(|&at| is_used(at)).map(|at| image[at]).sum();
        (sum > 0.0).then_some(sum / image.len() as f64)
    };
    map_rows(images, |row, old, new| {
        let level =
            mean(old).or_else(|| images.rows().filter_map(mean).reduce(f64::max)).unwrap_or(1.0);
        let least = if may_change(row) { share * level } else { 0.0 };
        new.iter_mut().zip(old).for_each(|(new, old)| *new = old.max(least));
    })
}

fn shots<'a>(
    context: &Context<'a>,
    old: &'a Solution,
    mixture: &Mixture,
    progress: &Progress,
) -> Result<Shots<'a>> {
    let (beta, all) = (progress.beta(context.options), 0..context.photons.len());
    if !context.options.fit_fluence {
        return Shots::held(context, old, mixture, all, beta);
    }
    let mean_total = mixture.mean_total();
    Shots::new(context, old, all, Brightness::Profiled, |index| {
        let (frame, photons) = (&old.values.frames[index], context.photons[index]);
        let total =
            frame.pose.map_or(mean_total, |pose| mixture.totals[mixture.space.state_of(pose)]);
        let signal = match old.backgrounds.n_rows() {
            0 => photons,
            _ => (frame.fluence * total).max(LEAST_SHARE * photons),
        };
        (signal, beta(photons))
    })
}

fn update_backgrounds(
    context: &Context,
    new: &mut Solution,
    shots: &[Shot],
    mut gain: Stack,
) -> Result<()> {
    let (geometry, options) = (context.geometry, context.options);
    context.add_up(gain.values_mut())?;
    let (weights, mut backgrounds) =
        (&mut new.values.background_weights, new.backgrounds.duplicate()?);
    for (l, (image, counts)) in backgrounds.rows_mut().zip(gain.rows_mut()).enumerate() {
        let [n_shots, exposure] =
            context.sum(shots.iter().map(|shot| [1.0, weights[shot.frame][l]]))?;
        if exposure <= 0.0 {
            continue;
        }
        counts.iter_mut().zip(&*image).for_each(|(gain, value)| *gain *= value);
        let mean_counts = geometry.orient_sum(counts) / geometry.n_pixels() as f64;
        let least = UNSEEN_PHOTONS * options.prior.min(1.0) * mean_counts.min(1.0);
        let mean_weight = if options.fit_background_weights { exposure / n_shots } else { 1.0 };
        for (i, value) in image.iter_mut().enumerate() {
            let fitted = if geometry.uses(i) { counts[i].max(least) / exposure } else { *value };
            *value = mean_weight * (fitted + options.damping * (*value - fitted));
        }
        weights.rows_mut().for_each(|weights| weights[l] /= mean_weight);
    }
    new.backgrounds = backgrounds.into();
    Ok(())
}

/// The data fix only the product of fluence and class. Every kind of particle meets the same beam,
/// so each class is scaled to give its own frames a mean fluence of 1.
fn pin_fluence(context: &Context, new: &mut Solution, shots: &[Shot], fits: &[Fit]) -> Result<()> {
    let mut sums = vec![[0.0; 2]; new.n_classes()];
    for (shot, fit) in shots.iter().zip(fits) {
        let frame = &mut new.values.frames[shot.frame];
        stack::add(&mut sums[fit.pose.class()], &[frame.fluence, 1.0]);
        frame.pose = Some(fit.pose);
    }
    context.add_up(sums.as_flattened_mut())?;
    let mean = |(&[fluence, count], &frozen): (&[f64; 2], &bool)| {
        if frozen || fluence == 0.0 { 1.0 } else { fluence / count }
    };
    let means: Vec<f64> = sums.iter().zip(&new.frozen).map(mean).collect();
    // Frames that take no part follow their last class, in case they come back.
    for frame in &mut new.values.frames {
        frame.fluence /= frame.pose.map_or(1.0, |pose| means[pose.class()]);
    }
    new.images = map_rows(&new.images, |class, old, new| {
        new.iter_mut().zip(old).for_each(|(new, old)| *new = old * means[class]);
    })?;
    Ok(())
}
