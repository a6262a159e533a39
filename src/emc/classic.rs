//! An iteration of `method=classic`, the published one.

use super::classes::{STARVED, restrain, symmetrise};
use super::context::{Context, Engine};
use super::line_search::{LineSearch, MOST_STEPS};
use super::passes::{self, Pass, Step, for_each_batch};
use super::prior::Merged;
use super::progress::Progress;
use super::shots::Shots;
use super::solution::Solution;
use super::tomograms::{self, Membership};
use crate::backend::{Accuracy, Backend, Member, Model, Purpose, Scorer, Shot, Trial};
use crate::data::geometry::ratio;
use crate::data::{Stack, memory};
use crate::error::Result;

pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    old: Solution,
    progress: &Progress,
) -> Result<Step> {
    let (options, mixture) = (context.options, context.mixture_of(&old)?);
    let shots =
        Shots::held(context, &old, &mixture, context.active(&old.values), progress.beta(options))?;
    let purpose = Purpose { accuracy: Accuracy::Classic, ..Purpose::SCORES };
    let model = passes::model(context, &mixture, &shots, Engine::Direct, purpose)?;
    let mut scorer = backend.set_model(&model)?;

    let (mut fits, mut class_frames) = (Vec::new(), vec![0.0; old.n_classes()]);
    let mut weights = Stack::zeros(0, 1 + model.n_backgrounds())?;
    let searched = if options.fit_classes { 0..model.space.n_states() } else { 0..0 };
    let mut membership = Membership::new(context, searched);
    memory::reserve(&mut fits, shots.list.len())?;
    for_each_batch(&mut *scorer, shots.all(), 0..shots.list.len(), |scorer, batch| {
        fits.extend(scorer.posteriors()?.fits);
        let members = scorer.members()?;
        for member in &members {
            class_frames[model.space.pose(member.state as usize).class()] +=
                f64::from(member.probability);
        }
        let loaded = &shots.list[batch.clone()];
        weights.append(&fit_weights(context, &model, scorer, &old, loaded, &members)?)?;
        membership.add(batch, members)
    })?;

    let (mut new, unit) = (old.duplicate()?, mixture.mean_total());
    for ((shot, fit), weights) in shots.list.iter().zip(&fits).zip(weights.rows()) {
        let frame = &mut new.values.frames[shot.frame];
        if options.fit_fluence {
            (frame.fluence, frame.fluence_known) = (weights[0] / unit, true);
        }
        (frame.pose, frame.hit) = (Some(fit.pose), 1.0);
        frame.background_known |= options.fit_background_weights;
        new.values.background_weights[shot.frame].copy_from_slice(&weights[1..]);
    }
    if options.fit_classes {
        let (counts, signal) =
            tomograms::merge(context, &model, &mut *scorer, shots.all(), &weights, membership)?;
        let exposures = context.exposures(model.space, |state| signal[state] / unit)?;
        context.add_up(&mut class_frames)?;
        let finish = |class: usize, image: &mut [f64]| {
            let counts = memory::copy(&counts[class])?;
            let mut merged = Merged { counts, exposure: memory::copy(&exposures[class])? };
            if mixture.rotates[class] {
                symmetrise(context.geometry, &mut merged)?;
            }
            for (voxel, value) in image.iter_mut().enumerate() {
                *value = ratio(merged.counts[voxel], merged.exposure[voxel]);
            }
            let stays = old.frozen[class] || class_frames[class] < STARVED;
            restrain(options.damping, stays, &old.images[class], image);
            Ok([])
        };
        new.images = context.map_classes(old.n_classes(), counts.width(), finish)?.0.into();
    }
    drop(scorer);
    drop(model);
    let [n_shots, beta] = context.sum(shots.list.iter().map(|shot| [1.0, shot.beta.into()]))?;
    let pass =
        Pass { shots: shots.list, fits, beta: beta / n_shots, settled: 0.0, passed_over: [0.0; 2] };
    Ok(Step { solution: new, pass, moves: 0 })
}

/// For each shot of the loaded batch, finds its signal and then each of its background weights.
fn fit_weights(
    context: &Context,
    model: &Model,
    scorer: &mut dyn Scorer,
    old: &Solution,
    shots: &[Shot],
    members: &[Member],
) -> Result<Stack> {
    let mut weights = Stack::zeros(shots.len(), 1 + model.n_backgrounds())?;
    for (weights, shot) in weights.rows_mut().zip(shots) {
        weights[0] = shot.signal;
        weights[1..].copy_from_slice(&old.values.background_weights[shot.frame]);
    }
    let mut signal_costs: Vec<f64> = memory::zeros(shots.len())?;
    for member in members {
        signal_costs[member.shot as usize] +=
            f64::from(member.probability) * model.total(member.state as usize);
    }
    let is_fitted = [context.options.fit_fluence, context.options.fit_background_weights];
    for which in (0..weights.width()).filter(|&which| is_fitted[which.min(1)]) {
        let cost = |shot: usize| {
            if which == 0 { signal_costs[shot] } else { model.background_totals[which - 1] }
        };
        let mut searches =
            memory::collect((0..shots.len()).map(|d| LineSearch::new(shots[d].photons, cost(d))))?;
        let mut open = memory::copy(members)?;
        for step in 0..=MOST_STEPS {
            for (weights, search) in weights.rows_mut().zip(&searches) {
                weights[which] = search.x;
            }
            open.retain(|member| !searches[member.shot as usize].done);
            if open.is_empty() || step == MOST_STEPS {
                break;
            }
            let trial = Trial { members: &open, weights: &weights };
            let found = searches.iter_mut().zip(scorer.weight_slopes(trial, which)?);
            found.filter(|(search, _)| !search.done).for_each(|(search, sums)| search.step(sums));
        }
    }
    Ok(weights)
}
