//! An HDF5 dataset. A virtual one is read from its sources, which are datasets too, a few at a time:
//! HDF5 would keep them all open, and read as zeros any that it then cannot open.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hdf5::dataset::Layout;
use hdf5::types::{TypeDescriptor, VarLenArray, VarLenAscii, VarLenUnicode};
use hdf5::{Dataspace, Datatype, H5Type, Hyperslab, SliceOrIndex};
use hdf5_sys::h5d::H5Dread;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_fill_value};
use hdf5_sys::h5s::H5Sselect_project_intersection;
use hdf5_sys::h5t::{H5T_FLOAT, H5Tget_class};

use super::mappings::{self, bounds, locate};
use super::opening::{self, cause, home_of, own};
use super::soundness;
use super::turn::{Closing, turn};
use crate::data::memory;
use crate::error::{Error, Result, bail, ensure};
use crate::io::h5::kind::Kind;
use crate::io::volume;

/// What HDF5 allocates to convert and filter values. It may crash if it does not get them.
pub(super) const BYTES_TO_TRANSFER: usize = 4 << 20;

/// A type that HDF5 converts stored numbers to.
pub trait Number: H5Type + bytemuck::Pod + Send {}
impl<T: H5Type + bytemuck::Pod + Send> Number for T {}

/// The attribute of a dataset of texts, for which HDF5 has no checksum of its own.
pub const TEXT_CHECKSUM: &str = "crc32";

pub fn text_checksum(texts: &[impl AsRef<str>]) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    for text in texts {
        sum.update(text.as_ref().as_bytes());
        sum.update(&[0]);
    }
    sum.finalize()
}

pub fn integer_attribute(object: &hdf5::Location, name: &str) -> Option<i64> {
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
    inner: Closing<hdf5::Dataset>,
    name: String,
    shape: Vec<usize>,
    kind: Kind,
    /// Empty unless it is stored in chunks.
    chunk: Vec<usize>,
    chunk_bytes: usize,
    sources: Option<Box<Closing<Sources>>>,
    marks_holes: bool,
}

