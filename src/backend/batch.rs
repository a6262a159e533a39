//! Frames on their way through a backend.

use std::ops::Range;

use crate::data::chunk::LitPixels;
use crate::data::{Frames, Stack};

/// A frame with the values at which it is being scored.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Shot {
    pub frame: usize,
    /// Its photons on the pixels that orient.
    pub photons: f64,
    /// Those that it expects from its particle, in a state whose [total](super::Model::total) is 1.
    pub signal: f64,
    pub beta: f32,
    /// Multiplies its posterior, and so all that it adds to the sums.
    pub weight: f32,
    /// Its probability of being a hit. The weight is less if it fits badly.
    pub hit: f32,
    /// See [`super::polar::lift`]. Shots of one level should lie together.
    pub level: u8,
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub shots: &'a [Shot],
    pub frames: &'a Frames,
    /// `b[frame][l]`
    pub background_weights: &'a Stack,
}

impl<'a> Batch<'a> {
    pub fn part(self, shots: Range<usize>) -> Self {
        Self { shots: &self.shots[shots], ..self }
    }

    #[inline]
    pub fn lit(&self, shot: &Shot) -> LitPixels<'a> {
        self.frames.frame(shot.frame)
    }

    #[inline]
    pub fn weights(&self, shot: &Shot) -> &'a [f64] {
        &self.background_weights[shot.frame]
    }

    /// How many of the first shots to take, so that their `size` adds up to at most `room`. It is
    /// at least one. The last two batches are made alike, since each has a fixed cost.
    pub fn fitting(&self, room: usize, size: impl Fn(&Shot) -> usize) -> usize {
        let within = |room: usize| {
            let spend = |left: &mut usize, shot| left.checked_sub(size(shot)).map(|x| *left = x);
            self.shots.iter().scan(room, spend).count().max(1)
        };
        let (count, n_shots) = (within(room), self.shots.len());
        if count < n_shots && n_shots < 2 * count { n_shots.div_ceil(2) } else { count }
    }
}
