//! How alike two classes are, whatever their brightness and their angle.
//!
//! The distance is `Σ (√p - √q)²` over the detector, for the two patterns as probabilities. Twice
//! that is about the log-likelihood that a photon of one loses when put down to the other.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::context::Context;
use crate::data::geometry::Turn;
use crate::data::{Stack, memory};
use crate::error::Result;
use crate::parallel;

const MOST_RINGS: usize = 48;
const SAMPLES: usize = 256;
const HARMONICS: usize = 64;
/// Far finer than any set of rotations, so that a copy half a step round is still a copy.
const ANGLES: usize = 2048;
/// Alignment makes two copies of a class differ by a few times their estimated noise.
const NOISE_MARGIN: f64 = 3.0;
/// What interpolation leaves between two copies that have no noise.
const LEAST_DISTANCE: f64 = 2e-4;

pub struct Likeness {
    /// `[class][ring][m]` of `√p`, of unit length.
    spectra: Vec<Vec<Complex32>>,
    fft: Arc<dyn Fft<f32>>,
}

impl Likeness {
    pub fn new(context: &Context, images: &Stack) -> Result<Self> {
        let geometry = context.geometry;
        let exposure =
            geometry.ring_sums(|i| if geometry.orients(i) { geometry.correction[i] } else { 0.0 });
        let step = exposure.len().div_ceil(MOST_RINGS);
        let merged = |(first, weights): (usize, &[f64])| {
            let weight: f64 = weights.iter().sum();
            let moment: f64 = (first..).zip(weights).map(|(ring, w)| ring as f64 * w).sum();
            (weight > 0.0).then_some((moment / weight, weight))
        };
        let rings: Vec<(f64, f64)> =
            (0..).step_by(step).zip(exposure.chunks(step)).filter_map(merged).collect();
        let directions: Vec<Turn> =
            (0..SAMPLES).map(|at| Turn::new(TAU * at as f64 / SAMPLES as f64)).collect();
        let mut planner = FftPlanner::new();
        let fft = planner.plan_fft_forward(SAMPLES);
        let spectrum = |class: usize| {
            context.monitor.check()?;
            let mut spectrum: Vec<Complex32> = Vec::new();
            for &(radius, weight) in &rings {
                let tap = |turn: &Turn| geometry.grid.turned_tap((radius, 0.0), *turn);
                let amplitude = |turn| (weight * tap(turn).sample(&images[class])).sqrt();
                let mut ring: Vec<Complex32> =
                    directions.iter().map(|turn| Complex32::from(amplitude(turn) as f32)).collect();
                fft.process(&mut ring);
                // Harmonic 0 has no negative twin.
                ring[0] *= std::f32::consts::FRAC_1_SQRT_2;
                spectrum.extend(&ring[..HARMONICS]);
            }
            let power: f64 = spectrum.iter().map(|value| f64::from(value.norm_sqr())).sum();
            let length = power.sqrt().max(1e-30);
            memory::collect(spectrum.iter().map(|value| value / length as f32))
        };
        let spectra = parallel::map(0..images.n_rows(), spectrum)?;
        Ok(Self { spectra, fft: planner.plan_fft_forward(ANGLES) })
    }

    /// The distance at each of [`ANGLES`] relative angles.
    fn by_angle(&self, a: usize, b: usize) -> impl Iterator<Item = f64> {
        let mut overlap = vec![Complex32::ZERO; ANGLES];
        for (a, b) in self.spectra[a].chunks(HARMONICS).zip(self.spectra[b].chunks(HARMONICS)) {
            overlap.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b.conj());
        }
        self.fft.process(&mut overlap);
        overlap.into_iter().map(|overlap| (2.0 - 2.0 * f64::from(overlap.re)).max(0.0))
    }

    /// For every two classes, their distance at the best angle, less what their noise explains.
    /// Copies of one class come out negative.
    pub fn excess_distances(&self, context: &Context, noise: &[f64]) -> Result<Stack> {
        let excess = |a: usize, b: usize| {
            let least = self.by_angle(a, b).fold(f64::MAX, f64::min);
            least - NOISE_MARGIN * (noise[a] + noise[b]) - LEAST_DISTANCE
        };
        let n_classes = noise.len();
        let (mut distances, _) = context.map_classes(n_classes, n_classes, |a, row| {
            row[..=a].iter_mut().enumerate().for_each(|(b, slot)| *slot = excess(a, b));
            Ok([])
        })?;
        for a in 0..n_classes {
            (0..a).for_each(|b| distances[b][a] = distances[a][b]);
        }
        Ok(distances)
    }

    /// The mean distance of a class from itself, turned by each angle so many times.
    pub fn distance_when_turned(
        &self,
        class: usize,
        angles: impl Iterator<Item = (f64, f64)>,
    ) -> f64 {
        let distances: Vec<f64> = self.by_angle(class, class).collect();
        let at = |angle: f64| {
            distances[(angle.rem_euclid(TAU) / TAU * ANGLES as f64).round() as usize % ANGLES]
        };
        let (sum, count) = angles.fold((0.0, 0.0), |(sum, count), (angle, times)| {
            (sum + times * at(angle), count + times)
        });
        sum / f64::max(count, 1.0)
    }
}
