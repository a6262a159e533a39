//! One task's photons that go to the backgrounds.

use crate::backend::{Batch, Model, Sums};
use crate::data::{Stack, memory, stack};
use crate::error::Result;

pub struct Credits {
    /// For each shot in turn: its place in the batch, a background, and that one's photons.
    photons: Vec<(u32, u32, f64)>,
    /// `[l][pixel]`, if the model asks for it.
    gain: Stack,
}

impl Credits {
    /// For the shots at these places in the batch.
    pub fn new(model: &Model, shots: impl Iterator<Item = u32>) -> Result<Self> {
        let (n_backgrounds, n_pixels) = (model.n_backgrounds(), model.geometry.n_pixels());
        let each = |shot: u32| (0..n_backgrounds as u32).map(move |l| (shot, l, 0.0));
        let photons = memory::gather(shots.flat_map(each))?;
        let n_rows = if model.purpose.background_sums { n_backgrounds } else { 0 };
        Ok(Self { photons, gain: Stack::zeros(n_rows, n_pixels)? })
    }

    /// About the most that one holds.
    pub fn bytes(model: &Model, n_shots: usize) -> usize {
        let n_pixels = if model.purpose.background_sums { model.geometry.n_pixels() } else { 0 };
        model.n_backgrounds() * (16 * n_shots + 8 * n_pixels)
    }

    /// Shares out lit pixels of the `nth` shot, given `(pixel, Σ P K / T)` for each.
    pub fn credit(
        &mut self,
        model: &Model,
        batch: Batch,
        nth: usize,
        ratios: impl Iterator<Item = (usize, f32)> + Clone,
    ) {
        let n_backgrounds = model.n_backgrounds();
        for (shot, l, photons) in &mut self.photons[nth * n_backgrounds..][..n_backgrounds] {
            let (l, shot) = (*l as usize, &batch.shots[*shot as usize]);
            let (image, weight) = (&model.backgrounds[l], batch.weights(shot)[l]);
            let orienting = ratios.clone().filter(|&(pixel, _)| model.geometry.orients(pixel));
            *photons += weight
                * orienting.map(|(pixel, ratio)| image[pixel] * f64::from(ratio)).sum::<f64>();
            if self.gain.n_rows() > 0 {
                let gain = &mut self.gain[l];
                ratios.clone().for_each(|(pixel, ratio)| gain[pixel] += weight * f64::from(ratio));
            }
        }
    }

    /// The photons of the `nth` shot's only background, if those are all that is asked for.
    pub fn only_photons(&mut self, model: &Model, nth: usize) -> Option<&mut f64> {
        (model.n_backgrounds() == 1 && self.gain.n_rows() == 0).then(|| &mut self.photons[nth].2)
    }

    /// `photons` is `[shot][l]`.
    pub fn add_to(&self, sums: &mut Sums, photons: &mut Stack) -> Result<()> {
        self.photons.iter().for_each(|&(shot, l, more)| photons[shot as usize][l as usize] += more);
        let gain = sums.background_gain.or_zeros(self.gain.n_rows(), self.gain.width())?;
        stack::add(gain.values_mut(), self.gain.values());
        Ok(())
    }
}
