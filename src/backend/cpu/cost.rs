//! What each way of doing the work costs, in rough AVX-512 clock cycles. Choices come from these
//! and never from a timer, so that a run gives the same bits every time. `emc2d bench` prints the stage
//! times to hold them against.

use super::simd::LANES;
use super::tables::{TILE, Tables};
use crate::backend::interface::Budget;
use crate::backend::polar::Rings;
use crate::data::Geometry;

/// One lit pixel in one state, by the sampler.
pub const SAMPLED: f64 = 14.0;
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

/// Scoring one lit pixel against a tile.
fn tile_score(mixed: bool) -> f64 {
    if mixed { 14.0 } else { 11.0 }
}

/// The longest list of states that the sampler scores faster than the tiles, with a few more for
/// the tables that it saves.
pub fn longest_list(tables: &Tables) -> usize {
    (tables.n_tiles() as f64 * tile_score(tables.is_mixed) / SAMPLED) as usize + 16
}

/// Accumulating one lit pixel into a tile.
pub fn tile_accumulate(mixed: bool) -> f64 {
    if mixed { 40.0 } else { 16.0 }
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
pub struct Shape {
    pub n_frames: usize,
    pub n_entries: usize,
    pub n_classes: usize,
    pub n_backgrounds: usize,
    pub has_moves: bool,
}

/// Whether the harmonic engine should be faster than the direct one.
pub fn favours_harmonic(geometry: &Geometry, shape: &Shape) -> bool {
    let (n_frames, mixed) = (shape.n_frames.max(1) as f64, shape.n_backgrounds > 0);
    let entries = shape.n_entries as f64 / n_frames;
    let direct = |n_classes: usize| {
        let n_tiles = (n_classes * geometry.n_rotations()).div_ceil(TILE) as f64;
        let tables = tile_table(geometry, n_classes) / (n_frames / 2.0).min(TABLE_FRAMES);
        n_tiles * (entries * tile_score(mixed) + TILE_VISIT + tables)
    };

    let rings = Rings::new(geometry);
    let length = rings.spectrum_length() as f64;
    let kept =
        if mixed { 0.0 } else { (SUPPOSED.cache as f64 / (8.0 * length * n_frames)).min(1.0) };
    let afresh = SPREAD * entries + TRANSFORM * rings.n_samples as f64;
    // Pixels that do not orient make the update transform each frame again, and that is never kept.
    let again = if geometry.has_merge_only { afresh } else { 0.0 };
    let transform = kept * 2.0 * length + (1.0 - kept) * afresh + again;
    let (crediting, layers) =
        if mixed { (DELEGATES * SAMPLED * entries, LEVELS) } else { (0.0, 1.0) };
    let harmonic = |n_classes: usize| {
        let classes = layers * CLASS_SAMPLE * (rings.n_samples * n_classes) as f64 / n_frames;
        transform + products(geometry, &rings, n_classes) + classes + crediting
    };

    // A run with class moves spends about as long in trials, which have twice the classes.
    let passes = &[shape.n_classes, 2 * shape.n_classes][..1 + usize::from(shape.has_moves)];
    let saving: f64 = passes.iter().map(|&n_classes| direct(n_classes) - harmonic(n_classes)).sum();
    saving > 0.0
}
