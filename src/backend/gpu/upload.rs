//! A model and its geometry, in the form that the kernels read.

use std::sync::Arc;

use bytemuck::cast_slice;

use super::device::Device;
use super::records::{CellPixel, PixelLevel, PixelPlace, RingShot, Spot, StateView};
use super::room::padded;
use super::runtime::Runtime;
use super::scheme::{Harmonic, Scheme};
use super::slots::*;
use crate::backend::completion::Completion;
use crate::backend::rules::{NEVER, TILE};
use crate::backend::{Batch, Model};
use crate::data::geometry::{Grid, at_radius};
use crate::data::{Geometry, memory};
use crate::error::Result;
use crate::parallel::{self, tabulate};

pub fn model<D: Device>(runtime: &mut Runtime<D>, model: &Model, scheme: &Scheme) -> Result<()> {
    let (geometry, space, images) = (model.geometry, model.space, &model.mixture.images);
    let (n_pixels, pitch) = padded(model, runtime.tiling);
    runtime.keep(PIXELS, geometry.stamp, |runtime| {
        runtime.write(PIXELS, &tabulate(n_pixels, |i| place(geometry, i))?)
    })?;

    // Padding repeats the last pixel or state. No photon falls on it, and it is ruled out.
    let views = tabulate(pitch, |state| {
        let state = state.min(space.n_states() - 1);
        let (turn, scale) = (geometry.rotations[space.pose(state).rotation()], model.scale[state]);
        StateView { cos: turn.cos, sin: turn.sin, scale, total: model.total(state) }
    })?;
    runtime.write(STATES, &views)?;
    let log_prior = |s: usize| model.log_prior.get(s).map_or(NEVER, |&log| NEVER.max(log as f32));
    runtime.write(LOG_PRIOR, &tabulate(pitch, log_prior)?)?;
    runtime.write(BACKGROUNDS, model.backgrounds.values())?;

    if scheme.is_exact() {
        let pattern = |at: usize| {
            let (voxel, class) = (at / space.n_classes, at % space.n_classes);
            model.pattern_factors[class] * images[class][voxel]
        };
        runtime.write(PATTERNS, &tabulate(images.values().len(), pattern)?)?;
    }
    if scheme.has_tables {
        keep_cells(runtime, geometry)?;
        let level = |i: usize| {
            let i = i.min(geometry.n_pixels() - 1);
            PixelLevel { reference: model.reference_at(i), least: model.least_value(i) }
        };
        runtime.write(LEVELS, &tabulate(n_pixels, level)?)?;
        runtime.write(EXCESS, &tabulate(pitch, |s| (views[s].total - model.mean_total) as f32)?)?;
    }
    scheme.harmonic.as_ref().map_or(Ok(()), |harmonic| harmonic_model(runtime, model, harmonic))
}

fn place(geometry: &Geometry, i: usize) -> PixelPlace {
    geometry.positions.get(i).map_or_else(PixelPlace::default, |&(x, y)| {
        let correction = geometry.relative_correction(i);
        PixelPlace { x, y, correction, orients: geometry.orients(i).into() }
    })
}

fn harmonic_model<D: Device>(
    runtime: &mut Runtime<D>,
    model: &Model,
    harmonic @ Harmonic { spectra, layout, .. }: &Harmonic,
) -> Result<()> {
    let (geometry, stamp, n_pixels) =
        (model.geometry, model.geometry.stamp, spectra.polar.pixels.len());
    let spot = |i: usize| {
        let PixelPlace { x, y, correction, orients } = place(geometry, i);
        Spot { x: x as f32, y: y as f32, correction: correction as f32, orients: orients as f32 }
    };
    runtime.keep(SPOTS, stamp, |runtime| runtime.write(SPOTS, &tabulate(n_pixels, spot)?))?;
    runtime.keep(RING_TAPS, stamp, |runtime| runtime.write(RING_TAPS, &layout.ring_taps()?))?;
    runtime.keep(RING_WAVES, stamp, |runtime| runtime.write(RING_WAVES, &layout.ring_waves()?))?;
    runtime.keep(PHASES, stamp, |runtime| runtime.write(PHASES, &layout.phases()?))?;

    runtime.write(JOBS, &layout.jobs)?;
    // The scores take the reference off ring by ring, so here too its logarithm is interpolated.
    let log_reference: Vec<f64> = model.reference.iter().map(|value| value.ln()).collect();
    let base = |i: usize| match &spectra.ground {
        Some(ground) => ground.pixels[i][0],
        None => {
            let on_rings = at_radius(&log_reference, geometry.radii[i]);
            spectra.polar.pixels[i].log_correction + on_rings as f32
        }
    };
    runtime.write(BASES, &tabulate(n_pixels, base)?)?;
    let is_still = |class| u32::from(model.mixture.is_still(class));
    runtime.write(STILL_CLASSES, &tabulate(model.space.n_classes, is_still)?)?;
    if harmonic.has_sampler() {
        runtime.write(IMAGES, model.patterns.values())?;
    }
    Ok(())
}

/// One layer of the harmonic engine's classes.
pub struct LayerTables {
    classes: Vec<f32>,
    slopes: Vec<f32>,
    worths: Vec<f32>,
    mendings: Vec<f32>,
}

