//! One thread's share of a pass. Each frame is scored by an engine, then accumulated in whichever
//! way is cheaper for the breadth of its posterior.

use std::sync::OnceLock;

use super::cost;
use super::direct::{Direct, Interleaved, TILE};
use super::harmonic::{BATCH, Batch, Kept, Polar, Spectra, SpectralSums};
use super::posterior::{Pair, Posterior};
use super::sampler::Sampler;
use super::tables::Tables;
use crate::backend::tally::Tally;
use crate::backend::{BRIGHT, Fit, NEGLIGIBLE, Shot, Stage, Stopwatch, Wanted};
use crate::data::{Stack, memory};
use crate::error::Result;

/// A worker's buffers, which are kept from pass to pass.
#[derive(Default)]
pub struct Workspace {
    direct: Direct,
    sampler: Sampler,
}

/// What the workers of a pass share.
pub struct Shared<'a> {
    pub tables: Tables<'a>,
    pub wanted: Wanted,
    /// Whether the direct engine must add a background, or the floor, to each term.
    pub mixed: bool,
    /// Bytes for each worker's buffers.
    pub budget: usize,
    /// Made when first needed, since the harmonic engine mostly does without.
    pub interleaved: OnceLock<Result<Interleaved>>,
}

impl Shared<'_> {
    fn interleaved(&self) -> Result<&Interleaved> {
        self.interleaved
            .get_or_init(|| Interleaved::new(&self.tables))
            .as_ref()
            .map_err(Clone::clone)
    }
}

pub struct Worker<'a> {
    pub shared: &'a Shared<'a>,
    pub shots: &'a [Shot],
    space: &'a mut Workspace,
    pub posterior: Posterior,
    pub pairs: Vec<Pair>,
    pub clock: Stopwatch,
    pub fits: Vec<Fit>,
    pub occupancy: Stack<f32>,
    pub tally: Tally,
    pub spectral: Option<SpectralSums>,
}

/// Exact log-likelihoods of a frame's leading states, where float32 is not enough.
pub type Leaders = Option<Vec<(u32, f64)>>;

impl<'a> Worker<'a> {
    pub fn new(
        shared: &'a Shared<'a>,
        shots: &'a [Shot],
        space: &'a mut Workspace,
    ) -> Result<Self> {
        let scene = shared.tables.scene;
        Ok(Self {
            shared,
            shots,
            space,
            clock: Stopwatch::start(),
            posterior: Posterior::new(&shared.tables)?,
            pairs: Vec::new(),
            fits: memory::zeros(shots.len())?,
            occupancy: Stack::zeros(
                if shared.wanted.occupancy { shots.len() } else { 0 },
                scene.n_classes(),
            )?,
            tally: Tally::new(scene, shared.wanted, shots.len())?,
            spectral: None,
        })
    }

    pub fn everyone(&self) -> Result<Vec<u32>> {
        memory::collect(0..self.shots.len() as u32)
    }

    fn entries(&self, index: usize) -> f64 {
        self.shared.tables.scene.frames.frame(self.shots[index].frame).len() as f64
    }

    /// Normalises the scores in `posterior`, and records the shot's results.
    pub fn weigh(&mut self, index: usize, leaders: Leaders, negligible: f32) {
        if let Some(leaders) = leaders {
            self.posterior.replace(&leaders);
        }
        self.fits[index] =
            self.posterior.weigh(&self.shared.tables, self.shots[index].beta, negligible);
        let occupancy = self.posterior.occupancy();
        self.tally
            .class_frames
            .iter_mut()
            .zip(occupancy)
            .for_each(|(sum, &share)| *sum += f64::from(share));
        if self.shared.wanted.occupancy {
            self.occupancy[index]
                .iter_mut()
                .zip(occupancy)
                .for_each(|(slot, &share)| *slot = share);
        }
    }

    /// Sends the listed pairs through the sampler.
    pub fn accumulate_pairs(&mut self) -> Result<()> {
        self.space.sampler.accumulate(
            &self.shared.tables,
            self.shots,
            &mut self.pairs,
            &mut self.tally,
        )?;
        self.clock.lap(Stage::Accumulate);
        Ok(())
    }

    fn accumulate_pairs_if_many(&mut self) -> Result<()> {
        if self.pairs.len() * size_of::<Pair>() > self.shared.budget / 8 {
            self.accumulate_pairs()
        } else {
            Ok(())
        }
    }

