//! Large work buffers that tasks borrow. If each task freed its own, the allocator would keep them
//! for that task's thread, and a run's memory would grow with its threads.

use std::sync::{Mutex, PoisonError};

use crate::backend::cpu::simd::{Lanes, resize};
use crate::error::Result;

#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<Lanes>>>);

/// Goes back when it is dropped.
pub struct Spare<'a> {
    pub lines: Vec<Lanes>,
    home: &'a Spares,
}

impl Spares {
    pub fn zeros(&self, length: usize) -> Result<Spare<'_>> {
        let mut lines =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        resize(&mut lines, length)?;
        lines.fill(Lanes::ZERO);
        Ok(Spare { lines, home: self })
    }
}

impl Drop for Spare<'_> {
    fn drop(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        self.home.0.lock().unwrap_or_else(PoisonError::into_inner).push(lines);
    }
}
