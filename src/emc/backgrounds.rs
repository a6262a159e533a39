//! Learning the background images.

use super::context::Context;
use super::solution::Solution;
use crate::backend::{Model, Shot, Sums};
use crate::data::{Stack, stack};
use crate::error::Result;

/// Under the prior, a background pixel that has seen no photon is given this share of one, or of
/// the mean pixel's if that is less. It would otherwise be taken for dead.
const UNSEEN_PHOTONS: f64 = 0.1;

/// What this rank's frames say about the backgrounds.
pub struct BackgroundSums {
    /// `[l][pixel]`: the photons put down to each.
    pub counts: Stack,
    /// `[l]`: the sum of its weights.
    pub exposures: Vec<f64>,
    /// `[l]`: what that sum lacks because some frames fit badly.
    distrusted: Vec<f64>,
    n_frames: f64,
}

impl BackgroundSums {
    /// With the counts of a pass, and its shots with their new weights. Blanks are among `n_frames`.
    pub fn new<'a>(
        model: &Model,
        halves: &mut [Sums; 2],
        shots: impl Iterator<Item = (&'a Shot, &'a [f64])>,
        n_frames: usize,
    ) -> Result<Self> {
        let mut counts = Stack::zeros(model.n_backgrounds(), model.backgrounds.width())?;
        for sums in halves {
            stack::add(counts.values_mut(), std::mem::take(&mut sums.background_gain).values());
        }
        let pairs = counts.values_mut().iter_mut().zip(model.backgrounds.values());
        pairs.for_each(|(gain, value)| *gain *= value);
        let mut exposures = vec![0.0; model.n_backgrounds()];
        let mut distrusted = exposures.clone();
        for (shot, weights) in shots {
            stack::add_scaled(&mut exposures, shot.weight.into(), weights);
            stack::add_scaled(&mut distrusted, (shot.hit - shot.weight).into(), weights);
        }
        Ok(Self { counts, exposures, distrusted, n_frames: n_frames as f64 })
    }

    /// Gives the solution new backgrounds, with a mean weight of 1.
    pub fn update(mut self, context: &Context, new: &mut Solution) -> Result<()> {
        let (geometry, options) = (context.geometry, context.options);
        context.add_up(self.counts.values_mut())?;
        context.add_up(&mut self.exposures)?;
        context.add_up(&mut self.distrusted)?;
        context.add_up(std::slice::from_mut(&mut self.n_frames))?;
        let (weights, mut backgrounds) =
            (&mut new.values.background_weights, new.backgrounds.duplicate()?);
        for (l, &exposure) in self.exposures.iter().enumerate().filter(|(_, sum)| **sum > 0.0) {
            let counts = &self.counts[l];
            let mean_counts = geometry.orient_sum(counts) / geometry.n_pixels() as f64;
            let least = UNSEEN_PHOTONS * options.prior.min(1.0) * mean_counts.min(1.0);
            let mean_weight = if options.fit_background_weights {
                (exposure + self.distrusted[l]) / self.n_frames
            } else {
                1.0
            };
            for (i, value) in backgrounds[l].iter_mut().enumerate() {
                let fitted =
                    if geometry.uses(i) { counts[i].max(least) / exposure } else { *value };
                *value = mean_weight * (fitted + options.damping * (*value - fitted));
            }
            weights.rows_mut().for_each(|weights| weights[l] /= mean_weight);
        }
        new.backgrounds = backgrounds.into();
        Ok(())
    }
}
