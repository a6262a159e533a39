//! Sparse photons in HDF5: Dragonfly's two layouts and 2D-EMC's sparse CXI.

use std::ops::Range;

use super::counts::{Sink, Stream};
use crate::data::memory;
use crate::error::{Result, bail, ensure, error};
use crate::io::geometry::cxi;
use crate::io::h5::{Dataset, File, Kind};
use crate::io::home::{CXI_FRAMES, Home};
use crate::io::shapes::{FrameLayout, FrameShape, MAX_FRAMES};

pub const CXI_INDICES: &str = "/entry_1/data_1/inds";
const PLACES: [&str; 3] = ["place_ones", "place_multi", "count_multi"];

type Fetch<'a, T> = Box<dyn Fn(Range<usize>) -> Result<Vec<T>> + 'a>;

/// A long array, read ahead a block at a time.
pub struct Column<'a, T> {
    fetch: Fetch<'a, T>,
    length: usize,
    held: Range<usize>,
    block: Vec<T>,
}

impl<'a, T> Column<'a, T> {
    /// Many numbers, or a few rows of them.
    const BLOCK: usize = if size_of::<T>() <= size_of::<f64>() { 1 << 18 } else { 64 };

    pub fn new(length: usize, fetch: impl Fn(Range<usize>) -> Result<Vec<T>> + 'a) -> Self {
        Self { fetch: Box::new(fetch), length, held: 0..0, block: Vec::new() }
    }

    /// Each range must come after the last.
    fn take(&mut self, Range { start, end }: Range<usize>) -> Result<&[T]> {
        if end > self.held.end {
            self.held = start..end.max(start + Self::BLOCK).min(self.length);
            self.block = (self.fetch)(self.held.clone())?;
        }
        Ok(&self.block[start - self.held.start..end - self.held.start])
    }
}

/// Where each frame's entries start in a flat array, and then where the last one's end.
pub fn starts(lengths: &[i32], name: &str) -> Result<Vec<usize>> {
    let mut starts = memory::zeros(lengths.len() + 1)?;
    for (frame, &length) in lengths.iter().enumerate() {
        ensure!(length >= 0, File, "frame {frame}: {name} is negative ({length})");
        starts[frame + 1] = starts[frame] + length as usize;
    }
    Ok(starts)
}

/// Streams Dragonfly's flat arrays, whose lengths have been checked against both [`starts`].
pub fn stream_columns(
    starts: &[Vec<usize>; 2],
    columns: [Column<i32>; 3],
    sink: &mut Sink,
) -> Result<()> {
    let [mut a, mut b, mut c] = columns;
    sink.pour(0..starts[0].len() - 1, |counter, frame| {
        let [ones, multi] = starts.each_ref().map(|starts| starts[frame]..starts[frame + 1]);
        counter.add_sparse(frame, [a.take(ones)?, b.take(multi.clone())?, c.take(multi)?])
    })
}

/// A dataset of one axis, with `length` values if that is known.
fn list(file: &File, name: &str, length: Option<usize>) -> Result<Dataset> {
    let dataset = file.dataset(name)?;
    ensure!(dataset.shape().len() == 1, File, "dataset {name} must have one axis");
    let (found, needed) = (dataset.len(), length.unwrap_or(dataset.len()));
    let fits = found == needed;
    ensure!(fits, File, "dataset {name} has {found} values, but the frames need {needed}");
    Ok(dataset)
}

fn integers(file: &File, name: &str, length: Option<usize>) -> Result<Dataset> {
    let dataset = list(file, name, length)?;
    let is_whole = dataset.kind().is_integer() || dataset.len() == 0;
    ensure!(is_whole, File, "dataset {name} must hold integers");
    Ok(dataset)
}

fn frame_table(file: &File, name: &str, length: Option<usize>) -> Result<Vec<i32>> {
    let dataset = integers(file, name, length)?;
    ensure!(dataset.len() <= MAX_FRAMES, File, "dataset {name} promises {} frames", dataset.len());
    dataset.read()
}

pub fn open_dragonfly(file: &File) -> Result<(FrameLayout, Stream)> {
    let n_pixels = match file.attribute("num_pix") {
        Some(n_pixels) => n_pixels,
        None => file.dataset("num_pix")?.first()?,
    };
    ensure!(n_pixels > 0, File, "num_pix is {n_pixels}");
    let frame = FrameShape::plain(&[n_pixels as usize]);
    let first = list(file, PLACES[0], None)?;
    if first.kind() == Kind::Ragged {
        let n_frames = first.len();
        let other = |name| {
            let rows = list(file, name, Some(n_frames))?;
            ensure!(rows.kind() == Kind::Ragged, File, "dataset {name} must hold a row a frame");
            Ok(rows)
        };
        let places = [first, other(PLACES[1])?, other(PLACES[2])?];
        let stream: Stream = Box::new(move |sink| {
            let [mut a, mut b, mut c] =
                places.each_ref().map(|rows| Column::new(n_frames, |at| rows.ragged_rows(at)));
            sink.pour(0..n_frames, |counter, frame| {
                let row = || frame..frame + 1;
                let rows = [a.take(row())?, b.take(row())?, c.take(row())?];
                counter.add_sparse(frame, rows.map(|rows| &rows[0][..]))
            })
        });
        return Ok((
            FrameLayout { format: "Dragonfly HDF5", n_frames, frame, are_counts: true },
            stream,
        ));
    }
    let ones = frame_table(file, "ones", None)?;
    let multi = frame_table(file, "multi", Some(ones.len()))?;
    let starts = [starts(&ones, "ones")?, starts(&multi, "multi")?];
    let (n_frames, format) = (ones.len(), "Dragonfly HDF5, flat");
    let place = |k: usize| integers(file, PLACES[k], Some(starts[k.min(1)][n_frames]));
    let places = [place(0)?, place(1)?, place(2)?];
    let stream: Stream = Box::new(move |sink| {
        let columns = places.each_ref().map(|list| Column::new(list.len(), |at| list.rows(at)));
        stream_columns(&starts, columns, sink)
    });
    Ok((FrameLayout { format, n_frames, frame, are_counts: true }, stream))
}

pub fn open_cxi(home: &Home) -> Result<(FrameLayout, Stream)> {
    let file = &home.file;
    let starts = starts(&frame_table(file, "/entry_1/data_1/litpix", None)?, "litpix")?;
    let (n_frames, n_entries) = (starts.len() - 1, starts.last().copied());
    let indices = integers(file, CXI_INDICES, n_entries)?;
    let values = list(file, CXI_FRAMES[0], n_entries)?;
    let kept = cxi::KeptPixels::read(home)?
        .ok_or_else(|| error!(File, "dataset {} is missing", cxi::item("pixel_indices")))?;
    let frame = FrameShape::plain(&kept.frame_shape);
    let stream: Stream = Box::new(move |sink| {
        let mut indices = Column::<i64>::new(indices.len(), |at| indices.rows(at));
        let mut values = Column::<f64>::new(values.len(), |at| values.rows(at));
        sink.pour(0..n_frames, |counter, frame| {
            let (own, n_kept) = (starts[frame]..starts[frame + 1], kept.pixels.len());
            for (&index, &value) in indices.take(own.clone())?.iter().zip(values.take(own)?) {
                let Some(&pixel) = kept.pixels.get(index as usize) else {
                    bail!(File, "frame {frame}: pixel {index} is outside the {n_kept} kept pixels");
                };
                counter.add_value(frame, pixel, value)?;
            }
            Ok(())
        })
    });
    Ok((FrameLayout { format: "sparse CXI", n_frames, frame, are_counts: false }, stream))
}
