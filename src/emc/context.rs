//! What an iteration works with, and the only place where the algorithm meets other ranks.
//!
//! Frames are shared out among the ranks, and so is the work on each class. Every rank must make
//! the same sums, so a branch around one may depend only on the options, the model and earlier sums.

use std::ops::Range;
use std::sync::Arc;

use super::exposure::Exposure;
use super::random::{Draw, scramble};
use super::solution::{FrameValues, Solution};
use super::tables::GeometryTables;
use crate::backend::monitor::Monitor;
use crate::backend::{Budget, Mixture};
use crate::cluster::Cluster;
use crate::data::{Frames, Geometry, Stack, StateSpace, memory, stack};
use crate::error::Result;
use crate::options::Options;
use crate::parallel;

/// How states are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Direct,
    Harmonic,
}

pub struct Context<'a> {
    pub options: &'a Options,
    pub geometry: &'a Geometry,
    pub tables: &'a GeometryTables,
    pub frames: &'a Frames,
    /// Each frame's photons on the pixels that orient.
    pub photons: &'a [f64],
    pub engine: Engine,
    pub monitor: &'a Monitor<'a>,
    /// The ranks whose frames count.
    pub cluster: &'a Cluster,
    /// The frames on lower ranks.
    pub first_frame: usize,
    /// The exposure maps have as much again, and the classic method's posteriors take the cache's.
    pub budget: Budget,
}

/// Orders frames, each given with a value, from the least to the greatest.
pub fn rank(frames: &mut [(usize, f64)]) {
    frames.sort_unstable_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
}

