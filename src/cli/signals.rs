//! SIGINT, SIGTERM and SIGUSR1 ask a run to save and stop. Only the last passes through Open MPI's
//! `mpirun` without a SIGKILL behind it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

static STOP: AtomicBool = AtomicBool::new(false);
static INTERRUPT: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// Only the first signal interrupts, so that a second cannot cut the last save short.
extern "C" fn ask_to_stop(_: c_int) {
    if !STOP.swap(true, SeqCst)
        && let Some(interrupt) = INTERRUPT.get()
    {
        interrupt.store(true, SeqCst);
    }
}

/// From now on, a signal sets `interrupt` in place of ending the process.
pub fn catch(interrupt: Arc<AtomicBool>) {
    INTERRUPT.get_or_init(|| interrupt);
    #[cfg(not(unix))]
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler touches only atomics.
        unsafe { libc::signal(signal, ask_to_stop as *const () as usize) };
    }
    #[cfg(unix)]
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1] {
        // SAFETY: the handler touches only atomics, and zeros are a valid `sigaction`.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ask_to_stop as *const () as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub fn stop_requested() -> bool {
    STOP.load(SeqCst)
}

/// Makes a write past `ulimit -f` an error like a full disk, where it would end the process.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal runs no code.
    #[cfg(unix)]
    let _ = unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}
