//! Writes HDF5 files in which a checksum covers every table and every value.

use std::path::Path;

use hdf5::H5Type;
use hdf5::dataset::{FillTime, Layout};
use hdf5::types::VarLenUnicode;
use ndarray::{ArrayView, Dimension};

use super::dataset::{BYTES_TO_TRANSFER, Number, TEXT_CHECKSUM, text_checksum};
use super::opening::{self, cause};
use super::turn::turn;
use crate::data::memory;
use crate::error::{Error, Result, error};
use crate::io::{atomic, failed};

/// So few bytes go into a dataset's header, under that one's checksum.
const MAX_COMPACT: usize = 16 << 10;
const MAX_CHUNK: usize = 1 << 20;

pub struct Writer(hdf5::File);

fn cannot_write(failure: hdf5::Error) -> Error {
    cause(failure).at("cannot write")
}

fn create(path: &Path) -> Result<Writer> {
    opening::create(path).map(Writer).map_err(|cause| cause.at("cannot write"))
}

/// Writes a whole file, or leaves the one at `path` as it was.
pub fn write(path: &Path, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
    atomic::replace(path, |temporary| {
        // One turn for all of it: a forked child must not inherit a file that is half written.
        let _turn = turn();
        let writer = create(temporary)?;
        fill(&writer)?;
        writer.0.close().map_err(cannot_write)
    })
}

/// Fails now if HDF5 could not make a file at `path` later.
pub fn check_writable(path: &Path) -> Result<()> {
    let _turn = turn();
    atomic::rehearse(path, |temporary| create(temporary).map(drop))
}

/// Whole lengths of the last axes, and an even part of the next, so that little is padding.
fn chunk_shape(shape: &[usize], mut most: usize) -> Vec<usize> {
    let mut chunk = shape.to_vec();
    for length in chunk.iter_mut().rev() {
        *length = length.div_ceil(length.div_ceil(most));
        most /= *length;
    }
    chunk
}

impl Writer {
    /// The groups that HDF5 makes by itself hold the time, so that no two files would be the same.
    fn make_groups_of(&self, name: &str) -> Result<()> {
        let groups = name.match_indices('/').map(|(end, _)| &name[..end]);
        for group in groups.filter(|group| !group.is_empty() && !self.0.link_exists(group)) {
            let builder = self.0.create_group_builder().obj_track_times(false);
            builder.create(group).map_err(cannot_write)?;
        }
        Ok(())
    }

    fn put<T: H5Type, D: Dimension>(
        &self,
        name: &str,
        values: ArrayView<T, D>,
        store: impl FnOnce(hdf5::DatasetBuilder) -> hdf5::DatasetBuilder,
    ) -> Result<hdf5::Dataset> {
        // HDF5 lays out all the chunks of a write at once, with a few kB for each.
        memory::headroom(BYTES_TO_TRANSFER + values.len() * size_of::<T>() / 100)?;
        self.make_groups_of(name)?;
        let builder = store(self.0.new_dataset_builder().obj_track_times(false));
        builder.with_data(values).create(name).map_err(cannot_write)
    }

    pub fn array<T: Number, D: Dimension>(
        &self,
        name: &str,
        values: ArrayView<T, D>,
    ) -> Result<()> {
        let bytes = values.len() * size_of::<T>();
        if !values.is_standard_layout() {
            memory::headroom(bytes)?;
        }
        let store = |builder: hdf5::DatasetBuilder| match bytes {
            0 => builder,
            1..=MAX_COMPACT => builder.layout(Layout::Compact),
            _ => {
                let chunk = chunk_shape(values.shape(), MAX_CHUNK / size_of::<T>());
                builder.chunk(chunk).fletcher32().fill_time(FillTime::Never)
            }
        };
        self.put(name, values.as_standard_layout().view(), store).map(drop)
    }

    /// A compressed stack of `shape`, made a frame at a time by `fill`, which starts from zeros.
    pub fn stack(
        &self,
        name: &str,
        shape: [usize; 3],
        fill: &dyn Fn(usize, &mut [u32]),
    ) -> Result<()> {
        self.make_groups_of(name)?;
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
        self.make_groups_of(name)?;
        self.0.link_soft(target, name).map_err(cannot_write)
    }

    pub fn text(&self, name: &str, text: &str) -> Result<()> {
        self.put_texts(name, &[], &[text])
    }

    pub fn texts(&self, name: &str, texts: &[String]) -> Result<()> {
        self.put_texts(name, &[texts.len()], texts)
    }

    fn put_texts(&self, name: &str, shape: &[usize], texts: &[impl AsRef<str>]) -> Result<()> {
        let unicode = |text: &str| {
            let parsed = text.parse::<VarLenUnicode>();
            parsed.map_err(|cause| error!(File, "cannot store the text {text:?}: {cause}"))
        };
        let stored = texts.iter().map(|text| unicode(text.as_ref())).collect::<Result<Vec<_>>>()?;
        let stored = ArrayView::from_shape(shape, &stored).map_err(failed)?;
        let dataset = self.put(name, stored, |builder| builder)?;
        put_attribute(&dataset, TEXT_CHECKSUM, text_checksum(texts).into())
    }

    pub fn attribute(&self, name: &str, value: i64) -> Result<()> {
        put_attribute(&self.0, name, value)
    }
}

fn put_attribute(object: &hdf5::Location, name: &str, value: i64) -> Result<()> {
    let attribute = object.new_attr::<i64>().create(name);
    attribute.and_then(|attribute| attribute.write_scalar(&value)).map_err(cannot_write)
}
