//! From one frame's scores to its [`Fit`] and its tempered posterior.

use super::simd::{Isa, LANES, Lanes, floats, floats_mut, vectorised};
use super::tables::Tables;
use crate::backend::rules::{CUT_STEP, FIRST_CUT, NEVER};
use crate::backend::{Batch, Fit, Member, Shot};
use crate::data::{Pose, StateSpace, memory};
use crate::error::Result;

pub struct Scores {
    /// `logR[s] - offset`. An engine fills it with the `Σ K log T` part, then calls
    /// [`Self::subtract_expected`].
    pub values: Vec<Lanes>,
    pub offset: f64,
    /// Set by [`Self::weigh`], with the shot's weight; 0 for the states that were dropped.
    pub probabilities: Vec<Lanes>,
    /// The number of states kept.
    pub support: usize,
    classes: Vec<Lanes>,
}

impl Scores {
    pub fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            values: memory::zeros(tables.n_lines())?,
            offset: 0.0,
            probabilities: memory::zeros(tables.n_lines())?,
            support: 0,
            classes: memory::zeros(tables.class_lines())?,
        })
    }

    pub fn subtract_expected(&mut self, tables: &Tables, batch: Batch, shot: &Shot) {
        let model = tables.model;
        self.offset -= model.expected_photons(&batch, shot, model.mean_total);
        floats_mut(&mut self.values)[model.space.n_states()..].fill(0.0);
        let factor = -shot.signal as f32;
        vectorised!(tables.simd, add_scaled(&mut self.values, &tables.excess_total, factor));
    }

    /// The best score of a state that is not ruled out.
    pub fn best_score(&self, tables: &Tables) -> f32 {
        vectorised!(tables.simd, peak(&self.values, &tables.log_prior))
    }

    /// The states whose score with its prior reaches `least`, or `None` if there are over `limit`.
    pub fn leaders(&self, tables: &Tables, least: f32, limit: usize) -> Option<Vec<u32>> {
        vectorised!(tables.simd, leaders(&self.values, &tables.log_prior, least, limit))
    }

    /// Puts exact log-likelihoods in place of the scores, and rules the other states out.
    pub fn replace(&mut self, exact: &[(u32, f64)]) {
        self.offset = exact.iter().map(|&(_, value)| value).fold(f64::NEG_INFINITY, f64::max);
        let scores = floats_mut(&mut self.values);
        scores.fill(NEVER);
        for &(state, value) in exact {
            scores[state as usize] = (value - self.offset) as f32;
        }
    }

    /// Normalises the scores. The likeliest states are kept, down to all but a negligible share.
    pub fn weigh(&mut self, tables: &Tables, shot: &Shot) -> Fit {
        let (simd, space, beta) = (tables.simd, tables.model.space, shot.beta);
        let (values, prior) = (&self.values, &tables.log_prior);
        let plain = vectorised!(simd, exponentiate(values, prior, 1.0, &mut self.probabilities));
        let weights = floats(&self.probabilities);
        vectorised!(simd, sum_classes(weights, space, plain.sum, &mut self.classes));

        let class = first_greatest(floats(&self.classes)[..space.n_classes].iter());
        let rotation = first_greatest(space.states_of(class).map(|state| &weights[state]));
        let fit = Fit {
            pose: Pose::new(class, rotation),
            probability: floats(&self.classes)[class],
            log_likelihood: self.offset + f64::from(plain.peak) + f64::from(plain.sum).ln(),
            mutual_information: (plain.score_sum / plain.sum - plain.sum.ln()).max(0.0),
        };

        let tempered = if beta == 1.0 {
            plain
        } else {
            vectorised!(simd, exponentiate(values, prior, beta, &mut self.probabilities))
        };
        let allowance = tables.model.purpose.accuracy.negligible() * tempered.sum;
        self.support = vectorised!(simd, prune(&mut self.probabilities, allowance, shot.weight));
        fit
    }

    /// Each class's probability at beta 1, and padding.
    pub fn occupancy(&self) -> &[f32] {
        floats(&self.classes)
    }

    pub fn list(&self, tables: &Tables, shot: usize, members: &mut Vec<Member>) -> Result<()> {
        memory::reserve(members, self.support)?;
        vectorised!(tables.simd, list(&self.probabilities, shot as u32, 0, members));
        Ok(())
    }
}

fn first_greatest<'a>(values: impl Iterator<Item = &'a f32>) -> usize {
    let better = |best: (usize, f32), (at, &value)| if value > best.1 { (at, value) } else { best };
    values.enumerate().fold((0, f32::MIN), better).0
}

/// `sums += factor · values`
#[inline(always)]
pub fn add_scaled<S: Isa>(isa: S, sums: &mut [Lanes], values: &[Lanes], factor: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = isa.load(value).mul_add(isa.splat(factor), isa.load(sum)).line();
    }
}

#[inline(always)]
fn peak<S: Isa>(isa: S, scores: &[Lanes], log_prior: &[Lanes]) -> f32 {
    let mut peak = isa.splat(f32::MIN);
    for (score, prior) in scores.iter().zip(log_prior) {
        peak = peak.max(isa.load(score) + isa.load(prior));
    }
    peak.greatest()
}

#[inline(always)]
fn leaders<S: Isa>(
    isa: S,
    scores: &[Lanes],
    log_prior: &[Lanes],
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
    scores: &[Lanes],
    log_prior: &[Lanes],
    beta: f32,
    weights: &mut [Lanes],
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
    space: StateSpace,
    total: f32,
    classes: &mut [Lanes],
) {
    for (line, class_sums) in classes.iter_mut().enumerate() {
        let mut sum = isa.splat(0.0);
        for rotation in 0..space.n_rotations {
            sum = sum + isa.load_from(&weights[space.state(line * LANES, rotation)..]);
        }
        *class_sums = (sum * isa.splat(1.0 / total)).min(isa.splat(1.0)).line();
    }
}

/// Zeroes small weights that add up to at most `allowance`, scales the rest to `total` and counts them.
#[inline(always)]
fn prune<S: Isa>(isa: S, weights: &mut [Lanes], allowance: f32, total: f32) -> usize {
    let mut cut = FIRST_CUT * allowance;
    let kept = loop {
        let (mut kept, mut dropped) = (isa.splat(0.0), isa.splat(0.0));
        for weight in &*weights {
            let weight = isa.load(weight);
            let large = weight.keep_from(isa.splat(cut), weight);
            (kept, dropped) = (kept + large, dropped + (weight - large));
        }
        if dropped.sum() > allowance {
            cut *= CUT_STEP;
        } else {
            break kept.sum();
        }
    };
    let mut count = isa.splat(0.0);
    for weight in weights {
        let value = isa.load(weight);
        count = count + value.keep_from(isa.splat(cut), isa.splat(1.0));
        *weight = value.keep_from(isa.splat(cut), value * isa.splat(total / kept)).line();
    }
    count.sum() as usize
}

/// Lists the states that have any probability. Those given start at the state `first`.
#[inline(always)]
pub fn list<S: Isa>(
    isa: S,
    probabilities: &[Lanes],
    shot: u32,
    first: usize,
    out: &mut Vec<Member>,
) {
    for (first, values) in (first as u32..).step_by(LANES).zip(probabilities) {
        if isa.load(values).greatest() > 0.0 {
            for (state, probability) in (first..).zip(values.0).filter(|(_, p)| *p > 0.0) {
                out.push(Member { shot, state, probability });
            }
        }
    }
}
