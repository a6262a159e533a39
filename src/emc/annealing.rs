//! Each frame's beta.

use super::state::Search;

/// From this mean beta on the classes have formed, though the brightest frames are still warm.
pub const COOL: f64 = 0.9;

pub struct Annealing {
    /// A constant beta, in place of any schedule.
    pub fixed: Option<f64>,
    /// The same start for every frame, in place of one that suits its photon count.
    pub start: Option<f64>,
    pub factor: f64,
    pub growth: f64,
    pub period: u32,
    /// Whether the user chose the schedule, which then holds even for classes that were given.
    pub chosen: bool,
}

impl Annealing {
    fn constant(&self, search: &Search) -> Option<f64> {
        self.fixed.or((search.formed && !self.chosen).then_some(1.0))
    }

    pub fn beta(&self, search: &Search, photons: f64) -> f64 {
        self.constant(search).unwrap_or_else(|| {
            // Bright frames tell states apart more sharply, and so must start hotter.
            let start = self
                .start
                .unwrap_or_else(|| self.factor * (-6.5 * (photons / 1e5).powf(0.15)).exp());
            (start * self.growth.powf((search.annealing_step / self.period).into()))
                .clamp(1e-20, 1.0)
        })
    }

    /// Whether a mean beta of `beta` is as far as the schedule goes.
    pub fn is_over(&self, search: &Search, beta: f64) -> bool {
        self.constant(search).is_some() || self.growth == 1.0 || beta == 1.0
    }
}
