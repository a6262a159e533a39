//! The frames that take part in a pass, at the values that they are scored with.

use std::ops::Range;

use super::context::Context;
use super::solution::Solution;
use crate::backend::polar::lift::{N_LEVELS, level_of};
use crate::backend::{Batch, Brightness, Mixture, Shot, Typical};
use crate::data::geometry::ratio;
use crate::data::{Frames, Pose, memory, stack};
use crate::error::Result;
use crate::parallel;

/// Stands for a fluence of 0, whose logarithm the scores could not hold.
const LEAST_SIGNAL: f64 = 1e-20;

/// Shots in two half sets. The halves are drawn at random, since experiments often alternate
/// their conditions between odd and even frames.
pub struct Shots<'a> {
    /// The first half, and then the second, each ordered by level.
    pub list: Vec<Shot>,
    half: usize,
    /// Over all ranks.
    pub typical: Typical,
    pub solution: &'a Solution,
    frames: &'a Frames,
}

/// As in [`Shot`].
pub struct Values {
    pub signal: f64,
    pub beta: f32,
    pub hit: f32,
    /// What its weight is of that.
    pub trust: f32,
}

impl<'a> Shots<'a> {
    pub fn new(
        context: &Context<'a>,
        solution: &'a Solution,
        frames: impl Iterator<Item = usize>,
        brightness: Brightness,
        values: impl Fn(usize) -> Values + Sync,
    ) -> Result<Self> {
        let frames = memory::gather(frames)?;
        let totals = context.geometry.orient_sums(&solution.backgrounds);
        let of_half = |half| frames.iter().copied().filter(move |&d| context.half_of(d) == half);
        let frames = memory::gather(of_half(0).chain(of_half(1)))?;
        let half = frames.partition_point(|&frame| context.half_of(frame) == 0);
        let mut list = parallel::tabulate(frames.len(), |at| {
            let (frame, Values { signal, beta, hit, trust }) = (frames[at], values(frames[at]));
            let (signal, weights) =
                (signal.max(LEAST_SIGNAL), &solution.values.background_weights[frame]);
            let background = stack::dot(weights, &totals);
            let level = if totals.is_empty() { 0 } else { level_of(signal, background) };
            Shot {
                frame,
                photons: context.photons[frame],
                signal,
                beta,
                weight: hit * trust,
                hit,
                level,
            }
        })?;
        let mut on_levels = [0.0; N_LEVELS];
        if !totals.is_empty() {
            list.iter().for_each(|shot| on_levels[usize::from(shot.level)] += 1.0);
            context.add_up(&mut on_levels)?;
            parallel::each(<[_; 2]>::from(list.split_at_mut(half)), |half| {
                half.sort_unstable_by_key(|shot| (shot.level, shot.frame));
                Ok(())
            })?;
        }
        let [count, signal] = context.sum(list.iter().map(|shot| [1.0, shot.signal]))?;
        let mut weights = vec![0.0; solution.backgrounds.n_rows()];
        for shot in &list {
            stack::add(&mut weights, &solution.values.background_weights[shot.frame]);
        }
        context.add_up(&mut weights)?;
        let typical = Typical {
            brightness,
            signal: ratio(signal, count).max(LEAST_SIGNAL),
            least_signal: list.iter().map(|shot| shot.signal).fold(f64::MAX, f64::min),
            background_weights: weights.iter().map(|&sum| ratio(sum, count)).collect(),
            levels: (0..)
                .zip(on_levels)
                .filter(|&(_, count)| count > 0.0)
                .map(|(level, _)| level)
                .collect(),
        };
        Ok(Self { list, half, typical, solution, frames: context.frames })
    }

    /// The frames at their stored fluence. `beta` is for a frame of so many photons.
    pub fn held(
        context: &Context<'a>,
        solution: &'a Solution,
        mixture: &Mixture,
        frames: impl Iterator<Item = usize>,
        beta: impl Fn(f64) -> f32 + Sync,
    ) -> Result<Self> {
        let unit = mixture.mean_total();
        Self::new(context, solution, frames, Brightness::Held { unit }, |frame| {
            let signal = unit * solution.values.frames[frame].fluence;
            Values { signal, beta: beta(context.photons[frame]), hit: 1.0, trust: 1.0 }
        })
    }

    /// Those of `frames` that get results, spoilt ones included, at beta 1.
    pub fn for_results(
        context: &Context<'a>,
        solution: &'a Solution,
        mixture: &Mixture,
        frames: Range<usize>,
    ) -> Result<Self> {
        let frames = frames.filter(|&frame| context.takes_part(&solution.values, frame));
        Self::held(context, solution, mixture, frames, |_| 1.0)
    }

    /// Some of these shots, in any order and with repeats, each with a pose. For the direct engine.
    pub fn posed(
        &self,
        context: &Context,
        mut pairs: Vec<(Shot, Pose)>,
    ) -> Result<(Self, Vec<Pose>)> {
        pairs.sort_unstable_by_key(|(shot, pose)| (context.half_of(shot.frame), shot.frame, *pose));
        let list = memory::collect(pairs.iter().map(|pair| pair.0))?;
        let half = list.partition_point(|shot| context.half_of(shot.frame) == 0);
        let shots = Self { list, half, typical: self.typical.clone(), ..*self };
        Ok((shots, memory::collect(pairs.iter().map(|pair| pair.1))?))
    }

    pub fn all(&self) -> Batch<'_> {
        let background_weights = &self.solution.values.background_weights;
        Batch { shots: &self.list, frames: self.frames, background_weights }
    }

    /// Where each half lies in the list.
    pub fn halves(&self) -> [Range<usize>; 2] {
        [0..self.half, self.half..self.list.len()]
    }
}
