//! SIGINT, SIGTERM and SIGUSR1 ask a run to save and stop. Only the last passes through Open MPI's
//! `mpirun` without a SIGKILL behind it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use crate::error::{Result, error};

#[cfg(unix)]
const STOPPING: [libc::c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1];
#[cfg(not(unix))]
const STOPPING: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

static STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on, a signal sets `cancel` in place of ending the process.
pub fn catch(cancel: Arc<AtomicBool>) -> Result<()> {
    for signal in STOPPING {
        // The crate would also call the handler that PoCL installs, which ends the process.
        // SAFETY: the default action runs no code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        for flag in [&*STOP, &cancel] {
            signal_hook::flag::register(signal, Arc::clone(flag))
                .map_err(|cause| error!(State, "cannot catch signal {signal}: {cause}"))?;
        }
    }
    Ok(())
}

pub fn stop_requested() -> bool {
    STOP.load(SeqCst)
}

/// Makes a write past `ulimit -f` an error like a full disk, where it would end the process.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::default());
}
