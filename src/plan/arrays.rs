//! Fetching and setting the schema's arrays by name.

use ndarray::{ArrayD, ArrayViewD};

use super::dataset::{Axis, Dataset, Holds, Reader};
use super::parts::Plan;
use super::schema::arrays;
use crate::data::memory;
use crate::data::snapshot::{Element, Item};
use crate::error::{Result, ensure, error};
use crate::names::unknown;

fn find(name: &str) -> Result<&'static Dataset> {
    let found = arrays().find(|array| array.name == name);
    found.ok_or_else(|| unknown("array", name, arrays().map(|array| array.name)))
}

impl Plan {
    /// The lengths of an array's axes.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        find(name)?.shape(self)
    }

    /// A copy of an array.
    pub fn array(&mut self, name: &str) -> Result<ArrayD<f64>> {
        let dataset = find(name)?;
        self.warn_of_verdict(name)?;
        let reader = Reader { plan: self, dataset, element: Element::Real, joint: None };
        match (dataset.place.read)(&reader)? {
            Some(Item::Reals(values)) => Ok(values),
            _ => Err(error!(Internal, "{name} is no array of reals")),
        }
    }

    pub(super) fn require_count(&self, name: &str) -> Result<()> {
        ensure!(
            self.n_classes() > 0,
            State,
            "{name} cannot be set while the number of classes is still to be chosen: create the plan with that number"
        );
        Ok(())
    }

    /// Sets an array from values that have its shape, or that are flat in row-major order.
    pub fn set_array(&mut self, name: &str, values: ArrayViewD<f64>) -> Result<()> {
        let dataset = find(name)?;
        let setter =
            dataset.setter.ok_or_else(|| error!(Argument, "{name} can be fetched but not set"))?;
        let is_ready =
            !dataset.axes.contains(&Axis::Frame) || self.frames().is_ok() || self.n_frames() > 0;
        ensure!(is_ready, State, "there are no frames yet: set them before {name}");
        if dataset.axes.contains(&Axis::Class) {
            self.require_count(name)?;
        }
        let mut shape = dataset.shape(self)?;
        // Backgrounds may come in any number, and their setter checks them against the mask.
        let are_backgrounds = dataset.axes == [Axis::Background, Axis::Pixel];
        if are_backgrounds {
            shape[0] = values.len().div_ceil(self.detector()?.n_pixels());
        }
        let (length, given) = (shape.iter().product::<usize>(), values.shape());
        let side = (values.len() / self.n_classes().max(1)).isqrt();
        ensure!(
            !dataset.axes.contains(&Axis::X)
                || side == shape[1]
                || self.n_classes() * side * side != values.len(),
            Argument,
            "the {name} given are on a grid of {side} x {side} voxels, but the plan's is {}: see model_size and voxel_size",
            self.grid()?
        );
        ensure!(
            given == shape || given == [length],
            Argument,
            "{name} has the shape {shape:?}, a length of {length}, but {given:?} was given"
        );
        for (index, &value) in values.iter().enumerate().filter(|_| !are_backgrounds) {
            let is_valid = dataset.holds != Holds::Flags || value == 0.0 || value == 1.0;
            ensure!(is_valid, Argument, "{name}: element {index} is {value}, but must be 0 or 1");
            ensure!(
                (0.0..=1e30).contains(&value),
                Argument,
                "{name}: element {index} is {value:e}, but must be finite, not negative, and at most 1e30"
            );
        }
        setter(self, memory::collect(values.iter().copied())?)
    }
}
