//! A plan as named values: what a result file holds, apart from the file.

use std::collections::BTreeMap;

use ndarray::ArrayD;

use crate::error::{Error, Result, error};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Int(i64),
    Real(f64),
    Text(String),
    Ints(ArrayD<i32>),
    Singles(ArrayD<f32>),
    Reals(ArrayD<f64>),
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
                found => Err(unusable(path, found, $expected)),
            }
        }
    };
}

impl Snapshot {
    pub fn insert(&mut self, path: impl Into<String>, item: Item) {
        self.items.insert(path.into(), item);
    }

    accessor!(int, Int, i64, "an integer");
    accessor!(real, Real, f64, "a real number");
    accessor!(text, Text, String, "text");
    accessor!(ints, Ints, ArrayD<i32>, "an int32 array");
    accessor!(singles, Singles, ArrayD<f32>, "a float32 array");
    accessor!(reals, Reals, ArrayD<f64>, "a float64 array");
}

fn unusable(path: &str, found: Option<&Item>, expected: &str) -> Error {
    match found {
        None => error!(File, "dataset {path} is missing"),
        Some(_) => error!(File, "dataset {path} is not {expected}"),
    }
}
