//! A random part of the frames, of a size that does not grow with them.

use super::context::Context;
use super::random::{Draw, scramble};
use super::solution::FrameValues;
use crate::error::Result;

/// A larger sample would save too little.
const GREATEST_SHARE: f64 = 0.7;

/// What each class needs in a sample, of both.
#[derive(Clone, Copy)]
pub struct Need {
    pub frames: f64,
    pub photons: f64,
}

#[derive(Clone, Copy)]
pub struct Sample {
    draw: Draw,
    /// The probability that a frame is in it.
    pub share: f64,
}

impl Sample {
    pub const ALL: Self = Self { draw: Draw(0), share: 1.0 };

    /// Samples of different sizes lie within each other, unless they are renumbered.
    pub fn new(
        context: &Context,
        values: &FrameValues,
        n_classes: usize,
        need: Need,
    ) -> Result<Self> {
        let terms = context.active(values).map(|index| {
            let frame = &values.frames[index];
            let say = frame.say_on_hits();
            [1.0, say, say * frame.hit, say * frame.hit * context.photons[index]]
        });
        let [n_frames, scored, hits, photons] = context.sum(terms)?;
        let share =
            n_classes as f64 * (need.frames / hits).max(need.photons / photons) * scored / n_frames;
        let share = if share < GREATEST_SHARE { share } else { 1.0 };
        Ok(Self { share, ..Self::ALL }.renumbered(context, 0))
    }

    /// Another of the same size.
    pub fn renumbered(self, context: &Context, number: usize) -> Self {
        Self { draw: Draw(scramble(context.options.seed as u64, number)), ..self }
    }

    pub fn is_all(self) -> bool {
        self.share == 1.0
    }

    pub fn has(self, context: &Context, frame: usize) -> bool {
        self.is_all() || context.is_drawn(self.draw, frame, self.share)
    }
}
