//! Where the pixels are, from any detector format, and the detector that a plan gets from that.

mod adjusting;
pub mod binning;
pub mod crystfel;
pub mod cxi;
pub mod dragonfly;
pub mod file;
pub mod nexus;
pub mod pixel_map;

use super::home::median;
use super::{shape_text, volume};
use crate::data::detector::MAX_PIXELS;
use crate::data::optics::Optics;
use crate::data::{Detector, memory};
use crate::error::{Result, ensure, error};

/// No pixel is this many metres wide, so a wider one is in another unit.
const WIDEST_PIXEL: f64 = 0.005;

/// The pixels of a frame as a file stores them. Lengths are in detector pixels.
#[derive(Default)]
pub struct FileGeometry {
    pub format: &'static str,
    pub shape: Vec<usize>,
    /// NaN for a pixel that has no place on the detector.
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// Added to `distance`.
    pub depth: Vec<f64>,
    pub area: Vec<f64>,
    pub distance: Option<f64>,
    /// One that the file gives beside positions which have their own.
    stated_distance: Option<f64>,
    /// Of a Dragonfly detector, in the unit of its q.
    pub ewald_radius: Option<f64>,
    /// Both in metres.
    pub pixel_size: Option<f64>,
    pub wavelength: Option<f64>,
    /// The file's own; without it the correction follows from the positions.
    pub correction: Option<Vec<f64>>,
    /// A plan's own detector is taken as it is: not tidied, and its correction not scaled.
    pub is_plans_own: bool,
    pub mask: Vec<u8>,
    /// Whole images, one after another.
    pub backgrounds: Vec<f64>,
    pub warnings: Vec<String>,
}

/// The median step between neighbouring pixels.
fn pitch(x: &[f64], y: &[f64]) -> Option<f64> {
    let steps = (1..x.len()).map(|i| (x[i] - x[i - 1]).hypot(y[i] - y[i - 1]));
    median(steps.filter(|step| step.is_normal()).take(1001).collect())
}

/// Whether two distances, or two photon energies, give patterns of one size.
pub fn is_same_scale(first: f64, second: f64) -> bool {
    (first - second).abs() <= 0.005 * first.abs()
}

impl FileGeometry {
    fn count_pixels(shape: &[usize]) -> Result<usize> {
        let n = volume(shape);
        ensure!(
            (1..=MAX_PIXELS).contains(&n),
            File,
            "it describes {} pixels, but a detector has 1 to {MAX_PIXELS}",
            shape_text(shape)
        );
        Ok(n)
    }

    /// Pixels that have no place yet.
    fn unplaced(format: &'static str, shape: &[usize]) -> Result<Self> {
        let n = Self::count_pixels(shape)?;
        Ok(Self {
            format,
            shape: shape.to_vec(),
            x: memory::filled(n, f64::NAN)?,
            y: memory::filled(n, f64::NAN)?,
            depth: memory::zeros(n)?,
            area: memory::filled(n, 1.0)?,
            mask: memory::zeros(n)?,
            ..Self::default()
        })
    }

    /// From all x, then all y and all z. `distance` serves where z is within the detector's plane.
    fn from_metres(
        format: &'static str,
        shape: &[usize],
        metres: &[f64],
        pixel_size: Option<f64>,
        distance: Option<f64>,
    ) -> Result<Self> {
        let mut geometry = Self::unplaced(format, shape)?;
        let n = geometry.n_pixels();
        let (x, y, z) = (&metres[..n], &metres[n..2 * n], &metres[2 * n..]);
        let pixel_size = pixel_size.or_else(|| pitch(x, y));
        let pixel_size = pixel_size.ok_or_else(|| error!(File, "its x_pixel_size is missing"))?;
        let placed = || z.iter().filter(|z| z.is_finite());
        let mean_z = placed().sum::<f64>() / placed().count() as f64;
        ensure!(mean_z.is_finite(), File, "none of its pixels has a finite position");
        let in_plane = mean_z.abs() < pixel_size;
        let downstream = if in_plane { 1.0 } else { mean_z.signum() };
        for i in 0..n {
            (geometry.x[i], geometry.y[i]) = (x[i] / pixel_size, y[i] / pixel_size);
            geometry.depth[i] = (z[i] - mean_z) * downstream / pixel_size;
        }
        geometry.stated_distance = distance.filter(|_| !in_plane).map(|metres| metres / pixel_size);
        let distance = if in_plane { distance } else { Some(mean_z.abs()) };
        geometry.distance = distance.map(|metres| metres / pixel_size);
        geometry.pixel_size = Some(pixel_size);
        Ok(geometry)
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

    fn placed(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.n_pixels()).filter(|&i| (self.x[i] + self.y[i]).is_finite())
    }

    /// `distance` and the offsets from it, in pixels.
    pub fn mean_distance(&self) -> Option<f64> {
        let depths = self.placed().map(|i| self.depth[i]).filter(|depth| depth.is_finite());
        Some(self.distance? + depths.clone().sum::<f64>() / depths.count().max(1) as f64)
    }

    pub fn optics(&self) -> Optics {
        Optics {
            wavelength: self.wavelength,
            distance: self.mean_distance().filter(|distance| *distance > 0.0),
            // A file with all its lengths in one other unit has the right proportions.
            pixel_size: self.pixel_size.filter(|&size| size < WIDEST_PIXEL),
        }
    }

    pub fn has_distance_of(&self, other: &Self) -> bool {
        let both = self.mean_distance().zip(other.mean_distance());
        both.is_none_or(|(own, others)| is_same_scale(own, others))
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
            && self.has_distance_of(other)
            && self.mask == other.mask
            && near(own, others)
            && near(&self.backgrounds, &other.backgrounds)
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
