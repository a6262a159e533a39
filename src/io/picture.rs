//! Images on a logarithmic colour scale, as PNG.

use ndarray::{Array2, ArrayView2, ArrayView3, Axis, s};

use super::failed;
use crate::data::memory;
use crate::error::Result;

pub const UNSEEN: [u8; 3] = [70, 74, 82];
/// A scale wider than this shows only the noise of the darkest voxels.
const MAX_DECADES: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct LogScale {
    pub low: f64,
    pub high: f64,
}

impl LogScale {
    /// Spans the positive values, but for the darkest and the very brightest few.
    pub fn spanning<'a>(values: impl Iterator<Item = &'a f64>) -> Self {
        let mut values: Vec<f64> =
            values.copied().filter(|value| value.is_finite() && *value > 0.0).collect();
        let mut quantile = |share: f64| match values.len() {
            0 => 1.0,
            length => {
                *values.select_nth_unstable_by((share * length as f64) as usize, f64::total_cmp).1
            }
        };
        let high = quantile(0.999);
        Self { low: quantile(0.03).clamp(high / 10f64.powf(MAX_DECADES), high / 10.0), high }
    }

    /// A value's place on the scale, from 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        ((value.max(self.low) / self.low).ln() / (self.high / self.low).ln()).clamp(0.0, 1.0)
    }

    /// NaN stands for a place that no pixel sees.
    pub fn colour(self, value: f64) -> [u8; 3] {
        if value.is_nan() {
            return UNSEEN;
        }
        colorous::MAGMA.eval_continuous(self.share(value)).as_array()
    }
}

/// The classes with NaN where there is no coverage.
pub fn seen(classes: ArrayView3<f64>, coverage: ArrayView3<f64>) -> Result<ndarray::Array3<f64>> {
    let mut images = memory::zero_array(classes.raw_dim())?;
    let voxels = ndarray::Zip::from(&mut images).and(classes).and(coverage);
    voxels.for_each(|out, &value, &coverage| *out = if coverage > 0.0 { value } else { f64::NAN });
    Ok(images)
}

/// An image indexed `[x, y]`, with x to the right and y upward, each value `zoom` dots wide.
pub fn png(image: ArrayView2<f64>, scale: LogScale, zoom: usize) -> Result<Vec<u8>> {
    let (width, height) = (image.nrows() * zoom, image.ncols() * zoom);
    let mut dots = memory::zeros::<[u8; 3]>(width * height)?;
    for (row, dots) in dots.chunks_mut(width).rev().enumerate() {
        for (x, dots) in dots.chunks_mut(zoom).enumerate() {
            dots.fill(scale.colour(image[[x, row / zoom]]));
        }
    }
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().map_err(failed)?;
    writer.write_image_data(dots.as_flattened()).and_then(|()| writer.finish()).map_err(failed)?;
    Ok(bytes)
}

/// All the images on one scale, in rows from the top left.
pub fn gallery(images: ArrayView3<f64>) -> Result<Vec<u8>> {
    let (count, size, _) = images.dim();
    let columns = if count <= 4 { count } else { (1.5 * count as f64).sqrt().ceil() as usize };
    let rows = count.div_ceil(columns);
    let mut sheet: Array2<f64> = memory::zero_array((columns * size, rows * size))?;
    sheet.fill(f64::NAN);
    for (index, image) in images.axis_iter(Axis(0)).enumerate() {
        let (x, y) = (index % columns * size, (rows - 1 - index / columns) * size);
        sheet.slice_mut(s![x..x + size, y..y + size]).assign(&image);
    }
    png(sheet.view(), LogScale::spanning(images.iter()), (300 / size).max(1))
}
