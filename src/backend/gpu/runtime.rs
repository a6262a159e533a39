//! An open device with its programs and buffers.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::{cast_slice, cast_slice_mut};

use super::buffers::{Buffers, Need, Pool, Slot};
use super::cache;
use super::device::{Description, Device, Launch, Stream};
use super::kernels::{File, Signature, Tiling, Variant, signatures};
use super::records::Sizes;
use crate::data::cache::Stamp;
use crate::data::record::Record;
use crate::error::{Error, ErrorKind, Result};

/// Host memory that the device can copy from while kernels run.
struct Pinned<D: Device> {
    _pin: D::Pin,
    bytes: NonNull<[u8]>,
}

// SAFETY: the memory belongs to the pin, which can be sent.
unsafe impl<D: Device> Send for Pinned<D> {}

impl<D: Device> Pinned<D> {
    fn new(device: &D, length: usize) -> Result<Self> {
        let (pin, start) = device.pin(length)?;
        // SAFETY: there are so many bytes. Slices of them will be made, so they need values.
        unsafe { start.write_bytes(0, length) };
        Ok(Self { _pin: pin, bytes: NonNull::slice_from_raw_parts(start, length) })
    }
}

pub struct Runtime<D: Device> {
    pub buffers: Buffers<D>,
    /// Where each frame starts in its buffer, while they are all resident.
    pub frame_starts: Vec<usize>,
    pinned: Option<Pinned<D>>,
    signatures: HashMap<&'static str, Signature>,
    programs: HashMap<(File, Variant), D::Program>,
    pub device: D,
    pub description: Description,
    pub tiling: Tiling,
    /// Says which programs a launch takes.
    pub variant: Variant,
}

impl<D: Device> Runtime<D> {
    pub fn new(device: D, description: Description, tiling: Tiling) -> Self {
        let (frame_starts, pinned, programs, variant) = Default::default();
        let (buffers, signatures) = (Buffers::none(), signatures());
        Self {
            buffers,
            frame_starts,
            pinned,
            signatures,
            programs,
            device,
            description,
            tiling,
            variant,
        }
    }

    /// Names the device in what went wrong with it.
    pub fn blame(&self, cause: Error) -> Error {
        if cause.kind() == ErrorKind::Cancelled { cause } else { cause.at(&self.description.name) }
    }

    fn build(&self, file: File, variant: Variant) -> Result<D::Program> {
        let source = file.source(D::PRELUDE, self.tiling, variant);
        // The version stands for the compiler's options.
        let Description { name, software, .. } = &self.description;
        let entry = cache::Entry::new(&[&source, name, software, env!("CARGO_PKG_VERSION")]);
        if let Some(Ok(program)) = entry.read().map(|binary| self.device.load(&binary)) {
            return Ok(program);
        }
        let binary = self.device.compile(&source)?;
        entry.write(&binary);
        self.device.load(&binary)
    }

    /// Queues a kernel, with the buffers that its parameters name.
    pub fn launch(&mut self, kernel: &'static str, n_groups: usize, sizes: Sizes) -> Result<()> {
        let Signature { file, buffers } = &self.signatures[kernel];
        let key = (*file, file.narrow(self.variant));
        if !self.programs.contains_key(&key) {
            let blame = |cause: Error| cause.at(format_args!("building {kernel}"));
            self.programs.insert(key, self.build(key.0, key.1).map_err(blame)?);
        }
        let buffers = buffers.iter().map(|(element, name)| self.buffers.bind(element, name));
        let launch = Launch {
            kernel,
            n_groups,
            group_size: file.group(self.tiling),
            sizes: bytemuck::bytes_of(&sizes),
            buffers: &buffers.collect::<Result<Vec<_>>>()?,
        };
        let program = self.programs.get_mut(&key).expect("it has just been built");
        self.device.launch(program, launch).map_err(|cause| cause.at(kernel))
    }

    pub fn provide(&mut self, pool: Pool, needs: &[Need], limit: usize) -> Result<()> {
        self.buffers.provide(&self.device, pool, needs, limit)
    }

    /// Calls `fill`, unless the buffer still holds what was made from `stamp`.
    pub fn keep<T: Record>(
        &mut self,
        slot: Slot<T>,
        stamp: Stamp,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.buffers.stamp(slot).take() != Some(stamp) {
            fill(self)?;
        }
        *self.buffers.stamp(slot) = Some(stamp);
        Ok(())
    }

    /// Has `fill` make part of a buffer, which then travels beside the kernels. None of them may
    /// use the buffer before the next [`Self::finish`].
    pub fn send<T: Record>(
        &mut self,
        slot: Slot<T>,
        part: Range<usize>,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        let (at, length) = (part.start * size_of::<T>(), part.len() * size_of::<T>());
        *self.buffers.stamp(slot) = None;
        if length == 0 {
            return Ok(());
        }
        self.device.finish(Stream::Copy)?;
        let held = self.pinned.take().filter(|pinned| pinned.bytes.len() >= length);
        // The next part may be a little larger.
        let pinned = held.map_or_else(|| Pinned::new(&self.device, length + length / 8), Ok)?;
        // SAFETY: the last copy is over, and the bytes are left alone until this one is.
        unsafe {
            let bytes = &mut self.pinned.insert(pinned).bytes.as_mut()[..length];
            fill(cast_slice_mut(bytes))?;
            self.device.upload(Stream::Copy, bytes, self.buffers.get(slot, part.end), at)
        }
    }

    /// This and [`Self::read`] wait for the kernels before them.
    pub fn write<T: Record>(&self, slot: Slot<T>, values: &[T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let buffer = self.buffers.get(slot, values.len());
        // SAFETY: the stream is finished before the values go out of reach.
        let queued = unsafe { self.device.upload(Stream::Compute, cast_slice(values), buffer, 0) };
        queued.and(self.device.finish(Stream::Compute))
    }

    pub fn read<T: Record>(&self, slot: Slot<T>, values: &mut [T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let buffer = self.buffers.get(slot, values.len());
        // SAFETY: as for `write`.
        let queued = unsafe { self.device.download(buffer, cast_slice_mut(values)) };
        queued.and(self.device.finish(Stream::Compute))
    }

    pub fn clear<T: Record>(&self, slot: Slot<T>, length: usize) -> Result<()> {
        if length == 0 {
            return Ok(());
        }
        self.device.clear(self.buffers.get(slot, length), length * size_of::<T>())
    }

    pub fn finish(&self) -> Result<()> {
        self.device.finish(Stream::Compute).and(self.device.finish(Stream::Copy))
    }
}
