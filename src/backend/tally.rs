//! Sums over some shots, and how those of a half set become [`Sums`].

use super::{Scene, Shot, Sums, Wanted};
use crate::data::Stack;
use crate::error::Result;

pub struct Tally {
    /// `[t][voxel]`: `A'(Σ P K · ∂ log T / ∂ A I)`, which times the class is its photons.
    pub gain: Stack,
    /// `[r][t]`: `Σ P · amplitude`. When profiled, the signal photons stand for the amplitude.
    pub amplitudes: Stack,
    /// `[l][pixel]`: `Σ P K b / T`, which times the background is its photons.
    pub background_gain: Stack,
    /// `[shot][l]`
    pub background_photons: Stack,
    pub class_frames: Vec<f64>,
}

impl Tally {
    pub fn new(scene: &Scene, wanted: Wanted, n_shots: usize) -> Result<Self> {
        let rows = |wanted: bool, rows: usize| if wanted { rows } else { 0 };
        Ok(Self {
            gain: Stack::zeros(rows(wanted.class_sums, scene.n_classes()), scene.images.width())?,
            amplitudes: Stack::zeros(scene.geometry.n_rotations(), scene.n_classes())?,
            background_gain: Stack::zeros(
                rows(wanted.background_sums, scene.n_backgrounds()),
                scene.geometry.n_pixels(),
            )?,
            background_photons: Stack::zeros(n_shots, scene.n_backgrounds())?,
            class_frames: vec![0.0; scene.n_classes()],
        })
    }

    pub fn wants_classes(&self) -> bool {
        self.gain.n_rows() > 0
    }

    /// Shares a shot's lit pixels out among the backgrounds, given `(pixel, Σ P K / T)` for each.
    pub fn credit_backgrounds(
        &mut self,
        scene: &Scene,
        index: usize,
        shot: &Shot,
        ratios: impl Iterator<Item = (usize, f32)> + Clone,
    ) {
        for (l, &weight) in scene.background_weights[shot.frame].iter().enumerate() {
            let image = &scene.backgrounds[l];
            let orienting = ratios.clone().filter(|&(pixel, _)| scene.geometry.orients(pixel));
            self.background_photons[index][l] += weight
                * orienting.map(|(pixel, ratio)| image[pixel] * f64::from(ratio)).sum::<f64>();
            if self.background_gain.n_rows() > 0 {
                let gain = &mut self.background_gain[l];
                ratios.clone().for_each(|(pixel, ratio)| gain[pixel] += weight * f64::from(ratio));
            }
        }
    }

    /// Adds another worker's sums over frames.
    pub fn add(&mut self, other: &Self) {
        self.gain.add(&other.gain);
        self.amplitudes.add(&other.amplitudes);
        self.background_gain.add(&other.background_gain);
        self.class_frames
            .iter_mut()
            .zip(&other.class_frames)
            .for_each(|(sum, frames)| *sum += frames);
    }

    /// The exposure that goes with the gain so far.
    pub fn exposure(&self, scene: &Scene) -> Result<Stack> {
        if !self.wants_classes()
            || self.amplitudes.values().iter().all(|&amplitude| amplitude == 0.0)
        {
            return Stack::zeros(self.gain.n_rows(), self.gain.width());
        }
        let mut fluences = self.amplitudes.duplicate()?;
        fluences
            .values_mut()
            .iter_mut()
            .enumerate()
            .for_each(|(state, value)| *value *= scene.scale(state));
        scene.exposure.spread(scene.geometry, &fluences)
    }

    pub fn into_sums(self, scene: &Scene, exposure: Stack) -> Sums {
        let times = |mut gain: Stack, images: &Stack| {
            gain.values_mut()
                .iter_mut()
                .zip(images.values())
                .for_each(|(gain, value)| *gain *= value);
            gain
        };
        Sums {
            counts: times(self.gain, scene.images),
            exposure,
            background_counts: times(self.background_gain, scene.backgrounds),
            class_frames: self.class_frames,
        }
    }
}
