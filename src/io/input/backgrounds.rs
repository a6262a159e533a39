//! Stacks the backgrounds of a run's files, and gives each frame its weights on that stack.

use std::ops::Range;
use std::path::Path;

use super::survey::Survey;
use crate::data::detector::BAD;
use crate::data::memory;
use crate::error::{Result, ensure};
use crate::io::background::{self, MAX_IMAGES};
use crate::io::photons::Counter;
use crate::io::settings::is_none;
use crate::io::{in_file, model};

/// One file's part in the stack.
struct Part {
    /// Empty for a file that has no background.
    images: Range<usize>,
    /// `[frame, image]`, for all its frames.
    weights: Option<Vec<f64>>,
}

fn is_same(first: &[f64], second: &[f64]) -> bool {
    bytemuck::cast_slice::<f64, u64>(first) == bytemuck::cast_slice::<f64, u64>(second)
}

impl Survey<'_> {
    fn n_backgrounds(&self) -> usize {
        self.geometry.backgrounds.len() / self.geometry.n_pixels()
    }

    fn read_background(&self, path: &Path) -> Result<Vec<f64>> {
        background::read(path, &self.frame.0, self.settings.photon_value)
    }

    /// The places of `images` in the stack, to which they are added if they are new and fit.
    fn stack(&mut self, images: &[f64]) -> Result<Range<usize>> {
        let (n_pixels, n_held) = (self.geometry.n_pixels(), self.n_backgrounds());
        let (count, all) = (images.len() / n_pixels, &mut self.geometry.backgrounds);
        let is_at = |first: &usize| is_same(&all[first * n_pixels..][..images.len()], images);
        if let Some(first) = (0..(n_held + 1).saturating_sub(count)).find(is_at) {
            return Ok(first..first + count);
        }
        if n_held + count > MAX_IMAGES {
            return Ok(0..0);
        }
        memory::reserve(all, images.len())?;
        all.extend_from_slice(images);
        Ok(n_held..n_held + count)
    }

    /// `given` are the images that serve this file in place of its own.
    fn part(&mut self, file: usize, given: Option<Range<usize>>) -> Result<Part> {
        let path = &self.paths[file];
        let Some(home) = self.reopen(path, self.files[file].0)?.hdf5 else {
            return Ok(Part { images: given.unwrap_or(0..0), weights: None });
        };
        let (picks, n_pixels) = (self.picks(file)?, self.geometry.n_pixels());
        let own =
            in_file(path, || background::own(&home, &self.frame.0, self.settings.photon_value));
        let part = match given {
            None => {
                let advice = "--background replaces it, or `none` drops it";
                let images = self.stack(&own.map_err(|cause| cause.advised(advice))?)?;
                let read = || background::weights(&home, &picks, images.len());
                let weights = if images.is_empty() { None } else { in_file(path, read)? };
                Part { images, weights }
            }
            Some(images) => {
                let serving =
                    &self.geometry.backgrounds[images.start * n_pixels..images.end * n_pixels];
                // A file's weights are for its own images, or for some that are kept elsewhere.
                let weights = if own.is_ok_and(|own| own.is_empty() || is_same(&own, serving)) {
                    background::weights(&home, &picks, images.len()).unwrap_or_else(|cause| {
                        home.warn(format!("its background weights are not applied: {cause}"));
                        None
                    })
                } else {
                    if self.settings.background.is_none() {
                        home.warn("the detector file's background serves in place of its own; --background chooses".into());
                    }
                    None
                };
                Part { images, weights }
            }
        };
        self.warnings.add(path.display(), home.take_warnings());
        Ok(part)
    }

    pub(super) fn read_backgrounds(&mut self) -> Result<()> {
        let (list, n_files) = (self.settings.project.backgrounds.clone(), self.files.len());
        let n_lines = list.len();
        let is_matched = list.is_empty() || n_lines == n_files;
        ensure!(is_matched, File, "background_list has {n_lines} lines for {n_files} photon files");
        if let Some(path) = &self.settings.background {
            let is_read = !is_none(path) && list.is_empty();
            self.geometry.backgrounds =
                if is_read { self.read_background(path)? } else { Vec::new() };
        }
        let for_all = Some(0..self.n_backgrounds()).filter(|images| !images.is_empty());
        let mut parts = Vec::new();
        let is_dropped = self.settings.background.as_deref().is_some_and(is_none);
        for file in (0..n_files).filter(|_| !is_dropped) {
            let listed = list.get(file).map(|path| self.read_background(path)).transpose()?;
            let listed = listed.map(|images| self.stack(&images)).transpose()?;
            let given = listed.filter(|images| !images.is_empty()).or(for_all.clone());
            parts.push(self.part(file, given)?);
        }
        let scale = self.settings.project.background_scale.clone();
        let mut ranges = parts.iter().map(|part| part.images.clone());
        let Some(first) = ranges.find(|images| !images.is_empty()) else {
            if let Some(path) = scale {
                self.warnings.one(path.display(), "there is no background for it to scale");
            }
            return Ok(());
        };
        let files = parts.iter_mut().zip(self.paths);
        for (part, path) in files.filter(|(part, _)| part.images.is_empty()) {
            part.images = first.clone();
            let warning = format!(
                "it has no background, or one past the run's limit of {MAX_IMAGES}, so the first one serves"
            );
            self.warnings.one(path.display(), warning);
        }
        if let Some(path) = scale {
            self.scale(&mut parts, &path)?;
        }
        let has_weights = parts.iter().any(|part| part.weights.is_some());
        let files = parts.iter().zip(self.paths);
        for (_, path) in files.filter(|(part, _)| has_weights && part.weights.is_none()) {
            let text = "it has no background weights, as other files do, so its own start from 1";
            self.warnings.one(path.display(), text);
        }
        if has_weights || parts.iter().any(|part| part.images != first) {
            self.background_weights = Some(self.weights(&parts)?);
        }
        Ok(())
    }

    /// Takes each frame's weight from a Dragonfly project's bgscale_file.
    fn scale(&mut self, parts: &mut [Part], path: &Path) -> Result<()> {
        let mut scale = model::read_scale(path, self.n_file_frames())?;
        let all = memory::filled(scale.len(), true)?;
        self.warnings.add(path.display(), background::fill_unknown(&mut scale, &all, "scale"));
        let mut rest = &scale[..];
        for (part, &(n_frames, _)) in parts.iter_mut().zip(&self.files) {
            let (own, width);
            ((own, rest), width) = (rest.split_at(n_frames), part.images.len());
            part.weights = Some(memory::collect((0..n_frames * width).map(|i| own[i / width]))?);
        }
        Ok(())
    }

    /// `[picked frame, background]`, with 0 on the backgrounds of other files.
    fn weights(&self, parts: &[Part]) -> Result<Vec<f64>> {
        let (mut table, width) = (Vec::new(), self.n_backgrounds());
        for (file, Part { images, weights }) in parts.iter().enumerate() {
            let picks = self.picks(file)?;
            for frame in (0..picks.len()).filter(|&frame| picks[frame]) {
                let weight = |image: usize| match weights {
                    _ if !images.contains(&image) => 0.0,
                    Some(weights) => weights[frame * images.len() + image - images.start],
                    None => 1.0,
                };
                memory::reserve(&mut table, width)?;
                table.extend((0..width).map(weight));
            }
        }
        Ok(table)
    }

    /// A background that outshines the frames is in another unit, or is a sum over frames.
    pub(super) fn question_background_level(&self, counter: &Counter) -> Option<String> {
        let geometry = &self.geometry;
        let total = |image: &[f64]| {
            let pixels = image.iter().zip(&geometry.mask);
            let rates = pixels.filter(|(rate, mask)| **mask != BAD && rate.is_normal());
            rates.map(|(rate, _)| rate.max(0.0)).sum::<f64>()
        };
        let dimmest =
            geometry.backgrounds.chunks(geometry.n_pixels()).map(total).reduce(f64::min)?;
        let mean_weight = |weights: &Vec<f64>| {
            weights.iter().sum::<f64>() / (weights.len() / self.n_backgrounds()) as f64
        };
        let expected = dimmest * self.background_weights.as_ref().map_or(1.0, mean_weight);
        let found = counter.photons_a_frame()?;
        (expected > 3.0 * found).then(|| {
            format!(
                "the background has {expected:.3e} photons a frame, but the frames only {found:.3e}; \
                 it must be in photons a pixel and frame, so give another --background"
            )
        })
    }
}
