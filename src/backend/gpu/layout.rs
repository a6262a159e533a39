//! The harmonic engine as real matrix products: the tables that they multiply by, and the jobs that
//! they are cut into. kernels/common.h gives the order of the other matrices' rows.

use std::f64::consts::TAU;
use std::ops::Range;

use super::records::{Job, RingTap};
use crate::backend::polar::{Polar, Rings};
use crate::backend::rules::TILE;
use crate::data::memory;
use crate::error::Result;
use crate::parallel;

/// A fold's parts go with the cosines of even and of odd harmonics, and then with their sines.
const PARTS: usize = 4;

/// The products, in the order of a pass.
#[derive(Clone, Copy)]
pub enum Product {
    Transform,
    Correlate,
    ToStates,
    FromStates,
    Gather,
}

impl Product {
    pub fn kernel(self) -> &'static str {
        ["transform", "correlate", "to_states", "from_states", "gather"][self as usize]
    }
}

pub struct Layout<'a> {
    polar: &'a Polar,
    n_classes: usize,
    pub n_rings: usize,
    pub n_harmonics: usize,
    /// Where each ring's folds start, and then their number.
    fold_starts: Vec<usize>,
    /// Each number of samples that a ring has, with the start of its waves; and then their end.
    wave_starts: Vec<(usize, usize)>,
    pub jobs: Vec<Job>,
    /// Where each product's jobs end.
    job_ends: Vec<usize>,
}

/// Lengths are padded to whole quads, which the kernel reads at once.
fn padded(length: usize) -> usize {
    length.next_multiple_of(4)
}

/// A quarter of a ring, with both ends.
fn n_folds(n_samples: usize) -> usize {
    padded(n_samples / 4 + 1)
}

/// A matrix as a job sees it: its first float, and the floats from one line or one `k` to the next.
type View = (usize, usize);

impl<'a> Layout<'a> {
    /// `strip` shots lie side by side.
    pub fn new(polar: &'a Polar, n_classes: usize, strip: usize) -> Result<Self> {
        let rings = polar.rings();
        let mut layout = Self {
            polar,
            n_classes,
            n_rings: rings.rings.len(),
            n_harmonics: rings.n_harmonics(),
            fold_starts: vec![0],
            wave_starts: Vec::new(),
            jobs: Vec::new(),
            job_ends: Vec::new(),
        };
        let mut n_waves = 0;
        for ring in &rings.rings {
            layout.fold_starts.push(layout.n_folds() + n_folds(ring.n_samples));
            if layout.wave_starts.last().is_none_or(|last| last.0 != ring.n_samples) {
                layout.wave_starts.push((ring.n_samples, n_waves));
                n_waves += PARTS * n_folds(ring.n_samples) * layout.wave_pitch();
            }
        }
        layout.wave_starts.push((usize::MAX, n_waves));
        layout.plan_jobs(rings, strip).map(|()| layout)
    }

    pub fn n_folds(&self) -> usize {
        self.fold_starts[self.fold_starts.len() - 1]
    }

    pub fn n_samples(&self) -> usize {
        PARTS * self.n_folds()
    }

    pub fn spectrum_rows(&self) -> usize {
        2 * self.n_harmonics * self.n_rings
    }

    pub fn harmonic_rows(&self) -> usize {
        2 * self.n_harmonics * self.n_classes
    }

    /// The floats that the last product gives for a piece of the batch.
    pub fn piece_length(&self) -> usize {
        self.harmonic_rows() * 2 * self.n_rings
    }

    fn wave_pitch(&self) -> usize {
        padded(self.n_harmonics.div_ceil(2))
    }

    fn class_pitch(&self) -> usize {
        padded(2 * self.n_classes)
    }

    fn phase_pitch(&self) -> usize {
        padded(self.polar.rotations.n_rotations)
    }

