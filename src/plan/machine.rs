//! What a plan builds from its detector and options before it can work.

use super::Plan;
use super::pool::{Pool, available_threads};
use super::ranks::Census;
use crate::backend::cpu::{Cpu, Level, cheaper_engine};
use crate::backend::{Backend, Engine, Exposure, Shape};
use crate::cluster::Cluster;
use crate::data::geometry::Grid;
use crate::data::{Frames, Geometry, memory};
use crate::emc::{Context, Settings, State};
use crate::error::{Result, error};
use crate::options::{EngineChoice, Method};

/// The default for each thread's buffers. More only spreads the cost of the tables thinner.
const BYTES_A_THREAD: usize = 96 << 20;

pub struct Machine {
    pool: Pool,
    geometry: Geometry,
    exposure: Exposure,
    pub cpu: Cpu,
}

fn count_photons(geometry: &Geometry, frames: &Frames) -> Result<Vec<f64>> {
    let photons = |frame: usize| {
        frames
            .frame(frame)
            .iter()
            .map(|lit| u64::from(lit.count) * u64::from(geometry.orients(lit.pixel as usize)))
            .sum::<u64>()
    };
    memory::collect((0..frames.n_frames()).map(|frame| photons(frame) as f64))
}

impl Plan {
    pub(super) fn grid(&self) -> Result<Grid> {
        match self.class_grid {
            Some(grid) => Ok(grid),
            None => Grid::new(self.detector()?, self.options.voxel_size, self.options.model_size),
        }
    }

    pub(super) fn geometry(&self) -> Result<Geometry> {
        let radii = (
            self.options.orient_min_radius,
            Some(self.options.orient_max_radius)
                .filter(|&radius| radius > 0.0)
                .unwrap_or(f64::INFINITY),
        );
        Geometry::new(
            self.detector()?,
            self.grid()?,
            self.n_rotations,
            self.options.symmetry,
            radii,
        )
    }

    pub(super) fn level(&self) -> Result<Level> {
        Level::named(&self.options.simd.to_string())
    }

    pub(super) fn threads(&self) -> usize {
        Some(self.options.threads)
            .filter(|&threads| threads > 0)
            .unwrap_or_else(|| (available_threads() / self.cluster.node().sharers).max(1))
    }

    /// Bytes for the exposure maps and for the backend.
    fn memory_shares(&self) -> (usize, usize) {
        match self.options.memory_limit {
            0 => (BYTES_A_THREAD * self.threads().min(16), BYTES_A_THREAD * self.threads()),
            limit => (limit / 3, limit - limit / 3),
        }
    }

    pub(super) fn engine(&self, geometry: &Geometry) -> Result<Engine> {
        let settings = &self.options;
        Ok(match settings.engine {
            _ if settings.method == Method::Classic || self.gpu()?.is_some() => Engine::Direct,
            EngineChoice::Direct => Engine::Direct,
            EngineChoice::Harmonic => Engine::Harmonic,
            EngineChoice::Auto => {
                // Of all ranks, since the engines' results differ by more than rounding.
                let Census { n_frames, n_entries, .. } = self.census();
                let n_backgrounds =
                    self.state.model.backgrounds.n_rows().max(settings.background_count);
                cheaper_engine(
                    geometry,
                    &Shape {
                        n_frames,
                        n_entries,
                        n_classes: self.n_classes,
                        n_backgrounds,
                        has_moves: settings.split_merge && settings.fit_classes,
                    },
                )
            }
        })
    }

    pub(super) fn frames(&self) -> Result<&Frames> {
        self.detector()?;
        self.frames.as_ref().ok_or_else(|| error!(State, "there are no frames yet: set them first"))
    }

    /// Each frame's photons on the pixels that orient.
    pub(super) fn photons(&self) -> Result<&[f64]> {
        if let Some(photons) = self.photons.get() {
            return Ok(photons);
        }
        let photons = count_photons(&self.geometry()?, self.frames()?)?;
        Ok(self.photons.get_or_init(|| photons))
    }

    pub(super) fn taking_part(&self) -> Result<impl ExactSizeIterator<Item = bool> + '_> {
        Ok(self
            .photons()?
            .iter()
            .zip(&self.state.values.frames)
            .map(|(&photons, frame)| photons > 0.0 && !frame.excluded))
    }

    fn build_machine(&self) -> Result<Machine> {
        let (geometry, pool) = (self.geometry()?, Pool::new(self.threads())?);
        let (for_exposure, for_backend) = self.memory_shares();
        let exposure = pool.run(|| Exposure::new(&geometry, for_exposure))?;
        Ok(Machine { pool, geometry, exposure, cpu: Cpu::new(self.level()?, for_backend) })
    }

    /// Runs a part of the algorithm on the plan's threads, and on its own frames alone.
    pub(super) fn compute<T: Send>(
        &mut self,
        work: impl FnOnce(&Context, &mut dyn Backend, &State) -> Result<T> + Send,
    ) -> Result<T> {
        self.compute_among(&Cluster::ALONE, work)
    }

    pub(super) fn compute_among<T: Send>(
        &mut self,
        cluster: &Cluster,
        work: impl FnOnce(&Context, &mut dyn Backend, &State) -> Result<T> + Send,
    ) -> Result<T> {
        self.frames()?;
        self.photons()?;
        self.gpu()?;
        // Taken out, so that a panic leaves no half-used buffers behind.
        let mut machine = self.machine.take().map_or_else(|| self.build_machine(), Ok)?;
        let engine = self.engine(&machine.geometry)?;
        let mut choice = self.choice.take().unwrap_or_default();
        let context = Context {
            settings: &Settings::of(&self.options),
            geometry: &machine.geometry,
            exposure: &machine.exposure,
            frames: self.frames()?,
            photons: self.photons()?,
            engine,
            interrupt: &self.interrupt,
            cluster,
            first_frame: self.census().first_frame,
            memory_limit: self.memory_shares().1,
        };
        let state = &self.state;
        let backend = choice.backend(&mut machine.cpu);
        let (stand_in, serve_sums) = cluster.relay();
        let relayed = move || work(&Context { cluster: &stand_in, ..context }, backend, state);
        let result = machine.pool.run_beside(relayed, serve_sums);
        self.last_timers = choice.backend(&mut machine.cpu).take_timers();
        (self.machine, self.choice) = (Some(machine), choice.into());
        result
    }

    /// About the most bytes that a run on such frames would hold.
    pub(crate) fn memory_estimate(&self, n_frames: usize, n_entries: usize) -> Result<usize> {
        let (n_classes, n_voxels) = (self.n_classes as f64, self.grid()?.n_voxels() as f64);
        let (n_frames, n_entries) = (n_frames as f64, n_entries as f64);
        let n_backgrounds = self.state.model.backgrounds.n_rows() as f64;
        let (for_exposure, for_backend) = self.memory_shares();
        let exposure = (8.0 * n_voxels * self.n_rotations as f64).min(for_exposure as f64);
        let buffers = (4.0 * n_frames * n_classes * self.n_rotations as f64 + 8.0 * n_entries)
            .min(for_backend as f64);
        // A round of class moves holds up to twice the classes.
        let images = 2.0 * n_classes * n_voxels * (60.0 + 12.0 * self.threads() as f64);
        let frames = 8.0 * n_entries + n_frames * (200.0 + 12.0 * n_classes + 32.0 * n_backgrounds);
        let pixels = self.n_pixels() as f64 * (150.0 + 32.0 * n_backgrounds);
        Ok((exposure + buffers + images + frames + pixels) as usize)
    }
}
