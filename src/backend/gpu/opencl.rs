//! OpenCL 1.2. The calls go through the forwarders of build.rs, so the library loads without it.
//!
//! This uses the `ocl` project's raw bindings. Its wrappers panic on a vendor's own error codes, and
//! on a failed release.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::Mutex;

use cl_sys::*;

use super::device::{Description, Device, Launch, Owner, Stream, nvidia_lanes};
use crate::data::memory;
use crate::error::{Error, ErrorKind, Result, ensure, error};

/// What a forwarder returns when there is no library.
const NO_LIBRARY: cl_int = -30_000;

/// PCI's numbers for the vendors, and the queries that they have added.
const AMD: usize = 0x1002;
const INTEL: usize = 0x8086;
const NVIDIA: usize = 0x10de;
const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
const COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
const KERNEL_EXEC_TIMEOUT_NV: u32 = 0x4005;
const SIMD_PER_COMPUTE_UNIT_AMD: u32 = 0x4040;
const SIMD_WIDTH_AMD: u32 = 0x4041;

static OWNER: Owner = Owner::none();

fn check(call: &str, code: cl_int) -> Result<()> {
    let (kind, meaning) = match code {
        CL_SUCCESS => return Ok(()),
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_INVALID_BUFFER_SIZE => {
            (ErrorKind::Memory, " (out of device memory)")
        }
        CL_OUT_OF_HOST_MEMORY => (ErrorKind::Memory, " (out of host memory)"),
        CL_OUT_OF_RESOURCES => (ErrorKind::Device, " (out of resources)"),
        _ => (ErrorKind::Device, ""),
    };
    Err(Error::new(kind, format!("{call} failed with OpenCL error {code}{meaning}")))
}

/// Makes a call that returns a status.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: every handle comes from a live `Owned`, and each pointer is to as much as its size says.
        check(stringify!($function), unsafe { $function($($argument),*) })
    };
}

/// Makes a call that returns an object, and takes its status last.
macro_rules! create {
    ($function:ident($($argument:expr),*), $release:ident) => {{
        let mut code = CL_SUCCESS;
        // SAFETY: as for `call`.
        let handle = unsafe { $function($($argument,)* &raw mut code) };
        check(stringify!($function), code).map(|()| Owned { handle, release: $release })
    }};
}

pub struct Owned {
    handle: *mut c_void,
    release: unsafe extern "system" fn(*mut c_void) -> cl_int,
}

// SAFETY: OpenCL's objects may be used from any thread, by one at a time.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        if OWNER.check().is_ok() {
            // SAFETY: this holds one reference, and `release` is the function for its type.
            unsafe { (self.release)(self.handle) };
        }
    }
}

