//! One model on the device, and the kernels that are queued for each stage of a batch.

use super::buffers::Pool;
use super::device::Device;
use super::feed::Feed;
use super::kernels::{CLASS_RUN, COLUMN_RUN, MANY_BACKGROUNDS, TILE};
use super::records::Sizes;
use super::room::{Room, model_needs, padded};
use super::runtime::Runtime;
use super::slots::{BACKGROUND_GAIN, GAIN, MEMBERS, SIGNAL};
use super::upload;
use crate::backend::monitor::{Stage, Stopwatch};
use crate::backend::rules::BRIGHT;
use crate::backend::{Batch, Member, Model};
use crate::error::Result;

/// In one launch of a search's sums, whose terms are float64: a fraction of a second on any GPU.
const MOST_SEARCH_TERMS: usize = 1 << 30;

pub struct Pipeline<'a, D: Device> {
    pub runtime: &'a mut Runtime<D>,
    pub model: &'a Model<'a>,
    pub feed: Feed<'a>,
    pub sizes: Sizes,
    /// Whether anything has been added to the sums since they were last taken.
    pub has_sums: bool,
    /// What the model leaves.
    room: Room,
    /// The first state of the slab that the table holds.
    expanded: Option<usize>,
    /// The end of each stage that has been queued.
    laps: Vec<(Stage, D::Event)>,
    clock: Stopwatch<'a>,
}

impl<D: Device> Drop for Pipeline<'_, D> {
    /// After an error or a cancel, work may still be queued on buffers that the next model replaces.
    fn drop(&mut self) {
        let _ = self.runtime.finish();
    }
}

impl<'a, D: Device> Pipeline<'a, D> {
    pub fn new(runtime: &'a mut Runtime<D>, room: Room, model: &'a Model<'a>) -> Result<Self> {
        let (needs, (n_pixels, pitch)) =
            (model_needs(model, runtime.tiling), padded(model, runtime.tiling));
        let (for_model, room) = room.split(&needs);
        let sizes = Sizes {
            mean_total: model.mean_total,
            negligible: model.purpose.accuracy.negligible().into(),
            n_pixels: model.geometry.n_pixels() as u32,
            n_blocks: (n_pixels / runtime.tiling.block) as u32,
            image_size: model.geometry.grid.size as u32,
            n_classes: model.space.n_classes as u32,
            n_states: model.space.n_states() as u32,
            n_backgrounds: model.n_backgrounds() as u32,
            pitch: pitch as u32,
            ..Sizes::default()
        };
        let (feed, has_sums, expanded, laps) = Default::default();
        let clock = model.monitor.stopwatch();
        let mut pipeline =
            Self { runtime, model, feed, sizes, has_sums, room, expanded, laps, clock };
        pipeline.operate(Stage::Expand, |Self { runtime, .. }| {
            runtime.variant.mixed = model.is_mixed();
            runtime.variant.backgrounds = model.n_backgrounds().min(MANY_BACKGROUNDS);
            runtime.provide(Pool::Work, &[], room.device)?;
            runtime.provide(Pool::Model, &needs, for_model)?;
            upload::model(runtime, model)
        })?;
        Ok(pipeline)
    }

    /// One call from the host. The time after its last kernel is put down to `stage`.
    pub fn operate<T>(
        &mut self,
        stage: Stage,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.model.monitor.check()?;
        self.clock = self.model.monitor.stopwatch();
        let done = work(self).map_err(|cause| self.runtime.blame(cause));
        self.clock.lap(stage);
        done
    }

    pub fn n_shots(&self) -> usize {
        self.feed.headers.len()
    }

    pub fn take_batch(&mut self, shots: Batch<'a>) -> Result<()> {
        self.runtime.finish()?;
        if self.feed.frames != Some(shots.frames.stamp()) {
            (self.feed.frames, self.expanded) = (None, None);
            self.feed = Feed::new(self.runtime, self.model, shots.frames, self.room)?;
        }
        self.feed.load(self.runtime, self.model, shots)?;
        self.sizes.n_shots = self.n_shots() as u32;
        Ok(())
    }

    /// Queues a kernel as part of a stage.
    fn queue(&mut self, stage: Stage, kernel: &'static str, n_groups: usize) -> Result<()> {
        self.runtime.launch(kernel, n_groups, self.sizes)?;
        self.laps.push((stage, self.runtime.device.record()?));
        Ok(())
    }

    pub fn for_shots(&mut self, stage: Stage, kernel: &'static str) -> Result<()> {
        self.queue(stage, kernel, self.n_shots())
    }

    fn for_items(&mut self, stage: Stage, kernel: &'static str, n_items: usize) -> Result<()> {
        self.queue(stage, kernel, n_items.div_ceil(self.runtime.tiling.group))
    }

