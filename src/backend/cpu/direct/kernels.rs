//! The inner loops: every lit pixel of a block against the 64 states of a tile.

use super::photons::{Block, Mix};
use super::{Row, TILE};
use crate::backend::cpu::simd::{Isa, LANES, Vector};

const LINES: usize = TILE / LANES;

#[inline(always)]
fn load<S: Isa>(isa: S, row: &Row) -> [Vector<S>; LINES] {
    [isa.load(&row[0]), isa.load(&row[1]), isa.load(&row[2]), isa.load(&row[3])]
}

/// `score[d, s] += Σ K[d, i] · log V[i, s]`
#[inline(always)]
pub fn score_plain<S: Isa>(isa: S, block: &Block, log_table: &[Row], scores: &mut [Row]) {
    for (pair, score) in block.segments.windows(2).zip(scores) {
        let mut sums = [isa.splat(0.0); LINES];
        for entry in &block.entries[pair[0].end as usize..pair[1].orient_end as usize] {
            for (sum, line) in sums.iter_mut().zip(&log_table[entry.row as usize]) {
                *sum = isa.load(line).mul_add(isa.splat(entry.count), *sum);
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
        let singles = pair[0].end as usize..segment.plain_end as usize;
        let (mut products, mut exponents) = ([isa.splat(1.0); LINES], [isa.splat(0.0); LINES]);
        for (entries, mixes) in
            block.entries[singles.clone()].chunks(run).zip(block.mixes[singles].chunks(run))
        {
            for (entry, mix) in entries.iter().zip(mixes) {
                for (product, line) in products.iter_mut().zip(&table[entry.row as usize]) {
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
        let large = segment.plain_end as usize..segment.orient_end as usize;
        for (entry, mix) in block.entries[large.clone()].iter().zip(&block.mixes[large]) {
            for (sum, line) in sums.iter_mut().zip(&table[entry.row as usize]) {
                *sum = factor(isa, isa.load(line), mix).ln().mul_add(isa.splat(entry.count), *sum);
            }
        }
        for (score, sum) in score.iter_mut().zip(sums) {
            *score = (isa.load(score) + sum).line();
        }
    }
}

/// `sums[i, s] += Σ P[d, s] · K[d, i]`, over the frames listed.
#[inline(always)]
pub fn accumulate_plain<S: Isa>(
    isa: S,
    block: &Block,
    frames: &[u32],
    probabilities: &[Row],
    sums: &mut [Row],
) {
    for &frame in frames {
        let frame = frame as usize;
        let weights = load(isa, &probabilities[frame]);
        for entry in &block.entries
            [block.segments[frame].end as usize..block.segments[frame + 1].end as usize]
        {
            let count = isa.splat(entry.count);
            for (sum, weight) in sums[entry.row as usize].iter_mut().zip(weights) {
                *sum = weight.mul_add(count, isa.load(sum)).line();
            }
        }
    }
}

/// With `q = P[d, s] / (signal · V[i, s] + background)`: `sums[i, s] += Σ q · K · signal` over the
/// frames listed, and `ratios[entry] += Σ q` over the states.
#[inline(always)]
pub fn accumulate_mixed<S: Isa>(
    isa: S,
    block: &Block,
    frames: &[u32],
    probabilities: &[Row],
    table: &[Row],
    sums: &mut [Row],
    ratios: &mut [f32],
) {
    for &frame in frames {
        let frame = frame as usize;
        let weights = load(isa, &probabilities[frame]);
        let entries = block.segments[frame].end as usize..block.segments[frame + 1].end as usize;
        let terms = block.entries[entries.clone()].iter().zip(&block.mixes[entries.clone()]);
        for ((entry, mix), ratio) in terms.zip(&mut ratios[entries]) {
            let (values, slope) =
                (load(isa, &table[entry.row as usize]), isa.splat(entry.count * mix.signal));
            let mut total = isa.splat(0.0);
            for ((sum, weight), value) in
                sums[entry.row as usize].iter_mut().zip(weights).zip(values)
            {
                let share = weight * factor(isa, value, mix).recip();
                total = total + share;
                *sum = share.mul_add(slope, isa.load(sum)).line();
            }
            *ratio += total.sum();
        }
    }
}
