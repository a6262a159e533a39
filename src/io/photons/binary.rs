//! Dragonfly's binary photon files: little-endian, after a header of 1024 bytes.

use std::path::Path;

use super::counts::Stream;
use super::dense;
use super::sparse::{Column, starts, stream_columns};
use crate::data::Frames;
use crate::error::{Result, ensure, error};
use crate::io::shapes::{FrameLayout, FrameShape};
use crate::io::{atomic, npy, read_at, text};

const HEADER: u64 = 1024;

const _: () = assert!(cfg!(target_endian = "little"), "raw values are read without conversion");

pub(super) fn open(path: &Path) -> Result<(FrameLayout, Stream)> {
    let (file, length) = crate::io::open(path)?;
    let is_npy = npy::is_npy(path)?;
    ensure!(!is_npy, File, "frames are not read from NumPy files; save them as an HDF5 stack");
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
    let frame = FrameShape::plain(&[n_pixels]);
    let layout = |format| FrameLayout { format, n_frames, frame, are_counts: kind == 0 };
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
        let (bytes, format, stream) = match kind {
            1 => (4, "Dragonfly binary, dense int32", dense::raw::<i32>(file, HEADER, n_frames)),
            _ => (8, "Dragonfly binary, dense float64", dense::raw::<f64>(file, HEADER, n_frames)),
        };
        require_exactly(bytes * n_frames as u128 * n_pixels as u128)?;
        return Ok((layout(format), stream));
    }
    let table = 4 * n_frames as u64;
    require((HEADER + 2 * table).into(), &promise)?;
    let starts_at = |offset, name| starts(&read_at(&file, offset, n_frames)?, name);
    let starts = [starts_at(HEADER, "ones")?, starts_at(HEADER + table, "multi")?];
    let (n_ones, n_multi) = (starts[0][n_frames], starts[1][n_frames]);
    require_exactly(2 * u128::from(table) + 4 * (n_ones as u128 + 2 * n_multi as u128))?;
    let start = |values_before: usize| HEADER + 2 * table + 4 * values_before as u64;
    // Where place_ones, place_multi and count_multi start, and their lengths.
    let places = [(start(0), n_ones), (start(n_ones), n_multi), (start(n_ones + n_multi), n_multi)];
    let stream: Stream = Box::new(move |sink| {
        let file = &file;
        let columns = places.map(|(start, length)| {
            Column::new(length, move |at| read_at(file, start + 4 * at.start as u64, at.len()))
        });
        stream_columns(&starts, columns, sink)
    });
    Ok((layout("Dragonfly binary, sparse"), stream))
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
