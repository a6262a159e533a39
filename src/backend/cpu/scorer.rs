//! A batch's way through the CPU. Each frame is scored by an engine, and then accumulated in
//! whichever way is cheaper for the breadth of its posterior.

use std::sync::Arc;

use super::direct::{Direct, DirectTables};
use super::harmonic::{Harmonic, HarmonicBuffers};
use super::simd::SimdLevel;
use super::tables::{Pixel, Tables};
use super::weigher::Weighed;
use super::{ceilings, classic, sampler};
use crate::backend::monitor::Stage;
use crate::backend::{
    Accuracy, Backend, Batch, Budget, Ceilings, Member, Model, Scored, Scorer, Sums, Tomograms,
    Trial,
};
use crate::data::cache::{Cache, Stamp};
use crate::data::{Pose, Stack, memory};
use crate::error::Result;

pub struct Cpu {
    simd: SimdLevel,
    budget: Budget,
    pixels: Cache<Stamp, Vec<Pixel>>,
    direct: Direct,
    harmonic: HarmonicBuffers,
}

impl Cpu {
    pub fn new(simd: SimdLevel, budget: Budget) -> Self {
        let (pixels, direct, harmonic) = Default::default();
        Self { simd, budget, pixels, direct, harmonic }
    }
}

impl Backend for Cpu {
    fn set_model<'a>(&'a mut self, model: &'a Model<'a>) -> Result<Box<dyn Scorer<'a> + 'a>> {
        let mut clock = model.monitor.stopwatch();
        let pixels = self.pixels.get(model.geometry.stamp, || Pixel::all(model.geometry))?;
        let harmonic = Harmonic::new(model, &mut self.harmonic, self.budget);
        // The classic method also holds a list of every state of the batch, which is larger still.
        let parts = if model.purpose.accuracy == Accuracy::Classic { 4 } else { 1 };
        let scorer = CpuScorer {
            tables: Tables::new(model, self.simd, pixels)?,
            room: self.budget.batch / parts,
            direct: &mut self.direct,
            direct_tables: Cache::default(),
            harmonic,
            batch: None,
            members: Vec::new(),
            delegates: Vec::new(),
            sums: Sums::default(),
        };
        clock.lap(Stage::Expand);
        Ok(Box::new(scorer))
    }

    fn twin(&self) -> Option<Box<dyn Backend>> {
        Some(Box::new(Self::new(self.simd, Budget { cache: 0, ..self.budget })))
    }

    fn ceilings(&mut self) -> Result<Ceilings> {
        ceilings::measure(self.simd)
    }
}

struct CpuScorer<'a> {
    tables: Tables<'a>,
    room: usize,
    direct: &'a mut Direct,
    /// Made when first needed, since the harmonic engine mostly does without.
    direct_tables: Cache<(), DirectTables>,
    harmonic: Option<Harmonic<'a>>,
    batch: Option<Batch<'a>>,
    /// The posteriors that go through the sampler. Each engine holds the others itself.
    members: Vec<Member>,
    delegates: Vec<Member>,
    sums: Sums,
}

impl<'a> CpuScorer<'a> {
    fn batch(&self) -> Batch<'a> {
        self.batch.expect("a batch is loaded first")
    }

    fn direct_tables(&self) -> Result<Arc<DirectTables>> {
        self.direct_tables.get((), || DirectTables::new(&self.tables, self.batch().frames))
    }
}

impl<'a> Scorer<'a> for CpuScorer<'a> {
    fn load(&mut self, shots: Batch<'a>) -> Result<usize> {
        let mut length = shots.shots.len();
        if let Some(engine) = &mut self.harmonic {
            length = engine.load(&self.tables, &shots, self.room)?;
        }
        // Exact scores may send many frames on to the direct engine.
        if self.harmonic.is_none() || self.tables.model.purpose.accuracy != Accuracy::Search {
            length = Direct::fitting(&self.tables, &shots.part(0..length), self.room);
        }
        self.batch = Some(shots.part(0..length));
        self.members.clear();
        self.delegates.clear();
        self.direct.clear();
        Ok(length)
    }

    fn posteriors(&mut self) -> Result<Scored> {
        let (batch, tables) = (self.batch(), &self.tables);
        let (mut weighed, left_over) = match &mut self.harmonic {
            Some(harmonic) => harmonic.posteriors(tables, batch)?,
            None => (Vec::new(), memory::collect(0..batch.shots.len() as u32)?),
        };
        if !left_over.is_empty() {
            let classes = self.direct_tables()?;
            self.direct.score(tables, &classes, batch, &left_over)?;
            weighed.extend(self.direct.posteriors(tables, batch)?);
        }
        Weighed::join(weighed, tables, &mut self.members, &mut self.delegates)
    }

    fn assign(&mut self, poses: &[Pose]) -> Result<()> {
        let space = self.tables.model.space;
        let states = poses.iter().map(|&pose| space.state_of(pose) as u32).enumerate();
        let certain = |(shot, state)| Member { shot: shot as u32, state, probability: 1.0 };
        self.members = memory::collect(states.map(certain))?;
        Ok(())
    }

    fn accumulate(&mut self) -> Result<Stack> {
        let (batch, tables) = (self.batch(), &self.tables);
        let mut photons = Stack::zeros(batch.shots.len(), tables.model.n_backgrounds())?;
        if let Some(harmonic) = &mut self.harmonic {
            harmonic.accumulate(tables, batch)?;
        }
        if self.direct.pays(tables) {
            let classes = self.direct_tables()?;
            self.direct.accumulate(tables, &classes, batch, &mut self.sums, &mut photons)?;
        } else {
            self.direct.list(tables, &mut self.members)?;
        }
        for (members, to_classes) in
            [(&self.members, tables.model.purpose.class_sums), (&self.delegates, false)]
        {
            sampler::accumulate(tables, batch, members, to_classes, &mut self.sums, &mut photons)?;
        }
        Ok(photons)
    }

    fn take_sums(&mut self) -> Result<Sums> {
        if let Some(harmonic) = &mut self.harmonic {
            harmonic.hand_over(&mut self.sums)?;
        }
        Ok(std::mem::take(&mut self.sums))
    }

    fn log_likelihoods(&mut self) -> Result<Stack> {
        let (batch, classes) = (self.batch(), self.direct_tables()?);
        let everyone = memory::collect(0..batch.shots.len() as u32)?;
        self.direct.score(&self.tables, &classes, batch, &everyone)?;
        self.direct.log_likelihoods(&self.tables, batch)
    }

    fn members(&mut self) -> Result<Vec<Member>> {
        let mut members = std::mem::take(&mut self.members);
        self.direct.list(&self.tables, &mut members)?;
        members.sort_unstable_by_key(|member| (member.shot, member.state));
        Ok(members)
    }

    fn weight_slopes(&mut self, trial: Trial, which: usize) -> Result<Vec<[f64; 2]>> {
        classic::weight_slopes(self.tables.model, self.batch(), trial, which)
    }

    fn tomogram_slopes(&mut self, trial: Trial, tomograms: Tomograms) -> Result<()> {
        classic::tomogram_slopes(self.tables.model, self.batch(), trial, tomograms)
    }
}
