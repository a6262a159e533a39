//! A value in the type that it was stored in.

use super::h5::{Dataset, Kind};
use crate::data::memory;
use crate::error::Result;

/// Whole numbers stay whole, since a train's ID may have more digits than a float holds.
#[derive(Clone)]
pub enum Cell {
    Whole(i128),
    Single(f32),
    Real(f64),
    Text(String),
}

/// What `take` makes of each value of a dataset.
pub fn read_cells<T>(dataset: &Dataset, take: impl Fn(Cell) -> T) -> Result<Vec<T>> {
    let whole = |value: i128| take(Cell::Whole(value));
    match dataset.kind() {
        Kind::Text => memory::collect(dataset.texts()?.into_iter().map(Cell::Text).map(&take)),
        Kind::Float { bytes: ..=4 } => {
            memory::collect(dataset.read()?.into_iter().map(Cell::Single).map(&take))
        }
        Kind::Float { .. } => {
            memory::collect(dataset.read()?.into_iter().map(Cell::Real).map(&take))
        }
        Kind::Unsigned { .. } => {
            memory::collect(dataset.read::<u64>()?.into_iter().map(|value| whole(value.into())))
        }
        _ => memory::collect(dataset.read::<i64>()?.into_iter().map(|value| whole(value.into()))),
    }
}
