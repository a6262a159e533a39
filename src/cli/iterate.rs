//! The loop of a run: progress, checkpoints, and stopping on a signal.

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console::{is_silent, say, warn};
use super::output::Saver;
use super::ranks::{self, gather_warnings};
use super::{caller, signals};
use crate::backend::gpu::NO_GPU;
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result, ensure};
use crate::plan::{Goal, Plan, drive};
use crate::range::within;

/// Where a run that was given no number of iterations ends, if it never converges.
const MAX_ITERATIONS: usize = 1000;

#[derive(clap::Args)]
pub struct Pace {
    /// Stop after this many iterations in all [default: when converged]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// Write the result file this often; 0 is after every iteration
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0, value_parser = within(0.0..=1e9))]
    pub checkpoint_seconds: f64,
    /// Print only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
}

/// A bar on a terminal, and a line an iteration elsewhere.
struct Meter {
    bar: ProgressBar,
    prints_lines: bool,
}

impl Meter {
    fn new(pace: &Pace, done: usize) -> Self {
        let on_terminal = std::io::stdout().is_terminal() && !is_silent();
        let (bar, template) = match pace.iterations {
            Some(total) => {
                (ProgressBar::new(total as u64), "{bar:24} {pos}/{len}, {eta} left  {wide_msg}")
            }
            None => (ProgressBar::no_length(), "{spinner} iteration {pos}, {elapsed}  {wide_msg}"),
        };
        let bar = bar.with_position(done as u64);
        // The bar hides itself on a terminal that cannot draw it.
        if pace.quiet || !on_terminal || bar.is_hidden() {
            return Self { bar: ProgressBar::hidden(), prints_lines: !pace.quiet };
        }
        bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
        bar.reset_eta();
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, prints_lines: false }
    }

    fn show(&self, plan: &mut Plan, iteration: usize) -> Result<()> {
        let count = match plan.counts_classes() {
            true => format!("  classes {}", plan.get("n_classes")?),
            false => String::new(),
        };
        let mut last =
            |name| plan.array(name).map(|history| history.last().copied().unwrap_or(0.0));
        let moved = match last("history_moves")? as usize {
            0 => String::new(),
            1 => "  moved 1 class".into(),
            count => format!("  moved {count} classes"),
        };
        let state = format!(
            "log-likelihood {:.7e}  beta {:.3}  changed {:5.1} %  {:.2} s{count}{moved}",
            last("history_log_likelihood")?,
            last("history_beta")?,
            100.0 * last("history_changed_share")?,
            last("history_seconds")?
        );
        if self.prints_lines {
            say(format_args!("iteration {iteration:3}  {state}"));
        }
        caller::tell("iteration", iteration);
        self.bar.set_message(state);
        self.bar.set_position(iteration as u64);
        Ok(())
    }

    fn warn(&self, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.bar.suspend(|| warn(warnings));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Pace {
    /// Describes the input and meets the other ranks, which is when the plans take up a saved run,
    /// or make their choices.
    pub fn prepare(&self, plan: &mut Plan) -> Result<()> {
        let limit = self.iterations.map_or("not given".into(), |total| total.to_string());
        plan.cluster().require_same(&format!("--iterations is {limit}"))?;
        let input = plan.describe_input()?;
        if !self.quiet {
            say(input);
        }
        plan.iterate(0)?;
        for line in plan.get("choices")?.to_string().lines().filter(|_| !self.quiet) {
            say(format_args!("chose {line}"));
        }
        Ok(())
    }

    pub fn is_finished(&self, plan: &Plan) -> Result<bool> {
        let done = plan.get_int("iteration")? as usize;
        Ok(match self.iterations {
            Some(total) => done >= total,
            None => done >= MAX_ITERATIONS || plan.get_int("converged")? == 1,
        })
    }

    /// Iterates to the end or until a signal comes, with checkpoints if there is a `saver`.
    pub fn iterate(&self, plan: &mut Plan, mut saver: Option<&mut Saver>) -> Result<()> {
        let cluster = plan.cluster();
        let done = plan.get_int("iteration")? as usize;
        let goal = match self.iterations {
            Some(total) => Goal::Exactly(total.saturating_sub(done)),
            None => Goal::Converged(MAX_ITERATIONS.saturating_sub(done)),
        };
        let (meter, mut saved) = (Meter::new(self, done), Instant::now());
        let after_iteration = |plan: &mut Plan| {
            meter.warn(gather_warnings(&cluster, plan.take_warnings())?);
            meter.show(plan, plan.get_int("iteration")? as usize)?;
            if let Some(saver) = &mut saver
                && cluster.any(saved.elapsed().as_secs_f64() >= self.checkpoint_seconds)?
                && !self.is_finished(plan)?
            {
                // The disk may have room again by the end, so the work goes on.
                if let Err(cause) = saver.save(plan) {
                    meter.warn(vec![format!("no checkpoint was written: {cause}")]);
                }
                saved = Instant::now();
            }
            // A checkpoint clears the cancel flag that a signal has set.
            ensure!(!signals::stop_requested(), Cancelled, "stopped by a signal");
            Ok(())
        };
        let before = |plan: &mut Plan| {
            let lines = place(plan)?;
            meter.warn(gather_warnings(&cluster, plan.take_warnings())?);
            meter.bar.suspend(|| lines.iter().filter(|_| !self.quiet).for_each(say));
            Ok(())
        };
        let outcome = drive((&mut *plan, before, after_iteration), Ok(goal));
        meter.warn(gather_warnings(&cluster, plan.take_warnings())?);
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::Cancelled => Ok(()),
            outcome => outcome,
        }
    }

    /// Iterates, and writes the result however that ends.
    pub fn run(&self, plan: &mut Plan, output: &Path) -> Result<()> {
        signals::catch(plan.cancel_flag())?;
        let first = plan.get_int("iteration")?;
        let mut saver = Saver::new(output);
        let outcome = self.iterate(plan, Some(&mut saver));
        let (done, name) = (plan.get_int("iteration")?, output.display());
        if let Err(cause) = outcome {
            return Err(match (done > first).then(|| saver.save(plan)) {
                Some(Ok(())) => cause.at(format_args!("stopped, with iteration {done} in {name}")),
                Some(Err(unsaved)) => {
                    warn([unsaved.to_string()]);
                    cause
                }
                None => cause,
            });
        }
        let is_finished = self.is_finished(plan)?;
        let stopped = format!("stopped by a signal{}", signalled_ranks(&plan.cluster())?);
        let has_result = is_finished || done > 0;
        ensure!(has_result, Cancelled, "{stopped} in the first iteration, with nothing to save");
        saver.save(plan)?;
        warn(gather_warnings(&plan.cluster(), plan.take_warnings())?);
        ensure!(
            is_finished,
            Cancelled,
            "{stopped}; {name} holds iteration {done}, and --resume goes on from it"
        );
        let converged = plan.get_int("converged")? == 1;
        if !converged && self.iterations.is_none() {
            warn([format!(
                "not converged after {done} iterations; --resume with --iterations goes further"
            )]);
        }
        if !self.quiet {
            if let Some(line) = plan.about_classes().filter(|_| converged) {
                say(format_args!("chose {line}"));
            }
            let ending = if converged { "converged" } else { "ended" };
            say(format_args!("{ending} after {done} iterations; wrote {name}"));
        }
        Ok(())
    }
}

/// Names the first rank that had a signal, unless all had one.
fn signalled_ranks(cluster: &Cluster) -> Result<String> {
    let (signalled, _) = cluster.gather(&[signals::stop_requested().into()])?;
    let first = signalled.iter().position(|&had| had != 0.0).filter(|_| signalled.contains(&0.0));
    Ok(first.map_or(String::new(), |rank| format!(" on rank {rank}")))
}

/// Where the ranks work, and why if there was a GPU to choose.
fn place(plan: &Plan) -> Result<Vec<String>> {
    let place = match (plan.get("active_backend")?.to_string(), plan.get("active_device")?) {
        (backend, _) if backend == "cpu" => format!("cpu, {} threads", plan.get("active_threads")?),
        (backend, device) => format!("{backend}, device {device}"),
    };
    let mut lines = vec![format!("running on {}", ranks::tally(&plan.cluster(), place)?)];
    let reason = plan.get("backend_reason")?.to_string();
    if plan.get("backend")?.to_string() == "auto" && reason != NO_GPU {
        lines.push(format!("  since {reason}"));
    }
    Ok(lines)
}
