//! The device's buffers, by name. They are kept from pass to pass, and replaced only to grow.

use std::collections::HashMap;
use std::ptr::NonNull;

use super::device::Device;
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    // The scene.
    Pixels,
    States,
    Excess,
    LogPrior,
    Images,
    Backgrounds,
    BackgroundTotals,
    Spots,
    CellStarts,
    // Sums over the whole pass.
    Gain,
    Amplitudes,
    FrameSums,
    BackgroundGain,
    Unfinished,
    // A slab.
    Table,
    Sums,
    Slopes,
    Tomograms,
    Bounds,
    // A chunk.
    Terms,
    Starts,
    Offsets,
    Scores,
    InUse,
    Members,
    Shares,
    // A chunk's input and output.
    Lit,
    Shots,
    Weights,
    Given,
    Fitted,
    Fits,
    Occupancy,
    BackgroundPhotons,
}

#[derive(Clone, Copy)]
pub struct Need {
    pub name: Name,
    pub bytes: usize,
    /// Whether chunks pass through it. There are then two, each with a twin in pinned host memory, so
    /// that one chunk can travel while another is worked on.
    pub exchanged: bool,
}

impl Need {
    pub fn on_device(&self) -> usize {
        self.bytes << usize::from(self.exchanged)
    }
}

struct Twin<D: Device> {
    _pin: D::Pin,
    start: NonNull<u8>,
}

// SAFETY: the memory belongs to the pin, which can be sent.
unsafe impl<D: Device> Send for Twin<D> {}

struct Held<D: Device> {
    need: Need,
    slots: Vec<D::Buffer>,
    twins: Vec<Twin<D>>,
}

impl<D: Device> Held<D> {
    fn new(device: &D, need: Need) -> Result<Self> {
        // No driver takes a size of 0.
        let (bytes, n_twins) = (need.bytes.max(16), 2 * usize::from(need.exchanged));
        let twin = |_| {
            let (pin, start) = device.pin(bytes)?;
            // SAFETY: there are so many bytes. Slices of them will be made, so they need values.
            unsafe { start.write_bytes(0, bytes) };
            Ok(Twin { _pin: pin, start })
        };
        Ok(Self {
            need,
            slots: (0..n_twins.max(1)).map(|_| device.allocate(bytes)).collect::<Result<_>>()?,
            twins: (0..n_twins).map(twin).collect::<Result<_>>()?,
        })
    }

    fn serves(&self, need: &Need) -> bool {
        self.need.bytes >= need.bytes && self.need.exchanged == need.exchanged
    }
}

pub struct Buffers<D: Device> {
    held: HashMap<Name, Held<D>>,
    /// Whether [`Name::Lit`] holds all the frames.
    pub has_frames: bool,
}

impl<D: Device> Default for Buffers<D> {
    fn default() -> Self {
        Self { held: HashMap::new(), has_frames: false }
    }
}

impl<D: Device> Buffers<D> {
    /// Buffers larger than needed are kept, as long as all fit in `limit`. The device must be idle.
    pub fn provide(&mut self, device: &D, needs: &[Need], limit: usize) -> Result<()> {
        let need_of = |name: &Name| needs.iter().find(|need| need.name == *name);
        self.held.retain(|name, held| need_of(name).is_none_or(|need| held.serves(need)));
        let missing = needs.iter().filter(|need| !self.held.contains_key(&need.name));
        let missing: usize = missing.map(Need::on_device).sum();
        if missing > 0
            && missing + self.held.values().map(|held| held.need.on_device()).sum::<usize>() > limit
        {
            self.held.retain(|name, held| {
                need_of(name).is_some_and(|need| need.bytes == held.need.bytes)
            });
        }
        self.has_frames &= self.held.contains_key(&Name::Lit);
        for need in needs {
            if !self.held.contains_key(&need.name) {
                let held = Held::new(device, *need).map_err(|cause| {
                    // Whoever else needs the memory should have it back.
                    *self = Self::default();
                    explain(cause, need)
                })?;
                self.held.insert(need.name, held);
            }
        }
        Ok(())
    }

    pub fn get(&self, name: Name, slot: usize) -> &D::Buffer {
        let slots = &self.held[&name].slots;
        &slots[slot % slots.len()]
    }

    pub fn bytes(&self, name: Name) -> usize {
        self.held[&name].need.bytes
    }

    /// An exchanged buffer, and the first bytes of its twin.
    ///
    /// # Safety
    /// No copy to or from the twin may be under way.
    pub unsafe fn exchanged(
        &mut self,
        name: Name,
        slot: usize,
        bytes: usize,
    ) -> (&D::Buffer, &mut [u8]) {
        let held = &self.held[&name];
        assert!(bytes <= held.need.bytes);
        // SAFETY: the twin has so many bytes, and `&mut self` keeps other users away.
        (&held.slots[slot], unsafe {
            std::slice::from_raw_parts_mut(held.twins[slot].start.as_ptr(), bytes)
        })
    }
}

fn explain(cause: Error, need: &Need) -> Error {
    if cause.kind() != ErrorKind::Memory {
        return cause;
    }
    let megabytes = need.on_device() as f64 / 1e6;
    cause.at(format_args!(
        "out of memory for a buffer of {megabytes:.1} MB; a lower memory_limit may help"
    ))
}
