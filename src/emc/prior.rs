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

use std::sync::{Mutex, PoisonError};

use super::bands::{self, Bands, Split};
use super::lanes::{Eight, Four, Lanes, larger, vectorised};
use super::random::scramble;
use crate::data::geometry::{Grid, extend_profile, spread_on_rings};
use crate::data::{Geometry, memory};
use crate::error::Result;

/// A band is dropped where its power is under this many times its noise. Alignment feeds noise
/// back into both half sets, so 1 would not be enough.
const THRESHOLD: f64 = 2.0;
/// The odd part keeps at least this share of the even part's gain, so that a real one can grow.
const ODD_SHARE: f64 = 0.4;
/// Photons' worth of belief that a ring is as bright as its neighbourhood.
const RING_BELIEF: f64 = 2.0;
/// A ring's neighbourhood is this share of all rings to either side.
const NEIGHBOURHOOD: f64 = 0.1;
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
    /// The photons put down to the particle. They may be negative once a background is taken off.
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
        // Four sums at once, since one would wait on itself.
        let (fours, rest): (Vec<_>, Vec<_>) =
            self.0.iter().map(|half| half.counts.as_chunks()).unzip();
        let sums = fours.into_iter().flatten().fold(Four::ZERO, |sums, &four| sums + Four(four));
        sums.sum() + rest.into_iter().flatten().sum::<f64>()
    }
}

/// A voxel and its mirror images, which the detector can reach.
#[derive(Clone, Copy)]
struct Site {
    /// At `(x, y)`, `(x, -y)`, `(-x, y)` and `(-x, -y)`. On an axis some are the same. A grid of even
    /// size lacks the first ones at its edge, and a later one is then named instead.
    voxels: [u32; 4],
    /// Its place in the quadrant.
    place: u32,
    ring: u32,
    outward: f32,
    /// How many different voxels it has.
    area: f32,
    /// 1 for those that are on the grid, else 0.
    present: [f32; 4],
}

impl Site {
    fn new(grid: Grid, x: usize, y: usize) -> Self {
        let (centre, radius) = (grid.size / 2, ((x * x + y * y) as f64).sqrt());
        let both = |offset: usize| [centre + offset, centre - offset];
        let mirrors = [0, 1, 2, 3].map(|lane| [both(x)[lane / 2], both(y)[lane % 2]]);
        let on_grid = |index: usize| if index < grid.size { index } else { 0 };
        let present = mirrors.map(|[m, n]| f32::from(m.max(n) < grid.size));
        let repeats = [x, y].map(|offset| if offset == 0 { 2.0 } else { 1.0 });
        Self {
            voxels: mirrors.map(|[m, n]| (on_grid(m) * grid.size + on_grid(n)) as u32),
            place: (x * (centre + 1) + y) as u32,
            ring: radius as u32,
            outward: radius.fract() as f32,
            area: present.iter().sum::<f32>() / (repeats[0] * repeats[1]),
            present,
        }
    }

    #[inline(always)]
    fn read(&self, image: &[f64]) -> Four {
        Four::from_fn(|lane| image[self.voxels[lane] as usize])
    }

    /// A profile's value here, from those on its own ring and the next.
    #[inline(always)]
    fn between(&self, profile: &[f64]) -> f64 {
        profile[0] + f64::from(self.outward) * (profile[1] - profile[0])
    }
}

/// Turns the values at a site's voxels into four times their parts, in the order of [`Bands`].
#[inline(always)]
fn to_parts(values: Eight) -> Eight {
    let pairs = values.pick([0, 0, 2, 2, 4, 4, 6, 6])
        + values.pick([1, 1, 3, 3, 5, 5, 7, 7]) * twice([1.0, -1.0, 1.0, -1.0]);
    pairs.pick([0, 1, 1, 0, 4, 5, 5, 4])
        + pairs.pick([2, 3, 3, 2, 6, 7, 7, 6]) * twice([1.0, -1.0, 1.0, -1.0])
}

