//! Asking for the next part's data while one is worked on. Each part has buffers of its own, which
//! are too short for the CPU to follow by itself.

use crate::backend::cpu::simd::{Lanes, prefetch};

/// More would push the table out of the cache, and the CPU follows a longer buffer by itself.
const MOST_LINES: usize = 512;

/// Values that are asked for in equal steps, so that no step waits for them.
pub struct Ahead {
    next: *const Lanes,
    lines_a_step: usize,
}

impl Ahead {
    #[inline(always)]
    pub fn new<T>(values: &[T], n_steps: usize) -> Self {
        let n_lines = size_of_val(values).div_ceil(size_of::<Lanes>()).min(MOST_LINES);
        Self { next: values.as_ptr().cast(), lines_a_step: n_lines.div_ceil(n_steps.max(1)) }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        for _ in 0..self.lines_a_step {
            prefetch(self.next);
            self.next = self.next.wrapping_add(1);
        }
    }
}
