//! The classes of a pass, as spectra.

use super::polar::Polar;
use super::product::Wave;
use crate::backend::cpu::simd::{Line, floats_mut};
use crate::backend::cpu::tables::Tables;
use crate::data::geometry::at_radius;
use crate::data::memory;
use crate::error::Result;

/// The classes as the harmonic engine reads them.
pub struct Spectra {
    /// `log(scale · I + typical background)`, against its reference.
    pub(super) classes: Vec<Wave>,
    /// On each ring of the layout.
    pub(super) log_reference: Vec<f64>,
    /// What each state's own scale adds to that, for each signal photon.
    pub(super) log_scale: Vec<Line>,
    /// Under background, for each pixel: `C · reference`, and the same with the typical background.
    pub(super) levels: Vec<[f32; 2]>,
}

impl Spectra {
    pub fn new(tables: &Tables, polar: &Polar) -> Result<Self> {
        let (scene, geometry) = (tables.scene, tables.scene.geometry);
        let typical = scene.typical_background();
        let classes = polar.expand(scene.images, |class, radius, intensity| {
            let ratio = (tables.reference.class_scale[class] * intensity + typical[radius])
                / (tables.reference.rings[radius] + typical[radius]);
            // A deeper hole would ring round the whole circle.
            (ratio as f32).max(1e-5).ln()
        })?;
        let mut log_scale = memory::zeros(tables.n_lines())?;
        for (state, slot) in floats_mut(&mut log_scale)[..scene.n_states()].iter_mut().enumerate() {
            *slot = (scene.scale(state) / tables.reference.class_scale[state % scene.n_classes()])
                .ln() as f32;
        }
        let levels =
            (0..if scene.n_backgrounds() > 0 { geometry.n_pixels() } else { 0 }).map(|i| {
                [0.0, at_radius(&typical, geometry.radii[i])].map(|lift| {
                    (geometry.correction[i] * (tables.reference.pixels[i] + lift)) as f32
                })
            });
        let log_reference = polar
            .layout()
            .rings
            .iter()
            .map(|ring| tables.reference.rings[ring.radius].ln())
            .collect();
        Ok(Self { classes, log_reference, log_scale, levels: memory::collect(levels)? })
    }
}
