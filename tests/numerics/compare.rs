//! Comparisons that no NaN passes.

use std::fmt::Debug;

use ndarray::{ArrayRef, Dimension, IntoDimension};

/// Each value must be within `tolerance` of the right one, relative to its size plus `floor`.
#[track_caller]
pub fn assert_close<D: Dimension>(
    found: &ArrayRef<f64, D>,
    right: &ArrayRef<f64, D>,
    (tolerance, floor): (f64, f64),
    what: impl Debug,
) {
    assert_eq!(found.shape(), right.shape(), "{what:?}");
    for ((index, found), right) in found.indexed_iter().zip(right) {
        assert!(
            (found - right).abs() <= tolerance * (right.abs() + floor),
            "{what:?}: at {:?}, found {found} for {right}",
            index.into_dimension()
        );
    }
}
