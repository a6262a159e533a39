//! Sorts sparse X-ray photon frames into classes by 2D EMC (expand, maximise, compress).

mod data;
mod error;

pub use data::{Detector, Frames, Polarisation};
pub use error::{Error, ErrorKind, Result};
