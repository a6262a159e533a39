//! Fortran's numbers, strings and indices to and from C's.
//!
//! A function that is `unsafe` trusts that a pointer is NULL or leads to as many values as it is told.

use std::ffi::{CStr, CString, c_char, c_int};

use crate::capi::arguments::{Output, input, size, text};
use crate::capi::guard::{EMC2D_OK, guard, last_error};
use crate::capi::handle::Handle;
use crate::data::memory;
use crate::error::{Error, ErrorKind, Result, ensure, error};

/// The arrays that hold numbers of classes.
const OF_CLASSES: [&CStr; 2] = [c"label", c"class_duplicate_of"];

/// Runs the body of an export, and gives its code to `status`.
pub unsafe fn report(status: *mut c_int, body: impl FnOnce() -> Result<()>) {
    let code = guard(body);
    // SAFETY: promised by the caller.
    if let Ok(status) = unsafe { Output::optional("status", status, 1) } {
        status.fill([code]);
    }
}

/// The message of this thread's last failure.
pub fn message<'a>() -> &'a CStr {
    // SAFETY: it is a C string, and each caller has done with it before the next failure.
    unsafe { CStr::from_ptr(last_error()) }
}

/// The outcome of a C call.
pub fn passed(code: c_int) -> Result<()> {
    if code == EMC2D_OK {
        return Ok(());
    }
    let (kind, message) = (ErrorKind::from_code(code as u8), message().to_string_lossy());
    let is_index = |rest: &str| rest.trim_start_matches('-').starts_with(char::is_numeric);
    let has_index = ["frame ", "frames ", "pixel ", "element "]
        .iter()
        .any(|word| message.split(word).skip(1).any(is_index));
    let note = if has_index { " (counting from 0)" } else { "" };
    Err(Error::new(kind.unwrap_or(ErrorKind::Internal), format!("{message}{note}")))
}

pub unsafe fn scalar<T: Copy>(name: &str, value: *const T) -> Result<T> {
    // SAFETY: promised by the caller.
    unsafe { input(name, value, 1) }.map(|values| values[0])
}

/// An `integer*8` holds the plan's address.
pub unsafe fn handle(plan: *const i64) -> Result<*mut Handle> {
    // SAFETY: promised by the caller.
    let address = unsafe { scalar("plan", plan) }?;
    ensure!(address != 0, Argument, "the plan has not been created, or has been destroyed");
    Ok(std::ptr::with_exposed_provenance_mut(address as usize))
}

pub fn address(plan: *mut Handle) -> i64 {
    plan.expose_provenance() as i64
}

pub fn from_zero(name: &str, index: i32) -> Result<i64> {
    ensure!(index >= 1, Argument, "{name} is {index}, but indices count from 1");
    Ok(i64::from(index) - 1)
}

/// Each of `length` indices, less 1.
pub unsafe fn all_from_zero<T: From<i32>>(
    name: &str,
    indices: *const i32,
    length: i64,
) -> Result<Vec<T>> {
    // SAFETY: promised by the caller.
    let indices = unsafe { input(name, indices, size(&format!("the length of {name}"), length)?) }?;
    if let Some((place, index)) = (1..).zip(indices).find(|(_, index)| **index < 1) {
        return Err(error!(Argument, "{name}({place}) is {index}, but indices count from 1"));
    }
    memory::collect(indices.iter().map(|index| (index - 1).into()))
}

/// Adds 1 to each of the `length` numbers of classes that a C call has written.
pub unsafe fn count_from_one<T: Copy + From<u8> + std::ops::Add<Output = T>>(
    classes: *mut T,
    length: i64,
) {
    for index in 0..if classes.is_null() { 0 } else { length as usize } {
        // SAFETY: promised by the caller.
        unsafe { *classes.add(index) = *classes.add(index) + T::from(1) };
    }
}

pub fn is_of_classes(array: &CStr) -> bool {
    OF_CLASSES.contains(&array)
}

/// Fortran 77 has no bytes, so the mask is of integers.
pub unsafe fn mask_bytes(mask: *const i32, n_pixels: i64) -> Result<Vec<u8>> {
    // SAFETY: promised by the caller.
    let mask = unsafe { input("mask", mask, size("n_pixels", n_pixels)?) }?;
    if let Some((place, value)) = (1..).zip(mask).find(|(_, value)| !(0..=2).contains(*value)) {
        return Err(error!(Argument, "mask({place}) is {value}, but must be 0, 1 or 2"));
    }
    memory::collect(mask.iter().map(|&value| value as u8))
}

/// Writes numbers that must fit an `integer`, or none of them.
pub unsafe fn put_integers(name: &str, out: *mut i32, values: &[i64]) -> Result<()> {
    let narrow = |&value: &i64| {
        i32::try_from(value).map_err(|_| error!(Argument, "{value} is too large for an integer"))
    };
    let values = values.iter().map(narrow).collect::<Result<Vec<_>>>()?;
    // SAFETY: promised by the caller.
    unsafe { Output::new(name, out, values.len()) }.map(|out| out.fill(values))
}

/// Without its trailing blanks.
pub unsafe fn string(name: &str, characters: *const c_char, length: usize) -> Result<CString> {
    // SAFETY: promised by the caller.
    let bytes: &[u8] = unsafe { input(name, characters.cast(), length) }?;
    let end = bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    CString::new(memory::copy(&bytes[..end])?).map_err(|_| error!(Argument, "{name} holds a NUL"))
}

/// An array of `count` strings of one length.
pub unsafe fn strings(
    name: &str,
    characters: *const c_char,
    length: usize,
    count: i64,
) -> Result<Vec<CString>> {
    let starts = 0..size(&format!("the number of {name}"), count)?;
    // SAFETY: promised by the caller.
    starts.map(|at| unsafe { string(name, characters.wrapping_add(at * length), length) }).collect()
}

/// Writes as much of `text` as fits, and blanks after it.
pub unsafe fn pad(text: &[u8], out: *mut c_char, length: usize) -> Result<()> {
    let characters = text.iter().chain(std::iter::repeat(&b' ')).map(|&byte| byte as c_char);
    // SAFETY: promised by the caller.
    unsafe { Output::new("the string", out, length) }.map(|out| out.fill(characters))
}

/// Writes the text of a C call whose last arguments are `value`, `capacity` and `needed`.
pub unsafe fn put_text(
    out: *mut c_char,
    length: usize,
    call: impl Fn(*mut c_char, i64, *mut i64) -> c_int,
) -> Result<()> {
    let mut needed = 0;
    passed(call(std::ptr::null_mut(), 0, &raw mut needed))?;
    let mut room: Vec<c_char> = memory::zeros(needed as usize)?;
    passed(call(room.as_mut_ptr(), needed, std::ptr::null_mut()))?;
    // SAFETY: the call has written a C string.
    let found = unsafe { text("the text", room.as_ptr()) }?;
    let needed = found.len();
    ensure!(
        needed <= length,
        Argument,
        "the text has {needed} characters, but value only {length}"
    );
    // SAFETY: promised by the caller.
    unsafe { pad(found.as_bytes(), out, length) }
}
