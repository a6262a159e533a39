//! The harmonic engine. On a polar grid a rotation is a shift, so a frame meets every rotation of
//! every class in one matrix product for each angular harmonic, however many photons it has.
//!
//! Its scores are approximate: the grid blurs a little, and harmonics are cut off. A background
//! does not turn with the particle, so there the classes stand on a typical background, and each
//! photon counts for less where its own background is higher than that.

mod polar;
mod product;
mod rings;
mod rotations;
#[cfg(test)]
mod tests;

pub use polar::Polar;
use product::{Matrix, Wave};
pub use rings::Layout;
use rings::Samples;
use rotations::{correlate, from_states, gather, to_states};
use rustfft::num_complex::Complex32;

use super::posterior::{Posterior, add_scaled};
use super::simd::{LANES, Line, floats, floats_mut, vectorised};
use super::tables::Tables;
use crate::backend::{FLOOR, Shot, Stage, Stopwatch};
use crate::data::geometry::at_radius;
use crate::data::{Stack, memory};
use crate::error::Result;

/// Frames that share one reading of the classes. Their spectra should stay in L2.
pub const BATCH: usize = 16;

/// The classes as the harmonic engine reads them.
pub struct Spectra {
    /// `log(scale · I + typical background)`, against its reference.
    classes: Vec<Wave>,
    /// What each state's own scale adds to that, for each signal photon.
    log_scale: Vec<Line>,
    /// Under background, for each pixel: `C · reference`, and the same with the typical background.
    levels: Vec<[f32; 2]>,
}

impl Spectra {
    pub fn new(tables: &Tables, polar: &Polar) -> Result<Self> {
        let (scene, geometry) = (tables.scene, tables.scene.geometry);
        let typical = scene.typical_background();
        let classes = polar.expand(scene.images, |class, radius, intensity| {
            let ratio = (tables.class_scale[class] * intensity + typical[radius])
                / (tables.ring_reference[radius] + typical[radius]);
            // A deeper hole would ring round the whole circle.
            (ratio as f32).max(1e-5).ln()
        })?;
        let mut log_scale = memory::zeros(tables.n_lines())?;
        for (state, slot) in floats_mut(&mut log_scale)[..scene.n_states()].iter_mut().enumerate() {
            *slot =
                (scene.scale(state) / tables.class_scale[state % scene.n_classes()]).ln() as f32;
        }
        let levels =
            (0..if scene.n_backgrounds() > 0 { geometry.n_pixels() } else { 0 }).map(|i| {
                [0.0, at_radius(&typical, geometry.radii[i])]
                    .map(|lift| (geometry.correction[i] * (tables.reference[i] + lift)) as f32)
            });
        Ok(Self { classes, log_scale, levels: memory::collect(levels)? })
    }
}

/// The frames whose posterior is too broad to list, summed as spectra.
pub struct BroadSums {
    photons: Vec<Wave>,
    /// `Σ P · amplitude` for each state: a float32 sum over a batch, then a float64 one.
    recent: Vec<Line>,
    amplitudes: Vec<f64>,
}

impl BroadSums {
    fn new(tables: &Tables, polar: &Polar) -> Result<Self> {
        Ok(Self {
            photons: memory::zeros(tables.class_lines() * polar.layout().spectrum_length())?,
            recent: memory::zeros(tables.n_lines())?,
            amplitudes: memory::zeros(tables.scene.n_states())?,
        })
    }

    pub fn add(mut self, other: Self) -> Self {
        let others = floats(other.photons.as_flattened());
        floats_mut(self.photons.as_flattened_mut())
            .iter_mut()
            .zip(others)
            .for_each(|(sum, value)| *sum += value);
        self.amplitudes.iter_mut().zip(&other.amplitudes).for_each(|(sum, value)| *sum += value);
        self
    }

    /// Adds these frames to sums on the class grid. The exposure goes the way that the photons
    /// went, as a frame that holds the correction, so that the grid's blur cancels.
    pub fn compress(
        mut self,
        tables: &Tables,
        polar: &Polar,
        gain: &mut Stack,
        exposure: &mut Stack,
    ) -> Result<()> {
        let mut exposed = Self::new(tables, polar)?;
        for (state, (slot, amplitude)) in
            floats_mut(&mut self.recent).iter_mut().zip(&self.amplitudes).enumerate()
        {
            *slot = (amplitude * tables.scene.scale(state)) as f32;
        }
        let mut batch = Batch::new(tables, polar)?;
        batch.spectrum(0).copy_from_slice(&polar.correction);
        batch.hold(tables, &self.recent);
        batch.gather(tables, &mut exposed.photons);
        polar.compress(tables.scene.images, &self.photons, &exposed.photons, gain, exposure)
    }
}

