//! Frames that hold only background.
//!
//! A blank is a hit with no signal, so by its best fit a hit always wins. A hit is therefore judged
//! by its likelihood averaged over the signals that hits have, which are taken to be log-normal.

use std::sync::{Arc, OnceLock};

use super::backgrounds::BackgroundSums;
use super::blank_shapes::BlankShapes;
use super::context::Context;
use crate::backend::rules::FLOOR;
use crate::data::chunk::Lit;
use crate::data::geometry::ratio;
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// No frame is quite sure to be blank, and neither kind is ever given up.
pub const LEAST_HIT: f64 = 1e-6;
const SHARES: (f64, f64) = (1e-4, 1.0 - 1e-3);
/// Added to the variance of the log signals, which their estimates understate.
const LEAST_VARIANCE: f64 = 0.2;
/// Steps that share a blank's photons among several backgrounds.
const SHARING_STEPS: usize = 3;
/// Steps to the likeliest signal, and the most that one changes its logarithm by.
const NEWTON_STEPS: usize = 6;
const LONGEST_STEP: f64 = 0.4;
/// A curve is taken to be at most so many times flatter than its bound, plus the second number times
/// the square of the backgrounds' share: the more they have, the looser the bound is.
const FLATTEST: (f64, f64) = (2.0, 24.0);

/// The hits as a whole.
pub struct Population {
    share: f64,
    /// Of the logarithm of their signals.
    mean: f64,
    variance: f64,
}

/// A frame's log-likelihood as a hit, over that as a blank, as a parabola round its signal.
pub struct Curve {
    pub signal: f64,
    pub height: f64,
    pub slope: f64,
    /// That of the bound which a step of expectation-maximisation climbs. It is the most there is.
    pub steepest_bend: f64,
    /// The backgrounds' share of the photons.
    pub background_share: f64,
    pub greatest_signal: f64,
}

impl Population {
    /// From each frame's signal, its probability of being a hit, and its say.
    pub fn new(context: &Context, frames: impl Iterator<Item = [f64; 3]>) -> Result<Self> {
        let sums = context.sum(frames.map(|[signal, hit, say]| {
            let log = signal.ln();
            [1.0, hit, hit * log, hit * log * log].map(|term| say * term)
        }))?;
        let [share, mean, square] = [(1, 0), (2, 1), (3, 1)].map(|(a, b)| ratio(sums[a], sums[b]));
        Ok(Self {
            share: share.clamp(SHARES.0, SHARES.1),
            mean,
            variance: square - mean * mean + LEAST_VARIANCE,
        })
    }

    /// The probability of a hit, and its likeliest signal.
    pub fn judge(&self, curve: &Curve) -> (f64, f64) {
        let &Curve { signal, height, slope, steepest_bend, .. } = curve;
        // The parabola goes through the blank. That is a poor guide to the bend near a strong
        // signal, where too long a step would swing to and fro.
        let flattest = steepest_bend / (FLATTEST.0 + FLATTEST.1 * curve.background_share.powi(2));
        let bend =
            (2.0 * (height - signal * slope) / signal.powi(2)).max(flattest).min(steepest_bend);
        let curvature = |x: f64| bend * x * x + self.variance.recip();
        let mut best = signal;
        for _ in 0..NEWTON_STEPS {
            let rise =
                best * (slope - bend * (best - signal)) - (best.ln() - self.mean) / self.variance;
            let step = (rise / curvature(best)).clamp(-LONGEST_STEP, LONGEST_STEP);
            best = (best * step.exp()).min(curve.greatest_signal);
        }
        // Laplace's integral over the logarithm of the signal.
        let peak = height + (best - signal) * (slope - 0.5 * bend * (best - signal))
            - 0.5 * (best.ln() - self.mean).powi(2) / self.variance;
        (self.probability(peak - 0.5 * (self.variance * curvature(best)).ln()), best)
    }

    /// That of a hit, for a frame whose log-likelihood is higher by `evidence` as one.
    pub fn probability(&self, evidence: f64) -> f64 {
        (self.share / (self.share + (1.0 - self.share) * (-evidence).exp())).max(LEAST_HIT)
    }
}

/// The backgrounds, ready to be fitted alone.
pub struct Blanks<'a> {
    context: &'a Context<'a>,
    shapes: Arc<BlankShapes>,
    /// Each is worked out when it is first needed.
    frame_logs: Arc<Vec<OnceLock<f64>>>,
}

