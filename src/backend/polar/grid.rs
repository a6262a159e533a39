//! The ways between the rings and the detector's pixels, and between the rings and a class's voxels.

use std::f64::consts::{PI, TAU};

use num_complex::Complex32;

use super::rings::{Ring, Rings, Stencil};
use super::rotations::Rotations;
use super::transform::{Samples, Transform};
use crate::data::chunk::LitPixels;
use crate::data::geometry::{Grid, Turn, ratio};
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel;

/// Where a pixel's photons go. Half a cache line.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(32))]
pub struct PolarPixel {
    stencil: Stencil,
    /// 1 for a pixel that orients, else 0.
    pub orients: f32,
    /// `ln c` for a pixel that orients, else 0.
    log_correction: f32,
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
    /// `Σ K ln c` over the pixels that orient.
    pub log_correction: f32,
}

pub struct Polar {
    pub transform: Transform,
    pub rotations: Rotations,
    pixels: Vec<PolarPixel>,
    /// The spectrum of the relative correction, over the pixels in use.
    correction: Vec<Complex32>,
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
        let transform = Transform::new(rings)?;
        let mut samples = transform.samples()?;
        for (i, pixel) in pixels.iter().enumerate() {
            pixel.stencil.spread(geometry.relative_correction(i) as f32, &mut samples.values);
        }
        let correction = memory::copy(transform.analyse(&mut samples))?;
        Ok(Self { transform, rotations, pixels, correction, grid, points, overlaps, voxels })
    }

    pub fn rings(&self) -> &Rings {
        &self.transform.rings
    }

    /// The spectrum of a frame, in which a photon counts for its pixel's `weight`.
    #[inline(always)]
    pub fn analyse_frame(
        &self,
        lit: LitPixels,
        weight: impl Fn(usize, &PolarPixel) -> f32,
        samples: &mut Samples,
        spectrum: &mut Spectrum,
    ) -> Result<()> {
        spectrum.values.clear();
        memory::reserve(&mut spectrum.values, self.correction.len())?;
        let (pixels, values, mut log_correction) = (&self.pixels[..], &mut samples.values[..], 0.0);
        for lit in lit {
            let (pixel, count) = (&pixels[lit.pixel as usize], lit.count as i32 as f32);
            log_correction += count * pixel.log_correction;
            pixel.stencil.spread(count * weight(lit.pixel as usize, pixel), values);
        }
        spectrum.values.extend_from_slice(self.transform.analyse(samples));
        spectrum.log_correction = log_correction;
        Ok(())
    }

    /// `L`, as real and imaginary parts, for the image `on_ring(radius)(pattern)`.
    pub fn expand<F: Fn(f32) -> f32>(
        &self,
        pattern: &[f32],
        on_ring: impl Fn(f64) -> F,
        out: &mut [f64],
    ) -> Result<()> {
        let mut samples = self.transform.samples()?;
        for ring in &self.rings().rings[..self.rings().n_reached] {
            let value = on_ring(ring.radius as f64);
            for at in ring.samples().take(ring.n_samples) {
                samples.values[at] = value(self.points[at][1].sample(pattern, self.grid.size));
            }
        }
        let spectrum = self.transform.analyse(&mut samples);
        for ((out, value), weight) in out.chunks_mut(2).zip(spectrum).zip(&self.transform.weights) {
            (out[0], out[1]) = ((weight * value.re).into(), (-weight * value.im).into());
        }
        Ok(())
    }

    /// At each sample, the reciprocal of a pattern as the rings blur it.
    pub fn reciprocal_blur(&self, pattern: &[f32]) -> Result<Vec<f32>> {
        let mut reciprocals = memory::zeros(self.points.len())?;
        for (ring, shares) in self.rings().rings.iter().zip(&self.overlaps) {
            for at in ring.samples() {
                let part =
                    |k: usize| shares[k] * self.points[at][k].sample(pattern, self.grid.size);
                reciprocals[at] = (part(0) + part(1) + part(2)).max(1e-25).recip();
            }
        }
        Ok(reciprocals)
    }

    /// Hands `add` each voxel's gain and exposure, from one class's summed `spectra` and the
    /// `Σ P · signal · scale` of its rotations, called `a`. With `S'` for the way to the voxels:
    ///
    /// ```text
    /// gain     = S'(synthesis(spectra) / blurred pattern)
    /// exposure = S'(synthesis(spectrum of c · Σ a · exp(i m θ)))
    /// ```
    ///
    /// The photons have been blurred by the rings, so dividing by a class that is blurred likewise
    /// leaves a ratio with no blur to undo. The exposure goes the way that the photons went, so that
    /// what the cut harmonics do to the one, they do to the other. Both may dip below 0 at an edge.
    pub fn compress(
        &self,
        spectra: &[f64],
        signals: impl Iterator<Item = f32>,
        reciprocal_blur: &[f32],
        mut add: impl FnMut(usize, f32, f32),
    ) -> Result<()> {
        let spectrum =
            |at: usize| Complex32::new(spectra[2 * at] as f32, spectra[2 * at + 1] as f32);
        let mut photons = self.transform.synthesise(spectrum)?;
        photons.iter_mut().zip(reciprocal_blur).for_each(|(photons, factor)| *photons *= factor);

        let mut phases = memory::zeros(self.rotations.n_harmonics)?;
        self.rotations.sum_phases(signals.enumerate(), 0, &mut phases);
        let mut turned = memory::copy(&self.correction)?;
        for (places, phase) in self.rings().starts.windows(2).zip(phases) {
            turned[places[0]..places[1]].iter_mut().for_each(|value| *value *= phase);
        }
        let exposure = self.transform.synthesise(|at| turned[at])?;
        for (voxel, stencil) in self.voxels.iter().enumerate() {
            add(voxel, stencil.interpolate(&photons), stencil.interpolate(&exposure));
        }
        Ok(())
    }
}

fn image_points(grid: Grid, rings: &Rings) -> Result<Vec<[ImagePoint; 3]>> {
    parallel::tabulate(rings.n_samples, |at| {
        let pair = rings.rings.partition_point(|ring| ring.start <= at | 1) - 2;
        let ring = &rings.rings[pair + at % 2];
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
    // Between each ring and the one inside it.
    let mut shared = vec![0.0; geometry.n_rings() + 1];
    for (radius, correction) in geometry.radii.iter().zip(&geometry.correction) {
        shared[*radius as usize + 1] += correction * radius.fract() * (1.0 - radius.fract());
    }
    let shares = |ring: &Ring| {
        let exposure = geometry.ring_exposure[ring.radius];
        let [inner, outer] = [0, 1].map(|step| ratio(shared[ring.radius + step], exposure) as f32);
        [inner, 1.0 - inner - outer, outer]
    };
    rings.rings[..rings.n_reached].iter().map(shares).collect()
}
