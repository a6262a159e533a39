//! NVIDIA's run-time compiler.

use std::ffi::{CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use crate::data::memory;
use crate::error::{Result, ensure, error};

fn check(call: &str, result: nvrtcResult) -> Result<()> {
    let is_done = result == nvrtcResult::NVRTC_SUCCESS;
    ensure!(is_done, Device, "{call} failed with NVRTC error {}", result as u32);
    Ok(())
}

macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: `Compiler::find` has seen the library, and each pointer is to as much as the call needs.
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}

struct Source(nvrtcProgram);

impl Drop for Source {
    fn drop(&mut self) {
        let _ = call!(nvrtcDestroyProgram(&raw mut self.0));
    }
}

impl Source {
    fn fetch(
        &self,
        size_of: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        copy: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive.
        check("sizing the output", unsafe { size_of(self.0, &raw mut size) })?;
        let mut bytes: Vec<u8> = memory::zeros(size)?;
        // SAFETY: there is room for what it has just asked for.
        check("fetching the output", unsafe { copy(self.0, bytes.as_mut_ptr().cast()) })?;
        Ok(bytes)
    }
}

pub struct Compiler {
    pub version: String,
    pub major: c_int,
    /// Such as 90 for sm_90, ascending.
    architectures: Vec<c_int>,
}

impl Compiler {
    pub fn find() -> Result<Self> {
        // The probe loads and unloads a large library.
        static PRESENT: OnceLock<bool> = OnceLock::new();
        // SAFETY: loading NVRTC runs only NVIDIA's own start-up code.
        let is_present = *PRESENT.get_or_init(|| unsafe { sys::is_culib_present() });
        ensure!(
            is_present,
            Device,
            "no compiler: libnvrtc.so was not found; add the CUDA toolkit's lib folder to LD_LIBRARY_PATH"
        );
        let (mut major, mut minor, mut count) = (0, 0, 0);
        call!(nvrtcVersion(&raw mut major, &raw mut minor))?;
        let version = format!("NVRTC {major}.{minor}");
        // Older ones lack calls, and cudarc would panic.
        let is_recent = (major, minor) >= (11, 2);
        ensure!(is_recent, Device, "too old: {version} was found, and 11.2 is needed");
        call!(nvrtcGetNumSupportedArchs(&raw mut count))?;
        let mut architectures = vec![0; count as usize];
        call!(nvrtcGetSupportedArchs(architectures.as_mut_ptr()))?;
        Ok(Self { version, major, architectures })
    }

    /// The newest architecture that a device can run.
    pub fn target(&self, device: c_int) -> Result<c_int> {
        let known = self.architectures.iter().copied().filter(|&known| known <= device).max();
        known.ok_or_else(|| {
            error!(Device, "too old: {} cannot compile for sm_{device}", self.version)
        })
    }

    /// Gives the binary and the log. The binary is CUBIN, since a driver older than the compiler
    /// rejects its PTX. Only a device newer than the compiler gets PTX, for its driver to finish.
    pub fn compile(&self, text: &str, device: c_int, more: &[&str]) -> Result<(Vec<u8>, String)> {
        let target = self.target(device)?;
        let kind = if target == device { "sm" } else { "compute" };
        let architecture = format!("--gpu-architecture={kind}_{target}");
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        let options = [architecture.as_str(), "--ftz=true"].into_iter().chain(more.iter().copied());
        let options: Vec<_> = options.map(c_string).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (text, mut program) = (c_string(text), null_mut());
        let name = c"emc2d.cu".as_ptr();
        call!(nvrtcCreateProgram(&raw mut program, text.as_ptr(), name, 0, null(), null()))?;
        let source = Source(program);
        let compiled =
            call!(nvrtcCompileProgram(program, options.len() as c_int, options.as_ptr()));
        let log = source.fetch(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        compiled.map_err(|cause| error!(Device, "{cause}: {log}"))?;
        let binary = if target == device {
            source.fetch(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?
        } else {
            source.fetch(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)?
        };
        Ok((binary, log))
    }
}
