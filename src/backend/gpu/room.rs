//! How the work is cut to fit the device: the shots into batches, and the states into slabs.

use super::buffers::{Need, total};
use super::kernels::{PIECE, Tiling};
use super::scheme::{Harmonic, Scheme};
use super::slots::*;
use crate::backend::cpu::cost::Shape;
use crate::backend::polar::Rings;
use crate::backend::rules::TILE;
use crate::backend::{Accuracy, Batch, Model};
use crate::data::{Frames, Geometry};

/// More would gain nothing, and this keeps a batch's indices within 32 bits.
const LARGEST_BATCH: usize = 1 << 31;
const LARGEST_TABLE: usize = 1 << 32;
/// A batch's sums are float32.
const MOST_SHOTS: usize = 1 << 16;
/// A fraction of a second on a GPU, so that a cancel is soon seen.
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
    /// What a plan takes of the free memory, unless it has a limit.
    pub fn usual_share(free: usize) -> usize {
        free / 5 * 3
    }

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

/// About the least bytes in which a run can work, and its largest buffer's. A round of class moves
/// has up to twice the classes. The bytes for each item are rounded up from the lists below.
pub fn least_bytes(geometry: &Geometry, shape: &Shape) -> [usize; 2] {
    let (n_classes, rings) = (shape.n_classes << u8::from(shape.has_moves), Rings::new(geometry));
    let (n_voxels, n_rows) =
        (geometry.grid.n_voxels(), 2 * rings.n_harmonics() * rings.rings.len());
    let class = 40 * n_voxels + 24 * n_rows + 1100 * geometry.n_rotations();
    let pixel = 700 + 32 * shape.n_backgrounds;
    let strip = 600 * (n_rows + rings.n_samples);
    [n_classes * class + geometry.n_pixels() * pixel + strip, 8 * n_classes * n_voxels]
}

pub fn model_needs(model: &Model, scheme: &Scheme, tiling: Tiling) -> Vec<Need> {
    let (n_pixels, pitch) = padded(model, tiling);
    let images = &model.mixture.images;
    let mut needs = vec![
        PIXELS.need(n_pixels),
        STATES.need(pitch),
        LOG_PRIOR.need(pitch),
        PATTERNS.need(if scheme.is_exact() { images.values().len() } else { 0 }),
        BACKGROUNDS.need(model.backgrounds.values().len()),
        GAIN.need(images.values().len()),
        SIGNAL.need(pitch),
        BACKGROUND_GAIN.need(model.backgrounds.values().len()),
    ];
    if scheme.has_tables {
        needs.extend([
            CELL_PIXELS.need(n_pixels),
            CELL_STARTS.need(images.width() + 1),
            LEVELS.need(n_pixels),
            EXCESS.need(pitch),
        ]);
    }
    if let Some(harmonic @ Harmonic { layout, .. }) = &scheme.harmonic {
        let ([waves, classes, phases], rows) = (layout.table_lengths(), layout.spectrum_rows());
        needs.extend([
            SPOTS.need(n_pixels),
            RING_TAPS.need(4 * n_pixels),
            RING_WAVES.need(waves),
            PHASES.need(phases),
            JOBS.need(layout.jobs.len()),
            IMAGES.need(if harmonic.has_sampler() { images.values().len() } else { 0 }),
            BASES.need(n_pixels),
            STILL_CLASSES.need(model.space.n_classes),
            CLASS_SPECTRA.need(classes),
            SLOPES.need(pitch),
            WORTHS.need(n_pixels),
            MENDINGS.need(2 * (1 + model.n_backgrounds()) * rows),
            SPECTRAL_SUMS.need(model.space.n_classes * rows),
            SPECTRAL_SIGNAL.need(pitch),
            TALLIES.need(2 * harmonic.n_tallies(model)),
            TALLY_UNIT.need(1),
        ]);
    }
    needs
}

/// What the work's buffers hold at once. It does not depend on the shots, so all batches share them.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// Whether all the frames stay on the device.
    pub resident: bool,
    /// Whether a batch's shots must be of one level.
    pub by_level: bool,
    pub slab_width: usize,
    pub shots: usize,
    pub lit: usize,
    pub members: usize,
    pub tomograms: usize,
}

