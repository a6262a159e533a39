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
//! It counts for less still if it fits its class badly.

use std::sync::Arc;

use super::backgrounds::BackgroundSums;
use super::blanks::{Blanks, Population};
use super::classes::{self, Estimate, restrain};
use super::context::Context;
use super::misfit;
use super::passes::{self, Expectation, Gathered, Pass};
use super::prior::NoiseSource;
use super::progress::{COOL, Progress};
use super::random::Draw;
use super::sample::Sample;
use super::shots::{Shots, Values};
use super::solution::Solution;
use super::weights::{Fitter, LEAST_SHARE, fill_up};
use crate::backend::{Backend, Brightness, Fit, Mixture, Model, Purpose, Shot};
use crate::data::geometry::ratio;
use crate::data::{Pose, Stack, memory};
use crate::error::Result;
use crate::options::Options;
use crate::parallel;

/// The least voxel and the least background pixel, over their image's mean. A 0 could never rise.
const LEAST_VOXEL: f64 = 1e-8;
const LEAST_PIXEL: f64 = 1e-6;
/// A frame that may be blank is first tried with this share as its signal, which is enough to tell.
const FIRST_SHARE: f64 = 0.1;
/// The least frames' worth of weight that a class keeps.
const LEAST_FRAMES: f64 = 1e-3;
/// A frame that is less likely than this to be a hit is scored only in one step of so many.
const SURELY_BLANK: f64 = 0.02;
const BLANK_PERIOD: u64 = 4;
/// From this mean beta on, a frame's misfit tells more of the frame than of the annealing.
const FORMED: f64 = 0.2;

