//! The little that the pipeline needs of CUDA or OpenCL.

use std::ptr::NonNull;
use std::sync::OnceLock;

use crate::error::{Result, ensure};

/// A device as it was found.
#[derive(Clone)]
pub struct Description {
    pub name: String,
    /// The driver and the compiler, with their versions.
    pub software: String,
    pub is_gpu: bool,
    pub memory: usize,
    pub largest_buffer: usize,
    pub largest_group: usize,
    /// For each group.
    pub shared_memory: usize,
    /// Multiprocessors, or a CPU's threads.
    pub compute_units: usize,
    /// The highest. 0 if the driver does not tell.
    pub clock_hz: f64,
    /// The float32 multiply-adds that a unit does in a cycle.
    pub lanes_per_unit: Option<usize>,
    /// The peak of its memory.
    pub bytes_per_second: Option<f64>,
    /// It shares the host's memory.
    pub is_integrated: bool,
    /// A long launch may be killed, for the sake of a display.
    pub has_watchdog: bool,
    /// Why it cannot be used.
    pub flaw: Option<String>,
}

impl Description {
    /// What it is, in a line for people.
    pub fn summary(&self) -> String {
        let kind = match (self.is_gpu, self.is_integrated) {
            (true, true) => "integrated GPU",
            (true, false) => "GPU",
            (false, _) => "no GPU",
        };
        let (units, gigahertz) = (self.compute_units, self.clock_hz / 1e9);
        let lanes = self.lanes_per_unit.map(|lanes| format!(" of {lanes} lanes"));
        let rate = self.bytes_per_second.map(|rate| format!(" at {:.0} GB/s", rate / 1e9));
        let [lanes, rate] = [lanes, rate].map(Option::unwrap_or_default);
        let watchdog = if self.has_watchdog { ", watchdog" } else { "" };
        let (name, gigabytes, software) = (&self.name, self.memory as f64 / 1e9, &self.software);
        format!(
            "{name} ({kind}, {units} units{lanes} at {gigahertz:.2} GHz, {gigabytes:.1} GB{rate}{watchdog}, {software})"
        )
    }
}

/// The float32 lanes of a multiprocessor of NVIDIA's, such as of 90 for sm_90. No driver tells them.
pub fn nvidia_lanes(architecture: usize) -> usize {
    match architecture {
        30..50 => 192,
        60 | 70..=80 => 64,
        _ => 128,
    }
}

/// Work within a stream is done in order.
#[derive(Clone, Copy)]
pub enum Stream {
    Compute,
    Copy,
}

pub struct Launch<'a, D: Device> {
    pub kernel: &'static str,
    pub n_groups: usize,
    pub group_size: usize,
    /// The first argument, a structure. The buffers follow it.
    pub sizes: &'a [u8],
    pub buffers: &'a [&'a D::Buffer],
}

/// Each handle releases what it stands for when it is dropped.
pub trait Device: Send + Sized + 'static {
    /// What makes the kernels' source this device's language.
    const PRELUDE: &'static str;
    type Buffer: Send;
    /// Keeps host memory that the device can copy while the host goes on.
    type Pin: Send;
    type Event: Send;
    type Program: Send;

    /// An error says why there is none. It is `Unsupported` if nothing is amiss but their absence.
    fn list() -> Result<Vec<Description>>;
    fn open(index: usize) -> Result<Self>;
    fn free_memory(&self) -> Result<usize>;

    /// Gives a binary for [`Self::load`].
    fn compile(&self, source: &str) -> Result<Vec<u8>>;
    fn load(&self, binary: &[u8]) -> Result<Self::Program>;

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer>;
    fn pin(&self, bytes: usize) -> Result<(Self::Pin, NonNull<u8>)>;

    /// Copies to the buffer from its byte `at` on.
    ///
    /// # Safety
    /// `from` must stay as it is until the stream has passed the copy.
    unsafe fn upload(
        &self,
        stream: Stream,
        from: &[u8],
        to: &Self::Buffer,
        at: usize,
    ) -> Result<()>;

    /// This and all below, up to [`Self::finish`], go to the compute stream.
    ///
    /// # Safety
    /// `to` must stay alive and untouched until the stream has passed the copy.
    unsafe fn download(&self, from: &Self::Buffer, to: &mut [u8]) -> Result<()>;

    fn clear(&self, buffer: &Self::Buffer, bytes: usize) -> Result<()>;
    fn launch(&self, program: &mut Self::Program, launch: Launch<Self>) -> Result<()>;

    fn record(&self) -> Result<Self::Event>;
    fn wait(&self, event: &Self::Event) -> Result<()>;
    fn finish(&self, stream: Stream) -> Result<()>;
}

/// The process that started a driver. The driver's threads and locks do not survive a fork.
pub struct Owner(OnceLock<u32>);

impl Owner {
    pub const fn none() -> Self {
        Self(OnceLock::new())
    }

    pub fn claim(&self) {
        self.0.get_or_init(std::process::id);
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.0.get().is_none_or(|&owner| owner == std::process::id()),
            Device,
            "the driver was started before this process forked, and cannot be used in the child"
        );
        Ok(())
    }
}
