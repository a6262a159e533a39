//! The products between frames' spectra, the harmonics of their scores, and the states.

use std::ops::Range;

use num_complex::Complex32;

use super::product::{Rows, Wave, multiply};
use crate::backend::cpu::simd::{Isa, LANES, prefetch};
use crate::backend::polar::{Rings, Rotations};
use crate::data::StateSpace;

/// Kept spectra come from main memory, in more streams than the CPU follows by itself. So each is
/// asked for this many values ahead, which is a harmonic or two.
const AHEAD: usize = 96;

/// `harmonics[frame][m] = Σ_ring spectra[frame][m, ring] · classes[m, ring]`
#[inline(always)]
pub fn correlate<S: Isa>(
    isa: S,
    rings: &Rings,
    spectra: &[&[Complex32]],
    classes: &[Wave],
    n_classes: usize,
    harmonics: &mut [Wave],
) {
    assert!(spectra.iter().all(|spectrum| spectrum.len() >= classes.len()));
    for (m, places) in rings.starts.windows(2).enumerate() {
        let (first, right) = (places[0], &classes[places[0]..places[1]]);
        let left = |frame: usize, ring: usize| {
            // SAFETY: `first + ring` is a place in `classes`, and no spectrum is shorter.
            let value = unsafe { spectra.get_unchecked(frame).get_unchecked(first + ring) };
            prefetch(std::ptr::from_ref(value).wrapping_add(AHEAD));
            *value
        };
        let (n_rows, step) = (spectra.len(), rings.n_harmonics());
        let out = Rows { waves: &mut harmonics[m..], n_rows, step, n_classes };
        multiply::<S, true, false>(isa, left, right.iter(), out);
    }
}

/// The adjoint of [`correlate`] for one harmonic, which has these `places` in a spectrum:
/// `sums[ring] += Σ_frame spectra[frame][m, ring] · harmonics[frame]`
#[inline(always)]
pub fn gather<S: Isa>(
    isa: S,
    places: Range<usize>,
    spectra: &[&[Complex32]],
    harmonics: &[Wave],
    n_classes: usize,
    sums: &mut [Wave],
) {
    assert!(spectra.iter().all(|spectrum| spectrum.len() >= places.end));
    // SAFETY: there are as many frames as spectra, and those have been checked.
    let left = |ring, frame: usize| unsafe {
        *spectra.get_unchecked(frame).get_unchecked(places.start + ring)
    };
    let out = Rows { waves: sums, n_rows: places.len(), step: 1, n_classes };
    multiply::<S, true, true>(isa, left, harmonics[..spectra.len()].iter(), out);
}

/// [`gather`] for one frame and one class: `sums[m, ring] += spectrum[m, ring] · phases[m]`, over the
/// harmonics that have these `starts`. The sums begin with the first of them.
#[inline(always)]
pub fn add_turned<S: Isa>(
    isa: S,
    starts: &[usize],
    spectrum: &[Complex32],
    phases: &[Complex32],
    sums: &mut [Complex32],
) {
    for (places, &phase) in starts.windows(2).zip(phases) {
        let sums = &mut sums[places[0] - starts[0]..places[1] - starts[0]];
        let (sums, last_sums) = S::as_mut_simd_c32s(sums);
        let (values, last_values) = S::as_simd_c32s(&spectrum[places[0]..places[1]]);
        for (sum, &value) in sums.iter_mut().zip(values) {
            *sum = isa.mul_add_e_c32s(value, isa.splat_c32s(phase), *sum);
        }
        for (sum, value) in last_sums.iter_mut().zip(last_values) {
            *sum += value * phase;
        }
    }
}

