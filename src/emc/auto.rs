//! An iteration of `method=auto`. It ends with a step on all frames. Before that it may anneal, or
//! try class moves, on samples: a few hundred frames of each class decide those.

use super::context::Context;
use super::moves::{self, Suspects};
use super::passes::Step;
use super::progress::Progress;
use super::sample::{Need, Sample};
use super::search::Search;
use super::solution::Solution;
use crate::backend::Backend;
use crate::error::Result;

const ANNEALING: Need = Need { frames: 100.0, photons: 1e5 };
/// The samples of one iteration may hold all frames about so many times over. It then reports.
const PASSES: f64 = 6.0;

pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    old: Solution,
    progress: &mut Progress,
) -> Result<Step> {
    let (options, n_classes) = (context.options, old.n_classes());
    let (mut search, mut spent, mut moves) = (Search::open(context, old)?, 0.0, 0);
    if progress.round_is_due(options, &search.solution) {
        let suspects = Suspects::new(context, &search, progress)?;
        while spent < PASSES && progress.rounds_remain(options, &search.solution) {
            let round = moves::round(context, backend, &search, &suspects, progress)?;
            progress.note_round(round.moves, round.is_worth_more);
            search.mixture = round.mixture.unwrap_or(search.mixture);
            (spent, moves) = (spent + round.passes, moves + round.moves);
        }
    }
    while spent < PASSES && progress.anneals_freely(options) {
        let sample = Sample::new(context, &search.solution.values, n_classes, ANNEALING, 0)?;
        if sample.is_all() {
            break;
        }
        let pass = search.step(context, backend, progress, sample)?;
        progress.note_step(options, pass.beta);
        spent += sample.share;
    }
    let pass = search.step(context, backend, progress, Sample::ALL)?;
    Ok(Step { solution: search.close(context)?, pass, moves })
}
