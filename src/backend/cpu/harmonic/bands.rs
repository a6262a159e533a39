//! Frames summed as spectra, each turned by its posterior. A task owns a band of harmonics for all
//! classes, and takes the frames in their order, so how the bands are cut changes no bit.

use std::ops::Range;

use num_complex::Complex32;

use super::kernels::{add_turned, gather};
use super::product::Wave;
use crate::backend::cpu::simd::{Isa, LANES, prefetch, vectorised};
use crate::backend::cpu::tables::Tables;
use crate::backend::polar::Polar;
use crate::data::{Pose, Stack, memory};
use crate::error::Result;

/// A thread has at most so many bands, to even out the loads, and more than one only if each still
/// reads a long run of a spectrum.
const BANDS_A_THREAD: usize = 4;
const LONG_RUN: usize = 512;

/// A state of a frame whose posterior is narrow. These sort by frame and then by class.
#[derive(Clone, Copy)]
pub struct Turned {
    /// Among the spectra of its [`Addends`].
    pub frame: u32,
    pub pose: Pose,
    pub probability: f32,
}

/// Some frames, ready to be added.
pub struct Addends<'a> {
    pub spectra: Vec<&'a [Complex32]>,
    pub narrow: &'a [Turned],
    /// The spectra of the frames with broad posteriors.
    pub broad: Vec<&'a [Complex32]>,
    /// Those posteriors' harmonics, as `[line of classes][m][frame]`.
    pub harmonics: &'a [Wave],
}

pub struct Band {
    harmonics: Range<usize>,
    /// Those harmonics' places in a spectrum.
    places: Range<usize>,
    /// `[line of classes][m, ring]`
    broad: Stack<Wave>,
    /// `[t][m, ring]`
    narrow: Stack<Complex32>,
}

impl Band {
    pub fn all(polar: &Polar) -> Vec<Self> {
        let (starts, threads) = (&polar.rings().starts, rayon::current_num_threads());
        let runs = polar.rings().spectrum_length() / LONG_RUN;
        let n_bands = threads * (runs / threads).clamp(1, BANDS_A_THREAD);
        let edge =
            |band| starts.partition_point(|&at| at < band * starts[starts.len() - 1] / n_bands);
        let band = |harmonics: Range<usize>| Self {
            places: starts[harmonics.start]..starts[harmonics.end],
            harmonics,
            broad: Stack::default(),
            narrow: Stack::default(),
        };
        (0..n_bands).map(|at| edge(at)..edge(at + 1)).filter(|m| !m.is_empty()).map(band).collect()
    }

    pub fn add(&mut self, tables: &Tables, polar: &Polar, addends: &[Addends]) -> Result<()> {
        self.broad.or_zeros(tables.class_lines(), self.places.len())?;
        self.narrow.or_zeros(tables.model.space.n_classes, self.places.len())?;
        let mut phases = memory::zeros(self.harmonics.len())?;
        for addends in addends {
            let runs = addends.spectra.iter().map(|spectrum| &spectrum[self.places.clone()]);
            runs.for_each(|run| run.chunks(LANES / 2).for_each(|line| prefetch(line.as_ptr())));
            vectorised!(tables.simd, add(self, polar, addends, &mut phases));
        }
        Ok(())
    }

    /// Adds this band's part to one class's spectrum, as real and imaginary parts.
    pub fn add_to(&self, class: usize, spectrum: &mut [f64]) {
        let (line, lane) = (class / LANES, class % LANES);
        let sums = self.broad[line].iter().zip(&self.narrow[class]);
        for (out, ([re, im], narrow)) in spectrum[2 * self.places.start..].chunks_mut(2).zip(sums) {
            out[0] += f64::from(re.0[lane] + narrow.re);
            out[1] += f64::from(im.0[lane] + narrow.im);
        }
    }
}

#[inline(always)]
fn add<S: Isa>(
    isa: S,
    band: &mut Band,
    polar: &Polar,
    addends: &Addends,
    phases: &mut [Complex32],
) {
    let (first, n_harmonics) = (band.harmonics.start, polar.rings().n_harmonics());
    let starts = &polar.rings().starts[first..=band.harmonics.end];
    let together = |a: &Turned, b: &Turned| (a.frame, a.pose.class()) == (b.frame, b.pose.class());
    for states in addends.narrow.chunk_by(together) {
        let weights = states.iter().map(|state| (state.pose.rotation(), state.probability));
        polar.rotations.sum_phases(weights, first, phases);
        let sums = &mut band.narrow[states[0].pose.class()];
        add_turned(isa, starts, addends.spectra[states[0].frame as usize], phases, sums);
    }
    let n_broad = addends.broad.len();
    for (line, sums) in band.broad.rows_mut().enumerate().filter(|_| n_broad > 0) {
        let n_classes = band.narrow.n_rows() - line * LANES;
        for (m, places) in (first..).zip(starts.windows(2)) {
            let harmonics = &addends.harmonics[(line * n_harmonics + m) * n_broad..];
            let sums = &mut sums[places[0] - starts[0]..];
            gather(isa, places[0]..places[1], &addends.broad, harmonics, n_classes, sums);
        }
    }
}
