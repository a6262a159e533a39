//! Sorts sparse X-ray photon frames into classes by 2D EMC (expand, maximise, compress).

mod backend;
mod capi;
#[doc(hidden)]
pub mod cli;
mod data;
mod emc;
mod error;
mod io;
mod plan;
mod simulate;

pub use data::{Detector, Frames, Polarisation};
pub use error::{Error, ErrorKind, Result};
pub use plan::{Assignments, Plan, Posterior, Value};
