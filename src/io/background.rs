//! Background images, in photons a pixel.

use std::path::Path;

use super::geometry::cxi;
use super::h5::{self, Dataset};
use super::in_file;
use crate::data::detector::BAD;
use crate::error::{Result, ensure};

/// The most images that a file may bring. More are frames, given by mistake.
const MAX_IMAGES: usize = 256;

fn check_length(length: usize, n_pixels: usize, name: &str) -> Result<()> {
    ensure!(
        length.is_multiple_of(n_pixels),
        File,
        "{name} has {length} values, but the detector has {n_pixels} pixels"
    );
    let n_images = length / n_pixels;
    ensure!(
        n_images <= MAX_IMAGES,
        File,
        "{name} has {n_images} images; the limit is {MAX_IMAGES}"
    );
    Ok(())
}

/// One image or a stack.
pub fn images(dataset: &Dataset, n_pixels: usize) -> Result<Vec<f64>> {
    let name = format!("the background {}", dataset.name());
    check_length(dataset.len(), n_pixels, &name)?;
    let mut tails = (0..dataset.shape().len()).map(|axis| super::volume(&dataset.shape()[axis..]));
    ensure!(
        dataset.len() <= n_pixels || tails.any(|length| length == n_pixels),
        File,
        "{name} is {}, but the detector has {n_pixels} pixels",
        super::shape_text(dataset.shape())
    );
    dataset.read()
}

pub fn read(path: &Path, n_pixels: usize) -> Result<Vec<f64>> {
    in_file(path, || {
        if !h5::is_hdf5(path)? {
            check_length(super::open(path)?.1 as usize / 8, n_pixels, "as raw float64, it")?;
            return super::read_raw(path);
        }
        let file = h5::File::open(path)?;
        let own = cxi::read_backgrounds(&file, n_pixels)?;
        if !own.is_empty() {
            return Ok(own);
        }
        images(&file.named_or_only(&["background", "backgrounds"])?, n_pixels)
    })
}

/// Sets bad pixels and values that are no rates to 0, and counts the latter.
pub fn clean(images: &mut [f64], mask: &[u8]) -> usize {
    let mut n_faults = 0;
    for (value, &mask) in images.iter_mut().zip(mask.iter().cycle()) {
        let is_rate = value.is_finite() && *value >= 0.0;
        n_faults += usize::from(mask != BAD && !is_rate);
        if mask == BAD || !is_rate {
            *value = 0.0;
        }
    }
    n_faults
}
