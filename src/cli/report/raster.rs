//! Pictures for the page: of the detector, and as the bytes that its script draws.

use base64::Engine;
use ndarray::{Array2, ArrayView2};

use super::plot::extremes;
use crate::data::detector::BAD;
use crate::data::{Detector, memory};
use crate::error::Result;
use crate::io::picture::{self, LogScale};

/// No picture has more dots a side.
pub const MAX_DOTS: usize = 401;

pub fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// A finished picture.
pub fn image(values: ArrayView2<f64>, scale: LogScale, description: &str) -> Result<String> {
    let data = base64(&picture::png(values, scale, 1)?);
    Ok(format!(r#"<img alt="{description}" src="data:image/png;base64,{data}">"#))
}

/// A square picture as JSON: 0 for a dot that is not seen, and else one of 255 steps on the scale.
pub fn levels(values: ArrayView2<f64>, scale: LogScale) -> String {
    let level =
        |&value: &f64| if value.is_nan() { 0 } else { (1.5 + 254.0 * scale.share(value)) as u8 };
    let (levels, low, high) =
        (base64(&Vec::from_iter(values.iter().map(level))), scale.low.log10(), scale.high.log10());
    format!(r#"{{"low":{low:.4},"high":{high:.4},"levels":"{levels}"}}"#)
}

/// The colours of those bytes, as RGBA.
pub fn palette(gradient: colorous::Gradient, is_reversed: bool) -> String {
    let step = |level: usize| if is_reversed { 254 - level } else { level };
    let colours = (0..255).map(|level| gradient.eval_rational(step(level), 255).as_array());
    let all = [picture::UNSEEN].into_iter().chain(colours);
    base64(&Vec::from_iter(all.flat_map(|[red, green, blue]| [red, green, blue, 255])))
}

#[derive(Clone, Copy)]
struct Square {
    middle: [f64; 2],
    width: f64,
}

impl Square {
    fn shares(self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| 0.5 + (point[axis] - self.middle[axis]) / self.width)
    }
}

/// The detector in a square of cells, each a little wider than a pixel, or as much wider as it takes.
pub struct Raster {
    /// The cell of each pixel that is not bad.
    cells: Vec<Option<[usize; 2]>>,
    n_pixels: Array2<f64>,
    square: Square,
}

impl Raster {
    pub fn new(detector: &Detector, most_dots: usize) -> Result<Self> {
        let span = |along: &[f64]| extremes(detector.usable().map(|i| along[i]));
        let ((left, right), (bottom, top)) = (span(&detector.x), span(&detector.y));
        let (width, height) = (right - left, top - bottom);
        let pitch = 1.05 * (width * height / detector.usable().count() as f64).sqrt();
        let side = ((width.max(height) / pitch) as usize).clamp(1, most_dots);
        let middle = [(left + right) / 2.0, (bottom + top) / 2.0];
        let square = Square { middle, width: width.max(height) };
        let index = |share: f64| ((share * side as f64) as usize).min(side - 1);
        let cell = |i: usize| {
            let shares = square.shares([detector.x[i], detector.y[i]]);
            (detector.mask[i] != BAD).then(|| shares.map(index))
        };
        let cells = memory::collect((0..detector.n_pixels()).map(cell))?;
        let mut n_pixels = Array2::zeros((side, side));
        cells.iter().flatten().for_each(|&cell| n_pixels[cell] += 1.0);
        Ok(Self { cells, n_pixels, square })
    }

    /// Where a point of the detector's plane is, from 0 to 1 along x and y.
    pub fn place(&self, point: [f64; 2]) -> [f64; 2] {
        self.square.shares(point)
    }

    /// The mean in each cell of these pixels' values and the others' zeros, and NaN in an empty cell.
    pub fn means(&self, values: impl Iterator<Item = (usize, f64)>) -> Array2<f64> {
        let mut sums = Array2::<f64>::zeros(self.n_pixels.dim());
        for (cell, value) in values.filter_map(|(pixel, value)| Some((self.cells[pixel]?, value))) {
            sums[cell] += value;
        }
        sums / &self.n_pixels
    }
}
