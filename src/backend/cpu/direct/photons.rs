//! A chunk of frames sorted by block of pixels, so that one block of a table serves them all
//! while it is in cache.

use super::block_size;
use crate::backend::cpu::tables::Tables;
use crate::backend::{FLOOR, Shot};
use crate::data::detector::{GOOD, MERGE_ONLY};
use crate::data::frames::Lit;
use crate::data::memory;
use crate::error::Result;

/// Under background, a count up to this is so many factors of a product. A logarithm costs more.
const MOST_REPEATS: u32 = 5;

#[derive(Clone, Copy)]
pub struct Entry {
    /// The pixel, from the start of its block.
    pub row: u32,
    pub count: f32,
}

/// Under background, `T = base · (signal · V + background)` for a table value `V`. The two add up
/// to 1, so the factor stays between `V` and 1.
#[derive(Clone, Copy)]
pub struct Mix {
    pub signal: f32,
    pub background: f32,
}

/// One frame's part of a block. It starts where the one before it ends.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    /// Entries up to here orient and, under background, have a count of 1.
    pub plain_end: u32,
    /// Under background, the entries up to here orient and have large counts.
    pub orient_end: u32,
    pub end: u32,
    pub least_background: f32,
}

#[derive(Default)]
pub struct Block {
    pub first_pixel: u32,
    pub entries: Vec<Entry>,
    /// Under background, one of each for every entry.
    pub mixes: Vec<Mix>,
    pub bases: Vec<f32>,
    /// One for each frame, after an empty one.
    pub segments: Vec<Segment>,
}

#[derive(Default)]
pub struct Photons {
    pub blocks: Vec<Block>,
    /// Each frame's `Σ K log T` where the table is 1.
    pub offsets: Vec<f64>,
}

impl Photons {
    /// Roughly what a frame takes here.
    pub fn bytes(tables: &Tables, shot: &Shot, mixed: bool) -> usize {
        let entry = if mixed { 32 } else { size_of::<Entry>() };
        let n_blocks = tables.pixels.len().div_ceil(block_size(tables));
        tables.scene.frames.frame(shot.frame).len() * entry + n_blocks * size_of::<Segment>()
    }

    pub fn pack<'a>(
        &mut self,
        tables: &Tables,
        shots: impl ExactSizeIterator<Item = &'a Shot>,
        mixed: bool,
    ) -> Result<()> {
        let size = block_size(tables);
        self.blocks.resize_with(tables.pixels.len().div_ceil(size), Block::default);
        for (index, block) in self.blocks.iter_mut().enumerate() {
            block.first_pixel = (index * size) as u32;
            block.entries.clear();
            block.mixes.clear();
            block.bases.clear();
            block.segments.clear();
            memory::reserve(&mut block.segments, shots.len() + 1)?;
            block.segments.push(Segment::default());
        }
        self.offsets.clear();
        memory::reserve(&mut self.offsets, shots.len())?;
        for shot in shots {
            let mut rest = tables.scene.frames.frame(shot.frame);
            let mut offset = if mixed { 0.0 } else { shot.photons * shot.amplitude.ln() };
            for block in &mut self.blocks {
                let end = block.first_pixel + size as u32;
                let (lit, later) = rest.split_at(rest.partition_point(|lit| lit.pixel < end));
                offset += if mixed {
                    block.push_mixed(tables, shot, lit)?
                } else {
                    block.push_plain(tables, lit)?
                };
                rest = later;
            }
            self.offsets.push(offset);
        }
        Ok(())
    }
}

impl Block {
    fn push(&mut self, lit: &Lit, count: u32) {
        self.entries.push(Entry { row: lit.pixel - self.first_pixel, count: count as i32 as f32 });
    }

    fn push_plain(&mut self, tables: &Tables, lit: &[Lit]) -> Result<f64> {
        let geometry = tables.scene.geometry;
        memory::reserve(&mut self.entries, lit.len())?;
        let mut offset = 0.0;
        for lit in lit.iter().filter(|lit| geometry.orients(lit.pixel as usize)) {
            offset += f64::from(lit.count) * tables.log_reference[lit.pixel as usize];
            self.push(lit, lit.count);
        }
        let orient_end = self.entries.len() as u32;
        if geometry.has_merge_only {
            lit.iter()
                .filter(|lit| geometry.mask[lit.pixel as usize] == MERGE_ONLY)
                .for_each(|lit| self.push(lit, lit.count));
        }
        self.segments.push(Segment {
            plain_end: orient_end,
            orient_end,
            end: self.entries.len() as u32,
            least_background: 0.0,
        });
        Ok(offset)
    }

    fn push_mixed(&mut self, tables: &Tables, shot: &Shot, lit: &[Lit]) -> Result<f64> {
        let geometry = tables.scene.geometry;
        let most = lit.len() * MOST_REPEATS as usize;
        memory::reserve(&mut self.entries, most)?;
        memory::reserve(&mut self.mixes, most)?;
        memory::reserve(&mut self.bases, most)?;
        let (mut offset, mut least_background, mut ends) = (0.0, 1.0f32, [0; 3]);
        let present =
            [true, lit.iter().any(|lit| lit.count > MOST_REPEATS), geometry.has_merge_only];
        for (part, end) in ends.iter_mut().enumerate() {
            let belongs = |lit: &&Lit| match part {
                0 | 1 => {
                    geometry.mask[lit.pixel as usize] == GOOD
                        && (lit.count > MOST_REPEATS) == (part == 1)
                }
                _ => geometry.mask[lit.pixel as usize] == MERGE_ONLY,
            };
            for lit in if present[part] { lit } else { &[] }.iter().filter(belongs) {
                let pixel = lit.pixel as usize;
                let signal =
                    shot.amplitude * geometry.correction[pixel] * tables.reference.pixels[pixel];
                let background = tables.scene.background(shot.frame, pixel).max(FLOOR);
                let base = signal + background;
                let share = base.recip();
                let mix = Mix {
                    signal: (signal * share) as f32,
                    background: (background * share) as f32,
                };
                if part < 2 {
                    offset += f64::from(lit.count) * f64::from((base as f32).ln());
                    least_background = least_background.min(mix.background);
                }
                let (repeats, count) = if part == 0 { (lit.count, 1) } else { (1, lit.count) };
                for _ in 0..repeats {
                    self.push(lit, count);
                    self.mixes.push(mix);
                    self.bases.push(base as f32);
                }
            }
            *end = self.entries.len() as u32;
        }
        self.segments.push(Segment {
            plain_end: ends[0],
            orient_end: ends[1],
            end: ends[2],
            least_background,
        });
        Ok(offset)
    }
}
