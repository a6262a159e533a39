//! What a run takes over from an earlier result: its files and their settings, its mask and its
//! backgrounds, and what it found wrong with the detector.

use std::path::{Path, PathBuf};

use ndarray::aview1;

use super::parts::Plan;
use super::rereading::Sources;
use super::share;
use crate::cluster::Cluster;
use crate::data::detector::{BAD, GOOD};
use crate::data::memory;
use crate::data::optics::Optics;
use crate::error::{Result, ensure, error};
use crate::io::geometry::is_same_scale;
use crate::io::inherit::{Inheritance, inherit};
use crate::io::input::Input;
use crate::io::result::FrameOrigin;
use crate::io::settings::InputSettings;
use crate::io::{background, failed, in_file};
use crate::options::{OPTIONS, Scope};

/// A result that was loaded from `path`.
pub struct Earlier<'a> {
    pub plan: &'a Plan,
    pub path: &'a Path,
}

impl Plan {
    /// Reads this rank's share with the settings of `earlier`, wherever `given` has none.
    pub(super) fn read_after(
        &self,
        earlier: &Earlier,
        sources: Sources,
        given: &InputSettings,
    ) -> Result<(Input, Inheritance)> {
        // Reading may take minutes, so a missing GPU is reported first.
        self.check_backend()?;
        earlier.read(sources, given, &self.cluster)
    }

    /// Starts on `input`, with what `earlier` has learned of the detector and the backgrounds.
    pub(super) fn start_after(
        &mut self,
        earlier: &Earlier,
        mut input: Input,
        inheritance: &Inheritance,
    ) -> Result<()> {
        let known = earlier.frames_in(&input, &inheritance.settings)?;
        if known.iter().any(Option::is_some) {
            self.warn(in_file(earlier.path, || earlier.recognise(&input, &known, inheritance))?);
        }
        let takes_backgrounds = earlier.has_backgrounds_for(&input, inheritance);
        if takes_backgrounds {
            earlier.lend_backgrounds(&mut input)?;
        }
        self.start_with(input)?;
        if known.contains(&None) {
            self.warn_if_blind_to_blanks(earlier.plan);
        }
        self.take_optics(earlier);
        self.take_calibration(earlier, inheritance)?;
        self.take_held_values(earlier.plan, &known, takes_backgrounds)
    }

    fn take_optics(&mut self, earlier: &Earlier) {
        let (own, theirs) = (self.optics(), earlier.plan.optics());
        self.warn(earlier.question_optics(own));
        self.set_optics(own.or(theirs), |_| false);
    }

    fn take_calibration(&mut self, earlier: &Earlier, inheritance: &Inheritance) -> Result<()> {
        let calibration = &earlier.plan.run.calibration;
        if self.detector()?.has_places_of(earlier.plan.detector()?) {
            self.run.calibration = calibration.clone();
            return Ok(());
        }
        let Inheritance { settings, taken, .. } = inheritance;
        let is_centre_given = settings.beam_centre.is_some() && !taken.contains_key("beam_centre");
        let refits = calibration.centre != [0.0; 2]
            && !is_centre_given
            && !self.options.is_given("fit_beam_centre");
        if refits {
            self.set("fit_beam_centre", true)?;
        }
        let centre = if refits { ", and the beam centre is fitted anew" } else { "" };
        self.warn([earlier.says(&format!(
            "its pixels lie elsewhere, so its mask, faulty pixels and fitted centre are not taken over{centre}"
        ))]);
        Ok(())
    }

