//! Checked values that every other layer shares.

pub mod cache;
pub mod detector;
pub mod frames;
pub mod geometry;
pub mod memory;
pub mod snapshot;
mod stack;

pub use detector::{Detector, Polarisation};
pub use frames::Frames;
pub use geometry::Geometry;
pub use stack::Stack;
