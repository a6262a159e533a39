//! Split and merge: one round of growing extra classes and pruning back.
//!
//! Each extra class is born from the frames that fit an old one worst, and all compete for a few
//! trial iterations. They are then pruned back, and if no new class outlives an old one, the round
//! is thrown away.

use super::classes::{self, restrain};
use super::context::Context;
use super::misfit::misfits;
use super::passes::{self, CLASS_SUMS};
use super::prior::NoiseSource;
use super::pruning::Pruning;
use super::random::scramble;
use super::shots::Shots;
use crate::backend::{Backend, Mixture, Shot};
use crate::data::{Pose, memory};
use crate::error::Result;

const TRIAL_ITERATIONS: usize = 4;
/// The share of a class's frames that its child starts from. Rounds take them in turn, since the
/// hidden kind may be half of the class or a sliver of it.
const CHILD_SHARES: [f64; 4] = [0.25, 0.06, 0.5, 0.12];
/// With fewer frames than these, a class cannot be split, and a child is only one frame's noise.
const PARENT_FRAMES: usize = 4;
const CHILD_FRAMES: usize = 2;
/// A round has a child for each class, within these bounds: a few classes may each hide several
/// kinds, and many make the trial dear. Beyond twice the greater, every second class gets one.
const CHILDREN: (usize, usize) = (6, 16);
/// The prior's strength for a child's first image, which must keep some detail to win frames by.
const CHILD_PRIOR: f64 = 0.75;
/// A trial uses this share of the frames, but at least so many frames and photons for each class.
const TRIAL_SHARE: f64 = 0.25;
const TRIAL_FRAMES: f64 = 200.0;
const TRIAL_PHOTONS: f64 = 3e5;

/// The classes after the round of this number, if it moved some, and how many.
pub fn round(
    context: &Context,
    backend: &mut dyn Backend,
    old: &Mixture,
    shots: &Shots,
    number: u32,
) -> Result<Option<(Mixture, usize)>> {
    let (frozen, n_classes) = (&shots.solution.frozen, old.space.n_classes);
    let (shots, poses) = sample(context, n_classes, shots, number)?;
    let (misfits, own) = context.gather(&misfits(context, old, &shots, &poses)?)?;
    let (classes, _) =
        context.gather(&memory::collect(poses.iter().map(|pose| pose.class() as f64))?)?;
    let children = choose_children(n_classes, &classes, &misfits, number as usize)?;
    if children.is_empty() {
        return Ok(None);
    }
    let parents: Vec<usize> = children.iter().map(|child| child.parent).collect();
    let mut members = Vec::new();
    for (index, child) in children.iter().enumerate() {
        let own_members = child.members.iter().filter(|shot| own.contains(shot));
        for shot in own_members.map(|shot| shot - own.start) {
            let pose = Pose::new(index, poses[shot].rotation());
            memory::push(&mut members, (shots.list[shot], pose))?;
        }
    }
    // Each child's image comes from its members, at the angles that they had in its parent.
    let mut images = old.images.duplicate()?;
    {
        let (copies, n) = (old.images.select(parents.iter().copied())?, parents.len());
        let copies = context.mixture(copies.into(), vec![1.0; n], vec![true; n])?;
        let born = classes::from_members(context, backend, &copies, &shots, members, CHILD_PRIOR)?;
        images.append(&born)?;
    }

    let rotates = [old.rotates.clone(), vec![true; parents.len()]].concat();
    for left in (0..TRIAL_ITERATIONS).rev() {
        let trial = context.mixture(images.into(), vec![1.0; rotates.len()], rotates.clone())?;
        let model = passes::model(context, &trial, &shots, context.engine, CLASS_SUMS)?;
        let found = passes::expect(context, backend, &model, &shots)?;
        let finish = |class: usize, image: &mut [f64]| {
            restrain(0.0, frozen.get(class) == Some(&true), &trial.images[class], image);
        };
        let estimate =
            classes::estimate(context, &model, found.halves, NoiseSource::HalfSets, 1.0, finish)?;
        if left == 0 {
            let (frames, fits) = (&found.class_frames, &found.fits);
            let pruning = Pruning::new(context, frozen, &parents, &rotates, estimate, frames, fits);
            return pruning?.finish(context);
        }
        images = estimate.images;
    }
    Ok(None)
}

/// The shots of a trial, with the poses that they had in the last iteration.
fn sample<'a>(
    context: &Context,
    n_classes: usize,
    shots: &Shots<'a>,
    number: u32,
) -> Result<(Shots<'a>, Vec<Pose>)> {
    let [n_shots, photons] = context.sum(shots.list.iter().map(|shot| [1.0, shot.photons]))?;
    let share =
        (n_classes as f64 * (TRIAL_FRAMES / n_shots).max(TRIAL_PHOTONS / photons)).max(TRIAL_SHARE);
    let seed = scramble(context.options.seed as u64, number as usize);
    let is_drawn = |shot: &&Shot| context.draw(seed, shot.frame) as f64 <= share * u64::MAX as f64;
    let drawn = shots.list.iter().filter(is_drawn);
    let posed =
        drawn.filter_map(|&shot| Some((shot, shots.solution.values.frames[shot.frame].pose?)));
    shots.posed(context, memory::gather(posed)?)
}

struct Child {
    parent: usize,
    /// Among the shots of all ranks.
    members: Vec<usize>,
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
    let n_children = n_classes.clamp(CHILDREN.0, CHILDREN.1).max(n_classes / 2);
    let child = |index: usize| {
        let (_, members) = parents[index % parents.len()];
        let share = CHILD_SHARES[(round + index / parents.len()) % CHILD_SHARES.len()];
        let count = ((share * members.len() as f64) as usize).max(CHILD_FRAMES);
        Ok(Child { parent: class_of(members[0]), members: memory::copy(&members[..count])? })
    };
    (0..n_children.min(CHILD_SHARES.len() * parents.len())).map(child).collect()
}
