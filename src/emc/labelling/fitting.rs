//! Each frame's values, by the rules of a search. A frame is scored until its own values settle.

use super::prepared::{Classes, Prepared, Scores, by_level, score};
use super::sharing::share_out;
use crate::backend::{Accuracy, Backend, Fit, Mixture, Model, Purpose};
use crate::cluster::Cluster;
use crate::data::geometry::ratio;
use crate::data::{memory, stack};
use crate::emc::blanks::{Blanks, Population};
use crate::emc::classes::OVERFLOW;
use crate::emc::context::Context;
use crate::emc::passes::Record;
use crate::emc::progress::Progress;
use crate::emc::results::Labels;
use crate::emc::search::Search;
use crate::emc::shots::Shots;
use crate::emc::solution::Solution;
use crate::emc::weights::{Fitted, Fitter, fill_up};
use crate::error::{Result, ensure};
use crate::parallel;

const MOST_PASSES: usize = 12;
/// A frame has settled when a pass moves none of its parts' photons by this share of its
/// background's noise, or when it is less likely than this to be a hit.
const SETTLED: f64 = 0.25;
const SURELY_BLANK: f64 = 0.005;
/// The least and the greatest share of a frame's photons that are first tried as its signal.
const FIRST_SHARES: (f64, f64) = (0.1, 0.99);
/// A signal of so many times the frame's noise is fitted to its best state alone, which is faster.
/// A fainter one would gain from being fitted to a state that it resembles by chance.
const CLEAR: f64 = 10.0;
/// A batch may hold no hit, or no blank. So the population also has so many imagined frames, at even
/// odds and with signals of these multiples of the background, or of the least one.
const IMAGINED: usize = 16;
const IMAGINED_SIGNALS: [f64; 4] = [0.3, 1.0, 3.0, 10.0];
const LEAST_BACKGROUND: f64 = 100.0;
/// Rounds between the frames and their population, after the first pass.
const FIRST_JUDGINGS: usize = 3;
/// Frames in one task.
const RUN: usize = 16;

struct Fitting<'a> {
    /// The frames of all ranks make one population. All else is this rank's own business.
    all: &'a Context<'a>,
    own: &'a Context<'a>,
    search: Search,
    /// The frames that have not settled.
    is_open: Vec<bool>,
    fits: Vec<Fit>,
    /// The mean frame's photons from its backgrounds.
    background: f64,
}

/// `old` with new values for all active frames, and what an iteration would record of that.
pub fn fit(
    context: &Context,
    backend: &mut dyn Backend,
    prepared: &Prepared,
    old: Solution,
) -> Result<(Solution, Record)> {
    let (mut options, alone) = (context.options.clone(), Cluster::ALONE);
    options.fit_classes = false;
    let all = Context { options: &options, ..*context };
    let own = Context { cluster: &alone, ..all };
    prepared.lend(&own, old, |classes, old| {
        let mut fitting = Fitting::new(&all, &own, &classes.mixture, old)?;
        if fitting.has_backgrounds() {
            fitting.guess(classes)?;
        }
        for pass in 0..MOST_PASSES {
            if all.any(fitting.is_open.contains(&true))? {
                fitting.pass(backend, classes, pass == 0)?;
            }
        }
        let record = fitting.record()?;
        Ok((fitting.search.close(&own)?, record))
    })
}

/// As [`crate::emc::results::label`], but with the model that is prepared, and without the direct
/// engine's tables. Those would cost a small batch more than all else.
pub fn results(
    context: &Context,
    backend: &mut dyn Backend,
    prepared: &Prepared,
    solution: &Solution,
) -> Result<Labels> {
    prepared.lend(context, solution.duplicate()?, |classes, solution| {
        let frames = 0..context.photons.len();
        let mut labels = Labels::new(frames.len(), solution.n_classes())?;
        let shots = by_level(Shots::for_results(context, &solution, &classes.mixture, frames)?);
        let purpose = Purpose { accuracy: Accuracy::Anchored, ..Purpose::SCORES };
        let scores = classes.with_model(context, &shots, purpose, |model, twins| {
            score(backend, twins, model, shots.all())
        })?;
        labels.put(&shots.list, &scores.fits, &scores.occupancy);
        Ok(labels)
    })
}

impl<'a> Fitting<'a> {
    fn new(all: &'a Context, own: &'a Context, mixture: &Mixture, old: Solution) -> Result<Self> {
        let is_open = (0..own.photons.len()).map(|frame| own.is_active(&old.values, frame));
        let is_open = memory::collect(is_open)?;
        let mixture = mixture.clone();
        let heeds_blanks = own.options.heeds_blanks() && old.backgrounds.n_rows() > 0;
        let signals = memory::copy(own.photons)?;
        let mut search =
            Search { solution: old, mixture, signals, heeds_blanks, usual_misfit: 0.0 };
        let frames = search.solution.values.frames.iter_mut().zip(&is_open);
        frames.filter(|pair| *pair.1).for_each(|(frame, _)| (frame.pose, frame.hit) = (None, 1.0));
        let fits = memory::zeros(is_open.len())?;
        Ok(Self { all, own, search, is_open, fits, background: 0.0 })
    }

