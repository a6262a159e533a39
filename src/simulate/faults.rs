//! Pixels that lie, and light that spoils a frame.

use rand::RngExt;
use rand::seq::index;
use rand_pcg::Pcg64;

use super::panel::Pixel;
use super::random::{Stream, log_uniform};
use super::recipe::Recipe;
use super::truth::Spoilt;
use crate::error::{Result, ensure};

/// The shares of frames in which such a pixel lies.
const FLICKERING: f64 = 0.05;
const SATURATED: f64 = 0.01;
const FULL_SCALE: i64 = 4095;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Hot = 1,
    Flickering,
    Saturated,
}

pub struct Liar {
    pub pixel: usize,
    pub fault: Fault,
    /// Its place among the pixels that are not bad.
    place: usize,
    /// The mean photons that it adds, if it is hot.
    rate: f64,
}

pub struct Faults {
    pub liars: Vec<Liar>,
    /// The mean photons on a pixel in a single hit, which stray light is measured against.
    level: f64,
}

impl Faults {
    pub fn draw(recipe: &Recipe, pixels: &[Pixel]) -> Result<Self> {
        let counts = [
            (Fault::Hot, recipe.mishaps.hot_pixels),
            (Fault::Flickering, recipe.mishaps.flickering_pixels),
            (Fault::Saturated, recipe.mishaps.saturated_pixels),
        ];
        let (n_liars, n_pixels) =
            (counts.iter().fold(0, |sum, kind| kind.1.saturating_add(sum)), pixels.len());
        ensure!(
            n_liars <= n_pixels,
            Argument,
            "{n_liars} pixels are to lie, but only {n_pixels} are unmasked"
        );
        let rng = &mut Stream::Faults.of(recipe.seed);
        let faults =
            counts.into_iter().flat_map(|(fault, count)| std::iter::repeat_n(fault, count));
        let liars = faults.zip(index::sample(rng, n_pixels, n_liars)).map(|(fault, place)| Liar {
            pixel: pixels[place].index,
            fault,
            place,
            rate: log_uniform(0.3, 10.0, rng),
        });
        let level = (recipe.photons + recipe.background_photons) / n_pixels as f64;
        Ok(Self { liars: liars.collect(), level })
    }

    /// Adds to a frame's mean counts all that is as noisy as photons are.
    pub fn brighten(&self, spoilt: Spoilt, pixels: &[Pixel], means: &mut [f64], rng: &mut Pcg64) {
        for liar in &self.liars {
            means[liar.place] += match liar.fault {
                Fault::Hot => liar.rate,
                Fault::Flickering if rng.random_bool(FLICKERING) => log_uniform(5.0, 50.0, rng),
                _ => 0.0,
            };
        }
        let (module, brightness) = match spoilt {
            Spoilt::No => return,
            Spoilt::Flash => (
                Some(pixels[rng.random_range(0..pixels.len())].module),
                log_uniform(10.0, 100.0, rng),
            ),
            Spoilt::Flood => (None, log_uniform(5.0, 50.0, rng)),
        };
        for (mean, pixel) in means.iter_mut().zip(pixels) {
            if module.is_none_or(|module| module == pixel.module) {
                *mean += brightness * self.level;
            }
        }
    }

    /// Replaces what the saturated pixels counted in a frame.
    pub fn saturate(&self, lit: &mut Vec<(i64, i64)>, rng: &mut Pcg64) {
        for liar in &self.liars {
            if liar.fault == Fault::Saturated && rng.random_bool(SATURATED) {
                lit.retain(|&(pixel, _)| pixel != liar.pixel as i64);
                lit.push((liar.pixel as i64, FULL_SCALE));
            }
        }
    }
}
