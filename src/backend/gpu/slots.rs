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
