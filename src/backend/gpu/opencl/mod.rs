//! OpenCL 1.2, through `ocl::core`. Its calls end in the forwarders of build.rs, so the library
//! loads without OpenCL.

mod calls;
mod platforms;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::ptr::NonNull;
use std::sync::Arc;

use ocl::core::{
    self, ArgVal, CommandQueue, Context, ContextProperties, DeviceId, Event, Kernel, MapFlags, Mem,
    MemFlags, MemMap, OpenclVersion, ProgramInfo, ProgramInfoResult,
};

use self::calls::{OWNER, Owned, call};
use self::platforms::Found;
use super::device::{Description, Device, Launch, Stream};
use crate::error::{Result, bail, error};

/// For the events that a command waits for, and for the one that it gives.
const NO_WAIT: Option<&Event> = None;
const NO_EVENT: Option<&mut Event> = None;

pub struct OpenCl {
    queues: [Arc<Owned<CommandQueue>>; 2],
    context: Owned<Context>,
    device: DeviceId,
    /// The least that a device without a flaw has. Some wrappers would ask for it at every call.
    version: OpenclVersion,
    memory: usize,
}

pub struct Program {
    kernels: HashMap<&'static str, Owned<Kernel>>,
    program: Owned<core::Program>,
}

/// A mapped buffer in host memory, which is how OpenCL pins.
pub struct Pin {
    map: MemMap<u8>,
    buffer: Owned<Mem>,
    queue: Arc<Owned<CommandQueue>>,
}

impl Drop for Pin {
    fn drop(&mut self) {
        let Self { map, buffer, queue } = &*self;
        if OWNER.check().is_ok() {
            let _ = call("clEnqueueUnmapMemObject", || {
                core::enqueue_unmap_mem_object(queue, &**buffer, map, NO_WAIT, NO_EVENT)?;
                core::finish(queue)
            });
        }
    }
}

impl OpenCl {
    fn queue(&self, stream: Stream) -> &CommandQueue {
        &self.queues[stream as usize]
    }

    /// A driver may hold queued work back until it is flushed.
    fn flush(&self, stream: Stream) -> Result<()> {
        call("clFlush", || core::flush(self.queue(stream)))
    }

    fn buffer(&self, flags: MemFlags, bytes: usize) -> Result<Owned<Mem>> {
        // SAFETY: it is given no host memory.
        let create = || unsafe { core::create_buffer::<_, u8>(&*self.context, flags, bytes, None) };
        Owned::create("clCreateBuffer", core::release_mem_object, create)
    }

    fn build(&self, program: &core::Program) -> Result<()> {
        // Without -w, some drivers print warnings on the host's standard error.
        let options = c"-cl-std=CL1.2 -cl-mad-enable -w".into();
        let devices = Some(&[self.device][..]);
        call("clBuildProgram", || core::build_program(program, devices, &options, None, None))
    }
}

impl Device for OpenCl {
    const PRELUDE: &'static str = include_str!("../../../../kernels/prelude_opencl.h");
    type Buffer = Owned<Mem>;
    type Pin = Pin;
    type Event = Owned<Event>;
    type Program = Program;

    fn list() -> Result<Vec<Description>> {
        Ok(platforms::find()?.into_iter().map(|found| found.description).collect())
    }

    fn open(index: usize) -> Result<Self> {
        let found = platforms::find()?.into_iter().nth(index);
        let Some(Found { platform, device, description }) = found else {
            bail!(Device, "it has gone");
        };
        let properties = ContextProperties::new().platform(platform);
        // SAFETY: `Owned` releases it once.
        let release = |context: &Context| unsafe { core::release_context(context) };
        let context = Owned::create("clCreateContext", release, || {
            core::create_context(Some(&properties), &[device], None, None)
        })?;
        let queue = || {
            let create = || core::create_command_queue(&*context, device, None);
            Owned::create("clCreateCommandQueue", core::release_command_queue, create).map(Arc::new)
        };
        let (queues, version) = ([queue()?, queue()?], OpenclVersion::new(1, 2));
        Ok(Self { queues, context, device, version, memory: description.memory })
    }

    /// OpenCL does not tell what others are using.
    fn free_memory(&self) -> Result<usize> {
        Ok(self.memory)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let program = Owned::create("clCreateProgramWithSource", core::release_program, || {
            core::create_program_with_source(&*self.context, &[CString::new(source)?])
        })?;
        self.build(&program)?;
        match call("clGetProgramInfo", || core::get_program_info(&program, ProgramInfo::Binaries))?
        {
            ProgramInfoResult::Binaries(mut binaries) if binaries.len() == 1 => {
                Ok(binaries.remove(0))
            }
            _ => bail!(Device, "clGetProgramInfo gave no binary"),
        }
    }