    /// Scores the members directly, a chunk at a time. `each_frame` gets a member's index and its
    /// place in the chunk, with its scores in `posterior`; `each_chunk` then gets the chunk.
    pub fn sweep(
        &mut self,
        members: &[u32],
        mut each_frame: impl FnMut(&mut Self, usize, usize, Leaders) -> Result<()>,
        mut each_chunk: impl FnMut(&mut Self, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let (shared, shots) = (self.shared, self.shots);
        let tables = &shared.tables;
        for chunk in members.chunks(
            Direct::chunk_length(tables, shots, members, shared.mixed, shared.budget).max(1),
        ) {
            self.space.direct.score(
                tables,
                shared.interleaved()?,
                shots,
                chunk,
                shared.mixed,
                &mut self.clock,
            )?;
            for (place, &index) in chunk.iter().enumerate() {
                let shot = &shots[index as usize];
                self.space.direct.load(tables, place, shot, &mut self.posterior);
                let mut leaders = None;
                if shot.photons > BRIGHT {
                    // A posterior too broad for this limit does not hang on a rounding error.
                    leaders = self.space.sampler.rescore(
                        tables,
                        shot,
                        &self.posterior,
                        1e-6 * shot.photons as f32,
                        256,
                    )?;
                }
                each_frame(self, index as usize, place, leaders)?;
            }
            self.clock.lap(Stage::Normalise);
            each_chunk(self, chunk)?;
        }
        Ok(())
    }

    /// The whole pass over the members, by the direct engine.
    pub fn run_direct(&mut self, members: &[u32]) -> Result<()> {
        let shared = self.shared;
        let (tables, scene) = (&shared.tables, shared.tables.scene);
        // What the tiles save over the sampler in this chunk, and the pairs that they hold.
        let (saving, held) = (std::cell::Cell::new(0.0), std::cell::Cell::new(0));
        let mut tiles = Vec::new();
        let each_frame = |worker: &mut Self, index: usize, place: usize, leaders: Leaders| {
            worker.weigh(index, leaders, NEGLIGIBLE);
            if !shared.wanted.shares_out_photons() {
                return Ok(());
            }
            Direct::tiles_in_use(tables, &worker.posterior, &mut tiles);
            let support = worker.posterior.support;
            let saved = cost::SAMPLED * (support + 1) as f64
                - cost::tile_accumulate(shared.mixed) * tiles.len() as f64;
            if saved > 0.0 {
                saving.set(saving.get() + saved * worker.entries(index));
                held.set(held.get() + support);
                worker.space.direct.keep(place, &worker.posterior, &tiles)
            } else {
                worker.posterior.list(tables, index, &mut worker.pairs)
            }
        };
        let each_chunk = |worker: &mut Self, chunk: &[u32]| {
            let overhead = 2.0
                * scene.n_states().div_ceil(TILE) as f64
                * cost::tile_table(scene.geometry, scene.n_classes());
            let held = held.take();
            if saving.take() < overhead {
                memory::reserve(&mut worker.pairs, held)?;
                let pair = |place: usize, state: usize, probability| {
                    worker.pairs.push(Pair { shot: chunk[place], state: state as u32, probability })
                };
                worker.space.direct.drain_kept(pair);
            }
            worker.space.direct.accumulate(
                tables,
                shared.interleaved()?,
                worker.shots,
                chunk,
                &mut worker.tally,
                &mut worker.clock,
            )?;
            worker.accumulate_pairs_if_many()
        };
        self.sweep(members, each_frame, each_chunk)?;
        self.accumulate_pairs()
    }

    /// The whole pass by the harmonic engine. Where exact scores are needed it only shortlists
    /// states, and a frame whose list is too long goes to the direct engine.
    pub fn run_harmonic(
        &mut self,
        polar: &Polar,
        kept: Option<&Kept>,
        classes: &Spectra,
    ) -> Result<()> {
        let (shared, shots) = (self.shared, self.shots);
        let (tables, scene) = (&shared.tables, shared.tables.scene);
        let shortlisting = shared.wanted.exact || scene.n_backgrounds() > 0;
        let longest = (scene.n_states().div_ceil(TILE) as f64 * cost::tile_score(shared.mixed)
            / cost::SAMPLED) as usize
            + 16;

        let mut batch = Batch::new(tables, polar, kept)?;
        let mut left_over = Vec::new();
        for (first, group) in (0..).step_by(BATCH).zip(shots.chunks(BATCH)) {
            scene.check_interrupt()?;
            batch.score(tables, classes, group, &mut self.clock);
            for (place, shot) in group.iter().enumerate() {
                let index = first + place;
                batch.load(tables, classes, place, shot, &mut self.posterior);
                let mut leaders = None;
                if shortlisting {
                    leaders = self.space.sampler.rescore(
                        tables,
                        shot,
                        &self.posterior,
                        harmonic_error(shared, shot),
                        longest,
                    )?;
                    if leaders.is_none() {
                        memory::reserve(&mut left_over, 1)?;
                        left_over.push(index as u32);
                        continue;
                    }
                }
                self.clock.lap(Stage::Score);
                self.weigh(index, leaders, NEGLIGIBLE);
                self.clock.lap(Stage::Normalise);
                if shared.wanted.shares_out_photons() {
                    // Junk that does not rotate may have finer detail than the harmonics hold.
                    let (class, _) = scene.class_and_rotation(self.fits[index].state as usize);
                    if shortlisting || (!scene.turns(class) && self.posterior.support <= longest) {
                        self.posterior.list(tables, index, &mut self.pairs)?;
                    } else {
                        batch.keep(tables, place, shot, &self.posterior)?;
                    }
                    self.clock.lap(Stage::Accumulate);
                }
            }
            batch.accumulate(tables, group);
            self.clock.lap(Stage::Accumulate);
            self.accumulate_pairs_if_many()?;
        }
        self.spectral = batch.sums;
        self.run_direct(&left_over)
    }
}

/// How far harmonic scores may misplace one leading state against another. The bound is generous
/// for results, and close for iterations, which lose little by missing a minor state.
fn harmonic_error(shared: &Shared, shot: &Shot) -> f32 {
    let noise = if shared.tables.scene.n_backgrounds() > 0 { 0.2 } else { 0.1 };
    let bound = 2.0 + noise * shot.photons.sqrt() + 0.002 * shot.photons;
    (if shared.wanted.exact { bound } else { 0.2 * bound }) as f32
}
