//! The exports that cannot fail, or that must run however little memory is free.

use std::ffi::{CStr, c_char, c_int};

use super::arguments::{handle, message, pad, report};
use crate::capi::arguments::Output;
use crate::capi::life_cycle::{emc2d_plan_destroy, emc2d_version};
use crate::capi::running::emc2d_cancel;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_plan_destroy_(plan: *mut i64) {
    unsafe {
        if let (Ok(found), Ok(out)) = (handle(plan), Output::new("plan", plan, 1)) {
            out.fill([0]);
            emc2d_plan_destroy(found);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_last_error_(text: *mut c_char, length: usize) {
    drop(unsafe { pad(message().to_bytes(), text, length) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_version_(text: *mut c_char, length: usize) {
    drop(unsafe { pad(CStr::from_ptr(emc2d_version()).to_bytes(), text, length) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_cancel_(plan: *const i64, status: *mut c_int) {
    // Outside the guard, which a signal handler must not enter.
    unsafe {
        match (handle(plan), Output::optional("status", status, 1)) {
            (Ok(plan), Ok(status)) => status.fill([emc2d_cancel(plan)]),
            (found, _) => report(status, || found.map(drop)),
        }
    }
}