/// Up to [`BATCH`] frames on their way through the engine.
pub struct Batch<'a> {
    polar: &'a Polar,
    samples: Samples,
    /// `[frame][m, ring]`
    spectra: Vec<Complex32>,
    stride: usize,
    /// Each frame's `Σ K log T` where the classes equal their reference. Unused under background.
    offsets: [f64; BATCH],
    /// `[line of classes][frame][m]`
    harmonics: Vec<Wave>,
    work: Vec<Wave>,
    /// The frames kept for the adjoint, and their posteriors as `[line of classes][m][frame]`.
    held: Vec<Shot>,
    n_held: usize,
    posteriors: Vec<Wave>,
    pub sums: Option<BroadSums>,
}

impl<'a> Batch<'a> {
    pub fn new(tables: &Tables, polar: &'a Polar) -> Result<Self> {
        let waves = tables.class_lines() * BATCH * polar.layout().n_harmonics();
        // An odd number of cache lines apart, the frames fall in different cache sets.
        let stride = (polar.layout().spectrum_length().div_ceil(8) | 1) * 8;
        Ok(Self {
            polar,
            samples: polar.transform.samples()?,
            spectra: memory::filled(BATCH * stride, Complex32::ZERO)?,
            stride,
            offsets: [0.0; BATCH],
            harmonics: memory::zeros(waves)?,
            work: memory::zeros(tables.class_lines() * polar.rotations.n_rows)?,
            held: Vec::new(),
            n_held: 0,
            posteriors: memory::zeros(waves)?,
            sums: None,
        })
    }

    fn spectrum(&mut self, frame: usize) -> &mut [Complex32] {
        &mut self.spectra[frame * self.stride..][..self.polar.layout().spectrum_length()]
    }

    /// Spreads a frame onto the rings: for scoring when `classes` is given, and else for merging.
    fn spread<const PART: usize>(
        &mut self,
        tables: &Tables,
        classes: Option<&Spectra>,
        shot: &Shot,
    ) -> f64 {
        let scene = tables.scene;
        let (pixels, samples) = (&self.polar.pixels[..], &mut self.samples);
        let lit = scene
            .frames
            .frame(shot.frame)
            .iter()
            .map(|lit| (lit.pixel as usize, lit.count as i32 as f32));
        let mut offset = shot.photons * shot.amplitude.ln();
        match classes {
            None => lit.for_each(|(i, count)| samples.spread::<PART>(&pixels[i].stencil, count)),
            Some(_) if scene.n_backgrounds() == 0 => {
                for (i, count) in lit.filter(|&(i, _)| pixels[i].orients != 0.0) {
                    offset += f64::from(count) * tables.log_reference[i];
                    samples.spread::<PART>(&pixels[i].stencil, count);
                }
            }
            Some(classes) => {
                let amplitude = shot.amplitude as f32;
                for (i, count) in lit.filter(|&(i, _)| pixels[i].orients != 0.0) {
                    let [plain, lifted] = classes.levels[i];
                    let background = (scene.background(shot.frame, i) + FLOOR) as f32;
                    samples.spread::<PART>(
                        &pixels[i].stencil,
                        count * amplitude * lifted / (amplitude * plain + background),
                    );
                }
            }
        }
        offset
    }

    fn transform(&mut self, tables: &Tables, classes: Option<&Spectra>, shots: &[Shot]) {
        for (pair, shots) in shots.chunks(2).enumerate() {
            self.offsets[2 * pair] = self.spread::<0>(tables, classes, &shots[0]);
            if let Some(shot) = shots.get(1) {
                self.offsets[2 * pair + 1] = self.spread::<1>(tables, classes, shot);
            }
            let (first, second) = self.spectra[2 * pair * self.stride..].split_at_mut(self.stride);
            self.polar.transform.analyse(&mut self.samples, first, second);
        }
    }

    pub fn score(
        &mut self,
        tables: &Tables,
        classes: &Spectra,
        shots: &[Shot],
        clock: &mut Stopwatch,
    ) {
        self.transform(tables, Some(classes), shots);
        clock.lap(Stage::Transform);
        self.correlate(tables, &classes.classes, shots.len());
        clock.lap(Stage::Score);
    }

