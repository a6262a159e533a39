//! HDF5 serves one thread at a time, and a fork must wait for its turn too.
//!
//! A child forked in the middle of a call would inherit HDF5's lock, held by a thread that it does
//! not have. The `hdf5` crate's own lock cannot be given back safely in a child, so this one
//! stands in front of it.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
}

extern "C" fn enter() {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        HELD.set(Some(ManuallyDrop::new(TURN.lock().unwrap_or_else(PoisonError::into_inner))));
    }
}

extern "C" fn leave() {
    if DEPTH.replace(DEPTH.get() - 1) == 1 {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
}

/// This thread's right to use HDF5. It may be taken again inside itself.
pub struct Turn(std::marker::PhantomData<*const ()>);

pub fn turn() -> Turn {
    #[cfg(unix)]
    {
        use std::sync::atomic::{AtomicBool, Ordering};
        // Not a `Once`, which is itself a lock that a child could inherit.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.swap(true, Ordering::SeqCst) {
            // SAFETY: the three run on the thread that forks, and their code is never unloaded.
            unsafe { libc::pthread_atfork(Some(enter), Some(leave), Some(leave)) };
        }
    }
    enter();
    Turn(std::marker::PhantomData)
}

impl Drop for Turn {
    fn drop(&mut self) {
        leave();
    }
}

/// An object of HDF5's that outlives a turn, and takes another in order to close.
pub struct Closing<T>(Option<T>);

impl<T> From<T> for Closing<T> {
    fn from(object: T) -> Self {
        Self(Some(object))
    }
}

impl<T> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<T> Drop for Closing<T> {
    fn drop(&mut self) {
        let _turn = turn();
        self.0 = None;
    }
}
