//! How far to trust a result: what each class rests on, and which frames fit none.

use super::classes::{STARVED, map_merged};
use super::context::{Context, Engine};
use super::likeness::Likeness;
use super::misfit::departures;
use super::passes;
use super::prior::{Halves, NoiseSource};
use super::results::Labels;
use super::shots::Shots;
use super::solution::{FrameValues, Solution};
use crate::backend::{Backend, Mixture, Purpose};
use crate::data::geometry::{at_radius, ratio};
use crate::data::{Geometry, Pose, Stack, memory, stack};
use crate::error::Result;

/// The half sets share one alignment, which lends them some correlation, so the limit is strict.
const RESOLVED: f64 = 0.5;
/// A ring with less than this share of a neighbour's exposure is only grazed by the pixels.
const GRAZED: f64 = 0.2;
/// A class with less probability than this many frames is empty.
const EMPTY: f64 = 2.0;
/// An outlier stands this many standard deviations high: its misfit by theory, and its squared
/// model error among the hits.
const OUTLIER: f64 = 6.0;

#[derive(Default)]
pub struct Evidence {
    /// `[t][voxel]`
    pub coverage: Stack,
    /// `[t][ring]`
    pub ring_correlation: Stack,
    pub resolution: Vec<f64>,
    pub duplicate_of: Vec<Option<usize>>,
    pub empty: Vec<bool>,
    pub misfit: Vec<f64>,
    /// Empty in a plan from a file of 0.1.0.
    pub model_error: Vec<f64>,
    pub outlier: Vec<bool>,
}

/// Each class's probability, summed over the frames in so far as they are sound hits.
pub fn soft_counts(labels: &Labels, values: &FrameValues) -> Vec<f64> {
    let mut counts = vec![0.0; labels.occupancy.width()];
    for (row, frame) in labels.occupancy.rows().zip(&values.frames).filter(|pair| !pair.1.spoilt) {
        counts
            .iter_mut()
            .zip(row)
            .for_each(|(count, &share)| *count += frame.hit * f64::from(share));
    }
    counts
}

/// Rings in a ring correlation.
pub fn n_rings(image_size: usize) -> usize {
    image_size / 2 + 1
}

pub fn gather(
    context: &Context,
    backend: &mut dyn Backend,
    solution: &Solution,
    labels: &Labels,
) -> Result<Evidence> {
    let (geometry, mixture) = (context.geometry, context.mixture_of(solution)?);
    let hits = context.active(&solution.values).filter(|&d| !solution.values.frames[d].is_blank());
    let shots = Shots::held(context, solution, &mixture, hits, |_| 1.0)?;
    let model = passes::model(context, &mixture, &shots, Engine::Direct, Purpose::CLASS_SUMS)?;
    let halves = passes::merge(backend, &model, &shots, &best_poses(&shots, labels)?)?;

    let (prior, n_voxels) = (context.tables.prior(geometry)?, geometry.grid.n_voxels());
    let width = n_voxels + n_rings(geometry.grid.size);
    let typical_background = model.typical_background();
    let (rows, noise) = map_merged(context, &model, halves, width, |class, sums, row| {
        let ((coverage, rings), image) = (row.split_at_mut(n_voxels), &mixture.images[class]);
        coverage.iter_mut().enumerate().for_each(|(voxel, slot)| *slot = sums.exposure(voxel));
        let background =
            typical_background.iter().map(|&lift| ratio(lift, model.pattern_factors[class]));
        correlate(geometry, sums, image, &background.collect::<Vec<_>>(), rings);
        if sums.photons() < STARVED {
            return Ok([0.0]);
        }
        Ok([prior.apply(sums, NoiseSource::HalfSets, 1.0, &mut memory::copy(image)?)?])
    })?;
    let (coverage, ring_correlation) = (rows.columns(0..n_voxels)?, rows.columns(n_voxels..width)?);
    let finest = |rings: &[f64]| last_resolved_ring(rings) as f64 * geometry.grid.voxel_size;
    let resolution = ring_correlation.rows().map(finest).collect();

    let mut counts = soft_counts(labels, &solution.values);
    context.add_up(&mut counts)?;
    let empty: Vec<bool> = counts.iter().map(|&count| count < EMPTY).collect();
    let mut by_size: Vec<usize> = (0..counts.len()).collect();
    by_size.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
    let larger = |class: usize| {
        let is_empty = empty[class];
        by_size.iter().copied().take_while(move |&other| other != class && !is_empty)
    };
    let duplicate_of = Likeness::new(context, &mixture.images)?.originals(
        context,
        noise.as_flattened(),
        larger,
    )?;

    let of_frames = judge_frames(context, &mixture, solution, labels)?;
    Ok(Evidence { coverage, ring_correlation, resolution, duplicate_of, empty, ..of_frames })
}

