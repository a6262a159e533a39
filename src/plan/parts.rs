//! What a plan is made of. The other files of this module each add some of its methods.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::derived::Derived;
use super::run::{Run, Shared};
use crate::backend::monitor::STAGES;
use crate::cluster::Cluster;
use crate::data::cache::Stamp;
use crate::data::{Detector, Frames, StateSpace};
use crate::emc::Record;
use crate::error::{Result, ensure, error};
use crate::io::result::FrameOrigin;
use crate::options::{MAX_CLASSES, MAX_STATES, Options};

const MAX_ROTATIONS: usize = 16_384;

/// One classification: its options, its data and its model.
///
/// A refused call changes nothing, and after a failed iteration the plan holds the last whole one.
/// Getters describe the current model, and never alter the run.
pub struct Plan {
    pub(super) options: Options,
    pub(super) problem: Problem,
    pub(super) run: Run,
    pub(super) history: Vec<Record>,
    pub(super) timers: Timers,
    pub(super) cluster: Cluster,
    /// As the last collective call took it.
    pub(super) census: Option<Census>,
    pub(super) derived: Derived,
    pub(super) warnings: RefCell<Vec<String>>,
    pub(super) interrupt: Arc<AtomicBool>,
}

/// What is to be classified. No iteration changes it.
#[derive(Clone, Default)]
pub struct Problem {
    /// 0 until an automatic run has chosen it.
    pub n_rotations: usize,
    pub detector: Option<Shared<Detector>>,
    pub frames: Option<Shared<Frames>>,
    /// The files that frames were last read from. Its checksum tells whether it still applies.
    pub origin: Option<Arc<FrameOrigin>>,
    /// The result that the plan was loaded from, and the detector that the settings of `origin` give.
    pub loaded: Option<(PathBuf, Stamp)>,
}

/// The seconds that the iterations have taken.
#[derive(Clone, Copy, Default)]
pub struct Timers {
    pub stages: [f64; STAGES],
    /// Those in which all threads could work.
    pub shared: f64,
}

/// What all ranks have together.
#[derive(Clone, Copy, Default)]
pub struct Census {
    /// The frames on lower ranks.
    pub first_frame: usize,
    pub n_frames: usize,
    pub n_entries: usize,
}

impl Plan {
    /// A plan for `n_classes` classes, each tried at `n_rotations` angles.
    ///
    /// With 0 for either the run is automatic: it chooses that number from the frames, and so too
    /// the grid, the background and the beam centre, unless they are given. The fact `choices`
    /// says what it chose and why.
    pub fn new(n_classes: usize, n_rotations: usize) -> Result<Self> {
        for (name, count, most) in
            [("n_classes", n_classes, MAX_CLASSES), ("n_rotations", n_rotations, MAX_ROTATIONS)]
        {
            ensure!(
                count <= most,
                Argument,
                "{name} is {count}, but must be 1 to {most}, or 0 to have it chosen"
            );
        }
        ensure!(
            n_classes * n_rotations <= MAX_STATES,
            Argument,
            "{n_classes} classes at {n_rotations} rotations make more than the limit of {MAX_STATES} states"
        );
        let (mut options, mut run) = (Options::default(), Run::new(n_classes));
        run.has_to_choose = n_classes == 0 || n_rotations == 0;
        (run.progress.counts_classes, options.fit_beam_centre) =
            (n_classes == 0, run.has_to_choose);
        Ok(Self {
            options,
            problem: Problem { n_rotations, ..Problem::default() },
            run,
            history: Vec::new(),
            timers: Timers::default(),
            cluster: Cluster::ALONE,
            census: None,
            derived: Derived::default(),
            warnings: RefCell::default(),
            interrupt: Arc::default(),
        })
    }

    /// Makes several changes as one: if any is refused, none is made.
    pub(super) fn atomically(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = (self.options.clone(), self.problem.clone(), self.run.clone());
        change(self).inspect_err(|_| (self.options, self.problem, self.run) = before)
    }

    /// The warnings since the last call of this.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.warnings.take()
    }

    pub(super) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.borrow_mut().extend(warnings);
    }

    /// A flag that any thread, or a signal handler, may set to cancel the plan's work.
    ///
    /// While it is `true`, a call that computes ends soon with [`Cancelled`](crate::ErrorKind), on
    /// every rank, and the plan holds its last whole iteration. Store `false` to go on.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.interrupt)
    }

    pub(crate) fn detector(&self) -> Result<&Shared<Detector>> {
        let detector = self.problem.detector.as_ref();
        detector.ok_or_else(|| error!(State, "there is no detector yet: set it first"))
    }

    pub(super) fn frames(&self) -> Result<&Shared<Frames>> {
        self.detector()?;
        let frames = self.problem.frames.as_ref();
        frames.ok_or_else(|| error!(State, "there are no frames yet: set them first"))
    }

    pub(super) fn n_classes(&self) -> usize {
        self.run.solution.n_classes()
    }

    pub(super) fn space(&self) -> StateSpace {
        StateSpace { n_classes: self.n_classes(), n_rotations: self.problem.n_rotations }
    }

    pub(super) fn n_backgrounds(&self) -> usize {
        self.run.solution.backgrounds.n_rows()
    }

    pub(super) fn n_pixels(&self) -> usize {
        self.detector().map_or(0, |detector| detector.n_pixels())
    }

    /// A loaded plan has their values before it has the frames.
    pub(super) fn n_frames(&self) -> usize {
        self.run.solution.values.frames.len()
    }

    /// Of the frames of all of `cluster` or, for a loaded plan, of those that it waits for.
    pub(super) fn frames_checksum(&self, cluster: &Cluster) -> Result<String> {
        let checksum = match &self.problem.frames {
            Some(frames) => cluster.checksum(frames)?,
            None => self.run.saved.as_ref().map_or(0, |saved| saved.checksum),
        };
        Ok(format!("{checksum:016x}"))
    }
}
