//! HDF5 through its library, which the `hdf5` crate keeps from printing.

use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::types::{TypeDescriptor, VarLenArray, VarLenAscii, VarLenUnicode};
use hdf5::{Dataspace, Datatype, H5Type, Hyperslab, SliceOrIndex};
use hdf5_sys::h5d::H5Dread;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5t::{H5T_FLOAT, H5Tget_class};
use ndarray::{ArrayView, Dimension};

use super::{Kind, soundness};
use crate::data::memory;
use crate::error::{Error, Result, ensure, error};
use crate::io::{atomic, failed, volume};

/// A type that HDF5 converts stored numbers to.
pub trait Number: H5Type + bytemuck::Pod + Send {}
impl<T: H5Type + bytemuck::Pod + Send> Number for T {}

pub fn available() -> Result<()> {
    Ok(())
}

/// The innermost cause, which is the one that a user can act on.
pub(super) fn cause(failure: hdf5::Error) -> Error {
    let stack = failure.stack();
    let innermost = stack.as_ref().and_then(|stack| stack.last());
    let text = innermost.map_or_else(|| failure.to_string(), |frame| frame.desc().to_owned());
    // A failed system call comes with a line of internals around the system's own words.
    let system = text.split_once("error message = '").and_then(|(_, rest)| rest.split_once('\''));
    failed(system.map_or(text.as_str(), |(words, _)| words))
}

pub struct File {
    pub(super) inner: hdf5::File,
    pub(super) path: PathBuf,
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let inner = hdf5::File::open(path)
            .map_err(|failure| cause(failure).at("cannot open it as HDF5"))?;
        Ok(Self { inner, path: path.to_owned() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.inner.link_exists(name)
    }

    /// Opens a dataset whose values can all be read.
    pub fn dataset(&self, name: &str) -> Result<Dataset> {
        let dataset = self.unchecked(name)?;
        soundness::check(self, &dataset, 0).map_err(|cause| dataset.named(cause))?;
        Ok(dataset)
    }

    pub(super) fn unchecked(&self, name: &str) -> Result<Dataset> {
        ensure!(self.has(name), File, "dataset {name} is missing");
        let opened = self.inner.dataset(name).and_then(|inner| {
            let (shape, kind) = (inner.get_shape()?, kind(&inner.dtype()?));
            // A null dataspace has no axes, like a scalar, but no value either.
            let shape = if inner.space()?.is_null() { vec![0] } else { shape };
            Ok(Dataset { inner, name: name.to_owned(), shape, kind })
        });
        opened.map_err(|failure| {
            cause(failure)
                .at(format_args!("cannot open dataset {name}, or the target of that link"))
        })
    }

    /// The paths of the datasets near the root. The bounds end a loop of links.
    pub fn dataset_names(&self) -> Vec<String> {
        const MAX_DEPTH: usize = 5;
        const MAX_GROUPS: usize = 1000;
        let mut names = Vec::new();
        let mut groups = std::collections::VecDeque::from([String::new()]);
        for _ in 0..MAX_GROUPS {
            let Some(prefix) = groups.pop_front() else { break };
            let members = self.inner.group(&format!("/{prefix}")).and_then(|g| g.member_names());
            for member in members.unwrap_or_default() {
                let path = format!("{prefix}{member}");
                if self.inner.group(&path).is_err() {
                    names.push(path);
                } else if path.matches('/').count() < MAX_DEPTH {
                    groups.push_back(path + "/");
                }
            }
        }
        names
    }

    /// An integer attribute of the root.
    pub fn attribute(&self, name: &str) -> Option<i64> {
        let attribute = self.inner.attr(name).ok().filter(|attribute| attribute.size() == 1)?;
        attribute.read_raw().ok()?.pop()
    }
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
    pub(super) inner: hdf5::Dataset,
    name: String,
    shape: Vec<usize>,
    kind: Kind,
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
        self.inner.chunk().and_then(|chunk| chunk.get(axis).copied()).unwrap_or(1).max(1)
    }

    fn named(&self, cause: Error) -> Error {
        cause.at(format_args!("dataset {}", self.name))
    }

