//! One task's way from an engine's scores to the results of its frames.

use super::sampler::Sampler;
use super::scores::Scores;
use super::tables::Tables;
use crate::backend::batch::Batch;
use crate::backend::interface::{Fit, Member, Scored};
use crate::data::{Stack, memory};
use crate::error::Result;

/// The results of some shots of a batch.
#[derive(Default)]
pub struct Weighed {
    /// With each shot's place in the batch.
    fits: Vec<(usize, Fit)>,
    /// `[shot][t]`
    occupancy: Vec<f32>,
    /// The posteriors that are left to the sampler.
    pub members: Vec<Member>,
}

impl Weighed {
    pub fn join(
        parts: Vec<Self>,
        n_shots: usize,
        n_classes: usize,
        members: &mut Vec<Member>,
    ) -> Result<Scored> {
        let (mut fits, mut occupancy) =
            (memory::zeros(n_shots)?, Stack::zeros(n_shots, n_classes)?);
        memory::reserve(members, parts.iter().map(|part| part.members.len()).sum())?;
        for part in parts {
            for (&(shot, fit), shares) in part.fits.iter().zip(part.occupancy.chunks(n_classes)) {
                fits[shot] = fit;
                occupancy[shot].copy_from_slice(shares);
            }
            members.extend(part.members);
        }
        Ok(Scored { fits, occupancy })
    }
}

pub struct Weigher<'a> {
    tables: &'a Tables<'a>,
    batch: Batch<'a>,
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

    /// The exact `logR` of each state that could matter, given scores that may be off by `error`.
    /// None if there are more than `limit`.
    pub fn leaders(
        &mut self,
        shot: usize,
        error: f32,
        limit: usize,
    ) -> Result<Option<Vec<(u32, f64)>>> {
        let shot = &self.batch.shots[shot];
        self.sampler.rescore(self.tables, self.batch, shot, &self.scores, error, limit)
    }

    /// Turns the scores into probabilities, and records the shot's results.
    pub fn weigh(&mut self, shot: usize) -> Result<Fit> {
        let fit = self.scores.weigh(self.tables, self.batch.shots[shot].beta);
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
}
