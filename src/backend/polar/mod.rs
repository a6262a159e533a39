//! The harmonic engine, as far as it is the same on every backend: its grid, and the classes' side.
//!
//! On a polar grid a rotation is a shift. With `F[m, ring] = Σ K exp(i m φ)` for a frame, and `L`
//! the conjugate spectrum of a class's logarithm, the class turned by θ scores
//!
//! ```text
//! Re Σ_m exp(i m θ) Σ_ring F[m, ring] · L[m, ring]
//! ```
//!
//! So a frame meets every rotation of every class in one matrix product for each harmonic `m`,
//! however many photons it has. The scores are approximate: the grid blurs a little, and harmonics
//! are cut off.

mod grid;
pub mod lift;
mod rings;
mod rotations;
pub mod shortlist;
mod spectra;
mod transform;

pub use grid::{Polar, PolarPixel, Spectrum};
pub use rings::{Rings, Stencil};
pub use rotations::Rotations;
pub use spectra::Spectra;
pub use transform::Samples;
