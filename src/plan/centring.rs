//! Moving the beam centre and the frames' shifts between iterations, or warning of a wrong centre.

use std::sync::Arc;

use super::derived::SteadiedProblem;
use super::parts::Plan;
use super::run::shared;
use crate::cluster::Cluster;
use crate::data::detector::Calibration;
use crate::data::geometry::Grid;
use crate::data::memory;
use crate::data::steadied::{Cells, Jitter, Steadied};
use crate::emc::Solution;
use crate::emc::centring;
use crate::error::Result;
use crate::io::settings::InputSettings;

/// The rings show a centre to be wrong if it is off by so many voxels, and so many standard errors.
const WRONG: (f64, f64) = (0.25, 5.0);
/// The most Newton steps on the rings, each of at most this share of the grid's reach.
const RING_STEPS: (usize, f64) = (12, 0.1);
/// The inner and the outer rings must agree to this share of the centre's error.
const AGREEMENT: f64 = 0.3;
/// The classes get another search if the centre moves by so many voxels, or this share of the frames.
const REAL_MOVE: f64 = 0.1;
const MANY_FRAMES: f64 = 0.25;

impl Plan {
    /// What comes before an iteration. Gives the warnings.
    pub(super) fn aim(&mut self, cluster: &Cluster) -> Result<Option<String>> {
        let (options, mut warning) = (&self.options, None);
        let starts_shifts = options.fit_shifts && !self.run.solution.has_classes();
        // A run that chose to fit the centre has looked at the rings already.
        if options.fit_beam_centre && !self.has_chosen("fit_beam_centre") {
            self.start_centre(cluster)?;
        } else if !options.fit_beam_centre && self.history.is_empty() {
            let given = self.run.calibration.clone();
            warning = self.centre_on_rings(cluster)?.then(|| self.wrong_centre()).transpose()?;
            self.run.calibration = given;
        }
        if starts_shifts {
            self.run.solution = shared(self.on_pixels(cluster, centring::start_shifts)?);
        }
        self.count_shifts(cluster).map(|()| warning)
    }

    /// Takes a centre that is free, and has not moved yet, to that of the frames' rings.
    pub(super) fn start_centre(&mut self, cluster: &Cluster) -> Result<()> {
        let is_due = self.options.fit_beam_centre && self.run.calibration.centre == [0.0; 2];
        let is_due = is_due && !self.on_pixels(cluster, centring::lacks_hits)?;
        if is_due && self.centre_on_rings(cluster)? {
            self.run.progress.reopen();
        }
        Ok(())
    }

    /// What comes after an iteration.
    pub(super) fn follow_beam(&mut self, cluster: &Cluster) -> Result<()> {
        let (is_free, mut step, mut moved_share) = (self.options.fit_beam_centre, [0.0; 2], 0.0);
        if (is_free || self.options.fit_shifts) && self.on_pixels(cluster, centring::lacks_hits)? {
            return self.count_shifts(cluster);
        }
        if self.options.fit_shifts {
            let solution;
            (solution, moved_share, step) = self
                .on_pixels(cluster, |context, old| centring::fit_shifts(context, old, is_free))?;
            self.run.solution = shared(solution);
        } else if is_free {
            step = self.on_pixels(cluster, centring::by_classes)?.worthwhile_step();
        }
        if step != [0.0; 2] {
            self.move_centre(step)?;
            self.run.progress.converged = false;
        }
        if step[0].hypot(step[1]) > REAL_MOVE || moved_share > MANY_FRAMES {
            self.run.progress.reopen();
        }
        self.count_shifts(cluster)
    }

    /// `step` is in voxels.
    fn move_centre(&mut self, step: [f64; 2]) -> Result<()> {
        let (old, voxel_size) = (&self.run.calibration, self.grid()?.voxel_size);
        let centre = [0, 1].map(|axis| old.centre[axis] + step[axis] * voxel_size);
        self.run.calibration = shared(Calibration { faulty: memory::copy(&old.faulty)?, centre });
        Ok(())
    }

    /// Moves the centre to that of the frames' rings, if they show it to be wrong, and says whether.
    fn centre_on_rings(&mut self, cluster: &Cluster) -> Result<bool> {
        let (given, grid) = (self.run.calibration.clone(), self.grid()?);
        let mut offset = self.on_pixels(cluster, centring::by_rings)?;
        if !offset.exceeds(WRONG.0, WRONG.1) || !self.on_pixels(cluster, centring::has_rings)? {
            return Ok(false);
        }
        let mut distance = 0.0;
        for _ in 0..RING_STEPS.0 {
            let share = (RING_STEPS.1 * grid.reach() / offset.length()).min(1.0);
            self.move_centre(offset.step.map(|step| share * step))?;
            let [x, y] = [0, 1].map(|axis| self.run.calibration.centre[axis] - given.centre[axis]);
            distance = x.hypot(y) / grid.voxel_size;
            if distance > grid.reach() / 2.0 || self.geometry().is_err() {
                break;
            }
            offset = self.on_pixels(cluster, centring::by_rings)?;
            if offset.worthwhile_step() == [0.0; 2] {
                break;
            }
        }
        let is_settled = offset.error.is_finite() && offset.worthwhile_step() == [0.0; 2];
        let is_round = is_settled
            && self.on_pixels(cluster, |context, solution| {
                centring::rings_agree(context, solution, AGREEMENT * distance)
            })?;
        if !is_round {
            self.run.calibration = given;
        }
        Ok(is_round)
    }

