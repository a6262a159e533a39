//! A batch through the engine, in groups of frames: transformed, scored, and added to the sums.

use num_complex::Complex32;

use super::bands::{Addends, Band, Turned};
use super::cache::SpectrumCache;
use super::kernels::{correlate, from_states, to_states};
use super::product::{Rows, Wave};
use crate::backend::cpu::cost;
use crate::backend::cpu::scores::{Scores, add_scaled};
use crate::backend::cpu::simd::{LANES, Lanes, floats, floats_mut, grow, vectorised};
use crate::backend::cpu::tables::{Tables, by_state};
use crate::backend::cpu::weigher::{Weighed, Weigher};
use crate::backend::monitor::Stage;
use crate::backend::polar::{Polar, Samples, Spectrum, shortlist};
use crate::backend::rules::FLOOR;
use crate::backend::{Batch, Model, Shot, Sums};
use crate::data::geometry::at_radius;
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// Frames that share one reading of the classes. Their spectra should stay in L2.
const GROUP: usize = 16;
/// Groups in a batch, for each thread: enough to even out their loads, while the batch stays in L3.
const GROUPS_A_THREAD: usize = 12;
/// A class with less of a frame's probability is not counted when its update is priced.
const LIKELY: f32 = 1e-5;

/// What one task holds of its frames, between scoring and adding them.
#[derive(Default)]
struct Group {
    /// The spectra that are not in the cache.
    spectra: [Spectrum; GROUP],
    narrow: Vec<Turned>,
    /// The frames with broad posteriors; those by state; and as [`Addends::harmonics`].
    broad: Vec<usize>,
    probabilities: Vec<Lanes>,
    harmonics: Vec<Wave>,
}

/// What lasts from one model to the next.
#[derive(Default)]
pub struct HarmonicBuffers {
    groups: Vec<Group>,
    cache: SpectrumCache,
}

/// The classes as the engine reads them.
struct Classes<'a> {
    model: &'a Model<'a>,
    polar: &'a Polar,
    /// `[line of classes][m, ring]`
    waves: Vec<Wave>,
    /// On each ring of the polar grid.
    log_reference: Vec<f64>,
    /// What each state's own scale adds to its score, for each signal photon.
    log_scale: Vec<Lanes>,
    /// Under background, for each pixel: `c · reference`, and the same with the typical background.
    levels: Vec<[f32; 2]>,
}

pub struct Harmonic<'a> {
    classes: Classes<'a>,
    buffers: &'a mut HarmonicBuffers,
    cache_limit: usize,
    /// None until a frame has been added.
    bands: Vec<Band>,
    /// `Σ P · signal` by state.
    signal: Stack,
}

impl<'a> Harmonic<'a> {
    /// None for a model of the direct engine.
    pub fn new(
        model: &'a Model<'a>,
        buffers: &'a mut HarmonicBuffers,
        cache_limit: usize,
    ) -> Result<Option<Self>> {
        let Some((polar, spectra)) = &model.harmonic else { return Ok(None) };
        let (geometry, length) = (model.geometry, polar.rings().spectrum_length());
        let waves = parallel::tabulate(spectra.n_rows().div_ceil(LANES) * length, |at| {
            let (first, place, mut wave) = (at / length * LANES, at % length, [Lanes::ZERO; 2]);
            for (lane, class) in (first..spectra.n_rows()).take(LANES).enumerate() {
                wave[0].0[lane] = spectra[class][2 * place] as f32;
                wave[1].0[lane] = spectra[class][2 * place + 1] as f32;
            }
            wave
        })?;
        let n_levels = if model.n_backgrounds() > 0 { geometry.n_pixels() } else { 0 };
        let levels = parallel::tabulate(n_levels, |i| {
            [0.0, at_radius(&model.typical_background, geometry.radii[i])].map(|lift| {
                (geometry.relative_correction(i) * (model.reference_at(i) + lift)) as f32
            })
        })?;
        let radii = polar.rings().rings.iter().map(|ring| ring.radius as f64);
        let log_reference = radii.map(|radius| at_radius(&model.reference, radius).ln()).collect();
        let log_scale = by_state(model, 0.0, |state| model.scale[state].max(FLOOR).ln())?;
        let classes = Classes { model, polar, waves, log_reference, log_scale, levels };
        let (bands, signal) = Default::default();
        Ok(Some(Self { classes, buffers, cache_limit, bands, signal }))
    }

