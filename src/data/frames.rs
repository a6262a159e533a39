//! Photon frames, stored sparse.

use std::ops::Range;

use ndarray::ArrayView2;

use super::detector::MAX_PIXELS;
use super::memory;
use crate::error::{Result, ensure};

/// The most photons that one pixel of one frame may hold.
pub const MAX_COUNT: u32 = i32::MAX as u32;

/// A pixel with at least one photon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Lit {
    pub pixel: u32,
    pub count: u32,
}

/// Checked frames. However they were given, equal counts make equal values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frames {
    n_pixels: usize,
    offsets: Vec<usize>,
    /// Each frame's lit pixels, ascending and without repeats.
    entries: Vec<Lit>,
}

impl Frames {
    pub(crate) fn empty(n_pixels: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_PIXELS).contains(&n_pixels),
            Argument,
            "a frame has 1 to {MAX_PIXELS} pixels, not {n_pixels}"
        );
        Ok(Self { n_pixels, offsets: vec![0], entries: Vec::new() })
    }

    /// Frame `d` owns entries `offsets[d]..offsets[d + 1]`, in any order. A repeated pixel adds up.
    pub fn from_sparse(
        n_pixels: usize,
        offsets: &[i64],
        pixels: &[i32],
        counts: &[i32],
    ) -> Result<Self> {
        let n_entries = pixels.len();
        ensure!(
            counts.len() == n_entries,
            Argument,
            "there are {n_entries} pixels but {} counts",
            counts.len()
        );
        ensure!(offsets.first() == Some(&0), Argument, "offsets must start with 0");
        let n_frames = offsets.len() - 1;
        for (d, pair) in offsets.windows(2).enumerate() {
            ensure!(
                pair[0] <= pair[1],
                Argument,
                "frame {d}: offsets fall from {} to {}",
                pair[0],
                pair[1]
            );
        }
        let last = offsets[n_frames];
        ensure!(
            last == n_entries as i64,
            Argument,
            "offsets end at {last}, but there are {n_entries} entries"
        );
        let mut frames = Self::empty(n_pixels)?;
        frames.reserve(n_frames, n_entries)?;
        for pair in offsets.windows(2) {
            let entries = pair[0] as usize..pair[1] as usize;
            frames.push_sparse(entries.map(|e| (pixels[e].into(), counts[e].into())))?;
        }
        Ok(frames)
    }

    /// From counts indexed `[frame, pixel]`, which must be whole numbers and not negative.
    pub fn from_dense<T: Copy + Into<f64>>(counts: ArrayView2<T>) -> Result<Self> {
        let mut frames = Self::empty(counts.ncols())?;
        for row in counts.rows() {
            frames.push_dense(row.iter().map(|&count| count.into()))?;
        }
        Ok(frames)
    }

    /// The number of frames.
    pub fn n_frames(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn n_pixels(&self) -> usize {
        self.n_pixels
    }

    pub(crate) fn n_entries(&self) -> usize {
        self.entries.len()
    }

    /// The lit pixels of all the frames.
    pub(crate) fn entries(&self) -> &[Lit] {
        &self.entries
    }

    /// Where a frame starts among them.
    pub(crate) fn first_entry(&self, index: usize) -> usize {
        self.offsets[index]
    }

    pub(crate) fn frame(&self, index: usize) -> &[Lit] {
        &self.entries[self.offsets[index]..self.offsets[index + 1]]
    }

    pub(crate) fn reserve(&mut self, frames: usize, entries: usize) -> Result<()> {
        memory::reserve(&mut self.offsets, frames)?;
        memory::reserve(&mut self.entries, entries)
    }

    /// Gives back what was reserved and not used.
    pub(crate) fn release_spare(&mut self) {
        self.entries.shrink_to_fit();
    }

    /// Adds a frame from `(pixel, count)` pairs in any order. After an error, discard the frames.
    pub(crate) fn push_sparse(&mut self, entries: impl Iterator<Item = (i64, i64)>) -> Result<()> {
        let (d, n_pixels) = (self.n_frames(), self.n_pixels);
        for (pixel, count) in entries {
            ensure!(
                (0..n_pixels as i64).contains(&pixel),
                Argument,
                "frame {d}: pixel {pixel} is outside the {n_pixels}-pixel detector"
            );
            ensure!(
                count >= 0,
                Argument,
                "frame {d}: pixel {pixel} has a negative count ({count})"
            );
            ensure!(
                count <= MAX_COUNT.into(),
                Argument,
                "frame {d}: pixel {pixel} has more than {MAX_COUNT} photons"
            );
            if count > 0 {
                memory::reserve(&mut self.entries, 1)?;
                self.entries.push(Lit { pixel: pixel as u32, count: count as u32 });
            }
        }
        self.close_frame()
    }

    /// Adds a frame from the count of every pixel. After an error, discard the frames.
    pub(crate) fn push_dense(&mut self, counts: impl Iterator<Item = f64>) -> Result<()> {
        let d = self.n_frames();
        for (pixel, count) in counts.enumerate().filter(|&(_, count)| count != 0.0) {
            ensure!(
                count.fract() == 0.0 && (0.0..=MAX_COUNT.into()).contains(&count),
                Argument,
                "frame {d}: pixel {pixel} holds {count}, but a count is a whole number from 0 to {MAX_COUNT}, never negative or NaN"
            );
            memory::reserve(&mut self.entries, 1)?;
            self.entries.push(Lit { pixel: pixel as u32, count: count as u32 });
        }
        self.close_frame()
    }

    fn close_frame(&mut self) -> Result<()> {
        let d = self.n_frames();
        let start = self.offsets[d];
        let open = &mut self.entries[start..];
        if !open.is_sorted_by(|a, b| a.pixel < b.pixel) {
            // The stable sort merges ascending runs, and files hold two: single and multiple photons.
            open.sort_by_key(|lit| lit.pixel);
            let mut last = 0;
            for next in 1..open.len() {
                let lit = open[next];
                if lit.pixel == open[last].pixel {
                    open[last].count += lit.count;
                    ensure!(
                        open[last].count <= MAX_COUNT,
                        Argument,
                        "frame {d}: pixel {} has more than {MAX_COUNT} photons",
                        lit.pixel
                    );
                } else {
                    last += 1;
                    open[last] = lit;
                }
            }
            self.entries.truncate(start + last + 1);
        }
        memory::reserve(&mut self.offsets, 1)?;
        self.offsets.push(self.entries.len());
        Ok(())
    }

    /// Adds `more` after these frames. An error changes nothing.
    pub(crate) fn append(&mut self, more: Self) -> Result<()> {
        ensure!(
            more.n_pixels == self.n_pixels,
            Argument,
            "the new frames have {} pixels, but the earlier ones have {}",
            more.n_pixels,
            self.n_pixels
        );
        if self.n_frames() == 0 {
            *self = more;
            return Ok(());
        }
        self.reserve(more.n_frames(), more.n_entries())?;
        let base = self.entries.len();
        self.offsets.extend(more.offsets[1..].iter().map(|offset| base + offset));
        self.entries.extend(more.entries);
        Ok(())
    }

    /// Puts `more` before these frames, without a second copy of them.
    pub(crate) fn prepend(&mut self, more: Self) -> Result<()> {
        self.reserve(more.n_frames(), more.n_entries())?;
        self.offsets.iter_mut().for_each(|offset| *offset += more.n_entries());
        self.offsets.splice(..1, more.offsets);
        self.entries.splice(..0, more.entries);
        Ok(())
    }

    pub(crate) fn keep(&mut self, frames: Range<usize>) {
        let entries = self.offsets[frames.start]..self.offsets[frames.end];
        memory::keep(&mut self.offsets, frames.start..frames.end + 1);
        self.offsets.iter_mut().for_each(|offset| *offset -= entries.start);
        memory::keep(&mut self.entries, entries);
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
        self.offsets[1..].iter().map(|&end| (earlier + end) as u64).fold(sum, mix)
    }

    pub(crate) fn checksum_entries(&self, sum: u64) -> u64 {
        let word = |lit: &Lit| u64::from(lit.pixel) << 32 | u64::from(lit.count);
        self.entries.iter().map(word).fold(sum, mix)
    }
}

/// One step of a checksum.
pub fn mix(sum: u64, word: u64) -> u64 {
    (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
