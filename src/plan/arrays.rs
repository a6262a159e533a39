//! The array table: everything that can be fetched by name, and some of it set.

use std::fmt;

use ndarray::{ArrayD, ArrayView2, ArrayViewD};

use super::Plan;
use crate::backend::{Fit, STAGES};
use crate::data::{Stack, memory};
use crate::emc::{Record, evidence};
use crate::error::{Result, ensure, error};
use crate::names::find;

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Class,
    X,
    Y,
    Ring,
    Frame,
    Background,
    Pixel,
    Iteration,
    Stage,
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            ["class", "x", "y", "ring", "frame", "background", "pixel", "iteration", "stage"]
                [*self as usize],
        )
    }
}

type Read = fn(&mut Plan) -> Result<Vec<f64>>;
type Write = fn(&mut Plan, Vec<f64>) -> Result<()>;

/// The values that an array holds, which decides how it is checked and stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Reals,
    Probabilities,
    Integers,
    Flags,
}

pub struct ArraySpec {
    pub name: &'static str,
    pub axes: &'static [Axis],
    /// In the result file; empty if it is not stored.
    pub path: &'static str,
    pub settable: bool,
    pub help: &'static str,
    pub holds: Holds,
    read: Read,
    write: Write,
}

const fn fetched(
    name: &'static str,
    axes: &'static [Axis],
    path: &'static str,
    holds: Holds,
    help: &'static str,
    read: Read,
) -> ArraySpec {
    ArraySpec { name, axes, path, settable: false, help, holds, read, write: |_, _| Ok(()) }
}

impl ArraySpec {
    const fn or_set(self, write: Write) -> Self {
        Self { settable: true, write, ..self }
    }
}

fn reals<T: Copy + Into<f64>>(values: &[T]) -> Result<Vec<f64>> {
    memory::collect(values.iter().map(|&value| value.into()))
}

fn history(plan: &Plan, field: fn(&Record) -> f64) -> Result<Vec<f64>> {
    memory::collect(plan.history.iter().map(field))
}

fn of_fits(plan: &mut Plan, field: fn(&Fit) -> f64) -> Result<Vec<f64>> {
    memory::collect(plan.labels()?.fits.iter().map(|fit| fit.as_ref().map_or(0.0, field)))
}

/// A row for each frame, with 0 for those that take no part.
fn where_active(plan: &Plan, mut values: Vec<f64>) -> Result<Vec<f64>> {
    if !values.is_empty() {
        let width = values.len() / plan.n_frames();
        values
            .chunks_mut(width)
            .zip(plan.taking_part()?)
            .filter(|(_, active)| !active)
            .for_each(|(row, _)| row.fill(0.0));
    }
    Ok(values)
}

