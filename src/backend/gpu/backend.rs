//! An open device as a backend.

use super::buffers::{Buffers, Pool};
use super::device::Device;
use super::kernels::{CHAINS, ROUNDS};
use super::pipeline::Pipeline;
use super::records::Sizes;
use super::room::Room;
use super::runtime::Runtime;
use super::slots::{MERGED, TABLE};
use crate::backend::monitor::best_rate;
use crate::backend::{Backend, Ceilings, Model, Scorer};
use crate::error::Result;

pub struct Gpu<D: Device> {
    runtime: Runtime<D>,
    room: Room,
}

impl<D: Device> Gpu<D> {
    /// A `memory_limit` of 0 is none.
    pub fn new(runtime: Runtime<D>, sharers: usize, memory_limit: usize) -> Result<Self> {
        let free = runtime.device.free_memory()? / sharers;
        // The rest is for the driver, and for the host's own use of the device.
        let (device, work) = match memory_limit {
            0 => (Room::usual_share(free), usize::MAX),
            _ => (free / 10 * 9, memory_limit),
        };
        let room = Room { device, work, buffer: runtime.description.largest_buffer };
        Ok(Self { runtime, room })
    }
}

impl<D: Device> Backend for Gpu<D> {
    fn set_model<'a>(&'a mut self, model: &'a Model<'a>) -> Result<Box<dyn Scorer<'a> + 'a>> {
        Ok(Box::new(Pipeline::new(&mut self.runtime, self.room, model)?))
    }

    fn ceilings(&mut self) -> Result<Ceilings> {
        let runtime = &mut self.runtime;
        // Each work item takes four floats.
        let (floats, bytes) = (4 * runtime.tiling.group, 16 * runtime.tiling.group);
        let n_groups = (self.room.device / 2).min(self.room.buffer).min(1 << 29) / bytes;
        runtime.buffers = Buffers::none();
        runtime.provide(Pool::Work, &[TABLE, MERGED].map(|x| x.need(n_groups * floats)), 0)?;
        runtime.clear(TABLE, n_groups * floats)?;
        let n_busy = n_groups.div_ceil(if runtime.description.is_gpu { 1 } else { 256 });
        let mut rate = |kernel, n_groups: usize| {
            let launch =
                || runtime.launch(kernel, n_groups, Sizes::default()).and(runtime.finish());
            best_rate(launch).map(|rate| rate * n_groups as f64)
        };
        Ok(Ceilings {
            multiply_adds: rate("multiply_add", n_busy)? * (floats * CHAINS * ROUNDS) as f64,
            bytes: rate("copy", n_groups)? * (2 * bytes) as f64,
        })
    }
}
