//! Merging the closest classes of a trial until their number is right again.
//!
//! A merge is priced by the log-likelihood that it loses at the best angle, beyond what noise
//! explains, so a split earns nothing by fitting noise or by sitting between two rotations.

use super::classes::{Estimate, add_turned};
use super::context::Context;
use super::likeness::Likeness;
use crate::backend::{Fit, Mixture};
use crate::data::Stack;
use crate::error::Result;

/// To displace an old class, a new one must be worth this many times as much and this much more.
const ADVANTAGE: (f64, f64) = (1.3, 50.0);

/// A class of the trial.
struct Candidate {
    alive: bool,
    /// The place in the model that it holds; none for a new class.
    slot: Option<usize>,
    parent: Option<usize>,
    frozen: bool,
    rotates: bool,
    photons: f64,
    frames: f64,
    /// Its commonest angle, and what it would lose if all its frames had to take that one.
    angle: f64,
    cost_to_fix: f64,
}

pub struct Pruning {
    candidates: Vec<Candidate>,
    distances: Stack,
    images: Stack,
    n_classes: usize,
}

impl Pruning {
    /// The trial has the old classes, and then a child for each of `parents`.
    pub fn new(
        context: &Context,
        frozen: &[bool],
        parents: &[usize],
        rotates: &[bool],
        estimate: Estimate,
        frames: &[f64],
        fits: &[Fit],
    ) -> Result<Self> {
        let (geometry, n_classes) = (context.geometry, frozen.len());
        let likeness = Likeness::new(context, &estimate.images)?;
        let mut members = Stack::<f64>::zeros(rotates.len(), geometry.n_rotations())?;
        fits.iter().for_each(|fit| members[fit.pose.class()][fit.pose.rotation()] += 1.0);
        context.add_up(members.values_mut())?;
        let commonest_angle = |class: usize| {
            let taken = members[class].iter().enumerate().filter(|(_, count)| **count > 0.0);
            geometry.angle(taken.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |best| best.0))
        };
        let (_, blurs) = context.map_classes(rotates.len(), 0, |class, _| {
            let angle = commonest_angle(class);
            let offsets = (0..).map(|rotation| geometry.angle(rotation) - angle);
            Ok([likeness.distance_when_turned(class, offsets.zip(members[class].iter().copied()))])
        })?;
        let candidate = |class: usize| Candidate {
            alive: true,
            slot: (class < n_classes).then_some(class),
            parent: class.checked_sub(n_classes).map(|child| parents[child]),
            frozen: class < n_classes && frozen[class],
            rotates: rotates[class],
            photons: estimate.photons[class],
            frames: frames[class],
            angle: commonest_angle(class),
            cost_to_fix: estimate.photons[class] * blurs[class][0],
        };
        Ok(Self {
            candidates: (0..rotates.len()).map(candidate).collect(),
            distances: likeness.excess_distances(context, &estimate.noise)?,
            images: estimate.images,
            n_classes,
        })
    }

    fn alive(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.candidates.len()).filter(|&class| self.candidates[class].alive)
    }

    /// The rotating class that could best take over from one that does not rotate.
    fn easiest_to_fix(&self) -> Option<usize> {
        let all = &self.candidates;
        let free = self.alive().filter(|&class| all[class].rotates && !all[class].frozen);
        free.min_by(|&a, &b| all[a].cost_to_fix.total_cmp(&all[b].cost_to_fix))
    }

    /// A child that takes over its own parent's frames takes its place, and that is no move.
    fn is_heir(&self, gone: usize, kept: usize) -> bool {
        let heir = &self.candidates[kept];
        heir.slot.is_none() && heir.parent.is_some() && heir.parent == self.candidates[gone].slot
    }

    /// The log-likelihood lost when `gone` hands its frames to `kept`, if it may.
    fn merge_cost(&self, gone: usize, kept: usize, cost_to_fix: f64) -> Option<f64> {
        let (a, b) = (&self.candidates[gone], &self.candidates[kept]);
        let outweighs = a.photons > b.photons && !b.frozen && a.rotates == b.rotates;
        if gone == kept || a.frozen || outweighs {
            return None;
        }
        let photons = a.photons * b.photons / (a.photons + b.photons).max(f64::MIN_POSITIVE);
        let mut cost = 2.0 * photons * self.distances[gone][kept].max(0.0);
        match (a.rotates, b.rotates) {
            (true, false) => cost += a.cost_to_fix,
            (false, _) => cost += cost_to_fix,
            _ => {}
        }
        let is_displaced = a.slot.is_some() && !self.is_heir(gone, kept);
        Some(if is_displaced { ADVANTAGE.0 * cost + ADVANTAGE.1 } else { cost })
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
        let slot = self.candidates[gone].slot;
        if !self.candidates[gone].rotates {
            let stand_in = &mut self.candidates[stand_in?];
            (stand_in.rotates, stand_in.slot) = (false, slot);
        } else if self.is_heir(gone, kept) {
            self.candidates[kept].slot = slot;
        }
        Some(())
    }

    /// The classes that are left and how many are new, unless none is.
    pub fn finish(mut self, context: &Context) -> Result<Option<(Mixture, usize)>> {
        for _ in self.n_classes..self.candidates.len() {
            context.monitor.check()?;
            if self.merge_cheapest().is_none() {
                return Ok(None);
            }
        }
        let holder =
            |slot: usize| self.alive().find(|&class| self.candidates[class].slot == Some(slot));
        let mut newcomers = self.alive().filter(|&class| self.candidates[class].slot.is_none());
        let rotates = context.rotates(self.n_classes);
        let is_fixed_anew = |slot: usize, class: usize| !rotates[slot] && class != slot;
        let has_moved = |&slot: &usize| holder(slot).is_none_or(|class| is_fixed_anew(slot, class));
        let moved = (0..self.n_classes).filter(has_moved).count();
        if moved == 0 {
            return Ok(None);
        }
        let choose = |slot| holder(slot).or_else(|| newcomers.next());
        let chosen: Vec<usize> = (0..self.n_classes).filter_map(choose).collect();
        let mut images = self.images.select(chosen.iter().copied())?;
        for (slot, &class) in chosen.iter().enumerate().filter(|&(at, &t)| is_fixed_anew(at, t)) {
            let (image, angle) = (&self.images[class], self.candidates[class].angle);
            images[slot].fill(0.0);
            add_turned(context.geometry.grid, image, angle, 1.0, &mut images[slot]);
        }
        let weights = chosen.iter().map(|&class| self.candidates[class].frames.max(1.0)).collect();
        Ok(Some((context.mixture(images.into(), weights, rotates)?, moved)))
    }
}
