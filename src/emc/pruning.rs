//! Merging the closest classes of a trial until their number is right again.
//!
//! A merge is priced by the log-likelihood that it loses at the best angle, beyond what noise
//! explains, so a split earns nothing by fitting noise or by sitting between two rotations.
//! Where the number is free, the merging ends at a price instead.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::classes::{Estimate, add_turned};
use super::context::Context;
use super::likeness::{Likeness, Pair};
use crate::backend::{Fit, Mixture};
use crate::data::{Stack, memory};
use crate::error::Result;
use crate::options::MAX_STATES;

/// To displace an old class, a new one must be worth this many times as much and this much more.
const ADVANTAGE: (f64, f64) = (1.3, 50.0);
/// A class may merge only with so many of the heavier ones, or with those that chose it. At most a
/// third of a large trial goes, so it is hardly ever left without its best partner.
const PARTNERS: usize = 24;
/// A child has outgrown a round parent if it has so many times the angular detail, and this much more.
const OUTGROWN: (f64, f64) = (4.0, 2e-3);

/// Where the number is free, two classes are one kind unless they differ by this much beyond noise,
/// and by so many nats for a frame. Closer ones would share their frames by chance.
const LEAST_APART: (f64, f64) = (2e-3, 2.0);
/// A class picks the frames that suit its noise, which adds about so much of that noise again.
const SELF_CHOSEN: f64 = 1.0;
/// The prior flattens a class of few photons, and its halves then agree too well. Its noise is at
/// least this over its photons, as for an image of four times so many free values.
const LEAST_NOISE: f64 = 30.0;
/// So many frames make a kind.
const LEAST_FRAMES: f64 = 3.5;

/// What a step on a sample makes of some classes.
pub struct Outcome {
    pub estimate: Estimate,
    pub frames: Vec<f64>,
    pub fits: Vec<Fit>,
}

/// The classes that are left.
pub struct Moved {
    pub mixture: Mixture,
    /// How many have come, gone or been replaced.
    pub count: usize,
    /// For each old class, the one that has its frames.
    pub places: Vec<usize>,
}

/// A class of the trial.
struct Candidate {
    alive: bool,
    /// Once it is not, the class that took its frames.
    taken_by: usize,
    /// The place in the model that it holds; none for a new class.
    slot: Option<usize>,
    parent: Option<usize>,
    frozen: bool,
    rotates: bool,
    photons: f64,
    frames: f64,
    /// Only where the number of classes is free.
    noise: Option<f64>,
    /// Its commonest angle, and what it would lose if all its frames had to take that one.
    angle: f64,
    cost_to_fix: f64,
    /// See [`Likeness::angular_detail`].
    detail: f64,
}

impl Candidate {
    /// Of two classes of a kind, the lighter goes. Where the number is free it is the noisier, since
    /// a class that is all noise is like every other, and would take them all.
    fn may_join(&self, other: &Self) -> bool {
        let outweighs = match self.noise.zip(other.noise) {
            Some((own, theirs)) => own < theirs,
            None => self.photons > other.photons && !other.frozen && self.rotates == other.rotates,
        };
        self.alive && other.alive && !self.frozen && !outweighs
    }
}

/// A way for `gone` to hand its frames to `kept`.
struct Merge {
    gone: usize,
    kept: usize,
    distance: f64,
    /// Its lowest cost in the queue, or infinity.
    queued: f64,
}

pub struct Pruning {
    candidates: Vec<Candidate>,
    /// Ordered by their classes, which settles ties.
    merges: Vec<Merge>,
    /// For each class, the merges that it has a part in.
    merges_of: Vec<Vec<usize>>,
    /// The bits of a cost, which sort as it does, and its merge. A cost that has risen since is
    /// found out when it comes up.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    images: Stack,
    n_classes: usize,
    is_count_free: bool,
}

