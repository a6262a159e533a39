//! The frames' side of the [harmonic engine](crate::backend::polar), on the CPU.

mod bands;
mod cache;
mod engine;
mod kernels;
mod layer;
mod product;
#[cfg(test)]
mod tests;

pub use engine::{Harmonic, HarmonicBuffers};
