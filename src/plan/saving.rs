//! A plan to and from its result file, dataset by dataset as the schema lists them.

use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayD;

use super::centring::jitter;
use super::dataset::{Axis, Dataset, Holds, Loaded, Reader};
use super::parts::Plan;
use super::run::{Run, SavedRun, shared};
use super::schema::{OPTIONS_GIVEN, SCHEMA};
use crate::cluster::Cluster;
use crate::data::geometry::{Grid, MAX_IMAGE_SIZE, MIN_IMAGE_SIZE};
use crate::data::snapshot::{Element, Item, Snapshot, shaped};
use crate::data::{Detector, memory};
use crate::emc::{FrameValues, Progress, Record, Solution, evidence};
use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::io::in_file;
use crate::io::result::{self, OCCUPANCY, ResultFile};
use crate::options::{MAX_BACKGROUNDS, OPTIONS, Scope, Value};

fn stored() -> impl Iterator<Item = &'static Dataset> {
    SCHEMA.iter().filter(|dataset| !dataset.path.is_empty())
}

/// Gives rank 0 the rows of all ranks, and leaves the others none.
fn gather_rows<T: Copy + Into<f64>>(
    cluster: &Cluster,
    own: &ArrayD<T>,
    narrow: fn(f64) -> T,
) -> Result<ArrayD<T>> {
    let (mut shape, is_first) = (own.shape().to_vec(), cluster.rank() == 0);
    shape[0] = cluster.count(shape[0])? * usize::from(is_first);
    let own = own.as_slice().expect("an item is row-major");
    shaped(&shape, cluster.gather_as(own, is_first.then_some(narrow))?.0)
}

/// On rank 0, the item that one process with all the frames would have.
fn join(cluster: &Cluster, dataset: &Dataset, own: Item) -> Result<Item> {
    match own {
        _ if dataset.is_summed => {
            let mut sums = memory::collect(own.numbers())?;
            cluster.sum(&mut sums)?;
            Item::new(dataset.holds.element(), own.shape(), sums.into_iter())
        }
        _ if !matches!(dataset.axes, [Axis::Frame | Axis::Idle, ..]) => Ok(own),
        Item::Ints(own) => gather_rows(cluster, &own, |value| value as i32).map(Item::Ints),
        Item::Singles(own) => gather_rows(cluster, &own, |value| value as f32).map(Item::Singles),
        Item::Reals(own) => gather_rows(cluster, &own, |value| value).map(Item::Reals),
        scalar => Ok(scalar),
    }
}

/// From the data, not from a count that might promise terabytes.
fn length_in(snapshot: &Snapshot, axis: Axis) -> usize {
    let first = stored().find(|dataset| dataset.axes.contains(&axis));
    let length = first.and_then(|Dataset { path, axes, .. }| {
        let shape =
            Some(snapshot.items.get(*path)?.shape()).filter(|own| own.len() == axes.len())?;
        Some(shape[axes.iter().position(|&other| other == axis)?])
    });
    length.unwrap_or(0)
}

