//! CUDA's driver interface, as cudarc declares it, in libraries that are found at run time.
//!
//! Only calls that CUDA 11 has are used. They go to the device's primary context, which a host that
//! uses CUDA itself shares.

mod driver;
mod library;
pub(super) mod nvrtc;
mod places;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUevent_flags, CUstream_flags};

use self::driver::{NO_DEVICE, OWNER, call};
use self::library::status_of;
use self::nvrtc::{Compiler, Release};
use super::device::{Description, Device, Launch, Stream, nvidia_lanes};
use crate::error::{Result, ensure, error};

struct Context {
    device: sys::CUdevice,
    handle: usize,
}

impl Context {
    /// Leaves the thread's own context as it was, since this may be the host's thread.
    fn within(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        OWNER.check()?;
        call!(cuCtxPushCurrent_v2(self.handle as _))?;
        let (done, mut popped) = (work(), null_mut());
        done.and(call!(cuCtxPopCurrent_v2(&raw mut popped)))
    }

    fn own(self: &Arc<Self>, handle: usize, release: fn(usize) -> Result<()>) -> Owned {
        Owned { handle, release, context: Arc::clone(self) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = OWNER.check().and_then(|()| call!(cuDevicePrimaryCtxRelease_v2(self.device)));
    }
}

pub struct Owned {
    handle: usize,
    release: fn(usize) -> Result<()>,
    context: Arc<Context>,
}

/// Makes an object with a call that takes the place for its handle first.
macro_rules! create {
    ($context:expr, $function:ident($($argument:expr),*), $release:ident) => {{
        let mut handle = 0usize;
        call!($context, $function((&raw mut handle).cast() $(, $argument)*))
            .map(|()| $context.own(handle, |handle| call!($release(handle as _))))
    }};
}

// Device addresses are held as `usize`.
const _: () = assert!(size_of::<usize>() == size_of::<sys::CUdeviceptr>());

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.context.within(|| (self.release)(self.handle));
    }
}