/// The answer to a query that first gives its size.
fn query(call: &str, ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Result<Vec<u8>> {
    let mut size = 0;
    check(call, ask(0, null_mut(), &raw mut size))?;
    let mut bytes: Vec<u8> = memory::zeros(size)?;
    check(call, ask(size, bytes.as_mut_ptr().cast(), null_mut()))?;
    Ok(bytes)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ', '\n']).into()
}

fn describe(device: cl_device_id) -> Result<Description> {
    // SAFETY: the device is one that the platform listed, and `query` gives room for `size` bytes.
    let info = |name| {
        query("clGetDeviceInfo", |size, value, needed| unsafe {
            clGetDeviceInfo(device, name, size, value, needed)
        })
    };
    let number = |name| {
        info(name).map(|bytes| match bytes.len() {
            4 => bytemuck::pod_read_unaligned::<u32>(&bytes) as usize,
            8 => bytemuck::pod_read_unaligned::<u64>(&bytes) as usize,
            _ => 0,
        })
    };
    let version = text(info(CL_DEVICE_VERSION)?);
    let flaw = if version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1") {
        Some(format!("too old: it has {version}, and 1.2 is needed"))
    } else if !text(info(CL_DEVICE_EXTENSIONS)?).contains("cl_khr_fp64") {
        Some("it has no float64".into())
    } else if number(CL_DEVICE_AVAILABLE)? == 0 || number(CL_DEVICE_COMPILER_AVAILABLE)? == 0 {
        Some("its driver says that it, or its compiler, is not available".into())
    } else {
        None
    };
    let is_gpu = number(CL_DEVICE_TYPE)? as u64 & CL_DEVICE_TYPE_GPU != 0;
    let vendor = number(CL_DEVICE_VENDOR_ID)?;
    let both = |first, second| number(first).ok().zip(number(second).ok());
    let lanes_per_unit = match vendor {
        _ if !is_gpu => number(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT).ok(),
        NVIDIA => both(COMPUTE_CAPABILITY_MAJOR_NV, COMPUTE_CAPABILITY_MINOR_NV)
            .map(|(major, minor)| nvidia_lanes(10 * major + minor)),
        AMD => both(SIMD_PER_COMPUTE_UNIT_AMD, SIMD_WIDTH_AMD).map(|(simds, width)| simds * width),
        // Its units are vector engines, of 8 lanes or more.
        INTEL => Some(8),
        _ => None,
    };
    // Only NVIDIA tells. Any other GPU may drive a display.
    let is_unwatched = vendor == NVIDIA && number(KERNEL_EXEC_TIMEOUT_NV).is_ok_and(|is| is == 0);
    Ok(Description {
        name: text(info(CL_DEVICE_NAME)?),
        software: format!("{version}, driver {}", text(info(CL_DRIVER_VERSION)?)),
        is_gpu,
        memory: number(CL_DEVICE_GLOBAL_MEM_SIZE)?,
        largest_buffer: number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
        largest_group: number(CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
        shared_memory: number(CL_DEVICE_LOCAL_MEM_SIZE)?,
        compute_units: number(CL_DEVICE_MAX_COMPUTE_UNITS)?,
        clock_hz: 1e6 * number(CL_DEVICE_MAX_CLOCK_FREQUENCY)? as f64,
        lanes_per_unit: lanes_per_unit.filter(|&lanes| lanes > 0),
        bytes_per_second: None,
        is_integrated: number(CL_DEVICE_HOST_UNIFIED_MEMORY).is_ok_and(|is| is != 0),
        has_watchdog: is_gpu && !is_unwatched,
        flaw,
    })
}

/// The devices of all platforms, GPUs first.
fn find() -> Result<Vec<(cl_platform_id, cl_device_id, Description)>> {
    const MOST: usize = 64;
    // Some drivers list nothing to one thread while another is starting them.
    static STARTING: Mutex<()> = Mutex::new(());
    OWNER.check()?;
    let _alone = STARTING.lock();
    let (mut platforms, mut count) = ([null_mut(); MOST], 0);
    // SAFETY: there is room for so many.
    let code = unsafe { clGetPlatformIDs(MOST as u32, platforms.as_mut_ptr(), &raw mut count) };
    ensure!(code != NO_LIBRARY, Unsupported, "no library: libOpenCL.so.1 was not found");
    let has_platform = code == CL_SUCCESS && count > 0;
    ensure!(has_platform, Unsupported, "no platform: no OpenCL driver is installed");
    OWNER.claim();
    let (mut found, mut failure) = (Vec::new(), String::new());
    for &platform in platforms.iter().take(count as usize) {
        let (mut devices, mut count) = ([null_mut(); MOST], 0);
        let (most, list) = (MOST as u32, devices.as_mut_ptr());
        let listed =
            call!(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, most, list, &raw mut count));
        // One broken driver must not hide the others.
        for &device in devices.iter().take(listed.map_or(0, |()| count as usize)) {
            match describe(device) {
                Ok(description) => found.push((platform, device, description)),
                Err(cause) => failure = format!(" ({cause})"),
            }
        }
    }
    ensure!(!found.is_empty(), Unsupported, "no device: the OpenCL drivers found none{failure}");
    found.sort_by_key(|found| !found.2.is_gpu);
    Ok(found)
}

pub struct OpenCl {
    queues: [Owned; 2],
    context: Owned,
    /// Devices need no release, and an address can be sent.
    device: usize,
    memory: usize,
}

pub struct Program {
    kernels: HashMap<&'static str, Owned>,
    program: Owned,
}

