//! `emc2d report`: a result as one HTML page that needs no other file.

mod plot;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use html_escape::{encode_double_quoted_attribute as attribute, encode_text as escape};
use indicatif::HumanCount;
use ndarray::{Array2, ArrayView2, s};

use self::plot::put;
use super::console::{say, shell_word, unlabelled};
use super::output::claim;
use crate::data::detector::BAD;
use crate::data::snapshot::Item;
use crate::error::Result;
use crate::io::picture::{self, LogScale};
use crate::io::result::ResultFile;
use crate::io::{atomic, failed, in_file};

/// Images wider than this are thinned, to keep the page small.
const MAX_DOTS: usize = 400;
const MAX_OUTLIERS: usize = 100;

#[derive(clap::Args)]
pub struct Report {
    /// The result file
    result: PathBuf,
    /// The page to write [default: the result's name, ending in .html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the page if it exists
    #[arg(long)]
    overwrite: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let result = ResultFile::read(&self.result)?;
        let output = self.output.unwrap_or_else(|| self.result.with_extension("html"));
        claim(&output, self.overwrite, std::slice::from_ref(&self.result))?;
        let page = in_file(&self.result, || page(&result, &self.result))?;
        atomic::write(&output, |out| out.write_all(page.as_bytes()))?;
        say(format_args!("wrote {}", output.display()));
        Ok(())
    }
}

fn page(result: &ResultFile, path: &Path) -> Result<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let command =
        format!("emc2d select {}", shell_word(&std::path::absolute(path).map_err(failed)?));
    Ok(format!(
        include_str!("page.html"),
        name = escape(&name),
        style = include_str!("style.css"),
        summary = summary(result)?,
        classes = classes(result)?,
        command = attribute(&command),
        convergence = convergence(result)?,
        histograms = histograms(result)?,
        backgrounds = backgrounds(result)?,
        outliers = outliers(result)?,
        settings = settings(result)?,
        script = include_str!("select.js"),
    ))
}

fn summary(result: &ResultFile) -> Result<String> {
    let n_active: usize = result.class_counts()?.iter().sum();
    let rest = unlabelled(&result.census()?).map(|text| format!("{text} frames are in no class. "));
    let state = if result.int("converged")? == 1 { "Converged" } else { "<b>Not converged</b>" };
    Ok(format!(
        "{} of {} frames in {} classes, at {} rotations. {}{state} after {} iterations, which took {:.1} s.",
        HumanCount(n_active as u64),
        HumanCount(result.n_frames as u64),
        result.n_classes,
        result.int("n_rotations")?,
        rest.unwrap_or_default(),
        result.int("iteration")?,
        result.history("seconds")?.iter().sum::<f64>().abs()
    ))
}

