//! Expand and compress: between class images and the table of one tile of states on one block of
//! pixels. The classes of a voxel lie side by side, so one bilinear tap serves sixteen of them.

use std::ops::Range;

use crate::backend::cpu::simd::{Isa, LANES, Lanes};
use crate::backend::cpu::tables::{TILE, Tables, Taps};
use crate::data::Frames;
use crate::error::Result;
use crate::parallel;

/// A value for each state of a tile.
pub type Row = [Lanes; TILE / LANES];

/// Pixels in a block. With 1024, its slice of the table (256 KiB) stays in L2 while the frames
/// stream past. CPUs with AVX-512 have twice the L2, and get twice the block.
pub const LEAST_BLOCK: usize = 1024;
/// A frame pays for each block that it enters, so blocks are also doubled when fewer pixels are lit.
const DIM: f64 = 0.03;

/// The model as the direct engine reads it.
pub struct DirectTables {
    pub block_size: usize,
    pub n_blocks: usize,
    /// For each pixel, `c · reference` and its logarithm.
    pub units: Vec<[f64; 2]>,
    /// The patterns, as `[voxel][t]`.
    lines: Vec<Lanes>,
    /// Sixteen pixels at a time.
    pixels: Vec<PixelLines>,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct PixelLines {
    x: Lanes,
    y: Lanes,
    per_reference: Lanes,
    /// The table value at which a typical frame expects the floor.
    least: Lanes,
}

impl DirectTables {
    pub fn new(tables: &Tables, frames: &Frames) -> Result<Self> {
        let (model, n_lines, n_pixels) = (tables.model, tables.class_lines(), tables.pixels.len());
        let lines = parallel::tabulate(model.patterns.width() * n_lines, |at| {
            let (first, voxel) = (at % n_lines * LANES, at / n_lines);
            let value = |t| if t < model.space.n_classes { model.patterns[t][voxel] } else { 0.0 };
            Lanes(std::array::from_fn(|lane| value(first + lane)))
        })?;
        let pixels = parallel::tabulate(n_pixels.div_ceil(LANES), |group| {
            let line = |value: &dyn Fn(usize) -> f32| {
                Lanes(std::array::from_fn(|lane| value((group * LANES + lane).min(n_pixels - 1))))
            };
            PixelLines {
                x: line(&|i| tables.pixels[i].x),
                y: line(&|i| tables.pixels[i].y),
                per_reference: line(&|i| model.reference_at(i).recip() as f32),
                least: line(&|i| model.least_value(i) as f32),
            }
        })?;
        let units = parallel::tabulate(n_pixels, |i| {
            let unit = model.geometry.relative_correction(i) * model.reference_at(i);
            [unit, unit.ln()]
        })?;
        let is_dim = (frames.n_entries() as f64) < DIM * (frames.n_frames() * n_pixels) as f64;
        let block_size =
            LEAST_BLOCK << (u32::from(is_dim) + u32::from(tables.simd.name() == "avx512"));
        Ok(Self { block_size, n_blocks: n_pixels.div_ceil(block_size), units, lines, pixels })
    }

    /// In one block of a tile's table.
    pub fn block_lines(&self) -> usize {
        self.block_size * TILE / LANES
    }
}

/// A row with room on both sides, since a line of classes may straddle the tile's edge.
type Margined = [f32; LANES + TILE + LANES];

/// Sixteen classes at one rotation, as they lie in a tile.
struct Stretch {
    line: usize,
    /// Its place among [`Patch::lines`].
    slot: usize,
    /// Where the line starts in a [`Margined`] row.
    column: usize,
    /// 1 for the lanes that are states of the tile.
    inside: Lanes,
}

/// One tile of states on one block of pixels.
pub struct Patch<'a> {
    tables: &'a Tables<'a>,
    classes: &'a DirectTables,
    tile: usize,
    rotations: Vec<(usize, Vec<Stretch>)>,
    /// The lines of classes that the tile has states of.
    pub lines: Vec<usize>,
}

impl<'a> Patch<'a> {
    pub fn new(tables: &'a Tables, classes: &'a DirectTables, tile: usize) -> Self {
        let space = tables.model.space;
        let states = tile * TILE..space.n_states().min((tile + 1) * TILE);
        let mut lines: Vec<usize> = states.clone().map(|s| space.pose(s).class() / LANES).collect();
        lines.sort_unstable();
        lines.dedup();
        let stretches = |rotation: usize| {
            let stretch = |(slot, &line): (usize, &usize)| {
                let first = space.state(line * LANES, rotation);
                let is_class = |lane: usize| line * LANES + lane < space.n_classes;
                let is_inside = |lane: usize| is_class(lane) && states.contains(&(first + lane));
                let inside = Lanes(std::array::from_fn(|lane| f32::from(is_inside(lane))));
                let column = (LANES + first).wrapping_sub(states.start);
                inside.0.contains(&1.0).then_some(Stretch { line, slot, column, inside })
            };
            (rotation, lines.iter().enumerate().filter_map(stretch).collect())
        };
        let [first, last] =
            [states.start, states.end - 1].map(|state| space.pose(state).rotation());
        Self { tables, classes, tile, rotations: (first..=last).map(stretches).collect(), lines }
    }

    fn pixel_lines(&self, block: usize, size: usize) -> Range<usize> {
        block * size / LANES..self.classes.pixels.len().min((block + 1) * size / LANES)
    }

