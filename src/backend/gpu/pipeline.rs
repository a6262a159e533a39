//! One model on the device, with its batch and its queue of kernels.

use std::sync::Arc;

use super::buffers::{Pool, Slot};
use super::device::Device;
use super::feed::Feed;
use super::kernels::MANY_BACKGROUNDS;
use super::records::Sizes;
use super::room::{Room, model_needs, padded};
use super::runtime::Runtime;
use super::scheme::Scheme;
use super::slots::{BACKGROUND_GAIN, GAIN, SIGNAL, TALLIES};
use super::speed::{STATE, Speed};
use super::upload;
use crate::backend::completion::Completion;
use crate::backend::monitor::{Stage, Stopwatch};
use crate::backend::{Batch, Model, Sums};
use crate::data::record::Record;
use crate::data::{Frames, Stack};
use crate::error::Result;

pub struct Pipeline<'a, D: Device> {
    pub runtime: &'a mut Runtime<D>,
    pub model: &'a Model<'a>,
    pub scheme: Arc<Scheme<'a>>,
    pub feed: Feed<'a>,
    pub sizes: Sizes,
    /// Whether anything has been added to the sums since they were last taken.
    pub has_sums: bool,
    /// The first state of the slab that the table holds.
    pub expanded: Option<usize>,
    /// The layer of the harmonic engine's classes that the device holds, and whether it has sums.
    pub layer: Option<(usize, Completion<'a>)>,
    pub layer_has_sums: bool,
    /// The sums of the layers before it.
    pub summed: Sums,
    pub clock: Stopwatch<'a>,
    /// What the model leaves.
    room: Room,
    speed: Speed,
    /// The end of each stage that has been queued.
    laps: Vec<(Stage, D::Event)>,
}

impl<D: Device> Drop for Pipeline<'_, D> {
    /// After an error or a cancel, work may still be queued on buffers that the next model replaces.
    fn drop(&mut self) {
        let _ = self.runtime.finish();
    }
}

impl<'a, D: Device> Pipeline<'a, D> {
    pub fn new(runtime: &'a mut Runtime<D>, room: Room, model: &'a Model<'a>) -> Result<Self> {
        let scheme = Arc::new(Scheme::new(model, runtime.tiling)?);
        let (needs, (n_pixels, pitch)) =
            (model_needs(model, &scheme, runtime.tiling), padded(model, runtime.tiling));
        let (for_model, room) = room.split(&needs);
        let mut sizes = Sizes {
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
        if let Some(harmonic) = &scheme.harmonic {
            let (layout, listing) = (&harmonic.layout, harmonic.listing);
            sizes = Sizes {
                n_folds: layout.n_folds() as u32,
                n_rings: layout.n_rings as u32,
                n_harmonics: layout.n_harmonics as u32,
                list_pitch: harmonic.list_pitch as u32,
                most_leaders: listing.most_leaders() as u32,
                longest_still: listing.longest_listed(true) as u32,
                longest_turning: listing.longest_listed(false) as u32,
                is_rough: (!listing.is_exact()).into(),
                is_profiled: model.is_profiled().into(),
                credits: listing.credits_backgrounds().into(),
                n_class_tallies: harmonic.n_tallied[0] as u32,
                n_background_tallies: harmonic.n_tallied[1] as u32,
                ..sizes
            };
        }
        let mut pipeline = Self {
            speed: Speed::of(&runtime.description),
            runtime,
            model,
            scheme,
            feed: Feed::default(),
            sizes,
            has_sums: false,
            expanded: None,
            layer: None,
            layer_has_sums: false,
            summed: Sums::default(),
            clock: model.monitor.stopwatch(),
            room,
            laps: Vec::new(),
        };
        pipeline.operate(Stage::Expand, |Self { runtime, scheme, .. }| {
            runtime.variant.mixed = scheme.is_mixed;
            runtime.variant.backgrounds = model.n_backgrounds().min(MANY_BACKGROUNDS);
            runtime.provide(Pool::Work, &[], room.device)?;
            runtime.provide(Pool::Model, &needs, for_model)?;
            upload::model(runtime, model, scheme)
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

    pub fn n_lit(&self) -> f64 {
        self.feed.headers.iter().map(|shot| f64::from(shot.n_lit)).sum()
    }

    pub fn n_posteriors(&self) -> f64 {
        self.n_shots() as f64 * f64::from(self.sizes.pitch)
    }

    /// Makes room for the work on these frames.
    pub fn take_frames(&mut self, frames: &Frames) -> Result<()> {
        self.runtime.finish()?;
        (self.feed.frames, self.expanded) = (None, None);
        self.feed = Feed::new(self.runtime, self.model, &self.scheme, frames, self.room)?;
        Ok(())
    }

    /// Makes the first of the shots the batch, while the kernels finish the last one.
    pub fn take_batch(&mut self, shots: Batch<'a>) -> Result<()> {
        self.feed.describe(self.runtime, self.model, shots)?;
        self.clock.lap(Stage::Transform);
        self.settle()?;
        self.feed.load(self.runtime, shots)
    }

    /// Queues a kernel as part of a stage. `work` is its [price](super::speed), by which it is cut into
    /// launches. That changes no bit.
    pub fn queue(
        &mut self,
        stage: Stage,
        kernel: &'static str,
        n_groups: usize,
        work: f64,
    ) -> Result<()> {
        let at_once = self.speed.groups_in_a_launch(n_groups, work);
        for first in (0..n_groups).step_by(at_once) {
            // A cancel then waits for one launch, and a display gets its turn.
            if first > 0 {
                self.settle()?;
            }
            let (first_group, n_shots) = (first as u32, self.n_shots() as u32);
            let sizes = Sizes { first_group, n_shots, ..self.sizes };
            self.runtime.launch(kernel, at_once.min(n_groups - first), sizes)?;
            self.laps.push((stage, self.runtime.device.record()?));
        }
        Ok(())
    }

    /// A kernel with a group for each shot, which goes over its states and has this price a lit pixel.
    pub fn for_shots(&mut self, stage: Stage, kernel: &'static str, price: f64) -> Result<()> {
        let work = price * self.n_lit() + STATE * self.n_posteriors();
        self.queue(stage, kernel, self.n_shots(), work)
    }

    pub fn for_items(
        &mut self,
        stage: Stage,
        kernel: &'static str,
        n_items: usize,
        price: f64,
    ) -> Result<()> {
        let n_groups = n_items.div_ceil(self.runtime.tiling.group);
        self.queue(stage, kernel, n_groups, price * n_items as f64)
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

    /// Waits for the kernels, and gives the first rows of a buffer.
    pub fn fetch<T: Record + Send + Sync>(
        &mut self,
        slot: Slot<T>,
        n_rows: usize,
        width: usize,
    ) -> Result<Stack<T>> {
        let mut rows = Stack::zeros(n_rows, width)?;
        self.settle()?;
        self.runtime.read(slot, rows.values_mut()).map(|()| rows)
    }

    /// Clears the sums, if nothing has been added since they were last taken.
    pub fn open_sums(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_sums, true) {
            return Ok(());
        }
        let model = self.model;
        self.runtime.clear(GAIN, model.mixture.images.values().len())?;
        self.runtime.clear(SIGNAL, self.sizes.pitch as usize)?;
        self.runtime.clear(BACKGROUND_GAIN, model.backgrounds.values().len())?;
        let n_tallies =
            self.scheme.harmonic.as_ref().map_or(0, |harmonic| harmonic.n_tallies(model));
        self.runtime.clear(TALLIES, 2 * n_tallies)
    }
}
