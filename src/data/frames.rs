//! Photon frames, stored sparse in numbered chunks.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::cache::{Cache, Stamp};
pub use super::chunk::Lit;
use super::chunk::{Chunk, LitPixels};
use super::detector::{BAD, Detector, MAX_PIXELS};
use super::memory;
use crate::error::{Result, bail, ensure};

/// The most photons that one pixel of one frame may hold.
pub const MAX_COUNT: u32 = i32::MAX as u32;
/// Frames in every chunk but the last. Adding frames disturbs no other chunk, nor its caches.
pub const CHUNK: usize = 256;

/// Checked frames. However they were given, equal counts make equal values.
#[derive(Clone, Debug)]
pub struct Frames {
    n_pixels: usize,
    n_entries: usize,
    chunks: Vec<Chunk>,
    /// The frame that is being put in order.
    open: Vec<Lit>,
    /// The last result of `checksum_entries`, by the stamp and the starting sum. Every save needs it.
    checksum: Arc<Cache<(Stamp, u64), u64>>,
}

impl PartialEq for Frames {
    fn eq(&self, other: &Self) -> bool {
        self.n_pixels == other.n_pixels && self.iter().eq(other.iter())
    }
}

impl Eq for Frames {}

/// Whether a value that is no count may stand on a pixel.
fn is_ignored(mask: &[u8], pixel: usize) -> bool {
    mask.get(pixel) == Some(&BAD)
}

impl Frames {
    pub(crate) fn empty(n_pixels: usize) -> Result<Self> {
        let is_in_range = (1..=MAX_PIXELS).contains(&n_pixels);
        ensure!(is_in_range, Argument, "a frame has 1 to {MAX_PIXELS} pixels, not {n_pixels}");
        let (open, checksum) = Default::default();
        Ok(Self { n_pixels, n_entries: 0, chunks: vec![Chunk::empty()], open, checksum })
    }

    /// Frame `d` owns entries `offsets[d]..offsets[d + 1]`, in any order. A repeated pixel adds up.
    pub fn from_sparse(
        n_pixels: usize,
        offsets: &[i64],
        pixels: &[i32],
        counts: &[i32],
    ) -> Result<Self> {
        Self::from_sparse_masked(n_pixels, offsets, pixels, counts, &[])
    }

    /// The same, but a negative count on an ignored pixel is taken for 0.
    pub(crate) fn from_sparse_masked(
        n_pixels: usize,
        offsets: &[i64],
        pixels: &[i32],
        counts: &[i32],
        mask: &[u8],
    ) -> Result<Self> {
        let (n_entries, n_counts) = (pixels.len(), counts.len());
        if n_counts != n_entries {
            bail!(Argument, "there are {n_entries} pixels but {n_counts} counts");
        }
        ensure!(offsets.first() == Some(&0), Argument, "offsets must start with 0");
        for (d, (start, end)) in offsets.iter().zip(&offsets[1..]).enumerate() {
            ensure!(start <= end, Argument, "frame {d}: offsets fall from {start} to {end}");
        }
        let last = offsets[offsets.len() - 1];
        if last != n_entries as i64 {
            bail!(Argument, "offsets end at {last}, but there are {n_entries} entries");
        }
        let mut frames = Self::empty(n_pixels)?;
        for pair in offsets.windows(2) {
            let entries = (pair[0] as usize..pair[1] as usize)
                .filter(|&e| counts[e] >= 0 || !is_ignored(mask, pixels[e] as usize));
            frames.push_sparse(entries.map(|e| (pixels[e].into(), counts[e].into())))?;
        }
        Ok(frames)
    }

    /// From counts indexed `[frame, pixel]`, which must be whole numbers and not negative.
    pub fn from_dense<T: Copy + Into<f64>>(counts: ArrayView2<T>) -> Result<Self> {
        Self::from_rows(counts, &[])
    }

    /// The same, but a pixel that the detector ignores may hold anything, such as NaN or -1.
    /// What is no count is stored as 0.
    pub fn from_dense_masked<T: Copy + Into<f64>>(
        counts: ArrayView2<T>,
        detector: &Detector,
    ) -> Result<Self> {
        Self::from_rows(counts, &detector.mask)
    }

    fn from_rows<T: Copy + Into<f64>>(counts: ArrayView2<T>, mask: &[u8]) -> Result<Self> {
        let mut frames = Self::empty(counts.ncols())?;
        for (d, row) in counts.rows().into_iter().enumerate() {
            let counts = row.iter().map(|&count| count.into()).enumerate();
            for (pixel, count) in counts.filter(|&(_, count)| count != 0.0) {
                if count == f64::from((count as u32).min(MAX_COUNT)) {
                    let lit = Lit { pixel: pixel as u32, count: count as u32 };
                    memory::push(&mut frames.open, lit)?;
                } else if !is_ignored(mask, pixel) {
                    bail!(
                        Argument,
                        "frame {d}: pixel {pixel} holds {count}, but a count is a whole number from 0 to {MAX_COUNT}, never negative or NaN"
                    );
                }
            }
            frames.close_frame()?;
        }
        Ok(frames)
    }

    /// From parts of a chunk each, of which only the last may be short.
    pub(crate) fn joined(n_pixels: usize, parts: Vec<Self>) -> Result<Self> {
        let n_entries = parts.iter().map(|part| part.n_entries).sum();
        let mut chunks = memory::gather(parts.into_iter().flat_map(|part| part.chunks))?;
        chunks.iter_mut().for_each(|chunk| chunk.truncate(CHUNK));
        let empty = Self::empty(n_pixels)?;
        Ok(if chunks.is_empty() { empty } else { Self { n_entries, chunks, ..empty } })
    }

