//! The backgrounds as the probabilities of a blank frame's photons.

use crate::backend::rules::FLOOR;
use crate::data::cache::Stamp;
use crate::data::geometry::ratio;
use crate::data::{Geometry, Stack};
use crate::error::Result;
use crate::parallel;

pub struct BlankShapes {
    pub stamp: Stamp,
    /// The backgrounds' sums over the pixels that orient.
    pub totals: Vec<f64>,
    /// The images over their totals.
    pub shares: Stack,
    /// The logarithm of the shares, if there is only one background; 0 on pixels that do not orient.
    pub logs: Vec<f64>,
}

impl BlankShapes {
    pub fn new(geometry: &Geometry, backgrounds: &Stack) -> Result<Self> {
        let (totals, mut shares) = (geometry.orient_sums(backgrounds), backgrounds.duplicate()?);
        for (image, &total) in shares.rows_mut().zip(&totals) {
            // A measured background is 0 where it has seen no photon. One there must not prove a hit.
            let seen = geometry.used().map(|i| image[i]).filter(|&value| value > 0.0);
            let least = 0.5 * seen.reduce(f64::min).unwrap_or(0.0);
            image.iter_mut().for_each(|value| *value = ratio(value.max(least), total));
        }
        let n_logs = if shares.n_rows() == 1 { shares.width() } else { 0 };
        let log = |i| if geometry.orients(i) { shares[0][i].max(FLOOR).ln() } else { 0.0 };
        Ok(Self { stamp: Stamp::new(), totals, logs: parallel::tabulate(n_logs, log)?, shares })
    }
}
