//! The pull toward the radial mean, adapted to the signal of each ring and each scale of detail.
//!
//! A class's departure from its radial mean is split into bands of spatial frequency. On each ring
//! a band is kept as far as its power stands above its noise, as in a Wiener filter. A particle of
//! finite size has no fine speckle, so the upper bands go wherever the data do not insist on them.
//!
//! ```text
//! D        = (counts / exposure - mean) / envelope
//! N        = the same for half the difference between the half sets
//! gain     = max(0, 1 - THRESHOLD · strength · <N_band²> / <D_band²>), with <> over nearby rings
//! estimate = mean + envelope · Σ gain · D_band, kept softly above 0
//! ```
//!
//! The parts that are even and odd under a half turn are judged apart. Many patterns obey Friedel's
//! law, and their odd part would otherwise grow from noise, as frames pick the side that suits it.

use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::random::scramble;
use crate::data::geometry::{at_radius, extend_profile, spread_on_rings};
use crate::data::{Geometry, memory, stack};
use crate::error::Result;
use crate::parallel;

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
/// A ring's neighbourhood is this share of all rings to either side.
const NEIGHBOURHOOD: f64 = 0.1;
/// The coarsest band holds about so many cycles across the whole image.
const COARSEST_CYCLES: f64 = 4.0;
/// The fewest and the most bands. More would cost a transform each, for detail that is never noise.
const BANDS: (f64, f64) = (3.0, 10.0);
/// A band's power is averaged over half of its period to either side, but at least so many rings.
const LEAST_WINDOW: f64 = 3.0;
/// A voxel with less than this share of enough exposure has only the rounding of the sums.
const UNSEEN: f64 = 1e-6;
/// A voxel with less than this share of the exposure that is usual on its ring is only grazed. It
/// makes the rest up from its old departure, lest its noise spread. That is faded, and bounded in
/// units of the mean, so that it cannot last or grow without photons.
const GRAZED: f64 = 0.3;
const OLD_FADE: f64 = 0.8;
const OLD_BOUND: f64 = 10.0;
/// Half sets tell the noise only if the smaller has at least this share of the exposure.
const LEAST_HALF: f64 = 0.1;
/// Neighbouring bands overlap, so their errors add up to this much more than their sum.
const BAND_OVERLAP: f64 = 1.5;
/// No voxel can be known to be darker than the noise, and a photon on a false zero costs dearly. So
/// the estimate bends away from 0 at this share of the noise, within these shares of the ring's mean.
const FLOOR_NOISE: f64 = 0.3;
const FLOOR_BOUNDS: (f64, f64) = (1e-4, 0.1);

/// How the noise of an estimate is best judged.
#[derive(Clone, Copy, PartialEq)]
pub enum NoiseSource {
    /// From their difference, for frames that were shared out by their posteriors.
    HalfSets,
    /// From the counts, for a few frames in given poses.
    Photons,
}

/// Some frames merged into one class. `counts / exposure` is their estimate of it.
pub struct Merged {
    /// The photons put down to the particle.
    pub counts: Vec<f64>,
    /// The photons that an intensity of 1 would have given.
    pub exposure: Vec<f64>,
}

pub struct Halves(pub [Merged; 2]);

impl Halves {
    pub fn counts(&self, voxel: usize) -> f64 {
        self.0[0].counts[voxel] + self.0[1].counts[voxel]
    }

    pub fn exposure(&self, voxel: usize) -> f64 {
        self.0[0].exposure[voxel] + self.0[1].exposure[voxel]
    }

