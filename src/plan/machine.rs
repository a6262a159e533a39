//! What a plan builds from its detector and options, and how it sets the algorithm to work.

use std::sync::Arc;

use super::derived::{DataKey, GeometryKey, Gpus, ResultsKey, SteadiedProblem};
use super::parts::Plan;
use super::pool::{Pool, available_threads};
use crate::backend::cpu::cost::{self, Shape};
use crate::backend::cpu::{Cpu, SimdLevel};
use crate::backend::gpu::{Api, Opened, Request, Workload};
use crate::backend::monitor::Monitor;
use crate::backend::polar::Rings;
use crate::backend::{Backend, Budget, Ceilings};
use crate::cluster::Cluster;
use crate::data::geometry::Grid;
use crate::data::{Geometry, memory};
use crate::emc::{Context, Engine, Solution};
use crate::error::Result;
use crate::options::{BackendChoice, EngineChoice, Method};
use crate::parallel;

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
            calibration: self.run.calibration.stamp(),
            grid: self.grid()?,
            n_rotations: self.problem.n_rotations.max(1),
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
            let detector = &detector.calibrated(&self.run.calibration)?;
            Geometry::new(detector, key.grid, key.n_rotations, key.symmetry, key.orient_radii)
        })
    }

    /// Each frame's photons on the pixels that orient.
    pub(super) fn photons(&self) -> Result<Arc<Vec<f64>>> {
        self.derived.photons.get(self.data_key()?, || {
            let (geometry, frames) = (self.geometry()?, self.frames()?);
            parallel::tabulate(frames.n_frames(), |frame| {
                let orienting = geometry.orienting_lit(frames.frame(frame));
                orienting.map(|lit| u64::from(lit.count)).sum::<u64>() as f64
            })
        })
    }

    /// For each frame, whether it takes part.
    pub(super) fn taking_part(&self) -> Result<Vec<bool>> {
        if self.n_frames() == 0 {
            return Ok(Vec::new());
        }
        let (photons, frames) = (self.photons()?, self.run.solution.values.frames.iter());
        memory::collect(frames.zip(&*photons).map(|(frame, &lit)| frame.takes_part(lit)))
    }

    pub(super) fn idle_frames(&self) -> Result<impl Iterator<Item = usize>> {
        Ok((0..).zip(self.taking_part()?).filter_map(|(frame, active)| (!active).then_some(frame)))
    }

    pub(super) fn simd(&self) -> Result<SimdLevel> {
        SimdLevel::named(&self.options.simd.to_string())
    }

    pub(super) fn threads(&self) -> usize {
        match self.options.threads {
            0 => (available_threads() / self.cluster.node().sharers).max(1),
            threads => threads,
        }
    }

    /// The exposure maps get a third of a limit too.
    pub(super) fn budget(&self) -> Budget {
        match self.options.memory_limit {
            0 => Budget::for_threads(self.threads()),
            limit => Budget { batch: limit / 3, cache: limit / 3 },
        }
    }

    fn named_api(&self) -> Option<Api> {
        Api::ALL.into_iter().find(|api| api.name() == self.options.backend.to_string())
    }

    /// Fails if a named backend has no device, without opening one.
    pub(super) fn check_backend(&self) -> Result<()> {
        self.named_api().map_or(Ok(()), |api| Pool::new(1)?.run(|| api.require().map(drop)))
    }

    /// Lends out the GPU, if the plan works on one, with the reason. It is opened when first needed, so
    /// that options may be set in any order.
    pub(super) fn with_gpu<T>(
        &self,
        work: impl FnOnce(Option<&mut Opened>, &str) -> Result<T>,
    ) -> Result<T> {
        let (options, node) = (&self.options, self.cluster.node());
        let request = Request {
            device: options.device.try_into().ok(),
            turn: node.gpu_turn,
            peers: node.gpu_peers,
            memory_limit: options.memory_limit,
        };
        // A driver's threads inherit this one's signal mask and floating-point traps.
        let open = || match self.named_api() {
            Some(api) => Pool::new(1)?.run(|| api.open(request).map(Gpus::Named)),
            None if options.backend == BackendChoice::Cpu => Ok(Gpus::None),
            None => Ok(Gpus::Auto(Box::default())),
        };
        let aside = |task: &mut (dyn FnMut() + Send)| {
            Pool::new(1)?.run(|| {
                task();
                Ok(())
            })
        };
        let (key, named) =
            ((options.backend, options.device, options.memory_limit, node), "it was named");
        self.derived.gpu.lend(key, open, |gpus| match gpus {
            Gpus::None => work(None, named),
            Gpus::Named(gpu) => work(Some(gpu), named),
            Gpus::Auto(_) if self.n_frames() == 0 || self.run.has_to_choose => {
                work(None, "the size of the problem is not known yet")
            }
            Gpus::Auto(auto) => {
                let (frames, mut warnings) = (self.frames()?, Vec::new());
                let shape = self.cost_shape(frames.n_frames(), frames.n_entries());
                let (is_harmonic, cpu) =
                    (self.engine()? == Engine::Harmonic, (self.simd()?, self.threads()));
                let (gpu, reason) = self.with_scored_geometry(|geometry| {
                    let workload = Workload { geometry, shape, is_harmonic, cpu };
                    auto.choose(&workload, request, &mut warnings, aside)
                })??;
                self.warn(warnings);
                work(gpu, &reason)
            }
        })
    }

    /// That of the cells, if frames have shifts.
    fn with_scored_geometry<T>(&self, work: impl FnOnce(&Geometry) -> T) -> Result<T> {
        let (pixels, cells) = (self.geometry()?, self.cells()?);
        Ok(work(cells.as_ref().map_or(&*pixels, |cells| &cells.geometry)))
    }

    pub(super) fn cost_shape(&self, n_frames: usize, n_entries: usize) -> Shape {
        Shape {
            n_frames,
            n_entries,
            n_classes: self.n_classes().max(1),
            n_backgrounds: self.n_backgrounds().max(self.options.background_count),
            has_moves: self.options.split_merge && self.options.fit_classes,
        }
    }

    /// All ranks and all backends choose alike, since the engines' results differ by more than rounding.
    pub(super) fn engine(&self) -> Result<Engine> {
        if self.options.method == Method::Classic {
            return Ok(Engine::Direct);
        }
        let census = self.census();
        self.engine_for(&self.cost_shape(census.n_frames, census.n_entries))
    }

    pub(super) fn engine_for(&self, shape: &Shape) -> Result<Engine> {
        self.with_scored_geometry(|geometry| match self.options.engine {
            EngineChoice::Harmonic => Engine::Harmonic,
            EngineChoice::Auto if cost::favours_harmonic(geometry, shape) => Engine::Harmonic,
            _ => Engine::Direct,
        })
    }

    /// Runs a part of the algorithm on the plan's threads, and on the frames of all of `cluster`.
    /// If they have shifts, it sees them steadied.
    pub(super) fn compute<T: Send>(
        &self,
        cluster: &Cluster,
        work: impl FnOnce(&Context, &mut dyn Backend, &Solution) -> Result<T> + Send,
    ) -> Result<T> {
        self.compute_on(cluster, self.steadied(cluster)?.as_deref(), work)
    }

    /// The same for a part that needs the frames as they lie on the detector, and no backend.
    pub(super) fn on_pixels<T: Send>(
        &self,
        cluster: &Cluster,
        work: impl FnOnce(&Context, &Solution) -> Result<T> + Send,
    ) -> Result<T> {
        self.compute_on(cluster, None, |context, _, solution| work(context, solution))
    }

    fn compute_on<T: Send>(
        &self,
        cluster: &Cluster,
        steadied: Option<&SteadiedProblem>,
        work: impl FnOnce(&Context, &mut dyn Backend, &Solution) -> Result<T> + Send,
    ) -> Result<T> {
        let (frames, geometry) = (self.frames()?, self.geometry()?);
        let (geometry, frames, solution) = match steadied {
            Some(problem) => (&problem.cells.geometry, &problem.steadied.frames, &problem.solution),
            None => (&*geometry, &***frames, &**self.run.solution),
        };
        let (derived, threads, budget) = (&self.derived, self.threads(), self.budget());
        let context = Context {
            frames,
            options: &self.options,
            geometry,
            tables: &derived.tables,
            photons: &self.photons()?,
            engine: self.engine()?,
            monitor: &Monitor::new(&self.interrupt),
            cluster,
            first_frame: self.census().first_frame,
            budget,
        };
        let pool = derived.pool.get(threads, || Pool::new(threads))?;
        let run = |backend: &mut dyn Backend| {
            let (stand_in, serve_sums) = cluster.relay();
            let relayed =
                move || work(&Context { cluster: &stand_in, ..context }, backend, solution);
            pool.run_beside(relayed, serve_sums)
        };
        let new_cpu = || Ok(Cpu::new(self.simd()?, budget));
        self.with_gpu(|gpu, _| match gpu {
            Some(gpu) => run(&mut *gpu.backend),
            None => derived.cpu.lend((self.options.simd, budget), new_cpu, |cpu| run(cpu)),
        })
    }

    pub(crate) fn ceilings(&self) -> Result<Ceilings> {
        self.compute(&Cluster::ALONE, |_, backend, _| backend.ceilings())
    }

    /// The multiply-adds that the harmonic engine takes to score one frame against one class.
    pub(crate) fn harmonic_multiply_adds(&self) -> Result<usize> {
        self.geometry().map(|geometry| cost::multiply_adds(&geometry, &Rings::new(&geometry)))
    }
}
