//! What the harmonic engine accumulates.

use num_complex::Complex32;

use super::batch::Batch;
use super::polar::Polar;
use super::product::Wave;
use crate::backend::cpu::simd::{LANES, Line, floats, floats_mut};
use crate::backend::cpu::tables::Tables;
use crate::data::{Stack, memory};
use crate::error::Result;

/// Frames summed as spectra, turned by their posteriors.
pub struct SpectralSums {
    /// From broad posteriors, as `[line of classes][m, ring]`.
    pub(super) photons: Vec<Wave>,
    /// From narrow ones, as `[t][m, ring]`.
    pub(super) narrow: Stack<Complex32>,
    /// `Σ P · amplitude` for each state: a float32 sum over a batch, then a float64 one.
    pub(super) recent: Vec<Line>,
    pub(super) amplitudes: Vec<f64>,
}

impl SpectralSums {
    pub(super) fn new(tables: &Tables, polar: &Polar) -> Result<Self> {
        Ok(Self {
            photons: memory::zeros(tables.class_lines() * polar.layout().spectrum_length())?,
            narrow: Stack::zeros(tables.scene.n_classes(), polar.layout().spectrum_length())?,
            recent: memory::zeros(tables.n_lines())?,
            amplitudes: memory::zeros(tables.scene.n_states())?,
        })
    }

    pub fn add(mut self, other: Self) -> Self {
        let others = floats(other.photons.as_flattened());
        floats_mut(self.photons.as_flattened_mut())
            .iter_mut()
            .zip(others)
            .for_each(|(sum, value)| *sum += value);
        self.narrow
            .values_mut()
            .iter_mut()
            .zip(other.narrow.values())
            .for_each(|(sum, value)| *sum += value);
        self.amplitudes.iter_mut().zip(&other.amplitudes).for_each(|(sum, value)| *sum += value);
        self
    }

    /// Adds these frames to sums on the class grid. The exposure goes the way that the photons
    /// went, as a frame that holds the correction, so that the grid's blur cancels.
    pub fn compress(
        mut self,
        tables: &Tables,
        polar: &Polar,
        gain: &mut Stack,
        exposure: &mut Stack,
    ) -> Result<()> {
        for (class, spectrum) in self.narrow.rows().enumerate() {
            for (wave, value) in
                self.photons[class / LANES * spectrum.len()..].iter_mut().zip(spectrum)
            {
                wave[0].0[class % LANES] += value.re;
                wave[1].0[class % LANES] += value.im;
            }
        }
        let mut exposed = memory::zeros(self.photons.len())?;
        for (state, (slot, amplitude)) in
            floats_mut(&mut self.recent).iter_mut().zip(&self.amplitudes).enumerate()
        {
            *slot = (amplitude * tables.scene.scale(state)) as f32;
        }
        let mut batch = Batch::new(tables, polar, None)?;
        batch.spectrum(0).copy_from_slice(&polar.correction);
        batch.hold(tables, 0, &self.recent);
        batch.gather(tables, &mut exposed);
        polar.compress(tables, &self.photons, &exposed, gain, exposure)
    }
}
