//! The data and the backend that an iteration works with, and the scenes that it makes of them.

use std::sync::atomic::AtomicBool;

use super::state::{FrameValues, Model, Settings};
use crate::backend::{Engine, Exposure, FLOOR, Scene, Shot};
use crate::cluster::Cluster;
use crate::data::{Frames, Geometry, Stack, memory};
use crate::error::Result;

pub struct Context<'a> {
    pub settings: &'a Settings,
    pub geometry: &'a Geometry,
    pub exposure: &'a Exposure,
    pub frames: &'a Frames,
    /// Each frame's photons on the pixels that orient.
    pub photons: &'a [f64],
    pub engine: Engine,
    pub interrupt: &'a AtomicBool,
    /// The ranks whose frames count. Every rank must make the same sums, so a branch around one
    /// may depend only on the options, the model and earlier sums.
    pub cluster: &'a Cluster,
    /// The frames on lower ranks.
    pub first_frame: usize,
    /// Bytes for buffers that grow with frames times states.
    pub memory_limit: usize,
}

/// Well-mixed bits from a frame's index. Every random choice about a frame comes from these, so it
/// does not depend on which thread or process holds the frame.
pub fn scramble(seed: u64, index: usize) -> u64 {
    let mut bits = seed.wrapping_mul(0xd6e8_feb8_6659_fd93)
        ^ (index as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for _ in 0..2 {
        bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    bits ^ bits >> 32
}

/// Shots in two half sets. The halves are drawn at random, since experiments often alternate
/// their conditions between odd and even frames.
pub struct Shots {
    pub list: Vec<Shot>,
    half: usize,
}

impl Shots {
    /// The shots must ascend within each half.
    pub fn new(context: &Context, shots: impl Iterator<Item = Shot> + Clone) -> Result<Self> {
        let mut list = Vec::new();
        memory::reserve(&mut list, shots.clone().count())?;
        list.extend(shots.clone().filter(|shot| !context.in_second_half(shot)));
        let half = list.len();
        list.extend(shots.filter(|shot| context.in_second_half(shot)));
        Ok(Self { list, half })
    }

    /// Shots with a state for each, in any order and with repeats.
    pub fn with_states(context: &Context, mut pairs: Vec<(Shot, u32)>) -> Result<(Self, Vec<u32>)> {
        pairs.sort_unstable_by_key(|(shot, state)| {
            (context.in_second_half(shot), shot.frame, *state)
        });
        Ok((
            Self::new(context, pairs.iter().map(|pair| pair.0))?,
            memory::collect(pairs.iter().map(|pair| pair.1))?,
        ))
    }

    /// The number of shots on all ranks, and the sum of `value` over them.
    pub fn count_and_sum(
        &self,
        context: &Context,
        value: impl Fn(&Shot) -> f64,
    ) -> Result<[f64; 2]> {
        context.cluster.totals([self.list.len() as f64, self.list.iter().map(value).sum()])
    }
}

/// Classes ready to be scored.
pub struct Mixture {
    pub images: Stack,
    pub weights: Vec<f64>,
    /// False for the classes that do not rotate.
    pub turns: Vec<bool>,
    pub totals: Vec<f64>,
    log_prior: Vec<f64>,
}

impl Mixture {
    pub fn new(
        context: &Context,
        images: Stack,
        weights: Vec<f64>,
        turns: Vec<bool>,
    ) -> Result<Self> {
        let totals = context.totals(&images)?;
        let (n_classes, sum) = (weights.len(), weights.iter().sum::<f64>());
        let log_prior = memory::collect((0..totals.len()).map(|state| {
            let (class, rotation) = (state % n_classes, state / n_classes);
            let n_angles = if turns[class] { context.geometry.n_rotations() } else { 1 };
            // Float32 cannot weigh a smaller prior against the rest.
            let prior = (weights[class] / sum / n_angles as f64).max(1e-17);
            if rotation < n_angles && weights[class] > 0.0 { prior.ln() } else { f64::NEG_INFINITY }
        }))?;
        Ok(Self { images, weights, turns, totals, log_prior })
    }

    pub fn of(context: &Context, model: &Model) -> Result<Self> {
        Self::new(
            context,
            model.images.duplicate()?,
            model.class_weights.clone(),
            context.turns(model.class_weights.len()),
        )
    }

    pub fn n_classes(&self) -> usize {
        self.weights.len()
    }

    /// The photons that a fluence of 1 gives in a state or, for none, in the average one.
    pub fn photons_for(&self) -> impl Fn(Option<u32>) -> f64 + Copy + '_ {
        let mean = self.totals.iter().sum::<f64>() / self.totals.len() as f64;
        move |state| state.map_or(mean, |state| self.totals[state as usize]).max(FLOOR)
    }
}

impl<'a> Context<'a> {
    /// A shot's random bits, from its frame's place among those of all ranks.
    pub fn draw(&self, seed: u64, shot: &Shot) -> u64 {
        scramble(seed, self.first_frame + shot.frame)
    }

    fn in_second_half(&self, shot: &Shot) -> bool {
        self.draw(0, shot) & 1 == 1
    }

    pub fn turns(&self, n_classes: usize) -> Vec<bool> {
        (0..n_classes).map(|class| class + self.settings.fixed_classes < n_classes).collect()
    }

    /// `Σ W[s, i]` over the pixels that orient, for every state. Each rank does some classes.
    pub fn totals(&self, images: &Stack) -> Result<Vec<f64>> {
        if self.cluster.is_alone() {
            return self.exposure.totals(self.geometry, images);
        }
        let own: Vec<usize> = (0..images.n_rows()).filter(|&t| self.cluster.owns(t)).collect();
        let mut totals = memory::zeros(self.geometry.n_rotations() * images.n_rows())?;
        if !own.is_empty() {
            let part = self.exposure.totals(self.geometry, &images.select(&own)?)?;
            for (all, part) in totals.chunks_mut(images.n_rows()).zip(part.chunks(own.len())) {
                own.iter().zip(part).for_each(|(&class, &total)| all[class] = total);
            }
        }
        self.cluster.sum(&mut totals).map(|()| totals)
    }

    pub fn takes_part(&self, values: &FrameValues, frame: usize) -> bool {
        self.photons[frame] > 0.0 && !values.frames[frame].excluded
    }

    pub fn active<'b>(
        &'b self,
        values: &'b FrameValues,
    ) -> impl Iterator<Item = usize> + Clone + 'b {
        (0..self.photons.len()).filter(move |&frame| self.takes_part(values, frame))
    }

    /// Each active frame of every rank, by its place among all frames, with a value that is not
    /// negative.
    pub fn gather_active(
        &self,
        values: &FrameValues,
        value: impl Fn(usize) -> f64,
    ) -> Result<Vec<(usize, f64)>> {
        let marked = |frame| if self.takes_part(values, frame) { value(frame) } else { -1.0 };
        let (all, _) =
            self.cluster.gather(&memory::collect((0..self.photons.len()).map(marked))?)?;
        let mut active = memory::collect(all.into_iter().enumerate())?;
        active.retain(|&(_, value)| value >= 0.0);
        Ok(active)
    }

    /// The frame at a place among all frames, if this rank holds it.
    pub fn own_frame(&self, place: usize) -> Option<usize> {
        place.checked_sub(self.first_frame).filter(|&frame| frame < self.photons.len())
    }

    /// A frame at its stored fluence and at beta 1.
    pub fn plain_shot(&self, values: &FrameValues, frame: usize) -> Shot {
        Shot {
            frame,
            photons: self.photons[frame],
            amplitude: values.frames[frame].fluence.max(1e-25),
            beta: 1.0,
        }
    }

    pub fn scene(
        &self,
        mixture: &'a Mixture,
        backgrounds: &'a Stack,
        values: &'a FrameValues,
        shots: &'a Shots,
        profiled: bool,
    ) -> Scene<'a> {
        Scene {
            geometry: self.geometry,
            exposure: self.exposure,
            frames: self.frames,
            images: &mixture.images,
            totals: &mixture.totals,
            log_prior: &mixture.log_prior,
            backgrounds,
            background_weights: &values.background_weights,
            profiled,
            engine: self.engine,
            shots: &shots.list,
            half: shots.half,
            interrupt: self.interrupt,
        }
    }
}
