//! The CPU backend. Each worker owns a fixed share of the frames and private sums, which are added
//! in a fixed order, so a thread count always gives the same bits.

mod ceilings;
mod classic;
mod cost;
mod direct;
mod harmonic;
mod posterior;
mod sampler;
mod simd;
mod tables;
mod worker;

use std::ops::Range;
use std::sync::OnceLock;

pub use cost::{cheaper_engine, harmonic_multiply_adds};
use harmonic::{Kept, Polar, Spectra, SpectralSums};
use posterior::Pair;
use rayon::prelude::*;
pub use simd::Level;
use tables::Tables;
use worker::{Shared, Worker, Workspace};

use super::reference::is_mixed;
use super::{
    Backend, Ceilings, ClassicOutcome, Engine, Fit, Outcome, Scene, Searches, Stage, Stopwatch,
    Sums, Timers, Wanted,
};
use crate::data::{Stack, memory};
use crate::error::Result;

/// Serves one geometry.
pub struct Cpu {
    level: Level,
    /// Bytes for all the workers' buffers.
    memory_limit: usize,
    spaces: Vec<Workspace>,
    polar: Option<Polar>,
    kept: Option<Kept>,
    timers: Timers,
}

/// Divides each half set among the threads, by lit pixels and a fixed cost for each frame.
fn shares(scene: &Scene) -> Vec<Range<usize>> {
    let threads = rayon::current_num_threads();
    let parts = if threads.is_multiple_of(2) { threads / 2 } else { threads };
    let cost = |shot: usize| 100 + scene.frames.frame(scene.shots[shot].frame).len();
    let mut shares = Vec::new();
    for half in [0..scene.half, scene.half..scene.shots.len()] {
        let total: usize = half.clone().map(cost).sum();
        let (mut end, mut spent) = (half.start, 0);
        for part in 1..=parts {
            let start = end;
            while end < half.end && spent * parts < total * part {
                spent += cost(end);
                end += 1;
            }
            shares.push(start..end);
        }
    }
    shares
}

impl Cpu {
    pub fn new(level: Level, memory_limit: usize) -> Self {
        Self {
            level,
            memory_limit,
            spaces: Vec::new(),
            polar: None,
            kept: None,
            timers: Timers::default(),
        }
    }

    fn share<'a>(&self, scene: &'a Scene<'a>, wanted: Wanted) -> Result<Shared<'a>> {
        Ok(Shared {
            tables: Tables::new(scene, self.level)?,
            wanted,
            mixed: is_mixed(scene),
            budget: self.memory_limit / shares(scene).len(),
            interleaved: OnceLock::new(),
        })
    }
}

/// Runs `work` on every worker. It also gets the place of the worker's first shot in the scene.
fn run<'a, T: Send>(
    shared: &'a Shared<'a>,
    spaces: &'a mut Vec<Workspace>,
    timers: &mut Timers,
    work: impl Fn(&mut Worker<'a>, usize) -> Result<T> + Sync,
) -> Result<(Vec<Worker<'a>>, Vec<T>)> {
    let scene = shared.tables.scene;
    let shares = shares(scene);
    spaces.resize_with(shares.len(), Workspace::default);
    let one = |(space, share): (&'a mut Workspace, Range<usize>)| {
        let mut worker = Worker::new(shared, &scene.shots[share.clone()], space)?;
        work(&mut worker, share.start).map(|result| (worker, result))
    };
    let done: (Vec<Worker>, Vec<T>) =
        spaces.par_iter_mut().zip(shares).with_max_len(1).map(one).collect::<Result<_>>()?;
    for worker in &done.0 {
        timers.add(Timers(
            worker.clock.timers.0.map(|seconds| seconds / rayon::current_num_threads() as f64),
        ));
    }
    Ok(done)
}

