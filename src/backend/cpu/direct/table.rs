//! Expand and compress: between class images and the table of one tile of states on one block of
//! pixels. The classes of a voxel lie side by side, so one bilinear tap serves sixteen of them.

use std::ops::Range;

use super::{Row, TILE};
use crate::backend::cpu::simd::{Isa, LANES, Line, floats_mut};
use crate::backend::cpu::tables::{Tables, Taps};
use crate::data::memory;
use crate::error::Result;

/// The classes as the direct engine reads them.
pub struct Interleaved {
    /// `[voxel][t]`
    pub lines: Vec<Line>,
    /// Sixteen pixels at a time.
    pixels: Vec<PixelLines>,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct PixelLines {
    x: Line,
    y: Line,
    per_reference: Line,
    /// The table value at which a typical frame expects the floor.
    least: Line,
}

impl Interleaved {
    pub fn new(tables: &Tables) -> Result<Self> {
        let width = tables.class_lines() * LANES;
        let mut lines = memory::zeros(tables.images.width() * tables.class_lines())?;
        for (voxel, classes) in floats_mut(&mut lines).chunks_mut(width).enumerate() {
            classes
                .iter_mut()
                .zip(tables.images.rows())
                .for_each(|(slot, image)| *slot = image[voxel]);
        }
        let mut pixels: Vec<PixelLines> = memory::zeros(tables.pixels.len().div_ceil(LANES))?;
        for (i, pixel) in tables.pixels.iter().enumerate() {
            let (group, lane) = (&mut pixels[i / LANES], i % LANES);
            group.x.0[lane] = pixel.x;
            group.y.0[lane] = pixel.y;
            group.per_reference.0[lane] = (1.0 / tables.reference.pixels[i]) as f32;
            group.least.0[lane] = tables.reference.least(tables.scene, i) as f32;
        }
        Ok(Self { lines, pixels })
    }
}

/// A row with room on both sides, since a line of classes may straddle the tile's edge.
type Margined = [f32; LANES + TILE + LANES];

/// Sixteen classes at one rotation, as they lie in a tile.
struct Stretch {
    line: usize,
    /// Where the line starts in a [`Margined`] row.
    column: usize,
    /// 1 for the lanes that are states of the tile.
    inside: Line,
}

/// One tile of states on one block of pixels.
pub struct Patch<'a> {
    tables: &'a Tables<'a>,
    classes: &'a Interleaved,
    tile: usize,
    rotations: Vec<(usize, Vec<Stretch>)>,
}

impl<'a> Patch<'a> {
    pub fn new(tables: &'a Tables, classes: &'a Interleaved, tile: usize) -> Self {
        let n_classes = tables.scene.n_classes();
        let states = tile * TILE..tables.scene.n_states().min((tile + 1) * TILE);
        let stretches = |rotation: usize| {
            let stretch = |line: usize| {
                let first = rotation * n_classes + line * LANES;
                let inside = std::array::from_fn(|lane| {
                    f32::from(line * LANES + lane < n_classes && states.contains(&(first + lane)))
                });
                inside.contains(&1.0).then(|| Stretch {
                    line,
                    column: LANES + first - states.start,
                    inside: Line(inside),
                })
            };
            (rotation, (0..tables.class_lines()).filter_map(stretch).collect())
        };
        let rotations =
            (states.start / n_classes..states.end.div_ceil(n_classes)).map(stretches).collect();
        Self { tables, classes, tile, rotations }
    }

    fn pixel_lines(&self, block: usize, size: usize) -> Range<usize> {
        block * size / LANES..self.classes.pixels.len().min((block + 1) * size / LANES)
    }

    fn scale(&self) -> &[Line] {
        &self.tables.scale[self.tile * TILE / LANES..][..TILE / LANES]
    }

    /// The four voxels' steps in [`Interleaved::lines`], and the lines in a voxel.
    fn steps(&self) -> ([usize; 4], usize) {
        let (size, lines) = (self.tables.scene.geometry.grid.size, self.tables.class_lines());
        ([0, lines, size * lines, (size + 1) * lines], lines)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// `V = scale · A I / reference`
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
    let geometry = patch.tables.scene.geometry;
    let ((steps, lines), scale) = (patch.steps(), patch.scale());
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
                geometry.turns[*rotation],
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

/// Adds the adjoint of [`expand`], applied to `∂ Σ P K log T / ∂V`, to `gain`.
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
    gain: &mut [Line],
) -> Row {
    let geometry = patch.tables.scene.geometry;
    let ((steps, lines), scale) = (patch.steps(), patch.scale());
    let mut photons = [Line::ZERO; _];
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
                geometry.turns[*rotation],
                geometry.grid.size,
            );
            let weights = taps.weights(isa.load(&pixels.per_reference));
            for stretch in stretches {
                for (lane, row) in rows.iter().enumerate() {
                    let value = isa.load_from(&row[stretch.column..]) * isa.load(&stretch.inside);
                    let voxels = &mut gain[taps.corners[lane] as usize * lines + stretch.line..]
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
