//! A solution while it is being improved, and one step of expectation-maximisation on it.
//!
//! While the fluence is fitted, a frame holds a number of signal photons `n` instead, and its
//! fluence in state `s` is `n / Σ W[s]`. With `y = P K · signal / T` for each lit pixel:
//!
//! - `n = Σ y`, and `b[l] = Σ P K b[l] B[l] / T / Σ B[l]`;
//! - `I = I · A'(Σ y / A I) / A'(C · Σ y[s] / Σ W[s])`, or with `Σ P w` below when `w` is held;
//! - `B[l] = Σ P K b[l] B[l] / T / Σ b[l]`, with the new `b`.
//!
//! Each step raises the likelihood, and the prior then trades some of it for sense. Where a frame
//! may be blank, `n` and `b` are those that it would have as a hit, and it counts by that probability.

use std::sync::Arc;

use super::blanks::{Blanks, Curve, Population};
use super::classes::{self, Estimate, restrain};
use super::context::Context;
use super::passes::{self, Expectation, Pass};
use super::prior::NoiseSource;
use super::progress::{COOL, Progress};
use super::sample::Sample;
use super::shots::{Shots, Values};
use super::solution::Solution;
use crate::backend::{Backend, Brightness, Fit, Mixture, Model, Purpose, Shot, Sums};
use crate::data::{Pose, Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// The least share of a frame's photons that its particle, or a background, is left with. A weight
/// at 0 could never rise again.
const LEAST_SHARE: f64 = 1e-5;
/// For the same reason, the least voxel and the least background pixel, over their image's mean.
const LEAST_VOXEL: f64 = 1e-8;
const LEAST_PIXEL: f64 = 1e-6;
/// A frame that may be blank is first tried with this share as its signal, which is enough to tell.
const FIRST_SHARE: f64 = 0.1;
/// The least frames' worth of weight that a class keeps.
const LEAST_FRAMES: f64 = 1e-3;
/// Under the prior, a background pixel that has seen no photon is given this share of one, or of
/// the mean pixel's if that is less. It would otherwise be taken for dead.
const UNSEEN_PHOTONS: f64 = 0.1;
/// A frame that is less likely than this to be a hit is scored only in one step of so many.
pub const SURELY_BLANK: f64 = 0.02;
const BLANK_PERIOD: u64 = 4;

pub struct Search {
    /// Its classes, their weights and the fitted fluences are out of date until [`Self::close`].
    pub solution: Solution,
    pub mixture: Mixture,
    /// Each frame's `n`.
    signals: Vec<f64>,
    finds_blanks: bool,
}

fn background_totals(context: &Context, solution: &Solution) -> Vec<f64> {
    solution.backgrounds.rows().map(|image| context.geometry.orient_sum(image)).collect()
}

/// Scales background weights so that they give `photons`.
fn fill_up(weights: &mut [f64], totals: &[f64], photons: f64) {
    let given: f64 = weights.iter().zip(totals).map(|(weight, total)| weight * total).sum();
    if given > 0.0 {
        weights.iter_mut().for_each(|weight| *weight *= photons / given);
    }
}

/// A class that is dark says nothing about the fluence of the frames that it takes.
fn total_of(mixture: &Mixture, mean_total: f64, pose: Option<Pose>) -> f64 {
    let total = pose.map_or(0.0, |pose| mixture.totals[mixture.space.state_of(pose)]);
    if total > 0.0 { total } else { mean_total }
}

impl Search {
    pub fn open(context: &Context, mut solution: Solution) -> Result<Self> {
        let (options, has_backgrounds) = (context.options, solution.backgrounds.n_rows() > 0);
        if options.fit_classes {
            solution.images = lift_zeros(
                &solution.images,
                LEAST_VOXEL,
                |_| true,
                |class| !solution.frozen[class],
            )?;
        }
        if options.learns_backgrounds() && has_backgrounds {
            solution.backgrounds = lift_zeros(
                &solution.backgrounds,
                LEAST_PIXEL,
                |i| context.geometry.uses(i),
                |_| true,
            )?;
        }
        let (mixture, totals) =
            (context.mixture_of(&solution)?, background_totals(context, &solution));
        let (finds_blanks, mean_total) =
            (options.find_blanks && has_backgrounds, mixture.mean_total());
        let mut signals = memory::copy(context.photons)?;
        for index in memory::gather(context.active(&solution.values).filter(|_| has_backgrounds))? {
            let (frame, photons) = (&mut solution.values.frames[index], context.photons[index]);
            let is_new =
                frame.pose.is_none() || (options.fit_background_weights && !frame.background_known);
            if is_new || !finds_blanks {
                frame.hit = 1.0;
            }
            let mean = frame.fluence * total_of(&mixture, mean_total, frame.pose);
            let least = if is_new && finds_blanks { FIRST_SHARE } else { LEAST_SHARE };
            signals[index] = mean
                .max((mean / frame.hit).min((1.0 - LEAST_SHARE) * photons))
                .max(least * photons);
            if finds_blanks
                && options.fit_fluence
                && options.fit_background_weights
                && signals[index] > mean
            {
                fill_up(
                    &mut solution.values.background_weights[index],
                    &totals,
                    photons - signals[index],
                );
            }
        }
        if !finds_blanks {
            solution.values.frames.iter_mut().for_each(|frame| frame.hit = 1.0);
        }
        Ok(Self { solution, mixture, signals, finds_blanks })
    }

    /// The solution, in which a frame's weights are their means over hit and blank.
    pub fn close(self, context: &Context) -> Result<Solution> {
        let Self { mut solution, mixture, signals, .. } = self;
        let (options, totals, mean_total) =
            (context.options, background_totals(context, &solution), mixture.mean_total());
        for index in memory::gather(context.active(&solution.values))? {
            let frame = &mut solution.values.frames[index];
            frame.fluence_known |= options.fit_fluence;
            frame.background_known |= options.fit_background_weights;
            if options.fit_fluence {
                let signal = frame.hit * signals[index];
                frame.fluence = signal / total_of(&mixture, mean_total, frame.pose);
                if options.fit_background_weights && frame.hit < 1.0 {
                    fill_up(
                        &mut solution.values.background_weights[index],
                        &totals,
                        context.photons[index] - signal,
                    );
                }
            }
        }
        if options.fit_classes {
            let sum: f64 = mixture.weights.iter().sum();
            solution.class_weights = mixture.weights.iter().map(|weight| weight / sum).collect();
            solution.images = mixture.images;
        }
        if options.fit_fluence && options.fit_classes {
            pin_fluence(context, &mut solution)?;
        }
        Ok(solution)
    }

    /// The chosen frames as hits, at the betas that the search has come to.
    pub fn shots<'a>(
        &'a self,
        context: &Context<'a>,
        progress: &Progress,
        is_chosen: impl Fn(usize) -> bool,
    ) -> Result<Shots<'a>> {
        let (beta, values, unit) =
            (progress.beta(context.options), &self.solution.values, self.mixture.mean_total());
        let is_profiled = context.options.fit_fluence;
        let brightness = if is_profiled { Brightness::Profiled } else { Brightness::Held { unit } };
        let frames = context.active(values).filter(|&frame| is_chosen(frame));
        Shots::new(context, &self.solution, frames, brightness, |index| {
            let frame = &values.frames[index];
            let signal = if is_profiled { self.signals[index] } else { unit * frame.fluence };
            Values { signal, beta: beta(context.photons[index]), weight: frame.hit as f32 }
        })
    }

    /// Scores the sample, and updates all that is fitted from it.
    pub fn step(
        &mut self,
        context: &Context,
        backend: &mut dyn Backend,
        progress: &Progress,
        sample: Sample,
    ) -> Result<Pass> {
        let (options, values) = (context.options, &self.solution.values);
        let is_due = |frame: usize| {
            values.frames[frame].hit >= SURELY_BLANK
                || context.draw(1, frame) % BLANK_PERIOD == u64::from(progress.steps) % BLANK_PERIOD
        };
        let shots =
            self.shots(context, progress, |frame| sample.has(context, frame) && is_due(frame))?;
        let has_backgrounds = self.solution.backgrounds.n_rows() > 0;
        let purpose = Purpose {
            class_sums: options.fit_classes,
            background_sums: has_backgrounds && options.learns_backgrounds(),
            background_photons: has_backgrounds,
            ..Purpose::SCORES
        };
        let model = passes::model(context, &self.mixture, &shots, context.engine, purpose)?;
        let Expectation { mut fits, background_photons, class_frames, mut halves } =
            passes::expect(context, backend, &model, &shots)?;

        let totals = &model.background_totals;
        let blanks = self
            .finds_blanks
            .then(|| Blanks::new(context, model.backgrounds, totals))
            .transpose()?;
        let fitted = self.fit_frames(
            context,
            &model,
            &shots,
            blanks.as_ref(),
            &mut fits,
            &background_photons,
        )?;
        let drawn = || context.active(values).filter(|&frame| sample.has(context, frame));
        let mut passed_over = [0.0; 2];
        if let Some(blanks) = blanks.as_ref().filter(|_| sample.is_all()) {
            let frames = memory::gather(drawn().filter(|&frame| !is_due(frame)))?;
            let terms = parallel::tabulate(frames.len(), |at| {
                [
                    context.photons[frames[at]],
                    blanks.log_likelihood(frames[at], &values.background_weights[frames[at]]),
                ]
            })?;
            terms.iter().for_each(|terms| stack::add(&mut passed_over, terms));
        }
        let mut backgrounds = None;
        if purpose.background_sums {
            let (mut counts, mut exposures) = background_counts(&model, &mut halves)?;
            for (shot, row) in shots.list.iter().zip(fitted.rows()) {
                stack::add_scaled(&mut exposures, shot.weight.into(), &row[2..]);
            }
            if let Some(blanks) = &blanks {
                let share =
                    |frame: usize| 1.0 - f64::from(is_due(frame)) * values.frames[frame].hit;
                let frames = drawn().map(|frame| (frame, share(frame)));
                blanks.add_counts(
                    frames,
                    &values.background_weights,
                    &mut counts,
                    &mut exposures,
                )?;
            }
            let [n_frames] = context.sum(drawn().map(|_| [1.0]))?;
            backgrounds = Some((counts, exposures, n_frames));
        }

        let [n_shots, beta] = context.sum(shots.list.iter().map(|shot| [1.0, shot.beta.into()]))?;
        let mut mixture = None;
        if options.fit_classes {
            let estimate = update_classes(
                context,
                &model,
                halves,
                &self.solution.frozen,
                options.damping,
                options.prior,
            )?;
            // Classes that have not formed yet must not lose their say.
            let weights = if beta / n_shots > COOL {
                class_weights(&class_frames)
            } else {
                self.mixture.weights.clone()
            };
            mixture = Some(context.mixture(
                estimate.images.into(),
                weights,
                self.mixture.rotates.clone(),
            )?);
        }
        drop(blanks);
        drop(model);

        let shots = shots.list;
        for ((shot, fit), row) in shots.iter().zip(&fits).zip(fitted.rows()) {
            let frame = &mut self.solution.values.frames[shot.frame];
            (frame.pose, frame.hit, self.signals[shot.frame]) = (Some(fit.pose), row[0], row[1]);
            self.solution.values.background_weights[shot.frame].copy_from_slice(&row[2..]);
        }
        if let Some((counts, exposures, n_frames)) = backgrounds {
            update_backgrounds(context, &mut self.solution, counts, exposures, n_frames)?;
        }
        if let Some(mixture) = mixture {
            self.mixture = mixture;
        }
        Ok(Pass { shots, fits, beta: beta / n_shots, passed_over })
    }

    /// For each shot: its probability of being a hit, its signal, and its background weights. Each
    /// fit's log-likelihood becomes its mean over hit and blank.
    fn fit_frames(
        &self,
        context: &Context,
        model: &Model,
        shots: &Shots,
        blanks: Option<&Blanks>,
        fits: &mut [Fit],
        background_photons: &Stack,
    ) -> Result<Stack> {
        /// Shots in one task.
        const RUN: usize = 256;
        let (options, values, batch) = (context.options, &self.solution.values, shots.all());
        let known = context.active(values).map(|index| {
            let frame = &values.frames[index];
            (self.signals[index], frame.pose.map(|_| frame.hit))
        });
        let population = blanks.map(|_| Population::new(context, known)).transpose()?;
        let fit_one = |shot: &Shot, fit: &mut Fit, credited: &[f64], row: &mut [f64]| {
            let (least, totals) = (LEAST_SHARE * shot.photons, &model.background_totals);
            let credited = credited.iter().map(|photons| photons / f64::from(shot.weight));
            let (mut hit, mut signal) =
                (1.0, (shot.photons - credited.clone().sum::<f64>()).max(least));
            let weights = &mut row[2..];
            weights.copy_from_slice(batch.weights(shot));
            for ((weight, photons), &total) in weights.iter_mut().zip(credited).zip(totals) {
                if options.fit_background_weights && total > 0.0 {
                    *weight = photons.max(least) / total;
                }
            }
            if let Some((blanks, population)) = blanks.zip(population.as_ref()) {
                let blank = blanks.log_likelihood(shot.frame, batch.weights(shot));
                let background = model.expected_photons(&batch, shot, 0.0).max(least);
                let height = fit.log_likelihood - blank;
                if options.fit_fluence {
                    let curve =
                        curve(shot, background, signal, height, options.fit_background_weights);
                    (hit, signal) = population.judge(&curve);
                    if options.fit_background_weights {
                        fill_up(weights, totals, shot.photons - signal);
                    }
                } else {
                    hit = population.probability(height);
                }
                fit.log_likelihood -= (1.0 - hit) * height;
            }
            (row[0], row[1]) = (hit, signal);
        };
        let width = 2 + model.n_backgrounds();
        let mut fitted = Stack::zeros(fits.len(), width)?;
        let runs = fits.chunks_mut(RUN).zip(fitted.values_mut().chunks_mut(RUN * width));
        parallel::each((0..).step_by(RUN).zip(runs), |(first, (fits, rows))| {
            for (at, (fit, row)) in (first..).zip(fits.iter_mut().zip(rows.chunks_mut(width))) {
                fit_one(&shots.list[at], fit, &background_photons[at], row);
            }
            context.monitor.check()
        })?;
        Ok(fitted)
    }
}

