//! A look at the frames before any run: all as views of one round particle, which tells hits from blanks.

use super::parts::Plan;
use super::run::shared;
use crate::cluster::Cluster;
use crate::data::memory;
use crate::emc::{self, Solution};
use crate::error::Result;
use crate::io::result::ResultFile;

pub struct Overview {
    /// Of that particle. Its faults, centre and backgrounds are those that a run would start from.
    pub result: ResultFile,
    pub choices: String,
    /// On every pixel, faulty ones included.
    pub mean_frame: Vec<f64>,
}

impl Plan {
    /// For an automatic plan that has not iterated, and is of no use for a run afterwards.
    pub(crate) fn overview(&mut self) -> Result<Overview> {
        self.iterate(0)?;
        let (choices, grid) = (self.choices(), self.grid()?);
        let round = |context: &emc::Context, old: &Solution| {
            let mut round = old.duplicate()?;
            emc::make_round(context, &mut round).map(|()| round)
        };
        self.run.solution = shared(self.on_pixels(&Cluster::ALONE, round)?);
        (self.run.grid, self.problem.n_rotations, self.options.fixed_classes) = (Some(grid), 1, 0);
        self.fit_frames(&Cluster::ALONE, None)?;

        let (n_frames, mut mean_frame) = (self.n_frames(), memory::zeros(self.n_pixels())?);
        for lit in self.frames()?.iter().flatten() {
            mean_frame[lit.pixel as usize] += f64::from(lit.count) / n_frames as f64;
        }
        let (snapshot, origin) = (self.snapshot()?, self.problem.origin.clone());
        let result = ResultFile { snapshot, origin, skipped: &[], n_frames, n_classes: 1 };
        Ok(Overview { result, choices, mean_frame })
    }
}
