//! How badly each frame fits its state.
//!
//! Single pixels are too dim to test, so photons are counted in sectors of rings, and held
//! against the model. The misfit says how surely a frame departs from it, and so grows with the
//! frame's brightness. The model error says how far, and does not.

use super::context::Context;
use super::sectors::{N_SECTORS, SectorSums};
use super::shots::Shots;
use super::solution::FrameValues;
use crate::backend::{Fit, Mixture, Shot};
use crate::data::geometry::ratio;
use crate::data::{Pose, memory, stack};
use crate::error::Result;
use crate::parallel;

/// The model is not expected to be more exact than this in a sector, however bright the frame.
const TOLERANCE: f64 = 0.05;
/// Noise gives misfits up to this. One that is greater by about the second has as much variance
/// from its particle as from its photons.
const CHANCE: f32 = 2.0;
const HALF_TRUST: f32 = 8.0;
/// Shots in one task.
const RUN: usize = 128;

#[derive(Clone, Copy, Default)]
pub struct Departure {
    /// Pearson's χ², in standard deviations above a good fit.
    pub misfit: f64,
    /// The squared model error. It has no bias, so noise may make it negative.
    pub squared_error: f64,
}

/// What a frame of this misfit weighs in a class. Where kinds form a continuum, a bright frame
/// tells much of itself and no more of the others, and this keeps it from taking the class.
pub fn trust(misfit: f32, usual: f32) -> f32 {
    (1.0 + (misfit - CHANCE).max(0.0) / HALF_TRUST.max(usual)).recip()
}

/// The geometric mean over the hits. Where all are bright and fit badly, none is singled out for it.
pub fn usual(context: &Context, values: &FrameValues) -> Result<f32> {
    let frames = context.active(values).map(|frame| &values.frames[frame]);
    let terms = frames.map(|frame| [frame.hit * f64::from(frame.misfit.max(1.0).ln()), frame.hit]);
    context.sum(terms).map(|[logs, hits]| ratio(logs, hits).exp() as f32)
}

/// For each shot, in its likeliest pose.
pub fn misfits(
    context: &Context,
    mixture: &Mixture,
    shots: &Shots,
    fits: &[Fit],
) -> Result<Vec<f64>> {
    let poses = memory::collect(fits.iter().map(|fit| fit.pose))?;
    memory::collect(departures(context, mixture, shots, &poses)?.iter().map(|found| found.misfit))
}

/// For each shot, in the pose given for it.
pub fn departures(
    context: &Context,
    mixture: &Mixture,
    shots: &Shots,
    poses: &[Pose],
) -> Result<Vec<Departure>> {
    let (geometry, batch, sectors) =
        (context.geometry, shots.all(), context.tables.sectors(context.geometry)?);
    let backgrounds = shots.solution.backgrounds.rows();
    let backgrounds =
        memory::collect(backgrounds.map(|image| sectors.sums(image.iter().copied().enumerate())))?;
    let mut results = memory::collect(
        poses.iter().enumerate().map(|(shot, &pose)| (pose, shot, Departure::default())),
    )?;
    results.sort_unstable_by_key(|&(pose, shot, _)| (mixture.space.state_of(pose), shot));
    let departure = |shot: &Shot, per_signal: &SectorSums| {
        let signal = per_signal.map(|share| share * shot.signal);
        let mut expected = signal;
        for (background, &weight) in backgrounds.iter().zip(batch.weights(shot)) {
            stack::add_scaled(&mut expected, weight, background);
        }
        let found = sectors.counts(batch.lit(shot));
        Departure {
            misfit: standard_score(&found[..N_SECTORS], &expected),
            squared_error: squared_error(&found, &expected, &signal[..N_SECTORS]),
        }
    };
    parallel::each(results.chunks_mut(RUN), |run| {
        context.monitor.check()?;
        for same_turn in run.chunk_by_mut(|a, b| a.0.rotation() == b.0.rotation()) {
            let turn = geometry.rotations[same_turn[0].0.rotation()];
            let turned = sectors.turned(geometry.grid, turn)?;
            for same_pose in same_turn.chunk_by_mut(|a, b| a.0 == b.0) {
                let (pose, brightness) = (same_pose[0].0, shots.typical.brightness);
                let fluence = mixture.fluence_per_signal(brightness, mixture.space.state_of(pose));
                let sums = turned.of_class(&mixture.images[pose.class()]).map(|sum| sum * fluence);
                for (_, shot, found) in same_pose {
                    *found = departure(&shots.list[*shot], &sums);
                }
            }
        }
        Ok(())
    })?;
    let mut departures = memory::filled(poses.len(), Departure::default())?;
    results.into_iter().for_each(|(_, shot, departure)| departures[shot] = departure);
    Ok(departures)
}

fn standard_score(found: &[f64], expected: &[f64]) -> f64 {
    let (mut excess, mut variance) = (0.0, 0.0);
    for (found, expected) in found.iter().zip(expected) {
        // The 1 keeps a lone photon in a dark sector from deciding the matter.
        let allowed = 1.0 + expected + (TOLERANCE * expected).powi(2);
        excess += ((found - expected).powi(2) - expected) / allowed;
        variance += (2.0 * (allowed - 1.0).powi(2) + expected) / allowed.powi(2);
    }
    excess / variance.max(1e-3).sqrt()
}

/// Σ w ((K - μ)² - K) / Σ w S², for counts K, their expectation μ and its signal S.
///
/// Poisson noise adds K to the square on average, which is taken off. The weights
/// w = 1 / (S + mean S) go by the pattern's shape alone, so that the result does not change with
/// the fluence; the mean keeps dark sectors, which are mostly noise, from ruling it.
fn squared_error(found: &[f64], expected: &[f64], signal: &[f64]) -> f64 {
    let total: f64 = signal.iter().sum();
    let (mut excess, mut power) = (0.0, 0.0);
    for ((found, expected), &signal) in found.iter().zip(expected).zip(signal) {
        let share = ratio(signal, total);
        let weight = 1.0 / (share + 1.0 / N_SECTORS as f64);
        excess += weight * ((found - expected).powi(2) - found);
        power += weight * share * share;
    }
    // A fluence may be fitted to 0.
    ratio(excess, power * total.max(1.0).powi(2))
}
