//! The harmonic engine. On a polar grid a rotation is a shift, so a frame meets every rotation of
//! every class in one matrix product for each angular harmonic, however many photons it has.
//!
//! Its scores are approximate: the grid blurs a little, and harmonics are cut off. A background
//! does not turn with the particle, so there the classes stand on a typical background, and each
//! photon counts for less where its own background is higher than that.

mod batch;
mod kept;
mod polar;
mod product;
mod rings;
mod rotations;
mod spectra;
mod sums;
#[cfg(test)]
mod tests;

pub use batch::{BATCH, Batch};
pub use kept::Kept;
pub use polar::Polar;
pub use rings::Layout;
pub use spectra::Spectra;
pub use sums::SpectralSums;