    /// Values that are not fitted stay what they were for the `known` frames.
    fn take_held_values(
        &mut self,
        model: &Self,
        known: &[Option<usize>],
        has_backgrounds: bool,
    ) -> Result<()> {
        let theirs = &model.run.solution.values;
        let mut take = |name, value: &dyn Fn(usize, usize) -> f64| {
            let mut values = memory::collect(self.array(name)?.iter().copied())?;
            let width = (values.len() / known.len().max(1)).max(1);
            for (row, frame) in values.chunks_mut(width).zip(known) {
                let Some(frame) = *frame else { continue };
                row.iter_mut().enumerate().for_each(|(at, slot)| *slot = value(frame, at));
            }
            self.set_array(name, aview1(&values).into_dyn())
        };
        let is_any = known.iter().any(Option::is_some);
        if is_any && !model.options.fit_fluence {
            take("fluence", &|frame, _| theirs.frames[frame].fluence)?;
        }
        if is_any && has_backgrounds && !model.options.fit_background_weights {
            take("background_weights", &|frame, at| theirs.background_weights[frame][at])?;
        }
        Ok(())
    }

    /// Sets the options that `model` was given, but for those that `is_left_out`.
    pub(super) fn take_options(
        &mut self,
        model: &Self,
        is_left_out: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let specs = OPTIONS.iter();
        let specs = specs.filter(|spec| matches!(spec.scope, Scope::Fit | Scope::Grid));
        let mut names = specs.map(|spec| spec.name).filter(|name| !is_left_out(name));
        names.try_for_each(|name| match model.options.is_given(name) {
            true => self.set(name, model.get(name)?),
            false => Ok(()),
        })
    }
}

