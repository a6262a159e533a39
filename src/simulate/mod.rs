//! Photon frames whose truth is known: a mixture of a few classes, or a beamtime.
//!
//! Patterns are analytic and angles continuous: they share no grid with a reconstruction.

mod faults;
mod panel;
mod particle;
mod pattern;
mod random;
mod recipe;
mod source;
mod truth;

use std::collections::BTreeMap;

pub use faults::Liar;
use ndarray::{Array3, Axis, aview1};
use rand::RngExt;
use rand_distr::{Distribution, Exp1, Poisson};
use rand_pcg::Pcg64;
use rayon::prelude::*;
pub use recipe::Recipe;
pub use truth::{Kind, Spoilt, Truth};

use self::faults::Faults;
use self::panel::{DISTANCE, Panel, Pixel};
use self::random::{Stream, direction};
use self::source::Source;
use crate::data::geometry::Grid;
use crate::data::{Detector, Frames};
use crate::error::Result;
use crate::plan::Plan;

/// In metres. It makes the resolution at the detector's edge, and so a `--size` of 1, 10 nm.
pub const WAVELENGTH: f64 = 1e-8 / DISTANCE;
/// Frames that are made side by side.
const BATCH: usize = 256;

pub struct Simulation {
    pub recipe: Recipe,
    pub(crate) panel: Panel,
    /// Its positions, like every length here, are in voxels.
    pub detector: Detector,
    pub frames: Frames,
    pub background: Vec<f64>,
    pub shots: Vec<Truth>,
    pub liars: Vec<Liar>,
    /// Where the beam is, in the detector's coordinates.
    pub beam_centre: [f64; 2],
    source: Source,
}

impl Simulation {
    /// From the flags of `emc2d simulate`, such as `--frames 500 --hot-pixels 3`.
    pub fn of(flags: &str) -> Result<Self> {
        Self::new(Recipe::parse(flags)?)
    }

    pub fn new(recipe: Recipe) -> Result<Self> {
        let (seed, shots) = (recipe.seed, truth::draw(&recipe)?);
        let panel = Panel { radius: recipe.radius, pixels_a_voxel: recipe.pixels_a_voxel };
        let detector = panel.detector()?;
        let background = panel.background(&detector, recipe.background_photons)?;
        let pixels = panel.pixels(&detector, &background)?;
        let faults = Faults::draw(&recipe, &pixels)?;
        let error = recipe.mishaps.centre_error / recipe.pixels_a_voxel;
        let beam_centre = direction(&mut Stream::Beam.of(seed)).map(|part| error * part);
        let source = Source::new(&recipe, panel, pixels, beam_centre, &shots)?;

        let expose = |frame: usize| {
            let (shot, pixels) = (&shots[frame], &source.pixels);
            let mut means = source.intensities(shot);
            for (mean, pixel) in means.iter_mut().zip(pixels) {
                *mean = shot.fluence * pixel.correction * *mean
                    + shot.background_weight * pixel.background;
            }
            let flickers = &mut Stream::Flickers(frame).of(seed);
            faults.brighten(shot.spoilt, pixels, &mut means, flickers);
            let mut lit = count(&means, pixels, &mut Stream::Photons(frame).of(seed));
            faults.saturate(&mut lit, flickers);
            lit
        };
        let mut frames = Frames::empty(detector.n_pixels())?;
        for first in (0..shots.len()).step_by(BATCH) {
            let batch = (first..shots.len().min(first + BATCH)).into_par_iter();
            for lit in batch.map(expose).collect::<Vec<_>>() {
                frames.push_sparse(lit.into_iter())?;
            }
        }
        let liars = faults.liars;
        Ok(Self { recipe, panel, detector, frames, background, shots, liars, beam_centre, source })
    }

    /// From the sample to the detector.
    pub fn distance(&self) -> f64 {
        DISTANCE * self.panel.edge()
    }

    /// The true classes on the default grid. A beamtime has none.
    pub fn classes(&self) -> Result<Array3<f64>> {
        self.source.classes(Grid::new(&self.detector, 1.0, 0)?.size)
    }

    /// A plan with the recipe's classes and rotations, and then the detector, frames and background.
    pub fn plan(&self, options: &[(&str, &str)]) -> Result<Plan> {
        let mut plan = Plan::new(self.recipe.classes, self.recipe.rotations)?;
        plan.set("wavelength", WAVELENGTH)?;
        plan.set("distance", self.distance())?;
        options.iter().try_for_each(|&(name, value)| plan.set(name, value))?;
        plan.set_detector(self.detector.clone())?;
        plan.set_frames(self.frames.clone())?;
        if self.recipe.background_photons > 0.0 {
            plan.set_backgrounds(aview1(&self.background).insert_axis(Axis(0)))?;
        }
        Ok(plan)
    }

    /// The discrete class of a frame that holds one particle and is not spoilt.
    pub fn class_of(&self, shot: &Truth) -> Option<usize> {
        let has_class =
            !self.recipe.beamtime && (shot.kind, shot.spoilt) == (Kind::Single, Spoilt::No);
        has_class.then_some(shot.view.class)
    }

    /// Of the frames that have a class, the share found in the right one. Classes are paired off,
    /// the largest overlap first.
    pub fn accuracy(&self, found: &[i32]) -> f64 {
        let truths = self.shots.iter().map(|shot| self.class_of(shot));
        let mut overlaps = BTreeMap::new();
        for pair in
            truths.clone().zip(found).filter(|(truth, class)| truth.is_some() && **class >= 0)
        {
            *overlaps.entry(pair).or_insert(0usize) += 1;
        }
        let mut n_right = 0;
        while let Some((&(truth, class), &count)) = overlaps.iter().max_by_key(|(_, count)| **count)
        {
            n_right += count;
            overlaps.retain(|pair, _| pair.0 != truth && pair.1 != class);
        }
        n_right as f64 / truths.flatten().count() as f64
    }
}

/// Poisson counts. Dim pixels share one stream of arrival times, which costs a draw a photon.
fn count(means: &[f64], pixels: &[Pixel], rng: &mut Pcg64) -> Vec<(i64, i64)> {
    let mut lit = Vec::new();
    let mut until_next: f64 = Exp1.sample(rng);
    for (&mean, pixel) in means.iter().zip(pixels) {
        let mut count = 0;
        if mean > 20.0 {
            count = Poisson::new(mean).map_or(0, |poisson| poisson.sample(rng) as i64);
        } else {
            until_next -= mean;
            while until_next < 0.0 {
                count += 1;
                until_next += rng.sample::<f64, _>(Exp1);
            }
        }
        if count > 0 {
            lit.push((pixel.index as i64, count));
        }
    }
    lit
}
