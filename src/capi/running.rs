//! Exports that iterate, and the callbacks that they run.

use std::ffi::{c_int, c_void};

use super::arguments::size;
use super::guard::{EMC2D_OK, guard};
use super::handle::{Handle, LogCallback, PollCallback, ProgressCallback, exclusive};
use crate::error::error;
use crate::plan::{Driver, Goal, Plan, drive};

/// Makes exactly `n_iterations` iterations, each over all frames. Needs the detector and frames.
/// After a cancel or a failure the plan holds the last whole iteration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_iterate(plan: *mut Handle, n_iterations: i64) -> c_int {
    unsafe {
        exclusive(plan, |call| drive(call, size("n_iterations", n_iterations).map(Goal::Exactly)))
    }
}

/// Iterates until the fact "converged" is 1. Reaching `max_iterations` first is no error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_converge(plan: *mut Handle, max_iterations: i64) -> c_int {
    unsafe {
        exclusive(plan, |call| {
            drive(call, size("max_iterations", max_iterations).map(Goal::Converged))
        })
    }
}

/// Fits each frame's fluence, background weights and probability of being a hit, and finds its
/// class, for the getters to give. Needs classes and frames. The model stays as it is, and ready
/// for the next frames. It counts as no iteration, and is not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_label(plan: *mut Handle) -> c_int {
    unsafe { exclusive(plan, |mut call| call.lend(Plan::label)) }
}

/// Makes the call that is computing on the plan end with `EMC2D_ERROR_CANCELLED`, without waiting
/// for its iteration, and returns at once. The plan holds the last whole iteration, and can go on.
/// Any thread may call this, and so may a signal handler, while the plan exists. When no call is
/// running it does nothing. A progress callback's own calls are not cut short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_cancel(plan: *mut Handle) -> c_int {
    // Outside the guard, which a signal handler must not enter.
    match unsafe { plan.as_ref() } {
        Some(handle) => handle.cancel(),
        None => return guard(|| Err(error!(Argument, "plan is NULL"))),
    }
    EMC2D_OK
}

/// Sets the function that runs during each iteration, with the `context` to pass it. NULL removes
/// it. It is for interpreters, which learn of Ctrl-C only on the thread that is inside the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_poll_callback(
    plan: *mut Handle,
    callback: PollCallback,
    context: *mut c_void,
) -> c_int {
    unsafe {
        exclusive(plan, |call| {
            call.handle().poll.set((callback, context));
            Ok(())
        })
    }
}

/// Sets the function that runs after each iteration, with the `context` to pass it. NULL removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_progress_callback(
    plan: *mut Handle,
    callback: ProgressCallback,
    context: *mut c_void,
) -> c_int {
    unsafe {
        exclusive(plan, |call| {
            call.handle().progress.set((callback, context));
            Ok(())
        })
    }
}

/// Sets the function that receives warnings, with the `context` to pass it. NULL removes it.
/// Without one, warnings are dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_log_callback(
    plan: *mut Handle,
    callback: LogCallback,
    context: *mut c_void,
) -> c_int {
    unsafe {
        exclusive(plan, |call| {
            call.handle().log.set((callback, context));
            Ok(())
        })
    }
}
