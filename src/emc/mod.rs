//! The algorithm, written once above the backends.

mod auto;
mod bands;
mod blanks;
mod classes;
mod classic;
mod context;
mod dimmest;
pub mod evidence;
mod exposure;
pub mod faults;
mod iteration;
mod lanes;
mod likeness;
mod line_search;
mod misfit;
mod moves;
mod passes;
mod prior;
mod progress;
mod pruning;
mod random;
pub mod results;
mod sample;
mod search;
mod sectors;
mod shots;
mod solution;
pub mod speckle;
mod start;
mod tables;
mod tomograms;

pub use context::{Context, Engine};
pub use iteration::{Record, iterate};
pub use progress::Progress;
pub use solution::{FrameValues, Solution};
pub use tables::GeometryTables;
