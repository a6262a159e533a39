//! Holding the backgrounds that were given against the frames that seem to be blank.
//!
//! A background that is noisy, or has drifted since it was measured, fits a blank worse than some
//! class does, and blanks then pass for hits. The dimmest frames are taken for blanks if they fall
//! off with radius as the backgrounds do. What is left to compare is the detail round each ring.

use super::context::{Context, rank};
use super::solution::Solution;
use super::tally::summed_frames;
use super::weights::fill_up;
use crate::data::geometry::ratio;
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::options::Method;
use crate::parallel;

/// The share of the frames that are looked at.
const DIM: f64 = 0.3;
/// A background may change from one file to the next, so stretches of the frames are looked at too.
const MOST_STRETCHES: usize = 8;
const STRETCH_FRAMES: usize = 400;
/// Steps that share their photons among several backgrounds.
const SHARING_STEPS: usize = 30;
/// Their profile may be this far from the backgrounds', in nats a photon.
const SAME_PROFILE: f64 = 0.02;
/// Noise may make the profiles differ by so many times what it does on average.
const RING_NOISE: f64 = 3.0;
/// A class gains nothing by fewer nats a frame than this, beside so many standard errors.
const HARMFUL: (f64, f64) = (1.0, 5.0);
/// A background's holes are filled to this share of their ring, since no factor could lift a 0.
const FILLING: f64 = 0.1;

struct Mismatch {
    /// The log-likelihood that the backgrounds cost a blank frame.
    nats: f64,
    /// The mean of the dim frames, and the backgrounds' weights in it.
    mean: Vec<f64>,
    weights: Vec<f64>,
}

fn weighted(backgrounds: &Stack, weights: &[f64]) -> Result<Vec<f64>> {
    memory::collect((0..backgrounds.width()).map(|i| backgrounds.weighted(weights, i)))
}

/// The weights at which the backgrounds alone come closest to a mean frame, with all its photons.
fn weights_for(context: &Context, backgrounds: &Stack, mean: &[f64]) -> Result<Vec<f64>> {
    let geometry = context.geometry;
    let (totals, photons) = (geometry.orient_sums(backgrounds), geometry.orient_sum(mean));
    let mut weights: Vec<f64> = totals.iter().map(|&total| ratio(1.0, total)).collect();
    for _ in 0..if totals.len() > 1 { SHARING_STEPS } else { 0 } {
        context.monitor.check()?;
        let ratios = parallel::tabulate(mean.len(), |i| match geometry.orients(i) {
            true => ratio(mean[i], backgrounds.weighted(&weights, i)),
            false => 0.0,
        })?;
        let gain = |image: &[f64]| Ok(geometry.orienting().map(|i| image[i] * ratios[i]).sum());
        let gains = parallel::map(backgrounds.rows(), gain)?;
        (0..totals.len()).for_each(|l| weights[l] *= ratio(gains[l], totals[l]));
    }
    fill_up(&mut weights, &totals, photons);
    Ok(weights)
}

/// The mean frame that the backgrounds alone would make of `mean`.
pub(super) fn closest(context: &Context, backgrounds: &Stack, mean: &[f64]) -> Result<Vec<f64>> {
    weighted(backgrounds, &weights_for(context, backgrounds, mean)?)
}

/// Every active frame with its photons, or none if blanks are not sought.
fn candidates(context: &Context, solution: &Solution) -> Result<Vec<(usize, f64)>> {
    match context.options.heeds_blanks() && solution.backgrounds.n_rows() > 0 {
        true => context.gather_active(&solution.values, |frame| context.photons[frame]),
        false => Ok(Vec::new()),
    }
}

