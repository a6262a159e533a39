//! Split and merge: one round of growing extra classes and pruning back.
//!
//! Each extra class is born from the frames that fit an old one worst, and all compete for a few
//! trial iterations. They are then pruned back, and if no new class outlives an old one, the round
//! is thrown away. Otherwise the new classes settle, the old ones do too, and fresh frames judge
//! between them. A round is kept only if it pays on those frames.
//!
//! Where the number of classes is free, the pruning keeps all that are worth their place.

use super::classes;
use super::context::Context;
use super::misfit::misfits;
use super::passes::{self, Expectation};
use super::progress::Progress;
use super::pruning::{Moved, Outcome, Pruning};
use super::search::{Search, class_weights, update_classes};
use super::shots::Shots;
use super::suspects::Suspects;
use crate::backend::{Backend, Mixture, Purpose, Shot};
use crate::data::geometry::ratio;
use crate::data::{Pose, Stack, memory};
use crate::error::Result;

const TRIAL_STEPS: usize = 4;
/// A round costs about as much as scoring its sample so many times.
const ROUND_PASSES: f64 = 10.0;
/// The share of a class's frames that its child starts from. Rounds take them in turn, since the
/// hidden kind may be half of the class or a sliver of it.
const CHILD_SHARES: [f64; 4] = [0.25, 0.06, 0.5, 0.12];
/// With fewer frames than these, a class cannot be split, and a child is only one frame's noise.
const PARENT_FRAMES: usize = 4;
const CHILD_FRAMES: usize = 2;
/// A round has a child for each class, within these bounds: a few classes may each hide several
/// kinds, and many make the trial dear. Beyond twice the greater, every second class gets one.
const CHILDREN: (usize, usize) = (6, 16);
/// More would make a round of a thousand classes cost over ten ordinary steps.
const MOST_CHILDREN: usize = 128;
/// The prior's strength for a child's first image, which must keep some detail to win frames by.
const CHILD_PRIOR: f64 = 0.75;
/// A round must gain this many times the spread of its frames' gains, which one alone never does.
const SIGNIFICANT: f64 = 2.0;
/// One that gains less for each signal photon is kept, but is no reason for more.
const SLIGHT_GAIN: f64 = 5e-4;

pub struct Round {
    /// The new classes, if they are kept.
    pub moved: Option<Moved>,
    pub is_worth_more: bool,
    /// About how many times over it has scored all frames.
    pub passes: f64,
}

fn step(
    context: &Context,
    backend: &mut dyn Backend,
    mixture: &Mixture,
    shots: &Shots,
) -> Result<Outcome> {
    let model = passes::model(context, mixture, shots, context.engine, Purpose::CLASS_SUMS)?;
    let Expectation { fits, gathered, .. } = passes::expect(context, backend, &model, shots)?;
    let (frames, frozen) = (gathered.frames.clone(), &shots.solution.frozen);
    Ok(Outcome {
        estimate: update_classes(context, &model, gathered, frozen, 0.0, 1.0)?,
        frames,
        fits,
    })
}

impl Outcome {
    fn mixture(self, context: &Context) -> Result<Mixture> {
        let rotates = context.rotates(self.frames.len());
        context.mixture(self.estimate.images.into(), class_weights(&self.frames), rotates)
    }
}

/// What a frame counts for in the choice of moves. By its weight, frames that fit nothing would be
/// left to crowd the classes of others. By its photons alone, they would take most classes.
fn say(shot: &Shot) -> f64 {
    f64::from(shot.hit * shot.weight).sqrt()
}

/// The shots of the sample with this number.
fn draw<'a>(
    context: &Context<'a>,
    search: &'a Search,
    suspects: &Suspects,
    progress: &Progress,
    number: usize,
) -> Result<Shots<'a>> {
    let sample = suspects.sample.renumbered(context, number);
    let is_chosen =
        |frame| search.may_be_hit(frame) && (sample.has(context, frame) || suspects.has(frame));
    let misfit =
        |frame| suspects.misfit(&search.solution.values.frames[frame], context.photons[frame]);
    search.shots(context, progress, is_chosen, misfit)
}

