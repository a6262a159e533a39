//! C's pointers and lengths as checked Rust values. Each error names the argument.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::path::Path;

use ndarray::ArrayView2;

use crate::error::{Result, ensure, error};

/// A count or an index.
pub fn size(name: &str, value: i64) -> Result<usize> {
    ensure!(value >= 0, Argument, "{name} is negative ({value})");
    usize::try_from(value).map_err(|_| error!(Argument, "{name} is too large ({value})"))
}

pub fn frame_range(first_frame: i64, n_frames: i64) -> Result<Range<usize>> {
    let first = size("first_frame", first_frame)?;
    Ok(first..first.saturating_add(size("n_frames", n_frames)?))
}

/// Checks that a caller's `length` is that of an array of this shape.
pub fn check_length(name: &str, length: usize, shape: &[usize]) -> Result<()> {
    let needed = shape.iter().fold(1_usize, |product, &axis| product.saturating_mul(axis));
    ensure!(
        length == needed,
        Argument,
        "the length given for {name} is {length}, but its shape {shape:?} makes {needed}"
    );
    Ok(())
}

fn check_pointer<T>(name: &str, pointer: *const T, length: usize) -> Result<()> {
    ensure!(!pointer.is_null(), Argument, "{name} is NULL");
    ensure!(pointer.is_aligned(), Argument, "{name} is not aligned to {} bytes", align_of::<T>());
    let is_possible = length <= isize::MAX as usize / size_of::<T>();
    ensure!(is_possible, Argument, "{name} cannot hold {length} values: no memory is that large");
    Ok(())
}

/// An input array, which may be NULL when it is empty.
///
/// # Safety
/// `pointer` is NULL, or leads to `length` values that do not change during `'a`.
pub unsafe fn input<'a, T>(name: &str, pointer: *const T, length: usize) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    check_pointer(name, pointer, length)?;
    // SAFETY: just checked, or promised by the caller.
    Ok(unsafe { std::slice::from_raw_parts(pointer, length) })
}

/// An input array for which NULL means the default.
///
/// # Safety
/// As for [`input`].
pub unsafe fn optional_input<'a, T>(
    name: &str,
    pointer: *const T,
    length: usize,
) -> Result<Option<&'a [T]>> {
    // SAFETY: the caller's promise is passed on.
    (!pointer.is_null()).then(|| unsafe { input(name, pointer, length) }).transpose()
}

/// A row-major input array whose caller says that it has `length` values.
///
/// # Safety
/// As for [`input`].
pub unsafe fn matrix<'a, T>(
    name: &str,
    pointer: *const T,
    length: i64,
    shape: [usize; 2],
) -> Result<ArrayView2<'a, T>> {
    let length = size("length", length)?;
    check_length(name, length, &shape)?;
    // SAFETY: the caller's promise is passed on.
    let values = unsafe { input(name, pointer, length) }?;
    ArrayView2::from_shape(shape, values).map_err(|cause| error!(Argument, "{name}: {cause}"))
}

/// An input string.
///
/// # Safety
/// `pointer` is NULL, or leads to a C string that does not change during `'a`.
pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    check_pointer(name, pointer, 1)?;
    // SAFETY: just checked, or promised by the caller.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_str().map_err(|_| error!(Argument, "{name} is not UTF-8: {text:?}"))
}

/// A path, which on Unix need not be UTF-8.
///
/// # Safety
/// As for [`text`].
pub unsafe fn file_path<'a>(name: &str, pointer: *const c_char) -> Result<&'a Path> {
    check_pointer(name, pointer, 1)?;
    // SAFETY: just checked, or promised by the caller.
    #[cfg(unix)]
    let path: &std::ffi::OsStr =
        std::os::unix::ffi::OsStrExt::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes());
    // SAFETY: the caller's promise is passed on.
    #[cfg(not(unix))]
    let path = unsafe { text(name, pointer) }?;
    Ok(Path::new(path))
}

/// Memory of the caller's that is checked before the work and written after it.
///
/// It is never a slice, since it may be uninitialised and may overlap an input.
pub struct Output<'a, T> {
    name: &'a str,
    pointer: *mut T,
    length: usize,
}

impl<'a, T> Output<'a, T> {
    /// # Safety
    /// `pointer` is NULL, or has room for `length` values for as long as the result lives.
    pub unsafe fn new(name: &'a str, pointer: *mut T, length: usize) -> Result<Self> {
        if length > 0 {
            check_pointer(name, pointer, length)?;
        }
        Ok(Self { name, pointer, length })
    }

    /// An output that takes nothing when it is NULL.
    ///
    /// # Safety
    /// As for [`Output::new`].
    pub unsafe fn optional(name: &'a str, pointer: *mut T, length: usize) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Self::new(name, pointer, if pointer.is_null() { 0 } else { length }) }
    }

    /// Checks that an array of this shape would fill the output exactly.
    pub fn check_shape(&self, shape: &[usize]) -> Result<()> {
        check_length(self.name, self.length, shape)
    }

    pub fn fill(self, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().take(self.length).enumerate() {
            // SAFETY: `new` vouches for `length` values.
            unsafe { self.pointer.add(index).write(value) };
        }
    }
}

/// Gives `text` to a caller with room for `capacity` bytes, or only its size if `out` is NULL.
///
/// # Safety
/// As for [`Output::new`], with room for `capacity` bytes at `out` and for one value at `needed`.
pub unsafe fn write_text(
    text: &CStr,
    out: *mut c_char,
    capacity: i64,
    needed: *mut i64,
) -> Result<()> {
    let capacity = size("capacity", capacity)?;
    let bytes = text.to_bytes_with_nul();
    let asks_size = out.is_null() && capacity == 0 && !needed.is_null();
    // SAFETY: the caller's promise is passed on.
    let (out, needed) =
        unsafe { (Output::new("value", out, capacity)?, Output::optional("needed", needed, 1)?) };
    needed.fill([bytes.len() as i64]);
    let length = bytes.len();
    let is_enough = asks_size || length <= capacity;
    ensure!(is_enough, Argument, "the text needs {length} bytes, but capacity is {capacity}");
    out.fill(bytes.iter().map(|&byte| byte as c_char));
    Ok(())
}