impl Context<'_> {
    pub fn takes_part(&self, values: &FrameValues, frame: usize) -> bool {
        values.frames[frame].takes_part(self.photons[frame])
    }

    /// Whether the model learns from a frame.
    pub fn is_active(&self, values: &FrameValues, frame: usize) -> bool {
        self.takes_part(values, frame) && !values.frames[frame].spoilt
    }

    pub fn active(&self, values: &FrameValues) -> impl Iterator<Item = usize> + Clone {
        (0..self.photons.len()).filter(move |&frame| self.is_active(values, frame))
    }

    /// A frame's random bits, from its place among those of all ranks.
    pub fn draw(&self, draw: Draw, frame: usize) -> u64 {
        scramble(draw.0, self.first_frame + frame)
    }

    /// Whether a frame is among a random share of all.
    pub fn is_drawn(&self, draw: Draw, frame: usize, share: f64) -> bool {
        self.draw(draw, frame) as f64 <= share * u64::MAX as f64
    }

    /// A frame's half set: 0 or 1.
    pub fn half_of(&self, frame: usize) -> usize {
        self.draw(Draw::HALF_SETS, frame) as usize & 1
    }

    /// The frame at a place among all frames, if this rank holds it.
    pub fn own_frame(&self, place: usize) -> Option<usize> {
        place.checked_sub(self.first_frame).filter(|&frame| frame < self.photons.len())
    }

    /// The sums of terms, one for each frame, over all ranks.
    pub fn sum<const N: usize>(&self, terms: impl Iterator<Item = [f64; N]>) -> Result<[f64; N]> {
        let add = |sums: [f64; N], term: [f64; N]| std::array::from_fn(|at| sums[at] + term[at]);
        self.cluster.totals(terms.fold([0.0; N], add))
    }

    /// The same for each class. A term comes with its own.
    pub fn sum_by_class<const N: usize>(
        &self,
        n_classes: usize,
        terms: impl Iterator<Item = (usize, [f64; N])>,
    ) -> Result<Vec<[f64; N]>> {
        let mut sums = vec![[0.0; N]; n_classes];
        terms.for_each(|(class, term)| stack::add(&mut sums[class], &term));
        self.add_up(sums.as_flattened_mut()).map(|()| sums)
    }

    /// Turns sums over this rank's frames into sums over all.
    pub fn add_up(&self, sums: &mut [f64]) -> Result<()> {
        self.cluster.sum(sums)
    }

    /// The same at half the cost, for sums that only [`Self::map_classes`] reads. A rank that has
    /// nothing to add may give no rows.
    pub fn add_up_for_classes(&self, sums: &mut Stack, n_rows: usize, width: usize) -> Result<()> {
        if self.cluster.any(sums.n_rows() > 0)? {
            self.cluster.add(sums.or_zeros(n_rows, width)?.values_mut())?;
        }
        Ok(())
    }

    /// Whether something holds for a frame on any rank.
    pub fn any(&self, holds_here: bool) -> Result<bool> {
        self.cluster.any(holds_here)
    }

    /// The values of all ranks in their order, and where this rank's are.
    pub fn gather(&self, own: &[f64]) -> Result<(Vec<f64>, Range<usize>)> {
        self.cluster.gather(own)
    }

    /// Each active frame of every rank, by its place among all frames, with a value that is not
    /// negative.
    pub fn gather_active(
        &self,
        values: &FrameValues,
        value: impl Fn(usize) -> f64,
    ) -> Result<Vec<(usize, f64)>> {
        let marked = |frame| if self.is_active(values, frame) { value(frame) } else { -1.0 };
        let (all, own) = self.gather(&memory::collect((0..self.photons.len()).map(marked))?)?;
        // A rank that works alone gathers none of the frames before its own.
        let places = self.first_frame.saturating_sub(own.start)..;
        memory::gather(places.zip(all).filter(|&(_, value)| value >= 0.0))
    }

    /// The same, from the least value to the greatest.
    pub fn rank_active(
        &self,
        values: &FrameValues,
        value: impl Fn(usize) -> f64,
    ) -> Result<Vec<(usize, f64)>> {
        let mut frames = self.gather_active(values, value)?;
        rank(&mut frames);
        Ok(frames)
    }

    /// Whether this rank does the work on a class.
    pub fn owns(&self, class: usize) -> bool {
        class % self.cluster.n_ranks() == self.cluster.rank()
    }

    /// Has `work` fill a row and give some numbers for each class. It runs on the class's owner,
    /// and all ranks get the same bits.
    pub fn map_classes<const N: usize>(
        &self,
        n_classes: usize,
        width: usize,
        work: impl Fn(usize, &mut [f64]) -> Result<[f64; N]> + Sync,
    ) -> Result<(Stack, Vec<[f64; N]>)> {
        let (mut rows, mut numbers) = (Stack::zeros(n_classes, width)?, vec![[0.0; N]; n_classes]);
        let own = rows.rows_mut().zip(&mut numbers).enumerate().filter(|(t, _)| self.owns(*t));
        parallel::each(own, |(class, (row, numbers))| {
            self.monitor.check()?;
            work(class, row).map(|found| *numbers = found)
        })?;
        self.cluster.add(rows.values_mut())?;
        self.cluster.add(numbers.as_flattened_mut())?;
        Ok((rows, numbers))
    }

    fn maps(&self) -> Exposure<'_> {
        let Self { geometry, monitor, budget, .. } = *self;
        let is_limited = self.options.memory_limit > 0;
        Exposure { geometry, monitor, budget, is_limited, kept: &self.tables.exposure }
    }

    /// For a fluence that is summed by state, the exposure of each voxel of the classes that this
    /// rank owns. The other rows stay 0.
    pub fn exposures(&self, space: StateSpace, fluence: impl Fn(usize) -> f64) -> Result<Stack> {
        let own: Vec<usize> = (0..space.n_classes).filter(|&class| self.owns(class)).collect();
        let fluences =
            memory::gather(own.iter().flat_map(|&class| space.states_of(class)).map(fluence))?;
        let mut exposures = Stack::zeros(space.n_classes, self.geometry.grid.n_voxels())?;
        let rows = exposures.rows_mut().enumerate().filter(|(class, _)| self.owns(*class));
        self.maps().spread(&fluences, rows.map(|(_, row)| row).collect())?;
        Ok(exposures)
    }

    /// Makes classes ready to be scored.
    pub fn mixture(
        &self,
        images: Arc<Stack>,
        weights: Vec<f64>,
        rotates: Vec<bool>,
    ) -> Result<Mixture> {
        let space =
            StateSpace { n_classes: weights.len(), n_rotations: self.geometry.n_rotations() };
        let own: Vec<usize> = (0..space.n_classes).filter(|&class| self.owns(class)).collect();
        let rows: Vec<&[f64]> = own.iter().map(|&class| &images[class]).collect();
        let found = self.maps().totals(&rows)?;
        let mut totals = memory::zeros(space.n_states())?;
        let states = own.iter().flat_map(|&class| space.states_of(class));
        states.zip(found).for_each(|(state, total)| totals[state] = total);
        self.cluster.add(&mut totals)?;
        Ok(Mixture { space, images, weights, rotates, totals: totals.into() })
    }

    /// The last classes of a solution do not rotate.
    pub fn rotates(&self, n_classes: usize) -> Vec<bool> {
        (0..n_classes).map(|class| class + self.options.fixed_classes < n_classes).collect()
    }

    pub fn mixture_of(&self, solution: &Solution) -> Result<Mixture> {
        let rotates = self.rotates(solution.n_classes());
        self.mixture(Arc::clone(&solution.images), solution.class_weights.clone(), rotates)
    }
}