/// Merges the classes that are one kind. No frames judge this, since they would favour two copies
/// that lie half a rotation apart.
pub fn thin(
    context: &Context,
    backend: &mut dyn Backend,
    search: &Search,
    suspects: &Suspects,
    progress: &Progress,
) -> Result<Option<Moved>> {
    let shots = draw(context, search, suspects, progress, 2 * progress.rounds as usize + 1)?;
    let outcome = step(context, backend, &search.mixture, &shots)?;
    let Mixture { images, rotates, .. } = &search.mixture;
    price(context, &shots, suspects, &[], rotates, outcome, progress)?.finish(context, images)
}

pub fn round(
    context: &Context,
    backend: &mut dyn Backend,
    search: &Search,
    suspects: &Suspects,
    progress: &Progress,
) -> Result<Round> {
    let (old, number) = (&search.mixture, progress.rounds as usize);
    let draw = |number| draw(context, search, suspects, progress, number);
    let mut round =
        Round { moved: None, is_worth_more: false, passes: ROUND_PASSES * suspects.sample.share };
    let shots = draw(2 * number + 1)?;
    let control = step(context, backend, old, &shots)?;
    let Some(moved) = propose(context, backend, old, &shots, &control, suspects, progress)? else {
        return Ok(round);
    };

    let control = control.mixture(context)?;
    let judges = draw(2 * number + 2)?;
    let mut settle = |mixture: &Mixture| {
        let settled = step(context, backend, mixture, &shots)?.mixture(context)?;
        let model = passes::model(context, &settled, &judges, context.engine, Purpose::SCORES)?;
        let fits = passes::expect(context, backend, &model, &judges)?.fits;
        drop(model);
        Ok((settled, fits))
    };
    let ((_, before), (mixture, after)) = (settle(&control)?, settle(&moved.mixture)?);
    let terms = judges.list.iter().zip(before.iter().zip(&after)).map(|(shot, (before, after))| {
        let standing = suspects.standing(shot.frame);
        let [hit, weight] = [shot.hit.into(), say(shot)].map(|say| say * standing);
        let gain = after.log_likelihood - before.log_likelihood;
        [hit * gain, weight * gain, (weight * gain).powi(2), weight * shot.signal]
    });
    let [plain_gain, gain, squares, signal] = context.sum(terms)?;
    let doubt = SIGNIFICANT * squares.sqrt();
    // Fewer classes need only be no worse.
    let is_leaner = mixture.space.n_classes < old.space.n_classes && gain > -doubt;
    if is_leaner || (plain_gain > 0.0 && gain > doubt) {
        round = Round {
            moved: Some(Moved { mixture, ..moved }),
            is_worth_more: gain > doubt.max(SLIGHT_GAIN * signal),
            ..round
        };
    }
    Ok(round)
}

/// The classes after a trial, if it moved some. `control` is a step from the old ones.
fn propose(
    context: &Context,
    backend: &mut dyn Backend,
    old: &Mixture,
    shots: &Shots,
    control: &Outcome,
    suspects: &Suspects,
    progress: &Progress,
) -> Result<Option<Moved>> {
    let (n_classes, number) = (old.space.n_classes, progress.rounds as usize);
    let (misfits, own) = context.gather(&misfits(context, old, shots, &control.fits)?)?;
    let (classes, _) = context
        .gather(&memory::collect(control.fits.iter().map(|fit| fit.pose.class() as f64))?)?;
    let children = choose_children(n_classes, &classes, &misfits, number)?;
    if children.is_empty() {
        return Ok(None);
    }
    let parents: Vec<usize> = children.iter().map(|child| child.parent).collect();
    let mut members = Vec::new();
    for (index, child) in children.iter().enumerate() {
        let own_members = child.members.iter().filter(|shot| own.contains(shot));
        for shot in own_members.map(|shot| shot - own.start) {
            let pose = Pose::new(index, control.fits[shot].pose.rotation());
            memory::push(&mut members, (shots.list[shot], pose))?;
        }
    }
    // Each child's image comes from its members, at the angles that they had in its parent.
    let mut images = old.images.duplicate()?;
    {
        let (copies, n) = (old.images.select(parents.iter().copied())?, parents.len());
        let copies = context.mixture(copies.into(), vec![1.0; n], vec![true; n])?;
        let born = classes::from_members(context, backend, &copies, shots, members, CHILD_PRIOR)?;
        images.append(&born)?;
    }

    let rotates = [old.rotates.clone(), vec![true; parents.len()]].concat();
    let mut advance = |images: Stack| {
        let trial = context.mixture(images.into(), vec![1.0; rotates.len()], rotates.clone())?;
        step(context, backend, &trial, shots)
    };
    let mut trial = advance(images)?;
    for _ in 1..TRIAL_STEPS {
        trial = advance(trial.estimate.images)?;
    }
    price(context, shots, suspects, &parents, &rotates, trial, progress)?
        .finish(context, &control.estimate.images)
}

