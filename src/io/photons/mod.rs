//! Photon files. Each is streamed a frame at a time, and none is ever held whole.

pub mod binary;
mod counts;
mod dense;
mod sparse;
mod stack;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub use counts::Counter;
use counts::{Sink, Stream};

use super::geometry::nexus;
use super::home::{CXI_FRAMES, Home};
use super::settings::InputSettings;
use super::shapes::FrameLayout;
use super::{h5, in_file};
use crate::data::frames::Lit;
use crate::error::{Result, bail, ensure, error};

enum Body {
    Plain(Stream),
    /// An HDF5 stack, whose axes may yet be taken another way.
    Dense(stack::Stack),
}

pub struct PhotonFile {
    pub path: PathBuf,
    pub layout: FrameLayout,
    pub hdf5: Option<Home>,
    body: Body,
    /// The setting: stored values that are no counts.
    bad_values: Option<Vec<RangeInclusive<f64>>>,
}

impl PhotonFile {
    /// Reads the header.
    pub fn open(path: &Path, settings: &InputSettings) -> Result<Self> {
        in_file(path, || {
            let (hdf5, layout, body) = match (h5::is_hdf5(path)?, &settings.dataset) {
                (false, None) => {
                    binary::open(path).map(|(layout, rest)| (None, layout, Body::Plain(rest)))?
                }
                (false, Some(name)) => return Err(not_hdf5(name)),
                (true, _) => open_hdf5(h5::File::open(path)?, settings)?,
            };
            layout.check()?;
            let bad_values = settings.bad_values.clone();
            Ok(Self { path: path.to_owned(), layout, hdf5, body, bad_values })
        })
    }

    /// Takes these axes of a dense HDF5 dataset as those that count frames.
    pub fn set_frame_axes(&mut self, axes: Vec<usize>) -> Result<()> {
        if let (Body::Dense(stack), Some(home)) = (&mut self.body, &mut self.hdf5) {
            self.layout = in_file(&self.path, || stack.lay_out(home, Some(axes)))?;
        }
        in_file(&self.path, || self.layout.check())
    }

    /// What has been found in the file so far that its user should know.
    pub fn take_warnings(&self) -> Vec<String> {
        self.hdf5.as_ref().map(Home::take_warnings).unwrap_or_default()
    }

    /// Requires frames of `n_pixels`. A stack of just that many values is one frame.
    pub fn expect_pixels(&mut self, n_pixels: usize, detector: &str) -> Result<()> {
        let found = self.layout.n_pixels();
        if found != n_pixels
            && let Body::Dense(stack) = &self.body
            && let Some(axes) = stack.axes_for(n_pixels)
        {
            self.set_frame_axes(axes)?;
        }
        ensure!(
            self.layout.n_pixels() == n_pixels,
            File,
            "{}: its frames have {found} pixels, but {detector} has {n_pixels}",
            self.path.display()
        );
        Ok(())
    }

    /// Requires as many frames as the file had in an earlier run.
    pub fn expect_frames(&self, n_frames: usize) -> Result<()> {
        let (found, name) = (self.layout.n_frames, self.path.display());
        let is_same = found == n_frames;
        ensure!(is_same, File, "{name}: it has {found} frames, but had {n_frames} in the run");
        Ok(())
    }

    /// The HDF5 file, in which this dataset is sought.
    pub fn home_of(&self, dataset: &str) -> Result<&Home> {
        self.hdf5.as_ref().ok_or_else(|| not_hdf5(dataset))
    }

    /// Passes the picked frames to `visit`, in order.
    pub fn stream(
        &self,
        picks: Option<&[bool]>,
        counter: &mut Counter,
        mut visit: impl FnMut(&[Lit]) -> Result<()>,
    ) -> Result<()> {
        in_file(&self.path, || {
            ensure!(
                !(counter.scales() && self.layout.are_counts),
                File,
                "it holds photon counts already, so --photon-value does not apply"
            );
            counter.bad_values = self.bad_values.clone().unwrap_or_default();
            counter.suspect_value = None;
            let sink = &mut Sink { picks, counter, visit: &mut visit };
            let stack = match &self.body {
                Body::Plain(stream) => return stream(sink),
                Body::Dense(stack) => stack,
            };
            if self.bad_values.as_ref().is_none_or(|given| !given.is_empty()) {
                sink.counter.bad_values.extend(stack.bad_values.clone());
                sink.counter.suspect_value = stack.greatest;
            }
            stack.stream(&self.hdf5.as_ref().expect("a stack is in an HDF5 file").file, sink)?;
            if std::mem::take(&mut counter.has_unwritten) {
                let text = "parts of its frames were never written, and read as the dataset's fill \
                            value, which passes for darkness; if the file is incomplete, --filter them out";
                counter.unwritten.one(self.path.display(), text);
            }
            Ok(())
        })
    }
}

fn not_hdf5(dataset: &str) -> crate::Error {
    error!(File, "this is not an HDF5 file, so it has no dataset {dataset}")
}

/// Where CXI or NeXus has a file's dense frames, and which of them it is.
fn usual_frames(file: &h5::File) -> Option<(String, &'static str)> {
    let cxi = CXI_FRAMES.iter().find(|name| file.has(name));
    cxi.map(|&name| (name.to_owned(), "CXI")).or_else(|| Some((nexus::frames(file)?, "NeXus")))
}

/// Whether an HDF5 file has frames in a place where they are looked for.
pub fn has_frames(file: &h5::File) -> bool {
    file.has("place_ones") || usual_frames(file).is_some()
}

fn open_hdf5(
    file: h5::File,
    settings: &InputSettings,
) -> Result<(Option<Home>, FrameLayout, Body)> {
    let named = settings.dataset.clone().map(|name| (name, stack::ANY_STACK));
    let frames = named.or_else(|| usual_frames(&file));
    let mut home = Home::new(file, frames.as_ref().map(|(name, _)| name.as_str()));
    let has = |name| settings.dataset.is_none() && home.file.has(name);
    let (layout, stream) = match frames {
        _ if has("place_ones") => sparse::open_dragonfly(&home.file)?,
        _ if has(sparse::CXI_INDICES) => sparse::open_cxi(&home)?,
        Some((name, format)) => {
            let mut stack = stack::Stack::open(&home, &name, format, settings)?;
            stack::warn_of_the_rest(&home, settings);
            let layout = stack.lay_out(&mut home, None)?;
            return Ok((Some(home), layout, Body::Dense(stack)));
        }
        None => bail!(
            File,
            "it has no photons: datasets place_ones and {} are missing; \
             name a dense stack with --dataset ({})",
            CXI_FRAMES[0],
            home.file.listing()
        ),
    };
    Ok((Some(home), layout, Body::Plain(stream)))
}
