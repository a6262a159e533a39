//! New class images from a pass's sums.

use std::f64::consts::TAU;

use rayon::prelude::*;

use super::context::{Context, Mixture};
use super::prior::{Halves, Prior};
use crate::backend::Sums;
use crate::data::geometry::{Grid, Turn};
use crate::data::{Stack, memory};
use crate::error::Result;

/// A class with less total probability keeps its image.
pub const STARVED: f64 = 1e-6;

/// Where the sums come from, which says how their noise is best judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Frames shared out by their posteriors: from the difference between the half sets.
    Posterior,
    /// A few frames in given states: from their photon counts.
    Seeds,
}

pub struct Estimate {
    pub images: Stack,
    /// Each class's expected squared error, in the unit of [`super::likeness`].
    pub noise: Vec<f64>,
    /// Each class's signal photons.
    pub photons: Vec<f64>,
    pub frames: Vec<f64>,
}

/// `out += weight · image`, as a frame would see the image after `angle`.
pub fn add_turned(grid: Grid, image: &[f64], angle: f64, weight: f64, out: &mut [f64]) {
    let turn = Turn::new(angle);
    for (voxel, value) in out.iter_mut().enumerate() {
        *value += weight * grid.turned_tap(grid.position(voxel), turn).sample(image);
    }
}

/// Adds up the class sums of all ranks, and averages each rotating class's over the symmetry.
pub fn complete(context: &Context, turns: &[bool], sums: &mut Sums) -> Result<()> {
    let (geometry, fold) = (context.geometry, context.geometry.symmetry);
    context.cluster.sum(&mut sums.class_frames)?;
    context.cluster.sum(sums.counts.values_mut())?;
    context.cluster.sum(sums.exposure.values_mut())?;
    // The harmonic engine cuts harmonics off, which makes sharp edges ring below 0.
    for (counts, exposure) in sums.counts.values_mut().iter_mut().zip(sums.exposure.values_mut()) {
        if *exposure <= 0.0 {
            (*counts, *exposure) = (0.0, 0.0);
        } else if *counts < 0.0 {
            *counts = 0.0;
        }
    }
    for stack in [&mut sums.counts, &mut sums.exposure] {
        stack.par_rows_mut().zip(turns).filter(|(_, turns)| fold > 1 && **turns).try_for_each(
            |(image, _)| {
                let original = memory::copy(image)?;
                image.fill(0.0);
                (0..fold).for_each(|step| {
                    add_turned(
                        geometry.grid,
                        &original,
                        TAU * step as f64 / fold as f64,
                        1.0 / fold as f64,
                        image,
                    )
                });
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// The most likely images for a `strength` of 0, and otherwise those images under the prior.
/// Each rank works out some of the classes. Leaves the sums [`complete`].
pub fn estimate(
    context: &Context,
    old: &Mixture,
    halves: &mut [Sums; 2],
    origin: Origin,
    strength: f64,
) -> Result<Estimate> {
    for sums in halves.iter_mut() {
        complete(context, &old.turns, sums)?;
    }
    let frames: Vec<f64> =
        halves[0].class_frames.iter().zip(&halves[1].class_frames).map(|(a, b)| a + b).collect();
    let prior = (strength > 0.0).then(|| Prior::new(context.geometry, strength)).transpose()?;
    let mut images = old.images.duplicate()?;
    let update = |(class, image): (usize, &mut [f64])| {
        if !context.cluster.owns(class) {
            image.fill(0.0);
            return Ok((0.0, 0.0));
        }
        let sums = Halves::of(halves, class);
        let photons: f64 = (0..image.len()).map(|voxel| sums.counts(voxel)).sum();
        let noise = match &prior {
            _ if photons < STARVED => 0.0,
            Some(prior) => prior.apply(&sums, origin, image)?,
            None => {
                for (voxel, value) in
                    image.iter_mut().enumerate().filter(|(voxel, _)| sums.exposure(*voxel) > 0.0)
                {
                    *value = sums.counts(voxel) / sums.exposure(voxel);
                }
                0.0
            }
        };
        Ok((noise, photons))
    };
    let (mut noise, mut photons): (Vec<f64>, Vec<f64>) =
        images.par_rows_mut().enumerate().map(update).collect::<Result<_>>()?;
    for values in [images.values_mut(), &mut noise, &mut photons] {
        context.cluster.sum(values)?;
    }
    Ok(Estimate { images, noise, photons, frames })
}
