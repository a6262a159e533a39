//! Listing and describing the devices of all OpenCL platforms.

use std::ptr::null_mut;
use std::sync::Mutex;

use ocl::core::{self, DeviceId, DeviceType, PlatformId};
use ocl::ffi::*;

use super::calls::{OWNER, call};
use crate::backend::gpu::device::{Description, nvidia_lanes};
use crate::error::{Result, ensure};

/// What a forwarder returns when there is no library.
const NO_LIBRARY: cl_int = -30_000;
/// Platforms, and devices on each.
const MOST: u32 = 256;

/// PCI's numbers for the vendors, and the queries that they have added.
const AMD: usize = 0x1002;
const INTEL: usize = 0x8086;
const NVIDIA: usize = 0x10de;
const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
const COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
const KERNEL_EXEC_TIMEOUT_NV: u32 = 0x4005;
const SIMD_PER_COMPUTE_UNIT_AMD: u32 = 0x4040;
const SIMD_WIDTH_AMD: u32 = 0x4041;

pub struct Found {
    pub platform: PlatformId,
    pub device: DeviceId,
    pub description: Description,
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ', '\n']).into()
}

fn describe(device: DeviceId) -> Result<Description> {
    // As bytes, since the typed query lacks the vendors' names.
    let info = |name| call("clGetDeviceInfo", || core::get_device_info_raw(device, name));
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

/// The one raw call. `core::get_platform_ids` panics at the forwarders' code for no library, and
/// sleeps for ten seconds if there is no platform.
fn platforms() -> Result<Vec<PlatformId>> {
    let (mut handles, mut count) = ([null_mut(); MOST as usize], 0);
    // SAFETY: there is room for so many.
    let code = unsafe { clGetPlatformIDs(MOST, handles.as_mut_ptr(), &raw mut count) };
    ensure!(code != NO_LIBRARY, Unsupported, "no library: libOpenCL.so.1 was not found");
    let has_platform = code == CL_SUCCESS && count > 0;
    ensure!(has_platform, Unsupported, "no platform: no OpenCL driver is installed");
    let listed = handles.into_iter().take(count as usize);
    // SAFETY: each is a platform's handle.
    Ok(listed.map(|handle| unsafe { PlatformId::from_raw(handle) }).collect())
}

/// GPUs come first.
pub fn find() -> Result<Vec<Found>> {
    // Some drivers list nothing to one thread while another is starting them.
    static STARTING: Mutex<()> = Mutex::new(());
    OWNER.check()?;
    let _alone = STARTING.lock();
    let platforms = platforms()?;
    OWNER.claim();
    let (mut found, mut failure) = (Vec::new(), String::new());
    for platform in platforms {
        let list = || core::get_device_ids(platform, Some(DeviceType::ALL), Some(MOST));
        // One broken driver must not hide the others.
        for device in call("clGetDeviceIDs", list).unwrap_or_default() {
            match describe(device) {
                Ok(description) => found.push(Found { platform, device, description }),
                Err(cause) => failure = format!(" ({cause})"),
            }
        }
    }
    ensure!(!found.is_empty(), Unsupported, "no device: the OpenCL drivers found none{failure}");
    found.sort_by_key(|found| !found.description.is_gpu);
    Ok(found)
}
