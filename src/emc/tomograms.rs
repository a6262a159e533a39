//! The classic search for each tomogram pixel, a group of states at a time.
//!
//! It looks for the `X >= 0` where `Σ P K n / (n X + background)` falls to `Σ P n`, for shots of
//! signal `n`. Under background that is not linear in the frames, so the ranks add up every step.

use std::ops::Range;

use super::context::Context;
use super::line_search::{LineSearch, MOST_STEPS};
use super::passes::for_each_batch;
use crate::backend::{Batch, Member, Model, Scorer, Tomograms, Trial};
use crate::data::{Stack, memory};
use crate::error::Result;
use crate::parallel;

/// Tomogram pixels that are searched at once.
const VALUES: usize = 1 << 19;

/// The posteriors of all shots, in as many whole groups of states as fit the memory limit. The
/// groups are the same on every rank, though each holds as many as its own memory allows.
pub struct Membership {
    states: Range<usize>,
    group: usize,
    room: usize,
    /// Each batch's shots, and its members ordered by state.
    batches: Vec<(Range<usize>, Vec<Member>)>,
}

/// Those in some states, among members that are ordered by state.
fn within<'a>(members: &'a [Member], states: &Range<usize>) -> &'a [Member] {
    let start = |state: usize| members.partition_point(|member| (member.state as usize) < state);
    &members[start(states.start)..start(states.end)]
}

impl Membership {
    pub fn new(context: &Context, states: Range<usize>) -> Self {
        let (group, room) = (VALUES.div_ceil(context.geometry.n_pixels()), context.budget.cache);
        Self { states, group, room: room / size_of::<Member>(), batches: Vec::new() }
    }

    pub fn add(&mut self, shots: Range<usize>, mut members: Vec<Member>) -> Result<()> {
        members.sort_unstable_by_key(|member| (member.state, member.shot));
        memory::push(&mut self.batches, (shots, memory::copy(within(&members, &self.states))?))?;
        while self.states.len() > self.group
            && self.batches.iter().map(|(_, members)| members.len()).sum::<usize>() > self.room
        {
            self.states.end =
                self.states.start + self.states.len().div_ceil(2 * self.group) * self.group;
            for (_, members) in &mut self.batches {
                memory::keep(members, 0..within(members, &self.states).len());
            }
        }
        Ok(())
    }

    /// `[Σ P K q, Σ P K q²]` over this rank's shots, for the tomograms from the state `first` on.
    fn slopes<'a>(
        &self,
        scorer: &mut dyn Scorer<'a>,
        all: Batch<'a>,
        weights: &Stack,
        first: usize,
        tomograms: &Stack,
    ) -> Result<Stack<[f64; 2]>> {
        let mut slopes = Stack::zeros(tomograms.n_rows(), tomograms.width())?;
        for (shots, members) in &self.batches {
            let members = within(members, &(first..first + tomograms.n_rows()));
            for_each_batch(scorer, all, shots.clone(), |scorer, batch| {
                let places = (batch.start - shots.start) as u32..(batch.end - shots.start) as u32;
                let own = members.iter().filter(|member| places.contains(&member.shot));
                let own = own.map(|&member| Member { shot: member.shot - places.start, ..member });
                let (members, weights) = (&memory::gather(own)?, &weights.select(batch)?);
                let tomograms = Tomograms { first, values: tomograms, slopes: &mut slopes };
                scorer.tomogram_slopes(Trial { members, weights }, tomograms)
            })?;
        }
        Ok(slopes)
    }
}

