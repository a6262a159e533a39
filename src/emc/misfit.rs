//! How badly each frame fits its state.
//!
//! Single pixels are too dim to test, so photons are counted in cells, sectors of rings, and held
//! against the model by Pearson's χ². The result is in standard deviations above a good fit.

use std::f64::consts::TAU;

use rayon::prelude::*;

use crate::backend::Scene;
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;

const RINGS: usize = 6;
const SECTORS: usize = 16;
/// Samples of the class along the detector's radius.
const PATCHES: f64 = 32.0;
/// One more takes the pixels that do not orient.
type Cells = [f64; RINGS * SECTORS + 1];
/// The model is not expected to be more exact than this in a cell, however bright the frame.
const TOLERANCE: f64 = 0.05;

fn cell_of(geometry: &Geometry, pixel: usize) -> u8 {
    if !geometry.orients(pixel) {
        return (RINGS * SECTORS) as u8;
    }
    let ((x, y), (inner, outer)) = (geometry.positions[pixel], geometry.span);
    // Narrow rings near the beam, where the photons are.
    let ring = (((geometry.radii[pixel] - inner) / (outer - inner).max(1.0)).sqrt() * RINGS as f64)
        as usize;
    let sector = ((y.atan2(x) / TAU).rem_euclid(1.0) * SECTORS as f64) as usize;
    (ring.min(RINGS - 1) * SECTORS + sector.min(SECTORS - 1)) as u8
}

/// A patch of one cell, small enough that the class is nearly straight across it.
struct Patch {
    cell: u8,
    position: (f64, f64),
    correction: f64,
}

/// Pixels that share a cell and a small square are sampled once, at their centre.
fn patches(geometry: &Geometry, cells: &[u8]) -> Result<Vec<Patch>> {
    let square = |position: f64| (position / (geometry.span.1 / PATCHES).max(1.0)).floor() as i32;
    let keys = memory::collect(
        geometry.positions.iter().zip(cells).map(|(&(x, y), &cell)| (cell, square(x), square(y))),
    )?;
    let key = |&i: &usize| keys[i];
    let mut pixels = memory::collect(0..geometry.n_pixels())?;
    pixels.retain(|&i| geometry.orients(i));
    pixels.sort_unstable_by_key(|i| (key(i), *i));
    let mut patches = Vec::new();
    memory::reserve(&mut patches, pixels.len())?;
    for group in pixels.chunk_by(|a, b| key(a) == key(b)) {
        let sum = |value: &dyn Fn(usize) -> f64| {
            group.iter().map(|&i| geometry.correction[i] * value(i)).sum::<f64>()
        };
        let correction = sum(&|_| 1.0);
        let position = (
            sum(&|i| geometry.positions[i].0) / correction,
            sum(&|i| geometry.positions[i].1) / correction,
        );
        patches.push(Patch { cell: cells[group[0]], position, correction });
    }
    Ok(patches)
}

/// For each shot of the scene, in the state given for it.
pub fn misfits(scene: &Scene, states: &[u32]) -> Result<Vec<f64>> {
    let geometry = scene.geometry;
    let cells = memory::collect((0..geometry.n_pixels()).map(|i| cell_of(geometry, i)))?;
    let patches = patches(geometry, &cells)?;
    let mut backgrounds = Stack::<f64>::zeros(scene.n_backgrounds(), RINGS * SECTORS + 1)?;
    for (l, image) in scene.backgrounds.rows().enumerate() {
        cells
            .iter()
            .zip(image)
            .for_each(|(&cell, value)| backgrounds[l][usize::from(cell)] += value);
    }

    let mut results = memory::collect(
        states.iter().enumerate().map(|(shot, &state)| (state as usize, shot, 0.0)),
    )?;
    results.par_sort_unstable_by_key(|&(state, shot, _)| (scene.class_and_rotation(state), shot));
    results.par_chunk_by_mut(|a, b| a.0 == b.0).try_for_each(|group| {
        scene.check_interrupt()?;
        let (class, rotation) = scene.class_and_rotation(group[0].0);
        let (image, turn) = (&scene.images[class], geometry.turns[rotation]);
        let mut signal: Cells = [0.0; _];
        for cell in patches.chunk_by(|a, b| a.cell == b.cell) {
            signal[usize::from(cell[0].cell)] = cell
                .iter()
                .map(|patch| {
                    patch.correction * geometry.grid.turned_tap(patch.position, turn).sample(image)
                })
                .sum();
        }
        for (state, shot, misfit) in group {
            let shot = &scene.shots[*shot];
            let mut expected = signal.map(|signal| signal * shot.amplitude * scene.scale(*state));
            for (background, weight) in
                backgrounds.rows().zip(&scene.background_weights[shot.frame])
            {
                expected.iter_mut().zip(background).for_each(|(sum, value)| *sum += weight * value);
            }
            let mut found: Cells = [0.0; _];
            scene.frames.frame(shot.frame).iter().for_each(|lit| {
                found[usize::from(cells[lit.pixel as usize])] += f64::from(lit.count)
            });
            *misfit = standard_score(&found[..RINGS * SECTORS], &expected);
        }
        Ok(())
    })?;
    let mut misfits = memory::zeros(states.len())?;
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
