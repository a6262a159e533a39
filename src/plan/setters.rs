//! Giving a plan its options and its data. Each call checks everything before it changes anything.

use ndarray::ArrayView2;

use super::Plan;
use super::facts::FACTS;
use crate::backend::cpu::Level;
use crate::data::detector::BAD;
use crate::data::{Detector, Frames, Stack, memory};
use crate::emc::FrameValues;
use crate::error::{Result, ensure};
use crate::options::{self, MAX_BACKGROUNDS, Scope, Value};

impl Plan {
    /// Sets an option. Text is read as the option's own type.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        ensure!(
            FACTS.iter().all(|fact| fact.name != name),
            Argument,
            "{name} is a fact, which can be read but not set"
        );
        let spec = options::spec(name)?;
        let options = self.options.with(spec, &value.into())?;
        Level::named(&options.simd.to_string())?;
        ensure!(
            options.fixed_classes <= self.n_classes,
            Argument,
            "fixed_classes is {}, but there are only {} classes",
            options.fixed_classes,
            self.n_classes
        );
        if (spec.read)(&options) != (spec.read)(&self.options) {
            ensure!(
                spec.scope != Scope::Grid || !self.state.model.has_classes(),
                State,
                "{name} cannot change once classes exist"
            );
            let is_mask = name.starts_with("orient_");
            if spec.scope != Scope::Fit || is_mask {
                self.machine = None;
            }
            if super::backends::DECIDING.contains(&name) {
                self.choice.take();
            }
            match spec.scope {
                Scope::Machine => {}
                Scope::Fit if !is_mask => self.reopen_search(),
                Scope::Fit | Scope::Grid => self.forget_photons(),
            }
        }
        self.options = options;
        Ok(())
    }

    fn forget_photons(&mut self) {
        self.photons.take();
        self.reopen();
    }

    /// A detector with as many pixels as the last keeps the frames and the model, so that a mask
    /// can be changed. Any other clears the frames and the backgrounds.
    pub fn set_detector(&mut self, detector: Detector) -> Result<()> {
        if self.detector.as_ref() == Some(&detector) {
            return Ok(());
        }
        if detector.n_pixels() != self.n_pixels() {
            (self.frames, self.saved_run) = (None, None);
            self.state.values = FrameValues::default();
            self.state.model.backgrounds = Stack::default();
        }
        self.detector = Some(detector);
        self.machine = None;
        self.forget_photons();
        Ok(())
    }

    /// Replaces the frames, and resets their fluences, background weights and exclusions. The
    /// classes stay, which is how a model labels another run.
    pub fn set_frames(&mut self, frames: Frames) -> Result<()> {
        self.replace_values(self.values_for(&frames)?)?;
        self.frames = Some(frames);
        self.frames_changed()
    }

    /// Adds frames after those that the plan has, which keep their values.
    pub fn add_frames(&mut self, more: Frames) -> Result<()> {
        let added = self.values_for(&more)?;
        let Some(frames) = &mut self.frames else { return self.set_frames(more) };
        let values = &mut self.state.values;
        memory::reserve(&mut values.frames, added.frames.len())?;
        frames.reserve(more.n_frames(), more.n_entries())?;
        values.background_weights.append(&added.background_weights)?;
        values.frames.extend(added.frames);
        frames.append(more)?;
        self.frames_changed()
    }

    fn values_for(&self, frames: &Frames) -> Result<FrameValues> {
        let n_pixels = self.detector()?.n_pixels();
        ensure!(
            frames.n_pixels() == n_pixels,
            Argument,
            "the frames have {} pixels, but the detector has {n_pixels}",
            frames.n_pixels()
        );
        FrameValues::new(frames.n_frames(), self.state.model.backgrounds.n_rows())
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
            if value.is_finite() && value >= 0.0 {
                backgrounds[l][i] = value;
            } else {
                ensure!(
                    detector.mask[i] == BAD,
                    Argument,
                    "background {l}: pixel {i} is {value}, but must be finite and not negative"
                );
            }
        }
        self.note_array("backgrounds", backgrounds.values())?;
        self.state.values.reset_background_weights(count)?;
        self.state.model.backgrounds = backgrounds;
        self.reopen();
        Ok(())
    }
}
