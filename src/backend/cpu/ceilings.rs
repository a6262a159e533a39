//! The least work that shows what the plan's threads can do.

use std::hint::black_box;

use super::simd::{Isa, LANES, SimdLevel, vectorised};
use crate::backend::interface::Ceilings;
use crate::backend::monitor::best_rate;
use crate::data::memory;
use crate::error::Result;
use crate::parallel;

const ROUNDS: usize = 1 << 23;
/// Well beyond the caches.
const COPIED_BYTES: usize = 1 << 29;

/// Chains that do not wait for each other, as many as fill twelve registers. Gives the multiply-adds.
#[inline(always)]
fn multiply_add<S: Isa>(isa: S) -> usize {
    let n_chains = (12 * S::F32_LANES / LANES).max(3);
    let (factor, step) = (isa.splat(black_box(0.999)), isa.splat(black_box(0.001)));
    let mut chains = [isa.splat(0.0); 12];
    for chain in &mut chains[..n_chains] {
        *chain = isa.splat(black_box(1.0));
    }
    for _ in 0..ROUNDS {
        for chain in &mut chains[..n_chains] {
            *chain = chain.mul_add(factor, step);
        }
    }
    for chain in &chains[..n_chains] {
        black_box(chain.line());
    }
    ROUNDS * n_chains * LANES
}

pub fn measure(simd: SimdLevel) -> Result<Ceilings> {
    let mut work = 0;
    let arithmetic = best_rate(|| {
        work = rayon::broadcast(|_| vectorised!(simd, multiply_add())).iter().sum();
        Ok(())
    })?;
    let (from, mut to) = (memory::filled(COPIED_BYTES, 1u8)?, memory::zeros(COPIED_BYTES)?);
    let share = COPIED_BYTES.div_ceil(rayon::current_num_threads());
    let copies = best_rate(|| {
        parallel::each(to.chunks_mut(share).zip(from.chunks(share)), |(to, from)| {
            black_box(to).copy_from_slice(from);
            Ok(())
        })
    })?;
    let bytes = copies * (2 * COPIED_BYTES) as f64;
    Ok(Ceilings { multiply_adds: arithmetic * work as f64, bytes })
}
