//! How alike two classes are, whatever their brightness and their angle.
//!
//! The distance is `Σ (√p - √q)²` over the detector, for the two patterns as probabilities. Twice
//! that is about the log-likelihood that a photon of one loses when put down to the other.
//!
//! A turn changes only the phases of a class's harmonics. So their sizes alone give a bound under
//! the distance at any angle, and that rules most pairs out before they are turned.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::context::Context;
use super::lanes::{Eight, Lanes, vectorised};
use crate::backend::monitor::Monitor;
use crate::data::geometry::Turn;
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;
use crate::parallel;

const MOST_RINGS: usize = 48;
const SAMPLES: usize = 256;
const HARMONICS: usize = 64;
/// Far finer than any set of rotations, so that a copy half a step round is still a copy.
const ANGLES: usize = 2048;
/// An outline pools the harmonics of so many rings, two by two. It is then a quarter as long, and
/// its bound nearly as tight.
const POOLED_RINGS: usize = 2;
/// What float32 may add to a bound.
const ROUNDING: f64 = 1e-5;
/// Alignment makes two copies of a class differ by a few times their estimated noise.
const NOISE_MARGIN: f64 = 3.0;
/// What interpolation leaves between two copies that have no noise.
const LEAST_DISTANCE: f64 = 2e-4;

pub struct Likeness {
    /// `[class][ring][m]` of `√p`, of unit length.
    spectra: Vec<Vec<Complex32>>,
    /// For each class, the sizes of its harmonics.
    outlines: Vec<Vec<Eight>>,
    fft: Arc<dyn Fft<f32>>,
}

/// Two classes, and their distance at the best angle less what their noise explains. Copies of one
/// class come out negative.
#[derive(Clone, Copy)]
pub struct Pair {
    pub classes: [usize; 2],
    pub excess: f64,
}

fn outline(spectrum: &[Complex32]) -> Result<Vec<Eight>> {
    let pools = spectrum.chunks(POOLED_RINGS * HARMONICS);
    memory::gather(pools.flat_map(|rings| {
        let size = move |m: usize| {
            let pooled = rings.chunks(HARMONICS).flat_map(|ring| &ring[m..m + 2]);
            pooled.map(Complex32::norm_sqr).sum::<f32>().sqrt()
        };
        (0..HARMONICS).step_by(16).map(move |first| Eight::from_fn(|lane| size(first + 2 * lane)))
    }))
}

/// The distance of two spectra with this overlap.
fn distance(overlap: f32) -> f64 {
    (2.0 - 2.0 * f64::from(overlap)).max(0.0)
}

fn explained(noise: &[f64], a: usize, b: usize) -> f64 {
    NOISE_MARGIN * (noise[a] + noise[b]) + LEAST_DISTANCE
}

impl Likeness {
    pub fn new(context: &Context, images: &Stack) -> Result<Self> {
        Self::of(context.geometry, context.monitor, images)
    }

    pub fn of(geometry: &Geometry, monitor: &Monitor, images: &Stack) -> Result<Self> {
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
            monitor.check()?;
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
        let outlines = parallel::map(&spectra, |spectrum| outline(spectrum))?;
        Ok(Self { spectra, outlines, fft: planner.plan_fft_forward(ANGLES) })
    }

    /// No angle brings two classes closer than this.
    fn bound(&self, a: usize, b: usize) -> f64 {
        let [a, b] = [a, b].map(|class| self.outlines[class].as_chunks::<4>().0);
        let mut sums = [Eight::ZERO; 4];
        vectorised(
            #[inline(always)]
            |fused| {
                for (a, b) in a.iter().zip(b) {
                    for at in 0..4 {
                        sums[at] = sums[at].add_product(a[at], b[at], fused);
                    }
                }
            },
        );
        distance((sums[0] + sums[1] + sums[2] + sums[3]).sum()) - ROUNDING
    }

