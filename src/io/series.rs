//! An HDF5 dataset as a series of images, whichever of its axes count them.

use std::ops::Range;

use super::h5::{Dataset, Number};
use super::volume;
use crate::data::memory;
use crate::error::Result;

pub struct Series {
    pub dataset: Dataset,
    /// The axes that count images, ascending. With none, the dataset is one image.
    pub axes: Vec<usize>,
}

/// The number of images, and the shape of one.
pub fn split(shape: &[usize], axes: &[usize]) -> (usize, Vec<usize>) {
    let lengths = |counts: bool| {
        let chosen = (0..shape.len()).filter(|axis| axes.contains(axis) == counts);
        Vec::from_iter(chosen.map(|axis| shape[axis]))
    };
    (volume(&lengths(true)), lengths(false))
}

impl Series {
    pub fn len(&self) -> usize {
        split(self.dataset.shape(), &self.axes).0
    }

    /// How many images are compressed together.
    pub fn chunk_length(&self) -> usize {
        self.axes.last().map_or(1, |&axis| self.dataset.chunk_length(axis))
    }

    /// Whole images, one after another.
    pub fn read<T: Number>(&self, mut images: Range<usize>) -> Result<Vec<T>> {
        let shape = self.dataset.shape();
        let last = match self.axes.last() {
            None => return self.dataset.read(),
            Some(0) => return self.dataset.rows(images),
            Some(&last) => last,
        };
        let mut values = Vec::new();
        while !images.is_empty() {
            let mut ranges = Vec::from_iter(shape.iter().map(|&length| 0..length));
            let mut rest = images.start;
            for &axis in self.axes.iter().rev() {
                ranges[axis] = rest % shape[axis]..rest % shape[axis] + 1;
                rest /= shape[axis];
            }
            // One read takes a run along the last counting axis, whose images come interleaved.
            let run = images.len().min(shape[last] - ranges[last].start);
            ranges[last].end += run - 1;
            let block = self.dataset.block::<T>(&ranges)?;
            memory::reserve(&mut values, block.len())?;
            for image in 0..run {
                let pieces = block.chunks(volume(&shape[last + 1..])).skip(image).step_by(run);
                pieces.for_each(|piece| values.extend_from_slice(piece));
            }
            images.start += run;
        }
        Ok(values)
    }
}
