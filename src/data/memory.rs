//! Allocation that fails with an error, where the standard kind would abort the host.

use bytemuck::Zeroable;
use ndarray::{Array, Dimension, IntoDimension};

use crate::error::{Error, Result, error};

fn exhausted<T>(length: usize) -> Error {
    let megabytes = length as f64 * size_of::<T>() as f64 / 1e6;
    error!(Memory, "out of memory: could not allocate {megabytes:.1} MB")
}

pub fn zeros<T: Zeroable>(length: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(length).map_err(|()| exhausted::<T>(length))
}

pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let grown = values.try_reserve(more).or_else(|_| values.try_reserve_exact(more));
    grown.map_err(|_| exhausted::<T>(values.len().saturating_add(more)))
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, items.len())?;
    values.extend(items);
    Ok(values)
}

/// Drops all but a range of the values, and gives their room back.
pub fn keep<T>(values: &mut Vec<T>, range: std::ops::Range<usize>) {
    values.truncate(range.end);
    values.drain(..range.start);
    values.shrink_to_fit();
}

pub fn copy<T: Clone>(values: &[T]) -> Result<Vec<T>> {
    collect(values.iter().cloned())
}

pub fn filled<T: Clone>(length: usize, value: T) -> Result<Vec<T>> {
    collect(std::iter::repeat_n(value, length))
}

pub fn zero_array<T: Zeroable, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let values = zeros(shape.size_checked().unwrap_or(usize::MAX))?;
    Array::from_shape_vec(shape, values).map_err(|cause| error!(Memory, "{cause}"))
}
