//! Every buffer of the device. A kernel gets one by giving a parameter its name.

use super::buffers::Slot;
use super::records::*;
use crate::backend::Member;
use crate::data::chunk::Lit;

// The geometry.
pub const PIXELS: Slot<PixelPlace> = Slot::new("pixels");
pub const CELL_PIXELS: Slot<CellPixel> = Slot::new("cell_pixels");
pub const CELL_STARTS: Slot<u32> = Slot::new("cell_starts");

// The model. Patterns are `[voxel][class]`, and a state's excess is its total less the mean one.
pub const LEVELS: Slot<PixelLevel> = Slot::new("levels");
pub const STATES: Slot<StateView> = Slot::new("states");
pub const EXCESS: Slot<f32> = Slot::new("excess");
pub const LOG_PRIOR: Slot<f32> = Slot::new("log_prior");
pub const PATTERNS: Slot<f64> = Slot::new("patterns");
pub const BACKGROUNDS: Slot<f64> = Slot::new("backgrounds");

// The sums over batches.
pub const GAIN: Slot<f64> = Slot::new("gain");
pub const SIGNAL: Slot<f64> = Slot::new("signal");
pub const BACKGROUND_GAIN: Slot<f64> = Slot::new("background_gain");

// A slab, as `[pixel][state]`: what the states expect, and the photons that went to them.
pub const TABLE: Slot<f32> = Slot::new("table");
pub const MERGED: Slot<f32> = Slot::new("merged");

// All the frames, or else the batch's while the next one's arrive.
pub const LIT_PIXELS: Slot<Lit> = Slot::new("lit_pixels");
pub const NEXT_LIT_PIXELS: Slot<Lit> = Slot::new("next_lit_pixels");

// A batch. Its posteriors are scores until they are normalised.
pub const SHOTS: Slot<ShotHeader> = Slot::new("shots");
pub const WEIGHTS: Slot<f64> = Slot::new("weights");
pub const GIVEN_STATES: Slot<u32> = Slot::new("given_states");
pub const PLAIN_TERMS: Slot<plain::Term> = Slot::new("terms");
pub const MIXED_TERMS: Slot<mixed::Term> = Slot::new("terms");
pub const STARTS: Slot<u32> = Slot::new("starts");
pub const OFFSETS: Slot<f64> = Slot::new("offsets");
pub const POSTERIORS: Slot<f32> = Slot::new("posteriors");
pub const IN_USE: Slot<u32> = Slot::new("in_use");
pub const TILE_SHOTS: Slot<u32> = Slot::new("tile_shots");
pub const SHARES: Slot<f32> = Slot::new("shares");
pub const FITS: Slot<PackedFit> = Slot::new("fits");
pub const OCCUPANCIES: Slot<f32> = Slot::new("occupancies");
pub const BACKGROUND_PHOTONS: Slot<f64> = Slot::new("background_photons");

// The classic searches.
pub const MEMBERS: Slot<Member> = Slot::new("members");
pub const TRIAL_WEIGHTS: Slot<f64> = Slot::new("trial_weights");
pub const WEIGHT_SLOPES: Slot<SlopeSums> = Slot::new("weight_slopes");
pub const TOMOGRAMS: Slot<f64> = Slot::new("tomograms");
pub const TOMOGRAM_SLOPES: Slot<SlopeSums> = Slot::new("tomogram_slopes");

// The harmonic engine's geometry.
pub const SPOTS: Slot<Spot> = Slot::new("spots");
pub const RING_TAPS: Slot<RingTap> = Slot::new("ring_taps");
pub const RING_WAVES: Slot<f32> = Slot::new("ring_waves");
pub const PHASES: Slot<f32> = Slot::new("phases");

// Its model. Images are the patterns as `[class][voxel]`, and a base is `c · reference`, or without
// a background its logarithm.
pub const JOBS: Slot<Job> = Slot::new("jobs");
pub const IMAGES: Slot<f32> = Slot::new("images");
pub const BASES: Slot<f32> = Slot::new("bases");
pub const STILL_CLASSES: Slot<u32> = Slot::new("still_classes");

// One layer of that. Mendings are `[merging][part][row]`.
pub const CLASS_SPECTRA: Slot<f32> = Slot::new("class_spectra");
pub const SLOPES: Slot<f32> = Slot::new("slopes");
pub const WORTHS: Slot<f32> = Slot::new("worths");
pub const MENDINGS: Slot<f32> = Slot::new("mendings");

// Its sums: the layer's, and the batch's photons from the sampler.
pub const SPECTRAL_SUMS: Slot<f64> = Slot::new("spectral_sums");
pub const SPECTRAL_SIGNAL: Slot<f64> = Slot::new("spectral_signal");
pub const TALLIES: Slot<u32> = Slot::new("tallies");
pub const TALLY_UNIT: Slot<f32> = Slot::new("tally_unit");

// Its batch.
pub const RING_SHOTS: Slot<RingShot> = Slot::new("ring_shots");
pub const MENDING_FACTORS: Slot<f32> = Slot::new("mending_factors");
pub const TOTALS: Slot<ShotTotals> = Slot::new("totals");
pub const SAMPLES: Slot<f32> = Slot::new("samples");
pub const SPECTRA: Slot<f32> = Slot::new("spectra");
pub const HARMONICS: Slot<f32> = Slot::new("harmonics");
pub const BY_STATE: Slot<f32> = Slot::new("by_state");
pub const PIECES: Slot<f32> = Slot::new("pieces");
pub const LISTS: Slot<Listed> = Slot::new("lists");
pub const ROUTES: Slot<Route> = Slot::new("routes");
pub const LEFT_OVER: Slot<u32> = Slot::new("left_over");
