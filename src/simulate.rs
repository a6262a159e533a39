//! Photon frames with known classes, angles and fluences.
//!
//! A particle is a few soft blobs, each with its own phase, so its pattern has no symmetry at all.
//! Patterns are analytic and angles continuous: they share no grid with a reconstruction.

use std::f64::consts::TAU;

use ndarray::{Array2, Array3};
use rand::distr::weighted::WeightedIndex;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, Poisson, StandardNormal};
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::data::detector::{BAD, GOOD};
use crate::data::{Detector, Frames, Polarisation, memory};
use crate::error::{Result, error};

/// From the sample to the detector, in detector radii.
const DISTANCE: f64 = 8.0;
/// The polar table of a pattern, fine enough that its nearest entry serves.
const RINGS: usize = 384;
const SPOKES: usize = 1536;
/// The standard deviations of the logarithms of fluence and background weight.
const FLUENCE_SPREAD: f64 = 0.4;
const BACKGROUND_SPREAD: f64 = 0.2;

pub struct Recipe {
    pub n_frames: usize,
    /// Of the round detector, in pixels.
    pub radius: usize,
    pub n_classes: usize,
    /// Means for a frame.
    pub photons: f64,
    pub background_photons: f64,
    pub pixels_a_voxel: f64,
    /// The weight of the rarest class over that of the commonest.
    pub rarest: f64,
    pub seed: u64,
}

/// What made one frame.
#[derive(Clone, Copy)]
pub struct Truth {
    pub class: usize,
    pub angle: f64,
    pub fluence: f64,
    pub background_weight: f64,
}

pub struct Simulation {
    pub panel: Panel,
    /// Its positions, like `distance`, are in voxels.
    pub detector: Detector,
    pub distance: f64,
    pub frames: Frames,
    pub shots: Vec<Truth>,
    pub background: Vec<f64>,
    patterns: Vec<Pattern>,
    /// The detector's radius in voxels.
    edge: f64,
}

/// Intensity by `[ring, spoke]`, out to the detector's edge.
struct Pattern(Array2<f32>);

/// The nearest ring and spoke to a place given in detector radii.
fn polar(x: f64, y: f64) -> (usize, usize) {
    let ring = (x.hypot(y).min(1.0) * (RINGS - 1) as f64).round() as usize;
    (ring, spokes(y.atan2(x)))
}

fn spokes(angle: f64) -> usize {
    (angle.rem_euclid(TAU) / TAU * SPOKES as f64).round() as usize % SPOKES
}

impl Pattern {
    fn random(rng: &mut Pcg64) -> Result<Self> {
        struct Blob {
            centre: (f64, f64),
            width: f64,
            amplitude: f64,
            phase: f64,
        }
        let blobs: Vec<_> = (0..rng.random_range(3..=5))
            .map(|_| Blob {
                centre: (rng.random_range(-8.0..8.0), rng.random_range(-8.0..8.0)),
                width: rng.random_range(0.5..1.5),
                amplitude: rng.random_range(0.6..1.0),
                phase: rng.random_range(0.0..TAU),
            })
            .collect();
        let mut table = memory::zero_array((RINGS, SPOKES))?;
        let directions: Vec<_> =
            (0..SPOKES).map(|j| (TAU * j as f64 / SPOKES as f64).sin_cos()).collect();
        for (ring, mut values) in table.rows_mut().into_iter().enumerate() {
            let q = ring as f64 / (RINGS - 1) as f64;
            let fall = |blob: &Blob| (-(q * blob.width).powi(2) / 2.0).exp() / (1.0 + 6.0 * q * q);
            let amplitudes: Vec<_> = blobs.iter().map(|blob| blob.amplitude * fall(blob)).collect();
            for (value, (sin, cos)) in values.iter_mut().zip(&directions) {
                let (mut real, mut imaginary) = (0.0, 0.0);
                for (blob, amplitude) in blobs.iter().zip(&amplitudes) {
                    let phase =
                        (blob.phase + q * (cos * blob.centre.0 + sin * blob.centre.1)) as f32;
                    real += *amplitude as f32 * phase.cos();
                    imaginary += *amplitude as f32 * phase.sin();
                }
                // A faint floor, as a real pattern has, keeps every count possible.
                *value = real * real + imaginary * imaginary + 0.01 * amplitudes[0].powi(2) as f32;
            }
        }
        Ok(Self(table))
    }