fn attribute(device: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<c_int> {
    let mut value = 0;
    call!(cuDeviceGetAttribute(&raw mut value, which, device)).map(|()| value)
}

/// The device with that index, and its architecture.
fn find(index: c_int) -> Result<(sys::CUdevice, c_int)> {
    let mut device = 0;
    call!(cuDeviceGet(&raw mut device, index))?;
    let major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok((device, 10 * major + attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
}

fn describe(index: c_int, driver: Release) -> Result<Description> {
    let (device, architecture) = find(index)?;
    let (mut name, mut memory) = ([0u8; 256], 0);
    call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
    call!(cuDeviceTotalMem_v2(&raw mut memory, device))?;
    let compiler = Compiler::find(driver, architecture);
    let nvrtc = compiler.as_ref().map(|found| format!("NVRTC {}", found.release));
    let nvrtc = nvrtc.as_deref().unwrap_or("no usable NVRTC");
    let number = |which| attribute(device, which).map(|value| value as usize);
    // These serve only to estimate speeds, so a driver that withholds them can still be used.
    let figure = |which| number(which).unwrap_or(0) as f64;
    let hertz = |which| 1e3 * figure(which);
    // The memory moves a word on both edges of its clock.
    let bus_bytes = figure(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
    let bytes_per_second = 2.0 * bus_bytes * hertz(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    Ok(Description {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        software: format!("sm_{architecture}, CUDA {driver}, {nvrtc}"),
        is_gpu: true,
        memory,
        largest_buffer: memory,
        largest_group: number(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        shared_memory: number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
        compute_units: number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        clock_hz: hertz(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        lanes_per_unit: Some(nvidia_lanes(architecture as usize)),
        bytes_per_second: (bytes_per_second > 0.0).then_some(bytes_per_second),
        is_integrated: number(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        has_watchdog: number(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
        flaw: compiler.err().map(|cause| cause.to_string()),
    })
}

pub struct Cuda {
    streams: [Owned; 2],
    context: Arc<Context>,
    architecture: c_int,
}

pub struct Program {
    functions: HashMap<&'static str, usize>,
    module: Owned,
}

impl Cuda {
    fn stream(&self, stream: Stream) -> sys::CUstream {
        self.streams[stream as usize].handle as _
    }
}

impl Device for Cuda {
    const PRELUDE: &'static str = include_str!("../../../../kernels/prelude_cuda.h");
    type Buffer = Owned;
    type Pin = Owned;
    type Event = Owned;
    type Program = Program;

    fn list() -> Result<Vec<Description>> {
        let (release, mut count) = (driver::start()?, 0);
        call!(cuDeviceGetCount(&raw mut count))?;
        ensure!(count > 0, Unsupported, "{NO_DEVICE}");
        (0..count).map(|index| describe(index, release)).collect()
    }

    fn open(index: usize) -> Result<Self> {
        let ((device, architecture), mut handle) = (find(index as c_int)?, null_mut());
        call!(cuDevicePrimaryCtxRetain(&raw mut handle, device))?;
        let context = Arc::new(Context { device, handle: handle as usize });
        // These do not wait for the host's default stream, nor hold it up.
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let stream = || create!(context, cuStreamCreate(flags), cuStreamDestroy_v2);
        Ok(Self { streams: [stream()?, stream()?], context, architecture })
    }

    fn free_memory(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        call!(self.context, cuMemGetInfo_v2(&raw mut free, &raw mut total)).map(|()| free)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let compiler = Compiler::find(driver::start()?, self.architecture)?;
        Ok(compiler.compile(source, self.architecture, &[])?.0)
    }

    fn load(&self, binary: &[u8]) -> Result<Program> {
        let module =
            create!(self.context, cuModuleLoadData(binary.as_ptr().cast()), cuModuleUnload)?;
        Ok(Program { functions: HashMap::new(), module })
    }

    fn allocate(&self, bytes: usize) -> Result<Owned> {
        create!(self.context, cuMemAlloc_v2(bytes), cuMemFree_v2)
    }

    fn pin(&self, bytes: usize) -> Result<(Owned, NonNull<u8>)> {
        let pin = create!(self.context, cuMemHostAlloc(bytes, 0), cuMemFreeHost)?;
        let address = NonNull::new(pin.handle as *mut u8)
            .ok_or_else(|| error!(Memory, "no memory was pinned"))?;
        Ok((pin, address))
    }

    unsafe fn upload(&self, stream: Stream, from: &[u8], to: &Owned, at: usize) -> Result<()> {
        let (to, stream) = ((to.handle + at) as _, self.stream(stream));
        call!(self.context, cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream))
    }

    unsafe fn download(&self, from: &Owned, to: &mut [u8]) -> Result<()> {
        let (from, stream) = (from.handle as _, self.stream(Stream::Compute));
        call!(self.context, cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream))
    }

    fn clear(&self, buffer: &Owned, bytes: usize) -> Result<()> {
        let stream = self.stream(Stream::Compute);
        call!(self.context, cuMemsetD8Async(buffer.handle as _, 0, bytes, stream))
    }

    fn launch(&self, program: &mut Program, launch: Launch<Self>) -> Result<()> {
        let function = match program.functions.entry(launch.kernel) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let name = CString::new(launch.kernel).unwrap_or_default();
                let (module, mut function) = (program.module.handle as _, null_mut());
                call!(self.context, cuModuleGetFunction(&raw mut function, module, name.as_ptr()))?;
                *place.insert(function as usize)
            }
        };
        // In one packed block, whose size the driver can check. Each structure is whole 64-bit words.
        let mut words: Vec<usize> = bytemuck::pod_collect_to_vec(launch.sizes);
        words.extend(launch.buffers.iter().map(|buffer| buffer.handle));
        let mut size = size_of_val(&words[..]);
        let [end, block, block_size] = [0, 1, 2].map(|key: usize| key as *mut c_void);
        let mut extra = [block, words.as_mut_ptr().cast(), block_size, (&raw mut size).cast(), end];
        let (groups, items, stream) =
            (launch.n_groups as u32, launch.group_size as u32, self.stream(Stream::Compute));
        let (function, extra) = (function as _, extra.as_mut_ptr());
        call!(
            self.context,
            cuLaunchKernel(function, groups, 1, 1, items, 1, 1, 0, stream, null_mut(), extra)
        )
    }

    fn record(&self) -> Result<Owned> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let event = create!(self.context, cuEventCreate(flags), cuEventDestroy_v2)?;
        call!(self.context, cuEventRecord(event.handle as _, self.stream(Stream::Compute)))?;
        Ok(event)
    }

    fn wait(&self, event: &Owned) -> Result<()> {
        call!(self.context, cuEventSynchronize(event.handle as _))
    }

    fn finish(&self, stream: Stream) -> Result<()> {
        call!(self.context, cuStreamSynchronize(self.stream(stream)))
    }
}
