//! How far the search has come: each frame's beta, when to try class moves, and when to stop.

use super::passes::{Pass, Record};
use super::solution::Solution;
use crate::options::{Method, Options};

/// From this mean beta on the classes have formed, though the brightest frames are still warm.
pub const COOL: f64 = 0.9;
/// While this share of the hits keep to their classes, each step of annealing counts as several.
const SETTLED: f64 = 0.9;
const LONG_STRIDE: u32 = 3;
/// Cool steps before the first round, in which frames settle into their classes.
const SETTLING: u32 = 2;
/// The moves end after this many rounds in a row that did not pay.
const IDLE_ROUNDS: u32 = 3;
/// A continuum of particles can always be cut another way, so the rounds are limited.
const MOST_ROUNDS: u32 = 30;
const QUIET_ITERATIONS: u32 = 3;
/// One iteration is enough if under this share of the hits changed class in it, and the log-likelihood
/// by under so many tolerances: without a background, and with one, whose weights settle slowly.
const AT_REST: f64 = 2e-3;
const RESTING_GAINS: [f64; 2] = [5.0, 2.0];

/// Bright frames tell states apart more sharply, and so must start hotter. This empirical curve
/// gives 0.1 for 100 photons, and 0.0015 for 100,000.
fn first_beta(photons: f64) -> f64 {
    (-6.5 * (photons / 1e5).powf(0.15)).exp()
}

/// It alone decides the next step, so that no step depends on how many iterations a call asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// Whether the classes were given or have been annealed, and so must not be melted.
    pub formed: bool,
    /// Whether the moves may change the number of classes.
    pub counts_classes: bool,
    pub annealing_step: u32,
    /// Whether the classes have shown [fine detail](crate::backend::Purpose::keeps_detail).
    pub is_detailed: bool,
    /// Updates of the model so far.
    pub steps: u32,
    /// Those at the final beta since the last round of class moves.
    pub since_round: u32,
    pub rounds: u32,
    /// Rounds in a row that did not pay.
    pub idle_rounds: u32,
    pub best_log_likelihood: Option<f64>,
    /// Iterations in a row that did not beat it by the tolerance.
    pub quiet: u32,
    pub converged: bool,
}

impl Progress {
    /// Call when the problem has changed under the search.
    pub fn reopen(&mut self) {
        let Self { formed, counts_classes, annealing_step, is_detailed, steps, .. } = *self;
        *self =
            Self { formed, counts_classes, annealing_step, is_detailed, steps, ..Self::default() };
    }

    fn constant_beta(&self, options: &Options) -> Option<f64> {
        let fixed = if options.fit_classes { options.beta } else { 1.0 };
        (fixed > 0.0).then_some(fixed).or((self.formed && !options.has_schedule()).then_some(1.0))
    }

    /// The beta of a frame with so many photons.
    pub(super) fn beta(&self, options: &Options) -> impl Fn(f64) -> f32 + Sync + use<> {
        let (constant, &Options { beta_start, beta_factor, .. }) =
            (self.constant_beta(options), options);
        let growth =
            options.beta_growth.powf((self.annealing_step as usize / options.beta_period) as f64);
        move |photons| {
            let start =
                || if beta_start > 0.0 { beta_start } else { beta_factor * first_beta(photons) };
            constant.unwrap_or_else(|| (start() * growth).clamp(1e-20, 1.0)) as f32
        }
    }

    /// Whether the search anneals by its own schedule, which then need not count in iterations.
    pub(super) fn anneals_freely(&self, options: &Options) -> bool {
        self.constant_beta(options).is_none() && !options.has_schedule()
    }

    pub(super) fn rounds_remain(&self, options: &Options, solution: &Solution) -> bool {
        let movable =
            self.counts_classes || (solution.n_classes() > 1 && solution.frozen.contains(&false));
        let allowed = options.method == Method::Auto && options.split_merge && options.fit_classes;
        allowed && movable && self.idle_rounds < IDLE_ROUNDS && self.rounds < MOST_ROUNDS
    }

