//! How the fields of a plan become the numbers of an array, and back.

use std::sync::Arc;

use bytemuck::Zeroable;

use crate::data::snapshot::Item;
use crate::data::{Stack, memory};
use crate::error::Result;

/// A value that an array holds as one number.
pub trait Number: Copy {
    fn real(self) -> f64;
    fn from_real(real: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ty),+) => {$(
        impl Number for $type {
            fn real(self) -> f64 {
                self as f64
            }

            fn from_real(real: f64) -> Self {
                real as Self
            }
        }
    )+};
}
numbers!(f64, f32, u8, u32, i32, usize);

impl Number for bool {
    fn real(self) -> f64 {
        self.into()
    }

    fn from_real(real: f64) -> Self {
        real != 0.0
    }
}

/// An index, with -1 for none.
impl<T: Number> Number for Option<T> {
    fn real(self) -> f64 {
        self.map_or(-1.0, T::real)
    }

    fn from_real(real: f64) -> Self {
        (real >= 0.0).then(|| T::from_real(real))
    }
}

/// A value that is a whole array, or a scalar.
pub trait Field: Sized {
    fn numbers(&self) -> impl ExactSizeIterator<Item = impl Number>;
    /// The item's shape has been checked.
    fn from_item(item: &Item) -> Result<Self>;
}

impl<T: Number> Field for T {
    fn numbers(&self) -> impl ExactSizeIterator<Item = impl Number> {
        std::iter::once(*self)
    }

    fn from_item(item: &Item) -> Result<Self> {
        Ok(T::from_real(item.numbers().next().unwrap_or(0.0)))
    }
}

impl<T: Number> Field for Vec<T> {
    fn numbers(&self) -> impl ExactSizeIterator<Item = impl Number> {
        self.iter().copied()
    }

    fn from_item(item: &Item) -> Result<Self> {
        memory::collect(item.numbers().map(T::from_real))
    }
}

impl<T: Number + Zeroable + Send + Sync> Field for Stack<T> {
    fn numbers(&self) -> impl ExactSizeIterator<Item = impl Number> {
        self.values().iter().copied()
    }

    fn from_item(item: &Item) -> Result<Self> {
        let shape = item.shape();
        Ok(Self::from_values(shape[0], shape[1..].iter().product(), Vec::from_item(item)?))
    }
}

impl Field for Arc<Stack> {
    fn numbers(&self) -> impl ExactSizeIterator<Item = impl Number> {
        Stack::numbers(self)
    }

    fn from_item(item: &Item) -> Result<Self> {
        Stack::from_item(item).map(Arc::new)
    }
}
