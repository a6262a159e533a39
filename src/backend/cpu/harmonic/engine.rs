//! A batch through the engine, in groups of frames: transformed, scored, and added to the sums.

use num_complex::Complex32;

use super::bands::{Addends, Band, Turned};
use super::cache::SpectrumCache;
use super::kernels::from_states;
use super::layer::Layer;
use super::product::{Rows, Wave};
use crate::backend::cpu::cost;
use crate::backend::cpu::scores::{Scores, add_scaled};
use crate::backend::cpu::simd::{LANES, Lanes, floats, floats_mut, grow, vectorised};
use crate::backend::cpu::tables::Tables;
use crate::backend::cpu::weigher::{Weighed, Weigher};
use crate::backend::monitor::Stage;
use crate::backend::polar::{Spectra, Spectrum};
use crate::backend::{Accuracy, Batch, Budget, Model, Shot, Sums};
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

pub struct Harmonic<'a> {
    spectra: &'a Spectra,
    /// That of the batch.
    layer: Option<Layer<'a>>,
    buffers: &'a mut HarmonicBuffers,
    budget: Budget,
    /// The layer's sums. There are none until a frame has been added.
    bands: Vec<Band>,
    /// As in [`Sums`], but for those in the bands.
    summed: Stack,
    signal: Stack,
}

impl<'a> Harmonic<'a> {
    /// None for a model of the direct engine.
    pub fn new(
        model: &'a Model<'a>,
        buffers: &'a mut HarmonicBuffers,
        budget: Budget,
    ) -> Option<Self> {
        let (spectra, (layer, bands, summed, signal)) =
            (model.harmonic.as_ref()?, Default::default());
        Some(Self { spectra, layer, buffers, budget, bands, summed, signal })
    }

    /// The most shots that the next batch may have. They are all of one level.
    pub fn load(&mut self, tables: &Tables<'a>, shots: &Batch, room: usize) -> Result<usize> {
        let (model, rings, first) = (tables.model, self.spectra.polar.rings(), &shots.shots[0]);
        self.buffers.cache.follow(model.geometry, shots.frames);
        let index = self.spectra.layer_of(first.level);
        if self.layer.as_ref().is_none_or(|layer| layer.index != index) {
            self.empty_bands()?;
            self.layer = Some(Layer::new(tables, self.spectra, index)?);
        }
        for group in &mut self.buffers.groups {
            group.narrow.clear();
            group.broad.clear();
        }
        let n_waves = tables.class_lines() * rings.n_harmonics();
        let bytes = size_of::<Complex32>() * rings.spectrum_length()
            + size_of::<f32>() * model.space.n_states()
            + size_of::<Wave>() * n_waves;
        // Where a batch ends changes no bit of the spectra's sums, but it does of the sampler's.
        let uses_sampler = model.purpose.background_sums || tables.listing.lists_any();
        let threads = if uses_sampler { usize::MAX } else { rayon::current_num_threads() };
        let n_groups = (room / bytes / GROUP).clamp(1, threads.saturating_mul(GROUPS_A_THREAD));
        let most = match model.purpose.accuracy {
            Accuracy::Search => n_groups * GROUP,
            // Twice what the direct engine will take, so that its own cut decides.
            _ => 2 * (room / (tables.n_lines() * size_of::<Lanes>())).max(1),
        };
        Ok(shots.shots.iter().take(most).take_while(|shot| shot.level == first.level).count())
    }

    /// Also gives the shots whose shortlists are too long, for the direct engine to score.
    pub fn posteriors(
        &mut self,
        tables: &Tables,
        batch: Batch,
    ) -> Result<(Vec<Weighed>, Vec<u32>)> {
        let (HarmonicBuffers { groups, cache }, layer) =
            (&mut *self.buffers, self.layer.as_ref().expect("a batch"));
        let firsts = (0..batch.shots.len()).step_by(GROUP);
        let score = |first, group: &mut Group| group.score(layer, tables, batch, first, cache);
        let parts = if layer.model.purpose.accuracy == Accuracy::Search {
            groups.resize_with(groups.len().max(firsts.len()), Group::default);
            parallel::map(firsts.zip(&mut *groups), |(first, group)| score(first, group))?
        } else {
            groups.clear();
            parallel::map(firsts, |first| score(first, &mut Group::default()))?
        };
        let needed = batch.frames.n_frames()
            * size_of::<Complex32>()
            * layer.polar.rings().spectrum_length();
        let limit = self.budget.for_spectra(needed);
        let spectra = groups.iter_mut().flat_map(|group| &mut group.spectra);
        for (shot, spectrum) in batch.shots.iter().zip(spectra).filter(|_| !layer.is_lifted()) {
            cache.offer(shot.frame, spectrum, limit);
        }
        let left_over = memory::gather(parts.iter().flat_map(|part| part.1.iter().copied()))?;
        Ok((parts.into_iter().map(|part| part.0).collect(), left_over))
    }

