//! Between the harmonics of a frame's score and its value at each rotation.
//!
//! A class turned by θ scores `Re Σ_m exp(i m θ) Σ_ring frame[m, ring] · class[m, ring]`. The sum
//! over `m` is a matrix product, which allows any number of rotations and of harmonics. Angles θ
//! and -θ share their cosine and sine sums.

use num_complex::Complex32;

use super::product::{Matrix, Wave, multiply};
use super::rings::Layout;
use crate::backend::cpu::simd::{Isa, LANES, Line};
use crate::data::{Geometry, memory};
use crate::error::Result;

pub struct Rotations {
    n_rotations: usize,
    /// Rotations in a whole turn.
    full_turn: usize,
    /// Those from 0 to half a turn.
    pub n_rows: usize,
    n_harmonics: usize,
    /// `exp(i m θ)` as `[row][m]`.
    phases: Vec<Complex32>,
}

impl Rotations {
    pub fn new(geometry: &Geometry, layout: &Layout) -> Result<Self> {
        let (n_rotations, n_harmonics) = (geometry.n_rotations(), layout.n_harmonics());
        let full_turn = n_rotations * geometry.symmetry;
        let n_rows = n_rotations.min(full_turn / 2 + 1);
        let phases = (0..n_rows * n_harmonics).map(|at| {
            let (sin, cos) =
                (geometry.angle(at / n_harmonics) * (at % n_harmonics) as f64).sin_cos();
            Complex32::new(cos as f32, sin as f32)
        });
        Ok(Self { n_rotations, full_turn, n_rows, n_harmonics, phases: memory::collect(phases)? })
    }

    /// A rotation's row, and the sign of its sines.
    #[inline(always)]
    fn row_of(&self, rotation: usize) -> (usize, f32) {
        if rotation < self.n_rows { (rotation, 1.0) } else { (self.full_turn - rotation, -1.0) }
    }

    /// The rotation by the opposite angle, if it is another one.
    #[inline(always)]
    fn mirror(&self, row: usize) -> Option<usize> {
        Some(self.full_turn - row).filter(|&mirror| mirror < self.n_rotations && mirror != row)
    }
}

/// `harmonics[frame][m] = Σ_ring spectra[frame][m, ring] · classes[m, ring]`
#[inline(always)]
pub fn correlate<S: Isa>(
    isa: S,
    layout: &Layout,
    spectra: Matrix,
    classes: &[Wave],
    harmonics: &mut [Wave],
) {
    for (m, rings) in layout.starts.windows(2).enumerate() {
        let left = Matrix { values: &spectra.values[rings[0]..], ..spectra };
        multiply::<S, true, false>(
            isa,
            left,
            &classes[rings[0]..rings[1]],
            &mut harmonics[m..],
            layout.n_harmonics(),
        );
    }
}

/// The adjoint of [`correlate`]: `sums[m, ring] += Σ_frame spectra[frame][m, ring] · harmonics[m][frame]`,
/// where `harmonics` has `capacity` frames to a row.
#[inline(always)]
pub fn gather<S: Isa>(
    isa: S,
    layout: &Layout,
    spectra: Matrix,
    harmonics: &[Wave],
    capacity: usize,
    sums: &mut [Wave],
) {
    for (rings, frames) in layout.starts.windows(2).zip(harmonics.chunks(capacity)) {
        let left = Matrix {
            values: &spectra.values[rings[0]..],
            n_rows: rings[1] - rings[0],
            row_step: 1,
            step: spectra.row_step,
        };
        multiply::<S, true, true>(isa, left, &frames[..spectra.n_rows], &mut sums[rings[0]..], 1);
    }
}

