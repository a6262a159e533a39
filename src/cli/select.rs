//! `emc2d select`.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::choosing::{Cuts, class_range};
use super::console::{note, shell_word, to_stdout, unlabelled, wrong_usage};
use super::output::{claim, make_folder};
use crate::error::{Result, error};
use crate::io::photons::binary;
use crate::io::selection::{Selection, write_blacklist};
use crate::io::settings::{InputSettings, Length};
use crate::io::{atomic, filter, handover, in_file, table};
use crate::plan::Plan;

/// The table that goes with a project.
const PROJECTS_TABLE: &str = "frames.csv";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A row for each selected frame, with its file and its index there
    Csv,
    /// For Dragonfly and --blacklist: a line for each frame of the photon files, 0 if selected
    Blacklist,
    /// A Dragonfly binary photon file of the selected frames
    Photons,
    /// For --filter: HDF5 with a flag for each frame of the photon files, 1 if selected
    Flags,
    /// A folder that Dragonfly reconstructs in 3D: photons, detector, background, scales and config
    Dragonfly,
}

#[derive(clap::Args)]
pub struct Select {
    /// The result file
    result: PathBuf,
    /// The classes to keep, counted from 0, like 0,3,5-7 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = class_range)]
    classes: Vec<RangeInclusive<usize>>,
    #[command(flatten)]
    cuts: Cuts,
    /// Add a frame array or a dataset of the photon files to the table, like photons or /entry_1/train_id; may be repeated
    #[arg(long = "column", value_name = "NAME")]
    columns: Vec<String>,
    /// What to write [default: photons for an output named *.emc, blacklist for *.txt or *.dat, flags for *.h5, dragonfly for */, else csv]
    #[arg(long)]
    format: Option<Format>,
    /// The file or folder to write [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    #[arg(required_if_eq_any = [("format", "photons"), ("format", "flags"), ("format", "dragonfly")])]
    output: Option<PathBuf>,
    /// For a project, if the run's files do not give it: from the sample to the detector, like 85mm or 113px
    #[arg(long, value_name = "LENGTH", value_parser = distance)]
    distance: Option<Length>,
    /// The run's photon files, in their order, if they have moved
    #[arg(long, value_name = "FILE", num_args = 1..)]
    photons: Vec<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
}

fn distance(text: &str) -> Result<Length> {
    let mut settings = InputSettings::default();
    settings.set("distance", text)?;
    settings.distance.ok_or_else(|| error!(Internal, "the distance was not stored"))
}

impl Select {
    fn format(&self) -> Format {
        let name = self.output.clone().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = self.format.unwrap_or(match name.rsplit_once('.').unwrap_or_default().1 {
            _ if name.ends_with('/') => Format::Dragonfly,
            "emc" => Format::Photons,
            "txt" | "dat" => Format::Blacklist,
            "h5" | "hdf5" | "cxi" => Format::Flags,
            _ => Format::Csv,
        });
        if name.ends_with(".cxi") && self.format.is_none() {
            wrong_usage::<Self>("select", "it writes no CXI; name a --format");
        }
        if !self.columns.is_empty() && ![Format::Csv, Format::Dragonfly].contains(&format) {
            wrong_usage::<Self>("select", "--column is for a table, which this format lacks");
        }
        if self.distance.is_some() && format != Format::Dragonfly {
            wrong_usage::<Self>("select", "--distance is for --format dragonfly");
        }
        format
    }

    fn write_text(&self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
        match &self.output {
            Some(path) => atomic::write(path, write),
            None => to_stdout(write),
        }
    }

    pub fn run(self) -> Result<()> {
        let format = self.format();
        let result = self.cuts.read(&self.result, &self.columns)?;
        let selection = self.cuts.apply((&result, &self.result), &self.photons, &self.classes)?;
        let named = self.photons.iter().chain([&self.result]).chain(&self.cuts.also).cloned();
        let inputs = Vec::from_iter(selection.originals.origin.inputs().chain(named));
        if let Some(output) = self.output.as_ref().filter(|_| format != Format::Dragonfly) {
            claim(output, self.overwrite, &inputs)?;
        }
        let left_out = unlabelled(&in_file(&self.result, || result.census())?);
        let mut next_step = None;
        match (format, &self.output) {
            (Format::Photons, Some(output)) => {
                binary::write(output, &selection.originals.read(&selection.frames)?)?
            }
            (Format::Flags, Some(output)) => {
                selection.write_flags(output)?;
                let flag = format!("--filter {}:{}", shell_word(output), filter::FLAGS);
                next_step = Some(format!("a run reads only these with {flag}"));
            }
            (Format::Dragonfly, Some(folder)) => {
                self.write_project(&selection, folder, &inputs)?;
                let start = format!("cd {} && dragonfly.emc 100", shell_word(folder));
                next_step = Some(format!("reconstruct them with: {start}"));
            }
            (Format::Blacklist, _) => {
                let marks = selection.marks()?;
                self.write_text(|out| write_blacklist(&marks, out))?;
            }
            _ => {
                self.write_text(in_file(&self.result, || table::csv(&selection, &self.columns))?)?
            }
        }
        let (n_selected, n_frames) = (selection.frames.len(), result.n_frames);
        let rest = left_out.map(|text| format!("; {text} are in no class")).unwrap_or_default();
        note(format_args!("selected {n_selected} of {n_frames} frames{rest}"));
        next_step.into_iter().for_each(note);
        Ok(())
    }

    fn write_project(
        &self,
        selection: &Selection,
        folder: &Path,
        inputs: &[PathBuf],
    ) -> Result<()> {
        let claim_all = || {
            let mut names = handover::FILES.into_iter().chain([PROJECTS_TABLE]);
            names.try_for_each(|name| claim(&folder.join(name), self.overwrite, inputs))
        };
        // A refusal should come before the frames are read, and a failure should leave no folder.
        if folder.is_dir() {
            claim_all()?;
        }
        let (project, table) = in_file(&self.result, || {
            let table = table::csv(selection, &self.columns)?;
            let plan = Plan::of_result(selection.originals.result, true)?;
            Ok((plan.handover(&selection.frames, &self.photons, self.distance)?, table))
        })?;
        make_folder(&folder.join(handover::OUTPUT))?;
        claim_all()?;
        atomic::write(&folder.join(PROJECTS_TABLE), table)?;
        project.write(folder)
    }
}
