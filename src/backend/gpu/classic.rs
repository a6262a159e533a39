//! The published iteration on the device.

use bytemuck::{cast_slice, cast_slice_mut};

use super::buffers::Name;
use super::device::Device;
use super::kernels::*;
use super::pass::Pass;
use super::records;
use crate::backend::search::MOST_STEPS;
use crate::backend::{ClassicOutcome, Searches, Stage, Sums};
use crate::data::{Stack, memory};
use crate::error::Result;

/// In one launch of the weights' search, whose terms are float64 and come again at every step.
const MOST_TERMS: usize = 1 << 30;

impl<D: Device> Pass<'_, D> {
    pub fn classic(&mut self, searches: Searches) -> Result<ClassicOutcome> {
        let (scene, n_classes) = (self.scene, self.scene.n_classes());
        let mut fits: Vec<records::Fit> = memory::zeros(scene.shots.len())?;
        let mut weights = Stack::zeros(scene.shots.len(), 1 + scene.n_backgrounds())?;
        self.begin_sums(searches.tomograms)?;
        self.sizes.flags =
            u32::from(searches.fluence) | u32::from(searches.background_weights) << 1;
        let outputs = &mut [
            (Name::Fits, cast_slice_mut(&mut fits)),
            (Name::Fitted, cast_slice_mut(weights.values_mut())),
        ];
        self.stream(&[], outputs, |pass| {
            pass.weigh()?;
            pass.enlist()?;
            pass.search_weights()?;
            if searches.tomograms {
                pass.sum_rows(SUM_FLUENCES, pass.sizes.pitch, true)?;
                pass.sum_rows(SUM_PROBABILITIES, pass.sizes.pitch, false)?;
                pass.for_shots(PREPARE_FITTED)?;
            }
            pass.lap(Stage::Accumulate)
        })?;
        if searches.tomograms && !scene.shots.is_empty() {
            self.layout.slabs().try_for_each(|slab| self.search_tomograms(slab, &weights))?;
        }

        let read = |name, n_rows, width| {
            self.runtime
                .read(name, n_rows * width)
                .map(|values| Stack::<f64>::from_values(n_rows, width, values))
        };
        let n_rotations = scene.geometry.n_rotations();
        let frames = read(Name::FrameSums, n_rotations, n_classes)?;
        let sums = Sums {
            counts: read(Name::Gain, n_classes, scene.images.width())?,
            exposure: scene
                .exposure
                .spread(scene.geometry, &read(Name::Amplitudes, n_rotations, n_classes)?)?,
            background_counts: Stack::default(),
            class_frames: (0..n_classes)
                .map(|class| frames.rows().map(|row| row[class]).sum())
                .collect(),
        };
        Ok(ClassicOutcome { fits: self.checked_fits(&fits)?, weights, sums })
    }

    fn search_weights(&mut self) -> Result<()> {
        let n_shots = self.chunk.shots.len();
        let run =
            n_shots.div_ceil((self.chunk.n_lit * self.layout.pitch).div_ceil(MOST_TERMS).max(1));
        for first in (0..n_shots).step_by(run) {
            let sizes = records::Sizes { first: first as u32, ..self.sizes };
            self.runtime.launch(SEARCH_WEIGHTS, run.min(n_shots - first), sizes)?;
            self.lap(Stage::Accumulate)?;
        }
        Ok(())
    }

    fn search_tomograms(&mut self, slab: (u32, u32), weights: &Stack) -> Result<()> {
        self.sum_all_shots(SUM_COUNTS, slab, weights)?;
        self.for_table(START_TOMOGRAMS)?;
        // Without background the start is the answer.
        for _ in 0..if self.scene.n_backgrounds() > 0 { MOST_STEPS } else { 0 } {
            self.sum_all_shots(SUM_SLOPES, slab, weights)?;
            self.runtime.clear(Name::Unfinished)?;
            self.for_table(STEP_TOMOGRAMS)?;
            self.settle()?;
            if self.runtime.read::<u32>(Name::Unfinished, 1)? == [0] {
                break;
            }
        }
        self.for_table(WEIGH_TOMOGRAMS)?;
        self.compress()?;
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        let laps = std::mem::take(&mut self.laps);
        self.await_laps(laps)
    }

    /// A lone chunk is still on the device. If there are more, their probabilities are found again.
    fn sum_all_shots(&mut self, kernel: Kernel, slab: (u32, u32), weights: &Stack) -> Result<()> {
        let sum = |pass: &mut Self| {
            (pass.sizes.first, pass.sizes.width) = slab;
            pass.sum_shots(kernel, pass.chunk.shots.start > 0)
        };
        if self.layout.chunks.len() == 1 {
            return sum(self);
        }
        self.stream(&[(Name::Fitted, cast_slice(weights.values()))], &mut [], |pass| {
            pass.weigh()?;
            pass.enlist()?;
            pass.prepare(PREPARE_FITTED)?;
            sum(pass)
        })
    }
}