/// Each frame's misfit and model error, and whether it is an outlier.
fn judge_frames(
    context: &Context,
    mixture: &Mixture,
    solution: &Solution,
    labels: &Labels,
) -> Result<Evidence> {
    let (n_frames, values) = (context.photons.len(), &solution.values.frames);
    let shots = Shots::for_results(context, solution, mixture, 0..n_frames)?;
    let departures = departures(context, mixture, &shots, &best_poses(&shots, labels)?)?;
    let found = || shots.list.iter().map(|shot| shot.frame).zip(&departures);
    let sound = found().filter(|&(frame, _)| !values[frame].is_blank() && !values[frame].spoilt);
    let errors = memory::gather(sound.map(|(_, departure)| departure.squared_error))?;
    let limit = outlier_limit(context.gather(&errors)?.0);
    let (mut misfit, mut model_error) = (memory::zeros(n_frames)?, memory::zeros(n_frames)?);
    let mut outlier = memory::zeros(n_frames)?;
    for (frame, departure) in found() {
        let is_spoilt = values[frame].spoilt;
        misfit[frame] = departure.misfit;
        // A blank has no class to depart from.
        if is_spoilt || !values[frame].is_blank() {
            model_error[frame] = departure.squared_error.max(0.0).sqrt();
            outlier[frame] =
                is_spoilt || departure.misfit > OUTLIER && departure.squared_error > limit;
        }
    }
    Ok(Evidence { misfit, model_error, outlier, ..Evidence::default() })
}

fn best_poses(shots: &Shots, labels: &Labels) -> Result<Vec<Pose>> {
    memory::collect(shots.list.iter().map(|shot| labels.fits[shot.frame].unwrap_or_default().pose))
}

/// On each ring, the correlation between the half sets' departures from that ring's mean.
fn correlate(
    geometry: &Geometry,
    sums: &Halves,
    model: &[f64],
    background: &[f64],
    rings: &mut [f64],
) {
    let mut moments = vec![[0.0; 7]; rings.len()];
    for (voxel, &intensity) in model.iter().enumerate() {
        let (x, y) = geometry.grid.position(voxel);
        let weight = sums.0[0].exposure[voxel].min(sums.0[1].exposure[voxel]);
        let ring = moments.get_mut(x.hypot(y).round() as usize);
        if let Some(moments) = ring.filter(|_| weight > 0.0 && intensity > 0.0) {
            // Under background a half set moves the model only by the signal's share of the way.
            // The whole step takes the model, which both halves share, out of the comparison.
            let whole_step = 1.0 + at_radius(background, x.hypot(y)) / intensity;
            let [a, b] = sums.0.each_ref().map(|half| {
                intensity + whole_step * (half.counts[voxel] / half.exposure[voxel] - intensity)
            });
            stack::add_scaled(moments, weight, &[1.0, intensity, a, b, a * a, b * b, a * b]);
        }
    }
    for (ring, correlation) in rings.iter_mut().enumerate() {
        let [n, level, a, b, aa, bb, ab] = moments[ring];
        // On a ring that pixels only graze, one photon in each half could pass for agreement.
        let grazed =
            moments[ring.saturating_sub(1)..].iter().take(3).any(|near| n < GRAZED * near[0]);
        let spreads = [n * aa - a * a, n * bb - b * b];
        // A half with no photon on the ring varies only by rounding.
        let varies = spreads.iter().all(|&spread| spread > 1e-9 * level * level);
        *correlation = if varies && !grazed {
            ((n * ab - a * b) / (spreads[0] * spreads[1]).sqrt()).clamp(-1.0, 1.0)
        } else {
            0.0
        };
    }
}

/// The outermost, not the first to fail: inner rings and dark fringes can lack contrast.
fn last_resolved_ring(rings: &[f64]) -> usize {
    let resolved = |three: &[f64]| three.iter().all(|&ring| ring >= RESOLVED);
    rings.windows(3).rposition(resolved).map_or(0, |first| first + 2)
}

fn outlier_limit(mut errors: Vec<f64>) -> f64 {
    errors.sort_unstable_by(f64::total_cmp);
    let quantile =
        |share: f64| errors.get((share * errors.len() as f64) as usize).copied().unwrap_or(0.0);
    // From the quartiles, so that the outliers themselves do not widen it.
    let deviation = (quantile(0.75) - quantile(0.25)) / 1.349;
    quantile(0.5) + OUTLIER * deviation
}