    fn correlate(&mut self, tables: &Tables, classes: &[Wave], n_frames: usize) {
        let layout = self.polar.layout();
        let spectra =
            Matrix { values: &self.spectra, n_rows: n_frames, row_step: self.stride, step: 1 };
        for (classes, harmonics) in classes
            .chunks(layout.spectrum_length())
            .zip(self.harmonics.chunks_mut(BATCH * layout.n_harmonics()))
        {
            vectorised!(tables.level, correlate(layout, spectra, classes, harmonics));
        }
    }

    fn write_scores(&mut self, tables: &Tables, frame: usize, scores: &mut [Line]) {
        let (n_harmonics, n_classes) =
            (self.polar.layout().n_harmonics(), tables.scene.n_classes());
        let harmonics = &self.harmonics[frame * n_harmonics..];
        vectorised!(
            tables.level,
            to_states(
                &self.polar.rotations,
                harmonics,
                BATCH * n_harmonics,
                n_classes,
                &mut self.work,
                floats_mut(scores)
            )
        );
    }

    /// Gives `posterior` the scores of the batch's `frame`-th shot.
    pub fn load(
        &mut self,
        tables: &Tables,
        classes: &Spectra,
        frame: usize,
        shot: &Shot,
        posterior: &mut Posterior,
    ) {
        self.write_scores(tables, frame, &mut posterior.scores);
        if tables.scene.profiled {
            vectorised!(
                tables.level,
                add_scaled(&mut posterior.scores, &classes.log_scale, shot.amplitude as f32)
            );
        }
        posterior.offset = self.offsets[frame];
        posterior.subtract_expected(tables, shot);
    }

    /// Pairs the next spectrum with a weight for each state.
    fn hold(&mut self, tables: &Tables, weights: &[Line]) {
        let (rotations, n_classes) = (&self.polar.rotations, tables.scene.n_classes());
        for (line, posteriors) in
            self.posteriors.chunks_mut(BATCH * self.polar.layout().n_harmonics()).enumerate()
        {
            let (weights, harmonics) =
                (&floats(weights)[line * LANES..], &mut posteriors[self.n_held..]);
            vectorised!(
                tables.level,
                from_states(rotations, weights, n_classes, &mut self.work, harmonics, BATCH)
            );
        }
        self.n_held += 1;
    }

    fn gather(&mut self, tables: &Tables, sums: &mut [Wave]) {
        let layout = self.polar.layout();
        let spectra = Matrix {
            values: &self.spectra,
            n_rows: std::mem::take(&mut self.n_held),
            row_step: self.stride,
            step: 1,
        };
        for (sums, posteriors) in sums
            .chunks_mut(layout.spectrum_length())
            .zip(self.posteriors.chunks(BATCH * layout.n_harmonics()))
        {
            vectorised!(tables.level, gather(layout, spectra, posteriors, BATCH, sums));
        }
    }

    /// Keeps a shot for [`Self::accumulate`]. Shots are kept in order.
    pub fn keep(
        &mut self,
        tables: &Tables,
        frame: usize,
        shot: &Shot,
        posterior: &Posterior,
    ) -> Result<()> {
        let sums = match &mut self.sums {
            Some(sums) => sums,
            empty => empty.insert(BroadSums::new(tables, self.polar)?),
        };
        vectorised!(
            tables.level,
            add_scaled(&mut sums.recent, &posterior.probabilities, shot.amplitude as f32)
        );
        if frame != self.n_held {
            self.spectra.copy_within(
                frame * self.stride..(frame + 1) * self.stride,
                self.n_held * self.stride,
            );
        }
        self.held.push(*shot);
        self.hold(tables, &posterior.probabilities);
        Ok(())
    }

    pub fn accumulate(&mut self, tables: &Tables) {
        let held = std::mem::take(&mut self.held);
        let Some(mut sums) = self.sums.take_if(|_| !held.is_empty()) else { return };
        if tables.scene.geometry.has_merge_only {
            self.transform(tables, None, &held);
        }
        self.gather(tables, &mut sums.photons);
        for (sum, recent) in sums.amplitudes.iter_mut().zip(floats_mut(&mut sums.recent)) {
            *sum += f64::from(std::mem::take(recent));
        }
        self.sums = Some(sums);
    }
}
