//! An open device with its programs and buffers.

use std::collections::HashMap;

use bytemuck::Pod;

use super::buffers::{Buffers, Name};
use super::cache;
use super::device::{Description, Device, Launch, Stream};
use super::kernels::{File, Kernel, Tiling, Variant};
use crate::data::memory;
use crate::error::Result;

pub struct Runtime<D: Device> {
    pub buffers: Buffers<D>,
    programs: HashMap<(File, Variant), D::Program>,
    pub device: D,
    pub description: Description,
    pub tiling: Tiling,
    /// These two say which programs and which of the exchanged buffers a launch takes.
    pub variant: Variant,
    pub slot: usize,
}

impl<D: Device> Runtime<D> {
    pub fn new(device: D, description: Description, tiling: Tiling) -> Self {
        let (buffers, programs) = Default::default();
        Self {
            buffers,
            programs,
            device,
            description,
            tiling,
            variant: Variant::default(),
            slot: 0,
        }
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

    pub fn launch(
        &mut self,
        Kernel(file, name, buffers): Kernel,
        n_groups: usize,
        sizes: impl Pod,
    ) -> Result<()> {
        let key = (file, file.narrow(self.variant));
        if !self.programs.contains_key(&key) {
            let program = self
                .build(file, key.1)
                .map_err(|cause| cause.at(format_args!("building {name}")))?;
            self.programs.insert(key, program);
        }
        let launch = Launch {
            n_groups,
            group_size: self.tiling.group,
            sizes: bytemuck::bytes_of(&sizes),
            buffers: &buffers
                .iter()
                .map(|&name| self.buffers.get(name, self.slot))
                .collect::<Vec<_>>(),
        };
        let program = self.programs.get_mut(&key).expect("it has just been built");
        self.device.launch(program, name, launch).map_err(|cause| cause.at(name))
    }

    /// Unlike a chunk's copies, this and [`Self::read`] wait for the device.
    pub fn write<T: Pod>(&self, name: Name, values: &[T]) -> Result<()> {
        assert!(size_of_val(values) <= self.buffers.bytes(name));
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: the stream is finished before the values go out of reach.
        unsafe {
            self.device.upload(
                Stream::Compute,
                bytemuck::cast_slice(values),
                self.buffers.get(name, 0),
            )
        }
        .and(self.device.finish(Stream::Compute))
    }

    pub fn read<T: Pod>(&self, name: Name, length: usize) -> Result<Vec<T>> {
        assert!(length * size_of::<T>() <= self.buffers.bytes(name));
        let mut values = memory::zeros(length)?;
        if length > 0 {
            // SAFETY: as for `write`.
            unsafe {
                self.device.download(
                    Stream::Compute,
                    self.buffers.get(name, 0),
                    bytemuck::cast_slice_mut(&mut values),
                )
            }
            .and(self.device.finish(Stream::Compute))?;
        }
        Ok(values)
    }

    pub fn clear(&self, name: Name) -> Result<()> {
        match self.buffers.bytes(name) {
            0 => Ok(()),
            bytes => self.device.clear(self.buffers.get(name, 0), bytes),
        }
    }

    pub fn finish(&self) -> Result<()> {
        self.device.finish(Stream::Compute).and(self.device.finish(Stream::Copy))
    }
}
