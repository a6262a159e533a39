//! The frames that take part in a pass, at the values that they are scored with.

use std::ops::Range;

use super::context::Context;
use super::solution::Solution;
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
    /// The first half, and then the second.
    pub list: Vec<Shot>,
    half: usize,
    /// Over all ranks.
    pub typical: Typical,
    pub solution: &'a Solution,
    frames: &'a Frames,
}

fn in_second_half(context: &Context, frame: usize) -> bool {
    context.draw(0, frame) & 1 == 1
}

impl<'a> Shots<'a> {
    /// Those of `frames` that are active. `values` gives a frame's signal and its beta.
    pub fn new(
        context: &Context<'a>,
        solution: &'a Solution,
        frames: Range<usize>,
        brightness: Brightness,
        values: impl Fn(usize) -> (f64, f32) + Sync,
    ) -> Result<Self> {
        let active = frames.filter(|&frame| context.is_active(&solution.values, frame));
        Self::of(context, solution, active, brightness, values)
    }

    fn of(
        context: &Context<'a>,
        solution: &'a Solution,
        frames: impl Iterator<Item = usize> + Clone,
        brightness: Brightness,
        values: impl Fn(usize) -> (f64, f32) + Sync,
    ) -> Result<Self> {
        let of_half =
            |second| frames.clone().filter(move |&d| in_second_half(context, d) == second);
        let frames = memory::gather(of_half(false).chain(of_half(true)))?;
        let list = parallel::tabulate(frames.len(), |at| {
            let (frame, (signal, beta)) = (frames[at], values(frames[at]));
            Shot { frame, photons: context.photons[frame], signal: signal.max(LEAST_SIGNAL), beta }
        })?;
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
        };
        let half = frames.partition_point(|&frame| !in_second_half(context, frame));
        Ok(Self { list, half, typical, solution, frames: context.frames })
    }

    /// All frames at their stored fluence. `beta` is for a frame of so many photons.
    pub fn held(
        context: &Context<'a>,
        solution: &'a Solution,
        mixture: &Mixture,
        frames: Range<usize>,
        beta: impl Fn(f64) -> f32 + Sync,
    ) -> Result<Self> {
        let unit = mixture.mean_total();
        Self::new(context, solution, frames, Brightness::Held { unit }, |frame| {
            (unit * solution.values.frames[frame].fluence, beta(context.photons[frame]))
        })
    }

    /// The frames that get results, spoilt ones included, at their stored fluence and at beta 1.
    pub fn for_results(
        context: &Context<'a>,
        solution: &'a Solution,
        mixture: &Mixture,
        frames: Range<usize>,
    ) -> Result<Self> {
        let (unit, values) = (mixture.mean_total(), &solution.values);
        let frames = frames.filter(|&frame| context.takes_part(values, frame));
        Self::of(context, solution, frames, Brightness::Held { unit }, |frame| {
            (unit * values.frames[frame].fluence, 1.0)
        })
    }

    /// Some of these shots, in any order and with repeats, each with a pose.
    pub fn posed(
        &self,
        context: &Context,
        mut pairs: Vec<(Shot, Pose)>,
    ) -> Result<(Self, Vec<Pose>)> {
        let is_later = |shot: &Shot| in_second_half(context, shot.frame);
        pairs.sort_unstable_by_key(|(shot, pose)| (is_later(shot), shot.frame, *pose));
        let list = memory::collect(pairs.iter().map(|pair| pair.0))?;
        let half = list.partition_point(|shot| !is_later(shot));
        let shots = Self { list, half, typical: self.typical.clone(), ..*self };
        Ok((shots, memory::collect(pairs.iter().map(|pair| pair.1))?))
    }

    /// The shot of a frame that takes part.
    pub fn of_frame(&self, context: &Context, frame: usize) -> Shot {
        let half = &self.list[self.halves()[usize::from(in_second_half(context, frame))].clone()];
        half[half.partition_point(|shot| shot.frame < frame)]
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
