//! Takes shots through a backend, a batch at a time.

use std::ops::Range;

use super::context::{Context, Engine};
use super::shots::Shots;
use super::solution::Solution;
use crate::backend::monitor::Stage;
use crate::backend::{Accuracy, Backend, Batch, Fit, Mixture, Model, Purpose, Scorer, Shot, Sums};
use crate::data::{Pose, Stack, memory, stack};
use crate::error::Result;

/// For a pass that updates the classes and nothing else.
pub const CLASS_SUMS: Purpose =
    Purpose { accuracy: Accuracy::Search, class_sums: true, background_sums: false };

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
        let polar = context.tables.polar(geometry)?;
        let width = 2 * polar.rings().spectrum_length();
        let spectrum =
            |class, row: &mut [f64]| model.class_spectrum(&polar, class, row).map(|()| []);
        let (spectra, _) = context.map_classes(mixture.space.n_classes, width, spectrum)?;
        model.harmonic = Some((polar, spectra));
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
    /// `[t]`: the probabilities at beta 1, summed over the shots of all ranks.
    pub class_frames: Vec<f64>,
    pub halves: [Sums; 2],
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
    let mut class_frames = vec![0.0; model.space.n_classes];
    memory::reserve(&mut fits, shots.list.len())?;
    let mut scorer = backend.set_model(model)?;
    for (half, sums) in shots.halves().into_iter().zip(&mut halves) {
        for_each_batch(&mut *scorer, shots.all(), half, |scorer, batch| {
            let scored = scorer.posteriors()?;
            fits.extend(scored.fits);
            scored.occupancy.rows().for_each(|shares| stack::add(&mut class_frames, shares));
            if model.purpose.class_sums || model.n_backgrounds() > 0 {
                return background_photons.append(&scorer.accumulate()?);
            }
            background_photons.append(&Stack::zeros(batch.len(), 0)?)
        })?;
        *sums = scorer.take_sums()?;
    }
    context.add_up(&mut class_frames)?;
    Ok(Expectation { fits, background_photons, class_frames, halves })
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

/// What either method makes of an iteration.
pub struct Step {
    pub solution: Solution,
    pub shots: Vec<Shot>,
    pub fits: Vec<Fit>,
    pub moves: usize,
}