    /// The number of frames.
    pub fn n_frames(&self) -> usize {
        (self.chunks.len() - 1) * CHUNK + self.chunks[self.chunks.len() - 1].n_frames()
    }

    pub(crate) fn n_pixels(&self) -> usize {
        self.n_pixels
    }

    /// The number of lit pixels, over all frames.
    pub(crate) fn n_entries(&self) -> usize {
        self.n_entries
    }

    #[inline]
    pub(crate) fn frame(&self, index: usize) -> LitPixels<'_> {
        self.chunks[index / CHUNK].frame(index % CHUNK)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = LitPixels<'_>> + Clone {
        (0..self.n_frames()).map(|index| self.frame(index))
    }

    pub(crate) fn chunk_stamps(&self) -> impl ExactSizeIterator<Item = Stamp> {
        self.chunks.iter().map(|chunk| chunk.stamp)
    }

    /// Stands for all the frames, since they only ever change at their end.
    pub(crate) fn stamp(&self) -> Stamp {
        self.chunks[self.chunks.len() - 1].stamp
    }

    /// Adds a frame from `(pixel, count)` pairs in any order. After an error, discard the frames.
    pub(crate) fn push_sparse(&mut self, entries: impl Iterator<Item = (i64, i64)>) -> Result<()> {
        let (d, n) = (self.n_frames(), self.n_pixels);
        for (pixel, count) in entries {
            if !(0..n as i64).contains(&pixel) {
                bail!(Argument, "frame {d}: pixel {pixel} is outside the {n}-pixel detector");
            } else if count < 0 {
                bail!(Argument, "frame {d}: pixel {pixel} has a negative count ({count})");
            } else if count > MAX_COUNT.into() {
                bail!(Argument, "frame {d}: pixel {pixel} has more than {MAX_COUNT} photons");
            } else if count > 0 {
                memory::push(&mut self.open, Lit { pixel: pixel as u32, count: count as u32 })?;
            }
        }
        self.close_frame()
    }

    fn close_frame(&mut self) -> Result<()> {
        let mut open = std::mem::take(&mut self.open);
        if !open.is_sorted_by(|a, b| a.pixel < b.pixel) {
            // The stable sort merges ascending runs, such as the rows of a binned frame.
            // It takes a buffer as large as the frame, and would abort if it could not.
            memory::room_for::<Lit>(open.len())?;
            open.sort_by_key(|lit| lit.pixel);
            open.dedup_by(|later, first| {
                let is_repeat = later.pixel == first.pixel;
                first.count = first.count.saturating_add(u32::from(is_repeat) * later.count);
                is_repeat
            });
            if let Some(Lit { pixel, .. }) = open.iter().find(|lit| lit.count > MAX_COUNT) {
                let d = self.n_frames();
                bail!(Argument, "frame {d}: pixel {pixel} has more than {MAX_COUNT} photons");
            }
        }
        self.push(open.drain(..))?;
        self.open = open;
        Ok(())
    }

    fn push(&mut self, frame: impl ExactSizeIterator<Item = Lit>) -> Result<()> {
        let (number, n_lit) = (self.n_frames() / CHUNK, frame.len());
        if number == self.chunks.len() {
            self.chunks[number - 1].truncate(CHUNK);
            memory::reserve(&mut self.chunks, 1)?;
            self.chunks.push(Chunk::empty());
        }
        self.chunks[number].push(frame).map(|()| self.n_entries += n_lit)
    }

    /// Adds the `wanted` ones of `more` after these frames. An error changes nothing.
    pub(crate) fn append(&mut self, more: Self, wanted: Range<usize>) -> Result<()> {
        let (new, old) = (more.n_pixels, self.n_pixels);
        if new != old {
            bail!(Argument, "the new frames have {new} pixels, but the earlier ones have {old}");
        }
        let last = self.chunks.len() - 1;
        let (n_last, n_entries) = (self.chunks[last].n_frames(), self.n_entries);
        // Each of their chunks is freed as soon as it has been copied.
        let copied = (0..).step_by(CHUNK).zip(more.chunks).try_for_each(|(first, chunk)| {
            let mut places =
                (0..chunk.n_frames()).filter(|place| wanted.contains(&(first + place)));
            places.try_for_each(|place| self.push(chunk.frame(place)))
        });
        copied.inspect_err(|_| {
            self.chunks.truncate(last + 1);
            self.chunks[last].truncate(n_last);
            self.n_entries = n_entries;
        })
    }

    /// Tells these frames from others. Result files store it, so the recipe must never change.
    pub(crate) fn checksum(&self) -> u64 {
        self.checksum_entries(self.checksum_ends(self.checksum_start(), 0))
    }

    pub(crate) fn checksum_start(&self) -> u64 {
        mix(self.n_pixels as u64, 0)
    }

    /// The checksum's first half, for frames that follow others with `earlier` entries.
    pub(crate) fn checksum_ends(&self, sum: u64, earlier: usize) -> u64 {
        let advance = |end: &mut usize, frame: LitPixels| {
            *end += frame.len();
            Some(*end as u64)
        };
        self.iter().scan(earlier, advance).fold(sum, mix)
    }

    pub(crate) fn checksum_entries(&self, sum: u64) -> u64 {
        let word = |lit: Lit| u64::from(lit.pixel) << 32 | u64::from(lit.count);
        let add_up = || Ok(self.iter().flatten().map(word).fold(sum, mix));
        *self.checksum.get((self.stamp(), sum), add_up).expect("adding up cannot fail")
    }
}

/// One step of a checksum.
pub fn mix(sum: u64, word: u64) -> u64 {
    (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
