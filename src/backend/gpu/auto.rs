//! `backend=auto`: a GPU, if it should be faster than the CPU and gives the CPU's answer.

use std::path::Path;

use super::check;
use super::choice::{Api, Opened, Request, Seat};
use super::device::Description;
use super::room::{Room, least_bytes};
use super::speed::{PASSES, Speed};
use crate::backend::cpu::SimdLevel;
use crate::backend::cpu::cost::{self, Shape};
use crate::data::Geometry;
use crate::error::{Error, ErrorKind, Result};

/// To start a driver, load the kernels and check them. The first run also compiles them.
const START_SECONDS: f64 = 1.0;
/// A device's time may well be so many times its estimate.
const DOUBT: f64 = 2.0;

pub const NO_GPU: &str = "no GPU was found that can be used";

/// What the choice depends on.
pub struct Workload<'a> {
    pub geometry: &'a Geometry,
    /// With this process's frames.
    pub shape: Shape,
    pub is_harmonic: bool,
    /// The CPU's instruction set and threads.
    pub cpu: (SimdLevel, usize),
}

impl Workload<'_> {
    fn cpu_seconds(&self) -> f64 {
        cost::pass_seconds(self.geometry, &self.shape, self.is_harmonic, self.cpu)
    }

    /// Whether a device that so many processes share should be taken, and why.
    pub(super) fn weigh(&self, device: &Description, sharers: usize) -> (bool, String) {
        let (name, [least, largest]) = (&device.name, least_bytes(self.geometry, &self.shape));
        if least > Room::usual_share(device.memory / sharers) || largest > device.largest_buffer {
            let gigabytes = least as f64 / 1e9;
            return (false, format!("{name} has no room for the model's {gigabytes:.1} GB"));
        }
        let speed = Speed::of(device).shared(sharers);
        let (there, here) =
            (speed.pass_seconds(self.geometry, &self.shape, self.is_harmonic), self.cpu_seconds());
        let pays = START_SECONDS + PASSES * DOUBT * there < PASSES * here;
        let but = if pays || there >= here { "" } else { ", which is too little gain to count on" };
        (pays, format!("a pass should take {there:.2} s on {name} and {here:.2} s on the CPU{but}"))
    }
}

/// Whether the kernel has any GPU's driver. Merely asking OpenCL can start a CPU platform, with
/// threads and signal handlers of its own, inside the host.
fn may_have_gpu() -> bool {
    let nodes = ["/dev/dri", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/mali0"];
    !cfg!(target_os = "linux") || nodes.iter().any(|node| Path::new(node).exists())
}

/// How far a backend has been tried.
#[derive(Default)]
enum Candidate {
    #[default]
    Unseen,
    Found(Seat),
    Trusted(Seat, Opened),
    Unusable,
}

/// The choice is made anew for each workload. A backend is looked for, opened and checked only once,
/// and only when it could be of use.
#[derive(Default)]
pub struct Auto([Candidate; Api::ALL.len()]);

fn find(api: Api, request: Request) -> Result<Option<Seat>> {
    let mut devices = if api == Api::Cuda || may_have_gpu() { api.list()? } else { Vec::new() };
    // GPUs are listed first, so the rest keep their numbers.
    devices.retain(|device| device.is_gpu);
    (!devices.is_empty()).then(|| Seat::among(api, &devices, request)).transpose()
}

fn open_checked(seat: &Seat, request: Request) -> Result<Opened> {
    let mut opened = seat.open(request)?;
    check::against_cpu(&mut *opened.backend).map_err(|cause| cause.at(&seat.device.name))?;
    Ok(opened)
}

impl Auto {
    /// The GPU to work on, if any, and the reason. One that fails leaves a warning. `aside` runs what
    /// may start a driver.
    pub fn choose(
        &mut self,
        workload: &Workload,
        request: Request,
        warnings: &mut Vec<String>,
        aside: impl Fn(&mut (dyn FnMut() + Send)) -> Result<()>,
    ) -> Result<(Option<&mut Opened>, String)> {
        if PASSES * workload.cpu_seconds() < START_SECONDS {
            let too_small = "the CPU should be done before a GPU had started";
            return Ok((None, if may_have_gpu() { too_small } else { NO_GPU }.into()));
        }
        for (api, candidate) in Api::ALL.into_iter().zip(&mut self.0) {
            let mut pass_over = |cause: Error| {
                if cause.kind() != ErrorKind::Unsupported {
                    warnings.push(format!("backend {} is not used: {cause}", api.name()));
                }
                Candidate::Unusable
            };
            if let Candidate::Unseen = candidate {
                aside(&mut || {
                    let found =
                        |seat: Option<Seat>| seat.map_or(Candidate::Unusable, Candidate::Found);
                    *candidate = find(api, request).map_or_else(&mut pass_over, found);
                })?;
            }
            let (Candidate::Found(seat) | Candidate::Trusted(seat, _)) = candidate else {
                continue;
            };
            let (seat, (pays, why)) = (seat.clone(), workload.weigh(&seat.device, seat.sharers));
            // The next backend would most likely offer the same card.
            if !pays {
                return Ok((None, why));
            }
            if let Candidate::Found(_) = candidate {
                aside(&mut || {
                    let trusted = |opened| Candidate::Trusted(seat.clone(), opened);
                    *candidate = open_checked(&seat, request).map_or_else(&mut pass_over, trusted);
                })?;
            }
            if let Candidate::Trusted(_, opened) = candidate {
                return Ok((Some(opened), why));
            }
        }
        Ok((None, NO_GPU.into()))
    }
}
