//! The polar grid, and the transform between its samples and their angular harmonics.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use crate::data::{Geometry, memory};
use crate::error::Result;

/// However few rotations are asked for, a pattern has detail up to about this harmonic.
const LEAST_HARMONICS: usize = 48;

pub struct Ring {
    pub radius: usize,
    /// Where its samples start. One more follows them, which stands for the first.
    pub start: usize,
    pub n_samples: usize,
    pub n_harmonics: usize,
}

/// The shape of the grid. A *spectrum* lists harmonic after harmonic, each on the rings that have it.
pub struct Layout {
    pub rings: Vec<Ring>,
    /// The samples of all rings.
    pub n_samples: usize,
    /// Where each harmonic starts in a spectrum, and then the spectrum's length.
    pub starts: Vec<usize>,
}

impl Layout {
    pub fn new(geometry: &Geometry) -> Self {
        let most = (geometry.n_rotations() * geometry.symmetry / 2).max(LEAST_HARMONICS) + 1;
        let mut n_samples = 0;
        let ring = |radius: usize| {
            // A sample for each voxel along the ring, or nearly three for each period of the top harmonic.
            let least = ((TAU * radius as f64) as usize).min(most * 14 / 5).max(8);
            let power = least.next_power_of_two();
            let length = if power / 4 * 3 >= least { power / 4 * 3 } else { power };
            let start = n_samples;
            n_samples += length + 1;
            Ring { radius, start, n_samples: length, n_harmonics: most.min(2 * radius + 1) }
        };
        let rings: Vec<Ring> = (geometry.span.0 as usize..geometry.n_rings()).map(ring).collect();
        let mut starts = vec![0];
        for m in 0..rings.last().map_or(0, |ring| ring.n_harmonics) {
            starts.push(starts[m] + rings.iter().filter(|ring| ring.n_harmonics > m).count());
        }
        Self { rings, n_samples, starts }
    }

    pub fn n_harmonics(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn spectrum_length(&self) -> usize {
        self.starts[self.n_harmonics()]
    }

    /// The place in a spectrum of each of a ring's harmonics.
    pub fn places(&self, ring: usize) -> impl Iterator<Item = usize> + '_ {
        let from_end = self.rings.len() - ring;
        self.starts[1..=self.rings[ring].n_harmonics].iter().map(move |end| end - from_end)
    }

    /// The samples round a point, given in voxels, and their weights.
    pub fn stencil(&self, x: f64, y: f64) -> Stencil {
        let place = ((x * x + y * y).sqrt() - self.rings[0].radius as f64).max(0.0);
        let inner = (place as usize).min(self.rings.len() - 2);
        let outward = (place - inner as f64).min(1.0);
        let turn = (y.atan2(x) / TAU).rem_euclid(1.0);
        let on = |ring: &Ring, share: f64| {
            let sample = ((turn * ring.n_samples as f64) as usize).min(ring.n_samples - 1);
            let onward = turn * ring.n_samples as f64 - sample as f64;
            (
                (ring.start + sample) as u32,
                [(share * (1.0 - onward)) as f32, (share * onward) as f32],
            )
        };
        let (near, far) =
            (on(&self.rings[inner], 1.0 - outward), on(&self.rings[inner + 1], outward));
        Stencil { samples: [near.0, far.0], weights: [near.1, far.1] }
    }
}

/// Two neighbouring samples on each of two rings.
#[derive(Clone, Copy, Default)]
pub struct Stencil {
    pub samples: [u32; 2],
    pub weights: [[f32; 2]; 2],
}

/// Two real images on the grid are transformed at once, as the two parts of a complex one.
pub struct Transform {
    pub layout: Layout,
    ffts: Vec<Arc<dyn Fft<f32>>>,
}

