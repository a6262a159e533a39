//! Turns errors and panics into a code and a message for the calling thread.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::data::memory;
use crate::error::{Error, ErrorKind, Result, error};
use crate::host;

/// Success.
pub const EMC2D_OK: c_int = 0;
/// An argument is wrong.
pub const EMC2D_ERROR_ARGUMENT: c_int = 1;
/// The call needs something that the plan does not have yet, or no longer allows.
pub const EMC2D_ERROR_STATE: c_int = 2;
/// Memory ran out.
pub const EMC2D_ERROR_MEMORY: c_int = 3;
/// A device failed or is missing.
pub const EMC2D_ERROR_DEVICE: c_int = 4;
/// A file cannot be read or written.
pub const EMC2D_ERROR_FILE: c_int = 5;
/// The caller stopped the work.
pub const EMC2D_ERROR_CANCELLED: c_int = 6;
/// Another call is using the plan.
pub const EMC2D_ERROR_BUSY: c_int = 7;
/// This build cannot do that.
pub const EMC2D_ERROR_UNSUPPORTED: c_int = 8;
/// A fault in the library.
pub const EMC2D_ERROR_INTERNAL: c_int = 9;

/// The bytes that a call may take before it checks for itself, or in order to word its error.
const BYTES_TO_START: usize = 1 << 20;

thread_local! {
    /// Whether the last failure came with too little memory for a message.
    static IS_STARVED: Cell<bool> = const { Cell::new(false) };
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
    static INSIDE_CALL: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of an export and gives its code.
pub fn guard(body: impl FnOnce() -> Result<()>) -> c_int {
    if !memory::is_free(BYTES_TO_START) {
        IS_STARVED.set(true);
        return EMC2D_ERROR_MEMORY;
    }
    guard_release(body)
}

/// [`guard`] for work that gives memory back, and so must run however little is free.
pub fn guard_release(body: impl FnOnce() -> Result<()>) -> c_int {
    let was_inside = INSIDE_CALL.replace(true);
    // A plan stays whole through a panic, since it commits a change only once the work is done.
    let outcome = host::with_default_arithmetic(|| {
        panic::catch_unwind(AssertUnwindSafe(|| {
            silence_own_panics();
            body()
        }))
    });
    INSIDE_CALL.set(was_inside);
    let Err(failure) = outcome.unwrap_or_else(|payload| Err(fault(&*payload))) else {
        return EMC2D_OK;
    };
    IS_STARVED.set(false);
    // The slot is gone only while the thread exits, which `last_error` reports.
    let _ = LAST_ERROR.try_with(|slot| slot.replace(Some(c_string(&failure.to_string()))));
    code(failure.kind())
}

pub fn last_error() -> *const c_char {
    if IS_STARVED.get() {
        return c"out of memory: less than 1 MB is free".as_ptr();
    }
    let stored =
        LAST_ERROR.try_with(|slot| slot.borrow().as_deref().map_or(c"".as_ptr(), CStr::as_ptr));
    stored.unwrap_or(c"no message is kept for a thread that is exiting".as_ptr())
}

/// Text for C. A NUL inside it, which may come from a file, is spelled out so as not to cut it short.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

fn code(kind: ErrorKind) -> c_int {
    match kind {
        ErrorKind::Argument => EMC2D_ERROR_ARGUMENT,
        ErrorKind::State => EMC2D_ERROR_STATE,
        ErrorKind::Memory => EMC2D_ERROR_MEMORY,
        ErrorKind::Device => EMC2D_ERROR_DEVICE,
        ErrorKind::File => EMC2D_ERROR_FILE,
        ErrorKind::Cancelled => EMC2D_ERROR_CANCELLED,
        ErrorKind::Busy => EMC2D_ERROR_BUSY,
        ErrorKind::Unsupported => EMC2D_ERROR_UNSUPPORTED,
        ErrorKind::Internal => EMC2D_ERROR_INTERNAL,
    }
}

fn fault(payload: &(dyn Any + Send)) -> Error {
    let cause = (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a panic without a message");
    error!(Internal, "a fault in emc2d, which is worth reporting: {cause}")
}

/// Rust prints a panic before unwinding. Those of a Rust host that shares the hook still print.
fn silence_own_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let on_worker =
                || std::thread::current().name().is_some_and(|n| n.starts_with("emc2d-"));
            if !INSIDE_CALL.get() && !on_worker() {
                previous(info);
            }
        }));
    });
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::thread;

    use super::*;

    fn message() -> String {
        // SAFETY: `last_error` gives a C string that lasts until this thread's next failure.
        unsafe { CStr::from_ptr(last_error()) }.to_string_lossy().into_owned()
    }

    #[test]
    fn codes_are_the_numbers_of_the_error_kinds() {
        use ErrorKind::*;
        for kind in [Argument, State, Memory, Device, File, Cancelled, Busy, Unsupported, Internal]
        {
            assert_eq!(guard(|| Err(Error::new(kind, ""))), kind as c_int);
        }
    }

    #[test]
    fn a_message_is_whole_and_outlasts_a_success() {
        guard(|| Err(error!(File, "before\0after")));
        assert_eq!(guard(|| Ok(())), EMC2D_OK);
        assert_eq!(message(), "before\\0after");
        assert_eq!(thread::spawn(message).join().unwrap(), "");
    }

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(guard(|| panic!("on the caller")), EMC2D_ERROR_INTERNAL);
        assert!(message().ends_with("on the caller"));

        let worker = thread::Builder::new().name("emc2d-0".into());
        let code = guard(|| {
            let joined = worker.spawn(|| panic!("on worker {}", line!())).unwrap().join();
            joined.unwrap_or_else(|payload| panic::resume_unwind(payload))
        });
        assert_eq!(code, EMC2D_ERROR_INTERNAL);
        assert!(message().contains("on worker"));
    }

    #[test]
    fn a_panic_prints_nothing() {
        let rerun = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "--exact", "capi::guard::tests::a_panic_becomes_an_error"])
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&rerun.stdout).contains("1 passed"));
        assert_eq!(String::from_utf8_lossy(&rerun.stderr), "");
    }
}
