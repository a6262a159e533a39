//! HDF5 through its library, which the `hdf5` crate keeps from printing.

use std::ops::Range;
use std::path::Path;

use hdf5::dataset::Layout;
use hdf5::types::{TypeDescriptor, VarLenArray, VarLenAscii, VarLenUnicode};
use hdf5::{Dataspace, Datatype, H5Type, Hyperslab, SliceOrIndex};
use hdf5_sys::h5d::H5Dread;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5t::{H5T_FLOAT, H5Tget_class};

use super::opening::{self, cause};
use super::sources::Sources;
use super::turn::{Closing, turn};
use super::writer::{TEXT_CHECKSUM, text_checksum};
use super::{Kind, soundness};
use crate::data::memory;
use crate::error::{Error, Result, ensure};
use crate::io::volume;

/// What HDF5 allocates to convert and filter values. It may crash if it does not get them.
pub(super) const BYTES_TO_TRANSFER: usize = 4 << 20;

/// A type that HDF5 converts stored numbers to.
pub trait Number: H5Type + bytemuck::Pod + Send {}
impl<T: H5Type + bytemuck::Pod + Send> Number for T {}

pub fn available() -> Result<()> {
    Ok(())
}

pub struct File {
    pub(super) inner: Closing<hdf5::File>,
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let _turn = turn();
        let inner = opening::open(path).map_err(|cause| cause.at("cannot open it as HDF5"))?;
        Ok(Self { inner: inner.into() })
    }

    pub fn has(&self, name: &str) -> bool {
        let _turn = turn();
        self.inner.link_exists(name)
    }

    /// Opens a dataset whose values can all be read.
    pub fn dataset(&self, name: &str) -> Result<Dataset> {
        self.nested(name, 0)
    }

    /// `nesting` is the number of virtual datasets that have led to this one.
    pub(super) fn nested(&self, name: &str, nesting: usize) -> Result<Dataset> {
        let _turn = turn();
        memory::headroom(0)?;
        ensure!(self.has(name), File, "dataset {name} is missing");
        let opened = self.inner.dataset(name).and_then(|inner| {
            let (shape, datatype) = (inner.get_shape()?, inner.dtype()?);
            // A null dataspace has no axes, like a scalar, but no value either.
            let shape = if inner.space()?.is_null() { vec![0] } else { shape };
            let chunk = inner.chunk().unwrap_or_default();
            Ok(Dataset {
                inner: inner.into(),
                name: name.to_owned(),
                shape,
                kind: kind(&datatype),
                chunk_bytes: volume(&chunk).saturating_mul(datatype.size()),
                chunk,
                sources: None,
                marks_holes: false,
            })
        });
        let mut dataset = opened.map_err(|failure| {
            cause(failure)
                .at(format_args!("cannot open dataset {name}, or the target of that link"))
        })?;
        if dataset.inner.layout() == Layout::Virtual {
            let sources = hdf5::sync::sync(|| Sources::of(&dataset.inner, &dataset.shape, nesting));
            dataset.sources = Some(Box::new(sources.map_err(|cause| dataset.named(cause))?.into()));
        }
        hdf5::sync::sync(|| soundness::check(&dataset)).map_err(|cause| dataset.named(cause))?;
        Ok(dataset)
    }

    /// The paths of the datasets near the root, and whether every group could be listed. The
    /// bounds end a loop of links.
    pub(super) fn walk(&self) -> (Vec<String>, Result<()>) {
        const MAX_DEPTH: usize = 5;
        const MAX_GROUPS: usize = 1000;
        let _turn = turn();
        let (mut names, mut outcome) = (Vec::new(), Ok(()));
        let mut groups = std::collections::VecDeque::from([String::new()]);
        for _ in 0..MAX_GROUPS {
            let Some(prefix) = groups.pop_front() else { break };
            let members = self.inner.group(&format!("/{prefix}")).and_then(|g| g.member_names());
            let members = members.unwrap_or_else(|failure| {
                outcome = Err(cause(failure).at(format_args!("cannot list the group /{prefix}")));
                Vec::new()
            });
            for member in members {
                let path = format!("{prefix}{member}");
                if self.inner.group(&path).is_err() {
                    names.push(path);
                } else if path.matches('/').count() < MAX_DEPTH {
                    groups.push_back(path + "/");
                }
            }
        }
        (names, outcome)
    }

    /// An integer attribute of the root.
    pub fn attribute(&self, name: &str) -> Option<i64> {
        integer_attribute(&self.inner, name)
    }
}

fn integer_attribute(object: &hdf5::Location, name: &str) -> Option<i64> {
    let _turn = turn();
    let attribute = object.attr(name).ok().filter(|attribute| attribute.size() == 1)?;
    attribute.read_raw().ok()?.pop()
}

fn kind(datatype: &Datatype) -> Kind {
    use TypeDescriptor as Type;
    let bytes = datatype.size();
    // HDF5 converts floats of any width, also those that the crate cannot describe.
    // SAFETY: the id is open.
    let is_float = hdf5::sync::sync(|| unsafe { H5Tget_class(datatype.id()) } == H5T_FLOAT);
    match datatype.to_descriptor() {
        Ok(Type::Boolean) => Kind::Bool,
        Ok(Type::Integer(_)) => Kind::Signed { bytes },
        Ok(Type::Unsigned(_)) => Kind::Unsigned { bytes },
        Ok(Type::VarLenAscii | Type::VarLenUnicode) => Kind::Text,
        Ok(Type::VarLenArray(item)) if matches!(*item, Type::Integer(_) | Type::Unsigned(_)) => {
            Kind::Ragged
        }
        _ if is_float => Kind::Float { bytes },
        _ => Kind::Other,
    }
}

