//! The calls that allocate, fill and copy memory.

use std::slice;

use crate::devices::TOTAL_MEMORY;
use crate::driver::{
    Buffer, Code, Driver, Failure, Handle, OUT_OF_MEMORY, Outcome, Pinned, Transfer,
    call_in_context, is_idle, log, require, setting,
};
use crate::order::Clock;
use crate::ptx::UNWRITTEN;

impl Driver {
    fn allocated(&self) -> usize {
        self.buffers.values().map(|buffer| buffer.size).sum()
    }

    fn device_bytes(&mut self, address: u64, size: usize, now: &Clock) -> Outcome<&mut [u8]> {
        require!(size > 0);
        self.use_buffer(address, now)?;
        Ok(self.heap.bytes(address, size).ok_or("it goes past the end of the buffer")?)
    }

    /// Gives the time of a copy.
    fn enqueue_copy(&mut self, direction: &str, host: &[u8], stream: Handle) -> Outcome<Clock> {
        let now = self.enqueue(stream)?;
        let mut kind = "pageable";
        if let Some(pinned) = self.pinned.get_mut(&host.as_ptr().addr()) {
            require!(host.len() <= size_of_val(&pinned.words[..]) && pinned.last_use.move_to(&now));
            kind = "pinned";
        }
        log(format_args!("{kind} {direction} {}", host.len()));
        if !now.is_after(&self.launched) {
            log(format_args!("{kind} copy beside kernels"));
        }
        Ok(now)
    }

    fn await_copy(&mut self, host: &[u8], delivery: Option<Vec<u8>>, time: Clock) {
        let (host_address, untouched) = (host.as_ptr().expose_provenance(), host.to_vec());
        self.transfers.push(Transfer { host_address, untouched, delivery, time });
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize) -> Code {
    call_in_context("cuMemGetInfo_v2", |driver| {
        *free = setting("FREE", TOTAL_MEMORY).saturating_sub(driver.allocated());
        *total = TOTAL_MEMORY;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: &mut u64, size: usize) -> Code {
    call_in_context("cuMemAlloc_v2", |driver| {
        require!(size > 0);
        let allocated = driver.allocated() + size;
        if allocated > setting("MEMORY", TOTAL_MEMORY) {
            return Err(Failure::Error(OUT_OF_MEMORY));
        }
        driver.most_allocated = driver.most_allocated.max(allocated);
        // Zeros take no memory until they are written.
        *address = driver.heap.add(vec![if is_idle() { 0 } else { UNWRITTEN }; size]);
        driver.buffers.insert(*address, Buffer { size, last_use: Clock::default() });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    call_in_context("cuMemFree_v2", |driver| {
        let buffer = driver.buffers.remove(&address).ok_or("no such buffer")?;
        driver.heap.remove(address);
        require!(driver.host.is_after(&buffer.last_use));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: &mut usize, size: usize, flags: u32) -> Code {
    call_in_context("cuMemHostAlloc", |driver| {
        require!(size > 0 && flags == 0);
        let mut words = vec![u128::MAX; size.div_ceil(size_of::<u128>())];
        *address = words.as_mut_ptr().expose_provenance();
        driver.pinned.insert(*address, Pinned { words, last_use: Clock::default() });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: usize) -> Code {
    call_in_context("cuMemFreeHost", |driver| {
        let pinned = driver.pinned.remove(&address).ok_or("no such pinned memory")?;
        require!(driver.host.is_after(&pinned.last_use));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    size: usize,
    stream: Handle,
) -> Code {
    // SAFETY: the caller says that there are so many bytes.
    let host = unsafe { slice::from_raw_parts(from, size) };
    call_in_context("cuMemcpyHtoDAsync_v2", |driver| {
        let now = driver.enqueue_copy("upload", host, stream)?;
        driver.device_bytes(to, size, &now)?.copy_from_slice(host);
        driver.await_copy(host, None, now);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut u8,
    from: u64,
    size: usize,
    stream: Handle,
) -> Code {
    // SAFETY: the caller says that there are so many bytes.
    let host = unsafe { slice::from_raw_parts_mut(to, size) };
    call_in_context("cuMemcpyDtoHAsync_v2", |driver| {
        let now = driver.enqueue_copy("download", host, stream)?;
        let held = driver.device_bytes(from, size, &now)?;
        let delivery = if is_idle() { vec![0; size] } else { held.to_vec() };
        // What is read before the wait makes no sense.
        host.fill(UNWRITTEN);
        driver.await_copy(host, Some(delivery), now);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: u64, value: u8, size: usize, stream: Handle) -> Code {
    call_in_context("cuMemsetD8Async", |driver| {
        let now = driver.enqueue(stream)?;
        driver.device_bytes(address, size, &now)?.fill(value);
        Ok(())
    })
}
