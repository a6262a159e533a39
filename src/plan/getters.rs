//! Results under the current model. Each is worked out when first asked for, and then kept.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Array3, Axis};

use super::parts::Plan;
use crate::backend::rules::FLOOR;
use crate::cluster::Cluster;
use crate::data::memory;
use crate::emc::Solution;
use crate::emc::evidence::{self, Evidence};
use crate::emc::results::{self, Labels};
use crate::error::{Result, ensure, error};

/// Each frame's likeliest class. A frame that takes no part has class -1, and 0 for the rest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assignments {
    /// The class with the most probability.
    pub classes: Vec<i32>,
    /// That class's best angle, in radians.
    pub angles: Vec<f64>,
    /// That class's probability.
    pub probabilities: Vec<f64>,
}

/// Each frame's likeliest states, as `[frame, rank]`. Unused places have class -1, and 0 for the rest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Posterior {
    /// The state's class.
    pub classes: Array2<i32>,
    /// Its angle, in radians.
    pub angles: Array2<f64>,
    /// Its probability.
    pub probabilities: Array2<f64>,
}

impl Plan {
    pub(super) fn require_classes(&self) -> Result<()> {
        let has_classes = self.run.solution.has_classes();
        ensure!(has_classes, State, "there are no classes yet: iterate first, or set them");
        let has_rotations = self.problem.n_rotations > 0;
        ensure!(has_rotations, State, "the rotations have not been chosen yet: iterate first");
        Ok(())
    }

    fn require_frames(&self, frames: &Range<usize>) -> Result<()> {
        self.require_classes()?;
        self.photons()?;
        let (n_frames, first, last) = (self.n_frames(), frames.start, frames.end.saturating_sub(1));
        ensure!(
            first <= frames.end && frames.end <= n_frames,
            Argument,
            "frames {first} to {last} were asked for, but there are {n_frames} frames"
        );
        Ok(())
    }

    pub(super) fn labels(&self) -> Result<Arc<Labels>> {
        self.require_classes()?;
        let label = || {
            let mut labels = self.compute(&Cluster::ALONE, results::label)?;
            let (losses, fits) =
                (self.losses(&Cluster::ALONE)?, labels.fits.iter_mut().enumerate());
            fits.for_each(|(frame, fit)| {
                fit.iter_mut().for_each(|fit| fit.log_likelihood += losses(frame))
            });
            Ok(labels)
        };
        self.derived.labels.get(self.results_key()?, label)
    }

    /// From this rank's frames.
    pub(super) fn evidence(&self) -> Result<Arc<Evidence>> {
        self.require_classes()?;
        // A loaded plan keeps those of its file.
        let first_frame = self.frames().map_or(0, |_| self.census().first_frame);
        let gather = || self.gather_evidence(&Cluster::ALONE);
        self.derived.evidence.get((self.results_key()?, first_frame), gather)
    }

    pub(super) fn gather_evidence(&self, cluster: &Cluster) -> Result<Evidence> {
        let labels = self.labels()?;
        self.compute(cluster, |context, backend, solution| {
            evidence::gather(context, backend, solution, &labels)
        })
    }

    /// Hands `each` every frame that takes part, by its place in the range, with its `logR` and the
    /// log prior, by state.
    fn for_each_log_likelihood(
        &self,
        frames: &Range<usize>,
        mut each: impl FnMut(usize, &[f64], &[f64]) -> Result<()> + Send,
    ) -> Result<()> {
        self.compute(&Cluster::ALONE, |context, backend, solution| {
            let each = |frame, values: &_, prior: &_| each(frame - frames.start, values, prior);
            results::for_each_log_likelihood(context, backend, solution, frames.clone(), each)
        })
    }

    /// The angle between two rotations.
    pub(super) fn angle_step(&self) -> f64 {
        TAU / (self.problem.n_rotations * self.options.symmetry) as f64
    }

    /// The class images, as `[class, x, y]`.
    pub fn classes(&mut self) -> Result<Array3<f64>> {
        self.array("classes")?.into_dimensionality().map_err(|cause| error!(Internal, "{cause}"))
    }

    /// Each frame's likeliest class, its best angle and the class's probability.
    pub fn assignments(&mut self) -> Result<Assignments> {
        self.warn_if_unfitted()?;
        self.assigned()
    }

    pub(super) fn assigned(&self) -> Result<Assignments> {
        let (labels, step) = (self.labels()?, self.angle_step());
        let fits = || labels.fits.iter();
        let classes = fits().map(|fit| fit.map_or(-1, |fit| fit.pose.class() as i32));
        let angles = fits().map(|fit| fit.map_or(0.0, |fit| step * fit.pose.rotation() as f64));
        let shares = fits().map(|fit| fit.map_or(0.0, |fit| fit.probability.into()));
        let (classes, angles) = (memory::collect(classes)?, memory::collect(angles)?);
        Ok(Assignments { classes, angles, probabilities: memory::collect(shares)? })
    }

