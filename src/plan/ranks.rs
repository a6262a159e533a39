//! A plan as one rank of several: joining the others, and checking that all solve one problem.

use std::fmt::Write;

use super::Plan;
use crate::cluster::{Cluster, mpi};
use crate::data::{Frames, memory};
use crate::error::{Result, ensure, error};
use crate::options::{OPTIONS, Scope};

/// The frames of all ranks, as the last collective call counted them.
#[derive(Clone, Copy)]
pub struct Census {
    /// The frames on lower ranks.
    pub first_frame: usize,
    pub n_frames: usize,
    pub n_entries: usize,
}

/// Whether values differ by no more than another machine's rounding.
pub fn near(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(1.0))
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
        (self.cluster, self.census, self.machine) = (cluster, None, None);
        self.choice.take();
    }

    pub(crate) fn cluster(&self) -> Cluster {
        self.cluster.clone()
    }

    pub(super) fn census(&self) -> Census {
        self.census.unwrap_or_else(|| Census {
            first_frame: 0,
            n_frames: self.frames.as_ref().map_or(0, Frames::n_frames),
            n_entries: self.frames.as_ref().map_or(0, Frames::n_entries),
        })
    }

    /// The start of a collective call. `request` is a line that says what it was asked to do.
    pub(super) fn meet(&mut self, request: &str) -> Result<()> {
        let cluster = self.cluster();
        if cluster.is_alone() {
            return Ok(());
        }
        self.require_same_words(request)?;
        self.require_same_values()?;
        if !cluster.any(self.frames.is_some())? {
            return Ok(());
        }
        if self.frames.is_none() {
            self.set_frames(Frames::empty(self.n_pixels())?)?;
        }
        let (own, n_frames) = cluster.place(self.n_frames())?;
        let n_entries = cluster.count(self.frames()?.n_entries())?;
        self.census = Some(Census { first_frame: own.start, n_frames, n_entries });
        if cluster.any(self.saved_run.is_some())? {
            let checksum = cluster.checksum(self.frames()?)?;
            self.resume_if_awaited(own, n_frames, checksum)?;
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
            ("the array classes", self.state.model.has_classes()),
        ] {
            let _ = writeln!(own, "{name} is {}", if holds { "set" } else { "not set" });
        }
        self.cluster.require_same(&own)
    }

    fn require_same_values(&self) -> Result<()> {
        let (detector, model) = (self.detector()?, &self.state.model);
        let mask = memory::collect(detector.mask.iter().map(|&mask| mask.into()))?;
        let frozen: Vec<f64> = model.frozen.iter().map(|&frozen| frozen.into()).collect();
        for (name, own) in [
            ("the detector's x", &detector.x[..]),
            ("the detector's y", &detector.y),
            ("the detector's mask", &mask),
            ("the detector's correction", &detector.correction),
            ("the array backgrounds", model.backgrounds.values()),
            ("the array classes", model.images.values()),
            ("the array class_weights", &model.class_weights),
            ("the array frozen", &frozen),
        ] {
            let first = self.cluster.first_if_different(own)?;
            ensure!(
                first.is_none_or(|first| near(&first, own)),
                State,
                "{name} differs from rank 0's"
            );
        }
        Ok(())
    }

    /// A change to one rank's frames has reopened only that rank's search.
    fn agree_on_search(&mut self) -> Result<()> {
        let search = &mut self.state.search;
        let own = format!("{search:?}");
        if self.cluster.any(self.cluster.first_text(&own)? != own)? {
            search.reopen();
            let step = if search.formed {
                "over".into()
            } else {
                format!("at step {}", search.annealing_step)
            };
            self.cluster.require_same(&format!("annealing is {step}\nthe search is {search:?}"))?;
        }
        Ok(())
    }
}
