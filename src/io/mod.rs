//! File formats. They are told apart by content, never by name.

pub mod agreement;
pub mod atomic;
pub mod background;
pub mod cell;
pub mod columns;
pub mod condition;
#[cfg(feature = "cli")]
pub mod config;
mod counterparts;
pub mod export;
pub mod filter;
pub mod geometry;
pub mod h5;
pub mod handover;
pub mod home;
pub mod identify;
mod images;
pub mod inherit;
pub mod input;
pub mod mask;
pub mod model;
pub mod npy;
pub mod originals;
pub mod photons;
#[cfg(feature = "cli")]
pub mod picture;
#[cfg(all(test, feature = "cli"))]
mod properties;
pub mod result;
pub mod selection;
mod series;
pub mod settings;
mod shapes;
pub mod table;
mod text;
mod units;
mod warnings;
pub mod wavelength;
pub mod witness;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::data::memory;
use crate::error::{Error, ErrorKind, Result, ensure, error};

/// Runs `work` on a file and names that file in its error.
pub fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|cause| match cause.kind() {
        // A value that is refused came from the file, not from the caller.
        ErrorKind::Argument => error!(File, "{}: {cause}", path.display()),
        _ => cause.at(path.display()),
    })
}

pub fn failed(cause: impl std::fmt::Display) -> Error {
    error!(File, "{cause}")
}

/// Opens a regular file, and gives its length.
fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(failed)?;
    ensure!(!metadata.is_dir(), File, "this is a folder, not a file");
    ensure!(metadata.is_file(), File, "this is a pipe or a device, not a regular file");
    ensure!(metadata.len() > 0, File, "the file is empty");
    Ok((File::open(path).map_err(failed)?, metadata.len()))
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> std::io::Result<()> {
    use std::os::windows::fs::FileExt;
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_read(&mut bytes[done..], offset + done as u64)? {
            0 => return Err(std::io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

/// So many raw values, from the byte `offset` on.
fn read_at<T: bytemuck::Pod>(file: &File, offset: u64, length: usize) -> Result<Vec<T>> {
    let mut values = memory::zeros(length)?;
    read_exact_at(file, bytemuck::cast_slice_mut(&mut values), offset).map_err(failed)?;
    Ok(values)
}

/// The first bytes of a file, enough to tell what it is.
fn opening(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.0.take(1 << 16).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

/// A whole file of raw values, in the machine's byte order.
fn read_raw<T: bytemuck::Pod>(path: &Path) -> Result<Vec<T>> {
    let (file, length) = open(path)?;
    let size = size_of::<T>() as u64;
    ensure!(
        length.is_multiple_of(size),
        File,
        "it is not HDF5, and its {length} bytes are no whole number of raw {size}-byte values"
    );
    read_at(&file, 0, (length / size) as usize)
}

/// A shape as `16 x 512 x 128`.
pub fn shape_text(shape: &[usize]) -> String {
    if shape.is_empty() {
        return "a scalar".into();
    }
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
}

/// The number of values in a shape. One that overflows is past every limit.
fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &length| product.saturating_mul(length))
}
