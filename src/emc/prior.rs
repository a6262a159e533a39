//! The pull toward the radial mean, adapted to the signal of each ring and each scale of detail.
//!
//! A class's departure from its radial mean is split into bands of spatial frequency. On each ring
//! a band is kept as far as its power stands above its noise, as in a Wiener filter. A particle of
//! finite size has no fine speckle, so the upper bands go wherever the data do not insist on them.
//!
//! The parts that are even and odd under a half turn are judged apart. Many patterns obey Friedel's
//! law, and their odd part would otherwise grow from noise, as frames pick the side that suits it.

use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::classes::Origin;
use super::context::scramble;
use crate::backend::Sums;
use crate::data::geometry::{at_radius, extend_profile, spread_on_rings};
use crate::data::{Geometry, memory};
use crate::error::Result;

/// The centre of the finest band, in cycles a voxel, and the ratio from each band to the next.
const FINEST: f64 = 0.33;
const BAND_RATIO: f64 = 1.5;
/// A band is dropped where its power is under this many times its noise. Alignment feeds noise
/// back into both half sets, so 1 would not be enough.
const THRESHOLD: f64 = 2.0;
/// The odd part keeps at least this share of the even part's gain, so that a real one can grow.
const ODD_SHARE: f64 = 0.4;
/// Photons' worth of belief that a ring is as bright as its neighbourhood.
const RING_BELIEF: f64 = 2.0;

