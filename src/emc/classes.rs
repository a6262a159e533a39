//! New class images from a pass's sums. All that is done to one class is one task, on one rank.

use std::f64::consts::TAU;

use super::context::{Context, Engine};
use super::passes::{self, Gathered};
use super::prior::{Halves, Merged, NoiseSource};
use super::shots::Shots;
use crate::backend::monitor::Stage;
use crate::backend::{Backend, Mixture, Model, Purpose, Shot, Sums};
use crate::data::geometry::{Grid, Turn, at_radius, ratio, spread_on_rings};
use crate::data::{Geometry, Pose, Stack, memory};
use crate::error::{Result, ensure};

/// A class with fewer photons than this, or under the classic method less probability, keeps its image.
pub const STARVED: f64 = 1e-6;

/// The share of a ring's mean background that a step makes up for. Streaks raise the mean above what
/// most pixels have, and too long a step would swing.
const STRIDE: f64 = 0.6;
/// The broad part of a step is a line through so many radii.
const KNOTS: usize = 6;

pub const OVERFLOW: &str = "the iteration overflowed: the classes, fluences, corrections or backgrounds are too large or too small for float32";

pub struct Estimate {
    pub images: Stack,
    /// Each class's expected squared error, in the unit of [`super::likeness`].
    pub noise: Vec<f64>,
    /// Each class's signal photons.
    pub photons: Vec<f64>,
}

/// `out += weight · image`, as a frame would see the image after `angle`.
pub fn add_turned(grid: Grid, image: &[f64], angle: f64, weight: f64, out: &mut [f64]) {
    let turn = Turn::new(angle);
    for (voxel, value) in out.iter_mut().enumerate() {
        *value += weight * grid.turned_tap(grid.position(voxel), turn).sample(image);
    }
}

/// Averages the sums of a rotating class over the symmetry.
pub fn symmetrise(geometry: &Geometry, merged: &mut Merged) -> Result<()> {
    let fold = geometry.symmetry;
    for image in [&mut merged.counts, &mut merged.exposure].into_iter().filter(|_| fold > 1) {
        let original = std::mem::replace(image, memory::zeros(image.len())?);
        for angle in (0..fold).map(|step| TAU * step as f64 / fold as f64) {
            add_turned(geometry.grid, &original, angle, 1.0 / fold as f64, image);
        }
    }
    Ok(())
}

/// Keeps the damped share of an old class, and the whole of a frozen one.
pub fn restrain(damping: f64, is_frozen: bool, old: &[f64], new: &mut [f64]) {
    let kept = if is_frozen { 1.0 } else { damping };
    if kept > 0.0 {
        new.iter_mut().zip(old).for_each(|(new, old)| *new = kept * old + (1.0 - kept) * *new);
    }
}

/// [`Context::map_classes`], with each class's photons and exposure from the sums of all ranks.
pub fn map_merged<const N: usize>(
    context: &Context,
    model: &Model,
    mut halves: [Sums; 2],
    width: usize,
    work: impl Fn(usize, &mut Halves, &mut [f64]) -> Result<[f64; N]> + Sync,
) -> Result<(Stack, Vec<[f64; N]>)> {
    let (space, mixture, n_voxels) = (model.space, model.mixture, model.patterns.width());
    let spectra = model.harmonic.as_ref();
    let (n_layers, layer_width) = spectra.map_or((0, 0), |all| (all.n_layers(), all.layer_width()));
    let (mut clock, mut exposures) =
        (model.monitor.stopwatch(), [Stack::default(), Stack::default()]);
    for (sums, exposures) in halves.iter_mut().zip(&mut exposures) {
        context.add_up_for_classes(&mut sums.gain, space.n_classes, n_voxels)?;
        context.add_up_for_classes(&mut sums.spectra, space.n_classes, n_layers * layer_width)?;
        context.add_up_for_classes(&mut sums.signal, space.n_rotations, space.n_classes)?;
        context.add_up_for_classes(&mut sums.spectral_signal, n_layers, space.n_states())?;
        if sums.signal.n_rows() > 0 {
            *exposures = context.exposures(space, |state| {
                sums.signal.values()[state]
                    * mixture.fluence_per_signal(model.typical.brightness, state)
            })?;
        }
    }
    clock.lap(Stage::Compress);

    context.map_classes(space.n_classes, width, |class, row| {
        let (mut clock, factor) = (model.monitor.task()?, model.pattern_factors[class]);
        let spectra = spectra.filter(|_| halves.iter().any(|sums| sums.spectra.n_rows() > 0));
        let blurred = spectra.map(|all| all.polar.blurred(&model.patterns[class])).transpose()?;
        let own = |all: &Stack| {
            if all.n_rows() > 0 { memory::copy(&all[class]) } else { memory::zeros(n_voxels) }
        };
        let merged = |half: usize| {
            let (sums, mut exposure) = (&halves[half], own(&exposures[half])?);
            let mut gain = own(&sums.gain)?;
            let spectral = spectra.zip(blurred.as_ref()).filter(|_| sums.spectra.n_rows() > 0);
            if let Some((spectra, blurred)) = spectral {
                let signal = |layer: usize, rotation| {
                    let state = space.state(class, rotation);
                    (sums.spectral_signal[layer][state] * model.scale[state]) as f32
                };
                spectra.compress(
                    &sums.spectra[class],
                    signal,
                    blurred,
                    |voxel, more, exposed| {
                        gain[voxel] += f64::from(more);
                        exposure[voxel] += factor * f64::from(exposed);
                    },
                )?;
            }
            let mut is_finite = true;
            // Cut harmonics make both sums swing below 0 beside a sharp edge, such as the beamstop's.
            // A mended frame's noise does too, and to cut that off would bias the class.
            let least =
                if spectra.is_some_and(|all| all.ground.is_some()) { f64::MIN } else { 0.0 };
            let voxels = gain.iter_mut().zip(&mut exposure).zip(&mixture.images[class]);
            for ((gain, exposure), value) in voxels {
                is_finite &= gain.is_finite() && exposure.is_finite();
                *exposure = exposure.max(0.0);
                *gain = if *exposure > 0.0 { gain.max(least) * factor * value } else { 0.0 };
            }
            ensure!(is_finite, Argument, "{OVERFLOW}");
            let mut merged = Merged { counts: gain, exposure };
            if mixture.rotates[class] {
                symmetrise(context.geometry, &mut merged)?;
            }
            Ok(merged)
        };
        let mut halves = Halves([merged(0)?, merged(1)?]);
        clock.lap(Stage::Compress);
        work(class, &mut halves, row)
    })
}

