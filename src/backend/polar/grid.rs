//! The ways between the rings and the detector's pixels, and between the rings and a class's voxels.

use std::f64::consts::{PI, TAU};

use num_complex::Complex32;

use super::rings::{Ring, Rings, Stencil};
use super::rotations::Rotations;
use super::transform::Transform;
use crate::data::geometry::{Grid, Turn, ratio};
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel;

/// Where a pixel's photons go. Half a cache line.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(32))]
pub struct PolarPixel {
    pub stencil: Stencil,
    /// 1 for a pixel that orients, else 0.
    pub orients: f32,
    /// `ln c` for a pixel that orients, else 0.
    pub log_correction: f32,
}

/// Where a point of the rings lies in a class image.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct ImagePoint {
    corner: u32,
    along_x: f32,
    along_y: f32,
}

impl ImagePoint {
    #[inline(always)]
    fn sample(self, image: &[f32], size: usize) -> f32 {
        let square = &image[self.corner as usize..][..size + 2];
        let row = |at: usize| square[at] * (1.0 - self.along_y) + square[at + 1] * self.along_y;
        row(0) * (1.0 - self.along_x) + row(size) * self.along_x
    }
}

/// A frame's harmonics on the rings.
#[derive(Default)]
pub struct Spectrum {
    pub values: Vec<Complex32>,
    /// Over the pixels that orient, `Σ K ln c`; or under background `Σ K ln T`, for the reference.
    pub log_sum: f64,
}

pub struct Polar {
    pub transform: Transform,
    pub rotations: Rotations,
    pub pixels: Vec<PolarPixel>,
    /// The spectrum of the relative correction, over the pixels in use.
    pub correction: Vec<Complex32>,
    grid: Grid,
    /// For each sample: one ring further in, itself, and one ring further out.
    points: Vec<[ImagePoint; 3]>,
    /// For each ring, the shares of its photons that come from those three.
    overlaps: Vec<[f32; 3]>,
    /// For each voxel, what turns sums on samples into a sum on it.
    voxels: Vec<Stencil>,
}

impl Polar {
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let (rings, grid) = (Rings::new(geometry), geometry.grid);
        let log_correction = |i| geometry.relative_correction(i).ln() as f32;
        let pixels = parallel::tabulate(geometry.n_pixels(), |i| PolarPixel {
            stencil: rings.stencil(geometry.positions[i], |_| geometry.uses(i).into()),
            orients: geometry.orients(i).into(),
            log_correction: if geometry.orients(i) { log_correction(i) } else { 0.0 },
        })?;
        let (points, overlaps) = (image_points(grid, &rings)?, overlaps(geometry, &rings));
        let voxels =
            parallel::tabulate(grid.n_voxels(), |voxel| voxel_stencil(grid, &rings, voxel))?;
        let rotations = Rotations::new(geometry, rings.n_harmonics())?;
        let (transform, correction) = (Transform::new(rings)?, Vec::new());
        let polar =
            Self { transform, rotations, pixels, correction, grid, points, overlaps, voxels };
        let correction = geometry.used().map(|i| (i, geometry.relative_correction(i) as f32));
        Ok(Self { correction: polar.analyse_image(correction)?, ..polar })
    }

    pub fn rings(&self) -> &Rings {
        &self.transform.rings
    }

    /// The spectrum of some pixels' values.
    pub fn analyse_image(
        &self,
        values: impl Iterator<Item = (usize, f32)>,
    ) -> Result<Vec<Complex32>> {
        let mut samples = self.transform.samples()?;
        values.for_each(|(i, value)| self.pixels[i].stencil.spread(value, &mut samples.values));
        memory::copy(self.transform.analyse(&mut samples))
    }

    /// A pattern at the samples of each ring that pixels reach, ring after ring.
    pub(super) fn on_rings(&self, pattern: &[f32]) -> Result<Vec<f32>> {
        let rings = &self.rings().rings[..self.rings().n_reached];
        let places = rings.iter().flat_map(|ring| ring.samples().take(ring.n_samples));
        memory::gather(places.map(|at| self.points[at][1].sample(pattern, self.grid.size)))
    }

    /// `L`, as real and imaginary parts, after `change(radius, values)` on each of [`Self::on_rings`].
    pub(super) fn expand(
        &self,
        mut on_rings: &[f32],
        out: &mut [f64],
        change: impl Fn(f64, &mut [f32]),
    ) -> Result<()> {
        let (mut samples, mut values) = (self.transform.samples()?, Vec::new());
        for ring in &self.rings().rings[..self.rings().n_reached] {
            on_rings.split_off(..ring.n_samples).expect("whole rings").clone_into(&mut values);
            change(ring.radius as f64, &mut values);
            let slots = samples.values[ring.start..].iter_mut().step_by(2);
            slots.zip(&values).for_each(|(slot, &value)| *slot = value);
        }
        let spectrum = self.transform.analyse(&mut samples);
        for ((out, value), weight) in
            out.chunks_exact_mut(2).zip(spectrum).zip(&self.transform.weights)
        {
            (out[0], out[1]) = ((weight * value.re).into(), (-weight * value.im).into());
        }
        // Photons meet the rings' linear interpolation, which is blurred by a twelfth of its bend.
        let spare = self.rings().rings.len() - self.rings().n_reached;
        for places in self.rings().starts.windows(2) {
            let values = out[2 * places[0]..2 * (places[1] - spare)].as_chunks_mut::<2>().0;
            let mut inner = values.first().copied().unwrap_or_default();
            for ring in 1..values.len().saturating_sub(1) {
                let (own, outer) = (values[ring], values[ring + 1]);
                values[ring] = [0, 1].map(|k| own[k] - (inner[k] - 2.0 * own[k] + outer[k]) / 12.0);
                inner = own;
            }
        }
        Ok(())
    }

    /// At each sample, a pattern as the rings blur it.
    pub fn blurred(&self, pattern: &[f32]) -> Result<Vec<f32>> {
        let mut blurred = memory::zeros(self.points.len())?;
        for (ring, shares) in self.rings().rings.iter().zip(&self.overlaps) {
            for at in ring.samples() {
                let part =
                    |k: usize| shares[k] * self.points[at][k].sample(pattern, self.grid.size);
                blurred[at] = part(0) + part(1) + part(2);
            }
        }
        Ok(blurred)
    }

    /// Hands `add` each voxel's share of two sums on the samples.
    pub(super) fn to_voxels(
        &self,
        first: &[f32],
        second: &[f32],
        mut add: impl FnMut(usize, f32, f32),
    ) {
        for (voxel, stencil) in self.voxels.iter().enumerate() {
            add(voxel, stencil.interpolate(first), stencil.interpolate(second));
        }
    }
}

