//! A plan to and from the named values of a result file. Paths and meanings here are part of the
//! file format.

use std::sync::Arc;

use ndarray::{Array1, ArrayD};

use super::arrays::{ARRAYS, Holds};
use super::{Plan, SavedRun};
use crate::backend::Fit;
use crate::data::geometry::{Grid, MAX_IMAGE_SIZE, MIN_IMAGE_SIZE};
use crate::data::snapshot::{Item, Snapshot};
use crate::data::{Detector, Stack, memory};
use crate::emc::evidence::Evidence;
use crate::emc::results::Labels;
use crate::emc::{FrameValues, Record, Search};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::io::result::OCCUPANCY;
use crate::options::{OPTIONS, Scope, Value};

fn reals(values: Vec<f64>) -> Item {
    Item::Reals(Array1::from(values).into_dyn())
}

fn ints(values: impl ExactSizeIterator<Item = i32>) -> Result<Item> {
    Ok(Item::Ints(Array1::from(memory::collect(values)?).into_dyn()))
}

pub(super) fn shaped<T>(shape: &[usize], values: Vec<T>) -> Result<ArrayD<T>> {
    ArrayD::from_shape_vec(shape, values).map_err(|cause| error!(Internal, "{cause}"))
}

fn check_shape(path: &str, found: &[usize], shape: &[usize]) -> Result<()> {
    ensure!(
        found == shape,
        File,
        "dataset {path} has the shape {found:?}, but should have {shape:?}"
    );
    Ok(())
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        match value {
            Value::Int(value) => Self::Int(value),
            Value::Real(value) => Self::Real(value),
            Value::Text(value) => Self::Text(value),
        }
    }
}

impl Plan {
    /// All that a result file holds.
    pub(crate) fn snapshot(&mut self) -> Result<Snapshot> {
        let mut out = Snapshot::default();
        let assignments = self.assignments()?;
        out.insert("frames/class", ints(assignments.classes.into_iter())?);
        out.insert("frames/angle", reals(assignments.angles));
        out.insert("frames/probability", reals(assignments.probabilities));
        for spec in ARRAYS.iter().filter(|spec| !["", OCCUPANCY].contains(&spec.path)) {
            let array = self.array(spec.name)?;
            out.insert(
                spec.path,
                match spec.holds {
                    Holds::Reals | Holds::Probabilities => Item::Reals(array),
                    Holds::Integers | Holds::Flags => {
                        let values = memory::collect(array.iter().map(|&value| value as i32))?;
                        Item::Ints(shaped(array.shape(), values)?)
                    }
                },
            );
        }
        // The largest array by far, so it never passes through float64.
        let occupancy = memory::copy(self.labels()?.occupancy.values())?;
        out.insert(OCCUPANCY, Item::Singles(shaped(&self.shape("occupancy")?, occupancy)?));
        for name in
            ["n_classes", "n_rotations", "n_frames", "iteration", "converged", "frames_checksum"]
        {
            out.insert(name, self.get(name)?.into());
        }
        for spec in OPTIONS {
            out.insert(format!("options/{}", spec.name), (spec.read)(&self.options).into());
        }
        let detector = self.detector()?;
        for (name, values) in
            [("x", &detector.x), ("y", &detector.y), ("correction", &detector.correction)]
        {
            out.insert(format!("detector/{name}"), reals(memory::copy(values)?));
        }
        out.insert("detector/mask", ints(detector.mask.iter().map(|&mask| mask.into()))?);
        self.store_search(&mut out)?;
        Ok(out)
    }

    fn store_search(&self, out: &mut Snapshot) -> Result<()> {
        let (search, frames) = (&self.state.search, &self.state.values.frames);
        let counters = [
            ("classes_given", search.formed.into()),
            ("annealing_step", search.annealing_step),
            ("since_round", search.since_round),
            ("rounds", search.rounds),
            ("idle_rounds", search.idle_rounds),
            ("quiet", search.quiet),
        ];
        counters.into_iter().for_each(|(name, value)| {
            out.insert(format!("search/{name}"), Item::Int(value.into()))
        });
        if let Some(best) = search.best_log_likelihood {
            out.insert("search/best_log_likelihood", Item::Real(best));
        }
        let given: Vec<&str> = OPTIONS
            .iter()
            .map(|spec| spec.name)
            .filter(|name| self.options.is_given(name))
            .collect();
        // The public arrays have 0 for a frame that takes no part, but a later change may bring it in.
        let idle = self.taking_part()?.enumerate().filter(|(_, active)| !active);
        let mut idle_weights = Vec::new();
        for (index, _) in idle {
            let background_weights = &self.state.values.background_weights[index];
            memory::reserve(&mut idle_weights, 1 + background_weights.len())?;
            idle_weights.push(frames[index].fluence);
            idle_weights.extend(background_weights);
        }
        out.insert("search/idle_weights", reals(idle_weights));
        out.insert("search/options_given", Item::Text(given.join(" ")));
        out.insert(
            "search/state",
            ints(frames.iter().map(|frame| frame.state.map_or(-1, |state| state as i32)))?,
        );
        out.insert(
            "search/fluence_known",
            ints(frames.iter().map(|frame| frame.fluence_known.into()))?,
        );
        out.insert(
            "search/background_known",
            ints(frames.iter().map(|frame| frame.background_known.into()))?,
        );
        Ok(())
    }