/// Among the dimmest of these frames.
fn find(context: &Context, backgrounds: &Stack, all: &[(usize, f64)]) -> Result<Option<Mismatch>> {
    let (geometry, mut dim) = (context.geometry, memory::copy(all)?);
    rank(&mut dim);
    dim.truncate((DIM * all.len() as f64) as usize);
    if dim.len() < 2 {
        return Ok(None);
    }
    // Two halves have no noise in common, so the product of their departures has no bias.
    let n_each = dim.len() / 2;
    let half = |half: usize| {
        let places = dim.iter().skip(half).step_by(2).take(n_each);
        let own = memory::gather(places.filter_map(|&(place, _)| context.own_frame(place)))?;
        let mut sums = summed_frames(context, &own)?;
        sums.iter_mut().for_each(|sum| *sum = ratio(*sum, n_each as f64));
        Ok(sums)
    };
    let (first, second) = (half(0)?, half(1)?);
    let mean = memory::collect(first.iter().zip(&second).map(|(a, b)| 0.5 * (a + b)))?;
    let weights = weights_for(context, backgrounds, &mean)?;
    let given = weighted(backgrounds, &weights)?;
    let (round, given_round) = (geometry.rounded(&mean)?, geometry.rounded(&given)?);

    let mut sums = [0.0; 5];
    for i in geometry.orienting().filter(|&i| round[i] > 0.0) {
        let [a, b, detail] = [first[i] - round[i], second[i] - round[i], given[i] - given_round[i]];
        let (profile, expected) = (round[i] - given_round[i], round[i].max(given[i]));
        let variance = (mean[i] / n_each as f64).powi(2) / (2.0 * expected);
        let terms = [profile * profile, a * b, detail * (a + b) / 2.0, detail * detail, variance];
        stack::add_scaled(&mut sums, 0.5 / expected, &terms);
    }
    let [profile, found, shared, expected, variance] = sums;
    // Particles may have diluted the detail. Not so if most of it is noise, which the frames lack
    // at any scale, and if that noise explains how the profiles differ.
    let error = variance.sqrt();
    let is_noise = shared * shared < 0.5 * expected * found.max(HARMFUL.1 * error);
    let ring_noise = expected * geometry.n_rings() as f64 / geometry.orienting().count() as f64;
    let is_pure = is_noise && profile < RING_NOISE * ring_noise;
    let share = if is_pure { 1.0 } else { ratio(shared, expected).clamp(0.0, 1.0) };
    let nats = found - 2.0 * share * shared + share * share * expected;
    let is_harmful =
        profile < SAME_PROFILE * geometry.orient_sum(&mean) && nats > HARMFUL.0 + HARMFUL.1 * error;
    Ok(is_harmful.then_some(Mismatch { nats, mean, weights }))
}

/// How the backgrounds miss the frames, or a stretch of them, in words. None if they do not.
pub fn complaint(context: &Context, solution: &Solution) -> Result<Option<String>> {
    let all = candidates(context, solution)?;
    let n_stretches = (all.len() / STRETCH_FRAMES).min(MOST_STRETCHES);
    let stretches = (n_stretches > 1).then(|| all.chunks(all.len().div_ceil(n_stretches)));
    for frames in [&all[..]].into_iter().chain(stretches.into_iter().flatten()) {
        if let Some(Mismatch { nats, .. }) = find(context, &solution.backgrounds, frames)? {
            let which = match frames {
                [(first, _), .., (last, _)] if frames.len() < all.len() => {
                    format!("of frames {first} to {last}")
                }
                _ => "frames".into(),
            };
            return Ok(Some(format!(
                "the background is noisy or has drifted: it misses the dimmest {which} by {nats:.0} nats each, so blanks may pass for hits"
            )));
        }
    }
    Ok(None)
}

/// For an iteration, which may mend the backgrounds.
pub fn warning(context: &Context, solution: &Solution) -> Result<Option<String>> {
    if context.options.learns_backgrounds() || context.options.method != Method::Auto {
        return Ok(None);
    }
    Ok(complaint(context, solution)?.map(|words| words + ". Set fit_backgrounds to mend it"))
}

/// For a search that has converged. If learning has not mended the backgrounds, they are too few.
pub fn last_warning(context: &Context, solution: &Solution) -> Result<Option<String>> {
    let learned = context.options.learns_backgrounds();
    let words = if learned { complaint(context, solution)? } else { None };
    Ok(words
        .map(|words| words + ". Raise background_count, or give one for each stretch of frames"))
}

/// Gives backgrounds that are to be learned the dim frames' detail, if their own is wrong. They
/// keep their profiles, which the frames alone cannot tell from a particle's.
pub fn mend(context: &Context, solution: &mut Solution) -> Result<()> {
    let found = find(context, &solution.backgrounds, &candidates(context, solution)?)?;
    let Some(Mismatch { mean, weights, .. }) = found else { return Ok(()) };
    let (geometry, mut backgrounds) = (context.geometry, solution.backgrounds.duplicate()?);
    for image in backgrounds.rows_mut() {
        let round = geometry.rounded(image)?;
        geometry.used().for_each(|i| image[i] = image[i].max(FILLING * round[i]));
    }
    let given = weighted(&backgrounds, &weights)?;
    let (round, given_round) = (geometry.rounded(&mean)?, geometry.rounded(&given)?);
    for image in backgrounds.rows_mut() {
        for i in geometry.used() {
            image[i] *= ratio(mean[i], round[i]).max(FILLING) * ratio(given_round[i], given[i]);
        }
    }
    solution.backgrounds = backgrounds.into();
    Ok(())
}
