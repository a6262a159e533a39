//! How wide the frames' speckle is, and so how large a voxel may be.
//!
//! Bright speckles put photons close together. The pairs of photons that share a square bin give
//! the variance of the intensity, once it is averaged over such bins. As the bins grow from two
//! pixels to the whole detector, a wave of period `p` first loses `(2π side / p)² / 12` of that.
//!
//! Pairs are counted against the mean radial profile and the mask. Those on one pixel are left out,
//! for the sake of noisy pixels. Pairs from different frames show what is fixed on the detector,
//! which is taken off. Each zone of radius is taken by itself, since the share of the background,
//! and the size of the particle, move photons between zones.

use std::f64::consts::{PI, TAU};

use super::context::Context;
use super::random::scramble;
use super::solution::Solution;
use crate::data::geometry::{at_radius, ratio};
use crate::data::{Geometry, memory, stack};
use crate::error::Result;
use crate::parallel;

/// The sample is the brightest of so many random frames, which leaves blanks out.
const DRAWN_FRAMES: usize = 4096;
/// It has a quarter of them, or as many as light so many pixels, but enough to show their scatter.
const LIT_PIXELS: f64 = 1e6;
const LEAST_FRAMES: usize = 24;
/// The side of the finest bin in pixels, at least: most must hold a pair of them.
const FINEST_BIN: f64 = 1.5;
/// Each zone reaches half as far as the one before, but the last goes on to the beam.
const ZONES: usize = 4;
/// The radial profile is averaged until each ring has so many photons, lest its noise pass for detail.
const RING_PHOTONS: f64 = 1000.0;
/// Standard errors by which a variance, or a loss of it, must stand out.
const MARGIN: f64 = 3.0;
/// Voxels across a speckle. A particle's finest fringes are about three times as close as its mean
/// ones, and with five voxels each they lose a few per cent of their power to interpolation.
pub const VOXELS_A_SPECKLE: f64 = 16.0;
/// Images are never made smaller than this radius in voxels. They cost little by then.
pub const LEAST_RADIUS: f64 = 16.0;
/// A warning is worth its cost, and the user's time, from this radius in voxels and this factor.
const WARNED_RADIUS: f64 = 48.0;
const WARNED_FACTOR: f64 = 3.0;

/// Tells of voxels that are far finer than the speckle, unless given classes have settled their size.
pub fn warning(context: &Context, solution: &Solution) -> Result<Option<String>> {
    let Geometry { grid, span, .. } = *context.geometry;
    if solution.has_classes() || span.1 < WARNED_RADIUS {
        return Ok(None);
    }
    let Some(width) = width(context, solution)? else { return Ok(None) };
    let factor = (width / VOXELS_A_SPECKLE).min(span.1 / LEAST_RADIUS);
    let [width, size] = [width, factor].map(|voxels| two_digits(voxels * grid.voxel_size));
    Ok((factor >= WARNED_FACTOR).then(|| {
        format!(
            "voxels of size {} are far finer than the frames' speckle, which is about {width} wide: \
             a voxel_size of {size} should find the same classes in less time and memory",
            grid.voxel_size
        )
    }))
}

pub fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// The period of the frames' fringes in voxels, at their root-mean-square frequency. None if the
/// frames show no speckle above their noise. All ranks must call it, and get the same.
pub fn width(context: &Context, solution: &Solution) -> Result<Option<f64>> {
    let (geometry, (frames, n_frames)) = (context.geometry, sample(context, solution)?);
    if n_frames < LEAST_FRAMES {
        return Ok(None);
    }
    let photons = |frame: usize| {
        let lit = geometry.orienting_lit(context.frames.frame(frame));
        lit.map(|lit| (lit.pixel as usize, f64::from(lit.count)))
    };
    let mut sum: Vec<f64> = memory::zeros(geometry.n_pixels())?;
    frames.iter().flat_map(|&frame| photons(frame)).for_each(|(i, count)| sum[i] += count);
    context.add_up(&mut sum)?;
    let bins = Bins::new(geometry, &sum)?;
    let own = parallel::map(&frames, |&frame| {
        context.monitor.check()?;
        bins.pairs(photons(frame))
    })?;
    let mut between =
        bins.pairs(geometry.orienting().map(|i| (i, sum[i])).filter(|lit| lit.1 > 0.0))?;
    let (all, _) = context.gather(&own.concat())?;
    all.chunks(between.len()).for_each(|frame| stack::add_scaled(&mut between, -1.0, frame));
    Ok(period(&variances(&all, &between), bins.finest_side))
}

