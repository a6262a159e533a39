//! How far to trust a result: what each class rests on, and which frames fit none.

use super::classes::{STARVED, map_merged};
use super::context::{Context, Engine};
use super::likeness::Likeness;
use super::misfit::misfits;
use super::passes;
use super::prior::{Halves, NoiseSource};
use super::results::Labels;
use super::shots::Shots;
use super::solution::Solution;
use crate::backend::{Backend, Purpose};
use crate::data::geometry::{at_radius, ratio};
use crate::data::{Geometry, Stack, memory, stack};
use crate::error::Result;

/// The half sets share one alignment, which lends them some correlation, so the limit is strict.
const RESOLVED: f64 = 0.5;
/// A ring with less than this share of a neighbour's exposure is only grazed by the pixels.
const GRAZED: f64 = 0.2;
/// A class with less probability than this many frames is empty.
const EMPTY: f64 = 2.0;
/// An outlier's misfit is this many standard deviations high, both by theory and among the frames.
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
    pub outlier: Vec<bool>,
}

pub fn soft_counts(labels: &Labels) -> Vec<f64> {
    let mut counts = vec![0.0; labels.occupancy.width()];
    labels.occupancy.rows().for_each(|row| stack::add(&mut counts, row));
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
    let shots =
        Shots::held(context, solution, &mixture, context.active(&solution.values), |_| 1.0)?;
    let pose_of = |frame: usize| labels.fits[frame].unwrap_or_default().pose;
    let poses = memory::collect(shots.list.iter().map(|shot| pose_of(shot.frame)))?;
    let model = passes::model(context, &mixture, &shots, Engine::Direct, Purpose::CLASS_SUMS)?;
    let halves = passes::merge(backend, &model, &shots, &poses)?;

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

    let mut counts = soft_counts(labels);
    context.add_up(&mut counts)?;
    let empty: Vec<bool> = counts.iter().map(|&count| count < EMPTY).collect();
    let distances =
        Likeness::new(context, &mixture.images)?.excess_distances(context, noise.as_flattened())?;
    let original = |class: usize| {
        let is_larger = |other: usize| (counts[other], class) > (counts[class], other);
        let is_alike = |other: usize| !empty[class] && distances[class][other] < 0.0;
        let originals = (0..counts.len()).filter(|&other| is_larger(other) && is_alike(other));
        originals.max_by(|&a, &b| counts[a].total_cmp(&counts[b]))
    };
    let duplicate_of = (0..counts.len()).map(original).collect();

    let scores = misfits(context, &mixture, &shots, &poses)?;
    let limit = outlier_limit(context.gather(&scores)?.0);
    let mut misfit = memory::zeros(context.photons.len())?;
    shots.list.iter().zip(scores).for_each(|(shot, score)| misfit[shot.frame] = score);
    let outlier = memory::collect(misfit.iter().map(|&score| score > limit))?;
    Ok(Evidence { coverage, ring_correlation, resolution, duplicate_of, empty, misfit, outlier })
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

fn outlier_limit(mut misfits: Vec<f64>) -> f64 {
    misfits.sort_unstable_by(f64::total_cmp);
    let quantile =
        |share: f64| misfits.get((share * misfits.len() as f64) as usize).copied().unwrap_or(0.0);
    // From the quartiles, so that the outliers themselves do not widen it.
    let deviation = (quantile(0.75) - quantile(0.25)) / 1.349;
    OUTLIER.max(quantile(0.5) + OUTLIER * deviation)
}
