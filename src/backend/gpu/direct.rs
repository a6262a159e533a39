//! The direct engine's stages: the kernels that each queues.

use super::device::Device;
use super::kernels::{CLASS_RUN, COLUMN_RUN};
use super::pipeline::Pipeline;
use super::room::padded;
use super::slots::MEMBERS;
use super::speed::{FLOAT64_SAMPLED, SAMPLED, STATE, TERM};
use crate::backend::Member;
use crate::backend::monitor::Stage;
use crate::backend::rules::{BRIGHT, MOST_LEADERS, TILE};
use crate::error::{Result, ensure};

impl<D: Device> Pipeline<'_, D> {
    fn slab_values(&self) -> usize {
        padded(self.model, self.runtime.tiling).0 * self.sizes.width as usize
    }

    /// Of one stage, on the slab.
    fn slab_work(&self) -> f64 {
        let price = if self.scheme.is_mixed { 2.0 * TERM } else { TERM };
        price * self.n_lit() * f64::from(self.sizes.width)
    }

    /// Gives `work` each slab's number of tiles, with the table expanded.
    fn for_each_slab(&mut self, work: impl Fn(&mut Self, usize) -> Result<()>) -> Result<()> {
        let (pitch, widest) = (self.sizes.pitch as usize, self.feed.capacity.slab_width);
        for first in (0..pitch).step_by(widest) {
            let width = widest.min(pitch - first);
            if self.expanded != Some(first) {
                self.compress()?;
                (self.sizes.first, self.sizes.width) = (first as u32, width as u32);
                self.for_items(Stage::Expand, "expand", self.slab_values(), FLOAT64_SAMPLED)?;
                self.expanded = Some(first);
            }
            self.sizes.first = first as u32;
            work(self, width / TILE)?;
        }
        Ok(())
    }

    /// Makes the batch's terms.
    pub fn prepare(&mut self) -> Result<()> {
        ensure!(self.scheme.has_tables, Internal, "this needs a model for the direct engine");
        self.for_shots(Stage::Transform, "prepare", FLOAT64_SAMPLED)
    }

    /// Leaves `logR` as the scores plus the offsets.
    pub fn score_directly(&mut self) -> Result<()> {
        self.prepare()?;
        let n_runs =
            self.n_shots().div_ceil(self.runtime.tiling.shots(self.runtime.variant.staged));
        self.for_each_slab(|slab, n_tiles| {
            slab.queue(Stage::Score, "score", n_runs * n_tiles, slab.slab_work())
        })?;
        if self.feed.headers.iter().any(|shot| shot.photons > BRIGHT) {
            // Few shots have as many leaders as they may.
            let n_leaders = (MOST_LEADERS / 8) as f64;
            self.for_shots(Stage::Normalise, "rescore", n_leaders * FLOAT64_SAMPLED)?;
        }
        Ok(())
    }

    /// Shares the batch's photons out by its posteriors.
    pub fn share_out_directly(&mut self) -> Result<()> {
        let (model, stage, pitch) = (self.model, Stage::Accumulate, self.sizes.pitch as usize);
        let (request, has_backgrounds) = (model.purpose, model.n_backgrounds() > 0);
        if !request.class_sums && !has_backgrounds {
            return Ok(());
        }
        self.open_sums()?;
        let (n_marks, over_states) = (self.n_shots() * pitch / TILE, STATE * self.n_posteriors());
        self.for_items(stage, "mark", n_marks, STATE * TILE as f64)?;
        self.queue(stage, "enlist", pitch / TILE, STATE * n_marks as f64)?;
        if request.class_sums && !model.is_profiled() {
            self.queue(stage, "sum_held_signal", pitch / COLUMN_RUN, over_states)?;
        }
        self.for_each_slab(|slab, n_tiles| {
            if has_backgrounds {
                slab.queue(stage, "share", slab.n_shots(), 2.0 * slab.slab_work())?;
            }
            if request.class_sums {
                let n_groups = slab.sizes.n_blocks as usize * n_tiles;
                slab.queue(stage, "merge", n_groups, slab.slab_work())?;
                slab.sizes.has_merged = 1;
            }
            Ok(())
        })?;
        if has_backgrounds {
            self.for_shots(stage, "credit", SAMPLED)?;
        }
        if has_backgrounds && request.background_sums {
            let n_pixels = model.geometry.n_pixels();
            let n_searches = n_pixels * self.n_shots() * model.n_backgrounds();
            self.queue(stage, "gather_backgrounds", n_pixels, SAMPLED * n_searches as f64)?;
        }
        Ok(())
    }

    /// Adds the photons that the slab has merged to the classes' sums. That waits until the slab must
    /// make way or the sums are wanted, so a table that fits whole is compressed once for all batches.
    pub fn compress(&mut self) -> Result<()> {
        if std::mem::take(&mut self.sizes.has_merged) == 0 {
            return Ok(());
        }
        let (model, stage, n_values) = (self.model, Stage::Compress, self.slab_values());
        let work = SAMPLED * n_values as f64;
        self.sizes.first = self.expanded.expect("a slab has merged") as u32;
        if model.is_profiled() {
            self.queue(stage, "sum_profiled_signal", self.sizes.width as usize / COLUMN_RUN, work)?;
        }
        self.for_items(stage, "derive", n_values, SAMPLED)?;
        let n_items = model.geometry.grid.n_voxels() * model.space.n_classes.div_ceil(CLASS_RUN);
        self.for_items(stage, "compress", n_items, work / n_items as f64)
    }

    /// Runs one of the classic searches' kernels, on as many members at a time as there is room for.
    pub fn sum_members(
        &mut self,
        kernel: &'static str,
        n_groups: usize,
        members: &[Member],
    ) -> Result<()> {
        let most_lit = self.feed.headers.iter().fold(1, |most, shot| shot.n_lit.max(most));
        members.chunks(self.feed.capacity.members).try_for_each(|members| {
            self.runtime.write(MEMBERS, members)?;
            self.sizes.n_members = members.len() as u32;
            let work = FLOAT64_SAMPLED * f64::from(most_lit) * members.len() as f64;
            self.queue(Stage::Accumulate, kernel, n_groups, work)?;
            self.settle()
        })
    }
}
