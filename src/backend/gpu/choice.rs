//! Finding the devices, and opening one.

use super::backend::Gpu;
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

/// The device that a process takes, before it is opened.
#[derive(Clone)]
pub struct Seat {
    api: Api,
    index: usize,
    pub device: Description,
    /// The processes that take it, this one included.
    pub sharers: usize,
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
        let seat = Seat::among(self, &self.require()?, request);
        seat.and_then(|seat| seat.open(request)).map_err(|cause| self.blame(cause))
    }
}

impl Seat {
    pub fn among(api: Api, devices: &[Description], request: Request) -> Result<Self> {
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
        Ok(Self { api, index, device: device.clone(), sharers })
    }

    pub fn open(&self, request: Request) -> Result<Opened> {
        let backend = match self.api {
            Api::Cuda => self.open_as::<Cuda>(request.memory_limit),
            Api::OpenCl => self.open_as::<OpenCl>(request.memory_limit),
        };
        let backend = backend.map_err(|cause| cause.at(&self.device.name))?;
        Ok(Opened { api: self.api, index: self.index, backend })
    }

    fn open_as<D: Device>(&self, memory_limit: usize) -> Result<Box<dyn Backend>> {
        let tiling = Tiling::of(&self.device).expect("a device without one has a flaw");
        let runtime = Runtime::new(D::open(self.index)?, self.device.clone(), tiling);
        Ok(Box::new(Gpu::new(runtime, self.sharers, memory_limit)?))
    }
}

/// One of the best kind that there is: sound GPUs, the integrated ones last, and then other sound
/// devices.
pub(super) fn pick(devices: &[Description], turn: usize) -> usize {
    let merit = |index: &usize| {
        let device = &devices[*index];
        (device.flaw.is_none(), device.is_gpu, !device.is_integrated)
    };
    let best = (0..devices.len()).map(|index| merit(&index)).max();
    let equals: Vec<usize> =
        (0..devices.len()).filter(|index| Some(merit(index)) == best).collect();
    equals[turn % equals.len()]
}
