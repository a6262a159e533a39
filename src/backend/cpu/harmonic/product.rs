//! The one matrix product behind the harmonic engine. Its left matrix is read an element at a
//! time from anywhere, and its right one is sixteen classes wide, so nothing is repacked.

use num_complex::Complex32;

use crate::backend::cpu::simd::{Isa, LANES, Lanes};

/// A real and an imaginary part for sixteen classes.
pub type Wave = [Lanes; 2];

/// Where a product goes: a wave for each row, `step` apart.
pub struct Rows<'a> {
    pub waves: &'a mut [Wave],
    pub n_rows: usize,
    pub step: usize,
    /// The classes from the waves' first lane on. Further lanes may be left as they are.
    pub n_classes: usize,
}

/// `out[row] = Σ left(row, k) · right[k]`, or `+=` when `ADD`.
///
/// The product is complex when `COMPLEX`. Otherwise the real parts multiply, and so do the
/// imaginary ones, which gives a cosine and a sine transform side by side.
#[inline(always)]
pub fn multiply<'a, S: Isa, const COMPLEX: bool, const ADD: bool>(
    isa: S,
    left: impl Fn(usize, usize) -> Complex32,
    right: impl Iterator<Item = &'a Wave> + Clone,
    out: Rows,
) {
    // As many rows at once as leave their sums in registers.
    if S::F32_LANES == LANES {
        in_blocks::<S, COMPLEX, ADD, 8, LANES>(isa, left, right, out);
    } else if out.n_classes <= LANES / 2 {
        in_blocks::<S, COMPLEX, ADD, 4, { LANES / 2 }>(isa, left, right, out);
    } else {
        in_blocks::<S, COMPLEX, ADD, 2, LANES>(isa, left, right, out);
    }
}

/// Only `USED` lanes are stored, so the compiler drops the registers that hold the others.
#[inline(always)]
fn in_blocks<
    'a,
    S: Isa,
    const COMPLEX: bool,
    const ADD: bool,
    const ROWS: usize,
    const USED: usize,
>(
    isa: S,
    left: impl Fn(usize, usize) -> Complex32,
    right: impl Iterator<Item = &'a Wave> + Clone,
    out: Rows,
) {
    let Rows { waves, n_rows, step, .. } = out;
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
                for (out, sum) in waves[(first + index) * step].iter_mut().zip(sum) {
                    let sum = if ADD { isa.load(out) + sum } else { sum };
                    out.0[..USED].copy_from_slice(&sum.line().0[..USED]);
                }
            }
        }
    }
}
