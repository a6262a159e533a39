//! How one frame's likelihood changes with its shift `s`, while its fluence follows.
//!
//! ```text
//! T[i] = w · c[i] · I(R (x[i] - s)) + background[i]
//! slope = Σ (K / T - 1) ∂T        curvature = Σ K ∂T ∂T' / T²
//! ```
//!
//! The sum of `∂T` over all pixels does not vanish, since light moves in and out of the mask.

use std::ops::Range;

use crate::backend::rules::FLOOR;
use crate::data::geometry::{Grid, Turn, ratio};
use crate::data::{Geometry, Pose, Stack, memory, stack};
use crate::emc::context::Context;
use crate::emc::solution::Solution;
use crate::error::Result;
use crate::parallel;

/// Pixels are summed in patches this many voxels wide, which is under the finest fringe's period.
/// Further out there is little light, so the width doubles with each doubling of this radius.
const PATCH: f64 = 1.5;
const FINE_RADIUS: f64 = 16.0;
/// The rms contrast between opposite points, above which a class has no centre of symmetry. It is
/// 0.6 for unrelated speckle.
const LOPSIDED: f64 = 0.25;
const SYMMETRY_STEPS: usize = 4;
/// A photon where the class is nearly black says little about where its edge is. So it is taken to
/// lie at least this many voxels from the place where the class would reach 0.
const NEAREST_EDGE: f64 = 0.25;
/// Frames in one task.
const RUN: usize = 32;

pub type Vector = [f64; 2];

/// The log-likelihood of a shift `s`, in voxels, as `slope · s - s' · curvature · s / 2`.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub struct Pull {
    pub slope: Vector,
    /// xx, xy and yy.
    pub curvature: [f64; 3],
}

impl Pull {
    fn times(&self, [x, y]: Vector) -> Vector {
        let [xx, xy, yy] = self.curvature;
        [xx * x + xy * y, xy * x + yy * y]
    }

    /// The inverse of the curvature times a vector, or 0 if there is none.
    pub fn solve(&self, [x, y]: Vector) -> Vector {
        let [xx, xy, yy] = self.curvature;
        [yy * x - xy * y, xx * y - xy * x].map(|value| ratio(value, xx * yy - xy * xy))
    }

    /// The same likelihood, with shifts measured from `origin`.
    pub fn from(&self, origin: Vector) -> Self {
        let [x, y] = self.times(origin);
        Self { slope: [self.slope[0] - x, self.slope[1] - y], ..*self }
    }

    /// The pull on a centre from which the frame strays with this variance. Its slope times the
    /// variance is the frame's likeliest shift.
    pub fn loosened(&self, variance: f64) -> Self {
        let [xx, xy, yy] = self.curvature;
        let slack = [1.0 + variance * xx, variance * xy, 1.0 + variance * yy];
        let slack = Self { curvature: slack, ..*self };
        let ([xx, xy], [_, yy]) = (slack.solve([xx, xy]), slack.solve([xy, yy]));
        Self { slope: slack.solve(self.slope), curvature: [xx, xy, yy] }
    }
}

/// Classes, ready to pull on frames.
pub struct Puller<'a> {
    context: &'a Context<'a>,
    /// `[t][voxel]`: the intensity, over its class's mean, and its two derivatives.
    slopes: Stack<[f32; 4]>,
    means: Vec<f64>,
    /// The radii of the pixels that count, and those pixels as x, y and correction.
    radii: Range<f64>,
    patches: Vec<[f64; 3]>,
}

impl<'a> Puller<'a> {
    pub fn new(context: &'a Context, images: &Stack, radii: Range<f64>) -> Result<Self> {
        let size = context.geometry.grid.size;
        let mut slopes = Stack::zeros(images.n_rows(), images.width())?;
        let means = parallel::map(slopes.rows_mut().zip(images.rows()), |(slopes, image)| {
            let mean = image.iter().sum::<f64>() / image.len() as f64;
            for (voxel, slot) in slopes.iter_mut().enumerate() {
                // Across two voxels: one voxel's noise would pass for curvature, and stall the fit.
                let slope = |at: usize, stride: usize| {
                    let (back, on) = (usize::from(at > 0), usize::from(at + 1 < size));
                    (image[voxel + on * stride] - image[voxel - back * stride]) / (back + on) as f64
                };
                let values = [image[voxel], slope(voxel / size, size), slope(voxel % size, 1), 0.0];
                *slot = values.map(|value| ratio(value, mean) as f32);
            }
            Ok(mean)
        })?;
        Ok(Self { context, slopes, means, patches: patches(context.geometry, &radii)?, radii })
    }