    pub fn photons(&self) -> f64 {
        self.0.iter().flat_map(|half| &half.counts).sum()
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
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let (grid, n_rings) = (geometry.grid, geometry.n_rings() + 2);
        // Lengths with only small factors transform fast.
        let side = (grid.size + 2..)
            .find(|n| [1, 3, 5, 9].contains(&(n >> n.trailing_zeros())))
            .expect("powers of two go on");
        let radii = parallel::tabulate(grid.n_voxels(), |voxel| grid.radius(voxel))?;
        let (mut sites, mut areas) = (Vec::new(), vec![0.0; n_rings]);
        memory::reserve(&mut sites, radii.len())?;
        let reached = radii.iter().enumerate().filter(|(_, r)| **r < (n_rings - 1) as f64);
        for (voxel, &radius) in reached {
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
        let steps = (FINEST * grid.size as f64 / COARSEST_CYCLES).ln() / BAND_RATIO.ln();
        let n_bands = steps.round().clamp(BANDS.0 - 1.0, BANDS.1 - 1.0) as usize + 1;
        let band_places = parallel::tabulate(side * side, |at| {
            let [u, v] =
                [at / side, at % side].map(|index| index.min(side - index) as f32 / side as f32);
            (0.5 * ((FINEST * FINEST) as f32 / (u * u + v * v)).ln() / BAND_RATIO.ln() as f32)
                .clamp(0.0, (n_bands - 1) as f32)
        })?;
        let fft = FftPlanner::new().plan_fft_forward(side);
        Ok(Self { n_rings, radii, sites, areas, side, fft, n_bands, band_places })
    }

    fn radial(&self, sums: &Halves) -> Radial {
        let (mut counts, mut exposure) = (vec![0.0; self.n_rings], vec![0.0; self.n_rings]);
        for voxel in self.sites.iter().map(|site| site.voxel as usize) {
            spread_on_rings(&mut counts, self.radii[voxel], sums.counts(voxel));
            spread_on_rings(&mut exposure, self.radii[voxel], sums.exposure(voxel));
        }
        let width = (NEIGHBOURHOOD * self.n_rings as f64).max(2.0);
        let (near_counts, near_exposure) = (smooth(&counts, width), smooth(&exposure, width));
        // Half a photon keeps a neighbourhood that has seen none off 0.
        let mean_of = |ring: usize| {
            (counts[ring] + RING_BELIEF)
                / (exposure[ring] + RING_BELIEF * near_exposure[ring] / (near_counts[ring] + 0.5))
        };
        let mut mean: Vec<f64> = (0..self.n_rings).map(mean_of).collect();
        extend_profile(&mut mean, &exposure);
        let logs = smooth(&mean.iter().map(|mean| mean.ln()).collect::<Vec<_>>(), width);
        let weights = smooth(&vec![1.0; self.n_rings], width);
        let envelope = logs.iter().zip(weights).map(|(log, weight)| (log / weight).exp()).collect();
        Radial { exposure, mean, envelope }
    }

    /// The flattened departure from the radial mean as the real part, and a sample of its noise
    /// as the imaginary part.
    fn flatten(
        &self,
        sums: &Halves,
        source: NoiseSource,
        radial: &Radial,
        old: &[f64],
        out: &mut [Complex32],
    ) {
        let share = sums.0[0].exposure.iter().sum::<f64>() / radial.exposure.iter().sum::<f64>();
        let from_halves = source == NoiseSource::HalfSets && share.min(1.0 - share) >= LEAST_HALF;
        let typical = |ring: usize| {
            let near = ring.saturating_sub(2)..self.n_rings.min(ring + 3);
            near.map(|ring| radial.exposure[ring] / self.areas[ring].max(1.0))
                .fold(f64::MIN_POSITIVE, f64::max)
        };
        let enough: Vec<f64> = (0..self.n_rings).map(|ring| GRAZED * typical(ring)).collect();
        let per_half = 1.0 / (share * (1.0 - share)).sqrt();
        for site in &self.sites {
            let (voxel, radius) = (site.voxel as usize, self.radii[site.voxel as usize]);
            let (counts, exposure) = (sums.counts(voxel), sums.exposure(voxel));
            if exposure > UNSEEN * enough[site.ring as usize] {
                let mean = at_radius(&radial.mean, radius);
                let weight = exposure.max(enough[site.ring as usize]);
                let departure = counts - exposure * mean
                    + (weight - exposure) * OLD_FADE * (old[voxel].min(OLD_BOUND * mean) - mean);
                let noise = if from_halves {
                    (sums.0[0].counts[voxel] - counts * sums.0[0].exposure[voxel] / exposure)
                        * per_half
                } else {
                    counts.sqrt() * if scramble(0, voxel) & 1 == 0 { 1.0 } else { -1.0 }
                };
                let scale = 1.0 / (weight * at_radius(&radial.envelope, radius));
                out[site.place as usize] =
                    Complex32::new((departure * scale) as f32, (noise * scale) as f32);
            }
        }
    }

    /// The 2D transform of the square that `fill` writes, transposed.
    fn transform(&self, fill: impl FnOnce(&mut [Complex32])) -> Result<Vec<Complex32>> {
        let [mut rows, mut out] =
            [memory::zeros(self.side.pow(2))?, memory::zeros(self.side.pow(2))?];
        let mut scratch = memory::zeros(self.fft.get_inplace_scratch_len())?;
        fill(&mut rows);
        self.fft.process_with_scratch(&mut rows, &mut scratch);
        transpose::transpose(&rows, &mut out, self.side, self.side);
        self.fft.process_with_scratch(&mut out, &mut scratch);
        Ok(out)
    }

    /// What is kept of one band at each site, and the error that this leaves on each ring.
    fn filter(
        &self,
        spectrum: &[Complex32],
        index: usize,
        threshold: f64,
    ) -> Result<(Vec<f32>, Vec<f64>)> {
        // The forward transform of the conjugate is the conjugate of the inverse.
        let scale = 1.0 / spectrum.len() as f32;
        let band = self.transform(|square| {
            for ((out, value), place) in square.iter_mut().zip(spectrum).zip(&self.band_places) {
                *out = value.conj() * (scale * (1.0 - (place - index as f32).abs()).max(0.0));
            }
        })?;
        let (gains, variance) = self.gains(index, &band, threshold);
        let kept = |site: &Site| {
            let (inner, outer) = (gains[site.ring as usize], gains[site.ring as usize + 1]);
            let gain = |part: usize| inner[part] + site.outward * (outer[part] - inner[part]);
            let [even, odd] = site.parts(&band);
            even.re * gain(0) + odd.re * gain(1)
        };
        Ok((memory::collect(self.sites.iter().map(kept))?, variance))
    }

    /// Replaces `image` by its new estimate, and returns that estimate's noise.
    pub fn apply(
        &self,
        sums: &Halves,
        source: NoiseSource,
        strength: f64,
        image: &mut [f64],
    ) -> Result<f64> {
        let radial = self.radial(sums);
        let spectrum =
            self.transform(|square| self.flatten(sums, source, &radial, image, square))?;
        let (mut kept, mut variance) = (memory::zeros(self.sites.len())?, vec![0.0; self.n_rings]);
        let filter = |band| self.filter(&spectrum, band, THRESHOLD * strength);
        for (band, error) in parallel::map(0..self.n_bands, filter)? {
            stack::add(&mut kept, &band);
            stack::add(&mut variance, &error);
        }

        for (value, &radius) in image.iter_mut().zip(&self.radii) {
            *value = at_radius(&radial.mean, radius);
        }
        let floor_of = |ring: usize| {
            let (noise, mean) = (variance[ring].sqrt() * radial.envelope[ring], radial.mean[ring]);
            (FLOOR_NOISE * noise).min(FLOOR_BOUNDS.1 * mean).max(FLOOR_BOUNDS.0 * mean)
        };
        let floor: Vec<f64> = (0..self.n_rings).map(floor_of).collect();
        for (site, &kept) in self.sites.iter().zip(&kept) {
            let (value, radius) =
                (&mut image[site.voxel as usize], self.radii[site.voxel as usize]);
            let linear = *value + kept * at_radius(&radial.envelope, radius);
            let least = at_radius(&floor, radius);
            // A hyperbola that is `least` at 0, and follows `linear` well above that.
            *value =
                (0.5 * (linear + (linear * linear + 4.0 * least * least).sqrt())).max(0.5 * least);
        }
        // The variance of √I is that of I over 4 I.
        let over_rings = |value: &dyn Fn(usize) -> f64| {
            (0..self.n_rings).map(|ring| radial.exposure[ring] * value(ring)).sum::<f64>()
        };
        Ok(over_rings(&|ring| {
            variance[ring] * radial.envelope[ring].powi(2) / (4.0 * radial.mean[ring])
        }) / over_rings(&|ring| radial.mean[ring]))
    }

    /// How much of a band's even and odd part to keep on each ring, and the error that is then left.
    fn gains(&self, index: usize, band: &[Complex32], threshold: f64) -> (Vec<[f32; 2]>, Vec<f64>) {
        let mut sums = [(); 4].map(|()| vec![0.0; self.n_rings]);
        for ring in self.sites.chunk_by(|a, b| a.ring == b.ring) {
            let mut squares = [0.0; 4];
            for [even, odd] in ring.iter().map(|site| site.parts(band)) {
                for (sum, value) in squares.iter_mut().zip([even.re, even.im, odd.re, odd.im]) {
                    *sum += value * value;
                }
            }
            for (sums, square) in sums.iter_mut().zip(squares) {
                sums[ring[0].ring as usize] = f64::from(square);
            }
        }
        let width = (0.5 * BAND_RATIO.powi(index as i32) / FINEST).max(LEAST_WINDOW);
        let [even_power, even_noise, odd_power, odd_noise] = sums.map(|sums| smooth(&sums, width));
        let areas = smooth(&self.areas, width);

        let gains = |ring: usize| {
            let gain = |power: f64, noise: f64| {
                (1.0 - threshold * noise / power.max(f64::MIN_POSITIVE)).max(0.0)
            };
            let even = gain(even_power[ring], even_noise[ring]);
            // While a class is even, each frame goes half to either side, and the odd noise cancels.
            // It would be back as soon as frames chose sides, so the even noise stands in for it.
            let odd =
                gain(odd_power[ring], odd_noise[ring].max(even_noise[ring])).max(ODD_SHARE * even);
            let error =
                BAND_OVERLAP * (even * even_noise[ring] + odd * odd_noise[ring]) / areas[ring];
            ([even as f32, odd as f32], error)
        };
        (0..self.n_rings).map(gains).unzip()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Detector;
    use crate::data::geometry::Grid;

    /// The half sets are `1 + s·D ± n·N`, where `D` and `N` are one wave at two angles, and so have
    /// the same power in every band and on every ring. The gain is then `1 - 2 · strength · n² / s²`.
    #[test]
    fn a_wave_is_kept_by_its_wiener_gain() {
        let detector = Detector::new(&[0.0, 39.0], &[0.0, 0.0], None, None).unwrap();
        let grid = Grid::new(&detector, 1.0, 0).unwrap();
        let prior =
            Prior::new(&Geometry::new(&detector, grid, 1, 1, (0.0, 99.0)).unwrap()).unwrap();
        let wave = |voxel: usize, angle: f64| {
            let ((x, y), (sin, cos)) = (grid.position(voxel), angle.sin_cos());
            (0.6 * (x * cos - y * sin)).cos() - (0.6 * (x * sin + y * cos)).cos()
        };
        let cases = [(0.0, 1.0, 1.0), (0.05, 1.0, 0.5), (0.05, 0.5, 0.75), (0.08, 1.0, 0.0)];
        for (noise, strength, gain) in cases {
            let half = |sign: f64| {
                let level =
                    |voxel| 1.0 + 0.1 * wave(voxel, 0.0) + sign * noise * wave(voxel, 0.785);
                let counts = (0..grid.n_voxels()).map(|voxel| 1e4 * level(voxel)).collect();
                Merged { counts, exposure: vec![1e4; grid.n_voxels()] }
            };
            let mut image = vec![1.0; grid.n_voxels()];
            let halves = Halves([half(1.0), half(-1.0)]);
            prior.apply(&halves, NoiseSource::HalfSets, strength, &mut image).unwrap();
            for voxel in (0..grid.n_voxels()).filter(|&voxel| grid.radius(voxel) < 30.0) {
                let (found, right) = (image[voxel], 1.0 + gain * 0.1 * wave(voxel, 0.0));
                assert!((found - right).abs() < 0.01, "gain {gain}: {found} for {right}");
            }
        }
    }
}
