//! How a pass is cut to fit the device: the shots into chunks, and the states into slabs.

use std::ops::Range;

use super::buffers::Name::*;
use super::buffers::{Name, Need};
use super::kernels::{TILE, Tiling};
use super::records;
use crate::backend::{Scene, Shot};
use crate::data::frames;

/// More would gain nothing, and this keeps a chunk's indices within 32 bits.
const LARGEST_CHUNK: usize = 1 << 31;
const LARGEST_TABLE: usize = 1 << 32;
/// A chunk's sums are float32.
const MOST_SHOTS: usize = 1 << 16;
/// A fraction of a second on a GPU, so that a cancel is soon seen and no watchdog fires.
const MOST_TERMS: usize = 1 << 38;

/// What a pass needs room for.
#[derive(Clone, Copy)]
pub struct Job {
    pub mixed: bool,
    pub classic: bool,
}

/// Bytes.
#[derive(Clone, Copy)]
pub struct Room {
    /// For everything.
    pub device: usize,
    /// For all but the model and its sums.
    pub work: usize,
    pub buffer: usize,
}

#[derive(Clone)]
pub struct Chunk {
    pub shots: Range<usize>,
    pub half: usize,
    pub n_lit: usize,
}

pub struct Layout {
    pub chunks: Vec<Chunk>,
    pub n_blocks: usize,
    /// States, padded to whole tiles.
    pub pitch: usize,
    pub slab_width: usize,
    /// Whether all the frames stay on the device.
    pub resident: bool,
    pub needs: Vec<Need>,
    /// The most that the buffers may take together.
    pub limit: usize,
}

fn single((name, bytes): (Name, usize)) -> Need {
    Need { name, bytes, exchanged: false }
}

fn total(needs: &[Need]) -> usize {
    needs.iter().map(Need::on_device).sum()
}

impl Layout {
    /// If the room is too small, it still makes chunks of one shot and slabs of one tile.
    pub fn new(scene: &Scene, job: Job, tiling: Tiling, room: Room) -> Self {
        let n_blocks = scene.geometry.n_pixels().div_ceil(tiling.block);
        let pitch = scene.n_states().next_multiple_of(TILE);
        let mut needs = model_needs(scene, n_blocks * tiling.block, pitch);
        let work = room.work.min(room.device.saturating_sub(total(&needs)));
        let limit = total(&needs) + work;

        let frame_bytes = size_of_val(scene.frames.entries());
        let resident = frame_bytes <= (work / 2).min(room.buffer);
        needs.extend(resident.then_some(single((Lit, frame_bytes))));

        let tables = &[Table, Sums, Slopes, Tomograms, Bounds][..if job.classic { 5 } else { 2 }];
        let tile_bytes = n_blocks * tiling.block * TILE * size_of::<f32>();
        let table_bytes = (work / 4 / tables.len()).min(room.buffer).min(LARGEST_TABLE);
        let slab_width = (table_bytes / tile_bytes * TILE).clamp(TILE, pitch);
        needs.extend(tables.iter().map(|&name| single((name, slab_width / TILE * tile_bytes))));

        let chunk_room = limit.saturating_sub(total(&needs)).min(room.buffer).min(LARGEST_CHUNK);
        let mut layout =
            Self { chunks: Vec::new(), n_blocks, pitch, slab_width, resident, needs, limit };
        layout.cut(scene, job, chunk_room);
        layout
    }

