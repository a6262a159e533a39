//! Choosing among a result's frames, and lists of frames: Dragonfly's blacklist, and a photon file.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use super::cell::Cell;
use super::columns::Columns;
use super::condition::Condition;
use super::originals::Originals;
use super::result::ResultFile;
use super::{filter, in_file, text};
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// 1 for each frame that is excluded.
pub fn read_blacklist(path: &Path, n_frames: Option<usize>) -> Result<Vec<f64>> {
    in_file(path, || {
        let excluded = parse_blacklist(&text::read(path)?)?;
        let (found, n_frames) = (excluded.len(), n_frames.unwrap_or(excluded.len()));
        ensure!(
            found == n_frames,
            File,
            "it has {found} entries, but the photon files have {n_frames} frames"
        );
        Ok(excluded)
    })
}

pub fn parse_blacklist(text: &str) -> Result<Vec<f64>> {
    let mut excluded = Vec::new();
    for (number, line) in text::lines(text, &['#', ';', '%', '!']) {
        for word in text::fields(line) {
            let excludes = text::switch(word).ok_or_else(|| {
                error!(File, "line {number}: a blacklist holds 0 or 1, not {}", text::quoted(word))
            })?;
            memory::push(&mut excluded, f64::from(excludes))?;
        }
    }
    Ok(excluded)
}

/// For each class of a result, whether it is listed. An empty list stands for all.
pub fn listed(result: &ResultFile, list: &[RangeInclusive<usize>]) -> Result<Vec<bool>> {
    let (last, highest) = (result.n_classes - 1, list.iter().map(|range| *range.end()).max());
    let highest = highest.unwrap_or(0);
    ensure!(highest <= last, Argument, "it has classes 0 to {last}, and no class {highest}");
    let is_listed = |class| list.is_empty() || list.iter().any(|range| range.contains(&class));
    Ok((0..=last).map(is_listed).collect())
}

/// Some of a result's frames.
pub struct Selection<'a> {
    pub originals: Originals<'a>,
    /// Ascending.
    pub frames: Vec<usize>,
}

impl<'a> Selection<'a> {
    /// The frames whose label is one of `chosen`, and has at least `min_probability`.
    pub fn new(originals: Originals<'a>, chosen: &[bool], min_probability: f64) -> Result<Self> {
        let result = originals.result;
        let (labels, probability) = (result.labels()?, result.of_frames("probability")?);
        // A result that no table can be made of is damaged, whatever is asked of it.
        result.of_frames("angle").and(result.of_frames("fluence"))?;
        let is_chosen = |d: &usize| chosen.get(labels[*d] as usize) == Some(&true);
        let is_likely = |d: &usize| probability[*d] >= min_probability;
        let frames = memory::gather((0..result.n_frames).filter(is_chosen).filter(is_likely))?;
        Ok(Self { originals, frames })
    }

    pub fn columns(&self) -> Columns<'_> {
        Columns { originals: &self.originals, frames: &self.frames }
    }

    /// Keeps the frames that meet it.
    pub fn require(&mut self, condition: &Condition) -> Result<()> {
        let (name, mut values) =
            (&condition.name, self.columns().read(&condition.name)?.into_iter());
        let is_text = matches!(values.as_slice(), [Cell::Text(_), ..]);
        ensure!(!is_text, Argument, "dataset {name} holds text, not numbers");
        self.frames.retain(|_| values.next().is_some_and(|value| condition.holds(&value)));
        Ok(())
    }

    /// A mark for each frame of the input files, the filtered ones included.
    pub fn marks(&self) -> Result<Vec<bool>> {
        memory::gather(self.originals.origin.marks(&self.frames)?.into_iter().flatten())
    }

    /// Writes the marks for `--filter`, with what it takes to know their files again.
    pub fn write_flags(&self, path: &Path) -> Result<()> {
        let originals = &self.originals;
        let witness = originals.result.origin.as_ref().map(|_| originals.witness()).transpose()?;
        let (names, counts) = (originals.names(&self.frames)?, &originals.origin.file_frames);
        filter::write_flags(path, &self.marks()?, (&names, counts), witness)
    }
}

/// Dragonfly's form: 0 keeps a frame.
pub fn write_blacklist(marks: &[bool], out: &mut dyn Write) -> std::io::Result<()> {
    marks.iter().try_for_each(|&kept| out.write_all(if kept { b"0\n" } else { b"1\n" }))
}
