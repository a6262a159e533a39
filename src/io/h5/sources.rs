//! Reads a virtual dataset from its sources, a few at a time.
//!
//! HDF5 would keep them all open, and read as zeros any that it then cannot open.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hdf5::{Dataspace, Datatype};
use hdf5_sys::h5p::H5Pget_fill_value;
use hdf5_sys::h5s::H5Sselect_project_intersection;

use super::library::{Dataset, File, Number};
use super::mappings::{self, bounds, locate};
use super::opening::{cause, home_of, own};
use crate::error::{Error, Result, ensure, error};

/// Enough for a file of each module of a large detector, and far below any limit on open files.
const MAX_OPEN: usize = 32;
/// Virtual datasets may be made of virtual datasets, but not of themselves.
const MAX_NESTING: usize = 4;

struct Part {
    source: (PathBuf, String),
    from: Dataspace,
    to: Dataspace,
    /// The box around `to`.
    reach: Vec<Range<usize>>,
}

pub struct Sources {
    parts: Vec<Part>,
    /// The sources that were opened last.
    open: Mutex<VecDeque<((PathBuf, String), Dataset)>>,
    creation: hdf5::plist::DatasetCreate,
    nesting: usize,
    /// How many values have a source.
    pub n_mapped: usize,
}

fn in_source(path: &Path, cause: Error) -> Error {
    cause.at(format_args!("it is virtual; in its source {}", path.display()))
}

impl Sources {
    /// Opens and checks each source in turn, so that a fault shows before the work.
    pub fn of(dataset: &hdf5::Dataset, shape: &[usize], nesting: usize) -> Result<Self> {
        ensure!(nesting < MAX_NESTING, File, "virtual datasets refer to each other in a loop");
        let (home, creation) =
            (home_of(dataset.id()).map_err(cause)?, dataset.dcpl().map_err(cause)?);
        let listed = mappings::list(&creation)?;
        let mut all =
            Self { parts: Vec::new(), open: Mutex::default(), creation, nesting, n_mapped: 0 };
        let mut places = HashSet::new();
        for mapping in &listed {
            for block in 0..mapping.n_blocks(shape) {
                let (file, name) = mapping.names(block);
                let source = match locate(&home, &file) {
                    Some(path) => (path, name),
                    // A series ends where its files do, which may be before another one ends.
                    None if mapping.is_series() => break,
                    None => {
                        let file = file.display();
                        return Err(error!(
                            File,
                            "it is virtual, and its source {file} is missing"
                        ));
                    }
                };
                let ([from, to], share_of_holes) = all.with(&source, |dataset| {
                    Ok((
                        mapping.selections(block, dataset.shape())?,
                        dataset.n_holes() as f64 / dataset.len().max(1) as f64,
                    ))
                })?;
                let n_values = to.selection_size();
                if n_values == 0 {
                    continue;
                }
                let reach = bounds(&to).map_err(cause)?;
                ensure!(
                    reach.iter().zip(shape).all(|(reach, &length)| reach.end <= length),
                    File,
                    "it is virtual, and ends before its source {} does; the limit on open files \
                     (ulimit -n) may be too low",
                    file.display()
                );
                // A place that is mapped twice must not make up for one that is not mapped.
                if places.insert((reach.clone(), n_values)) {
                    all.n_mapped += n_values - (share_of_holes * n_values as f64).ceil() as usize;
                }
                all.parts.push(Part { source, from, to, reach });
            }
        }
        all.open = Mutex::default();
        Ok(all)
    }

    fn with<T>(
        &self,
        source: &(PathBuf, String),
        work: impl FnOnce(&Dataset) -> Result<T>,
    ) -> Result<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let (path, name) = source;
        let place = match open.iter().position(|(known, _)| known == source) {
            Some(place) => place,
            None => {
                open.truncate(MAX_OPEN - 1);
                let attempt = || File::open(path)?.nested(name, self.nesting + 1);
                // The process may be near its limit of open files.
                let dataset = attempt().or_else(|_| {
                    open.clear();
                    attempt()
                });
                open.push_front((source.clone(), dataset.map_err(|cause| in_source(path, cause))?));
                0
            }
        };
        work(&open[place].1).map_err(|cause| in_source(path, cause))
    }

    /// What the file says stands where there is no source.
    pub fn fill_value<T: Number>(&self) -> Result<T> {
        let (mut value, datatype) = (T::zeroed(), Datatype::from_type::<T>().map_err(cause)?);
        // SAFETY: `datatype` describes `value`. If there is no fill value, the call leaves it at 0.
        unsafe { H5Pget_fill_value(self.creation.id(), datatype.id(), (&raw mut value).cast()) };
        Ok(value)
    }

    /// Reads the selection `stored` into the selection `wanted` of `values`, where it has sources.
    pub fn read<T: Number>(
        &self,
        stored: &Dataspace,
        wanted: &Dataspace,
        values: &mut [T],
    ) -> Result<()> {
        let reach = bounds(stored).map_err(cause)?;
        let meets = |part: &&Part| {
            part.reach.iter().zip(&reach).all(|(a, b)| a.start < b.end && b.start < a.end)
        };
        for part in self.parts.iter().filter(meets) {
            let from = project(&part.to, &part.from, stored)?;
            if from.selection_size() > 0 {
                let to = project(stored, wanted, &part.to)?;
                self.with(&part.source, |source| source.transfer(&from, &to, values))?;
            }
        }
        Ok(())
    }
}

/// The values of `first` pair off with those of `second`. This is the partners of those in `part`.
fn project(first: &Dataspace, second: &Dataspace, part: &Dataspace) -> Result<Dataspace> {
    // SAFETY: the three are open, and the call returns a new dataspace.
    unsafe { own!(Dataspace, H5Sselect_project_intersection(first.id(), second.id(), part.id())) }
        .map_err(cause)
}
