//! Giving a plan its options and its data. Each call checks everything before it changes anything.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::facts::FACTS;
use super::parts::Plan;
use super::run::{Change, forget_poses, shared};
use crate::backend::cpu::SimdLevel;
use crate::data::detector::{BAD, Calibration};
use crate::data::{Detector, Frames, Stack};
use crate::emc::FrameValues;
use crate::error::{Result, ensure, error};
use crate::options::{self, MAX_BACKGROUNDS, Scope, Value};

impl Plan {
    /// Sets an option. Text is read as the option's own type.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let is_fact = FACTS.iter().any(|fact| fact.name == name);
        ensure!(!is_fact, Argument, "{name} is a fact, which can be read but not set");
        let spec = options::spec(name)?;
        let options = self.options.with(spec, &value.into())?;
        SimdLevel::named(&options.simd.to_string())?;
        let (fixed, n_classes) = (options.fixed_classes, self.n_classes());
        ensure!(
            fixed <= n_classes || n_classes == 0,
            Argument,
            "fixed_classes is {fixed}, but there are only {n_classes} classes"
        );
        let is_changed = (spec.read)(&options) != (spec.read)(&self.options);
        if is_changed && matches!(spec.scope, Scope::Fit | Scope::Grid) {
            let is_free = spec.scope != Scope::Grid || self.run.grid.is_none();
            ensure!(is_free, State, "{name} cannot change once classes exist");
            self.run.reopen(Change::Other);
        }
        self.options = options;
        Ok(())
    }

    /// A detector with as many pixels as the last keeps the frames and the model, so that a mask
    /// can be changed. Any other clears the frames and the backgrounds. The faulty pixels and the
    /// fitted beam centre hold only while the pixels keep their places.
    pub fn set_detector(&mut self, detector: Detector) -> Result<()> {
        if self.detector().is_ok_and(|own| detector == ***own) {
            return Ok(());
        }
        let has_moved = !self.detector().is_ok_and(|own| own.has_places_of(&detector));
        let is_resized = detector.n_pixels() != self.n_pixels();
        let solution = self.run.edit(Change::Other)?;
        solution.values.frames.iter_mut().for_each(|frame| frame.screened = false);
        if is_resized {
            (solution.values, solution.backgrounds) = Default::default();
            (self.problem.frames, self.run.saved) = (None, None);
        }
        if has_moved {
            self.run.calibration = shared(Calibration::default());
        }
        self.suit_voxel(&detector);
        self.problem.detector = Some(shared(detector));
        Ok(())
    }

    /// Replaces the frames, and resets their fluences, background weights and exclusions. The
    /// classes stay, so that [`label`](Self::label) can hold the new frames against them.
    pub fn set_frames(&mut self, frames: Frames) -> Result<()> {
        self.run.set_frames(self.values_for(&frames)?)?;
        self.problem.frames = Some(shared(frames));
        self.resume_alone()
    }

    /// Adds frames after those that the plan has, which keep their values.
    pub fn add_frames(&mut self, more: Frames) -> Result<()> {
        let added = self.values_for(&more)?;
        let Some(frames) = &mut self.problem.frames else { return self.set_frames(more) };
        let frames = Arc::get_mut(frames).expect("no call that adds frames is undone").edit();
        let all = 0..more.n_frames();
        self.run.add_frames(added, || frames.append(more, all))?;
        self.resume_alone()
    }

    /// If the frames are now those of a loaded run, it goes on.
    fn resume_alone(&mut self) -> Result<()> {
        let frames = Arc::clone(self.frames()?);
        self.run.resume(0..frames.n_frames(), frames.n_frames(), || frames.checksum())
    }

    fn values_for(&self, frames: &Frames) -> Result<FrameValues> {
        let (given, n_pixels) = (frames.n_pixels(), self.detector()?.n_pixels());
        ensure!(
            given == n_pixels,
            Argument,
            "the frames have {given} pixels, but the detector has {n_pixels}"
        );
        FrameValues::new(frames.n_frames(), self.n_backgrounds())
    }

    /// Sets the background images, `[background, pixel]`, and resets their weights to 1. No rows
    /// means no background. An ignored pixel may hold any value.
    pub fn set_backgrounds(&mut self, images: ArrayView2<f64>) -> Result<()> {
        let (detector, (count, width)) = (self.detector()?, images.dim());
        let n_pixels = detector.n_pixels();
        ensure!(
            count == 0 || width == n_pixels,
            Argument,
            "the backgrounds have {width} pixels, but the detector has {n_pixels}"
        );
        ensure!(
            count <= MAX_BACKGROUNDS,
            Argument,
            "there are {count} backgrounds, but the limit is {MAX_BACKGROUNDS}"
        );
        let mut backgrounds = Stack::zeros(count, n_pixels)?;
        for ((l, i), &value) in images.indexed_iter() {
            let is_sound = value.is_finite() && value >= 0.0;
            ensure!(
                is_sound || detector.mask[i] == BAD,
                Argument,
                "background {l}: pixel {i} is {value}, but must be finite and not negative"
            );
            backgrounds[l][i] = if is_sound { value } else { 0.0 };
        }
        let weights = Stack::filled(self.n_frames(), count, 1.0)?;
        let solution = self.run.edit(Change::Backgrounds)?;
        (solution.backgrounds, solution.values.background_weights) = (backgrounds.into(), weights);
        solution.values.frames.iter_mut().for_each(|frame| frame.background_known = false);
        Ok(())
    }
}

