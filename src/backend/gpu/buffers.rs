//! The device's buffers, by name. They are kept from model to model, and replaced only to grow.

use std::collections::HashMap;
use std::marker::PhantomData;

use super::device::Device;
use crate::data::cache::Stamp;
use crate::data::record::Record;
use crate::error::{Error, ErrorKind, Result, error};

/// A buffer's name, and the type of its elements.
#[derive(Clone, Copy)]
pub struct Slot<T>(&'static str, PhantomData<T>);

impl<T: Record> Slot<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub fn need(self, length: usize) -> Need {
        Need { name: self.0, element: T::NAME, bytes: length * size_of::<T>() }
    }
}

#[derive(Clone, Copy)]
pub struct Need {
    name: &'static str,
    element: &'static str,
    bytes: usize,
}

pub fn total<'a>(needs: impl IntoIterator<Item = &'a Need>) -> usize {
    needs.into_iter().map(|need| need.bytes).sum()
}

/// Each has its own room, so that making way for frames cannot cost a model its sums.
#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    Model,
    Work,
}

struct Held<D: Device> {
    need: Need,
    pool: Pool,
    buffer: D::Buffer,
    stamp: Option<Stamp>,
}

pub struct Buffers<D: Device>(HashMap<&'static str, Held<D>>);

impl<D: Device> Buffers<D> {
    pub fn none() -> Self {
        Self(HashMap::new())
    }

    /// The pool keeps more than is needed, as long as all fits in `limit`. The device must be idle.
    pub fn provide(&mut self, device: &D, pool: Pool, needs: &[Need], limit: usize) -> Result<()> {
        let needed = |name: &str| needs.iter().find(|need| need.name == name).map(|x| x.bytes);
        self.0.retain(|name, held| needed(name) <= Some(held.need.bytes));
        let kept = self.0.values().filter(|held| held.pool == pool).map(|held| &held.need);
        let missing = needs.iter().filter(|need| !self.0.contains_key(need.name));
        if total(kept.chain(missing)) > limit {
            self.0.retain(|name, held| held.pool != pool || needed(name) == Some(held.need.bytes));
        }
        for &need in needs {
            if !self.0.contains_key(need.name) {
                // No driver takes a size of 0.
                let buffer = device.allocate(need.bytes.max(16)).map_err(|cause| {
                    // Whoever else needs the memory should have it back.
                    self.0.clear();
                    explain(cause, need)
                })?;
                self.0.insert(need.name, Held { need, pool, buffer, stamp: None });
            }
        }
        Ok(())
    }

    /// A buffer that has at least so many elements.
    pub fn get<T: Record>(&self, slot: Slot<T>, length: usize) -> &D::Buffer {
        let held = &self.0[slot.0];
        assert!(slot.need(length).bytes <= held.need.bytes, "{} is too small", slot.0);
        &held.buffer
    }

    /// The buffer for a kernel's parameter, which may take floats four at a time.
    pub fn bind(&self, element: &str, name: &str) -> Result<&D::Buffer> {
        let element = if element == "Quad" { f32::NAME } else { element };
        let held = self.0.get(name).filter(|held| held.need.element == element);
        let missing = || error!(Internal, "there is no buffer of {element} called {name}");
        held.map(|held| &held.buffer).ok_or_else(missing)
    }

    /// What a buffer's contents were made from, if they are to last.
    pub fn stamp<T>(&mut self, slot: Slot<T>) -> &mut Option<Stamp> {
        &mut self.0.get_mut(slot.0).expect("it was provided").stamp
    }

    pub fn swap<T>(&mut self, first: Slot<T>, second: Slot<T>) {
        let both = self.0.get_disjoint_mut([first.0, second.0]);
        let [first, second] = both.map(|held| held.expect("it was provided"));
        std::mem::swap(first, second);
    }
}

fn explain(cause: Error, need: Need) -> Error {
    if cause.kind() != ErrorKind::Memory {
        return cause;
    }
    let megabytes = need.bytes as f64 / 1e6;
    cause.at(format_args!(
        "out of memory for a buffer of {megabytes:.1} MB; a lower memory_limit may help, and backend=cpu will"
    ))
}
