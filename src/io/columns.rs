//! A value for each of some frames of a result: from one of its arrays, or from its photon files.

use std::path::PathBuf;

use super::h5::{Dataset, Kind};
use super::photons::PhotonFile;
use super::result::{FrameOrigin, OCCUPANCY, ResultFile};
use super::{in_file, shape_text, text, volume};
use crate::data::memory;
use crate::data::snapshot::Item;
use crate::error::{Result, bail, ensure, error};
use crate::names;

/// The library's names for the arrays whose datasets have others.
const ALIASES: [(&str, &str); 3] = [
    ("frame_log_likelihood", "log_likelihood"),
    ("frame_mutual_information", "mutual_information"),
    ("shifts", "shift"),
];

/// Whole numbers stay whole, since a train's ID may have more digits than a float holds.
#[derive(Clone)]
pub enum Cell {
    Whole(i128),
    Single(f32),
    Real(f64),
    Text(String),
}

pub struct Columns<'a> {
    pub result: &'a ResultFile,
    pub origin: &'a FrameOrigin,
    /// Where the photon files are, if they have moved.
    pub moved: &'a [PathBuf],
    /// Ascending.
    pub frames: &'a [usize],
}

/// The datasets of a result that none of these columns needs, and that would take long to read.
pub fn unneeded<'a>(mut names: impl Iterator<Item = &'a String>) -> &'static [&'static str] {
    if names.any(|name| name.contains("occupancy")) { &[] } else { &[OCCUPANCY] }
}

fn cells(dataset: &Dataset) -> Result<Vec<Cell>> {
    let whole = |value: i128| Cell::Whole(value);
    match dataset.kind() {
        Kind::Text => memory::collect(dataset.texts()?.into_iter().map(Cell::Text)),
        Kind::Float { bytes: ..=4 } => {
            memory::collect(dataset.read()?.into_iter().map(Cell::Single))
        }
        Kind::Float { .. } => memory::collect(dataset.read()?.into_iter().map(Cell::Real)),
        Kind::Unsigned { .. } => {
            memory::collect(dataset.read::<u64>()?.into_iter().map(|value| whole(value.into())))
        }
        _ => memory::collect(dataset.read::<i64>()?.into_iter().map(|value| whole(value.into()))),
    }
}

/// A dataset's value for each frame of a file. Where several axes count frames, such as trains and
/// pulses, it may follow just one of them.
fn of_file(file: &PhotonFile, pattern: &str) -> Result<impl Fn(usize) -> Cell + use<>> {
    let (home, mut values) = (file.home_of(pattern)?, Vec::new());
    let names = home.file.expand(pattern);
    ensure!(!names.is_empty(), File, "dataset {pattern} is missing ({})", home.file.listing());
    let n_frames = file.layout.n_frames;
    for name in names {
        let dataset = home.file.dataset(&name)?;
        let shape = shape_text(dataset.shape());
        let fits = values.len() + dataset.len() <= n_frames;
        ensure!(fits, File, "dataset {name} is {shape}, but there are {n_frames} frames");
        values.extend(cells(&dataset)?);
    }
    let stack = home.stack.iter();
    let lengths = Vec::from_iter(stack.flat_map(|it| it.frame_axes.iter().map(|&at| it.shape[at])));
    let mut axes = (0..lengths.len()).filter(|&axis| lengths[axis] == values.len());
    let stride = match (axes.next(), axes.next()) {
        _ if values.len() == n_frames || values.len() == 1 => 1,
        (Some(axis), None) if volume(&lengths) == n_frames => volume(&lengths[axis + 1..]),
        _ => bail!(File, "dataset {pattern} is {}, but there are {n_frames} frames", values.len()),
    };
    Ok(move |frame: usize| values[frame / stride % values.len()].clone())
}

impl Columns<'_> {
    /// One of the run's photon files.
    pub fn open(&self, number: usize) -> Result<PhotonFile> {
        let path = self.origin.path(number, self.moved)?;
        let mut file = PhotonFile::open(&path, &self.origin.input_settings()?)?;
        file.expect_pixels(self.origin.file_pixels, "the run's detector")?;
        file.expect_frames(self.origin.file_frames[number] as usize).map(|()| file)
    }

    /// A name with a `/` is a dataset of the photon files, and any other an array of the result,
    /// such as `photons` or `shift[1]`.
    pub fn read(&self, name: &str) -> Result<Vec<Cell>> {
        let own = name.trim_start_matches('/').strip_prefix("frames/");
        let own = own.filter(|own| self.result.has(&format!("frames/{}", split_index(own).0)));
        match own {
            None if name.contains('/') => self.of_files(name),
            _ => self.of_result(own.unwrap_or(name)),
        }
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let number = |cell| match cell {
            Cell::Whole(value) => Ok(value as f64),
            Cell::Single(value) => Ok(value.into()),
            Cell::Real(value) => Ok(value),
            Cell::Text(_) => Err(error!(Argument, "dataset {name} holds text, not numbers")),
        };
        self.read(name)?.into_iter().map(number).collect()
    }

    fn of_files(&self, name: &str) -> Result<Vec<Cell>> {
        let (FrameOrigin { source_file, source_index, .. }, mut cells) = (self.origin, Vec::new());
        memory::reserve(&mut cells, self.frames.len())?;
        for frames in self.frames.chunk_by(|&a, &b| source_file[a] == source_file[b]) {
            let file = self.open(source_file[frames[0]] as usize)?;
            let value = in_file(&file.path, || of_file(&file, name))?;
            cells.extend(frames.iter().map(|&frame| value(source_index[frame] as usize)));
        }
        Ok(cells)
    }

    fn of_result(&self, full_name: &str) -> Result<Vec<Cell>> {
        let (name, index) = split_index(full_name);
        let name = ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
        let (items, n_frames) = (&self.result.snapshot.items, self.result.n_frames);
        let Some(item) = items.get(&format!("frames/{name}")) else {
            let known = items.keys().filter_map(|path| path.strip_prefix("frames/"));
            let advice = "a dataset of the photon files has a / in its name";
            return Err(names::unknown("frame array", name, known).advised(advice));
        };
        let (width, column) = match (item.shape(), index) {
            (&[rows], None) if rows == n_frames => (1, 0),
            (&[rows, 1], None) if rows == n_frames => (1, 0),
            (&[rows, width], Some(column)) if rows == n_frames && column < width => (width, column),
            (shape, _) => bail!(
                Argument,
                "{full_name} is no value for each of the {n_frames} frames: {name} is {}, and {name}[0] would be its first column",
                shape_text(shape)
            ),
        };
        let cell: fn(f64) -> Cell = match item {
            Item::Ints(_) => |value| Cell::Whole(value as i128),
            Item::Singles(_) => |value| Cell::Single(value as f32),
            _ => Cell::Real,
        };
        let all = memory::collect(item.numbers().skip(column).step_by(width))?;
        memory::collect(self.frames.iter().map(|&frame| cell(all[frame])))
    }
}

/// `shift[1]` as `shift` and 1.
fn split_index(name: &str) -> (&str, Option<usize>) {
    let parts = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let indexed =
        parts.and_then(|(name, index)| Some((name.trim(), Some(text::whole(index.trim())?))));
    indexed.unwrap_or((name, None))
}
