//! The life cycle: create a plan, give it a detector and frames, iterate, fetch.

pub(crate) mod arrays;
mod backends;
pub(crate) mod devices;
pub(crate) mod facts;
mod files;
mod getters;
mod joint;
mod machine;
mod pool;
mod ranks;
mod resume;
mod setters;
pub(crate) mod share;
mod snapshot;

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub use getters::{Assignments, Posterior};
use machine::Machine;
use ranks::Census;
use resume::SavedRun;

use crate::backend::{Stage, Timers};
use crate::cluster::Cluster;
use crate::data::geometry::Grid;
use crate::data::{Detector, Frames, memory};
use crate::emc::evidence::Evidence;
use crate::emc::results::Labels;
use crate::emc::{self, FrameValues, Model, Record, Search, State};
use crate::error::{Result, ensure, error};
use crate::io::result::Origin;
use crate::options::{MAX_CLASSES, Options};

const MAX_ROTATIONS: usize = 16_384;
const MAX_STATES: usize = 1 << 22;

/// One classification: its options, its data and its model.
///
/// A refused call changes nothing, and after a failed iteration the plan holds the last whole one.
/// Getters describe the current model, and never alter the run.
pub struct Plan {
    n_classes: usize,
    n_rotations: usize,
    options: Options,
    detector: Option<Detector>,
    frames: Option<Frames>,
    state: State,
    /// Fixed once classes exist.
    class_grid: Option<Grid>,
    history: Vec<Record>,
    saved_run: Option<SavedRun>,
    /// The files that frames were last read from. Its checksum tells whether it still applies.
    origin: Option<Origin>,
    warnings: Vec<String>,
    interrupt: Arc<AtomicBool>,
    timers: Timers,
    cluster: Cluster,
    census: Option<Census>,

    // The rest is derived, and dropped when what it came from changes.
    machine: Option<Machine>,
    choice: OnceCell<backends::Choice>,
    last_timers: Timers,
    photons: OnceCell<Vec<f64>>,
    labels: Option<Arc<Labels>>,
    evidence: Option<Evidence>,
}

/// How far a call should iterate, with the most iterations that it may make.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Exactly(usize),
    Converged(usize),
}

