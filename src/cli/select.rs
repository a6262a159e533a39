//! `emc2d select`.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::ValueEnum;

use super::console::{note, to_stdout, unlabelled, wrong_usage};
use super::output::claim;
use crate::error::{Result, ensure};
use crate::io::photons::binary;
use crate::io::result::ResultFile;
use crate::io::selection::{Selection, write_blacklist};
use crate::io::{atomic, in_file};
use crate::range::within;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A row for each selected frame, with its file and its index there
    Csv,
    /// For Dragonfly and --blacklist: a line for each frame of the photon files, 0 if selected
    Blacklist,
    /// A Dragonfly binary photon file of the selected frames
    Photons,
}

#[derive(clap::Args)]
pub struct Select {
    /// The result file
    result: PathBuf,
    /// The classes to keep, counted from 0, like 0,3,5-7
    #[arg(long, value_name = "LIST", required = true, value_delimiter = ',', value_parser = class_range)]
    classes: Vec<RangeInclusive<usize>>,
    /// Keep a frame only if its class has at least this probability
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    min_probability: f64,
    /// What to write [default: photons for an output named *.emc, blacklist for *.txt or *.dat, else csv]
    #[arg(long)]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE", required_if_eq("format", "photons"))]
    output: Option<PathBuf>,
    /// The run's photon files, in their order, if they have moved
    #[arg(long, value_name = "FILE", num_args = 1..)]
    photons: Vec<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
}

fn class_range(text: &str) -> std::result::Result<RangeInclusive<usize>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
    let range = ends.map(|(first, last)| first..=last).filter(|range| !range.is_empty());
    range.ok_or("it must be a class, like 3, or a range, like 5-7")
}

impl Select {
    fn format(&self) -> Format {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        self.format.unwrap_or_else(|| match extension.map(str::to_lowercase).as_deref() {
            Some("emc") => Format::Photons,
            Some("txt" | "dat") => Format::Blacklist,
            Some("h5" | "hdf5" | "cxi") => {
                wrong_usage::<Self>("select", "it writes no HDF5; name a --format")
            }
            _ => Format::Csv,
        })
    }

    fn write_text(&self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
        match &self.output {
            Some(path) => atomic::write(path, write),
            None => to_stdout(write),
        }
    }

    pub fn run(self) -> Result<()> {
        let format = self.format();
        let result = ResultFile::read(&self.result)?;
        let (n_classes, highest) =
            (result.n_classes, self.classes.iter().map(|range| *range.end()).max());
        ensure!(
            highest < Some(n_classes),
            Argument,
            "{} has classes 0 to {}, and no class {}",
            self.result.display(),
            n_classes - 1,
            highest.unwrap_or_default()
        );
        if let Some(output) = &self.output {
            let sources = result.origin.iter().flat_map(|origin| &origin.files).map(PathBuf::from);
            let inputs = sources.chain(self.photons.clone()).chain([self.result.clone()]);
            claim(output, self.overwrite, &Vec::from_iter(inputs))?;
        }
        let is_chosen = |class| self.classes.iter().any(|range| range.contains(&class));
        let chosen: Vec<_> = (0..n_classes).map(is_chosen).collect();
        let selection =
            in_file(&self.result, || Selection::new(&result, &chosen, self.min_probability))?;
        let left_out = unlabelled(&in_file(&self.result, || result.census())?);
        match (format, &self.output) {
            (Format::Photons, Some(output)) => {
                binary::write(output, &selection.read_photons(&self.photons)?)?;
            }
            (Format::Blacklist, _) => {
                let marks = selection.marks()?;
                self.write_text(|out| write_blacklist(&marks, out))?;
            }
            _ => self.write_text(|out| selection.write_csv(out))?,
        }
        let (n_selected, n_frames) = (selection.frames.len(), result.n_frames);
        let rest = left_out.map(|text| format!("; {text} are in no class")).unwrap_or_default();
        note(format_args!("selected {n_selected} of {n_frames} frames{rest}"));
        Ok(())
    }
}
