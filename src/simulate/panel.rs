//! The simulated detector, and the background on it.

use crate::data::detector::{BAD, GOOD};
use crate::data::{Detector, Polarisation, memory};
use crate::error::Result;

/// From the sample to the detector, in detector radii.
pub const DISTANCE: f64 = 8.0;
/// Modules along each side.
const MODULES: usize = 4;

/// A pixel that is not bad.
pub struct Pixel {
    pub index: usize,
    pub row: usize,
    pub column: usize,
    pub module: usize,
    /// From the centre that the detector file gives, in detector radii.
    pub place: [f64; 2],
    pub correction: f64,
    pub background: f64,
}

/// A square of pixels round a beam that misses their centres. Only the disc within it is used.
#[derive(Clone, Copy)]
pub struct Panel {
    pub radius: usize,
    pub pixels_a_voxel: f64,
}

impl Panel {
    pub fn side(self) -> usize {
        2 * self.radius + 1
    }

    /// The radius in voxels.
    pub fn edge(self) -> f64 {
        self.radius as f64 / self.pixels_a_voxel
    }

    /// From the sample, in pixels.
    pub fn place(self, cell: usize) -> [f64; 3] {
        let (row, column, edge) = (cell / self.side(), cell % self.side(), self.radius as f64);
        [row as f64 - edge - 0.25, column as f64 - edge + 0.35, DISTANCE * edge]
    }

    /// The cell of each of the detector's pixels.
    pub fn disc(self) -> Vec<usize> {
        let is_inside = |[x, y, _]: [f64; 3]| x.hypot(y) <= self.radius as f64;
        (0..self.side().pow(2)).filter(|&cell| is_inside(self.place(cell))).collect()
    }

    /// The disc, with a beamstop and a gap. Its positions are in voxels.
    pub fn detector(self) -> Result<Detector> {
        let edge = self.radius as f64;
        let places: Vec<_> = self.disc().into_iter().map(|cell| self.place(cell)).collect();
        let column = |value: &dyn Fn(f64, f64) -> f64| {
            memory::collect(places.iter().map(|&[x, y, _]| value(x, y)))
        };
        let is_bad = |x: f64, y: f64| x.hypot(y) < 0.08 * edge || (x + 0.3 * edge).abs() < 1.0;
        let mask =
            memory::collect(places.iter().map(|&[x, y, _]| if is_bad(x, y) { BAD } else { GOOD }))?;
        let mut detector = Detector::new(
            &column(&|x, _| x / self.pixels_a_voxel)?,
            &column(&|_, y| y / self.pixels_a_voxel)?,
            Some(&column(&|x, y| Polarisation::X.correction([x, y, DISTANCE * edge], 1.0))?),
            Some(&mask),
        )?;
        detector.normalise_correction();
        Ok(detector)
    }

    /// Diffuse scatter and the streak of a slit, both fixed on the detector.
    pub fn background(self, detector: &Detector, photons: f64) -> Result<Vec<f64>> {
        let mut image = memory::zeros::<f64>(detector.n_pixels())?;
        for i in detector.usable() {
            let (x, y) = (detector.x[i] / self.edge(), detector.y[i] / self.edge());
            let streak = 5.0 / (1.0 + ((x - 0.5 * y) / 0.06).powi(4));
            image[i] = (1.0 + streak) * (-3.0 * x.hypot(y)).exp();
        }
        let scale = photons / image.iter().sum::<f64>();
        image.iter_mut().for_each(|value| *value *= scale);
        Ok(image)
    }

    pub fn pixels(self, detector: &Detector, background: &[f64]) -> Result<Vec<Pixel>> {
        let (cells, side) = (self.disc(), self.side());
        memory::gather(detector.usable().map(|index| {
            let (row, column) = (cells[index] / side, cells[index] % side);
            Pixel {
                index,
                row,
                column,
                module: MODULES * row / side * MODULES + MODULES * column / side,
                place: [detector.x[index] / self.edge(), detector.y[index] / self.edge()],
                correction: detector.correction[index],
                background: background[index],
            }
        }))
    }
}
