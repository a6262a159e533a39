//! Finds data that HDF5 would replace with zeros in silence, or refuse only in the middle of a run.

use hdf5::dataset::{FillTime, Layout};
use hdf5::filters::Filter;

use super::filters;
use super::library::Dataset;
use super::opening::cause;
use crate::error::{Result, ensure};
use crate::io::{shape_text, volume};

/// A large dataset must store one value in this many. A detector with one module of 16 does.
const MOST_UNSTORED: usize = 32;
const LARGE: usize = 1 << 24;

pub fn check(dataset: &Dataset) -> Result<()> {
    let (inner, creation) = (&dataset.inner, dataset.inner.dcpl().map_err(cause)?);
    creation.filters().iter().try_for_each(filters::require)?;
    let stored = match creation.layout() {
        Layout::Virtual => dataset.len() - dataset.n_holes(),
        Layout::Chunked if dataset.len() > LARGE => {
            inner.num_chunks().unwrap_or(0).saturating_mul(volume(&dataset.chunk))
        }
        _ => inner.storage_size() as usize,
    };
    ensure!(
        dataset.len() <= LARGE || dataset.len() / MOST_UNSTORED <= stored,
        File,
        "its shape promises {} values, but the file stores only {stored}",
        shape_text(dataset.shape())
    );
    // As emc2d writes them. Each chunk has a checksum, but the index of the chunks has none.
    if creation.filters() == [Filter::Fletcher32] && creation.fill_time() == FillTime::Never {
        ensure!(has_every_chunk(dataset), File, "the file is damaged: a part of it is missing");
    }
    Ok(())
}

fn has_every_chunk(dataset: &Dataset) -> bool {
    // The crate lacks this call.
    unsafe extern "C" {
        fn H5Dget_chunk_storage_size(dataset: i64, offset: *const u64, bytes: *mut u64) -> i32;
    }
    let counts = dataset.shape().iter().zip(&dataset.chunk);
    let counts = Vec::from_iter(counts.map(|(length, &chunk)| length.div_ceil(chunk.max(1))));
    let expected = (dataset.chunk_bytes + size_of::<u32>()) as u64;
    ndarray::indices(counts).into_iter().all(|index| {
        let start = |(axis, chunk): (usize, &usize)| (index[axis] * chunk) as u64;
        let (offset, mut bytes) = (Vec::from_iter(dataset.chunk.iter().enumerate().map(start)), 0);
        // SAFETY: `offset` has a value for each axis.
        unsafe { H5Dget_chunk_storage_size(dataset.inner.id(), offset.as_ptr(), &raw mut bytes) };
        bytes == expected
    })
}
