//! A plan's own threads, kept out of the host's way.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread::JoinHandle;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Result, ensure, error};
use crate::host;

pub struct Pool {
    threads: Option<ThreadPool>,
    handles: Vec<JoinHandle<()>>,
    process: u32,
}

/// The CPUs that this process may use: its affinity mask, within its container's quota.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Pool {
    pub fn new(n_threads: usize) -> Result<Self> {
        let mut pool = Self { threads: None, handles: Vec::new(), process: std::process::id() };
        let builder = ThreadPoolBuilder::new().num_threads(n_threads).spawn_handler(|thread| {
            let name = thread.index().to_string();
            let started = host::start_thread(&name, |builder| builder.spawn(|| thread.run()));
            pool.handles.push(started.map_err(std::io::Error::other)?);
            Ok(())
        });
        let threads =
            builder.build().map_err(|cause| error!(Memory, "{n_threads} threads: {cause}"))?;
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
        let (sender, done) = sync_channel(1);
        let threads = self.threads.as_ref().expect("a pool has threads until it is dropped");
        let job = Mutex::new(Some(move || drop(sender.send(work()))));
        let outcome = threads.in_place_scope(|scope| {
            // Always on one thread, since the allocator keeps what a thread frees for that thread.
            scope.spawn_broadcast(|_, thread| {
                let job = (thread.index() == 0).then(|| job.lock().ok()?.take());
                job.flatten().into_iter().for_each(|job| job());
            });
            meanwhile();
            host::wait_for(&done)
        });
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
