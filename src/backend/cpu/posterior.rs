//! From one frame's scores to its [`Fit`] and its tempered posterior.

use super::simd::{Isa, LANES, Line, floats, floats_mut, vectorised};
use super::tables::Tables;
use crate::backend::{Fit, NEVER, Shot};
use crate::data::memory;
use crate::error::Result;

/// A state that matters to a shot.
#[derive(Clone, Copy)]
pub struct Pair {
    /// Among the worker's own shots.
    pub shot: u32,
    pub state: u32,
    pub probability: f32,
}

pub struct Posterior {
    /// `logR[s] - offset`. An engine fills it with the `Σ K log T` part, then calls
    /// [`Self::subtract_expected`].
    pub scores: Vec<Line>,
    pub offset: f64,
    /// Set by [`Self::weigh`]; 0 for the states that were dropped.
    pub probabilities: Vec<Line>,
    /// The number of states kept.
    pub support: usize,
    classes: Vec<Line>,
}

impl Posterior {
    pub fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            scores: memory::zeros(tables.n_lines())?,
            offset: 0.0,
            probabilities: memory::zeros(tables.n_lines())?,
            support: 0,
            classes: memory::zeros(tables.class_lines())?,
        })
    }

    pub fn subtract_expected(&mut self, tables: &Tables, shot: &Shot) {
        self.offset -= tables.reference.mean_expected(tables.scene, shot);
        floats_mut(&mut self.scores)[tables.scene.n_states()..].fill(0.0);
        if !tables.scene.profiled {
            vectorised!(
                tables.level,
                add_scaled(&mut self.scores, &tables.excess_total, -shot.amplitude as f32)
            );
        }
    }

    /// The best score of a state that is not ruled out.
    pub fn best_score(&self, tables: &Tables) -> f32 {
        vectorised!(tables.level, peak(&self.scores, &tables.log_prior, 1.0))
    }

    /// The states whose score with its prior reaches `least`, or `None` if there are over `limit`.
    pub fn leaders(&self, tables: &Tables, least: f32, limit: usize) -> Option<Vec<u32>> {
        vectorised!(tables.level, leaders(&self.scores, &tables.log_prior, least, limit))
    }

    /// Puts exact log-likelihoods in place of the scores, and rules the other states out.
    pub fn replace(&mut self, exact: &[(u32, f64)]) {
        self.offset = exact.iter().map(|&(_, value)| value).fold(f64::NEG_INFINITY, f64::max);
        let scores = floats_mut(&mut self.scores);
        scores.fill(NEVER);
        for &(state, value) in exact {
            scores[state as usize] = (value - self.offset) as f32;
        }
    }

    /// Normalises the scores. The likeliest states are kept, down to all but `negligible`.
    pub fn weigh(&mut self, tables: &Tables, beta: f32, negligible: f32) -> Fit {
        let (level, n_classes) = (tables.level, tables.scene.n_classes());
        let plain = vectorised!(
            level,
            exponentiate(&self.scores, &tables.log_prior, 1.0, &mut self.probabilities)
        );
        let n_rotations = tables.scene.geometry.n_rotations();
        vectorised!(
            level,
            sum_classes(
                floats(&self.probabilities),
                n_classes,
                n_rotations,
                plain.sum,
                &mut self.classes
            )
        );

        let class = first_greatest(floats(&self.classes)[..n_classes].iter());
        let rotation = first_greatest(
            floats(&self.probabilities)[class..].iter().step_by(n_classes).take(n_rotations),
        );
        let fit = Fit {
            state: (rotation * n_classes + class) as u32,
            probability: floats(&self.classes)[class].min(1.0),
            log_likelihood: self.offset + f64::from(plain.peak) + f64::from(plain.sum).ln(),
            mutual_information: (plain.score_sum / plain.sum - plain.sum.ln()).max(0.0),
        };

        let tempered = if beta == 1.0 {
            plain
        } else {
            vectorised!(
                level,
                exponentiate(&self.scores, &tables.log_prior, beta, &mut self.probabilities)
            )
        };
        self.support =
            vectorised!(level, prune(&mut self.probabilities, negligible * tempered.sum));
        fit
    }

    /// Each class's probability at beta 1, and padding.
    pub fn occupancy(&self) -> &[f32] {
        floats(&self.classes)
    }

    pub fn list(&self, tables: &Tables, shot: usize, pairs: &mut Vec<Pair>) -> Result<()> {
        memory::reserve(pairs, self.support)?;
        vectorised!(tables.level, list(&self.probabilities, shot as u32, pairs));
        Ok(())
    }
}

fn first_greatest<'a>(values: impl Iterator<Item = &'a f32>) -> usize {
    values
        .enumerate()
        .fold(
            (0, f32::MIN),
            |best, (index, &value)| if value > best.1 { (index, value) } else { best },
        )
        .0
}

