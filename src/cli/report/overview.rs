//! The page of `emc2d inspect`.

use html_escape::encode_text as escape;

use super::raster::{MAX_DOTS, Raster, image};
use super::{plot, sections};
use crate::data::Detector;
use crate::error::Result;
use crate::io::picture::LogScale;
use crate::plan::Overview;

/// `summary` is a line on the input.
pub fn page(overview: &Overview, detector: &Detector, summary: &str) -> Result<String> {
    let Overview { result, choices, mean_frame } = overview;
    let raster = Raster::new(detector, MAX_DOTS)?;
    let means = raster.means(mean_frame.iter().copied().enumerate());
    let centre = result.reals("detector/beam_centre", &[2])?;
    let [left, bottom] = raster.place([centre[0], centre[1]]).map(|share| 100.0 * share);
    let scale = LogScale::spanning(means.iter());
    let photons = result.numbers("frames/photons", result.n_frames)?;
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
        left = left,
        bottom = bottom,
        photons = plot::log_histogram("How many frames have so many photons", photons),
        files = sections::files(result)?,
        faults = sections::faults(result, detector)?,
        backgrounds = sections::backgrounds(result, detector)?,
        choices = choices.lines().map(choice).collect::<String>(),
    ))
}