    fn for_table(&mut self, stage: Stage, kernel: &'static str) -> Result<()> {
        let (n_pixels, _) = padded(self.model, self.runtime.tiling);
        self.for_items(stage, kernel, n_pixels * self.sizes.width as usize)
    }

    /// Sends the next batch while the kernels run, and waits for them. They are timed as they
    /// end, since older drivers lack the call that times events.
    pub fn settle(&mut self) -> Result<()> {
        self.feed.send_upcoming(self.runtime)?;
        for (stage, event) in self.laps.drain(..) {
            self.runtime.device.wait(&event)?;
            self.clock.lap(stage);
            self.model.monitor.check()?;
        }
        Ok(())
    }

    /// Gives `work` each slab's number of tiles, with the table expanded.
    fn for_each_slab(&mut self, work: impl Fn(&mut Self, usize) -> Result<()>) -> Result<()> {
        let (pitch, widest) = (self.sizes.pitch as usize, self.feed.capacity.slab_width);
        for first in (0..pitch).step_by(widest) {
            let width = widest.min(pitch - first);
            (self.sizes.first, self.sizes.width) = (first as u32, width as u32);
            if self.expanded.replace(first) != Some(first) {
                self.for_table(Stage::Expand, "expand")?;
            }
            work(self, width / TILE)?;
        }
        Ok(())
    }

    /// Leaves `logR` as the scores plus the offsets.
    pub fn score(&mut self) -> Result<()> {
        self.for_shots(Stage::Transform, "prepare")?;
        let n_runs =
            self.n_shots().div_ceil(self.runtime.tiling.shots(self.runtime.variant.staged));
        self.for_each_slab(|slab, n_tiles| slab.queue(Stage::Score, "score", n_runs * n_tiles))?;
        if self.feed.headers.iter().any(|shot| shot.photons > BRIGHT) {
            self.for_shots(Stage::Normalise, "rescore")?;
        }
        Ok(())
    }

    /// Shares the batch's photons out by its posteriors.
    pub fn share_out(&mut self) -> Result<()> {
        let (model, stage, pitch) = (self.model, Stage::Accumulate, self.sizes.pitch as usize);
        let (request, has_backgrounds) = (model.purpose, model.n_backgrounds() > 0);
        if !request.class_sums && !has_backgrounds {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_sums, true) {
            self.runtime.clear(GAIN, model.mixture.images.values().len())?;
            self.runtime.clear(SIGNAL, pitch)?;
            self.runtime.clear(BACKGROUND_GAIN, model.backgrounds.values().len())?;
        }
        self.for_items(stage, "mark", self.n_shots() * pitch / TILE)?;
        self.queue(stage, "enlist", pitch / TILE)?;
        if request.class_sums && !model.is_profiled() {
            self.queue(stage, "sum_held_signal", pitch / COLUMN_RUN)?;
        }
        self.for_each_slab(|slab, n_tiles| {
            if has_backgrounds {
                slab.for_shots(stage, "share")?;
            }
            if request.class_sums { slab.sum_classes(n_tiles) } else { Ok(()) }
        })?;
        if has_backgrounds {
            self.for_shots(stage, "credit")?;
        }
        if has_backgrounds && request.background_sums {
            self.queue(stage, "gather_backgrounds", model.geometry.n_pixels())?;
        }
        Ok(())
    }

    fn sum_classes(&mut self, n_tiles: usize) -> Result<()> {
        self.queue(Stage::Accumulate, "merge", self.sizes.n_blocks as usize * n_tiles)?;
        if self.model.is_profiled() {
            self.queue(Stage::Compress, "sum_profiled_signal", n_tiles * TILE / COLUMN_RUN)?;
        }
        self.for_table(Stage::Compress, "derive")?;
        let n_runs = self.model.space.n_classes.div_ceil(CLASS_RUN);
        self.for_items(Stage::Compress, "compress", self.model.geometry.grid.n_voxels() * n_runs)
    }

    /// Runs one of the searches' kernels, on as many members at a time as is safe.
    pub fn sum_members(
        &mut self,
        kernel: &'static str,
        n_groups: usize,
        members: &[Member],
    ) -> Result<()> {
        let most_lit = self.feed.headers.iter().fold(1, |most, shot| shot.n_lit.max(most));
        let at_once = (MOST_SEARCH_TERMS / most_lit as usize).clamp(1, self.feed.capacity.members);
        members.chunks(at_once).try_for_each(|members| {
            self.runtime.write(MEMBERS, members)?;
            self.sizes.n_members = members.len() as u32;
            self.queue(Stage::Accumulate, kernel, n_groups)?;
            self.settle()
        })
    }
}
