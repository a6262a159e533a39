//! Backgrounds in the harmonic engine.
//!
//! A background `β` does not turn with the particle, so `log(n c U + β)` is no product of a frame
//! and a class. Shots are therefore sorted into *levels* by their background over their signal `n`.
//! Each level stands the classes on a round *lift* `λ`, and mends the frame to match:
//!
//! ```text
//! K' = w · (K - β + n c λ)        which expects w · n c (U + λ)
//! score = Σ K' · log((U + λ) / (reference + λ)) - n Σ w c (U - reference)
//! ```
//!
//! That is a Poisson likelihood of the mended frame, so it has no bias, whatever `β` and `w` are.
//! The *worth* `w` of a pixel falls where the background is high, as the information there does.

use num_complex::Complex32;

use super::grid::Polar;
use crate::data::geometry::{at_radius, extend_profile, ratio, spread_on_rings};
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;
use crate::parallel;

/// From each level to the next. A lift that is off by its square root loses a few per cent of a
/// frame's information.
const STEP: f64 = 3.0;
/// Below the first, a background hardly shows. Above the last, a particle hardly does.
const LOWEST: i32 = -6;
pub const N_LEVELS: usize = 10;
/// Any lift is free of bias, so on a fine detector it is fitted to about so many pixels for each voxel.
const PIXELS_A_VOXEL: usize = 8;

/// The level of a shot that expects these photons from its particle and from its backgrounds.
pub fn level_of(signal: f64, background: f64) -> u8 {
    ((background / signal).log(STEP).round() - f64::from(LOWEST)).clamp(0.0, N_LEVELS as f64 - 1.0)
        as u8
}

/// The spectra that mend a frame, over some of the pixels.
pub struct Mending {
    /// Of `w c`.
    pub correction: Vec<Complex32>,
    /// Of `w c λ`.
    pub lift: Vec<Complex32>,
    /// Of `w B[l]`, for a background that adds up to 1.
    pub backgrounds: Vec<Vec<Complex32>>,
}

impl Mending {
    /// A shot's spectrum gains these, times its [factors](Ground::mending_factors).
    pub fn parts(&self) -> impl Iterator<Item = &[Complex32]> {
        self.backgrounds.iter().chain([&self.lift]).map(Vec::as_slice)
    }
}

pub struct Lift {
    pub level: u8,
    /// Background photons for each one of signal.
    pub strength: f64,
    /// `λ` on the geometry's rings.
    pub profile: Vec<f64>,
    /// `w` for each pixel.
    pub worth: Vec<f32>,
    /// Over the pixels that orient and then, if there are more, over all in use.
    pub mendings: Vec<Mending>,
}

/// What all lifts of a model are made from.
pub struct Ground {
    /// For each pixel, `c · reference` and the typical background, both for one photon.
    pub pixels: Vec<[f32; 2]>,
    /// Each background's sum over the pixels in use.
    pub sums: Vec<f64>,
}

impl Ground {
    /// `weights` are those of the typical shot.
    pub fn new(
        geometry: &Geometry,
        reference: &[f64],
        backgrounds: &Stack,
        weights: &[f64],
    ) -> Result<Self> {
        let total: f64 = geometry.orienting().map(|i| backgrounds.weighted(weights, i)).sum();
        let pixels = parallel::tabulate(geometry.n_pixels(), |i| {
            let particle =
                geometry.relative_correction(i) * at_radius(reference, geometry.radii[i]);
            let background = if geometry.uses(i) { backgrounds.weighted(weights, i) } else { 0.0 };
            [particle as f32, ratio(background, total) as f32]
        })?;
        let sum = |image: &[f64]| geometry.used().map(|i| image[i]).sum();
        Ok(Self { pixels, sums: backgrounds.rows().map(sum).collect() })
    }

    /// For a shot with this signal and these weights of the backgrounds.
    pub fn mending_factors(&self, signal: f64, weights: &[f64]) -> impl Iterator<Item = f32> {
        let photons = weights.iter().zip(&self.sums).map(|(weight, sum)| -weight * sum);
        photons.chain([signal]).map(|factor| factor as f32)
    }

    pub fn lift(
        &self,
        geometry: &Geometry,
        polar: &Polar,
        backgrounds: &Stack,
        level: u8,
    ) -> Result<Lift> {
        let strength = STEP.powi(LOWEST + i32::from(level));
        let parts = |i: usize| {
            let [particle, background] = self.pixels[i].map(f64::from);
            (geometry.relative_correction(i), particle, strength * background)
        };
        // The mean of β / c, with each pixel counted by its information. The mean worth is then 1.
        let (mut above, mut below) = (vec![0.0; geometry.n_rings()], vec![0.0; geometry.n_rings()]);
        let stride = geometry.used().count() / (PIXELS_A_VOXEL * geometry.grid.n_voxels());
        for i in geometry.used().step_by(stride | 1) {
            let (c, particle, background) = parts(i);
            let information = ratio(c, particle + background);
            spread_on_rings(&mut above, geometry.radii[i], information * background);
            spread_on_rings(&mut below, geometry.radii[i], information * c);
        }
        let mut profile = Vec::from_iter(above.iter().zip(&below).map(|(&a, &b)| ratio(a, b)));
        if stride > 1 {
            let is_sampled = Vec::from_iter(below.iter().map(|&sum| f64::from(sum > 0.0)));
            extend_profile(&mut profile, &is_sampled);
        }
        let worth = parallel::tabulate(geometry.n_pixels(), |i| {
            let (c, particle, background) = parts(i);
            let lift = c * at_radius(&profile, geometry.radii[i]);
            ratio(particle + lift, particle + background) as f32
        })?;

        let mending = |merging: bool| {
            let of = |image: &dyn Fn(usize) -> f64| {
                let pixels = geometry.used().filter(|&i| merging || geometry.orients(i));
                polar.analyse_image(pixels.map(|i| (i, worth[i] * image(i) as f32)))
            };
            let correction = of(&|i| geometry.relative_correction(i))?;
            let mut lift = memory::copy(&correction)?;
            let rings = polar.rings();
            for (index, ring) in rings.rings.iter().enumerate() {
                let factor = at_radius(&profile, ring.radius as f64) as f32;
                rings.places(index).for_each(|place| lift[place] *= factor);
            }
            let images = backgrounds.rows().zip(&self.sums);
            let spectra = images.map(|(image, &sum)| of(&|i| ratio(image[i], sum)));
            Ok(Mending { correction, lift, backgrounds: spectra.collect::<Result<_>>()? })
        };
        let kinds = &[false, true][..1 + usize::from(geometry.has_merge_only)];
        let mendings = kinds.iter().map(|&merging| mending(merging)).collect::<Result<_>>()?;
        Ok(Lift { level, strength, profile, worth, mendings })
    }
}

impl Lift {
    pub fn mending(&self, merging: bool) -> &Mending {
        &self.mendings[if merging { self.mendings.len() - 1 } else { 0 }]
    }

    /// What a shot of this `strength` tells about its state, over what one of the level's would.
    /// Its scores are multiplied by that, so that its posterior is as sharp as it should be.
    pub fn sharpness(&self, geometry: &Geometry, reference: &[f64], strength: f64) -> f64 {
        let information = |factor: f64| {
            let rings = geometry.ring_exposure.iter().zip(reference).zip(&self.profile);
            rings.map(|((c, mean), lift)| c * mean * mean / (mean + factor * lift)).sum::<f64>()
        };
        information(strength / self.strength) / information(1.0)
    }
}