fn join<'a, T: Copy + bytemuck::Zeroable + Send + Sync + 'a>(
    width: usize,
    parts: impl Iterator<Item = &'a Stack<T>>,
) -> Result<Stack<T>> {
    let mut whole = Stack::zeros(0, width)?;
    parts.into_iter().try_for_each(|part| whole.append(part))?;
    Ok(whole)
}

fn join_fits(workers: &[Worker]) -> Result<Vec<Fit>> {
    let mut fits = Vec::new();
    memory::reserve(&mut fits, workers.iter().map(|worker| worker.fits.len()).sum())?;
    workers.iter().for_each(|worker| fits.extend(&worker.fits));
    Ok(fits)
}

/// The sums of each half set.
fn sum_halves(
    tables: &Tables,
    polar: Option<&Polar>,
    mut workers: Vec<Worker>,
) -> Result<[Sums; 2]> {
    let sum = |workers: Vec<Worker>| {
        let (tallies, spectral): (Vec<_>, Vec<_>) =
            workers.into_iter().map(|worker| (worker.tally, worker.spectral)).unzip();
        let mut tallies = tallies.into_iter();
        let mut tally = tallies.next().expect("each half has a worker");
        tallies.for_each(|other| tally.add(&other));
        let mut exposure = tally.exposure(tables.scene)?;
        if let (Some(spectral), Some(polar)) =
            (spectral.into_iter().flatten().reduce(SpectralSums::add), polar)
        {
            spectral.compress(tables, polar, &mut tally.gain, &mut exposure)?;
        }
        Ok(tally.into_sums(tables.scene, exposure))
    };
    let later = workers.split_off(workers.len() / 2);
    let (first, second): (Result<Sums>, Result<Sums>) = rayon::join(|| sum(workers), || sum(later));
    Ok([first?, second?])
}

impl Backend for Cpu {
    fn pass(&mut self, scene: &Scene, wanted: Wanted) -> Result<Outcome> {
        let mut clock = Stopwatch::start();
        let mut shared = self.share(scene, wanted)?;
        if scene.engine == Engine::Harmonic && self.polar.is_none() {
            self.polar = Some(Polar::new(scene.geometry)?);
        }
        let polar = self.polar.as_ref().filter(|_| scene.engine == Engine::Harmonic);
        let spectra = polar.map(|polar| Spectra::new(&shared.tables, polar)).transpose()?;
        clock.lap(Stage::Expand);
        self.kept = match (polar.filter(|_| scene.n_backgrounds() == 0), self.kept.take()) {
            // The rest is for the frames that go on to the direct engine.
            (Some(polar), None) => Some(Kept::new(scene, polar, self.memory_limit / 8 * 7)?),
            (polar, kept) => polar.and(kept),
        };
        let kept = self.kept.as_ref();
        shared.budget -= kept.map_or(0, Kept::bytes) / shares(scene).len();
        clock.lap(Stage::Transform);
        self.timers.add(clock.timers);

        let (workers, _) =
            run(&shared, &mut self.spaces, &mut self.timers, |worker, _| {
                match polar.zip(spectra.as_ref()) {
                    Some((polar, spectra)) => worker.run_harmonic(polar, kept, spectra),
                    None => worker.run_direct(&worker.everyone()?),
                }
            })?;

        let mut clock = Stopwatch::start();
        let outcome = Outcome {
            fits: join_fits(&workers)?,
            occupancy: join(scene.n_classes(), workers.iter().map(|worker| &worker.occupancy))?,
            background_photons: join(
                scene.n_backgrounds(),
                workers.iter().map(|worker| &worker.tally.background_photons),
            )?,
            halves: sum_halves(&shared.tables, polar, workers)?,
        };
        clock.lap(Stage::Compress);
        self.timers.add(clock.timers);
        Ok(outcome)
    }