impl Capacity {
    /// If the room is too small, it still has slabs of one tile and batches of one shot, for which
    /// the harmonic engine takes a whole strip.
    pub fn plan(
        model: &Model,
        scheme: &Scheme,
        frames: &Frames,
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
            by_level: scheme.harmonic.is_some(),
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
        let needs = |capacity: Self| capacity.needs(model, scheme, n_entries, tiling);
        let fixed = total(&needs(least));
        let bytes = |shots: usize, more_lit: usize| total(&needs(with(shots, more_lit)));
        // Some buffers grow by a strip or a piece at a time, and the first of those is in the fixed part.
        let shot_bytes = (bytes(2 * PIECE, 0) - bytes(PIECE, 0)).div_ceil(PIECE);
        let lit_bytes = (bytes(0, 1) - fixed).max(1);

        let free = room.work.saturating_sub(fixed).min(room.buffer).min(LARGEST_BATCH);
        let frame_bytes = shot_bytes + n_entries.div_ceil(n_frames) * lit_bytes;
        let step = if least.by_level { tiling.strip() } else { 1 };
        let shots = (free / frame_bytes / step * step).max(step).min(n_frames.min(MOST_SHOTS));
        let most_lit = n_entries.min(MOST_TERMS / pitch).saturating_sub(least.lit);
        let more_lit = free.saturating_sub(bytes(shots, 0) - fixed) / lit_bytes;
        let capacity = with(shots, more_lit.min(most_lit));
        (capacity, needs(capacity))
    }

    fn needs(self, model: &Model, scheme: &Scheme, n_entries: usize, tiling: Tiling) -> Vec<Need> {
        let (Self { shots, lit, .. }, (n_pixels, pitch)) = (self, padded(model, tiling));
        let n_backgrounds = model.n_backgrounds();
        let mut needs = vec![
            LIT_PIXELS.need(if self.resident { n_entries } else { lit }),
            NEXT_LIT_PIXELS.need(if self.resident { 0 } else { lit }),
            SHOTS.need(shots),
            WEIGHTS.need(shots * (1 + n_backgrounds)),
            GIVEN_STATES.need(shots),
            OFFSETS.need(shots),
            POSTERIORS.need(shots * pitch),
            SHARES.need(if n_backgrounds > 0 { lit } else { 0 }),
            FITS.need(shots),
            OCCUPANCIES.need(shots * model.space.n_classes),
            BACKGROUND_PHOTONS.need(shots * n_backgrounds),
        ];
        if scheme.has_tables {
            needs.extend([
                TABLE.need(n_pixels * self.slab_width),
                MERGED.need(n_pixels * self.slab_width),
                if scheme.is_mixed { MIXED_TERMS.need(lit) } else { PLAIN_TERMS.need(lit) },
                STARTS.need(shots * (n_pixels / tiling.block + 1)),
                IN_USE.need(shots * pitch / TILE),
                TILE_SHOTS.need((shots + 1) * pitch / TILE),
                MEMBERS.need(self.members),
                TRIAL_WEIGHTS.need(shots * (1 + n_backgrounds)),
                WEIGHT_SLOPES.need(shots),
                TOMOGRAMS.need(self.tomograms * n_pixels),
                TOMOGRAM_SLOPES.need(self.tomograms * n_pixels),
            ]);
        }
        if let Some(Harmonic { layout, list_pitch, .. }) = &scheme.harmonic {
            let in_strips = shots.max(1).next_multiple_of(tiling.strip());
            needs.extend([
                RING_SHOTS.need(shots),
                MENDING_FACTORS.need(in_strips * (1 + n_backgrounds)),
                TOTALS.need(shots),
                SAMPLES.need(shots * layout.n_samples()),
                SPECTRA.need(in_strips * layout.spectrum_rows()),
                HARMONICS.need(in_strips * layout.harmonic_rows()),
                BY_STATE.need(in_strips * model.space.n_states()),
                PIECES.need(in_strips.div_ceil(PIECE) * layout.piece_length()),
                LISTS.need(shots * list_pitch),
                ROUTES.need(shots),
                LEFT_OVER.need(shots),
            ]);
        }
        needs
    }

    /// As many of the first shots as the buffers hold.
    pub fn first_batch(self, mut shots: Batch) -> Batch {
        if self.by_level {
            // Two batches' worth decides the first one's length.
            let ahead = shots.shots.iter().take(2 * self.shots);
            shots =
                shots.part(0..ahead.take_while(|shot| shot.level == shots.shots[0].level).count());
        }
        let by_lit = shots.fitting(self.lit, |shot| shots.lit(shot).len());
        shots.part(0..by_lit.min(shots.fitting(self.shots, |_| 1)))
    }
}
