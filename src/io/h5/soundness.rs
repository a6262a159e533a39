//! Finds data that HDF5 would replace with zeros in silence, or refuse only in the middle of a run.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::path::{Path, PathBuf};

use hdf5::dataset::Layout;
use hdf5::filters::Filter;
use hdf5::{Dataspace, h5check};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{
    H5Pget_virtual_count, H5Pget_virtual_dsetname, H5Pget_virtual_filename,
    H5Pget_virtual_srcspace, H5Pget_virtual_vspace,
};
use hdf5_sys::h5s::{H5S_sel_type, H5Sget_select_bounds, H5Sget_select_type};

use super::library::{Dataset, File, cause};
use crate::error::{Result, ensure, error};
use crate::io::{shape_text, volume};

/// A large dataset must store one value in this many. A detector with one module of 16 does.
const MOST_UNSTORED: usize = 32;
const LARGE: usize = 1 << 24;
/// Virtual datasets may be made of virtual datasets, but not of themselves.
const MAX_NESTING: usize = 4;

pub fn check(file: &File, dataset: &Dataset, nesting: usize) -> Result<()> {
    let inner = &dataset.inner;
    for filter in inner.filters() {
        ensure!(filter.is_available(), File, "{}", unknown_filter(&filter));
    }
    let stored = match inner.layout() {
        Layout::Virtual => check_sources(file, dataset, nesting)?,
        Layout::Chunked if dataset.len() > LARGE => {
            let chunk = volume(&inner.chunk().unwrap_or_default());
            inner.num_chunks().unwrap_or(0).saturating_mul(chunk)
        }
        _ => inner.storage_size() as usize,
    };
    ensure!(
        dataset.len() <= LARGE || dataset.len() / MOST_UNSTORED <= stored,
        File,
        "its shape promises {} values, but the file stores only {stored}",
        shape_text(dataset.shape())
    );
    Ok(())
}

fn unknown_filter(filter: &Filter) -> String {
    let id = filter.id();
    let name = match id {
        4 => " (szip)",
        307 => " (bzip2)",
        32001 => " (blosc)",
        32004 => " (lz4)",
        32008 => " (bitshuffle)",
        32015 => " (zstd)",
        _ => "",
    };
    format!(
        "it is compressed with HDF5 filter {id}{name}, which this build does not have; \
         repack it with gzip or lzf"
    )
}

/// Opens every source of a virtual dataset, and counts the values that they supply.
fn check_sources(file: &File, dataset: &Dataset, nesting: usize) -> Result<usize> {
    ensure!(nesting < MAX_NESTING, File, "virtual datasets refer to each other in a loop");
    let (sources, mapped) = hdf5::sync::sync(|| mappings(&dataset.inner)).map_err(cause)?;
    for ((file_name, name), needed) in sources {
        // A numbered pattern has no missing source: the dataset ends where its files do.
        if file_name.contains("%b") || name.contains("%b") {
            return Ok(dataset.len());
        }
        let (file_name, name) = (file_name.replace("%%", "%"), name.replace("%%", "%"));
        let path = locate(&file.path, &file_name)
            .ok_or_else(|| error!(File, "it is virtual, and its source {file_name} is missing"))?;
        File::open(&path)
            .and_then(|source| check_source(&source, &name, &needed, nesting + 1))
            .map_err(|cause| cause.at(format_args!("it is virtual; in its source {file_name}")))?;
    }
    Ok(mapped)
}

fn check_source(file: &File, name: &str, needed: &[usize], nesting: usize) -> Result<()> {
    let source = file.unchecked(name)?;
    let shape = source.shape();
    ensure!(
        needed.len() != shape.len() || needed.iter().zip(shape).all(|(needed, has)| needed <= has),
        File,
        "dataset {name} is {}, but must be at least {}",
        shape_text(shape),
        shape_text(needed)
    );
    check(file, &source, nesting)
}

/// One past the last index on each axis of a selection, or nothing if it is all or has no end.
fn reach(space: &Dataspace) -> Vec<usize> {
    let (mut first, mut last) = (vec![0; space.ndim()], vec![0; space.ndim()]);
    // SAFETY: both arrays have a place for each axis.
    let is_bounded = unsafe {
        H5Sget_select_type(space.id()) == H5S_sel_type::H5S_SEL_HYPERSLABS
            && H5Sget_select_bounds(space.id(), first.as_mut_ptr(), last.as_mut_ptr()) >= 0
    };
    let ends = last.iter().map(|&last| (last as usize).checked_add(1).filter(|_| is_bounded));
    ends.collect::<Option<_>>().unwrap_or_default()
}

/// For each file and dataset, the least shape that holds what is mapped, where that is known.
type Sources = BTreeMap<(String, String), Vec<usize>>;

/// The crate's own list of mappings is empty when one of them has an irregular selection.
fn mappings(dataset: &hdf5::Dataset) -> hdf5::Result<(Sources, usize)> {
    type Getter = unsafe extern "C" fn(hid_t, usize, *mut c_char, usize) -> isize;
    let properties = dataset.dcpl()?;
    let id = properties.id();
    let text = |getter: Getter, index| -> hdf5::Result<String> {
        // SAFETY: without a buffer the call gives the length, and then it writes within the buffer.
        let length = h5check(unsafe { getter(id, index, std::ptr::null_mut(), 0) })? as usize;
        let mut bytes = vec![0u8; length + 1];
        h5check(unsafe { getter(id, index, bytes.as_mut_ptr().cast(), bytes.len()) })?;
        Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
    };
    let (mut count, mut sources, mut mapped) = (0, Sources::new(), 0usize);
    // SAFETY: `id` is open until `properties` is dropped.
    h5check(unsafe { H5Pget_virtual_count(id, &mut count) })?;
    for index in 0..count {
        // SAFETY: each call returns a new dataspace, which is then owned here.
        let own = |space| unsafe { hdf5::from_id::<Dataspace>(h5check(space)?) };
        let from = own(unsafe { H5Pget_virtual_srcspace(id, index) })?;
        let to = own(unsafe { H5Pget_virtual_vspace(id, index) })?;
        let source = (text(H5Pget_virtual_filename, index)?, text(H5Pget_virtual_dsetname, index)?);
        let (needed, reach) = (sources.entry(source).or_default(), reach(&from));
        needed.resize(needed.len().max(reach.len()), 0);
        needed.iter_mut().zip(reach).for_each(|(needed, end)| *needed = end.max(*needed));
        mapped = mapped.saturating_add(to.selection_size());
    }
    Ok((sources, mapped))
}

/// Looks for a source where HDF5 does.
fn locate(virtual_file: &Path, source: &str) -> Option<PathBuf> {
    if source == "." {
        return Some(virtual_file.to_owned());
    }
    let mut source = Path::new(source);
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
