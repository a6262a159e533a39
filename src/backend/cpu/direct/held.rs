//! The posteriors that wait to go back through the tables.

use super::bundles::{Bundles, N_BUNDLES};
use super::photons::Photons;
use super::table::Row;
use crate::backend::cpu::simd::Lanes;

/// For each bundle of a tile, a bit for each frame of a part that has probability there.
pub type FrameBits = [u64; N_BUNDLES];

/// Those frames of a part that have probability in a tile.
pub struct Held<'a> {
    pub photons: &'a Photons,
    pub bits: FrameBits,
    /// For every frame of the part, by bundle. Only the lines that have a bit are probabilities.
    pub rows: &'a [Row],
}

impl Held<'_> {
    #[inline(always)]
    pub fn frames(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        each_bit(self.bits.iter().fold(0, |any, bits| any | bits))
    }

    /// A frame's probabilities in the tile's order.
    pub fn probabilities(&self, bundles: &Bundles, frame: usize) -> Row {
        bundles.unsorted(&std::array::from_fn(|bundle| match self.bits[bundle] >> frame & 1 {
            1 => self.rows[frame][bundle],
            _ => Lanes::ZERO,
        }))
    }
}

/// The places of the bits that are set, in ascending order.
#[inline(always)]
pub fn each_bit(bits: u64) -> impl Iterator<Item = usize> + Clone {
    let rest = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}
