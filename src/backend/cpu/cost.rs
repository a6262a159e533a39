//! What each way of doing the work costs, in rough AVX-512 clock cycles. Choices come from these
//! and never from a timer, so that a run gives the same bits every time.

use super::direct::TILE;
use super::harmonic::Layout;
use super::simd::LANES;
use crate::backend::{Engine, Shape};
use crate::data::Geometry;

/// One lit pixel in one state, by the sampler.
pub const SAMPLED: f64 = 14.0;
/// States that a frame typically shortlists under background.
const SHORTLIST: f64 = 10.0;

/// A frame's loop overheads and the traffic of its scores, for each tile.
const TILE_VISIT: f64 = 700.0;
/// What two threads keep of the frames' spectra. The choice must not depend on the real number.
const KEPT_BYTES: f64 = 170e6;

/// Scoring one lit pixel against a tile.
pub fn tile_score(mixed: bool) -> f64 {
    if mixed { 14.0 } else { 11.0 }
}

/// Accumulating one lit pixel into a tile.
pub fn tile_accumulate(mixed: bool) -> f64 {
    if mixed { 40.0 } else { 16.0 }
}

/// Expanding or compressing one tile on the whole detector.
pub fn tile_table(geometry: &Geometry, n_classes: usize) -> f64 {
    let lines = (TILE * n_classes.div_ceil(LANES)).div_ceil(n_classes);
    geometry.n_pixels() as f64 * (50.0 + 10.0 * lines as f64)
}

fn multiply_adds(geometry: &Geometry, layout: &Layout) -> usize {
    4 * layout.spectrum_length() + layout.n_harmonics() * geometry.n_rotations()
}

/// In the harmonic products of one frame and one class, in either direction.
pub fn harmonic_multiply_adds(geometry: &Geometry) -> usize {
    multiply_adds(geometry, &Layout::new(geometry))
}

/// One frame through the harmonic products, in either direction.
pub fn products(geometry: &Geometry, layout: &Layout, n_classes: usize) -> f64 {
    1.2 * (multiply_adds(geometry, layout) * n_classes.div_ceil(LANES)) as f64
}

/// Adding one frame's spectrum to a few classes, a state at a time.
pub fn narrow(layout: &Layout, n_classes: usize, n_states: usize) -> f64 {
    (1.5 * (n_classes * layout.spectrum_length()) as f64)
        + (n_states * (40 + layout.n_harmonics())) as f64
}

/// The engine that should be faster on a problem of this shape.
pub fn cheaper_engine(geometry: &Geometry, shape: &Shape) -> Engine {
    let (n_frames, mixed) = (shape.n_frames.max(1) as f64, shape.n_backgrounds > 0);
    let entries = shape.n_entries as f64 / n_frames;
    let direct = |n_classes: usize| {
        let n_tiles = (n_classes * geometry.n_rotations()).div_ceil(TILE) as f64;
        let tables = tile_table(geometry, n_classes) / (n_frames / 2.0).min(2000.0);
        n_tiles * (entries * tile_score(mixed) + TILE_VISIT + tables)
    };

    let layout = Layout::new(geometry);
    let length = layout.spectrum_length() as f64;
    let kept = if mixed { 0.0 } else { (KEPT_BYTES / (8.0 * length * n_frames)).min(1.0) };
    let afresh = 16.0 * entries + 3.5 * layout.n_samples as f64;
    // Pixels that do not orient make the update transform each frame again, and that is never kept.
    let again = if geometry.has_merge_only && !mixed { afresh } else { 0.0 };
    let transform = kept * 2.0 * length + (1.0 - kept) * afresh + again;
    let rescoring = if mixed { SHORTLIST * SAMPLED * entries } else { 0.0 };
    let harmonic = |n_classes: usize| {
        let classes = 100.0 * (layout.n_samples * n_classes) as f64 / n_frames;
        transform + products(geometry, &layout, n_classes) + classes + rescoring
    };

    // A run with class moves spends about as long in trials, which have twice the classes.
    let passes = &[shape.n_classes, 2 * shape.n_classes][..1 + usize::from(shape.has_moves)];
    let saving: f64 = passes.iter().map(|&n_classes| direct(n_classes) - harmonic(n_classes)).sum();
    if saving > 0.0 { Engine::Harmonic } else { Engine::Direct }
}
