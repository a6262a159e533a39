//! The GPU backend: one pipeline over CUDA and OpenCL. It is the direct engine.
//!
//! Nothing is added atomically, so one device and one memory limit always give the same bits.

mod buffers;
mod cache;
mod check;
mod choice;
mod classic;
mod cuda;
mod device;
mod kernels;
mod layout;
mod nvrtc;
mod opencl;
mod pass;
mod records;
mod runtime;
mod stream;
#[cfg(test)]
mod tests;
mod upload;

use buffers::{Name, Need};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
pub use choice::{Api, Opened, Request};
use device::Device;
use kernels::{CHAINS, COPY, MULTIPLY_ADD, PLACE, PREPARE, ROUNDS, SUM_OCCUPANCY};
use layout::Room;
use pass::Pass;
use runtime::Runtime;

use super::timers::best_rate;
use super::{Backend, Ceilings, ClassicOutcome, Outcome, Scene, Searches, Sums, Timers, Wanted};
use crate::data::{Stack, memory};
use crate::error::Result;

struct Gpu<D: Device> {
    runtime: Runtime<D>,
    room: Room,
    timers: Timers,
}

impl<D: Device> Gpu<D> {
    /// A `memory_limit` of 0 is none.
    fn new(runtime: Runtime<D>, sharers: usize, memory_limit: usize) -> Result<Self> {
        let free = runtime.device.free_memory()? / sharers;
        // The rest is for the driver, and for the host's own use of the device.
        let (device, work) = if memory_limit == 0 {
            (free / 5 * 3, usize::MAX)
        } else {
            (free / 10 * 9, memory_limit)
        };
        let room = Room { device, work, buffer: runtime.description.largest_buffer };
        Ok(Self { runtime, room, timers: Timers::default() })
    }

    /// Names the device in what goes wrong with it.
    fn run<T>(
        &mut self,
        scene: &Scene,
        classic: bool,
        work: impl FnOnce(&mut Pass<D>) -> Result<T>,
    ) -> Result<T> {
        let done = Pass::new(&mut self.runtime, &mut self.timers, self.room, scene, classic)
            .and_then(|mut pass| work(&mut pass));
        done.map_err(|cause| match cause.kind() {
            crate::ErrorKind::Cancelled => cause,
            _ => cause.at(&self.runtime.description.name),
        })
    }
}

impl<D: Device> Backend for Gpu<D> {
    fn pass(&mut self, scene: &Scene, wanted: Wanted) -> Result<Outcome> {
        let n_shots = scene.shots.len();
        let mut fits: Vec<records::Fit> = memory::zeros(n_shots)?;
        let mut occupancy =
            Stack::zeros(if wanted.occupancy { n_shots } else { 0 }, scene.n_classes())?;
        let mut background_photons = Stack::zeros(n_shots, scene.n_backgrounds())?;
        self.run(scene, false, |pass| {
            pass.begin_sums(wanted.class_sums)?;
            let credited =
                if wanted.background_photons { background_photons.values_mut() } else { &mut [] };
            let outputs = &mut [
                (Name::Fits, cast_slice_mut(&mut fits)),
                (Name::Occupancy, cast_slice_mut(occupancy.values_mut())),
                (Name::BackgroundPhotons, cast_slice_mut(credited)),
            ];
            pass.stream(&[], outputs, |pass| {
                pass.weigh()?;
                pass.sum_rows(SUM_OCCUPANCY, pass.sizes.n_classes, false)?;
                if wanted.shares_out_photons() { pass.accumulate(wanted) } else { Ok(()) }
            })?;
            Ok(Outcome {
                fits: pass.checked_fits(&fits)?,
                occupancy,
                background_photons,
                halves: pass.halves(wanted)?,
            })
        })
    }

    fn merge(&mut self, scene: &Scene, states: &[u32]) -> Result<[Sums; 2]> {
        let wanted = Wanted { class_sums: true, ..Wanted::default() };
        let mut halves = self.run(scene, false, |pass| {
            pass.begin_sums(true)?;
            pass.stream(&[(Name::Given, cast_slice(states))], &mut [], |pass| {
                pass.prepare(PREPARE)?;
                pass.for_shots(PLACE)?;
                pass.accumulate(wanted)
            })?;
            pass.halves(wanted)
        })?;
        for (shot, &state) in states.iter().enumerate() {
            halves[usize::from(shot >= scene.half)].class_frames
                [state as usize % scene.n_classes()] += 1.0;
        }
        Ok(halves)
    }

    fn log_likelihoods(&mut self, scene: &Scene) -> Result<Stack> {
        let mut rows = Stack::zeros(scene.shots.len(), scene.n_states())?;
        self.run(scene, false, |pass| {
            pass.stream(&[], &mut [], |pass| {
                pass.score()?;
                let (shots, pitch) = (pass.chunk.shots.clone(), pass.layout.pitch);
                let scores: Vec<f32> = pass.runtime.read(Name::Scores, shots.len() * pitch)?;
                let offsets: Vec<f64> = pass.runtime.read(Name::Offsets, shots.len())?;
                for ((shot, scores), offset) in shots.zip(scores.chunks(pitch)).zip(offsets) {
                    rows[shot]
                        .iter_mut()
                        .zip(scores)
                        .for_each(|(slot, &score)| *slot = offset + f64::from(score));
                }
                Ok(())
            })
        })?;
        Ok(rows)
    }

    fn classic(&mut self, scene: &Scene, searches: Searches) -> Result<ClassicOutcome> {
        self.run(scene, true, |pass| pass.classic(searches))
    }

    fn forget_frames(&mut self) {
        self.runtime.buffers.has_frames = false;
    }

    fn ceilings(&mut self) -> Result<Ceilings> {
        let runtime = &mut self.runtime;
        // Each work item moves four floats.
        let (group, group_bytes) = (runtime.tiling.group, 16 * runtime.tiling.group);
        let n_groups = (self.room.device / 2).min(self.room.buffer).min(1 << 29) / group_bytes;
        let needs = [Name::Table, Name::Sums].map(|name| Need {
            name,
            bytes: n_groups * group_bytes,
            exchanged: false,
        });
        runtime.buffers.provide(&runtime.device, &needs, 0)?;
        runtime.clear(Name::Table)?;
        let n_busy = n_groups.div_ceil(if runtime.description.is_gpu { 1 } else { 256 });
        let mut rate = |kernel, n_groups: usize| {
            let launch =
                || runtime.launch(kernel, n_groups, records::Sizes::zeroed()).and(runtime.finish());
            best_rate(launch).map(|rate| rate * n_groups as f64)
        };
        Ok(Ceilings {
            multiply_adds: rate(MULTIPLY_ADD, n_busy)? * (group * 4 * CHAINS * ROUNDS) as f64,
            bytes: rate(COPY, n_groups)? * (2 * group_bytes) as f64,
        })
    }

    fn take_timers(&mut self) -> Timers {
        std::mem::take(&mut self.timers)
    }
}