/// This rank's frames of the sample, and the number on all ranks.
fn sample(context: &Context, solution: &Solution) -> Result<(Vec<usize>, usize)> {
    let mut frames = context.gather_active(&solution.values, |frame| context.photons[frame])?;
    if frames.len() > DRAWN_FRAMES {
        frames.select_nth_unstable_by_key(DRAWN_FRAMES, |&(place, _)| scramble(0, place));
        frames.truncate(DRAWN_FRAMES);
    }
    frames.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    let (mut lit, n_pixels) = (0.0, context.geometry.n_pixels() as f64);
    let affordable = frames.iter().take(frames.len() / 4).take_while(|(_, photons)| {
        lit += photons.min(n_pixels);
        lit < LIT_PIXELS
    });
    frames.truncate(affordable.count().max(LEAST_FRAMES));
    Ok((frames.iter().filter_map(|&(place, _)| context.own_frame(place)).collect(), frames.len()))
}

/// Square bins within each zone. Those of each level are twice as wide as the last's, and a bin's
/// number is that of any of its quarters over 4. At the last level a whole zone is one bin.
struct Bins {
    /// In voxels.
    finest_side: f64,
    n_levels: usize,
    /// Each pixel's zone and finest bin.
    places: Vec<(u8, u32)>,
    /// `[zone][level][bin]`: what makes the sum over the bins' pairs the zone's pairs, times the
    /// mean square of the intensity over the profile.
    weights: Vec<Vec<Vec<f64>>>,
}