    /// The whole plan but its frames. When it is then given the frames that it had, it goes on bit
    /// for bit; other frames are a new run against its classes.
    pub(crate) fn restore(snapshot: &Snapshot, with_results: bool) -> Result<Self> {
        Self::read(snapshot, with_results).map_err(|cause| match cause.kind() {
            ErrorKind::Argument | ErrorKind::State => {
                Error::new(ErrorKind::File, cause.to_string())
            }
            _ => cause,
        })
    }

    fn read(snapshot: &Snapshot, with_results: bool) -> Result<Self> {
        let source = Source(snapshot);
        let mut plan = Self::new(source.count("n_classes")?, source.count("n_rotations")?)?;
        plan.read_options(snapshot)?;
        let n_pixels = snapshot.reals("detector/x")?.len();
        let [x, y, correction, mask] = ["x", "y", "correction", "mask"]
            .map(|name| source.values(&format!("detector/{name}"), &[n_pixels]));
        let mask = memory::collect(mask?.into_iter().map(|mask| mask as u8))?;
        plan.set_detector(Detector::new(&x?, &y?, Some(&correction?), Some(&mask))?)?;

        let size = snapshot.reals("classes")?.shape().last().copied().unwrap_or(0);
        ensure!(
            (MIN_IMAGE_SIZE..=MAX_IMAGE_SIZE).contains(&size),
            File,
            "dataset classes has images {size} voxels wide"
        );
        plan.class_grid = Some(Grid { size, voxel_size: plan.options.voxel_size });
        plan.set_array("backgrounds", snapshot.reals("backgrounds")?.view())?;
        // From the data, not from a count that might promise terabytes.
        plan.state.values = FrameValues::new(
            snapshot.reals("frames/fluence")?.len(),
            plan.state.model.backgrounds.n_rows(),
        )?;
        for spec in ARRAYS.iter().filter(|spec| spec.settable && spec.name != "backgrounds") {
            let values = source.array(&plan, spec.name)?;
            if !values.is_empty() {
                plan.set_array(spec.name, Array1::from(values).into_dyn().view())?;
            }
        }
        // Scaling them again would change their last bits.
        plan.state.model.class_weights = source.array(&plan, "class_weights")?;

        plan.read_history(&source)?;
        plan.read_search(&source)?;
        if with_results {
            plan.read_results(&source)?;
        }
        let checksum = u64::from_str_radix(snapshot.text("frames_checksum")?, 16)
            .map_err(|cause| error!(File, "dataset frames_checksum: {cause}"))?;
        plan.saved_run = Some(SavedRun::new(checksum));
        Ok(plan)
    }

    /// Options about the machine are left at their defaults, since this may be another one.
    fn read_options(&mut self, snapshot: &Snapshot) -> Result<()> {
        let given = snapshot.text("search/options_given")?;
        for spec in OPTIONS.iter().filter(|spec| spec.scope != Scope::Machine) {
            let value = match snapshot.items.get(&format!("options/{}", spec.name)) {
                Some(&Item::Int(value)) => Value::Int(value),
                Some(&Item::Real(value)) => Value::Real(value),
                Some(Item::Text(value)) => Value::Text(value.clone()),
                _ => continue,
            };
            if given.split(' ').any(|name| name == spec.name) || value != (spec.read)(&self.options)
            {
                self.set(spec.name, value)?;
            }
        }
        Ok(())
    }

    fn read_history(&mut self, source: &Source) -> Result<()> {
        let length = source.0.reals("history/seconds")?.len();
        let column = |name: &str| source.values(&format!("history/{name}"), &[length]);
        let (log_likelihood, mutual_information) =
            (column("log_likelihood")?, column("mutual_information")?);
        let (model_change, changed_share) = (column("model_change")?, column("changed_share")?);
        let (beta, moves, seconds) = (column("beta")?, column("moves")?, column("seconds")?);
        self.history = memory::collect((0..length).map(|at| Record {
            log_likelihood: log_likelihood[at],
            mutual_information: mutual_information[at],
            model_change: model_change[at],
            changed_share: changed_share[at],
            beta: beta[at],
            moves: moves[at],
            seconds: seconds[at],
        }))?;
        Ok(())
    }

