//! Allocation that fails with an error, where the standard kind would abort the host.
//!
//! Small allocations are of the standard kind everywhere, and so are HDF5's. To keep them from
//! failing, these functions refuse while a margin is still free.

use std::cell::Cell;

use bytemuck::Zeroable;
use ndarray::{Array, Dimension, IntoDimension};

use crate::error::{Error, Result, error};

/// What the work may allocate between two looks at the free memory, beside `UNCHECKED` a thread.
const MARGIN: usize = 4 << 20;
/// A look costs two system calls, so a thread takes one only after asking for this much.
const UNCHECKED: usize = 256 << 10;

thread_local! {
    static ASKED_SINCE_LOOK: Cell<usize> = const { Cell::new(0) };
}

fn exhausted(bytes: usize) -> Error {
    error!(Memory, "out of memory: could not allocate {:.1} MB", bytes as f64 / 1e6)
}

/// Whether the system would give the process so many more bytes. It allocates nothing.
///
/// Asking `malloc` would not tell, since what it holds free for this thread is of no use to others.
#[cfg(unix)]
pub fn is_free(bytes: usize) -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the mapping is new, and is removed untouched.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0);
        start != libc::MAP_FAILED && libc::munmap(start, bytes) == 0
    }
}

#[cfg(not(unix))]
pub fn is_free(bytes: usize) -> bool {
    Vec::<u8>::new().try_reserve_exact(bytes).is_ok()
}

/// Fails unless `bytes` and the margin are free. Call it before work that allocates by itself.
pub fn headroom(bytes: usize) -> Result<()> {
    let n_workers = rayon::current_thread_index().map_or(0, |_| rayon::current_num_threads());
    let needed = bytes.saturating_add(MARGIN + n_workers * UNCHECKED);
    is_free(needed).then(|| ASKED_SINCE_LOOK.set(0)).ok_or_else(|| exhausted(needed))
}

/// The same for so many values, at no cost while they and the ones before them are few.
pub fn room_for<T>(length: usize) -> Result<usize> {
    let bytes = length.saturating_mul(size_of::<T>());
    let asked = ASKED_SINCE_LOOK.get().saturating_add(bytes);
    ASKED_SINCE_LOOK.set(asked.min(UNCHECKED));
    if asked >= UNCHECKED {
        headroom(bytes)?;
    }
    Ok(bytes)
}

pub fn zeros<T: Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = room_for::<T>(length)?;
    bytemuck::try_zeroed_vec(length).map_err(|()| exhausted(bytes))
}

pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let (needed, capacity) = (values.len().saturating_add(more), values.capacity());
    if needed <= capacity {
        return Ok(());
    }
    let mut grow_to = |length: usize| {
        let bytes = room_for::<T>(length - capacity)?;
        values.try_reserve_exact(length - values.len()).map_err(|_| exhausted(bytes))
    };
    // Doubling keeps appending linear in time, but may be more than there is.
    grow_to(needed.max(capacity.saturating_mul(2))).or_else(|_| grow_to(needed))
}

#[inline]
pub fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    if values.len() == values.capacity() {
        reserve(values, 1)?;
    }
    values.push(value);
    Ok(())
}

/// [`collect`] for items whose number is not known.
pub fn gather<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (mut values, mut items) = (Vec::new(), items.into_iter());
    reserve(&mut values, items.size_hint().0)?;
    items.try_for_each(|item| push(&mut values, item)).map(|()| values)
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, items.len())?;
    values.extend(items);
    Ok(values)
}

/// Drops all but a range of the values, and gives their room back.
pub fn keep<T>(values: &mut Vec<T>, range: std::ops::Range<usize>) {
    values.truncate(range.end);
    values.drain(..range.start);
    values.shrink_to_fit();
}

pub fn copy<T: Clone>(values: &[T]) -> Result<Vec<T>> {
    collect(values.iter().cloned())
}

pub fn filled<T: Clone>(length: usize, value: T) -> Result<Vec<T>> {
    collect(std::iter::repeat_n(value, length))
}

pub fn zero_array<T: Zeroable, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let values = zeros(shape.size_checked().unwrap_or(usize::MAX))?;
    Array::from_shape_vec(shape, values).map_err(|cause| error!(Memory, "{cause}"))
}
