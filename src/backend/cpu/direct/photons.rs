//! Some frames sorted by block of pixels, so that one block of a table serves them all while it is
//! in cache.

use bytemuck::Zeroable;

use super::table::{DirectTables, LEAST_BLOCK};
use crate::backend::batch::{Batch, Shot};
use crate::backend::cpu::simd::resize;
use crate::backend::cpu::tables::Tables;
use crate::backend::model::Model;
use crate::backend::rules::FLOOR;
use crate::data::chunk::Lit;
use crate::data::detector::{GOOD, MERGE_ONLY};
use crate::data::memory;
use crate::error::Result;

/// Under background, a count up to this is so many factors of a product. A logarithm costs more.
const MOST_REPEATS: u32 = 5;

/// A lit pixel in four bytes, since every tile reads them all: the upper half of its count as a
/// float32, and its place in the block. That half keeps eight significant bits, so a count over 255
/// is split into an entry for each of its bytes.
#[derive(Clone, Copy, Zeroable)]
pub struct Entry(u32);

impl Entry {
    fn new(row: u32, count: u32) -> Self {
        Self((count as i32 as f32).to_bits() | row)
    }

    /// The pixel, from the start of its block.
    #[inline(always)]
    pub fn row(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn count(self) -> f32 {
        f32::from_bits(self.0 & !u32::from(u16::MAX))
    }
}

/// Under background, `T = base · (signal · V + background)` for a table value `V`. The two add up
/// to 1, so the factor stays between `V` and 1.
#[derive(Clone, Copy, Zeroable)]
pub struct Mix {
    pub signal: f32,
    pub background: f32,
}

/// One frame's entries in a block. They start where the segment before ends, and are of three kinds.
#[derive(Clone, Copy, Zeroable)]
pub struct Segment {
    /// Where [`PLAIN`], [`LARGE`] and [`MERGED`] entries end.
    pub ends: [u32; 3],
    pub least_background: f32,
}

/// Entries that orient and, under background, have a count of 1.
pub const PLAIN: usize = 0;
/// Under background, those that orient and have large counts.
pub const LARGE: usize = 1;
/// Those that do not orient.
pub const MERGED: usize = 2;

#[derive(Default)]
pub struct Photons {
    /// The frames' places in the batch.
    pub shots: Vec<u32>,
    /// Each frame's `Σ K log T` where the table is 1.
    pub offsets: Vec<f64>,
    entries: Vec<Entry>,
    /// Under background, one of each for every entry. The second is `count / base`.
    mixes: Vec<Mix>,
    per_base: Vec<f32>,
    /// `[block][frame]`, after an empty one.
    segments: Vec<Segment>,
}

/// The frames' entries in one block.
pub struct Block<'a> {
    pub entries: &'a [Entry],
    pub mixes: &'a [Mix],
    per_base: &'a [f32],
    /// One for each frame, after the one that says where they start.
    pub segments: &'a [Segment],
}

/// One frame's entries in one block.
pub struct Terms<'a> {
    pub entries: &'a [Entry],
    pub mixes: &'a [Mix],
    pub per_base: &'a [f32],
}

impl<'a> Block<'a> {
    /// Those of all its frames.
    #[inline(always)]
    pub fn own_entries(&self) -> &'a [Entry] {
        let [start, end] = [0, self.segments.len() - 1].map(|at| self.segments[at].ends[MERGED]);
        &self.entries[start as usize..end as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.own_entries().is_empty()
    }

    #[inline(always)]
    pub fn frame(&self, frame: usize) -> Terms<'a> {
        let [start, end] = [frame, frame + 1].map(|at| self.segments[at].ends[MERGED] as usize);
        Terms {
            entries: &self.entries[start..end],
            mixes: self.mixes.get(start..end).unwrap_or_default(),
            per_base: self.per_base.get(start..end).unwrap_or_default(),
        }
    }
}

impl Photons {
    /// About the most that a shot takes here.
    pub fn bytes(tables: &Tables, batch: &Batch, shot: &Shot) -> usize {
        let (n_lit, geometry) = (batch.lit(shot).len(), tables.model.geometry);
        let entries = if tables.is_mixed {
            let merged = if geometry.has_merge_only { n_lit } else { 0 };
            let most = (MOST_REPEATS as usize * n_lit).min(shot.photons as usize + merged);
            most * size_of::<(Entry, Mix, f32)>()
        } else {
            (n_lit + (shot.photons as usize >> u8::BITS).min(3 * n_lit)) * size_of::<Entry>()
        };
        entries + geometry.n_pixels().div_ceil(LEAST_BLOCK) * size_of::<Segment>()
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> Block<'_> {
        let segments = &self.segments[index * self.shots.len()..=(index + 1) * self.shots.len()];
        Block { entries: &self.entries, mixes: &self.mixes, per_base: &self.per_base, segments }
    }

