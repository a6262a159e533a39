//! Sparse photons in HDF5: Dragonfly's two layouts and 2D-EMC's sparse CXI.

use std::ops::Range;

use super::body::{Body, Stream};
use super::counts::{Counter, Picks, Visit};
use crate::error::{Result, bail, ensure, error};
use crate::io::geometry::cxi;
use crate::io::h5::{Dataset, File, Kind};
use crate::io::home::{CXI_FRAMES, Home};
use crate::io::shapes::{FrameLayout, FrameShape, MAX_FRAMES};

pub const CXI_INDICES: &str = "/entry_1/data_1/inds";
const PLACES: [&str; 3] = ["place_ones", "place_multi", "count_multi"];

type Fetch<'a, T> = Box<dyn Fn(Range<usize>) -> Result<Vec<T>> + 'a>;

/// A long flat array, read ahead a block at a time.
pub struct Column<'a, T> {
    fetch: Fetch<'a, T>,
    length: usize,
    next: usize,
    held: Range<usize>,
    block: Vec<T>,
}

impl<'a, T> Column<'a, T> {
    const BLOCK: usize = 1 << 18;

    pub fn new(length: usize, fetch: impl Fn(Range<usize>) -> Result<Vec<T>> + 'a) -> Self {
        Self { fetch: Box::new(fetch), length, next: 0, held: 0..0, block: Vec::new() }
    }

    fn skip(&mut self, count: usize) {
        self.next += count;
    }

    fn take(&mut self, count: usize) -> Result<&[T]> {
        let (start, end) = (self.next, self.next + count);
        if end > self.held.end {
            self.held = start..end.max(start + Self::BLOCK).min(self.length);
            self.block = (self.fetch)(self.held.clone())?;
        }
        self.next = end;
        Ok(&self.block[start - self.held.start..end - self.held.start])
    }
}

/// The sum of a table of how many entries each frame has.
pub fn total(lengths: &[i32], name: &str) -> Result<usize> {
    if let Some(frame) = lengths.iter().position(|&length| length < 0) {
        bail!(File, "frame {frame}: {name} is negative ({})", lengths[frame]);
    }
    Ok(lengths.iter().map(|&length| length as usize).sum())
}

/// Streams Dragonfly's flat arrays, whose lengths have been checked against `ones` and `multi`.
pub fn stream_columns(
    ones: &[i32],
    multi: &[i32],
    mut columns: [Column<i32>; 3],
    picks: Picks,
    counter: &mut Counter,
    visit: &mut Visit,
) -> Result<()> {
    for (frame, (&ones, &multi)) in ones.iter().zip(multi).enumerate() {
        let lengths = [ones as usize, multi as usize, multi as usize];
        if picks.has(frame) {
            let [a, b, c] = &mut columns;
            let entries = [a.take(lengths[0])?, b.take(lengths[1])?, c.take(lengths[2])?];
            counter.add_sparse(frame, entries)?;
            counter.finish(frame, visit)?;
        } else {
            columns.iter_mut().zip(lengths).for_each(|(column, length)| column.skip(length));
        }
    }
    Ok(())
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

pub fn open_dragonfly(file: &File) -> Result<(FrameLayout, Body)> {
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
        let body = Body::Counts(ragged([first, other(PLACES[1])?, other(PLACES[2])?]));
        return Ok((FrameLayout { format: "Dragonfly HDF5", n_frames, frame }, body));
    }
    let ones = frame_table(file, "ones", None)?;
    let multi = frame_table(file, "multi", Some(ones.len()))?;
    let (n_ones, n_multi) = (total(&ones, "ones")?, total(&multi, "multi")?);
    let place = |column: usize, length| integers(file, PLACES[column], Some(length));
    let places = [place(0, n_ones)?, place(1, n_multi)?, place(2, n_multi)?];
    let format = "Dragonfly HDF5, flat";
    let layout = FrameLayout { format, n_frames: ones.len(), frame };
    let stream: Stream = Box::new(move |picks, counter, visit| {
        let columns = places.each_ref().map(|list| Column::new(list.len(), |at| list.rows(at)));
        stream_columns(&ones, &multi, columns, picks, counter, visit)
    });
    Ok((layout, Body::Counts(stream)))
}

fn ragged(places: [Dataset; 3]) -> Stream {
    Box::new(move |picks, counter, visit| {
        const BATCH: usize = 64;
        let n_frames = places[0].len();
        for start in (0..n_frames).step_by(BATCH) {
            let batch = start..n_frames.min(start + BATCH);
            if !batch.clone().any(|frame| picks.has(frame)) {
                continue;
            }
            let read = |column: usize| places[column].ragged_rows(batch.clone());
            let rows = [read(0)?, read(1)?, read(2)?];
            for frame in batch.filter(|&frame| picks.has(frame)) {
                counter.add_sparse(frame, rows.each_ref().map(|rows| &rows[frame - start][..]))?;
                counter.finish(frame, visit)?;
            }
        }
        Ok(())
    })
}

pub fn open_cxi(home: &Home) -> Result<(FrameLayout, Body)> {
    let file = &home.file;
    let n_lit = frame_table(file, "/entry_1/data_1/litpix", None)?;
    let n_entries = Some(total(&n_lit, "litpix")?);
    let indices = integers(file, CXI_INDICES, n_entries)?;
    let values = list(file, CXI_FRAMES[0], n_entries)?;
    let kept = cxi::KeptPixels::read(home)?
        .ok_or_else(|| error!(File, "dataset {} is missing", cxi::item("pixel_indices")))?;
    let frame = FrameShape::plain(&kept.frame_shape);
    let layout = FrameLayout { format: "sparse CXI", n_frames: n_lit.len(), frame };
    let stream: Stream = Box::new(move |picks, counter, visit| {
        let mut indices = Column::<i64>::new(indices.len(), |at| indices.rows(at));
        let mut values = Column::<f64>::new(values.len(), |at| values.rows(at));
        let kept = &kept.pixels;
        for (frame, &n_lit) in n_lit.iter().enumerate() {
            let n_lit = n_lit as usize;
            if !picks.has(frame) {
                indices.skip(n_lit);
                values.skip(n_lit);
                continue;
            }
            for (&index, &value) in indices.take(n_lit)?.iter().zip(values.take(n_lit)?) {
                let pixel = kept.get(index as usize).ok_or_else(|| {
                    let n_kept = kept.len();
                    error!(File, "frame {frame}: pixel {index} is outside the {n_kept} kept pixels")
                })?;
                counter.add_value(frame, *pixel, value)?;
            }
            counter.finish(frame, visit)?;
        }
        Ok(())
    });
    Ok((layout, Body::Values(stream)))
}