    /// The lengths of [`Self::ring_waves`], [`Self::class_spectra`] and [`Self::phases`].
    pub fn table_lengths(&self) -> [usize; 3] {
        [
            self.wave_starts[self.wave_starts.len() - 1].1,
            self.spectrum_rows() * self.class_pitch(),
            2 * self.n_harmonics * self.phase_pitch(),
        ]
    }

    /// For each harmonic, where its rings are among a spectrum's rows, and among the numbers of the
    /// host's spectra, which leave no gaps.
    pub fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> + use<'a> {
        let (starts, n_rings) = (&self.polar.rings().starts, self.n_rings);
        let run = move |(m, places): (usize, &[usize])| {
            (2 * ((m + 1) * n_rings - (places[1] - places[0])), 2 * places[0]..2 * places[1])
        };
        starts.windows(2).enumerate().map(run)
    }

    pub fn jobs_of(&self, product: Product) -> Range<usize> {
        let index = product as usize;
        index.checked_sub(1).map_or(0, |before| self.job_ends[before])..self.job_ends[index]
    }

    /// Adds the jobs of one product of `n_rows` by `n_columns`. Its left factor's rows lie `row_step`
    /// apart.
    fn add_jobs(
        &mut self,
        [left, right, out]: [View; 3],
        row_step: usize,
        [n_rows, n_columns, depth]: [usize; 3],
    ) -> Result<()> {
        let quads = |floats: usize| (floats / 4) as u32;
        (0..n_rows).step_by(TILE).try_for_each(|row| {
            let job = Job {
                left: quads(left.0 + row * row_step),
                left_step: quads(left.1),
                right: quads(right.0),
                right_step: quads(right.1),
                out: quads(out.0 + row * out.1),
                out_step: quads(out.1),
                n_rows: TILE.min(n_rows - row) as u32,
                n_columns: n_columns as u32,
                depth: depth as u32,
            };
            memory::push(&mut self.jobs, job)
        })
    }

    fn plan_jobs(&mut self, rings: &Rings, strip: usize) -> Result<()> {
        let Self { n_classes, n_rings, n_harmonics, .. } = *self;
        let (wave_pitch, class_pitch, phase_pitch) =
            (self.wave_pitch(), self.class_pitch(), self.phase_pitch());
        for (index, ring) in rings.rings.iter().enumerate() {
            let waves = self.wave_starts.partition_point(|start| start.0 < ring.n_samples);
            let (waves, depth) = (self.wave_starts[waves].1, n_folds(ring.n_samples));
            for part in 0..PARTS {
                let (odd, imaginary) = (part % 2, part / 2);
                let views = [
                    (waves + part * depth * wave_pitch, wave_pitch),
                    (part * self.n_folds() + self.fold_starts[index], self.n_samples()),
                    ((2 * (odd * n_rings + index) + imaginary) * strip, 4 * n_rings * strip),
                ];
                self.add_jobs(views, 1, [(ring.n_harmonics - odd).div_ceil(2), strip, depth])?;
            }
        }
        self.job_ends.push(self.jobs.len());

        let of_harmonic = |m: usize| (2 * m * n_classes * strip, strip);
        for (m, (row, run)) in self.runs().enumerate() {
            let views = [(row * class_pitch, class_pitch), (row * strip, strip), of_harmonic(m)];
            self.add_jobs(views, 1, [2 * n_classes, strip, run.len()])?;
        }
        self.job_ends.push(self.jobs.len());

        let n_rotations = self.polar.rotations.n_rotations;
        for (row_step, shape) in [
            (1, [n_rotations, strip, 2 * n_harmonics]),
            (phase_pitch, [2 * n_harmonics, strip, n_rotations]),
        ] {
            for class in 0..n_classes {
                let of_class = (class * strip, n_classes * strip);
                self.add_jobs([(0, phase_pitch), of_class, of_class], row_step, shape)?;
            }
            self.job_ends.push(self.jobs.len());
        }

        // The kernel sets the depth, which is the shots'.
        for (m, (row, run)) in self.runs().enumerate() {
            for first in (0..run.len()).step_by(strip) {
                let out = 2 * m * n_classes * 2 * n_rings + row % (2 * n_rings) + first;
                let views = [of_harmonic(m), ((row + first) * strip, strip), (out, 2 * n_rings)];
                self.add_jobs(views, strip, [2 * n_classes, strip.min(run.len() - first), 0])?;
            }
        }
        self.job_ends.push(self.jobs.len());
        Ok(())
    }

    /// Each pixel's four samples, by their places in the folds.
    pub fn ring_taps(&self) -> Result<Vec<RingTap>> {
        let rings = &self.polar.rings().rings;
        parallel::tabulate(4 * self.polar.pixels.len(), |at| {
            let (stencil, side, step) = (self.polar.pixels[at / 4].stencil, at / 2 % 2, at % 2);
            let place = stencil.samples[side] as usize;
            let index = self.polar.rings().ring_of(place);
            let n = rings[index].n_samples;
            let (fold, quarter) = match ((place - rings[index].start) / 2 + step) % n {
                sample if sample <= n / 4 => (sample, 0),
                sample if sample <= n / 2 => (n / 2 - sample, 1),
                sample if sample <= n / 4 * 3 => (sample - n / 2, 2),
                sample => (n - sample, 3),
            };
            let sample = (4 * (self.fold_starts[index] + fold) + quarter) as u32;
            RingTap { sample, weight: stencil.weights[side][step] }
        })
    }

    /// For each length of ring, `[part][fold][m / 2]`: `cos m φ` or `sin m φ`.
    pub fn ring_waves(&self) -> Result<Vec<f32>> {
        parallel::tabulate(self.table_lengths()[0], |at| {
            let length = self.wave_starts.partition_point(|start| start.1 <= at) - 1;
            let (n_samples, start) = self.wave_starts[length];
            let (row, column) =
                ((at - start) / self.wave_pitch(), (at - start) % self.wave_pitch());
            let (part, fold) = (row / n_folds(n_samples), row % n_folds(n_samples));
            let angle = TAU * ((2 * column + part % 2) * fold) as f64 / n_samples as f64;
            (if part < 2 { angle.cos() } else { angle.sin() }) as f32
        })
    }

    /// `[m][c][rotation]`: `exp(-i m θ)`.
    pub fn phases(&self) -> Result<Vec<f32>> {
        let rotations = &self.polar.rotations;
        parallel::tabulate(self.table_lengths()[2], |at| {
            let (row, rotation) = (at / self.phase_pitch(), at % self.phase_pitch());
            if rotation >= rotations.n_rotations {
                return 0.0;
            }
            let phase = rotations.phase(rotation, row / 2);
            if row % 2 == 0 { phase.re } else { -phase.im }
        })
    }

    /// `[m][ring][c][c][t]`: the real matrices that multiply by the classes' spectra.
    pub fn class_spectra<'c>(&self, of: impl Fn(usize) -> &'c [f64] + Sync) -> Result<Vec<f32>> {
        let (n_classes, pitch) = (self.n_classes, self.class_pitch());
        let mut table = memory::zeros(self.table_lengths()[1])?;
        let harmonics = table.chunks_mut(2 * self.n_rings * pitch).zip(self.runs());
        parallel::each(harmonics, |(rows, (_, run))| {
            let rings = rows[(2 * self.n_rings - run.len()) * pitch..].chunks_mut(2 * pitch);
            for (rows, place) in rings.zip(run.step_by(2)) {
                for class in 0..n_classes {
                    let [re, im] = [place, place + 1].map(|at| of(class)[at] as f32);
                    (rows[class], rows[n_classes + class]) = (re, im);
                    (rows[pitch + class], rows[pitch + n_classes + class]) = (-im, re);
                }
            }
            Ok(())
        })?;
        Ok(table)
    }
}