    pub fn pack(
        &mut self,
        tables: &Tables,
        classes: &DirectTables,
        batch: Batch,
        shots: &[u32],
    ) -> Result<()> {
        self.shots = shots.to_vec();
        match tables.is_mixed {
            true => self.fill::<true>(tables.model, classes, batch),
            false => self.fill::<false>(tables.model, classes, batch),
        }
    }

    fn fill<const MIXED: bool>(
        &mut self,
        model: &Model,
        classes: &DirectTables,
        batch: Batch,
    ) -> Result<()> {
        let Self { shots, offsets, entries, mixes, per_base, segments } = self;
        let (mask, bits, n_frames) =
            (&model.geometry.mask[..], classes.block_size.ilog2(), shots.len());
        let segment_of =
            |lit: Lit, frame: usize| 1 + (lit.pixel >> bits) as usize * n_frames + frame;
        let frames = || shots.iter().map(|&shot| &batch.shots[shot as usize]).enumerate();

        // Each kind's entries are counted, which gives their start. Filling moves that to their end.
        let empty = Segment { ends: [0; 3], least_background: 1.0 };
        *segments = memory::filled(1 + classes.n_blocks * n_frames, empty)?;
        let segments = &mut segments[..];
        for (frame, shot) in frames() {
            for lit in batch.lit(shot) {
                let ends = &mut segments[segment_of(lit, frame)].ends;
                each_entry::<MIXED>(mask[lit.pixel as usize], lit.count, |kind, _| ends[kind] += 1);
            }
        }
        let counts = segments.iter_mut().flat_map(|segment| &mut segment.ends);
        let n_entries =
            counts.fold(0, |start, slot| start + std::mem::replace(slot, start)) as usize;
        resize(entries, n_entries)?;
        resize(mixes, if MIXED { n_entries } else { 0 })?;
        resize(per_base, mixes.len())?;

        let (entries, units) = (&mut entries[..], &classes.units[..]);
        offsets.clear();
        for (frame, shot) in frames() {
            let mut offset = if MIXED { 0.0 } else { shot.photons * shot.signal.ln() };
            for lit in batch.lit(shot) {
                let (pixel, segment) = (lit.pixel as usize, &mut segments[segment_of(lit, frame)]);
                let ([unit, mut log_base], mut mix, mut share) = (units[pixel], Mix::zeroed(), 0.0);
                if MIXED {
                    let signal = shot.signal * unit;
                    let background = model.background(batch.weights(shot), pixel).max(FLOOR);
                    share = (signal + background).recip();
                    mix = Mix {
                        signal: (signal * share) as f32,
                        background: (background * share) as f32,
                    };
                    segment.least_background = segment.least_background.min(mix.background);
                    log_base = ((signal + background) as f32).ln().into();
                }
                each_entry::<MIXED>(mask[pixel], lit.count, |kind, count| {
                    let at = segment.ends[kind] as usize;
                    segment.ends[kind] += 1;
                    entries[at] = Entry::new(lit.pixel & ((1 << bits) - 1), count);
                    if MIXED {
                        (mixes[at], per_base[at]) = (mix, entries[at].count() * share as f32);
                    }
                });
                offset += if mask[pixel] == GOOD { f64::from(lit.count) * log_base } else { 0.0 };
            }
            offsets.push(offset);
        }
        Ok(())
    }
}

/// Gives the kind and the count of each entry that a lit pixel makes.
#[inline(always)]
fn each_entry<const MIXED: bool>(mask: u8, count: u32, mut each: impl FnMut(usize, u32)) {
    let kind = match mask {
        GOOD if !MIXED => PLAIN,
        GOOD if count <= MOST_REPEATS => return (0..count).for_each(|_| each(PLAIN, 1)),
        GOOD => LARGE,
        MERGE_ONLY => MERGED,
        _ => return,
    };
    each(kind, count & 0xff);
    if count > 0xff {
        let higher = [0xff00, 0xff_0000, 0xff00_0000].map(|byte| count & byte);
        higher.into_iter().filter(|&count| count > 0).for_each(|count| each(kind, count));
    }
}
