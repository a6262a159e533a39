//! What is left to read of a photon file, once its header has been.

use super::counts::{Counter, Picks, Visit};
use super::stack::Stack;
use crate::error::Result;

/// Passes the picked frames to a visitor, in order.
pub type Stream = Box<dyn Fn(Picks, &mut Counter, &mut Visit) -> Result<()>>;

pub enum Body {
    /// Photons that have been counted already.
    Counts(Stream),
    /// Values that may be a detector's readings.
    Values(Stream),
    /// The same in an HDF5 stack, whose axes may yet be taken another way.
    Dense(Stack),
}
