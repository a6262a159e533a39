//! Link flags of the shared library, and a stand-in for libOpenCL that finds the real one at run time.

use std::path::PathBuf;

/// Every call that `ocl::core` can make. A static library keeps them all, used or not.
const OPENCL_CALLS: &str = "
    clBuildProgram clCompileProgram clCreateBuffer clCreateCommandQueue clCreateContext
    clCreateContextFromType clCreateFromGLBuffer clCreateFromGLRenderbuffer clCreateFromGLTexture
    clCreateFromGLTexture2D clCreateFromGLTexture3D clCreateImage clCreateKernel
    clCreateProgramWithBinary clCreateProgramWithIL clCreateProgramWithSource clCreateSampler
    clCreateSubBuffer clCreateUserEvent clEnqueueAcquireGLObjects clEnqueueBarrierWithWaitList
    clEnqueueCopyBuffer clEnqueueCopyBufferRect clEnqueueCopyBufferToImage clEnqueueCopyImage
    clEnqueueCopyImageToBuffer clEnqueueFillBuffer clEnqueueFillImage clEnqueueMapBuffer
    clEnqueueMapImage clEnqueueMarkerWithWaitList clEnqueueMigrateMemObjects
    clEnqueueNDRangeKernel clEnqueueReadBuffer clEnqueueReadBufferRect clEnqueueReadImage
    clEnqueueReleaseGLObjects clEnqueueTask clEnqueueUnmapMemObject clEnqueueWriteBuffer
    clEnqueueWriteBufferRect clEnqueueWriteImage clFinish clFlush clGetCommandQueueInfo
    clGetContextInfo clGetDeviceIDs clGetDeviceInfo clGetEventInfo clGetEventProfilingInfo
    clGetExtensionFunctionAddressForPlatform clGetImageInfo clGetKernelArgInfo clGetKernelInfo
    clGetKernelWorkGroupInfo clGetMemObjectInfo clGetPlatformIDs clGetPlatformInfo
    clGetProgramBuildInfo clGetProgramInfo clGetSamplerInfo clGetSupportedImageFormats
    clLinkProgram clReleaseCommandQueue clReleaseContext clReleaseDevice clReleaseEvent
    clReleaseKernel clReleaseMemObject clReleaseProgram clReleaseSampler clRetainCommandQueue
    clRetainContext clRetainDevice clRetainEvent clRetainKernel clRetainMemObject clRetainProgram
    clRetainSampler clSetEventCallback clSetKernelArg clSetUserEventStatus clWaitForEvents";

const FORWARDER: &str = "src/backend/gpu/opencl/forwarder.h";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={FORWARDER}");
    let os = std::env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    if os == "linux" {
        // Without a name of its own, the library is recorded in a program by its path at link time.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libemc2d.so");
        // A host may unload the library while it still has a plan, whose workers run this code.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        // Otherwise a call without a forwarder would fail only when the library is loaded.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    }
    // macOS always has OpenCL.
    if os != "macos" {
        let source =
            PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it")).join("opencl.c");
        let calls: String =
            OPENCL_CALLS.split_whitespace().map(|call| format!("FORWARD({call})\n")).collect();
        std::fs::write(&source, format!("#include \"{FORWARDER}\"\n{calls}"))
            .expect("OUT_DIR is writable");
        // ocl asks the linker for this name.
        cc::Build::new().file(source).include(".").compile("OpenCL");
    }
}
