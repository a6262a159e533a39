//! Opening and creating files: names that are not UTF-8, locks, and what HDF5 says when it fails.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use hdf5::plist::{FileAccess, FileCreate};
use hdf5::{MinorErrorCode, h5check};
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5F_ACC_TRUNC, H5Fcreate, H5Fget_name, H5Fopen};
use hdf5_sys::h5i::hid_t;

use crate::data::memory;
use crate::error::{Error, Result, error};
use crate::io::failed;

/// What HDF5 allocates to start and for a file's tables. It may crash if it does not get them.
const BYTES_TO_OPEN: usize = 4 << 20;

/// The innermost cause, which is the one that a user can act on.
pub fn cause(failure: hdf5::Error) -> Error {
    let stack = failure.stack();
    let innermost = stack.as_ref().and_then(|stack| stack.last());
    let text = innermost.map_or_else(|| failure.to_string(), |frame| frame.desc().to_owned());
    // A failed system call comes with a line of internals around the system's own words.
    let system = text.split_once("error message = '").and_then(|(_, rest)| rest.split_once('\''));
    let words = system.map_or(text.as_str(), |(words, _)| words);
    if is_locked(&failure) {
        error!(
            File,
            "it is locked, since another program has it open for writing; close it there, or set \
             HDF5_USE_FILE_LOCKING=FALSE to read it as it stands"
        )
    } else if words.contains("already open for write") {
        error!(
            File,
            "it is locked, since another program has it open for writing; close it there, or run \
             `h5clear -s` on it if that program has died"
        )
    } else if failure.contains_minor(MinorErrorCode::CantLockFile) {
        error!(File, "it cannot be locked ({words}); set HDF5_USE_FILE_LOCKING=FALSE")
    } else if words.contains("checksum") {
        error!(File, "the file is damaged: {words}")
    } else if words.contains("memory allocation failed") {
        error!(Memory, "out of memory in HDF5: {words}")
    } else {
        failed(words)
    }
}

fn is_locked(failure: &hdf5::Error) -> bool {
    let held = format!("unable to lock file, errno = {},", libc::EWOULDBLOCK);
    failure.stack().is_some_and(|stack| stack.iter().any(|frame| frame.desc().starts_with(&held)))
}

/// Takes over the object that a call of HDF5's has returned.
macro_rules! own {
    ($type:ty, $call:expr) => {
        hdf5::sync::sync(|| hdf5::from_id::<$type>(hdf5::h5check($call)?))
    };
}
pub(super) use own;

fn c_name(path: &Path) -> Result<CString> {
    memory::headroom(BYTES_TO_OPEN)?;
    CString::new(path.as_os_str().as_encoded_bytes()).map_err(failed)
}

/// Opens a file for reading. Some cluster file systems have no locks, and then it does without.
pub fn open(path: &Path) -> Result<hdf5::File> {
    let name = c_name(path)?;
    let open = |locks: bool| {
        let mut access = FileAccess::build();
        let access =
            if locks { access.sec2() } else { access.sec2().file_locking(false) }.finish()?;
        // SAFETY: the name is a C string, and the list is open.
        unsafe { own!(hdf5::File, H5Fopen(name.as_ptr(), H5F_ACC_RDONLY, access.id())) }
    };
    let opened = open(true).or_else(|failure| {
        let has_no_locks =
            failure.contains_minor(MinorErrorCode::CantLockFile) && !is_locked(&failure);
        if has_no_locks { open(false) } else { Err(failure) }
    });
    opened.map_err(|failure| cause(failure).at("cannot open it as HDF5"))
}

/// Creates a file under a name that no other program knows, so it needs no lock.
pub fn create(path: &Path) -> Result<hdf5::File> {
    let name = c_name(path)?;
    let create = || {
        // The layout of HDF5 1.8 is the oldest whose tables have checksums. Without the two
        // buffers, values are written at once, where a failure can be seen.
        let mut access = FileAccess::build();
        access.sec2().file_locking(false).libver_v18().sieve_buf_size(0).chunk_cache(1, 0, 1.0);
        let (access, creation) =
            (access.finish()?, FileCreate::build().obj_track_times(false).finish()?);
        // SAFETY: the name is a C string, and the lists are open.
        unsafe {
            own!(hdf5::File, H5Fcreate(name.as_ptr(), H5F_ACC_TRUNC, creation.id(), access.id()))
        }
    };
    create().map_err(cause)
}

/// The bytes from a call of HDF5's that fills a buffer, and gives their number without one.
pub fn bytes_from(call: impl Fn(*mut libc::c_char, usize) -> isize) -> hdf5::Result<Vec<u8>> {
    let mut bytes = vec![0u8; h5check(call(std::ptr::null_mut(), 0))? as usize + 1];
    h5check(call(bytes.as_mut_ptr().cast(), bytes.len()))?;
    bytes.pop();
    Ok(bytes)
}

pub fn path_from(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The file that holds an object, which an external link may have led to.
pub fn home_of(object: hid_t) -> hdf5::Result<PathBuf> {
    // SAFETY: the call writes within the buffer.
    bytes_from(|room, size| unsafe { H5Fget_name(object, room, size) }).map(|name| path_from(&name))
}
