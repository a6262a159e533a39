//! What each way of doing the work costs, in rough AVX-512 clock cycles. Choices come from these
//! and never from a timer, so that a run gives the same bits every time. `emc2d bench` prints the stage
//! times to hold them against.

use super::simd::{LANES, SimdLevel};
use super::tables::TILE;
use crate::backend::interface::Budget;
use crate::backend::polar::Rings;
use crate::backend::rules::{SAMPLED_COST, tile_cost};
use crate::data::Geometry;

/// One lit pixel in one state, by the sampler.
pub const SAMPLED: f64 = SAMPLED_COST as f64;
/// Under background, the delegates that a frame typically has, and the levels that have frames.
const DELEGATES: f64 = 3.0;
const LEVELS: f64 = 4.0;

/// A frame's loop overheads and the traffic of its scores, for each tile.
const TILE_VISIT: f64 = 700.0;
/// The choice of engine must not depend on the machine, so it supposes this one.
const SUPPOSED: Budget = Budget::for_threads(2);
/// The frames that typically share one expansion of the direct engine's tables.
const TABLE_FRAMES: f64 = 2000.0;
/// Spreading one lit pixel onto the rings, and transforming one sample there.
const SPREAD: f64 = 16.0;
const TRANSFORM: f64 = 3.5;
/// Expanding and compressing one sample of one class.
const CLASS_SAMPLE: f64 = 100.0;
/// The harmonic products reach five sixths of the peak.
const MULTIPLY_ADD: f64 = 1.2;

/// Weighing one state.
const STATE: f64 = 2.0;
/// A thread's cycles in a second.
const CLOCK: f64 = 3e9;

/// Accumulating one lit pixel into so many of a tile's four lines.
pub fn tile_accumulate(mixed: bool, n_lines: u32) -> f64 {
    f64::from(n_lines) * if mixed { 10.0 } else { 4.0 }
}

/// Expanding or compressing one tile on the whole detector: for each pixel a fixed part, and the
/// taps of each line of classes.
pub fn tile_table(geometry: &Geometry, n_classes: usize) -> f64 {
    let lines = (TILE * n_classes.div_ceil(LANES)).div_ceil(n_classes);
    geometry.n_pixels() as f64 * (50.0 + 10.0 * lines as f64)
}

/// In the harmonic products of one frame and one class, in either direction.
pub fn multiply_adds(geometry: &Geometry, rings: &Rings) -> usize {
    4 * rings.spectrum_length() + rings.n_harmonics() * geometry.n_rotations()
}

/// One frame through the harmonic products, in either direction.
pub fn products(geometry: &Geometry, rings: &Rings, n_classes: usize) -> f64 {
    MULTIPLY_ADD * (multiply_adds(geometry, rings) * n_classes.div_ceil(LANES)) as f64
}

/// Adding one frame's spectrum to a few classes, after summing their phases a state at a time.
pub fn narrow(rings: &Rings, n_classes: usize, n_states: usize) -> f64 {
    (1.5 * (n_classes * rings.spectrum_length()) as f64)
        + (n_states * (40 + rings.n_harmonics())) as f64
}

/// What the cost of a run depends on, beside the geometry.
#[derive(Clone, Copy)]
pub struct Shape {
    pub n_frames: usize,
    pub n_entries: usize,
    pub n_classes: usize,
    pub n_backgrounds: usize,
    pub has_moves: bool,
}

impl Shape {
    pub fn entries_a_frame(&self) -> f64 {
        self.n_entries as f64 / self.n_frames.max(1) as f64
    }

    /// Those of the harmonic engine's classes.
    pub fn n_layers(&self) -> f64 {
        if self.n_backgrounds > 0 { LEVELS } else { 1.0 }
    }

    /// Scoring one frame by the direct engine.
    fn direct(&self, geometry: &Geometry) -> f64 {
        let (n_frames, mixed) = (self.n_frames.max(1) as f64, self.n_backgrounds > 0);
        let n_tiles = (self.n_classes * geometry.n_rotations()).div_ceil(TILE) as f64;
        let tables = tile_table(geometry, self.n_classes) / (n_frames / 2.0).min(TABLE_FRAMES);
        n_tiles * (self.entries_a_frame() * tile_cost(mixed) as f64 + TILE_VISIT + tables)
    }

    /// The same by the harmonic engine, with so many bytes to keep spectra in.
    fn harmonic(&self, geometry: &Geometry, rings: &Rings, cache: usize) -> f64 {
        let (n_frames, mixed) = (self.n_frames.max(1) as f64, self.n_backgrounds > 0);
        let (entries, length) = (self.entries_a_frame(), rings.spectrum_length() as f64);
        let kept = if mixed { 0.0 } else { (cache as f64 / (8.0 * length * n_frames)).min(1.0) };
        let afresh = SPREAD * entries + TRANSFORM * rings.n_samples as f64;
        // Pixels that do not orient make the update transform each frame again, and that is never kept.
        let again = if geometry.has_merge_only { afresh } else { 0.0 };
        let transform = kept * 2.0 * length + (1.0 - kept) * afresh + again;
        let crediting = if mixed { DELEGATES * SAMPLED * entries } else { 0.0 };
        let samples = (rings.n_samples * self.n_classes) as f64;
        let classes = self.n_layers() * CLASS_SAMPLE * samples / n_frames;
        transform + products(geometry, rings, self.n_classes) + classes + crediting
    }
}

/// Whether the harmonic engine should be faster than the direct one.
pub fn favours_harmonic(geometry: &Geometry, shape: &Shape) -> bool {
    let rings = Rings::new(geometry);
    let saving = |n_classes: &usize| {
        let shape = Shape { n_classes: *n_classes, ..*shape };
        shape.direct(geometry) - shape.harmonic(geometry, &rings, SUPPOSED.cache)
    };
    // A run with class moves spends about as long in trials, which have twice the classes.
    let passes = &[shape.n_classes, 2 * shape.n_classes][..1 + usize::from(shape.has_moves)];
    passes.iter().map(saving).sum::<f64>() > 0.0
}

/// Of the frames' side of one step on all frames. Half of the posteriors are taken to be broad.
pub fn pass_seconds(
    geometry: &Geometry,
    shape: &Shape,
    is_harmonic: bool,
    (simd, threads): (SimdLevel, usize),
) -> f64 {
    let (rings, cache) = (Rings::new(geometry), Budget::for_threads(threads).cache);
    let engine = if is_harmonic {
        shape.harmonic(geometry, &rings, cache) + 0.5 * products(geometry, &rings, shape.n_classes)
    } else {
        1.5 * shape.direct(geometry)
    };
    let cycles = engine + STATE * (shape.n_classes * geometry.n_rotations()) as f64;
    let slowness = match simd.name() {
        "avx512" => 1.0,
        "avx2" => 1.5,
        _ => 3.0,
    };
    shape.n_frames as f64 * cycles * slowness / (threads as f64 * CLOCK)
}
