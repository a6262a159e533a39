//! Joins photon files, a detector, a mask and backgrounds into the input of one run.

mod backgrounds;
mod masks;
mod positions;
mod survey;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::Array2;
pub use positions::{brings_positions, has_positions};
pub use survey::Survey;

use super::filter::Picker;
use super::geometry::FileGeometry;
use super::geometry::binning::Binning;
use super::photons::{Counter, PhotonFile};
use super::result::FrameOrigin;
use super::settings::InputSettings;
use super::shapes::{FrameShape, long_axes};
use super::warnings::Warnings;
use super::{background, failed, in_file, selection};
use crate::data::detector::BAD;
use crate::data::frames::mix;
use crate::data::optics::Optics;
use crate::data::{Detector, Frames, memory};
use crate::error::{Result, ensure, error};

pub struct Input {
    pub detector: Detector,
    /// Those of `origin` from `first_frame` on; of several ranks, one's share.
    pub frames: Frames,
    pub first_frame: usize,
    /// `[background, pixel]`
    pub backgrounds: Array2<f64>,
    /// `[frame, background]`, for all the frames of `origin`.
    pub background_weights: Option<Vec<f64>>,
    /// 1 for each frame that the blacklist excludes.
    pub excluded: Option<Vec<f64>>,
    pub origin: FrameOrigin,
    pub optics: Optics,
    pub warnings: Vec<String>,
}

impl Input {
    /// The places of `frames` among those of `origin`.
    pub fn share(&self) -> Range<usize> {
        self.first_frame..self.first_frame + self.frames.n_frames()
    }

    /// Of the backgrounds with these exclusions. Result files store it, so its recipe never changes.
    pub fn start_checksum(&self, excluded: impl Iterator<Item = bool>) -> String {
        let excluded = (0..).zip(excluded).filter_map(|(frame, is_out)| is_out.then_some(frame));
        let words = self.backgrounds.iter().map(|value| value.to_bits()).chain(excluded);
        format!("{:016x}", words.fold(1, mix))
    }

    /// Notes the backgrounds and exclusions.
    pub fn sum_up_start(&mut self) {
        let excluded = self.excluded.iter().flatten().map(|&flag| flag != 0.0);
        self.origin.start_checksum = self.start_checksum(excluded);
    }
}

impl<'a> Survey<'a> {
    pub fn new(
        paths: &'a [PathBuf],
        settings: &InputSettings,
        fallback: Option<&Detector>,
    ) -> Result<Self> {
        let mut settings = settings.clone();
        let mut warnings = Warnings::default();
        let (mut geometry, panels, name) =
            positions::find(paths.first(), &mut settings, fallback, &mut warnings)?;
        warnings.add(&name, std::mem::take(&mut geometry.warnings));
        let mut survey = Self {
            paths,
            settings,
            frame: (FrameShape::plain(&geometry.shape), name.clone()),
            geometry,
            panels,
            binning: None,
            detector_name: name,
            files: Vec::new(),
            exclusions: None,
            background_weights: None,
            warnings,
        };
        survey.warn_of_repeats();
        let (mut first_setup, mut picker) = (None, Picker::new(&survey.settings)?);
        // One at a time: a run may have more files than a process may keep open.
        for path in paths {
            let mut photons = survey.open(path)?;
            let picks = picker.pick(&mut photons)?;
            survey.add(&photons, picks)?;
            survey.compare_setup(&photons, &mut first_setup)?;
            survey.warnings.add(path.display(), photons.take_warnings());
        }
        picker.finish()?;
        survey.exclusions = survey.read_exclusions()?;
        survey.read_masks()?;
        survey.read_backgrounds()?;
        survey.adjust()?;
        Ok(survey)
    }

    fn warn_of_repeats(&mut self) {
        let mut seen = HashSet::new();
        for path in self.paths {
            if path.canonicalize().is_ok_and(|place| !seen.insert(place)) {
                let text = "it is named more than once, so its frames count more than once";
                self.warnings.one(path.display(), text);
            }
        }
    }

