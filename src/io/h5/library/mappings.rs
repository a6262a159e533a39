//! What a virtual dataset says of its sources: which part of which dataset goes where.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::ptr::null;

use hdf5::{Dataspace, h5check};
use hdf5_sys::h5p::{
    H5Pget_virtual_count, H5Pget_virtual_dsetname, H5Pget_virtual_filename,
    H5Pget_virtual_srcspace, H5Pget_virtual_vspace,
};
use hdf5_sys::h5s::H5S_seloper_t::{H5S_SELECT_AND, H5S_SELECT_SET};
use hdf5_sys::h5s::{
    H5S_UNLIMITED, H5S_sel_type, H5Sget_regular_hyperslab, H5Sget_select_bounds,
    H5Sget_select_type, H5Sis_regular_hyperslab, H5Sselect_copy, H5Sselect_hyperslab,
};

use super::opening::{bytes_from, cause, own, path_from};
use crate::data::memory;
use crate::error::{Result, ensure};
use crate::io::shape_text;

/// One entry as it is stored. Its names may be patterns, and its selections may have no end.
pub struct Mapping {
    file: Vec<u8>,
    dataset: Vec<u8>,
    from: Dataspace,
    to: Dataspace,
}

/// The crate's own list is empty when one mapping has an irregular selection.
pub fn list(creation: &hdf5::PropertyList) -> Result<Vec<Mapping>> {
    let (id, mut count) = (creation.id(), 0);
    // SAFETY: `id` is open, and each call writes within its buffer or returns a new dataspace.
    unsafe {
        h5check(H5Pget_virtual_count(id, &raw mut count)).map_err(cause)?;
        // HDF5 holds a few kB for each selection.
        memory::headroom(count.saturating_mul(16 << 10))?;
        let mapping = |index| {
            Ok(Mapping {
                file: bytes_from(|room, size| H5Pget_virtual_filename(id, index, room, size))?,
                dataset: bytes_from(|room, size| H5Pget_virtual_dsetname(id, index, room, size))?,
                from: own!(Dataspace, H5Pget_virtual_srcspace(id, index))?,
                to: own!(Dataspace, H5Pget_virtual_vspace(id, index))?,
            })
        };
        (0..count).map(mapping).collect::<hdf5::Result<_>>().map_err(cause)
    }
}

/// A name with `%b` as the number of a block and `%%` as `%`.
fn expand(mut pattern: &[u8], block: u64) -> Vec<u8> {
    let mut name = Vec::new();
    while let Some(&byte) = pattern.split_off_first() {
        match (byte == b'%').then(|| pattern.split_off_first()) {
            Some(Some(b'b')) => name.extend(block.to_string().bytes()),
            _ => name.push(byte),
        }
    }
    name
}

/// The start, stride, count and block on each axis of a selection, and an axis that has no end.
fn endless(space: &Dataspace) -> Option<([Vec<u64>; 4], usize)> {
    let mut slab = [(); 4].map(|()| vec![0; space.ndim()]);
    let [start, stride, count, block] = slab.each_mut().map(|values| values.as_mut_ptr());
    // SAFETY: each array has a place for each axis.
    let is_regular = unsafe {
        H5Sget_select_type(space.id()) == H5S_sel_type::H5S_SEL_HYPERSLABS
            && H5Sis_regular_hyperslab(space.id()) > 0
            && H5Sget_regular_hyperslab(space.id(), start, stride, count, block) >= 0
    };
    let has_no_end =
        |&axis: &usize| slab[2][axis] == H5S_UNLIMITED || slab[3][axis] == H5S_UNLIMITED;
    let axis = (0..space.ndim()).find(has_no_end).filter(|_| is_regular)?;
    Some((slab, axis))
}

fn regular(space: &Dataspace, slab: &[Vec<u64>; 4]) -> hdf5::Result<Dataspace> {
    let (space, [start, stride, count, block]) =
        (space.copy(), slab.each_ref().map(|v| v.as_ptr()));
    // SAFETY: each array has a value for each axis.
    h5check(unsafe {
        H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start, stride, count, block)
    })?;
    Ok(space)
}

/// The part of a selection that lies before `end` on one axis.
fn clipped(space: &Dataspace, axis: usize, end: u64) -> hdf5::Result<Dataspace> {
    const FAR: u64 = 1 << 40;
    let (space, start) = (space.copy(), vec![0; space.ndim()]);
    let mut count = vec![FAR; start.len()];
    count[axis] = end;
    let (id, start, count) = (space.id(), start.as_ptr(), count.as_ptr());
    // SAFETY: both arrays have a value for each axis.
    h5check(unsafe { H5Sselect_hyperslab(id, H5S_SELECT_AND, start, null(), count, null()) })?;
    Ok(space)
}

