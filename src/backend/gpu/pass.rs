//! One scene on the device, and the stages that are queued for each of its chunks.

use super::buffers::Name;
use super::device::{Device, Stream};
use super::kernels::*;
use super::layout::{Chunk, Job, Layout, Room};
use super::records::{self, Matrix, Sizes};
use super::runtime::Runtime;
use super::upload;
use crate::backend::reference::{Reference, is_mixed};
use crate::backend::tally::Tally;
use crate::backend::{
    BRIGHT, CLASSIC_NEGLIGIBLE, Fit, NEGLIGIBLE, Scene, Stage, Stopwatch, Sums, Timers, Wanted,
};
use crate::data::{Stack, memory};
use crate::error::{Result, ensure};

pub struct Pass<'a, D: Device> {
    pub runtime: &'a mut Runtime<D>,
    pub scene: &'a Scene<'a>,
    pub layout: Layout,
    pub shots: Vec<records::Shot>,
    pub weights: Stack,
    /// The chunk and the slab at hand.
    pub chunk: Chunk,
    pub sizes: Sizes,
    /// The first state of the slab that the table holds.
    expanded: Option<u32>,
    /// The end of each stage that has been queued.
    pub laps: Vec<(Stage, D::Event)>,
    clock: Stopwatch,
    timers: &'a mut Timers,
}

impl<D: Device> Drop for Pass<'_, D> {
    /// After an error or a cancel, work may still be queued on buffers that the next pass replaces.
    fn drop(&mut self) {
        let _ = self.runtime.finish();
        self.timers.add(self.clock.timers);
    }
}

