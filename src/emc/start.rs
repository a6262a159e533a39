//! First guesses from the data: backgrounds, each frame's weights, and the classes.

use super::classes;
use super::context::Context;
use super::progress::Progress;
use super::random::scramble;
use super::shots::Shots;
use super::solution::{FrameValue, FrameValues, Solution};
use super::tally::summed_frames;
use super::{dimmest, mismatch};
use crate::backend::Backend;
use crate::backend::rules::FLOOR;
use crate::data::geometry::{Grid, at_radius, extend_profile, ratio};
use crate::data::{Pose, Stack, memory, stack};
use crate::error::Result;
use crate::options::Method;
use crate::parallel;

/// A seed takes frames until it has about this many photons.
const SEED_PHOTONS: f64 = 1000.0;
/// The prior's strength for a seed, which must keep enough of its noise to differ from the others.
const SEED_PRIOR: f64 = 0.5;
/// Steps of the fit to the mean frame, in which a round background is slow to settle.
const MEAN_STEPS: usize = 100;
/// And of the fit to each frame: only a few, since its own particle is not the mean one.
const FRAME_STEPS: usize = 4;
/// A multiplicative step never leaves 0. So the particle starts with at least this share of each
/// ring's photons, a frame's weight falls by at most this factor in a step, and no ring ends darker
/// than this share of the brightest.
const LEAST_SIGNAL: f64 = 0.05;
const STEEPEST_FALL: f64 = 0.01;
const DARKEST_RING: f64 = 1e-6;
/// Frames in one task.
const RUN: usize = 512;

/// The solution with whatever the next iteration needs and the user has not given.
pub fn complete(
    context: &Context,
    backend: &mut dyn Backend,
    old: &Solution,
    progress: &Progress,
) -> Result<Solution> {
    let (options, mut new) = (context.options, old.duplicate()?);
    if old.backgrounds.n_rows() == 0 && options.background_count > 0 {
        new.backgrounds = dimmest::backgrounds(context, &old.values)?.into();
        new.values.reset_background_weights(options.background_count)?;
    } else if progress.steps == 0 && options.learns_backgrounds() {
        mismatch::mend(context, &mut new)?;
    }
    let is_unknown = |frame: usize| unknowns(context, &new.values.frames[frame]).contains(&true);
    let is_guessing = options.method == Method::Auto
        && new.backgrounds.n_rows() > 0
        && context.any(context.active(&new.values).any(is_unknown))?;
    if new.has_classes() && !is_guessing {
        return Ok(new);
    }
    let particle = RoundParticle::fit(context, &new)?;
    let unit =
        if new.has_classes() { context.mixture_of(&new)?.mean_total() } else { particle.total };
    particle.guess_weights(context, &new.backgrounds, &mut new.values, unit)?;
    if !new.has_classes() {
        new.images = seed(context, backend, &new, &particle)?.into();
    }
    Ok(new)
}

/// Makes the mean frame's round particle the one class, and guesses the frames' unknown weights.
pub fn make_round(context: &Context, solution: &mut Solution) -> Result<()> {
    let particle = RoundParticle::fit(context, solution)?;
    particle.guess_weights(context, &solution.backgrounds, &mut solution.values, particle.total)?;
    solution.images = particle.image(context.geometry.grid)?.into();
    (solution.class_weights, solution.frozen) = (vec![1.0], vec![false]);
    Ok(())
}

/// Whether a frame's fluence, and whether its background weights, are still to be guessed.
fn unknowns(context: &Context, frame: &FrameValue) -> [bool; 2] {
    [
        context.options.fit_fluence && (!frame.fluence_known || frame.fluence == 0.0),
        context.options.fit_background_weights && !frame.background_known,
    ]
}

/// The mean frame as one round particle over the backgrounds. Whatever in a background is not
/// round fixes its weight.
struct RoundParticle {
    /// The intensity on each ring, for a fluence of 1.
    profile: Vec<f64>,
    /// Its photons on the pixels that orient.
    total: f64,
    /// Their share on each pixel.
    shape: Vec<f64>,
    /// Those of the mean frame.
    mean_signal: f64,
    background_weights: Vec<f64>,
    background_totals: Vec<f64>,
}

