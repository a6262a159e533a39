//! The little of HDF5 that the formats need. Only this module knows whether the build has it.

mod kind;
#[cfg_attr(not(feature = "hdf5-files"), path = "absent.rs")]
mod library;

use std::ops::Range;
use std::path::Path;

pub use kind::Kind;
pub use library::{Dataset, File, Number, Writer, available, check_writable, write};
use ndarray::{ArrayD, ArrayView1, aview0};

use super::{failed, shape_text, volume};
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// Whether the file has HDF5's signature, which may follow a user block of 512, 1024, ... bytes.
pub fn is_hdf5(path: &Path) -> Result<bool> {
    let (file, length) = super::open(path)?;
    let offsets = std::iter::successors(Some(0u64), |offset| Some((offset * 2).max(512)));
    for offset in offsets.take_while(|offset| offset + 8 <= length) {
        let mut signature = [0; 8];
        super::read_exact_at(&file, &mut signature, offset).map_err(failed)?;
        if &signature == b"\x89HDF\r\n\x1a\n" {
            return Ok(true);
        }
    }
    Ok(false)
}

impl File {
    /// The paths of the datasets near the root, in the groups that can be read.
    pub fn dataset_names(&self) -> Vec<String> {
        self.walk().0
    }

    /// The same of a file in which a group that cannot be read must not pass for an empty one.
    pub fn every_dataset_name(&self) -> Result<Vec<String>> {
        let (names, outcome) = self.walk();
        outcome.map(|()| names)
    }

    /// The names that `pattern` stands for, in their order. A `%` is any text within one name, so that
    /// `/data/%/data` is a group for each frame and `/entry/data/data_%` a dataset for each block.
    pub fn expand(&self, pattern: &str) -> Vec<String> {
        if !pattern.contains('%') || self.has(pattern) {
            return Vec::from_iter(self.has(pattern).then(|| pattern.to_owned()));
        }
        let mut paths = vec![String::new()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            let children = |path: String| {
                let names = match part.split_once('%') {
                    None => vec![part.to_owned()],
                    Some((start, end)) => {
                        let mut names = self.members(&format!("{path}/"));
                        names.retain(|name| name.starts_with(start) && name.ends_with(end));
                        names
                    }
                };
                names.into_iter().map(move |name| format!("{path}/{name}"))
            };
            paths = paths.into_iter().flat_map(children).filter(|path| self.has(path)).collect();
        }
        if pattern.rsplit('/').next().is_some_and(|name| name.contains('%')) {
            paths.retain(|path| !self.is_group(path));
        }
        paths
    }

    /// The number of values in a dataset, without the checks of opening it.
    pub fn len_of(&self, name: &str) -> Option<usize> {
        self.shape_of(name).map(|shape| volume(&shape))
    }

    /// The first datasets, for a message that asks the user to name one.
    pub fn listing(&self) -> String {
        let mut names = self.dataset_names();
        if names.len() > 12 {
            names.splice(12.., ["...".to_owned()]);
        }
        format!("the file holds: {}", names.join(", "))
    }

    /// The first of `names` that the file has.
    pub fn first_of(&self, names: &[impl AsRef<str>]) -> Result<Option<Dataset>> {
        let name = names.iter().map(AsRef::as_ref).find(|name| self.has(name));
        name.map(|name| self.dataset(name)).transpose()
    }

    /// The first of `names` that the file has, or else its only dataset.
    pub fn named_or_only(&self, names: &[&str]) -> Result<Dataset> {
        match (self.first_of(names)?, self.dataset_names().as_slice()) {
            (Some(dataset), _) => Ok(dataset),
            (None, [only]) => self.dataset(only),
            (None, _) => Err(error!(File, "dataset {} is missing", names.join(" or "))),
        }
    }

    /// The first value of a dataset, if the file has it.
    pub fn optional_number(&self, name: &str) -> Result<Option<f64>> {
        self.first_of(&[name])?.map(|dataset| dataset.first()).transpose()
    }
}

impl Dataset {
    /// The length of the first axis. A scalar is one row.
    pub fn n_rows(&self) -> usize {
        self.shape().first().copied().unwrap_or(1)
    }

    pub fn read<T: Number>(&self) -> Result<Vec<T>> {
        self.rows(0..self.n_rows())
    }

    /// All the values, which must be `length` in number: one for each of `what`.
    pub fn read_exactly<T: Number>(&self, length: usize, what: &str) -> Result<Vec<T>> {
        ensure!(
            self.len() == length,
            File,
            "dataset {} is {}, but there are {length} {what}",
            self.name(),
            shape_text(self.shape())
        );
        self.read()
    }

    pub fn array<T: Number>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.read()?).map_err(failed)
    }

    pub fn first<T: Number>(&self) -> Result<T> {
        ensure!(self.len() > 0, File, "dataset {} is empty", self.name());
        Ok(self.rows(0..1)?[0])
    }

    /// A range of the first axis, flat.
    pub fn rows<T: Number>(&self, rows: Range<usize>) -> Result<Vec<T>> {
        let whole = |(axis, &length)| if axis == 0 { rows.clone() } else { 0..length };
        self.block(&Vec::from_iter(self.shape().iter().enumerate().map(whole)))
    }

    /// A range of each axis, flat.
    pub fn block<T: Number>(&self, ranges: &[Range<usize>]) -> Result<Vec<T>> {
        let name = self.name();
        ensure!(self.kind().is_number(), File, "dataset {name} does not hold numbers");
        let mut values = memory::zeros(volume(&Vec::from_iter(ranges.iter().map(Range::len))))
            .map_err(|cause| cause.at(format_args!("dataset {name}")))?;
        if !values.is_empty() {
            self.fill(ranges, &mut values)?;
        }
        Ok(values)
    }
}

impl Writer {
    pub fn scalar<T: Number>(&self, name: &str, value: T) -> Result<()> {
        self.array(name, aview0(&value))
    }

    pub fn list<T: Number>(&self, name: &str, values: &[T]) -> Result<()> {
        self.array(name, ArrayView1::from(values))
    }
}
