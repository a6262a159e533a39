//! A row of the schema, with what it is read from and what it is loaded into.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::fields::Number;
use super::parts::Plan;
use crate::cluster::Cluster;
use crate::data::detector::Calibration;
use crate::data::snapshot::{Element, Item};
use crate::data::{Detector, StateSpace};
use crate::emc::evidence::{self, Evidence};
use crate::emc::results::Labels;
use crate::emc::{Progress, Record, Solution};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Class,
    X,
    Y,
    Ring,
    Frame,
    /// Frame by frame, the fluence and background weights of those that take no part.
    Idle,
    Background,
    Pixel,
    Iteration,
    Stage,
    /// x and y.
    Pair,
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The values that a dataset holds, which decides how it is checked and stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Reals,
    /// Finite, and not negative.
    Amounts,
    /// In float32.
    Probabilities,
    Counts,
    Flags,
    /// Indices, with -1 for none.
    Classes,
    States,
    Text,
}

impl Holds {
    pub fn element(self) -> Element {
        match self {
            Self::Reals | Self::Amounts | Self::Text => Element::Real,
            Self::Probabilities => Element::Single,
            Self::Counts | Self::Flags | Self::Classes | Self::States => Element::Int,
        }
    }
}

/// Where a dataset's values are in a plan.
pub struct Place {
    /// None leaves an optional dataset out of the file.
    pub read: fn(&Reader) -> Result<Option<Item>>,
    /// The item has the dataset's shape and range.
    pub load: fn(&mut Loaded, &Item) -> Result<()>,
}

/// Takes values that have been checked.
type Setter = fn(&mut Plan, Vec<f64>) -> Result<()>;

pub struct Dataset {
    /// In the result file; empty if it is not stored.
    pub path: &'static str,
    pub axes: &'static [Axis],
    pub holds: Holds,
    pub place: Place,
    /// As an array of the plan; empty if only the file has it.
    pub name: &'static str,
    pub help: &'static str,
    pub setter: Option<Setter>,
    /// Whether the file has the sum of the ranks' values.
    pub is_summed: bool,
    /// Whether a file may lack it, as the files of earlier versions lack any new dataset.
    pub is_optional: bool,
}

pub const fn dataset(
    path: &'static str,
    axes: &'static [Axis],
    holds: Holds,
    place: Place,
) -> Dataset {
    let (is_summed, is_optional) = (false, false);
    Dataset { path, axes, holds, place, name: "", help: "", setter: None, is_summed, is_optional }
}

impl Dataset {
    pub(super) const fn public(self, name: &'static str, help: &'static str) -> Self {
        Self { name, help, ..self }
    }

    pub(super) const fn set_by(self, setter: Setter) -> Self {
        Self { setter: Some(setter), ..self }
    }

    pub(super) const fn summed(self) -> Self {
        Self { is_summed: true, ..self }
    }

    pub(super) const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub(super) fn shape(&self, plan: &Plan) -> Result<Vec<usize>> {
        let length = |axis: &Axis| {
            Ok(match axis {
                Axis::Class => plan.n_classes(),
                Axis::X | Axis::Y => plan.grid()?.size,
                Axis::Ring => evidence::n_rings(plan.grid()?.size),
                Axis::Frame => plan.n_frames(),
                Axis::Idle => plan.idle_frames()?.count() * (1 + plan.n_backgrounds()),
                Axis::Background => plan.n_backgrounds(),
                Axis::Pixel => plan.n_pixels(),
                Axis::Iteration => plan.history.len(),
                Axis::Pair => 2,
                Axis::Stage => plan.timers.stages.len(),
            })
        };
        self.axes.iter().map(length).collect()
    }
}

/// A plan, while one dataset is read from it. It has a method for each field of [`Loaded`].
pub struct Reader<'a> {
    pub plan: &'a Plan,
    pub dataset: &'a Dataset,
    pub element: Element,
    /// The ranks that read together, and the evidence from all their frames.
    pub joint: Option<(&'a Cluster, &'a Arc<Evidence>)>,
}

impl Deref for Reader<'_> {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        self.plan
    }
}

impl Reader<'_> {
    /// The dataset with these values, in row-major order.
    pub fn give(&self, values: impl ExactSizeIterator<Item = impl Number>) -> Result<Option<Item>> {
        Item::new(self.element, &self.dataset.shape(self)?, values.map(Number::real)).map(Some)
    }

    pub fn solution(&self) -> Result<&Solution> {
        Ok(&self.run.solution)
    }

    pub fn progress(&self) -> Result<Progress> {
        Ok(self.run.progress)
    }

    pub fn history(&self) -> Result<&[Record]> {
        Ok(&self.history)
    }

    pub fn evidence(&self) -> Result<Arc<Evidence>> {
        self.joint.map_or_else(|| self.plan.evidence(), |(_, joint)| Ok(Arc::clone(joint)))
    }
}

/// The parts of a plan, while the datasets of a result file fill them in.
pub struct Loaded {
    pub detector: Detector,
    pub calibration: Calibration,
    pub solution: Solution,
    pub progress: Progress,
    pub history: Vec<Record>,
    pub photons: Vec<f64>,
    pub labels: Labels,
    pub evidence: Evidence,
    pub frames_checksum: u64,
    pub choices: String,
    /// What it takes to turn angles and states into poses.
    pub angle_step: f64,
    pub space: StateSpace,
}
