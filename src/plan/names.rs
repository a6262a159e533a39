//! Looking a name up in a table.

pub use crate::names::{find, unknown};
