//! A value for each of some frames of a result: from one of its arrays, or from its photon files.

use super::cell::{Cell, read_cells};
use super::originals::Originals;
use super::photons::PhotonFile;
use super::result::OCCUPANCY;
use super::{in_file, shape_text, text, volume};
use crate::data::memory;
use crate::data::snapshot::Item;
use crate::error::{Result, bail, ensure};
use crate::names;

/// The library's names for the arrays whose datasets have others.
const ALIASES: [(&str, &str); 3] = [
    ("frame_log_likelihood", "log_likelihood"),
    ("frame_mutual_information", "mutual_information"),
    ("shifts", "shift"),
];

pub struct Columns<'a> {
    pub originals: &'a Originals<'a>,
    /// Ascending.
    pub frames: &'a [usize],
}

/// The datasets of a result that none of these columns needs, and that would take long to read.
pub fn unneeded<'a>(mut names: impl Iterator<Item = &'a String>) -> &'static [&'static str] {
    if names.any(|name| name.contains("occupancy")) { &[] } else { &[OCCUPANCY] }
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
        values.extend(read_cells(&dataset, |cell| cell)?);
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
    /// A name with a `/` is a dataset of the photon files, and any other an array of the result,
    /// such as `photons` or `shift[1]`.
    pub fn read(&self, name: &str) -> Result<Vec<Cell>> {
        let own = name.trim_start_matches('/').strip_prefix("frames/");
        let own =
            own.filter(|own| self.originals.result.has(&format!("frames/{}", split_index(own).0)));
        match own {
            None if name.contains('/') => self.of_files(name),
            _ => self.of_result(own.unwrap_or(name)),
        }
    }

    fn of_files(&self, name: &str) -> Result<Vec<Cell>> {
        let (source_index, mut cells) = (&self.originals.origin.source_index, Vec::new());
        memory::reserve(&mut cells, self.frames.len())?;
        for (number, frames) in self.originals.by_file(self.frames) {
            let file = self.originals.open(number)?;
            let value = in_file(&file.path, || of_file(&file, name))?;
            cells.extend(frames.iter().map(|&frame| value(source_index[frame] as usize)));
        }
        Ok(cells)
    }

    fn of_result(&self, full_name: &str) -> Result<Vec<Cell>> {
        let (name, index) = split_index(full_name);
        let name = ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
        let result = self.originals.result;
        let (items, n_frames) = (&result.snapshot.items, result.n_frames);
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
