//! The direct engine: a product of sparse photons and a dense table of tomograms. The table is
//! made a tile of states and a block of pixels at a time, and never held whole.

mod kernels;
mod photons;
mod table;

use kernels::{accumulate_mixed, accumulate_plain, score_mixed, score_plain};
use photons::Photons;
pub use table::Interleaved;
use table::{Patch, Values, compress, expand};

use super::posterior::Posterior;
use super::simd::{Isa, LANES, Line, floats, grow, vectorised};
use super::tables::Tables;
use crate::backend::tally::Tally;
use crate::backend::{Shot, Stage, Stopwatch};
use crate::data::memory;
use crate::error::Result;

/// States in a tile: a frame's sums over them stay in registers.
pub const TILE: usize = 64;

type Row = [Line; TILE / LANES];
const ZERO_ROW: Row = [Line::ZERO; _];

/// Pixels in a block. With 1024, its slice of the table (256 KiB) stays in L2 while the frames
/// stream past; CPUs with AVX-512 have twice the L2. A frame pays for each block that it enters, so
/// dim frames get larger ones.
fn block_size(tables: &Tables) -> usize {
    let frames = tables.scene.frames;
    let lit_share = frames.n_entries() as f64 / (frames.n_frames() * frames.n_pixels()) as f64;
    1024 << (u32::from(lit_share < 0.03) + u32::from(tables.level.name() == "avx512"))
}

fn whole_block(buffer: &mut Vec<Row>, size: usize) -> Result<&mut [Row]> {
    grow(buffer, size)?;
    Ok(&mut buffer[..size])
}

/// A chunk of frames, and the buffers that serve it.
#[derive(Default)]
pub struct Direct {
    /// Whether `T` has a part that does not scale with the table: a background, or the floor.
    mixed: bool,
    n_frames: usize,
    photons: Photons,
    /// `[tile][frame]`: scores, and then the probabilities of the frames that are kept.
    rows: Vec<Row>,
    /// For each tile, the kept frames that have probability in it.
    kept: Vec<Vec<u32>>,
    table: Vec<Row>,
    sums: Vec<Row>,
    gain: Vec<Line>,
    /// `[block][entry]`
    ratios: Vec<Vec<f32>>,
}

impl Direct {
    /// How many of the shots fit in `bytes` together; at least one.
    pub fn chunk_length(
        tables: &Tables,
        shots: &[Shot],
        members: &[u32],
        mixed: bool,
        bytes: usize,
    ) -> usize {
        let size = |&index: &u32| {
            tables.n_lines() * size_of::<Line>()
                + Photons::bytes(tables, &shots[index as usize], mixed)
        };
        // Chunks of equal size, since each pays for the whole table. Entries are counted in 32 bits.
        let n_chunks = members.iter().map(size).sum::<usize>().div_ceil(bytes.clamp(1, 1 << 30));
        members.len().div_ceil(n_chunks.max(1))
    }

    /// Scores the shots whose indices are in `members`.
    pub fn score(
        &mut self,
        tables: &Tables,
        classes: &Interleaved,
        shots: &[Shot],
        members: &[u32],
        mixed: bool,
        clock: &mut Stopwatch,
    ) -> Result<()> {
        let (level, n_tiles) = (tables.level, tables.scene.n_states().div_ceil(TILE));
        (self.mixed, self.n_frames) = (mixed, members.len());
        self.photons.pack(tables, members.iter().map(|&index| &shots[index as usize]), mixed)?;
        self.kept.resize_with(n_tiles, Vec::new);
        self.kept.iter_mut().for_each(Vec::clear);
        grow(&mut self.rows, n_tiles * self.n_frames)?;
        clock.lap(Stage::Transform);
        let table = whole_block(&mut self.table, block_size(tables))?;
        for (tile, scores) in self.rows.chunks_mut(self.n_frames).take(n_tiles).enumerate() {
            tables.scene.check_interrupt()?;
            scores.fill(ZERO_ROW);
            let patch = Patch::new(tables, classes, tile);
            for (index, block) in self
                .photons
                .blocks
                .iter()
                .enumerate()
                .filter(|(_, block)| !block.entries.is_empty())
            {
                let values = if mixed { Values::Plain } else { Values::Logarithm };
                let range = vectorised!(level, expand(&patch, index, values, table));
                clock.lap(Stage::Expand);
                if mixed {
                    vectorised!(level, score_mixed(block, table, range, scores));
                } else {
                    vectorised!(level, score_plain(block, table, scores));
                }
                clock.lap(Stage::Score);
            }
        }
        Ok(())
    }

    /// Gives `posterior` the scores of the chunk's `frame`-th member.
    pub fn load(&self, tables: &Tables, frame: usize, shot: &Shot, posterior: &mut Posterior) {
        for (tile, row) in posterior.scores.as_chunks_mut().0.iter_mut().enumerate() {
            *row = self.rows[tile * self.n_frames + frame];
        }
        posterior.offset = self.photons.offsets[frame];
        posterior.subtract_expected(tables, shot);
    }

    /// The tiles in which a posterior has any probability.
    pub fn tiles_in_use(tables: &Tables, posterior: &Posterior, tiles: &mut Vec<usize>) {
        #[inline(always)]
        fn find<S: Isa>(isa: S, rows: &[Row], tiles: &mut Vec<usize>) {
            for (tile, row) in rows.iter().enumerate() {
                if (isa.load(&row[0]) + isa.load(&row[1]) + isa.load(&row[2]) + isa.load(&row[3]))
                    .greatest()
                    > 0.0
                {
                    tiles.push(tile);
                }
            }
        }
        tiles.clear();
        vectorised!(tables.level, find(posterior.probabilities.as_chunks().0, tiles));
    }

