//! The CPU backend. Frames are scored by whoever is free, and each sum is made by its one owner or
//! from parts that the problem fixes, so any number of threads gives the same bits.

mod ceilings;
mod classic;
pub mod cost;
mod credits;
mod delegates;
mod direct;
mod harmonic;
mod sampler;
mod scorer;
mod scores;
mod simd;
mod tables;
mod weigher;

pub use scorer::Cpu;
pub use simd::SimdLevel;
