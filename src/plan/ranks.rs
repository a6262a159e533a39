//! A plan as one rank of several: joining the others, and checking that all solve one problem.

use std::fmt::Write;

use super::parts::{Census, Plan};
use crate::cluster::{Cluster, mpi};
use crate::data::detector::{BAD, GOOD};
use crate::data::{Frames, memory};
use crate::emc::Progress;
use crate::error::{Result, ensure, error};
use crate::options::{OPTIONS, Scope};

/// Whether values differ by no more than another machine's rounding, in whatever unit they are.
/// Ignored pixels do not count; `mask` repeats along the values.
pub fn near(a: &[f64], b: &[f64], mask: &[u8]) -> bool {
    let pairs = a.iter().zip(b).zip(mask.iter().cycle());
    let mut pairs = pairs.filter_map(|(pair, &mask)| (mask != BAD).then_some(pair));
    let largest = pairs.clone().map(|(a, _)| a.abs()).fold(0.0, f64::max);
    pairs.all(|(a, b)| (a - b).abs() <= 1e-9 * largest)
}

impl Plan {
    /// Makes this plan one rank of an MPI communicator, given as its Fortran handle. Needs the
    /// cargo feature `mpi`. The communicator is duplicated, and MPI is neither started nor ended.
    ///
    /// Every rank must make this call, and from then on each call of [`iterate`](Self::iterate),
    /// [`converge`](Self::converge) and [`save`](Self::save). Each gives only its own frames.
    pub fn set_communicator(&mut self, fortran_handle: i32) -> Result<()> {
        mpi::connect(fortran_handle).map(|cluster| self.set_cluster(cluster))
    }

    /// Like [`set_communicator`](Self::set_communicator), over any transport. `sum` must replace
    /// each value with its sum over the ranks, the same bits on all. It runs on the calling thread.
    pub fn set_sum_callback(
        &mut self,
        rank: i64,
        n_ranks: i64,
        mut sum: impl FnMut(&mut [f64]) -> std::io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let transport = move |values: &mut [f64]| {
            sum(values).map_err(|cause| error!(Device, "the sum callback failed: {cause}"))
        };
        Cluster::connect(rank, n_ranks, Box::new(transport))
            .map(|cluster| self.set_cluster(cluster))
    }

    pub(crate) fn set_cluster(&mut self, cluster: Cluster) {
        (self.cluster, self.census) = (cluster, None);
    }

    pub(crate) fn cluster(&self) -> Cluster {
        self.cluster.clone()
    }

    pub(super) fn census(&self) -> Census {
        let own = self.frames().map(|frames| (frames.n_frames(), frames.n_entries()));
        let (n_frames, n_entries) = own.unwrap_or_default();
        self.census.unwrap_or(Census { n_frames, n_entries, ..Census::default() })
    }

    /// The start of a collective call. `request` is a line that says what it was asked to do.
    pub(super) fn meet(&mut self, request: &str) -> Result<()> {
        let cluster = self.cluster();
        if cluster.is_alone() {
            return Ok(());
        }
        self.require_same_words(request)?;
        self.require_same_values()?;
        if !cluster.any(self.frames().is_ok())? {
            return Ok(());
        }
        if self.frames().is_err() {
            self.set_frames(Frames::empty(self.n_pixels())?)?;
        }
        let (own, n_frames) = cluster.place(self.n_frames())?;
        let n_entries = cluster.count(self.frames()?.n_entries())?;
        self.census = Some(Census { first_frame: own.start, n_frames, n_entries });
        if cluster.any(self.run.saved.is_some())? {
            let checksum = cluster.checksum(self.frames()?)?;
            self.run.resume(own, n_frames, || checksum)?;
        }
        self.agree_on_search()
    }

    fn require_same_words(&self, request: &str) -> Result<()> {
        let mut own = format!("the version is {}\n{request}\n", env!("CARGO_PKG_VERSION"));
        let options = OPTIONS.iter().filter(|spec| spec.scope != Scope::Machine);
        let facts =
            ["n_classes", "n_rotations", "n_pixels", "image_size", "n_backgrounds", "iteration"];
        for name in options.map(|spec| spec.name).chain(facts) {
            let _ = writeln!(own, "{name} is {}", self.get(name)?);
        }
        // Two options have an effect by being set at all.
        for (name, holds) in [
            ("a schedule of beta", self.options.has_schedule()),
            ("learning of backgrounds", self.options.learns_backgrounds()),
            ("the array classes", self.run.solution.has_classes()),
        ] {
            let _ = writeln!(own, "{name} is {}", if holds { "set" } else { "not set" });
        }
        // So does any option that an automatic run would otherwise choose.
        for spec in OPTIONS
            .iter()
            .filter(|spec| self.run.has_to_choose && matches!(spec.scope, Scope::Fit | Scope::Grid))
        {
            let state = if self.options.is_given(spec.name) { "set" } else { "not set" };
            let _ = writeln!(own, "{} is {state}", spec.name);
        }
        self.cluster.require_same(&own)
    }

    fn require_same_values(&self) -> Result<()> {
        let (detector, model) = (self.detector()?, &self.run.solution);
        let mask = memory::collect(detector.mask.iter().map(|&mask| mask.into()))?;
        let frozen: Vec<f64> = model.frozen.iter().map(|&frozen| frozen.into()).collect();
        let faulty = memory::collect(self.faulty_pixels().map(f64::from))?;
        let (by_pixel, all) = (&detector.mask[..], &[GOOD][..]);
        for (name, own, counted) in [
            ("the detector's mask", &mask[..], all),
            ("the detector's x", &detector.x, by_pixel),
            ("the detector's y", &detector.y, by_pixel),
            ("the detector's correction", &detector.correction, by_pixel),
            ("the array backgrounds", model.backgrounds.values(), by_pixel),
            ("the array classes", model.images.values(), all),
            ("the array class_weights", &model.class_weights, all),
            ("the array frozen", &frozen, all),
            ("the array faulty_pixels", &faulty, all),
            ("the array beam_centre", &self.run.calibration.centre, all),
        ] {
            let first = self.cluster.first_if_different(own)?;
            let is_same = first.is_none_or(|first| near(&first, own, counted));
            ensure!(is_same, State, "{name} differs from rank 0's");
        }
        Ok(())
    }

    /// A change to one rank's frames has reopened only that rank's search.
    fn agree_on_search(&mut self) -> Result<()> {
        let (cluster, progress) = (&self.cluster, &mut self.run.progress);
        // A search that reopening would not change has been reopened, or is still annealing.
        let mut reopened = *progress;
        reopened.reopen();
        if cluster.any(reopened == *progress)? {
            *progress = reopened;
        }
        let step = progress.annealing_step;
        let annealing = if progress.formed { "over".into() } else { format!("at step {step}") };
        let counts = Progress {
            best_log_likelihood: progress.best_log_likelihood.and(Some(0.0)),
            ..*progress
        };
        cluster.require_same(&format!("annealing is {annealing}\nthe search is {counts:?}"))?;
        // The ranks' sums may differ in their last bits.
        if let Some(best) = &mut progress.best_log_likelihood {
            *best = cluster.total(if cluster.rank() == 0 { *best } else { 0.0 })?;
        }
        Ok(())
    }
}
