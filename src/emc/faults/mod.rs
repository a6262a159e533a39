//! Finding pixels that lie and frames that are spoilt, before any class can learn them.
//!
//! No model is used, only what diffraction cannot do: change within a pixel, or end at a straight
//! edge. Every sum over frames is of whole numbers, so that threads and ranks change no finding.

mod flashes;
mod lattice;
mod neighbours;
mod pixels;
mod search;

pub use search::{Findings, find};
