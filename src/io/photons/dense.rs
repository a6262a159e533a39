//! Dense stacks. One thread reads and decompresses a batch while another makes the last one sparse.

use std::ops::Range;
use std::sync::mpsc::sync_channel;

use super::counts::{Counter, Sink, Stream};
use crate::error::Result;
use crate::io::h5::{Kind, Number};
use crate::io::read_at;
use crate::io::series::Series;

/// A batch this small is still in the cache when it is made sparse.
const BATCH_BYTES: usize = 4 << 20;
/// A batch grows to this to hold whole chunks, which would else be decompressed again and again.
const MAX_BATCH_BYTES: usize = 128 << 20;

/// Frames that lie one after another from the byte `start` on, as in Dragonfly's binary file.
pub fn raw<T: Stored>(file: std::fs::File, start: u64, n_frames: usize) -> Stream {
    Box::new(move |sink| {
        let n_pixels = sink.counter.n_pixels();
        pipe::<T>(0..n_frames, 1, sink, |frames| {
            let offset = start + (frames.start * n_pixels * size_of::<T>()) as u64;
            read_at(&file, offset, frames.len() * n_pixels)
        })
    })
}

/// The images of a dataset, which are the frames of its file from `first` on.
pub fn hdf5(series: &Series, first: usize, sink: &mut Sink) -> Result<()> {
    fn read_as<T: Stored>(series: &Series, first: usize, sink: &mut Sink) -> Result<()> {
        let read = |at: Range<usize>| series.read(at.start - first..at.end - first);
        pipe::<T>(first..first + series.len(), series.chunk_length(), sink, read)
    }
    // The narrowest type that holds the values spares HDF5 a conversion.
    let read = match series.dataset.kind() {
        _ if series.dataset.n_holes() > 0 => read_as::<f64>,
        Kind::Bool | Kind::Unsigned { bytes: 1 } => read_as::<u8>,
        Kind::Unsigned { bytes: 2 } => read_as::<u16>,
        Kind::Unsigned { bytes: 4 } => read_as::<u32>,
        Kind::Signed { bytes: ..=2 } => read_as::<i16>,
        Kind::Signed { bytes: 4 } => read_as::<i32>,
        Kind::Float { bytes: ..=4 } => read_as::<f32>,
        _ => read_as::<f64>,
    };
    read(series, first, sink)
}

pub trait Stored: Number + Into<f64> + PartialEq {}
impl<T: Number + Into<f64> + PartialEq> Stored for T {}

fn pipe<T: Stored>(
    frames: Range<usize>,
    chunk_frames: usize,
    sink: &mut Sink,
    read: impl Fn(Range<usize>) -> Result<Vec<T>> + Send,
) -> Result<()> {
    let n_pixels = sink.counter.n_pixels();
    let frame_bytes = n_pixels * size_of::<T>();
    let step = chunk_frames.min(MAX_BATCH_BYTES / frame_bytes).max(1);
    let mut batches = batches(frames, step, BATCH_BYTES / frame_bytes, sink.picks);
    let (sender, receiver) = sync_channel(0);
    std::thread::scope(|scope| {
        // The reader ends when the receiver is dropped, so an error below stops it too.
        let reader = move || batches.try_for_each(|at| sender.send((at.clone(), read(at))).ok());
        crate::host::start_thread("reader", |thread| thread.spawn_scoped(scope, reader))?;
        receiver.into_iter().try_for_each(|(frames, values)| {
            let (first, values) = (frames.start, values?);
            let own = |frame: usize| &values[(frame - first) * n_pixels..][..n_pixels];
            sink.pour(frames, |counter, frame| sparsify(frame, own(frame), counter))
        })
    })
}

/// Runs of whole steps that have a picked frame, each of one step or at most `most` frames.
fn batches(
    frames: Range<usize>,
    step: usize,
    most: usize,
    picks: Option<&[bool]>,
) -> impl Iterator<Item = Range<usize>> {
    let steps = frames.clone().step_by(step).map(move |start| start..frames.end.min(start + step));
    let mut steps = steps.filter(move |step| is_any_picked(picks, step.clone())).peekable();
    std::iter::from_fn(move || {
        let Range { start, mut end } = steps.next()?;
        while let Some(next) = steps.next_if(|next| next.start == end && next.end - start <= most) {
            end = next.end;
        }
        Some(start..end)
    })
}

pub fn is_any_picked(picks: Option<&[bool]>, mut frames: Range<usize>) -> bool {
    frames.any(|frame| picks.is_none_or(|picks| picks[frame]))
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
