//! Where a plan's passes run.

use super::Plan;
use super::pool::Pool;
use crate::backend::gpu::{Api, Opened, Request};
use crate::backend::{Backend, Ceilings};
use crate::error::Result;
use crate::options::{BackendChoice, EngineChoice};

/// The options that the choice depends on.
pub const DECIDING: [&str; 4] = ["backend", "device", "memory_limit", "engine"];

/// Made when first needed, so that options may be set in any order.
#[derive(Default)]
pub struct Choice {
    /// None is the CPU.
    pub gpu: Option<Opened>,
    /// About the GPUs that `auto` passed over.
    pub warnings: Vec<String>,
}

impl Choice {
    pub fn backend<'a>(&'a mut self, cpu: &'a mut dyn Backend) -> &'a mut dyn Backend {
        self.gpu.as_mut().map_or(cpu, |gpu| &mut *gpu.backend)
    }
}

impl Plan {
    fn choose(&self) -> Result<Choice> {
        let backend = self.options.backend;
        // Only the CPU has the harmonic engine.
        if backend == BackendChoice::Cpu
            || (backend == BackendChoice::Auto && self.options.engine == EngineChoice::Harmonic)
        {
            return Ok(Choice::default());
        }
        let request = Request {
            device: self.get_int("device")?.try_into().ok(),
            turn: self.cluster.node().local_rank,
            peers: self.cluster.node().n_local,
            memory_limit: self.options.memory_limit,
        };
        let named = self.named_api();
        // A driver's threads inherit this one's signal mask and floating-point traps.
        Pool::new(1)?.run(|| {
            let mut warnings = Vec::new();
            let gpu = match named {
                Some(api) => Some(api.open(request)?),
                None => Api::open_trusted(request, &mut warnings),
            };
            Ok(Choice { gpu, warnings })
        })
    }

    pub(super) fn gpu(&self) -> Result<Option<&Opened>> {
        let choice = match self.choice.get() {
            Some(choice) => choice,
            None => self.choose().map(|choice| self.choice.get_or_init(|| choice))?,
        };
        Ok(choice.gpu.as_ref())
    }

    /// Drops what the backends have made of the frames.
    pub(super) fn forget_backend_frames(&mut self) {
        if let Some(machine) = &mut self.machine {
            machine.cpu.forget_frames();
        }
        if let Some(Choice { gpu: Some(gpu), .. }) = self.choice.get_mut() {
            gpu.backend.forget_frames();
        }
    }

    pub(crate) fn ceilings(&mut self) -> Result<Ceilings> {
        self.compute(|_, backend, _| backend.ceilings())
    }

    /// Fails if a named backend has no device, without opening one.
    pub(crate) fn check_backend(&self) -> Result<()> {
        self.named_api().map_or(Ok(()), |api| Pool::new(1)?.run(|| api.require().map(drop)))
    }

    fn named_api(&self) -> Option<Api> {
        Api::ALL.into_iter().find(|api| api.name() == self.options.backend.to_string())
    }
}
