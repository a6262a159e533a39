//! Broad posteriors back through the tables. Each tile has sums of its own, which are added in order.

use super::bundles::Bundles;
use super::held::Held;
use super::kernels::{accumulate_mixed, accumulate_plain};
use super::spares::{Spare, Spares};
use super::table::{DirectTables, Patch, Row, Values, compress, expand};
use crate::backend::cpu::credits::Credits;
use crate::backend::cpu::scores::add_scaled;
use crate::backend::cpu::simd::{LANES, Lanes, floats, vectorised};
use crate::backend::cpu::tables::{TILE, Tables};
use crate::backend::monitor::Stage;
use crate::backend::{Batch, Sums};
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// Voxels in one task of adding the tiles' sums.
const STRIP: usize = 1024;

struct TileSums<'a> {
    tile: usize,
    /// The lines of classes that the tile has states of, and `[voxel][those lines]`.
    lines: Vec<usize>,
    gain: Spare<'a>,
    signal: [f64; TILE],
    credits: Credits,
}

pub fn accumulate<'a>(
    tables: &Tables,
    classes: &DirectTables,
    spares: &[Spares; 2],
    batch: Batch,
    held: impl Fn(usize) -> (&'a Bundles, Vec<Held<'a>>) + Sync,
    sums: &mut Sums,
    photons: &mut Stack,
) -> Result<()> {
    let (model, space, n_lines) = (tables.model, tables.model.space, tables.class_lines());
    let n_voxels = model.patterns.width();
    let mut gain: Vec<Lanes> = memory::zeros(n_voxels * n_lines)?;
    let mut signal = Stack::zeros(space.n_rotations, space.n_classes)?;
    let bytes = n_voxels * n_lines.min(TILE / LANES + 2) * size_of::<Lanes>()
        + Credits::bytes(model, batch.shots.len());
    let sum = |&tile: &usize| sum_tile(tables, classes, spares, batch, tile, held(tile));
    parallel::in_waves(&memory::collect(0..tables.n_tiles())?, bytes, sum, |tiles| {
        for part in tiles.iter().flatten() {
            stack::add(&mut signal.values_mut()[part.tile * TILE..], &part.signal);
            part.credits.add_to(sums, photons)?;
        }
        let strips = (0..).step_by(STRIP).zip(gain.chunks_mut(STRIP * n_lines));
        parallel::each(strips, |(first, gain)| {
            let mut clock = model.monitor.task()?;
            for part in tiles.iter().flatten() {
                let voxels = part.gain.lines.chunks(part.lines.len()).skip(first);
                for (sums, more) in gain.chunks_mut(n_lines).zip(voxels) {
                    for (&line, more) in part.lines.iter().zip(more) {
                        sums[line].0.iter_mut().zip(more.0).for_each(|(sum, more)| *sum += more);
                    }
                }
            }
            clock.lap(Stage::Compress);
            Ok(())
        })
    })?;
    if !model.purpose.class_sums {
        return Ok(());
    }
    let signal_sums = sums.signal.or_zeros(space.n_rotations, space.n_classes)?;
    stack::add(signal_sums.values_mut(), signal.values());
    let gain_sums = sums.gain.or_zeros(space.n_classes, n_voxels)?;
    parallel::each(gain_sums.rows_mut().enumerate(), |(class, sums)| {
        let own = floats(&gain)[class..].iter().step_by(n_lines * LANES);
        sums.iter_mut().zip(own).for_each(|(sum, &more)| *sum += f64::from(more));
        Ok(())
    })
}

fn sum_tile<'a>(
    tables: &Tables,
    classes: &DirectTables,
    [blocks, gains]: &'a [Spares; 2],
    batch: Batch,
    tile: usize,
    (bundles, held): (&Bundles, Vec<Held>),
) -> Result<Option<TileSums<'a>>> {
    if held.is_empty() {
        return Ok(None);
    }
    let (model, simd, is_mixed) = (tables.model, tables.simd, tables.is_mixed);
    let (mut clock, patch) = (model.monitor.task()?, Patch::new(tables, classes, tile));
    let shots = held.iter().flat_map(|part| part.frames().map(|frame| part.photons.shots[frame]));
    let mut credits = Credits::new(model, shots)?;
    let mut gain = gains.zeros(model.patterns.width() * patch.lines.len())?;
    let mut spares = [blocks.zeros(classes.block_lines())?, blocks.zeros(classes.block_lines())?];
    let [table, sums]: [&mut [Row]; 2] =
        spares.each_mut().map(|spare| spare.lines.as_chunks_mut().0);
    let (mut ratios, mut signal) = (Vec::new(), [0.0; TILE]);
    for index in 0..classes.n_blocks {
        if held.iter().all(|part| part.photons.block(index).is_empty()) {
            continue;
        }
        let values = if is_mixed { Values::Plain } else { Values::Floored };
        sums.fill([Lanes::ZERO; _]);
        if !is_mixed {
            for (part, next) in held.iter().zip(held.iter().cycle().skip(1)) {
                vectorised!(simd, accumulate_plain([part, next], index, sums));
            }
            sums.iter_mut().for_each(|row| *row = bundles.unsorted(row));
            clock.lap(Stage::Accumulate);
        }
        vectorised!(simd, expand(&patch, index, values, table));
        clock.lap(Stage::Expand);
        let parts = held.iter().filter(|_| is_mixed);
        let frames = parts.flat_map(|part| part.frames().map(move |frame| (part, frame)));
        for (nth, (part, frame)) in frames.enumerate() {
            let (terms, weights) = (part.photons.block(index).frame(frame), &part.rows[frame]);
            ratios.resize(terms.entries.len(), 0.0);
            vectorised!(simd, accumulate_mixed(&terms, weights, table, sums, &mut ratios));
            let pixels = terms.entries.iter().map(|entry| index * classes.block_size + entry.row());
            let ratios = ratios.iter().zip(terms.per_base).map(|(ratio, factor)| ratio * factor);
            credits.credit(model, batch, nth, pixels.zip(ratios));
        }
        clock.lap(Stage::Accumulate);
        let photons =
            vectorised!(simd, compress(&patch, index, is_mixed, table, sums, &mut gain.lines));
        if model.is_profiled() {
            stack::add(&mut signal, floats(&photons));
        }
        clock.lap(Stage::Compress);
    }
    for part in held.iter().filter(|_| !model.is_profiled()) {
        let mut sum = [Lanes::ZERO; TILE / LANES];
        for frame in part.frames() {
            let weight = batch.shots[part.photons.shots[frame] as usize].signal as f32;
            vectorised!(simd, add_scaled(&mut sum, &part.probabilities(bundles, frame), weight));
        }
        stack::add(&mut signal, floats(&sum));
    }
    Ok(Some(TileSums { tile, lines: patch.lines, gain, signal, credits }))
}
