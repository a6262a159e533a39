//! NVIDIA's run-time compiler: choosing one that suits the driver and the device, and calling it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use super::library::{Library, Status, status_of};
use super::places;
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// Of CUDA.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Release {
    pub major: c_int,
    pub minor: c_int,
}

impl Release {
    /// The first whose NVRTC lists its architectures.
    pub const OLDEST: Self = Self { major: 11, minor: 2 };
}

impl fmt::Display for Release {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{}.{}", self.major, self.minor)
    }
}

fn check(call: &str, status: Status) -> Result<()> {
    let is_done = status == nvrtcResult::NVRTC_SUCCESS as Status;
    ensure!(is_done, Device, "{call} failed with NVRTC error {status}");
    Ok(())
}

macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the program is alive, and each pointer is to as much as the call needs.
        unsafe { status_of!($library, sys::$function($($argument),*)) }
            .and_then(|status| check(stringify!($function), status))
    };
}

/// One of a program's outputs, from the call that gives its size and the one that copies it.
macro_rules! fetch {
    ($program:expr, $size_of:ident, $copy:ident) => {{
        let mut size = 0;
        call!($program.library, $size_of($program.handle, &raw mut size))?;
        let mut bytes: Vec<u8> = memory::zeros(size)?;
        call!($program.library, $copy($program.handle, bytes.as_mut_ptr().cast::<c_char>()))?;
        bytes
    }};
}

struct Program<'a> {
    library: &'a Library,
    handle: nvrtcProgram,
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        let _ = call!(self.library, nvrtcDestroyProgram(&raw mut self.handle));
    }
}

pub struct Compiler {
    library: Library,
    /// NVRTC opens this by its bare name, which works in any folder once it is loaded.
    _builtins: Option<Library>,
    pub release: Release,
    /// Such as 90 for sm_90.
    architectures: Vec<c_int>,
}

impl Compiler {
    fn new(library: Library) -> Result<Self> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        call!(library, nvrtcVersion(&raw mut major, &raw mut minor))?;
        let (release, least) = (Release { major, minor }, Release::OLDEST);
        ensure!(release >= least, Device, "it is NVRTC {release}, and {least} is needed");
        call!(library, nvrtcGetNumSupportedArchs(&raw mut count))?;
        let mut architectures = vec![0; count as usize];
        call!(library, nvrtcGetSupportedArchs(architectures.as_mut_ptr()))?;
        let builtins = library.path.with_file_name(format!("libnvrtc-builtins.so.{release}"));
        Ok(Self { library, _builtins: Library::open(&builtins), release, architectures })
    }

    /// The newest architecture that a device can run.
    fn target(&self, device: c_int) -> Result<c_int> {
        let known = self.architectures.iter().copied().filter(|&known| known <= device).max();
        known.ok_or_else(|| error!(Device, "NVRTC {} cannot compile for sm_{device}", self.release))
    }

    /// A driver runs the CUBIN of all of its major release, but no PTX that is newer than itself.
    fn suiting(self, driver: Release, device: c_int) -> Result<Self> {
        let (release, gives_cubin) = (self.release, self.target(device)? == device);
        ensure!(
            if gives_cubin { release.major <= driver.major } else { release <= driver },
            Device,
            "the driver is for CUDA {driver}, and cannot run what NVRTC {release} makes"
        );
        Ok(self)
    }

    /// The first that knows the device, or else the first whose PTX the driver can finish.
    fn search(driver: Release, device: c_int) -> Result<Self> {
        let (mut older, mut reasons) = (None, String::new());
        for path in places::compilers() {
            let Some(library) = Library::open(&path) else { continue };
            match Self::new(library).and_then(|found| found.suiting(driver, device)) {
                Ok(found) if found.architectures.contains(&device) => return Ok(found),
                Ok(found) => older = older.or(Some(found)),
                // The loader finds again, by their bare names, those on the library path.
                Err(cause) if path.is_relative() && reasons.contains(&cause.to_string()) => {}
                Err(cause) => reasons += &format!(" ({}: {cause})", path.display()),
            }
        }
        let lack = if reasons.is_empty() { "libnvrtc.so was not found" } else { "none suits" };
        older.ok_or_else(|| {
            let remedy = "set CUDA_HOME to a toolkit, or install the Python package as emc2d[cuda]";
            error!(Device, "no compiler: {lack}{reasons}; {remedy}")
        })
    }

    /// For a process's one driver, and a device's architecture.
    pub fn find(driver: Release, device: c_int) -> Result<Arc<Self>> {
        // The search loads and unloads large libraries.
        static FOUND: Mutex<BTreeMap<c_int, Arc<Compiler>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = found.get(&device) {
            return Ok(Arc::clone(known));
        }
        let compiler = Arc::new(Self::search(driver, device)?);
        Ok(Arc::clone(found.entry(device).or_insert(compiler)))
    }

    /// Gives the binary and the log. The binary is CUBIN, since a driver older than the compiler
    /// rejects its PTX. Only a device newer than the compiler gets PTX, for its driver to finish.
    pub fn compile(&self, text: &str, device: c_int, more: &[&str]) -> Result<(Vec<u8>, String)> {
        let (library, target) = (&self.library, self.target(device)?);
        let kind = if target == device { "sm" } else { "compute" };
        let architecture = format!("--gpu-architecture={kind}_{target}");
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        // NVRTC 11 would take the source for C++98.
        let always = [architecture.as_str(), "--ftz=true", "--std=c++17"];
        let options = always.into_iter().chain(more.iter().copied());
        let options: Vec<_> = options.map(c_string).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (text, name, mut handle) = (c_string(text), c"emc2d.cu".as_ptr(), null_mut());
        call!(
            library,
            nvrtcCreateProgram(&raw mut handle, text.as_ptr(), name, 0, null(), null())
        )?;
        let program = Program { library, handle };
        let compiled =
            call!(library, nvrtcCompileProgram(handle, options.len() as c_int, options.as_ptr()));
        let log = fetch!(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        compiled.map_err(|cause| error!(Device, "{cause}: {log}"))?;
        let binary = if target == device {
            fetch!(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
        } else {
            fetch!(program, nvrtcGetPTXSize, nvrtcGetPTX)
        };
        Ok((binary, log))
    }
}
