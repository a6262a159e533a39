//! Brings frames to the device. If there is room they all stay there. If not, the next batch's
//! travel while the kernels work on this one.

use super::buffers::Pool;
use super::device::Device;
use super::records::ShotHeader;
use super::room::{Capacity, Room};
use super::runtime::Runtime;
use super::scheme::Scheme;
use super::slots::{LIT_PIXELS, NEXT_LIT_PIXELS, SHOTS, WEIGHTS};
use crate::backend::{Batch, Model, Shot};
use crate::data::cache::Stamp;
use crate::data::chunk::{Lit, LitPixels};
use crate::data::frames::CHUNK;
use crate::data::{Frames, Stack, memory};
use crate::error::Result;
use crate::parallel;

#[derive(Default)]
pub struct Feed<'a> {
    /// The frames that it has made room for.
    pub frames: Option<Stamp>,
    pub capacity: Capacity,
    /// Of the batch that is loaded.
    pub headers: Vec<ShotHeader>,
    weights: Stack,
    /// Frames that travel have two buffers. These are the shots in the one in use, and in the other.
    current: &'a [Shot],
    sent: &'a [Shot],
    upcoming: Option<Batch<'a>>,
}

fn decode<'a>(frames: impl Iterator<Item = LitPixels<'a>>, mut all: &mut [Lit]) -> Result<()> {
    let parts = frames.map(|frame| (all.split_off_mut(..frame.len()).expect("its room"), frame));
    parallel::each(parts, |(part, frame)| {
        part.iter_mut().zip(frame).for_each(|(slot, lit)| *slot = lit);
        Ok(())
    })
}

fn upload_all<D: Device>(runtime: &mut Runtime<D>, model: &Model, frames: &Frames) -> Result<()> {
    let n_frames = frames.n_frames();
    let mut starts: Vec<usize> = memory::zeros(n_frames + 1)?;
    frames.iter().enumerate().for_each(|(d, lit)| starts[d + 1] = starts[d] + lit.len());
    for first in (0..n_frames).step_by(CHUNK) {
        model.monitor.check()?;
        let end = n_frames.min(first + CHUNK);
        let chunk = (first..end).map(|frame| frames.frame(frame));
        runtime.send(LIT_PIXELS, starts[first]..starts[end], |all| decode(chunk, all))?;
    }
    runtime.frame_starts = starts;
    Ok(())
}

impl<'a> Feed<'a> {
    /// Makes room for the work on these frames. The device must be idle.
    pub fn new<D: Device>(
        runtime: &mut Runtime<D>,
        model: &Model,
        scheme: &Scheme,
        frames: &Frames,
        room: Room,
    ) -> Result<Self> {
        // Staging pays when a group reads each value more than about once.
        let reads = frames.n_entries() * runtime.tiling.shots(true);
        runtime.variant.staged = reads >= frames.n_frames() * frames.n_pixels();
        let (capacity, needs) = Capacity::plan(model, scheme, frames, runtime.tiling, room);
        runtime.provide(Pool::Work, &needs, room.work)?;
        if capacity.resident {
            runtime.keep(LIT_PIXELS, frames.stamp(), |to| upload_all(to, model, frames))?;
        }
        Ok(Self { frames: Some(frames.stamp()), capacity, ..Self::default() })
    }

    /// The host's part of [`Self::load`], which may be done while kernels run.
    pub fn describe<D: Device>(
        &mut self,
        runtime: &Runtime<D>,
        model: &Model,
        shots: Batch<'a>,
    ) -> Result<()> {
        let (batch, resident) = (self.capacity.first_batch(shots), self.capacity.resident);
        self.upcoming = (!resident).then_some(batch);
        self.headers = memory::zeros(batch.shots.len())?;
        let mut weights = Stack::zeros(batch.shots.len(), 1 + model.n_backgrounds())?;
        let mut n_terms = 0;
        for (d, shot) in batch.shots.iter().enumerate() {
            self.headers[d] = ShotHeader {
                first_lit: if resident { runtime.frame_starts[shot.frame] } else { n_terms } as u64,
                first_term: n_terms as u32,
                n_lit: batch.lit(shot).len() as u32,
                photons: shot.photons,
                beta: shot.beta,
                weight: shot.weight,
                expected: model.expected_photons(&batch, shot, model.mean_total),
            };
            n_terms += batch.lit(shot).len();
            weights[d][0] = shot.signal;
            weights[d][1..].copy_from_slice(batch.weights(shot));
        }
        self.weights = weights;
        Ok(())
    }

    /// Puts the batch that was described on the device, which must be idle.
    pub fn load<D: Device>(&mut self, runtime: &mut Runtime<D>, shots: Batch<'a>) -> Result<()> {
        if !self.capacity.resident {
            self.send_upcoming(runtime)?;
            runtime.buffers.swap(LIT_PIXELS, NEXT_LIT_PIXELS);
            std::mem::swap(&mut self.current, &mut self.sent);
            let rest = shots.part(self.headers.len()..shots.shots.len());
            self.upcoming = (!rest.shots.is_empty()).then(|| self.capacity.first_batch(rest));
        }
        self.write(runtime)
    }

    /// Leaves only the shots at these places in the batch.
    pub fn narrow<D: Device>(&mut self, runtime: &Runtime<D>, places: &[usize]) -> Result<()> {
        self.headers = memory::collect(places.iter().map(|&place| self.headers[place]))?;
        self.weights = self.weights.select(places.iter().copied())?;
        self.write(runtime)
    }

    fn write<D: Device>(&self, runtime: &Runtime<D>) -> Result<()> {
        runtime.write(SHOTS, &self.headers)?;
        runtime.write(WEIGHTS, self.weights.values())?;
        runtime.finish()
    }

    /// Starts the next batch's lit pixels on their way, unless they are there already.
    pub fn send_upcoming<D: Device>(&mut self, runtime: &mut Runtime<D>) -> Result<()> {
        let frames = |shots: &'a [Shot]| shots.iter().map(|shot| shot.frame);
        let upcoming = self.upcoming.take();
        if let Some(batch) = upcoming.filter(|batch| frames(batch.shots).ne(frames(self.sent))) {
            let lit = batch.shots.iter().map(|shot| batch.lit(shot));
            let n_lit = lit.clone().map(|frame| frame.len()).sum();
            self.sent = &[];
            runtime.send(NEXT_LIT_PIXELS, 0..n_lit, |all| decode(lit, all))?;
            self.sent = batch.shots;
        }
        Ok(())
    }
}
