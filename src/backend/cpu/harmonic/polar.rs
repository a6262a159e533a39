//! What the harmonic engine knows about a geometry, and the way between class images and spectra.

use std::f64::consts::{PI, TAU};

use num_complex::Complex32;
use rayon::prelude::*;

use super::product::Wave;
use super::rings::{Layout, Samples, Stencil, Transform, spread};
use super::rotations::Rotations;
use crate::backend::cpu::simd::{Isa, LANES, Line, vectorised};
use crate::backend::cpu::tables::{Tables, Taps};
use crate::data::frames::Lit;
use crate::data::geometry::{Grid, Turn};
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;

/// Where a pixel's photons go. Half a cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Spreader {
    pub stencil: Stencil,
    /// 1 for a pixel that orients, else 0.
    pub orients: f32,
    /// `ln C` for a pixel that orients, else 0.
    pub log_correction: f32,
}

pub struct Polar {
    pub transform: Transform,
    pub rotations: Rotations,
    pub pixels: Vec<Spreader>,
    /// The spectrum of the correction, over the pixels in use.
    pub correction: Vec<Complex32>,
    grid: Grid,
    weights: Vec<f32>,
    /// The direction of each sample.
    directions: Vec<Turn>,
    /// The voxels that the rings reach. The weights turn sums on samples into sums on a voxel.
    voxels: Vec<(u32, Stencil)>,
    /// For each ring, the shares of its photons that come from the rings inside and outside it.
    overlaps: Vec<(f64, f64)>,
}

impl Polar {
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let layout = Layout::new(geometry);
        let spreader = |i: usize| Spreader {
            stencil: if geometry.uses(i) {
                layout.stencil(geometry.positions[i].0, geometry.positions[i].1)
            } else {
                Stencil::default()
            },
            orients: f32::from(geometry.orients(i)),
            log_correction: if geometry.orients(i) {
                geometry.correction[i].ln() as f32
            } else {
                0.0
            },
        };
        let pixels = memory::collect((0..geometry.n_pixels()).map(spreader))?;
        let mut directions = memory::filled(layout.n_samples, Turn::new(0.0))?;
        for ring in &layout.rings {
            (0..=ring.n_samples).for_each(|at| {
                directions[ring.start + at] = Turn::new(TAU * at as f64 / ring.n_samples as f64)
            });
        }
        let (rotations, voxels, overlaps) = (
            Rotations::new(geometry, &layout)?,
            voxels(geometry.grid, &layout)?,
            overlaps(geometry, &layout),
        );
        let transform = Transform::new(layout);