#[rustfmt::skip]
pub const ARRAYS: &[ArraySpec] = {
    use Axis::{Background, Class, Frame, Iteration, Pixel, Ring, Stage, X, Y};
    use Holds::{Flags, Integers, Probabilities, Reals};
    &[
        fetched("classes", &[Class, X, Y], "classes", Reals, "The class images. Setting them skips seeding and annealing",
            |plan| plan.require_classes().and_then(|()| reals(plan.state.model.images.values()))).or_set(Plan::write_classes),
        fetched("class_weights", &[Class], "class/weight", Reals, "Each class's prior probability; scaled to add up to 1",
            |plan| reals(&plan.state.model.class_weights)).or_set(Plan::write_class_weights),
        fetched("frozen", &[Class], "class/frozen", Flags, "1 for a class whose image must not change",
            |plan| reals(&plan.state.model.frozen)).or_set(Plan::write_frozen),
        fetched("backgrounds", &[Background, Pixel], "backgrounds", Reals, "The background images, in photons for a weight of 1",
            |plan| reals(plan.state.model.backgrounds.values())).or_set(Plan::write_backgrounds),
        fetched("fluence", &[Frame], "frames/fluence", Reals, "Each frame's fluence",
            |plan| where_active(plan, memory::collect(plan.state.values.frames.iter().map(|frame| frame.fluence))?)).or_set(Plan::write_fluence),
        fetched("background_weights", &[Frame, Background], "frames/background_weights", Reals, "Each frame's weight for each background",
            |plan| where_active(plan, reals(plan.state.values.background_weights.values())?)).or_set(Plan::write_background_weights),
        fetched("excluded", &[Frame], "frames/excluded", Flags, "1 for a frame that must take no part",
            |plan| memory::collect(plan.state.values.frames.iter().map(|frame| frame.excluded.into()))).or_set(Plan::write_excluded),
        fetched("coverage", &[Class, X, Y], "coverage", Reals, "The exposure of each voxel by its class's frames; 0 tells the beamstop from darkness",
            |plan| reals(plan.evidence()?.coverage.values())),
        fetched("class_counts", &[Class], "class/count", Integers, "The frames assigned to each class", Plan::read_class_counts),
        fetched("class_soft_counts", &[Class], "class/soft_count", Reals, "Each class's probability, summed over frames",
            |plan| Ok(evidence::soft_counts(&*plan.labels()?))),
        fetched("ring_correlation", &[Class, Ring], "class/ring_correlation", Reals, "Between two half sets of a class's frames, on rings one voxel apart",
            |plan| reals(plan.evidence()?.ring_correlation.values())),
        fetched("class_resolution", &[Class], "class/resolution", Reals, "The greatest radius, in the unit of x and y, at which that correlation reaches 0.5",
            |plan| reals(&plan.evidence()?.resolution)),
        fetched("class_duplicate_of", &[Class], "class/duplicate_of", Integers, "A larger class that differs from this one only by noise and an angle, or -1",
            |plan| Ok(plan.evidence()?.duplicate_of.iter().map(|class| class.map_or(-1.0, |class| class as f64)).collect())),
        fetched("class_empty", &[Class], "class/empty", Flags, "1 for a class that holds under two frames",
            |plan| reals(&plan.evidence()?.empty)),
        fetched("occupancy", &[Frame, Class], "frames/occupancy", Probabilities, "Each class's probability for each frame",
            |plan| reals(plan.labels()?.occupancy.values())),
        fetched("photons", &[Frame], "frames/photons", Reals, "Each frame's photons on pixels that orient",
            |plan| reals(plan.photons()?)),
        fetched("frame_log_likelihood", &[Frame], "frames/log_likelihood", Reals, "Each frame's log-likelihood, without the log K! term",
            |plan| of_fits(plan, |fit| fit.log_likelihood)),
        fetched("frame_mutual_information", &[Frame], "frames/mutual_information", Reals, "How much each frame says about its state, in nats",
            |plan| of_fits(plan, |fit| fit.mutual_information.into())),
        fetched("misfit", &[Frame], "frames/misfit", Reals, "How much worse than by chance each frame fits its state, in standard deviations",
            |plan| reals(&plan.evidence()?.misfit)),
        fetched("outlier", &[Frame], "frames/outlier", Flags, "1 for a frame whose misfit stands far above the rest",
            |plan| reals(&plan.evidence()?.outlier)),
        fetched("history_log_likelihood", &[Iteration], "history/log_likelihood", Reals, "The sum over frames, as each iteration scored them",
            |plan| history(plan, |record| record.log_likelihood)),
        fetched("history_mutual_information", &[Iteration], "history/mutual_information", Reals, "The mean over frames",
            |plan| history(plan, |record| record.mutual_information)),
        fetched("history_model_change", &[Iteration], "history/model_change", Reals, "The rms change of the classes, over their rms value",
            |plan| history(plan, |record| record.model_change)),
        fetched("history_changed_share", &[Iteration], "history/changed_share", Reals, "The share of frames that changed class",
            |plan| history(plan, |record| record.changed_share)),
        fetched("history_beta", &[Iteration], "history/beta", Reals, "The mean over frames",
            |plan| history(plan, |record| record.beta)),
        fetched("history_moves", &[Iteration], "history/moves", Integers, "Classes replaced by a split and a merge",
            |plan| history(plan, |record| record.moves)),
        fetched("history_seconds", &[Iteration], "history/seconds", Reals, "Wall time",
            |plan| history(plan, |record| record.seconds)),
        fetched("stage_seconds", &[Stage], "", Reals, "Iterations' time in: expand, transform frames, score, normalise, accumulate, compress, all else",
            |plan| reals(&plan.timers.0)),
    ]
};

fn spec(name: &str) -> Result<&'static ArraySpec> {
    find("array", name, ARRAYS, |spec| spec.name)
}

