//! The calls for streams and events, and for waiting on them.

use std::{ptr, slice};

use crate::driver::{Code, Driver, Handle, Outcome, call_in_context, require};
use crate::order::Clock;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

impl Driver {
    /// The copies before that time end now.
    fn wait_for(&mut self, time: &Clock) -> Outcome {
        self.host.learn(time);
        for transfer in self.transfers.extract_if(.., |copy| self.host.is_after(&copy.time)) {
            let start = ptr::with_exposed_provenance_mut::<u8>(transfer.host_address);
            // SAFETY: the caller keeps the memory of a copy until it has waited for it.
            unsafe {
                let host = slice::from_raw_parts(start, transfer.untouched.len());
                require!(host == transfer.untouched);
                if let Some(delivery) = transfer.delivery {
                    start.copy_from(delivery.as_ptr(), delivery.len());
                }
            }
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: &mut Handle, flags: u32) -> Code {
    call_in_context("cuStreamCreate", |driver| {
        require!(flags == NON_BLOCKING);
        *stream = driver.new_handle();
        driver.streams.insert(*stream, Clock::default());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    call_in_context("cuStreamSynchronize", |driver| {
        let time = driver.streams.get(&stream).ok_or("no such stream")?.clone();
        driver.wait_for(&time)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    call_in_context("cuStreamDestroy_v2", |driver| {
        driver.streams.remove(&stream).ok_or("no such stream")?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: &mut Handle, flags: u32) -> Code {
    call_in_context("cuEventCreate", |driver| {
        require!(flags == DISABLE_TIMING);
        *event = driver.new_handle();
        driver.events.insert(*event, Clock::default());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    call_in_context("cuEventRecord", |driver| {
        let time = driver.streams.get(&stream).ok_or("no such stream")?;
        driver.events.get_mut(&event).ok_or("no such event")?.clone_from(time);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    call_in_context("cuEventSynchronize", |driver| {
        let time = driver.events.get(&event).ok_or("no such event")?.clone();
        driver.wait_for(&time)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    call_in_context("cuEventDestroy_v2", |driver| {
        driver.events.remove(&event).ok_or("no such event")?;
        Ok(())
    })
}