/// `phases[m] = Σ weight · exp(i m θ)` over a few rotations.
#[inline(always)]
pub fn sum_phases<S: Isa>(
    _: S,
    rotations: &Rotations,
    turns: impl Iterator<Item = (usize, f32)>,
    phases: &mut [Complex32],
) {
    phases.fill(Complex32::ZERO);
    for (rotation, weight) in turns {
        let (row, sign) = rotations.row_of(rotation);
        for (sum, phase) in phases.iter_mut().zip(&rotations.phases[row * rotations.n_harmonics..])
        {
            *sum += Complex32::new(weight * phase.re, sign * weight * phase.im);
        }
    }
}

/// [`gather`] for one frame and one class: `sums[m, ring] += spectrum[m, ring] · phases[m]`.
#[inline(always)]
pub fn add_turned<S: Isa>(
    isa: S,
    layout: &Layout,
    spectrum: &[Complex32],
    phases: &[Complex32],
    sums: &mut [Complex32],
) {
    for (rings, &phase) in layout.starts.windows(2).zip(phases) {
        let (sums, last_sums) = S::as_mut_simd_c32s(&mut sums[rings[0]..rings[1]]);
        let (values, last_values) = S::as_simd_c32s(&spectrum[rings[0]..rings[1]]);
        let phase = isa.splat_c32s(phase);
        for (sum, &value) in sums.iter_mut().zip(values) {
            *sum = isa.mul_add_e_c32s(value, phase, *sum);
        }
        let last = isa.mul_add_e_c32s(
            isa.partial_load_c32s(last_values),
            phase,
            isa.partial_load_c32s(last_sums),
        );
        isa.partial_store_c32s(last_sums, last);
    }
}

/// A frame's scores by state, from its harmonics as `[line of classes][m]`.
#[inline(always)]
pub fn to_states<S: Isa>(
    isa: S,
    rotations: &Rotations,
    harmonics: &[Wave],
    line_step: usize,
    n_classes: usize,
    work: &mut [Wave],
    scores: &mut [f32],
) {
    let (n_rows, n_harmonics) = (rotations.n_rows, rotations.n_harmonics);
    let phases = Matrix { values: &rotations.phases, n_rows, row_step: n_harmonics, step: 1 };
    let lines = n_classes.div_ceil(LANES);
    for line in 0..lines {
        multiply::<S, false, false>(
            isa,
            phases,
            &harmonics[line * line_step..][..n_harmonics],
            &mut work[line..],
            lines,
        );
    }
    // In order, so that a line's unused lanes are overwritten by the next.
    for rotation in 0..rotations.n_rotations {
        let (row, sign) = rotations.row_of(rotation);
        for (line, [cosines, sines]) in work[row * lines..][..lines].iter().enumerate() {
            isa.load(sines)
                .mul_sub_from(isa.splat(sign), isa.load(cosines))
                .store_to(&mut scores[rotation * n_classes + line * LANES..]);
        }
    }
}

/// The adjoint of [`to_states`], for one line of classes: `harmonics[m * step] = Σ weights[θ] · exp(i m θ)`.
/// `weights` starts at that line's first class. Lanes past the last class get arbitrary values.
#[inline(always)]
pub fn from_states<S: Isa>(
    isa: S,
    rotations: &Rotations,
    weights: &[f32],
    n_classes: usize,
    work: &mut [Wave],
    harmonics: &mut [Wave],
    step: usize,
) {
    let (work, n_harmonics) = (&mut work[..rotations.n_rows], rotations.n_harmonics);
    for (row, wave) in work.iter_mut().enumerate() {
        let forward = isa.load_from(&weights[row * n_classes..]);
        let backward = match rotations.mirror(row) {
            Some(mirror) => isa.load_from(&weights[mirror * n_classes..]),
            None => isa.load(&Line::ZERO),
        };
        *wave = [(forward + backward).line(), (forward - backward).line()];
    }
    let phases =
        Matrix { values: &rotations.phases, n_rows: n_harmonics, row_step: 1, step: n_harmonics };
    multiply::<S, false, false>(isa, phases, work, harmonics, step);
}