    /// Notes a file's frames and their shape.
    fn add(&mut self, photons: &PhotonFile, picks: Option<Vec<bool>>) -> Result<()> {
        let (own, known) = (&photons.layout.frame, &mut self.frame);
        if self.files.is_empty() {
            known.0.is_x_slow = own.is_x_slow;
        }
        if long_axes(&own.lengths).len() > long_axes(&known.0.lengths).len() {
            *known = (own.clone(), photons.path.display().to_string());
        }
        ensure!(
            own.is_x_slow == known.0.is_x_slow || long_axes(&own.lengths).len() < 2,
            File,
            "{}: its axes attribute has x and y the other way round from the files before it",
            photons.path.display()
        );
        self.files.push((photons.layout.n_frames, picks));
        Ok(())
    }

    fn read_exclusions(&self) -> Result<Option<Vec<f64>>> {
        let n_frames = self.n_file_frames();
        let read = |path| selection::read_blacklist(path, Some(n_frames));
        let listed = self.settings.blacklist.as_deref().map(read).transpose()?;
        let (parity, earlier) =
            (self.settings.project.kept_parity, &self.settings.earlier.excluded);
        if parity.is_none() && earlier.is_empty() {
            return Ok(listed);
        }
        let mut excluded = listed.map_or_else(|| memory::zeros(n_frames), Ok)?;
        for (place, flag) in excluded.iter_mut().filter(|flag| **flag == 0.0).enumerate() {
            *flag = f64::from(parity.is_some_and(|kept| place % 2 != kept));
        }
        earlier.iter().for_each(|&place| excluded[place] = 1.0);
        Ok(Some(excluded))
    }

    fn adjust(&mut self) -> Result<()> {
        let name = Path::new(&self.detector_name);
        in_file(name, || self.geometry.adjust(&self.settings))?;
        self.warnings.add(&self.detector_name, std::mem::take(&mut self.geometry.warnings));
        // A fault in the detector should show before the frames are read, and with its likely cause.
        in_file(name, || self.geometry.detector()).map_err(|cause| {
            let hints = self.warnings.lines().into_iter().filter(|line| line.contains("mask"));
            hints.fold(cause, |cause, hint| cause.advised(&hint))
        })?;
        let side = self.settings.bin.filter(|&side| side > 1);
        self.binning = side.map(|side| Binning::new(&self.geometry, side)).transpose()?;
        Ok(())
    }

    /// 1 for each frame that the blacklist excludes.
    pub fn excluded(&self, origin: &FrameOrigin) -> Result<Option<Vec<f64>>> {
        self.exclusions.as_deref().map(|all| origin.of_frames(all)).transpose()
    }

    /// Reads some of the frames that the filter picks, which are counted from 0.
    pub fn frames(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        counter: &mut Counter,
    ) -> Result<Frames> {
        let binning = &self.binning;
        let mut frames =
            Frames::empty(binning.as_ref().map_or(self.geometry.n_pixels(), |bins| bins.n_bins))?;
        let mut places = 0..;
        for (path, (n_frames, picks)) in self.paths.iter().zip(&self.files) {
            let is_read = |d: usize| {
                picks.as_ref().is_none_or(|picks| picks[d]) && places.next().is_some_and(&is_wanted)
            };
            let picks = memory::collect((0..*n_frames).map(is_read))?;
            if !picks.contains(&true) {
                continue;
            }
            self.reopen(path, *n_frames)?.stream(Some(&picks), counter, |lit| {
                let target =
                    |pixel: u32| binning.as_ref().map_or(pixel, |bins| bins.bin_of[pixel as usize]);
                frames
                    .push_sparse(lit.iter().map(|lit| (target(lit.pixel).into(), lit.count.into())))
            })?;
        }
        Ok(frames)
    }

