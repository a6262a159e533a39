//! A few states that stand for a whole posterior, where only the backgrounds' photons are wanted.
//!
//! How a state shares out the photons follows its probability closely. So the states are ranked by
//! that, and a delegate is taken from the middle of each equal part of the posterior.

use super::simd::{Isa, LANES, Lanes};
use crate::backend::{Member, Shot};

pub const DELEGATES: usize = 4;
/// Ranks are read off a float's bits, two for each halving, down to 1e-7 of the whole.
const RANKS: usize = 48;
const RANK_SHIFT: u32 = 22;

#[inline(always)]
pub fn choose<S: Isa>(isa: S, weights: &[Lanes], index: u32, shot: &Shot, out: &mut Vec<Member>) {
    let (mut masses, mut states) = ([0.0; RANKS], [0; RANKS]);
    // Frames look from different places, or all would end on the same few angles. Unlike a frame's
    // index, its photons do not depend on the ranks.
    let turn = shot.photons as usize;
    let start = turn.wrapping_mul(0x9e37_79b9) % weights.len();
    for line in (start..weights.len()).chain(0..start) {
        if isa.load(&weights[line]).greatest() > 0.0 {
            for lane in (0..LANES).map(|lane| (lane + turn) % LANES) {
                let weight = weights[line].0[lane];
                let rank = shot.weight.to_bits().saturating_sub(weight.to_bits()) >> RANK_SHIFT;
                if let Some(mass) = masses.get_mut(rank as usize) {
                    *mass += weight;
                    states[rank as usize] = (line * LANES + lane) as u32;
                }
            }
        }
    }
    let (whole, mut reached, mut seated) = (masses.iter().sum::<f32>(), 0.0, 0.0);
    for (mass, state) in masses.into_iter().zip(states) {
        reached += mass;
        let seats = (DELEGATES as f32 * reached / whole).round() - seated;
        if seats > 0.0 {
            out.push(Member {
                shot: index,
                state,
                probability: shot.weight * seats / DELEGATES as f32,
            });
            seated += seats;
        }
    }
}
