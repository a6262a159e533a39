//! Sharing a process with a host program: its signals, its floating-point modes and its thread.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::Builder;
use std::time::Duration;

use crate::data::memory;
use crate::error::{Result, error};

const STACK_BYTES: usize = 8 << 20;
/// Often enough that Ctrl-C seems to act at once.
const POLL_PERIOD: Duration = Duration::from_millis(50);

thread_local! {
    static POLL: Cell<Option<*const dyn Fn()>> = const { Cell::new(None) };
}

/// Starts the thread `emc2d-NAME` through `spawn`. It inherits this thread's signal mask and
/// floating-point environment, so for that moment both are the library's.
pub fn start_thread<T>(name: &str, spawn: impl FnOnce(Builder) -> std::io::Result<T>) -> Result<T> {
    let builder = Builder::new().name(format!("emc2d-{name}")).stack_size(STACK_BYTES);
    // A thread that gets its stack but nothing more aborts the process as it starts.
    memory::headroom(STACK_BYTES).map_err(|cause| cause.at("cannot start a thread"))?;
    with_signals_blocked(|| with_default_arithmetic(|| spawn(builder)))
        .map_err(|cause| error!(Memory, "cannot start a thread: {cause}"))
}

/// Runs `body` with `poll` as what [`wait_for`] calls on this thread.
///
/// Give `None` around a call into the host, whose coroutines may enter other plans on this thread.
pub fn with_poll<T>(poll: Option<&dyn Fn()>, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<*const dyn Fn()>);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLL.set(self.0);
        }
    }
    // SAFETY: only the lifetime changes, and `Restore` takes the pointer back before that ends.
    let poll = poll.map(|poll| unsafe { std::mem::transmute::<&dyn Fn(), *const dyn Fn()>(poll) });
    let _restore = Restore(POLL.replace(poll));
    body()
}

/// The next message, or `None` once all senders have gone. Meanwhile the host may look for Ctrl-C.
pub fn wait_for<T>(messages: &Receiver<T>) -> Option<T> {
    let Some(poll) = POLL.get() else { return messages.recv().ok() };
    loop {
        // SAFETY: this runs inside the `with_poll` that set it.
        with_poll(None, || unsafe { (*poll)() });
        match messages.recv_timeout(POLL_PERIOD) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => return outcome.ok(),
        }
    }
}

/// Runs `body` with rounding to nearest, subnormal numbers and no traps, and then puts back the
/// host's modes and flags. Fortran programs often trap, and `-ffast-math` flushes to zero.
#[cfg(unix)]
pub fn with_default_arithmetic<T>(body: impl FnOnce() -> T) -> T {
    /// More room than any platform's `fenv_t` needs.
    type Environment = [u64; 16];
    unsafe extern "C" {
        fn fegetenv(saved: *mut Environment) -> libc::c_int;
        fn fesetenv(wanted: *const Environment) -> libc::c_int;
        #[cfg(not(target_os = "linux"))]
        #[cfg_attr(target_vendor = "apple", link_name = "_FE_DFL_ENV")]
        static __fe_dfl_env: Environment;
    }
    // C's macro FE_DFL_ENV.
    #[cfg(target_os = "linux")]
    let default = std::ptr::without_provenance(usize::MAX);
    #[cfg(not(target_os = "linux"))]
    let default = &raw const __fe_dfl_env;

    let mut saved = Environment::default();
    // SAFETY: `saved` has room for the environment, and only this thread's is changed.
    unsafe {
        fegetenv(&raw mut saved);
        fesetenv(default);
    }
    let result = body();
    // SAFETY: `fegetenv` has filled `saved`.
    unsafe { fesetenv(&raw const saved) };
    result
}

#[cfg(unix)]
fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised by the calls that first take them, and the mask is put back.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut blocked);
        // A fault goes to the thread that caused it, and the host's crash handler should see it.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&raw mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        result
    }
}

#[cfg(not(unix))]
pub fn with_default_arithmetic<T>(body: impl FnOnce() -> T) -> T {
    body()
}

#[cfg(not(unix))]
fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    body()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn blocks(signal: libc::c_int) -> bool {
        // SAFETY: without a new mask, the call only fills `mask`.
        unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &raw mut mask);
            libc::sigismember(&raw const mask, signal) == 1
        }
    }

    #[test]
    fn a_thread_takes_no_signal_but_its_own_faults() {
        let look = || [libc::SIGINT, libc::SIGALRM, libc::SIGSEGV].map(blocks);
        let thread = start_thread("test", |builder| builder.spawn(look)).unwrap();
        assert_eq!(thread.join().unwrap(), [true, true, false]);
        assert_eq!(look(), [false; 3]);
    }
}
