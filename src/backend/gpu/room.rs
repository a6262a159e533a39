//! How the work is cut to fit the device: the shots into batches, and the states into slabs.

use super::buffers::{Need, total};
use super::kernels::{TILE, Tiling};
use super::slots::*;
use crate::backend::{Accuracy, Batch, Model};
use crate::data::Frames;

/// More would gain nothing, and this keeps a batch's indices within 32 bits.
const LARGEST_BATCH: usize = 1 << 31;
const LARGEST_TABLE: usize = 1 << 32;
/// A batch's sums are float32.
const MOST_SHOTS: usize = 1 << 16;
/// A fraction of a second on a GPU, so that a cancel is soon seen and no watchdog fires.
const MOST_TERMS: usize = 1 << 38;

/// Bytes.
#[derive(Clone, Copy)]
pub struct Room {
    /// For everything.
    pub device: usize,
    /// For all but the model and its sums.
    pub work: usize,
    pub buffer: usize,
}

impl Room {
    /// The bytes for a model's buffers, and the rest. A small model gets some to spare, so that
    /// the buffers of a larger one can stay.
    pub fn split(self, model_needs: &[Need]) -> (usize, Self) {
        let for_model = total(model_needs).max(self.device / 16);
        let device = self.device.saturating_sub(for_model);
        (for_model, Self { device, work: self.work.min(device), ..self })
    }
}

/// A table's rows and columns: the pixels in whole blocks, and the states in whole tiles.
pub fn padded(model: &Model, tiling: Tiling) -> (usize, usize) {
    let n_pixels = model.geometry.n_pixels().next_multiple_of(tiling.block);
    (n_pixels, model.space.n_states().next_multiple_of(TILE))
}

pub fn model_needs(model: &Model, tiling: Tiling) -> [Need; 12] {
    let (n_pixels, pitch) = padded(model, tiling);
    let images = &model.mixture.images;
    [
        PIXELS.need(n_pixels),
        CELL_PIXELS.need(n_pixels),
        CELL_STARTS.need(images.width() + 1),
        LEVELS.need(n_pixels),
        STATES.need(pitch),
        EXCESS.need(pitch),
        LOG_PRIOR.need(pitch),
        PATTERNS.need(images.values().len()),
        BACKGROUNDS.need(model.backgrounds.values().len()),
        GAIN.need(images.values().len()),
        SIGNAL.need(pitch),
        BACKGROUND_GAIN.need(model.backgrounds.values().len()),
    ]
}

/// What the work's buffers hold at once. It does not depend on the shots, so all batches share them.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// Whether all the frames stay on the device.
    pub resident: bool,
    pub slab_width: usize,
    pub shots: usize,
    pub lit: usize,
    pub members: usize,
    pub tomograms: usize,
}

impl Capacity {
    /// If the room is too small, it still has slabs of one tile and batches of one shot.
    pub fn plan(
        model: &Model,
        frames: &Frames,
        is_mixed: bool,
        tiling: Tiling,
        room: Room,
    ) -> (Self, Vec<Need>) {
        let (n_pixels, pitch) = padded(model, tiling);
        let (n_frames, n_entries) = (frames.n_frames().max(1), frames.n_entries());
        let is_classic = model.purpose.accuracy == Accuracy::Classic;
        // How many of something fit in a share of the room.
        let fitting = |share: usize, each: Need| {
            (room.work / share).min(room.buffer).min(LARGEST_TABLE) / total(&[each])
        };
        let most_tomograms = if is_classic { pitch } else { 1 };
        let least = Self {
            resident: total(&[LIT_PIXELS.need(n_entries)]) <= (room.work / 2).min(room.buffer),
            slab_width: (fitting(8, TABLE.need(n_pixels)) / TILE * TILE).clamp(TILE, pitch),
            shots: 0,
            // Enough for any one frame.
            lit: n_pixels.min(n_entries),
            members: pitch,
            tomograms: fitting(16, TOMOGRAM_SLOPES.need(n_pixels)).clamp(1, most_tomograms),
        };
        // The host lists a batch's members, so counting all of them here bounds its memory too.
        let with = |shots: usize, more_lit: usize| Self {
            shots,
            lit: least.lit + more_lit,
            members: pitch * (1 + usize::from(is_classic) * shots),
            ..least
        };
        let needs = |capacity: Self| capacity.needs(model, n_entries, is_mixed, tiling);
        let fixed = total(&needs(least));
        let [shot_bytes, lit_bytes] = [with(1, 0), with(0, 1)].map(|x| total(&needs(x)) - fixed);

        let free = room.work.saturating_sub(fixed).min(room.buffer).min(LARGEST_BATCH);
        let frame_bytes = shot_bytes + n_entries.div_ceil(n_frames) * lit_bytes;
        let shots = (free / frame_bytes).clamp(1, n_frames.min(MOST_SHOTS));
        let most_lit = n_entries.min(MOST_TERMS / pitch).saturating_sub(least.lit);
        let more_lit = free.saturating_sub(shots * shot_bytes) / lit_bytes;
        let capacity = with(shots, more_lit.min(most_lit));
        (capacity, needs(capacity))
    }

    fn needs(self, model: &Model, n_entries: usize, is_mixed: bool, tiling: Tiling) -> Vec<Need> {
        let (Self { shots, lit, .. }, (n_pixels, pitch)) = (self, padded(model, tiling));
        let n_backgrounds = model.n_backgrounds();
        vec![
            TABLE.need(n_pixels * self.slab_width),
            MERGED.need(n_pixels * self.slab_width),
            LIT_PIXELS.need(if self.resident { n_entries } else { lit }),
            NEXT_LIT_PIXELS.need(if self.resident { 0 } else { lit }),
            SHOTS.need(shots),
            WEIGHTS.need(shots * (1 + n_backgrounds)),
            GIVEN_STATES.need(shots),
            if is_mixed { MIXED_TERMS.need(lit) } else { PLAIN_TERMS.need(lit) },
            STARTS.need(shots * (n_pixels / tiling.block + 1)),
            OFFSETS.need(shots),
            POSTERIORS.need(shots * pitch),
            IN_USE.need(shots * pitch / TILE),
            TILE_SHOTS.need((shots + 1) * pitch / TILE),
            SHARES.need(if n_backgrounds > 0 { lit } else { 0 }),
            FITS.need(shots),
            OCCUPANCIES.need(shots * model.space.n_classes),
            BACKGROUND_PHOTONS.need(shots * n_backgrounds),
            MEMBERS.need(self.members),
            TRIAL_WEIGHTS.need(shots * (1 + n_backgrounds)),
            WEIGHT_SLOPES.need(shots),
            TOMOGRAMS.need(self.tomograms * n_pixels),
            TOMOGRAM_SLOPES.need(self.tomograms * n_pixels),
        ]
    }

    /// As many of the first shots as the buffers hold.
    pub fn first_batch(self, shots: Batch) -> Batch {
        let by_lit = shots.fitting(self.lit, |shot| shots.lit(shot).len());
        shots.part(0..by_lit.min(shots.fitting(self.shots, |_| 1)))
    }
}
