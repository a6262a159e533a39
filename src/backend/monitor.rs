//! What watches over the work: the flag that cancels it, and the time spent in each stage.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::error::{Result, ensure};

#[derive(Clone, Copy)]
pub enum Stage {
    Expand,
    Transform,
    Score,
    Normalise,
    Accumulate,
    Compress,
    Update,
}

pub const STAGES: usize = Stage::Update as usize + 1;

pub struct Monitor<'a> {
    interrupt: &'a AtomicBool,
    nanoseconds: [AtomicU64; STAGES],
}

impl<'a> Monitor<'a> {
    pub fn new(interrupt: &'a AtomicBool) -> Self {
        Self { interrupt, nanoseconds: Default::default() }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.interrupt.load(Relaxed), Cancelled, "the work was cancelled");
        Ok(())
    }

    /// For work that the calling thread waits for.
    pub fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch { totals: &self.nanoseconds, last: Instant::now(), spent: [0; _], sharers: 1 }
    }

    /// Starts one task of a parallel loop, whose time counts for one thread's share.
    pub fn task(&self) -> Result<Stopwatch<'_>> {
        let mut stopwatch = self.stopwatch();
        stopwatch.sharers = rayon::current_num_threads() as u64;
        self.check().map(|()| stopwatch)
    }

    pub fn seconds(&self) -> [f64; STAGES] {
        self.nanoseconds.each_ref().map(|spent| spent.load(Relaxed) as f64 / 1e9)
    }
}

/// It reports when it is dropped, so that threads do not fight over the totals.
pub struct Stopwatch<'a> {
    totals: &'a [AtomicU64; STAGES],
    last: Instant,
    spent: [u64; STAGES],
    sharers: u64,
}

impl Stopwatch<'_> {
    /// Puts the time since the last lap down to `stage`.
    pub fn lap(&mut self, stage: Stage) {
        let now = Instant::now();
        self.spent[stage as usize] += (now - self.last).as_nanos() as u64;
        self.last = now;
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        for (total, spent) in self.totals.iter().zip(self.spent) {
            total.fetch_add(spent / self.sharers, Relaxed);
        }
    }
}

/// How often `work` can be done in a second, by the best of a few runs.
pub fn best_rate(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..5).try_fold(0.0, |best: f64, _| {
        let start = Instant::now();
        work()?;
        Ok(best.max(start.elapsed().as_secs_f64().recip()))
    })
}
