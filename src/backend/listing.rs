//! Which of a shot's states the harmonic engine hands to the sampler, on every backend.

use super::batch::Shot;
use super::model::{Accuracy, Model};
use super::polar::shortlist::score_error;
use super::rules::{LINE, SAMPLED_COST, TILE, tile_cost};

/// A posterior of more states blurs a frame more than the rings do.
const FEW_STATES: usize = 12;

#[derive(Clone, Copy)]
pub struct Listing<'a> {
    model: &'a Model<'a>,
    /// The longest list of states that the sampler scores faster than the direct engine's tiles, with
    /// a few more for the tables that it saves.
    pub longest: usize,
}

impl<'a> Listing<'a> {
    pub fn new(model: &'a Model<'a>, is_mixed: bool) -> Self {
        let n_tiles = model.space.n_states().div_ceil(TILE);
        Self { model, longest: n_tiles * tile_cost(is_mixed) / SAMPLED_COST + LINE }
    }

    pub fn is_exact(self) -> bool {
        self.model.purpose.accuracy != Accuracy::Search
    }

    /// The most leading states that are scored exactly; 0 if none ever is. A class that is merged
    /// exactly must be scored so, or its detail would seem a loss.
    pub fn most_leaders(self) -> usize {
        if self.is_exact() { self.longest } else { self.longest_listed(false) }
    }

    /// How far the scores are taken to be off, when the leaders are picked.
    pub fn slack(self, shot: &Shot) -> f32 {
        let has_background = self.model.n_backgrounds() > 0;
        if self.is_exact() { score_error(shot.photons, has_background) } else { 0.0 }
    }

    /// A posterior of up to so many states reaches the classes through the sampler. If its likeliest
    /// class is still, it may be junk with finer detail than the harmonics hold.
    pub fn longest_listed(self, is_still: bool) -> usize {
        match (is_still, self.model.purpose.keeps_detail) {
            (true, _) => self.longest,
            (false, true) => FEW_STATES,
            (false, false) => 0,
        }
    }

    /// Whether any posterior may be listed.
    pub fn lists_any(self) -> bool {
        let is_still = |class| self.model.mixture.is_still(class);
        self.longest_listed((0..self.model.space.n_classes).any(is_still)) > 0
    }

    /// Whether the backgrounds' photons are wanted. A posterior that is not listed then has delegates.
    pub fn credits_backgrounds(self) -> bool {
        let purpose = self.model.purpose;
        self.model.n_backgrounds() > 0 && (purpose.background_photons || purpose.background_sums)
    }

    /// Where the search for a shot's delegates starts. It goes round the lines from this state's, and
    /// round each line from this state's place.
    ///
    /// Frames look from different places, or all would end on the same few angles. Unlike a frame's
    /// index, its photons do not depend on the ranks.
    pub fn first_visited(self, shot: &Shot) -> usize {
        let n_lines = self.model.space.n_states().next_multiple_of(TILE) / LINE;
        let turn = shot.photons as usize;
        turn.wrapping_mul(0x9e37_79b9) % n_lines * LINE + turn % LINE
    }
}
