//! Finding the devices, and opening one.

use std::path::Path;

use super::backend::Gpu;
use super::check;
use super::cuda::Cuda;
use super::device::{Description, Device};
use super::kernels::Tiling;
use super::opencl::OpenCl;
use super::runtime::Runtime;
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Cuda,
    OpenCl,
}

#[derive(Clone, Copy)]
pub struct Request {
    /// None leaves the choice to `turn`.
    pub device: Option<usize>,
    /// Processes that differ in this take different devices, as far as there are enough.
    pub turn: usize,
    /// Processes that see the same devices and choose likewise, this one included.
    pub peers: usize,
    /// 0 is none.
    pub memory_limit: usize,
}

pub struct Opened {
    pub api: Api,
    pub index: usize,
    pub backend: Box<dyn Backend>,
}

/// Whether the kernel has any GPU's driver. Merely asking OpenCL can start a CPU platform, with
/// threads and signal handlers of its own, inside the host.
fn may_have_gpu() -> bool {
    let nodes = ["/dev/dri", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/mali0"];
    !cfg!(target_os = "linux") || nodes.iter().any(|node| Path::new(node).exists())
}

impl Api {
    /// In the order that `auto` tries them.
    pub const ALL: [Self; 2] = [Self::Cuda, Self::OpenCl];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
        }
    }

    /// An error says why there is none.
    pub fn list(self) -> Result<Vec<Description>> {
        let mut devices = match self {
            Self::Cuda => Cuda::list(),
            Self::OpenCl => OpenCl::list(),
        }?;
        for device in devices.iter_mut().filter(|device| Tiling::of(device).is_none()) {
            device.flaw.get_or_insert("too small: its work groups cannot hold a tile".into());
        }
        Ok(devices)
    }

    /// The same, with this backend's name in the error.
    pub fn require(self) -> Result<Vec<Description>> {
        self.list().map_err(|cause| self.blame(cause))
    }

    fn blame(self, cause: Error) -> Error {
        let kind = if cause.kind() == ErrorKind::Memory { cause.kind() } else { ErrorKind::Device };
        Error::new(kind, format!("backend {}: {cause}", self.name()))
    }

    pub fn open(self, request: Request) -> Result<Opened> {
        self.open_among(&self.require()?, request).map_err(|cause| self.blame(cause))
    }

    fn open_among(self, devices: &[Description], request: Request) -> Result<Opened> {
        fn open<D: Device>(
            index: usize,
            description: &Description,
            sharers: usize,
            memory_limit: usize,
        ) -> Result<Box<dyn Backend>> {
            let tiling = Tiling::of(description).expect("a device without one has a flaw");
            let runtime = Runtime::new(D::open(index)?, description.clone(), tiling);
            Ok(Box::new(Gpu::new(runtime, sharers, memory_limit)?))
        }
        let index = request.device.unwrap_or_else(|| pick(devices, request.turn));
        let Some(device) = devices.get(index) else {
            let count = devices.len();
            bail!(Device, "there is no device {index}: {count} were found, numbered from 0");
        };
        if let Some(flaw) = &device.flaw {
            bail!(Device, "{}: {flaw}", device.name);
        }
        // A device that was named is taken to be this process's own.
        let shares_it = |turn: &usize| request.device.is_none() && pick(devices, *turn) == index;
        let sharers = (0..request.peers).filter(shares_it).count().max(1);
        let backend = match self {
            Self::Cuda => open::<Cuda>(index, device, sharers, request.memory_limit),
            Self::OpenCl => open::<OpenCl>(index, device, sharers, request.memory_limit),
        };
        Ok(Opened { api: self, index, backend: backend.map_err(|cause| cause.at(&device.name))? })
    }

    /// The first GPU that gives the CPU's answer to a small problem. Each one that is passed over
    /// leaves a warning.
    pub fn open_trusted(request: Request, warnings: &mut Vec<String>) -> Option<Opened> {
        Self::ALL.into_iter().filter(|&api| api == Self::Cuda || may_have_gpu()).find_map(|api| {
            let mut pass_over = |cause: Error| {
                if cause.kind() != ErrorKind::Unsupported {
                    warnings.push(format!("backend {} is not used: {cause}", api.name()));
                }
            };
            let mut devices = api.list().map_err(&mut pass_over).ok()?;
            // GPUs are listed first, so the rest keep their numbers.
            devices.retain(|device| device.is_gpu);
            devices.first()?;
            let mut opened = api.open_among(&devices, request).map_err(&mut pass_over).ok()?;
            let checked = check::against_cpu(&mut *opened.backend);
            checked.map_err(|cause| pass_over(cause.at(&devices[opened.index].name))).ok()?;
            Some(opened)
        })
    }
}

/// One of the best kind that there is: sound GPUs, then other sound devices.
pub(super) fn pick(devices: &[Description], turn: usize) -> usize {
    let merit = |index: &usize| (devices[*index].flaw.is_none(), devices[*index].is_gpu);
    let best = (0..devices.len()).map(|index| merit(&index)).max();
    let equals: Vec<usize> =
        (0..devices.len()).filter(|index| Some(merit(index)) == best).collect();
    equals[turn % equals.len()]
}
