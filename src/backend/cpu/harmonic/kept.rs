//! Frames' spectra, kept from pass to pass as far as they fit. Under background a frame's weights
//! enter its spectrum, so none can be kept.
//!
//! They stay float32. With 16 bits twice as many would fit, but which frames are kept would then
//! change a run by 2e-4, and that depends on the threads and the ranks.

use num_complex::Complex32;
use rayon::prelude::*;

use super::polar::Polar;
use crate::backend::Scene;
use crate::data::{Stack, memory};
use crate::error::Result;

/// Frames in one task. Even, so that each frame shares its transform with the same other one.
const RUN: usize = 64;

/// It is made whole at once, so that its bits do not depend on which passes came before.
pub struct Kept {
    n_frames: usize,
    log_corrections: Vec<f32>,
    spectra: Stack<Complex32>,
}

impl Kept {
    pub fn new(scene: &Scene, polar: &Polar, bytes: usize) -> Result<Self> {
        let (n_frames, length) = (scene.frames.n_frames(), polar.layout().spectrum_length());
        let n_kept = n_frames.min(bytes / (length * size_of::<Complex32>()));
        let (mut log_corrections, mut spectra) =
            (memory::zeros(n_kept)?, Stack::zeros(n_kept, length)?);
        let runs = log_corrections
            .par_chunks_mut(RUN)
            .zip(spectra.values_mut().par_chunks_mut(RUN * length));
        runs.enumerate().try_for_each(|(run, (logs, spectra))| {
            scene.check_interrupt()?;
            let (mut samples, [mut spare, _]) =
                (polar.transform.samples()?, polar.transform.spectra()?);
            for (pair, (logs, spectra)) in
                logs.chunks_mut(2).zip(spectra.chunks_mut(2 * length)).enumerate()
            {
                let lit = |part: usize| {
                    scene.frames.frame((run * RUN + 2 * pair + part) * n_frames / n_kept)
                };
                let (first, mut second) = spectra.split_at_mut(length);
                logs[0] = polar.spread_orienting::<0>(lit(0), &mut samples);
                match logs.get_mut(1) {
                    Some(log) => *log = polar.spread_orienting::<1>(lit(1), &mut samples),
                    None => second = &mut spare,
                }
                polar.transform.analyse(&mut samples, first, second);
            }
            Ok(())
        })?;
        Ok(Self { n_frames, log_corrections, spectra })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.spectra.values())
    }

    /// If the frame is kept, gives its spectrum and returns its `Σ K ln C`.
    pub fn fetch(&self, frame: usize, spectrum: &mut [Complex32]) -> Option<f32> {
        // Those kept are spread evenly, so that every worker has its share of them.
        let n_kept = self.log_corrections.len();
        let place = (frame * n_kept).div_ceil(self.n_frames);
        (place < n_kept && place * self.n_frames / n_kept == frame).then(|| {
            spectrum.copy_from_slice(&self.spectra[place]);
            self.log_corrections[place]
        })
    }
}
