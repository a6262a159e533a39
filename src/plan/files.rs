//! A plan's input from files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::aview1;

use super::parts::Plan;
use super::ranks::near;
use super::rereading::Sources;
use super::sequel::Earlier;
use super::share;
use crate::cluster::Cluster;
use crate::data::optics::Optics;
use crate::error::{ErrorKind, Result, ensure};
use crate::io::input::Input;
use crate::io::model::{self, StartModel};
use crate::io::result::FrameOrigin;
use crate::io::settings::InputSettings;
use crate::io::{in_file, shape_text};

const OTHER_FRAMES: &str = "the frames differ";

impl Plan {
    /// Replaces the frames, detector and backgrounds with those of files, read as the command does.
    ///
    /// `settings` are the command's input flags by name, such as `("detector", "det.h5")`. Where
    /// the files bring no detector the plan's own serves, and then its backgrounds stay unless the
    /// files have some. With no photon file, only the detector and backgrounds are read.
    ///
    /// Until it is given another detector, a loaded plan keeps its input settings where `settings`
    /// have none, and with them its mask and backgrounds. If it is given the input of its run, it
    /// goes on from where it was saved.
    pub fn read_files(
        &mut self,
        photons: &[impl AsRef<Path>],
        settings: &[(&str, &str)],
    ) -> Result<()> {
        let mut parsed = InputSettings::default();
        settings.iter().try_for_each(|(name, value)| parsed.set(name, value))?;
        let paths: Vec<PathBuf> = photons.iter().map(|path| path.as_ref().to_owned()).collect();
        let earlier = self.as_earlier().filter(|_| !paths.is_empty());
        let result = earlier.as_ref().map(|earlier| earlier.path.to_owned());
        let (input, keeps_backgrounds) = match earlier {
            Some(earlier) => self.read_as(&earlier, &paths, &parsed)?,
            None => (self.read_as_given(&paths, &parsed)?, false),
        };
        self.atomically(|plan| {
            match plan.difference_from(&input)? {
                None => plan.resume_with(input)?,
                Some(difference) => {
                    plan.take_input(input, keeps_backgrounds)?;
                    // They may yet prove to be one rank's share, and then the saved backgrounds hold.
                    if difference == OTHER_FRAMES {
                        plan.run.forget_changes();
                    }
                }
            }
            if let Some(result) = result {
                plan.problem.loaded = Some((result, plan.detector()?.stamp()));
            }
            Ok(())
        })
    }