impl RoundParticle {
    fn fit(context: &Context, solution: &Solution) -> Result<Self> {
        let (geometry, backgrounds, values) =
            (context.geometry, &*solution.backgrounds, &solution.values);
        let terms = context.active(values).map(|index| {
            let frame = &values.frames[index];
            let [no_fluence, no_weights] = unknowns(context, frame);
            let fluence = if no_fluence { 0.0 } else { frame.fluence };
            [1.0, f64::from(!no_fluence), fluence, no_weights.into()]
        });
        let [n_active, n_fluences, fluence, n_unweighted] = context.sum(terms)?;
        let mut mean = summed_frames(context, &memory::gather(context.active(values))?)?;
        mean.iter_mut().for_each(|sum| *sum /= n_active);
        let (background_totals, is_free) = (geometry.orient_sums(backgrounds), n_unweighted > 0.0);
        let mut weights = vec![0.0; backgrounds.n_rows()];
        for frame in context.active(values) {
            stack::add(&mut weights, &values.background_weights[frame]);
        }
        context.add_up(&mut weights)?;
        // A background may come in any unit, so unknown weights start by sharing out all the light.
        // To start high is safe, since no class can be negative. A round background that started
        // low would stay in the classes.
        let share = geometry.orient_sum(&mean) / weights.len() as f64;
        for (weight, &total) in weights.iter_mut().zip(&background_totals) {
            *weight = if is_free && total > 0.0 { share / total } else { *weight / n_active };
        }

        let exposure = &geometry.ring_exposure;
        let photons = geometry.ring_sums(|i| mean[i]);
        let explained = geometry.ring_sums(|i| backgrounds.weighted(&weights, i));
        let excess =
            |ring: usize| (photons[ring] - explained[ring]).max(LEAST_SIGNAL * photons[ring]);
        let mut profile: Vec<f64> =
            (0..exposure.len()).map(|ring| ratio(excess(ring), exposure[ring])).collect();
        let signal = |profile: &[f64], i: usize| {
            geometry.correction[i] * at_radius(profile, geometry.radii[i])
        };
        for _ in 0..if weights.is_empty() { 0 } else { MEAN_STEPS } {
            context.monitor.check()?;
            let ratios = parallel::tabulate(geometry.n_pixels(), |i| {
                mean[i] / (signal(&profile, i) + backgrounds.weighted(&weights, i)).max(FLOOR)
            })?;
            let gains = geometry.ring_sums(|i| geometry.correction[i] * ratios[i]);
            (0..profile.len()).for_each(|ring| profile[ring] *= ratio(gains[ring], exposure[ring]));
            for l in (0..weights.len()).filter(|&l| is_free && background_totals[l] > 0.0) {
                let gain: f64 = geometry.orienting().map(|i| backgrounds[l][i] * ratios[i]).sum();
                weights[l] *= gain / background_totals[l];
            }
        }

        extend_profile(&mut profile, exposure);
        let least =
            DARKEST_RING * profile.iter().copied().fold(FLOOR / geometry.mean_correction, f64::max);
        let fluence = if fluence > 0.0 { fluence / n_fluences } else { 1.0 };
        profile.iter_mut().for_each(|value| *value = value.max(least) / fluence);
        let total: f64 = geometry.orienting().map(|i| signal(&profile, i)).sum();
        let mean_signal = total * fluence;
        let shape = parallel::tabulate(geometry.n_pixels(), |i| signal(&profile, i) / total)?;
        Ok(Self {
            profile,
            total,
            shape,
            mean_signal,
            background_weights: weights,
            background_totals,
        })
    }

    fn image(&self, grid: Grid) -> Result<Stack> {
        let level = |voxel| at_radius(&self.profile, grid.radius(voxel));
        Ok(Stack::from_values(1, grid.n_voxels(), parallel::tabulate(grid.n_voxels(), level)?))
    }

