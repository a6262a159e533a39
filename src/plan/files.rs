//! A plan to and from files.

use std::path::{Path, PathBuf};

use ndarray::aview1;

use super::Plan;
use crate::error::{Result, ensure};
use crate::io::input::{self, Input};
use crate::io::model::{self, StartModel};
use crate::io::result::{self, Origin, ResultFile};
use crate::io::settings::Settings;
use crate::io::{in_file, shape_text};

impl Plan {
    /// Replaces the frames, detector and backgrounds with those of files, read as the command does.
    ///
    /// `settings` are the command's input flags by name, such as `("detector", "det.h5")`. Where
    /// the files bring no detector the plan's own serves, and then its backgrounds stay unless the
    /// files have some. With no photon file, only the detector and backgrounds are read. A loaded
    /// plan that is given the input of its run goes on from where it was saved.
    pub fn read_files(
        &mut self,
        photons: &[impl AsRef<Path>],
        settings: &[(&str, &str)],
    ) -> Result<()> {
        let mut parsed = Settings::default();
        settings.iter().try_for_each(|(name, value)| parsed.set(name, value))?;
        let paths: Vec<PathBuf> = photons.iter().map(|path| path.as_ref().to_owned()).collect();
        let input = input::read(&paths, &parsed, self.detector().ok())?;
        match self.difference_from(&input)? {
            None => self.resume_with(input),
            Some(_) => self.start_with(input),
        }
    }

    /// Sets the classes from a result file, a Dragonfly model or raw float64, on this plan's grid.
    pub fn read_classes(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.detector()?;
        let model = model::read(path)?;
        in_file(path, || self.start_from(&model))
    }

    /// Writes the result file. What was at `path` is replaced only when the new file is whole.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let snapshot = self.snapshot()?;
        let checksum = snapshot.text("frames_checksum")?;
        let origin = self.origin.as_ref().filter(|origin| origin.frames_checksum == *checksum);
        result::write(path.as_ref(), &snapshot, origin)
    }

    /// The plan in a result file, without its frames. Give it the same frames to go on with the run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = ResultFile::read(path.as_ref())?;
        let mut plan = in_file(path.as_ref(), || Self::restore(&file.snapshot))?;
        plan.origin = file.origin;
        Ok(plan)
    }

    /// What sets `input` apart from the input of the saved run that this plan waits to go on with.
    pub(crate) fn difference_from(&self, input: &Input) -> Result<Option<&'static str>> {
        let near = |a: &[f64], b: &[f64]| {
            a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(1.0))
        };
        // Another machine may round the positions otherwise.
        let has_detector = self.detector().is_ok_and(|own| {
            let new = &input.detector;
            own.mask == new.mask
                && near(&own.x, &new.x)
                && near(&own.y, &new.y)
                && near(&own.correction, &new.correction)
        });
        let has_start = |origin: &Origin| origin.start_checksum == input.origin.start_checksum;
        let awaited = self.saved_run.as_ref().filter(|_| self.frames.is_none());
        Ok(if !has_detector {
            Some("the detector or its mask differs")
        } else if awaited.is_none_or(|run| run.checksum != input.frames.checksum()) {
            Some("the frames differ")
        } else if !self.origin.as_ref().is_none_or(has_start) {
            Some("the background or the blacklist differs")
        } else {
            None
        })
    }

    pub(crate) fn resume_with(&mut self, input: Input) -> Result<()> {
        self.set_frames(input.frames)?;
        self.note_origin(input.origin, input.warnings)
    }

    pub(crate) fn start_with(&mut self, input: Input) -> Result<()> {
        self.set_detector(input.detector)?;
        if input.frames.n_frames() > 0 {
            self.set_frames(input.frames)?;
        }
        let given = |name| input.origin.settings.contains_key(name);
        if input.backgrounds.nrows() > 0 || given("background") || given("detector") {
            self.set_backgrounds(input.backgrounds.view())?;
        }
        for (name, values) in
            [("background_weights", input.background_weights), ("excluded", input.excluded)]
        {
            values.map_or(Ok(()), |values| self.set_array(name, aview1(&values).into_dyn()))?;
        }
        self.note_origin(input.origin, input.warnings)
    }

    fn note_origin(&mut self, mut origin: Origin, warnings: Vec<String>) -> Result<()> {
        warnings.into_iter().for_each(|warning| self.warn(warning));
        if !origin.files.is_empty() {
            origin.frames_checksum = self.get("frames_checksum")?.to_string();
            self.origin = Some(origin);
        }
        Ok(())
    }

    pub(crate) fn start_from(&mut self, model: &StartModel) -> Result<()> {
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
            let are_shares =
                weights.iter().all(|weight| (0.0..=1.0).contains(weight)) && weights.sum() > 0.0;
            ensure!(
                are_shares && weights.len() == shape[0],
                File,
                "dataset class/weight does not hold each class's share"
            );
        }
        self.set_array("classes", model.images.view())?;
        model
            .weights
            .as_ref()
            .map_or(Ok(()), |weights| self.set_array("class_weights", weights.view()))
    }
}