    /// Faint detail lasts only under short steps, and classes need it in order to part. Long ones
    /// that have stopped gaining would only swing to and fro.
    pub(super) fn takes_long_steps(&self, options: &Options, solution: &Solution) -> bool {
        self.formed && !self.rounds_remain(options, solution) && self.quiet == 0
    }

    /// Whether the frames have had the steps that they need before a round.
    pub(super) fn has_settled(&self) -> bool {
        self.since_round >= if self.rounds == 0 { SETTLING } else { 1 }
    }

    /// Whether more rounds should wait for a sign that some frames need them.
    pub(super) fn awaits_strain(&self, options: &Options, solution: &Solution) -> bool {
        self.rounds_remain(options, solution) && self.idle_rounds > 0 && options.heeds_misfits()
    }

    pub(super) fn end_rounds(&mut self) {
        self.idle_rounds = IDLE_ROUNDS;
    }

    /// Misfits are measured while the classes are new, or have just moved. Weights that followed them
    /// for ever would draw each class toward a few bright frames.
    pub(super) fn measures_misfits(&self, options: &Options, solution: &Solution) -> bool {
        // Under background, a frame that annealing passed over has its first step at guessed weights.
        let is_settling = match solution.backgrounds.n_rows() {
            0 => self.rounds == 0 && !self.has_settled(),
            _ => self.rounds <= 1 && self.since_round <= SETTLING,
        };
        (self.best_log_likelihood.is_none() || is_settling)
            && (options.heeds_misfits() || self.rounds_remain(options, solution))
    }

    pub(super) fn note_round(&mut self, moves: usize, has_paid: bool) {
        self.rounds += 1;
        self.since_round = 0;
        self.idle_rounds = if has_paid { 0 } else { self.idle_rounds + 1 };
        if moves > 0 {
            self.best_log_likelihood = None;
        }
    }

    /// Counts a step, and says whether it was one of annealing.
    pub(super) fn note_step(&mut self, options: &Options, pass: &Pass) -> bool {
        let (beta, is_free) = (pass.beta, self.anneals_freely(options));
        let annealing =
            self.constant_beta(options).is_none() && options.beta_growth > 1.0 && beta < 1.0;
        let stride = if is_free && pass.settled > SETTLED { LONG_STRIDE } else { 1 };
        self.annealing_step += stride * u32::from(annealing);
        self.steps = self.steps.wrapping_add(1);
        self.formed |= beta == 1.0 || (is_free && beta > COOL);
        self.since_round = self.since_round.saturating_add(1);
        if annealing && beta <= COOL {
            self.reopen();
        }
        annealing
    }

    /// Counts an iteration's last step. The search has converged when annealing and the moves are
    /// over, and the log-likelihood has stopped setting records.
    pub(super) fn note_iteration(
        &mut self,
        options: &Options,
        solution: &Solution,
        pass: &Pass,
        record: &Record,
        photons: f64,
    ) {
        let (annealing, log_likelihood) = (self.note_step(options, pass), record.log_likelihood);
        if annealing && pass.beta <= COOL {
            return;
        }
        let best = self.best_log_likelihood.unwrap_or(f64::MIN);
        let is_record = log_likelihood > best + options.tolerance * photons;
        self.quiet = if is_record { 0 } else { self.quiet.saturating_add(1) };
        self.best_log_likelihood = Some(best.max(log_likelihood));
        let tolerance =
            options.tolerance * RESTING_GAINS[usize::from(solution.backgrounds.n_rows() > 0)];
        let is_at_rest =
            record.changed_share < AT_REST && (log_likelihood - best).abs() < tolerance * photons;
        self.converged = !annealing
            && !self.rounds_remain(options, solution)
            && (self.quiet >= QUIET_ITERATIONS || is_at_rest);
    }
}
