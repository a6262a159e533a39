//! Calls into `ocl::core`, kept from panicking, and the objects that they make.
//!
//! Its wrappers return errors, but panic at an error code that OpenCL 2.0 does not have, and its
//! objects panic when dropped if their release fails.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ocl::core::{self, Status};

use crate::backend::gpu::device::Owner;
use crate::error::{Error, ErrorKind, Result, error};

pub static OWNER: Owner = Owner::none();

fn translate(name: &str, cause: &core::Error) -> Error {
    let Some(status) = cause.api_status() else {
        // A build log comes between rows of hashes.
        let text = cause.to_string();
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("###"));
        return error!(Device, "{name} failed: {}", lines.collect::<Vec<_>>().join("\n"));
    };
    let kind = match status {
        Status::CL_MEM_OBJECT_ALLOCATION_FAILURE
        | Status::CL_INVALID_BUFFER_SIZE
        | Status::CL_OUT_OF_HOST_MEMORY => ErrorKind::Memory,
        _ => ErrorKind::Device,
    };
    Error::new(kind, format!("{name} failed with OpenCL error {} ({status})", status as i32))
}

/// `name` is that of OpenCL's function.
pub fn call<T>(name: &str, wrapper: impl FnOnce() -> core::Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(wrapper)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map_or("", String::as_str);
        let code = message.split('\'').nth(1).unwrap_or(message);
        error!(Device, "{name} failed with OpenCL error {code}")
    });
    outcome?.map_err(|cause| translate(name, &cause))
}

type Release<T> = unsafe fn(&T) -> core::Result<()>;

/// Ignores a failed release, and makes none in a forked child.
pub struct Owned<T> {
    object: ManuallyDrop<T>,
    release: Release<T>,
}

impl<T> Owned<T> {
    /// `release` is the function for the object's type.
    pub fn create(
        name: &str,
        release: Release<T>,
        wrapper: impl FnOnce() -> core::Result<T>,
    ) -> Result<Self> {
        Ok(Self { object: ManuallyDrop::new(call(name, wrapper)?), release })
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if OWNER.check().is_ok() {
            // SAFETY: this holds one reference, which nothing else gives up.
            let _ = call("release", || unsafe { (self.release)(&self.object) });
        }
    }
}
