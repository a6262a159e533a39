//! Numbers that decide results. The GPU kernels are compiled with these same ones.

/// The least expected count.
pub const FLOOR: f64 = 1e-12;
/// Stands for the score of a state that is ruled out, and stays finite when it is scaled.
pub const NEVER: f32 = -1e30;

/// Above this many photons, float32 sums would blur the differences between leading states, so
/// those are scored again in float64.
pub const BRIGHT: f64 = 3e4;
/// How far float32 may misplace one state against another, for each photon.
pub const ROUNDING: f64 = 2e-6;
/// A state whose tempered score is this far behind has 2e-5 of the leader's probability.
pub const LEADER_MARGIN: f32 = 11.0;
/// A posterior with more leading states than this does not hang on a rounding error.
pub const MOST_LEADERS: usize = 256;

/// The cut for faint states. Those that are dropped may add up to an allowance. The cut starts at
/// this share of it, which is nearly always low enough.
pub const FIRST_CUT: f32 = 0.25;
/// Until it is, it is multiplied by this.
pub const CUT_STEP: f32 = 1.0 / 6.0;

/// States are padded to whole tiles, which are made of lines.
pub const TILE: usize = 64;
pub const LINE: usize = 16;

/// The CPU cycles for one lit pixel: in one state, by the sampler; and against a tile.
pub const SAMPLED_COST: usize = 14;
pub const fn tile_cost(is_mixed: bool) -> usize {
    if is_mixed { 14 } else { 11 }
}

/// A few states stand for a whole posterior, where only the backgrounds' photons are wanted. How a
/// state shares out the photons follows its probability closely. So the states are ranked by that,
/// and a delegate is taken from the middle of each equal part of the posterior: the last state that
/// was visited in the rank there.
pub const DELEGATES: usize = 4;
/// Ranks are read off a float's bits, two for each halving, down to 1e-7 of the whole.
pub const RANKS: usize = 48;
pub const RANK_SHIFT: usize = 22;