/// The values of the first image at a site's voxels.
#[inline(always)]
fn from_parts(parts: Eight) -> Four {
    let parts = Four::from_fn(|lane| parts.0[lane].into());
    let pairs = parts.pick([0, 0, 3, 3]) + parts.pick([2, 2, 1, 1]) * Four([1.0, -1.0, 1.0, -1.0]);
    pairs.pick([0, 1, 0, 1]) + pairs.pick([2, 3, 2, 3]) * Four([1.0, 1.0, -1.0, -1.0])
}

#[inline(always)]
fn twice(four: [f32; 4]) -> Eight {
    Eight::from_fn(|lane| four[lane % 4])
}

pub struct Prior {
    n_rings: usize,
    /// Ordered by ring.
    sites: Vec<Site>,
    /// Where each ring's sites start, and the last one's end.
    starts: Vec<usize>,
    /// Voxels on each ring.
    areas: Vec<f64>,
    bands: Bands,
    /// Arrays that no class is using, since fresh pages would cost as much as the work on them.
    spares: Mutex<Vec<(Split, Vec<Eight>)>>,
}

/// A triangular window over rings.
fn smooth(values: &[Four], width: f64) -> Vec<Four> {
    let mut sums = values.to_vec();
    for step in 1..values.len().min(width as usize + 1) {
        let weight = Four::splat(1.0 - step as f64 / (width + 1.0));
        for (from, to) in [(0, step), (step, 0)] {
            let near = sums[to..].iter_mut().zip(&values[from..]);
            near.for_each(|(sum, &value)| *sum = *sum + weight * value);
        }
    }
    sums
}

/// A hyperbola that is `least` at 0, and follows `value` well above that.
#[inline(always)]
fn softly_positive(value: f64, least: f64) -> f64 {
    larger(0.5 * (value + (value * value + 4.0 * least * least).sqrt()), 0.5 * least)
}

/// One class on the rings.
struct Radial {
    exposure: Vec<f64>,
    /// The first half set's share of that.
    share: f64,
    mean: Vec<f64>,
    /// The mean without its own fringes, which flattens the image and adds no detail to it.
    envelope: Vec<f64>,
}