    fn read_search(&mut self, source: &Source) -> Result<()> {
        let counter =
            |name: &str| source.count(&format!("search/{name}")).map(|count| count as u32);
        self.state.search = Search {
            formed: counter("classes_given")? != 0,
            annealing_step: counter("annealing_step")?,
            since_round: counter("since_round")?,
            rounds: counter("rounds")?,
            idle_rounds: counter("idle_rounds")?,
            best_log_likelihood: source.0.real("search/best_log_likelihood").ok().copied(),
            quiet: counter("quiet")?,
            converged: source.count("converged")? != 0,
        };
        let (shape, n_states) = ([self.n_frames()], self.n_classes * self.n_rotations);
        let states = source.indices("search/state", shape[0], n_states)?;
        let (fluence_known, background_known) = (
            source.values("search/fluence_known", &shape)?,
            source.values("search/background_known", &shape)?,
        );
        let photons = source.array(self, "photons")?;
        for (index, frame) in self.state.values.frames.iter_mut().enumerate() {
            frame.state = states[index].map(|state| state as u32);
            (frame.fluence_known, frame.background_known) =
                (fluence_known[index] != 0.0, background_known[index] != 0.0);
        }
        self.photons = photons.into();

        let idle: Vec<usize> = self
            .taking_part()?
            .enumerate()
            .filter(|(_, active)| !active)
            .map(|(index, _)| index)
            .collect();
        let values = &mut self.state.values;
        let width = 1 + values.background_weights.width();
        if source.0.items.contains_key("search/idle_weights") {
            let weights = source.values("search/idle_weights", &[idle.len() * width])?;
            ensure!(
                weights.iter().all(|weight| (0.0..=1e30).contains(weight)),
                File,
                "dataset search/idle_weights holds a negative or infinite value"
            );
            for (index, weights) in idle.into_iter().zip(weights.chunks(width)) {
                values.frames[index].fluence = weights[0];
                values.background_weights[index].copy_from_slice(&weights[1..]);
            }
        }
        Ok(())
    }

    fn read_results(&mut self, source: &Source) -> Result<()> {
        let (n_frames, n_classes) = (self.n_frames(), self.n_classes);
        let array = |name: &str| source.array(self, name);
        let flags = |name: &str| memory::collect(array(name)?.into_iter().map(|flag| flag != 0.0));
        let by_class = |name: &str| {
            array(name)
                .map(|values| Stack::from_values(n_classes, values.len() / n_classes, values))
        };

        let classes = source.indices("frames/class", n_frames, n_classes)?;
        let (angles, probabilities) = (
            source.values("frames/angle", &[n_frames])?,
            source.values("frames/probability", &[n_frames])?,
        );
        let (log_likelihoods, information) =
            (array("frame_log_likelihood")?, array("frame_mutual_information")?);
        let step = self.angle_step();
        let fit = |frame: usize| {
            let rotation = (angles[frame] / step).round() as usize % self.n_rotations;
            classes[frame].map(|class| Fit {
                state: (rotation * n_classes + class) as u32,
                probability: probabilities[frame] as f32,
                log_likelihood: log_likelihoods[frame],
                mutual_information: information[frame] as f32,
            })
        };
        let occupancy = source.0.singles(OCCUPANCY)?;
        check_shape(OCCUPANCY, occupancy.shape(), &[n_frames, n_classes])?;
        let occupancy = memory::collect(occupancy.iter().copied())?;
        let labels = Labels {
            fits: memory::collect((0..n_frames).map(fit))?,
            occupancy: Stack::from_values(n_frames, n_classes, occupancy),
        };
        let evidence = Evidence {
            coverage: by_class("coverage")?,
            ring_correlation: by_class("ring_correlation")?,
            resolution: array("class_resolution")?,
            duplicate_of: source.indices("class/duplicate_of", n_classes, n_classes)?,
            empty: flags("class_empty")?,
            misfit: array("misfit")?,
            outlier: flags("outlier")?,
        };
        (self.labels, self.evidence) = (Some(Arc::new(labels)), Some(evidence));
        Ok(())
    }
}

/// A snapshot whose every value is checked on the way out.
struct Source<'a>(&'a Snapshot);

impl Source<'_> {
    fn count(&self, path: &str) -> Result<usize> {
        let value = *self.0.int(path)?;
        ensure!((0..=i32::MAX.into()).contains(&value), File, "dataset {path} is {value}");
        Ok(value as usize)
    }

    fn values(&self, path: &str, shape: &[usize]) -> Result<Vec<f64>> {
        fn widen<T: Copy + Into<f64>>(array: &ArrayD<T>) -> (&[usize], Result<Vec<f64>>) {
            (array.shape(), memory::collect(array.iter().map(|&value| value.into())))
        }
        let (found, values) = match self.0.items.get(path) {
            Some(Item::Ints(array)) => widen(array),
            Some(Item::Singles(_)) => widen(self.0.singles(path)?),
            _ => widen(self.0.reals(path)?),
        };
        check_shape(path, found, shape).and(values)
    }

    fn array(&self, plan: &Plan, name: &str) -> Result<Vec<f64>> {
        let spec = ARRAYS.iter().find(|spec| spec.name == name).expect("an array of the table");
        self.values(spec.path, &plan.shape(name)?)
    }

    /// Values under `limit`, with -1 for none.
    fn indices(&self, path: &str, length: usize, limit: usize) -> Result<Vec<Option<usize>>> {
        let values = self.values(path, &[length])?;
        ensure!(
            values.iter().all(|value| (-1.0..limit as f64).contains(value)),
            File,
            "dataset {path} holds a value outside -1 to {}",
            limit - 1
        );
        memory::collect(values.into_iter().map(|value| (value >= 0.0).then_some(value as usize)))
    }
}