/// `sums += factor · values`
#[inline(always)]
pub fn add_scaled<S: Isa>(isa: S, sums: &mut [Line], values: &[Line], factor: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = isa.load(value).mul_add(isa.splat(factor), isa.load(sum)).line();
    }
}

#[inline(always)]
fn peak<S: Isa>(isa: S, scores: &[Line], log_prior: &[Line], beta: f32) -> f32 {
    let mut peak = isa.splat(f32::MIN);
    for (score, prior) in scores.iter().zip(log_prior) {
        peak = peak.max(isa.load(score).mul_add(isa.splat(beta), isa.load(prior)));
    }
    peak.greatest()
}

#[inline(always)]
fn leaders<S: Isa>(
    isa: S,
    scores: &[Line],
    log_prior: &[Line],
    least: f32,
    limit: usize,
) -> Option<Vec<u32>> {
    let mut found = Vec::new();
    for (line, (score, prior)) in scores.iter().zip(log_prior).enumerate() {
        let values = isa.load(score) + isa.load(prior);
        if values.greatest() >= least {
            let values = values.line().0;
            found.extend(
                (0..LANES)
                    .filter(|&lane| values[lane] >= least)
                    .map(|lane| (line * LANES + lane) as u32),
            );
            if found.len() > limit {
                return None;
            }
        }
    }
    Some(found)
}

struct Exponentials {
    peak: f32,
    sum: f32,
    /// `Σ weight · (beta · score - peak)`
    score_sum: f32,
}

/// `weights = exp(beta · score + log_prior - peak)`
#[inline(always)]
fn exponentiate<S: Isa>(
    isa: S,
    scores: &[Line],
    log_prior: &[Line],
    beta: f32,
    weights: &mut [Line],
) -> Exponentials {
    // The prior goes in after the subtraction, since a score far from 0 would round it away.
    let mut top = isa.splat(f32::MIN);
    for (score, prior) in scores.iter().zip(log_prior) {
        let ruled_out = isa.splat(NEVER).keep_from(isa.load(prior), isa.splat(NEVER));
        top = top.max(isa.load(score) + ruled_out);
    }
    let top = top.greatest();
    let (mut sum, mut score_sum) = (isa.splat(0.0), isa.splat(0.0));
    for ((score, prior), weight) in scores.iter().zip(log_prior).zip(weights) {
        let score = (isa.load(score) - isa.splat(top)) * isa.splat(beta);
        let value = (score + isa.load(prior)).exp();
        sum = sum + value;
        score_sum = value.mul_add(score, score_sum);
        *weight = value.line();
    }
    Exponentials { peak: top, sum: sum.sum(), score_sum: score_sum.sum() }
}

#[inline(always)]
fn sum_classes<S: Isa>(
    isa: S,
    weights: &[f32],
    n_classes: usize,
    n_rotations: usize,
    total: f32,
    classes: &mut [Line],
) {
    for (line, class_sums) in classes.iter_mut().enumerate() {
        let mut sum = isa.splat(0.0);
        for rotation in 0..n_rotations {
            sum = sum + isa.load_from(&weights[rotation * n_classes + line * LANES..]);
        }
        *class_sums = (sum * isa.splat(1.0 / total)).line();
    }
}

/// Zeroes small weights that add up to at most `allowance`, normalises the rest and counts them.
#[inline(always)]
fn prune<S: Isa>(isa: S, weights: &mut [Line], allowance: f32) -> usize {
    let mut cut = allowance / 4.0;
    let kept = loop {
        let (mut kept, mut dropped) = (isa.splat(0.0), isa.splat(0.0));
        for weight in &*weights {
            let weight = isa.load(weight);
            let large = weight.keep_from(isa.splat(cut), weight);
            (kept, dropped) = (kept + large, dropped + (weight - large));
        }
        if dropped.sum() > allowance {
            cut /= 6.0;
        } else {
            break kept.sum();
        }
    };
    let mut count = isa.splat(0.0);
    for weight in weights {
        let value = isa.load(weight);
        count = count + value.keep_from(isa.splat(cut), isa.splat(1.0));
        *weight = value.keep_from(isa.splat(cut), value * isa.splat(1.0 / kept)).line();
    }
    count.sum() as usize
}

#[inline(always)]
fn list<S: Isa>(isa: S, probabilities: &[Line], shot: u32, pairs: &mut Vec<Pair>) {
    for (line, values) in probabilities.iter().enumerate() {
        if isa.load(values).greatest() > 0.0 {
            for (lane, &probability) in values.0.iter().enumerate().filter(|(_, p)| **p > 0.0) {
                pairs.push(Pair { shot, state: (line * LANES + lane) as u32, probability });
            }
        }
    }
}
