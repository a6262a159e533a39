//! Applies the settings to a geometry, and questions one that cannot be. Most often a length is in
//! another unit than its format says.

use super::{FileGeometry, pitch};
use crate::data::detector::BAD;
use crate::data::{Polarisation, memory};
use crate::error::{Result, ensure, error};
use crate::io::settings::InputSettings;
use crate::io::shapes::long_axes;

/// Undoes the rounding that a regular grid suffers in a file, so that every format agrees on which
/// side of a radius its pixels lie.
fn snapped(position: f64) -> f64 {
    let quarter = (4.0 * position).round() / 4.0;
    if (position - quarter).abs() < 1e-6 { quarter + 0.0 } else { position }
}

impl FileGeometry {
    /// Applies the beam centre, distance, polarisation and radial range, and masks unplaced pixels.
    pub fn adjust(&mut self, settings: &InputSettings) -> Result<()> {
        let [centre_x, centre_y] = settings.beam_centre.unwrap_or_default();
        let range = settings.min_radius.unwrap_or(0.0)..=settings.max_radius.unwrap_or(f64::MAX);
        let tidy = if self.is_plans_own { std::convert::identity } else { snapped };
        for i in 0..self.n_pixels() {
            (self.x[i], self.y[i]) = (tidy(self.x[i] - centre_x), tidy(self.y[i] - centre_y));
            if !range.contains(&self.x[i].hypot(self.y[i])) {
                self.mask[i] = BAD;
            }
        }
        if self.correction.is_none() {
            self.question_positions(settings.beam_centre.is_some())?;
        }
        if let Some((given, own)) = settings.pixel_size.zip(self.pixel_size) {
            // The file's distance is a length, whatever its pixels measure.
            self.distance = self.distance.map(|pixels| pixels * (own / given));
            self.stated_distance = self.stated_distance.map(|pixels| pixels * (own / given));
        }
        self.pixel_size = settings.pixel_size.or(self.pixel_size);
        self.wavelength = settings.wavelength.or(self.wavelength);
        let given = settings.distance.map(|length| length.in_pixels(self.pixel_size));
        self.distance = given.transpose()?.or(self.distance);
        if settings.distance.is_some()
            || settings.polarisation.is_some()
            || self.correction.is_none()
        {
            let distance = self.distance.ok_or_else(|| {
                error!(File, "it does not give the detector's distance; set it with --distance")
            })?;
            self.question_distance(settings.distance.is_some());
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

    /// Pixels must be about a pixel apart, each in a place of its own, and about the beam.
    fn question_positions(&mut self, is_centre_given: bool) -> Result<()> {
        // In a plain list of pixels, the next one need not be a neighbour.
        let step = pitch(&self.x, &self.y).filter(|_| long_axes(&self.shape).len() > 1);
        let step = step.unwrap_or(1.0);
        let apart = format!(
            "its neighbouring pixels are {step:.3e} pixel sizes apart; check the units of its \
             positions, basis_vectors and pixel size"
        );
        ensure!((0.01..100.0).contains(&step), File, "{apart}");
        if !(0.5..2.0).contains(&step) {
            self.warnings.push(apart);
        }

        let cell = |position: f64| (3.0 * position / step).round() as i32;
        let mut cells = memory::gather(self.placed().map(|i| (cell(self.x[i]), cell(self.y[i]))))?;
        let n_placed = cells.len();
        cells.sort_unstable();
        cells.dedup();
        let overlap = format!(
            "its {n_placed} pixels lie in only {} places; check its corners and basis_vectors, or \
             give --frame-axes or --detector",
            cells.len()
        );
        ensure!(3 * cells.len() >= n_placed, File, "{overlap}");
        // Modules at different depths may overlap a little at their edges.
        if 10 * cells.len() < 9 * n_placed {
            self.warnings.push(overlap);
        }

        let is_one_sided = |values: &[f64]| {
            self.placed().all(|i| values[i] > 0.0) || self.placed().all(|i| values[i] < 0.0)
        };
        if !is_centre_given && is_one_sided(&self.x) && is_one_sided(&self.y) {
            let warning = "it puts the beam at or beyond a corner of the detector; if that is wrong, \
                           give --beam-centre";
            self.warnings.push(warning.into());
        }
        Ok(())
    }

    /// The detector must be behind the sample, by a length that a beamline has.
    fn question_distance(&mut self, is_given: bool) {
        /// The tangent of 80 degrees, the widest angle that a flat detector is taken to see.
        const WIDEST: f64 = 5.67;
        const LONGEST_METRES: f64 = 50.0;
        let Some(distance) = self.mean_distance() else { return };
        let reach = self.placed().map(|i| self.x[i].hypot(self.y[i])).fold(0.0, f64::max);
        let along = self.placed().map(|i| distance + self.depth[i]);
        let (nearest, furthest) =
            along.fold((f64::MAX, 0.0), |(least, most), z| (z.min(least), z.max(most)));
        let is_elsewhere =
            |stated: &f64| !is_given && !(0.9 * nearest..1.1 * furthest).contains(stated);
        self.warnings.extend(self.stated_distance.filter(is_elsewhere).map(|stated| {
            format!(
                "its distance is {stated:.1} pixels, but its pixels lie at {distance:.1}, which serves; \
                 --distance overrides both"
            )
        }));
        let metres = self.optics().pixel_size.map(|size| distance * size);
        if distance * WIDEST < reach || metres.is_some_and(|metres| metres > LONGEST_METRES) {
            let metres = metres.map_or(String::new(), |metres| format!(" ({metres:.3e} m)"));
            self.warnings.push(format!(
                "a distance of {distance:.3e} pixels{metres} cannot be right for a detector that \
                 reaches {reach:.0} pixels from the beam; check its unit, or give --distance"
            ));
        }
    }
}
