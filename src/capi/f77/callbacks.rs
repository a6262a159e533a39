//! C's callbacks, each of which calls the Fortran subroutine that is its context.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

use super::arguments::address;
use crate::capi::handle::Handle;

type Progress = unsafe extern "C" fn(plan: &mut i64, iteration: &mut i32, cancel: &mut c_int);
type Poll = unsafe extern "C" fn(plan: &mut i64);
type Log = unsafe extern "C" fn(message: *const c_char, length: usize);
type Sum = unsafe extern "C" fn(values: *mut f64, length: &mut i32, code: &mut c_int);

pub unsafe extern "C" fn progress(plan: *mut Handle, iteration: i64, to: *mut c_void) -> c_int {
    let mut cancel = 0;
    // SAFETY: the host gave a subroutine with these arguments.
    unsafe {
        transmute::<*mut c_void, Progress>(to)(
            &mut address(plan),
            &mut (iteration as i32),
            &mut cancel,
        );
    }
    cancel
}

pub unsafe extern "C" fn poll(plan: *mut Handle, to: *mut c_void) {
    // SAFETY: likewise.
    unsafe { transmute::<*mut c_void, Poll>(to)(&mut address(plan)) }
}

pub unsafe extern "C" fn log(message: *const c_char, to: *mut c_void) {
    // SAFETY: likewise, and a warning is a C string.
    unsafe { transmute::<*mut c_void, Log>(to)(message, CStr::from_ptr(message).count_bytes()) }
}

pub unsafe extern "C" fn sum(values: *mut f64, length: i64, to: *mut c_void) -> c_int {
    let mut code = 0;
    // SAFETY: likewise. Sums come in pieces whose length fits an integer.
    unsafe { transmute::<*mut c_void, Sum>(to)(values, &mut (length as i32), &mut code) };
    code
}