impl Plan {
    /// The lengths of an array's axes.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        let length = |axis: &Axis| {
            Ok(match axis {
                Axis::Class => self.n_classes,
                Axis::X | Axis::Y => self.grid()?.size,
                Axis::Ring => evidence::n_rings(self.grid()?.size),
                Axis::Frame => self.n_frames(),
                Axis::Background => self.state.model.backgrounds.n_rows(),
                Axis::Pixel => self.n_pixels(),
                Axis::Iteration => self.history.len(),
                Axis::Stage => STAGES,
            })
        };
        spec(name)?.axes.iter().map(length).collect()
    }

    /// A copy of an array.
    pub fn array(&mut self, name: &str) -> Result<ArrayD<f64>> {
        let values = (spec(name)?.read)(self)?;
        ArrayD::from_shape_vec(self.shape(name)?, values)
            .map_err(|cause| error!(Internal, "{name}: {cause}"))
    }

    /// Sets an array from values that have its shape, or that are flat in row-major order.
    pub fn set_array(&mut self, name: &str, values: ArrayViewD<f64>) -> Result<()> {
        let spec = spec(name)?;
        ensure!(spec.settable, Argument, "{name} can be fetched but not set");
        ensure!(
            !spec.axes.contains(&Axis::Frame) || self.frames.is_some() || self.n_frames() > 0,
            State,
            "there are no frames yet: set them before {name}"
        );
        let mut shape = self.shape(name)?;
        if name == "backgrounds" {
            shape[0] = values.len().div_ceil(self.detector()?.n_pixels());
        }
        let length: usize = shape.iter().product();
        if values.shape() != shape && values.shape() != [length] {
            let side = (values.len() / self.n_classes).isqrt();
            if name == "classes" && side != shape[1] && self.n_classes * side * side == values.len()
            {
                return Err(error!(
                    Argument,
                    "the classes given are on a grid of {side} x {side} voxels, but the plan's is {}: see model_size and voxel_size",
                    self.grid()?
                ));
            }
            return Err(error!(
                Argument,
                "{name} has the shape {shape:?}, a length of {length}, but {:?} was given",
                values.shape()
            ));
        }
        // Backgrounds are checked against the mask.
        for (index, &value) in values.iter().enumerate().filter(|_| name != "backgrounds") {
            ensure!(
                spec.holds != Holds::Flags || value == 0.0 || value == 1.0,
                Argument,
                "{name}: element {index} is {value}, but must be 0 or 1"
            );
            ensure!(
                (0.0..=1e30).contains(&value),
                Argument,
                "{name}: element {index} is {value:e}, but must be finite, not negative, and at most 1e30"
            );
        }
        let values = memory::collect(values.iter().copied())?;
        if name == "classes" || spec.axes.contains(&Axis::Frame) {
            self.note_array(spec.name, &values)?;
        }
        (spec.write)(self, values)?;
        self.reopen();
        Ok(())
    }

    fn read_class_counts(&mut self) -> Result<Vec<f64>> {
        let mut counts = vec![0.0; self.n_classes];
        self.labels()?
            .fits
            .iter()
            .flatten()
            .for_each(|fit| counts[fit.state as usize % self.n_classes] += 1.0);
        Ok(counts)
    }

    fn write_classes(&mut self, values: Vec<f64>) -> Result<()> {
        let grid = self.grid()?;
        self.class_grid = Some(grid);
        self.state.model.images = Stack::from_values(self.n_classes, grid.n_voxels(), values);
        self.state.search.formed = true;
        // What was fitted to the old classes says nothing about these.
        for frame in &mut self.state.values.frames {
            frame.fluence_known &= frame.state.take().is_none();
        }
        Ok(())
    }

    fn write_class_weights(&mut self, values: Vec<f64>) -> Result<()> {
        let sum: f64 = values.iter().sum();
        ensure!(sum > 0.0, Argument, "class_weights are all 0");
        self.state.model.class_weights = values.iter().map(|weight| weight / sum).collect();
        Ok(())
    }

    fn write_frozen(&mut self, values: Vec<f64>) -> Result<()> {
        self.state.model.frozen = values.iter().map(|&flag| flag == 1.0).collect();
        Ok(())
    }

    fn write_backgrounds(&mut self, values: Vec<f64>) -> Result<()> {
        let shape = (values.len() / self.n_pixels(), self.n_pixels());
        self.set_backgrounds(
            ArrayView2::from_shape(shape, &values).map_err(|cause| error!(Internal, "{cause}"))?,
        )
    }

    fn write_fluence(&mut self, values: Vec<f64>) -> Result<()> {
        for (frame, fluence) in self.state.values.frames.iter_mut().zip(values) {
            (frame.fluence, frame.fluence_known) = (fluence, fluence > 0.0);
        }
        Ok(())
    }

    fn write_background_weights(&mut self, values: Vec<f64>) -> Result<()> {
        self.state.values.background_weights.values_mut().copy_from_slice(&values);
        let values = &mut self.state.values;
        for (frame, weights) in values.frames.iter_mut().zip(values.background_weights.rows()) {
            // A multiplicative step cannot move a 0, so such a frame is guessed afresh.
            frame.background_known = !weights.contains(&0.0);
        }
        Ok(())
    }

    fn write_excluded(&mut self, values: Vec<f64>) -> Result<()> {
        self.state
            .values
            .frames
            .iter_mut()
            .zip(values)
            .for_each(|(frame, flag)| frame.excluded = flag == 1.0);
        Ok(())
    }
}
