//! The one matrix product behind the harmonic engine. Its left matrix is read an element at a
//! time with any strides, and its right one is sixteen classes wide, so nothing is repacked.

use num_complex::Complex32;

use crate::backend::cpu::simd::{Isa, LANES, Line};

/// A real and an imaginary part for sixteen classes.
pub type Wave = [Line; 2];

/// Element `(row, k)` is `values[row * row_step + k * step]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [Complex32],
    pub n_rows: usize,
    pub row_step: usize,
    pub step: usize,
}

/// `out[row * out_step] = Σ left[row, k] · right[k]`, or `+=` when `ADD`.
///
/// The product is complex when `COMPLEX`. Otherwise the real parts multiply, and so do the
/// imaginary ones, which gives a cosine and a sine transform side by side.
#[inline(always)]
pub fn multiply<S: Isa, const COMPLEX: bool, const ADD: bool>(
    isa: S,
    left: Matrix,
    right: &[Wave],
    out: &mut [Wave],
    out_step: usize,
) {
    if left.n_rows == 0 || right.is_empty() {
        return;
    }
    assert!((left.n_rows - 1) * left.row_step + (right.len() - 1) * left.step < left.values.len());
    // As many rows at once as leave their sums in registers.
    if S::F32_LANES == LANES {
        in_blocks::<S, COMPLEX, ADD, 8>(isa, left, right, out, out_step);
    } else {
        in_blocks::<S, COMPLEX, ADD, 2>(isa, left, right, out, out_step);
    }
}

#[inline(always)]
fn in_blocks<S: Isa, const COMPLEX: bool, const ADD: bool, const ROWS: usize>(
    isa: S,
    left: Matrix,
    right: &[Wave],
    out: &mut [Wave],
    out_step: usize,
) {
    for first in (0..left.n_rows).step_by(ROWS) {
        // A short last block repeats its last row.
        let mut rows = [left.values.as_ptr(); ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = row.wrapping_add((first + index).min(left.n_rows - 1) * left.row_step);
        }
        let mut sums = [[isa.splat(0.0); 2]; ROWS];
        for (k, wave) in right.iter().enumerate() {
            let (re, im) = (isa.load(&wave[0]), isa.load(&wave[1]));
            for (sum, row) in sums.iter_mut().zip(rows) {
                // SAFETY: `multiply` checked the last element of the last row.
                let element = unsafe { &*row.add(k * left.step) };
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
            if first + index < left.n_rows {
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