/// One class's sums.
pub struct Halves<'a> {
    pub counts: [&'a [f64]; 2],
    pub exposure: [&'a [f64]; 2],
}

impl<'a> Halves<'a> {
    pub fn of(halves: &'a [Sums; 2], class: usize) -> Self {
        Self {
            counts: [0, 1].map(|half| &halves[half].counts[class]),
            exposure: [0, 1].map(|half| &halves[half].exposure[class]),
        }
    }

    pub fn counts(&self, voxel: usize) -> f64 {
        self.counts[0][voxel] + self.counts[1][voxel]
    }

    pub fn exposure(&self, voxel: usize) -> f64 {
        self.exposure[0][voxel] + self.exposure[1][voxel]
    }
}

/// A voxel that the detector can reach.
#[derive(Clone, Copy)]
struct Site {
    voxel: u32,
    /// Its place in the padded square that is transformed.
    place: u32,
    /// The place of the voxel opposite it.
    opposite: u32,
    ring: u32,
    outward: f32,
}

impl Site {
    /// The parts that are even and odd under a half turn.
    fn parts(&self, band: &[Complex32]) -> [Complex32; 2] {
        let (here, opposite) = (band[self.place as usize], band[self.opposite as usize]);
        [(here + opposite) * 0.5, (here - opposite) * 0.5]
    }
}

pub struct Prior {
    threshold: f64,
    n_rings: usize,
    radii: Vec<f64>,
    /// Ordered by ring.
    sites: Vec<Site>,
    /// Voxels on each ring.
    areas: Vec<f64>,
    side: usize,
    fft: Arc<dyn Fft<f32>>,
    n_bands: usize,
    /// Each frequency's place among the bands: 0 is the finest.
    band_places: Vec<f32>,
}

/// A triangular window over rings.
fn smooth(values: &[f64], width: f64) -> Vec<f64> {
    let reach = width as usize;
    let around = |ring: usize| {
        let near = ring.saturating_sub(reach)..values.len().min(ring + reach + 1);
        near.map(|other| values[other] * (1.0 - ring.abs_diff(other) as f64 / (width + 1.0))).sum()
    };
    (0..values.len()).map(around).collect()
}

/// One class on the rings.
struct Radial {
    exposure: Vec<f64>,
    mean: Vec<f64>,
    /// The mean without its own fringes, which flattens the image and adds no detail to it.
    envelope: Vec<f64>,
}

impl Prior {
    pub fn new(geometry: &Geometry, strength: f64) -> Result<Self> {
        let (grid, n_rings) = (geometry.grid, geometry.n_rings() + 2);
        let side = (grid.size + 2..)
            .find(|n| [1, 3, 5, 9].contains(&(n >> n.trailing_zeros())))
            .expect("powers of two go on");
        let radii = memory::collect((0..grid.n_voxels()).map(|voxel| {
            let (x, y) = grid.position(voxel);
            (x * x + y * y).sqrt()
        }))?;
        let (mut sites, mut areas) = (Vec::new(), vec![0.0; n_rings]);
        memory::reserve(&mut sites, radii.len())?;
        for (voxel, &radius) in
            radii.iter().enumerate().filter(|(_, radius)| **radius < (n_rings - 1) as f64)
        {
            let (m, n, last) = (voxel / grid.size, voxel % grid.size, grid.size / 2 * 2);
            let (place, opposite) = (m * side + n, (last - m) * side + last - n);
            sites.push(Site {
                voxel: voxel as u32,
                place: place as u32,
                opposite: opposite as u32,
                ring: radius as u32,
                outward: radius.fract() as f32,
            });
            spread_on_rings(&mut areas, radius, 1.0);
        }
        sites.sort_unstable_by_key(|site| (site.ring, site.voxel));
        // The coarsest band holds the few cycles across the whole image.
        let n_bands = ((FINEST * grid.size as f64 / 4.0).ln() / BAND_RATIO.ln())
            .round()
            .clamp(2.0, 9.0) as usize
            + 1;
        let band_places = memory::collect((0..side * side).map(|at| {
            let [u, v] =
                [at / side, at % side].map(|index| index.min(side - index) as f32 / side as f32);
            (0.5 * ((FINEST * FINEST) as f32 / (u * u + v * v)).ln() / BAND_RATIO.ln() as f32)
                .clamp(0.0, (n_bands - 1) as f32)
        }))?;
        Ok(Self {
            threshold: THRESHOLD * strength,
            n_rings,
            radii,
            sites,
            areas,
            side,
            fft: FftPlanner::new().plan_fft_forward(side),
            n_bands,
            band_places,
        })
    }

    fn radial(&self, sums: &Halves) -> Radial {
        let (mut counts, mut exposure) = (vec![0.0; self.n_rings], vec![0.0; self.n_rings]);
        for voxel in self.sites.iter().map(|site| site.voxel as usize) {
            spread_on_rings(&mut counts, self.radii[voxel], sums.counts(voxel));
            spread_on_rings(&mut exposure, self.radii[voxel], sums.exposure(voxel));
        }
        let width = (self.n_rings as f64 / 10.0).max(2.0);
        let (near_counts, near_exposure) = (smooth(&counts, width), smooth(&exposure, width));
        let mean_of = |ring: usize| {
            (counts[ring] + RING_BELIEF)
                / (exposure[ring] + RING_BELIEF * near_exposure[ring] / (near_counts[ring] + 0.5))
        };
        let mut mean: Vec<f64> = (0..self.n_rings).map(mean_of).collect();
        extend_profile(&mut mean, &exposure);
        let (logs, weights) = (
            smooth(&mean.iter().map(|mean| mean.ln()).collect::<Vec<_>>(), width),
            smooth(&vec![1.0; self.n_rings], width),
        );
        Radial {
            envelope: logs.iter().zip(weights).map(|(log, weight)| (log / weight).exp()).collect(),
            mean,
            exposure,
        }
    }

    /// The flattened departure from the radial mean as the real part, and a sample of its noise
    /// as the imaginary part.
    fn flatten(
        &self,
        sums: &Halves,
        origin: Origin,
        radial: &Radial,
        old: &[f64],
        out: &mut [Complex32],
    ) {
        let share = sums.exposure[0].iter().sum::<f64>() / radial.exposure.iter().sum::<f64>();
        let from_halves = origin == Origin::Posterior && (0.1..0.9).contains(&share);
        let typical = |ring: usize| {
            let near = ring.saturating_sub(2)..self.n_rings.min(ring + 3);
            near.map(|ring| radial.exposure[ring] / self.areas[ring].max(1.0))
                .fold(f64::MIN_POSITIVE, f64::max)
        };
        let enough: Vec<f64> = (0..self.n_rings).map(|ring| 0.3 * typical(ring)).collect();
        let per_half = 1.0 / (share * (1.0 - share)).sqrt();
        for site in &self.sites {
            let (voxel, radius) = (site.voxel as usize, self.radii[site.voxel as usize]);
            let (counts, exposure) = (sums.counts(voxel), sums.exposure(voxel));
            if exposure > 1e-6 * enough[site.ring as usize] {
                let mean = at_radius(&radial.mean, radius);
                // A voxel that pixels only graze leans on its old value, lest its noise spread.
                let weight = exposure.max(enough[site.ring as usize]);
                let departure = counts - exposure * mean
                    + (weight - exposure) * 0.8 * (old[voxel].min(10.0 * mean) - mean);
                let noise = if from_halves {
                    (sums.counts[0][voxel] - counts * sums.exposure[0][voxel] / exposure) * per_half
                } else {
                    counts.sqrt() * if scramble(0, voxel) & 1 == 0 { 1.0 } else { -1.0 }
                };
                let scale = 1.0 / (weight * at_radius(&radial.envelope, radius));
                out[site.place as usize] =
                    Complex32::new((departure * scale) as f32, (noise * scale) as f32);
            }
        }
    }

    /// Two passes of row transforms, each followed by a transposition but for the last.
    fn transform(
        &self,
        values: &mut [Complex32],
        out: &mut [Complex32],
        scratch: &mut [Complex32],
    ) {
        self.fft.process_with_scratch(values, scratch);
        transpose::transpose(values, out, self.side, self.side);
        self.fft.process_with_scratch(out, scratch);
    }

    /// Replaces `image` by its new estimate, and returns that estimate's noise.
    pub fn apply(&self, sums: &Halves, origin: Origin, image: &mut [f64]) -> Result<f64> {
        let radial = self.radial(sums);
        let square = || memory::filled(self.side * self.side, Complex32::ZERO);
        let (mut work, mut spectrum, mut band) = (square()?, square()?, square()?);
        let mut scratch = memory::filled(self.fft.get_inplace_scratch_len(), Complex32::ZERO)?;
        self.flatten(sums, origin, &radial, image, &mut work);
        self.transform(&mut work, &mut spectrum, &mut scratch);

        let mut kept: Vec<f32> = memory::zeros(self.sites.len())?;
        let mut variance = vec![0.0; self.n_rings];
        for index in 0..self.n_bands {
            // The forward transform of the conjugate is the conjugate of the inverse.
            let scale = 1.0 / spectrum.len() as f32;
            for ((out, value), place) in work.iter_mut().zip(&spectrum).zip(&self.band_places) {
                *out = value.conj() * (scale * (1.0 - (place - index as f32).abs()).max(0.0));
            }
            self.transform(&mut work, &mut band, &mut scratch);
            let gains = self.gains(index, &band, &mut variance);
            for (site, kept) in self.sites.iter().zip(&mut kept) {
                let (inner, outer) = (gains[site.ring as usize], gains[site.ring as usize + 1]);
                for (part, value) in site.parts(&band).into_iter().enumerate() {
                    *kept += value.re * (inner[part] + site.outward * (outer[part] - inner[part]));
                }
            }
        }

        image
            .iter_mut()
            .zip(&self.radii)
            .for_each(|(value, &radius)| *value = at_radius(&radial.mean, radius));
        let floor: Vec<f64> = (0..self.n_rings)
            .map(|ring| {
                (0.3 * variance[ring].sqrt() * radial.envelope[ring])
                    .min(0.1 * radial.mean[ring])
                    .max(1e-4 * radial.mean[ring])
            })
            .collect();
        for (site, &kept) in self.sites.iter().zip(&kept) {
            let (value, radius) =
                (&mut image[site.voxel as usize], self.radii[site.voxel as usize]);
            let linear = *value + f64::from(kept) * at_radius(&radial.envelope, radius);
            // No voxel can be known to be darker than the noise, and a photon on a false zero costs dearly.
            let least = at_radius(&floor, radius);
            *value =
                (0.5 * (linear + (linear * linear + 4.0 * least * least).sqrt())).max(0.5 * least);
        }
        let over_rings = |value: &dyn Fn(usize) -> f64| {
            (0..self.n_rings).map(|ring| radial.exposure[ring] * value(ring)).sum::<f64>()
        };
        Ok(over_rings(&|ring| {
            variance[ring] * radial.envelope[ring].powi(2) / (4.0 * radial.mean[ring])
        }) / over_rings(&|ring| radial.mean[ring]))
    }

    /// How much of a band's even and odd part to keep on each ring. Adds the error that is then
    /// left to `variance`.
    fn gains(&self, index: usize, band: &[Complex32], variance: &mut [f64]) -> Vec<[f32; 2]> {
        let mut sums = [(); 4].map(|()| vec![0.0; self.n_rings]);
        for ring in self.sites.chunk_by(|a, b| a.ring == b.ring) {
            let mut squares = [0.0; 4];
            for [even, odd] in ring.iter().map(|site| site.parts(band)) {
                squares
                    .iter_mut()
                    .zip([even.re, even.im, odd.re, odd.im])
                    .for_each(|(sum, value)| *sum += value * value);
            }
            sums.iter_mut()
                .zip(squares)
                .for_each(|(sums, square)| sums[ring[0].ring as usize] = f64::from(square));
        }
        // Half of the band's period.
        let width = (0.5 * BAND_RATIO.powi(index as i32) / FINEST).max(3.0);
        let [even_power, even_noise, odd_power, odd_noise] = sums.map(|sums| smooth(&sums, width));
        let areas = smooth(&self.areas, width);

        let gains = |ring: usize| {
            let gain = |power: f64, noise: f64| {
                (1.0 - self.threshold * noise / power.max(f64::MIN_POSITIVE)).max(0.0)
            };
            let even = gain(even_power[ring], even_noise[ring]);
            // Frames that cannot tell the two sides apart hide the odd noise, but would bring it out.
            let odd =
                gain(odd_power[ring], odd_noise[ring].max(even_noise[ring])).max(ODD_SHARE * even);
            // Neighbouring bands overlap, so their errors add up to more than their sum.
            variance[ring] += 1.5 * (even * even_noise[ring] + odd * odd_noise[ring]) / areas[ring];
            [even as f32, odd as f32]
        };
        (0..self.n_rings).map(gains).collect()
    }
}
