//! A posterior's [delegates](DELEGATES).

use super::simd::{Isa, LANES, Lanes};
use crate::backend::rules::{DELEGATES, RANK_SHIFT, RANKS};
use crate::backend::{Member, Shot};

/// The search starts at the state `first`.
#[inline(always)]
pub fn choose<S: Isa>(
    isa: S,
    weights: &[Lanes],
    first: usize,
    (index, shot): (u32, &Shot),
    out: &mut Vec<Member>,
) {
    let (mut masses, mut states) = ([0.0; RANKS], [0; RANKS]);
    let (start, turn) = (first / LANES, first % LANES);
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