    /// Keeps a member's posterior in those tiles for [`Self::accumulate`].
    pub fn keep(&mut self, frame: usize, posterior: &Posterior, tiles: &[usize]) -> Result<()> {
        for &tile in tiles {
            self.rows[tile * self.n_frames + frame] = posterior.probabilities.as_chunks().0[tile];
            memory::reserve(&mut self.kept[tile], 1)?;
            self.kept[tile].push(frame as u32);
        }
        Ok(())
    }

    /// The kept `(member, state, probability)` triples, which are then forgotten.
    pub fn drain_kept(&mut self, mut each: impl FnMut(usize, usize, f32)) {
        for (tile, frames) in self.kept.iter_mut().enumerate() {
            for frame in frames.drain(..) {
                let probabilities =
                    floats(&self.rows[tile * self.n_frames + frame as usize]).iter().enumerate();
                probabilities
                    .filter(|(_, p)| **p > 0.0)
                    .for_each(|(column, &p)| each(frame as usize, tile * TILE + column, p));
            }
        }
    }

    /// Adds the kept frames to the tally.
    pub fn accumulate(
        &mut self,
        tables: &Tables,
        classes: &Interleaved,
        shots: &[Shot],
        members: &[u32],
        tally: &mut Tally,
        clock: &mut Stopwatch,
    ) -> Result<()> {
        if self.kept.iter().all(Vec::is_empty) {
            return Ok(());
        }
        let (scene, level, mixed) = (tables.scene, tables.level, self.mixed);
        self.clear_sums(classes)?;
        let size = block_size(tables);
        let (table, sums) =
            (whole_block(&mut self.table, size)?, whole_block(&mut self.sums, size)?);
        for (tile, frames) in self.kept.iter().enumerate().filter(|(_, frames)| !frames.is_empty())
        {
            scene.check_interrupt()?;
            let patch = Patch::new(tables, classes, tile);
            let probabilities = &self.rows[tile * self.n_frames..][..self.n_frames];
            let mut add_amplitudes = |row: &Row, factor: f64| {
                let amplitudes = tally.amplitudes.values_mut()[tile * TILE..].iter_mut();
                amplitudes
                    .zip(floats(row))
                    .for_each(|(sum, &value)| *sum += factor * f64::from(value));
            };
            for (index, block) in self
                .photons
                .blocks
                .iter()
                .enumerate()
                .filter(|(_, block)| !block.entries.is_empty())
            {
                vectorised!(
                    level,
                    expand(
                        &patch,
                        index,
                        if mixed { Values::Plain } else { Values::Floored },
                        table
                    )
                );
                clock.lap(Stage::Expand);
                sums.fill(ZERO_ROW);
                if mixed {
                    vectorised!(
                        level,
                        accumulate_mixed(
                            block,
                            frames,
                            probabilities,
                            table,
                            sums,
                            &mut self.ratios[index]
                        )
                    );
                } else {
                    vectorised!(level, accumulate_plain(block, frames, probabilities, sums));
                }
                clock.lap(Stage::Accumulate);
                let photons =
                    vectorised!(level, compress(&patch, index, mixed, table, sums, &mut self.gain));
                if scene.profiled {
                    add_amplitudes(&photons, 1.0);
                }
                clock.lap(Stage::Compress);
            }
            if !scene.profiled {
                for &frame in frames {
                    add_amplitudes(
                        &probabilities[frame as usize],
                        shots[members[frame as usize] as usize].amplitude,
                    );
                }
            }
        }
        self.hand_over(tables, shots, members, tally);
        clock.lap(Stage::Compress);
        Ok(())
    }

    fn clear_sums(&mut self, classes: &Interleaved) -> Result<()> {
        grow(&mut self.gain, classes.lines.len())?;
        self.gain.fill(Line::ZERO);
        self.ratios.resize_with(self.photons.blocks.len(), Vec::new);
        for (ratios, block) in self.ratios.iter_mut().zip(&self.photons.blocks) {
            grow(ratios, block.mixes.len())?;
            ratios.fill(0.0);
        }
        Ok(())
    }

    fn hand_over(&self, tables: &Tables, shots: &[Shot], members: &[u32], tally: &mut Tally) {
        let voxels =
            floats(&self.gain).chunks(tables.class_lines() * LANES).take(tally.gain.width());
        for (voxel, classes) in voxels.enumerate() {
            (0..tally.gain.n_rows())
                .for_each(|class| tally.gain[class][voxel] += f64::from(classes[class]));
        }
        if tables.scene.n_backgrounds() == 0 {
            return;
        }

        for (block, ratios) in self.photons.blocks.iter().zip(&self.ratios) {
            for (pair, &member) in block.segments.windows(2).zip(members) {
                let ratios = (pair[0].end as usize..pair[1].end as usize).map(|at| {
                    let entry = block.entries[at];
                    (
                        (block.first_pixel + entry.row) as usize,
                        entry.count * ratios[at] / block.bases[at],
                    )
                });
                tally.credit_backgrounds(
                    tables.scene,
                    member as usize,
                    &shots[member as usize],
                    ratios,
                );
            }
        }
    }
}