pub struct Search {
    /// Its classes, their weights and the fitted fluences are out of date until [`Self::close`].
    pub solution: Solution,
    pub mixture: Mixture,
    /// Each frame's `n`.
    pub signals: Vec<f64>,
    pub heeds_blanks: bool,
    /// See [`misfit::usual`].
    pub usual_misfit: f32,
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
            (context.mixture_of(&solution)?, context.geometry.orient_sums(&solution.backgrounds));
        let (heeds_blanks, mean_total) =
            (options.heeds_blanks() && has_backgrounds, mixture.mean_total());
        let mut signals = memory::copy(context.photons)?;
        for index in memory::gather(context.active(&solution.values))? {
            let (frame, photons) = (&mut solution.values.frames[index], context.photons[index]);
            let is_new =
                frame.pose.is_none() || (options.fit_background_weights && !frame.background_known);
            // A result file has 0 for a frame that took no part.
            if is_new || frame.hit == 0.0 || !(options.find_blanks && has_backgrounds) {
                frame.hit = 1.0;
            }
            if !has_backgrounds {
                continue;
            }
            let mean = frame.fluence * total_of(&mixture, mean_total, frame.pose);
            let signal = &mut signals[index];
            *signal = mean.max(LEAST_SHARE * photons);
            if heeds_blanks && options.fit_fluence {
                let as_hit = if is_new { FIRST_SHARE * photons } else { mean / frame.hit };
                *signal = signal.max(as_hit.min((1.0 - LEAST_SHARE) * photons));
                if options.fit_background_weights && *signal > mean {
                    fill_up(
                        &mut solution.values.background_weights[index],
                        &totals,
                        photons - *signal,
                    );
                }
            }
        }
        let usual_misfit = misfit::usual(context, &solution.values)?;
        Ok(Self { solution, mixture, signals, heeds_blanks, usual_misfit })
    }

    /// How far a frame counts as a hit.
    fn say(&self, frame: usize) -> f64 {
        if self.heeds_blanks { self.solution.values.frames[frame].hit } else { 1.0 }
    }

    pub fn may_be_hit(&self, frame: usize) -> bool {
        self.say(frame) >= SURELY_BLANK
    }

    /// The solution, in which a frame's weights are their means over hit and blank.
    pub fn close(self, context: &Context) -> Result<Solution> {
        let Self { mut solution, mixture, signals, heeds_blanks, .. } = self;
        let (options, totals, mean_total) = (
            context.options,
            context.geometry.orient_sums(&solution.backgrounds),
            mixture.mean_total(),
        );
        for index in memory::gather(context.active(&solution.values))? {
            let frame = &mut solution.values.frames[index];
            frame.fluence_known |= options.fit_fluence;
            frame.background_known |= options.fit_background_weights;
            if options.fit_fluence {
                let signal = signals[index] * if heeds_blanks { frame.hit } else { 1.0 };
                frame.fluence = signal / total_of(&mixture, mean_total, frame.pose);
                if options.fit_background_weights && signal < signals[index] {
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

    /// The chosen frames as hits, at the betas that the search has come to, each weighed by the
    /// `misfit` that is given for it.
    pub fn shots<'a>(
        &'a self,
        context: &Context<'a>,
        progress: &Progress,
        is_chosen: impl Fn(usize) -> bool,
        misfit: impl Fn(usize) -> f32 + Sync,
    ) -> Result<Shots<'a>> {
        let (options, values) = (context.options, &self.solution.values);
        let (beta, unit) = (progress.beta(options), self.mixture.mean_total());
        let is_profiled = options.fit_fluence;
        let brightness = if is_profiled { Brightness::Profiled } else { Brightness::Held { unit } };
        let frames = context.active(values).filter(|&frame| is_chosen(frame));
        Shots::new(context, &self.solution, frames, brightness, |index| {
            let frame = &values.frames[index];
            let signal = if is_profiled { self.signals[index] } else { unit * frame.fluence };
            let trust = if options.heeds_misfits() {
                misfit::trust(misfit(index), self.usual_misfit)
            } else {
                1.0
            };
            Values {
                signal,
                beta: beta(context.photons[index]),
                hit: self.say(index) as f32,
                trust,
            }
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
            self.may_be_hit(frame)
                || context.draw(Draw::BLANKS_DUE, frame) % BLANK_PERIOD
                    == u64::from(progress.steps) % BLANK_PERIOD
        };
        let is_chosen = |frame| sample.has(context, frame) && is_due(frame);
        let shots =
            self.shots(context, progress, is_chosen, |frame| values.frames[frame].misfit)?;
        let has_backgrounds = self.solution.backgrounds.n_rows() > 0;
        let purpose = Purpose {
            class_sums: options.fit_classes,
            background_sums: has_backgrounds && options.learns_backgrounds(),
            background_photons: has_backgrounds,
            keeps_detail: progress.is_detailed && sample.is_all(),
            ..Purpose::SCORES
        };
        let model = passes::model(context, &self.mixture, &shots, context.engine, purpose)?;
        let Expectation { mut fits, background_photons, mut gathered } =
            passes::expect(context, backend, &model, &shots)?;

        let seeks_blanks = options.find_blanks && has_backgrounds;
        let blanks = || Blanks::new(context, &shots.solution.backgrounds);
        let blanks = seeks_blanks.then(blanks).transpose()?;
        let population = || self.population(context);
        let judges = blanks.as_ref().zip(seeks_blanks.then(population).transpose()?);
        let fitter = Fitter { context, model: &model, batch: shots.all(), judges };
        let fitted = fitter.fit(&mut fits, &background_photons)?;

        let drawn = || context.active(values).filter(|&frame| sample.has(context, frame));
        let mut learned = None;
        if purpose.background_sums {
            let weights = shots.list.iter().zip(fitted.background_weights.rows());
            let learned = learned.insert(BackgroundSums::new(
                &model,
                &mut gathered.halves,
                weights,
                drawn().count(),
            )?);
            if let Some(blanks) = &blanks {
                let as_blank = |frame| (frame, 1.0 - f64::from(is_due(frame)) * self.say(frame));
                blanks.add_to(learned, drawn().map(as_blank), &values.background_weights)?;
            }
        }
        let unscored = drawn().filter(|&frame| sample.is_all() && !is_due(frame));
        let passed_over = blanks.map(|blanks| blanks.totals(unscored, &values.background_weights));
        let passed_over = passed_over.transpose()?.unwrap_or_default();

        let (beta, settled) = self.temper(context, &shots.list, &fits)?;
        let update = || {
            let (frozen, &Options { damping, prior, .. }) = (&self.solution.frozen, options);
            // Classes that have not formed yet must not lose their say.
            let weights = if beta > COOL {
                class_weights(&gathered.frames)
            } else {
                self.mixture.weights.clone()
            };
            if progress.takes_long_steps(options, &self.solution) {
                gathered.dilutions = passes::dilutions(context, &model, &shots, &fits)?;
            }
            let estimate = update_classes(context, &model, gathered, frozen, damping, prior)?;
            context.mixture(estimate.images.into(), weights, self.mixture.rotates.clone())
        };
        let mixture = options.fit_classes.then(update).transpose()?;
        drop(model);
        let mut misfits = Vec::new();
        if sample.is_all()
            && (beta > FORMED || options.beta > 0.0)
            && progress.measures_misfits(options, &self.solution)
        {
            misfits = misfit::misfits(context, &self.mixture, &shots, &fits)?;
        }

        let (shots, values) = (shots.list, &mut self.solution.values);
        for (at, (shot, fit)) in shots.iter().zip(&fits).enumerate() {
            let frame = &mut values.frames[shot.frame];
            (frame.pose, (frame.hit, self.signals[shot.frame])) = (Some(fit.pose), fitted.hits[at]);
            frame.misfit = misfits.get(at).map_or(frame.misfit, |&misfit| misfit as f32);
            values.background_weights[shot.frame].copy_from_slice(&fitted.background_weights[at]);
        }
        learned.map_or(Ok(()), |learned| learned.update(context, &mut self.solution))?;
        if let Some(mixture) = mixture {
            self.mixture = mixture;
        }
        Ok(Pass { shots, fits, beta, settled, passed_over })
    }

    fn population(&self, context: &Context) -> Result<Population> {
        let values = &self.solution.values;
        Population::new(
            context,
            context.active(values).map(|index| {
                let frame = &values.frames[index];
                [self.signals[index], frame.pose.map_or(0.5, |_| frame.hit), frame.say_on_hits()]
            }),
        )
    }

    /// [`Pass::beta`] and [`Pass::settled`].
    fn temper(&self, context: &Context, shots: &[Shot], fits: &[Fit]) -> Result<(f64, f64)> {
        let [n_shots, beta, hits, settled] =
            context.sum(shots.iter().zip(fits).map(|(shot, fit)| {
                let before = self.solution.values.frames[shot.frame].pose;
                let stays = before.is_some_and(|before| before.class() == fit.pose.class());
                [1.0, shot.beta, shot.hit, shot.hit * fit.probability * f32::from(stays)]
                    .map(f64::from)
            }))?;
        Ok((if n_shots > 0.0 { beta / n_shots } else { 1.0 }, ratio(settled, hits)))
    }
}

/// The classes that a pass gives.
pub fn update_classes(
    context: &Context,
    model: &Model,
    gathered: Gathered,
    frozen: &[bool],
    damping: f64,
    prior: f64,
) -> Result<Estimate> {
    let finish = |class: usize, image: &mut [f64]| {
        restrain(damping, frozen.get(class) == Some(&true), &model.mixture.images[class], image);
    };
    classes::estimate(context, model, gathered, NoiseSource::HalfSets, prior, finish)
}

pub fn class_weights(class_frames: &[f64]) -> Vec<f64> {
    class_frames.iter().map(|frames| frames.max(LEAST_FRAMES)).collect()
}

/// The data fix only the product of fluence and class. Every kind of particle meets the same beam,
/// so each class is scaled to give its own hits a mean fluence of 1.
fn pin_fluence(context: &Context, new: &mut Solution) -> Result<()> {
    let frames = context.active(&new.values).map(|index| &new.values.frames[index]);
    let hits = frames.filter(|frame| !frame.is_blank());
    let terms = hits.filter_map(|frame| Some((frame.pose?.class(), [frame.fluence, 1.0])));
    let sums = context.sum_by_class(new.n_classes(), terms)?;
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
