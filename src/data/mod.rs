//! Checked values that every other layer shares.

pub mod cache;
pub mod chunk;
pub mod detector;
pub mod frames;
pub mod geometry;
pub mod memory;
pub mod optics;
pub mod record;
pub mod snapshot;
pub mod stack;
pub mod states;
pub mod steadied;

pub use detector::{Detector, Polarisation};
pub use frames::Frames;
pub use geometry::Geometry;
pub use stack::Stack;
pub use states::{Pose, StateSpace};
