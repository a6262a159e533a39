//! A plan as named values: what a result file holds, apart from the file.

use std::collections::BTreeMap;

use ndarray::ArrayD;

use super::memory;
use crate::error::{Result, error};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Int(i64),
    Real(f64),
    Text(String),
    Ints(ArrayD<i32>),
    Singles(ArrayD<f32>),
    Reals(ArrayD<f64>),
}

/// The type in which numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Int,
    Single,
    Real,
}

pub fn shaped<T>(shape: &[usize], values: Vec<T>) -> Result<ArrayD<T>> {
    ArrayD::from_shape_vec(shape, values).map_err(|cause| error!(Internal, "{cause}"))
}

impl Item {
    /// From values in row-major order. A shape without axes makes a scalar.
    pub fn new(
        element: Element,
        shape: &[usize],
        values: impl ExactSizeIterator<Item = f64>,
    ) -> Result<Self> {
        Ok(match (element, shape) {
            (Element::Int, []) => Self::Int(values.sum::<f64>() as i64),
            (_, []) => Self::Real(values.sum()),
            (Element::Int, _) => {
                Self::Ints(shaped(shape, memory::collect(values.map(|x| x as i32))?)?)
            }
            (Element::Single, _) => {
                Self::Singles(shaped(shape, memory::collect(values.map(|x| x as f32))?)?)
            }
            (Element::Real, _) => Self::Reals(shaped(shape, memory::collect(values)?)?),
        })
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Int(_) | Self::Real(_) | Self::Text(_) => &[],
            Self::Ints(array) => array.shape(),
            Self::Singles(array) => array.shape(),
            Self::Reals(array) => array.shape(),
        }
    }

    /// In row-major order. Text has none.
    pub fn numbers(&self) -> Box<dyn ExactSizeIterator<Item = f64> + '_> {
        match self {
            Self::Int(value) => Box::new(std::iter::once(*value as f64)),
            Self::Real(value) => Box::new(std::iter::once(*value)),
            Self::Text(_) => Box::new(std::iter::empty()),
            Self::Ints(array) => Box::new(array.iter().map(|&value| value.into())),
            Self::Singles(array) => Box::new(array.iter().map(|&value| value.into())),
            Self::Reals(array) => Box::new(array.iter().copied()),
        }
    }
}

/// Items by their path in the result file, such as `frames/class`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub items: BTreeMap<String, Item>,
}

macro_rules! accessor {
    ($name:ident, $variant:ident, $type:ty, $expected:literal) => {
        pub fn $name(&self, path: &str) -> Result<&$type> {
            match self.items.get(path) {
                Some(Item::$variant(value)) => Ok(value),
                Some(_) => Err(error!(File, "dataset {path} is not {}", $expected)),
                None => Err(error!(File, "dataset {path} is missing")),
            }
        }
    };
}

impl Snapshot {
    pub fn insert(&mut self, path: impl Into<String>, item: Item) {
        self.items.insert(path.into(), item);
    }

    accessor!(int, Int, i64, "an integer");
    accessor!(text, Text, String, "text");
    accessor!(ints, Ints, ArrayD<i32>, "an int32 array");
    accessor!(singles, Singles, ArrayD<f32>, "a float32 array");
    accessor!(reals, Reals, ArrayD<f64>, "a float64 array");
}
