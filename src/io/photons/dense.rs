//! Dense stacks. One thread reads and decompresses a batch while another makes the last one sparse.

use std::ops::Range;
use std::sync::mpsc::sync_channel;

use super::{Body, Counter, Layout, Picks, Visit, binary};
use crate::error::{Result, ensure};
use crate::io::geometry::cxi;
use crate::io::h5::{self, Kind, Number};
use crate::io::shape_text;

/// A batch this small is still in the cache when it is made sparse.
const BATCH_BYTES: usize = 4 << 20;
/// A batch grows to this to hold whole chunks, which would else be decompressed again and again.
const MAX_BATCH_BYTES: usize = 128 << 20;

pub enum Stack {
    RawInts(std::fs::File),
    RawReals(std::fs::File),
    Hdf5 { dataset: h5::Dataset, is_one_frame: bool },
}

pub fn open(file: &h5::File, name: &str, format: &'static str) -> Result<(Layout, Body)> {
    let dataset = file.dataset(name)?.with_marked_holes();
    let shape = dataset.shape();
    ensure!(
        shape.len() >= 2 && dataset.kind().is_number(),
        File,
        "dataset {name} ({}) is no stack of frames, which has numbers on two axes or more",
        shape_text(shape)
    );
    let is_one_frame = cxi::frame_axes(file)? == Some(shape.len());
    let layout = layout(format, shape, is_one_frame);
    Ok((layout, Body::Dense(Stack::Hdf5 { dataset, is_one_frame })))
}

fn layout(format: &'static str, shape: &[usize], is_one_frame: bool) -> Layout {
    let (n_frames, frame_shape) = if is_one_frame { (1, shape) } else { (shape[0], &shape[1..]) };
    Layout { format, n_frames, frame_shape: frame_shape.to_vec(), n_entries: None }
}

impl Stack {
    /// Takes the first axis the other way, as frames or as part of one, if that gives `n_pixels`.
    pub fn reshape(&mut self, current: &mut Layout, n_pixels: usize) {
        if let Self::Hdf5 { dataset, is_one_frame } = self {
            let other = layout(current.format, dataset.shape(), !*is_one_frame);
            if other.n_pixels() == n_pixels && other.n_frames <= super::MAX_FRAMES {
                (*current, *is_one_frame) = (other, !*is_one_frame);
            }
        }
    }

    pub fn stream(
        &self,
        n_frames: usize,
        picks: Picks,
        counter: &mut Counter,
        visit: &mut Visit,
    ) -> Result<()> {
        let pipe = Pipe { n_frames, picks, counter, visit };
        match self {
            Self::RawInts(file) => pipe.raw::<i32>(file),
            Self::RawReals(file) => pipe.raw::<f64>(file),
            // The narrowest type that holds the values spares HDF5 a conversion.
            Self::Hdf5 { dataset, is_one_frame: one } => match dataset.kind() {
                _ if dataset.n_holes() > 0 => pipe.hdf5::<f64>(dataset, *one),
                Kind::Bool | Kind::Unsigned { bytes: 1 } => pipe.hdf5::<u8>(dataset, *one),
                Kind::Unsigned { bytes: 2 } => pipe.hdf5::<u16>(dataset, *one),
                Kind::Unsigned { bytes: 4 } => pipe.hdf5::<u32>(dataset, *one),
                Kind::Signed { bytes: ..=2 } => pipe.hdf5::<i16>(dataset, *one),
                Kind::Signed { bytes: 4 } => pipe.hdf5::<i32>(dataset, *one),
                Kind::Float { bytes: ..=4 } => pipe.hdf5::<f32>(dataset, *one),
                _ => pipe.hdf5::<f64>(dataset, *one),
            },
        }
    }
}

trait Stored: Number + Into<f64> + PartialEq {}
impl<T: Number + Into<f64> + PartialEq> Stored for T {}

struct Pipe<'a, 'b> {
    n_frames: usize,
    picks: Picks<'a>,
    counter: &'a mut Counter,
    visit: &'a mut Visit<'b>,
}

impl Pipe<'_, '_> {
    fn raw<T: Stored>(self, file: &std::fs::File) -> Result<()> {
        let n_pixels = self.counter.n_pixels();
        self.run::<T>(1, |frames| {
            let offset = binary::HEADER + (frames.start * n_pixels * size_of::<T>()) as u64;
            binary::read_at(file, offset, frames.len() * n_pixels)
        })
    }

    fn hdf5<T: Stored>(self, dataset: &h5::Dataset, is_one_frame: bool) -> Result<()> {
        self.run::<T>(dataset.chunk_length(0), |frames| match is_one_frame {
            true => dataset.read(),
            false => dataset.rows(frames),
        })
    }

    fn run<T: Stored>(
        self,
        chunk_frames: usize,
        read: impl Fn(Range<usize>) -> Result<Vec<T>> + Send,
    ) -> Result<()> {
        let Self { n_frames, picks, counter, visit } = self;
        let n_pixels = counter.n_pixels();
        let frame_bytes = n_pixels * size_of::<T>();
        let step = chunk_frames.min(MAX_BATCH_BYTES / frame_bytes).max(1);
        let mut batches = batches(n_frames, step, BATCH_BYTES / frame_bytes, picks);
        let (sender, receiver) = sync_channel(0);
        std::thread::scope(|scope| {
            // The reader ends when the receiver is dropped, so an error below stops it too.
            let reader =
                move || batches.try_for_each(|at| sender.send((at.clone(), read(at))).ok());
            crate::host::start_thread("reader", |thread| thread.spawn_scoped(scope, reader))?;
            for (frames, values) in receiver {
                let values = values?;
                let each = frames.zip(values.chunks_exact(n_pixels));
                for (frame, values) in each.filter(|&(frame, _)| picks.has(frame)) {
                    sparsify(frame, values, counter)?;
                    counter.finish(frame, visit)?;
                }
            }
            Ok(())
        })
    }
}

/// Runs of whole steps that have a picked frame, each of one step or at most `most` frames.
fn batches(
    n_frames: usize,
    step: usize,
    most: usize,
    picks: Picks<'_>,
) -> impl Iterator<Item = Range<usize>> {
    let steps = (0..n_frames).step_by(step).map(move |start| start..n_frames.min(start + step));
    let mut steps = steps.filter(move |step| step.clone().any(|frame| picks.has(frame))).peekable();
    std::iter::from_fn(move || {
        let Range { start, mut end } = steps.next()?;
        while let Some(next) = steps.next_if(|next| next.start == end && next.end - start <= most) {
            end = next.end;
        }
        Some(start..end)
    })
}

fn sparsify<T: Stored>(frame: usize, values: &[T], counter: &mut Counter) -> Result<()> {
    // Most pixels are dark. A bit for each, found without a branch, skips them quickly.
    for (block, values) in values.chunks(64).enumerate() {
        let flags =
            values.iter().enumerate().map(|(i, &value)| u64::from(value != T::zeroed()) << i);
        let mut lit = flags.fold(0, |all, flag| all | flag);
        while lit != 0 {
            let i = lit.trailing_zeros() as usize;
            counter.add_value(frame, 64 * block + i, values[i].into())?;
            lit &= lit - 1;
        }
    }
    Ok(())
}
