//! The direct engine: a product of sparse photons and a dense table of tomograms. A task makes the
//! table of one tile of states, a block of pixels at a time, and takes the whole batch past it.

mod accumulate;
mod ahead;
mod bundles;
mod engine;
mod held;
mod kernels;
mod photons;
mod spares;
mod table;

pub use engine::Direct;
pub use table::DirectTables;