    /// Scales it to give so many photons, as a mean over angles.
    fn scale_to(&mut self, photons: f64, pixels: &[Pixel]) {
        let means: Vec<f64> =
            self.0.rows().into_iter().map(|ring| f64::from(ring.sum()) / SPOKES as f64).collect();
        let total: f64 = pixels.iter().map(|pixel| pixel.correction * means[pixel.ring]).sum();
        self.0 *= (photons / total) as f32;
    }
}

/// A pixel that is not bad.
struct Pixel {
    index: usize,
    ring: usize,
    spoke: usize,
    correction: f64,
    background: f64,
}

/// A square of pixels round a beam that misses their centres. Only the disc within it is used.
#[derive(Clone, Copy)]
pub struct Panel {
    radius: usize,
}

impl Panel {
    pub fn side(self) -> usize {
        2 * self.radius + 1
    }

    /// From the sample, in pixels.
    pub fn place(self, cell: usize) -> [f64; 3] {
        let (row, column, edge) = (cell / self.side(), cell % self.side(), self.radius as f64);
        [row as f64 - edge - 0.25, column as f64 - edge + 0.35, DISTANCE * edge]
    }

    /// The cell of each of the detector's pixels.
    pub fn disc(self) -> Vec<usize> {
        let is_inside = |[x, y, _]: [f64; 3]| x.hypot(y) <= self.radius as f64;
        (0..self.side().pow(2)).filter(|&cell| is_inside(self.place(cell))).collect()
    }
}

/// The panel's disc, with a beamstop and a gap.
fn round_detector(panel: Panel, pixels_a_voxel: f64) -> Result<Detector> {
    let edge = panel.radius as f64;
    let places: Vec<_> = panel.disc().into_iter().map(|cell| panel.place(cell)).collect();
    let column = |value: &dyn Fn(f64, f64) -> f64| {
        memory::collect(places.iter().map(|&[x, y, _]| value(x, y)))
    };
    let is_bad = |x: f64, y: f64| x.hypot(y) < 0.08 * edge || (x + 0.3 * edge).abs() < 1.0;
    let mask =
        memory::collect(places.iter().map(|&[x, y, _]| if is_bad(x, y) { BAD } else { GOOD }))?;
    let mut detector = Detector::new(
        &column(&|x, _| x / pixels_a_voxel)?,
        &column(&|_, y| y / pixels_a_voxel)?,
        Some(&column(&|x, y| Polarisation::X.correction([x, y, DISTANCE * edge], 1.0))?),
        Some(&mask),
    )?;
    detector.normalise_correction();
    Ok(detector)
}

/// Diffuse scatter and the flare of a slit, both fixed on the detector.
fn background(detector: &Detector, edge: f64, photons: f64) -> Result<Vec<f64>> {
    let mut image = memory::zeros::<f64>(detector.n_pixels())?;
    for i in detector.usable() {
        let (x, y) = (detector.x[i] / edge, detector.y[i] / edge);
        let flare = 5.0 / (1.0 + ((x - 0.5 * y) / 0.06).powi(4));
        image[i] = (1.0 + flare) * (-3.0 * x.hypot(y)).exp();
    }
    let scale = photons / image.iter().sum::<f64>();
    image.iter_mut().for_each(|value| *value *= scale);
    Ok(image)
}

