//! Everything that an iteration reads and replaces.

use std::ops::Range;

use crate::data::{Stack, memory};
use crate::error::Result;
pub use crate::options::Method;
use crate::options::Options;

/// The options, as the algorithm reads them.
pub struct Settings {
    pub method: Method,
    pub annealing: super::Annealing,
    pub split_merge: bool,
    pub prior: f64,
    pub damping: f64,
    pub tolerance: f64,
    pub fit_fluence: bool,
    pub fit_background_weights: bool,
    pub fit_backgrounds: bool,
    pub fit_classes: bool,
    pub background_count: usize,
    pub fixed_classes: usize,
    pub seed: u64,
}

impl Settings {
    pub fn of(options: &Options) -> Self {
        let nonzero = |value: f64| Some(value).filter(|&value| value != 0.0);
        Self {
            method: options.method,
            annealing: super::Annealing {
                fixed: if options.fit_classes { nonzero(options.beta) } else { Some(1.0) },
                start: nonzero(options.beta_start),
                factor: options.beta_factor,
                growth: options.beta_growth,
                period: options.beta_period as u32,
                chosen: options.has_schedule(),
            },
            split_merge: options.split_merge,
            prior: options.prior,
            damping: options.damping,
            tolerance: options.tolerance,
            fit_fluence: options.fit_fluence,
            fit_background_weights: options.fit_background_weights,
            fit_backgrounds: options.learns_backgrounds(),
            fit_classes: options.fit_classes,
            background_count: options.background_count,
            fixed_classes: options.fixed_classes,
            seed: options.seed as u64,
        }
    }
}

pub struct Model {
    /// `[t][voxel]`; no rows until the classes are seeded or given.
    pub images: Stack,
    pub class_weights: Vec<f64>,
    pub frozen: Vec<bool>,
    /// `[l][pixel]`
    pub backgrounds: Stack,
}

impl Model {
    pub fn new(n_classes: usize) -> Self {
        Self {
            images: Stack::default(),
            class_weights: vec![1.0 / n_classes as f64; n_classes],
            frozen: vec![false; n_classes],
            backgrounds: Stack::default(),
        }
    }

    pub fn has_classes(&self) -> bool {
        self.images.n_rows() > 0
    }

    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self {
            images: self.images.duplicate()?,
            class_weights: self.class_weights.clone(),
            frozen: self.frozen.clone(),
            backgrounds: self.backgrounds.duplicate()?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub fluence: f64,
    /// Its likeliest state in the last iteration.
    pub state: Option<u32>,
    pub excluded: bool,
    /// Whether the value was fitted or given, rather than the default of 1.
    pub fluence_known: bool,
    pub background_known: bool,
}

#[derive(Default)]
pub struct FrameValues {
    pub frames: Vec<Frame>,
    /// `[frame][l]`
    pub background_weights: Stack,
}

impl FrameValues {
    pub fn new(n_frames: usize, n_backgrounds: usize) -> Result<Self> {
        let frame = Frame {
            fluence: 1.0,
            state: None,
            excluded: false,
            fluence_known: false,
            background_known: false,
        };
        Ok(Self {
            frames: memory::filled(n_frames, frame)?,
            background_weights: Stack::filled(n_frames, n_backgrounds, 1.0)?,
        })
    }

    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self {
            frames: memory::copy(&self.frames)?,
            background_weights: self.background_weights.duplicate()?,
        })
    }

    pub fn keep(&mut self, frames: Range<usize>) {
        memory::keep(&mut self.frames, frames.clone());
        self.background_weights.keep(frames);
    }

    /// An error changes nothing.
    pub fn reset_background_weights(&mut self, n_backgrounds: usize) -> Result<()> {
        self.background_weights = Stack::filled(self.frames.len(), n_backgrounds, 1.0)?;
        self.frames.iter_mut().for_each(|frame| frame.background_known = false);
        Ok(())
    }
}

/// How far the search has come. It decides the next step, so that no step depends on how many
/// iterations a call asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Search {
    /// Whether the classes were given or have been annealed, and so must not be melted.
    pub formed: bool,
    pub annealing_step: u32,
    /// Iterations at the final beta since the last round of class moves.
    pub since_round: u32,
    pub rounds: u32,
    /// Rounds in a row that moved nothing.
    pub idle_rounds: u32,
    pub best_log_likelihood: Option<f64>,
    /// Iterations in a row that did not beat it by the tolerance.
    pub quiet: u32,
    pub converged: bool,
}

impl Search {
    /// Call when the problem has changed under the search.
    pub fn reopen(&mut self) {
        *self =
            Self { formed: self.formed, annealing_step: self.annealing_step, ..Self::default() };
    }
}

pub struct State {
    pub model: Model,
    pub values: FrameValues,
    pub search: Search,
}

/// One iteration, as the history keeps it.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub log_likelihood: f64,
    pub mutual_information: f64,
    pub model_change: f64,
    pub changed_share: f64,
    pub beta: f64,
    pub moves: f64,
    pub seconds: f64,
}
