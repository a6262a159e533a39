//! The shape of the polar grid.

use std::f64::consts::TAU;

use crate::data::Geometry;

/// However few rotations are asked for, a pattern has detail up to about this harmonic.
const LEAST_HARMONICS: usize = 48;
/// Samples for each period of the top harmonic. With fewer, spreading a photon would blur it away.
const OVERSAMPLING: f64 = 2.8;

/// Rings lie one voxel apart. They go in pairs of one length, whose samples alternate in memory,
/// so that a pair is transformed at once, as the two parts of complex numbers.
pub struct Ring {
    pub radius: usize,
    /// Where its samples start. One more follows them, which stands for the first.
    pub start: usize,
    pub n_samples: usize,
    pub n_harmonics: usize,
}

impl Ring {
    /// The places of its samples, and then of the one that stands for the first.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (self.start..self.start + 2 * self.n_samples + 1).step_by(2)
    }
}

/// A *spectrum* lists harmonic after harmonic, each on the rings that have it.
pub struct Rings {
    pub rings: Vec<Ring>,
    /// Those that pixels reach. One more may complete the last pair.
    pub n_reached: usize,
    /// The samples of all rings.
    pub n_samples: usize,
    /// Where each harmonic starts in a spectrum, and then the spectrum's length.
    pub starts: Vec<usize>,
}

/// Two neighbouring samples on each of two rings.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub struct Stencil {
    pub samples: [u32; 2],
    pub weights: [[f32; 2]; 2],
}

impl Rings {
    pub fn new(geometry: &Geometry) -> Self {
        let most = (geometry.n_rotations() * geometry.symmetry / 2).max(LEAST_HARMONICS) + 1;
        let radii = geometry.span.0 as usize..geometry.n_rings();
        let (mut rings, mut total) = (Vec::new(), 0);
        for inner in radii.clone().step_by(2) {
            // A sample for each voxel along the ring is enough for any class.
            let least = (TAU * (inner + 1) as f64).min(OVERSAMPLING * most as f64) as usize;
            let power = least.max(8).next_power_of_two();
            let n_samples = if power / 4 * 3 >= least.max(8) { power / 4 * 3 } else { power };
            let n_harmonics = most.min(2 * inner + 3);
            for part in [0, 1] {
                rings.push(Ring {
                    radius: inner + part,
                    start: total + part,
                    n_samples,
                    n_harmonics,
                });
            }
            total += 2 * (n_samples + 1);
        }
        let mut starts = vec![0];
        for m in 0..rings.last().map_or(0, |ring| ring.n_harmonics) {
            starts.push(starts[m] + rings.iter().filter(|ring| ring.n_harmonics > m).count());
        }
        Self { rings, n_reached: radii.len(), n_samples: total, starts }
    }

    pub fn n_harmonics(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn spectrum_length(&self) -> usize {
        self.starts[self.n_harmonics()]
    }

    /// The ring of the sample at a place.
    pub fn ring_of(&self, place: usize) -> usize {
        self.rings.partition_point(|ring| ring.start <= place | 1) - 2 + place % 2
    }

    /// The place in a spectrum of each of a ring's harmonics.
    pub fn places(&self, ring: usize) -> impl Iterator<Item = usize> + '_ {
        let from_end = self.rings.len() - ring;
        self.starts[1..=self.rings[ring].n_harmonics].iter().map(move |end| end - from_end)
    }

    /// The samples round a point, given in voxels. Their weights add up to `weight(ring)`'s mean.
    pub fn stencil(&self, (x, y): (f64, f64), weight: impl Fn(&Ring) -> f64) -> Stencil {
        let place = ((x * x + y * y).sqrt() - self.rings[0].radius as f64).max(0.0);
        let inner = (place as usize).min(self.n_reached - 2);
        let outward = (place - inner as f64).min(1.0);
        let turn = (y.atan2(x) / TAU).rem_euclid(1.0);
        let on = |ring: &Ring, share: f64| {
            let sample = ((turn * ring.n_samples as f64) as usize).min(ring.n_samples - 1);
            let onward = turn * ring.n_samples as f64 - sample as f64;
            let weights = [1.0 - onward, onward].map(|part| (weight(ring) * share * part) as f32);
            ((ring.start + 2 * sample) as u32, weights)
        };
        let (near, far) =
            (on(&self.rings[inner], 1.0 - outward), on(&self.rings[inner + 1], outward));
        Stencil { samples: [near.0, far.0], weights: [near.1, far.1] }
    }
}

impl Stencil {
    #[inline(always)]
    pub fn spread(&self, value: f32, samples: &mut [f32]) {
        for (&first, weights) in self.samples.iter().zip(&self.weights) {
            let three = &mut samples[first as usize..first as usize + 3];
            three[0] += weights[0] * value;
            three[2] += weights[1] * value;
        }
    }

    #[inline(always)]
    pub fn interpolate(&self, samples: &[f32]) -> f32 {
        let on_ring = |ring: usize| {
            let three = &samples[self.samples[ring] as usize..][..3];
            three[0] * self.weights[ring][0] + three[2] * self.weights[ring][1]
        };
        on_ring(0) + on_ring(1)
    }
}