pub struct Dataset {
    pub(super) inner: Closing<hdf5::Dataset>,
    name: String,
    shape: Vec<usize>,
    kind: Kind,
    /// Empty unless it is stored in chunks.
    pub(super) chunk: Vec<usize>,
    pub(super) chunk_bytes: usize,
    sources: Option<Box<Closing<Sources>>>,
    marks_holes: bool,
}

impl Dataset {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// How many steps along an axis are compressed together.
    pub fn chunk_length(&self, axis: usize) -> usize {
        self.chunk.get(axis).map_or(1, |&length| length.max(1))
    }

    /// How many values of a virtual dataset have no source.
    pub fn n_holes(&self) -> usize {
        self.sources.as_ref().map_or(0, |sources| self.len().saturating_sub(sources.n_mapped))
    }

    /// Has values without a source read with all bits set, which in a float is NaN. Otherwise they
    /// read as the file's fill value, which passes for a measurement.
    pub fn with_marked_holes(self) -> Self {
        Self { marks_holes: self.n_holes() > 0, ..self }
    }

    fn named(&self, cause: Error) -> Error {
        cause.at(format_args!("dataset {}", self.name))
    }

    /// Reads a range of each axis. The crate's own readers allocate in a way that can abort.
    pub(super) fn fill<T: Number>(&self, ranges: &[Range<usize>], values: &mut [T]) -> Result<()> {
        let shape: Vec<usize> = ranges.iter().map(Range::len).collect();
        let slab: Vec<SliceOrIndex> = ranges.iter().map(|range| range.clone().into()).collect();
        assert_eq!(volume(&shape), values.len());
        let _turn = turn();
        let read = || {
            let mut stored = self.inner.space().map_err(cause)?;
            if !slab.is_empty() {
                stored = stored.select(Hyperslab::from(slab)).map_err(cause)?;
            }
            match &self.sources {
                Some(_) if self.marks_holes => bytemuck::cast_slice_mut(values).fill(u8::MAX),
                Some(sources) => values.fill(sources.fill_value()?),
                None => {}
            }
            self.transfer(&stored, &Dataspace::try_new(&shape).map_err(cause)?, values)
        };
        hdf5::sync::sync(read).map_err(|cause| self.named(cause))
    }

    /// Reads the selection `stored` into the selection `wanted` of `values`.
    pub(super) fn transfer<T: Number>(
        &self,
        stored: &Dataspace,
        wanted: &Dataspace,
        values: &mut [T],
    ) -> Result<()> {
        if let Some(sources) = &self.sources {
            return sources.read(stored, wanted, values);
        }
        self.check_headroom(stored.selection_size())?;
        assert_eq!(wanted.size(), values.len());
        let datatype = Datatype::from_type::<T>().map_err(cause)?;
        let (dataset, out) = (self.inner.id(), values.as_mut_ptr().cast());
        // SAFETY: `wanted` and `datatype` describe `values`, and any bits are a valid `T`.
        let status =
            unsafe { H5Dread(dataset, datatype.id(), wanted.id(), stored.id(), H5P_DEFAULT, out) };
        hdf5::h5check(status).map(drop).map_err(cause)
    }

    /// A chunk is held packed, unpacked and in the cache, and each that is read has a record.
    fn check_headroom(&self, n_values: usize) -> Result<()> {
        const CACHE: usize = 8 << 20;
        const RECORD: usize = 8 << 10;
        let n_chunks =
            if self.chunk.is_empty() { 0 } else { n_values.div_ceil(volume(&self.chunk).max(1)) };
        let cached = n_chunks.saturating_mul(self.chunk_bytes).min(CACHE);
        let held =
            self.chunk_bytes.saturating_mul(4).saturating_add(n_chunks.saturating_mul(RECORD));
        memory::headroom(held.saturating_add(cached + BYTES_TO_TRANSFER))
    }

    pub fn ragged_rows(&self, rows: Range<usize>) -> Result<Vec<Vec<i32>>> {
        let _turn = turn();
        self.check_headroom(rows.len())?;
        let read = self.inner.read_slice_1d::<VarLenArray<i32>, _>(rows);
        let rows = read.map_err(|failure| self.named(cause(failure)))?;
        rows.iter().map(|row| memory::copy(row)).collect()
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        const MAX_TEXTS: usize = 1 << 20;
        let name = &self.name;
        ensure!(self.kind == Kind::Text, File, "dataset {name} does not hold text");
        ensure!(self.len() <= MAX_TEXTS, File, "dataset {name} holds too many texts");
        let _turn = turn();
        let texts = self.unchecked_texts().map_err(|cause| self.named(cause))?;
        let stored = integer_attribute(&self.inner, TEXT_CHECKSUM);
        ensure!(
            stored.is_none_or(|sum| sum == i64::from(text_checksum(&texts))),
            File,
            "dataset {name} is damaged; if it was changed on purpose, delete its attribute {TEXT_CHECKSUM}"
        );
        Ok(texts)
    }

    fn unchecked_texts(&self) -> Result<Vec<String>> {
        #[cfg(unix)]
        if let Some(texts) = super::heap::texts(&self.inner, self.len())? {
            return Ok(texts);
        }
        self.check_headroom(self.len())?;
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let unicode = self.inner.read_raw::<VarLenUnicode>();
        let texts = unicode.map(|all| all.iter().map(|text| lossy(text.as_bytes())).collect());
        texts
            .or_else(|_| {
                let ascii = self.inner.read_raw::<VarLenAscii>()?;
                Ok(ascii.iter().map(|text| lossy(text.as_bytes())).collect())
            })
            .map_err(cause)
    }
}