        let mut samples = transform.samples()?;
        for (pixel, &correction) in pixels.iter().zip(&geometry.correction) {
            spread::<0>(&mut samples.values, &pixel.stencil, correction as f32);
        }
        let [mut correction, mut unused] = transform.spectra()?;
        transform.analyse(&mut samples, &mut correction, &mut unused);
        Ok(Self {
            weights: transform.weights(),
            transform,
            rotations,
            pixels,
            correction,
            grid: geometry.grid,
            directions,
            voxels,
            overlaps,
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.transform.layout
    }

    /// Spreads a frame's photons that orient, and returns their `Σ K ln C`.
    pub(super) fn spread_orienting<const PART: usize>(
        &self,
        lit: &[Lit],
        samples: &mut Samples,
    ) -> f32 {
        let (pixels, samples, mut log_correction) =
            (&self.pixels[..], &mut samples.values[..], 0.0);
        for lit in lit {
            let (pixel, count) = (&pixels[lit.pixel as usize], lit.count as i32 as f32);
            log_correction += count * pixel.log_correction;
            spread::<PART>(samples, &pixel.stencil, count * pixel.orients);
        }
        log_correction
    }

    fn intensity(&self, image: &[f64], radius: f64, sample: usize) -> f64 {
        let direction = self.directions[sample];
        self.grid.tap(radius * direction.cos, radius * direction.sin).sample(image)
    }

    /// The spectra, as `[line of classes][m, ring]`, of `value(class, ring's radius, intensity)`.
    pub fn expand(
        &self,
        images: &Stack,
        value: impl Fn(usize, usize, f64) -> f32 + Sync,
    ) -> Result<Vec<Wave>> {
        let n_classes = images.n_rows();
        let pair = |first: usize| {
            let second = (first + 1).min(n_classes - 1);
            let mut samples = self.transform.samples()?;
            for ring in &self.layout().rings {
                for sample in ring.start..ring.start + ring.n_samples {
                    let of = |class: usize| {
                        value(
                            class,
                            ring.radius,
                            self.intensity(&images[class], ring.radius as f64, sample),
                        )
                    };
                    samples.values[sample] = Complex32::new(of(first), of(second));
                }
            }
            let [mut a, mut b] = self.transform.spectra()?;
            self.transform.analyse(&mut samples, &mut a, &mut b);
            Ok([a, b])
        };
        let spectra: Vec<_> =
            (0..n_classes).into_par_iter().step_by(2).map(pair).collect::<Result<_>>()?;
        self.to_waves(&spectra.as_flattened()[..n_classes])
    }

    pub(super) fn to_waves(&self, spectra: &[Vec<Complex32>]) -> Result<Vec<Wave>> {
        let length = self.layout().spectrum_length();
        let mut waves = memory::filled(spectra.len().div_ceil(LANES) * length, [Line::ZERO; 2])?;
        for (waves, spectra) in waves.chunks_mut(length).zip(spectra.chunks(LANES)) {
            for (place, (wave, weight)) in waves.iter_mut().zip(&self.weights).enumerate() {
                for (lane, spectrum) in spectra.iter().enumerate() {
                    (wave[0].0[lane], wave[1].0[lane]) =
                        (weight * spectrum[place].re, -weight * spectrum[place].im);
                }
            }
        }
        Ok(waves)
    }

    /// The adjoint of the analysis in [`Self::expand`], for one class of two sets of sums.
    pub(super) fn to_samples(&self, sums: [&[Wave]; 2], class: usize) -> Result<Samples> {
        let (line, lane) = (class / LANES * self.layout().spectrum_length(), class % LANES);
        let spectrum =
            |sums: &[Wave]| {
                let waves = sums[line..].iter().zip(&self.weights);
                memory::collect(waves.map(|(wave, weight)| {
                    Complex32::new(wave[0].0[lane], wave[1].0[lane]) * weight
                }))
            };
        let mut samples = self.transform.samples()?;
        self.transform.synthesise(&spectrum(sums[0])?, &spectrum(sums[1])?, &mut samples);
        Ok(samples)
    }

    /// Adds photons and their exposure, both summed as spectra, to sums on the class grid.
    pub fn compress(
        &self,
        tables: &Tables,
        photons: &[Wave],
        exposed: &[Wave],
        gain: &mut Stack,
        exposure: &mut Stack,
    ) -> Result<()> {
        gain.par_rows_mut().zip(exposure.par_rows_mut()).enumerate().try_for_each(
            |(class, (gain, exposure))| {
                let mut samples = self.to_samples([photons, exposed], class)?;
                vectorised!(
                    tables.level,
                    divide_by_class(self, &tables.images[class], &mut samples.values)
                );
                for (voxel, stencil) in &self.voxels {
                    let sum = samples.interpolate(stencil);
                    // Sharp edges ring below 0, but clipping here would make the sums depend on the ranks.
                    gain[*voxel as usize] += f64::from(sum.re);
                    exposure[*voxel as usize] += f64::from(sum.im);
                }
                Ok(())
            },
        )
    }
}

/// Dividing the photons by the class as the rings blur it leaves a ratio with no blur to undo.
#[inline(always)]
fn divide_by_class<S: Isa>(isa: S, polar: &Polar, image: &[f32], samples: &mut [Complex32]) {
    let (size, unturned) = (polar.grid.size, Turn::new(0.0));
    for (ring, &(inner, outer)) in polar.layout().rings.iter().zip(&polar.overlaps) {
        let on_ring = ring.start..=ring.start + ring.n_samples;
        let directions = polar.directions[on_ring.clone()].chunks(LANES);
        for (samples, directions) in samples[on_ring].chunks_mut(LANES).zip(directions) {
            let (mut x, mut y) = (Line::ZERO, Line::ZERO);
            for (lane, direction) in directions.iter().enumerate() {
                (x.0[lane], y.0[lane]) = (direction.cos as f32, direction.sin as f32);
            }
            let mut blurred = isa.splat(0.0);
            for (step, share) in [(-1.0, inner), (0.0, 1.0 - inner - outer), (1.0, outer)] {
                let radius = isa.splat(ring.radius as f32 + step);
                let taps =
                    Taps::new(isa, isa.load(&x) * radius, isa.load(&y) * radius, unturned, size);
                blurred = taps.sample(isa, image, size).mul_add(isa.splat(share as f32), blurred);
            }
            let factors = blurred.max(isa.splat(1e-25)).recip().line();
            samples.iter_mut().zip(factors.0).for_each(|(sample, factor)| sample.re *= factor);
        }
    }
}

fn voxels(grid: Grid, layout: &Layout) -> Result<Vec<(u32, Stencil)>> {
    let (first, last) =
        (layout.rings[0].radius as f64, layout.rings[layout.rings.len() - 1].radius as f64);
    let mut voxels = Vec::new();
    memory::reserve(&mut voxels, grid.n_voxels())?;
    for voxel in 0..grid.n_voxels() {
        let (x, y) = grid.position(voxel);
        let radius = x.hypot(y);
        let fade = 1.0 - (first - radius).max(radius - last).max(0.0);
        if fade > 0.0 {
            let mut stencil = layout.stencil(x, y);
            for (&sample, weights) in stencil.samples.iter().zip(&mut stencil.weights) {
                let ring = &layout.rings
                    [layout.rings.partition_point(|ring| ring.start <= sample as usize) - 1];
                let area = (TAU * ring.radius as f64).max(PI / 3.0) / ring.n_samples as f64;
                *weights = weights.map(|weight| weight * (fade / area) as f32);
            }
            voxels.push((voxel as u32, stencil));
        }
    }
    Ok(voxels)
}

fn overlaps(geometry: &Geometry, layout: &Layout) -> Vec<(f64, f64)> {
    let totals = geometry.ring_sums(|i| geometry.correction[i]);
    // Between each ring and the next.
    let mut shared = vec![0.0; totals.len()];
    for (radius, correction) in geometry.radii.iter().zip(&geometry.correction) {
        shared[*radius as usize] += correction * radius.fract() * (1.0 - radius.fract());
    }
    let shares = |radius: usize| {
        let total = totals[radius].max(f64::MIN_POSITIVE);
        (radius.checked_sub(1).map_or(0.0, |inner| shared[inner]) / total, shared[radius] / total)
    };
    layout.rings.iter().map(|ring| shares(ring.radius)).collect()
}