impl Plan {
    /// A plan for `n_classes` classes, each tried at `n_rotations` angles.
    pub fn new(n_classes: usize, n_rotations: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_CLASSES).contains(&n_classes),
            Argument,
            "n_classes is {n_classes}, but must be 1 to {MAX_CLASSES}"
        );
        ensure!(
            (1..=MAX_ROTATIONS).contains(&n_rotations),
            Argument,
            "n_rotations is {n_rotations}, but must be 1 to {MAX_ROTATIONS}"
        );
        ensure!(
            n_classes * n_rotations <= MAX_STATES,
            Argument,
            "{n_classes} classes at {n_rotations} rotations make more than the limit of {MAX_STATES} states"
        );
        Ok(Self {
            n_classes,
            n_rotations,
            options: Options::default(),
            detector: None,
            frames: None,
            state: State {
                model: Model::new(n_classes),
                values: FrameValues::default(),
                search: Search::default(),
            },
            class_grid: None,
            history: Vec::new(),
            saved_run: None,
            origin: None,
            warnings: Vec::new(),
            interrupt: Arc::default(),
            timers: Timers::default(),
            cluster: Cluster::ALONE,
            census: None,
            machine: None,
            choice: OnceCell::new(),
            last_timers: Timers::default(),
            photons: OnceCell::new(),
            labels: None,
            evidence: None,
        })
    }

    /// Makes exactly so many iterations, each over all frames.
    pub fn iterate(&mut self, n_iterations: usize) -> Result<()> {
        self.run(Goal::Exactly(n_iterations))
    }

    /// Iterates until the fact `converged` is 1. Reaching `max_iterations` first is no error.
    pub fn converge(&mut self, max_iterations: usize) -> Result<()> {
        self.run(Goal::Converged(max_iterations))
    }

    fn run(&mut self, goal: Goal) -> Result<()> {
        self.cluster().together("iterate", || {
            for _ in 0..self.prepare(goal)? {
                if !self.step(goal)? {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Checks that the plan is ready, even for no iterations, and gives the most that it may make.
    pub(crate) fn prepare(&mut self, goal: Goal) -> Result<usize> {
        let (name, most) = match goal {
            Goal::Exactly(most) => ("n_iterations", most),
            Goal::Converged(most) => ("max_iterations", most),
        };
        self.meet(&format!("{name} is {most}"))?;
        self.frames().map(|_| most)
    }

    /// Makes an iteration of a prepared plan, unless it has reached its goal. Says whether it did.
    pub(crate) fn step(&mut self, goal: Goal) -> Result<bool> {
        if matches!(goal, Goal::Converged(_)) && self.state.search.converged {
            return Ok(false);
        }
        let (start, cluster) = (Instant::now(), self.cluster());
        // No rank keeps the iteration unless all have finished it.
        let (grid, warnings, (state, record)) = cluster.together("iterate", || {
            memory::reserve(&mut self.history, 1)?;
            let warnings = if self.history.is_empty() { self.idle_input()? } else { Vec::new() };
            Ok((self.grid()?, warnings, self.compute_among(&cluster, emc::iterate)?))
        })?;
        self.warnings.extend(warnings);
        (self.state, self.class_grid, self.saved_run) = (state, Some(grid), None);
        self.forget_results();

        let seconds = start.elapsed().as_secs_f64();
        self.history.push(Record { seconds, ..record });
        self.timers.add(self.last_timers);
        self.timers.0[Stage::Update as usize] +=
            (seconds - self.last_timers.0.iter().sum::<f64>()).max(0.0);
        Ok(true)
    }

    /// The warnings since the last call of this.
    pub fn take_warnings(&mut self) -> Vec<String> {
        if let Some(choice) = self.choice.get_mut() {
            self.warnings.append(&mut choice.warnings);
        }
        std::mem::take(&mut self.warnings)
    }

    pub(crate) fn warn(&mut self, message: String) {
        self.warnings.push(message);
    }

    /// Warnings about input that will have no effect.
    fn idle_input(&self) -> Result<Vec<String>> {
        let (n_frames, n_classes, mut warnings) =
            (self.census().n_frames, self.n_classes, Vec::new());
        let dark = self.photons()?.iter().filter(|&&photons| photons == 0.0).count();
        let active = self.taking_part()?.filter(|&active| active).count();
        let (dark, active) = (self.cluster.count(dark)?, self.cluster.count(active)?);
        if dark > 0 {
            warnings.push(format!(
                "{dark} of {n_frames} frames have no photon on a pixel of mask 0, and take no part"
            ));
        }
        let settings = &self.options;
        if active < n_classes && settings.fit_classes {
            warnings.push(format!("there are fewer frames ({active}) than classes ({n_classes})"));
        }
        if settings.learns_backgrounds()
            && settings.background_count == 0
            && self.state.model.backgrounds.n_rows() == 0
        {
            warnings.push("fit_backgrounds has nothing to fit: give background images, or their number as background_count".into());
        }
        Ok(warnings)
    }

    /// A flag that any thread, or a signal handler, may set to cancel the plan's work.
    ///
    /// While it is `true`, a call that computes ends soon with [`Cancelled`](crate::ErrorKind), on
    /// every rank, and the plan holds its last whole iteration. Store `false` to go on.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.interrupt)
    }

    pub(crate) fn detector(&self) -> Result<&Detector> {
        self.detector
            .as_ref()
            .ok_or_else(|| error!(State, "there is no detector yet: set it first"))
    }

    fn n_pixels(&self) -> usize {
        self.detector.as_ref().map_or(0, Detector::n_pixels)
    }

    fn n_frames(&self) -> usize {
        self.state.values.frames.len()
    }

    fn frames_checksum(&self) -> u64 {
        self.frames
            .as_ref()
            .map(Frames::checksum)
            .or(self.saved_run.as_ref().map(|run| run.checksum))
            .unwrap_or(0)
    }

    fn forget_results(&mut self) {
        (self.labels, self.evidence) = (None, None);
    }

    /// Call after anything that changes the problem.
    fn reopen(&mut self) {
        self.forget_results();
        self.reopen_search();
    }
}