    fn has_backgrounds(&self) -> bool {
        self.search.solution.backgrounds.n_rows() > 0
    }

    fn shots(&self) -> Result<Shots<'_>> {
        let is_open = |frame: usize| self.is_open[frame];
        self.search.shots(self.own, &Progress::default(), is_open, |_| 0.0).map(by_level)
    }

    /// Fits each frame to the classes' round mean.
    fn guess(&mut self, classes: &mut Classes) -> Result<()> {
        let (context, geometry, shots) = (self.own, self.own.geometry, self.shots()?);
        let (options, frames) = (context.options, &self.search.solution.values.frames);
        let mut guesses = Fitted {
            hits: memory::collect(shots.list.iter().map(|shot| (1.0, shot.signal)))?,
            background_weights: (self.search.solution.values.background_weights)
                .select(shots.list.iter().map(|shot| shot.frame))?,
        };
        let totals = classes.with_model(context, &shots, Purpose::SCORES, |model, _| {
            let round = |i: usize| geometry.relative_correction(i) * model.reference_at(i);
            let (round, totals) =
                (parallel::tabulate(geometry.n_pixels(), round)?, &model.background_totals);
            let scale = geometry.orient_sum(&round).recip();
            for_each_frame(context, &mut guesses, |at, (_, signal), weights| {
                let (frame, photons) = (shots.list[at].frame, shots.list[at].photons);
                if options.fit_background_weights {
                    if !frames[frame].background_known {
                        weights.iter_mut().zip(totals).for_each(|(b, &sum)| *b = ratio(1.0, sum));
                    }
                    fill_up(weights, totals, 0.5 * photons);
                }
                *signal *= if options.fit_fluence { 0.5 } else { 1.0 };
                share_out(context, model, frame, |i| scale * round[i], signal, weights)?;
                if options.fit_fluence {
                    *signal = signal.clamp(FIRST_SHARES.0 * photons, FIRST_SHARES.1 * photons);
                    if options.fit_background_weights {
                        fill_up(weights, totals, photons - *signal);
                    }
                }
                Ok(())
            })?;
            Ok(totals.clone())
        })?;
        let terms = guesses.background_weights.rows().map(|own| [stack::dot(own, &totals), 1.0]);
        let [background, n_frames] = self.all.sum(terms)?;
        let frames = memory::collect(shots.list.iter().map(|shot| shot.frame))?;
        self.background = ratio(background, n_frames);
        self.adopt(&frames, &guesses);
        Ok(())
    }

    fn adopt(&mut self, frames: &[usize], fitted: &Fitted) {
        let Search { solution: Solution { values, .. }, signals, .. } = &mut self.search;
        for (at, &frame) in frames.iter().enumerate() {
            (values.frames[frame].hit, signals[frame]) = fitted.hits[at];
            values.background_weights[frame].copy_from_slice(&fitted.background_weights[at]);
        }
    }

    fn pass(
        &mut self,
        backend: &mut dyn Backend,
        classes: &mut Classes,
        is_first: bool,
    ) -> Result<()> {
        let (context, shots) = (self.own, self.shots()?);
        let purpose = Purpose { background_photons: self.has_backgrounds(), ..Purpose::SCORES };
        let (fits, fitted, are_open) =
            classes.with_model(context, &shots, purpose, |model, twins| {
                let scores = score(backend, twins, model, shots.all())?;
                let (fits, mut fitted) = self.judge(model, &shots, &scores, is_first)?;
                if self.has_backgrounds() {
                    self.fit_clear_hits(model, &shots, &fits, &mut fitted)?;
                }
                let is_open = |at: usize| self.has_moved(model, &shots, &fitted, at);
                let are_open = memory::collect((0..fits.len()).map(is_open))?;
                Ok((fits, fitted, are_open))
            })?;
        let frames = memory::collect(shots.list.iter().map(|shot| shot.frame))?;
        self.adopt(&frames, &fitted);
        for ((frame, fit), is_open) in frames.into_iter().zip(fits).zip(are_open) {
            self.search.solution.values.frames[frame].pose = Some(fit.pose);
            (self.fits[frame], self.is_open[frame]) = (fit, is_open);
        }
        Ok(())
    }

    /// One step of the search's own rule.
    fn judge(
        &self,
        model: &Model,
        shots: &Shots,
        scores: &Scores,
        is_first: bool,
    ) -> Result<(Vec<Fit>, Fitted)> {
        let (context, values) = (self.own, &self.search.solution.values);
        let blanks = || Blanks::new(context, &shots.solution.backgrounds);
        let blanks = (context.options.find_blanks && self.has_backgrounds()).then(blanks);
        let blanks = blanks.transpose()?;
        let fit = |hits: &mut dyn Iterator<Item = (f64, f64)>| {
            let population = blanks.is_some().then(|| self.population(hits)).transpose()?;
            let judges = blanks.as_ref().zip(population);
            let (fitter, mut fits) = (
                Fitter { context, model, batch: shots.all(), judges },
                memory::copy(&scores.fits)?,
            );
            fitter.fit(&mut fits, &scores.credited).map(|fitted| (fits, fitted))
        };
        let known = context.active(values).filter(|_| !is_first);
        let mut found =
            fit(&mut known.map(|frame| (values.frames[frame].hit, self.search.signals[frame])))?;
        for _ in 1..if is_first && blanks.is_some() { FIRST_JUDGINGS } else { 1 } {
            found = fit(&mut found.1.hits.into_iter())?;
        }
        Ok(found)
    }

    /// From each frame's probability of being a hit, and its signal.
    fn population(&self, hits: impl Iterator<Item = (f64, f64)>) -> Result<Population> {
        let count = if self.all.owns(0) { IMAGINED } else { 0 };
        let unit = self.background.max(LEAST_BACKGROUND);
        let imagined = IMAGINED_SIGNALS.iter().cycle().take(count).map(|times| (0.5, times * unit));
        Population::new(self.all, hits.chain(imagined).map(|(hit, signal)| [signal, hit, 1.0]))
    }

    fn fit_clear_hits(
        &self,
        model: &Model,
        shots: &Shots,
        fits: &[Fit],
        fitted: &mut Fitted,
    ) -> Result<()> {
        let (context, frames) = (self.own, &self.search.solution.values.frames);
        for_each_frame(context, fitted, |at, (hit, signal), weights| {
            let (shot, pose) = (&shots.list[at], fits[at].pose);
            let state = model.space.state_of(pose);
            let is_clear = *hit > 1.0 - SURELY_BLANK && *signal > CLEAR * shot.photons.sqrt();
            if !is_clear || frames[shot.frame].pose == Some(pose) || model.total(state) == 0.0 {
                return Ok(());
            }
            let mut scored = if context.options.fit_fluence { *signal } else { shot.signal };
            share_out(context, model, shot.frame, model.tomogram(state), &mut scored, weights)?;
            if context.options.fit_fluence {
                *signal = scored;
            }
            Ok(())
        })
    }

    /// Whether a shot's values have left those that it was scored with.
    fn has_moved(&self, model: &Model, shots: &Shots, fitted: &Fitted, at: usize) -> bool {
        let (shot, (hit, signal), batch) = (&shots.list[at], fitted.hits[at], shots.all());
        let weights = batch.weights(shot).iter().zip(&fitted.background_weights[at]);
        let steps =
            weights.zip(&model.background_totals).map(|((old, new), sum)| (new - old) * sum);
        let step = self.own.options.fit_fluence.then_some(signal - shot.signal);
        let noise = (model.expected_photons(&batch, shot, 0.0) + 1.0).sqrt();
        hit >= SURELY_BLANK && steps.chain(step).any(|step| step.abs() > SETTLED * noise)
    }

    fn record(&self) -> Result<Record> {
        let values = &self.search.solution.values;
        let [log_likelihood, hits, information, weights] =
            self.all.sum(self.own.active(values).map(|frame| {
                let (fit, hit) = (self.fits[frame], values.frames[frame].hit);
                let weights: f64 = values.background_weights[frame].iter().sum();
                let information = hit * f64::from(fit.mutual_information);
                [fit.log_likelihood, hit, information, weights + self.search.signals[frame]]
            }))?;
        ensure!((log_likelihood + weights).is_finite(), Argument, "{OVERFLOW}");
        let mutual_information = ratio(information, hits);
        let (changed_share, beta) = (1.0, 1.0);
        Ok(Record { log_likelihood, mutual_information, changed_share, beta, ..Record::default() })
    }
}

/// Has `work` change each shot's probability of being a hit and signal, and its weights.
fn for_each_frame(
    context: &Context,
    fitted: &mut Fitted,
    work: impl Fn(usize, &mut (f64, f64), &mut [f64]) -> Result<()> + Sync,
) -> Result<()> {
    let frames = fitted.hits.iter_mut().zip(fitted.background_weights.rows_mut()).enumerate();
    parallel::each(memory::collect(frames)?.chunks_mut(RUN), |frames| {
        context.monitor.check()?;
        frames.iter_mut().try_for_each(|(at, (hit, weights))| work(*at, hit, weights))
    })
}
