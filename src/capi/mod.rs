//! The C interface. It converts arguments and errors, and does nothing else.
//!
//! An export's doc comment is its contract in `include/emc2d.h`. Every export is `unsafe` for the
//! same reason: it trusts that a pointer which is not NULL is what that contract says it is.

// The header lists the calls in the order of these modules, which is the order of use.
mod life_cycle;

mod inputs;

mod running;

mod results;

mod named;

mod files;

mod ranks;

mod arguments;
/// cbindgen:ignore
mod f77;
mod guard;
mod handle;
mod tables;