    /// The decimals that show a hundredth of a voxel.
    pub(super) fn digits_of_lengths(&self) -> Result<usize> {
        Ok((2.0 - self.grid()?.voxel_size.log10()).ceil().max(0.0) as usize)
    }

    /// The warning, while the centre is where the rings put it.
    fn wrong_centre(&self) -> Result<String> {
        let [x, y] = self.run.calibration.centre;
        let digits = self.digits_of_lengths()?;
        let remedy = match &self.problem.origin {
            None => "subtract that from the detector's x and y, or set fit_beam_centre".into(),
            Some(origin) => {
                let mut settings = InputSettings::default();
                if let Some(given) = origin.settings.get("beam_centre") {
                    settings.set("beam_centre", given)?;
                }
                let [u, v] = settings.beam_centre.unwrap_or_default();
                format!(
                    "give --beam-centre {:.digits$},{:.digits$} or --fit-beam-centre 1",
                    u + x,
                    v + y
                )
            }
        };
        Ok(format!(
            "the frames put the beam at ({x:.digits$}, {y:.digits$}) from the centre that was given, which blurs the classes: {remedy}"
        ))
    }

    /// Brings the run's jitter up to date with the frames of all ranks.
    fn count_shifts(&mut self, cluster: &Cluster) -> Result<()> {
        if self.options.fit_shifts || !self.run.jitter.is_none() {
            let jitter = jitter(&self.run.solution, &self.photons()?, self.grid()?, cluster)?;
            if jitter != **self.run.jitter {
                self.run.jitter = shared(jitter);
            }
        }
        Ok(())
    }

    pub(super) fn cells(&self) -> Result<Option<Arc<Cells>>> {
        let (jitter, key) = (&self.run.jitter, self.data_key()?.0);
        let make = || Cells::new(&*self.geometry()?, jitter);
        (!jitter.is_none()).then(|| self.derived.cells.get((key, jitter.stamp()), make)).transpose()
    }

    /// None if no frame of `cluster` has a shift.
    pub(super) fn steadied(&self, cluster: &Cluster) -> Result<Option<Arc<SteadiedProblem>>> {
        let (solution, values) = (&**self.run.solution, &self.run.solution.values.frames);
        let is_still = || cluster.is_alone() && values.iter().all(|frame| frame.shift == [0.0; 2]);
        let Some(cells) = self.cells()?.filter(|_| !is_still()) else { return Ok(None) };
        let make = || {
            self.on_pixels(&Cluster::ALONE, |context, _| {
                let shift = |frame: usize| values[frame].shift;
                let steadied = Steadied::new(context.geometry, &cells, context.frames, shift)?;
                let backgrounds = cells.blur(&solution.backgrounds)?.into();
                let solution = Solution { backgrounds, ..solution.duplicate()? };
                Ok(SteadiedProblem { cells: Arc::clone(&cells), steadied, solution })
            })
        };
        self.derived.steadied.get((self.results_key()?, self.run.jitter.stamp()), make).map(Some)
    }

    /// What to add to each frame's log-likelihood as the backends give it.
    pub(super) fn losses(&self, cluster: &Cluster) -> Result<impl Fn(usize) -> f64 + Sync + use<>> {
        let problem = self.steadied(cluster)?;
        Ok(move |frame: usize| {
            problem.as_ref().map_or(0.0, |problem| problem.steadied.losses[frame])
        })
    }

    /// Takes the backgrounds of a solution that was fitted to steadied frames back to the pixels.
    pub(super) fn unsteady(&self, cluster: &Cluster, mut new: Solution) -> Result<Solution> {
        if let Some(problem) = self.steadied(cluster)? {
            let old = &self.run.solution.backgrounds;
            new.backgrounds = match Arc::ptr_eq(&new.backgrounds, &problem.solution.backgrounds) {
                true => Arc::clone(old),
                false => problem.cells.unblur(&*self.geometry()?, &new.backgrounds, old)?.into(),
            };
        }
        Ok(new)
    }
}

/// How the shifts of the frames of all of `cluster` are spread.
pub fn jitter(
    solution: &Solution,
    photons: &[f64],
    grid: Grid,
    cluster: &Cluster,
) -> Result<Jitter> {
    let frames = solution.values.frames.iter().zip(photons);
    let weighted = frames.map(|(frame, &photons)| {
        (frame.shift, photons * f64::from(!frame.excluded && !frame.spoilt))
    });
    Jitter::new(weighted, grid, |sums| cluster.sum(sums))
}
