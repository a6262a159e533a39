//! What a plan builds from its detector and options, and how it sets the algorithm to work.

use std::sync::Arc;

use super::derived::{DataKey, GeometryKey, ResultsKey};
use super::parts::Plan;
use super::pool::{Pool, available_threads};
use crate::backend::cpu::{Cpu, Level, cheaper_engine};
use crate::backend::gpu::{Api, Opened, Request};
use crate::backend::{Backend, Ceilings, Engine, Exposure, Shape};
use crate::cluster::Cluster;
use crate::data::geometry::Grid;
use crate::data::{Geometry, memory};
use crate::emc::{Context, Settings, State};
use crate::error::Result;
use crate::options::{BackendChoice, EngineChoice, Method};

/// The default for each thread's buffers. More only spreads the cost of the tables thinner.
const BYTES_A_THREAD: usize = 96 << 20;

impl Plan {
    pub(super) fn grid(&self) -> Result<Grid> {
        match self.run.grid {
            Some(grid) => Ok(grid),
            None => Grid::new(self.detector()?, self.options.voxel_size, self.options.model_size),
        }
    }

    fn geometry_key(&self) -> Result<GeometryKey> {
        let (least, most) = (self.options.orient_min_radius, self.options.orient_max_radius);
        Ok(GeometryKey {
            detector: self.detector()?.stamp(),
            grid: self.grid()?,
            n_rotations: self.problem.n_rotations,
            symmetry: self.options.symmetry,
            orient_radii: (least, if most > 0.0 { most } else { f64::INFINITY }),
        })
    }

    pub(super) fn data_key(&self) -> Result<DataKey> {
        Ok((self.geometry_key()?, self.problem.frames.as_ref().map(|frames| frames.stamp())))
    }

    pub(super) fn results_key(&self) -> Result<ResultsKey> {
        Ok((self.data_key()?, self.run.solution.stamp()))
    }

    pub(super) fn geometry(&self) -> Result<Arc<Geometry>> {
        let (key, detector) = (self.geometry_key()?, self.detector()?);
        self.derived.geometry.get(key, || {
            Geometry::new(detector, key.grid, key.n_rotations, key.symmetry, key.orient_radii)
        })
    }

    /// Each frame's photons on the pixels that orient.
    pub(super) fn photons(&self) -> Result<Arc<Vec<f64>>> {
        self.derived.photons.get(self.data_key()?, || {
            let (geometry, frames) = (self.geometry()?, self.frames()?);
            memory::collect((0..frames.n_frames()).map(|frame| {
                let lit = frames.frame(frame).iter();
                let orienting = lit.filter(|lit| geometry.orients(lit.pixel as usize));
                orienting.map(|lit| u64::from(lit.count)).sum::<u64>() as f64
            }))
        })
    }

    /// For each frame, whether it takes part.
    pub(super) fn taking_part(&self) -> Result<Vec<bool>> {
        if self.n_frames() == 0 {
            return Ok(Vec::new());
        }
        let (photons, frames) = (self.photons()?, self.run.solution.values.frames.iter());
        memory::collect(frames.zip(&*photons).map(|(frame, &lit)| lit > 0.0 && !frame.excluded))
    }

    pub(super) fn idle_frames(&self) -> Result<impl Iterator<Item = usize>> {
        Ok((0..).zip(self.taking_part()?).filter_map(|(frame, active)| (!active).then_some(frame)))
    }

    pub(super) fn level(&self) -> Result<Level> {
        Level::named(&self.options.simd.to_string())
    }

    pub(super) fn threads(&self) -> usize {
        match self.options.threads {
            0 => (available_threads() / self.cluster.node().sharers).max(1),
            threads => threads,
        }
    }

    /// Bytes for the exposure maps and for the backend.
    fn memory_shares(&self) -> (usize, usize) {
        match self.options.memory_limit {
            0 => (BYTES_A_THREAD * self.threads().min(16), BYTES_A_THREAD * self.threads()),
            limit => (limit / 3, limit - limit / 3),
        }
    }

    fn named_api(&self) -> Option<Api> {
        Api::ALL.into_iter().find(|api| api.name() == self.options.backend.to_string())
    }

    /// Fails if a named backend has no device, without opening one.
    pub(super) fn check_backend(&self) -> Result<()> {
        self.named_api().map_or(Ok(()), |api| Pool::new(1)?.run(|| api.require().map(drop)))
    }