    /// The pull of each frame, about a shift of 0. It is worked out at the frame's present shift.
    pub fn pulls(&self, solution: &Solution, frames: &[usize]) -> Result<Vec<Pull>> {
        let mut pulls = memory::zeros(frames.len())?;
        parallel::each(frames.chunks(RUN).zip(pulls.chunks_mut(RUN)), |(frames, pulls)| {
            self.context.monitor.check()?;
            let mut last: Option<(View, [f64; 3])> = None;
            for (&frame, pull) in frames.iter().zip(pulls) {
                let value = &solution.values.frames[frame];
                let Some(pose) = value.pose else { continue };
                let view = self.view(pose, value.shift);
                let same = last.filter(|(old, _)| (old.pose, old.shift) == (pose, view.shift));
                let totals = same.map_or_else(|| self.totals(&view), |(_, totals)| totals);
                (*pull, last) = (self.pull(solution, frame, &view, totals), Some((view, totals)));
            }
            Ok(())
        })?;
        Ok(pulls)
    }

    /// The point about which a class has Friedel's symmetry, if it nearly has, by Newton steps on
    /// `Σ (I(c + x) - I(c - x))² / (I(c + x) + I(c - x))`.
    pub fn symmetry_centre(&self, class: usize) -> Option<Vector> {
        let (mut view, span) =
            (self.view(Pose::new(class, 0), [0.0; 2]), self.context.geometry.span);
        let mut is_symmetric = false;
        for _ in 0..SYMMETRY_STEPS {
            let (mut pull, mut odd, mut all) = (Pull::default(), 0.0, 0.0);
            let is_seen =
                |&&[x, y, _]: &&[f64; 3]| (span.0 + 1.0..span.1 - 1.0).contains(&x.hypot(y));
            for &[x, y, correction] in self.patches.iter().filter(is_seen) {
                let (here, opposite) = (view.at((x, y)), view.at((-x, -y)));
                let (sum, [d, u, v]) =
                    (here[0] + opposite[0], [0, 1, 2].map(|n| here[n] - opposite[n]));
                let weight = ratio(correction, sum);
                stack::add_scaled(&mut pull.slope, weight, &[d * u, d * v]);
                stack::add_scaled(&mut pull.curvature, weight, &[u * u, u * v, v * v]);
                (odd, all) = (odd + weight * d * d, all + correction * sum);
            }
            stack::add(&mut view.shift, &pull.solve(pull.slope));
            is_symmetric = odd < LOPSIDED.powi(2) * all;
        }
        is_symmetric.then(|| view.shift.map(|shift| -shift))
    }