impl LayerTables {
    pub fn of(
        model: &Model,
        harmonic: &Harmonic,
        layer: usize,
        completion: &Completion,
    ) -> Result<Arc<Self>> {
        harmonic.spectra.shelf.get(layer, || Self::new(model, harmonic, layer, completion))
    }

    fn new(
        model: &Model,
        Harmonic { spectra, layout, .. }: &Harmonic,
        layer: usize,
        completion: &Completion,
    ) -> Result<Self> {
        let (space, rows) = (model.space, layout.spectrum_rows());
        let classes = layout
            .class_spectra(|class| &spectra.classes[class][layer * spectra.layer_width()..])?;
        let (mut worths, mut mendings, mut excess) = (Vec::new(), Vec::new(), Vec::new());
        if let Some((_, lift)) = completion.lifted {
            worths = memory::copy(&lift.worth)?;
            mendings = memory::zeros(2 * (1 + model.n_backgrounds()) * rows)?;
            let parts = [false, true].into_iter().flat_map(|merging| lift.mending(merging).parts());
            for (out, part) in mendings.chunks_mut(rows).zip(parts) {
                for (row, run) in layout.runs() {
                    out[row..][..run.len()].copy_from_slice(&cast_slice(part)[run]);
                }
            }
            excess = parallel::map(0..space.n_classes, |class| spectra.excess(lift, class))?;
        }
        let slope = |state: usize| {
            let pose = space.pose(state);
            let excess = match excess.get(pose.class()) {
                Some(of_class) => of_class[pose.rotation()].into(),
                None => model.total(state) - model.mean_total,
            };
            (completion.slope(state) - excess) as f32
        };
        let slopes = tabulate(space.n_states().next_multiple_of(TILE), |state| {
            if state < space.n_states() { slope(state) } else { 0.0 }
        })?;
        Ok(Self { classes, slopes, worths, mendings })
    }

    pub fn write<D: Device>(&self, runtime: &Runtime<D>) -> Result<()> {
        runtime.write(CLASS_SPECTRA, &self.classes)?;
        runtime.write(SLOPES, &self.slopes)?;
        runtime.write(WORTHS, &self.worths)?;
        runtime.write(MENDINGS, &self.mendings)
    }
}

/// What the harmonic engine needs of each shot, and under background the factors of its mending, in
/// strips.
pub fn ring_shots(
    model: &Model,
    Harmonic { listing, .. }: &Harmonic,
    completion: &Completion,
    batch: Batch,
    strip: usize,
) -> Result<(Vec<RingShot>, Vec<f32>)> {
    let shots = tabulate(batch.shots.len(), |d| {
        let shot = &batch.shots[d];
        let expected = match completion.lifted {
            Some(_) => 0.0,
            None => model.expected_photons(&batch, shot, model.mean_total),
        };
        RingShot {
            offset: completion.offset(&batch, shot) - expected,
            signal: shot.signal as f32,
            sharpness: completion.sharpness(&batch, shot) as f32,
            slack: listing.slack(shot),
            first_visited: listing.first_visited(shot) as u32,
        }
    })?;
    let Some((ground, _)) = completion.lifted else { return Ok((shots, Vec::new())) };
    let n_parts = 1 + model.n_backgrounds();
    let mut factors = memory::zeros(shots.len().next_multiple_of(strip) * n_parts)?;
    for (d, shot) in batch.shots.iter().enumerate() {
        for (part, factor) in ground.mending_factors(shot.signal, batch.weights(shot)).enumerate() {
            factors[(d / strip * n_parts + part) * strip + d % strip] = factor;
        }
    }
    Ok((shots, factors))
}

fn keep_cells<D: Device>(runtime: &mut Runtime<D>, geometry: &Geometry) -> Result<()> {
    let (stamp, grid) = (geometry.stamp, geometry.grid);
    runtime.keep(CELL_PIXELS, stamp, |runtime| runtime.write(CELL_PIXELS, &by_cell(geometry)?))?;
    runtime.keep(CELL_STARTS, stamp, |runtime| {
        let pixels = by_cell(geometry)?;
        let start = |cell| pixels.partition_point(|pixel| cell_of(grid, pixel) < cell) as u32;
        runtime.write(CELL_STARTS, &tabulate(grid.n_voxels() + 1, start)?)
    })
}

fn cell_of(grid: Grid, pixel: &CellPixel) -> usize {
    let [m, n] = [pixel.x, pixel.y].map(|along| (grid.centre() + f64::from(along)) as usize);
    m * grid.size + n
}

/// The pixels in use, sorted so that `compress` can find those near a voxel.
fn by_cell(geometry: &Geometry) -> Result<Vec<CellPixel>> {
    let pixels = geometry.positions.iter().enumerate();
    let mut pixels = memory::collect(pixels.map(|(i, &(x, y))| CellPixel {
        x: x as f32,
        y: y as f32,
        pixel: i as u64,
    }))?;
    pixels.retain(|used| geometry.uses(used.pixel as usize));
    pixels.sort_unstable_by_key(|used| (cell_of(geometry.grid, used), used.pixel));
    Ok(pixels)
}