/// The bits of two numbers in turn.
fn interleave(x: u32, y: u32) -> u32 {
    let steps = [(8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
    let spread = |bits: u32| steps.iter().fold(bits, |bits, (by, mask)| (bits | bits << by) & mask);
    spread(x) << 1 | spread(y)
}

/// The photons over the correction on each ring, in any unit.
fn radial_profile(geometry: &Geometry, sum: &[f64]) -> Vec<f64> {
    let photons = geometry.ring_sums(|i| sum[i]);
    let exposure =
        geometry.ring_sums(|i| f64::from(geometry.orients(i)) * geometry.relative_correction(i));
    let level = |ring: usize| {
        let near = |reach: usize| ring.saturating_sub(reach)..photons.len().min(ring + reach + 1);
        let total = |values: &[f64], reach: usize| values[near(reach)].iter().sum::<f64>();
        let enough = (0..photons.len()).find(|&reach| total(&photons, reach) >= RING_PHOTONS);
        let reach = enough.unwrap_or(photons.len());
        ratio(total(&photons, reach), total(&exposure, reach))
    };
    (0..photons.len()).map(level).collect()
}

impl Bins {
    fn new(geometry: &Geometry, sum: &[f64]) -> Result<Self> {
        let (inner, outer) = geometry.span;
        let pixel = (PI * (outer * outer - inner * inner) / geometry.used().count() as f64).sqrt();
        // However thin the ring of pixels, there are not many more bins than pixels.
        let across =
            (2.0 * outer / (FINEST_BIN * pixel)).min(2.0 * (geometry.n_pixels() as f64).sqrt());
        let halvings = (across as u32).max(1 << ZONES).ilog2() as usize;
        let finest_side = 2.0 * outer / (1 << halvings) as f64;
        let places = parallel::tabulate(geometry.n_pixels(), |i| {
            let is_within = |zone: &usize| geometry.radii[i] * ((1 << zone) as f64) < outer;
            let zone = (1..ZONES).take_while(is_within).count();
            let across = 1u32 << (halvings - zone);
            let index =
                |at: f64| ((at / finest_side + f64::from(across / 2)) as u32).min(across - 1);
            (zone as u8, interleave(index(geometry.positions[i].0), index(geometry.positions[i].1)))
        })?;

        let profile = radial_profile(geometry, sum);
        let finest = (0..ZONES).map(|zone| memory::zeros(1 << (2 * (halvings - zone))));
        let mut finest: Vec<Vec<[f64; 2]>> = finest.collect::<Result<_>>()?;
        for i in geometry.orienting() {
            let expected = geometry.relative_correction(i) * at_radius(&profile, geometry.radii[i]);
            let (zone, bin) = places[i];
            stack::add(
                &mut finest[usize::from(zone)][bin as usize],
                &[expected, expected * expected],
            );
        }
        let weights = parallel::map(finest, |bins| weights(bins, halvings + 1))?;
        Ok(Self { finest_side, n_levels: halvings + 1, places, weights })
    }

    /// `[zone][level]`: the weighted pairs among these pixels' photons.
    fn pairs(&self, photons: impl Iterator<Item = (usize, f64)>) -> Result<Vec<f64>> {
        let mut bins =
            memory::gather(photons.map(|(i, count)| (self.places[i], [count, count * count])))?;
        bins.sort_unstable_by_key(|&((zone, bin), _)| u64::from(zone) << 32 | u64::from(bin));
        let mut pairs = vec![0.0; ZONES * self.n_levels];
        for level in 0..self.n_levels {
            bins.dedup_by(|(place, more), (first, sums)| {
                place == first && {
                    stack::add(sums, more);
                    true
                }
            });
            for ((zone, bin), sums) in &mut bins {
                let zone = usize::from(*zone);
                pairs[zone * self.n_levels + level] +=
                    n_pairs(*sums) * self.weights[zone][level][*bin as usize];
                *bin /= 4;
            }
        }
        Ok(pairs)
    }
}

/// The pairs of photons on different pixels, from the sum of the counts and that of their squares.
fn n_pairs([sum, squares]: [f64; 2]) -> f64 {
    sum * sum - squares
}

/// `[level][bin]` for a zone, from the sums of what its finest bins expect. A bin that is all
/// but one pixel has no say.
fn weights(mut bins: Vec<[f64; 2]>, n_levels: usize) -> Result<Vec<Vec<f64>>> {
    let total = |bins: &[[f64; 2]]| bins.iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
    let share = |bin: &[f64; 2]| if n_pairs(*bin) > 0.1 * bin[1] { bin[0] } else { 0.0 };
    let whole = n_pairs(total(&bins));
    let level = |_| {
        let scale = ratio(whole, bins.iter().map(share).sum());
        let weights =
            memory::collect(bins.iter().map(|bin| ratio(scale * share(bin), n_pairs(*bin))));
        bins = memory::collect(bins.chunks(4).map(total))?;
        weights
    };
    (0..n_levels).map(level).collect()
}

/// `[level][frame]`: the variance of the intensity, in one arbitrary unit. The arguments are the
/// [`Bins::pairs`] within each frame, and those between all frames.
fn variances(within: &[f64], between: &[f64]) -> Vec<Vec<f64>> {
    let n_levels = between.len() / ZONES;
    let of_level = |level: usize| {
        // A frame's say goes by its photons, not by their square.
        let of_zone = |(own, between): (&[f64], &[f64])| {
            let (pairs, fixed) = (own[n_levels - 1], ratio(between[level], between[n_levels - 1]));
            ratio(own[level] - fixed * pairs, pairs.sqrt())
        };
        let of_frame =
            |frame: &[f64]| frame.chunks(n_levels).zip(between.chunks(n_levels)).map(of_zone).sum();
        within.chunks(between.len()).map(of_frame).collect()
    };
    (0..n_levels).map(of_level).collect()
}

/// The least that the sum of some frames' values is likely to be.
fn at_least(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let (n, sum) = (values.len() as f64, values.clone().sum::<f64>());
    sum - MARGIN * values.map(|value| (value - sum / n).powi(2)).sum::<f64>().sqrt()
}

/// The shortest period that the loss of variance from any level to a later one calls for.
fn period(variances: &[Vec<f64>], finest_side: f64) -> Option<f64> {
    let sure = variances.iter().map(|frames| at_least(frames.iter().copied()));
    let (best, _) =
        sure.enumerate().filter(|(_, sure)| *sure > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let whole: f64 = variances[best].iter().sum();
    let area = |level: usize| (finest_side * (1 << level) as f64).powi(2);
    let between = |(fine, coarse): (usize, usize)| {
        let losses =
            variances[fine].iter().zip(&variances[coarse]).map(|(fine, coarse)| fine - coarse);
        let share = losses.clone().sum::<f64>() / whole;
        (at_least(losses) > 0.0)
            .then(|| TAU * ((area(coarse) - area(fine)) / (12.0 * share)).sqrt())
    };
    let steps = (0..variances.len()).flat_map(|coarse| (0..coarse).map(move |fine| (fine, coarse)));
    steps.filter_map(between).reduce(f64::min)
}
