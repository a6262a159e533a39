//! Each frame's own values after a pass: whether it is a hit, its signal and its background weights.

use super::blanks::{Blanks, Curve, Population};
use super::context::Context;
use crate::backend::{Batch, Fit, Model, Shot};
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// The least share of a frame's photons that its particle, or a background, is left with. A weight
/// at 0 could never rise again.
pub const LEAST_SHARE: f64 = 1e-5;
/// Shots in one task.
const RUN: usize = 256;

/// Scales background weights so that they give `photons`.
pub fn fill_up(weights: &mut [f64], totals: &[f64], photons: f64) {
    let given = stack::dot(weights, totals);
    if given > 0.0 {
        weights.iter_mut().for_each(|weight| *weight *= photons / given);
    }
}

/// By shot.
pub struct Fitted {
    /// The probability of a hit, and its signal.
    pub hits: Vec<(f64, f64)>,
    pub background_weights: Stack,
}

pub struct Fitter<'a> {
    pub context: &'a Context<'a>,
    pub model: &'a Model<'a>,
    pub batch: Batch<'a>,
    /// If frames may be blank.
    pub judges: Option<(&'a Blanks<'a>, Population)>,
}

impl Fitter<'_> {
    /// `credited[shot][l]` is what the backend put down to each background. Where blanks are heeded,
    /// each fit's log-likelihood becomes its mean over hit and blank.
    pub fn fit(&self, fits: &mut [Fit], credited: &Stack) -> Result<Fitted> {
        let runs = parallel::map((0..).step_by(RUN).zip(fits.chunks_mut(RUN)), |(first, fits)| {
            let mut weights = Stack::zeros(fits.len(), credited.width())?;
            let each = (first..).zip(fits).zip(weights.rows_mut());
            let hits = each.map(|((at, fit), weights)| {
                self.fit_one(&self.batch.shots[at], fit, &credited[at], weights)
            });
            let hits: Vec<_> = hits.collect();
            self.context.monitor.check().map(|()| (hits, weights))
        })?;
        let mut background_weights = Stack::zeros(0, credited.width())?;
        runs.iter().try_for_each(|run| background_weights.append(&run.1))?;
        Ok(Fitted {
            hits: memory::gather(runs.into_iter().flat_map(|run| run.0))?,
            background_weights,
        })
    }

    fn fit_one(
        &self,
        shot: &Shot,
        fit: &mut Fit,
        credited: &[f64],
        weights: &mut [f64],
    ) -> (f64, f64) {
        let (options, totals, least) =
            (self.context.options, &self.model.background_totals, LEAST_SHARE * shot.photons);
        let credited = credited.iter().map(|photons| photons / f64::from(shot.weight));
        let found = (shot.photons - credited.clone().sum::<f64>()).max(least);
        weights.copy_from_slice(self.batch.weights(shot));
        for ((weight, photons), &total) in weights.iter_mut().zip(credited).zip(totals) {
            if options.fit_background_weights && total > 0.0 {
                *weight = photons.max(least) / total;
            }
        }
        let Some((blanks, population)) = &self.judges else { return (1.0, found) };
        let height =
            fit.log_likelihood - blanks.log_likelihood(shot.frame, self.batch.weights(shot));
        let (hit, signal) = match options.fit_fluence {
            true => population.judge(&self.curve(shot, found, height)),
            false => (population.probability(height), found),
        };
        if !options.heeds_blanks() {
            return (hit, found);
        }
        if options.fit_fluence && options.fit_background_weights {
            // The signal's long step and the backgrounds' answer the same photons, so of several
            // backgrounds each takes only half of its own.
            if weights.len() > 1 {
                stack::add(weights, self.batch.weights(shot));
            }
            fill_up(weights, totals, shot.photons - signal);
        }
        fit.log_likelihood -= (1.0 - hit) * height;
        (hit, signal)
    }

    /// The shot put `found` photons down to its particle.
    fn curve(&self, shot: &Shot, found: f64, height: f64) -> Curve {
        let (photons, least) = (shot.photons, LEAST_SHARE * shot.photons);
        let background = self.model.expected_photons(&self.batch, shot, 0.0).max(least);
        let (expected, rest) = (shot.signal + background, (photons - found).max(least));
        let background_share = background / expected;
        if !self.context.options.fit_background_weights {
            let (signal, greatest_signal) = (shot.signal, f64::MAX);
            let (slope, steepest_bend) = (found / signal - 1.0, signal.recip());
            return Curve {
                signal,
                height,
                slope,
                steepest_bend,
                background_share,
                greatest_signal,
            };
        }
        // The particle and the backgrounds then share all photons.
        let (signal, background) = (photons * shot.signal / expected, photons * background_share);
        Curve {
            signal,
            height: height + photons * (photons / expected).ln() + expected - photons,
            slope: found / signal - rest / background,
            steepest_bend: signal.recip() + background.recip(),
            background_share,
            greatest_signal: photons - 0.5 * rest,
        }
    }
}
