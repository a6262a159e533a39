//! How badly each frame fits its state.
//!
//! Single pixels are too dim to test, so photons are counted in cells, sectors of rings, and held
//! against the model by Pearson's χ². The result is in standard deviations above a good fit.

use super::context::Context;
use super::sectors::N_CELLS;
use super::shots::Shots;
use crate::backend::Mixture;
use crate::data::{Pose, memory, stack};
use crate::error::Result;
use crate::parallel;

/// The model is not expected to be more exact than this in a cell, however bright the frame.
const TOLERANCE: f64 = 0.05;
/// Shots in one task.
const RUN: usize = 64;

/// For each shot, in the pose given for it.
pub fn misfits(
    context: &Context,
    mixture: &Mixture,
    shots: &Shots,
    poses: &[Pose],
) -> Result<Vec<f64>> {
    let (geometry, batch, sectors) =
        (context.geometry, shots.all(), context.tables.sectors(context.geometry)?);
    let backgrounds = shots.solution.backgrounds.rows();
    let backgrounds =
        memory::collect(backgrounds.map(|image| sectors.sums(image.iter().copied().enumerate())))?;
    let mut results =
        memory::collect(poses.iter().enumerate().map(|(shot, &pose)| (pose, shot, 0.0)))?;
    results.sort_unstable_by_key(|&(pose, shot, _)| (pose, shot));
    parallel::each(results.chunks_mut(RUN), |run| {
        context.monitor.check()?;
        for same_pose in run.chunk_by_mut(|a, b| a.0 == b.0) {
            let pose = same_pose[0].0;
            let turn = geometry.rotations[pose.rotation()];
            let signal = sectors.of_class(geometry, &mixture.images[pose.class()], turn);
            let fluence =
                mixture.fluence_per_signal(shots.typical.brightness, mixture.space.state_of(pose));
            for (_, shot, misfit) in same_pose {
                let shot = &shots.list[*shot];
                let mut expected = signal.map(|signal| signal * shot.signal * fluence);
                for (background, &weight) in backgrounds.iter().zip(batch.weights(shot)) {
                    stack::add_scaled(&mut expected, weight, background);
                }
                let found =
                    sectors.sums(batch.lit(shot).map(|lit| (lit.pixel as usize, lit.count.into())));
                *misfit = standard_score(&found[..N_CELLS], &expected);
            }
        }
        Ok(())
    })?;
    let mut misfits = memory::zeros(poses.len())?;
    results.into_iter().for_each(|(_, shot, misfit)| misfits[shot] = misfit);
    Ok(misfits)
}

fn standard_score(found: &[f64], expected: &[f64]) -> f64 {
    let (mut excess, mut variance) = (0.0, 0.0);
    for (found, expected) in found.iter().zip(expected) {
        // The 1 keeps a lone photon in a dark cell from deciding the matter.
        let allowed = 1.0 + expected + (TOLERANCE * expected).powi(2);
        excess += ((found - expected).powi(2) - expected) / allowed;
        variance += (2.0 * (allowed - 1.0).powi(2) + expected) / allowed.powi(2);
    }
    excess / variance.max(1e-3).sqrt()
}
