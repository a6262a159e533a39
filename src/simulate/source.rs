//! The light that a shot's particles send to each pixel.

use ndarray::Array3;
use rayon::prelude::*;

use super::panel::{Panel, Pixel};
use super::particle::{self, Particle, Solid};
use super::pattern::{Pattern, polar, spokes};
use super::random::{Stream, direction};
use super::recipe::Recipe;
use super::truth::{Kind, Truth, View};
use crate::data::memory;
use crate::error::Result;

/// Orientations over which the particle's mean photons are taken, to about 2 %.
const VIEWS: usize = 200;
/// The centres of two particles that stick together are so many diameters apart.
const TOUCHING: f64 = 0.8;

pub struct Source {
    pub pixels: Vec<Pixel>,
    panel: Panel,
    /// The true beam centre, in voxels.
    centre: [f64; 2],
    /// The discrete classes, and each pixel's place in their tables if the frame has no shift.
    patterns: Vec<Pattern>,
    places: Vec<[usize; 2]>,
    /// The particle of a beamtime, with the factor that turns its intensity into photons.
    particle: Option<(Particle, f64)>,
    droplet_scale: f64,
}

impl Source {
    pub fn new(
        recipe: &Recipe,
        panel: Panel,
        pixels: Vec<Pixel>,
        centre: [f64; 2],
        shots: &[Truth],
    ) -> Result<Self> {
        let total = |solids: &[Solid]| {
            let intensities = particle::intensities(solids, panel, &pixels, [0.0; 2]);
            pixels
                .iter()
                .zip(intensities)
                .map(|(pixel, value)| pixel.correction * value)
                .sum::<f64>()
        };
        let particle = recipe.beamtime.then(|| {
            let rng = &mut Stream::Particle.of(recipe.seed);
            let particle = if recipe.cubes { Particle::cube() } else { Particle::random(rng) };
            let views =
                (0..VIEWS).map(|_| total(&particle.placed(direction(rng), recipe.size, [0.0; 3])));
            let scale = recipe.photons * VIEWS as f64 / views.sum::<f64>();
            (particle, scale)
        });
        let droplet_scale = recipe.photons / total(&[Solid::droplet(recipe.size)]);

        let offset = |shot: &Truth| (centre[0] + shot.shift[0]).hypot(centre[1] + shot.shift[1]);
        let reach = 1.0 + shots.iter().map(offset).fold(0.0, f64::max) / panel.edge();
        let n_patterns = if recipe.beamtime { 0 } else { recipe.classes };
        let patterns = (0..n_patterns).into_par_iter().map(|class| {
            let mut pattern = Pattern::random(reach, &mut Stream::Pattern(class).of(recipe.seed))?;
            pattern.scale_to(recipe.photons, &pixels);
            Ok(pattern)
        });
        let patterns = patterns.collect::<Result<_>>()?;
        let places = places(&pixels, centre.map(|along| along / panel.edge()));
        Ok(Self { pixels, panel, centre, patterns, places, particle, droplet_scale })
    }

    /// Photons on each pixel, at a fluence and a correction of 1.
    pub fn intensities(&self, shot: &Truth) -> Vec<f64> {
        let centre = [0, 1].map(|axis| (self.centre[axis] + shot.shift[axis]) / self.panel.edge());
        let (solids, scale) = match (shot.kind, &self.particle) {
            (Kind::Blank, _) => return vec![0.0; self.pixels.len()],
            (Kind::Droplet, _) => (vec![Solid::droplet(shot.view.size)], self.droplet_scale),
            (_, None) => return self.of_classes(shot, centre),
            (kind, Some((particle, scale))) => {
                let (view, (partner, towards)) = (shot.view, shot.partner);
                let mut solids = particle.placed(view.quaternion, view.size, [0.0; 3]);
                if kind == Kind::Double {
                    let offset =
                        towards.map(|part| part * TOUCHING * (view.size + partner.size) / 2.0);
                    solids.extend(particle.placed(partner.quaternion, partner.size, offset));
                }
                (solids, *scale)
            }
        };
        let intensities = particle::intensities(&solids, self.panel, &self.pixels, centre);
        intensities.into_iter().map(|intensity| scale * intensity).collect()
    }

    /// The two particles of a double are too far apart for the pixels to resolve their fringes.
    fn of_classes(&self, shot: &Truth, centre: [f64; 2]) -> Vec<f64> {
        let shifted = (shot.shift != [0.0; 2]).then(|| places(&self.pixels, centre));
        let mut intensities = vec![0.0; self.pixels.len()];
        let views = [shot.view, shot.partner.0];
        for View { class, angle, .. } in &views[..if shot.kind == Kind::Double { 2 } else { 1 }] {
            let (pattern, turn) = (&self.patterns[*class], spokes(*angle));
            for (intensity, &place) in
                intensities.iter_mut().zip(shifted.as_ref().unwrap_or(&self.places))
            {
                *intensity += pattern.at(place, turn);
            }
        }
        intensities
    }

    /// The discrete classes on a grid of `size` voxels a side.
    pub fn classes(&self, size: usize) -> Result<Array3<f64>> {
        let mut images = memory::zero_array((self.patterns.len(), size, size))?;
        let place = |index: usize| (index as f64 - (size / 2) as f64) / self.panel.edge();
        for ((class, m, n), value) in images.indexed_iter_mut() {
            *value = self.patterns[class].at(polar([place(m), place(n)]), 0);
        }
        Ok(images)
    }
}

fn places(pixels: &[Pixel], [x, y]: [f64; 2]) -> Vec<[usize; 2]> {
    pixels.iter().map(|pixel| polar([pixel.place[0] - x, pixel.place[1] - y])).collect()
}
