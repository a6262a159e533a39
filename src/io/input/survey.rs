//! What is known of a run's files while their headers are read.

use std::path::{Path, PathBuf};

use crate::data::memory;
use crate::error::{Result, ensure};
use crate::io::geometry::FileGeometry;
use crate::io::geometry::binning::Binning;
use crate::io::geometry::crystfel::Panels;
use crate::io::photons::PhotonFile;
use crate::io::settings::InputSettings;
use crate::io::shape_text;
use crate::io::shapes::{FrameShape, agree, long_axes};
use crate::io::warnings::Warnings;

/// What the headers say, before any frame is read.
pub struct Survey<'a> {
    pub(super) paths: &'a [PathBuf],
    /// With what a CrystFEL geometry adds to them.
    pub(super) settings: InputSettings,
    pub(super) geometry: FileGeometry,
    pub(super) panels: Option<Panels>,
    pub(super) binning: Option<Binning>,
    /// The file or object that the positions came from, for messages.
    pub(super) detector_name: String,
    /// The fullest shape that the detector or a photon file gives to a frame, and which gave it.
    pub(super) frame: (FrameShape, String),
    /// For each file, its number of frames and those that the filter picks.
    pub(super) files: Vec<(usize, Option<Vec<bool>>)>,
    /// 1 for each frame of the files that the blacklist or a project's selection excludes.
    pub(super) exclusions: Option<Vec<f64>>,
    /// `[frame, background]`, for the picked frames.
    pub(super) background_weights: Option<Vec<f64>>,
    pub(super) warnings: Warnings,
}

impl Survey<'_> {
    pub fn open(&self, path: &Path) -> Result<PhotonFile> {
        let mut file = PhotonFile::open(path, &self.settings)?;
        file.expect_pixels(self.geometry.n_pixels(), &self.detector_name)?;
        let (found, (expected, source)) = (&file.layout.frame.lengths, &self.frame);
        ensure!(
            agree(found, &expected.lengths),
            File,
            "{}: its frames are {}, but {source} describes {}",
            path.display(),
            shape_text(&long_axes(found)),
            shape_text(&long_axes(&expected.lengths))
        );
        Ok(file)
    }

    pub(super) fn reopen(&self, path: &Path, n_frames: usize) -> Result<PhotonFile> {
        let file = self.open(path)?;
        let is_same = file.layout.n_frames == n_frames;
        ensure!(is_same, File, "{}: it changed while it was read", path.display());
        Ok(file)
    }

    pub(super) fn n_file_frames(&self) -> usize {
        self.files.iter().map(|file| file.0).sum()
    }

    /// For each frame of a file, whether the filter picks it.
    pub(super) fn picks(&self, file: usize) -> Result<Vec<bool>> {
        let (n_frames, picks) = &self.files[file];
        picks.as_deref().map_or_else(|| memory::filled(*n_frames, true), memory::copy)
    }
}
