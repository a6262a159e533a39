//! A tile's states sorted by class, in *bundles* of one line each.
//!
//! A dim frame is often sure of its class but not of its rotation. Its probability is then spread
//! over all the lines of a tile, but lies in one bundle, which is a quarter of the work.

use bytemuck::Zeroable;

use super::table::Row;
use crate::backend::cpu::simd::{Isa, LANES, Lanes, floats, floats_mut};
use crate::backend::cpu::tables::{TILE, Tables};

pub const N_BUNDLES: usize = TILE / LANES;
/// Enough bits to count a bundle's states. Four such counts fit one float32.
const COUNT_BITS: usize = LANES.ilog2() as usize + 1;

#[derive(Clone, Copy, Zeroable)]
pub struct Bundles {
    /// Where each bundle's states are in the tile.
    places: [[u8; LANES]; N_BUNDLES],
    /// For each state, `2^(COUNT_BITS · bundle)`. One sum of these counts the states of every bundle.
    ones: Row,
}

impl Bundles {
    pub fn new(tables: &Tables, tile: usize) -> Self {
        let (mut order, space) =
            (std::array::from_fn::<_, TILE, _>(|at| at as u8), tables.model.space);
        // Under background a row is added whole, beside the table's, so it keeps its order.
        if !tables.is_mixed {
            order.sort_by_key(|&place| space.pose(tile * TILE + usize::from(place)).class());
        }
        let mut ones = [Lanes::ZERO; _];
        for (nth, place) in order.into_iter().enumerate() {
            floats_mut(&mut ones)[usize::from(place)] = (1 << (COUNT_BITS * (nth / LANES))) as f32;
        }
        Self { places: bytemuck::cast(order), ones }
    }

    /// A bit for each bundle in which a row has probability.
    #[inline(always)]
    pub fn in_use<S: Isa>(&self, isa: S, row: &Row) -> u64 {
        let mut counts = isa.splat(0.0);
        for (line, ones) in row.iter().zip(&self.ones) {
            counts =
                counts + isa.load(line).keep_from(isa.splat(f32::MIN_POSITIVE), isa.load(ones));
        }
        let counts = counts.sum() as u64;
        let has_any = |bundle: usize| counts >> (COUNT_BITS * bundle) & ((1 << COUNT_BITS) - 1) > 0;
        (0..N_BUNDLES).map(|bundle| u64::from(has_any(bundle)) << bundle).sum()
    }

    /// One bundle of a row that is in the tile's order.
    #[inline(always)]
    pub fn pick(&self, row: &Row, bundle: usize) -> Lanes {
        Lanes(self.places[bundle].map(|place| floats(row)[usize::from(place) % TILE]))
    }

    /// A row of bundles in the tile's order.
    #[inline(always)]
    pub fn unsorted(&self, bundles: &Row) -> Row {
        let mut row = [Lanes::ZERO; _];
        for (&place, &value) in self.places.as_flattened().iter().zip(floats(bundles)) {
            floats_mut(&mut row)[usize::from(place) % TILE] = value;
        }
        row
    }
}
