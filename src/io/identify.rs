//! What a file is, by its content.

use std::path::Path;

use super::geometry::file::has_own_positions;
use super::geometry::pixel_map::is_pixel_map;
use super::home::Home;
use super::settings::InputSettings;
use super::{h5, in_file, npy, photons, result, table, text};
use crate::data::detector::{BAD, MAX_PIXELS};
use crate::error::Result;

pub enum Content {
    Photons,
    Detector,
    Project,
    Result,
    Model,
    RawMask(Vec<u8>),
    Numpy,
    Blacklist,
    /// As `select` writes it, with its first line.
    Table(String),
    OtherHdf5(&'static str),
}

/// A file of no known kind counts as the likeliest, whose reader then says what is wrong with it.
pub fn identify(path: &Path, expects_photons: bool) -> Result<Content> {
    in_file(path, || {
        if h5::is_hdf5(path)? {
            let home = Home::new(h5::File::open(path)?, None);
            let file = &home.file;
            return Ok(match () {
                () if result::is_result(file) => Content::Result,
                () if photons::has_frames(file) => Content::Photons,
                () if file.has("qx")
                    || is_pixel_map(file) && !expects_photons
                    || has_own_positions(&home) =>
                {
                    Content::Detector
                }
                () if file.has("intens") => Content::Model,
                () if expects_photons || file.has("num_pix") => Content::Photons,
                () if file.has("background") => Content::OtherHdf5("background, HDF5"),
                () if file.has("mask") || file.has("good_pixels") => {
                    Content::OtherHdf5("mask, HDF5")
                }
                () if file.has("scale") => Content::OtherHdf5("a scale for each frame, HDF5"),
                () => Content::OtherHdf5("HDF5; name a dense stack of frames with --dataset"),
            });
        }
        if npy::is_npy(path)? {
            return Ok(Content::Numpy);
        }
        let length = super::open(path)?.1 as usize;
        let start = super::opening(path)?;
        let is_mask = length <= MAX_PIXELS && start.iter().all(|&byte| byte <= BAD);
        let Some(text) = text::opening(path)?.filter(|_| !is_mask) else {
            if is_mask && photons::PhotonFile::open(path, &InputSettings::default()).is_err() {
                return super::read_raw(path).map(Content::RawMask);
            }
            return Ok(Content::Photons);
        };
        let mut lines = text::lines(&text, &['#', ';', '%', '!']).map(|(_, line)| line);
        Ok(match () {
            () if text.starts_with(table::HEADER) => Content::Table(text.lines().take(1).collect()),
            () if lines.clone().any(|line| line.starts_with('[')) => Content::Project,
            () if lines.by_ref().take(100).all(|line| text::switch(line).is_some()) => {
                Content::Blacklist
            }
            () => Content::Detector,
        })
    })
}
