//! Exports that make and free a plan, and those about the library itself.

use std::ffi::{c_char, c_int};

use super::arguments::{Output, size};
use super::guard::{self, guard};
use super::handle::Handle;
use crate::plan::Plan;

/// Makes a plan that sorts frames into `n_classes` classes, trying `n_rotations` angles of each.
///
/// With 0 for either the run is automatic: it chooses that number from the frames, and so too the
/// grid, the background and the beam centre, unless they are given. Read the facts "n_classes" and
/// "image_size" after iterating; "choices" says what it chose and why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_plan_create(
    n_classes: i64,
    n_rotations: i64,
    plan: *mut *mut Handle,
) -> c_int {
    guard(|| {
        let out = unsafe { Output::new("plan", plan, 1) }?;
        let plan = Plan::new(size("n_classes", n_classes)?, size("n_rotations", n_rotations)?)?;
        out.fill([Handle::create(plan)]);
        Ok(())
    })
}

/// Frees a plan. NULL is allowed. If a call is using the plan, as it is during a callback, that
/// call makes no more iterations or callbacks, and frees the plan as it returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_plan_destroy(plan: *mut Handle) {
    guard::guard_release(|| {
        if !plan.is_null() {
            unsafe { Handle::destroy(plan) };
        }
        Ok(())
    });
}

/// The message of this thread's last failure, or "". Never NULL; valid until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn emc2d_last_error() -> *const c_char {
    guard::last_error()
}

/// The library's version, as "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn emc2d_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
