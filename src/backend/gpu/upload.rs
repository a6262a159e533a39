//! A scene in the layouts that the kernels read.

use super::buffers::Name;
use super::device::Device;
use super::layout::Layout;
use super::records::{Pixel, Shot, Spot, State};
use super::runtime::Runtime;
use crate::backend::reference::Reference;
use crate::backend::{NEVER, Scene};
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;

pub fn scene<D: Device>(
    runtime: &mut Runtime<D>,
    scene: &Scene,
    reference: &Reference,
    layout: &Layout,
) -> Result<()> {
    let geometry = scene.geometry;
    let pixel = |i: usize| match geometry.positions.get(i) {
        Some(&(x, y)) => Pixel {
            orients: geometry.orients(i).into(),
            x,
            y,
            correction: geometry.correction[i],
            reference: reference.pixels[i],
            least: reference.least(scene, i),
        },
        None => Pixel { orients: 0.0, x: 0.0, y: 0.0, correction: 0.0, reference: 1.0, least: 1.0 },
    };
    runtime.write(
        Name::Pixels,
        &memory::collect((0..layout.n_blocks * runtime.tiling.block).map(pixel))?,
    )?;

    // Padding repeats the last state, and is ruled out.
    let states = || (0..layout.pitch).map(|state| state.min(scene.n_states() - 1));
    let state = |state: usize| {
        let turn = geometry.turns[scene.class_and_rotation(state).1];
        State { cos: turn.cos, sin: turn.sin, scale: scene.scale(state), total: scene.total(state) }
    };
    runtime.write(Name::States, &memory::collect(states().map(state))?)?;
    runtime.write(
        Name::Excess,
        &memory::collect(states().map(|state| reference.excess_total(scene, state) as f32))?,
    )?;
    let log_prior =
        |state: usize| scene.log_prior.get(state).map_or(NEVER, |&prior| NEVER.max(prior as f32));
    runtime.write(Name::LogPrior, &memory::collect((0..layout.pitch).map(log_prior))?)?;

    let mut images: Vec<f64> = memory::zeros(scene.images.values().len())?;
    transpose::transpose(
        scene.images.values(),
        &mut images,
        scene.images.width(),
        scene.n_classes(),
    );
    runtime.write(Name::Images, &images)?;
    runtime.write(Name::Backgrounds, scene.backgrounds.values())?;
    runtime.write(Name::BackgroundTotals, &reference.background_totals)?;

    if layout.resident && !runtime.buffers.has_frames {
        runtime.write(Name::Lit, scene.frames.entries())?;
        runtime.buffers.has_frames = true;
    }
    Ok(())
}

/// Sorts the pixels in use by the cell of the grid that they lie in, for `compress`.
pub fn cells<D: Device>(runtime: &Runtime<D>, geometry: &Geometry) -> Result<()> {
    let grid = geometry.grid;
    let cell = |i: usize| {
        let (x, y) = geometry.positions[i];
        (grid.centre() + x) as usize * grid.size + (grid.centre() + y) as usize
    };
    let used = || (0..geometry.n_pixels()).filter(|&i| geometry.uses(i));
    let mut starts: Vec<u32> = memory::zeros(grid.n_voxels() + 1)?;
    used().for_each(|i| starts[cell(i)] += 1);
    (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
    // Each cell is filled from its end, which leaves its start behind.
    let mut spots: Vec<Spot> = memory::zeros(starts[grid.n_voxels()] as usize)?;
    for i in used() {
        let ((x, y), start) = (geometry.positions[i], &mut starts[cell(i)]);
        *start -= 1;
        spots[*start as usize] = Spot { x, y, pixel: i as u64 };
    }
    runtime.write(Name::Spots, &spots)?;
    runtime.write(Name::CellStarts, &starts)
}

/// Each shot's record, and its amplitude and background weights.
pub fn shots(scene: &Scene, reference: &Reference, layout: &Layout) -> Result<(Vec<Shot>, Stack)> {
    let mut records: Vec<Shot> = memory::zeros(scene.shots.len())?;
    let mut weights = Stack::zeros(scene.shots.len(), 1 + scene.n_backgrounds())?;
    for chunk in &layout.chunks {
        let mut first_term = 0;
        for index in chunk.shots.clone() {
            let shot = &scene.shots[index];
            let n_lit = scene.frames.frame(shot.frame).len();
            records[index] = Shot {
                first_lit: if layout.resident {
                    scene.frames.first_entry(shot.frame)
                } else {
                    first_term
                } as u64,
                first_term: first_term as u32,
                n_lit: n_lit as u32,
                photons: shot.photons,
                beta: shot.beta.into(),
                expected: reference.mean_expected(scene, shot),
            };
            first_term += n_lit;
            weights[index][0] = shot.amplitude;
            weights[index][1..].copy_from_slice(&scene.background_weights[shot.frame]);
        }
    }
    Ok((records, weights))
}