    /// Reads a range of each axis. The crate's own readers allocate in a way that can abort.
    pub(super) fn fill<T: Number>(&self, ranges: &[Range<usize>], values: &mut [T]) -> Result<()> {
        let shape: Vec<usize> = ranges.iter().map(Range::len).collect();
        let slab: Vec<SliceOrIndex> = ranges.iter().map(|range| range.clone().into()).collect();
        assert_eq!(volume(&shape), values.len());
        let read = hdf5::sync::sync(|| {
            let mut stored = self.inner.space()?;
            if !slab.is_empty() {
                stored = stored.select(Hyperslab::from(slab))?;
            }
            let (space, datatype) = (Dataspace::try_new(&shape)?, Datatype::from_type::<T>()?);
            let (dataset, out) = (self.inner.id(), values.as_mut_ptr().cast());
            // SAFETY: `space` and `datatype` describe `values`, and any bits are a valid `T`.
            hdf5::h5check(unsafe {
                H5Dread(dataset, datatype.id(), space.id(), stored.id(), H5P_DEFAULT, out)
            })
        });
        read.map(drop).map_err(|failure| self.named(cause(failure)))
    }

    pub fn ragged_rows(&self, rows: Range<usize>) -> Result<Vec<Vec<i32>>> {
        let read = self.inner.read_slice_1d::<VarLenArray<i32>, _>(rows);
        let rows = read.map_err(|failure| self.named(cause(failure)))?;
        rows.iter().map(|row| memory::copy(row)).collect()
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        const MAX_TEXTS: usize = 1 << 20;
        ensure!(self.len() <= MAX_TEXTS, File, "dataset {} holds too many texts", self.name);
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let unicode = self.inner.read_raw::<VarLenUnicode>();
        let texts = unicode.map(|all| all.iter().map(|text| lossy(text.as_bytes())).collect());
        texts
            .or_else(|_| {
                let ascii = self.inner.read_raw::<VarLenAscii>()?;
                Ok(ascii.iter().map(|text| lossy(text.as_bytes())).collect())
            })
            .map_err(|failure| self.named(cause(failure)))
    }
}

pub struct Writer(hdf5::File);

fn cannot_write(failure: hdf5::Error) -> Error {
    cause(failure).at("cannot write")
}

/// Writes a whole file, or leaves the one at `path` as it was.
pub fn write(path: &Path, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
    atomic::replace(path, |temporary| {
        // Without the sieve buffer, values are written at once, where a failure can be seen.
        let created = hdf5::File::with_options()
            .with_fapl(|access| access.libver_earliest().sieve_buf_size(0))
            .create(temporary);
        let writer = Writer(created.map_err(cannot_write)?);
        fill(&writer)?;
        writer.0.close().map_err(cannot_write)
    })
}

impl Writer {
    fn put<T: H5Type, D: Dimension>(&self, name: &str, values: ArrayView<T, D>) -> Result<()> {
        let builder = self.0.new_dataset_builder().obj_track_times(false);
        builder.with_data(values).create(name).map(drop).map_err(cannot_write)
    }

    pub fn array<T: Number, D: Dimension>(
        &self,
        name: &str,
        values: ArrayView<T, D>,
    ) -> Result<()> {
        self.put(name, values.as_standard_layout().view())
    }

    /// A compressed stack of `shape`, made a frame at a time by `fill`, which starts from zeros.
    pub fn stack(
        &self,
        name: &str,
        shape: [usize; 3],
        fill: &dyn Fn(usize, &mut [u32]),
    ) -> Result<()> {
        let builder = self.0.new_dataset::<u32>().chunk([1, shape[1], shape[2]]).deflate(1);
        let dataset =
            builder.obj_track_times(false).shape(shape).create(name).map_err(cannot_write)?;
        let mut frame = memory::zeros(shape[1] * shape[2])?;
        for index in 0..shape[0] {
            frame.fill(0);
            fill(index, &mut frame);
            let image = ArrayView::from_shape((shape[1], shape[2]), &frame).map_err(failed)?;
            dataset.write_slice(image, (index, .., ..)).map_err(cannot_write)?;
        }
        dataset.flush().map_err(cannot_write)
    }

    pub fn link(&self, name: &str, target: &str) -> Result<()> {
        self.0.link_soft(target, name).map_err(cannot_write)
    }

    pub fn text(&self, name: &str, text: &str) -> Result<()> {
        self.put(name, ndarray::aview0(&unicode(text)?))
    }

    pub fn texts(&self, name: &str, texts: &[String]) -> Result<()> {
        let texts = texts.iter().map(|text| unicode(text)).collect::<Result<Vec<_>>>()?;
        self.put(name, ndarray::aview1(&texts))
    }

    pub fn attribute(&self, name: &str, value: i64) -> Result<()> {
        let attribute = self.0.new_attr::<i64>().create(name);
        attribute.and_then(|attribute| attribute.write_scalar(&value)).map_err(cannot_write)
    }
}

fn unicode(text: &str) -> Result<VarLenUnicode> {
    text.parse().map_err(|cause| error!(File, "cannot store the text {text:?}: {cause}"))
}