    /// The length of the next batch. None if many frames may go to the direct engine, which then
    /// decides.
    pub fn load(&mut self, shots: &Batch, room: usize) -> Option<usize> {
        let Classes { model, polar, .. } = self.classes;
        self.buffers.cache.follow(model.geometry, shots.frames);
        if shortlist::is_needed(model) {
            self.buffers.groups.clear();
            return None;
        }
        for group in &mut self.buffers.groups {
            group.narrow.clear();
            group.broad.clear();
        }
        let n_waves = model.space.n_classes.div_ceil(LANES) * polar.rings().n_harmonics();
        let bytes = size_of::<Complex32>() * polar.rings().spectrum_length()
            + size_of::<f32>() * model.space.n_states()
            + size_of::<Wave>() * n_waves;
        // Where a batch ends changes no bit of the spectra's sums, but it does of the sampler's.
        let uses_sampler = (0..model.space.n_classes).any(|class| model.mixture.is_still(class));
        let threads = if uses_sampler { usize::MAX } else { rayon::current_num_threads() };
        let n_groups = (room / bytes / GROUP).clamp(1, threads.saturating_mul(GROUPS_A_THREAD));
        Some(shots.shots.len().min(n_groups * GROUP))
    }

    /// Also gives the shots whose shortlists are too long, for the direct engine to score.
    pub fn posteriors(
        &mut self,
        tables: &Tables,
        batch: Batch,
    ) -> Result<(Vec<Weighed>, Vec<u32>)> {
        let (HarmonicBuffers { groups, cache }, classes) = (&mut *self.buffers, &self.classes);
        let firsts = (0..batch.shots.len()).step_by(GROUP);
        let score = |first, group: &mut Group| classes.score(tables, batch, first, cache, group);
        let parts = if shortlist::is_needed(classes.model) {
            parallel::map(firsts, |first| score(first, &mut Group::default()))?
        } else {
            groups.resize_with(groups.len().max(firsts.len()), Group::default);
            parallel::map(firsts.zip(&mut *groups), |(first, group)| score(first, group))?
        };
        let spectra = groups.iter_mut().flat_map(|group| &mut group.spectra);
        for (shot, spectrum) in batch.shots.iter().zip(spectra) {
            cache.offer(shot.frame, spectrum, self.cache_limit);
        }
        let left_over = memory::gather(parts.iter().flat_map(|part| part.1.iter().copied()))?;
        Ok((parts.into_iter().map(|part| part.0).collect(), left_over))
    }

    /// Adds the frames that the groups hold.
    pub fn accumulate(&mut self, tables: &Tables, batch: Batch) -> Result<()> {
        let (HarmonicBuffers { groups, cache }, classes) = (&mut *self.buffers, &self.classes);
        let (model, polar) = (classes.model, classes.polar);
        let held = batch.shots.chunks(GROUP).zip(groups);
        let held = held.filter(|(_, group)| group.narrow.len() + group.broad.len() > 0);
        let prepared = parallel::map(held, |(shots, group)| {
            classes.addends(tables, batch, shots, cache, group)
        })?;
        let (addends, signals): (Vec<_>, Vec<_>) = prepared.into_iter().unzip();
        if addends.is_empty() {
            return Ok(());
        }
        if self.bands.is_empty() {
            self.bands = Band::all(polar);
        }
        let signal = self.signal.or_zeros(model.space.n_rotations, model.space.n_classes)?;
        signals.iter().for_each(|more| stack::add(signal.values_mut(), floats(more)));
        parallel::each(&mut self.bands, |band| {
            let mut clock = model.monitor.task()?;
            band.add(tables, polar, &addends).map(|()| clock.lap(Stage::Accumulate))
        })
    }

    pub fn hand_over(&mut self, sums: &mut Sums) -> Result<()> {
        let (bands, Classes { model, polar, .. }) =
            (std::mem::take(&mut self.bands), &self.classes);
        let n_rows = if bands.is_empty() { 0 } else { model.space.n_classes };
        sums.spectra = Stack::zeros(n_rows, 2 * polar.rings().spectrum_length())?;
        sums.spectral_signal = std::mem::take(&mut self.signal);
        parallel::each(sums.spectra.rows_mut().enumerate(), |(class, spectrum)| {
            let mut clock = model.monitor.task()?;
            bands.iter().for_each(|band| band.write(class, spectrum));
            clock.lap(Stage::Compress);
            Ok(())
        })
    }
}

