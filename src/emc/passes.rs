//! Takes shots through a backend, a batch at a time.

use std::ops::Range;

use super::context::{Context, Engine};
use super::shots::Shots;
use super::solution::Solution;
use crate::backend::monitor::Stage;
use crate::backend::rules::FLOOR;
use crate::backend::{Backend, Batch, Fit, Mixture, Model, Purpose, Scorer, Shot, Sums};
use crate::data::geometry::ratio;
use crate::data::{Pose, Stack, memory};
use crate::error::Result;

/// The model that the shots are held against.
pub fn model<'a>(
    context: &'a Context,
    mixture: &'a Mixture,
    shots: &'a Shots,
    engine: Engine,
    purpose: Purpose,
) -> Result<Model<'a>> {
    let (geometry, mut clock) = (context.geometry, context.monitor.stopwatch());
    let backgrounds = &shots.solution.backgrounds;
    let mut model =
        Model::new(geometry, context.monitor, mixture, backgrounds, &shots.typical, purpose)?;
    if engine == Engine::Harmonic {
        model = model.with_spectra(context.tables.polar(geometry)?, |width, fill| {
            let fill = |class, row: &mut [f64]| fill(class, row).map(|()| []);
            Ok(context.map_classes(mixture.space.n_classes, width, fill)?.0)
        })?;
    }
    clock.lap(Stage::Expand);
    Ok(model)
}

/// Loads one batch after another from these of the shots, and hands `work` its place among all.
pub fn for_each_batch<'a>(
    scorer: &mut dyn Scorer<'a>,
    all: Batch<'a>,
    mut shots: Range<usize>,
    mut work: impl FnMut(&mut dyn Scorer<'a>, Range<usize>) -> Result<()>,
) -> Result<()> {
    while !shots.is_empty() {
        let end = shots.start + scorer.load(all.part(shots.clone()))?;
        work(scorer, std::mem::replace(&mut shots.start, end)..end)?;
    }
    Ok(())
}

/// The expectation step, on this rank's shots.
pub struct Expectation {
    pub fits: Vec<Fit>,
    /// `[shot][l]`: the photons put down to each background.
    pub background_photons: Stack,
    pub gathered: Gathered,
}

/// What the classes are updated from.
#[derive(Default)]
pub struct Gathered {
    /// Over this rank's shots.
    pub halves: [Sums; 2],
    /// `[t]`: the probabilities at beta 1, summed over the hits of all ranks.
    pub frames: Vec<f64>,
    /// `[t]`, if the step is to be lengthened: each class's [`dilutions`].
    pub dilutions: Vec<f64>,
}

/// Scores every shot in every state, and shares its photons out by its tempered posterior.
pub fn expect(
    context: &Context,
    backend: &mut dyn Backend,
    model: &Model,
    shots: &Shots,
) -> Result<Expectation> {
    let (mut fits, mut halves): (Vec<Fit>, [Sums; 2]) = Default::default();
    let mut background_photons = Stack::zeros(0, model.n_backgrounds())?;
    let mut frames = vec![0.0; model.space.n_classes];
    memory::reserve(&mut fits, shots.list.len())?;
    let mut scorer = backend.set_model(model)?;
    for (half, sums) in shots.halves().into_iter().zip(&mut halves) {
        for_each_batch(&mut *scorer, shots.all(), half, |scorer, batch| {
            let scored = scorer.posteriors()?;
            // First, since a device then works on while the host adds up.
            let is_shared = model.purpose.class_sums || model.purpose.background_photons;
            background_photons.append(&match is_shared {
                true => scorer.accumulate()?,
                false => Stack::zeros(batch.len(), model.n_backgrounds())?,
            })?;
            fits.extend(scored.fits);
            for (shot, shares) in shots.list[batch].iter().zip(scored.occupancy.rows()) {
                let sums = frames.iter_mut().zip(shares);
                sums.for_each(|(sum, share)| *sum += f64::from(shot.hit * share));
            }
            Ok(())
        })?;
        *sums = scorer.take_sums()?;
    }
    context.add_up(&mut frames)?;
    Ok(Expectation {
        fits,
        background_photons,
        gathered: Gathered { halves, frames, dilutions: Vec::new() },
    })
}

/// The background over the signal in each class's shots; none without a background. The mean is a
/// harmonic one, by signal, since the shots with the least background tell the most.
pub fn dilutions(
    context: &Context,
    model: &Model,
    shots: &Shots,
    fits: &[Fit],
) -> Result<Vec<f64>> {
    if model.n_backgrounds() == 0 {
        return Ok(Vec::new());
    }
    let terms = shots.list.iter().zip(fits).map(|(shot, fit)| {
        let background = model.expected_photons(&shots.all(), shot, 0.0).max(FLOOR);
        let signal = f64::from(shot.weight) * shot.signal;
        (fit.pose.class(), [signal, signal * (shot.signal / background)])
    });
    let sums = context.sum_by_class(model.space.n_classes, terms)?;
    Ok(sums.iter().map(|&[signal, over]| ratio(signal, over)).collect())
}

/// The sums of each half set, with every shot in the pose that is given for it.
pub fn merge(
    backend: &mut dyn Backend,
    model: &Model,
    shots: &Shots,
    poses: &[Pose],
) -> Result<[Sums; 2]> {
    let mut scorer = backend.set_model(model)?;
    let [first, second] = shots.halves().map(|half| {
        for_each_batch(&mut *scorer, shots.all(), half, |scorer, batch| {
            scorer.assign(&poses[batch])?;
            scorer.accumulate().map(drop)
        })?;
        scorer.take_sums()
    });
    Ok([first?, second?])
}

/// The shots of a step, as it found them.
pub struct Pass {
    pub shots: Vec<Shot>,
    pub fits: Vec<Fit>,
    /// The mean over all ranks.
    pub beta: f64,
    /// The share of the hits that are sure of the class that they had before.
    pub settled: f64,
    /// The photons and the log-likelihood of this rank's blanks that were not scored.
    pub passed_over: [f64; 2],
}

/// What either method makes of an iteration.
pub struct Step {
    pub solution: Solution,
    /// Over all frames.
    pub pass: Pass,
    pub moves: usize,
}

/// One iteration, as the history keeps it.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub log_likelihood: f64,
    pub mutual_information: f64,
    pub model_change: f64,
    pub changed_share: f64,
    pub beta: f64,
    pub moves: f64,
    pub seconds: f64,
}
