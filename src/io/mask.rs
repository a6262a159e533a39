//! Masks, under Dragonfly's convention and under CXI's.

use std::path::Path;

use super::geometry::cxi;
use super::h5::{self, Dataset, Kind};
use super::{in_file, shape_text, volume};
use crate::data::detector::BAD;
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// The bit of a CXI mask that marks signal, and is no fault.
const SIGNAL: i64 = 0x1000;

/// Values that are 0, 1 or 2.
pub fn dragonfly<T: Copy + Into<f64>>(values: &[T]) -> Result<Vec<u8>> {
    let values = values.iter().map(|&value| -> f64 { value.into() });
    if let Some((i, value)) = values.clone().enumerate().find(|(_, v)| ![0.0, 1.0, 2.0].contains(v))
    {
        return Err(error!(File, "pixel {i}: mask is {value}, but must be 0, 1 or 2"));
    }
    memory::collect(values.map(|value| value as u8))
}

/// True is good, and for integers 0 is. A mask with a frame axis comes with a warning.
pub fn cxi(dataset: &Dataset, n_pixels: usize) -> Result<(Vec<u8>, Option<String>)> {
    let (name, shape) = (dataset.name(), dataset.shape());
    let is_per_frame = dataset.len() > n_pixels && volume(&shape[1..]) == n_pixels;
    ensure!(
        is_per_frame || dataset.len() == n_pixels,
        File,
        "the mask {name} is {}, but the detector has {n_pixels} pixels",
        shape_text(shape)
    );
    let marks_good = dataset.kind() == Kind::Bool || name.ends_with("good_pixels");
    let is_bad = |value: i64| if marks_good { value == 0 } else { value & !SIGNAL != 0 };
    let n_images = dataset.len() / n_pixels;
    let mut times_bad = memory::zeros::<usize>(n_pixels)?;
    for image in 0..n_images {
        let values = if is_per_frame { dataset.rows(image..image + 1)? } else { dataset.read()? };
        times_bad
            .iter_mut()
            .zip(values)
            .for_each(|(times, value)| *times += usize::from(is_bad(value)));
    }
    let n_passing = times_bad.iter().filter(|times| (1..n_images).contains(times)).count();
    let warning = (n_passing > 0).then(|| {
        format!(
            "there are no per-frame masks, so {n_passing} pixels that {name} marks in only some \
             frames are lost in all of them"
        )
    });
    Ok((memory::collect(times_bad.iter().map(|&times| if times > 0 { BAD } else { 0 }))?, warning))
}

pub fn read(path: &Path, n_pixels: usize) -> Result<(Vec<u8>, Option<String>)> {
    in_file(path, || {
        if !h5::is_hdf5(path)? {
            let length = super::open(path)?.1;
            ensure!(
                length == n_pixels as u64,
                File,
                "a raw mask has a byte a pixel; this has {length}, but the detector has {n_pixels} pixels"
            );
            return Ok((dragonfly(&super::read_raw::<u8>(path)?)?, None));
        }
        let file = h5::File::open(path)?;
        if let Some(mask) = cxi::read_mask(&file, n_pixels)? {
            return Ok(mask);
        }
        let dataset = file.named_or_only(&["mask", "good_pixels"])?;
        if dataset.name() == "mask" && dataset.shape().len() == 1 && dataset.kind() != Kind::Bool {
            return Ok((dragonfly(&dataset.read_exactly::<f64>(n_pixels, "pixels")?)?, None));
        }
        cxi(&dataset, n_pixels)
    })
}
