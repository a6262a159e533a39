//! Sums of whole numbers over the frames of all ranks.

use super::context::Context;
use crate::data::{memory, stack};
use crate::error::Result;
use crate::parallel;

/// Frames between two looks at the cancel flag.
pub const RUN: usize = 256;

/// `add(run, sums)` adds a few of `frames` to `width` sums. How those are cut changes no bit.
pub fn tally(
    context: &Context,
    frames: &[usize],
    width: usize,
    add: impl Fn(&[usize], &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let length = RUN.max(frames.len().div_ceil(rayon::current_num_threads()));
    let sum = |share: &&[usize]| {
        let mut sums = memory::zeros(width)?;
        for run in share.chunks(RUN) {
            context.monitor.check()?;
            add(run, &mut sums)?;
        }
        Ok(sums)
    };
    let (shares, mut all) = (Vec::from_iter(frames.chunks(length)), memory::zeros(width)?);
    parallel::in_waves(&shares, size_of::<f64>() * width, sum, |sums: Vec<Vec<f64>>| {
        sums.iter().for_each(|sums| stack::add(&mut all, sums));
        Ok(())
    })?;
    context.add_up(&mut all).map(|()| all)
}

/// Each pixel's photons in those frames.
pub fn summed_frames(context: &Context, frames: &[usize]) -> Result<Vec<f64>> {
    tally(context, frames, context.geometry.n_pixels(), |run, sums| {
        let lit = run.iter().flat_map(|&frame| context.frames.frame(frame));
        lit.for_each(|lit| sums[lit.pixel as usize] += f64::from(lit.count));
        Ok(())
    })
}