impl Earlier<'_> {
    pub fn says(&self, text: &str) -> String {
        format!("{}: {text}", self.path.display())
    }

    /// Reads a rank's share with this run's settings, wherever `given` has none.
    pub fn read(
        &self,
        sources: Sources,
        given: &InputSettings,
        cluster: &Cluster,
    ) -> Result<(Input, Inheritance)> {
        let (model, nothing) = (self.plan, FrameOrigin::default());
        let first = sources.paths.get(sources.earlier.picks.len()).or(sources.paths.first());
        let first = first.ok_or_else(|| error!(Argument, "there is no photon file to read"))?;
        let given = InputSettings { earlier: sources.earlier, ..given.clone() };
        let origin = model.origin().unwrap_or(&nothing);
        let inheritance = inherit(origin, first, &given, sources.with_filter)?;
        let hints = inheritance.warnings.iter().map(|text| self.says(text));
        let detector = model.detector()?;
        let mut input = share::read(&sources.paths, &inheritance.settings, Some(detector), cluster)
            .map_err(|cause| hints.clone().fold(cause, |cause, hint| cause.advised(&hint)))?;
        input.warnings.extend(hints);
        if inheritance.keeps_mask && input.detector.has_places_of(detector) {
            self.lend_mask(&mut input)?;
        }
        Ok((input, inheritance))
    }

    /// Requires that the `known` frames of `input` are this run's. Gives a warning if it is not sure.
    fn recognise(
        &self,
        input: &Input,
        known: &[Option<usize>],
        inheritance: &Inheritance,
    ) -> Result<Option<String>> {
        let (model, files) = (self.plan, &input.origin.files);
        let outcome = model.recognise(&input.frames, known.iter().copied(), files);
        let must_be_alike =
            inheritance.keeps_counts && input.detector.mask == model.detector()?.mask;
        if outcome.is_ok() || must_be_alike {
            return outcome.map(|()| None);
        }
        // Other pixels or values give other counts, so the files are looked at as the run saw them.
        let origin = model.origin()?;
        let paths = Vec::from_iter(files[..origin.files.len()].iter().map(PathBuf::from));
        let witness = model.witness(&paths)?;
        let mut numbers = memory::gather(known.iter().flatten().map(|&d| origin.source_file[d]))?;
        numbers.dedup();
        for number in numbers.into_iter().map(|number| number as usize) {
            witness.open(number, &paths[number])?;
        }
        Ok(witness.caveat().map(|text| self.says(&text)))
    }

    /// A warning, if patterns have another size with these optics.
    pub fn question_optics(&self, own: Optics) -> Option<String> {
        let theirs = self.plan.optics();
        let scales = own.scale().zip(theirs.scale()).or(own.distance.zip(theirs.distance));
        scales.is_some_and(|(own, theirs)| !is_same_scale(own, theirs)).then(|| {
            self.says("it has another distance or wavelength, so its patterns have another size")
        })
    }

    /// Whether this run's backgrounds are to serve in place of any that `input` has.
    pub fn has_backgrounds_for(&self, input: &Input, inheritance: &Inheritance) -> bool {
        let is_given = inheritance.settings.background.is_some()
            && !inheritance.taken.contains_key("background");
        let has_own = !input.backgrounds.is_empty() && !self.began_with(input);
        !is_given && (inheritance.keeps_backgrounds || !has_own)
    }

    /// Whether this run's backgrounds have a value for each pixel that `input` uses.
    pub fn covers(&self, input: &Input) -> Result<bool> {
        let (own, theirs) = (&input.detector, self.plan.detector()?);
        let is_covered = |i: usize| {
            theirs.mask[i] != BAD && (theirs.x[i] - own.x[i]).hypot(theirs.y[i] - own.y[i]) < 0.5
        };
        Ok(own.n_pixels() == theirs.n_pixels() && own.usable().all(is_covered))
    }

    /// For each frame of this rank's share, which frame it was in the earlier run.
    fn frames_in(&self, input: &Input, settings: &InputSettings) -> Result<Vec<Option<usize>>> {
        if settings.earlier.picks.is_empty() {
            return memory::filled(input.frames.n_frames(), None);
        }
        let theirs = memory::collect(self.plan.origin()?.places())?;
        let own = input.origin.places().skip(input.first_frame).take(input.frames.n_frames());
        memory::collect(own.map(|place| theirs.binary_search(&place).ok()))
    }

    /// Leaves out the pixels that the earlier run left out. The others keep their corrections' unit.
    fn lend_mask(&self, input: &mut Input) -> Result<()> {
        let (own, theirs) = (&mut input.detector, self.plan.detector()?);
        if own.mask.iter().zip(&theirs.mask).all(|(own, theirs)| own >= theirs) {
            return Ok(());
        }
        own.mask.iter_mut().zip(&theirs.mask).for_each(|(own, &theirs)| *own = theirs.max(*own));
        let can_orient = own.mask.contains(&GOOD);
        ensure!(can_orient, File, "{}", self.says("its mask leaves these files no pixel"));
        let total = |correction: &[f64]| own.usable().map(|i| correction[i]).sum::<f64>();
        let factor = total(&theirs.correction) / total(&own.correction);
        own.correction.iter_mut().for_each(|value| *value *= factor);
        if let Some(images) = input.backgrounds.as_slice_mut() {
            background::clean(images, &own.mask);
        }
        input.sum_up_start();
        Ok(())
    }

    /// Whether the earlier run started from the backgrounds of `input`, which it may have improved.
    fn began_with(&self, input: &Input) -> bool {
        let frames = self.plan.run.solution.values.frames.iter();
        let checksum = input.start_checksum(frames.map(|frame| frame.excluded));
        self.plan.origin().is_ok_and(|origin| origin.start_checksum == checksum)
    }

    fn lend_backgrounds(&self, input: &mut Input) -> Result<()> {
        let images = &self.plan.run.solution.backgrounds;
        if images.n_rows() == 0 {
            return Ok(());
        }
        let are_alike = self.covers(input)?;
        // The run's own background file has been read for these pixels, whatever they are.
        if !are_alike && !input.backgrounds.is_empty() {
            return Ok(());
        }
        ensure!(
            are_alike,
            State,
            "{}",
            self.says(
                "its backgrounds are for other pixels; give --background FILE or --background none"
            )
        );
        if images.n_rows() != input.backgrounds.nrows() {
            input.background_weights = None;
        }
        let (shape, values) = ((images.n_rows(), images.width()), memory::copy(images.values())?);
        input.backgrounds = ndarray::Array2::from_shape_vec(shape, values).map_err(failed)?;
        input.sum_up_start();
        Ok(())
    }
}
