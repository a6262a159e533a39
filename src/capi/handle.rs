//! A plan as C holds it: one thread at a time, which callbacks may enter again.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::guard::{c_string, guard};
use crate::error::{Result, ensure, error};
use crate::host;
use crate::plan::{Driver, Plan};

/// Runs after each iteration; `iteration` is the number that the plan has made in all. Return 0 to
/// go on, or anything else to end the call with `EMC2D_ERROR_CANCELLED`.
pub type ProgressCallback =
    Option<unsafe extern "C" fn(plan: *mut Handle, iteration: i64, context: *mut c_void) -> c_int>;

/// Runs every 50 ms or sooner during an iteration or `emc2d_label`. It may call only `emc2d_cancel`.
pub type PollCallback = Option<unsafe extern "C" fn(plan: *mut Handle, context: *mut c_void)>;

/// Receives a warning. `message` is valid until the callback returns.
pub type LogCallback = Option<unsafe extern "C" fn(message: *const c_char, context: *mut c_void)>;

/// `Handle::owner` when no call is running.
const IDLE: usize = 0;
/// The bit of `Handle::owner` that tells the running call to free the handle when it ends.
const DESTROYED: usize = 1;

/// A classification: its detector, frames, options and model.
pub struct Handle {
    /// The token of the thread inside a call. Only that thread touches the cells below.
    owner: AtomicUsize,
    /// Whether a cancel has come since the running call began.
    is_cancelled: AtomicBool,
    /// Whether the host's progress or log callback is running, whose own calls are not cancelled.
    is_calling_back: AtomicBool,
    /// The plan's flag, which stops its workers.
    interrupt: Arc<AtomicBool>,
    plan: RefCell<Plan>,
    pub progress: Cell<(ProgressCallback, *mut c_void)>,
    pub poll: Cell<(PollCallback, *mut c_void)>,
    pub log: Cell<(LogCallback, *mut c_void)>,
}

/// An even number, not 0, that no other living thread has.
fn thread_token() -> usize {
    thread_local!(static ANCHOR: Cell<u16> = const { Cell::new(0) });
    ANCHOR.with(|anchor| anchor.as_ptr().addr())
}

impl Handle {
    pub fn create(plan: Plan) -> *mut Self {
        Box::into_raw(Box::new(Self {
            owner: AtomicUsize::new(IDLE),
            is_cancelled: AtomicBool::new(false),
            is_calling_back: AtomicBool::new(false),
            interrupt: plan.cancel_flag(),
            plan: RefCell::new(plan),
            progress: Cell::new((None, std::ptr::null_mut())),
            poll: Cell::new((None, std::ptr::null_mut())),
            log: Cell::new((None, std::ptr::null_mut())),
        }))
    }

    /// Ends the running call. It touches only atomics, so any thread and any handler may call it.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        if !self.is_calling_back.load(Ordering::SeqCst) {
            self.interrupt.store(true, Ordering::SeqCst);
        }
    }

    /// Frees the handle now, or stops the call that is using it and leaves the freeing to that call.
    ///
    /// # Safety
    /// `handle` comes from [`Handle::create`] and has not been destroyed.
    pub unsafe fn destroy(handle: *mut Self) {
        // SAFETY: the handle lives until the bit is set. After that it is ours only if it was idle.
        unsafe {
            (*handle).interrupt.store(true, Ordering::Relaxed);
            if (*handle).owner.fetch_or(DESTROYED, Ordering::AcqRel) == IDLE {
                drop(Box::from_raw(handle));
            }
        }
    }
}

/// This thread's right to use a handle, for the length of one export.
pub struct Call {
    handle: *mut Handle,
    from_callback: bool,
}

impl Call {
    /// # Safety
    /// `handle` is NULL, or comes from [`Handle::create`] and has not been freed.
    unsafe fn enter(handle: *mut Handle) -> Result<Self> {
        ensure!(!handle.is_null(), Argument, "plan is NULL");
        let token = thread_token();
        // SAFETY: promised by the caller.
        let owner = unsafe { &(*handle).owner };
        match owner.compare_exchange(IDLE, token, Ordering::Acquire, Ordering::Relaxed) {
            Ok(_) => {
                let call = Self { handle, from_callback: false };
                // A cancel that came before this call was meant for an earlier one.
                call.handle().is_cancelled.store(false, Ordering::SeqCst);
                call.handle().interrupt.store(false, Ordering::SeqCst);
                call.pass_on_cancel();
                Ok(call)
            }
            Err(other) if other == token => Ok(Self { handle, from_callback: true }),
            Err(other) if other & DESTROYED != 0 => {
                Err(error!(State, "cancelled, because the plan was destroyed"))
            }
            Err(_) => Err(error!(Busy, "the plan is busy with a call from another thread")),
        }
    }

    pub fn handle(&self) -> &Handle {
        // SAFETY: only the end of the outermost call frees a handle that has an owner.
        unsafe { &*self.handle }
    }

    fn is_destroyed(&self) -> bool {
        self.handle().owner.load(Ordering::Relaxed) & DESTROYED != 0
    }