/// The photons of the new tomograms on the class grid, for the owners of the classes, and each
/// state's `Σ P n`. `weights` has each shot's new signal and background weights.
pub fn merge<'a>(
    context: &Context,
    model: &Model,
    scorer: &mut dyn Scorer<'a>,
    all: Batch<'a>,
    weights: &Stack,
    mut held: Membership,
) -> Result<(Stack, Vec<f64>)> {
    let (geometry, space, n_states) = (model.geometry, model.space, model.space.n_states());
    let mut counts = Stack::zeros(space.n_classes, geometry.grid.n_voxels())?;
    let mut signal: Vec<f64> = memory::zeros(n_states)?;
    // At these weights and a tomogram of 1, the first sum is the photons.
    let mut counting = Stack::zeros(weights.n_rows(), weights.width())?;
    for (row, weights) in counting.rows_mut().zip(weights.rows()) {
        row[0] = f64::from(weights[0] > 0.0);
    }
    for first in (0..n_states).step_by(held.group) {
        if first == held.states.end {
            held = Membership::new(context, first..n_states);
            for_each_batch(scorer, all, 0..all.shots.len(), |scorer, batch| {
                scorer.posteriors()?;
                held.add(batch, scorer.members()?)
            })?;
        }
        let states = first..n_states.min(first + held.group);
        for (shots, members) in &held.batches {
            for member in within(members, &states) {
                signal[member.state as usize] +=
                    f64::from(member.probability) * weights[shots.start + member.shot as usize][0];
            }
        }
        context.add_up(&mut signal[states.clone()])?;
        let mut tomograms = Stack::filled(states.len(), geometry.n_pixels(), 1.0)?;
        let sums = held.slopes(scorer, all, &counting, first, &tomograms)?;
        let is_used = |at: usize| f64::from(geometry.uses(at % geometry.n_pixels()));
        let mut photons =
            parallel::tabulate(sums.values().len(), |at| is_used(at) * sums.values()[at][0])?;
        drop(sums);
        // Without background, the photons are the answer as they are.
        if model.n_backgrounds() > 0 {
            let slopes = |tomograms: &Stack| held.slopes(scorer, all, weights, first, tomograms);
            search(context, &signal[states.clone()], &mut photons, &mut tomograms, slopes)?;
        }
        let photons = Stack::from_values(states.len(), geometry.n_pixels(), photons);
        let is_own = |class: usize| model.n_backgrounds() == 0 || context.owns(class);
        let own = counts.rows_mut().enumerate().filter(|(class, _)| is_own(*class));
        parallel::each(own, |(class, counts)| {
            for state in space.states_of(class).filter(|state| states.contains(state)) {
                let lit = photons[state - first].iter().enumerate().filter(|(_, n)| **n > 0.0);
                for (pixel, &count) in lit {
                    geometry.tap(pixel, space.pose(state).rotation()).spread(count, counts);
                }
            }
            Ok(())
        })?;
    }
    context.add_up_for_classes(&mut counts, space.n_classes, geometry.grid.n_voxels())?;
    Ok((counts, signal))
}

/// Turns this rank's `photons` on some tomograms into those of all ranks that are the particle's.
fn search(
    context: &Context,
    costs: &[f64],
    photons: &mut [f64],
    tomograms: &mut Stack,
    mut slopes: impl FnMut(&Stack) -> Result<Stack<[f64; 2]>>,
) -> Result<()> {
    context.add_up(photons)?;
    let cost = |at: usize| costs[at / context.geometry.n_pixels()];
    let lit = photons.iter().enumerate().filter(|(_, photons)| **photons > 0.0);
    let mut open =
        memory::gather(lit.map(|(at, &photons)| (at, LineSearch::new(photons, cost(at)))))?;
    for step in 0..=MOST_STEPS {
        open.iter().for_each(|(at, search)| photons[*at] = cost(*at) * search.x);
        open.retain(|(_, search)| !search.done);
        if open.is_empty() || step == MOST_STEPS {
            break;
        }
        tomograms.values_mut().fill(0.0);
        open.iter().for_each(|(at, search)| tomograms.values_mut()[*at] = search.x);
        let all = slopes(tomograms)?;
        let mut sums = memory::collect(open.iter().map(|(at, _)| all.values()[*at]))?;
        context.add_up(sums.as_flattened_mut())?;
        open.iter_mut().zip(sums).for_each(|((_, search), sums)| search.step(sums));
    }
    Ok(())
}