impl Pruning {
    /// The trial has the old classes, and then a child for each of `parents`. If their number is
    /// free, `signals` has the photons by which a frame of each tells it from the others.
    pub fn new(
        context: &Context,
        frozen: &[bool],
        parents: &[usize],
        rotates: &[bool],
        Outcome { estimate, frames, fits }: Outcome,
        signals: Option<&[f64]>,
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
            let blur =
                likeness.distance_when_turned(class, offsets.zip(members[class].iter().copied()));
            Ok([blur, likeness.angular_detail(&estimate.noise, class)])
        })?;
        let is_kind = |class: usize| signals.is_none() || frames[class] >= LEAST_FRAMES;
        let least_apart = |class: usize| {
            let least = |signal: f64| LEAST_APART.0.max(LEAST_APART.1 / (2.0 * signal.max(1.0)));
            signals.map_or(0.0, |signals| least(signals[class]))
        };
        let candidate = |class: usize| Candidate {
            alive: true,
            taken_by: class,
            slot: (class < n_classes).then_some(class),
            parent: class.checked_sub(n_classes).map(|child| parents[child]),
            frozen: class < n_classes && frozen[class],
            rotates: rotates[class],
            photons: estimate.photons[class],
            frames: frames[class],
            noise: signals.map(|signals| match is_kind(class) {
                _ if frozen.get(class) == Some(&true) => 0.0,
                true => estimate.noise[class]
                    .max(LEAST_NOISE / (frames[class] * signals[class]).max(1.0)),
                // More than any kind's, and than any distance.
                false => 2.0 * LEAST_NOISE,
            }),
            angle: commonest_angle(class),
            cost_to_fix: estimate.photons[class]
                * (blurs[class][0] - 2.0 * least_apart(class)).max(0.0),
            detail: blurs[class][1],
        };
        let candidates: Vec<Candidate> = (0..rotates.len()).map(candidate).collect();
        let rank = |class: usize, other: usize, bound: &dyn Fn() -> f64| {
            let (a, b) = (&candidates[class], &candidates[other]);
            let is_kin = a.parent == Some(other) || b.parent == Some(class);
            a.may_join(b).then(|| if is_kin { f64::MIN } else { bound() })
        };
        let noises = candidates.iter().zip(&estimate.noise);
        let noises = Vec::from_iter(noises.map(|(class, &noise)| class.noise.unwrap_or(noise)));
        let mut pairs = likeness.near_pairs(context, &noises, PARTNERS, rank)?;
        if signals.is_some() {
            for Pair { classes: [a, b], excess } in &mut pairs {
                let gone = if candidates[*a].may_join(&candidates[*b]) { *a } else { *b };
                *excess -= least_apart(gone) + SELF_CHOSEN * (noises[*a] + noises[*b]);
            }
        }
        let pruning = Self::with_pairs(candidates, &pairs, estimate.images, n_classes)?;
        Ok(Self { is_count_free: signals.is_some(), ..pruning })
    }

    fn with_pairs(
        candidates: Vec<Candidate>,
        pairs: &[Pair],
        images: Stack,
        n_classes: usize,
    ) -> Result<Self> {
        let both_ways = |&Pair { classes: [a, b], excess }: &Pair| {
            let (distance, queued) = (excess.max(0.0), f64::INFINITY);
            [(a, b), (b, a)].map(|(gone, kept)| Merge { gone, kept, distance, queued })
        };
        let mut merges = memory::gather(pairs.iter().flat_map(both_ways))?;
        merges.sort_unstable_by_key(|merge| (merge.gone, merge.kept, merge.distance.to_bits()));
        merges.dedup_by_key(|merge| (merge.gone, merge.kept));
        let mut merges_of = vec![Vec::new(); candidates.len()];
        for (index, merge) in merges.iter().enumerate() {
            memory::push(&mut merges_of[merge.gone], index)?;
            memory::push(&mut merges_of[merge.kept], index)?;
        }
        let mut room = Vec::new();
        memory::reserve(&mut room, 2 * merges.len())?;
        let mut pruning = Self {
            candidates,
            merges,
            merges_of,
            queue: room.into(),
            images,
            n_classes,
            is_count_free: false,
        };
        pruning.offer(0..pruning.merges.len());
        Ok(pruning)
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
    /// It is one if the parent was round: that gives its frames no angle, and so may stay round.
    fn is_heir(&self, gone: usize, kept: usize) -> bool {
        let (old, heir) = (&self.candidates[gone], &self.candidates[kept]);
        let is_alike = heir.detail <= OUTGROWN.0 * old.detail + OUTGROWN.1;
        heir.slot.is_none() && heir.parent.is_some() && heir.parent == old.slot && is_alike
    }

    /// What it costs to find a class that will not rotate.
    fn cost_to_fix(&self) -> f64 {
        self.easiest_to_fix().map_or(f64::INFINITY, |class| self.candidates[class].cost_to_fix)
    }

    /// The log-likelihood lost by a merge, if it is allowed.
    fn merge_cost(&self, merge: &Merge, cost_to_fix: f64) -> Option<f64> {
        let Merge { gone, kept, distance, .. } = *merge;
        let (a, b) = (&self.candidates[gone], &self.candidates[kept]);
        if !a.may_join(b) {
            return None;
        }
        let photons = a.photons * b.photons / (a.photons + b.photons).max(f64::MIN_POSITIVE);
        let mut cost = 2.0 * photons * distance;
        match (a.rotates, b.rotates) {
            (true, false) => cost += a.cost_to_fix,
            (false, _) => cost += cost_to_fix,
            _ => {}
        }
        let is_displaced = a.slot.is_some() && !self.is_heir(gone, kept);
        Some(if is_displaced { ADVANTAGE.0 * cost + ADVANTAGE.1 } else { cost })
    }

    /// Queues those of the merges that have become cheaper.
    fn offer(&mut self, merges: impl Iterator<Item = usize>) {
        let cost_to_fix = self.cost_to_fix();
        for index in merges {
            let cost = self.merge_cost(&self.merges[index], cost_to_fix);
            if let Some(cost) = cost.filter(|&cost| cost < self.merges[index].queued) {
                self.enqueue(index, cost);
            }
        }
    }

    fn enqueue(&mut self, index: usize, cost: f64) {
        self.merges[index].queued = cost;
        self.queue.push(Reverse((cost.abs().to_bits(), index)));
    }

    /// The cheapest merge, unless it costs over `price`.
    fn cheapest(&mut self, price: f64) -> Option<&Merge> {
        let cost_to_fix = self.cost_to_fix();
        loop {
            let Reverse((queued, index)) = self.queue.pop()?;
            self.merges[index].queued = f64::INFINITY;
            match self.merge_cost(&self.merges[index], cost_to_fix) {
                Some(cost) if cost > f64::from_bits(queued) => self.enqueue(index, cost),
                Some(cost) => return (cost <= price).then_some(&self.merges[index]),
                None => {}
            }
        }
    }

    fn merge_cheapest(&mut self, price: f64) -> Option<()> {
        let (stand_in, &Merge { gone, kept, .. }) = (self.easiest_to_fix(), self.cheapest(price)?);
        (self.candidates[gone].alive, self.candidates[gone].taken_by) = (false, kept);
        self.candidates[kept].photons += self.candidates[gone].photons;
        self.candidates[kept].frames += self.candidates[gone].frames;
        let slot = self.candidates[gone].slot;
        if !self.candidates[gone].rotates {
            let stand_in = &mut self.candidates[stand_in?];
            (stand_in.rotates, stand_in.slot) = (false, slot);
        } else if self.is_heir(gone, kept) {
            self.candidates[kept].slot = slot;
        }
        let fixed = stand_in.filter(|_| !self.candidates[gone].rotates);
        for changed in [kept].into_iter().chain(fixed) {
            self.offer(self.merges_of[changed].clone().into_iter());
        }
        Some(())
    }

    /// Merges down to the most classes that there may be, and says whether it got there.
    fn prune(&mut self, context: &Context) -> Result<bool> {
        let limit = context.options.max_classes.min(MAX_STATES / context.geometry.n_rotations());
        let most = if self.is_count_free { limit } else { self.n_classes };
        for n_alive in (1..=self.candidates.len()).rev() {
            context.monitor.check()?;
            // At this price a new class must be worth something, and an old one anything at all.
            let price = if n_alive > most { f64::INFINITY } else { ADVANTAGE.1 };
            if (n_alive <= most && !self.is_count_free) || self.merge_cheapest(price).is_none() {
                return Ok(n_alive <= most.max(self.n_classes));
            }
        }
        Ok(true)
    }

    /// The class that has ended up with the frames of this one.
    fn holder_of(&self, mut class: usize) -> usize {
        while !self.candidates[class].alive {
            class = self.candidates[class].taken_by;
        }
        class
    }

    /// For each class that is left and has no part in a move, the old class that it stands for.
    fn bystanders(&self) -> Vec<Option<usize>> {
        let stands_for = |(class, own): (usize, &Candidate)| {
            own.slot.filter(|&slot| own.alive && (own.rotates || slot == class))
        };
        let mut olds = Vec::from_iter(self.candidates.iter().enumerate().map(stands_for));
        for class in 0..self.candidates.len() {
            // The old class that it was, or came from, and the class that now has its frames.
            let (old, holder) =
                (self.candidates[class].parent.unwrap_or(class), self.holder_of(class));
            if self.candidates[holder].slot != Some(old) {
                (olds[holder], olds[self.holder_of(old)]) = (None, None);
            }
        }
        olds
    }

    /// The classes that are left, unless they are the old ones. Those with no part in a move go
    /// back to their `untried` images. One that had a child would otherwise need several steps to
    /// win its frames back, and that loss would be held against the move.
    pub fn finish(mut self, context: &Context, untried: &Stack) -> Result<Option<Moved>> {
        if !self.prune(context)? {
            return Ok(None);
        }
        let (all, mut holders) = (&self.candidates, vec![None; self.n_classes]);
        for class in self.alive() {
            if let Some(slot) = all[class].slot {
                holders[slot] = Some(class);
            }
        }
        let is_fixed_anew = |class: usize| !all[class].rotates && all[class].slot != Some(class);
        let n_lost = holders.iter().filter(|holder| holder.is_none_or(is_fixed_anew)).count();
        let count = n_lost + self.alive().count().saturating_sub(self.n_classes);
        if count == 0 {
            return Ok(None);
        }
        // New classes fill the gaps, and the rest of them go before those that do not rotate.
        let mut newcomers = self.alive().filter(|&class| all[class].slot.is_none());
        let (rotating, fixed) = holders.split_at(self.n_classes - context.options.fixed_classes);
        let mut chosen = Vec::from_iter(
            rotating.iter().filter_map(|holder| holder.or_else(|| newcomers.next())),
        );
        chosen.extend(newcomers.chain(fixed.iter().copied().flatten()));

        let mut images = self.images.select(chosen.iter().copied())?;
        let (bystanders, grid) = (self.bystanders(), context.geometry.grid);
        for (image, &class) in images.rows_mut().zip(&chosen) {
            if let Some(old) = bystanders[class] {
                image.copy_from_slice(&untried[old]);
            } else if is_fixed_anew(class) {
                image.fill(0.0);
                add_turned(grid, &self.images[class], all[class].angle, 1.0, image);
            }
        }
        let mut places = vec![0; all.len()];
        chosen.iter().enumerate().for_each(|(place, &class)| places[class] = place);
        let place = |class: usize| places[self.holder_of(class)];
        let weights = chosen.iter().map(|&class| all[class].frames.max(1.0)).collect();
        let mixture = context.mixture(images.into(), weights, context.rotates(chosen.len()))?;
        Ok(Some(Moved { mixture, count, places: (0..self.n_classes).map(place).collect() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emc::random::scramble;

    /// Of five old classes, 0 is split, 1 joins 2, 3 takes its child back, and 4 has an heir.
    #[test]
    fn only_classes_that_were_neither_split_nor_joined_are_bystanders() {
        let parents = [0, 3, 4];
        let candidate = |class: usize| Candidate {
            alive: true,
            taken_by: class,
            slot: (class < 5).then_some(class),
            parent: class.checked_sub(5).map(|child| parents[child]),
            frozen: false,
            rotates: true,
            photons: [9.0, 1.0, 9.0, 9.0, 1.0, 1.0, 1.0, 9.0][class],
            frames: 1.0,
            noise: None,
            angle: 0.0,
            cost_to_fix: 0.0,
            detail: 1.0,
        };
        let pairs = [[1, 2], [3, 6], [4, 7]].map(|classes| Pair { classes, excess: 0.1 });
        let candidates = (0..8).map(candidate).collect();
        let mut pruning = Pruning::with_pairs(candidates, &pairs, Stack::default(), 5).unwrap();
        (0..3).for_each(|_| pruning.merge_cheapest(f64::INFINITY).unwrap());
        assert_eq!(pruning.bystanders(), [None, None, None, Some(3), None, None, None, Some(4)]);
    }

    #[test]
    fn the_queue_gives_the_cheapest_of_all_merges() {
        for seed in 0..40 {
            let random = |index: usize| scramble(seed, index) as f64 / u64::MAX as f64;
            let candidate = |class: usize| Candidate {
                alive: true,
                taken_by: class,
                slot: (class < 12).then_some(class),
                parent: class.checked_sub(12).map(|child| child % 8),
                frozen: class == 3,
                rotates: !(10..12).contains(&class),
                photons: 1e3 * random(class),
                frames: 1.0,
                noise: None,
                angle: 0.0,
                cost_to_fix: 30.0 * random(100 + class),
                detail: 1.0,
            };
            let pair = |a: usize, b: usize| Pair {
                classes: [a, b],
                excess: random(200 + 24 * a + b) - 0.03,
            };
            let pairs: Vec<Pair> = (0..24).flat_map(|a| (0..a).map(move |b| pair(a, b))).collect();
            let candidates = (0..24).map(candidate).collect();
            let mut pruning =
                Pruning::with_pairs(candidates, &pairs, Stack::default(), 12).unwrap();
            for _ in 0..12 {
                let cost_to_fix = pruning.cost_to_fix();
                let priced = pruning
                    .merges
                    .iter()
                    .filter_map(|merge| Some((pruning.merge_cost(merge, cost_to_fix)?, merge)));
                let (_, &Merge { gone, kept, .. }) =
                    priced.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                let frames = pruning.candidates[gone].frames + pruning.candidates[kept].frames;
                pruning.merge_cheapest(f64::INFINITY).unwrap();
                assert!(
                    !pruning.candidates[gone].alive && pruning.candidates[kept].frames == frames
                );
            }
        }
    }
}
