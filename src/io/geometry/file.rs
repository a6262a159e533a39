//! The files that say where pixels are.

use std::path::Path;

use super::{FileGeometry, crystfel, cxi, dragonfly, nexus, pixel_map};
use crate::error::{Result, bail, error};
use crate::io::home::Home;
use crate::io::photons::PhotonFile;
use crate::io::settings::InputSettings;
use crate::io::shapes::{FrameShape, is_x_slow};
use crate::io::{background, h5, in_file, mask, text, wavelength};

/// A detector file that has been opened, though some wait for the frames and the settings.
pub enum DetectorFile {
    Placed(Box<FileGeometry>),
    Dragonfly(Box<FileGeometry>),
    Panels(Box<crystfel::Panels>),
    /// CXI or NeXus.
    Entry(Box<Home>),
}

impl DetectorFile {
    pub fn open(path: &Path) -> Result<Self> {
        in_file(path, || {
            if h5::is_hdf5(path)? {
                let file = h5::File::open(path)?;
                let frames = nexus::frames(&file);
                let home = Home::new(file, frames.as_deref());
                return Ok(match () {
                    () if home.file.has("qx") => {
                        Self::Dragonfly(dragonfly::read_hdf5(&home)?.into())
                    }
                    () if pixel_map::is_pixel_map(&home.file) => {
                        Self::Placed(pixel_map::read(&home)?.into())
                    }
                    () if !home.entry.is_empty() => Self::Entry(home.into()),
                    () => bail!(
                        File,
                        "it is no detector: dataset qx is missing, as are a pixel map's x and y \
                         and a CXI or NeXus entry"
                    ),
                });
            }
            let text = text::read(path)?;
            Ok(match crystfel::is_geometry(&text) {
                true => Self::Panels(crystfel::parse(&text, path.parent().unwrap_or(path))?.into()),
                false => Self::Dragonfly(dragonfly::parse_text(&text)?.into()),
            })
        })
    }

    pub fn place(
        self,
        photons: Option<&PhotonFile>,
        settings: &InputSettings,
    ) -> Result<FileGeometry> {
        match self {
            Self::Placed(geometry) => Ok(*geometry),
            Self::Dragonfly(mut geometry) => {
                geometry.warnings.extend(dragonfly::question_mask(&geometry.mask, settings));
                Ok(*geometry)
            }
            Self::Panels(panels) => panels.place(photons, settings.distance.is_some()),
            Self::Entry(home) => read_entry(&home, photons, settings),
        }
    }
}

pub fn has_own_positions(home: &Home) -> bool {
    cxi::has_positions(home) || nexus::has_positions(home)
}

/// The positions that a CXI or NeXus file gives to frames of this shape, if it gives any.
pub fn own_positions(home: &Home, frame: &FrameShape) -> Result<Option<FileGeometry>> {
    if cxi::has_positions(home) {
        return cxi::read_positions(home, frame).map(Some);
    }
    nexus::has_positions(home).then(|| nexus::read_positions(home, &frame.lengths)).transpose()
}

/// The shape of a frame, for a file that serves as a detector only.
fn frame_shape(home: &Home, photons: Option<&PhotonFile>) -> Result<FrameShape> {
    let kept = cxi::KeptPixels::read(home)?.map(|kept| kept.frame_shape);
    if let Some(lengths) = kept.or_else(|| cxi::map_shape(home)) {
        return Ok(FrameShape::plain(&lengths));
    }
    let n_axes = match cxi::count_modules(home)? {
        Some(n_modules) => 2 + usize::from(n_modules > 1),
        None => nexus::frame_rank(home).unwrap_or(2),
    };
    let items = ["data", "mask", "pixel_mask"].map(|name| home.item(name));
    let of_dataset = |name: String| {
        let shape = home.file.shape_of(&name)?;
        let lengths = shape[shape.len().saturating_sub(n_axes)..].to_vec();
        Some(FrameShape { lengths, is_x_slow: is_x_slow(&home.file, &name) == Some(true) })
    };
    let own =
        [home.frames.clone()].into_iter().chain(items.into_iter().flatten()).find_map(of_dataset);
    own.or(photons.map(|photons| photons.layout.frame.clone()))
        .ok_or_else(|| error!(File, "dataset {} is missing", home.frames))
}

/// Positions, mask and backgrounds of a file that serves as a detector only.
fn read_entry(
    home: &Home,
    photons: Option<&PhotonFile>,
    settings: &InputSettings,
) -> Result<FileGeometry> {
    let no_positions = || {
        error!(
            File,
            "it has no pixel positions: its detector lacks xyz_map, corner_position, \
             NXdetector_module and beam_center_x"
        )
    };
    if !has_own_positions(home) {
        return Err(no_positions());
    }
    let frame = frame_shape(home, photons)?;
    FileGeometry::count_pixels(&frame.lengths)?;
    let mut geometry = own_positions(home, &frame)?.ok_or_else(no_positions)?;
    // A mask that is named by its dataset is in the photon files.
    if settings.mask_dataset.is_none() || settings.mask.is_some() {
        let mut reader = mask::Reader::new(&geometry, &frame, settings, &[]);
        let (mask, warnings) = (reader.own(home, &[])?, reader.warnings);
        geometry.mask = mask.unwrap_or(geometry.mask);
        geometry.warnings.extend(warnings);
    }
    if settings.background.is_none() {
        geometry.backgrounds = background::own(home, &frame, settings.photon_value)?;
    }
    if settings.wavelength.is_none() {
        geometry.wavelength = wavelength::of_file(home).map(|(_, metres)| metres);
    }
    geometry.warnings.extend(home.take_warnings());
    Ok(geometry)
}
