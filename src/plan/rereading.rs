//! The files of a loaded run, and its frames read from them again.

use std::path::PathBuf;

use super::parts::Plan;
use crate::data::{Frames, memory};
use crate::error::{Result, ensure, error};
use crate::io::inherit::{Inheritance, inherit};
use crate::io::input::{Input, Survey};
use crate::io::result::FrameOrigin;
use crate::io::settings::{EarlierFrames, InputSettings};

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

    /// Reads some frames of this loaded run again, on its own pixels. `wanted` is ascending.
    pub(crate) fn read_again(&self, wanted: &[usize], moved: &[PathBuf]) -> Result<Input> {
        let Sources { paths, earlier, .. } = self.own_sources(moved, None)?;
        let mut given = InputSettings { earlier, ..InputSettings::default() };
        given.set("background", "none")?;
        let Inheritance { settings, .. } = inherit(self.origin()?, &paths[0], &given, false)?;
        let survey = Survey::new(&paths, &settings, Some(self.detector()?))?;
        let mut counter = survey.counter()?;
        let frames = survey.frames(|frame| wanted.binary_search(&frame).is_ok(), &mut counter)?;
        self.recognise(&frames, wanted.iter().copied().map(Some))?;
        let origin = survey.origin()?;
        survey.into_input(origin, None, frames, 0, &counter)
    }

    /// Requires that each of `frames` has the photons of the frame that it is said to be in this run.
    pub(super) fn recognise(
        &self,
        frames: &Frames,
        own: impl Iterator<Item = Option<usize>>,
    ) -> Result<()> {
        let (found, n_pixels) = (frames.n_pixels(), self.n_pixels());
        let advice = "has its detector or mask file changed?";
        ensure!(found == n_pixels, File, "its frames had {n_pixels} pixels, not {found}; {advice}");
        let (geometry, photons, origin) = (self.geometry()?, self.photons()?, self.origin()?);
        for (lit, frame) in frames.iter().zip(own).filter_map(|(lit, frame)| Some((lit, frame?))) {
            let found: f64 = geometry.orienting_lit(lit).map(|lit| f64::from(lit.count)).sum();
            ensure!(
                found == photons[frame],
                File,
                "frame {} of {} has {found} photons, but had {} in the run: that file, or its mask, has changed",
                origin.source_index[frame],
                origin.files[origin.source_file[frame] as usize],
                photons[frame]
            );
        }
        Ok(())
    }
}