impl<'a, D: Device> Pass<'a, D> {
    pub fn new(
        runtime: &'a mut Runtime<D>,
        timers: &'a mut Timers,
        room: Room,
        scene: &'a Scene<'a>,
        classic: bool,
    ) -> Result<Self> {
        let mut clock = Stopwatch::start();
        let (geometry, frames, mixed) = (scene.geometry, scene.frames, is_mixed(scene));
        let layout = Layout::new(scene, Job { mixed, classic }, runtime.tiling, room);
        let reads = frames.n_entries() * runtime.tiling.shots(true);
        runtime.variant = Variant {
            mixed,
            backgrounds: scene.n_backgrounds().min(MANY_BACKGROUNDS),
            // Staging pays when a group reads each value more than about once.
            staged: reads >= frames.n_frames() * frames.n_pixels(),
        };
        runtime.buffers.provide(&runtime.device, &layout.needs, layout.limit)?;
        let reference = Reference::new(scene)?;
        upload::scene(runtime, scene, &reference, &layout)?;
        let (shots, weights) = upload::shots(scene, &reference, &layout)?;
        let sizes = Sizes {
            mean_total: reference.mean_total,
            negligible: if classic { CLASSIC_NEGLIGIBLE } else { NEGLIGIBLE }.into(),
            n_pixels: geometry.n_pixels() as u32,
            n_blocks: layout.n_blocks as u32,
            image_size: geometry.grid.size as u32,
            n_classes: scene.n_classes() as u32,
            n_states: scene.n_states() as u32,
            n_backgrounds: scene.n_backgrounds() as u32,
            pitch: layout.pitch as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        clock.lap(Stage::Expand);
        let chunk = Chunk { shots: 0..0, half: 0, n_lit: 0 };
        Ok(Self {
            runtime,
            scene,
            layout,
            shots,
            weights,
            chunk,
            sizes,
            expanded: None,
            laps: Vec::new(),
            clock,
            timers,
        })
    }

    /// Clears the sums over the pass.
    pub fn begin_sums(&mut self, compressing: bool) -> Result<()> {
        if compressing {
            upload::cells(self.runtime, self.scene.geometry)?;
        }
        let sums = [Name::Gain, Name::Amplitudes, Name::FrameSums, Name::BackgroundGain];
        sums.into_iter().try_for_each(|name| self.runtime.clear(name))
    }

    pub fn lap(&mut self, stage: Stage) -> Result<()> {
        self.laps.push((stage, self.runtime.device.record(Stream::Compute)?));
        Ok(())
    }

    /// Times the stages as they end, since older drivers lack the call that times events.
    pub fn await_laps(&mut self, laps: Vec<(Stage, D::Event)>) -> Result<()> {
        for (stage, event) in laps {
            self.runtime.device.wait(&event)?;
            self.clock.lap(stage);
            self.scene.check_interrupt()?;
        }
        Ok(())
    }

    fn n_tiles(&self) -> usize {
        self.sizes.width as usize / TILE
    }

    fn padded_pixels(&self) -> usize {
        self.layout.n_blocks * self.runtime.tiling.block
    }

    pub fn for_shots(&mut self, kernel: Kernel) -> Result<()> {
        self.runtime.launch(kernel, self.chunk.shots.len(), self.sizes)
    }

    fn for_items(&mut self, kernel: Kernel, n_items: usize) -> Result<()> {
        self.runtime.launch(kernel, n_items.div_ceil(self.runtime.tiling.group), self.sizes)
    }

    pub fn for_table(&mut self, kernel: Kernel) -> Result<()> {
        self.for_items(kernel, self.padded_pixels() * self.sizes.width as usize)
    }

    /// One of the kernels that sum over the chunk's shots, for the slab.
    pub fn sum_shots(&mut self, kernel: Kernel, adding: bool) -> Result<()> {
        let sizes = Sizes { flags: adding.into(), ..self.sizes };
        self.runtime.launch(kernel, self.layout.n_blocks * self.n_tiles(), sizes)?;
        self.lap(Stage::Accumulate)
    }

    fn sum_columns(&mut self, kernel: Kernel, matrix: Matrix) -> Result<()> {
        let matrix = Matrix {
            first_sum: self.sizes.half_set * self.sizes.pitch + matrix.first_sum,
            ..matrix
        };
        self.runtime.launch(kernel, (matrix.n_columns as usize).div_ceil(COLUMN_RUN), matrix)
    }

    /// Adds up a row of values for each shot, times its amplitude if `weighted`.
    pub fn sum_rows(&mut self, kernel: Kernel, n_columns: u32, weighted: bool) -> Result<()> {
        let weight_step = if weighted { 1 + self.sizes.n_backgrounds } else { 0 };
        self.sum_columns(
            kernel,
            Matrix { n_rows: self.sizes.n_shots, n_columns, weight_step, first_sum: 0 },
        )
    }

    fn for_each_slab(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        for slab in self.layout.slabs() {
            (self.sizes.first, self.sizes.width) = slab;
            if self.expanded.replace(slab.0) != Some(slab.0) {
                self.for_table(EXPAND)?;
                self.lap(Stage::Expand)?;
            }
            work(self)?;
        }
        Ok(())
    }

    pub fn prepare(&mut self, kernel: Kernel) -> Result<()> {
        self.for_shots(kernel)?;
        self.lap(Stage::Transform)
    }

    /// Leaves `logR` as the scores plus the offsets.
    pub fn score(&mut self) -> Result<()> {
        self.prepare(PREPARE)?;
        let n_runs =
            self.chunk.shots.len().div_ceil(self.runtime.tiling.shots(self.runtime.variant.staged));
        self.for_each_slab(|pass| {
            pass.runtime.launch(SCORE, n_runs * pass.n_tiles(), pass.sizes)?;
            pass.lap(Stage::Score)
        })?;
        if self.scene.shots[self.chunk.shots.clone()].iter().any(|shot| shot.photons > BRIGHT) {
            self.for_shots(RESCORE)?;
        }
        Ok(())
    }

    /// Leaves the probabilities in place of the scores.
    pub fn weigh(&mut self) -> Result<()> {
        self.score()?;
        self.for_shots(NORMALISE)?;
        self.lap(Stage::Normalise)
    }

    /// Finds the shots that have probability in each tile.
    pub fn enlist(&mut self) -> Result<()> {
        let n_tiles = self.layout.pitch / TILE;
        self.for_items(MARK, self.chunk.shots.len() * n_tiles)?;
        self.runtime.launch(ENLIST, n_tiles, self.sizes)
    }

    pub fn compress(&mut self) -> Result<()> {
        self.for_items(
            COMPRESS,
            self.scene.images.width() * self.scene.n_classes().div_ceil(CLASS_RUN),
        )?;
        self.lap(Stage::Compress)
    }

    /// Shares the chunk's photons out by its probabilities.
    pub fn accumulate(&mut self, wanted: Wanted) -> Result<()> {
        let crediting =
            self.scene.n_backgrounds() > 0 && (wanted.background_photons || wanted.background_sums);
        self.enlist()?;
        if wanted.class_sums && !self.scene.profiled {
            self.sum_rows(SUM_AMPLITUDES, self.sizes.pitch, true)?;
        }
        self.for_each_slab(|pass| {
            if crediting {
                pass.for_shots(SHARE)?;
                pass.lap(Stage::Accumulate)?;
            }
            if wanted.class_sums { pass.sum_classes() } else { Ok(()) }
        })?;
        if crediting {
            self.for_shots(CREDIT)?;
            if wanted.background_sums {
                self.runtime.launch(
                    GATHER_BACKGROUNDS,
                    self.sizes.n_pixels as usize,
                    self.sizes,
                )?;
            }
            self.lap(Stage::Accumulate)?;
        }
        Ok(())
    }

    fn sum_classes(&mut self) -> Result<()> {
        self.sum_shots(if self.runtime.variant.mixed { SUM_PHOTONS } else { SUM_COUNTS }, false)?;
        if self.scene.profiled {
            let Sizes { n_pixels: n_rows, width: n_columns, first: first_sum, .. } = self.sizes;
            let weight_step = (size_of::<records::Pixel>() / size_of::<f64>()) as u32;
            self.sum_columns(SUM_SIGNAL, Matrix { n_rows, n_columns, weight_step, first_sum })?;
        }
        self.for_table(DERIVE)?;
        self.compress()
    }

    /// The sums of each half set.
    pub fn halves(&mut self, wanted: Wanted) -> Result<[Sums; 2]> {
        let scene = self.scene;
        let [mut first, mut second] =
            [Tally::new(scene, wanted, 0)?, Tally::new(scene, wanted, 0)?];
        let pitch = self.layout.pitch;
        type Part = fn(&mut Tally) -> &mut [f64];
        let sums: [(Name, usize, Part); 4] = [
            (Name::Gain, first.gain.values().len(), |tally| tally.gain.values_mut()),
            (Name::BackgroundGain, first.background_gain.values().len(), |tally| {
                tally.background_gain.values_mut()
            }),
            (Name::Amplitudes, pitch, |tally| tally.amplitudes.values_mut()),
            (Name::FrameSums, pitch, |tally| &mut tally.class_frames),
        ];
        for (name, step, part) in sums {
            let both: Vec<f64> = self.runtime.read(name, 2 * step)?;
            for (tally, start) in [(&mut first, 0), (&mut second, step)] {
                let part = part(tally);
                part.copy_from_slice(&both[start..start + part.len()]);
            }
        }
        let finish =
            |tally: Tally| tally.exposure(scene).map(|exposure| tally.into_sums(scene, exposure));
        let (first, second) = rayon::join(|| finish(first), || finish(second));
        self.clock.lap(Stage::Compress);
        Ok([first?, second?])
    }

    /// A faulty device must not make the host index out of bounds.
    pub fn checked_fits(&self, found: &[records::Fit]) -> Result<Vec<Fit>> {
        let sound = found.iter().all(|fit| fit.state < self.sizes.n_states);
        ensure!(sound, Device, "it returned a state that does not exist");
        memory::collect(found.iter().map(|fit| Fit {
            state: fit.state,
            probability: fit.probability,
            log_likelihood: fit.log_likelihood,
            mutual_information: fit.mutual_information,
        }))
    }
}
