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

use num_complex::Complex32;
pub use polar::Polar;
use product::{Matrix, Wave};
pub use rings::Layout;
use rings::{Samples, spread};
use rotations::{add_turned, correlate, from_states, gather, to_states};

use super::cost;
use super::posterior::{Pair, Posterior, add_scaled};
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
    /// On each ring of the layout.
    log_reference: Vec<f64>,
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
        let log_reference = polar
            .layout()
            .rings
            .iter()
            .map(|ring| tables.ring_reference[ring.radius].ln())
            .collect();
        Ok(Self { classes, log_reference, log_scale, levels: memory::collect(levels)? })
    }
}

/// Frames summed as spectra, turned by their posteriors.
pub struct BroadSums {
    /// From broad posteriors, as `[line of classes][m, ring]`.
    photons: Vec<Wave>,
    /// From narrow ones, as `[t][m, ring]`.
    narrow: Stack<Complex32>,
    /// `Σ P · amplitude` for each state: a float32 sum over a batch, then a float64 one.
    recent: Vec<Line>,
    amplitudes: Vec<f64>,
}

impl BroadSums {
    fn new(tables: &Tables, polar: &Polar) -> Result<Self> {
        Ok(Self {
            photons: memory::zeros(tables.class_lines() * polar.layout().spectrum_length())?,
            narrow: Stack::zeros(tables.scene.n_classes(), polar.layout().spectrum_length())?,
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
        self.narrow
            .values_mut()
            .iter_mut()
            .zip(other.narrow.values())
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
        for (class, spectrum) in self.narrow.rows().enumerate() {
            for (wave, value) in
                self.photons[class / LANES * spectrum.len()..].iter_mut().zip(spectrum)
            {
                wave[0].0[class % LANES] += value.re;
                wave[1].0[class % LANES] += value.im;
            }
        }
        let mut exposed = memory::zeros(self.photons.len())?;
        for (state, (slot, amplitude)) in
            floats_mut(&mut self.recent).iter_mut().zip(&self.amplitudes).enumerate()
        {
            *slot = (amplitude * tables.scene.scale(state)) as f32;
        }
        let mut batch = Batch::new(tables, polar)?;
        batch.spectrum(0).copy_from_slice(&polar.correction);
        batch.hold(tables, 0, &self.recent);
        batch.gather(tables, &mut exposed);
        polar.compress(tables.scene.images, &self.photons, &exposed, gain, exposure)
    }
}

/// Up to [`BATCH`] frames on their way through the engine.
pub struct Batch<'a> {
    polar: &'a Polar,
    samples: Samples,
    /// `[frame][m, ring]`
    spectra: Vec<Complex32>,
    stride: usize,
    log_corrections: [f32; BATCH],
    /// `[line of classes][frame][m]`
    harmonics: Vec<Wave>,
    work: Vec<Wave>,
    /// The states of the frames with narrow posteriors. Their `shot` is a place in the batch.
    narrow: Vec<Pair>,
    phases: Vec<Complex32>,
    /// The frames with broad ones, and those as `[line of classes][m][frame]`.
    held: Vec<usize>,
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
            log_corrections: [0.0; BATCH],
            harmonics: memory::zeros(waves)?,
            work: memory::zeros(tables.class_lines() * polar.rotations.n_rows)?,
            held: Vec::new(),
            narrow: Vec::new(),
            phases: memory::zeros(polar.layout().n_harmonics())?,
            posteriors: memory::zeros(waves)?,
            sums: None,
        })
    }

    fn spectrum(&mut self, frame: usize) -> &mut [Complex32] {
        &mut self.spectra[frame * self.stride..][..self.polar.layout().spectrum_length()]
    }

    /// Spreads a frame onto the rings: for scoring when `classes` is given, and else for merging.
    /// Returns `Σ K ln C` when it scores without background.
    fn spread<const PART: usize>(
        &mut self,
        tables: &Tables,
        classes: Option<&Spectra>,
        shot: &Shot,
    ) -> f32 {
        let scene = tables.scene;
        let (pixels, samples) = (&self.polar.pixels[..], &mut self.samples.values[..]);
        let lit = scene
            .frames
            .frame(shot.frame)
            .iter()
            .map(|lit| (lit.pixel as usize, lit.count as i32 as f32));
        let mut log_correction = 0.0;
        match classes {
            None => lit.for_each(|(i, count)| spread::<PART>(samples, &pixels[i].stencil, count)),
            Some(_) if scene.n_backgrounds() == 0 => {
                for (pixel, count) in lit.map(|(i, count)| (&pixels[i], count)) {
                    log_correction += count * pixel.log_correction;
                    spread::<PART>(samples, &pixel.stencil, count * pixel.orients);
                }
            }
            Some(classes) => {
                let amplitude = shot.amplitude as f32;
                for (i, count) in lit {
                    let [plain, lifted] = classes.levels[i];
                    let background = (scene.background(shot.frame, i) + FLOOR) as f32;
                    let weight = amplitude * lifted / (amplitude * plain + background);
                    spread::<PART>(samples, &pixels[i].stencil, count * pixels[i].orients * weight);
                }
            }
        }
        log_correction
    }

    fn transform(&mut self, tables: &Tables, classes: Option<&Spectra>, shots: &[Shot]) {
        for (pair, shots) in shots.chunks(2).enumerate() {
            self.log_corrections[2 * pair] = self.spread::<0>(tables, classes, &shots[0]);
            if let Some(shot) = shots.get(1) {
                self.log_corrections[2 * pair + 1] = self.spread::<1>(tables, classes, shot);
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
        // Harmonic 0 comes first, and holds each ring's photons.
        let on_rings = self.spectra[frame * self.stride..].iter().zip(&classes.log_reference);
        posterior.offset = on_rings.map(|(photons, log)| f64::from(photons.re) * log).sum::<f64>()
            + f64::from(self.log_corrections[frame])
            + shot.photons * shot.amplitude.ln();
        posterior.subtract_expected(tables, shot);
    }

    /// Pairs a frame with a weight for each state. Frames are held in order.
    fn hold(&mut self, tables: &Tables, frame: usize, weights: &[Line]) {
        let (rotations, n_classes) = (&self.polar.rotations, tables.scene.n_classes());
        for (line, posteriors) in
            self.posteriors.chunks_mut(BATCH * self.polar.layout().n_harmonics()).enumerate()
        {
            let (weights, harmonics) =
                (&floats(weights)[line * LANES..], &mut posteriors[self.held.len()..]);
            vectorised!(
                tables.level,
                from_states(rotations, weights, n_classes, &mut self.work, harmonics, BATCH)
            );
        }
        self.held.push(frame);
    }

    /// Adds the held frames to `sums`, and spoils the spectra.
    fn gather(&mut self, tables: &Tables, sums: &mut [Wave]) {
        let (layout, stride, n_rows) = (self.polar.layout(), self.stride, self.held.len());
        for (row, frame) in self.held.drain(..).enumerate().filter(|(row, frame)| row != frame) {
            self.spectra.copy_within(frame * stride..(frame + 1) * stride, row * stride);
        }
        let spectra = Matrix { values: &self.spectra, n_rows, row_step: stride, step: 1 };
        for (sums, posteriors) in sums
            .chunks_mut(layout.spectrum_length())
            .zip(self.posteriors.chunks(BATCH * layout.n_harmonics()))
        {
            vectorised!(tables.level, gather(layout, spectra, posteriors, BATCH, sums));
        }
    }

    /// Keeps the batch's `frame`-th shot for [`Self::accumulate`]. Shots are kept in order.
    pub fn keep(
        &mut self,
        tables: &Tables,
        frame: usize,
        shot: &Shot,
        posterior: &Posterior,
    ) -> Result<()> {
        let (scene, layout) = (tables.scene, self.polar.layout());
        let sums = match &mut self.sums {
            Some(sums) => sums,
            empty => empty.insert(BroadSums::new(tables, self.polar)?),
        };
        let n_likely = posterior.occupancy()[..scene.n_classes()]
            .iter()
            .filter(|&&share| share > 1e-5)
            .count();
        if cost::narrow(layout, n_likely, posterior.support)
            < cost::products(scene.geometry, layout, scene.n_classes())
        {
            let first = self.narrow.len();
            posterior.list(tables, frame, &mut self.narrow)?;
            self.narrow[first..].iter().for_each(|pair| {
                sums.amplitudes[pair.state as usize] += shot.amplitude * f64::from(pair.probability)
            });
        } else {
            vectorised!(
                tables.level,
                add_scaled(&mut sums.recent, &posterior.probabilities, shot.amplitude as f32)
            );
            self.hold(tables, frame, &posterior.probabilities);
        }
        Ok(())
    }

    /// Adds the kept ones of the batch's shots to the sums.
    pub fn accumulate(&mut self, tables: &Tables, shots: &[Shot]) {
        let Some(mut sums) = self.sums.take_if(|_| self.held.len() + self.narrow.len() > 0) else {
            return;
        };
        let (scene, polar) = (tables.scene, self.polar);
        if scene.geometry.has_merge_only {
            self.transform(tables, None, shots);
        }
        let key = |pair: &Pair| (pair.state % scene.n_classes() as u32, pair.shot as usize);
        self.narrow.sort_unstable_by_key(|pair| (key(pair), pair.state));
        for pairs in self.narrow.chunk_by(|a, b| key(a) == key(b)) {
            let (class, frame) = key(&pairs[0]);
            let turns = pairs
                .iter()
                .map(|pair| ((pair.state / scene.n_classes() as u32) as usize, pair.probability));
            polar.rotations.sum_phases(turns, &mut self.phases);
            let spectrum = &self.spectra[frame * self.stride..];
            vectorised!(
                tables.level,
                add_turned(
                    polar.layout(),
                    spectrum,
                    &self.phases,
                    &mut sums.narrow[class as usize]
                )
            );
        }
        self.narrow.clear();
        if !self.held.is_empty() {
            self.gather(tables, &mut sums.photons);
            for (sum, recent) in sums.amplitudes.iter_mut().zip(floats_mut(&mut sums.recent)) {
                *sum += f64::from(std::mem::take(recent));
            }
        }
        self.sums = Some(sums);
    }
}
