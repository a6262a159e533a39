//! The page of `emc2d inspect`.

use html_escape::encode_text as escape;

use super::raster::{MAX_DOTS, Raster, image};
use super::{plot, sections};
use crate::data::{Detector, memory};
use crate::error::Result;
use crate::io::picture::LogScale;
use crate::plan::Overview;

/// `summary` is a line on the input.
pub fn page(overview: &Overview, detector: &Detector, summary: &str) -> Result<String> {
    let Overview { result, choices, mean_frame } = overview;
    let means = Raster::new(detector, MAX_DOTS)?.means(mean_frame.iter().copied().enumerate());
    let scale = LogScale::spanning(means.iter());
    let photons = result.numbers("frames/photons", result.n_frames)?;
    let logarithms = memory::collect(photons.iter().map(|photons| photons.log10()))?;
    let choice = |line: &str| {
        let (choice, reason) = line.split_once(": ").unwrap_or((line, ""));
        format!("<dt>{}<dd>{}", escape(choice), escape(reason))
    };
    Ok(format!(
        include_str!("overview.html"),
        style = include_str!("style.css"),
        summary = escape(summary),
        legend = sections::legend(scale),
        mean_frame = image(means.view(), scale, "The mean of all frames")?,
        photons = plot::histogram("Photons a frame, as a power of 10", logarithms),
        files = sections::files(result)?,
        faults = sections::faults(result, detector)?,
        backgrounds = sections::backgrounds(result, detector)?,
        choices = choices.lines().map(choice).collect::<String>(),
    ))
}
