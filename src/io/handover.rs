//! A Dragonfly project that reconstructs chosen frames in 3D.

use std::fmt::Write;
use std::path::Path;

use super::geometry::dragonfly;
use super::photons::binary;
use super::{atomic, h5};
use crate::data::optics::Optics;
use crate::data::{Detector, Frames};
use crate::error::Result;

const PHOTONS: &str = "photons.emc";
const DETECTOR: &str = "detector.h5";
const BACKGROUND: &str = "background.h5";
const BACKGROUND_SCALES: &str = "background_scales.h5";
const SCALES: &str = "scales.h5";
pub const CONFIG: &str = "config.ini";
/// Dragonfly does not make its own output folder.
pub const OUTPUT: &str = "data";
pub const FILES: [&str; 6] = [PHOTONS, DETECTOR, BACKGROUND, BACKGROUND_SCALES, SCALES, CONFIG];

/// Dragonfly's `num_div` is about the particle's fringes to the detector's edge, within these.
const DIVISIONS: (f64, f64) = (4.0, 10.0);

pub struct Handover {
    /// Measured from the beam, and with the faulty pixels masked.
    pub detector: Detector,
    pub frames: Frames,
    /// From the sample to the detector, in the unit of its positions.
    pub distance: f64,
    pub optics: Optics,
    pub voxel_size: f64,
    /// Each frame's photons from its particle, over their mean.
    pub scales: Vec<f64>,
    /// The frames' mean background, and each frame's weight for it.
    pub background: Option<(Vec<f64>, Vec<f64>)>,
    /// Those of the typical particle from the beam to the detector's edge, or 0.
    pub n_fringes: f64,
}

impl Handover {
    /// The config comes last, so that a folder which has one is whole.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let list =
            |file, name, values| h5::write(&folder.join(file), |file| file.list(name, values));
        dragonfly::write(&folder.join(DETECTOR), &self.detector, self.distance, self.voxel_size)?;
        binary::write(&folder.join(PHOTONS), &self.frames)?;
        list(SCALES, "scale", &self.scales)?;
        if let Some((image, weights)) = &self.background {
            list(BACKGROUND, "background", image)?;
            list(BACKGROUND_SCALES, "scale", weights)?;
        }
        atomic::write(&folder.join(CONFIG), |out| out.write_all(self.config().as_bytes()))
    }

    fn config(&self) -> String {
        let Optics { wavelength, pixel_size, .. } = self.optics;
        let millimetres = pixel_size.map(|metres| 1e3 * metres);
        let parameters = [
            ("lambda", wavelength.map(|metres| 1e10 * metres)),
            ("detd", millimetres.map(|size| self.distance * size)),
            ("pixsize", millimetres),
        ];
        let mut text = String::from("[parameters]\n");
        for (key, value) in parameters.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            let _ = writeln!(text, "{key} = {}", value as f32);
        }
        let background = self.background.as_ref().map(|_| {
            format!("background_file = {BACKGROUND}\nbgscale_file = {BACKGROUND_SCALES}\n")
        });
        text + &format!(
            "\n[emc]\nrecon_type = 3d\nin_photons_file = {PHOTONS}\nin_detector_file = {DETECTOR}\n{}\
             need_scaling = 1\nscale_file = {SCALES}\nnum_div = {}\nbeta = auto\nbeta_schedule = 1.41 10\n\
             output_folder = {OUTPUT}/\nlog_file = EMC.log\n",
            background.unwrap_or_default(),
            self.n_fringes.ceil().clamp(DIVISIONS.0, DIVISIONS.1)
        )
    }
}
