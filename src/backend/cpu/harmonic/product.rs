//! The one matrix product behind the harmonic engine. Its left matrix is read an element at a
//! time from anywhere, and its right one is sixteen classes wide, so nothing is repacked.

use num_complex::Complex32;

use crate::backend::cpu::simd::{Isa, LANES, Lanes};

/// A real and an imaginary part for sixteen classes.
pub type Wave = [Lanes; 2];

/// `out[row * out_step] = Σ left(row, k) · right[k]` for `n_rows` rows, or `+=` when `ADD`.
///
/// The product is complex when `COMPLEX`. Otherwise the real parts multiply, and so do the
/// imaginary ones, which gives a cosine and a sine transform side by side.
#[inline(always)]
pub fn multiply<'a, S: Isa, const COMPLEX: bool, const ADD: bool>(
    isa: S,
    n_rows: usize,
    left: impl Fn(usize, usize) -> Complex32,
    right: impl Iterator<Item = &'a Wave> + Clone,
    out: &mut [Wave],
    out_step: usize,
) {
    // As many rows at once as leave their sums in registers.
    if S::F32_LANES == LANES {
        in_blocks::<S, COMPLEX, ADD, 8>(isa, n_rows, left, right, out, out_step);
    } else {
        in_blocks::<S, COMPLEX, ADD, 2>(isa, n_rows, left, right, out, out_step);
    }
}

#[inline(always)]
fn in_blocks<'a, S: Isa, const COMPLEX: bool, const ADD: bool, const ROWS: usize>(
    isa: S,
    n_rows: usize,
    left: impl Fn(usize, usize) -> Complex32,
    right: impl Iterator<Item = &'a Wave> + Clone,
    out: &mut [Wave],
    out_step: usize,
) {
    for first in (0..n_rows).step_by(ROWS) {
        // A short last block repeats its last row.
        let mut rows = [0; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = (first + index).min(n_rows - 1);
        }
        let mut sums = [[isa.splat(0.0); 2]; ROWS];
        for (k, wave) in right.clone().enumerate() {
            let (re, im) = (isa.load(&wave[0]), isa.load(&wave[1]));
            for (sum, row) in sums.iter_mut().zip(rows) {
                let element = left(row, k);
                let (a, b) = (isa.splat(element.re), isa.splat(element.im));
                *sum = if COMPLEX {
                    [
                        b.mul_sub_from(im, a.mul_add(re, sum[0])),
                        b.mul_add(re, a.mul_add(im, sum[1])),
                    ]
                } else {
                    [a.mul_add(re, sum[0]), b.mul_add(im, sum[1])]
                };
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            if first + index < n_rows {
                let out = &mut out[(first + index) * out_step];
                *out = if ADD {
                    [(isa.load(&out[0]) + sum[0]).line(), (isa.load(&out[1]) + sum[1]).line()]
                } else {
                    [sum[0].line(), sum[1].line()]
                };
            }
        }
    }
}