    /// Adds the frames that the groups hold.
    pub fn accumulate(&mut self, tables: &Tables, batch: Batch) -> Result<()> {
        let (HarmonicBuffers { groups, cache }, layer) =
            (&mut *self.buffers, self.layer.as_ref().expect("a batch"));
        let (model, polar) = (layer.model, layer.polar);
        let held = batch.shots.chunks(GROUP).zip(groups);
        let held = held.filter(|(_, group)| group.narrow.len() + group.broad.len() > 0);
        let prepared = parallel::map(held, |(shots, group)| {
            group.addends(layer, tables, batch, shots, cache)
        })?;
        let (addends, signals): (Vec<_>, Vec<_>) = prepared.into_iter().unzip();
        if addends.is_empty() {
            return Ok(());
        }
        if self.bands.is_empty() {
            self.bands = Band::all(polar);
        }
        let signal = &mut self.signal.or_zeros(self.spectra.n_layers(), model.space.n_states())?
            [layer.index];
        signals.iter().for_each(|more| stack::add(signal, floats(more)));
        parallel::each(&mut self.bands, |band| {
            let mut clock = model.monitor.task()?;
            band.add(tables, polar, &addends).map(|()| clock.lap(Stage::Accumulate))
        })
    }

    fn empty_bands(&mut self) -> Result<()> {
        let (bands, width) = (std::mem::take(&mut self.bands), self.spectra.layer_width());
        let Some(Layer { model, index, .. }) = self.layer.as_ref().filter(|_| !bands.is_empty())
        else {
            return Ok(());
        };
        let summed =
            self.summed.or_zeros(model.space.n_classes, self.spectra.n_layers() * width)?;
        parallel::each(summed.rows_mut().enumerate(), |(class, row)| {
            let mut clock = model.monitor.task()?;
            bands.iter().for_each(|band| band.add_to(class, &mut row[index * width..]));
            clock.lap(Stage::Compress);
            Ok(())
        })
    }

    pub fn hand_over(&mut self, sums: &mut Sums) -> Result<()> {
        self.empty_bands()?;
        sums.spectra = std::mem::take(&mut self.summed);
        sums.spectral_signal = std::mem::take(&mut self.signal);
        Ok(())
    }
}

impl Group {
    /// Scores the shots from `first` on. Also gives those that it leaves over.
    fn score(
        &mut self,
        layer: &Layer,
        tables: &Tables,
        batch: Batch,
        first: usize,
        cache: &SpectrumCache,
    ) -> Result<(Weighed, Vec<u32>)> {
        let (model, purpose) = (layer.model, layer.model.purpose);
        let (mut clock, mut bench) = (model.monitor.task()?, layer.bench()?);
        let shots = &batch.shots[first..batch.shots.len().min(first + GROUP)];
        let mut spectra: Vec<&Spectrum> = Vec::new();
        for (shot, own) in shots.iter().zip(&mut self.spectra) {
            spectra.push(match cache.get(shot.frame).filter(|_| !layer.is_lifted()) {
                Some(kept) => kept,
                None => {
                    layer.analyse(tables, (batch, shot), false, &mut bench, own).map(|()| &*own)?
                }
            });
        }
        clock.lap(Stage::Transform);
        let values: Vec<_> = spectra.iter().map(|spectrum| &spectrum.values[..]).collect();
        layer.correlate(tables, &values, &mut self.harmonics)?;

        let (mut weigher, mut left_over, mut members) =
            (Weigher::new(tables, batch)?, Vec::new(), Vec::new());
        let (mut work, listing) = (layer.work(tables)?, tables.listing);
        for (place, (shot, spectrum)) in shots.iter().zip(spectra).enumerate() {
            let (index, harmonics) =
                (first + place, &self.harmonics[place * layer.polar.rotations.n_harmonics..]);
            layer.to_states(tables, harmonics, shots.len(), &mut work, &mut weigher.scores);
            layer.complete(tables, (batch, shot), spectrum, &mut weigher.scores);
            let (slack, most) = (listing.slack(shot), listing.most_leaders());
            if purpose.accuracy == Accuracy::Anchored {
                weigher.anchor(index, slack, most)?;
                weigher.weigh(index)?;
                continue;
            } else if most > 0
                && let Some(leaders) = weigher.leaders(index, slack, most)?
            {
                weigher.scores.replace(&leaders);
            } else if listing.is_exact() {
                left_over.push(index as u32);
                continue;
            }
            clock.lap(Stage::Score);
            let (fit, scores) = (weigher.weigh(index)?, &weigher.scores);
            let longest = listing.longest_listed(model.mixture.is_still(fit.pose.class()));
            if listing.is_exact() || scores.support <= longest {
                weigher.list(index)?;
                continue;
            } else if purpose.class_sums && is_narrow(layer, scores) {
                scores.list(tables, place, &mut members)?;
            } else if purpose.class_sums {
                grow(&mut self.probabilities, GROUP * tables.n_lines())?;
                self.probabilities[self.broad.len() * tables.n_lines()..][..tables.n_lines()]
                    .copy_from_slice(&scores.probabilities);
                self.broad.push(place);
            }
            if listing.credits_backgrounds() {
                weigher.delegate(index)?;
            }
            clock.lap(Stage::Normalise);
        }
        self.narrow = memory::collect(members.iter().map(|member| Turned {
            frame: member.shot,
            pose: model.space.pose(member.state as usize),
            probability: member.probability,
        }))?;
        self.narrow.sort_unstable_by_key(|state| (state.frame, state.pose));
        Ok((weigher.done, left_over))
    }