/// The box around a selection that is not empty.
pub fn bounds(space: &Dataspace) -> hdf5::Result<Vec<Range<usize>>> {
    let (mut first, mut last) = (vec![0; space.ndim()], vec![0; space.ndim()]);
    // SAFETY: both arrays have a place for each axis.
    h5check(unsafe { H5Sget_select_bounds(space.id(), first.as_mut_ptr(), last.as_mut_ptr()) })?;
    Ok(first.into_iter().zip(last).map(|(first, last)| first as usize..last as usize + 1).collect())
}

impl Mapping {
    /// Whether it stands for a numbered series of sources, each of which fills one block.
    pub fn is_series(&self) -> bool {
        self.names(0) != self.names(1)
    }

    /// How many sources it has in a dataset of this shape.
    pub fn n_blocks(&self, shape: &[usize]) -> u64 {
        let Some(([start, stride, ..], axis)) = endless(&self.to).filter(|_| self.is_series())
        else {
            return 1;
        };
        let length = shape.get(axis).map_or(0, |&length| length as u64);
        length.saturating_sub(start[axis]).div_ceil(stride[axis].max(1))
    }

    pub fn names(&self, block: u64) -> (PathBuf, String) {
        let dataset = String::from_utf8_lossy(&expand(&self.dataset, block)).into_owned();
        (path_from(&expand(&self.file, block)), dataset)
    }

    /// The selections in a source of this shape and in the virtual dataset, both with an end.
    pub fn selections(&self, block: u64, source: &[usize]) -> Result<[Dataspace; 2]> {
        let name = self.names(block).1;
        let from = Dataspace::try_new(source).map_err(cause)?;
        // SAFETY: the dataspace is open.
        if unsafe { H5Sget_select_type(self.from.id()) } != H5S_sel_type::H5S_SEL_ALL {
            let (has, n_axes) = (shape_text(source), self.from.ndim());
            let has_rank = source.len() == n_axes;
            ensure!(has_rank, File, "dataset {name} is {has}, but must have {n_axes} axes");
            let wanted = match endless(&self.from) {
                Some((_, axis)) => clipped(&self.from, axis, source[axis] as u64).map_err(cause)?,
                None => self.from.copy(),
            };
            if wanted.selection_size() > 0 {
                let needed =
                    Vec::from_iter(bounds(&wanted).map_err(cause)?.iter().map(|at| at.end));
                let fits = needed.iter().zip(source).all(|(needed, has)| needed <= has);
                let least = shape_text(&needed);
                ensure!(fits, File, "dataset {name} is {has}, but must be at least {least}");
            }
            // SAFETY: both are open, and have as many axes.
            h5check(unsafe { H5Sselect_copy(from.id(), wanted.id()) }).map_err(cause)?;
        }
        let to = self.destination(block, from.selection_size() as u64).map_err(cause)?;
        let (has, needed) = (from.selection_size(), to.selection_size());
        ensure!(has == needed, File, "dataset {name} gives {has} values, but must give {needed}");
        Ok([from, to])
    }

    /// Where a source's values go. Without an end, that is as far as they reach.
    fn destination(&self, block: u64, n_values: u64) -> hdf5::Result<Dataspace> {
        let Some((mut slab, axis)) = endless(&self.to) else { return Ok(self.to.copy()) };
        let [start, stride, count, size] = &mut slab;
        if self.is_series() {
            (start[axis], count[axis]) = (start[axis] + block * stride[axis], 1);
            return regular(&self.to, &slab);
        }
        let across = (0..count.len()).filter(|&other| other != axis);
        let n_slices =
            n_values / across.map(|other| count[other] * size[other]).product::<u64>().max(1);
        let end = start[axis] + n_slices / size[axis] * stride[axis] + n_slices % size[axis];
        clipped(&self.to, axis, end)
    }
}

/// Looks for a source where HDF5 does.
pub fn locate(virtual_file: &Path, mut source: &Path) -> Option<PathBuf> {
    if source == Path::new(".") {
        return Some(virtual_file.to_owned());
    }
    if source.is_absolute() {
        if source.is_file() {
            return Some(source.to_owned());
        }
        source = Path::new(source.file_name()?);
    }
    let folder = std::path::absolute(virtual_file).ok()?.parent()?.to_owned();
    let prefixes = std::env::var("HDF5_VDS_PREFIX").unwrap_or_default();
    let prefixes = prefixes.replace("${ORIGIN}", &folder.to_string_lossy());
    let prefixes = prefixes.split(':').filter(|prefix| !prefix.is_empty()).map(PathBuf::from);
    let real_folder = virtual_file.canonicalize().ok()?.parent()?.to_owned();
    let folders = prefixes.chain([folder, PathBuf::new(), real_folder]);
    folders.map(|folder| folder.join(source)).find(|path| path.is_file())
}
