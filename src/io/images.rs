//! An array with a value for each pixel, or a stack of them, checked against the shape of a frame.

use std::path::Path;

use super::h5::Kind;
use super::home::Home;
use super::series::{Series, split};
use super::shapes::{AxisNames, FrameShape, long_axes};
use super::{npy, volume};
use crate::data::memory;
use crate::error::{Result, ensure};

enum Store {
    Hdf5(Series),
    Memory(Vec<f64>),
}

pub struct Images {
    pub count: usize,
    pub is_bool: bool,
    /// Whether an image is a plain list of pixels.
    pub is_flat: bool,
    pub n_pixels: usize,
    /// The stored lengths of the last two axes, if they are declared in the other order.
    swapped: Option<[usize; 2]>,
    store: Store,
}

impl Images {
    pub fn of_dataset(home: &Home, name: &str, frame: &FrameShape) -> Result<Self> {
        let dataset = home.file.dataset(name)?;
        let stored = dataset.shape();
        ensure!(dataset.kind().is_number(), File, "dataset {name} does not hold numbers");
        let names = AxisNames::of(&home.file, name, stored.len());
        let is_x_slow = names.as_ref().and_then(AxisNames::is_x_slow);
        let declared = names.filter(|_| is_x_slow.is_some()).map(|names| names.frame_axes());
        // An array of the frames' own shape has an image for each of them, on the same axes.
        let like_frames = home.stack.as_ref().filter(|stack| stack.shape == stored);
        let axes = declared.or(like_frames.map(|stack| stack.frame_axes.clone()));
        let axes = axes.filter(|axes| volume(&split(stored, axes).1) == frame.n_pixels());
        let mut shape = axes.as_ref().map_or(stored.to_vec(), |axes| split(stored, axes).1);
        let mut swapped = None;
        if let ([.., slow, fast], Some(true)) =
            (&mut shape[..], is_x_slow.map(|is_x_slow| is_x_slow != frame.is_x_slow))
        {
            swapped = Some([*slow, *fast]);
            std::mem::swap(slow, fast);
        }
        let leading = frame.leading_axes(&format!("dataset {name}"), &shape)?;
        let (is_bool, is_flat) = (dataset.kind() == Kind::Bool, shape.len() == leading + 1);
        let series = Series { dataset, axes: axes.unwrap_or_else(|| (0..leading).collect()) };
        let (count, n_pixels) = (series.len(), frame.n_pixels());
        Ok(Self { count, is_bool, is_flat, n_pixels, swapped, store: Store::Hdf5(series) })
    }

    pub fn of_npy(path: &Path, frame: &FrameShape) -> Result<Self> {
        let npy::Array { shape, is_bool, values } = npy::read(path)?;
        let leading = frame.leading_axes("its NumPy array", &shape)?;
        let is_flat = long_axes(&shape[leading..]).len() < 2;
        Ok(Self { is_bool, is_flat, ..Self::of_values(values, frame) })
    }

    /// `values` are whole images, with no shape to check.
    pub fn of_values(values: Vec<f64>, frame: &FrameShape) -> Self {
        let n_pixels = frame.n_pixels();
        let (count, store) = (values.len() / n_pixels, Store::Memory(values));
        Self { count, is_bool: false, is_flat: true, n_pixels, swapped: None, store }
    }

    pub fn read(&self, image: usize) -> Result<Vec<f64>> {
        let values = match &self.store {
            Store::Hdf5(series) => series.read(image..image + 1)?,
            Store::Memory(all) => memory::copy(&all[image * self.n_pixels..][..self.n_pixels])?,
        };
        let Some([n_rows, n_columns]) = self.swapped else { return Ok(values) };
        let module = n_rows * n_columns;
        let source = |i: usize| i - i % module + i % n_rows * n_columns + i % module / n_rows;
        memory::collect((0..values.len()).map(|i| values[source(i)]))
    }

    /// All the images, one after another.
    pub fn read_all(&self) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        memory::reserve(&mut values, self.count.saturating_mul(self.n_pixels))?;
        for image in 0..self.count {
            values.extend(self.read(image)?);
        }
        Ok(values)
    }
}
