//! `E[r][voxel]`, the correction spread onto the grid at each rotation. It makes the sum of every
//! tomogram, and the exposure of every voxel, a matrix product.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use crate::data::{Geometry, Stack, memory};
use crate::error::Result;

/// Voxels in one task of a product.
const STRIP: usize = 2048;

pub struct Exposure {
    /// Rotations whose maps fit in memory together.
    block: usize,
    /// All the maps, when they fit: for pixels that orient and, if there are more, for all in use.
    kept: Vec<Stack>,
}

fn view(stack: &Stack) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((stack.n_rows(), stack.width()), stack.values())
        .expect("a stack is rectangular")
}

fn maps(geometry: &Geometry, rotations: Range<usize>, merging: bool) -> Result<Stack> {
    let mut maps = Stack::zeros(rotations.len(), geometry.grid.n_voxels())?;
    maps.par_rows_mut().zip(rotations).for_each(|(map, r)| {
        for i in (0..geometry.n_pixels()).filter(|&i| merging || geometry.orients(i)) {
            geometry.tap(i, r).spread(geometry.correction[i], map);
        }
    });
    Ok(maps)
}

impl Exposure {
    pub fn new(geometry: &Geometry, memory_limit: usize) -> Result<Self> {
        let kinds = if geometry.has_merge_only { &[false, true][..] } else { &[false] };
        let block = (memory_limit / (geometry.grid.n_voxels() * size_of::<f64>())).max(1);
        let all = 0..geometry.n_rotations();
        let kept = if block >= kinds.len() * all.len() { kinds } else { &[] };
        Ok(Self {
            block,
            kept: kept
                .iter()
                .map(|&merging| maps(geometry, all.clone(), merging))
                .collect::<Result<_>>()?,
        })
    }

    fn for_each_block(
        &self,
        geometry: &Geometry,
        merging: bool,
        mut work: impl FnMut(Range<usize>, ArrayView2<f64>),
    ) -> Result<()> {
        let n_rotations = geometry.n_rotations();
        if let Some(kept) = if merging { self.kept.last() } else { self.kept.first() } {
            work(0..n_rotations, view(kept));
            return Ok(());
        }
        for first in (0..n_rotations).step_by(self.block) {
            let rotations = first..n_rotations.min(first + self.block);
            work(rotations.clone(), view(&maps(geometry, rotations, merging)?));
        }
        Ok(())
    }

    /// `Σ W[s, i]` over the pixels that orient, for every state.
    pub fn totals(&self, geometry: &Geometry, images: &Stack) -> Result<Vec<f64>> {
        let n_classes = images.n_rows();
        let mut totals = memory::zeros(geometry.n_rotations() * n_classes)?;
        self.for_each_block(geometry, false, |rotations, maps| {
            let share = rotations.len().div_ceil(rayon::current_num_threads());
            let totals = &mut totals[rotations.start * n_classes..rotations.end * n_classes];
            totals.par_chunks_mut(share * n_classes).enumerate().for_each(|(task, totals)| {
                let rows = totals.len() / n_classes;
                let maps = maps.slice(s![task * share..task * share + rows, ..]);
                let mut totals =
                    ArrayViewMut2::from_shape((rows, n_classes), totals).expect("whole rows");
                general_mat_mul(1.0, &maps, &view(images).t(), 0.0, &mut totals);
            });
        })?;
        Ok(totals)
    }

    /// `Σ weights[r][t] · E[r][voxel]` over `r`, for every class, with all the pixels in use.
    pub fn spread(&self, geometry: &Geometry, weights: &Stack) -> Result<Stack> {
        let shape = (weights.width(), geometry.grid.n_voxels());
        let mut exposure = Stack::zeros(shape.0, shape.1)?;
        let mut sums = ArrayViewMut2::from_shape(shape, exposure.values_mut()).expect("whole rows");
        self.for_each_block(geometry, true, |rotations, maps| {
            let weights = view(weights).slice_move(s![rotations, ..]);
            let strips: Vec<_> = sums
                .axis_chunks_iter_mut(Axis(1), STRIP)
                .zip(maps.axis_chunks_iter(Axis(1), STRIP))
                .collect();
            strips.into_par_iter().for_each(|(mut sums, maps)| {
                general_mat_mul(1.0, &weights.t(), &maps, 1.0, &mut sums)
            });
        })?;
        Ok(exposure)
    }
}
