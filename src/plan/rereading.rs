//! The files of a loaded run, and its frames read from them again.

use std::path::PathBuf;

use super::parts::Plan;
use crate::data::{Frames, memory};
use crate::error::{Result, ensure, error};
use crate::io::inherit::{Inheritance, inherit};
use crate::io::input::{Input, Survey};
use crate::io::result::FrameOrigin;
use crate::io::settings::{EarlierFrames, InputSettings};
use crate::io::witness::{SAMPLE, Witness};

/// Photon files, of which the first may be those of the earlier run.
pub struct Sources {
    pub paths: Vec<PathBuf>,
    pub earlier: EarlierFrames,
    /// Whether the earlier run's filter applies to the other files.
    pub with_filter: bool,
}

impl Sources {
    /// All the frames of files that the earlier run may not have had.
    pub fn other(paths: &[PathBuf]) -> Self {
        Self { paths: paths.to_vec(), earlier: EarlierFrames::default(), with_filter: false }
    }
}

impl Plan {
    pub(super) fn origin(&self) -> Result<&FrameOrigin> {
        let origin = self.problem.origin.as_deref();
        origin.ok_or_else(|| error!(State, "its frames came from no file"))
    }

    /// The files of this loaded run, with all its frames or only the `kept` ones.
    pub(super) fn own_sources(&self, moved: &[PathBuf], kept: Option<&[usize]>) -> Result<Sources> {
        let (origin, values) = (self.origin()?, &self.run.solution.values.frames);
        let all = memory::collect(0..self.n_frames())?;
        let excluded = origin.places().zip(values).filter(|(_, frame)| frame.excluded);
        let earlier = EarlierFrames {
            picks: origin.marks(kept.unwrap_or(&all))?,
            excluded: memory::gather(excluded.map(|(place, _)| place))?,
        };
        Ok(Sources { paths: origin.paths(moved)?, earlier, with_filter: false })
    }

    /// The same with all frames, for a job whose photon files are its arguments.
    pub(super) fn named_sources(&self, photons: &[PathBuf]) -> Result<Sources> {
        let (origin, advice) = (self.origin()?, "name the photon files where they are now");
        let paths = (0..origin.files.len()).map(|file| origin.locate(file, photons, advice));
        self.own_sources(&paths.collect::<Result<Vec<_>>>()?, None)
    }

    /// The files of this loaded run, and the settings that read its frames as it did.
    fn own_input(&self, moved: &[PathBuf]) -> Result<(Vec<PathBuf>, InputSettings)> {
        let Sources { paths, earlier, .. } = self.own_sources(moved, None)?;
        let mut given = InputSettings { earlier, ..InputSettings::default() };
        given.set("background", "none")?;
        let Inheritance { settings, .. } = inherit(self.origin()?, &paths[0], &given, false)?;
        Ok((paths, settings))
    }

    /// What tells the files of this loaded run from others, however they are masked or binned now.
    pub(crate) fn witness(&self, moved: &[PathBuf]) -> Result<Witness> {
        let (origin, geometry) = (self.origin()?, self.geometry()?);
        let counted = match origin.settings.contains_key("bin") {
            true => self.binned_pixels_that_orient(moved).ok(),
            false => None,
        };
        // Unbinned, the result alone has the answer.
        let own = (origin.file_pixels == self.n_pixels() && counted.is_none())
            .then(|| memory::collect((0..self.n_pixels()).map(|pixel| geometry.orients(pixel))));
        Ok(Witness::new(origin, &self.photons()?, counted.or(own.transpose()?)))
    }

    /// For each pixel of the files, whether its bin orients. The result does not store the bins.
    fn binned_pixels_that_orient(&self, moved: &[PathBuf]) -> Result<Vec<bool>> {
        let ((paths, settings), geometry) = (self.own_input(moved)?, self.geometry()?);
        let survey = Survey::new(&paths, &settings, Some(self.detector()?))?;
        let counted = survey.pixels_in(|bin| bin < geometry.n_pixels() && geometry.orients(bin))?;
        // A few frames show the pixels that never hold a count, which move their bins.
        let (mut counter, step) = (survey.counter()?, self.n_frames().div_ceil(SAMPLE));
        survey.frames(|frame| frame.is_multiple_of(step), &mut counter)?;
        let (_, bins, _) = survey.finish(&counter)?;
        ensure!(bins.has_places_of(self.detector()?), File, "its files give other bins now");
        Ok(counted)
    }

    /// Reads some frames of this loaded run again, on its own pixels. `wanted` is ascending.
    pub(crate) fn read_again(&self, wanted: &[usize], moved: &[PathBuf]) -> Result<Input> {
        let (paths, settings) = self.own_input(moved)?;
        let survey = Survey::new(&paths, &settings, Some(self.detector()?))?;
        let mut counter = survey.counter()?;
        let frames = survey.frames(|frame| wanted.binary_search(&frame).is_ok(), &mut counter)?;
        let origin = survey.origin()?;
        self.recognise(&frames, wanted.iter().copied().map(Some), &origin.files)?;
        survey.into_input(origin, None, frames, 0, &counter)
    }

    /// Requires that each of `frames` has the photons of the frame that it is said to be in this run.
    /// They were read from `files`.
    pub(super) fn recognise(
        &self,
        frames: &Frames,
        own: impl Iterator<Item = Option<usize>>,
        files: &[String],
    ) -> Result<()> {
        let (found, n_pixels) = (frames.n_pixels(), self.n_pixels());
        let advice = "has its detector or mask file changed?";
        ensure!(found == n_pixels, File, "its frames had {n_pixels} pixels, not {found}; {advice}");
        let (geometry, photons, origin) = (self.geometry()?, self.photons()?, self.origin()?);
        for (lit, frame) in frames.iter().zip(own).filter_map(|(lit, frame)| Some((lit, frame?))) {
            let counts = geometry.orienting_lit(lit).map(|lit| u64::from(lit.count));
            let found = counts.sum::<u64>() as f64;
            ensure!(
                found == photons[frame],
                File,
                "frame {} of {} has {found} photons, but had {} in the run: that file, or its mask, has changed",
                origin.source_index[frame],
                files[origin.source_file[frame] as usize],
                photons[frame]
            );
        }
        Ok(())
    }
}
