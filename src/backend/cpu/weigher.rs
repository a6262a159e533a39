//! One task's way from an engine's scores to the results of its frames.

use super::delegates::choose;
use super::sampler::Sampler;
use super::scores::Scores;
use super::simd::{floats, floats_mut, vectorised};
use super::tables::Tables;
use crate::backend::rules::{DELEGATES, LEADER_MARGIN, NEVER};
use crate::backend::{Batch, Fit, Member, Scored};
use crate::data::{Stack, memory};
use crate::error::Result;

/// States in ascending order, each with its exact `logR`.
pub type Leaders = Vec<(u32, f64)>;

/// The results of some shots of a batch.
#[derive(Default)]
pub struct Weighed {
    /// With each shot's place in the batch.
    fits: Vec<(usize, Fit)>,
    /// `[shot][t]`
    occupancy: Vec<f32>,
    /// The posteriors that are left to the sampler.
    pub members: Vec<Member>,
    /// A few states for each of the other posteriors, by which the sampler credits the backgrounds.
    pub delegates: Vec<Member>,
}

impl Weighed {
    /// The parts must cover the batch.
    pub fn join(
        parts: Vec<Self>,
        tables: &Tables,
        members: &mut Vec<Member>,
        delegates: &mut Vec<Member>,
    ) -> Result<Scored> {
        let n_shots = parts.iter().map(|part| part.fits.len()).sum();
        let n_classes = tables.model.space.n_classes;
        let (mut fits, mut occupancy) =
            (memory::zeros(n_shots)?, Stack::zeros(n_shots, n_classes)?);
        memory::reserve(members, parts.iter().map(|part| part.members.len()).sum())?;
        memory::reserve(delegates, parts.iter().map(|part| part.delegates.len()).sum())?;
        for part in parts {
            for (&(shot, fit), shares) in part.fits.iter().zip(part.occupancy.chunks(n_classes)) {
                fits[shot] = fit;
                occupancy[shot].copy_from_slice(shares);
            }
            members.extend(part.members);
            delegates.extend(part.delegates);
        }
        Ok(Scored { fits, occupancy })
    }
}

pub struct Weigher<'a> {
    pub tables: &'a Tables<'a>,
    pub batch: Batch<'a>,
    sampler: Sampler,
    /// Those of the frame at hand, which an engine fills.
    pub scores: Scores,
    pub done: Weighed,
}

impl<'a> Weigher<'a> {
    pub fn new(tables: &'a Tables, batch: Batch<'a>) -> Result<Self> {
        let (scores, (sampler, done)) = (Scores::new(tables)?, Default::default());
        Ok(Self { tables, batch, sampler, scores, done })
    }

    /// The exact `logR` of every state that could matter, given scores whose error is expected to
    /// be under `slack`. Where it proves larger, the net is widened to match. Gives up if that
    /// takes more than `limit` states.
    pub fn leaders(&mut self, shot: usize, slack: f32, limit: usize) -> Result<Option<Leaders>> {
        let (tables, batch, shot) = (self.tables, self.batch, &self.batch.shots[shot]);
        let (scores, sampler) = (&self.scores, &mut self.sampler);
        let margin = LEADER_MARGIN / shot.beta + slack;
        let best = scores.best_score(tables);
        let mut depth = margin;
        let mut exact: Leaders = Vec::new();
        loop {
            let Some(leaders) = scores.leaders(tables, best - depth, limit) else {
                return Ok(None);
            };
            if leaders.len() <= exact.len() {
                return Ok(Some(exact).filter(|exact| !exact.is_empty()));
            }
            if exact.is_empty() {
                sampler.unpack(tables, batch, shot)?;
            }
            let value = |state: u32| match exact.binary_search_by_key(&state, |pair| pair.0) {
                Ok(known) => exact[known].1,
                Err(_) => sampler.log_likelihood(tables, batch, shot, state as usize),
            };
            exact = leaders.into_iter().map(|state| (state, value(state))).collect();

            let (mut low, mut high) = (f64::MAX, f64::MIN);
            for &(state, value) in &exact {
                let error = value - f64::from(floats(&scores.values)[state as usize]);
                (low, high) = (low.min(error), high.max(error));
            }
            depth = depth.max(margin + (high - low) as f32);
        }
    }

    /// Puts the [leaders](Self::leaders) in place of the scores. If they are too many, each class
    /// that could matter is scored exactly at its best rotation, and its other scores follow that.
    pub fn anchor(&mut self, shot: usize, slack: f32, limit: usize) -> Result<()> {
        if let Some(leaders) = self.leaders(shot, slack, limit)? {
            self.scores.replace(&leaders);
            return Ok(());
        }
        let (tables, batch, shot) = (self.tables, self.batch, &self.batch.shots[shot]);
        let least = self.scores.best_score(tables) - LEADER_MARGIN - slack;
        let (space, prior) = (tables.model.space, floats(&tables.log_prior));
        let (offset, values) = (self.scores.offset, floats_mut(&mut self.scores.values));
        self.sampler.unpack(tables, batch, shot)?;
        for class in 0..space.n_classes {
            let better = |best: (usize, f32), state: usize| {
                let value = values[state] + prior[state];
                if value > best.1 { (state, value) } else { best }
            };
            let (best, value) = space.states_of(class).fold((class, f32::MIN), better);
            let exact = || self.sampler.log_likelihood(tables, batch, shot, best) - offset;
            let shift = if value >= least { exact() as f32 - values[best] } else { NEVER };
            space.states_of(class).for_each(|state| values[state] += shift);
        }
        Ok(())
    }

    /// Turns the scores into probabilities, and records the shot's results.
    pub fn weigh(&mut self, shot: usize) -> Result<Fit> {
        let fit = self.scores.weigh(self.tables, &self.batch.shots[shot]);
        let occupancy = &self.scores.occupancy()[..self.tables.model.space.n_classes];
        memory::reserve(&mut self.done.occupancy, occupancy.len())?;
        self.done.occupancy.extend(occupancy);
        self.done.fits.push((shot, fit));
        Ok(fit)
    }

    /// Leaves the shot's posterior to the sampler.
    pub fn list(&mut self, shot: usize) -> Result<()> {
        self.scores.list(self.tables, shot, &mut self.done.members)
    }

    /// Leaves the sampler only the shot's backgrounds.
    pub fn delegate(&mut self, shot: usize) -> Result<()> {
        let (weights, out) = (&self.scores.probabilities, &mut self.done.delegates);
        memory::reserve(out, DELEGATES)?;
        let (index, shot) = (shot as u32, &self.batch.shots[shot]);
        let first = self.tables.listing.first_visited(shot);
        vectorised!(self.tables.simd, choose(weights, first, (index, shot), out));
        Ok(())
    }
}