    /// Each frame's likeliest class if it is a hit, and otherwise -1.
    pub(super) fn frame_labels(&self) -> Result<Vec<i32>> {
        let mut classes = self.assigned()?.classes;
        let frames = classes.iter_mut().zip(&self.run.solution.values.frames);
        frames
            .filter(|(_, frame)| frame.is_blank() || frame.spoilt)
            .for_each(|(class, _)| *class = -1);
        Ok(classes)
    }

    /// `logR[frame, class, rotation]`, without the `log K!` term. A class that does not rotate has
    /// the same value at every rotation.
    pub fn log_likelihoods(&mut self, frames: Range<usize>) -> Result<Array3<f64>> {
        self.require_frames(&frames)?;
        let space = self.space();
        let mut out = memory::zero_array((frames.len(), space.n_classes, space.n_rotations))?;
        let n_rotating = space.n_classes - self.options.fixed_classes;
        let losses = self.losses(&Cluster::ALONE)?;
        self.for_each_log_likelihood(&frames, |frame, values, _| {
            for ((class, rotation), slot) in out.index_axis_mut(Axis(0), frame).indexed_iter_mut() {
                *slot = values[space.state(class, if class < n_rotating { rotation } else { 0 })]
                    + losses(frames.start + frame);
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The `n_states` likeliest states of each frame, best first.
    pub fn posterior(&mut self, frames: Range<usize>, n_states: usize) -> Result<Posterior> {
        self.require_frames(&frames)?;
        let (shape, space, step) = ((frames.len(), n_states), self.space(), self.angle_step());
        let most = space.n_states();
        let is_in_range = (1..=most).contains(&n_states);
        ensure!(is_in_range, Argument, "n_states is {n_states}, but must be 1 to {most}");
        self.warn_if_unfitted()?;
        let mut out = Posterior {
            classes: memory::zero_array(shape)?,
            angles: memory::zero_array(shape)?,
            probabilities: memory::zero_array(shape)?,
        };
        out.classes.fill(-1);
        self.for_each_log_likelihood(&frames, |frame, values, log_prior| {
            let leading = results::leading_states(values, log_prior, n_states)?;
            for (rank, (state, probability)) in leading.into_iter().enumerate() {
                out.classes[[frame, rank]] = space.pose(state).class() as i32;
                out.angles[[frame, rank]] = step * space.pose(state).rotation() as f64;
                out.probabilities[[frame, rank]] = probability;
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// A frame's photons on each pixel.
    pub fn counts(&self, frame: usize) -> Result<Array1<f64>> {
        let (frames, n_frames) = (self.frames()?, self.n_frames());
        ensure!(
            frame < n_frames,
            Argument,
            "frame {frame} was asked for, but there are {n_frames}"
        );
        let mut counts = memory::zero_array(self.n_pixels())?;
        frames.frame(frame).for_each(|lit| counts[lit.pixel as usize] = lit.count.into());
        Ok(counts)
    }

    /// The counts that a frame expects on each pixel, in its assigned class, at its angle and
    /// with its shift. They are 0 on ignored pixels.
    pub fn expected_counts(&mut self, frame: usize) -> Result<Array1<f64>> {
        self.require_frames(&(frame..frame.saturating_add(1)))?;
        if self.is_unfitted(frame) {
            self.warn_if_unfitted()?;
        }
        let mut counts = memory::zero_array(self.n_pixels())?;
        if let Some(fit) = self.labels()?.fits[frame] {
            let (geometry, Solution { images, backgrounds, values, .. }) =
                (self.geometry()?, &**self.run.solution);
            let (image, weights) = (&images[fit.pose.class()], &values.background_weights[frame]);
            let [u, v] =
                values.frames[frame].shift.map(|shift| f64::from(shift) / geometry.grid.voxel_size);
            let turn = geometry.rotations[fit.pose.rotation()];
            for (i, count) in counts.iter_mut().enumerate().filter(|(i, _)| geometry.uses(*i)) {
                let (x, y) = geometry.positions[i];
                let intensity = geometry.grid.turned_tap((x - u, y - v), turn).sample(image);
                let signal = values.frames[frame].fluence * (geometry.correction[i] * intensity);
                *count = (signal + backgrounds.weighted(weights, i)).max(FLOOR);
            }
        }
        Ok(counts)
    }
}
