//! Sorts sparse X-ray photon frames into classes by 2D EMC (expand, maximise, compress).
//!
//! Make a [`Plan`], give it a [`Detector`] and [`Frames`], iterate, and fetch. Options, facts and
//! arrays go by the names in `docs/reference.md`.
//!
//! ```
//! use emc2d::{Detector, Frames, Plan};
//! use ndarray::Array2;
//!
//! let x: Vec<f64> = (0..81).map(|i| f64::from(i / 9 - 4)).collect();
//! let y: Vec<f64> = (0..81).map(|i| f64::from(i % 9 - 4)).collect();
//! // Odd frames are bright near the beam, and even ones far from it.
//! let counts = Array2::from_shape_fn((40, 81), |(frame, i)| {
//!     3 * u8::from((x[i].hypot(y[i]) < 3.0) == (frame % 2 == 1))
//! });
//!
//! let mut plan = Plan::new(2, 12)?;
//! plan.set_detector(Detector::new(&x, &y, None, None)?)?;
//! plan.set_frames(Frames::from_dense(counts.view())?)?;
//! plan.converge(100)?;
//! let classes = plan.assignments()?.classes;
//! assert!(classes[0] == classes[2] && classes[0] != classes[1]);
//! # Ok::<(), emc2d::Error>(())
//! ```

// Much of the reading and writing serves only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod backend;
mod capi;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod data;
mod emc;
mod error;
/// cbindgen:ignore
mod host;
mod io;
mod names;
/// cbindgen:ignore
mod options;
mod parallel;
mod plan;
#[cfg(feature = "cli")]
mod range;
/// cbindgen:ignore
#[cfg(feature = "cli")]
mod simulate;

pub use data::{Detector, Frames, Polarisation};
pub use error::{Error, ErrorKind, Result};
pub use options::Value;
pub use plan::{Assignments, Plan, Posterior};
