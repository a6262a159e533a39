//! The rule that turns stored values into photon counts.

use std::ops::{Range, RangeInclusive};

use crate::data::frames::{Lit, MAX_COUNT};
use crate::data::memory;
use crate::error::{Result, bail, ensure};
use crate::io::warnings::Warnings;

/// Takes a frame's lit pixels, which come in any order and may repeat.
pub type Visit<'a> = dyn FnMut(&[Lit]) -> Result<()> + 'a;

/// What is left to read of a photon file, once its header has been.
pub type Stream = Box<dyn Fn(&mut Sink) -> Result<()>>;

/// Where the frames of a file go.
pub struct Sink<'a> {
    /// The frames to read: all of them, or those marked.
    pub picks: Option<&'a [bool]>,
    pub counter: &'a mut Counter,
    pub visit: &'a mut Visit<'a>,
}

impl Sink<'_> {
    /// Has `add` gather each picked frame of the range, and hands it over.
    pub fn pour(
        &mut self,
        frames: Range<usize>,
        mut add: impl FnMut(&mut Counter, usize) -> Result<()>,
    ) -> Result<()> {
        for frame in frames.filter(|&frame| self.picks.is_none_or(|picks| picks[frame])) {
            self.counter.lit.clear();
            add(self.counter, frame)?;
            self.counter.n_frames += 1;
            (self.visit)(&self.counter.lit)?;
        }
        Ok(())
    }
}

/// Gathers a frame's lit pixels, and keeps a tally of the values that are no counts.
#[derive(Default)]
pub struct Counter {
    photon_value: Option<f64>,
    /// Masked pixels may hold anything, so they are dropped unseen.
    wanted: Vec<bool>,
    /// Whether a value that is too large or not whole is dark, and no error.
    is_lenient: bool,
    /// Those of the file that is being read.
    pub(super) bad_values: Vec<RangeInclusive<f64>>,
    /// Read as a count, but tallied.
    pub(super) suspect_value: Option<f64>,
    /// Whether the file that is being read has parts that were never written.
    pub(super) has_unwritten: bool,
    /// The files that had.
    pub(super) unwritten: Warnings,
    /// For each pixel, the frames in which it was NaN, infinite, negative or a bad value.
    faults: Vec<u32>,
    n_not_finite: u64,
    n_negative: u64,
    n_flagged: u64,
    n_suspect: u64,
    n_photons: u64,
    n_frames: u64,
    lit: Vec<Lit>,
}

impl Counter {
    pub fn new(wanted: Vec<bool>, photon_value: Option<f64>) -> Result<Self> {
        let faults = memory::zeros(wanted.len())?;
        Ok(Self { photon_value, wanted, faults, ..Self::default() })
    }

    pub fn of_every_pixel(n_pixels: usize, photon_value: Option<f64>) -> Result<Self> {
        Self::new(memory::filled(n_pixels, true)?, photon_value)
    }