    fn scale(&self) -> &[Lanes] {
        &self.tables.scale[self.tile * TILE / LANES..][..TILE / LANES]
    }

    /// The steps to a tap's four voxels, in an image that has so many lines in a voxel.
    fn steps(&self, lines: usize) -> [usize; 4] {
        let size = self.tables.model.geometry.grid.size;
        [0, lines, size * lines, (size + 1) * lines]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// `V = scale · A U / reference`
    Plain,
    /// `V`, kept off 0.
    Floored,
    /// The logarithm of that.
    Logarithm,
}

/// Fills `table`. For [`Values::Plain`], returns its least and greatest value.
#[inline(always)]
pub fn expand<S: Isa>(
    isa: S,
    patch: &Patch,
    block: usize,
    values: Values,
    table: &mut [Row],
) -> (f32, f32) {
    let geometry = patch.tables.model.geometry;
    let (lines, scale) = (patch.tables.class_lines(), patch.scale());
    let steps = patch.steps(lines);
    let images = &patch.classes.lines[..];
    let (mut least, mut greatest) = (isa.splat(1.0), isa.splat(1.0));
    let mut rows: [Margined; LANES] = [[0.0; _]; _];
    for (pixels, table) in patch.classes.pixels[patch.pixel_lines(block, table.len())]
        .iter()
        .zip(table.chunks_exact_mut(LANES))
    {
        for (rotation, stretches) in &patch.rotations {
            let taps = Taps::new(
                isa,
                isa.load(&pixels.x),
                isa.load(&pixels.y),
                geometry.rotations[*rotation],
                geometry.grid.size,
            );
            let weights = taps.weights(isa.load(&pixels.per_reference));
            // In order, so that a line's unused lanes are overwritten by the next.
            for stretch in stretches {
                for (lane, row) in rows.iter_mut().enumerate() {
                    let voxels =
                        &images[taps.corners[lane] as usize * lines + stretch.line..][..=steps[3]];
                    let mut value = isa.splat(0.0);
                    for (step, weights) in steps.iter().zip(&weights) {
                        value = isa.load(&voxels[*step]).mul_add(isa.splat(weights.0[lane]), value);
                    }
                    value.store_to(&mut row[stretch.column..]);
                }
            }
        }
        for (lane, (row, out)) in rows.iter().zip(table).enumerate() {
            for (line, (out, scale)) in out.iter_mut().zip(scale).enumerate() {
                let mut value = isa.load_from(&row[(line + 1) * LANES..]) * isa.load(scale);
                if values == Values::Plain {
                    (least, greatest) = (least.min(value), greatest.max(value));
                } else {
                    value = value
                        .max(isa.splat(pixels.least.0[lane]))
                        .max(isa.splat(f32::MIN_POSITIVE));
                }
                *out = if values == Values::Logarithm { value.ln() } else { value }.line();
            }
        }
    }
    (-(isa.splat(0.0) - least).greatest(), greatest.greatest())
}

/// Adds the adjoint of [`expand`], applied to `∂ Σ P K log T / ∂V`, to `gain`, which has
/// only the patch's own lines.
///
/// `sums` is that derivative under background, and otherwise `Σ P K`. Returns each state's signal
/// photons on the pixels that orient.
#[inline(always)]
pub fn compress<S: Isa>(
    isa: S,
    patch: &Patch,
    block: usize,
    mixed: bool,
    table: &[Row],
    sums: &[Row],
    gain: &mut [Lanes],
) -> Row {
    let geometry = patch.tables.model.geometry;
    let (lines, scale) = (patch.lines.len(), patch.scale());
    let steps = patch.steps(lines);
    let mut photons = [Lanes::ZERO; _];
    let mut rows: [Margined; LANES] = [[0.0; _]; _];
    for (index, pixels) in
        patch.classes.pixels[patch.pixel_lines(block, table.len())].iter().enumerate()
    {
        for (lane, row) in rows.iter_mut().enumerate() {
            let at = index * LANES + lane;
            let orients = isa.splat(f32::from(
                block * table.len() + at < geometry.n_pixels()
                    && geometry.orients(block * table.len() + at),
            ));
            for (line, (photons, scale)) in photons.iter_mut().zip(scale).enumerate() {
                let (sum, value) = (isa.load(&sums[at][line]), isa.load(&table[at][line]));
                let (derivative, signal) =
                    if mixed { (sum, sum * value) } else { (sum * value.recip(), sum) };
                *photons = signal.mul_add(orients, isa.load(photons)).line();
                (derivative * isa.load(scale)).store_to(&mut row[(line + 1) * LANES..]);
            }
        }
        for (rotation, stretches) in &patch.rotations {
            let taps = Taps::new(
                isa,
                isa.load(&pixels.x),
                isa.load(&pixels.y),
                geometry.rotations[*rotation],
                geometry.grid.size,
            );
            let weights = taps.weights(isa.load(&pixels.per_reference));
            for stretch in stretches {
                for (lane, row) in rows.iter().enumerate() {
                    let value = isa.load_from(&row[stretch.column..]) * isa.load(&stretch.inside);
                    let voxels = &mut gain[taps.corners[lane] as usize * lines + stretch.slot..]
                        [..=steps[3]];
                    for (step, weights) in steps.iter().zip(&weights) {
                        voxels[*step] = value
                            .mul_add(isa.splat(weights.0[lane]), isa.load(&voxels[*step]))
                            .line();
                    }
                }
            }
        }
    }
    photons
}
