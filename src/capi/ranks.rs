//! Exports that make a plan one rank of several.

use std::ffi::{c_int, c_void};

use super::handle::{Handle, setter};
use crate::cluster::Cluster;
use crate::host;

/// Replaces each of `length` values with its sum over the ranks, the same bits on all of them, as
/// `MPI_Allreduce` does. Returns 0, or anything else if it failed. It must not use the plan.
pub type SumCallback =
    Option<unsafe extern "C" fn(values: *mut f64, length: i64, context: *mut c_void) -> c_int>;

/// Makes the plan one rank of an MPI communicator; `MPI_Comm_c2f` gives its Fortran handle. The
/// library duplicates it, and never starts or ends MPI. A build without MPI answers
/// `EMC2D_ERROR_UNSUPPORTED`.
///
/// This call is collective, and so from then on are `emc2d_iterate`, `emc2d_converge` and
/// `emc2d_save`: every rank must make them, and a failure or a cancel on one reaches all. Each rank
/// gives the same options, detector and model, and only its own frames, which may be none. Frames
/// are ordered by rank. Getters are never collective, and describe the rank's own frames.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_communicator(plan: *mut Handle, fortran_handle: c_int) -> c_int {
    unsafe { setter(plan, |plan| plan.set_communicator(fortran_handle)) }
}

/// Like `emc2d_set_communicator`, in any build and over any transport: the plan becomes `rank` of
/// `n_ranks`, and passes `context` to the callback for every sum, already during this call.
/// NULL makes the plan a lone one again, which is not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_sum_callback(
    plan: *mut Handle,
    rank: i64,
    n_ranks: i64,
    callback: SumCallback,
    context: *mut c_void,
) -> c_int {
    // As a number it may follow the plan to whichever thread the host calls from next.
    let context = context.expose_provenance();
    unsafe {
        setter(plan, |plan| {
            let Some(callback) = callback else {
                plan.set_cluster(Cluster::ALONE);
                return Ok(());
            };
            plan.set_sum_callback(rank, n_ranks, move |values| {
                let context = std::ptr::with_exposed_provenance_mut(context);
                let sum = || callback(values.as_mut_ptr(), values.len() as i64, context);
                match host::with_poll(None, sum) {
                    0 => Ok(()),
                    code => Err(std::io::Error::other(format!("it returned {code}"))),
                }
            })
        })
    }
}