/// A shot was scored with so many `background` photons, and put `found` down to its particle. If
/// the background `is_free`, the two share all photons.
fn curve(shot: &Shot, background: f64, found: f64, height: f64, is_free: bool) -> Curve {
    let (photons, expected) = (shot.photons, shot.signal + background);
    let (rest, background_share) =
        ((photons - found).max(LEAST_SHARE * photons), background / expected);
    if !is_free {
        let (signal, greatest_signal) = (shot.signal, f64::MAX);
        let (slope, steepest_bend) = (found / signal - 1.0, signal.recip());
        return Curve { signal, height, slope, steepest_bend, background_share, greatest_signal };
    }
    let (signal, background) = (photons * (1.0 - background_share), photons * background_share);
    Curve {
        signal,
        height: height + photons * (photons / expected).ln() + expected - photons,
        slope: found / signal - rest / background,
        steepest_bend: signal.recip() + background.recip(),
        background_share,
        greatest_signal: photons - 0.5 * rest,
    }
}

/// The classes that a pass's sums give.
pub fn update_classes(
    context: &Context,
    model: &Model,
    halves: [Sums; 2],
    frozen: &[bool],
    damping: f64,
    prior: f64,
) -> Result<Estimate> {
    let finish = |class: usize, image: &mut [f64]| {
        restrain(damping, frozen.get(class) == Some(&true), &model.mixture.images[class], image);
    };
    classes::estimate(context, model, halves, NoiseSource::HalfSets, prior, finish)
}

