//! Merges the pixels that fall in one square of the detector's plane.
//!
//! Going by position and not by index works on a flat list of pixels, and never bridges a gap.

use std::collections::HashMap;

use super::FileGeometry;
use crate::data::detector::BAD;
use crate::data::memory;
use crate::error::{Result, error};

pub struct Binning {
    /// The bin of each pixel that is not bad.
    pub bin_of: Vec<u32>,
    pub n_bins: usize,
}

impl Binning {
    pub fn new(geometry: &FileGeometry, side: usize) -> Result<Self> {
        let usable = || (0..geometry.n_pixels()).filter(|&i| geometry.mask[i] != BAD);
        // Half a pixel before the first centre, so that rounding cannot move a pixel across an edge.
        let edge = |values: &[f64]| usable().map(|i| values[i]).fold(f64::MAX, f64::min) - 0.5;
        let (left, bottom) = (edge(&geometry.x), edge(&geometry.y));
        let cell = |offset: f64| (offset / side as f64) as u32;
        let mut bins = HashMap::new();
        let mut bin_of = memory::zeros(geometry.n_pixels())?;
        for i in usable() {
            bins.try_reserve(1).map_err(|cause| error!(Memory, "out of memory: {cause}"))?;
            let key = (cell(geometry.x[i] - left), cell(geometry.y[i] - bottom), geometry.mask[i]);
            let next = bins.len() as u32;
            bin_of[i] = *bins.entry(key).or_insert(next);
        }
        Ok(Self { bin_of, n_bins: bins.len() })
    }

    /// A bin lies at its pixels' centre of weight, and has the sum of their corrections and backgrounds.
    pub fn merge(&self, pixels: &FileGeometry) -> Result<FileGeometry> {
        let (n_pixels, n_bins) = (pixels.n_pixels(), self.n_bins);
        let mut bins = FileGeometry::unplaced(pixels.format, &[n_bins])?;
        let mut correction = memory::zeros::<f64>(n_bins)?;
        bins.backgrounds = memory::zeros(pixels.backgrounds.len() / n_pixels * n_bins)?;
        bins.x.fill(0.0);
        bins.y.fill(0.0);
        bins.mask.fill(BAD);
        for i in (0..n_pixels).filter(|&i| pixels.mask[i] != BAD) {
            let bin = self.bin_of[i] as usize;
            let weight = pixels.correction.as_ref().map_or(1.0, |correction| correction[i]);
            correction[bin] += weight;
            bins.x[bin] += weight * pixels.x[i];
            bins.y[bin] += weight * pixels.y[i];
            bins.mask[bin] = pixels.mask[i];
            let images =
                bins.backgrounds.chunks_mut(n_bins).zip(pixels.backgrounds.chunks(n_pixels));
            images.for_each(|(merged, image)| merged[bin] += image[i]);
        }
        for (bin, weight) in correction.iter().enumerate() {
            bins.x[bin] /= weight;
            bins.y[bin] /= weight;
        }
        Ok(FileGeometry {
            correction: Some(correction),
            distance: pixels.distance,
            pixel_size: pixels.pixel_size,
            wavelength: pixels.wavelength,
            ..bins
        })
    }
}
