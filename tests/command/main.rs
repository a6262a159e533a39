//! The `emc2d` command as a user runs it. One binary, since each takes a while to link.
#![cfg(feature = "hdf5")]

mod bad_input;
mod checkpoints;
mod contested;
mod devices;
mod formats;
mod geometry;
mod launched;
mod loading;
mod outputs;
mod project;
mod released;
mod report;
mod running;
mod sample;
mod storage;
mod support;