fn image(values: ArrayView2<f64>, scale: LogScale, description: &str) -> Result<String> {
    let step = values.nrows().max(values.ncols()).div_ceil(MAX_DOTS) as isize;
    let png = picture::png(values.slice(s![..;step, ..;step]), scale, 1)?;
    let data = base64::engine::general_purpose::STANDARD.encode(png);
    Ok(format!(r#"<img alt="{description}" src="data:image/png;base64,{data}">"#))
}

fn legend(scale: LogScale) -> String {
    let rounded = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
    let stop = |step: i32| {
        let [red, green, blue] =
            scale.colour(scale.low * (scale.high / scale.low).powf(f64::from(step) / 10.0));
        format!("rgb({red},{green},{blue})")
    };
    format!(
        r#"<p class="legend">{}<span style="background:linear-gradient(to right,{})"></span>{} photons a pixel, on a logarithmic scale. No pixel sees the grey parts.</p>"#,
        rounded(scale.low),
        (0..=10).map(stop).collect::<Vec<_>>().join(","),
        rounded(scale.high)
    )
}

fn classes(result: &ResultFile) -> Result<String> {
    let images = picture::seen(result.images("classes")?, result.images("coverage")?)?;
    let scale = LogScale::spanning(images.iter());
    let counts = result.class_counts()?;
    let total = counts.iter().sum::<usize>().max(1);
    let of_classes = |name| result.numbers(name, result.n_classes);
    let (resolution, duplicate_of) =
        (of_classes("class/resolution")?, of_classes("class/duplicate_of")?);
    let is_empty = of_classes("class/empty")?;
    // Frames by whole per cent of probability, from which the page counts a selection.
    let mut tallies = vec![[0usize; 101]; result.n_classes];
    let (classes, probabilities) = (result.labels()?, result.of_frames("probability")?);
    for (&class, &probability) in classes.iter().zip(probabilities) {
        let percent = (0..=100).rfind(|&percent| probability >= percent as f64 / 100.0);
        if let Some((tally, percent)) = tallies.get_mut(class as usize).zip(percent) {
            tally[percent] += 1;
        }
    }
    let mut order: Vec<_> = (0..result.n_classes).collect();
    order.sort_by_key(|&class| std::cmp::Reverse(counts[class]));
    let mut html = legend(scale) + r#"<div class="gallery">"#;
    for class in order {
        let flag = match duplicate_of[class] {
            _ if is_empty[class] != 0.0 => "<em>empty</em>".into(),
            other if other >= 0.0 => format!("<em>like class {other}</em>"),
            _ => String::new(),
        };
        put!(
            html,
            r#"<button type="button" aria-pressed="false" data-class="{class}" data-tally="{:?}">{}<b>Class {class} {flag}</b><span>{} frames, {:.1} %</span><span>resolved to radius {:.1}</span></button>"#,
            tallies[class],
            image(images.slice(s![class, .., ..]), scale, "")?,
            HumanCount(counts[class] as u64),
            100.0 * counts[class] as f64 / total as f64,
            resolution[class]
        );
    }
    Ok(html + "</div>")
}

fn convergence(result: &ResultFile) -> Result<String> {
    let histories = [
        ("log_likelihood", "Log-likelihood"),
        ("changed_share", "Share of frames that changed class"),
        ("model_change", "Change of the classes"),
        ("mutual_information", "Mutual information"),
        ("beta", "Beta"),
        ("seconds", "Seconds"),
    ];
    histories.iter().map(|(name, title)| Ok(plot::history(title, &result.history(name)?))).collect()
}

fn histograms(result: &ResultFile) -> Result<String> {
    let classes = result.labels()?;
    let histogram = |title: &str, values: &[f64], stride: usize| {
        let active = values.iter().step_by(stride).zip(classes).filter(|(_, class)| **class >= 0);
        plot::histogram(title, active.map(|(value, _)| *value).collect())
    };
    let mut html = histogram("Fluence", result.of_frames("fluence")?, 1);
    html += &histogram("Photons", &result.numbers("frames/photons", result.n_frames)?, 1);
    html += &histogram("Probability of the class", result.of_frames("probability")?, 1);
    if result.has("frames/model_error") {
        html += &histogram("Model error", result.of_frames("model_error")?, 1);
    }
    let count = result.n_backgrounds()?;
    let weights = result.reals("frames/background_weights", &[result.n_frames, count])?;
    for l in 0..count.min(weights.len()) {
        html += &histogram(&format!("Weight of background {l}"), &weights[l..], count);
    }
    Ok(html)
}

/// The mean of `values` in square cells a little wider than a pixel, and NaN in an empty cell.
fn rasterise(x: &[f64], y: &[f64], pixels: &[usize], values: &[f64]) -> Array2<f64> {
    let span = |along: &[f64]| {
        let (least, most) = plot::extremes(pixels.iter().map(|&i| along[i]));
        (least, most - least)
    };
    let ((left, width), (bottom, height)) = (span(x), span(y));
    let cell = (1.05 * (width * height / pixels.len() as f64).sqrt())
        .max(width.max(height) / MAX_DOTS as f64);
    let index = |offset: f64| ((offset / cell) as usize).min(MAX_DOTS);
    let mut sums = Array2::from_elem((index(width) + 1, index(height) + 1), (0.0, 0.0));
    for &i in pixels {
        if let Some((sum, count)) = sums.get_mut([index(x[i] - left), index(y[i] - bottom)]) {
            (*sum, *count) = (*sum + values[i], *count + 1.0);
        }
    }
    sums.mapv(|(sum, count)| sum / count)
}

fn backgrounds(result: &ResultFile) -> Result<String> {
    let (count, n_pixels) = (result.n_backgrounds()?, result.snapshot.ints("detector/mask")?.len());
    if count == 0 || n_pixels == 0 {
        return Ok("<p>This run has no background.</p>".into());
    }
    let (x, y) =
        (result.reals("detector/x", &[n_pixels])?, result.reals("detector/y", &[n_pixels])?);
    let mask = result.ints("detector/mask", &[n_pixels])?;
    let pixels: Vec<_> = (0..n_pixels).filter(|&i| mask[i] != i32::from(BAD)).collect();
    let all = result.reals("backgrounds", &[count, n_pixels])?;
    let scale = LogScale::spanning(all.iter());
    let mut html = legend(scale) + r#"<div class="gallery">"#;
    for (l, values) in all.chunks(n_pixels).enumerate() {
        let picture =
            image(rasterise(x, y, &pixels, values).view(), scale, &format!("Background {l}"))?;
        let photons: f64 = pixels.iter().map(|&i| values[i]).sum();
        put!(
            html,
            "<div>{picture}<b>Background {l}</b><span>{photons:.1} photons at weight 1</span></div>"
        );
    }
    Ok(html + "</div>")
}

fn outliers(result: &ResultFile) -> Result<String> {
    let (measure, title) = match result.has("frames/model_error") {
        true => ("model_error", "Model error"),
        false => ("misfit", "Misfit"),
    };
    let (flags, errors) =
        (result.numbers("frames/outlier", result.n_frames)?, result.of_frames(measure)?);
    let mut frames: Vec<_> = (0..result.n_frames).filter(|&d| flags[d] != 0.0).collect();
    if frames.is_empty() {
        return Ok("<p>No frame fits its class much worse than the others do.</p>".into());
    }
    frames.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));
    let (origin, classes) = (result.origin_or_nameless()?, result.labels()?);
    let (photons, fluence) =
        (result.numbers("frames/photons", result.n_frames)?, result.of_frames("fluence")?);
    let mut html = format!(
        "<p>Frames that are spoilt, or fit their class much worse than the others do: {}. The worst come first, and \
         <code>frames/outlier</code> marks them all.</p><div class=\"scroll\"><table><tr><th>Frame<th>Index in file\
         <th>Class<th>Photons<th>Fluence<th>{title}<th class=\"text\">File",
        HumanCount(frames.len() as u64)
    );
    for &d in frames.iter().take(MAX_OUTLIERS) {
        put!(
            html,
            r#"<tr><td>{d}<td>{}<td>{}<td>{:.0}<td>{:.2}<td>{:.2}<td class="text">{}"#,
            origin.source_index[d],
            if classes[d] < 0 { "spoilt".into() } else { classes[d].to_string() },
            photons[d],
            fluence[d],
            errors[d],
            escape(&origin.files[origin.source_file[d] as usize])
        );
    }
    Ok(html + "</table></div>")
}

fn settings(result: &ResultFile) -> Result<String> {
    let mut html = String::new();
    let mut row = |name: &str, value: &str| put!(html, "<dt>{}<dd>{}", escape(name), escape(value));
    row("emc2d", result.snapshot.text("version")?);
    result.origin.iter().flat_map(|origin| &origin.files).for_each(|file| row("photons", file));
    for (path, item) in &result.snapshot.items {
        let name = path.strip_prefix("options/").or_else(|| path.strip_prefix("input/settings/"));
        match (name, item) {
            (Some(name), Item::Int(value)) => row(name, &value.to_string()),
            (Some(name), Item::Real(value)) => row(name, &value.to_string()),
            (Some(name), Item::Text(value)) => row(name, value),
            _ => {}
        }
    }
    Ok(html)
}
