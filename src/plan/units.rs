//! The classes' resolution and size, as lengths in the sample.

use super::parts::Plan;
use crate::data::geometry::ratio;
use crate::data::optics::Optics;
use crate::emc::evidence::Evidence;
use crate::emc::size;
use crate::error::Result;

impl Plan {
    pub(crate) fn optics(&self) -> Optics {
        let known = |value: f64| (value > 0.0).then_some(value);
        Optics {
            wavelength: known(self.options.wavelength),
            distance: known(self.options.distance),
            pixel_size: known(self.options.pixel_size),
        }
    }

    /// Takes what files say. An option that the caller has set yields only if it `is_overruled`.
    pub(super) fn set_optics(&mut self, optics: Optics, is_overruled: impl Fn(&str) -> bool) {
        let own = self.optics();
        let value = |name, found: Option<f64>, own: Option<f64>| {
            let is_held = self.options.is_given(name) && !is_overruled(name);
            own.filter(|_| is_held).or(found).or(own).unwrap_or(0.0)
        };
        (self.options.wavelength, self.options.distance, self.options.pixel_size) = (
            value("wavelength", optics.wavelength, own.wavelength),
            value("distance", optics.distance, own.distance),
            value("pixel_size", optics.pixel_size, own.pixel_size),
        );
    }

    /// For each class, the width of its particle's fringes in the unit of x and y, or 0.
    pub(crate) fn fringe_widths(&self) -> Result<Vec<f64>> {
        self.widths_by(&*self.evidence()?)
    }

    pub(super) fn widths_by(&self, evidence: &Evidence) -> Result<Vec<f64>> {
        size::fringe_widths(self.grid()?, self.optics(), &self.run.solution.images, evidence)
    }

    /// The resolution in nm at each radius, or 0 if it is not known.
    pub(crate) fn periods_at(&self, radii: &[f64]) -> Vec<f64> {
        radii.iter().map(|&radius| self.optics().period_at(radius).unwrap_or(0.0)).collect()
    }

    /// The diameter in nm that has fringes of each width, or 0 likewise.
    pub(crate) fn sizes_of(&self, widths: &[f64]) -> Vec<f64> {
        let scale = self.optics().scale().unwrap_or(0.0);
        widths.iter().map(|&width| ratio(scale, width)).collect()
    }
}
