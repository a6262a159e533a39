//! The host's operations on a batch: what goes up, which stages run, and what comes back.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::device::Device;
use super::pipeline::Pipeline;
use super::slots::*;
use crate::backend::monitor::Stage;
use crate::backend::{Batch, Fit, Member, Scored, Scorer, Sums, Tomograms, Trial};
use crate::data::{Pose, Stack, memory};
use crate::error::{Result, ensure};
use crate::parallel;

impl<D: Device> Pipeline<'_, D> {
    /// Turns the scores into posteriors.
    fn weigh(&mut self) -> Result<Scored> {
        let (space, n_shots) = (self.model.space, self.n_shots());
        self.for_shots(Stage::Normalise, "normalise", 0.0)?;
        let packed = self.fetch(FITS, 1, n_shots)?;
        // A faulty device must not make the host index out of bounds.
        let is_sound = packed[0].iter().all(|fit| fit.state < self.sizes.n_states);
        ensure!(is_sound, Device, "it returned a state that does not exist");
        let fits = memory::collect(packed[0].iter().map(|fit| Fit {
            pose: space.pose(fit.state as usize),
            probability: fit.probability,
            log_likelihood: fit.log_likelihood,
            mutual_information: fit.mutual_information,
        }))?;
        Ok(Scored { fits, occupancy: self.fetch(OCCUPANCIES, n_shots, space.n_classes)? })
    }

    /// Has the direct engine score the shots whose shortlists were too long. Such a model has no sums,
    /// so the rest of the batch is no longer needed.
    fn score_left_overs(&mut self, scored: &mut Scored) -> Result<()> {
        let marks = self.fetch(LEFT_OVER, 1, self.n_shots())?;
        let places = memory::gather((0..self.n_shots()).filter(|&shot| marks[0][shot] != 0))?;
        if places.is_empty() {
            return Ok(());
        }
        self.feed.narrow(self.runtime, &places)?;
        self.score_directly()?;
        let exact = self.weigh()?;
        for ((&place, fit), shares) in places.iter().zip(exact.fits).zip(exact.occupancy.rows()) {
            scored.fits[place] = fit;
            scored.occupancy[place].copy_from_slice(shares);
        }
        Ok(())
    }
}

impl<'a, D: Device> Scorer<'a> for Pipeline<'a, D> {
    fn load(&mut self, shots: Batch<'a>) -> Result<usize> {
        self.operate(Stage::Transform, |gpu| {
            if gpu.feed.frames != Some(shots.frames.stamp()) {
                gpu.compress()?;
                gpu.take_frames(shots.frames)?;
            }
            match &Arc::clone(&gpu.scheme).harmonic {
                Some(harmonic) => gpu.take_batch_of_a_level(harmonic, shots)?,
                None => gpu.take_batch(shots)?,
            }
            Ok(gpu.n_shots())
        })
    }

    fn posteriors(&mut self) -> Result<Scored> {
        self.operate(Stage::Normalise, |gpu| {
            let scheme = Arc::clone(&gpu.scheme);
            let Some(harmonic) = &scheme.harmonic else {
                return gpu.score_directly().and_then(|()| gpu.weigh());
            };
            gpu.score_by_spectra(harmonic)?;
            let mut scored = gpu.weigh()?;
            if scheme.has_tables {
                gpu.score_left_overs(&mut scored)?;
            }
            Ok(scored)
        })
    }

    fn assign(&mut self, poses: &[Pose]) -> Result<()> {
        let space = self.model.space;
        let states = poses[..self.n_shots()].iter().map(|&pose| space.state_of(pose) as u32);
        self.operate(Stage::Transform, |gpu| {
            gpu.runtime.write(GIVEN_STATES, &memory::collect(states)?)?;
            gpu.prepare()?;
            gpu.for_shots(Stage::Normalise, "place", 0.0)
        })
    }

    fn accumulate(&mut self) -> Result<Stack> {
        self.operate(Stage::Accumulate, |gpu| {
            if let Some(harmonic) = &Arc::clone(&gpu.scheme).harmonic {
                return gpu.share_out_by_spectra(harmonic);
            }
            gpu.share_out_directly()?;
            gpu.fetch(BACKGROUND_PHOTONS, gpu.n_shots(), gpu.model.n_backgrounds())
        })
    }

    fn take_sums(&mut self) -> Result<Sums> {
        let (model, space, geometry) = (self.model, self.model.space, self.model.geometry);
        let has_sums = std::mem::take(&mut self.has_sums);
        self.operate(Stage::Compress, |gpu| {
            let scheme = Arc::clone(&gpu.scheme);
            match &scheme.harmonic {
                Some(harmonic) => gpu.empty_layer(harmonic)?,
                None => gpu.compress()?,
            }
            let mut sums = std::mem::take(&mut gpu.summed);
            if has_sums && model.purpose.class_sums {
                let signal = gpu.fetch(SIGNAL, space.n_rotations, space.n_classes)?;
                // The harmonic engine seldom lists a shot, and the host has much to do for one.
                if scheme.harmonic.is_none() || signal.values().iter().any(|&sum| sum != 0.0) {
                    sums.gain = gpu.fetch(GAIN, space.n_classes, geometry.grid.n_voxels())?;
                    sums.signal = signal;
                }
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
            gpu.score_directly()?;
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