pub struct Samples {
    pub values: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl Transform {
    pub fn new(layout: Layout) -> Self {
        let mut planner = FftPlanner::new();
        Self {
            ffts: layout
                .rings
                .iter()
                .map(|ring| planner.plan_fft_forward(ring.n_samples))
                .collect(),
            layout,
        }
    }

    pub fn samples(&self) -> Result<Samples> {
        let scratch = self.ffts.iter().map(|fft| fft.get_inplace_scratch_len()).max().unwrap_or(0);
        Ok(Samples {
            values: memory::filled(self.layout.n_samples, Complex32::ZERO)?,
            scratch: memory::filled(scratch, Complex32::ZERO)?,
        })
    }

    pub fn spectra(&self) -> Result<[Vec<Complex32>; 2]> {
        let spectrum = || memory::filled(self.layout.spectrum_length(), Complex32::ZERO);
        Ok([spectrum()?, spectrum()?])
    }

    /// `spectrum[m, ring] = Σ sample · exp(i m φ)` for both images. Leaves the samples 0.
    pub fn analyse(
        &self,
        samples: &mut Samples,
        first: &mut [Complex32],
        second: &mut [Complex32],
    ) {
        let second = &mut second[..first.len()];
        for (index, (ring, fft)) in self.layout.rings.iter().zip(&self.ffts).enumerate() {
            let (n, values) =
                (ring.n_samples, &mut samples.values[ring.start..=ring.start + ring.n_samples]);
            let wrapped = values[n];
            values[0] += wrapped;
            fft.process_with_scratch(&mut values[..n], &mut samples.scratch);
            values[n] = values[0];
            let (down, up) = (&values[..ring.n_harmonics], &values[n + 1 - ring.n_harmonics..]);
            for ((place, down), up) in self.layout.places(index).zip(down).zip(up.iter().rev()) {
                // One expression for all four numbers, which compiles to a few vector instructions.
                let (a, b) = ([up.re, up.im, up.im, down.re], [down.re, -down.im, down.im, -up.re]);
                let parts: [f32; 4] = std::array::from_fn(|part| 0.5 * (a[part] + b[part]));
                first[place] = Complex32::new(parts[0], parts[1]);
                second[place] = Complex32::new(parts[2], parts[3]);
            }
            values.fill(Complex32::ZERO);
        }
    }

    /// The adjoint of [`Self::analyse`]: `sample = Re Σ spectrum[m, ring] · exp(-i m φ)`.
    pub fn synthesise(&self, first: &[Complex32], second: &[Complex32], samples: &mut Samples) {
        for (index, (ring, fft)) in self.layout.rings.iter().zip(&self.ffts).enumerate() {
            let (n, values) =
                (ring.n_samples, &mut samples.values[ring.start..=ring.start + ring.n_samples]);
            values.fill(Complex32::ZERO);
            for (m, place) in self.layout.places(index).enumerate() {
                values[m] += (first[place] + Complex32::I * second[place]) * 0.5;
                values[(n - m) % n] +=
                    (first[place].conj() + Complex32::I * second[place].conj()) * 0.5;
            }
            fft.process_with_scratch(&mut values[..n], &mut samples.scratch);
            values[n] = values[0];
        }
    }

    /// For each place in a spectrum, what turns a product of two spectra into a sum over photons.
    /// It counts the negative harmonics, and undoes the blur of spreading between two samples.
    pub fn weights(&self) -> Vec<f32> {
        let mut weights = vec![0.0; self.layout.spectrum_length()];
        for (index, ring) in self.layout.rings.iter().enumerate() {
            for (m, place) in self.layout.places(index).enumerate() {
                let phase = PI * m as f64 / ring.n_samples as f64;
                let weight = if m == 0 { 1.0 } else { 2.0 * (phase / phase.sin()).powi(2) };
                weights[place] = (weight / ring.n_samples as f64) as f32;
            }
        }
        weights
    }
}

/// Adds `value` to the first image (`PART` 0) or the second.
#[inline(always)]
pub fn spread<const PART: usize>(samples: &mut [Complex32], stencil: &Stencil, value: f32) {
    // Spelled out, since a nested `map` is not inlined.
    let (Stencil { samples: places, weights: [[a, b], [c, d]] }, v) = (*stencil, value);
    for (sample, shares) in places.into_iter().zip([[a * v, b * v], [c * v, d * v]]) {
        for (slot, share) in samples[sample as usize..sample as usize + 2].iter_mut().zip(shares) {
            *(if PART == 0 { &mut slot.re } else { &mut slot.im }) += share;
        }
    }
}

impl Samples {
    pub fn interpolate(&self, stencil: &Stencil) -> Complex32 {
        let on_ring = |ring: usize| {
            let (sample, weights) = (stencil.samples[ring] as usize, stencil.weights[ring]);
            self.values[sample] * weights[0] + self.values[sample + 1] * weights[1]
        };
        on_ring(0) + on_ring(1)
    }
}