/// Prices the merges of a trial, which has the old classes and then a child for each of `parents`.
fn price(
    context: &Context,
    shots: &Shots,
    suspects: &Suspects,
    parents: &[usize],
    rotates: &[bool],
    mut trial: Outcome,
    progress: &Progress,
) -> Result<Pruning> {
    // Classes are priced by all the frames that theirs stand for.
    let terms = shots.list.iter().zip(&trial.fits).map(|(shot, fit)| {
        let says = [say(shot) * suspects.standing(shot.frame), shot.weight.into()];
        (fit.pose.class(), says.map(|say| say * shot.signal))
    });
    let standing = context.sum_by_class(rotates.len(), terms)?;
    for (photons, [all, own]) in trial.estimate.photons.iter_mut().zip(standing) {
        *photons *= if own > 0.0 { all / own } else { 1.0 };
    }
    let signals =
        progress.counts_classes.then(|| telling_photons(context, shots, &trial)).transpose()?;
    Pruning::new(context, &shots.solution.frozen, parents, rotates, trial, signals.as_deref())
}

/// The signal of each class's mean frame, as the photons that would tell as much without background.
fn telling_photons(context: &Context, shots: &Shots, trial: &Outcome) -> Result<Vec<f64>> {
    let terms = shots.list.iter().zip(&trial.fits).map(|(shot, fit)| {
        let (hit, photons) = (shot.hit.into(), shot.signal * (shot.signal / shot.photons).min(1.0));
        (fit.pose.class(), [hit * photons, hit])
    });
    let sums = context.sum_by_class(trial.frames.len(), terms)?;
    Ok(sums.iter().map(|&[photons, hits]| ratio(photons, hits)).collect())
}

struct Child {
    parent: usize,
    /// Among the shots of all ranks.
    members: Vec<usize>,
}

/// The most that a round adds to so many classes.
pub fn n_children(n_classes: usize) -> usize {
    n_classes.clamp(CHILDREN.0, CHILDREN.1).max(n_classes / 2).min(MOST_CHILDREN)
}

/// Gives children to the classes whose frames fit worst.
fn choose_children(
    n_classes: usize,
    classes: &[f64],
    misfits: &[f64],
    round: usize,
) -> Result<Vec<Child>> {
    let class_of = |shot: usize| classes[shot] as usize;
    let mut order = memory::collect(0..classes.len())?;
    order.sort_unstable_by(|&a, &b| {
        class_of(a).cmp(&class_of(b)).then(misfits[b].total_cmp(&misfits[a])).then(a.cmp(&b))
    });
    let strain =
        |members: &[usize]| members.iter().map(|&shot| misfits[shot].max(0.0)).sum::<f64>();
    let mut parents: Vec<(f64, &[usize])> = order
        .chunk_by(|&a, &b| class_of(a) == class_of(b))
        .filter(|members| members.len() >= PARENT_FRAMES)
        .map(|members| (strain(members), members))
        .collect();
    parents.sort_by(|a, b| b.0.total_cmp(&a.0));
    let child = |index: usize| {
        let (_, members) = parents[index % parents.len()];
        let share = CHILD_SHARES[(round + index / parents.len()) % CHILD_SHARES.len()];
        let count = ((share * members.len() as f64) as usize).max(CHILD_FRAMES);
        Ok(Child { parent: class_of(members[0]), members: memory::copy(&members[..count])? })
    };
    (0..n_children(n_classes).min(CHILD_SHARES.len() * parents.len())).map(child).collect()
}
