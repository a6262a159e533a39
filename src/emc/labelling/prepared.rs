//! A model that is made ready once, and then scores one batch of frames after another.

use std::sync::{Arc, Mutex};

use crate::backend::polar::lift::N_LEVELS;
use crate::backend::{Backend, Batch, Brightness, Fit, Mixture, Model, Purpose, Scaled, Shot};
use crate::data::cache::{Cache, Shelf, Stamp};
use crate::data::geometry::ratio;
use crate::data::{Stack, memory};
use crate::emc::context::{Context, Engine};
use crate::emc::passes::{self, for_each_batch};
use crate::emc::shots::Shots;
use crate::emc::solution::Solution;
use crate::error::Result;
use crate::options::SimdChoice;
use crate::parallel;

/// The harmonic engine takes one level at a time, and only so many shots keep its threads busy.
/// Fewer are cut into a part for each thread, which changes no bit.
const MANY_SHOTS: usize = 4096;
const LEAST_PART: usize = 16;
/// The part of a shot's cost that is fixed, in lit pixels.
const FIXED_COST: usize = 600;

#[derive(PartialEq)]
struct Key {
    geometry: Stamp,
    images: Arc<Stack>,
    backgrounds: Arc<Stack>,
    class_weights: Vec<f64>,
    fixed_classes: usize,
    engine: Engine,
    simd: SimdChoice,
}

#[derive(Default)]
pub struct Prepared(Cache<Key, Mutex<Classes>>);

pub struct Classes {
    pub mixture: Mixture,
    profiled: Option<Scaled>,
    held: Option<Scaled>,
    twins: Vec<Box<dyn Backend>>,
}

/// By shot.
pub struct Scores {
    pub fits: Vec<Fit>,
    pub occupancy: Stack<f32>,
    /// The photons put down to each background, if the model asks for them.
    pub credited: Stack,
}

impl Prepared {
    /// `context` has one rank, since the others may have their model ready.
    pub(super) fn lend<T>(
        &self,
        context: &Context,
        solution: Solution,
        work: impl FnOnce(&mut Classes, Solution) -> Result<T>,
    ) -> Result<T> {
        let key = Key {
            geometry: context.geometry.stamp,
            images: Arc::clone(&solution.images),
            backgrounds: Arc::clone(&solution.backgrounds),
            class_weights: solution.class_weights.clone(),
            fixed_classes: context.options.fixed_classes,
            engine: context.engine,
            simd: context.options.simd,
        };
        let (images, weights) = (Arc::clone(&solution.images), solution.class_weights.clone());
        let make = || {
            let rotates = context.rotates(weights.len());
            let mixture = context.mixture(images, weights, rotates)?;
            Ok(Classes { mixture, profiled: None, held: None, twins: Vec::new() })
        };
        self.0.lend(key, make, |classes| work(classes, solution))
    }
}

/// For any frames at the brightness of `shots`: on every level, and with any background.
fn scaled(context: &Context, mixture: &Mixture, shots: &Shots) -> Result<Scaled> {
    let (mut any, _) = shots.posed(context, Vec::new())?;
    let backgrounds = shots.solution.backgrounds.rows();
    any.typical.levels = (0..N_LEVELS as u8).collect();
    any.typical.background_weights =
        backgrounds.map(|image| ratio(1.0, context.geometry.orient_sum(image))).collect();
    let mut scaled = passes::model(context, mixture, &any, context.engine, Purpose::SCORES)?.scaled;
    scaled.harmonic.iter_mut().for_each(|spectra| spectra.shelf = Shelf::open());
    Ok(scaled)
}

impl Classes {
    /// Lends out the model for these shots.
    pub fn with_model<T>(
        &mut self,
        context: &Context,
        shots: &Shots,
        purpose: Purpose,
        work: impl FnOnce(&Model, &mut Vec<Box<dyn Backend>>) -> Result<T>,
    ) -> Result<T> {
        let is_profiled = shots.typical.brightness == Brightness::Profiled;
        let slot = if is_profiled { &mut self.profiled } else { &mut self.held };
        let model = Model {
            geometry: context.geometry,
            monitor: context.monitor,
            mixture: &self.mixture,
            space: self.mixture.space,
            typical: &shots.typical,
            purpose,
            backgrounds: &shots.solution.backgrounds,
            scaled: slot.take().map_or_else(|| scaled(context, &self.mixture, shots), Ok)?,
        };
        let outcome = work(&model, &mut self.twins);
        *slot = Some(model.scaled);
        outcome
    }
}

/// Nothing is summed over frames, so the half sets need not stay apart.
pub fn by_level(mut shots: Shots) -> Shots {
    shots.list.sort_unstable_by_key(|shot| (shot.level, shot.frame));
    shots
}

pub fn score(
    backend: &mut dyn Backend,
    twins: &mut Vec<Box<dyn Backend>>,
    model: &Model,
    shots: Batch,
) -> Result<Scores> {
    let n_shots = shots.shots.len();
    let is_cut = model.harmonic.is_some() && n_shots < MANY_SHOTS;
    let n_twins = if is_cut { n_shots / LEAST_PART } else { 0 };
    let n_twins = n_twins.min(rayon::current_num_threads() - 1);
    twins.extend((twins.len()..n_twins).map_while(|_| backend.twin()));

    let cost = |shot: &Shot| FIXED_COST + shots.lit(shot).len();
    let share = shots.shots.iter().map(cost).sum::<usize>() / (n_twins + 1);
    let (mut parts, mut first) = (Vec::<(&mut dyn Backend, Batch)>::new(), 0);
    for twin in twins.iter_mut().take(n_twins) {
        let end = n_shots.min(first + shots.part(first..n_shots).fitting(share, cost));
        parts.push((&mut **twin, shots.part(std::mem::replace(&mut first, end)..end)));
    }
    parts.push((backend, shots.part(first..n_shots)));

    let mut all = Scores::new(model)?;
    for part in parallel::map(parts, |(backend, shots)| score_part(backend, model, shots))? {
        all.add(&part.fits, &part.occupancy)?;
        all.credited.append(&part.credited)?;
    }
    Ok(all)
}

fn score_part(backend: &mut dyn Backend, model: &Model, shots: Batch) -> Result<Scores> {
    let (mut scores, mut scorer) = (Scores::new(model)?, backend.set_model(model)?);
    for_each_batch(&mut *scorer, shots, 0..shots.shots.len(), |scorer, batch| {
        let scored = scorer.posteriors()?;
        scores.add(&scored.fits, &scored.occupancy)?;
        scores.credited.append(&match model.purpose.background_photons {
            true => scorer.accumulate()?,
            false => Stack::zeros(batch.len(), model.n_backgrounds())?,
        })
    })?;
    Ok(scores)
}

impl Scores {
    fn new(model: &Model) -> Result<Self> {
        Ok(Self {
            fits: Vec::new(),
            occupancy: Stack::zeros(0, model.space.n_classes)?,
            credited: Stack::zeros(0, model.n_backgrounds())?,
        })
    }

    fn add(&mut self, fits: &[Fit], occupancy: &Stack<f32>) -> Result<()> {
        memory::reserve(&mut self.fits, fits.len())?;
        self.fits.extend(fits);
        self.occupancy.append(occupancy)
    }
}