impl Plan {
    /// Writes the result file. What was at `path` is replaced only when the new file is whole.
    ///
    /// Of several ranks, all must call this, and rank 0 writes the results of all to its `path`.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.cluster().together("save", || {
            self.meet("")?;
            let snapshot = self.snapshot()?;
            self.warn_if_unfitted()?;
            if self.cluster.rank() > 0 {
                return Ok(());
            }
            let checksum = snapshot.text("frames_checksum")?;
            let origin = self.problem.origin.as_deref();
            let origin = origin.filter(|origin| origin.frames_checksum == *checksum);
            result::write(path.as_ref(), &snapshot, origin)
        })
    }

    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        // A loaded plan without frames has the results of all of them on every rank.
        let cluster = if self.frames().is_ok() { &self.cluster } else { &Cluster::ALONE };
        let evidence = if cluster.is_alone() {
            self.evidence()?
        } else {
            Arc::new(self.gather_evidence(cluster)?)
        };
        let (joint, mut snapshot) = (Some((cluster, &evidence)), Snapshot::default());
        for dataset in stored() {
            let reader = Reader { plan: self, dataset, element: dataset.holds.element(), joint };
            if let Some(own) = (dataset.place.read)(&reader)? {
                let item = if cluster.is_alone() { own } else { join(cluster, dataset, own)? };
                snapshot.insert(dataset.path, item);
            }
        }
        for spec in OPTIONS {
            let item = match (spec.read)(&self.options) {
                Value::Int(value) => Item::Int(value),
                Value::Real(value) => Item::Real(value),
                Value::Text(value) => Item::Text(value),
            };
            snapshot.insert(format!("options/{}", spec.name), item);
        }
        Ok(snapshot)
    }

    /// The plan in a result file, without its frames. Give it the same frames to go on with the run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut plan = Self::from_file(path.as_ref(), true)?;
        plan.problem.loaded = Some((path.as_ref().to_owned(), plan.detector()?.stamp()));
        Ok(plan)
    }

    /// A run that is about to get its frames has no use for the results, which grow with frames
    /// times classes on every rank.
    pub(crate) fn from_file(path: &Path, with_results: bool) -> Result<Self> {
        let file = ResultFile::read_without(path, if with_results { &[] } else { &[OCCUPANCY] })?;
        in_file(path, || Self::of_result(&file, with_results))
    }

    /// With the results, the plan has all that `file` was read with. One that lacks the occupancy
    /// serves to look at, and must not be saved.
    pub(crate) fn of_result(file: &ResultFile, with_results: bool) -> Result<Self> {
        Self::restore(file, with_results).map_err(|cause| match cause.kind() {
            ErrorKind::Argument | ErrorKind::State => error!(File, "{cause}"),
            _ => cause,
        })
    }

    fn restore(file: &ResultFile, with_results: bool) -> Result<Self> {
        let snapshot = &file.snapshot;
        let n_rotations = *snapshot.int("n_rotations")? as usize;
        ensure!(n_rotations > 0, File, "dataset n_rotations is 0");
        let mut plan = Self::new(file.n_classes, n_rotations)?;
        plan.load_options(snapshot)?;
        let (size, n_backgrounds) =
            (length_in(snapshot, Axis::X), length_in(snapshot, Axis::Background));
        let is_in_range = (MIN_IMAGE_SIZE..=MAX_IMAGE_SIZE).contains(&size);
        ensure!(is_in_range, File, "dataset classes has images {size} voxels wide");
        ensure!(n_backgrounds <= MAX_BACKGROUNDS, File, "it has {n_backgrounds} backgrounds");
        let values = FrameValues::new(file.n_frames, 0)?;
        let mut loaded = Loaded {
            detector: Detector { x: vec![], y: vec![], correction: vec![], mask: vec![] },
            calibration: Default::default(),
            solution: Solution { values, ..Solution::new(file.n_classes) },
            progress: Progress::default(),
            history: memory::filled(length_in(snapshot, Axis::Iteration), Record::default())?,
            photons: Vec::new(),
            labels: Default::default(),
            evidence: Default::default(),
            frames_checksum: 0,
            choices: String::new(),
            angle_step: plan.angle_step(),
            space: plan.space(),
        };
        for dataset in stored().filter(|dataset| !file.skipped.contains(&dataset.path)) {
            let Some(item) = snapshot.items.get(dataset.path) else {
                ensure!(dataset.is_optional, File, "dataset {} is missing", dataset.path);
                continue;
            };
            plan.check(snapshot, dataset, item)?;
            (dataset.place.load)(&mut loaded, item)
                .map_err(|cause| cause.at(format_args!("dataset {}", dataset.path)))?;
        }
        let weights = &loaded.solution.class_weights;
        ensure!(weights.iter().sum::<f64>() > 0.0, File, "dataset class/weight is all 0");

        let Detector { x, y, correction, mask } = &loaded.detector;
        plan.problem.detector = Some(shared(Detector::new(x, y, Some(correction), Some(mask))?));
        plan.problem.origin = file.origin.clone();
        plan.history = loaded.history;
        let grid = Grid { size, voxel_size: plan.options.voxel_size };
        plan.run = Run {
            jitter: shared(jitter(&loaded.solution, &loaded.photons, grid, &Cluster::ALONE)?),
            solution: shared(loaded.solution),
            progress: loaded.progress,
            calibration: shared(loaded.calibration),
            grid: Some(grid),
            has_to_choose: false,
            choices: loaded.choices,
            saved: Some(SavedRun::new(loaded.frames_checksum)),
        };
        plan.derived.photons.get(plan.data_key()?, || Ok(loaded.photons))?;
        if with_results {
            plan.derived.labels.get(plan.results_key()?, || Ok(loaded.labels))?;
            plan.derived.evidence.get((plan.results_key()?, 0), || Ok(loaded.evidence))?;
        }
        Ok(plan)
    }

    /// Options about the machine are left at their defaults, since this may be another one.
    fn load_options(&mut self, snapshot: &Snapshot) -> Result<()> {
        let given: Vec<&str> = snapshot.text(OPTIONS_GIVEN)?.split(' ').collect();
        for spec in OPTIONS.iter().filter(|spec| spec.scope != Scope::Machine) {
            let value = match snapshot.items.get(&format!("options/{}", spec.name)) {
                Some(&Item::Int(value)) => Value::Int(value),
                Some(&Item::Real(value)) => Value::Real(value),
                Some(Item::Text(value)) => Value::Text(value.clone()),
                _ => continue,
            };
            if given.contains(&spec.name) || value != (spec.read)(&self.options) {
                self.set(spec.name, value)?;
            }
        }
        Ok(())
    }

    /// Requires that an item of the snapshot has its dataset's shape and range.
    fn check(&self, snapshot: &Snapshot, dataset: &Dataset, item: &Item) -> Result<()> {
        let (path, found, n_classes) = (dataset.path, item.shape(), self.n_classes());
        let length = |&axis: &Axis| match axis {
            Axis::Class => n_classes,
            Axis::Pair => 2,
            Axis::Y => length_in(snapshot, Axis::X),
            Axis::Ring => evidence::n_rings(length_in(snapshot, Axis::X)),
            _ => length_in(snapshot, axis),
        };
        let shape: Vec<usize> = dataset.axes.iter().map(length).collect();
        let fits = found == shape;
        ensure!(fits, File, "dataset {path} has the shape {found:?}, but should have {shape:?}");
        let is_text = matches!(item, Item::Text(_));
        let has_type = is_text == (dataset.holds == Holds::Text);
        ensure!(has_type, File, "dataset {path} has the wrong type");
        let range = match dataset.holds {
            Holds::Reals | Holds::Probabilities | Holds::Text => return Ok(()),
            Holds::Amounts => 0.0..=f64::MAX,
            Holds::Counts => 0.0..=i32::MAX.into(),
            Holds::Flags => 0.0..=1.0,
            Holds::Classes => -1.0..=(n_classes - 1) as f64,
            Holds::States => -1.0..=(n_classes * self.problem.n_rotations - 1) as f64,
        };
        let may_be_broken = dataset.holds.element() != Element::Int;
        let is_allowed =
            |value: &f64| range.contains(value) && (may_be_broken || value.fract() == 0.0);
        if let Some(value) = item.numbers().find(|value| !is_allowed(value)) {
            bail!(File, "dataset {path} holds {value}, which is out of its range");
        }
        Ok(())
    }
}
