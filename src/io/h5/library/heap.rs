//! Reads texts of variable length straight from their heap in the file.
//!
//! The heap has no checksum, and HDF5 loops for ever on one in which a length is damaged.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{BorrowedFd, RawFd};

use hdf5::file::{FileDriver, Sizeof};
use hdf5_sys::h5f::H5Fget_vfd_handle;
use hdf5_sys::h5p::H5P_DEFAULT;

use super::opening::cause;
use crate::data::memory;
use crate::error::{Error, Result, ensure, error};
use crate::io::{failed, read_at};

/// The bytes of a text's address, of a heap's header and of an object's.
const HEADER: usize = 16;

fn damaged() -> Error {
    error!(File, "the file is damaged: its text is not where it says")
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn read(file: &File, offset: u64, length: u64) -> Result<Vec<u8>> {
    if offset.saturating_add(length) > file.metadata().map_err(failed)?.len() {
        return Err(damaged());
    }
    read_at(file, offset, length as usize)
}

/// A heap's objects by their numbers. Each is padded to 8 bytes, and number 0 is the free end.
fn objects(file: &File, offset: u64) -> Result<BTreeMap<u64, Vec<u8>>> {
    let header = read(file, offset, HEADER as u64)?;
    ensure!(header.starts_with(b"GCOL\x01"), File, "{}", damaged());
    let heap = read(file, offset, number(&header[8..]))?;
    let (mut rest, mut objects) = (heap.get(HEADER..).unwrap_or_default(), BTreeMap::new());
    while let Some(header) = rest.split_off(..HEADER).filter(|header| number(&header[..2]) != 0) {
        let length = usize::try_from(number(&header[8..])).map_err(|_| damaged())?;
        objects
            .insert(number(&header[..2]), memory::copy(rest.get(..length).ok_or_else(damaged)?)?);
        rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
    }
    Ok(objects)
}

/// The texts of a dataset, if it is stored in the plain way in which result files have them.
pub fn texts(dataset: &hdf5::Dataset, count: usize) -> Result<Option<Vec<String>>> {
    let locate = || {
        let home = dataset.file()?;
        let (sizes, mut handle) = (home.fcpl()?.sizes(), std::ptr::null_mut());
        let is_plain = matches!(home.fapl()?.driver(), FileDriver::Sec2)
            && [sizes.sizeof_addr, sizes.sizeof_size] == [Sizeof::Bytes8; 2];
        let Some(offset) = dataset.offset().filter(|_| is_plain) else { return Ok(None) };
        // The file by HDF5's own descriptor, since a checkpoint may have taken its name by now.
        // SAFETY: this driver's handle points to a descriptor, which is open while `home` is.
        let descriptor = unsafe {
            hdf5::h5check(H5Fget_vfd_handle(home.id(), H5P_DEFAULT, &raw mut handle))?;
            BorrowedFd::borrow_raw(*handle.cast::<RawFd>()).try_clone_to_owned()
        };
        Ok(Some((descriptor, offset, home.userblock())))
    };
    let Some((descriptor, offset, base)) = hdf5::sync::sync(locate).map_err(cause)? else {
        return Ok(None);
    };
    let file = File::from(descriptor.map_err(failed)?);
    let (mut texts, mut heap) = (Vec::new(), (0, BTreeMap::new()));
    memory::reserve(&mut texts, count)?;
    for address in read(&file, offset, (count * HEADER) as u64)?.chunks_exact(HEADER) {
        let [length, place, index] = [&address[..4], &address[4..12], &address[12..]].map(number);
        if length > 0 && place != heap.0 {
            heap = (place, objects(&file, base.saturating_add(place))?);
        }
        let bytes = if length > 0 { heap.1.get(&index).map(Vec::as_slice) } else { Some(&[][..]) };
        let bytes = bytes.filter(|bytes| bytes.len() as u64 == length).ok_or_else(damaged)?;
        texts.push(String::from_utf8_lossy(&memory::copy(bytes)?).into_owned());
    }
    Ok(Some(texts))
}
