//! The parts of the page that need no script.

use std::fmt::Write;

use html_escape::encode_text as escape;
use indicatif::HumanCount;

use super::examples::measure;
use super::plot::{self, put};
use super::raster::{MAX_DOTS, Raster, image};
use crate::cli::console::{optics_rows, unlabelled};
use crate::data::Detector;
use crate::data::geometry::ratio;
use crate::data::snapshot::Item;
use crate::error::Result;
use crate::io::picture::LogScale;
use crate::io::result::ResultFile;

/// Of a table of pixels or frames.
const MAX_ROWS: usize = 100;
/// Of the map of faulty pixels, each of which must show.
const MAP_DOTS: usize = 128;
/// The dots of all backgrounds together.
const BACKGROUND_DOTS: usize = 400_000;

fn count(value: usize) -> HumanCount {
    HumanCount(value as u64)
}

/// The caption of a table, if it cannot have all its rows.
fn cut_short(n_rows: usize) -> String {
    match n_rows > MAX_ROWS {
        true => format!("<caption>The first {MAX_ROWS} of {}</caption>", count(n_rows)),
        false => String::new(),
    }
}

pub fn summary(result: &ResultFile) -> Result<String> {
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

pub fn files(result: &ResultFile) -> Result<String> {
    let (origin, censuses) = (result.origin_or_nameless()?, result.census_by_file()?);
    let mut html = String::from(
        "<div class=\"scroll\" tabindex=\"0\"><table><tr><th>Frames<th>Taking part<th>Blank<th>Spoilt<th>Hits\
         <th>Hit rate<th><th class=\"text\">File",
    );
    for (file, census) in censuses.iter().enumerate() {
        let n_hits = census.taking_part - census.blank - census.spoilt;
        let percent = 100.0 * ratio(n_hits as f64, (census.taking_part + census.dark) as f64);
        let name =
            Some(&origin.files[file][..]).filter(|name| !name.is_empty()).unwrap_or("no file");
        put!(
            html,
            "<tr><td>{}<td>{}<td>{}<td>{}<td>{}<td>{percent:.1} %<td class=\"text\">\
             <span class=\"share\" style=\"width:{percent:.0}px\"></span><td class=\"text\" id=\"file-{file}\">{}",
            count(origin.file_frames[file] as usize),
            count(census.taking_part),
            count(census.blank),
            count(census.spoilt),
            count(n_hits),
            escape(name)
        );
    }
    html += "</table></div><p class=\"keys\">Frames that a filter, a blacklist or an earlier round left out do not count in the hit rate.";
    if result.n_backgrounds()? == 0 {
        html += " This run has no background, so it takes every frame with a photon for a hit.";
    }
    Ok(html + "</p>")
}

fn beam(result: &ResultFile) -> Result<String> {
    // A program that gave its own detector may have used any unit.
    let unit = if result.origin.is_some() { " pixels" } else { "" };
    let mut text = match result.reals("detector/beam_centre", &[2]) {
        Ok(&[x, y]) if [x, y] != [0.0; 2] => format!(
            "The beam centre was fitted, and lies at ({x:.2}, {y:.2}){unit} from the one that was given."
        ),
        _ => "The beam centre is the one that was given.".into(),
    };
    let shifts = result.reals("frames/shift", &[result.n_frames, 2]).unwrap_or_default();
    let (sum, n_moved) = shifts
        .iter()
        .filter(|shift| **shift != 0.0)
        .fold((0.0, 0.0), |(sum, n), shift| (sum + shift * shift, n + 1.0));
    if n_moved > 0.0 {
        put!(
            text,
            " The frames' own centres are {:.2}{unit} from it, rms along each axis.",
            f64::sqrt(sum / n_moved)
        );
    }
    Ok(text)
}

/// `detector` is as it was given.
pub fn faults(result: &ResultFile, detector: &Detector) -> Result<String> {
    if !result.has("detector/faulty")
        || result.int("options/find_faults").is_ok_and(|flag| flag == 0)
    {
        return Ok(format!("<p>No fault was sought. {}</p>", beam(result)?));
    }
    let flags = result.ints("detector/faulty", &[detector.n_pixels()])?;
    let faulty = Vec::from_iter((0..flags.len()).filter(|&pixel| flags[pixel] != 0));
    let mut html = format!(
        "<p>{} of {} pixels lie, and are ignored. {} frames are spoilt. {}</p>",
        count(faulty.len()),
        count(flags.len()),
        count(result.census()?.spoilt),
        beam(result)?
    );
    if faulty.is_empty() {
        return Ok(html);
    }
    let shares = Raster::new(detector, MAP_DOTS)?.means(faulty.iter().map(|&pixel| (pixel, 1.0)));
    let map =
        image(shares.view(), LogScale { low: 1e-12, high: 1e-9 }, "Where the faulty pixels are")?;
    put!(
        html,
        r#"<div class="beside">{map}<div class="scroll" tabindex="0"><table>{}<tr><th>Pixel<th>x<th>y"#,
        cut_short(faulty.len())
    );
    for &pixel in faulty.iter().take(MAX_ROWS) {
        put!(html, "<tr><td>{pixel}<td>{:.2}<td>{:.2}", detector.x[pixel], detector.y[pixel]);
    }
    Ok(html + "</table></div></div>")
}

pub fn outliers(result: &ResultFile) -> Result<String> {
    let (measure, title) = measure(result);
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
         <code>frames/outlier</code> marks them all.</p><div class=\"scroll\" tabindex=\"0\"><table>{}<tr><th>Frame<th>Index in file\
         <th>Class<th>Photons<th>Fluence<th>{title}<th class=\"text\">File",
        count(frames.len()),
        cut_short(frames.len())
    );
    for &d in frames.iter().take(MAX_ROWS) {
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

pub fn convergence(result: &ResultFile) -> Result<String> {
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

pub fn histograms(result: &ResultFile) -> Result<String> {
    let classes = result.labels()?;
    let of_hits = |values: &[f64], stride: usize| {
        let active = values.iter().step_by(stride).zip(classes).filter(|(_, class)| **class >= 0);
        Vec::from_iter(active.map(|(value, _)| *value))
    };
    let histogram = |title: &str, values, stride| plot::histogram(title, of_hits(values, stride));
    let photons = result.numbers("frames/photons", result.n_frames)?;
    let mut html = histogram("Fluence", result.of_frames("fluence")?, 1);
    html += &plot::log_histogram("Photons", of_hits(&photons, 1));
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

pub fn legend(scale: LogScale) -> String {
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

pub fn backgrounds(result: &ResultFile, detector: &Detector) -> Result<String> {
    let (count, n_pixels) = (result.n_backgrounds()?, detector.n_pixels());
    if count == 0 {
        return Ok("<p>This run has no background.</p>".into());
    }
    let all = result.reals("backgrounds", &[count, n_pixels])?;
    let raster = Raster::new(detector, (BACKGROUND_DOTS / count).isqrt().min(MAX_DOTS))?;
    let scale = LogScale::spanning(all.iter());
    let mut html = legend(scale) + r#"<div class="gallery">"#;
    for (l, values) in all.chunks(n_pixels).enumerate() {
        let means = raster.means(values.iter().copied().enumerate());
        let picture = image(means.view(), scale, &format!("Background {l}"))?;
        let photons: f64 = detector.usable().map(|i| values[i]).sum();
        put!(
            html,
            r#"<div class="tile">{picture}<b>Background {l}</b><span>{photons:.1} photons at weight 1</span></div>"#
        );
    }
    Ok(html + "</div>")
}

/// What was given comes first, and the options that have their defaults are folded away.
pub fn settings(result: &ResultFile) -> Result<String> {
    let row = |name: &str, value: &str| format!("<dt>{}<dd>{}", escape(name), escape(value));
    let (mut shown, mut folded) = (row("emc2d", result.snapshot.text("version")?), String::new());
    shown.extend(optics_rows(result.optics()).map(|(name, value)| row(name, &value)));
    let choices = result.snapshot.text("choices").into_iter().flat_map(|text| text.lines());
    shown.extend(choices.map(|line| row("chose", line)));
    let given = Vec::from_iter(result.snapshot.text("search/options_given")?.split(' '));
    for (path, item) in &result.snapshot.items {
        let value = match item {
            Item::Text(text) => text.clone(),
            Item::Int(value) => value.to_string(),
            Item::Real(value) => value.to_string(),
            _ => continue,
        };
        match (path.strip_prefix("input/settings/"), path.strip_prefix("options/")) {
            (Some(name), _) => shown += &row(&format!("--{}", name.replace('_', "-")), &value),
            (_, Some(name)) if given.contains(&name) => shown += &row(name, &value),
            (_, Some(name)) => folded += &row(name, &value),
            _ => {}
        }
    }
    Ok(format!(
        "<dl>{shown}</dl><details><summary>The other options</summary><dl>{folded}</dl></details>"
    ))
}