/// A mapped buffer in host memory, which is how OpenCL pins.
pub struct Pin {
    address: usize,
    buffer: Owned,
    queue: Owned,
}

impl Drop for Pin {
    fn drop(&mut self) {
        if OWNER.check().is_ok() {
            let (queue, buffer, start) = (self.queue.handle, self.buffer.handle, self.address as _);
            let _ = call!(clEnqueueUnmapMemObject(queue, buffer, start, 0, null(), null_mut()));
            let _ = call!(clFinish(queue));
        }
    }
}

impl OpenCl {
    fn queue(&self, stream: Stream) -> cl_command_queue {
        self.queues[stream as usize].handle
    }

    fn buffer(&self, flags: cl_mem_flags, bytes: usize) -> Result<Owned> {
        create!(clCreateBuffer(self.context.handle, flags, bytes, null_mut()), clReleaseMemObject)
    }

    fn build(&self, program: &Owned) -> Result<()> {
        let (program, device) = (program.handle, self.device as cl_device_id);
        // Without -w, some drivers print warnings on the host's standard error.
        let options = c"-cl-std=CL1.2 -cl-mad-enable -w".as_ptr();
        let built = call!(clBuildProgram(program, 1, &raw const device, options, None, null_mut()));
        built.map_err(|cause| {
            // SAFETY: `query` gives room for `size` bytes.
            let log = query("clGetProgramBuildInfo", |size, value, needed| unsafe {
                clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, value, needed)
            });
            error!(Device, "{cause}: {}", text(log.unwrap_or_default()))
        })
    }
}

impl Device for OpenCl {
    const PRELUDE: &'static str = include_str!("../../../kernels/prelude_opencl.h");
    type Buffer = Owned;
    type Pin = Pin;
    type Event = Owned;
    type Program = Program;

    fn list() -> Result<Vec<Description>> {
        Ok(find()?.into_iter().map(|found| found.2).collect())
    }

    fn open(index: usize) -> Result<Self> {
        let (platform, device, description) =
            find()?.into_iter().nth(index).ok_or_else(|| error!(Device, "it has gone"))?;
        let properties = [CL_CONTEXT_PLATFORM as isize, platform as isize, 0];
        let context = create!(
            clCreateContext(properties.as_ptr(), 1, &raw const device, None, null_mut()),
            clReleaseContext
        )?;
        let queue =
            || create!(clCreateCommandQueue(context.handle, device, 0), clReleaseCommandQueue);
        let queues = [queue()?, queue()?];
        Ok(Self { queues, context, device: device as usize, memory: description.memory })
    }

    /// OpenCL does not tell what others are using.
    fn free_memory(&self) -> Result<usize> {
        Ok(self.memory)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let (start, length) = (source.as_ptr().cast(), source.len());
        let program = create!(
            clCreateProgramWithSource(self.context.handle, 1, &raw const start, &raw const length),
            clReleaseProgram
        )?;
        self.build(&program)?;
        // With one device, each answer is one word.
        let ask = |name, answer: *mut c_void| {
            call!(clGetProgramInfo(program.handle, name, size_of::<usize>(), answer, null_mut()))
        };
        let mut size = 0usize;
        ask(CL_PROGRAM_BINARY_SIZES, (&raw mut size).cast())?;
        let mut binary: Vec<u8> = memory::zeros(size)?;
        let mut place = binary.as_mut_ptr();
        ask(CL_PROGRAM_BINARIES, (&raw mut place).cast()).map(|()| binary)
    }

    fn load(&self, binary: &[u8]) -> Result<Program> {
        let (device, start, length) = (self.device as cl_device_id, binary.as_ptr(), binary.len());
        let (devices, lengths, starts) = (&raw const device, &raw const length, &raw const start);
        let program = create!(
            clCreateProgramWithBinary(self.context.handle, 1, devices, lengths, starts, null_mut()),
            clReleaseProgram
        )?;
        self.build(&program)?;
        Ok(Program { kernels: HashMap::new(), program })
    }

    fn allocate(&self, bytes: usize) -> Result<Owned> {
        self.buffer(CL_MEM_READ_WRITE, bytes)
    }

