//! How far to trust a result: what each class rests on, and which frames fit none.

use super::classes::{STARVED, map_merged};
use super::context::{Context, Engine};
use super::likeness::Likeness;
use super::misfit::departures;
use super::passes;
use super::prior::NoiseSource;
use super::resolution::{Agreement, discount_locked};
use super::results::Labels;
use super::shots::Shots;
use super::solution::{FrameValues, Solution};
use crate::backend::{Backend, Mixture, Purpose};
use crate::data::geometry::ratio;
use crate::data::{Pose, Stack, memory};
use crate::error::Result;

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
    let poses = best_poses(&shots, labels)?;
    let halves = passes::merge(backend, &model, &shots, &poses)?;

    let (prior, n_voxels) = (context.tables.prior(geometry)?, geometry.grid.n_voxels());
    let width = n_voxels + n_rings(geometry.grid.size);
    let (profile, dilution) =
        (model.background_profile(), model.typical_background() / model.typical.signal);
    let (rows, found) = map_merged(context, &model, halves, width, |class, sums, row| {
        let ((coverage, rings), image) = (row.split_at_mut(n_voxels), &mixture.images[class]);
        coverage.iter_mut().enumerate().for_each(|(voxel, slot)| *slot = sums.exposure(voxel));
        let background =
            profile.iter().map(|lift| ratio(dilution * lift, model.pattern_factors[class]));
        let background = Vec::from_iter(background);
        let Agreement { last_ring, information } =
            Agreement::new(geometry.grid, sums, image, &background, rings)?;
        let noise = match sums.photons() < STARVED {
            true => 0.0,
            false => prior.apply(sums, NoiseSource::HalfSets, 1.0, &mut memory::copy(image)?)?,
        };
        Ok([noise, last_ring, information])
    })?;
    let (coverage, ring_correlation) = (rows.columns(0..n_voxels)?, rows.columns(n_voxels..width)?);
    let noise = Vec::from_iter(found.iter().map(|[noise, ..]| *noise));

    let mut counts = soft_counts(labels, &solution.values);
    context.add_up(&mut counts)?;
    let resolved = |class: usize| {
        let ([_, last_ring, information], seen) = (found[class], &coverage[class]);
        let n_seen = seen.iter().filter(|&&exposure| exposure > 0.0).count();
        let agreement = Agreement { last_ring, information };
        agreement.resolution(counts[class], n_seen, mixture.space.n_states())
            * geometry.grid.voxel_size
    };
    let mut resolution = Vec::from_iter((0..counts.len()).map(resolved));
    discount_locked(context, &poses, &mut resolution)?;
    let empty: Vec<bool> = counts.iter().map(|&count| count < EMPTY).collect();
    let mut by_size: Vec<usize> = (0..counts.len()).collect();
    by_size.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
    let larger = |class: usize| {
        let is_empty = empty[class];
        by_size.iter().copied().take_while(move |&other| other != class && !is_empty)
    };
    let duplicate_of =
        Likeness::new(context, &mixture.images)?.originals(context, &noise, larger)?;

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

fn outlier_limit(mut errors: Vec<f64>) -> f64 {
    errors.sort_unstable_by(f64::total_cmp);
    let quantile =
        |share: f64| errors.get((share * errors.len() as f64) as usize).copied().unwrap_or(0.0);
    // From the quartiles, so that the outliers themselves do not widen it.
    let deviation = (quantile(0.75) - quantile(0.25)) / 1.349;
    quantile(0.5) + OUTLIER * deviation
}
