//! Finds data that HDF5 would replace with zeros in silence, or refuse only in the middle of a run.

use hdf5::dataset::{Dataset, FillTime, Layout};
use hdf5::filters::Filter;

use super::filters;
use super::opening::cause;
use crate::error::{Result, ensure};
use crate::io::{shape_text, volume};

/// A large dataset must store one value in this many. A detector with one module of 16 does.
const MOST_UNSTORED: usize = 32;
const LARGE: usize = 1 << 24;

pub fn check(
    dataset: &Dataset,
    shape: &[usize],
    n_holes: usize,
    chunk: &[usize],
    chunk_bytes: usize,
) -> Result<()> {
    let (length, creation) = (volume(shape), dataset.dcpl().map_err(cause)?);
    creation.filters().iter().try_for_each(filters::require)?;
    let stored = match creation.layout() {
        Layout::Virtual => length - n_holes,
        Layout::Chunked if length > LARGE => {
            dataset.num_chunks().unwrap_or(0).saturating_mul(volume(chunk))
        }
        _ => dataset.storage_size() as usize,
    };
    ensure!(
        length <= LARGE || length / MOST_UNSTORED <= stored,
        File,
        "its shape promises {} values, but the file stores only {stored}",
        shape_text(shape)
    );
    // As emc2d writes them. Each chunk has a checksum, but the index of the chunks has none.
    if creation.filters() == [Filter::Fletcher32] && creation.fill_time() == FillTime::Never {
        let is_whole = has_every_chunk(dataset, shape, chunk, chunk_bytes);
        ensure!(is_whole, File, "the file is damaged: a part of it is missing");
    }
    Ok(())
}

/// `chunk` is empty unless the dataset is stored in chunks.
pub fn has_unwritten_parts(dataset: &Dataset, shape: &[usize], chunk: &[usize]) -> bool {
    match chunk {
        [] => volume(shape) > 0 && dataset.storage_size() == 0,
        _ => dataset.num_chunks().is_some_and(|found| found < volume(&chunk_counts(shape, chunk))),
    }
}

/// The number of chunks along each axis.
fn chunk_counts(shape: &[usize], chunk: &[usize]) -> Vec<usize> {
    shape.iter().zip(chunk).map(|(length, &chunk)| length.div_ceil(chunk.max(1))).collect()
}

fn has_every_chunk(dataset: &Dataset, shape: &[usize], chunk: &[usize], bytes: usize) -> bool {
    // The crate lacks this call.
    unsafe extern "C" {
        fn H5Dget_chunk_storage_size(dataset: i64, offset: *const u64, bytes: *mut u64) -> i32;
    }
    let expected = (bytes + size_of::<u32>()) as u64;
    ndarray::indices(chunk_counts(shape, chunk)).into_iter().all(|index| {
        let start = |(axis, chunk): (usize, &usize)| (index[axis] * chunk) as u64;
        let (offset, mut bytes) = (Vec::from_iter(chunk.iter().enumerate().map(start)), 0);
        // SAFETY: `offset` has a value for each axis.
        unsafe { H5Dget_chunk_storage_size(dataset.id(), offset.as_ptr(), &raw mut bytes) };
        bytes == expected
    })
}
