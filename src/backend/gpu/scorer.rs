//! The host's operations on a batch: what goes up, which stages run, and what comes back.

use bytemuck::{cast_slice, cast_slice_mut};

use super::buffers::Slot;
use super::device::Device;
use super::pipeline::Pipeline;
use super::slots::*;
use crate::backend::monitor::Stage;
use crate::backend::{Batch, Fit, Member, Scored, Scorer, Sums, Tomograms, Trial};
use crate::data::record::Record;
use crate::data::{Pose, Stack, memory};
use crate::error::{Result, ensure};
use crate::parallel;

impl<D: Device> Pipeline<'_, D> {
    /// Waits for the kernels, and gives the first rows of a buffer.
    fn fetch<T: Record + Send + Sync>(
        &mut self,
        slot: Slot<T>,
        n_rows: usize,
        width: usize,
    ) -> Result<Stack<T>> {
        self.settle()?;
        let mut rows = Stack::zeros(n_rows, width)?;
        self.runtime.read(slot, rows.values_mut()).map(|()| rows)
    }
}

impl<'a, D: Device> Scorer<'a> for Pipeline<'a, D> {
    fn load(&mut self, shots: Batch<'a>) -> Result<usize> {
        self.operate(Stage::Transform, |gpu| gpu.take_batch(shots).map(|()| gpu.n_shots()))
    }

    fn posteriors(&mut self) -> Result<Scored> {
        let (space, n_shots) = (self.model.space, self.n_shots());
        self.operate(Stage::Normalise, |gpu| {
            gpu.score()?;
            gpu.for_shots(Stage::Normalise, "normalise")?;
            let packed = gpu.fetch(FITS, 1, n_shots)?;
            // A faulty device must not make the host index out of bounds.
            let is_sound = packed[0].iter().all(|fit| fit.state < gpu.sizes.n_states);
            ensure!(is_sound, Device, "it returned a state that does not exist");
            let fits = memory::collect(packed[0].iter().map(|fit| Fit {
                pose: space.pose(fit.state as usize),
                probability: fit.probability,
                log_likelihood: fit.log_likelihood,
                mutual_information: fit.mutual_information,
            }))?;
            Ok(Scored { fits, occupancy: gpu.fetch(OCCUPANCIES, n_shots, space.n_classes)? })
        })
    }

    fn assign(&mut self, poses: &[Pose]) -> Result<()> {
        let space = self.model.space;
        let states = poses[..self.n_shots()].iter().map(|&pose| space.state_of(pose) as u32);
        self.operate(Stage::Transform, |gpu| {
            gpu.runtime.write(GIVEN_STATES, &memory::collect(states)?)?;
            gpu.for_shots(Stage::Transform, "prepare")?;
            gpu.for_shots(Stage::Normalise, "place")
        })
    }

    fn accumulate(&mut self) -> Result<Stack> {
        self.operate(Stage::Accumulate, |gpu| {
            gpu.share_out()?;
            gpu.fetch(BACKGROUND_PHOTONS, gpu.n_shots(), gpu.model.n_backgrounds())
        })
    }

    fn take_sums(&mut self) -> Result<Sums> {
        let (model, space, geometry) = (self.model, self.model.space, self.model.geometry);
        let has_sums = std::mem::take(&mut self.has_sums);
        self.operate(Stage::Compress, |gpu| {
            let mut sums = Sums::default();
            if has_sums && model.purpose.class_sums {
                sums.gain = gpu.fetch(GAIN, space.n_classes, geometry.grid.n_voxels())?;
                sums.signal = gpu.fetch(SIGNAL, space.n_rotations, space.n_classes)?;
            }
            if has_sums && model.purpose.background_sums {
                sums.background_gain =
                    gpu.fetch(BACKGROUND_GAIN, model.n_backgrounds(), geometry.n_pixels())?;
            }
            Ok(sums)
        })
    }

    fn log_likelihoods(&mut self) -> Result<Stack> {
        let (n_shots, n_states) = (self.n_shots(), self.model.space.n_states());
        self.operate(Stage::Score, |gpu| {
            gpu.score()?;
            let scores = gpu.fetch(POSTERIORS, n_shots, gpu.sizes.pitch as usize)?;
            let offsets = gpu.fetch(OFFSETS, n_shots, 1)?;
            let log_likelihoods = parallel::tabulate(n_shots * n_states, |at| {
                offsets[at / n_states][0] + f64::from(scores[at / n_states][at % n_states])
            })?;
            Ok(Stack::from_values(n_shots, n_states, log_likelihoods))
        })
    }

    fn members(&mut self) -> Result<Vec<Member>> {
        self.operate(Stage::Normalise, |gpu| {
            let posteriors = gpu.fetch(POSTERIORS, gpu.n_shots(), gpu.sizes.pitch as usize)?;
            let mut members = Vec::new();
            for (shot, row) in (0..).zip(posteriors.rows()) {
                memory::reserve(&mut members, row.len())?;
                let member = |(state, &probability)| Member { shot, state, probability };
                let all = (0..gpu.sizes.n_states).zip(row).map(member);
                members.extend(all.filter(|member| member.probability > 0.0));
            }
            Ok(members)
        })
    }

    fn weight_slopes(&mut self, trial: Trial, which: usize) -> Result<Vec<[f64; 2]>> {
        let (Trial { members, weights }, n_shots) = (trial, self.n_shots());
        self.sizes.searched_weight = which as u32;
        self.operate(Stage::Accumulate, |gpu| {
            gpu.runtime.write(TRIAL_WEIGHTS, &weights.values()[..n_shots * weights.width()])?;
            gpu.runtime.clear(WEIGHT_SLOPES, n_shots)?;
            gpu.sum_members("sum_weight_slopes", n_shots, members)?;
            let mut slopes: Vec<[f64; 2]> = memory::zeros(n_shots)?;
            gpu.runtime.read(WEIGHT_SLOPES, cast_slice_mut(&mut slopes)).map(|()| slopes)
        })
    }

    fn tomogram_slopes(&mut self, trial: Trial, tomograms: Tomograms) -> Result<()> {
        let (Trial { members, weights }, Tomograms { first, values, slopes }) = (trial, tomograms);
        let (n_shots, at_once) = (self.n_shots(), self.feed.capacity.tomograms);
        let n_pixels = values.width();
        let runs = values.values().chunks(at_once * n_pixels);
        let runs = runs.zip(slopes.values_mut().chunks_mut(at_once * n_pixels));
        let before = |state: usize| members.partition_point(|x| (x.state as usize) < state);
        self.operate(Stage::Accumulate, |gpu| {
            gpu.runtime.write(TRIAL_WEIGHTS, &weights.values()[..n_shots * weights.width()])?;
            for (first, (tomograms, slopes)) in (first..).step_by(at_once).zip(runs) {
                let n_states = tomograms.len() / n_pixels;
                let members = &members[before(first)..before(first + n_states)];
                if !members.is_empty() {
                    gpu.sizes.first = first as u32;
                    gpu.runtime.write(TOMOGRAMS, tomograms)?;
                    gpu.runtime.write(TOMOGRAM_SLOPES, cast_slice(slopes))?;
                    gpu.sum_members("sum_tomogram_slopes", n_states, members)?;
                    gpu.runtime.read(TOMOGRAM_SLOPES, cast_slice_mut(slopes))?;
                }
            }
            Ok(())
        })
    }
}
