//! An HDF5 dataset as a series of images, whichever of its axes count them.

use std::ops::Range;

use super::h5::{Dataset, File, Number};
use super::home::last_name;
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

/// The names that `pattern` stands for, in their order. A `%` is any text within one name, so that
/// `/data/%/data` is a group for each frame and `/entry/data/data_%` a dataset for each block.
pub fn expand(file: &File, pattern: &str) -> Vec<String> {
    if !pattern.contains('%') || file.has(pattern) {
        return Vec::from_iter(file.has(pattern).then(|| pattern.to_owned()));
    }
    let mut paths = vec![String::new()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let children = |path: String| {
            let names = match part.split_once('%') {
                None => vec![part.to_owned()],
                Some((start, end)) => {
                    let mut names = file.members(&format!("{path}/"));
                    names.retain(|name| name.starts_with(start) && name.ends_with(end));
                    names
                }
            };
            names.into_iter().map(move |name| format!("{path}/{name}"))
        };
        paths = paths.into_iter().flat_map(children).filter(|path| file.has(path)).collect();
    }
    if last_name(pattern).contains('%') {
        paths.retain(|path| !file.is_group(path));
    }
    paths
}
