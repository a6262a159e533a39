//! The inner loops: every lit pixel of a block against the 64 states of a tile.

use super::ahead::Ahead;
use super::held::{Held, each_bit};
use super::photons::{Block, LARGE, MERGED, Mix, PLAIN, Terms};
use super::table::Row;
use crate::backend::cpu::simd::{Isa, LANES, Vector, prefetch};
use crate::backend::cpu::tables::TILE;

const LINES: usize = TILE / LANES;

#[inline(always)]
fn load<S: Isa>(isa: S, row: &Row) -> [Vector<S>; LINES] {
    [isa.load(&row[0]), isa.load(&row[1]), isa.load(&row[2]), isa.load(&row[3])]
}

/// `score[d, s] += Σ K[d, i] · log V[i, s]`
#[inline(always)]
pub fn score_plain<S: Isa>(
    isa: S,
    block: &Block,
    log_table: &[Row],
    scores: &mut [Row],
    (next, next_scores): (&Block, &[Row]),
) {
    let n_frames = scores.len();
    let mut ahead = [
        Ahead::new(next.own_entries(), n_frames),
        Ahead::new(next.segments, n_frames),
        Ahead::new(next_scores, n_frames),
    ];
    for (pair, score) in block.segments.windows(2).zip(scores) {
        ahead.iter_mut().for_each(Ahead::step);
        let mut sums = [isa.splat(0.0); LINES];
        for entry in &block.entries[pair[0].ends[MERGED] as usize..pair[1].ends[PLAIN] as usize] {
            for (sum, line) in sums.iter_mut().zip(&log_table[entry.row()]) {
                *sum = isa.load(line).mul_add(isa.splat(entry.count()), *sum);
            }
        }
        for (score, sum) in score.iter_mut().zip(sums) {
            *score = (isa.load(score) + sum).line();
        }
    }
}

#[inline(always)]
fn factor<S: Isa>(isa: S, value: Vector<S>, mix: &Mix) -> Vector<S> {
    value.mul_add(isa.splat(mix.signal), isa.splat(mix.background))
}

/// `score[d, s] += Σ K[d, i] · log(signal · V[i, s] + background)`, as the logarithm of a product.
/// `range` holds 1 and the table's values.
#[inline(always)]
pub fn score_mixed<S: Isa>(
    isa: S,
    block: &Block,
    table: &[Row],
    range: (f32, f32),
    scores: &mut [Row],
) {
    let bits = |value: f32| (value.to_bits() >> 23).abs_diff(127) + 1;
    for (pair, score) in block.segments.windows(2).zip(scores) {
        let segment = pair[1];
        // So many factors cannot leave the range of float32.
        let run =
            (124 / bits(range.0.max(segment.least_background)).max(bits(range.1))).max(1) as usize;
        let singles = pair[0].ends[MERGED] as usize..segment.ends[PLAIN] as usize;
        let (mut products, mut exponents) = ([isa.splat(1.0); LINES], [isa.splat(0.0); LINES]);
        for (entries, mixes) in
            block.entries[singles.clone()].chunks(run).zip(block.mixes[singles].chunks(run))
        {
            for (entry, mix) in entries.iter().zip(mixes) {
                for (product, line) in products.iter_mut().zip(&table[entry.row()]) {
                    *product = *product * factor(isa, isa.load(line), mix);
                }
            }
            for (product, sum) in products.iter_mut().zip(&mut exponents) {
                let (mantissa, exponent) = product.split_exponent(1.0);
                (*product, *sum) = (mantissa, *sum + exponent);
            }
        }
        let mut sums = products;
        for (sum, exponent) in sums.iter_mut().zip(exponents) {
            *sum = exponent.mul_add(isa.splat(std::f32::consts::LN_2), sum.ln());
        }
        let large = segment.ends[PLAIN] as usize..segment.ends[LARGE] as usize;
        for (entry, mix) in block.entries[large.clone()].iter().zip(&block.mixes[large]) {
            for (sum, line) in sums.iter_mut().zip(&table[entry.row()]) {
                *sum =
                    factor(isa, isa.load(line), mix).ln().mul_add(isa.splat(entry.count()), *sum);
            }
        }
        for (score, sum) in score.iter_mut().zip(sums) {
            *score = (isa.load(score) + sum).line();
        }
    }
}

/// `sums[i, s] += P[d, s] · K[d, i]` for the frames of a part, with the states by bundle.
#[inline(always)]
pub fn accumulate_plain<S: Isa>(isa: S, [part, next]: [&Held; 2], index: usize, sums: &mut [Row]) {
    let (block, next_block) = (part.photons.block(index), next.photons.block(index));
    let whole = part.bits.iter().fold(u64::MAX, |all, bits| all & bits);
    let partial = part.bits.map(|bits| bits & !whole);
    let n_steps = partial.iter().chain([&whole]).map(|bits| bits.count_ones() as usize).sum();
    let mut ahead =
        [Ahead::new(next_block.own_entries(), n_steps), Ahead::new(next_block.segments, n_steps)];
    for (bundle, frames) in partial.into_iter().enumerate() {
        each_bit(next.bits[bundle]).for_each(|frame| prefetch(&next.rows[frame][bundle]));
        for frame in each_bit(frames) {
            ahead.iter_mut().for_each(Ahead::step);
            let weights = isa.load(&part.rows[frame][bundle]);
            for entry in block.frame(frame).entries {
                let sum = &mut sums[entry.row()][bundle];
                *sum = weights.mul_add(isa.splat(entry.count()), isa.load(sum)).line();
            }
        }
    }
    for frame in each_bit(whole) {
        ahead.iter_mut().for_each(Ahead::step);
        let weights = load(isa, &part.rows[frame]);
        for entry in block.frame(frame).entries {
            for (sum, weight) in sums[entry.row()].iter_mut().zip(weights) {
                *sum = weight.mul_add(isa.splat(entry.count()), isa.load(sum)).line();
            }
        }
    }
}

/// With `q = P[s] / (signal · V[i, s] + background)` for one frame: `sums[i, s] += q · K · signal`,
/// and `ratios[entry] = Σ q` over the states.
#[inline(always)]
pub fn accumulate_mixed<S: Isa>(
    isa: S,
    terms: &Terms,
    probabilities: &Row,
    table: &[Row],
    sums: &mut [Row],
    ratios: &mut [f32],
) {
    let weights = load(isa, probabilities);
    for ((entry, mix), ratio) in terms.entries.iter().zip(terms.mixes).zip(ratios) {
        let (values, slope) =
            (load(isa, &table[entry.row()]), isa.splat(entry.count() * mix.signal));
        let mut total = isa.splat(0.0);
        for ((sum, weight), value) in sums[entry.row()].iter_mut().zip(weights).zip(values) {
            let share = weight * factor(isa, value, mix).recip();
            total = total + share;
            *sum = share.mul_add(slope, isa.load(sum)).line();
        }
        *ratio = total.sum();
    }
}
