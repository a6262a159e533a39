//! What turns a place on the detector into a length in the sample.

/// Each is None where it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Optics {
    /// In metres.
    pub wavelength: Option<f64>,
    /// From the sample to the detector, in the unit of x and y.
    pub distance: Option<f64>,
    /// That unit, in metres.
    pub pixel_size: Option<f64>,
}

/// In metres. Any other is in the wrong unit.
pub const WAVELENGTHS: std::ops::RangeInclusive<f64> = 1e-12..=1e-6;

impl Optics {
    /// With `other` filling the gaps.
    pub fn or(self, other: Self) -> Self {
        Self {
            wavelength: self.wavelength.or(other.wavelength),
            distance: self.distance.or(other.distance),
            pixel_size: self.pixel_size.or(other.pixel_size),
        }
    }

    /// A length in nm times the width of its fringes near the beam.
    pub fn scale(self) -> Option<f64> {
        Some(1e9 * self.wavelength? * self.distance?)
    }

    /// The period in nm that scatters to this radius: λ / (2 sin θ).
    pub fn period_at(self, radius: f64) -> Option<f64> {
        let half_angle = 0.5 * radius.atan2(self.distance?);
        Some(1e9 * self.wavelength? / (2.0 * half_angle.sin())).filter(|_| radius > 0.0)
    }

    /// The radius that would have the same q if the Ewald sphere were flat.
    pub fn flattened(self, radius: f64) -> f64 {
        self.distance.map_or(radius, |far| 2.0 * far * (0.5 * radius.atan2(far)).sin())
    }
}
