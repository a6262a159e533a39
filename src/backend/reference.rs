//! What scores are taken against. It keeps them small enough for float32.

use super::{FLOOR, Scene, Shot};
use crate::data::geometry::{at_radius, spread_on_rings};
use crate::data::memory;
use crate::error::Result;

pub struct Reference {
    /// The classes' mean on each ring, scaled as states are.
    pub rings: Vec<f64>,
    /// That at each pixel. Tables hold `V = scale · A I / reference`.
    pub pixels: Vec<f64>,
    /// The mean of `scale` over each class's rotations.
    pub class_scale: Vec<f64>,
    /// The mean of [`Scene::total`].
    pub mean_total: f64,
    pub background_totals: Vec<f64>,
    mean_amplitude: f64,
}

impl Reference {
    pub fn new(scene: &Scene) -> Result<Self> {
        let (geometry, shots) = (scene.geometry, scene.shots);
        let (n_states, n_classes) = (scene.n_states(), scene.n_classes());
        let mut class_scale = vec![0.0; n_classes];
        for state in 0..n_states {
            class_scale[state % n_classes] += scene.scale(state) / geometry.n_rotations() as f64;
        }
        let rings = ring_reference(scene, &class_scale)?;
        Ok(Self {
            pixels: memory::collect(
                geometry.radii.iter().map(|&radius| at_radius(&rings, radius)),
            )?,
            rings,
            class_scale,
            mean_total: (0..n_states).map(|state| scene.total(state)).sum::<f64>()
                / n_states as f64,
            background_totals: scene
                .backgrounds
                .rows()
                .map(|image| geometry.orient_sum(image))
                .collect(),
            mean_amplitude: shots.iter().map(|shot| shot.amplitude).sum::<f64>()
                / shots.len().max(1) as f64,
        })
    }

    /// The `V` at which a typical frame expects [`FLOOR`] on a pixel.
    pub fn least(&self, scene: &Scene, pixel: usize) -> f64 {
        let unit = self.mean_amplitude * scene.geometry.correction[pixel] * self.pixels[pixel];
        (FLOOR / unit).clamp(1e-25, 1e-3)
    }

    /// `Σ T` over the pixels that orient, in a state whose total is the mean one.
    pub fn mean_expected(&self, scene: &Scene, shot: &Shot) -> f64 {
        let weights = &scene.background_weights[shot.frame];
        shot.amplitude * self.mean_total
            + weights.iter().zip(&self.background_totals).map(|(b, sum)| b * sum).sum::<f64>()
    }

    pub fn excess_total(&self, scene: &Scene, state: usize) -> f64 {
        scene.total(state) - self.mean_total
    }
}

fn ring_reference(scene: &Scene, class_scale: &[f64]) -> Result<Vec<f64>> {
    let grid = scene.geometry.grid;
    let mut mean: Vec<f64> = memory::zeros(grid.n_voxels())?;
    for (image, scale) in scene.images.rows().zip(class_scale) {
        let weight = scale / class_scale.len() as f64;
        mean.iter_mut().zip(image).for_each(|(mean, value)| *mean += weight * value);
    }
    let n_rings = scene.geometry.n_rings();
    let (mut sums, mut areas) = (vec![0.0; n_rings], vec![0.0; n_rings]);
    for (voxel, &value) in mean.iter().enumerate() {
        let (x, y) = grid.position(voxel);
        let radius = (x * x + y * y).sqrt();
        if radius < (n_rings - 1) as f64 + 0.5 {
            spread_on_rings(&mut sums, radius, value);
            spread_on_rings(&mut areas, radius, 1.0);
        }
    }
    let profile: Vec<f64> =
        sums.iter().zip(&areas).map(|(sum, area)| sum / area.max(FLOOR)).collect();
    let least = (1e-9 * profile.iter().copied().fold(0.0, f64::max)).max(FLOOR);
    Ok(profile.iter().map(|value| value.max(least)).collect())
}

/// Whether `T` has a part that does not scale with the classes: a background, or the floor.
pub fn is_mixed(scene: &Scene) -> bool {
    scene.n_backgrounds() > 0 || floor_matters(scene)
}

/// Whether some frame could expect less than about the floor on some pixel.
fn floor_matters(scene: &Scene) -> bool {
    let geometry = scene.geometry;
    let amplitude = scene.shots.iter().map(|shot| shot.amplitude).fold(f64::MAX, f64::min);
    let correction =
        geometry.correction.iter().copied().filter(|&c| c > 0.0).fold(f64::MAX, f64::min);
    let dark = 10.0 * FLOOR / (amplitude * correction);
    let within_reach = |voxel: usize| {
        let (x, y) = geometry.grid.position(voxel);
        (geometry.span.0 - 0.5..geometry.span.1 + 0.5).contains(&x.hypot(y))
    };
    let is_dark = |(voxel, &value): (usize, &f64)| value < dark && within_reach(voxel);
    !scene.profiled && scene.images.rows().any(|image| image.iter().enumerate().any(is_dark))
}