/// `scores[t, θ] = Re Σ_m harmonics[t][m] · exp(i m θ)` for one frame, whose harmonics for each line
/// of classes start `line_step` apart. `work` has the rows of phases for each such line, and twice more.
#[inline(always)]
pub fn to_states<S: Isa>(
    isa: S,
    rotations: &Rotations,
    harmonics: &[Wave],
    line_step: usize,
    space: StateSpace,
    work: &mut [Wave],
    scores: &mut [f32],
) {
    let (n_rows, n_harmonics, phases) =
        (rotations.n_rows, rotations.n_harmonics, &rotations.phases[..]);
    assert!(phases.len() == n_rows * n_harmonics);
    // SAFETY: the product stays within those rows and harmonics.
    let phase = |row: usize, m| unsafe { *phases.get_unchecked(row * n_harmonics + m) };
    let lines = space.n_classes.div_ceil(LANES);
    for line in 0..lines {
        let harmonics = &harmonics[line * line_step..][..n_harmonics];
        let (n_classes, half) = (space.n_classes - line * LANES, rotations.n_folded());
        let (work, parts) = work.split_at_mut(n_rows * lines);
        for odd in 0..2 {
            let (left, right) =
                (|row, k| phase(row, 2 * k + odd), harmonics[odd..].iter().step_by(2));
            let out = Rows { waves: &mut parts[odd..], n_rows: half, step: 2, n_classes };
            multiply::<S, false, false>(isa, left, right, out);
        }
        for (row, [even, odd]) in parts.as_chunks().0[..half].iter().enumerate() {
            let (even, odd) =
                ([isa.load(&even[0]), isa.load(&even[1])], [isa.load(&odd[0]), isa.load(&odd[1])]);
            if let Some(twin) = rotations.twin(row) {
                work[twin * lines + line] = [(even[0] - odd[0]).line(), (odd[1] - even[1]).line()];
            }
            work[row * lines + line] = [(even[0] + odd[0]).line(), (even[1] + odd[1]).line()];
        }
    }
    // In order, so that a line's unused lanes are overwritten by the next.
    for rotation in 0..space.n_rotations {
        let (row, sign) = rotations.row_of(rotation);
        for (line, [cosines, sines]) in work[row * lines..][..lines].iter().enumerate() {
            isa.load(sines)
                .mul_sub_from(isa.splat(sign), isa.load(cosines))
                .store_to(&mut scores[space.state(line * LANES, rotation)..]);
        }
    }
}

/// The adjoint of [`to_states`], for one line of classes: `out[m] = Σ weights[θ] · exp(i m θ)`.
/// `weights` starts at that line's first class, and `work` has twice the rows of phases.
#[inline(always)]
pub fn from_states<S: Isa>(
    isa: S,
    rotations: &Rotations,
    weights: &[f32],
    space: StateSpace,
    work: &mut [Wave],
    out: Rows,
) {
    let (n_harmonics, phases) = (rotations.n_harmonics, &rotations.phases[..]);
    let parts = &mut work.as_chunks_mut::<2>().0[..rotations.n_folded()];
    for (row, parts) in parts.iter_mut().enumerate() {
        // The weights of cosines and of sines, for the row and for its twin.
        let mut sums = [[isa.splat(0.0); 2]; 2];
        for (row, sums) in [Some(row), rotations.twin(row)].into_iter().zip(&mut sums) {
            let Some(row) = row else { continue };
            let forward = isa.load_from(&weights[space.state(0, row)..]);
            let backward = match rotations.mirror(row) {
                Some(mirror) => isa.load_from(&weights[space.state(0, mirror)..]),
                None => isa.splat(0.0),
            };
            *sums = [forward + backward, forward - backward];
        }
        let [own, twin] = sums;
        parts[0] = [(own[0] + twin[0]).line(), (own[1] - twin[1]).line()];
        parts[1] = [(own[0] - twin[0]).line(), (own[1] + twin[1]).line()];
    }
    assert!(phases.len() >= parts.len() * n_harmonics && out.n_rows == n_harmonics);
    for odd in 0..2 {
        // SAFETY: the product stays within those rows and harmonics.
        let phase = |k: usize, row: usize| unsafe {
            *phases.get_unchecked(row * n_harmonics + 2 * k + odd)
        };
        let (waves, n_rows) = (&mut out.waves[odd * out.step..], (n_harmonics - odd).div_ceil(2));
        let out = Rows { waves, n_rows, step: 2 * out.step, n_classes: out.n_classes };
        multiply::<S, false, false>(isa, phase, parts.iter().map(|parts| &parts[odd]), out);
    }
}
