//! The calls that load modules, and launch their kernels.

use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::Arc;

use crate::driver::{
    Code, Failure, Handle, Module, NOT_FOUND, call_in_context, is_idle, log, require,
};
use crate::order::Clock;
use crate::ptx;

/// The list `extra` of `cuLaunchKernel`, as it is when it gives all arguments in one block.
#[repr(C)]
struct Arguments {
    block_key: usize,
    block: *const u8,
    size_key: usize,
    size: *const usize,
    end_key: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: &mut Handle, image: *const c_char) -> Code {
    // SAFETY: PTX ends in a NUL, and an ELF file has one in its header.
    let text = unsafe { CStr::from_ptr(image) }.to_string_lossy();
    call_in_context("cuModuleLoadData", |driver| {
        let is_cubin = text.starts_with("\x7fELF");
        require!(is_idle() || !is_cubin);
        log(if is_cubin { "loaded CUBIN" } else { "loaded PTX" });
        let kernels = if is_cubin { None } else { Some(ptx::parse(&text)?) };
        *module = driver.new_handle();
        driver.modules.insert(*module, Module { kernels, last_use: Clock::default() });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Code {
    call_in_context("cuModuleUnload", |driver| {
        let module = driver.modules.remove(&module).ok_or("no such module")?;
        require!(driver.host.is_after(&module.last_use));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: &mut Handle,
    module: Handle,
    name: *const c_char,
) -> Code {
    // SAFETY: the name ends in a NUL.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    call_in_context("cuModuleGetFunction", |driver| {
        let kernels = &driver.modules.get(&module).ok_or("no such module")?.kernels;
        if kernels.as_ref().is_some_and(|kernels| !kernels.contains_key(&name)) {
            return Err(Failure::Error(NOT_FOUND));
        }
        *function = driver.new_handle();
        driver.functions.insert(*function, (module, name));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    n_groups: u32,
    grid_y: u32,
    grid_z: u32,
    group_size: u32,
    group_y: u32,
    group_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    separate_arguments: *const c_void,
    arguments: &Arguments,
) -> Code {
    call_in_context("cuLaunchKernel", |driver| {
        let (module, name) = driver.functions.get(&function).ok_or("no such function")?.clone();
        log(format_args!("launch {name}"));
        require!((1..1 << 31).contains(&n_groups) && (1..=1024).contains(&group_size));
        require!([grid_y, grid_z, group_y, group_z] == [1; 4] && dynamic_shared == 0);
        require!(separate_arguments.is_null());
        require!([arguments.block_key, arguments.size_key, arguments.end_key] == [1, 2, 0]);
        // SAFETY: the keys say what the two pointers are.
        let arguments = unsafe { slice::from_raw_parts(arguments.block, *arguments.size) };

        let now = driver.enqueue(stream)?;
        driver.launched.learn(&now);
        let module = driver.modules.get_mut(&module).ok_or("its module is unloaded")?;
        module.last_use.learn(&now);
        let Some(kernels) = &module.kernels else { return Ok(()) };
        let kernel = Arc::clone(&kernels[&name]);
        require!(group_size == kernel.group_size && arguments.len() == kernel.arguments_size);
        for &at in &kernel.pointers {
            driver.use_buffer(u64::from_le_bytes(*arguments[at..].first_chunk().unwrap()), &now)?;
        }
        if !is_idle() {
            let ran = kernel.run(n_groups, arguments, &mut driver.heap);
            ran.map_err(|what| format!("{name}: {what}"))?;
        }
        Ok(())
    })
}