    fn pass_on_cancel(&self) {
        if self.handle().is_cancelled.load(Ordering::SeqCst) || self.is_destroyed() {
            self.handle().interrupt.store(true, Ordering::SeqCst);
        }
    }

    /// Holds a cancel back while a callback runs, so that it cannot cut a checkpoint short.
    fn calling_back<T>(&self, callback: impl FnOnce() -> T) -> T {
        self.handle().is_calling_back.store(true, Ordering::SeqCst);
        self.handle().interrupt.store(false, Ordering::SeqCst);
        let result = callback();
        self.handle().is_calling_back.store(false, Ordering::SeqCst);
        self.pass_on_cancel();
        result
    }

    /// Lends out the plan, but not across the progress and log callbacks, which may borrow it too.
    pub fn with_plan<T>(&self, work: impl FnOnce(&mut Plan) -> Result<T>) -> Result<T> {
        let borrowed = self.handle().plan.try_borrow_mut();
        let mut plan =
            borrowed.map_err(|_| error!(Busy, "the plan is busy with an interrupted call"))?;
        work(&mut plan)
    }

    fn deliver_warnings(&self) {
        let warnings = self.with_plan(|plan| Ok(plan.take_warnings())).unwrap_or_default();
        let (Some(callback), context) = self.handle().log.get() else { return };
        for warning in warnings.iter().take_while(|_| !self.is_destroyed()) {
            // SAFETY: the host gave this function together with this context.
            self.calling_back(|| unsafe { callback(c_string(warning).as_ptr(), context) });
        }
    }
}

impl Driver for &Call {
    /// The poll callback runs meanwhile.
    fn lend<T>(&mut self, work: impl FnOnce(&mut Plan) -> Result<T>) -> Result<T> {
        let (callback, context) = self.handle().poll.get();
        let poll = || {
            if let Some(callback) = callback.filter(|_| !self.is_destroyed()) {
                // SAFETY: the host gave this function together with this context.
                unsafe { callback(self.handle, context) };
            }
        };
        host::with_poll(callback.and(Some(&poll)), || self.with_plan(work))
    }

    fn before_iterations(&mut self) -> Result<()> {
        self.deliver_warnings();
        ensure!(!self.is_destroyed(), Cancelled, "cancelled, because the plan was destroyed");
        Ok(())
    }

    /// Tells the host that an iteration has ended, and fails if the host wants no more.
    fn after_iteration(&mut self) -> Result<()> {
        self.deliver_warnings();
        let iteration = self.with_plan(|plan| plan.get_int("iteration"))?;
        if let (Some(callback), context) = self.handle().progress.get()
            && !self.is_destroyed()
        {
            // SAFETY: the host gave this function together with this context.
            let verdict =
                self.calling_back(|| unsafe { callback(self.handle, iteration, context) });
            ensure!(
                verdict == 0,
                Cancelled,
                "cancelled by the progress callback after iteration {iteration}"
            );
        }
        ensure!(!self.is_destroyed(), Cancelled, "cancelled, because the plan was destroyed");
        let is_cancelled = self.handle().is_cancelled.load(Ordering::SeqCst);
        ensure!(!is_cancelled, Cancelled, "cancelled after iteration {iteration}");
        Ok(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.from_callback {
            return;
        }
        if self.handle().owner.fetch_and(DESTROYED, Ordering::AcqRel) & DESTROYED != 0 {
            // SAFETY: `destroy` found this call running and left the handle to it.
            drop(unsafe { Box::from_raw(self.handle) });
        }
    }
}

/// # Safety
/// As for [`Call::enter`].
unsafe fn export(handle: *mut Handle, body: impl FnOnce(&Call) -> Result<()>) -> c_int {
    guard(|| {
        // SAFETY: the caller's promise is passed on.
        let call = unsafe { Call::enter(handle) }?;
        let outcome = body(&call);
        if !call.from_callback {
            call.deliver_warnings();
        }
        outcome
    })
}

/// The whole of an export that leaves the run as it is, and so is allowed inside a callback.
///
/// # Safety
/// `handle` is NULL, or comes from [`Handle::create`] and has not been freed.
pub unsafe fn getter(handle: *mut Handle, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    // SAFETY: the caller's promise is passed on.
    unsafe { export(handle, |call| call.with_plan(body)) }
}

/// The whole of an export that changes the plan.
///
/// # Safety
/// As for [`getter`].
pub unsafe fn setter(handle: *mut Handle, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    // SAFETY: the caller's promise is passed on.
    unsafe { exclusive(handle, |call| call.with_plan(body)) }
}

/// The whole of an export that sets or runs callbacks.
///
/// # Safety
/// As for [`getter`].
pub unsafe fn exclusive(handle: *mut Handle, body: impl FnOnce(&Call) -> Result<()>) -> c_int {
    let checked = |call: &Call| {
        ensure!(!call.from_callback, Busy, "the plan is busy: its callbacks may use only getters");
        body(call)
    };
    // SAFETY: the caller's promise is passed on.
    unsafe { export(handle, checked) }
}
