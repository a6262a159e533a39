//! Frames against a model that stays as it is, fast enough for small batches.

mod fitting;
mod prepared;
mod sharing;

pub use fitting::{fit, results};
pub use prepared::Prepared;
