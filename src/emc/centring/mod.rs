//! Where the beam is: for all frames together, and for each one.
//!
//! Both fits are Newton steps on the likelihood, with each frame in its last pose. They come
//! between iterations, since each changes the geometry that an iteration sees.

mod centre;
mod pull;
mod round;
mod shifts;

pub use centre::{by_classes, by_rings, has_rings, lacks_hits, rings_agree};
pub use shifts::{fit_shifts, start_shifts};