    /// This plan, if it was loaded and its detector is still the one that its settings give.
    fn as_earlier(&self) -> Option<Earlier<'_>> {
        let (path, stamp) = self.problem.loaded.as_ref()?;
        (self.detector().ok()?.stamp() == *stamp).then_some(Earlier { plan: self, path })
    }

    fn read_as_given(&self, paths: &[PathBuf], given: &InputSettings) -> Result<Input> {
        let own = self.detector().ok().map(|detector| &***detector);
        share::read(paths, given, own, &Cluster::ALONE)
    }

    /// Reads as `classify` would, and says whether the plan's backgrounds stay.
    fn read_as(
        &self,
        earlier: &Earlier,
        paths: &[PathBuf],
        given: &InputSettings,
    ) -> Result<(Input, bool)> {
        let (mut input, inheritance) =
            match earlier.read(Sources::other(paths), given, &Cluster::ALONE) {
                Ok(read) => read,
                Err(cause) if cause.kind() == ErrorKind::Memory => return Err(cause),
                // The files may be of another detector, which they describe themselves.
                Err(cause) => {
                    let text = format!("its input settings cannot serve for these files: {cause}");
                    let mut input = self.read_as_given(paths, given).map_err(|_| cause)?;
                    input.warnings.push(earlier.says(&text));
                    return Ok((input, false));
                }
            };
        if !input.detector.has_places_of(self.detector()?) {
            let text = "its pixels lie elsewhere, so its mask, faulty pixels and fitted centre are not taken over";
            input.warnings.push(earlier.says(text));
        }
        // An option that the caller has set outlasts what the files say.
        let is_held = ["wavelength", "distance"].iter().any(|name| self.options.is_given(name));
        input.warnings.extend(earlier.question_optics(input.optics).filter(|_| !is_held));
        let keeps_backgrounds = self.n_backgrounds() > 0
            && earlier.has_backgrounds_for(&input, &inheritance)
            && earlier.covers(&input)?;
        Ok((input, keeps_backgrounds))
    }

    /// Sets the classes from a result file, a Dragonfly model or raw float64, on this plan's grid.
    pub fn read_classes(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.detector()?;
        let model = model::read(path)?;
        in_file(path, || self.atomically(|plan| plan.start_from(&model)))
    }

    /// What sets `input` apart from the input of the saved run that this plan waits to go on with.
    pub(super) fn difference_from(&self, input: &Input) -> Result<Option<&'static str>> {
        let has_detector = self.detector().is_ok_and(|own| {
            let new = &input.detector;
            let pairs = [(&own.x, &new.x), (&own.y, &new.y), (&own.correction, &new.correction)];
            own.mask == new.mask && pairs.iter().all(|(a, b)| near(a, b, &own.mask))
        });
        let has_start = |origin: &FrameOrigin| origin.start_checksum == input.origin.start_checksum;
        let is_waiting = self.run.saved.is_some() && self.frames().is_err();
        Ok(if !has_detector {
            Some("the detector or its mask differs")
        } else if !is_waiting
            || self.frames_checksum(&Cluster::ALONE)? != input.origin.frames_checksum
        {
            Some(OTHER_FRAMES)
        } else if !self.problem.origin.as_deref().is_none_or(has_start) {
            Some("the background or the blacklist differs")
        } else {
            None
        })
    }

    pub(super) fn resume_with(&mut self, input: Input) -> Result<()> {
        self.set_frames(input.frames)?;
        self.note_origin(input.origin, input.optics, input.warnings);
        Ok(())
    }

    pub(super) fn start_with(&mut self, input: Input) -> Result<()> {
        self.take_input(input, false)
    }

    fn take_input(&mut self, mut input: Input, keeps_backgrounds: bool) -> Result<()> {
        let (own, n_frames) = (input.share(), input.origin.source_index.len());
        self.set_detector(input.detector)?;
        if n_frames > 0 {
            self.set_frames(input.frames)?;
        }
        let given = |name| input.origin.settings.contains_key(name);
        if keeps_backgrounds {
            let is_as_many = input.backgrounds.nrows() == self.n_backgrounds();
            input.background_weights.take_if(|_| !is_as_many);
        } else if input.backgrounds.nrows() > 0 || given("background") || given("detector") {
            self.set_backgrounds(input.backgrounds.view())?;
        }
        // Whoever says that there is no background does not want one chosen.
        if given("background") && self.n_backgrounds() == 0 {
            self.rule_out("background_count")?;
        }
        let arrays =
            [("background_weights", input.background_weights), ("excluded", input.excluded)];
        for (name, values) in arrays {
            let Some(values) = values else { continue };
            let width = values.len() / n_frames.max(1);
            self.set_array(name, aview1(&values[own.start * width..own.end * width]).into_dyn())?;
        }
        self.note_origin(input.origin, input.optics, input.warnings);
        Ok(())
    }

    fn note_origin(&mut self, origin: FrameOrigin, optics: Optics, warnings: Vec<String>) {
        self.set_optics(optics, |name| origin.settings.contains_key(name));
        self.warn(warnings);
        if !origin.files.is_empty() {
            self.problem.origin = Some(Arc::new(origin));
        }
    }

    pub(super) fn start_from(&mut self, model: &StartModel) -> Result<()> {
        self.require_count("classes")?;
        // The classes that an automatic run starts from bring their grid with them.
        if self.picks_voxel() {
            self.set("voxel_size", model.voxel_size.unwrap_or(1.0))?;
        }
        if let &[_, size, _] = model.images.shape()
            && self.run.has_to_choose
            && self.run.grid.is_none()
            && model.voxel_size.is_some()
            && !self.options.is_given("model_size")
        {
            self.set("model_size", size as i64)?;
        }
        let (shape, voxel_size) = (self.shape("classes")?, self.get_real("voxel_size")?);
        let found = model.images.shape();
        let fits = found == shape || found == [shape.iter().product::<usize>()];
        ensure!(
            fits && model.voxel_size.is_none_or(|size| size == voxel_size),
            File,
            "its classes are {} voxels{}, but this run's are {} voxels of size {voxel_size}",
            shape_text(found),
            model.voxel_size.map_or(String::new(), |size| format!(" of size {size}")),
            shape_text(&shape)
        );
        if let Some(weights) = &model.weights {
            let are_shares = weights.iter().all(|weight| (0.0..=1.0).contains(weight));
            let is_sound = are_shares && weights.sum() > 0.0 && weights.len() == shape[0];
            ensure!(is_sound, File, "dataset class/weight does not hold each class's share");
            self.set_array("class_weights", weights.view())?;
        }
        self.set_array("classes", model.images.view())
    }
}
