//! A plan to and from files.

use std::path::{Path, PathBuf};

use ndarray::aview1;

use super::ranks::near;
use super::{Plan, share};
use crate::cluster::Cluster;
use crate::error::{Result, ensure};
use crate::io::input::Input;
use crate::io::model::{self, StartModel};
use crate::io::result::{self, OCCUPANCY, Origin, ResultFile};
use crate::io::settings::Settings;
use crate::io::{in_file, shape_text};

const OTHER_FRAMES: &str = "the frames differ";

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
        let input = share::read(&paths, &parsed, self.detector().ok(), &Cluster::ALONE)?;
        match self.difference_from(&input)? {
            None => self.resume_with(input),
            // They may yet prove to be one rank's share, and then the saved backgrounds hold.
            Some(OTHER_FRAMES) => self.start_with(input).map(|()| self.forget_changes()),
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
    ///
    /// Of several ranks, all must call this, and rank 0 writes the results of all to its `path`.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.cluster().together("save", || {
            self.meet("")?;
            let snapshot = self.joint_snapshot()?;
            if self.cluster.rank() > 0 {
                return Ok(());
            }
            let checksum = snapshot.text("frames_checksum")?;
            let origin = self.origin.as_ref().filter(|origin| origin.frames_checksum == *checksum);
            result::write(path.as_ref(), &snapshot, origin)
        })
    }

    /// The plan in a result file, without its frames. Give it the same frames to go on with the run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref(), true)
    }

    /// A run that is about to get its frames has no use for the results, which grow with frames
    /// times classes on every rank.
    pub(crate) fn from_file(path: &Path, with_results: bool) -> Result<Self> {
        let file = ResultFile::read_without(path, if with_results { &[] } else { &[OCCUPANCY] })?;
        let mut plan = in_file(path, || Self::restore(&file.snapshot, with_results))?;
        plan.origin = file.origin;
        Ok(plan)
    }

    /// What sets `input` apart from the input of the saved run that this plan waits to go on with.
    pub(crate) fn difference_from(&self, input: &Input) -> Result<Option<&'static str>> {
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
        } else if awaited
            .is_none_or(|run| format!("{:016x}", run.checksum) != input.origin.frames_checksum)
        {
            Some(OTHER_FRAMES)
        } else if !self.origin.as_ref().is_none_or(has_start) {
            Some("the background or the blacklist differs")
        } else {
            None
        })
    }

    pub(crate) fn resume_with(&mut self, input: Input) -> Result<()> {
        self.set_frames(input.frames)?;
        self.note_origin(input.origin, input.warnings);
        Ok(())
    }

    pub(crate) fn start_with(&mut self, input: Input) -> Result<()> {
        let (own, n_frames) = (input.share(), input.origin.source_index.len());
        self.set_detector(input.detector)?;
        if n_frames > 0 {
            self.set_frames(input.frames)?;
        }
        let given = |name| input.origin.settings.contains_key(name);
        if input.backgrounds.nrows() > 0 || given("background") || given("detector") {
            self.set_backgrounds(input.backgrounds.view())?;
        }
        for (name, values) in
            [("background_weights", input.background_weights), ("excluded", input.excluded)]
        {
            if let Some(values) = values {
                let width = values.len() / n_frames.max(1);
                self.set_array(
                    name,
                    aview1(&values[own.start * width..own.end * width]).into_dyn(),
                )?;
            }
        }
        self.note_origin(input.origin, input.warnings);
        Ok(())
    }

    fn note_origin(&mut self, origin: Origin, warnings: Vec<String>) {
        warnings.into_iter().for_each(|warning| self.warn(warning));
        if !origin.files.is_empty() {
            self.origin = Some(origin);
        }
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
