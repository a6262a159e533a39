//! Dragonfly's binary photon files: little-endian, after a header of 1024 bytes.

use std::fs::File;
use std::path::Path;

use super::sparse::{Column, stream_columns, total};
use super::{Body, Counter, FrameLayout, Picks, Visit, dense};
use crate::data::{Frames, memory};
use crate::error::{Result, ensure, error};
use crate::io::shapes::FrameShape;
use crate::io::{atomic, failed, npy, read_exact_at, text};

pub const HEADER: u64 = 1024;

const _: () = assert!(cfg!(target_endian = "little"), "raw values are read without conversion");

pub(super) fn read_at<T: bytemuck::Pod>(file: &File, offset: u64, length: usize) -> Result<Vec<T>> {
    let mut values = memory::zeros(length)?;
    read_exact_at(file, bytemuck::cast_slice_mut(&mut values), offset).map_err(failed)?;
    Ok(values)
}

pub(super) struct Sparse {
    file: File,
    ones: Vec<i32>,
    multi: Vec<i32>,
    /// Where place_ones, place_multi and count_multi start, in bytes.
    starts: [u64; 3],
    lengths: [usize; 3],
}

pub(super) fn open(path: &Path) -> Result<(FrameLayout, Body)> {
    let (file, length) = crate::io::open(path)?;
    ensure!(
        !npy::is_npy(path)?,
        File,
        "frames are not read from NumPy files; save them as an HDF5 stack"
    );
    ensure!(text::opening(path)?.is_none(), File, "this is text, not a photon file");
    let require = |needed: u128, what: &str| {
        ensure!(
            needed <= length.into(),
            File,
            "the file is truncated or damaged: it has {length} bytes, but needs {needed} for {what}"
        );
        Ok(())
    };
    require(HEADER.into(), "the header of a Dragonfly photon file")?;
    let header = read_at::<i32>(&file, 0, 3)?;
    let (n_frames, n_pixels, kind) = (header[0], header[1], header[2]);
    ensure!(
        n_frames >= 0 && n_pixels > 0 && (0..=2).contains(&kind),
        File,
        "this is neither HDF5 nor a Dragonfly photon file: \
         its header reads {n_frames} frames, {n_pixels} pixels, type {kind}"
    );
    let (n_frames, n_pixels) = (n_frames as usize, n_pixels as usize);
    let promise = format!("the {n_frames} frames of {n_pixels} pixels that its header promises");
    let layout = |format| FrameLayout { format, n_frames, frame: FrameShape::plain(&[n_pixels]) };
    let require_exactly = |body: u128| {
        let needed = u128::from(HEADER) + body;
        require(needed, &promise)?;
        ensure!(
            needed == length.into(),
            File,
            "the file is damaged: it has {length} bytes, but needs only {needed} for {promise}"
        );
        Ok(())
    };
    if kind > 0 {
        let (bytes, format, stack) = match kind {
            1 => (4, "Dragonfly binary, dense int32", dense::Raw::Ints(file)),
            _ => (8, "Dragonfly binary, dense float64", dense::Raw::Reals(file)),
        };
        require_exactly(bytes * n_frames as u128 * n_pixels as u128)?;
        return Ok((layout(format), Body::Raw(stack)));
    }
    let table = 4 * n_frames as u64;
    require((HEADER + 2 * table).into(), &promise)?;
    let ones = read_at(&file, HEADER, n_frames)?;
    let multi = read_at(&file, HEADER + table, n_frames)?;
    let (n_ones, n_multi) = (total(&ones, "ones")?, total(&multi, "multi")?);
    require_exactly(2 * u128::from(table) + 4 * (n_ones as u128 + 2 * n_multi as u128))?;
    let start = |values_before: usize| HEADER + 2 * table + 4 * values_before as u64;
    let starts = [start(0), start(n_ones), start(n_ones + n_multi)];
    let body = Sparse { file, ones, multi, starts, lengths: [n_ones, n_multi, n_multi] };
    Ok((layout("Dragonfly binary, sparse"), Body::Binary(body)))
}

impl Sparse {
    pub fn stream(&self, picks: Picks, counter: &mut Counter, visit: &mut Visit) -> Result<()> {
        let columns = [0, 1, 2].map(|column| {
            Column::new(self.lengths[column], move |range| {
                read_at(&self.file, self.starts[column] + 4 * range.start as u64, range.len())
            })
        });
        stream_columns(&self.ones, &self.multi, columns, picks, counter, visit)
    }
}

/// Writes the sparse form.
pub fn write(path: &Path, frames: &Frames) -> Result<()> {
    let n_frames = i32::try_from(frames.n_frames())
        .map_err(|_| error!(File, "{}: too many frames for one file", path.display()))?;
    let mut header = [0; HEADER as usize / 4];
    (header[0], header[1]) = (n_frames, frames.n_pixels() as i32);
    let each = || frames.iter();
    let n_ones = || each().map(|frame| frame.filter(|lit| lit.count == 1).count());
    let ones = each().flatten().filter(|lit| lit.count == 1);
    let multi = each().flatten().filter(|lit| lit.count > 1);
    atomic::write(path, |out| {
        out.write_all(bytemuck::cast_slice(&header))?;
        let table = n_ones().chain(each().zip(n_ones()).map(|(frame, ones)| frame.len() - ones));
        let places = ones.chain(multi.clone()).map(|lit| lit.pixel);
        let mut words = table.map(|n| n as u32).chain(places).chain(multi.map(|lit| lit.count));
        words.try_for_each(|word| out.write_all(&word.to_le_bytes()))
    })
}
