//! An iteration of `method=auto`. It ends with a step on all frames. Before that it may anneal, and
//! try class moves, on samples: a few hundred frames of each class decide those.

use super::context::{Context, Engine};
use super::moves;
use super::passes::Step;
use super::progress::Progress;
use super::pruning::Moved;
use super::sample::{Need, Sample};
use super::search::Search;
use super::solution::Solution;
use super::suspects::{self, Suspects};
use crate::backend::Backend;
use crate::error::Result;

const ANNEALING: Need = Need { frames: 100.0, photons: 1e5 };
/// The samples of one iteration may hold all frames about so many times over. It then reports.
const PASSES: f64 = 6.0;
/// From this [roughness](crate::backend::Mixture::roughness) on, the blur of the harmonic engine's rings shows.
const ROUGH: f64 = 0.05;

pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    old: Solution,
    progress: &mut Progress,
) -> Result<Step> {
    let (options, n_classes) = (context.options, old.n_classes());
    let had_rounds = progress.rounds_remain(options, &old);
    if progress.awaits_strain(options, &old) && !suspects::are_strained(context, &old)? {
        progress.end_rounds();
    }
    let was_hot = progress.anneals_freely(options);
    // Under background, a trial needs the weights that only a step on all frames gives.
    let may_move =
        progress.rounds_remain(options, &old) && !(was_hot && old.backgrounds.n_rows() > 0);
    let (mut search, mut spent, mut moves) = (Search::open(context, old)?, 0.0, 0);

    while was_hot
        && spent < PASSES
        && (progress.anneals_freely(options) || may_move && !progress.has_settled())
    {
        let sample = Sample::new(context, &search.solution.values, n_classes, ANNEALING)?;
        if sample.is_all() {
            break;
        }
        let pass = search.step(context, backend, progress, sample)?;
        progress.note_step(options, &pass);
        spent += sample.share;
    }
    if may_move && progress.has_settled() {
        let mut suspects = Suspects::new(context, &search.solution, progress.counts_classes)?;
        while spent < PASSES && progress.rounds_remain(options, &search.solution) {
            let mut count = 0;
            if progress.counts_classes {
                let thinned = moves::thin(context, backend, &search, &suspects, progress)?;
                count += adopt(context, thinned, progress, &mut search, &mut suspects)?;
            }
            let round = moves::round(context, backend, &search, &suspects, progress)?;
            count += adopt(context, round.moved, progress, &mut search, &mut suspects)?;
            progress.note_round(count, round.is_worth_more);
            (spent, moves) = (spent + round.passes, moves + count);
            // The next step will show whether there is anything left to try for.
            if progress.idle_rounds == 1 {
                break;
            }
        }
    }
    // The last round may have left two classes that have since grown alike.
    if progress.counts_classes && had_rounds && !progress.rounds_remain(options, &search.solution) {
        let mut suspects = Suspects::new(context, &search.solution, progress.counts_classes)?;
        let thinned = moves::thin(context, backend, &search, &suspects, progress)?;
        if thinned.is_some() {
            progress.best_log_likelihood = None;
        }
        moves += adopt(context, thinned, progress, &mut search, &mut suspects)?;
    }
    // It is never switched off again, since exact merging makes some classes smoother.
    if progress.formed && !progress.is_detailed && context.engine == Engine::Harmonic {
        progress.is_detailed = search.mixture.roughness(context.geometry.grid.size)? > ROUGH;
    }
    let pass = search.step(context, backend, progress, Sample::ALL)?;
    Ok(Step { solution: search.close(context)?, pass, moves })
}

/// Takes up the classes of a move, if there was one, and gives its count.
fn adopt(
    context: &Context,
    moved: Option<Moved>,
    progress: &Progress,
    search: &mut Search,
    suspects: &mut Suspects,
) -> Result<usize> {
    let Some(Moved { mixture, count, places }) = moved else { return Ok(0) };
    if progress.counts_classes {
        search.solution.renumber(&places, mixture.space.n_classes);
        *suspects = Suspects::new(context, &search.solution, progress.counts_classes)?;
    }
    search.mixture = mixture;
    Ok(count)
}
