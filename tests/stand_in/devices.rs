//! The calls that describe devices, and those for the context.

use std::ffi::{c_char, c_int};
use std::sync::Once;

use crate::driver::{
    Code, HAS_CONTEXT, Handle, NOT_FOUND, OUT_OF_MEMORY, call, log, require, setting,
};

pub const TOTAL_MEMORY: usize = 8 << 30;
const CONTEXT: Handle = usize::MAX;

unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> c_int;
}

extern "C" fn check_release() {
    call("exit", |driver| {
        log(format_args!("peak {}", driver.most_allocated));
        require!(driver.references == 0);
        Ok(())
    });
}

fn exists(device: usize) -> bool {
    device < setting("DEVICES", 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: Code, name: &mut *const c_char) -> Code {
    let text = if code == OUT_OF_MEMORY { c"CUDA_ERROR_OUT_OF_MEMORY" } else { c"STAND_IN_ERROR" };
    *name = text.as_ptr();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Code {
    static HOOK: Once = Once::new();
    call("cuInit", |_| {
        HOOK.call_once(|| assert_eq!(atexit(check_release), 0));
        require!(flags == 0);
        Ok(())
    })
}

/// NVRTC asks for this in order to use the driver's cache, and crashes if there is no such call.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: usize, _name: usize) -> Code {
    NOT_FOUND
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut u32) -> Code {
    call("cuDriverGetVersion", |_| {
        *version = setting("DRIVER", 13_000) as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut u32) -> Code {
    call("cuDeviceGetCount", |_| {
        *count = setting("DEVICES", 1) as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: &mut u32, index: u32) -> Code {
    call("cuDeviceGet", |_| {
        require!(exists(index as usize));
        *device = index;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, room: u32, device: u32) -> Code {
    call("cuDeviceGetName", |_| {
        let text = format!("Stand-in {device}\0");
        require!(exists(device as usize) && text.len() <= room as usize);
        // SAFETY: the caller says that there is room.
        unsafe { name.copy_from(text.as_ptr(), text.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: &mut usize, device: u32) -> Code {
    call("cuDeviceTotalMem_v2", |_| {
        require!(exists(device as usize));
        *bytes = TOTAL_MEMORY;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: u32) -> Code {
    call("cuDeviceGetAttribute", |_| {
        require!(exists(device as usize));
        *value = match attribute {
            1 => 1024,     // Threads in a block
            8 => 48 << 10, // Its shared memory
            13 => setting("KHZ", 1_980_000),
            16 => setting("UNITS", 132),
            17 => setting("WATCHDOG", 0),
            18 => setting("INTEGRATED", 0),
            36 => 2_619_000, // The memory's clock in kHz
            37 => setting("BUS_BITS", 5120),
            75 => setting("SM", 91) / 10,
            76 => setting("SM", 91) % 10,
            _ => return Err(format!("unknown attribute {attribute}").into()),
        } as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: u32) -> Code {
    call("cuDevicePrimaryCtxRetain", |driver| {
        require!(exists(device as usize));
        log(format_args!("device {device}"));
        driver.references += 1;
        *context = CONTEXT;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: u32) -> Code {
    call("cuDevicePrimaryCtxRelease_v2", |driver| {
        require!(exists(device as usize) && driver.references > 0 && !HAS_CONTEXT.get());
        driver.references -= 1;
        if driver.references == 0 {
            require!(driver.buffers.is_empty() && driver.pinned.is_empty());
            require!(driver.streams.is_empty() && driver.events.is_empty());
            require!(driver.modules.is_empty());
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Code {
    call("cuCtxPushCurrent_v2", |driver| {
        require!(context == CONTEXT && driver.references > 0 && !HAS_CONTEXT.replace(true));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: &mut Handle) -> Code {
    call("cuCtxPopCurrent_v2", |_| {
        require!(HAS_CONTEXT.replace(false));
        *context = CONTEXT;
        Ok(())
    })
}