    /// `counter` has seen all the frames.
    pub fn into_input(
        mut self,
        origin: FrameOrigin,
        excluded: Option<Vec<f64>>,
        frames: Frames,
        first_frame: usize,
        counter: &Counter,
    ) -> Result<Input> {
        let n_pixels = frames.n_pixels();
        let level = self.question_background_level(counter);
        let (background_weights, optics) = (self.background_weights.take(), self.geometry.optics());
        let (geometry, detector, mut warnings) = self.finish(counter)?;
        warnings.extend(level);
        let shape = (geometry.backgrounds.len() / n_pixels, n_pixels);
        let backgrounds = Array2::from_shape_vec(shape, geometry.backgrounds).map_err(failed)?;
        let mut input = Input {
            detector,
            frames,
            first_frame,
            backgrounds,
            background_weights,
            excluded,
            origin,
            optics,
            warnings,
        };
        input.sum_up_start();
        Ok(input)
    }

    /// For each pixel of the files, whether it goes into one of the marked pixels of the run.
    pub fn pixels_in(&self, is_marked: impl Fn(usize) -> bool) -> Result<Vec<bool>> {
        let target = |i: usize| self.binning.as_ref().map_or(i, |bins| bins.bin_of[i] as usize);
        let pixels = self.geometry.mask.iter().enumerate();
        memory::collect(pixels.map(|(i, &mask)| mask != BAD && is_marked(target(i))))
    }

    pub fn counter(&self) -> Result<Counter> {
        let wanted = memory::collect(self.geometry.mask.iter().map(|&mask| mask != BAD))?;
        Counter::new(wanted, self.settings.photon_value)
    }

    /// The binned pixels, their detector and all warnings, once `counter` has seen the frames.
    pub fn finish(mut self, counter: &Counter) -> Result<(FileGeometry, Detector, Vec<String>)> {
        let mut warnings = self.warnings.lines();
        warnings.extend(counter.warnings());
        counter.dead_pixels().for_each(|pixel| self.geometry.mask[pixel] = BAD);
        let n_faults = background::clean(&mut self.geometry.backgrounds, &self.geometry.mask);
        if n_faults > 0 {
            warnings.push(format!(
                "{n_faults} NaN, infinite or negative background values were read as 0"
            ));
        }
        let geometry = match &self.binning {
            Some(binning) => binning.merge(&self.geometry)?,
            None => self.geometry,
        };
        let detector = in_file(Path::new(&self.detector_name), || geometry.detector())?;
        Ok((geometry, detector, warnings))
    }

    /// Where each frame will come from.
    pub fn origin(&self) -> Result<FrameOrigin> {
        let mut origin =
            FrameOrigin { settings: self.settings.for_result(), ..FrameOrigin::default() };
        origin.file_pixels = self.geometry.n_pixels();
        for (number, (path, (n_frames, picks))) in (0..).zip(self.paths.iter().zip(&self.files)) {
            origin.files.push(std::path::absolute(path).map_err(failed)?.to_string_lossy().into());
            origin.file_frames.push(*n_frames as i32);
            let picked = (0..*n_frames).filter(|&d| picks.as_ref().is_none_or(|picks| picks[d]));
            let count = picks.as_ref().map_or(*n_frames, |_| picked.clone().count());
            in_file(path, || {
                memory::reserve(&mut origin.source_file, count)?;
                memory::reserve(&mut origin.source_index, count)
            })?;
            origin.source_file.extend(std::iter::repeat_n(number, count));
            origin.source_index.extend(picked.map(|frame| frame as i32));
        }
        if let (Some(path), true) = (self.paths.first(), origin.source_index.is_empty()) {
            return Err(match self.settings.given.get("filter") {
                Some(name) => error!(File, "{}: the filter {name} picks no frame", path.display()),
                None => error!(File, "{}: it holds no frames", path.display()),
            });
        }
        Ok(origin)
    }
}