/// Poisson counts. Dim pixels share one stream of arrival times, which costs a draw a photon.
fn expose(shot: Truth, pattern: &Pattern, pixels: &[Pixel], rng: &mut Pcg64) -> Vec<(i64, i64)> {
    let turn = spokes(shot.angle);
    let mut lit = Vec::new();
    let mut until_next: f64 = Exp1.sample(rng);
    for pixel in pixels {
        let intensity = f64::from(pattern.0[[pixel.ring, (pixel.spoke + turn) % SPOKES]]);
        let mean =
            shot.fluence * pixel.correction * intensity + shot.background_weight * pixel.background;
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

impl Simulation {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        // A stream for each class and frame, so that threads do not change the outcome.
        let stream = |kind: u64, index: usize| {
            let family: u64 = Pcg64::seed_from_u64(recipe.seed ^ (kind << 62)).random();
            Pcg64::seed_from_u64(family.wrapping_add(index as u64))
        };
        let panel = Panel { radius: recipe.radius };
        let detector = round_detector(panel, recipe.pixels_a_voxel)?;
        let edge = recipe.radius as f64 / recipe.pixels_a_voxel;
        let background = background(&detector, edge, recipe.background_photons)?;
        let pixel = |index: usize| {
            let (ring, spoke) = polar(detector.x[index] / edge, detector.y[index] / edge);
            let (correction, background) = (detector.correction[index], background[index]);
            Pixel { index, ring, spoke, correction, background }
        };
        let pixels: Vec<_> = detector.usable().map(pixel).collect();
        let patterns = (0..recipe.n_classes).into_par_iter().map(|class| {
            let mut pattern = Pattern::random(&mut stream(0, class))?;
            pattern.scale_to(recipe.photons, &pixels);
            Ok(pattern)
        });
        let patterns = patterns.collect::<Result<Vec<_>>>()?;

        let weight =
            |class: usize| recipe.rarest.powf(class as f64 / (recipe.n_classes - 1).max(1) as f64);
        let classes = WeightedIndex::new((0..recipe.n_classes).map(weight))
            .map_err(|cause| error!(Argument, "the classes' weights: {cause}"))?;
        let mut rng = stream(1, 0);
        let about_one = |spread: f64, rng: &mut Pcg64| {
            (spread * rng.sample::<f64, _>(StandardNormal) - spread * spread / 2.0).exp()
        };
        let shots = memory::collect((0..recipe.n_frames).map(|_| Truth {
            class: classes.sample(&mut rng),
            angle: rng.random_range(0.0..TAU),
            fluence: about_one(FLUENCE_SPREAD, &mut rng),
            background_weight: about_one(BACKGROUND_SPREAD, &mut rng),
        }))?;

        const BATCH: usize = 256;
        let mut frames = Frames::empty(detector.n_pixels())?;
        for (batch, shots) in shots.chunks(BATCH).enumerate() {
            let exposures = shots.par_iter().enumerate().map(|(d, &shot)| {
                expose(shot, &patterns[shot.class], &pixels, &mut stream(2, batch * BATCH + d))
            });
            for lit in exposures.collect::<Vec<_>>() {
                frames.push_sparse(lit.into_iter())?;
            }
        }
        let distance = DISTANCE * edge;
        Ok(Self { panel, detector, distance, frames, shots, background, patterns, edge })
    }

    /// The true patterns on a grid of `size` voxels a side.
    pub fn classes(&self, size: usize) -> Result<Array3<f64>> {
        let mut images = memory::zero_array((self.patterns.len(), size, size))?;
        let place = |index: usize| (index as f64 - (size / 2) as f64) / self.edge;
        for ((class, m, n), value) in images.indexed_iter_mut() {
            *value = self.patterns[class].0[polar(place(m), place(n))].into();
        }
        Ok(images)
    }

    /// The share of frames in the right class. Classes are paired off, the largest overlap first.
    pub fn accuracy(&self, found: &[i32]) -> f64 {
        let mut overlaps = std::collections::BTreeMap::new();
        for (shot, &class) in self.shots.iter().zip(found).filter(|(_, class)| **class >= 0) {
            *overlaps.entry((shot.class, class)).or_insert(0usize) += 1;
        }
        let mut n_right = 0;
        while let Some((&(truth, class), &count)) = overlaps.iter().max_by_key(|(_, count)| **count)
        {
            n_right += count;
            overlaps.retain(|pair, _| pair.0 != truth && pair.1 != class);
        }
        n_right as f64 / self.shots.len() as f64
    }
}
