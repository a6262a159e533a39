//! Facts: read-only values that say what is in force.

use super::parts::Plan;
use crate::cluster::Cluster;
use crate::emc::Engine;
use crate::error::{Result, error};
use crate::names;
use crate::options::{OPTIONS, Value};

type Read = fn(&Plan) -> Result<Value>;

pub struct FactSpec {
    pub name: &'static str,
    pub help: &'static str,
    read: Read,
}

const fn fact(name: &'static str, help: &'static str, read: Read) -> FactSpec {
    FactSpec { name, help, read }
}

fn count(count: usize) -> Result<Value> {
    Ok(Value::Int(count as i64))
}

pub const FACTS: &[FactSpec] = &[
    fact("active_backend", "The backend that the next iteration will use", |plan| {
        plan.with_gpu(|gpu, _| Ok(gpu.map_or("cpu", |gpu| gpu.api.name()).into()))
    }),
    fact(
        "active_device",
        "Its device, as the option `device` numbers them; 0 for the CPU",
        |plan| plan.with_gpu(|gpu, _| count(gpu.map_or(0, |gpu| gpu.index))),
    ),
    fact("backend_reason", "Why that backend, with the times that `auto` expects", |plan| {
        plan.with_gpu(|_, reason| Ok(reason.into()))
    }),
    fact("active_engine", "The engine; needs the detector", |plan| {
        Ok(if plan.engine()? == Engine::Harmonic { "harmonic" } else { "direct" }.into())
    }),
    fact("active_simd", "The CPU's instruction set", |plan| Ok(plan.simd()?.name().into())),
    fact("active_threads", "The number of CPU threads", |plan| count(plan.threads())),
    fact(
        "n_ranks",
        "Processes that share the frames; 1 without a communicator or sum callback",
        |plan| count(plan.cluster.n_ranks()),
    ),
    fact("image_size", "The side of a class image in voxels; needs the detector", |plan| {
        count(plan.grid()?.size)
    }),
    fact(
        "n_classes",
        "Classes, those that do not rotate included; in an automatic run 0 at first, and any iteration may change it",
        |plan| count(plan.n_classes()),
    ),
    fact("n_rotations", "Rotations; 0 until an automatic run has chosen them", |plan| {
        count(plan.problem.n_rotations)
    }),
    fact("choices", "What an automatic run has chosen and why, a line for each thing", |plan| {
        Ok(plan.choices().into())
    }),
    fact("n_backgrounds", "Background images", |plan| count(plan.n_backgrounds())),
    fact("n_frames", "Frames; of several ranks, this one's", |plan| count(plan.n_frames())),
    fact(
        "n_active_frames",
        "Frames that take part: not excluded, and with a photon on a pixel of mask 0",
        |plan| count(plan.n_frames() - plan.idle_frames()?.count()),
    ),
    fact("n_pixels", "Pixels of the detector, masked ones included", |plan| count(plan.n_pixels())),
    fact("iteration", "Iterations done", |plan| count(plan.history.len())),
    fact("converged", "1 once more iterations would gain nothing", |plan| {
        Ok(plan.run.progress.converged.into())
    }),
    fact(
        "log_likelihood",
        "The sum over frames, as the last iteration scored them; 0 before the first",
        |plan| Ok(plan.history.last().map_or(0.0, |record| record.log_likelihood).into()),
    ),
    fact("frames_checksum", "Text that tells these frames from any others", |plan| {
        plan.frames_checksum(&Cluster::ALONE).map(Value::Text)
    }),
];

impl Plan {
    /// An option as it was set or chosen, or a fact.
    pub fn get(&self, name: &str) -> Result<Value> {
        if let Some(spec) = OPTIONS.iter().find(|spec| spec.name == name) {
            return Ok((spec.read)(&self.options));
        }
        let known = OPTIONS.iter().map(|spec| spec.name).chain(FACTS.iter().map(|spec| spec.name));
        let fact = FACTS.iter().find(|fact| fact.name == name);
        let fact = fact.ok_or_else(|| names::unknown("option or fact", name, known))?;
        (fact.read)(self)
    }

    /// An option or a fact that is a whole number.
    pub fn get_int(&self, name: &str) -> Result<i64> {
        match self.get(name)? {
            Value::Int(value) => Ok(value),
            Value::Real(_) => Err(error!(Argument, "{name} is a real number, not an integer")),
            Value::Text(_) => Err(error!(Argument, "{name} is text, not an integer")),
        }
    }

    /// An option or a fact that is a number.
    pub fn get_real(&self, name: &str) -> Result<f64> {
        match self.get(name)? {
            Value::Int(value) => Ok(value as f64),
            Value::Real(value) => Ok(value),
            Value::Text(_) => Err(error!(Argument, "{name} is text, not a number")),
        }
    }
}
