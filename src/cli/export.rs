//! `emc2d export`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::console::say;
use super::output::{claim, make_folder};
use super::report::gallery;
use crate::error::Result;
use crate::io::result::{OCCUPANCY, ResultFile};
use crate::io::{atomic, export, h5, in_file, picture};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A folder with output_NNN.h5 and EMC.log
    Dragonfly,
    /// One picture of all the classes, on a logarithmic scale
    Png,
    /// The classes with their numbers, counts and sizes, as a piece of HTML for a notebook or a logbook
    Html,
}

#[derive(clap::Args)]
pub struct Export {
    /// The result file
    result: PathBuf,
    /// What to write [default: png for an output named *.png, html for *.html, else dragonfly]
    #[arg(long)]
    format: Option<Format>,
    /// The picture, or the folder, which is made if need be
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

fn png(result: &ResultFile) -> Result<Vec<u8>> {
    picture::gallery(picture::seen(result.images("classes")?, result.images("coverage")?)?.view())
}

impl Export {
    pub fn run(self) -> Result<()> {
        let ending = self.output.extension().unwrap_or_default().to_string_lossy();
        let named = || Format::from_str(&ending, true).unwrap_or(Format::Dragonfly);
        match self.format.unwrap_or_else(named) {
            Format::Png => self.classes(png),
            Format::Html => self.classes(|result| gallery::still(result).map(String::into_bytes)),
            Format::Dragonfly => self.dragonfly(&ResultFile::read(&self.result)?),
        }
    }

    fn claim(&self, path: &Path) -> Result<()> {
        claim(path, self.overwrite, std::slice::from_ref(&self.result))
    }

    fn classes(&self, draw: impl FnOnce(&ResultFile) -> Result<Vec<u8>>) -> Result<()> {
        let result = ResultFile::read_without(&self.result, &[OCCUPANCY])?;
        self.claim(&self.output)?;
        let bytes = in_file(&self.result, || draw(&result))?;
        atomic::write(&self.output, |out| out.write_all(&bytes))?;
        say(format_args!("wrote {}", self.output.display()));
        Ok(())
    }

    fn dragonfly(&self, result: &ResultFile) -> Result<()> {
        let (output, log, iteration) = in_file(&self.result, || {
            Ok((export::output(result)?, export::log(result)?, result.int("iteration")?))
        })?;
        make_folder(&self.output)?;
        let output_path = self.output.join(format!("output_{iteration:03}.h5"));
        let log_path = self.output.join("EMC.log");
        self.claim(&output_path)?;
        self.claim(&log_path)?;
        h5::write(&output_path, output)?;
        atomic::write(&log_path, |out| out.write_all(log.as_bytes()))?;
        say(format_args!("wrote {} and {}", output_path.display(), log_path.display()));
        Ok(())
    }
}
