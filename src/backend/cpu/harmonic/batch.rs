//! A batch of frames through the engine: transformed, scored, and added to the sums.

use num_complex::Complex32;

use super::kept::Kept;
use super::polar::Polar;
use super::product::{Matrix, Wave};
use super::rings::{Samples, spread};
use super::rotations::{add_turned, correlate, from_states, gather, sum_phases, to_states};
use super::spectra::Spectra;
use super::sums::SpectralSums;
use crate::backend::cpu::cost;
use crate::backend::cpu::posterior::{Pair, Posterior, add_scaled};
use crate::backend::cpu::simd::{LANES, Line, floats, floats_mut, vectorised};
use crate::backend::cpu::tables::Tables;
use crate::backend::{FLOOR, Shot, Stage, Stopwatch};
use crate::data::memory;
use crate::error::Result;

/// Frames that share one reading of the classes. Their spectra should stay in L2.
pub const BATCH: usize = 16;

/// A class, a place in the batch and a rotation, in one word that sorts by them, and a probability.
#[derive(Clone, Copy)]
struct Turned(u64, f32);

impl Turned {
    fn new(pair: &Pair, n_classes: u32) -> Self {
        let (class, rotation) =
            (u64::from(pair.state % n_classes), u64::from(pair.state / n_classes));
        Self(class << 40 | u64::from(pair.shot) << 32 | rotation, pair.probability)
    }

    fn class_and_place(self) -> (usize, usize) {
        ((self.0 >> 40) as usize, usize::from((self.0 >> 32) as u8))
    }

    fn rotation(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Up to [`BATCH`] frames on their way through the engine.
pub struct Batch<'a> {
    polar: &'a Polar,
    kept: Option<&'a Kept>,
    samples: Samples,
    /// `[frame][m, ring]`, and a spare row.
    spectra: Vec<Complex32>,
    stride: usize,
    log_corrections: [f32; BATCH],
    /// `[line of classes][frame][m]`
    harmonics: Vec<Wave>,
    work: Vec<Wave>,
    pairs: Vec<Pair>,
    /// The states of the frames with narrow posteriors.
    narrow: Vec<Turned>,
    phases: Vec<Complex32>,
    /// The frames with broad ones, and those as `[line of classes][m][frame]`.
    held: Vec<usize>,
    posteriors: Vec<Wave>,
    pub sums: Option<SpectralSums>,
}

impl<'a> Batch<'a> {
    pub fn new(tables: &Tables, polar: &'a Polar, kept: Option<&'a Kept>) -> Result<Self> {
        let waves = tables.class_lines() * BATCH * polar.layout().n_harmonics();
        // An odd number of cache lines apart, the frames fall in different cache sets.
        let stride = (polar.layout().spectrum_length().div_ceil(8) | 1) * 8;
        Ok(Self {
            polar,
            kept,
            samples: polar.transform.samples()?,
            spectra: memory::filled((BATCH + 1) * stride, Complex32::ZERO)?,
            stride,
            log_corrections: [0.0; BATCH],
            harmonics: memory::zeros(waves)?,
            work: memory::zeros(tables.class_lines() * polar.rotations.n_rows)?,
            held: Vec::new(),
            pairs: Vec::new(),
            narrow: Vec::new(),
            phases: memory::zeros(polar.layout().n_harmonics())?,
            posteriors: memory::zeros(waves)?,
            sums: None,
        })
    }

    pub(super) fn spectrum(&mut self, frame: usize) -> &mut [Complex32] {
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
        if classes.is_some() && scene.n_backgrounds() == 0 {
            return self
                .polar
                .spread_orienting::<PART>(scene.frames.frame(shot.frame), &mut self.samples);
        }
        let (pixels, samples) = (&self.polar.pixels[..], &mut self.samples.values[..]);
        let lit = scene
            .frames
            .frame(shot.frame)
            .iter()
            .map(|lit| (lit.pixel as usize, lit.count as i32 as f32));
        match classes {
            None => lit.for_each(|(i, count)| spread::<PART>(samples, &pixels[i].stencil, count)),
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
        0.0
    }

    pub(super) fn transform(&mut self, tables: &Tables, classes: Option<&Spectra>, shots: &[Shot]) {
        let kept = self.kept.filter(|_| classes.is_some());
        // A frame waits on the rings for another to share its transform.
        let mut waiting = None;
        for (place, shot) in shots.iter().enumerate() {
            let fetched = kept.and_then(|kept| kept.fetch(shot.frame, self.spectrum(place)));
            self.log_corrections[place] = fetched.unwrap_or_else(|| match waiting.take() {
                None => {
                    waiting = Some(place);
                    self.spread::<0>(tables, classes, shot)
                }
                Some(first) => {
                    let log_correction = self.spread::<1>(tables, classes, shot);
                    self.analyse(first, place);
                    log_correction
                }
            });
        }
        if let Some(last) = waiting {
            self.analyse(last, BATCH);
        }
    }

    fn analyse(&mut self, first: usize, second: usize) {
        let (early, late) = self.spectra.split_at_mut(second * self.stride);
        self.polar.transform.analyse(
            &mut self.samples,
            &mut early[first * self.stride..][..self.stride],
            late,
        );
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

    pub(super) fn correlate(&mut self, tables: &Tables, classes: &[Wave], n_frames: usize) {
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

    pub(super) fn write_scores(&mut self, tables: &Tables, frame: usize, scores: &mut [Line]) {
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
    pub(super) fn hold(&mut self, tables: &Tables, frame: usize, weights: &[Line]) {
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
    pub(super) fn gather(&mut self, tables: &Tables, sums: &mut [Wave]) {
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
            empty => empty.insert(SpectralSums::new(tables, self.polar)?),
        };
        let n_likely = posterior.occupancy()[..scene.n_classes()]
            .iter()
            .filter(|&&share| share > 1e-5)
            .count();
        if cost::narrow(layout, n_likely, posterior.support)
            < cost::products(scene.geometry, layout, scene.n_classes())
        {
            self.pairs.clear();
            posterior.list(tables, frame, &mut self.pairs)?;
            memory::reserve(&mut self.narrow, self.pairs.len())?;
            for pair in &self.pairs {
                sums.amplitudes[pair.state as usize] +=
                    shot.amplitude * f64::from(pair.probability);
                self.narrow.push(Turned::new(pair, scene.n_classes() as u32));
            }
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
        self.narrow.sort_unstable_by_key(|turned| turned.0);
        for states in self.narrow.chunk_by(|a, b| a.class_and_place() == b.class_and_place()) {
            let (class, frame) = states[0].class_and_place();
            let turns = states.iter().map(|turned| (turned.rotation(), turned.1));
            vectorised!(tables.level, sum_phases(&polar.rotations, turns, &mut self.phases));
            let spectrum = &self.spectra[frame * self.stride..];
            vectorised!(
                tables.level,
                add_turned(polar.layout(), spectrum, &self.phases, &mut sums.narrow[class])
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