impl<'a> Blanks<'a> {
    pub fn new(context: &'a Context, backgrounds: &Arc<Stack>) -> Result<Self> {
        let Context { tables, geometry, frames, .. } = context;
        let shapes = tables.blank_shapes(geometry, backgrounds)?;
        let unknown = || memory::collect((0..frames.n_frames()).map(|_| OnceLock::new()));
        let frame_logs = tables.blank_logs.get([shapes.stamp, frames.stamp()], unknown)?;
        Ok(Self { context, shapes, frame_logs })
    }

    /// The photons of each background in a blank frame, starting from its `weights` as a hit.
    fn photons(&self, frame: usize, weights: &[f64]) -> Vec<f64> {
        let Context { options, geometry, frames, photons: all, .. } = self.context;
        let mut photons: Vec<f64> =
            weights.iter().zip(&self.shapes.totals).map(|(b, sum)| b * sum).collect();
        match photons.len() {
            _ if !options.fit_background_weights => {}
            1 => photons[0] = all[frame] * f64::from(self.shapes.totals[0] > 0.0),
            n => (0..SHARING_STEPS).for_each(|_| {
                let mut gains = vec![0.0; n];
                for lit in geometry.orienting_lit(frames.frame(frame)) {
                    let i = lit.pixel as usize;
                    let share = ratio(lit.count.into(), self.shapes.shares.weighted(&photons, i));
                    (0..n).for_each(|l| gains[l] += share * self.shapes.shares[l][i]);
                }
                photons.iter_mut().zip(gains).for_each(|(photons, gain)| *photons *= gain);
            }),
        }
        photons
    }

    pub fn log_likelihood(&self, frame: usize, weights: &[f64]) -> f64 {
        let (photons, lit) = (self.photons(frame, weights), self.context.frames.frame(frame));
        let logs: f64 = if let [only] = photons[..] {
            let term = |lit: Lit| f64::from(lit.count) * self.shapes.logs[lit.pixel as usize];
            self.frame_logs[frame].get_or_init(|| lit.map(term).sum())
                + self.context.photons[frame] * only.max(FLOOR).ln()
        } else {
            let log =
                |pixel: u32| self.shapes.shares.weighted(&photons, pixel as usize).max(FLOOR).ln();
            self.context
                .geometry
                .orienting_lit(lit)
                .map(|lit| f64::from(lit.count) * log(lit.pixel))
                .sum()
        };
        logs - photons.iter().sum::<f64>()
    }

    /// The photons and the log-likelihood of some frames.
    pub fn totals(&self, frames: impl Iterator<Item = usize>, weights: &Stack) -> Result<[f64; 2]> {
        let (frames, mut totals) = (memory::gather(frames)?, [0.0; 2]);
        let terms = |frame: usize| {
            [self.context.photons[frame], self.log_likelihood(frame, &weights[frame])]
        };
        let terms = parallel::tabulate(frames.len(), |at| terms(frames[at]))?;
        terms.iter().for_each(|terms| stack::add(&mut totals, terms));
        Ok(totals)
    }

    /// Adds frames to the sums in so far as they are blank, which is given with each.
    pub fn add_to(
        &self,
        sums: &mut BackgroundSums,
        frames: impl Iterator<Item = (usize, f64)>,
        weights: &Stack,
    ) -> Result<()> {
        let BackgroundSums { counts, exposures, .. } = sums;
        let frames = memory::gather(frames.filter(|&(_, share)| share > LEAST_HIT))?;
        let (n_rows, width) = (counts.n_rows(), counts.width());
        // Enough frames to dwarf clearing and adding their sums.
        let run = (8 * width * self.context.photons.len())
            .div_ceil(self.context.frames.n_entries().max(1));
        let sum = |frames: &&[(usize, f64)]| {
            let mut sums: Stack = Stack::zeros(n_rows, width + 1)?;
            for &(frame, share) in *frames {
                let photons = self.photons(frame, &weights[frame]);
                (0..n_rows).for_each(|l| {
                    sums[l][width] += share * ratio(photons[l], self.shapes.totals[l])
                });
                for lit in self.context.frames.frame(frame) {
                    let i = lit.pixel as usize;
                    let share = ratio(
                        share * f64::from(lit.count),
                        self.shapes.shares.weighted(&photons, i),
                    );
                    (0..n_rows)
                        .for_each(|l| sums[l][i] += share * photons[l] * self.shapes.shares[l][i]);
                }
            }
            self.context.monitor.check().map(|()| sums)
        };
        parallel::in_waves(
            &memory::collect(frames.chunks(run.max(1)))?,
            8 * n_rows * width,
            sum,
            |parts| {
                for (l, row) in parts.iter().flat_map(|part| part.rows().enumerate()) {
                    stack::add(&mut counts[l], &row[..width]);
                    exposures[l] += row[width];
                }
                Ok(())
            },
        )
    }
}
