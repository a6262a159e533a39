//! `emc2d inspect`: what the frames show before any run, and what an automatic one would choose.

use std::fmt::Write;
use std::path::PathBuf;

use super::console::{say, to_stdout, warn, wrong_usage};
use super::flags::{InputFlags, OptionFlags};
use super::output::claim;
use super::report::overview::page;
use crate::data::detector::BAD;
use crate::data::geometry::ratio;
use crate::data::{Detector, memory};
use crate::error::{Result, ensure};
use crate::io::result::ResultFile;
use crate::io::{atomic, h5};
use crate::plan::{Overview, Plan};

/// The characters in the longest bar of the histogram.
const BAR: usize = 40;

#[derive(clap::Args)]
pub struct Inspect {
    /// Photon files, whose frames are taken one file after another
    #[arg(required = true)]
    photons: Vec<PathBuf>,
    /// An HTML page to write, with pictures
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the mask, with the faulty pixels in it, as HDF5 for --mask
    #[arg(long, value_name = "FILE")]
    write_mask: Option<PathBuf>,
    /// Write the background as HDF5 for --background
    #[arg(long, value_name = "FILE")]
    write_background: Option<PathBuf>,
    /// Replace these files if they exist
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    options: OptionFlags,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        self.claim_outputs()?;
        let mut plan = Plan::new(0, 0)?;
        self.options.apply(&mut plan)?;
        plan.start_run((&self.photons, &self.input.0), None, None)?;
        let summary = plan.describe_input()?;
        let overview = plan.overview();
        warn(plan.take_warnings());
        let (overview, detector) = (overview?, plan.detector()?);
        let text = describe(&overview)?;
        to_stdout(|out| write!(out, "{summary}\n{text}"))?;

        if let Some(path) = &self.output {
            let page = page(&overview, detector, &summary)?;
            atomic::write(path, |out| out.write_all(page.as_bytes()))?;
            say(format_args!("wrote {}", path.display()));
        }
        self.write_arrays(&overview.result, detector)
    }

    fn claim_outputs(&self) -> Result<()> {
        let arrays = Vec::from_iter(self.write_mask.iter().chain(&self.write_background));
        if !arrays.is_empty() {
            h5::available()?;
            if self.input.0.bin.is_some_and(|side| side > 1) {
                let message =
                    "a mask or a background is for the files' own pixels, so leave out --bin";
                wrong_usage::<Self>("inspect", message);
            }
        }
        let outputs = Vec::from_iter(arrays.into_iter().chain(&self.output));
        if (1..outputs.len()).any(|at| outputs[..at].contains(&outputs[at])) {
            wrong_usage::<Self>("inspect", "each output needs a file of its own");
        }
        let inputs = Vec::from_iter(self.photons.iter().cloned().chain(self.input.0.files()));
        outputs.iter().try_for_each(|path| claim(path, self.overwrite, &inputs))
    }

    fn write_arrays(&self, result: &ResultFile, detector: &Detector) -> Result<()> {
        if let Some(path) = &self.write_mask {
            let pixels =
                detector.mask.iter().zip(result.ints("detector/faulty", &[detector.n_pixels()])?);
            let mask =
                memory::collect(pixels.map(|(&mask, &lies)| if lies == 1 { BAD } else { mask }))?;
            h5::write(path, |file| file.list("mask", &mask))?;
            say(format_args!("wrote {}", path.display()));
        }
        if let Some(path) = &self.write_background {
            let has_one = result.n_backgrounds()? > 0;
            ensure!(
                has_one,
                State,
                "there is no background to write: none was given, and no blank shots were found"
            );
            let images = result.snapshot.reals("backgrounds")?;
            h5::write(path, |file| file.array("background", images.view()))?;
            say(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}

fn describe(Overview { result, choices, .. }: &Overview) -> Result<String> {
    let mut text = histogram(&result.numbers("frames/photons", result.n_frames)?);
    let has_background = result.n_backgrounds()? > 0;
    text += if has_background {
        "hits\n"
    } else {
        "hits, which without a background are all frames with a photon\n"
    };
    for (census, file) in result.census_by_file()?.iter().zip(&result.origin_or_nameless()?.files) {
        let (n_hits, n_frames) =
            (census.taking_part - census.blank - census.spoilt, census.taking_part + census.dark);
        let percent = 100.0 * ratio(n_hits as f64, n_frames as f64);
        let _ = writeln!(
            text,
            "  {percent:5.1} %  {n_hits} of {n_frames}, and {} spoilt  {file}",
            census.spoilt
        );
    }
    let n_faulty = result.snapshot.ints("detector/faulty")?.sum();
    let centre = result.reals("detector/beam_centre", &[2])?;
    let _ = writeln!(text, "faulty pixels: {n_faulty}");
    let _ = writeln!(
        text,
        "beam centre: ({:.2}, {:.2}) pixels from the one that was given",
        centre[0], centre[1]
    );
    text.extend(choices.lines().map(|line| format!("would choose {line}\n")));
    Ok(text)
}

/// A bar for each factor of 2, from the dimmest frame to the brightest.
fn histogram(photons: &[f64]) -> String {
    let mut counts = [0usize; 65];
    photons.iter().for_each(|&photons| {
        counts[(photons as u64).checked_ilog2().map_or(0, |log| log as usize + 1)] += 1
    });
    let (most, is_filled) = (counts.into_iter().max().unwrap_or(0), |count: &usize| *count > 0);
    let (first, last) = (counts.iter().position(is_filled), counts.iter().rposition(is_filled));
    let mut text = String::from("photons a frame\n");
    for (bin, &count) in
        counts.iter().enumerate().take(last.map_or(0, |last| last + 1)).skip(first.unwrap_or(0))
    {
        let (least, bar) = ((1u128 << bin) / 2, "#".repeat((BAR * count).div_ceil(most)));
        let _ = writeln!(text, "  from {least:>9}  {count:>9}  {bar}");
    }
    text
}