    /// Each harmonic's part in the overlap of two classes.
    fn overlaps(&self, a: usize, b: usize) -> [Complex32; HARMONICS] {
        let mut overlaps = [Complex32::ZERO; HARMONICS];
        for (a, b) in self.spectra[a].chunks(HARMONICS).zip(self.spectra[b].chunks(HARMONICS)) {
            overlaps.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b.conj());
        }
        overlaps
    }

    /// The overlap at each of [`ANGLES`] relative angles, as the real part.
    fn by_angle(&self, overlaps: &[Complex32; HARMONICS]) -> Vec<Complex32> {
        let mut by_angle = vec![Complex32::ZERO; ANGLES];
        by_angle[..HARMONICS].copy_from_slice(overlaps);
        self.fft.process(&mut by_angle);
        by_angle
    }

    fn at_best_angle(&self, overlaps: &[Complex32; HARMONICS]) -> f64 {
        let by_angle = self.by_angle(overlaps);
        // Eight at a time, since one would wait on itself.
        let best = by_angle.chunks(8).fold(Eight::splat(f32::MIN), |best, next| {
            Eight::from_fn(|lane| best.0[lane].max(next[lane].re))
        });
        distance(best.0.into_iter().fold(f32::MIN, f32::max))
    }

    /// The distance of two classes at their best angle, and by how much to turn `b` from x toward y.
    pub fn closest(&self, a: usize, b: usize) -> (f64, f64) {
        let by_angle = self.by_angle(&self.overlaps(a, b));
        let best = (0..ANGLES).max_by(|&i, &j| by_angle[i].re.total_cmp(&by_angle[j].re));
        let best = best.unwrap_or(0);
        (distance(by_angle[best].re), -TAU * best as f64 / ANGLES as f64)
    }

    /// Whether two classes are closer at their best angle than their noise explains.
    fn are_copies(&self, noise: &[f64], a: usize, b: usize) -> bool {
        let limit = explained(noise, a, b);
        self.bound(a, b) < limit && {
            // This bound lets each harmonic take its own best angle.
            let overlaps = self.overlaps(a, b);
            let most = overlaps.iter().map(|overlap| overlap.norm_sqr().sqrt()).sum();
            distance(most) - ROUNDING < limit && self.at_best_angle(&overlaps) < limit
        }
    }

    /// For each class, the first of its `candidates` that it is a copy of.
    pub fn originals<I: Iterator<Item = usize>>(
        &self,
        context: &Context,
        noise: &[f64],
        candidates: impl Fn(usize) -> I + Sync,
    ) -> Result<Vec<Option<usize>>> {
        let (_, found) = context.map_classes(noise.len(), 0, |class, _| {
            let original = candidates(class).find(|&other| self.are_copies(noise, class, other));
            Ok([original.map_or(-1.0, |other| other as f64)])
        })?;
        Ok(found.into_iter().map(|[other]| (other >= 0.0).then_some(other as usize)).collect())
    }

    /// Pairs each class with the `count` others that come first by `rank(class, other, bound)`,
    /// where `bound` is under their excess. Those without a rank are left out.
    pub fn near_pairs(
        &self,
        context: &Context,
        noise: &[f64],
        count: usize,
        rank: impl Fn(usize, usize, &dyn Fn() -> f64) -> Option<f64> + Sync,
    ) -> Result<Vec<Pair>> {
        let (rows, lengths) = context.map_classes(noise.len(), 2 * count, |a, row| {
            let ranked = |b| Some((rank(a, b, &|| self.bound(a, b) - explained(noise, a, b))?, b));
            let mut others =
                memory::gather((0..noise.len()).filter(|&b| b != a).filter_map(ranked))?;
            if others.len() > count {
                others
                    .select_nth_unstable_by(count, |x, y| x.0.total_cmp(&y.0).then(x.1.cmp(&y.1)));
            }
            for (slot, &(_, b)) in row.as_chunks_mut().0.iter_mut().zip(&others) {
                *slot =
                    [b as f64, self.at_best_angle(&self.overlaps(a, b)) - explained(noise, a, b)];
            }
            Ok([others.len() as f64])
        })?;
        memory::gather(rows.rows().zip(lengths).enumerate().flat_map(|(a, (row, [length]))| {
            let found = row.as_chunks().0.iter().take(length as usize);
            found.map(move |&[b, excess]| Pair { classes: [a, b as usize], excess })
        }))
    }

    /// The mean distance of a class from itself at any angle, less what its noise explains.
    pub fn angular_detail(&self, noise: &[f64], class: usize) -> f64 {
        (distance(self.overlaps(class, class)[0].re) - explained(noise, class, class)).max(0.0)
    }

    /// The mean distance of a class from itself, turned by each angle so many times.
    pub fn distance_when_turned(
        &self,
        class: usize,
        angles: impl Iterator<Item = (f64, f64)>,
    ) -> f64 {
        let overlaps = self.by_angle(&self.overlaps(class, class));
        let at = |angle: f64| {
            distance(
                overlaps[(angle.rem_euclid(TAU) / TAU * ANGLES as f64).round() as usize % ANGLES]
                    .re,
            )
        };
        let (sum, count) = angles.fold((0.0, 0.0), |(sum, count), (angle, times)| {
            (sum + times * at(angle), count + times)
        });
        sum / f64::max(count, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::data::Detector;
    use crate::data::geometry::Grid;
    use crate::emc::random::scramble;

    /// Four kinds of fringes, each at five angles.
    #[test]
    fn bounds_stay_under_the_distance_and_pass_every_copy() {
        let x: Vec<f64> = (3..30).map(f64::from).collect();
        let detector = Detector::new(&x, &vec![0.0; x.len()], None, None).unwrap();
        let grid = Grid::new(&detector, 1.0, 0).unwrap();
        let geometry = Geometry::new(&detector, grid, 1, 1, (0.0, 99.0)).unwrap();
        let mut images = Stack::zeros(20, grid.n_voxels()).unwrap();
        for (class, image) in images.rows_mut().enumerate() {
            let (turn, kind) = (Turn::new(scramble(1, class) as f64 % 1e3), (class % 4) as f64);
            for (voxel, value) in image.iter_mut().enumerate() {
                let (x, y) = grid.position(voxel);
                let (x, y) = (x * turn.cos - y * turn.sin, x * turn.sin + y * turn.cos);
                *value = 2.5 + (0.2 * x + kind).cos() + ((0.1 + 0.05 * kind) * y).sin();
            }
        }
        let likeness =
            Likeness::of(&geometry, &Monitor::new(&AtomicBool::new(false)), &images).unwrap();
        for (a, b) in (0..20).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let exact = likeness.at_best_angle(&likeness.overlaps(a, b));
            assert!(likeness.bound(a, b) <= exact, "{a} and {b}");
            assert_eq!(likeness.are_copies(&[0.0; 20], a, b), a % 4 == b % 4, "{a} and {b}");
            for (share, is_copy) in
                [(0.99, false), (1.01, true)].into_iter().filter(|_| a % 4 != b % 4)
            {
                let noise = (share * exact - LEAST_DISTANCE) / (2.0 * NOISE_MARGIN);
                assert_eq!(likeness.are_copies(&[noise; 20], a, b), is_copy, "{a} and {b}");
            }
        }
    }
}
