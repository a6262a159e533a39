//! The GPU backend: one pipeline over CUDA and OpenCL. It is the direct engine.
//!
//! Nothing is added atomically, so one device and one memory limit always give the same bits.

mod backend;
mod buffers;
mod cache;
mod check;
mod choice;
mod cuda;
mod device;
mod feed;
mod kernels;
mod opencl;
mod pipeline;
mod records;
mod room;
mod runtime;
mod scorer;
mod slots;
#[cfg(test)]
mod tests;
mod upload;

pub use choice::{Api, Opened, Request};
