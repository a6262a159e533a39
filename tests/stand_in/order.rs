//! What is known to happen before what.
//!
//! All work is done as soon as it is queued. These clocks show that any other order which CUDA
//! allows would have used each buffer in the same way.

use std::collections::BTreeMap;

/// For each stream, a count of the work queued in it.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<usize, u64>);

impl Clock {
    pub fn tick(&mut self, stream: usize) {
        *self.0.entry(stream).or_default() += 1;
    }

    pub fn learn(&mut self, other: &Self) {
        for (&stream, &count) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = count.max(*own);
        }
    }

    pub fn is_after(&self, past: &Self) -> bool {
        past.0.iter().all(|(stream, count)| self.0.get(stream) >= Some(count))
    }

    /// Moves the time of something's last use on to `now`. False if the two uses could overlap.
    pub fn move_to(&mut self, now: &Self) -> bool {
        now.is_after(&std::mem::replace(self, now.clone()))
    }
}
