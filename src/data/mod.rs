//! Checked values that every other layer shares.

pub mod detector;
pub mod frames;
pub mod memory;
pub mod snapshot;

pub use detector::{Detector, Polarisation};
pub use frames::Frames;
