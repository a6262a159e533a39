//! Chosen frames of a loaded run, with all that it has learned of them, for a reconstruction in 3D.

use std::path::PathBuf;

use super::parts::Plan;
use crate::data::geometry::ratio;
use crate::data::{Detector, Frames, Geometry, memory, stack};
use crate::error::{Result, ensure, error};
use crate::io::handover::Handover;
use crate::io::home::median;
use crate::io::settings::Length;

impl Plan {
    /// Measured from the fitted beam centre, and with every pixel masked that the run ignores.
    pub(crate) fn detector_in_use(&self) -> Result<Detector> {
        let (mut detector, geometry) =
            (self.detector()?.calibrated(&self.run.calibration)?, self.geometry()?);
        detector.mask.copy_from_slice(&geometry.mask);
        for i in (0..geometry.n_pixels()).filter(|&i| !geometry.uses(i)) {
            // The furthest pixel, masked or not, may decide the size of a model.
            (detector.x[i], detector.y[i]) = (0.0, 0.0);
        }
        Ok(detector)
    }

    /// `chosen` is ascending, and `moved` has the photon files if they have moved. A `distance`
    /// takes the place of the run's.
    pub(crate) fn handover(
        &self,
        chosen: &[usize],
        moved: &[PathBuf],
        distance: Option<Length>,
    ) -> Result<Handover> {
        ensure!(!chosen.is_empty(), State, "no frame is selected, so there is no project to write");
        let (input, geometry) = (self.read_again(chosen, moved)?, self.geometry()?);
        let optics = self.optics().or(input.optics);
        let distance = match distance {
            Some(length) => length.in_pixels(optics.pixel_size)?,
            None => optics.distance.ok_or_else(|| {
                error!(State, "its files do not give the detector's distance; give --distance")
            })?,
        };
        let mut frames = Frames::empty(geometry.n_pixels())?;
        for frame in input.frames.iter() {
            let used = frame.filter(|lit| geometry.uses(lit.pixel as usize));
            frames.push_sparse(used.map(|lit| (lit.pixel.into(), lit.count.into())))?;
        }
        let (labels, widths) = (self.frame_labels()?, self.fringe_widths()?);
        let widths = chosen.iter().filter_map(|&frame| widths.get(labels[frame] as usize));
        let width = median(memory::gather(widths.copied().filter(|&width| width > 0.0))?);
        let voxel_size = geometry.grid.voxel_size;
        Ok(Handover {
            detector: self.detector_in_use()?,
            frames,
            distance,
            optics,
            voxel_size,
            scales: self.signals(&geometry, chosen, &labels)?,
            background: self.mean_background(&geometry, chosen)?,
            n_fringes: width.map_or(0.0, |width| geometry.span.1 * voxel_size / width),
        })
    }

    /// A fluence counts within its class. One model for all needs the photons, over their mean.
    fn signals(&self, geometry: &Geometry, chosen: &[usize], labels: &[i32]) -> Result<Vec<f64>> {
        let solution = &self.run.solution;
        let total =
            |image| geometry.orienting().map(|i| geometry.expected(image, i, 0)).sum::<f64>();
        let totals = Vec::from_iter(solution.images.rows().map(total));
        let signal = |&d: &usize| solution.values.frames[d].fluence * totals[labels[d] as usize];
        let mean = chosen.iter().map(signal).sum::<f64>() / chosen.len() as f64;
        memory::collect(chosen.iter().map(|frame| ratio(signal(frame), mean)))
    }

    /// Dragonfly has one image for a file. Each frame's weight keeps its photons of background.
    fn mean_background(
        &self,
        geometry: &Geometry,
        chosen: &[usize],
    ) -> Result<Option<(Vec<f64>, Vec<f64>)>> {
        let (images, weights) =
            (&self.run.solution.backgrounds, &self.run.solution.values.background_weights);
        let mut mean = vec![0.0; images.n_rows()];
        for &frame in chosen.iter().filter(|_| images.n_rows() > 0) {
            stack::add_scaled(&mut mean, 1.0 / chosen.len() as f64, &weights[frame]);
        }
        let totals = geometry.orient_sums(images);
        let photons = |weights: &[f64]| stack::dot(weights, &totals);
        if photons(&mean) <= 0.0 {
            return Ok(None);
        }
        let level = |i| if geometry.uses(i) { images.weighted(&mean, i) } else { 0.0 };
        let scales = chosen.iter().map(|&frame| photons(&weights[frame]) / photons(&mean));
        Ok(Some((memory::collect((0..geometry.n_pixels()).map(level))?, memory::collect(scales)?)))
    }
}