impl Prior {
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let (grid, n_rings) = (geometry.grid, geometry.n_rings() + 2);
        let length = grid.size / 2 + 1;
        let width = |x: usize| (0..length).filter(|y| x * x + y * y < (n_rings - 1).pow(2)).count();
        let widths: Vec<usize> = (0..length).map(width).collect();
        let row = |x: usize| (0..widths[x]).map(move |y| Site::new(grid, x, y));
        let mut sites = memory::gather((0..length).flat_map(row))?;
        sites.sort_unstable_by_key(|site| (site.ring, site.place));
        let start = |ring: usize| sites.partition_point(|site| (site.ring as usize) < ring);
        let (starts, mut areas) = ((0..n_rings).map(start).collect(), vec![0.0; n_rings]);
        for site in &sites {
            let radius = f64::from(site.ring) + f64::from(site.outward);
            spread_on_rings(&mut areas, radius, site.area.into());
        }
        let bands = Bands::new(grid, widths)?;
        Ok(Self { n_rings, sites, starts, areas, bands, spares: Mutex::default() })
    }

    /// Each ring but the last, with the sites between it and the next.
    fn rings(&self) -> impl Iterator<Item = (usize, &[Site])> {
        self.starts.windows(2).map(|ends| &self.sites[ends[0]..ends[1]]).enumerate()
    }

    /// On each ring: the counts, the exposure, the first half's exposure, and the squares of the
    /// negative counts.
    #[inline(always)]
    fn ring_sums(&self, Halves([first, second]): &Halves) -> Vec<Four> {
        let mut rings = vec![Four::ZERO; self.n_rings];
        for (ring, sites) in self.rings() {
            let (mut all, mut outer) = ([Four::ZERO; 4], [Four::ZERO; 4]);
            for site in sites {
                let counts = site.read(&first.counts) + site.read(&second.counts);
                let half = site.read(&first.exposure);
                let below = Four::from_fn(|lane| larger(-counts.0[lane], 0.0));
                let terms = [counts, half + site.read(&second.exposure), half, below * below];
                // A voxel that is named twice counts half each time.
                let weight = Four::splat(f64::from(site.area) / 4.0);
                for (at, term) in terms.into_iter().enumerate() {
                    all[at] = all[at] + weight * term;
                    outer[at] = outer[at] + weight * term * Four::splat(site.outward.into());
                }
            }
            rings[ring] = rings[ring] + Four::from_fn(|at| (all[at] - outer[at]).sum());
            rings[ring + 1] = Four::from_fn(|at| outer[at].sum());
        }
        rings
    }

    fn radial(&self, sums: &Halves) -> Radial {
        let mut rings = vectorised(
            #[inline(always)]
            |_| self.ring_sums(sums),
        );
        // Where voxels go negative they tell the noise, and a ring cannot be known to be darker.
        for Four([counts, _, _, below]) in &mut rings {
            *counts = softly_positive(*counts, (2.0 * *below).sqrt() * FLOOR_NOISE);
        }
        let width = (NEIGHBOURHOOD * self.n_rings as f64).max(2.0);
        // Half a photon keeps a neighbourhood that has seen none off 0.
        let mean_of = |(&Four([counts, exposure, ..]), near): (&Four, Four)| {
            (counts + RING_BELIEF) / (exposure + RING_BELIEF * near.0[1] / (near.0[0] + 0.5))
        };
        let mut mean: Vec<f64> = rings.iter().zip(smooth(&rings, width)).map(mean_of).collect();
        let exposure: Vec<f64> = rings.iter().map(|ring| ring.0[1]).collect();
        extend_profile(&mut mean, &exposure);
        let logs: Vec<Four> = mean.iter().map(|mean| Four([mean.ln(), 1.0, 0.0, 0.0])).collect();
        let envelope = smooth(&logs, width).iter().map(|log| (log.0[0] / log.0[1]).exp()).collect();
        let share = rings.iter().map(|ring| ring.0[2]).sum::<f64>() / exposure.iter().sum::<f64>();
        Radial { exposure, share, mean, envelope }
    }

    /// The flattened departure from the radial mean as the first image, and a sample of its noise
    /// as the second.
    #[inline(always)]
    fn flatten(
        &self,
        Halves([first, second]): &Halves,
        source: NoiseSource,
        radial: &Radial,
        old: &[f64],
        out: &mut [Eight],
    ) {
        let share = radial.share;
        let from_halves = source == NoiseSource::HalfSets && share.min(1.0 - share) >= LEAST_HALF;
        let per_half = Four::splat(1.0 / (share * (1.0 - share)).sqrt());
        for (ring, sites) in self.rings() {
            let near = ring.saturating_sub(2)..self.n_rings.min(ring + 3);
            let usual = near.map(|ring| radial.exposure[ring] / self.areas[ring].max(1.0));
            let enough = GRAZED * usual.fold(f64::MIN_POSITIVE, f64::max);
            let [means, envelopes] = [&radial.mean, &radial.envelope].map(|all| &all[ring..][..2]);
            for site in sites {
                let (half_counts, half) = (site.read(&first.counts), site.read(&first.exposure));
                let counts = half_counts + site.read(&second.counts);
                let exposure = half + site.read(&second.exposure);
                let mean = site.between(means);
                let weight = Four::from_fn(|lane| larger(exposure.0[lane], enough));
                let mut departure = counts - exposure * Four::splat(mean);
                if exposure.0.iter().fold(false, |any, &exposure| any | (exposure < enough)) {
                    let old = site.read(old);
                    let old = Four::from_fn(|lane| old.0[lane].min(OLD_BOUND * mean) - mean);
                    departure = departure + (weight - exposure) * Four::splat(OLD_FADE) * old;
                }
                // The noise is first taken times the exposure, so that one division serves both.
                let noise = if from_halves {
                    (half_counts * exposure - counts * half) * per_half
                } else {
                    let sign = |lane: usize| {
                        1.0 - 2.0 * (scramble(0, site.voxels[lane] as usize) & 1) as f64
                    };
                    Four::from_fn(|lane| counts.0[lane].abs().sqrt() * sign(lane)) * exposure
                };
                let below = exposure * weight * Four::splat(4.0 * site.between(envelopes));
                let scale = Four::from_fn(|lane| {
                    let scale = f64::from(site.present[lane]) / below.0[lane];
                    if exposure.0[lane] > UNSEEN * enough { scale } else { 0.0 }
                });
                let both = [departure * exposure * scale, noise * scale];
                out[site.place as usize] =
                    to_parts(Eight::from_fn(|lane| both[lane / 4].0[lane % 4] as f32));
            }
        }
    }

    /// Adds what is kept of one band to each site's `kept`, and the error that this leaves to each
    /// ring's `variance`.
    fn filter(
        &self,
        index: usize,
        band: &[Eight],
        threshold: f64,
        kept: &mut [Eight],
        variance: &mut [f64],
    ) {
        let mut squares = vec![Eight::ZERO; self.n_rings];
        vectorised(
            #[inline(always)]
            |_| {
                for (ring, sites) in self.rings() {
                    let mut sums = Eight::ZERO;
                    for site in sites {
                        let parts = band[site.place as usize];
                        sums = sums + parts * parts * Eight::splat(site.area);
                    }
                    squares[ring] = sums;
                }
            },
        );
        let gains = self.gains(index, &squares, threshold, variance);
        vectorised(
            #[inline(always)]
            |fused| {
                for (ring, sites) in self.rings() {
                    let (inner, slope) = (gains[ring], gains[ring + 1] - gains[ring]);
                    for (site, kept) in sites.iter().zip(&mut kept[self.starts[ring]..]) {
                        let gain = inner.add_product(slope, Eight::splat(site.outward), fused);
                        *kept = kept.add_product(gain, band[site.place as usize], fused);
                    }
                }
            },
        );
    }

    /// How much of each part of a band to keep on each ring, from the sums of their squares. Adds
    /// the error that is then left.
    fn gains(
        &self,
        index: usize,
        squares: &[Eight],
        threshold: f64,
        variance: &mut [f64],
    ) -> Vec<Eight> {
        let in_pairs =
            |sums: &Eight| Four::from_fn(|at| (sums.0[2 * at] + sums.0[2 * at + 1]).into());
        let powers: Vec<Four> = squares.iter().map(in_pairs).collect();
        let width = (0.5 * bands::period(index)).max(LEAST_WINDOW);
        let areas: Vec<Four> = self.areas.iter().map(|&area| Four::splat(area)).collect();
        let gain = |power: f64, noise: f64| {
            (1.0 - threshold * noise / power.max(f64::MIN_POSITIVE)).max(0.0)
        };
        let gains = |((powers, area), variance): ((Four, Four), &mut f64)| {
            let [even_power, odd_power, even_noise, odd_noise] = powers.0;
            let even = gain(even_power, even_noise);
            // While a class is even, each frame goes half to either side, and the odd noise cancels.
            // It would be back as soon as frames chose sides, so the even noise stands in for it.
            let odd = gain(odd_power, odd_noise.max(even_noise)).max(ODD_SHARE * even);
            *variance += BAND_OVERLAP * (even * even_noise + odd * odd_noise) / area.0[0];
            twice([even, even, odd, odd].map(|gain| gain as f32))
        };
        smooth(&powers, width)
            .into_iter()
            .zip(smooth(&areas, width))
            .zip(variance)
            .map(gains)
            .collect()
    }

    /// Puts the kept departure back on the radial mean.
    #[inline(always)]
    fn restore(&self, radial: &Radial, kept: &[Eight], variance: &[f64], image: &mut [f64]) {
        let floor = |ring: usize| {
            let (noise, mean) = (variance[ring].sqrt() * radial.envelope[ring], radial.mean[ring]);
            (FLOOR_NOISE * noise).min(FLOOR_BOUNDS.1 * mean).max(FLOOR_BOUNDS.0 * mean)
        };
        image.fill(radial.mean[self.n_rings - 1]);
        for (ring, sites) in self.rings() {
            let [means, envelopes] = [&radial.mean, &radial.envelope].map(|all| &all[ring..][..2]);
            let floors = [floor(ring), floor(ring + 1)];
            for (site, &kept) in sites.iter().zip(&kept[self.starts[ring]..]) {
                let linear = Four::splat(site.between(means))
                    + from_parts(kept) * Four::splat(site.between(envelopes));
                let least = site.between(&floors);
                let values = Four::from_fn(|lane| softly_positive(linear.0[lane], least));
                for (voxel, value) in site.voxels.into_iter().zip(values.0) {
                    image[voxel as usize] = value;
                }
            }
        }
    }

    /// Replaces `image` by its new estimate, and returns that estimate's noise.
    pub fn apply(
        &self,
        sums: &Halves,
        source: NoiseSource,
        strength: f64,
        image: &mut [f64],
    ) -> Result<f64> {
        let spares = || self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = spares().pop();
        let (mut split, mut kept) = match spare {
            Some(arrays) => arrays,
            None => (self.bands.new_split()?, memory::zeros(self.sites.len())?),
        };
        let (radial, threshold) = (self.radial(sums), THRESHOLD * strength);
        let mut variance = vec![0.0; self.n_rings];
        kept.fill(Eight::ZERO);
        vectorised(
            #[inline(always)]
            |_| self.flatten(sums, source, &radial, image, &mut split.images),
        );
        self.bands.split(&mut split, |index, band| {
            self.filter(index, band, threshold, &mut kept, &mut variance);
        })?;
        vectorised(
            #[inline(always)]
            |_| self.restore(&radial, &kept, &variance, image),
        );
        spares().push((split, kept));

        // The variance of √I is that of I over 4 I.
        let over_rings = |value: &dyn Fn(usize) -> f64| {
            (0..self.n_rings).map(|ring| radial.exposure[ring] * value(ring)).sum::<f64>()
        };
        Ok(over_rings(&|ring| {
            variance[ring] * radial.envelope[ring].powi(2) / (4.0 * radial.mean[ring])
        }) / over_rings(&|ring| radial.mean[ring]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Detector;

    /// The half sets are `1 + s·D ± n·N`, where `D` and `N` are one wave at two angles, and so have
    /// the same power in every band and on every ring. The gain is then `1 - 2 · strength · n² / s²`.
    #[test]
    fn a_wave_is_kept_by_its_wiener_gain() {
        let detector = Detector::new(&[0.0, 39.0], &[0.0, 0.0], None, None).unwrap();
        let grid = Grid::new(&detector, 1.0, 0).unwrap();
        let prior =
            Prior::new(&Geometry::new(&detector, grid, 1, 1, (0.0, 99.0)).unwrap()).unwrap();
        let cases = [(0.0, 1.0, 1.0), (0.05, 1.0, 0.5), (0.05, 0.5, 0.75), (0.08, 1.0, 0.0)];
        let wave = |form: fn(f64) -> f64, voxel: usize, angle: f64| {
            let ((x, y), (sin, cos)) = (grid.position(voxel), angle.sin_cos());
            form(0.6 * (x * cos - y * sin)) - form(0.6 * (x * sin + y * cos))
        };
        // The odd wave gets a little even noise, or the even part's gain of 1 would hold its own up.
        let forms = [(f64::cos as fn(f64) -> f64, 0.0), (f64::sin, 0.1)];
        let cases = cases.into_iter().flat_map(|case| forms.map(|form| (case, form)));
        for ((noise, strength, gain), (form, even)) in cases {
            let half = |sign: f64| {
                let error = |voxel| wave(form, voxel, 0.785) + even * wave(f64::cos, voxel, 0.0);
                let level =
                    |voxel| 1.0 + 0.1 * wave(form, voxel, 0.0) + sign * noise * error(voxel);
                let counts = (0..grid.n_voxels()).map(|voxel| 1e4 * level(voxel)).collect();
                Merged { counts, exposure: vec![1e4; grid.n_voxels()] }
            };
            let mut image = vec![1.0; grid.n_voxels()];
            let halves = Halves([half(1.0), half(-1.0)]);
            prior.apply(&halves, NoiseSource::HalfSets, strength, &mut image).unwrap();
            for voxel in (0..grid.n_voxels()).filter(|&voxel| grid.radius(voxel) < 30.0) {
                let (found, right) = (image[voxel], 1.0 + gain * 0.1 * wave(form, voxel, 0.0));
                assert!((found - right).abs() < 0.01, "gain {gain}: {found} for {right}");
            }
        }
    }

    fn round_prior(size: usize) -> (Grid, Prior) {
        let detector = Detector::new(&[0.0, 28.9], &[0.0, 0.0], None, None).unwrap();
        let grid = Grid::new(&detector, 1.0, size).unwrap();
        (grid, Prior::new(&Geometry::new(&detector, grid, 1, 1, (0.0, 99.0)).unwrap()).unwrap())
    }

    /// With no noise every band is kept, so they must add up to the image, on either kind of grid.
    #[test]
    fn an_image_without_noise_comes_back() {
        for (grid, prior) in [60, 61].map(round_prior) {
            let level = |voxel: usize| 1.0 + scramble(1, voxel) as f64 / u64::MAX as f64;
            let half = || {
                let counts = (0..grid.n_voxels()).map(|voxel| 1e3 * level(voxel)).collect();
                Merged { counts, exposure: vec![1e-9; grid.n_voxels()] }
            };
            let mut image = vec![1.0; grid.n_voxels()];
            let halves = Halves([half(), half()]);
            prior.apply(&halves, NoiseSource::HalfSets, 1.0, &mut image).unwrap();
            for voxel in (0..grid.n_voxels()).filter(|&voxel| grid.radius(voxel) < 31.0) {
                assert!((image[voxel] / (1e12 * level(voxel)) - 1.0).abs() < 1e-5, "{voxel}");
            }
        }
    }

    /// Noise of ten times the signal makes nearly half the counts negative. Clipping them would
    /// triple the mean.
    #[test]
    fn negative_counts_add_up_linearly() {
        let (grid, prior) = round_prior(0);
        let cases = [(1.0, 0.8..1.25), (0.0, 0.0..0.3), (-1.0, 0.0..0.3)];
        for source in [NoiseSource::HalfSets, NoiseSource::Photons] {
            for (signal, right) in cases.clone() {
                let half = |seed: u64| {
                    let noise =
                        |voxel| 20.0 * (scramble(seed, voxel) as f64 / u64::MAX as f64 - 0.5);
                    let counts = (0..grid.n_voxels()).map(|voxel| 5.0 * (signal + noise(voxel)));
                    Merged { counts: counts.collect(), exposure: vec![5.0; grid.n_voxels()] }
                };
                let mut image = vec![1.0; grid.n_voxels()];
                let noise =
                    prior.apply(&Halves([half(1), half(2)]), source, 1.0, &mut image).unwrap();
                assert!(
                    noise.is_finite()
                        && image.iter().all(|&value| value > 0.0 && value.is_finite())
                );
                let seen = (0..grid.n_voxels()).filter(|&voxel| grid.radius(voxel) < 29.0);
                let mean =
                    seen.clone().map(|voxel| image[voxel]).sum::<f64>() / seen.count() as f64;
                // The counts alone cannot tell a background's noise.
                if source == NoiseSource::HalfSets {
                    assert!(right.contains(&mean), "{mean} for {signal}");
                }
            }
        }
    }
}
