//! A stand-in for NVIDIA's driver, libcuda.so.1. It checks how it is called, and interprets the
//! kernels' PTX on the CPU. It is a test aid: it says nothing of a GPU's machine code, of its
//! approximate functions, or of speed.
//!
//! It appends each call to the file `STAND_IN_LOG`, and a line that starts with FAULT for each
//! misuse. These variables set it up:
//!
//! | `STAND_IN_` | Is |
//! |---|---|
//! | `SM` | The architecture. NVRTC lacks the default, 91, and so delivers PTX for sm_90 |
//! | `IDLE` | 1 to run no kernel, so that every download gives zeros. Only then is CUBIN taken |
//! | `UNITS`, `KHZ`, `BUS_BITS`, `WATCHDOG`, `INTEGRATED` | What it says of itself, by default as an H100 does |
//! | `DRIVER`, `DEVICES` | The driver's version, and the number of devices |
//! | `FREE`, `MEMORY` | The bytes that it says are free, and those that really are |
//! | `FAIL` | `call n code`: that call fails with the code, from its nth time on |

// The exports have the driver's names.
#![allow(non_snake_case)]

mod buffers;
mod devices;
mod driver;
mod kernels;
mod order;
mod ptx;
mod streams;
