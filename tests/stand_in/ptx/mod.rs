//! An interpreter for as much of PTX as NVRTC makes of the kernels. Anything else is an error when
//! the module is loaded.
//!
//! It checks each address for bounds and alignment, and that a whole group meets at each barrier.
//! The approximate instructions, such as `lg2.approx`, are exact here.

mod floats;
mod integers;
mod kernel;
mod memory;
mod module;
mod statement;
#[cfg(test)]
mod tests;
mod warp;

pub use kernel::Kernel;
pub use memory::{Heap, UNWRITTEN};
pub use module::parse;
