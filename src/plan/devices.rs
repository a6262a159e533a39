//! What this machine has to run on.

use super::pool::{Pool, available_threads};
use crate::backend::cpu::SimdLevel;
use crate::backend::gpu::Api;
use crate::error::Result;

/// A device, or a backend that has none.
pub struct Device {
    pub backend: &'static str,
    /// The value of the option `device`.
    pub index: Option<usize>,
    pub name: String,
    /// Why it cannot be used.
    pub flaw: Option<String>,
}

pub fn list() -> Result<Vec<Device>> {
    // A driver's threads inherit this one's signal mask and floating-point traps.
    let found = Pool::new(1)?.run(|| Ok(Api::ALL.map(|api| (api.name(), api.list()))))?;
    let mut devices = Vec::new();
    for (backend, found) in found {
        match found {
            Ok(found) => devices.extend(found.into_iter().enumerate().map(|(index, device)| {
                Device { backend, index: Some(index), name: device.summary(), flaw: device.flaw }
            })),
            Err(cause) => {
                let flaw = Some(cause.to_string());
                devices.push(Device { backend, index: None, name: String::new(), flaw });
            }
        }
    }
    let name = format!("{} threads, {}", available_threads(), SimdLevel::named("auto")?.name());
    devices.push(Device { backend: "cpu", index: Some(0), name, flaw: None });
    Ok(devices)
}
