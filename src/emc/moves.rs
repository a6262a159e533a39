//! Split and merge: one round of growing extra classes and pruning back.
//!
//! Each extra class is born from the frames that fit an old one worst, and all compete for a few
//! trial iterations. They are then pruned back, and if no new class outlives an old one, the round
//! is thrown away.

use super::classes::{self, Origin};
use super::context::{Context, Mixture, Shots, scramble};
use super::misfit::misfits;
use super::pruning::Pruning;
use super::state::State;
use crate::backend::{Backend, Shot, Wanted};
use crate::data::memory;
use crate::error::Result;

const TRIAL_ITERATIONS: usize = 4;
/// The share of a class's frames that its child starts from. Rounds take them in turn, since the
/// hidden kind may be half of the class or a sliver of it.
const CHILD_SHARES: [f64; 4] = [0.25, 0.06, 0.5, 0.12];
/// A trial uses this share of the frames, but at least so many frames and photons for each class.
const TRIAL_SHARE: f64 = 0.25;
const TRIAL_FRAMES: f64 = 200.0;
const TRIAL_PHOTONS: f64 = 3e5;

/// The classes after a round that moved some, and how many.
pub fn round(
    context: &Context,
    backend: &mut dyn Backend,
    state: &State,
    old: &Mixture,
    shots: &Shots,
) -> Result<Option<(Mixture, usize)>> {
    let (backgrounds, values, profiled) =
        (&state.model.backgrounds, &state.values, context.settings.fit_fluence);
    let shots = subsample(context, state, old.n_classes(), shots)?;
    let states = memory::collect(
        shots.list.iter().map(|shot| values.frames[shot.frame].state.unwrap_or(0)),
    )?;
    let misfits = misfits(&context.scene(old, backgrounds, values, &shots, profiled), &states)?;
    let classes = memory::collect(states.iter().map(|state| state % old.n_classes() as u32))?;
    let (classes, own) = context.cluster.gather_as(&classes, Some(|class| class as u32))?;
    let (misfits, _) = context.cluster.gather(&misfits)?;
    let children =
        choose_children(old.n_classes(), &classes, &misfits, state.search.rounds as usize)?;
    if children.is_empty() {
        return Ok(None);
    }

    let parents: Vec<usize> = children.iter().map(|child| child.parent).collect();
    let mut trial = {
        let copies = Mixture::new(
            context,
            old.images.select(&parents)?,
            vec![1.0; parents.len()],
            vec![true; parents.len()],
        )?;
        let mut members = Vec::new();
        for (index, child) in children.iter().enumerate() {
            memory::reserve(&mut members, child.members.len())?;
            let member = |shot: usize| {
                (
                    shots.list[shot],
                    (states[shot] as usize / old.n_classes() * parents.len() + index) as u32,
                )
            };
            let own_members = child.members.iter().filter(|shot| own.contains(shot));
            members.extend(own_members.map(|shot| member(shot - own.start)));
        }
        let (members, states) = Shots::with_states(context, members)?;
        let scene = context.scene(&copies, backgrounds, values, &members, profiled);
        let mut images = old.images.duplicate()?;
        images.append(
            &classes::estimate(
                context,
                &copies,
                &mut backend.merge(&scene, &states)?,
                Origin::Seeds,
                0.75,
            )?
            .images,
        )?;
        let n_classes = images.n_rows();
        Mixture::new(
            context,
            images,
            vec![1.0; n_classes],
            [old.turns.clone(), copies.turns].concat(),
        )?
    };

    let mut left = TRIAL_ITERATIONS;
    loop {
        let scene = context.scene(&trial, backgrounds, values, &shots, profiled);
        let mut outcome = backend.pass(&scene, Wanted { class_sums: true, ..Wanted::default() })?;
        let mut estimate =
            classes::estimate(context, &trial, &mut outcome.halves, Origin::Posterior, 1.0)?;
        for class in (0..old.n_classes()).filter(|&class| state.model.frozen[class]) {
            estimate.images[class].copy_from_slice(&old.images[class]);
        }
        left -= 1;
        if left == 0 {
            return Pruning::new(
                context,
                &state.model.frozen,
                &parents,
                trial.turns,
                estimate,
                &outcome.fits,
            )?
            .finish(context);
        }
        trial = Mixture::new(context, estimate.images, trial.weights, trial.turns)?;
    }
}

fn subsample(context: &Context, state: &State, n_classes: usize, shots: &Shots) -> Result<Shots> {
    let [n_shots, photons] = shots.count_and_sum(context, |shot| shot.photons)?;
    let share = n_classes as f64 * (TRIAL_FRAMES / n_shots).max(TRIAL_PHOTONS / photons);
    let seed = scramble(context.settings.seed, state.search.rounds as usize);
    let drawn =
        |shot: &Shot| context.draw(seed, shot) as f64 <= share.max(TRIAL_SHARE) * u64::MAX as f64;
    Shots::new(
        context,
        shots
            .list
            .iter()
            .copied()
            .filter(|shot| drawn(shot) && state.values.frames[shot.frame].state.is_some()),
    )
}

struct Child {
    parent: usize,
    /// Among the shots of all ranks.
    members: Vec<usize>,
}

/// Gives children to the classes whose frames fit worst.
fn choose_children(
    n_classes: usize,
    classes: &[u32],
    misfits: &[f64],
    round: usize,
) -> Result<Vec<Child>> {
    let class_of = |shot: usize| classes[shot] as usize;
    let mut order = memory::collect(0..classes.len())?;
    order.sort_unstable_by(|&a, &b| {
        class_of(a).cmp(&class_of(b)).then(misfits[b].total_cmp(&misfits[a])).then(a.cmp(&b))
    });
    let mut parents: Vec<&[usize]> = order
        .chunk_by(|&a, &b| class_of(a) == class_of(b))
        .filter(|members| members.len() >= 4)
        .collect();
    let strain =
        |members: &[usize]| members.iter().map(|&shot| misfits[shot].max(0.0)).sum::<f64>();
    parents.sort_by(|a, b| strain(b).total_cmp(&strain(a)));
    let n_children =
        n_classes.clamp(6, 16).max(n_classes / 2).min(CHILD_SHARES.len() * parents.len());
    let child = |index: usize| {
        let members = parents[index % parents.len()];
        let share = CHILD_SHARES[(round + index / parents.len()) % CHILD_SHARES.len()];
        Ok(Child {
            parent: class_of(members[0]),
            members: memory::copy(&members[..((share * members.len() as f64) as usize).max(2)])?,
        })
    };
    (0..n_children).map(child).collect()
}