impl Dataset {
    /// `nesting` is the number of virtual datasets that have led to this one.
    pub(super) fn open(file: &hdf5::File, name: &str, nesting: usize) -> Result<Self> {
        let _turn = turn();
        memory::headroom(0)?;
        ensure!(file.link_exists(name), File, "dataset {name} is missing");
        let opened = file.dataset(name).and_then(|inner| {
            let (shape, datatype) = (inner.get_shape()?, inner.dtype()?);
            // A null dataspace has no axes, like a scalar, but no value either.
            let shape = if inner.space()?.is_null() { vec![0] } else { shape };
            let chunk = inner.chunk().unwrap_or_default();
            Ok(Self {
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
        let Self { inner, shape, chunk, chunk_bytes, .. } = &dataset;
        let check = || soundness::check(inner, shape, dataset.n_holes(), chunk, *chunk_bytes);
        hdf5::sync::sync(check).map_err(|cause| dataset.named(cause))?;
        Ok(dataset)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn len(&self) -> usize {
        volume(self.shape())
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The types that the values are stored in, each once. A virtual dataset's are its sources'.
    pub fn source_kinds(&self) -> Vec<Kind> {
        self.sources.as_ref().map_or_else(|| vec![self.kind], |sources| sources.kinds.clone())
    }

    /// Whether it, or one of its sources, has values that were never written. They read as the fill
    /// value, which is usually 0.
    pub fn has_unwritten_parts(&self) -> Result<bool> {
        let _turn = turn();
        let Some(sources) = &self.sources else {
            return Ok(soundness::has_unwritten_parts(&self.inner, &self.shape, &self.chunk));
        };
        let mut seen = HashSet::new();
        for part in sources.parts.iter().filter(|part| seen.insert(&part.source)) {
            if sources.with(&part.source, Self::has_unwritten_parts)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How many steps along an axis are compressed together.
    pub fn chunk_length(&self, axis: usize) -> usize {
        self.chunk.get(axis).map_or(1, |&length| length.max(1))
    }

    /// How many values of a virtual dataset have no source. It is 0 only if all surely have one.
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
    pub fn fill<T: Number>(&self, ranges: &[Range<usize>], values: &mut [T]) -> Result<()> {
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
    fn transfer<T: Number>(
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

struct Sources {
    parts: Vec<Part>,
    /// The sources that were opened last.
    open: Mutex<VecDeque<((PathBuf, String), Dataset)>>,
    creation: hdf5::plist::DatasetCreate,
    nesting: usize,
    /// How many values have a source.
    n_mapped: usize,
    kinds: Vec<Kind>,
}

fn boxes_meet(first: &[Range<usize>], second: &[Range<usize>]) -> bool {
    first.iter().zip(second).all(|(a, b)| a.start < b.end && b.start < a.end)
}

fn may_overlap(parts: &[Part]) -> bool {
    let mut boxes = Vec::from_iter(parts.iter().map(|part| &part.reach[..]));
    boxes.retain(|reach| !reach.is_empty());
    boxes.sort_unstable_by_key(|reach| reach[0].start);
    boxes.iter().enumerate().any(|(k, reach)| {
        let mut near = boxes[k + 1..].iter().take_while(|later| later[0].start < reach[0].end);
        near.any(|later| boxes_meet(reach, later))
    })
}

fn in_source(path: &Path, cause: Error) -> Error {
    cause.at(format_args!("it is virtual; in its source {}", path.display()))
}

impl Sources {
    /// Opens and checks each source in turn, so that a fault shows before the work.
    fn of(dataset: &hdf5::Dataset, shape: &[usize], nesting: usize) -> Result<Self> {
        ensure!(nesting < MAX_NESTING, File, "virtual datasets refer to each other in a loop");
        let (home, creation) =
            (home_of(dataset.id()).map_err(cause)?, dataset.dcpl().map_err(cause)?);
        let listed = mappings::list(&creation)?;
        let mut all = Self {
            parts: Vec::new(),
            open: Mutex::default(),
            creation,
            nesting,
            n_mapped: 0,
            kinds: Vec::new(),
        };
        let mut places = HashSet::new();
        for mapping in &listed {
            for block in 0..mapping.n_blocks(shape) {
                let (file, name) = mapping.names(block);
                let source = match locate(&home, &file) {
                    Some(path) => (path, name),
                    // A series ends where its files do, which may be before another one ends.
                    None if mapping.is_series() => break,
                    None => {
                        bail!(File, "it is virtual, and its source {} is missing", file.display())
                    }
                };
                let ([from, to], share_of_holes, mut kinds) = all.with(&source, |dataset| {
                    let share = dataset.n_holes() as f64 / dataset.len().max(1) as f64;
                    Ok((mapping.selections(block, dataset.shape())?, share, dataset.source_kinds()))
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
                kinds.retain(|kind| !all.kinds.contains(kind));
                all.kinds.extend(kinds);
                all.parts.push(Part { source, from, to, reach });
            }
        }
        // Parts that overlap may add up to the whole, and yet leave a hole.
        if may_overlap(&all.parts) {
            all.n_mapped = all.n_mapped.min(volume(shape) - 1);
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
                let attempt = || Dataset::open(&opening::open(path)?, name, self.nesting + 1);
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
    fn fill_value<T: Number>(&self) -> Result<T> {
        let (mut value, datatype) = (T::zeroed(), Datatype::from_type::<T>().map_err(cause)?);
        // SAFETY: `datatype` describes `value`. If there is no fill value, the call leaves it at 0.
        unsafe { H5Pget_fill_value(self.creation.id(), datatype.id(), (&raw mut value).cast()) };
        Ok(value)
    }

    /// Reads the selection `stored` into the selection `wanted` of `values`, where it has sources.
    fn read<T: Number>(
        &self,
        stored: &Dataspace,
        wanted: &Dataspace,
        values: &mut [T],
    ) -> Result<()> {
        let reach = bounds(stored).map_err(cause)?;
        for part in self.parts.iter().filter(|part| boxes_meet(&part.reach, &reach)) {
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