    /// Fits the unknown weights of each frame against the round particle. `unit` is the photons
    /// that a fluence of 1 will give.
    fn guess_weights(
        &self,
        context: &Context,
        backgrounds: &Stack,
        values: &mut FrameValues,
        unit: f64,
    ) -> Result<()> {
        let frames = values.frames.iter_mut().zip(values.background_weights.rows_mut()).enumerate();
        let active = frames.filter(|(d, (frame, _))| frame.takes_part(context.photons[*d]));
        let mut frames = memory::gather(active)?;
        parallel::each(frames.chunks_mut(RUN), |frames| {
            context.monitor.check()?;
            for (index, (frame, weights)) in frames {
                let is_free = unknowns(context, frame);
                let mut signal =
                    if is_free[0] { context.photons[*index] } else { frame.fluence * unit };
                if is_free[1] {
                    weights.copy_from_slice(&self.background_weights);
                }
                if is_free.contains(&true) && !weights.is_empty() {
                    signal = if is_free[0] { self.mean_signal } else { signal };
                    self.refine(context, backgrounds, *index, is_free, &mut signal, weights)?;
                }
                if is_free[0] {
                    (frame.fluence, frame.pose) = (signal / unit, None);
                }
            }
            Ok(())
        })
    }

    fn refine(
        &self,
        context: &Context,
        backgrounds: &Stack,
        frame: usize,
        is_free: [bool; 2],
        signal: &mut f64,
        weights: &mut [f64],
    ) -> Result<()> {
        // The particle's shape and then the backgrounds, on the lit pixels.
        let lit = memory::gather(context.geometry.orienting_lit(context.frames.frame(frame)))?;
        let images = std::iter::once(&self.shape[..]).chain(backgrounds.rows());
        let on_lit =
            |image: &[f64]| memory::collect(lit.iter().map(|lit| image[lit.pixel as usize]));
        let (parts, mut ratios) =
            (images.map(on_lit).collect::<Result<Vec<_>>>()?, memory::zeros(lit.len())?);
        for _ in 0..FRAME_STEPS {
            ratios.fill(FLOOR);
            for (part, &weight) in parts.iter().zip(std::iter::once(&*signal).chain(&*weights)) {
                stack::add_scaled(&mut ratios, weight, part);
            }
            ratios
                .iter_mut()
                .zip(&lit)
                .for_each(|(ratio, lit)| *ratio = f64::from(lit.count) / *ratio);
            let gain = |part: &Vec<f64>| stack::dot(part, &ratios);
            let (signal_gain, gains): (f64, Vec<f64>) =
                (gain(&parts[0]), parts[1..].iter().map(gain).collect());
            *signal *= if is_free[0] { signal_gain.max(STEEPEST_FALL) } else { 1.0 };
            for (l, &total) in self.background_totals.iter().enumerate() {
                if is_free[1] && total > 0.0 {
                    weights[l] *= (gains[l] / total).max(STEEPEST_FALL);
                }
            }
        }
        Ok(())
    }
}

/// Each class starts from a few random frames, as they lie on the detector.
fn seed(
    context: &Context,
    backend: &mut dyn Backend,
    solution: &Solution,
    particle: &RoundParticle,
) -> Result<Stack> {
    let n_classes = solution.n_classes();
    let images =
        particle.image(context.geometry.grid)?.select(std::iter::repeat_n(0, n_classes))?;
    let mixture =
        context.mixture(images.into(), vec![1.0; n_classes], context.rotates(n_classes))?;

    let signal = |frame: usize| {
        (solution.values.frames[frame].fluence * particle.total).min(context.photons[frame])
    };
    let mut order = context.gather_active(&solution.values, signal)?;
    let seed = (context.options.seed as u64).wrapping_add(1);
    order.sort_unstable_by_key(|&(frame, _)| scramble(seed, frame));
    let (mut pool, mut chosen) = (order.iter().cycle(), Vec::new());
    for class in 0..n_classes {
        let mut photons = 0.0;
        for &(place, signal) in pool.by_ref().take(order.len().div_ceil(n_classes)) {
            if let Some(frame) = context.own_frame(place) {
                memory::push(&mut chosen, (frame, Pose::new(class, 0)))?;
            }
            photons += signal;
            if photons >= SEED_PHOTONS {
                break;
            }
        }
    }
    let shots =
        Shots::held(context, solution, &mixture, chosen.iter().map(|pair| pair.0), |_| 1.0)?;
    let mut list = memory::copy(&shots.list)?;
    list.sort_unstable_by_key(|shot| shot.frame);
    chosen.sort_unstable();
    let members =
        memory::collect(list.into_iter().zip(chosen).map(|(shot, (_, pose))| (shot, pose)))?;
    classes::from_members(context, backend, &mixture, &shots, members, SEED_PRIOR)
}
