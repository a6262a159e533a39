//! Where the pixels are, from any detector format, and the detector that a plan gets from that.

pub mod binning;
pub mod crystfel;
pub mod cxi;
pub mod dragonfly;

use std::path::Path;

use super::photons::PhotonFile;
use super::settings::{Length, Settings};
use super::{h5, in_file, shape_text, text, volume};
use crate::data::detector::{BAD, MAX_PIXELS};
use crate::data::{Detector, Polarisation, memory};
use crate::error::{Result, ensure, error};

/// The pixels of a frame as a file stores them. Lengths are in detector pixels.
pub struct Geometry {
    pub format: &'static str,
    pub shape: Vec<usize>,
    /// NaN for a pixel that has no place on the detector.
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// Added to `distance`.
    pub depth: Vec<f64>,
    pub area: Vec<f64>,
    pub distance: Option<f64>,
    /// Of a Dragonfly detector, in the unit of its q.
    pub ewald_radius: Option<f64>,
    /// In metres.
    pub pixel_size: Option<f64>,
    /// The file's own; without it the correction follows from the positions.
    pub correction: Option<Vec<f64>>,
    /// A plan's own detector is taken as it is: not tidied, and its correction not scaled.
    pub is_plans_own: bool,
    pub mask: Vec<u8>,
    /// Whole images, one after another.
    pub backgrounds: Vec<f64>,
    pub warnings: Vec<String>,
}

/// A detector file that has been opened, though a CrystFEL geometry still waits for its frames.
pub enum DetectorFile {
    Placed(Box<Geometry>),
    Panels(crystfel::Panels),
}

impl DetectorFile {
    pub fn open(path: &Path) -> Result<Self> {
        in_file(path, || {
            if h5::is_hdf5(path)? {
                let file = h5::File::open(path)?;
                let geometry = if file.has("entry_1") {
                    cxi::read(&file)?
                } else {
                    dragonfly::read_hdf5(&file)?
                };
                return Ok(Self::Placed(geometry.into()));
            }
            let text = text::read(path)?;
            Ok(match crystfel::is_geometry(&text) {
                true => Self::Panels(crystfel::parse(&text)?),
                false => Self::Placed(dragonfly::parse_text(&text)?.into()),
            })
        })
    }

    /// The dataset in which this file expects the frames.
    pub fn dataset(&self) -> Option<&str> {
        match self {
            Self::Placed(_) => None,
            Self::Panels(panels) => panels.dataset.as_deref(),
        }
    }

    pub fn place(self, photons: Option<&PhotonFile>, settings: &Settings) -> Result<Geometry> {
        match self {
            Self::Placed(geometry) => Ok(*geometry),
            Self::Panels(panels) => panels.place(photons, settings.distance.is_some()),
        }
    }
}

/// Undoes the rounding that a regular grid suffers in a file, so that every format agrees on which
/// side of a radius its pixels lie.
fn snapped(position: f64) -> f64 {
    let quarter = (4.0 * position).round() / 4.0;
    if (position - quarter).abs() < 1e-6 { quarter + 0.0 } else { position }
}

