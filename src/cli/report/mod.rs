//! `emc2d report`: a result as one HTML page that needs no other file.

mod examples;
pub mod gallery;
pub mod overview;
mod plot;
mod raster;
mod sections;

use std::path::{Path, PathBuf};

use html_escape::{encode_double_quoted_attribute as attribute, encode_text as escape};

use self::gallery::Gallery;
use super::console::{say, shell_word, warn};
use super::output::claim;
use crate::error::{ErrorKind, Result};
use crate::io::result::{OCCUPANCY, ResultFile};
use crate::io::{atomic, failed, in_file};
use crate::plan::Plan;

const SCRIPT: &str =
    concat!(include_str!("draw.js"), include_str!("select.js"), include_str!("gallery.js"));

#[derive(clap::Args)]
pub struct Report {
    /// The result file
    result: PathBuf,
    /// The page to write [default: the result's name, ending in .html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The run's photon files, in their order, if they have moved
    #[arg(long, value_name = "FILE", num_args = 1..)]
    photons: Vec<PathBuf>,
    /// Replace the page if it exists
    #[arg(long)]
    overwrite: bool,
}

/// A path as a word that holds in any folder.
fn word(path: &Path) -> Result<String> {
    Ok(shell_word(&std::path::absolute(path).map_err(failed)?))
}

impl Report {
    pub fn run(self) -> Result<()> {
        let result = ResultFile::read_without(&self.result, &[OCCUPANCY])?;
        let output = self.output.clone().unwrap_or_else(|| self.result.with_extension("html"));
        let named = self.photons.iter().chain([&self.result]).cloned();
        let inputs = result.origin.iter().flat_map(|origin| origin.inputs()).chain(named);
        claim(&output, self.overwrite, &Vec::from_iter(inputs))?;
        let page = in_file(&self.result, || self.page(&result))?;
        atomic::write(&output, |out| out.write_all(page.as_bytes()))?;
        say(format_args!("wrote {}", output.display()));
        Ok(())
    }

    /// Each class's example frames, and a note on them. The rest of the page needs no photon file.
    fn examples(
        &self,
        result: &ResultFile,
        plan: &mut Plan,
        members: &[Vec<usize>],
    ) -> Result<(Vec<String>, String)> {
        match examples::examples(result, plan, members, &self.photons) {
            Ok(lists) => {
                let note = "Top row: the photons of frames from the class's brighter half. Bottom row: what the \
                            model expects of each, which is the class at that frame's angle, with its background.";
                Ok((lists, note.into()))
            }
            Err(cause) if cause.kind() == ErrorKind::Memory || !self.photons.is_empty() => {
                Err(cause)
            }
            Err(cause) => {
                warn([format!("the page shows no frames: {cause}")]);
                Ok((vec![String::new(); members.len()], format!("No frames are shown: {cause}.")))
            }
        }
    }

    fn page(&self, result: &ResultFile) -> Result<String> {
        let (members, histograms) = (gallery::members(result)?, sections::histograms(result)?);
        let mut plan = Plan::of_result(result, true)?;
        let (examples, about_examples) = self.examples(result, &mut plan, &members)?;
        let (gallery, detector) = (Gallery::new(result, &plan, &members)?, plan.detector()?);
        let moved = self.photons.iter().map(|path| word(path)).collect::<Result<Vec<_>>>()?;
        let moved =
            if moved.is_empty() { String::new() } else { format!("--photons {}", moved.join(" ")) };
        Ok(format!(
            include_str!("page.html"),
            name = escape(&self.result.file_name().unwrap_or_default().to_string_lossy()),
            style = include_str!("style.css"),
            summary = sections::summary(result)?,
            cards = gallery.cards()?,
            path = attribute(&word(&self.result)?),
            moved = attribute(&moved),
            about_examples = escape(&about_examples),
            files = sections::files(result)?,
            faults = sections::faults(result, detector)?,
            outliers = sections::outliers(result)?,
            histograms = histograms,
            backgrounds = sections::backgrounds(result, detector)?,
            convergence = sections::convergence(result)?,
            settings = sections::settings(result)?,
            data = gallery.data(&examples)?,
            script = SCRIPT,
        ))
    }
}