    fn load(&self, binary: &[u8]) -> Result<Program> {
        let program = Owned::create("clCreateProgramWithBinary", core::release_program, || {
            core::create_program_with_binary(&*self.context, &[self.device], &[binary])
        })?;
        self.build(&program)?;
        Ok(Program { kernels: HashMap::new(), program })
    }

    fn allocate(&self, bytes: usize) -> Result<Owned<Mem>> {
        self.buffer(MemFlags::READ_WRITE, bytes)
    }

    fn pin(&self, bytes: usize) -> Result<(Pin, NonNull<u8>)> {
        let buffer = self.buffer(MemFlags::READ_WRITE | MemFlags::ALLOC_HOST_PTR, bytes)?;
        let queue = Arc::clone(&self.queues[Stream::Copy as usize]);
        let access = MapFlags::READ | MapFlags::WRITE;
        // SAFETY: the buffer has so many bytes.
        let mut map = call("clEnqueueMapBuffer", || unsafe {
            core::enqueue_map_buffer(&queue, &*buffer, true, access, 0, bytes, NO_WAIT, NO_EVENT)
        })?;
        let address =
            NonNull::new(map.as_mut_ptr()).ok_or_else(|| error!(Memory, "no memory was mapped"))?;
        Ok((Pin { map, buffer, queue }, address))
    }

    unsafe fn upload(&self, stream: Stream, from: &[u8], to: &Owned<Mem>, at: usize) -> Result<()> {
        // SAFETY: the caller keeps the bytes.
        call("clEnqueueWriteBuffer", || unsafe {
            core::enqueue_write_buffer(
                self.queue(stream),
                &**to,
                false,
                at,
                from,
                NO_WAIT,
                NO_EVENT,
            )
        })?;
        self.flush(stream)
    }

    unsafe fn download(&self, from: &Owned<Mem>, to: &mut [u8]) -> Result<()> {
        let queue = self.queue(Stream::Compute);
        // SAFETY: the caller keeps the bytes.
        call("clEnqueueReadBuffer", || unsafe {
            core::enqueue_read_buffer(queue, &**from, false, 0, to, NO_WAIT, NO_EVENT)
        })
    }

    fn clear(&self, buffer: &Owned<Mem>, bytes: usize) -> Result<()> {
        // NVIDIA's driver has been known to hang on 2 GiB at once.
        const PIECE_WORDS: usize = 1 << 28;
        let (queue, version) = (self.queue(Stream::Compute), Some(&self.version));
        let (buffer, words) = (&**buffer, bytes.div_ceil(size_of::<u32>()));
        (0..words).step_by(PIECE_WORDS).try_for_each(|at| {
            let count = PIECE_WORDS.min(words - at);
            call("clEnqueueFillBuffer", || {
                core::enqueue_fill_buffer(
                    queue, buffer, 0u32, at, count, NO_WAIT, NO_EVENT, version,
                )
            })
        })
    }

    fn launch(&self, program: &mut Program, launch: Launch<Self>) -> Result<()> {
        let kernel = match program.kernels.entry(launch.kernel) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let create = || core::create_kernel(&program.program, launch.kernel);
                place.insert(Owned::create("clCreateKernel", core::release_kernel, create)?)
            }
        };
        // SAFETY: these are the bytes of a plain structure, and outlive the call.
        let sizes =
            unsafe { ArgVal::from_raw(launch.sizes.len(), launch.sizes.as_ptr().cast(), false) };
        let buffers = launch.buffers.iter().map(|buffer| ArgVal::mem(buffer));
        for (index, argument) in (0..).zip([sizes].into_iter().chain(buffers)) {
            call("clSetKernelArg", || core::set_kernel_arg(kernel, index, argument))?;
        }
        let (items, group) =
            ([launch.n_groups * launch.group_size, 1, 1], [launch.group_size, 1, 1]);
        let queue = self.queue(Stream::Compute);
        // SAFETY: the kernels keep within the buffers that the pipeline has provided.
        call("clEnqueueNDRangeKernel", || unsafe {
            core::enqueue_kernel(queue, kernel, 1, None, &items, Some(group), NO_WAIT, NO_EVENT)
        })
    }

    fn record(&self) -> Result<Owned<Event>> {
        let (queue, version) = (self.queue(Stream::Compute), Some(&self.version));
        // SAFETY: `Owned` releases it once.
        let release = |event: &Event| unsafe { core::release_event(event) };
        let event = Owned::create("clEnqueueMarkerWithWaitList", release, || {
            let mut event = Event::null();
            core::enqueue_marker_with_wait_list(queue, NO_WAIT, Some(&mut event), version)?;
            Ok(event)
        })?;
        self.flush(Stream::Compute).map(|()| event)
    }

    fn wait(&self, event: &Owned<Event>) -> Result<()> {
        call("clWaitForEvents", || core::wait_for_event(&**event))
    }

    fn finish(&self, stream: Stream) -> Result<()> {
        call("clFinish", || core::finish(self.queue(stream)))
    }
}