    fn view(&self, pose: Pose, shift: [f32; 2]) -> View<'_> {
        let (geometry, slopes) = (self.context.geometry, &self.slopes[pose.class()]);
        let shift = shift.map(|shift| f64::from(shift) / geometry.grid.voxel_size);
        View { pose, shift, slopes, grid: geometry.grid, turn: geometry.rotations[pose.rotation()] }
    }

    /// The sums over all pixels of the class and its derivatives.
    fn totals(&self, view: &View) -> [f64; 3] {
        self.patches.iter().fold([0.0; 3], |sums, &[x, y, correction]| {
            let values = view.at((x, y));
            std::array::from_fn(|n| sums[n] + correction * values[n])
        })
    }

    fn pull(&self, solution: &Solution, frame: usize, view: &View, totals: [f64; 3]) -> Pull {
        let (geometry, values) = (self.context.geometry, &solution.values);
        let fluence = values.frames[frame].fluence * self.means[view.pose.class()];
        // By the logarithm of the fluence, and by the class's two axes.
        let (mut first, mut second) = ([0.0; 3], [0.0; 6]);
        let lit = geometry.orienting_lit(self.context.frames.frame(frame));
        for lit in lit.filter(|lit| self.radii.contains(&geometry.radii[lit.pixel as usize])) {
            let (i, count) = (lit.pixel as usize, f64::from(lit.count));
            let background = solution.backgrounds.weighted(&values.background_weights[frame], i);
            let (here, signal) = (view.at(geometry.positions[i]), fluence * geometry.correction[i]);
            let least = NEAREST_EDGE * signal * (here[1].abs() + here[2].abs());
            let share = signal / (signal * here[0] + background).max(least).max(FLOOR);
            let [w, u, v] = here.map(|value| share * value);
            (0..3).for_each(|n| first[n] += count * [w, u, v][n]);
            (0..6).for_each(|n| second[n] += count * [w * w, w * u, w * v, u * u, u * v, v * v][n]);
        }
        // With the fluence that gives the particle the photons that were put down to it.
        let [u, v] = [1, 2].map(|n| first[n] - first[0] * ratio(totals[n], totals[0]));
        let [ww, wu, wv, uu, uv, vv] = second;
        let (uu, uv, vv) =
            (uu - ratio(wu * wu, ww), uv - ratio(wu * wv, ww), vv - ratio(wv * wv, ww));
        let Turn { cos, sin } = view.turn;
        let curvature = [
            cos * cos * uu + 2.0 * cos * sin * uv + sin * sin * vv,
            cos * sin * (vv - uu) + (cos * cos - sin * sin) * uv,
            sin * sin * uu - 2.0 * cos * sin * uv + cos * cos * vv,
        ];
        let (slope, hit) = ([-cos * u - sin * v, sin * u - cos * v], values.frames[frame].hit);
        let (slope, curvature) = (slope.map(|part| hit * part), curvature.map(|part| hit * part));
        Pull { slope, curvature }.from(view.shift.map(|shift| -shift))
    }
}

/// A class as one frame sees it.
#[derive(Clone, Copy)]
struct View<'a> {
    pose: Pose,
    shift: Vector,
    slopes: &'a [[f32; 4]],
    grid: Grid,
    turn: Turn,
}

impl View<'_> {
    /// The intensity, and its derivatives along the class's axes.
    #[inline]
    fn at(&self, (x, y): (f64, f64)) -> [f64; 3] {
        let tap = self.grid.turned_tap((x - self.shift[0], y - self.shift[1]), self.turn);
        let sums =
            tap.voxels.iter().zip(tap.weights).fold([0.0f32; 4], |sums, (&voxel, weight)| {
                std::array::from_fn(|n| sums[n] + weight as f32 * self.slopes[voxel][n])
            });
        [sums[0], sums[1], sums[2]].map(f64::from)
    }
}

fn patches(geometry: &Geometry, radii: &Range<f64>) -> Result<Vec<[f64; 3]>> {
    const SIDE: usize = 2 * (2.0 * FINE_RADIUS / PATCH) as usize + 2;
    let octave = |radius: f64| ((radius / FINE_RADIUS) as u32).max(1).ilog2();
    let mut sums: Vec<[f64; 3]> =
        memory::zeros((octave(geometry.span.1) as usize + 1) * SIDE * SIDE)?;
    for i in geometry.orienting().filter(|&i| radii.contains(&geometry.radii[i])) {
        let ((x, y), c, octave) =
            (geometry.positions[i], geometry.correction[i], octave(geometry.radii[i]));
        let [m, n] =
            [x, y].map(|at| (at / (PATCH * f64::from(1 << octave)) + (SIDE / 2) as f64) as usize);
        let sum = &mut sums[(octave as usize * SIDE + m) * SIDE + n];
        *sum = [sum[0] + c * x, sum[1] + c * y, sum[2] + c];
    }
    memory::gather(sums.into_iter().filter(|sum| sum[2] > 0.0).map(|[x, y, c]| [x / c, y / c, c]))
}
