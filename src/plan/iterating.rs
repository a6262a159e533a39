//! Making iterations, and keeping each only when it is whole.

use std::time::Instant;

use super::parts::{Plan, Timers};
use super::run::{Run, shared};
use crate::backend::monitor::Stage;
use crate::cluster::Cluster;
use crate::data::{memory, stack};
use crate::emc::{self, Record};
use crate::error::Result;
use crate::parallel;

const NO_HITS: &str = "hardly any frame is surely a hit, so the classes may be noise, and frames that have a label may be blank";

/// How far a call should iterate, with the most iterations that it may make.
#[derive(Clone, Copy)]
pub enum Goal {
    Exactly(usize),
    Converged(usize),
}

/// Whoever asks for iterations. It lends its plan for each, and has the plan to itself in between.
pub trait Driver {
    fn lend<T>(&mut self, work: impl FnOnce(&mut Plan) -> Result<T>) -> Result<T>;
    /// A chance to show the warnings that the first iteration should not hold up.
    fn before_iterations(&mut self) -> Result<()>;
    /// An error ends the call.
    fn after_iteration(&mut self) -> Result<()>;
}

/// A plan, and what to do with it before the iterations and after each.
impl<B, A> Driver for (&mut Plan, B, A)
where
    B: FnMut(&mut Plan) -> Result<()>,
    A: FnMut(&mut Plan) -> Result<()>,
{
    fn lend<T>(&mut self, work: impl FnOnce(&mut Plan) -> Result<T>) -> Result<T> {
        work(self.0)
    }

    fn before_iterations(&mut self) -> Result<()> {
        (self.1)(self.0)
    }

    fn after_iteration(&mut self) -> Result<()> {
        (self.2)(self.0)
    }
}

/// Iterates to the goal. A refused goal or a driver's error reaches the other ranks too.
pub fn drive(mut driver: impl Driver, goal: Result<Goal>) -> Result<()> {
    driver.lend(|plan| Ok(plan.cluster()))?.together("iterate", || {
        let goal = goal?;
        let most = driver.lend(|plan| plan.prepare(goal))?;
        driver.before_iterations()?;
        for _ in 0..most {
            if !driver.lend(|plan| plan.step(goal))? {
                break;
            }
            driver.after_iteration()?;
        }
        Ok(())
    })
}

impl Plan {
    /// Makes exactly so many iterations. Even with none, an automatic run makes its choices.
    pub fn iterate(&mut self, n_iterations: usize) -> Result<()> {
        drive((self, |_: &mut Self| Ok(()), |_: &mut Self| Ok(())), Ok(Goal::Exactly(n_iterations)))
    }

    /// Iterates until the fact `converged` is 1. Reaching `max_iterations` first is no error.
    pub fn converge(&mut self, max_iterations: usize) -> Result<()> {
        drive(
            (self, |_: &mut Self| Ok(()), |_: &mut Self| Ok(())),
            Ok(Goal::Converged(max_iterations)),
        )
    }

    /// Makes the plan ready, even for no iterations, and gives the most that it may make.
    fn prepare(&mut self, goal: Goal) -> Result<usize> {
        let (name, most) = match goal {
            Goal::Exactly(most) => ("n_iterations", most),
            Goal::Converged(most) => ("max_iterations", most),
        };
        self.meet(&format!("{name} is {most}"))?;
        self.frames()?;
        self.choose()?;
        if most > 0 && self.history.is_empty() && !self.has_chosen("voxel_size") {
            let cluster = self.cluster();
            self.warn(
                self.compute(&cluster, |context, _, old| emc::speckle::warning(context, old))?,
            );
        }
        Ok(most)
    }

