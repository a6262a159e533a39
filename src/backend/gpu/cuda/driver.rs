//! Finding and starting NVIDIA's driver, and the errors of its calls.

use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUresult};

use super::library::{Library, Status, status_of};
use super::nvrtc::Release;
use super::places;
use crate::backend::gpu::device::Owner;
use crate::error::{Error, ErrorKind, Result, bail, ensure};

pub static OWNER: Owner = Owner::none();

/// What a toolkit's stub answers, and what those before CUDA 11.1 did.
const STUB_STATUSES: [Status; 2] = [CUresult::CUDA_ERROR_STUB_LIBRARY as Status, Status::MAX];
pub const NO_DEVICE: &str = "no device: NVIDIA's driver found none";

/// The first library that is no stub, and what came of starting it.
fn find() -> Result<(Library, Status)> {
    let mut stubs = Vec::new();
    for library in places::drivers().iter().filter_map(|path| Library::open(path)) {
        // SAFETY: it takes no pointer.
        match unsafe { status_of!(library, sys::cuInit(0)) } {
            Ok(status) if !STUB_STATUSES.contains(&status) => return Ok((library, status)),
            _ => stubs.push(library.path.display().to_string()),
        }
    }
    let absent = "no library: NVIDIA's driver, libcuda.so.1, was not found";
    ensure!(!stubs.is_empty(), Unsupported, "{absent}");
    bail!(Device, "{absent}, but only a toolkit's stub ({})", stubs.join(", "))
}

static FOUND: LazyLock<Result<(Library, Status)>> = LazyLock::new(find);

pub fn library() -> Result<&'static Library> {
    FOUND.as_ref().map(|(library, _)| library).map_err(Clone::clone)
}

/// As cudarc declares it, it would not take a status of a newer driver.
type NameError = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;

pub fn check(call: &str, status: Status) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS as Status {
        return Ok(());
    }
    let is_memory = status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status;
    let kind = if is_memory { ErrorKind::Memory } else { ErrorKind::Device };
    let mut name = null();
    // SAFETY: the driver leaves NULL, or a string of its own that lasts.
    let name = unsafe {
        library()?.symbol::<NameError>("cuGetErrorName")?(status, &raw mut name);
        if name.is_null() { "unknown".into() } else { CStr::from_ptr(name).to_string_lossy() }
    };
    Err(Error::new(kind, format!("{call} failed with error {status} ({name})")))
}

/// `call!(context, function(..))` makes the context current for the call.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        driver::library()
            // SAFETY: every handle comes from a live `Owned`, and each pointer is to as much as the
            // call needs.
            .and_then(|library| unsafe { status_of!(library, sys::$function($($argument),*)) })
            .and_then(|status| driver::check(stringify!($function), status))
    };
    ($context:expr, $function:ident($($argument:expr),*)) => {
        $context.within(|| call!($function($($argument),*)))
    };
}
pub(super) use call;

/// Gives the release of CUDA that the driver is for.
pub fn start() -> Result<Release> {
    OWNER.check()?;
    let &(ref library, started) = FOUND.as_ref().map_err(Clone::clone)?;
    ensure!(started != CUresult::CUDA_ERROR_NO_DEVICE as Status, Unsupported, "{NO_DEVICE}");
    check("cuInit", started)?;
    OWNER.claim();
    let mut version = 0;
    // SAFETY: there is room for the number.
    let status = unsafe { status_of!(library, sys::cuDriverGetVersion(&raw mut version)) };
    check("cuDriverGetVersion", status?)?;
    let release = Release { major: version / 1000, minor: version % 1000 / 10 };
    let least = Release::OLDEST;
    ensure!(
        release >= least,
        Device,
        "too old: the driver is for CUDA {release}, and {least} is needed"
    );
    Ok(release)
}
