//! A run of frames in about two bytes for each lit pixel.
//!
//! A lit pixel is one word: twelve bits for the step from the pixel before, and four for the count.
//! If those four are all set, the next word is the count or, if that is 0, the two after it are. A
//! word with no count is a *leap*: its step is in units of 4,096, and the pixel's own word follows.

use super::cache::Stamp;
use super::memory;
use super::record::records;
use crate::error::Result;

const COUNT_BITS: u32 = 4;
const LONG_COUNT: u32 = (1 << COUNT_BITS) - 1;
const LEAP: u32 = 1 << (u16::BITS - COUNT_BITS);

records! {
    /// A pixel with at least one photon.
    Lit { pixel: u32, count: u32 }
}

/// One frame's lit pixels, ascending and without repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct LitPixels<'a> {
    words: &'a [u16],
    left: usize,
    pixel: u32,
}

impl Iterator for LitPixels<'_> {
    type Item = Lit;

    #[inline(always)]
    fn next(&mut self) -> Option<Lit> {
        let mut take = || self.words.split_off_first().map(|&word| u32::from(word));
        let mut word = take()?;
        while word & LONG_COUNT == 0 {
            self.pixel += (word >> COUNT_BITS) * LEAP;
            word = take()?;
        }
        let count = match word & LONG_COUNT {
            LONG_COUNT => {
                take().filter(|&count| count > 0).or_else(|| Some(take()? | take()? << 16))?
            }
            count => count,
        };
        self.pixel += word >> COUNT_BITS;
        self.left -= 1;
        Some(Lit { pixel: self.pixel, count })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for LitPixels<'_> {}

impl LitPixels<'_> {
    /// Asks for these pixels' entries in a table that is too large for the cache, so that a walk
    /// over them does not wait for one after another. A bright frame needs no help.
    #[inline(always)]
    pub fn prefetch<T>(&self, _table: &[T]) {
        #[cfg(target_arch = "x86_64")]
        if size_of_val(_table) > 4 << 20 && self.left < _table.len() / 16 {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            for lit in self.clone() {
                let entry = _table.as_ptr().wrapping_add(lit.pixel as usize);
                // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 CPU has it.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(entry.cast()) };
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Chunk {
    /// Changes with the frames, so that a cache can tell whether it still holds.
    pub stamp: Stamp,
    /// For each frame, where its words start and end, and its number of lit pixels.
    frames: Vec<[usize; 3]>,
    words: Vec<u16>,
}

impl Chunk {
    pub fn empty() -> Self {
        Self { stamp: Stamp::new(), frames: Vec::new(), words: Vec::new() }
    }

    pub fn n_frames(&self) -> usize {
        self.frames.len()
    }

    #[inline]
    pub fn frame(&self, index: usize) -> LitPixels<'_> {
        let [start, end, left] = self.frames[index];
        LitPixels { words: &self.words[start..end], left, pixel: 0 }
    }

    /// Adds a frame of ascending pixels. After an error, call [`Self::truncate`].
    pub fn push(&mut self, frame: impl ExactSizeIterator<Item = Lit>) -> Result<()> {
        let (start, n_lit, mut last) = (self.words.len(), frame.len(), 0);
        memory::reserve(&mut self.frames, 1)?;
        memory::reserve(&mut self.words, n_lit)?;
        for (done, Lit { pixel, count }) in frame.enumerate() {
            let mut step = pixel - std::mem::replace(&mut last, pixel);
            let word = |step: u32, count: u32| (step << COUNT_BITS | count) as u16;
            while step >= LEAP {
                let leaps = (step / LEAP).min(LEAP - 1);
                memory::reserve(&mut self.words, n_lit - done + 1)?;
                self.words.push(word(leaps, 0));
                step -= leaps * LEAP;
            }
            self.words.push(word(step, count.min(LONG_COUNT)));
            if count >= LONG_COUNT {
                memory::reserve(&mut self.words, n_lit - done + 2)?;
                match u16::try_from(count) {
                    Ok(count) => self.words.push(count),
                    Err(_) => self.words.extend([0, count as u16, (count >> 16) as u16]),
                }
            }
        }
        self.frames.push([start, self.words.len(), n_lit]);
        self.stamp = Stamp::new();
        Ok(())
    }

    /// Keeps the first frames, and gives back all the room that they do not need.
    pub fn truncate(&mut self, n_frames: usize) {
        if n_frames < self.n_frames() {
            self.stamp = Stamp::new();
        }
        self.frames.truncate(n_frames);
        memory::keep(&mut self.words, 0..self.frames.last().map_or(0, |[_, end, _]| *end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_and_counts_either_side_of_each_limit_come_back() {
        let (mut chunk, mut pixel, mut frame) = (Chunk::empty(), 0, Vec::new());
        for step in [1, 4095, 4096, 4097, 1 << 20, (1 << 24) - 1, 1 << 24, 1 << 26] {
            for count in [1, 14, 15, 16, 65535, 65536, i32::MAX as u32] {
                frame.push(Lit { pixel, count });
                pixel += step;
            }
        }
        for lit in [&frame[..], &[], &frame[9..]] {
            chunk.push(lit.iter().copied()).unwrap();
            let found = chunk.frame(chunk.n_frames() - 1);
            assert_eq!((found.len(), &found.collect::<Vec<_>>()[..]), (lit.len(), lit));
        }
    }

    #[test]
    fn a_pixel_far_from_the_last_takes_two_words() {
        let mut chunk = Chunk::empty();
        chunk.push((1..101).map(|nth| Lit { pixel: 10_000 * nth, count: 1 })).unwrap();
        assert_eq!(chunk.words.len(), 200);
    }
}
