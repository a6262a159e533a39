//! Split and merge: one round of growing extra classes and pruning back.
//!
//! Each extra class is born from the frames that fit an old one worst, and all compete for a few
//! trial iterations. The closest pairs are then merged until the number is right again. A merge is
//! priced by the log-likelihood that it loses at the best angle, beyond what noise explains, so a
//! split earns nothing by fitting noise or by sitting between two rotations. If no new class
//! outlives an old one, the round is thrown away.

use super::classes::{self, Estimate, Origin, add_turned};
use super::context::{Context, Mixture, Shots, scramble};
use super::likeness::Likeness;
use super::misfit::misfits;
use super::state::State;
use crate::backend::{Backend, Fit, Shot, Wanted};
use crate::data::{Stack, memory};
use crate::error::Result;

const TRIAL_ITERATIONS: usize = 4;
/// The share of a class's frames that its child starts from. Rounds take them in turn, since the
/// hidden kind may be half of the class or a sliver of it.
const CHILD_SHARES: [f64; 4] = [0.25, 0.06, 0.5, 0.12];
/// A trial uses this share of the frames, but at least so many frames and photons for each class.
const TRIAL_SHARE: f64 = 0.25;
const TRIAL_FRAMES: f64 = 200.0;
const TRIAL_PHOTONS: f64 = 3e5;
/// To displace an old class, a new one must be worth this many times as much and this much more.
const ADVANTAGE: (f64, f64) = (1.3, 50.0);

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
    let children =
        choose_children(old.n_classes(), &states, &misfits, state.search.rounds as usize)?;
    if children.is_empty() {
        return Ok(None);
    }

    let mut trial = {
        let parents: Vec<usize> = children.iter().map(|child| child.parent).collect();
        let copies = Mixture::new(
            context,
            old.images.select(&parents)?,
            vec![1.0; parents.len()],
            vec![true; parents.len()],
        )?;
        let mut members = Vec::new();
        for (index, child) in children.iter().enumerate() {
            memory::reserve(&mut members, child.members.len())?;
            let member = |&shot: &usize| {
                (
                    shots.list[shot],
                    (states[shot] as usize / old.n_classes() * parents.len() + index) as u32,
                )
            };
            members.extend(child.members.iter().map(member));
        }
        let (members, states) = Shots::with_states(members)?;
        let scene = context.scene(&copies, backgrounds, values, &members, profiled);
        let mut images = old.images.duplicate()?;
        images.append(
            &classes::estimate(
                &scene,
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
            classes::estimate(&scene, &trial, &mut outcome.halves, Origin::Posterior, 1.0)?;
        for class in (0..old.n_classes()).filter(|&class| state.model.frozen[class]) {
            estimate.images[class].copy_from_slice(&old.images[class]);
        }
        left -= 1;
        if left == 0 {
            return Pruning::new(
                context,
                &state.model.frozen,
                trial.turns,
                estimate,
                &outcome.fits,
            )
            .finish(context);
        }
        trial = Mixture::new(context, estimate.images, trial.weights, trial.turns)?;
    }
}

fn subsample(context: &Context, state: &State, n_classes: usize, shots: &Shots) -> Result<Shots> {
    let photons: f64 = shots.list.iter().map(|shot| shot.photons).sum();
    let share =
        n_classes as f64 * (TRIAL_FRAMES / shots.list.len() as f64).max(TRIAL_PHOTONS / photons);
    let seed = scramble(context.settings.seed, state.search.rounds as usize);
    let drawn =
        |shot: &Shot| scramble(seed, shot.frame) as f64 <= share.max(TRIAL_SHARE) * u64::MAX as f64;
    Shots::new(
        shots
            .list
            .iter()
            .copied()
            .filter(|shot| drawn(shot) && state.values.frames[shot.frame].state.is_some()),
    )
}

struct Child {
    parent: usize,
    members: Vec<usize>,
}

/// Gives children to the classes whose frames fit worst.
fn choose_children(
    n_classes: usize,
    states: &[u32],
    misfits: &[f64],
    round: usize,
) -> Result<Vec<Child>> {
    let class_of = |shot: usize| states[shot] as usize % n_classes;
    let mut order = memory::collect(0..states.len())?;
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

/// A class of the trial.
struct Candidate {
    alive: bool,
    /// The place in the model that it holds; none for a new class.
    slot: Option<usize>,
    frozen: bool,
    turns: bool,
    photons: f64,
    frames: f64,
    /// Its commonest angle, and what it would lose if all its frames had to take that one.
    angle: f64,
    cost_to_fix: f64,
}

struct Pruning {
    candidates: Vec<Candidate>,
    distances: Vec<Vec<f64>>,
    images: Stack,
    n_classes: usize,
}

impl Pruning {
    fn new(
        context: &Context,
        frozen: &[bool],
        turns: Vec<bool>,
        estimate: Estimate,
        fits: &[Fit],
    ) -> Self {
        let (geometry, n_classes) = (context.geometry, frozen.len());
        let likeness = Likeness::new(geometry, &estimate.images);
        let mut rotations = vec![Vec::new(); turns.len()];
        fits.iter().for_each(|fit| {
            rotations[fit.state as usize % turns.len()].push(fit.state as usize / turns.len())
        });
        let candidate = |(class, mut rotations): (usize, Vec<usize>)| {
            rotations.sort_unstable();
            let angle = geometry.angle(
                rotations
                    .chunk_by(|a, b| a == b)
                    .max_by_key(|run| run.len())
                    .map_or(0, |run| run[0]),
            );
            let offsets: Vec<f64> =
                rotations.iter().map(|&rotation| geometry.angle(rotation) - angle).collect();
            Candidate {
                alive: true,
                slot: (class < n_classes).then_some(class),
                frozen: class < n_classes && frozen[class],
                turns: turns[class],
                photons: estimate.photons[class],
                frames: estimate.frames[class],
                angle,
                cost_to_fix: estimate.photons[class]
                    * likeness.distance_when_turned(class, &offsets),
            }
        };
        let candidates = rotations.into_iter().enumerate().map(candidate).collect();
        Self {
            candidates,
            distances: likeness.excess_distances(&estimate.noise),
            images: estimate.images,
            n_classes,
        }
    }

    fn alive(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.candidates.len()).filter(|&class| self.candidates[class].alive)
    }

    /// The rotating class that could best take over from one that does not rotate.
    fn easiest_to_fix(&self) -> Option<usize> {
        let free = self
            .alive()
            .filter(|&class| self.candidates[class].turns && !self.candidates[class].frozen);
        free.min_by(|&a, &b| {
            self.candidates[a].cost_to_fix.total_cmp(&self.candidates[b].cost_to_fix)
        })
    }

    /// The log-likelihood lost when `gone` hands its frames to `kept`, if it may.
    fn merge_cost(&self, gone: usize, kept: usize, cost_to_fix: f64) -> Option<f64> {
        let (a, b) = (&self.candidates[gone], &self.candidates[kept]);
        if gone == kept || a.frozen || (a.photons > b.photons && !b.frozen && a.turns == b.turns) {
            return None;
        }
        let photons = a.photons * b.photons / (a.photons + b.photons).max(f64::MIN_POSITIVE);
        let mut cost = 2.0 * photons * self.distances[gone][kept].max(0.0);
        match (a.turns, b.turns) {
            (true, false) => cost += a.cost_to_fix,
            (false, _) => cost += cost_to_fix,
            _ => {}
        }
        Some(if a.slot.is_some() && b.slot.is_some() {
            ADVANTAGE.0 * cost + ADVANTAGE.1
        } else {
            cost
        })
    }

    fn merge_cheapest(&mut self) -> Option<()> {
        let stand_in = self.easiest_to_fix();
        let cost_to_fix =
            stand_in.map_or(f64::INFINITY, |class| self.candidates[class].cost_to_fix);
        let pairs = self.alive().flat_map(|gone| self.alive().map(move |kept| (gone, kept)));
        let priced = pairs.filter_map(|(gone, kept)| {
            Some((self.merge_cost(gone, kept, cost_to_fix)?, gone, kept))
        });
        let (_, gone, kept) = priced.min_by(|a, b| a.0.total_cmp(&b.0))?;
        self.candidates[gone].alive = false;
        self.candidates[kept].photons += self.candidates[gone].photons;
        self.candidates[kept].frames += self.candidates[gone].frames;
        let slot = self.candidates[gone].slot.take();
        if self.candidates[gone].turns {
            self.candidates[kept].slot = self.candidates[kept].slot.or(slot);
        } else {
            let stand_in = &mut self.candidates[stand_in?];
            (stand_in.turns, stand_in.slot) = (false, slot);
        }
        Some(())
    }

    fn finish(mut self, context: &Context) -> Result<Option<(Mixture, usize)>> {
        for _ in self.n_classes..self.candidates.len() {
            if self.merge_cheapest().is_none() {
                return Ok(None);
            }
        }
        let holder =
            |slot: usize| self.alive().find(|&class| self.candidates[class].slot == Some(slot));
        let mut newcomers = self.alive().filter(|&class| self.candidates[class].slot.is_none());
        let turns = context.turns(self.n_classes);
        let moved = (0..self.n_classes)
            .filter(|&slot| holder(slot).is_none_or(|class| !turns[slot] && class != slot))
            .count();
        if moved == 0 {
            return Ok(None);
        }
        let chosen: Vec<usize> = (0..self.n_classes)
            .filter_map(|slot| holder(slot).or_else(|| newcomers.next()))
            .collect();
        let mut images = self.images.select(&chosen)?;
        for (slot, &class) in
            chosen.iter().enumerate().filter(|&(slot, &class)| !turns[slot] && class != slot)
        {
            images[slot].fill(0.0);
            add_turned(
                context.geometry.grid,
                &self.images[class],
                self.candidates[class].angle,
                1.0,
                &mut images[slot],
            );
        }
        let weights = chosen.iter().map(|&class| self.candidates[class].frames.max(1.0)).collect();
        Ok(Some((Mixture::new(context, images, weights, turns)?, moved)))
    }
}
