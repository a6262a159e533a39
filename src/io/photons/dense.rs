//! Dense stacks. One thread reads and decompresses a batch while another makes the last one sparse.

use std::ops::Range;
use std::sync::mpsc::sync_channel;

use super::body::Stream;
use super::counts::{Counter, Picks, Visit};
use super::stack::Stack;
use crate::error::Result;
use crate::io::h5::{self, Kind, Number};
use crate::io::read_at;
use crate::io::series::Series;

/// A batch this small is still in the cache when it is made sparse.
const BATCH_BYTES: usize = 4 << 20;
/// A batch grows to this to hold whole chunks, which would else be decompressed again and again.
const MAX_BATCH_BYTES: usize = 128 << 20;

/// Frames that lie one after another from the byte `start` on, as in Dragonfly's binary file.
pub fn raw<T: Stored>(file: std::fs::File, start: u64, n_frames: usize) -> Stream {
    Box::new(move |picks, counter, visit| {
        let n_pixels = counter.n_pixels();
        Pipe { frames: 0..n_frames, picks, counter, visit }.run::<T>(1, |frames| {
            let offset = start + (frames.start * n_pixels * size_of::<T>()) as u64;
            read_at(&file, offset, frames.len() * n_pixels)
        })
    })
}

impl Stack {
    pub fn stream(
        &self,
        file: &h5::File,
        picks: Picks,
        counter: &mut Counter,
        visit: &mut Visit,
    ) -> Result<()> {
        let mut frames = 0..0;
        for (n_frames, open) in self.parts(file) {
            frames = frames.end..frames.end + n_frames;
            if !frames.clone().any(|frame| picks.has(frame)) {
                continue;
            }
            let (series, pipe) = (open()?, Pipe { frames: frames.clone(), picks, counter, visit });
            // The narrowest type that holds the values spares HDF5 a conversion.
            match series.dataset.kind() {
                _ if series.dataset.n_holes() > 0 => pipe.hdf5::<f64>(&series),
                Kind::Bool | Kind::Unsigned { bytes: 1 } => pipe.hdf5::<u8>(&series),
                Kind::Unsigned { bytes: 2 } => pipe.hdf5::<u16>(&series),
                Kind::Unsigned { bytes: 4 } => pipe.hdf5::<u32>(&series),
                Kind::Signed { bytes: ..=2 } => pipe.hdf5::<i16>(&series),
                Kind::Signed { bytes: 4 } => pipe.hdf5::<i32>(&series),
                Kind::Float { bytes: ..=4 } => pipe.hdf5::<f32>(&series),
                _ => pipe.hdf5::<f64>(&series),
            }?;
        }
        Ok(())
    }
}

pub trait Stored: Number + Into<f64> + PartialEq {}
impl<T: Number + Into<f64> + PartialEq> Stored for T {}

struct Pipe<'a, 'b> {
    /// The places of the stack's frames among those of its file.
    frames: Range<usize>,
    picks: Picks<'a>,
    counter: &'a mut Counter,
    visit: &'a mut Visit<'b>,
}

impl Pipe<'_, '_> {
    fn hdf5<T: Stored>(self, series: &Series) -> Result<()> {
        let first = self.frames.start;
        self.run::<T>(series.chunk_length(), |at| series.read(at.start - first..at.end - first))
    }

    fn run<T: Stored>(
        self,
        chunk_frames: usize,
        read: impl Fn(Range<usize>) -> Result<Vec<T>> + Send,
    ) -> Result<()> {
        let Self { frames, picks, counter, visit } = self;
        let n_pixels = counter.n_pixels();
        let frame_bytes = n_pixels * size_of::<T>();
        let step = chunk_frames.min(MAX_BATCH_BYTES / frame_bytes).max(1);
        let mut batches = batches(frames, step, BATCH_BYTES / frame_bytes, picks);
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
    frames: Range<usize>,
    step: usize,
    most: usize,
    picks: Picks<'_>,
) -> impl Iterator<Item = Range<usize>> {
    let steps = frames.clone().step_by(step).map(move |start| start..frames.end.min(start + step));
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
