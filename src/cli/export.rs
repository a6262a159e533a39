//! `emc2d export`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::console::say;
use super::output::{claim, make_folder};
use crate::error::Result;
use crate::io::result::ResultFile;
use crate::io::{atomic, export, h5, in_file, picture};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A folder with output_NNN.h5 and EMC.log
    Dragonfly,
    /// One picture of all the classes, on a logarithmic scale
    Png,
}

#[derive(clap::Args)]
pub struct Export {
    /// The result file
    result: PathBuf,
    /// What to write [default: png for an output named *.png, else dragonfly]
    #[arg(long)]
    format: Option<Format>,
    /// The picture, or the folder, which is made if need be
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let result = ResultFile::read(&self.result)?;
        let is_png =
            self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
        match self.format.unwrap_or(if is_png { Format::Png } else { Format::Dragonfly }) {
            Format::Png => self.png(&result),
            Format::Dragonfly => self.dragonfly(&result),
        }
    }

    fn claim(&self, path: &Path) -> Result<()> {
        claim(path, self.overwrite, std::slice::from_ref(&self.result))
    }

    fn png(&self, result: &ResultFile) -> Result<()> {
        self.claim(&self.output)?;
        let images = in_file(&self.result, || {
            picture::seen(result.images("classes")?, result.images("coverage")?)
        })?;
        let png = picture::gallery(images.view())?;
        atomic::write(&self.output, |out| out.write_all(&png))?;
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