pub fn class_weights(class_frames: &[f64]) -> Vec<f64> {
    class_frames.iter().map(|frames| frames.max(LEAST_FRAMES)).collect()
}

/// The photons that the hits put down to each background, on each pixel; and room for exposures.
fn background_counts(model: &Model, halves: &mut [Sums; 2]) -> Result<(Stack, Vec<f64>)> {
    let mut counts = Stack::zeros(model.n_backgrounds(), model.backgrounds.width())?;
    for sums in halves {
        stack::add(counts.values_mut(), std::mem::take(&mut sums.background_gain).values());
    }
    counts
        .values_mut()
        .iter_mut()
        .zip(model.backgrounds.values())
        .for_each(|(gain, value)| *gain *= value);
    Ok((counts, vec![0.0; model.n_backgrounds()]))
}

fn update_backgrounds(
    context: &Context,
    new: &mut Solution,
    mut counts: Stack,
    mut exposures: Vec<f64>,
    n_frames: f64,
) -> Result<()> {
    let (geometry, options) = (context.geometry, context.options);
    context.add_up(counts.values_mut())?;
    context.add_up(&mut exposures)?;
    let (weights, mut backgrounds) =
        (&mut new.values.background_weights, new.backgrounds.duplicate()?);
    for (l, (image, counts)) in backgrounds.rows_mut().zip(counts.rows()).enumerate() {
        let exposure = exposures[l];
        if exposure <= 0.0 {
            continue;
        }
        let mean_counts = geometry.orient_sum(counts) / geometry.n_pixels() as f64;
        let least = UNSEEN_PHOTONS * options.prior.min(1.0) * mean_counts.min(1.0);
        let mean_weight = if options.fit_background_weights { exposure / n_frames } else { 1.0 };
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
/// so each class is scaled to give its own hits a mean fluence of 1.
fn pin_fluence(context: &Context, new: &mut Solution) -> Result<()> {
    let mut sums = vec![[0.0; 2]; new.n_classes()];
    for frame in context.active(&new.values).map(|index| &new.values.frames[index]) {
        if let Some(pose) = frame.pose.filter(|_| !frame.is_blank()) {
            stack::add(&mut sums[pose.class()], &[frame.fluence, 1.0]);
        }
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
