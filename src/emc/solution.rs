//! Everything that is fitted to the frames, in the caller's units.

use std::ops::Range;
use std::sync::Arc;

use crate::data::{Pose, Stack, memory};
use crate::error::Result;

pub struct Solution {
    /// `I[t][voxel]`; no rows until the classes are seeded or given.
    pub images: Arc<Stack>,
    pub class_weights: Vec<f64>,
    pub frozen: Vec<bool>,
    /// `B[l][pixel]`
    pub backgrounds: Arc<Stack>,
    pub values: FrameValues,
}

impl Solution {
    pub fn new(n_classes: usize) -> Self {
        Self {
            images: Arc::default(),
            class_weights: vec![1.0 / n_classes as f64; n_classes],
            frozen: vec![false; n_classes],
            backgrounds: Arc::default(),
            values: FrameValues::default(),
        }
    }

    pub fn n_classes(&self) -> usize {
        self.class_weights.len()
    }

    pub fn has_classes(&self) -> bool {
        self.images.n_rows() > 0
    }

    /// Gives what each class has to its place among `n_classes` new ones, but for its image.
    pub fn renumber(&mut self, places: &[usize], n_classes: usize) {
        let mut frozen = vec![false; n_classes];
        places.iter().zip(&self.frozen).for_each(|(&place, &is)| frozen[place] |= is);
        (self.class_weights, self.frozen) = (Self::new(n_classes).class_weights, frozen);
        for pose in self.values.frames.iter_mut().filter_map(|frame| frame.pose.as_mut()) {
            *pose = Pose::new(places[pose.class()], pose.rotation());
        }
    }

    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self {
            images: Arc::clone(&self.images),
            class_weights: self.class_weights.clone(),
            frozen: self.frozen.clone(),
            backgrounds: Arc::clone(&self.backgrounds),
            values: self.values.duplicate()?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct FrameValue {
    pub fluence: f64,
    /// Its likeliest pose in the last iteration.
    pub pose: Option<Pose>,
    /// The probability that it holds a particle, as of the last time that it was scored.
    pub hit: f64,
    /// Its [misfit](super::misfit) when the search last measured that.
    pub misfit: f32,
    /// Where its beam was, from the centre, in the detector's unit.
    pub shift: [f32; 2],
    pub excluded: bool,
    /// Found to hold light that no particle sent. It gets results, but adds to nothing.
    pub spoilt: bool,
    /// Whether the search for faults has seen it.
    pub screened: bool,
    /// Whether the value was fitted or given, rather than the default of 1.
    pub fluence_known: bool,
    pub background_known: bool,
}

impl FrameValue {
    /// For a frame with so many photons on the pixels that orient.
    pub fn takes_part(&self, photons: f64) -> bool {
        photons > 0.0 && !self.excluded
    }

    pub fn is_blank(&self) -> bool {
        self.hit < 0.5
    }

    /// Its weight in figures about the hits. Unscored frames count only while there are no others.
    pub fn say_on_hits(&self) -> f64 {
        if self.pose.is_some() { 1.0 } else { 1e-9 }
    }
}

#[derive(Default)]
pub struct FrameValues {
    pub frames: Vec<FrameValue>,
    /// `[frame][l]`
    pub background_weights: Stack,
}

impl FrameValues {
    pub fn new(n_frames: usize, n_backgrounds: usize) -> Result<Self> {
        let frame = FrameValue {
            fluence: 1.0,
            pose: None,
            hit: 1.0,
            misfit: 0.0,
            shift: [0.0; 2],
            excluded: false,
            spoilt: false,
            screened: false,
            fluence_known: false,
            background_known: false,
        };
        let background_weights = Stack::filled(n_frames, n_backgrounds, 1.0)?;
        Ok(Self { frames: memory::filled(n_frames, frame)?, background_weights })
    }

    pub fn duplicate(&self) -> Result<Self> {
        let background_weights = self.background_weights.duplicate()?;
        Ok(Self { frames: memory::copy(&self.frames)?, background_weights })
    }

    pub fn keep(&mut self, frames: Range<usize>) {
        memory::keep(&mut self.frames, frames.clone());
        self.background_weights.keep(frames);
    }

    /// An error changes nothing.
    pub fn reset_background_weights(&mut self, n_backgrounds: usize) -> Result<()> {
        self.background_weights = Stack::filled(self.frames.len(), n_backgrounds, 1.0)?;
        self.frames.iter_mut().for_each(|frame| frame.background_known = false);
        Ok(())
    }
}