    /// Makes the group ready to be added. Also gives its `Σ P · signal` by state.
    fn addends<'g>(
        &'g mut self,
        layer: &Layer,
        tables: &Tables,
        batch: Batch,
        shots: &[Shot],
        cache: &'g SpectrumCache,
    ) -> Result<(Addends<'g>, Vec<Lanes>)> {
        let (model, rotations) = (layer.model, &layer.polar.rotations);
        let (simd, space) = (tables.simd, model.space);
        let mut clock = model.monitor.task()?;
        // The pixels that were left out of the scores are merged too.
        let is_redone = model.geometry.has_merge_only;
        if is_redone {
            let mut bench = layer.bench()?;
            for (shot, own) in shots.iter().zip(&mut self.spectra) {
                layer.analyse(tables, (batch, shot), true, &mut bench, own)?;
            }
            clock.lap(Stage::Transform);
        }
        let mut signal: Vec<Lanes> = memory::zeros(tables.n_lines())?;
        for state in &self.narrow {
            floats_mut(&mut signal)[space.state_of(state.pose)] +=
                state.probability * shots[state.frame as usize].signal as f32;
        }
        let (n_broad, mut work) = (self.broad.len(), memory::zeros(2 * rotations.n_rows)?);
        let rows = self.broad.iter().zip(self.probabilities.chunks(tables.n_lines()));
        for (nth, (&frame, row)) in rows.enumerate() {
            vectorised!(simd, add_scaled(&mut signal, row, shots[frame].signal as f32));
            for line in 0..tables.class_lines() {
                let weights = &floats(row)[line * LANES..];
                let (n_rows, n_classes) = (rotations.n_harmonics, space.n_classes - line * LANES);
                let waves = &mut self.harmonics[line * n_rows * n_broad + nth..];
                let out = Rows { waves, n_rows, step: n_broad, n_classes };
                vectorised!(simd, from_states(rotations, weights, space, &mut work, out));
            }
        }
        let spectrum = |(shot, own): (&Shot, &'g Spectrum)| {
            &cache
                .get(shot.frame)
                .filter(|_| !is_redone && !layer.is_lifted())
                .unwrap_or(own)
                .values[..]
        };
        let spectra: Vec<_> = shots.iter().zip(&self.spectra).map(spectrum).collect();
        let broad = self.broad.iter().map(|&frame| spectra[frame]).collect();
        clock.lap(Stage::Accumulate);
        Ok((Addends { spectra, narrow: &self.narrow, broad, harmonics: &self.harmonics }, signal))
    }
}

/// Whether a posterior is cheaper to add a class at a time than by the products.
fn is_narrow(layer: &Layer, scores: &Scores) -> bool {
    let (rings, n_classes) = (layer.polar.rings(), layer.model.space.n_classes);
    let n_likely = scores.occupancy()[..n_classes].iter().filter(|&&share| share > LIKELY).count();
    cost::narrow(rings, n_likely, scores.support)
        < cost::products(layer.model.geometry, rings, n_classes)
}
