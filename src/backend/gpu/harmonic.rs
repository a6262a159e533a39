//! The [harmonic engine](crate::backend::polar)'s stages: the kernels that each queues.

use super::device::Device;
use super::kernels::{COLUMN_RUN, PIECE, SIDE};
use super::layout::Product;
use super::pipeline::Pipeline;
use super::scheme::Harmonic;
use super::slots::*;
use super::speed::{FLOAT64_SAMPLED, MULTIPLY_ADD, SAMPLED, STATE};
use super::upload;
use crate::backend::completion::Completion;
use crate::backend::monitor::Stage;
use crate::backend::rules::{BRIGHT, DELEGATES, TILE};
use crate::backend::{Accuracy, Batch};
use crate::data::{Stack, stack};
use crate::error::Result;
use crate::parallel;

impl<'a, D: Device> Pipeline<'a, D> {
    /// Puts the classes on the device as shots of this level see them.
    fn enter_level(&mut self, harmonic: &Harmonic<'a>, level: u8) -> Result<Completion<'a>> {
        let index = harmonic.spectra.layer_of(level);
        if let Some((_, completion)) = self.layer.filter(|layer| layer.0 == index) {
            return Ok(completion);
        }
        let completion = Completion::new(self.model, harmonic.spectra, index);
        // The last batch's kernels are still at work.
        let tables = upload::LayerTables::of(self.model, harmonic, index, &completion)?;
        self.clock.lap(Stage::Expand);
        self.empty_layer(harmonic)?;
        self.settle()?;
        tables.write(self.runtime)?;
        self.layer = Some((index, completion));
        self.clock.lap(Stage::Expand);
        Ok(completion)
    }

    fn multiply(&mut self, stage: Stage, harmonic: &Harmonic, product: Product) -> Result<()> {
        let (jobs, strip) = (harmonic.layout.jobs_of(product), self.runtime.tiling.strip());
        (self.sizes.first_job, self.sizes.n_jobs) = (jobs.start as u32, jobs.len() as u32);
        let (n_parts, depth) = match product {
            Product::Gather => (self.n_shots().div_ceil(PIECE), jobs.len() * PIECE),
            _ => {
                let depths =
                    harmonic.layout.jobs[jobs.clone()].iter().map(|job| job.depth as usize);
                (self.n_shots().div_ceil(strip), depths.sum())
            }
        };
        let work = MULTIPLY_ADD * (n_parts * depth * TILE * strip) as f64;
        self.queue(stage, product.kernel(), n_parts * jobs.len(), work)
    }

    /// Turns the posteriors of so many shots round.
    fn for_patches(&mut self, stage: Stage, kernel: &'static str, n_shots: usize) -> Result<()> {
        let n_groups = n_shots.div_ceil(SIDE) * self.sizes.pitch as usize / TILE;
        self.queue(stage, kernel, n_groups, STATE * self.n_posteriors())
    }

    /// The shots' spectra: over the pixels that orient or, when `merging`, over all in use.
    fn analyse(&mut self, harmonic: &Harmonic, merging: bool) -> Result<()> {
        let (stage, tiling, layout) = (Stage::Transform, self.runtime.tiling, &harmonic.layout);
        self.sizes.merges = merging.into();
        let n_bands = layout.n_folds().div_ceil(tiling.band());
        let samples = (self.n_shots() * layout.n_samples()) as f64;
        let work = SAMPLED * self.n_lit() * n_bands as f64 + STATE * samples;
        self.queue(stage, "spread", self.n_shots() * n_bands, work)?;
        self.multiply(stage, harmonic, Product::Transform)?;
        if self.model.n_backgrounds() > 0 {
            let n_values = self.n_shots().next_multiple_of(tiling.strip()) * layout.spectrum_rows();
            self.for_items(stage, "mend", n_values / 4, 4.0 * STATE)?;
        }
        Ok(())
    }

    /// Leaves `logR` as the scores plus the offsets. Where it should be exact and is not, the shot is
    /// marked as left over.
    pub fn score_by_spectra(&mut self, harmonic: &Harmonic) -> Result<()> {
        let stage = Stage::Score;
        self.for_shots(Stage::Transform, "survey", SAMPLED)?;
        self.analyse(harmonic, false)?;
        self.multiply(stage, harmonic, Product::Correlate)?;
        self.multiply(stage, harmonic, Product::ToStates)?;
        self.for_patches(stage, "complete", self.n_shots())?;

        let is_bright = self.feed.headers.iter().any(|shot| shot.photons > BRIGHT);
        let price =
            if is_bright && harmonic.listing.is_exact() { FLOAT64_SAMPLED } else { SAMPLED };
        if self.sizes.most_leaders > 0 {
            self.for_shots(stage, "shortlist", price * f64::from(self.sizes.most_leaders))?;
        }
        if self.model.purpose.accuracy == Accuracy::Anchored {
            self.for_shots(stage, "anchor", price * f64::from(self.sizes.n_classes))?;
        }
        Ok(())
    }

    /// Shares the batch's photons out by its posteriors, and gives those of the backgrounds. It does
    /// not wait for the classes' sums, so the host can make the next batch ready meanwhile.
    pub fn share_out_by_spectra(&mut self, harmonic: &Harmonic) -> Result<Stack> {
        let (model, stage, n_shots) = (self.model, Stage::Accumulate, self.n_shots());
        let mut photons = Stack::zeros(n_shots, model.n_backgrounds())?;
        if harmonic.shares_by_list {
            self.open_sums()?;
            self.share_by_lists(harmonic)?;
        } else {
            self.runtime.clear(ROUTES, n_shots)?;
        }
        if harmonic.listing.credits_backgrounds() {
            photons = self.fetch(BACKGROUND_PHOTONS, n_shots, model.n_backgrounds())?;
        }
        if !model.purpose.class_sums {
            return Ok(photons);
        }

        let (layout, pitch) = (&harmonic.layout, self.sizes.pitch as usize);
        let n_sums = model.space.n_classes * layout.spectrum_rows();
        self.open_sums()?;
        if !std::mem::replace(&mut self.layer_has_sums, true) {
            self.runtime.clear(SPECTRAL_SUMS, n_sums)?;
            self.runtime.clear(SPECTRAL_SIGNAL, pitch)?;
        }
        // The pixels that were left out of the scores are merged too.
        if model.geometry.has_merge_only {
            self.analyse(harmonic, true)?;
        }
        self.queue(stage, "sum_signals", pitch / COLUMN_RUN, STATE * self.n_posteriors())?;
        self.for_patches(stage, "lay_out", n_shots.next_multiple_of(self.runtime.tiling.strip()))?;
        self.multiply(stage, harmonic, Product::FromStates)?;
        self.multiply(stage, harmonic, Product::Gather)?;
        self.for_items(stage, "add_pieces", n_sums / 2, STATE * n_shots.div_ceil(PIECE) as f64)?;
        Ok(photons)
    }

    fn share_by_lists(&mut self, harmonic: &Harmonic) -> Result<()> {
        let (stage, listing) = (Stage::Accumulate, harmonic.listing);
        let n_members = if listing.lists_any() { listing.longest } else { DELEGATES };
        self.for_shots(stage, "route", 0.0)?;
        self.queue(stage, "find_unit", 1, 0.0)?;
        self.for_shots(stage, "share_by_list", SAMPLED * n_members as f64)?;
        self.for_items(stage, "bank_tallies", harmonic.n_tallies(self.model), STATE)
    }

    /// Adds the layer's sums on the device to those on the host.
    pub fn empty_layer(&mut self, harmonic: &Harmonic) -> Result<()> {
        let has_sums = std::mem::take(&mut self.layer_has_sums);
        let Some((index, _)) = self.layer.filter(|_| has_sums) else { return Ok(()) };
        let (Harmonic { spectra, layout, .. }, space) = (harmonic, self.model.space);
        let signal = self.fetch(SPECTRAL_SIGNAL, 1, space.n_states())?;
        if signal[0].iter().all(|&signal| signal == 0.0) {
            return Ok(());
        }
        let signals = self.summed.spectral_signal.or_zeros(spectra.n_layers(), space.n_states())?;
        stack::add(&mut signals[index], &signal[0]);
        let found = self.fetch(SPECTRAL_SUMS, space.n_classes, layout.spectrum_rows())?;
        let width = spectra.layer_width();
        let summed = self.summed.spectra.or_zeros(space.n_classes, spectra.n_layers() * width)?;
        parallel::each(summed.rows_mut().zip(found.rows()), |(sums, found)| {
            let sums = &mut sums[index * width..];
            layout.runs().for_each(|(row, run)| stack::add(&mut sums[run], &found[row..]));
            Ok(())
        })?;
        self.clock.lap(Stage::Compress);
        Ok(())
    }

    /// Makes the first of the shots the batch. They are all of one level.
    pub fn take_batch_of_a_level(
        &mut self,
        harmonic: &Harmonic<'a>,
        shots: Batch<'a>,
    ) -> Result<()> {
        let completion = self.enter_level(harmonic, shots.shots[0].level)?;
        let (batch, strip) = (self.feed.capacity.first_batch(shots), self.runtime.tiling.strip());
        let (ring_shots, factors) =
            upload::ring_shots(self.model, harmonic, &completion, batch, strip)?;
        self.take_batch(shots)?;
        self.runtime.write(RING_SHOTS, &ring_shots)?;
        self.runtime.write(MENDING_FACTORS, &factors)
    }
}
