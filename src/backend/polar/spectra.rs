//! A model's classes as spectra, and the way back from summed spectra to their voxels.

use std::sync::Arc;

use num_complex::Complex32;

use super::grid::Polar;
use super::lift::{Ground, Lift};
use crate::data::cache::Shelf;
use crate::data::geometry::at_radius;
use crate::data::{Stack, memory};
use crate::error::Result;

/// Holes in a class are filled up to this share of the reference. The logarithm of a deeper one
/// would ring round the whole circle.
const DEEPEST_HOLE: f32 = 1e-5;

pub struct Spectra {
    pub polar: Arc<Polar>,
    /// Under background.
    pub ground: Option<Ground>,
    /// One for each level that has shots, in ascending order; none without a background.
    pub lifts: Vec<Lift>,
    /// `[t][layer][m, ring]`, as real and imaginary parts. See [`Self::expand`].
    pub classes: Stack,
    /// For what a backend makes of each layer, if these spectra serve many passes.
    pub shelf: Shelf,
}

impl Spectra {
    /// There is one for each lift, or one alone.
    pub fn n_layers(&self) -> usize {
        self.lifts.len().max(1)
    }

    pub fn layer_of(&self, level: u8) -> usize {
        self.lifts.partition_point(|lift| lift.level < level)
    }

    /// The numbers in one layer of a class.
    pub fn layer_width(&self) -> usize {
        2 * self.polar.rings().spectrum_length()
    }

    /// The numbers in a row of [`Self::classes`].
    pub fn class_width(&self) -> usize {
        (self.lifts.len() + 1) * self.layer_width()
    }

    fn lift_at(&self, layer: usize, radius: f64) -> f32 {
        self.lifts.get(layer).map_or(0.0, |lift| at_radius(&lift.profile, radius) as f32)
    }

    /// Fills a class's row. Each layer has `log((U + λ) / (reference + λ))`, and under background
    /// one more has `U - reference`.
    pub fn expand(&self, pattern: &[f32], reference: &[f64], row: &mut [f64]) -> Result<()> {
        let on_rings = self.polar.on_rings(pattern)?;
        for (layer, out) in row.chunks_mut(self.layer_width()).enumerate() {
            self.polar.expand(&on_rings, out, |radius, values| {
                let (mean, lift) =
                    (at_radius(reference, radius) as f32, self.lift_at(layer, radius));
                let per_mean = (mean + lift).recip();
                if layer < self.n_layers() {
                    values
                        .iter_mut()
                        .for_each(|x| *x = ln(((*x + lift) * per_mean).max(DEEPEST_HOLE)));
                } else {
                    values.iter_mut().for_each(|x| *x -= mean);
                }
            })?;
        }
        Ok(())
    }

    /// At each rotation, `Σ w c (U - reference)` over the pixels that orient: the product of the lift's
    /// correction with a class's last layer.
    pub fn excess(&self, lift: &Lift, class: usize) -> Result<Vec<f32>> {
        let (polar, correction) = (&*self.polar, &lift.mending(false).correction);
        let last = &self.classes[class][self.lifts.len() * self.layer_width()..];
        let term = |at: usize| {
            correction[at] * Complex32::new(last[2 * at] as f32, last[2 * at + 1] as f32)
        };
        let harmonics: Vec<Complex32> =
            polar.rings().starts.windows(2).map(|run| (run[0]..run[1]).map(term).sum()).collect();
        memory::collect((0..polar.rotations.n_rotations).map(|rotation| {
            let turned = harmonics.iter().enumerate();
            turned.map(|(m, harmonic)| (harmonic * polar.rotations.phase(rotation, m)).re).sum()
        }))
    }

    /// Hands `add` each voxel's gain and exposure, from one class's summed spectra. `signals` gives
    /// the `Σ P · signal · scale` of a layer at a rotation, called `a`. With `S'` for the way to
    /// the voxels, and sums over the layers:
    ///
    /// ```text
    /// gain     = S'(Σ synthesis(spectra) / (blurred pattern + λ))
    /// exposure = S'(synthesis(Σ spectrum of w c · Σ a · exp(i m θ)))
    /// ```
    ///
    /// The photons have been blurred by the rings, so dividing by a class that is blurred likewise
    /// leaves a ratio with no blur to undo. The exposure goes the way that the photons went, so that
    /// what the cut harmonics do to the one, they do to the other. Both may dip below 0 at an edge.
    pub fn compress(
        &self,
        sums: &[f64],
        signals: impl Fn(usize, usize) -> f32,
        blurred: &[f32],
        add: impl FnMut(usize, f32, f32),
    ) -> Result<()> {
        let (polar, rings) = (&*self.polar, self.polar.rings());
        let mut gain: Vec<f32> = memory::zeros(rings.n_samples)?;
        let mut turned: Vec<Complex32> = memory::zeros(rings.spectrum_length())?;
        let mut phases = memory::zeros(rings.n_harmonics())?;
        for (layer, sums) in sums.chunks(self.layer_width()).enumerate() {
            let signals = (0..polar.rotations.n_rotations).map(|r| (r, signals(layer, r)));
            polar.rotations.sum_phases(signals.filter(|&(_, a)| a > 0.0), 0, &mut phases);
            if phases[0].re == 0.0 {
                continue;
            }
            let lift = self.lifts.get(layer);
            let correction = lift.map_or(&polar.correction, |lift| &lift.mending(true).correction);
            for (places, phase) in rings.starts.windows(2).zip(&phases) {
                (places[0]..places[1]).for_each(|at| turned[at] += correction[at] * phase);
            }
            let spectrum = |at: usize| Complex32::new(sums[2 * at] as f32, sums[2 * at + 1] as f32);
            let photons = polar.transform.synthesise(spectrum)?;
            for pair in rings.rings.as_chunks::<2>().0 {
                let lifts = pair.each_ref().map(|ring| self.lift_at(layer, ring.radius as f64));
                let own = pair[0].start..pair[0].start + 2 * (pair[0].n_samples + 1);
                let sources =
                    photons[own.clone()].chunks_exact(2).zip(blurred[own.clone()].chunks_exact(2));
                for (gain, (photons, blurred)) in gain[own].chunks_exact_mut(2).zip(sources) {
                    (0..2).for_each(|k| gain[k] += photons[k] / (blurred[k] + lifts[k]).max(1e-25));
                }
            }
        }
        polar.to_voxels(&gain, &polar.transform.synthesise(|at| turned[at])?, add);
        Ok(())
    }
}

/// For positive normal numbers, to 2e-6. Unlike the library's, the compiler can vectorise it.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    // The series of 2 artanh z.
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * std::f32::consts::LN_2 + z * (2.0 + z * z * (2.0 / 3.0 + z * z * 0.4))
}