    /// For frames that a run has accepted, whose odd values all lay on masked pixels.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    pub(super) fn scales(&self) -> bool {
        self.photon_value.is_some()
    }

    pub(super) fn n_pixels(&self) -> usize {
        self.wanted.len()
    }

    #[inline]
    fn push(&mut self, pixel: usize, count: u32) -> Result<()> {
        self.n_photons += u64::from(count);
        memory::push(&mut self.lit, Lit { pixel: pixel as u32, count })
    }

    /// Adds a frame in Dragonfly's form: pixels with one photon, and others with their counts.
    pub(super) fn add_sparse(
        &mut self,
        frame: usize,
        [ones, multi, counts]: [&[i32]; 3],
    ) -> Result<()> {
        ensure!(
            multi.len() == counts.len(),
            File,
            "frame {frame}: place_multi has {} values, but count_multi has {}",
            multi.len(),
            counts.len()
        );
        // Both lists usually ascend, and to weave them here saves sorting the frame.
        let mut ones = ones.iter().peekable();
        for (&pixel, &count) in multi.iter().zip(counts) {
            while let Some(&one) = ones.next_if(|&&one| one < pixel) {
                self.add_count(frame, one, 1)?;
            }
            self.add_count(frame, pixel, count)?;
        }
        for &one in ones {
            self.add_count(frame, one, 1)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_count(&mut self, frame: usize, pixel: i32, count: i32) -> Result<()> {
        let n_pixels = self.n_pixels();
        let Some(pixel) = usize::try_from(pixel).ok().filter(|&pixel| pixel < n_pixels) else {
            bail!(File, "frame {frame}: pixel {pixel} is outside the {n_pixels}-pixel detector");
        };
        ensure!(count >= 0, File, "frame {frame}: pixel {pixel} has a negative count ({count})");
        match count > 0 && self.wanted[pixel] && !self.flags(pixel, count.into()) {
            true => self.push(pixel, count as u32),
            false => Ok(()),
        }
    }

    /// Whether a value is one of the bad ones, which this then tallies.
    #[inline]
    fn flags(&mut self, pixel: usize, value: f64) -> bool {
        let is_bad = self.bad_values.iter().any(|range| range.contains(&value));
        if is_bad {
            self.n_flagged += 1;
            self.faults[pixel] = self.faults[pixel].saturating_add(1);
        }
        is_bad
    }

    /// Adds one stored value.
    #[inline]
    pub(super) fn add_value(&mut self, frame: usize, pixel: usize, value: f64) -> Result<()> {
        if !self.wanted[pixel] || self.flags(pixel, value) {
            return Ok(());
        }
        self.n_suspect += u64::from(self.suspect_value == Some(value));
        let count = self.photon_value.map_or(value, |photon| (value / photon).round());
        if !count.is_finite() || count < 0.0 {
            *if count.is_finite() { &mut self.n_negative } else { &mut self.n_not_finite } += 1;
            self.faults[pixel] = self.faults[pixel].saturating_add(1);
            return Ok(());
        }
        let whole = count as u32;
        if self.is_lenient && (whole > MAX_COUNT || f64::from(whole) != count) {
            return Ok(());
        }
        ensure!(
            count <= MAX_COUNT.into(),
            File,
            "frame {frame}: pixel {pixel} holds {value}, over the limit of {MAX_COUNT} photons; \
             if that marks a bad pixel, give a --mask or --bad-values"
        );
        ensure!(
            f64::from(whole) == count,
            File,
            "frame {frame}: pixel {pixel} holds {value}, which is no whole number of photons; \
             give the value of one photon with --photon-value"
        );
        if whole > 0 { self.push(pixel, whole) } else { Ok(()) }
    }

    /// Has `sum` add the tallies of the counters that saw the other frames.
    pub fn add_up(&mut self, sum: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        let mut tallies = memory::collect(self.faults.iter().map(|&faults| f64::from(faults)))?;
        let totals = [
            &mut self.n_not_finite,
            &mut self.n_negative,
            &mut self.n_flagged,
            &mut self.n_suspect,
            &mut self.n_photons,
            &mut self.n_frames,
        ];
        memory::reserve(&mut tallies, totals.len())?;
        tallies.extend(totals.iter().map(|total| **total as f64));
        sum(&mut tallies)?;
        let (faults, rest) = tallies.split_at(self.faults.len());
        self.faults.iter_mut().zip(faults).for_each(|(own, &all)| *own = all as u32);
        totals.into_iter().zip(rest).for_each(|(own, &all)| *own = all as u64);
        Ok(())
    }

    pub fn photons_a_frame(&self) -> Option<f64> {
        (self.n_frames > 0).then(|| self.n_photons as f64 / self.n_frames as f64)
    }

    /// The pixels that held no count in any frame, such as the gaps between modules.
    pub fn dead_pixels(&self) -> impl Iterator<Item = usize> + '_ {
        let always = self.n_frames.max(1);
        (0..self.faults.len()).filter(move |&pixel| u64::from(self.faults[pixel]) >= always)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let n_suspect = self.n_suspect;
        self.unwritten.lines().into_iter().chain(self.faults_warning()).chain((n_suspect > 0).then(|| {
            format!(
                "{n_suspect} values are the greatest that their type holds, and were read as counts; \
                 give that value as --bad-values if it marks gaps, or else --bad-values none"
            )
        }))
    }

    fn faults_warning(&self) -> Option<String> {
        (self.n_not_finite + self.n_negative + self.n_flagged > 0).then(|| {
            let n_dead = self.dead_pixels().count();
            let n_passing = self.faults.iter().filter(|&&faults| faults > 0).count() - n_dead;
            let Self { n_not_finite, n_negative, n_flagged, .. } = *self;
            let kinds = [
                (n_not_finite + n_negative > 0).then(|| format!("{n_not_finite} NaN or infinite and {n_negative} negative values")),
                (n_flagged > 0).then(|| format!("{n_flagged} values that mark gaps or saturation (see --bad-values)")),
            ];
            let mut message = format!(
                "{} were read as 0 photons; {n_dead} pixels had such a value in every frame and are masked",
                kinds.into_iter().flatten().collect::<Vec<_>>().join(", and ")
            );
            if n_passing > 0 {
                message += &format!(
                    "; {n_passing} had one in some frames only, and since there are no per-frame \
                     masks they count as dark there, which biases classes and fluence low"
                );
            }
            message
        })
    }
}
