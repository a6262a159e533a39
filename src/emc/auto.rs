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
    let options = context.options;
    let had_rounds = progress.rounds_remain(options, &old);
    if progress.awaits_strain(options, &old) && !suspects::are_strained(context, &old)? {
        progress.end_rounds();
    }
    let was_hot = progress.anneals_freely(options);
    // Under background, a trial needs the weights that only a step on all frames gives.
    let may_move =
        progress.rounds_remain(options, &old) && !(was_hot && old.backgrounds.n_rows() > 0);
    let search = Search::open(context, old)?;
    let mut work = Work { context, backend, progress, search, passes: 0.0, moves: 0 };

    if was_hot {
        work.anneal(may_move)?;
    }
    if may_move && work.progress.has_settled() {
        work.make_rounds()?;
    }
    // The last round may have left two classes that have since grown alike.
    if had_rounds && work.progress.counts_classes && !work.rounds_remain() {
        let mut suspects = work.suspects()?;
        if work.thin(&mut suspects)? > 0 {
            work.progress.best_log_likelihood = None;
        }
    }
    let Work { backend, progress, mut search, moves, .. } = work;
    // It is never switched off again, since exact merging makes some classes smoother.
    if progress.formed && !progress.is_detailed && context.engine == Engine::Harmonic {
        progress.is_detailed = search.mixture.roughness(context.geometry.grid.size)? > ROUGH;
    }
    let pass = search.step(context, backend, progress, Sample::ALL)?;
    Ok(Step { solution: search.close(context)?, pass, moves })
}

/// The part of an iteration that is done on samples.
struct Work<'a> {
    context: &'a Context<'a>,
    backend: &'a mut dyn Backend,
    progress: &'a mut Progress,
    search: Search,
    /// How many times over the samples have held all frames.
    passes: f64,
    moves: usize,
}

impl Work<'_> {
    fn rounds_remain(&self) -> bool {
        self.progress.rounds_remain(self.context.options, &self.search.solution)
    }

    fn suspects(&self) -> Result<Suspects> {
        Suspects::new(self.context, &self.search.solution, self.progress.counts_classes)
    }

    /// If the classes may then move, it goes on until the frames have settled in them.
    fn anneal(&mut self, may_move: bool) -> Result<()> {
        let Self { context, backend, progress, search, passes, .. } = self;
        while *passes < PASSES
            && (progress.anneals_freely(context.options) || may_move && !progress.has_settled())
        {
            let solution = &search.solution;
            let sample = Sample::new(context, &solution.values, solution.n_classes(), ANNEALING)?;
            // Without the prior, a voxel that no photon of the sample has hit would stay dark.
            if sample.is_all() || context.options.prior == 0.0 {
                break;
            }
            let pass = search.step(context, *backend, progress, sample)?;
            progress.note_step(context.options, &pass);
            *passes += sample.share;
        }
        Ok(())
    }

    fn make_rounds(&mut self) -> Result<()> {
        let mut suspects = self.suspects()?;
        while self.passes < PASSES && self.rounds_remain() {
            let thinned = if self.progress.counts_classes { self.thin(&mut suspects)? } else { 0 };
            let Self { context, backend, progress, search, .. } = self;
            let round = moves::round(context, *backend, search, &suspects, progress)?;
            let moved = self.adopt(round.moved, &mut suspects)?;
            self.progress.note_round(thinned + moved, round.is_worth_more);
            self.passes += round.passes;
            // The next step will show whether there is anything left to try for.
            if self.progress.idle_rounds == 1 {
                break;
            }
        }
        Ok(())
    }

    /// Gives the number of classes that were merged away.
    fn thin(&mut self, suspects: &mut Suspects) -> Result<usize> {
        let Self { context, backend, progress, search, .. } = self;
        let thinned = moves::thin(context, *backend, search, suspects, progress)?;
        self.adopt(thinned, suspects)
    }

    /// Takes up the classes of a move, if there was one, and gives its count.
    fn adopt(&mut self, moved: Option<Moved>, suspects: &mut Suspects) -> Result<usize> {
        let Some(Moved { mixture, count, places }) = moved else { return Ok(0) };
        if self.progress.counts_classes {
            self.search.solution.renumber(&places, mixture.space.n_classes);
            *suspects = self.suspects()?;
        }
        (self.search.mixture, self.moves) = (mixture, self.moves + count);
        Ok(count)
    }
}
