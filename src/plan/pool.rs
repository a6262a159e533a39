//! A plan's own threads, kept out of the host's way.

use std::thread::JoinHandle;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Result, ensure, error};

pub struct Pool {
    threads: Option<ThreadPool>,
    handles: Vec<JoinHandle<()>>,
    process: u32,
}

/// The CPUs that this process may use: its affinity mask, within its container's quota.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Threads inherit the signal mask, so those started by `spawn` never take the host's signals.
#[cfg(unix)]
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised by the calls that first take them, and the mask is put back.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut blocked);
        // A fault goes to the thread that caused it, and the host's crash handler should see it.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&raw mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        result
    }
}

#[cfg(not(unix))]
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

/// Threads also inherit the host's floating-point traps, which Fortran programs often turn on.
/// The kernels compute on padding, so they need the default of none.
fn mask_floating_point_traps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            fn fedisableexcept(exceptions: libc::c_int) -> libc::c_int;
        }
        // SAFETY: it changes only this thread's control register, and ignores unknown bits.
        unsafe { fedisableexcept(-1) };
    }
}

impl Pool {
    pub fn new(n_threads: usize) -> Result<Self> {
        let mut pool = Self { threads: None, handles: Vec::new(), process: std::process::id() };
        let builder = ThreadPoolBuilder::new().num_threads(n_threads).spawn_handler(|thread| {
            let builder = std::thread::Builder::new()
                .name(format!("emc2d-{}", thread.index()))
                .stack_size(8 << 20);
            pool.handles.push(builder.spawn(|| {
                mask_floating_point_traps();
                thread.run();
            })?);
            Ok(())
        });
        let threads = with_signals_blocked(|| builder.build())
            .map_err(|cause| error!(Memory, "could not start {n_threads} threads: {cause}"))?;
        pool.threads = Some(threads);
        Ok(pool)
    }

    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.run_beside(work, || ())
    }

    /// Runs `work` on the pool while this thread runs `meanwhile`, and waits for both.
    pub fn run_beside<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T> + Send,
        meanwhile: impl FnOnce(),
    ) -> Result<T> {
        ensure!(
            self.process == std::process::id(),
            State,
            "this plan's threads did not survive the fork: create a new plan in the child process"
        );
        let mut outcome = None;
        self.threads.as_ref().expect("a pool has threads until it is dropped").in_place_scope(
            |scope| {
                scope.spawn(|_| outcome = Some(work()));
                meanwhile();
            },
        );
        outcome.expect("a scope waits for its work, and passes a panic on")
    }
}

impl Drop for Pool {
    /// Waits for the threads, so that the host may then unload the library.
    fn drop(&mut self) {
        let (threads, handles) = (self.threads.take(), std::mem::take(&mut self.handles));
        if self.process == std::process::id() {
            drop(threads);
            handles.into_iter().for_each(|handle| drop(handle.join()));
        } else {
            // After a fork they do not exist, and their locks may be held for ever.
            std::mem::forget((threads, handles));
        }
    }
}