    /// Makes an iteration of a prepared plan, unless it has reached its goal. Says whether it did.
    fn step(&mut self, goal: Goal) -> Result<bool> {
        if matches!(goal, Goal::Converged(_)) && self.run.progress.converged {
            return Ok(false);
        }
        let (start, cluster, before) = (Instant::now(), self.cluster(), self.run.clone());
        // No rank keeps the iteration unless all have finished it.
        let outcome = cluster.together("iterate", || self.attempt(&cluster, goal));
        let (warnings, record, timers) = outcome.inspect_err(|_| self.run = before)?;
        self.warn(warnings);

        let seconds = start.elapsed().as_secs_f64();
        self.history.push(Record { seconds, ..record });
        stack::add(&mut self.timers.stages, &timers.stages);
        self.timers.stages[Stage::Update as usize] +=
            (seconds - timers.stages.iter().sum::<f64>()).max(0.0);
        self.timers.shared += timers.shared;
        Ok(true)
    }

    /// Takes the run through an iteration. An error may leave it halfway.
    fn attempt(&mut self, cluster: &Cluster, goal: Goal) -> Result<(Vec<String>, Record, Timers)> {
        memory::reserve(&mut self.history, 1)?;
        let mut warnings = self.screen(cluster)?;
        if self.history.is_empty() {
            warnings.extend(self.idle_input()?);
        }
        warnings.extend(self.aim(cluster)?);
        if self.history.is_empty() {
            warnings.extend(self.on_pixels(cluster, emc::mismatch::warning)?);
        }
        if matches!(goal, Goal::Converged(_)) && self.only_labels(cluster)? {
            return self.label_all(cluster).map(|(record, timers)| (warnings, record, timers));
        }

        let (mut progress, losses) = (self.run.progress, self.losses(cluster)?);
        let (solution, progress, record, timers) =
            self.compute(cluster, |context, backend, old| {
                // The search sees the log-likelihoods of steadied frames, and the run keeps true ones.
                let [loss] =
                    context.sum(context.active(&old.values).map(|frame| [losses(frame)]))?;
                progress.best_log_likelihood.iter_mut().for_each(|best| *best -= loss);
                let iterate = || emc::iterate(context, backend, old, progress);
                let (outcome, shared) = parallel::with_shared_seconds(iterate);
                let (solution, mut progress, mut record) = outcome?;
                progress.best_log_likelihood.iter_mut().for_each(|best| *best += loss);
                record.log_likelihood += loss;
                Ok((
                    solution,
                    progress,
                    record,
                    Timers { stages: context.monitor.seconds(), shared },
                ))
            })?;
        let (solution, grid) = (shared(self.unsteady(cluster, solution)?), Some(self.grid()?));
        let before = self.run.progress;
        self.run = Run { solution, progress, grid, saved: None, ..self.run.clone() };
        self.follow_beam(cluster)?;
        let has_converged = self.run.progress.converged && !before.converged;
        if has_converged {
            warnings.extend(self.on_pixels(cluster, emc::mismatch::last_warning)?);
        }
        if (has_converged || (progress.formed && !before.formed)) && self.options.fit_classes {
            let lacks_hits = self.on_pixels(cluster, emc::centring::lacks_hits)?;
            warnings.extend(lacks_hits.then(|| NO_HITS.into()));
        }
        Ok((warnings, record, timers))
    }

    /// The seconds of all iterations so far in which every thread could work.
    pub(crate) fn shared_seconds(&self) -> f64 {
        self.timers.shared
    }

    /// Warnings about input that will have no effect.
    fn idle_input(&self) -> Result<Vec<String>> {
        let (n_frames, n_classes) = (self.census().n_frames, self.n_classes());
        let dark = self.photons()?.iter().filter(|&&photons| photons == 0.0).count();
        let active = self.n_frames() - self.idle_frames()?.count();
        let (dark, active) = (self.cluster.count(dark)?, self.cluster.count(active)?);
        let (options, mut warnings) = (&self.options, Vec::new());
        if dark > 0 {
            warnings.push(format!(
                "{dark} of {n_frames} frames have no photon on a pixel of mask 0, and take no part"
            ));
        }
        if active < n_classes && options.fit_classes {
            warnings.push(format!("there are fewer frames ({active}) than classes ({n_classes})"));
        }
        if options.fit_backgrounds && options.background_count + self.n_backgrounds() == 0 {
            warnings.push("fit_backgrounds has nothing to fit: give background images, or their number as background_count".into());
        }
        Ok(warnings)
    }
}
