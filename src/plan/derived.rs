//! What a plan works out from its other parts, each with a key that lists what it was made from.

use std::sync::{Arc, Mutex};

use super::pool::Pool;
use crate::backend::Budget;
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Auto, Opened};
use crate::cluster::Node;
use crate::data::Geometry;
use crate::data::cache::{Cache, Stamp};
use crate::data::geometry::Grid;
use crate::data::steadied::{Cells, Steadied};
use crate::emc::evidence::Evidence;
use crate::emc::labelling::Prepared;
use crate::emc::results::Labels;
use crate::emc::{GeometryTables, Solution};
use crate::options::{BackendChoice, SimdChoice};

#[derive(Clone, Copy, PartialEq)]
pub struct GeometryKey {
    pub detector: Stamp,
    pub calibration: Stamp,
    pub grid: Grid,
    pub n_rotations: usize,
    pub symmetry: usize,
    pub orient_radii: (f64, f64),
}

/// With the frames' stamp. A loaded plan has none, and its results come from its file.
pub type DataKey = (GeometryKey, Option<Stamp>);
/// With the solution's stamp.
pub type ResultsKey = (DataKey, Stamp);

/// The problem as the backends get it, if frames have shifts.
pub struct SteadiedProblem {
    pub cells: Arc<Cells>,
    pub steadied: Steadied,
    /// With its backgrounds on the cells.
    pub solution: Solution,
}

/// What the option `backend` leaves a plan beside the CPU.
pub enum Gpus {
    None,
    Named(Opened),
    Auto(Box<Auto>),
}

#[derive(Default)]
pub struct Derived {
    pub geometry: Cache<GeometryKey, Geometry>,
    pub tables: GeometryTables,
    /// By its threads.
    pub pool: Cache<usize, Pool>,
    pub cpu: Cache<(SimdChoice, Budget), Mutex<Cpu>>,
    /// By the options `backend`, `device` and `memory_limit`.
    pub gpu: Cache<(BackendChoice, i64, usize, Node), Mutex<Gpus>>,
    pub photons: Cache<DataKey, Vec<f64>>,
    /// These two by the jitter's stamp too.
    pub cells: Cache<(GeometryKey, Stamp), Cells>,
    pub steadied: Cache<(ResultsKey, Stamp), SteadiedProblem>,
    pub labelling: Prepared,
    pub labels: Cache<ResultsKey, Labels>,
    /// By the frames on lower ranks too, which decide the half sets.
    pub evidence: Cache<(ResultsKey, usize), Evidence>,
}