    fn cut(&mut self, scene: &Scene, job: Job, room: usize) {
        let [fixed, one_shot, one_lit] = [(0, 0), (1, 0), (0, 1)]
            .map(|(shots, lit)| total(&self.chunk_needs(scene, job, shots, lit)));
        let (shot_bytes, lit_bytes) = (one_shot - fixed, one_lit - fixed);
        // The buffers serve both the chunk with most shots and the one with most lit pixels, so each
        // gets its own share of the room.
        let n_lit = |shot: &Shot| scene.frames.frame(shot.frame).len();
        let mean_lit =
            scene.shots.iter().map(n_lit).sum::<usize>().div_ceil(scene.shots.len().max(1));
        let room = room.saturating_sub(fixed);
        let most_shots = (room / (shot_bytes + mean_lit * lit_bytes)).clamp(1, MOST_SHOTS);
        let most_lit =
            (room.saturating_sub(most_shots * shot_bytes) / lit_bytes).min(MOST_TERMS / self.pitch);

        for (index, shot) in scene.shots.iter().enumerate() {
            let half = usize::from(index >= scene.half && !job.classic);
            match self.chunks.last_mut() {
                Some(last)
                    if last.half == half
                        && last.shots.len() < most_shots
                        && last.n_lit + n_lit(shot) <= most_lit =>
                {
                    last.shots.end += 1;
                    last.n_lit += n_lit(shot);
                }
                _ => self.chunks.push(Chunk { shots: index..index + 1, half, n_lit: n_lit(shot) }),
            }
        }
        let most = |size: fn(&Chunk) -> usize| self.chunks.iter().map(size).max().unwrap_or(0);
        let needs = self.chunk_needs(
            scene,
            job,
            most(|chunk| chunk.shots.len()),
            most(|chunk| chunk.n_lit),
        );
        self.needs.extend(needs);
    }

    fn chunk_needs(&self, scene: &Scene, job: Job, n_shots: usize, n_lit: usize) -> Vec<Need> {
        let (n_tiles, n_backgrounds) = (self.pitch / TILE, scene.n_backgrounds());
        let kept = [
            (Terms, n_lit * if job.mixed { 16 } else { 8 }),
            (Shares, n_lit * if n_backgrounds > 0 { 4 } else { 0 }),
            (Starts, n_shots * (self.n_blocks + 1) * 4),
            (Offsets, n_shots * 8),
            (Scores, n_shots * self.pitch * 4),
            (InUse, n_shots * n_tiles * 4),
            (Members, (n_shots + 1) * n_tiles * 4),
        ];
        let exchanged = [
            (Shots, n_shots * size_of::<records::Shot>()),
            (Weights, n_shots * (1 + n_backgrounds) * 8),
            (Fitted, n_shots * (1 + n_backgrounds) * 8),
            (Given, n_shots * 4),
            (Fits, n_shots * size_of::<records::Fit>()),
            (Occupancy, n_shots * scene.n_classes() * 4),
            (BackgroundPhotons, n_shots * n_backgrounds * 8),
        ];
        let lit = (!self.resident).then_some((Lit, n_lit * size_of::<frames::Lit>()));
        let exchanged = exchanged.into_iter().chain(lit).map(|(name, bytes)| Need {
            name,
            bytes,
            exchanged: true,
        });
        kept.into_iter().map(single).chain(exchanged).collect()
    }

    /// Each as its first state and its width.
    pub fn slabs(&self) -> impl ExactSizeIterator<Item = (u32, u32)> + use<> {
        let (pitch, width) = (self.pitch, self.slab_width);
        (0..pitch).step_by(width).map(move |first| (first as u32, width.min(pitch - first) as u32))
    }
}

fn model_needs(scene: &Scene, padded_pixels: usize, pitch: usize) -> Vec<Need> {
    let (images, backgrounds) =
        (size_of_val(scene.images.values()), size_of_val(scene.backgrounds.values()));
    let needs = [
        (Pixels, padded_pixels * size_of::<records::Pixel>()),
        (States, pitch * size_of::<records::State>()),
        (Excess, pitch * 4),
        (LogPrior, pitch * 4),
        (Images, images),
        (Backgrounds, backgrounds),
        (BackgroundTotals, scene.n_backgrounds() * 8),
        (Spots, padded_pixels * size_of::<records::Spot>()),
        (CellStarts, (scene.images.width() + 1) * 4),
        (Gain, 2 * images),
        (Amplitudes, 2 * pitch * 8),
        (FrameSums, 2 * pitch * 8),
        (BackgroundGain, 2 * backgrounds),
        (Unfinished, 4),
    ];
    needs.map(single).to_vec()
}
