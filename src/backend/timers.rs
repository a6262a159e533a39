//! Seconds spent in each stage.

use std::time::Instant;

use crate::error::Result;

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

#[derive(Clone, Copy, Default)]
pub struct Timers(pub [f64; STAGES]);

impl Timers {
    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, seconds)| *sum += seconds);
    }
}

pub struct Stopwatch {
    last: Instant,
    pub timers: Timers,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last: Instant::now(), timers: Timers::default() }
    }

    /// Puts the time since the last lap down to `stage`.
    pub fn lap(&mut self, stage: Stage) {
        let now = Instant::now();
        self.timers.0[stage as usize] += (now - self.last).as_secs_f64();
        self.last = now;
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
