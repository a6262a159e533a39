//! When to try class moves, and when to stop.

use super::annealing::COOL;
use super::state::{Method, Search, Settings, State};

/// Plain iterations before each round, in which frames settle into their new classes.
const SETTLING: u32 = 2;
/// The moves end after this many rounds in a row that changed nothing.
const IDLE_ROUNDS: u32 = 3;
/// A continuum of particles can always be cut another way, so the rounds are limited.
const MOST_ROUNDS: u32 = 30;
const QUIET_ITERATIONS: u32 = 3;

fn rounds_remain(settings: &Settings, state: &State) -> bool {
    let movable = state.model.frozen.len() > 1 && state.model.frozen.contains(&false);
    let allowed =
        settings.method == Method::Auto && settings.split_merge && settings.fit_classes && movable;
    allowed && state.search.idle_rounds < IDLE_ROUNDS && state.search.rounds < MOST_ROUNDS
}

pub fn round_is_due(settings: &Settings, state: &State) -> bool {
    rounds_remain(settings, state) && state.search.since_round >= SETTLING
}

pub fn note_round(search: &mut Search, moves: usize) {
    search.rounds += 1;
    search.since_round = 0;
    search.idle_rounds = if moves == 0 { search.idle_rounds + 1 } else { 0 };
    if moves > 0 {
        search.best_log_likelihood = None;
    }
}

/// The search has converged when annealing and the moves are over, and the log-likelihood has
/// stopped setting records.
pub fn note_iteration(
    settings: &Settings,
    state: &mut State,
    beta: f64,
    log_likelihood: f64,
    photons: f64,
) {
    let more_rounds = rounds_remain(settings, state);
    let search = &mut state.search;
    let annealing = !settings.annealing.is_over(search, beta);
    search.annealing_step += u32::from(annealing);
    search.formed |= beta == 1.0;
    if annealing && beta <= COOL {
        return search.reopen();
    }
    search.since_round = search.since_round.saturating_add(1);
    let best = search.best_log_likelihood.unwrap_or(f64::MIN);
    search.quiet = if log_likelihood > best + settings.tolerance * photons {
        0
    } else {
        search.quiet.saturating_add(1)
    };
    search.best_log_likelihood = Some(best.max(log_likelihood));
    search.converged = !annealing && !more_rounds && search.quiet >= QUIET_ITERATIONS;
}