/// Under a background β, a step of expectation-maximisation takes a voxel I only `I / (I + β)` of
/// its way. This makes up for a β of `factor` times the profile.
///
/// The frames' weights answer the broad, round part of the step at the same time. That part is left
/// as it is, or the two would overshoot together.
fn lengthen_step(radii: &[f64], profile: &[f64], factor: f64, old: &[f64], sums: &mut Halves) {
    let per_voxel = (KNOTS - 1) as f64 / profile.len() as f64;
    let (mut found, mut expected) = ([0.0; KNOTS], [0.0; KNOTS]);
    for (voxel, (radius, old)) in radii.iter().zip(old).enumerate() {
        spread_on_rings(&mut found, per_voxel * radius, sums.counts(voxel));
        spread_on_rings(&mut expected, per_voxel * radius, sums.exposure(voxel) * old);
    }
    let broad: [f64; KNOTS] = std::array::from_fn(|knot| ratio(found[knot], expected[knot]));
    for (voxel, (&radius, &old)) in radii.iter().zip(old).enumerate() {
        let more = ratio(factor * at_radius(profile, radius), old);
        let level = old * at_radius(&broad, per_voxel * radius);
        for Merged { counts, exposure } in &mut sums.0 {
            counts[voxel] += more * (counts[voxel] - exposure[voxel] * level);
        }
    }
}

/// The most likely images for a `strength` of 0, and otherwise those images under the prior.
/// `finish` may then change each.
pub fn estimate(
    context: &Context,
    model: &Model,
    Gathered { halves, dilutions, .. }: Gathered,
    source: NoiseSource,
    strength: f64,
    finish: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<Estimate> {
    let prior = (strength > 0.0).then(|| context.tables.prior(context.geometry)).transpose()?;
    let n_voxels = model.patterns.width();
    let profile = (!dilutions.is_empty()).then(|| model.background_profile());
    let radii = profile.iter().flat_map(|_| 0..n_voxels);
    let radii = memory::gather(radii.map(|voxel| context.geometry.grid.radius(voxel)))?;
    let (images, numbers) = map_merged(context, model, halves, n_voxels, |class, sums, image| {
        image.copy_from_slice(&model.mixture.images[class]);
        let (photons, mut noise) = (sums.photons(), 0.0);
        match &prior {
            _ if photons < STARVED => {}
            Some(prior) => {
                let mut strength = strength;
                if let Some(profile) = &profile {
                    // Where the background outshines the particle, a long step is mostly noise.
                    let dilution = dilutions[class].min(2.0 - dilutions[class]).max(0.0);
                    let factor = STRIDE * dilution / model.pattern_factors[class];
                    lengthen_step(&radii, profile, factor, image, sums);
                    // The same detail should last as under short steps, which hide their noise.
                    strength /= 1.0 + STRIDE * dilution;
                }
                noise = prior.apply(sums, source, strength, image)?;
            }
            None => {
                for voxel in (0..image.len()).filter(|&voxel| sums.exposure(voxel) > 0.0) {
                    image[voxel] = sums.counts(voxel).max(0.0) / sums.exposure(voxel);
                }
            }
        }
        finish(class, image);
        Ok([noise, photons])
    })?;
    let (noise, photons) = numbers.into_iter().map(|[noise, photons]| (noise, photons)).unzip();
    Ok(Estimate { images, noise, photons })
}

/// First images under the prior, from a few of the shots, each in the pose that is given with it.
pub fn from_members(
    context: &Context,
    backend: &mut dyn Backend,
    mixture: &Mixture,
    shots: &Shots,
    members: Vec<(Shot, Pose)>,
    strength: f64,
) -> Result<Stack> {
    let (members, poses) = shots.posed(context, members)?;
    let model = passes::model(context, mixture, &members, Engine::Direct, Purpose::CLASS_SUMS)?;
    let halves = passes::merge(backend, &model, &members, &poses)?;
    let gathered = Gathered { halves, ..Gathered::default() };
    Ok(estimate(context, &model, gathered, NoiseSource::Photons, strength, |_, _| ())?.images)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each voxel's photons are those that a step of expectation-maximisation would find without noise.
    #[test]
    fn a_long_step_reaches_the_detail_at_once_and_leaves_the_round_part() {
        let (old, background) = (2.0, 6.0);
        let found = |truths: [f64; 2]| {
            let counts = truths.map(|truth| old * (truth + background) / (old + background));
            let half = || Merged { counts: counts.into(), exposure: vec![1.0; 2] };
            let mut sums = Halves([half(), half()]);
            lengthen_step(&[1.0; 2], &[background; 5], 1.0, &[old; 2], &mut sums);
            [0, 1].map(|voxel| sums.counts(voxel) / sums.exposure(voxel))
        };
        assert_eq!(found([1.0, 3.0]), [1.0, 3.0]);
        assert_eq!(found([4.0, 4.0]), [2.5, 2.5]);
    }
}
