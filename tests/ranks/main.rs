//! Several ranks through the sum callback, with a thread for each.

mod agreement;
mod calibration;
mod failures;
#[cfg(feature = "hdf5")]
mod files;
#[allow(dead_code)]
#[path = "../recovery/mishaps.rs"]
mod mishaps;
#[allow(dead_code)]
#[path = "../recovery/mixture.rs"]
mod mixture;
mod team;
