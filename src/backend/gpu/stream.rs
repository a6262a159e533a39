//! Takes the chunks through the device. While one is worked on, the copy stream brings back the
//! results of the one before it, and takes out the one after it.

use super::buffers::Name;
use super::device::{Device, Stream};
use super::layout::Chunk;
use super::pass::Pass;
use crate::backend::Stage;
use crate::error::Result;

/// A buffer, and a row of it for every shot of the scene. One without bytes is passed over.
pub type Input<'a> = (Name, &'a [u8]);
pub type Output<'a> = (Name, &'a mut [u8]);

/// A chunk whose work and download are queued.
struct Queued<D: Device> {
    index: usize,
    laps: Vec<(Stage, D::Event)>,
    downloaded: D::Event,
}

/// The bytes of a chunk's rows, among `length` for all of `n_shots`.
fn rows(chunk: &Chunk, length: usize, n_shots: usize) -> std::ops::Range<usize> {
    chunk.shots.start * (length / n_shots)..chunk.shots.end * (length / n_shots)
}

impl<D: Device> Pass<'_, D> {
    /// Has `work` queue its kernels for each chunk in turn.
    pub fn stream(
        &mut self,
        inputs: &[Input],
        outputs: &mut [Output],
        mut work: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut before: Option<Queued<D>> = None;
        if !self.layout.chunks.is_empty() {
            self.send(0, inputs)?;
        }
        for index in 0..self.layout.chunks.len() {
            self.chunk = self.layout.chunks[index].clone();
            (self.sizes.n_shots, self.sizes.half_set) =
                (self.chunk.shots.len() as u32, self.chunk.half as u32);
            self.runtime.slot = index % 2;
            work(self)?;
            let computed = self.runtime.device.record(Stream::Compute)?;
            let laps = std::mem::take(&mut self.laps);
            // The next chunk takes the slot of the one before, which must be home first.
            before.take().map(|before| self.receive(before, outputs)).transpose()?;
            if index + 1 < self.layout.chunks.len() {
                self.send(index + 1, inputs)?;
            }
            self.runtime.device.follow(Stream::Copy, &computed)?;
            for (name, all) in outputs.iter().filter(|(_, all)| !all.is_empty()) {
                let bytes = rows(&self.chunk, all.len(), self.scene.shots.len()).len();
                // SAFETY: this slot's last download has been received, and `receive` waits for this one.
                unsafe {
                    let (buffer, twin) = self.runtime.buffers.exchanged(*name, index % 2, bytes);
                    self.runtime.device.download(Stream::Copy, buffer, twin)?;
                }
            }
            before =
                Some(Queued { index, laps, downloaded: self.runtime.device.record(Stream::Copy)? });
        }
        before.map_or(Ok(()), |last| self.receive(last, outputs))
    }

    /// Uploads a chunk, and holds later kernels back until it is there.
    fn send(&mut self, index: usize, inputs: &[Input]) -> Result<()> {
        let (chunk, scene, runtime) = (&self.layout.chunks[index], self.scene, &mut *self.runtime);
        let mut upload = |name: Name, bytes: usize, parts: &mut dyn Iterator<Item = &[u8]>| {
            // SAFETY: the slot's last chunk has been received, and the twin is left alone until this one is.
            unsafe {
                let (buffer, twin) = runtime.buffers.exchanged(name, index % 2, bytes);
                parts.fold(0, |at, part| {
                    twin[at..at + part.len()].copy_from_slice(part);
                    at + part.len()
                });
                runtime.device.upload(Stream::Copy, twin, buffer)
            }
        };
        let always = [
            (Name::Shots, bytemuck::cast_slice(&self.shots)),
            (Name::Weights, bytemuck::cast_slice(self.weights.values())),
        ];
        for &(name, all) in always.iter().chain(inputs) {
            let part: &[u8] = &all[rows(chunk, all.len(), scene.shots.len())];
            upload(name, part.len(), &mut [part].into_iter())?;
        }
        if !self.layout.resident && chunk.n_lit > 0 {
            let shots = scene.shots[chunk.shots.clone()].iter();
            let mut frames = shots.map(|shot| bytemuck::cast_slice(scene.frames.frame(shot.frame)));
            upload(Name::Lit, chunk.n_lit * size_of::<crate::data::frames::Lit>(), &mut frames)?;
        }
        runtime.device.follow(Stream::Compute, &runtime.device.record(Stream::Copy)?)
    }

    fn receive(&mut self, queued: Queued<D>, outputs: &mut [Output]) -> Result<()> {
        self.await_laps(queued.laps)?;
        self.runtime.device.wait(&queued.downloaded)?;
        for (name, all) in outputs {
            let rows = rows(&self.layout.chunks[queued.index], all.len(), self.scene.shots.len());
            // SAFETY: the download is over.
            let (_, twin) =
                unsafe { self.runtime.buffers.exchanged(*name, queued.index % 2, rows.len()) };
            all[rows].copy_from_slice(twin);
        }
        Ok(())
    }
}