    /// Lends out the GPU, if the plan works on one. It is opened when first needed, so that options
    /// may be set in any order.
    pub(super) fn with_gpu<T>(
        &self,
        work: impl FnOnce(Option<&mut Opened>) -> Result<T>,
    ) -> Result<T> {
        let (options, node, named) = (&self.options, self.cluster.node(), self.named_api());
        let backend = match (options.backend, options.engine) {
            // Only the CPU has the harmonic engine.
            (BackendChoice::Auto, EngineChoice::Harmonic) => BackendChoice::Cpu,
            (backend, _) => backend,
        };
        let request = Request {
            device: options.device.try_into().ok(),
            turn: node.local_rank,
            peers: node.n_local,
            memory_limit: options.memory_limit,
        };
        let open = || {
            if backend == BackendChoice::Cpu {
                return Ok(None);
            }
            let mut warnings = Vec::new();
            // A driver's threads inherit this one's signal mask and floating-point traps.
            let gpu = Pool::new(1)?.run(|| match named {
                Some(api) => api.open(request).map(Some),
                None => Ok(Api::open_trusted(request, &mut warnings)),
            });
            self.warn(warnings);
            gpu
        };
        let key = (backend, options.device, options.memory_limit, node);
        self.derived.gpu.lend(key, open, |gpu| work(gpu.as_mut()))
    }

    pub(super) fn has_gpu(&self) -> Result<bool> {
        self.with_gpu(|gpu| Ok(gpu.is_some()))
    }

    /// All ranks choose alike, since the engines' results differ by more than rounding.
    pub(super) fn engine(&self) -> Result<Engine> {
        let (options, census, geometry) = (&self.options, self.census(), self.geometry()?);
        let shape = Shape {
            n_frames: census.n_frames,
            n_entries: census.n_entries,
            n_classes: self.n_classes(),
            n_backgrounds: self.n_backgrounds().max(options.background_count),
            has_moves: options.split_merge && options.fit_classes,
        };
        Ok(match options.engine {
            _ if options.method == Method::Classic => Engine::Direct,
            _ if census.n_gpus > 0 || self.has_gpu()? => Engine::Direct,
            EngineChoice::Direct => Engine::Direct,
            EngineChoice::Harmonic => Engine::Harmonic,
            EngineChoice::Auto => cheaper_engine(&geometry, &shape),
        })
    }

    /// Runs a part of the algorithm on the plan's threads, and on the frames of all of `cluster`.
    pub(super) fn compute<T: Send>(
        &self,
        cluster: &Cluster,
        work: impl FnOnce(&Context, &mut dyn Backend, &State) -> Result<T> + Send,
    ) -> Result<T> {
        let (frames, geometry, key) = (self.frames()?, self.geometry()?, self.geometry_key()?);
        let (derived, threads, engine) = (&self.derived, self.threads(), self.engine()?);
        let (for_exposure, for_backend) = self.memory_shares();
        let pool = derived.pool.get(threads, || Pool::new(threads))?;
        let expose = || pool.run(|| Exposure::new(&geometry, for_exposure));
        let context = Context {
            settings: &Settings::of(&self.options),
            geometry: &geometry,
            exposure: &*derived.exposure.get((key, for_exposure), expose)?,
            frames,
            photons: &self.photons()?,
            engine,
            interrupt: &self.interrupt,
            cluster,
            first_frame: self.census().first_frame,
            memory_limit: for_backend,
        };
        let (solution, seen) = (&self.run.solution, (frames.stamp(), self.has_gpu()?));
        let run = |backend: &mut dyn Backend| {
            derived.seen.get(seen, || Ok(()).map(|()| backend.forget_frames()))?;
            let (stand_in, serve_sums) = cluster.relay();
            let relayed =
                move || work(&Context { cluster: &stand_in, ..context }, backend, solution);
            pool.run_beside(relayed, serve_sums)
        };
        self.with_gpu(|gpu| match gpu {
            Some(gpu) => run(&mut *gpu.backend),
            None => derived.cpu.lend(
                (key, self.options.simd, threads, for_backend),
                || Ok(Cpu::new(self.level()?, for_backend)),
                |cpu| run(cpu),
            ),
        })
    }

    pub(crate) fn ceilings(&self) -> Result<Ceilings> {
        self.compute(&Cluster::ALONE, |_, backend, _| backend.ceilings())
    }

    /// About the most bytes that a run on such frames would hold.
    pub(crate) fn memory_estimate(&self, n_frames: usize, n_entries: usize) -> Result<usize> {
        let (n_classes, n_voxels) = (self.n_classes() as f64, self.grid()?.n_voxels() as f64);
        let (n_frames, n_entries) = (n_frames as f64, n_entries as f64);
        let (n_backgrounds, n_rotations) =
            (self.n_backgrounds() as f64, self.problem.n_rotations as f64);
        let (for_exposure, for_backend) = self.memory_shares();
        let exposure = (8.0 * n_voxels * n_rotations).min(for_exposure as f64);
        let buffers =
            (4.0 * n_frames * n_classes * n_rotations + 8.0 * n_entries).min(for_backend as f64);
        // A round of class moves holds up to twice the classes.
        let images = 2.0 * n_classes * n_voxels * (60.0 + 12.0 * self.threads() as f64);
        let frames = 8.0 * n_entries + n_frames * (200.0 + 12.0 * n_classes + 32.0 * n_backgrounds);
        let pixels = self.n_pixels() as f64 * (150.0 + 32.0 * n_backgrounds);
        Ok((exposure + buffers + images + frames + pixels) as usize)
    }
}