impl Geometry {
    /// Pixels that have no place yet.
    fn unplaced(format: &'static str, shape: &[usize]) -> Result<Self> {
        let n = volume(shape);
        ensure!(
            (1..=MAX_PIXELS).contains(&n),
            File,
            "it describes {} pixels, but a detector has 1 to {MAX_PIXELS}",
            shape_text(shape)
        );
        Ok(Self {
            format,
            shape: shape.to_vec(),
            x: memory::filled(n, f64::NAN)?,
            y: memory::filled(n, f64::NAN)?,
            depth: memory::zeros(n)?,
            area: memory::filled(n, 1.0)?,
            distance: None,
            ewald_radius: None,
            pixel_size: None,
            correction: None,
            is_plans_own: false,
            mask: memory::zeros(n)?,
            backgrounds: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// One flat panel, with x the column and y the row.
    pub fn grid(shape: &[usize]) -> Result<Self> {
        let columns = shape.last().copied().unwrap_or(1);
        let mut grid = Self::unplaced("plain grid", shape)?;
        for i in 0..grid.n_pixels() {
            (grid.x[i], grid.y[i]) = ((i % columns) as f64, (i / columns) as f64);
        }
        grid.correction = Some(memory::filled(grid.n_pixels(), 1.0)?);
        Ok(grid)
    }

    pub fn of_detector(detector: &Detector) -> Result<Self> {
        Ok(Self {
            x: memory::copy(&detector.x)?,
            y: memory::copy(&detector.y)?,
            correction: Some(memory::copy(&detector.correction)?),
            is_plans_own: true,
            mask: memory::copy(&detector.mask)?,
            ..Self::unplaced("detector", &[detector.n_pixels()])?
        })
    }

    pub fn n_pixels(&self) -> usize {
        self.x.len()
    }

    /// Whether both put their pixels in the same places, to a hundredth of a pixel.
    pub fn has_positions_of(&self, other: &Self) -> bool {
        let near = |a: &[f64], b: &[f64]| {
            a.len() == b.len() && !a.iter().zip(b).any(|(a, b)| (a - b).abs() > 0.01)
        };
        near(&self.x, &other.x) && near(&self.y, &other.y)
    }

    /// Whether both are one detector, but for the digits that a text file loses.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let near = |a: &[f64], b: &[f64]| {
            a.len() == b.len() && !a.iter().zip(b).any(|(a, b)| (a - b).abs() > 1e-4 * a.abs())
        };
        let [own, others] = [self, other].map(|it| it.correction.as_deref().unwrap_or_default());
        self.has_positions_of(other)
            && self.mask == other.mask
            && near(own, others)
            && near(&self.backgrounds, &other.backgrounds)
    }

    /// Applies the beam centre, distance, polarisation and radial range, and masks unplaced pixels.
    pub fn adjust(&mut self, settings: &Settings) -> Result<()> {
        let [centre_x, centre_y] = settings.beam_centre.unwrap_or_default();
        let range = settings.min_radius.unwrap_or(0.0)..=settings.max_radius.unwrap_or(f64::MAX);
        let tidy = if self.is_plans_own { std::convert::identity } else { snapped };
        for i in 0..self.n_pixels() {
            (self.x[i], self.y[i]) = (tidy(self.x[i] - centre_x), tidy(self.y[i] - centre_y));
            if !range.contains(&self.x[i].hypot(self.y[i])) {
                self.mask[i] = BAD;
            }
        }
        self.distance = match (settings.distance, self.pixel_size) {
            (None, _) => self.distance,
            (Some(Length::Pixels(pixels)), _) => Some(pixels),
            (Some(Length::Metres(metres)), Some(pixel_size)) => Some(metres / pixel_size),
            (Some(Length::Metres(_)), None) => {
                return Err(error!(
                    File,
                    "it has no pixel size, so give --distance in pixels, like 600px"
                ));
            }
        };
        if settings.distance.is_some()
            || settings.polarisation.is_some()
            || self.correction.is_none()
        {
            let distance = self.distance.ok_or_else(|| {
                error!(File, "it does not give the detector's distance; set it with --distance")
            })?;
            let polarisation = settings.polarisation.unwrap_or(Polarisation::X);
            let at = |i: usize| [self.x[i], self.y[i], distance + self.depth[i]];
            let each = (0..self.n_pixels()).map(|i| polarisation.correction(at(i), self.area[i]));
            (self.correction, self.is_plans_own) = (Some(memory::collect(each)?), false);
        }
        for (mask, &correction) in self.mask.iter_mut().zip(self.correction.iter().flatten()) {
            if correction == 0.0 {
                *mask = BAD;
            }
        }
        Ok(())
    }

    /// The detector, with a correction whose mean is 1. Bad pixels hold only finite values.
    pub fn detector(&self) -> Result<Detector> {
        let mut detector =
            Detector::new(&self.x, &self.y, self.correction.as_deref(), Some(&self.mask))?;
        if !self.is_plans_own {
            detector.normalise_correction();
        }
        for values in [&mut detector.x, &mut detector.y, &mut detector.correction] {
            values.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = 0.0);
        }
        Ok(detector)
    }
}