impl Classes<'_> {
    /// The spectrum that a shot is scored by.
    fn analyse(
        &self,
        batch: Batch,
        shot: &Shot,
        samples: &mut Samples,
        out: &mut Spectrum,
    ) -> Result<()> {
        let (lit, weights, signal) = (batch.lit(shot), batch.weights(shot), shot.signal as f32);
        if self.levels.is_empty() {
            return self.polar.analyse_frame(lit, |_, pixel| pixel.orients, samples, out);
        }
        let worth = |i: usize| {
            let ([plain, lifted], background) = (self.levels[i], self.model.background(weights, i));
            signal * lifted / (signal * plain + (background + FLOOR) as f32)
        };
        self.polar.analyse_frame(lit, |i, pixel| pixel.orients * worth(i), samples, out)
    }

    /// Scores the group that starts at the shot `first`. Also gives the shots that it leaves over.
    fn score(
        &self,
        tables: &Tables,
        batch: Batch,
        first: usize,
        cache: &SpectrumCache,
        group: &mut Group,
    ) -> Result<(Weighed, Vec<u32>)> {
        let (model, polar, rings) = (self.model, self.polar, self.polar.rings());
        let (level, space) = (tables.level, model.space);
        let (mut clock, mut samples) = (model.monitor.task()?, polar.transform.samples()?);
        let shots = &batch.shots[first..batch.shots.len().min(first + GROUP)];
        let mut spectra: Vec<&Spectrum> = Vec::new();
        for (shot, own) in shots.iter().zip(&mut group.spectra) {
            spectra.push(match cache.get(shot.frame).filter(|_| self.levels.is_empty()) {
                Some(kept) => kept,
                None => self.analyse(batch, shot, &mut samples, own).map(|()| &*own)?,
            });
        }
        clock.lap(Stage::Transform);

        let (line_step, n_lines) = (shots.len() * rings.n_harmonics(), tables.class_lines());
        grow(&mut group.harmonics, n_lines * line_step)?;
        let values: Vec<&[Complex32]> =
            spectra.iter().map(|spectrum| &spectrum.values[..]).collect();
        let lines =
            self.waves.chunks(rings.spectrum_length()).zip(group.harmonics.chunks_mut(line_step));
        for (line, (classes, harmonics)) in lines.enumerate() {
            let n_classes = model.space.n_classes - line * LANES;
            vectorised!(tables.level, correlate(rings, &values, classes, n_classes, harmonics));
        }

        let (mut weigher, mut left_over, mut members) =
            (Weigher::new(tables, batch)?, Vec::new(), Vec::new());
        let mut work = memory::zeros((n_lines + 2) * polar.rotations.n_rows)?;
        let longest = cost::longest_list(tables);
        for (place, (shot, spectrum)) in shots.iter().zip(spectra).enumerate() {
            let (index, harmonics) =
                (first + place, &group.harmonics[place * rings.n_harmonics()..]);
            let (rotations, out) = (&polar.rotations, floats_mut(&mut weigher.scores.values));
            vectorised!(level, to_states(rotations, harmonics, line_step, space, &mut work, out));
            self.complete(shot, spectrum, &mut weigher);
            if shortlist::is_needed(model) {
                let error = shortlist::score_error(model, shot);
                let Some(leaders) = weigher.leaders(index, error, longest)? else {
                    left_over.push(index as u32);
                    continue;
                };
                weigher.scores.replace(&leaders);
            }
            clock.lap(Stage::Score);
            let (fit, scores) = (weigher.weigh(index)?, &weigher.scores);
            // Junk that does not rotate may have finer detail than the harmonics hold.
            let is_junk = model.mixture.is_still(fit.pose.class()) && scores.support <= longest;
            if shortlist::is_needed(model) || is_junk {
                weigher.list(index)?;
            } else if model.purpose.class_sums && self.is_narrow(scores) {
                scores.list(tables, place, &mut members)?;
            } else if model.purpose.class_sums {
                grow(&mut group.probabilities, GROUP * tables.n_lines())?;
                group.probabilities[group.broad.len() * tables.n_lines()..][..tables.n_lines()]
                    .copy_from_slice(&scores.probabilities);
                group.broad.push(place);
            }
            clock.lap(Stage::Normalise);
        }
        group.narrow = memory::collect(members.iter().map(|member| Turned {
            frame: member.shot,
            pose: model.space.pose(member.state as usize),
            probability: member.probability,
        }))?;
        group.narrow.sort_unstable_by_key(|state| (state.frame, state.pose));
        Ok((weigher.done, left_over))
    }

    /// Adds to a shot's scores what its product with the classes leaves out.
    fn complete(&self, shot: &Shot, spectrum: &Spectrum, weigher: &mut Weigher) {
        let (tables, batch, scores) = (weigher.tables, weigher.batch, &mut weigher.scores);
        if self.model.is_profiled() {
            let signal = shot.signal as f32;
            vectorised!(tables.level, add_scaled(&mut scores.values, &self.log_scale, signal));
        }
        // Harmonic 0 comes first, and holds each ring's photons.
        let on_rings = spectrum.values.iter().zip(&self.log_reference);
        scores.offset = on_rings.map(|(photons, log)| f64::from(photons.re) * log).sum::<f64>()
            + f64::from(spectrum.log_correction)
            + shot.photons * shot.signal.ln();
        scores.subtract_expected(tables, batch, shot);
    }

    /// Whether a posterior is cheaper to add a class at a time than by the products.
    fn is_narrow(&self, scores: &Scores) -> bool {
        let (rings, n_classes) = (self.polar.rings(), self.model.space.n_classes);
        let n_likely =
            scores.occupancy()[..n_classes].iter().filter(|&&share| share > LIKELY).count();
        cost::narrow(rings, n_likely, scores.support)
            < cost::products(self.model.geometry, rings, n_classes)
    }

    /// Makes a group ready to be added. Also gives its `Σ P · signal` by state.
    fn addends<'g>(
        &self,
        tables: &Tables,
        batch: Batch,
        shots: &[Shot],
        cache: &'g SpectrumCache,
        group: &'g mut Group,
    ) -> Result<(Addends<'g>, Vec<Lanes>)> {
        let (model, polar, rotations) = (self.model, self.polar, &self.polar.rotations);
        let (level, space) = (tables.level, model.space);
        let mut clock = model.monitor.task()?;
        // The pixels that were left out of the scores are merged too.
        let is_redone = model.geometry.has_merge_only;
        if is_redone {
            let mut samples = polar.transform.samples()?;
            for (shot, own) in shots.iter().zip(&mut group.spectra) {
                polar.analyse_frame(batch.lit(shot), |_, _| 1.0, &mut samples, own)?;
            }
            clock.lap(Stage::Transform);
        }
        let mut signal: Vec<Lanes> = memory::zeros(tables.n_lines())?;
        for state in &group.narrow {
            floats_mut(&mut signal)[space.state_of(state.pose)] +=
                state.probability * shots[state.frame as usize].signal as f32;
        }
        let (n_broad, mut work) = (group.broad.len(), memory::zeros(2 * rotations.n_rows)?);
        let rows = group.broad.iter().zip(group.probabilities.chunks(tables.n_lines()));
        for (nth, (&frame, row)) in rows.enumerate() {
            vectorised!(level, add_scaled(&mut signal, row, shots[frame].signal as f32));
            for line in 0..tables.class_lines() {
                let weights = &floats(row)[line * LANES..];
                let (n_rows, n_classes) = (rotations.n_harmonics, space.n_classes - line * LANES);
                let waves = &mut group.harmonics[line * n_rows * n_broad + nth..];
                let out = Rows { waves, n_rows, step: n_broad, n_classes };
                vectorised!(level, from_states(rotations, weights, space, &mut work, out));
            }
        }
        let spectrum = |(shot, own): (&Shot, &'g Spectrum)| {
            &cache.get(shot.frame).filter(|_| !is_redone).unwrap_or(own).values[..]
        };
        let spectra: Vec<_> = shots.iter().zip(&group.spectra).map(spectrum).collect();
        let broad = group.broad.iter().map(|&frame| spectra[frame]).collect();
        clock.lap(Stage::Accumulate);
        Ok((Addends { spectra, narrow: &group.narrow, broad, harmonics: &group.harmonics }, signal))
    }
}