    fn merge(&mut self, scene: &Scene, states: &[u32]) -> Result<[Sums; 2]> {
        let shared = self.share(scene, Wanted { class_sums: true, ..Wanted::default() })?;
        let (workers, _) = run(&shared, &mut self.spaces, &mut self.timers, |worker, first| {
            let pair = |shot: usize| Pair {
                shot: shot as u32,
                state: states[first + shot],
                probability: 1.0,
            };
            worker.pairs = memory::collect((0..worker.shots.len()).map(pair))?;
            for pair in &worker.pairs {
                worker.tally.class_frames[pair.state as usize % scene.n_classes()] += 1.0;
            }
            worker.accumulate_pairs()
        })?;
        sum_halves(&shared.tables, None, workers)
    }

    fn log_likelihoods(&mut self, scene: &Scene) -> Result<Stack> {
        let shared = self.share(scene, Wanted::default())?;
        let (_, parts) = run(&shared, &mut self.spaces, &mut self.timers, |worker, _| {
            let mut rows = Stack::zeros(worker.shots.len(), scene.n_states())?;
            let each_frame = |worker: &mut Worker, index: usize, _, leaders: worker::Leaders| {
                let (row, posterior) = (&mut rows[index], &worker.posterior);
                row.iter_mut()
                    .zip(simd::floats(&posterior.scores))
                    .for_each(|(slot, &score)| *slot = posterior.offset + f64::from(score));
                leaders
                    .into_iter()
                    .flatten()
                    .for_each(|(state, exact)| row[state as usize] = exact);
                Ok(())
            };
            worker.sweep(&worker.everyone()?, each_frame, |_, _| Ok(()))?;
            Ok(rows)
        })?;
        join(scene.n_states(), parts.iter())
    }

    fn classic(&mut self, scene: &Scene, searches: Searches) -> Result<ClassicOutcome> {
        let mut shared = self.share(scene, Wanted::default())?;
        // The other half holds the probabilities of a block of states.
        shared.budget /= 2;
        let (workers, parts) = run(&shared, &mut self.spaces, &mut self.timers, |worker, _| {
            classic::fit_weights(worker, searches)
        })?;
        let fits = join_fits(&workers)?;
        drop(workers);
        let weights = join(1 + scene.n_backgrounds(), parts.iter().map(|part| &part.0))?;
        let members = memory::collect(
            (0..scene.n_states()).map(|state| parts.iter().map(|part| part.1[state]).sum()),
        )?;

        let mut merged = classic::Merged {
            counts: Stack::zeros(scene.n_classes(), scene.images.width())?,
            fluences: Stack::zeros(scene.geometry.n_rotations(), scene.n_classes())?,
            class_frames: vec![0.0; scene.n_classes()],
        };
        let blocks = if searches.tomograms {
            classic::state_blocks(&members, self.memory_limit / 2)
        } else {
            Vec::new()
        };
        for states in blocks {
            let (_, parts) = run(&shared, &mut self.spaces, &mut self.timers, |worker, first| {
                Ok((first as u32, classic::pairs_in(worker, &states)?))
            })?;
            let mut clock = Stopwatch::start();
            let mut pairs = Vec::new();
            memory::reserve(&mut pairs, parts.iter().map(|part| part.1.len()).sum())?;
            for (first, part) in parts {
                pairs.extend(part.into_iter().map(|pair| Pair { shot: first + pair.shot, ..pair }));
            }
            classic::merge_tomograms(scene, &weights, &mut pairs, &mut merged)?;
            clock.lap(Stage::Compress);
            self.timers.add(clock.timers);
        }
        let exposure = scene.exposure.spread(scene.geometry, &merged.fluences)?;
        let sums = Sums {
            counts: merged.counts,
            exposure,
            background_counts: Stack::default(),
            class_frames: merged.class_frames,
        };
        Ok(ClassicOutcome { fits, weights, sums })
    }

    fn forget_frames(&mut self) {
        self.kept = None;
    }

    fn ceilings(&mut self) -> Result<Ceilings> {
        ceilings::measure(self.level)
    }

    fn take_timers(&mut self) -> Timers {
        std::mem::take(&mut self.timers)
    }
}
