//! A model and its geometry, in the form that the kernels read.

use super::device::Device;
use super::records::{CellPixel, PixelLevel, PixelPlace, StateView};
use super::room::padded;
use super::runtime::Runtime;
use super::slots::*;
use crate::backend::Model;
use crate::backend::rules::NEVER;
use crate::data::geometry::Grid;
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel::tabulate;

pub fn model<D: Device>(runtime: &mut Runtime<D>, model: &Model) -> Result<()> {
    let (geometry, space, images) = (model.geometry, model.space, &model.mixture.images);
    let (n_pixels, pitch) = padded(model, runtime.tiling);
    keep_geometry(runtime, geometry, n_pixels)?;

    // Padding repeats the last pixel or state. No photon falls on it, and it is ruled out.
    let level = |i: usize| {
        let i = i.min(geometry.n_pixels() - 1);
        PixelLevel { reference: model.reference_at(i), least: model.least_value(i) }
    };
    runtime.write(LEVELS, &tabulate(n_pixels, level)?)?;
    let views = tabulate(pitch, |state| {
        let state = state.min(space.n_states() - 1);
        let (turn, scale) = (geometry.rotations[space.pose(state).rotation()], model.scale[state]);
        StateView { cos: turn.cos, sin: turn.sin, scale, total: model.total(state) }
    })?;
    runtime.write(STATES, &views)?;
    runtime.write(EXCESS, &tabulate(pitch, |s| (views[s].total - model.mean_total) as f32)?)?;
    let log_prior = |s: usize| model.log_prior.get(s).map_or(NEVER, |&log| NEVER.max(log as f32));
    runtime.write(LOG_PRIOR, &tabulate(pitch, log_prior)?)?;

    let pattern = |at: usize| {
        let (voxel, class) = (at / space.n_classes, at % space.n_classes);
        model.pattern_factors[class] * images[class][voxel]
    };
    runtime.write(PATTERNS, &tabulate(images.values().len(), pattern)?)?;
    runtime.write(BACKGROUNDS, model.backgrounds.values())
}

fn keep_geometry<D: Device>(
    runtime: &mut Runtime<D>,
    geometry: &Geometry,
    n_pixels: usize,
) -> Result<()> {
    let pixel = |i: usize| {
        geometry.positions.get(i).map_or_else(PixelPlace::default, |&(x, y)| {
            let correction = geometry.relative_correction(i);
            PixelPlace { x, y, correction, orients: geometry.orients(i).into() }
        })
    };
    let (stamp, grid) = (geometry.stamp, geometry.grid);
    runtime.keep(PIXELS, stamp, |runtime| runtime.write(PIXELS, &tabulate(n_pixels, pixel)?))?;
    runtime.keep(CELL_PIXELS, stamp, |runtime| runtime.write(CELL_PIXELS, &by_cell(geometry)?))?;
    runtime.keep(CELL_STARTS, stamp, |runtime| {
        let pixels = by_cell(geometry)?;
        let start = |cell| pixels.partition_point(|pixel| cell_of(grid, pixel) < cell) as u32;
        runtime.write(CELL_STARTS, &tabulate(grid.n_voxels() + 1, start)?)
    })
}

fn cell_of(grid: Grid, pixel: &CellPixel) -> usize {
    (grid.centre() + pixel.x) as usize * grid.size + (grid.centre() + pixel.y) as usize
}

/// The pixels in use, sorted so that `compress` can find those near a voxel.
fn by_cell(geometry: &Geometry) -> Result<Vec<CellPixel>> {
    let pixels = geometry.positions.iter().enumerate();
    let mut pixels =
        memory::collect(pixels.map(|(i, &(x, y))| CellPixel { x, y, pixel: i as u64 }))?;
    pixels.retain(|used| geometry.uses(used.pixel as usize));
    pixels.sort_unstable_by_key(|used| (cell_of(geometry.grid, used), used.pixel));
    Ok(pixels)
}