    fn pin(&self, bytes: usize) -> Result<(Pin, NonNull<u8>)> {
        let buffer = self.buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?;
        call!(clRetainCommandQueue(self.queue(Stream::Copy)))?;
        let queue = Owned { handle: self.queue(Stream::Copy), release: clReleaseCommandQueue };
        let (access, mut code) = (CL_MAP_READ | CL_MAP_WRITE, CL_SUCCESS);
        // SAFETY: the buffer has so many bytes.
        let start = unsafe {
            clEnqueueMapBuffer(
                queue.handle,
                buffer.handle,
                CL_TRUE,
                access,
                0,
                bytes,
                0,
                null(),
                null_mut(),
                &raw mut code,
            )
        };
        check("clEnqueueMapBuffer", code)?;
        let address =
            NonNull::new(start.cast()).ok_or_else(|| error!(Memory, "no memory was mapped"))?;
        Ok((Pin { address: start as usize, buffer, queue }, address))
    }

    unsafe fn upload(&self, stream: Stream, from: &[u8], to: &Owned, at: usize) -> Result<()> {
        let (queue, to, size, from) = (self.queue(stream), to.handle, from.len(), from.as_ptr());
        let from = from.cast();
        call!(clEnqueueWriteBuffer(queue, to, CL_FALSE, at, size, from, 0, null(), null_mut()))?;
        // A driver may hold queued work back until it is flushed.
        call!(clFlush(queue))
    }

    unsafe fn download(&self, from: &Owned, to: &mut [u8]) -> Result<()> {
        let (queue, size, to) = (self.queue(Stream::Compute), to.len(), to.as_mut_ptr().cast());
        call!(clEnqueueReadBuffer(queue, from.handle, CL_FALSE, 0, size, to, 0, null(), null_mut()))
    }

    fn clear(&self, buffer: &Owned, bytes: usize) -> Result<()> {
        let (queue, zero) = (self.queue(Stream::Compute), std::ptr::from_ref(&0u32).cast());
        // NVIDIA's driver has been known to hang on 2 GiB at once.
        const PIECE: usize = 1 << 30;
        (0..bytes).step_by(PIECE).try_for_each(|start| {
            let (to, size) = (buffer.handle, PIECE.min(bytes - start));
            call!(clEnqueueFillBuffer(queue, to, zero, 4, start, size, 0, null(), null_mut()))
        })
    }

    fn launch(&self, program: &mut Program, launch: Launch<Self>) -> Result<()> {
        let kernel = match program.kernels.entry(launch.kernel) {
            Entry::Occupied(known) => known.get().handle,
            Entry::Vacant(place) => {
                let name = CString::new(launch.kernel).unwrap_or_default();
                let program = program.program.handle;
                let kernel = create!(clCreateKernel(program, name.as_ptr()), clReleaseKernel)?;
                place.insert(kernel).handle
            }
        };
        call!(clSetKernelArg(kernel, 0, launch.sizes.len(), launch.sizes.as_ptr().cast()))?;
        for (index, buffer) in (1..).zip(launch.buffers) {
            let handle = (&raw const buffer.handle).cast();
            call!(clSetKernelArg(kernel, index, size_of::<cl_mem>(), handle))?;
        }
        let (queue, n_items) = (self.queue(Stream::Compute), launch.n_groups * launch.group_size);
        let (items, group) = (&raw const n_items, &raw const launch.group_size);
        call!(clEnqueueNDRangeKernel(queue, kernel, 1, null(), items, group, 0, null(), null_mut()))
    }

    fn record(&self) -> Result<Owned> {
        let (queue, mut handle) = (self.queue(Stream::Compute), null_mut());
        call!(clEnqueueMarkerWithWaitList(queue, 0, null(), &raw mut handle))?;
        let event = Owned { handle, release: clReleaseEvent };
        call!(clFlush(queue)).map(|()| event)
    }

    fn wait(&self, event: &Owned) -> Result<()> {
        call!(clWaitForEvents(1, &raw const event.handle))
    }

    fn finish(&self, stream: Stream) -> Result<()> {
        call!(clFinish(self.queue(stream)))
    }
}
