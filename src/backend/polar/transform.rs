//! Between an image's samples on the rings and their angular harmonics.

use std::f64::consts::PI;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::rings::Rings;
use crate::data::memory;
use crate::error::Result;

pub struct Transform {
    pub rings: Rings,
    /// For each place in a spectrum, what turns a product of two spectra into a sum over photons.
    /// It counts the negative harmonics, and undoes the blur of spreading between two samples.
    pub weights: Vec<f32>,
    /// For each pair of rings.
    ffts: Vec<Arc<dyn Fft<f32>>>,
}

pub struct Samples {
    pub values: Vec<f32>,
    scratch: Vec<Complex32>,
    spectrum: Vec<Complex32>,
}

impl Transform {
    pub fn new(rings: Rings) -> Result<Self> {
        let mut weights = memory::zeros(rings.spectrum_length())?;
        for (index, ring) in rings.rings.iter().enumerate() {
            // A ring holds no more detail than two harmonics for each voxel of its radius.
            for (m, place) in rings.places(index).enumerate().take(2 * ring.radius + 1) {
                let phase = PI * m as f64 / ring.n_samples as f64;
                let weight = if m == 0 { 1.0 } else { 2.0 * (phase / phase.sin()).powi(2) };
                weights[place] = (weight / ring.n_samples as f64) as f32;
            }
        }
        let mut planner = FftPlanner::new();
        let ffts =
            rings.rings.iter().step_by(2).map(|ring| planner.plan_fft_forward(ring.n_samples));
        Ok(Self { ffts: ffts.collect(), weights, rings })
    }

    pub fn samples(&self) -> Result<Samples> {
        let scratch = self.ffts.iter().map(|fft| fft.get_inplace_scratch_len()).max().unwrap_or(0);
        Ok(Samples {
            values: memory::zeros(self.rings.n_samples)?,
            scratch: memory::zeros(scratch)?,
            spectrum: memory::zeros(self.weights.len())?,
        })
    }

    /// `spectrum[m, ring] = Σ sample · exp(i m φ)`. Leaves the samples 0. The spectrum is written
    /// out of order, so it is made where it is in cache.
    pub fn analyse<'a>(&self, samples: &'a mut Samples) -> &'a mut [Complex32] {
        let spectrum: &mut [[f32; 4]] = cast_slice_mut(&mut samples.spectrum);
        for (pair, fft) in self.ffts.iter().enumerate() {
            let (ring, n) = (&self.rings.rings[2 * pair], fft.len());
            let values: &mut [Complex32] =
                cast_slice_mut(&mut samples.values[ring.start..][..2 * (n + 1)]);
            let wrapped = values[n];
            values[0] += wrapped;
            fft.process_with_scratch(&mut values[..n], &mut samples.scratch);
            values[n] = values[0];
            // The two rings are the parts that are even and odd between harmonics m and -m.
            let (down, up) = (&values[..ring.n_harmonics], &values[n + 1 - ring.n_harmonics..]);
            for ((place, down), up) in self.rings.places(2 * pair).zip(down).zip(up.iter().rev()) {
                // One expression for all four numbers, which compiles to a few vector instructions.
                let (a, b) = ([up.re, up.im, up.im, down.re], [down.re, -down.im, down.im, -up.re]);
                spectrum[place / 2] = std::array::from_fn(|part| 0.5 * (a[part] + b[part]));
            }
            values.fill(Complex32::ZERO);
        }
        &mut samples.spectrum
    }

    /// `sample = Re Σ weight · spectrum[m, ring] · exp(-i m φ)`: the adjoint of [`Self::analyse`],
    /// after the weights.
    pub fn synthesise(&self, spectrum: impl Fn(usize) -> Complex32) -> Result<Vec<f32>> {
        let mut samples = self.samples()?;
        for (pair, fft) in self.ffts.iter().enumerate() {
            let (start, n) = (self.rings.rings[2 * pair].start, fft.len());
            let values: &mut [Complex32] =
                cast_slice_mut(&mut samples.values[start..][..2 * (n + 1)]);
            for (m, place) in self.rings.places(2 * pair).enumerate() {
                let [inner, outer] =
                    [place, place + 1].map(|at| spectrum(at) * (0.5 * self.weights[at]));
                values[m] += inner + Complex32::I * outer;
                values[if m == 0 { 0 } else { n - m }] +=
                    inner.conj() + Complex32::I * outer.conj();
            }
            fft.process_with_scratch(&mut values[..n], &mut samples.scratch);
            values[n] = values[0];
        }
        Ok(samples.values)
    }
}
