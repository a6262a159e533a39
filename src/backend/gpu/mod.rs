//! The GPU backend: one pipeline over CUDA and OpenCL, with both engines.
//!
//! Only whole numbers are added atomically, so one device and one memory limit always give the same bits.

mod auto;
mod backend;
mod buffers;
mod cache;
mod check;
mod choice;
mod cuda;
mod device;
mod direct;
mod feed;
mod harmonic;
mod kernels;
mod layout;
mod opencl;
mod pipeline;
mod records;
mod room;
mod runtime;
mod scheme;
mod scorer;
mod slots;
mod speed;
#[cfg(test)]
mod tests;
mod upload;

pub use auto::{Auto, NO_GPU, Workload};
pub use choice::{Api, Opened, Request};
