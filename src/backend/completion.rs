//! What a harmonic score has beside the product of a shot's spectrum with a class's, on every backend:
//!
//! ```text
//! logR = (product + signal · slope) · sharpness + offset + Σ K log base
//! ```
//!
//! A pixel's base is `c · reference`, or under background all that the shot expects there from the
//! reference. Without a background, `Σ T` is still to be taken off.

use super::batch::{Batch, Shot};
use super::model::Model;
use super::polar::Spectra;
use super::polar::lift::{Ground, Lift};
use super::rules::FLOOR;

/// Under background, a state that is scaled by less than this is priced as if it were not.
const LEAST_SCALE: f64 = 1e-3;

/// For the shots of one layer.
#[derive(Clone, Copy)]
pub struct Completion<'a> {
    model: &'a Model<'a>,
    pub lifted: Option<(&'a Ground, &'a Lift)>,
    /// `Σ c · reference` over the pixels that orient.
    reference_total: f64,
}

impl<'a> Completion<'a> {
    pub fn new(model: &'a Model<'a>, spectra: &'a Spectra, layer: usize) -> Self {
        let lifted = spectra.ground.as_ref().zip(spectra.lifts.get(layer));
        let reference_total = lifted.map_or(0.0, |(ground, _)| {
            model.geometry.orienting().map(|i| f64::from(ground.pixels[i][0])).sum()
        });
        Self { model, lifted, reference_total }
    }

    /// Under background, the product of the lift's correction with the classes' last layer is still to
    /// be taken off.
    pub fn slope(&self, state: usize) -> f64 {
        let scale = self.model.scale[state];
        match self.lifted {
            // The spectra are of the unscaled pattern. Scaling it gains this much, in so far as the
            // photons are the particle's.
            Some((_, lift)) => {
                let scale = scale.max(LEAST_SCALE);
                (scale.ln() - 1.0 + scale.recip()) / (1.0 + lift.strength)
            }
            None if self.model.is_profiled() => scale.max(FLOOR).ln(),
            None => 0.0,
        }
    }

    pub fn sharpness(&self, batch: &Batch, shot: &Shot) -> f64 {
        let model = self.model;
        self.lifted.map_or(1.0, |(_, lift)| {
            let background = model.expected_photons(batch, shot, 0.0);
            lift.sharpness(model.geometry, &model.reference, background / shot.signal)
        })
    }

    pub fn offset(&self, batch: &Batch, shot: &Shot) -> f64 {
        if self.lifted.is_some() {
            -shot.signal * self.reference_total - self.model.expected_photons(batch, shot, 0.0)
        } else {
            shot.photons * shot.signal.ln()
        }
    }
}
