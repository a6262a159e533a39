//! `E[r][voxel]`, the correction spread onto the grid at each rotation. It makes the sum of every
//! tomogram, and the exposure of every voxel, a matrix product.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, s};

use crate::backend::Budget;
use crate::backend::monitor::Monitor;
use crate::data::cache::{Cache, Stamp};
use crate::data::{Geometry, Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// Voxels in one task of a product.
const STRIP: usize = 512;

/// All the maps, when they fit: for pixels that orient and, if there are more, for all in use.
pub type KeptMaps = Cache<(Stamp, Budget), Vec<Stack>>;

pub struct Exposure<'a> {
    pub geometry: &'a Geometry,
    pub monitor: &'a Monitor<'a>,
    pub budget: Budget,
    pub kept: &'a KeptMaps,
}

fn view(values: &[f64], n_rows: usize, width: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((n_rows, width), values).expect("whole rows")
}

fn product(left: ArrayView2<f64>, right: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut out = memory::zero_array((left.nrows(), right.ncols()))?;
    // It packs parts of both into a buffer, and would abort if it could not have that.
    memory::room_for::<f64>((left.len() + right.len()).min(1 << 19))?;
    general_mat_mul(1.0, &left, &right, 0.0, &mut out);
    Ok(out)
}

impl Exposure<'_> {
    fn maps(&self, rotations: Range<usize>, merging: bool) -> Result<Stack> {
        let Self { geometry, monitor, .. } = *self;
        let mut maps = Stack::zeros(rotations.len(), geometry.grid.n_voxels())?;
        parallel::each(maps.rows_mut().zip(rotations), |(map, r)| {
            for i in (0..geometry.n_pixels()).filter(|&i| merging || geometry.orients(i)) {
                geometry.tap(i, r).spread(geometry.correction[i], map);
            }
            monitor.check()
        })?;
        Ok(maps)
    }

    fn maps_to_keep(&self) -> Result<Vec<Stack>> {
        let Self { geometry, budget, .. } = *self;
        let kinds = if geometry.has_merge_only { &[false, true][..] } else { &[false] };
        let (bytes, all) = (geometry.grid.n_voxels() * size_of::<f64>(), 0..geometry.n_rotations());
        let kept = if kinds.len() * all.len() * bytes <= budget.cache { kinds } else { &[] };
        kept.iter().map(|&merging| self.maps(all.clone(), merging)).collect()
    }

    fn for_each_block(
        &self,
        merging: bool,
        mut work: impl FnMut(Range<usize>, ArrayView2<f64>) -> Result<()>,
    ) -> Result<()> {
        let (n_rotations, n_voxels) = (self.geometry.n_rotations(), self.geometry.grid.n_voxels());
        let kept = self.kept.get((self.geometry.stamp, self.budget), || self.maps_to_keep())?;
        let kept = if merging { kept.last() } else { kept.first() };
        // Rotations whose maps are worked on together.
        let block = (self.budget.batch / (n_voxels * size_of::<f64>())).max(1);
        (0..n_rotations).step_by(block).try_for_each(|first| {
            let rotations = first..n_rotations.min(first + block);
            let made;
            let values = if let Some(kept) = kept {
                &kept.values()[first * n_voxels..rotations.end * n_voxels]
            } else {
                made = self.maps(rotations.clone(), merging)?;
                made.values()
            };
            work(rotations.clone(), view(values, rotations.len(), n_voxels))
        })
    }

    /// `[image][r]`: `Σ E[r][voxel] · image[voxel]`, with the pixels that orient.
    pub fn totals(&self, images: &[&[f64]]) -> Result<Vec<f64>> {
        let (n_rotations, n_voxels) = (self.geometry.n_rotations(), self.geometry.grid.n_voxels());
        let mut totals = memory::zeros(images.len() * n_rotations)?;
        let strips: Vec<_> =
            (0..n_voxels).step_by(STRIP).map(|at| at..n_voxels.min(at + STRIP)).collect();
        self.for_each_block(false, |rotations, maps| {
            let of_strip = |strip: &Range<usize>| {
                self.monitor.check()?;
                let mut values = memory::zeros(images.len() * strip.len())?;
                for (row, image) in values.chunks_mut(strip.len()).zip(images) {
                    row.copy_from_slice(&image[strip.clone()]);
                }
                let maps = maps.slice(s![.., strip.clone()]);
                product(view(&values, images.len(), strip.len()), maps.t())
            };
            parallel::in_waves(&strips, size_of_val(&totals[..]), of_strip, |parts| {
                for part in &parts {
                    for (totals, more) in totals.chunks_mut(n_rotations).zip(part.rows()) {
                        stack::add(&mut totals[rotations.clone()], more.as_slice().expect("a row"));
                    }
                }
                Ok(())
            })
        })?;
        Ok(totals)
    }

    /// Adds `Σ fluences[image][r] · E[r][voxel]` to each image, with all the pixels in use.
    pub fn spread(&self, fluences: &[f64], mut images: Vec<&mut [f64]>) -> Result<()> {
        let fluences = view(fluences, images.len(), self.geometry.n_rotations());
        self.for_each_block(true, |rotations, maps| {
            let mut strips: Vec<Vec<&mut [f64]>> = Vec::new();
            strips.resize_with(maps.ncols().div_ceil(STRIP), Vec::new);
            for image in &mut images {
                let mut parts = strips.iter_mut().zip(image.chunks_mut(STRIP));
                parts.try_for_each(|(strip, part)| memory::push(strip, part))?;
            }
            let strips = strips.into_iter().zip(maps.axis_chunks_iter(Axis(1), STRIP));
            parallel::each(strips, |(parts, maps)| {
                self.monitor.check()?;
                let sums = product(fluences.slice(s![.., rotations.clone()]), maps)?;
                for (part, sums) in parts.into_iter().zip(sums.rows()) {
                    stack::add(part, sums.as_slice().expect("a row"));
                }
                Ok(())
            })
        })
    }
}
