//! Rows of equal length in one allocation: class images, backgrounds, values for each frame.

use std::ops::{Index, IndexMut, Range};

use bytemuck::Zeroable;

use super::memory;
use crate::error::Result;

/// Unlike an `ndarray`, a row is always a plain slice, and every allocation can fail.
#[derive(Debug, Default, PartialEq)]
pub struct Stack<T = f64> {
    n_rows: usize,
    width: usize,
    values: Vec<T>,
}

impl<T: Copy + Zeroable + Send + Sync> Stack<T> {
    pub fn zeros(n_rows: usize, width: usize) -> Result<Self> {
        Ok(Self { n_rows, width, values: memory::zeros(n_rows.saturating_mul(width))? })
    }

    pub fn filled(n_rows: usize, width: usize, value: T) -> Result<Self> {
        Ok(Self { n_rows, width, values: memory::filled(n_rows.saturating_mul(width), value)? })
    }

    pub fn from_values(n_rows: usize, width: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len(), n_rows * width);
        Self { n_rows, width, values }
    }

    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self { values: memory::copy(&self.values)?, ..*self })
    }

    /// The chosen rows, in the order given.
    pub fn select(&self, rows: impl ExactSizeIterator<Item = usize>) -> Result<Self> {
        let mut chosen = Self::zeros(rows.len(), self.width)?;
        chosen.rows_mut().zip(rows).for_each(|(to, from)| to.copy_from_slice(&self[from]));
        Ok(chosen)
    }

    pub fn columns(&self, columns: Range<usize>) -> Result<Self> {
        let mut chosen = Self::zeros(self.n_rows, columns.len())?;
        for (to, from) in chosen.rows_mut().zip(self.rows()) {
            to.copy_from_slice(&from[columns.clone()]);
        }
        Ok(chosen)
    }

    pub fn append(&mut self, more: &Self) -> Result<()> {
        assert_eq!(self.width, more.width);
        memory::reserve(&mut self.values, more.values.len())?;
        self.values.extend_from_slice(&more.values);
        self.n_rows += more.n_rows;
        Ok(())
    }

    pub fn keep(&mut self, rows: Range<usize>) {
        memory::keep(&mut self.values, rows.start * self.width..rows.end * self.width);
        self.n_rows = rows.len();
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.n_rows).map(|row| &self[row])
    }

    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        let (mut rest, width) = (&mut self.values[..], self.width);
        (0..self.n_rows).map(move |_| rest.split_off_mut(..width).expect("whole rows"))
    }

    /// Gives a stack that has no rows yet so many, of zeros.
    pub fn or_zeros(&mut self, n_rows: usize, width: usize) -> Result<&mut Self> {
        if self.n_rows == 0 {
            *self = Self::zeros(n_rows, width)?;
        }
        Ok(self)
    }
}

impl Stack {
    /// `Σ weights[row] · self[row][column]`, such as a frame's background on a pixel.
    #[inline]
    pub fn weighted(&self, weights: &[f64], column: usize) -> f64 {
        weights.iter().enumerate().map(|(row, weight)| weight * self[row][column]).sum()
    }
}

/// `Σ a · b`
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sums += values`
pub fn add<T: Copy + Into<f64>>(sums: &mut [f64], values: &[T]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value.into());
}

/// `sums += factor · values`
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

impl<T> Index<usize> for Stack<T> {
    type Output = [T];

    #[inline]
    fn index(&self, row: usize) -> &[T] {
        &self.values[row * self.width..][..self.width]
    }
}

impl<T> IndexMut<usize> for Stack<T> {
    #[inline]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.width..][..self.width]
    }
}
