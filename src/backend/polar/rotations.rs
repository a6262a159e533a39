//! The phases that lead from a score's harmonics to its value at each rotation. A table of them
//! allows any number of rotations and of harmonics. Angles θ and -θ share a row.

use num_complex::Complex32;

use crate::data::Geometry;
use crate::error::Result;
use crate::parallel;

pub struct Rotations {
    pub n_rotations: usize,
    /// Rotations in a whole turn.
    full_turn: usize,
    /// Those from 0 to half a turn.
    pub n_rows: usize,
    pub n_harmonics: usize,
    /// `exp(i m θ)` as `[row][m]`.
    pub phases: Vec<Complex32>,
}

impl Rotations {
    pub fn new(geometry: &Geometry, n_harmonics: usize) -> Result<Self> {
        let n_rotations = geometry.n_rotations();
        let full_turn = n_rotations * geometry.symmetry;
        let n_rows = n_rotations.min(full_turn / 2 + 1);
        let phases = parallel::tabulate(n_rows * n_harmonics, |at| {
            let (sin, cos) =
                (geometry.angle(at / n_harmonics) * (at % n_harmonics) as f64).sin_cos();
            Complex32::new(cos as f32, sin as f32)
        })?;
        Ok(Self { n_rotations, full_turn, n_rows, n_harmonics, phases })
    }

    /// A rotation's row, and the sign of its sines.
    #[inline(always)]
    pub fn row_of(&self, rotation: usize) -> (usize, f32) {
        if rotation < self.n_rows { (rotation, 1.0) } else { (self.full_turn - rotation, -1.0) }
    }

    /// `exp(i m θ)`
    pub fn phase(&self, rotation: usize, m: usize) -> Complex32 {
        let (row, sign) = self.row_of(rotation);
        let phase = self.phases[row * self.n_harmonics + m];
        Complex32::new(phase.re, sign * phase.im)
    }

    /// The row of π - θ, if that is another one. It has the same phases, but for the signs of odd
    /// harmonics' cosines and even ones' sines. So sums over the even and the odd ones give both.
    #[inline(always)]
    pub fn twin(&self, row: usize) -> Option<usize> {
        Some(self.n_rows - 1 - row).filter(|&twin| twin >= self.n_folded())
    }

    /// The first rows, which with their twins are all.
    #[inline(always)]
    pub fn n_folded(&self) -> usize {
        if self.full_turn == 2 * (self.n_rows - 1) { self.n_rows.div_ceil(2) } else { self.n_rows }
    }

    /// The rotation by the opposite angle, if it is another one.
    #[inline(always)]
    pub fn mirror(&self, row: usize) -> Option<usize> {
        Some(self.full_turn - row).filter(|&mirror| mirror < self.n_rotations && mirror != row)
    }

    /// `sums[m - first] = Σ weight · exp(i m θ)` over some rotations.
    #[inline(always)]
    pub fn sum_phases(
        &self,
        weights: impl Iterator<Item = (usize, f32)>,
        first: usize,
        sums: &mut [Complex32],
    ) {
        sums.fill(Complex32::ZERO);
        for (rotation, weight) in weights {
            let (row, sign) = self.row_of(rotation);
            for (sum, phase) in sums.iter_mut().zip(&self.phases[row * self.n_harmonics + first..])
            {
                *sum += Complex32::new(weight * phase.re, sign * weight * phase.im);
            }
        }
    }
}
