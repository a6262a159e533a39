//! The flags that choose among a result's frames, for `select` and for a second round.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::console::{note, warn};
use crate::error::{Result, ensure};
use crate::io::agreement::Agreement;
use crate::io::condition::Condition;
use crate::io::originals::Originals;
use crate::io::result::{OCCUPANCY, ResultFile};
use crate::io::selection::{Selection, listed};
use crate::io::witness::Witness;
use crate::io::{columns, in_file};
use crate::plan::Plan;
use crate::range::within;

pub type ClassList = [RangeInclusive<usize>];

pub fn class_range(text: &str) -> std::result::Result<RangeInclusive<usize>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
    let range = ends.map(|(first, last)| first..=last).filter(|range| !range.is_empty());
    range.ok_or("it must be a class, like 3, or a range, like 5-7")
}

/// The marked classes, as `--classes` takes them.
pub fn class_list(marks: &[bool]) -> String {
    let marked = (0..marks.len()).filter(|&class| marks[class]).map(|class| class.to_string());
    Some(Vec::from_iter(marked).join(",")).filter(|list| !list.is_empty()).unwrap_or("none".into())
}

fn condition(text: &str) -> std::result::Result<Condition, &'static str> {
    Condition::parse(text).ok_or(
        "it must be a name, one of < <= > >= == != and a number, in quotes: 'model_error<0.2'",
    )
}

fn witness(result: &ResultFile, moved: &[PathBuf]) -> Result<Witness> {
    let witness = Plan::of_result(result, false)?.witness(moved)?;
    warn(witness.caveat());
    Ok(witness)
}

/// Says so if some labels of the result at `path` are no more than guesses.
fn warn_if_unfitted(result: &ResultFile, path: &Path) -> Result<()> {
    let count = in_file(path, || result.n_unfitted())?;
    warn((count > 0).then(|| {
        format!(
            "{}: {count} of its frames were saved before they had been fitted, so many of their labels are wrong; label them with `emc2d classify`, or call emc2d_label before saving",
            path.display()
        )
    }));
    Ok(())
}

#[derive(clap::Args)]
pub struct Cuts {
    /// Keep a frame only if its class has at least this probability
    #[arg(long, value_name = "P", value_parser = within(0.0..=1.0))]
    min_probability: Option<f64>,
    /// Keep a frame only if it meets this, like 'model_error<0.2' or '/entry_1/pulse_id>3'; may be repeated
    #[arg(long = "where", value_name = "CONDITION", value_parser = condition)]
    conditions: Vec<Condition>,
    /// Keep a frame only if this other result has it in a class that matches the chosen ones
    #[arg(long, value_name = "FILE")]
    pub also: Option<PathBuf>,
    /// The classes of that result [default: those that are mostly frames of the chosen classes]
    #[arg(long, value_name = "LIST", requires = "also", value_delimiter = ',', value_parser = class_range)]
    also_classes: Vec<RangeInclusive<usize>>,
}

impl Cuts {
    fn is_any(&self) -> bool {
        self.min_probability.is_some() || !self.conditions.is_empty() || self.also.is_some()
    }

    /// Reads as much of a result as the cuts and these columns need.
    pub fn read(&self, path: &Path, columns: &[String]) -> Result<ResultFile> {
        let names = self.conditions.iter().map(|condition| &condition.name).chain(columns);
        ResultFile::read_without(path, columns::unneeded(names))
    }

    /// The frames of these classes that pass. `result` was read from `path`.
    pub fn apply<'a>(
        &self,
        (result, path): (&'a ResultFile, &Path),
        moved: &'a [PathBuf],
        classes: &ClassList,
    ) -> Result<Selection<'a>> {
        let chosen = in_file(path, || listed(result, classes))?;
        let mut selection = in_file(path, || {
            let least = self.min_probability.unwrap_or(0.0);
            let mut selection =
                Selection::new(Originals::new(result, moved, witness)?, &chosen, least)?;
            self.conditions.iter().try_for_each(|condition| selection.require(condition))?;
            Ok(selection)
        })?;
        warn_if_unfitted(result, path)?;
        let Some(other_path) = &self.also else { return Ok(selection) };
        let other = ResultFile::read_without(other_path, &[OCCUPANCY])?;
        let (agreement, theirs) = in_file(other_path, || {
            let agreement = Agreement::new(result, &other)?;
            let shares = agreement.n_shared() > 0;
            ensure!(shares, State, "it has no frame in common with {}", path.display());
            let theirs = match &self.also_classes[..] {
                [] => agreement.matching(&chosen),
                list => listed(&other, list)?,
            };
            Ok((agreement, theirs))
        })?;
        warn_if_unfitted(&other, other_path)?;
        let n_before = selection.frames.len();
        selection.frames.retain(|&frame| agreement.confirms(frame, &theirs));
        note(format_args!(
            "{} has {} of the {n_before} frames in its classes {}",
            other_path.display(),
            selection.frames.len(),
            class_list(&theirs)
        ));
        Ok(selection)
    }
}

/// The flags of a run that goes on from a result.
#[derive(clap::Args)]
#[command(next_help_heading = "Going on from a result")]
#[command(group(
    clap::ArgGroup::new("choice")
        .args(["keep", "min_probability", "conditions", "also"])
        .multiple(true)
        .requires("from")
        .conflicts_with("photons")
))]
pub struct Sequel {
    /// Take the frames, inputs and settings of this result; photon files add to its own
    #[arg(long, value_name = "FILE", conflicts_with_all = ["config", "start"])]
    pub from: Option<PathBuf>,
    /// A second round on the frames of these classes of it, like 0,3,5-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = class_range)]
    keep: Vec<RangeInclusive<usize>>,
    #[command(flatten)]
    cuts: Cuts,
    /// Its photon files, in their order, if they have moved
    #[arg(long = "photons", value_name = "FILE", num_args = 1.., requires = "from")]
    pub moved: Vec<PathBuf>,
}

impl Sequel {
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.from.iter().chain(&self.cuts.also).chain(&self.moved).cloned()
    }

    /// The chosen frames of the result at `path`, unless the flags choose none.
    pub fn kept_frames(&self, path: &Path) -> Result<Option<Vec<usize>>> {
        if self.keep.is_empty() && !self.cuts.is_any() {
            return Ok(None);
        }
        let result = self.cuts.read(path, &[])?;
        let frames = self.cuts.apply((&result, path), &self.moved, &self.keep)?.frames;
        ensure!(!frames.is_empty(), State, "{}: none of its frames is chosen", path.display());
        Ok(Some(frames))
    }
}
