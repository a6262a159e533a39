//! Pixel positions, their correction and their mask.

use super::memory;
use crate::error::{Result, ensure};

/// The most pixels that a detector may have.
pub const MAX_PIXELS: usize = 1 << 27;

/// The pixels whose neighbours give the pitch.
const PITCH_SAMPLES: usize = 9;

/// Mask value of a pixel that is used everywhere.
pub const GOOD: u8 = 0;
/// Mask value of a pixel that is merged into the classes but has no say in a frame's state.
pub const MERGE_ONLY: u8 = 1;
/// Mask value of a pixel that is ignored.
pub const BAD: u8 = 2;

/// The direction of the beam's electric field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Polarisation {
    /// An unpolarised beam.
    None,
    /// Along x.
    X,
    /// Along y.
    Y,
}

impl Polarisation {
    /// Solid angle times polarisation factor for a pixel of `area` at `[x, y, z]` from the sample.
    pub fn correction(self, [x, y, z]: [f64; 3], area: f64) -> f64 {
        let distance_squared = x * x + y * y + z * z;
        let along_field = match self {
            Self::None => (x * x + y * y) / 2.0,
            Self::X => x * x,
            Self::Y => y * y,
        };
        (1.0 - along_field / distance_squared) * area * z.abs() / distance_squared.powf(1.5)
    }
}

/// A checked detector: every pixel that is not bad has a finite position and a positive correction.
#[derive(Clone, Debug, PartialEq)]
pub struct Detector {
    pub(crate) x: Vec<f64>,
    pub(crate) y: Vec<f64>,
    pub(crate) correction: Vec<f64>,
    pub(crate) mask: Vec<u8>,
}

/// What the frames have shown to be wrong with a detector.
#[derive(Default)]
pub struct Calibration {
    /// For each pixel, whether it lies. It may be empty if none does.
    pub faulty: Vec<bool>,
    /// Where the beam is, in the detector's coordinates.
    pub centre: [f64; 2],
}

impl Calibration {
    pub fn is_faulty(&self, pixel: usize) -> bool {
        self.faulty.get(pixel) == Some(&true)
    }
}

impl Detector {
    /// Copies a detector. `x` and `y` are measured from the beam axis, in the unit of `voxel_size`.
    ///
    /// `correction` is solid angle times polarisation, 1 by default. `mask` is 0 (used, the
    /// default), 1 (merged but not used to orient) or 2 (ignored). An ignored pixel may hold any
    /// values, and one with a correction of 0 is ignored.
    pub fn new(
        x: &[f64],
        y: &[f64],
        correction: Option<&[f64]>,
        mask: Option<&[u8]>,
    ) -> Result<Self> {
        let n = x.len();
        let is_in_range = (1..=MAX_PIXELS).contains(&n);
        ensure!(is_in_range, Argument, "a detector has 1 to {MAX_PIXELS} pixels, not {n}");
        let lengths = [correction.map_or(n, <[_]>::len), mask.map_or(n, <[_]>::len)];
        for (name, length) in [("y", y.len()), ("correction", lengths[0]), ("mask", lengths[1])] {
            ensure!(length == n, Argument, "{name} has {length} values, but x has {n}");
        }
        let mut detector = Self {
            x: memory::copy(x)?,
            y: memory::copy(y)?,
            correction: correction.map_or_else(|| memory::filled(n, 1.0), memory::copy)?,
            mask: mask.map_or_else(|| memory::zeros(n), memory::copy)?,
        };
        for (i, mask) in detector.mask.iter_mut().enumerate() {
            let correction = detector.correction[i];
            ensure!(*mask <= BAD, Argument, "pixel {i}: mask is {mask}, but must be 0, 1 or 2");
            if *mask == BAD || correction == 0.0 {
                *mask = BAD;
                // A NaN would make the detector differ from itself.
                for value in [&mut detector.x[i], &mut detector.y[i], &mut detector.correction[i]] {
                    *value = if value.is_finite() { *value } else { 0.0 };
                }
                continue;
            }
            for (name, value) in [("x", x[i]), ("y", y[i]), ("correction", correction)] {
                let is_finite = value.is_finite();
                ensure!(is_finite, Argument, "pixel {i}: {name} is {value}, but must be finite");
            }
            ensure!(correction > 0.0, Argument, "pixel {i}: correction is negative ({correction})");
        }
        let can_orient = detector.mask.contains(&GOOD);
        ensure!(can_orient, Argument, "the detector has no usable pixel of mask 0");
        Ok(detector)
    }

    /// The number of pixels, masked ones included.
    pub fn n_pixels(&self) -> usize {
        self.x.len()
    }

    /// The pixels that are not bad.
    pub(crate) fn usable(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.n_pixels()).filter(|&i| self.mask[i] != BAD)
    }

    /// Without the pixels that lie, and measured from where the beam is.
    pub(crate) fn calibrated(&self, calibration: &Calibration) -> Result<Self> {
        let moved =
            |places: &[f64], by: f64| memory::collect(places.iter().map(|place| place - by));
        let mask = |i: usize| if calibration.is_faulty(i) { BAD } else { self.mask[i] };
        Ok(Self {
            x: moved(&self.x, calibration.centre[0])?,
            y: moved(&self.y, calibration.centre[1])?,
            correction: memory::copy(&self.correction)?,
            mask: memory::collect((0..self.n_pixels()).map(mask))?,
        })
    }

    /// Whether the pixels that both use lie in the same places, to rounding.
    pub(crate) fn has_places_of(&self, other: &Self) -> bool {
        let is_near = |i: usize| {
            (self.x[i] - other.x[i]).hypot(self.y[i] - other.y[i]) <= 1e-6 * self.radius(i)
        };
        self.n_pixels() == other.n_pixels()
            && self.usable().all(|i| other.mask[i] == BAD || is_near(i))
    }

    pub(crate) fn radius(&self, pixel: usize) -> f64 {
        self.x[pixel].hypot(self.y[pixel])
    }

    /// The radius of the farthest pixel that is not bad.
    pub(crate) fn reach(&self) -> f64 {
        // Squares find it for a fifth of the cost of every radius.
        let square = |&i: &usize| (self.x[i].powi(2) + self.y[i].powi(2)).to_bits();
        self.usable().max_by_key(square).map_or(0.0, |i| self.radius(i))
    }

    /// The usual distance from a pixel to its nearest neighbour, or infinity if all lie in one place.
    pub(crate) fn pitch(&self) -> f64 {
        let nearest = |i: usize| {
            let square =
                |j: usize| (self.x[j] - self.x[i]).powi(2) + (self.y[j] - self.y[i]).powi(2);
            self.usable().map(square).filter(|&square| square > 0.0).fold(f64::INFINITY, f64::min)
        };
        let step = self.usable().count().div_ceil(PITCH_SAMPLES);
        let mut squares = Vec::from_iter(self.usable().skip(step / 2).step_by(step).map(nearest));
        squares.sort_by(f64::total_cmp);
        squares[squares.len() / 2].sqrt()
    }

    /// Scales the correction to a mean of 1 over the pixels that are not bad.
    pub(crate) fn normalise_correction(&mut self) {
        let mean =
            self.usable().map(|i| self.correction[i]).sum::<f64>() / self.usable().count() as f64;
        self.correction.iter_mut().for_each(|value| *value /= mean);
    }
}