fn image_points(grid: Grid, rings: &Rings) -> Result<Vec<[ImagePoint; 3]>> {
    parallel::tabulate(rings.n_samples, |at| {
        let ring = &rings.rings[rings.ring_of(at)];
        let direction = Turn::new(TAU * ((at - ring.start) / 2) as f64 / ring.n_samples as f64);
        [-1.0, 0.0, 1.0].map(|step| {
            let tap = grid.turned_tap((ring.radius as f64 + step, 0.0), direction);
            let [_, b, c, d] = tap.weights.map(|weight| weight as f32);
            ImagePoint { corner: tap.voxels[0] as u32, along_x: c + d, along_y: b + d }
        })
    })
}

/// Divides by the area that a sample stands for, and fades out within a voxel of the last rings.
fn voxel_stencil(grid: Grid, rings: &Rings, voxel: usize) -> Stencil {
    let [first, last] = [0, rings.n_reached - 1].map(|ring| rings.rings[ring].radius as f64);
    let radius = grid.radius(voxel);
    let fade = (1.0 - (first - radius).max(radius - last)).clamp(0.0, 1.0);
    // The ring at the centre is a cone of volume π / 3.
    let area = |ring: &Ring| (TAU * ring.radius as f64).max(PI / 3.0) / ring.n_samples as f64;
    rings.stencil(grid.position(voxel), |ring| fade / area(ring))
}

fn overlaps(geometry: &Geometry, rings: &Rings) -> Vec<[f32; 3]> {
    // Between each ring and the one inside it. For a smooth class, this matches the variance of a
    // photon's way to its two rings.
    let mut shared = vec![0.0; geometry.n_rings() + 1];
    for (radius, correction) in geometry.radii.iter().zip(&geometry.correction) {
        shared[*radius as usize + 1] += 0.5 * correction * radius.fract() * (1.0 - radius.fract());
    }
    let shares = |ring: &Ring| {
        let exposure = geometry.ring_exposure[ring.radius];
        let [inner, outer] = [0, 1].map(|step| ratio(shared[ring.radius + step], exposure) as f32);
        [inner, 1.0 - inner - outer, outer]
    };
    rings.rings[..rings.n_reached].iter().map(shares).collect()
}
