//! The `emc2d` command as a user runs it. One binary, since each takes a while to link.
#![cfg(feature = "hdf5")]

mod automatic;
mod backgrounds;
mod bad_input;
mod beamline;
mod calibration;
mod checkpoints;
mod contested;
mod crystfel;
mod devices;
mod drivers;
mod formats;
mod geometry;
mod identity;
mod labels;
mod launched;
mod lengths;
mod loading;
mod masks;
mod memory;
mod model_error;
mod nexus;
mod outputs;
mod project;
mod released;
mod report;
mod running;
mod sample;
mod selecting;
mod sequels;
mod shapes;
mod sharing;
mod simulation;
mod storage;
mod support;
mod tutorial;
