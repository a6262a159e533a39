//! The pattern of one discrete class: a few soft blobs, each with its own phase, so that it has no
//! symmetry at all.

use std::f64::consts::TAU;

use ndarray::Array2;
use rand::RngExt;
use rand_pcg::Pcg64;

use super::panel::Pixel;
use crate::data::memory;
use crate::error::Result;

/// The polar table out to the detector's edge, fine enough that its nearest entry serves.
const RINGS: usize = 384;
const SPOKES: usize = 1536;

/// The nearest ring and spoke to a place given in detector radii.
pub fn polar([x, y]: [f64; 2]) -> [usize; 2] {
    [ring(x.hypot(y)), spokes(y.atan2(x))]
}

fn ring(radius: f64) -> usize {
    (radius * (RINGS - 1) as f64).round() as usize
}

pub fn spokes(angle: f64) -> usize {
    (angle.rem_euclid(TAU) / TAU * SPOKES as f64).round() as usize % SPOKES
}

/// Intensity by `[ring, spoke]`.
pub struct Pattern(Array2<f32>);

impl Pattern {
    /// One that reaches so many detector radii from the beam.
    pub fn random(reach: f64, rng: &mut Pcg64) -> Result<Self> {
        struct Blob {
            centre: (f64, f64),
            width: f64,
            amplitude: f64,
            phase: f64,
        }
        let blobs: Vec<_> = (0..rng.random_range(3..=5))
            .map(|_| Blob {
                centre: (rng.random_range(-8.0..8.0), rng.random_range(-8.0..8.0)),
                width: rng.random_range(0.5..1.5),
                amplitude: rng.random_range(0.6..1.0),
                phase: rng.random_range(0.0..TAU),
            })
            .collect();
        let mut table = memory::zero_array((ring(reach) + 1, SPOKES))?;
        let directions: Vec<_> =
            (0..SPOKES).map(|j| (TAU * j as f64 / SPOKES as f64).sin_cos()).collect();
        for (ring, mut values) in table.rows_mut().into_iter().enumerate() {
            let q = ring as f64 / (RINGS - 1) as f64;
            let fall = |blob: &Blob| (-(q * blob.width).powi(2) / 2.0).exp() / (1.0 + 6.0 * q * q);
            let amplitudes: Vec<_> = blobs.iter().map(|blob| blob.amplitude * fall(blob)).collect();
            for (value, (sin, cos)) in values.iter_mut().zip(&directions) {
                let (mut real, mut imaginary) = (0.0, 0.0);
                for (blob, amplitude) in blobs.iter().zip(&amplitudes) {
                    let phase =
                        (blob.phase + q * (cos * blob.centre.0 + sin * blob.centre.1)) as f32;
                    real += *amplitude as f32 * phase.cos();
                    imaginary += *amplitude as f32 * phase.sin();
                }
                // A faint floor, as a real pattern has, keeps every count possible.
                *value = real * real + imaginary * imaginary + 0.01 * amplitudes[0].powi(2) as f32;
            }
        }
        Ok(Self(table))
    }

    /// Scales it to give so many photons, as a mean over angles.
    pub fn scale_to(&mut self, photons: f64, pixels: &[Pixel]) {
        let means: Vec<f64> =
            self.0.rows().into_iter().map(|ring| f64::from(ring.sum()) / SPOKES as f64).collect();
        let mean = |[x, y]: [f64; 2]| means[ring(x.hypot(y))];
        let total: f64 = pixels.iter().map(|pixel| pixel.correction * mean(pixel.place)).sum();
        self.0 *= (photons / total) as f32;
    }

    /// At a place that is turned by so many spokes. The last ring stands for all beyond it.
    pub fn at(&self, [ring, spoke]: [usize; 2], turn: usize) -> f64 {
        self.0[[ring.min(self.0.nrows() - 1), (spoke + turn) % SPOKES]].into()
    }
}
