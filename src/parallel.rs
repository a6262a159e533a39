//! Work for the plan's threads. Every parallel loop of the algorithm goes through here.
//!
//! A task owns what it writes, and results are added in the tasks' order. So long as the problem
//! alone decides how a sum is cut into tasks, any number of threads gives the same bits.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::data::memory;
use crate::error::Result;

/// Values in one task of [`tabulate`]: some tens of microseconds, which is worth waking a thread for.
const RUN: usize = 4096;
/// The partial sums of a wave may take this much, but sixteen threads get a task whatever its size.
const WAVE_BYTES: usize = 24 << 20;
const LEAST_WAVE: usize = 16;

thread_local! {
    /// The time that this thread has spent in loops that others could help with.
    static SHARED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The one loop that rayon sees. It is not generic, since each copy of it is slow to compile.
fn run(n_tasks: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    // Outside a plan's pool, rayon would start threads that outlive the library.
    if n_tasks < 2 || rayon::current_thread_index().is_none() {
        return (0..n_tasks).try_for_each(task);
    }
    let (start, before) = (Instant::now(), SHARED.get());
    let outcome = (0..n_tasks).into_par_iter().with_max_len(1).try_for_each(task);
    SHARED.set(before + start.elapsed());
    outcome
}

/// Each task's result, in order.
pub fn map<T: Send, R: Send>(
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let slots = memory::gather(tasks.into_iter().map(|task| Mutex::new((Some(task), None))))?;
    run(slots.len(), &|index| {
        let (task, result) = &mut *slots[index].lock().expect("a slot has one user");
        task.take().map(&work).transpose().map(|found| *result = found)
    })?;
    memory::gather(slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1))
}

pub fn each<T: Send>(
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    map(tasks, work).map(drop)
}

/// `value(index)` for every index under `length`.
pub fn tabulate<T: Zeroable + Send>(
    length: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut values = memory::zeros(length)?;
    each((0..).step_by(RUN).zip(values.chunks_mut(RUN)), |(first, values)| {
        (first..).zip(values).for_each(|(index, slot)| *slot = value(index));
        Ok(())
    })?;
    Ok(values)
}

/// Like [`map`], for partial sums of `bytes` each that are too many to hold at once. `add` gets
/// them a wave at a time and must add them one by one, so that a wave's size changes no bit.
pub fn in_waves<T: Sync, R: Send>(
    tasks: &[T],
    bytes: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
    mut add: impl FnMut(Vec<R>) -> Result<()>,
) -> Result<()> {
    let width = (WAVE_BYTES / bytes.max(1)).max(rayon::current_num_threads().min(LEAST_WAVE));
    tasks.chunks(width).try_for_each(|wave| add(map(wave, &work)?))
}

/// Does `work`, and gives the seconds of it that were spent in parallel loops.
pub fn with_shared_seconds<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let before = SHARED.get();
    (work(), (SHARED.get() - before).as_secs_f64())
}
