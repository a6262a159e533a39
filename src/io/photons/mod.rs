//! Photon files. Each is streamed a frame at a time, and none is ever held whole.

pub mod binary;
mod counts;
mod dense;
mod sparse;

use std::path::{Path, PathBuf};

pub use counts::Counter;

use super::geometry::cxi;
use super::{h5, in_file, shape_text, volume};
use crate::data::detector::MAX_PIXELS;
use crate::data::frames::Lit;
use crate::error::{Result, ensure, error};

/// The most frames that one file may hold.
pub const MAX_FRAMES: usize = i32::MAX as usize;

enum Body {
    Binary(binary::Sparse),
    Ragged(sparse::Ragged),
    Flat(sparse::Flat),
    SparseCxi(sparse::SparseCxi),
    Dense(dense::Stack),
}

/// What a file's header says.
pub struct Layout {
    pub format: &'static str,
    pub n_frames: usize,
    pub frame_shape: Vec<usize>,
    /// The lit pixels of all frames, where the header tells.
    pub n_entries: Option<usize>,
}

impl Layout {
    pub fn n_pixels(&self) -> usize {
        volume(&self.frame_shape)
    }
}

pub struct PhotonFile {
    pub path: PathBuf,
    pub layout: Layout,
    pub hdf5: Option<h5::File>,
    body: Body,
}

/// Takes a frame's index in its file and its lit pixels, which come in any order and may repeat.
pub type Visit<'a> = dyn FnMut(usize, &[Lit]) -> Result<()> + 'a;

/// The frames to read: all of them, or those marked.
#[derive(Clone, Copy)]
pub struct Picks<'a>(pub Option<&'a [bool]>);

impl Picks<'_> {
    fn has(self, frame: usize) -> bool {
        self.0.is_none_or(|picks| picks[frame])
    }
}

impl PhotonFile {
    /// Reads the header. `dataset` names a dense HDF5 stack.
    pub fn open(path: &Path, dataset: Option<&str>) -> Result<Self> {
        in_file(path, || {
            let hdf5 = h5::is_hdf5(path)?.then(|| h5::File::open(path)).transpose()?;
            let (layout, body) = match (&hdf5, dataset) {
                (None, None) => binary::open(path)?,
                (None, Some(name)) => return Err(not_hdf5(name)),
                (Some(file), Some(name)) => dense::open(file, name, "dense HDF5 stack")?,
                (Some(file), None) => open_hdf5(file)?,
            };
            ensure!(
                (1..=MAX_PIXELS).contains(&layout.n_pixels()),
                File,
                "its frames have {} pixels, but a frame has 1 to {MAX_PIXELS}",
                shape_text(&layout.frame_shape)
            );
            let n_frames = layout.n_frames;
            ensure!(
                n_frames <= MAX_FRAMES,
                File,
                "it promises {n_frames} frames, but a file has at most {MAX_FRAMES}"
            );
            Ok(Self { path: path.to_owned(), layout, hdf5, body })
        })
    }

    /// Requires frames of `n_pixels`. A stack of just that many values is one frame.
    pub fn expect_pixels(&mut self, n_pixels: usize, detector: &str) -> Result<()> {
        let found = self.layout.n_pixels();
        if found != n_pixels
            && let Body::Dense(stack) = &mut self.body
        {
            stack.reshape(&mut self.layout, n_pixels);
        }
        ensure!(
            self.layout.n_pixels() == n_pixels,
            File,
            "{}: its frames have {found} pixels, but {detector} has {n_pixels}",
            self.path.display()
        );
        Ok(())
    }

    /// Marks the frames for which the dataset `name` is not 0.
    pub fn filter(&self, name: &str) -> Result<Vec<bool>> {
        in_file(&self.path, || {
            let dataset = self.hdf5.as_ref().ok_or_else(|| not_hdf5(name))?.dataset(name)?;
            let values = dataset.read_exactly::<f64>(self.layout.n_frames, "frames")?;
            Ok(values.iter().map(|&value| value != 0.0 && !value.is_nan()).collect())
        })
    }

    /// Passes the picked frames to `visit`, in order.
    pub fn stream(&self, picks: Picks, counter: &mut Counter, visit: &mut Visit) -> Result<()> {
        in_file(&self.path, || {
            ensure!(
                !counter.scales() || matches!(self.body, Body::Dense(_) | Body::SparseCxi(_)),
                File,
                "it holds photon counts already, so --photon-value does not apply"
            );
            let n_frames = self.layout.n_frames;
            match &self.body {
                Body::Binary(body) => body.stream(picks, counter, visit),
                Body::Ragged(body) => body.stream(picks, counter, visit),
                Body::Flat(body) => body.stream(picks, counter, visit),
                Body::SparseCxi(body) => body.stream(picks, counter, visit),
                Body::Dense(body) => body.stream(n_frames, picks, counter, visit),
            }
        })
    }
}

fn not_hdf5(dataset: &str) -> crate::Error {
    error!(File, "this is not an HDF5 file, so it has no dataset {dataset}")
}

/// Whether an HDF5 file has frames in a place where they are looked for.
pub fn has_frames(file: &h5::File) -> bool {
    file.has("place_ones") || cxi::FRAMES.iter().any(|name| file.has(name))
}

fn open_hdf5(file: &h5::File) -> Result<(Layout, Body)> {
    if file.has("place_ones") {
        return sparse::open_dragonfly(file);
    }
    if file.has(sparse::CXI_INDICES) {
        return sparse::open_cxi(file);
    }
    match cxi::FRAMES.iter().find(|name| file.has(name)) {
        Some(name) => dense::open(file, name, "CXI"),
        None => {
            let mut names = file.dataset_names();
            if names.len() > 12 {
                names.splice(12.., ["...".to_owned()]);
            }
            Err(error!(
                File,
                "it has no photons: datasets place_ones and {} are missing; \
                 name a dense stack with --dataset (the file holds: {})",
                cxi::FRAMES[0],
                names.join(", ")
            ))
        }
    }
}