/// The setters of the schema's arrays.
impl Plan {
    pub(super) fn set_classes(&mut self, values: Vec<f64>) -> Result<()> {
        let (grid, n_classes) = (self.grid()?, self.n_classes());
        let solution = self.run.edit(Change::Classes)?;
        solution.images = Stack::from_values(n_classes, grid.n_voxels(), values).into();
        forget_poses(&mut solution.values);
        (self.run.grid, self.run.progress.formed) = (Some(grid), true);
        Ok(())
    }

    pub(super) fn set_class_weights(&mut self, values: Vec<f64>) -> Result<()> {
        let sum: f64 = values.iter().sum();
        ensure!(sum > 0.0, Argument, "class_weights are all 0");
        let shares = values.iter().map(|weight| weight / sum);
        self.run.edit(Change::Other)?.class_weights = shares.collect();
        Ok(())
    }

    pub(super) fn set_frozen(&mut self, values: Vec<f64>) -> Result<()> {
        let flags = values.iter().map(|&flag| flag == 1.0);
        self.run.edit(Change::Other)?.frozen = flags.collect();
        Ok(())
    }

    pub(super) fn set_flat_backgrounds(&mut self, values: Vec<f64>) -> Result<()> {
        let images =
            ArrayView2::from_shape((values.len() / self.n_pixels(), self.n_pixels()), &values);
        self.set_backgrounds(images.map_err(|cause| error!(Internal, "{cause}"))?)
    }

    pub(super) fn set_fluence(&mut self, values: Vec<f64>) -> Result<()> {
        for (frame, fluence) in self.run.edit(Change::Fluence)?.values.frames.iter_mut().zip(values)
        {
            (frame.fluence, frame.fluence_known) = (fluence, fluence > 0.0);
        }
        Ok(())
    }

    pub(super) fn set_background_weights(&mut self, weights: Vec<f64>) -> Result<()> {
        let values = &mut self.run.edit(Change::BackgroundWeights)?.values;
        values.background_weights.values_mut().copy_from_slice(&weights);
        for (frame, weights) in values.frames.iter_mut().zip(values.background_weights.rows()) {
            // A 0 beside a weight says that the background is another run's. All 0 says nothing.
            frame.background_known = weights.iter().any(|&weight| weight > 0.0);
        }
        Ok(())
    }

    pub(super) fn set_excluded(&mut self, values: Vec<f64>) -> Result<()> {
        let frames = self.run.edit(Change::Excluded)?.values.frames.iter_mut();
        frames.zip(values).for_each(|(frame, flag)| frame.excluded = flag == 1.0);
        Ok(())
    }
}
