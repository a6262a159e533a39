//! The classes: their cards, and the numbers from which the page's script draws, sorts and counts.

use std::fmt::Write;

use indicatif::HumanCount;
use ndarray::{Array2, Array3, ArrayView2, Axis};

use super::plot::{extremes, put};
use super::raster::{MAX_DOTS, base64, image, levels, palette};
use super::sections;
use crate::data::frames::mix;
use crate::data::memory;
use crate::error::Result;
use crate::io::picture::{self, LogScale};
use crate::io::result::ResultFile;
use crate::plan::Plan;

/// The dots of all classes together.
const DOTS: usize = 4_000_000;
/// The dots a side of a picture in a gallery without a script.
const STILL_DOTS: usize = 129;
/// The most places of a cut on photons. Those on probability and model error go by hundredths.
const PHOTON_STEPS: usize = 100;

pub struct Gallery<'a> {
    result: &'a ResultFile,
    plan: &'a Plan,
    /// Each class's frames.
    members: &'a [Vec<usize>],
    radii: Vec<f64>,
    fringe_widths: Vec<f64>,
}

/// Each class's frames, ascending.
pub fn members(result: &ResultFile) -> Result<Vec<Vec<usize>>> {
    let mut members = vec![Vec::new(); result.n_classes];
    for (frame, &label) in result.labels()?.iter().enumerate().filter(|(_, label)| **label >= 0) {
        memory::push(&mut members[label as usize], frame)?;
    }
    Ok(members)
}

/// An odd number of dots a side, with the beam on the middle one.
fn thinned(image: ArrayView2<f64>, most_dots: usize) -> Array2<f64> {
    let (centre, reach) = (image.nrows() / 2, (image.nrows() - 1) / 2);
    let half = reach.min((most_dots - 1) / 2).max(1);
    let voxel = |dot: usize| {
        (centre as f64 + (dot as f64 - half as f64) * reach as f64 / half as f64).round() as usize
    };
    Array2::from_shape_fn([2 * half + 1; 2], |(x, y)| image[[voxel(x), voxel(y)]])
}

/// From 0, and then round numbers that are spread evenly on a logarithmic scale.
fn photon_steps((least, most): (f64, f64)) -> Vec<f64> {
    let (least, most) = (least.max(1.0), most.max(1.0));
    let step = |at: usize| least * (most / least).powf(at as f64 / PHOTON_STEPS as f64);
    let rounded = |value: f64| format!("{value:.1e}").parse().unwrap_or(value).round();
    let mut steps =
        Vec::from_iter([0.0].into_iter().chain((1..PHOTON_STEPS).map(step).map(rounded)));
    steps.dedup();
    steps
}

/// The classes with their captions and no script, to stand inside another page.
pub fn still(result: &ResultFile) -> Result<String> {
    let (members, plan) = (members(result)?, Plan::of_result(result, true)?);
    let gallery = Gallery::new(result, &plan, &members)?;
    let images = picture::seen(result.images("classes")?, result.images("coverage")?)?;
    let (scale, mut figures) = (gallery.scale(&images), String::new());
    for (class, caption) in gallery.captions()?.iter().enumerate() {
        let dots = thinned(images.index_axis(Axis(0), class), STILL_DOTS);
        let picture = image(dots.view(), scale, &format!("Class {class}"))?;
        put!(figures, "<figure>{picture}{caption}</figure>");
    }
    let (summary, legend) = (sections::summary(result)?, sections::legend(scale));
    Ok(format!(include_str!("still.html"), summary = summary, legend = legend, figures = figures))
}

impl<'a> Gallery<'a> {
    pub fn new(result: &'a ResultFile, plan: &'a Plan, members: &'a [Vec<usize>]) -> Result<Self> {
        let radii = result.numbers("class/resolution", result.n_classes)?;
        Ok(Self { result, plan, members, radii, fringe_widths: plan.fringe_widths()? })
    }

    pub fn cards(&self) -> Result<String> {
        let card = |(class, caption)| {
            format!(
                "<div class=\"card\"><button type=\"button\" aria-pressed=\"false\" tabindex=\"-1\" data-class=\"{class}\">\
                 <canvas></canvas>{caption}<span class=\"passing\"></span></button>\
                 <button type=\"button\" class=\"open\" tabindex=\"-1\" aria-label=\"Open class {class}\">Open</button></div>"
            )
        };
        Ok(self.captions()?.iter().enumerate().map(card).collect())
    }

    fn captions(&self) -> Result<Vec<String>> {
        let of_classes = |name| self.result.numbers(name, self.result.n_classes);
        let (duplicate_of, is_empty) =
            (of_classes("class/duplicate_of")?, of_classes("class/empty")?);
        let (periods, sizes) =
            (self.plan.periods_at(&self.radii), self.plan.sizes_of(&self.fringe_widths));
        let total = self.members.iter().map(Vec::len).sum::<usize>().max(1);
        let mut captions = Vec::new();
        for (class, members) in self.members.iter().enumerate() {
            let flag = match duplicate_of[class] {
                _ if is_empty[class] != 0.0 => "<em>empty</em>".into(),
                other if other >= 0.0 => format!("<em>like class {other}</em>"),
                _ => String::new(),
            };
            let size = match (sizes[class], self.fringe_widths[class]) {
                (size, _) if size > 0.0 => format!("{size:.1} nm across"),
                (_, width) if width > 0.0 => format!("fringes {width:.1} wide"),
                _ => "of no clear size".into(),
            };
            let resolution = match (periods[class], self.radii[class]) {
                (period, _) if period > 0.0 => format!("resolved to {period:.1} nm"),
                (_, radius) if radius > 0.0 => format!("resolved to radius {radius:.1}"),
                _ => "no angular detail".into(),
            };
            captions.push(format!(
                "<b>Class {class} {flag}</b><span>{} frames, {:.1} %</span><span>{size}</span><span>{resolution}</span>",
                HumanCount(members.len() as u64),
                100.0 * members.len() as f64 / total as f64,
            ));
        }
        Ok(captions)
    }

    /// For each class, how many of its frames are on each step of the three cuts. The steps are the
    /// very numbers of the command, so the page's count is that of `select`.
    fn tallies(&self, photons: &[f64], steps: &[f64]) -> Result<Vec<String>> {
        let (result, hundredths) =
            (self.result, Vec::from_iter((0..=100).map(|n| f64::from(n) / 100.0)));
        let probability = result.of_frames("probability")?;
        let errors = result
            .has("frames/model_error")
            .then(|| result.of_frames("model_error"))
            .transpose()?;
        let reached = |steps: &[f64], value: f64| steps[1..].partition_point(|&step| step <= value);
        let kind = |&frame: &usize| {
            let error =
                errors.map_or(0, |errors| hundredths.partition_point(|&step| step < errors[frame]));
            [reached(&hundredths, probability[frame]), error, reached(steps, photons[frame])]
                .map(|at| at as u8)
        };
        let tally = |members: &Vec<usize>| {
            let mut kinds = memory::collect(members.iter().map(kind))?;
            kinds.sort_unstable();
            let runs = kinds.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255));
            let records = runs.flat_map(|run| run[0].into_iter().chain([run.len() as u8]));
            Ok(base64(&memory::gather(records)?))
        };
        self.members.iter().map(tally).collect()
    }

    /// One scale for the classes that have frames.
    fn scale(&self, images: &Array3<f64>) -> LogScale {
        let classes = images.axis_iter(Axis(0)).zip(self.members);
        let is_none_used = self.members.iter().all(Vec::is_empty);
        let used = classes.filter(|(_, members)| is_none_used || !members.is_empty());
        LogScale::spanning(used.flat_map(|(image, _)| image))
    }

    /// As JSON, which holds none of the user's text. `examples` are the items of a list for each class.
    pub fn data(&self, examples: &[String]) -> Result<String> {
        let (result, n_classes) = (self.result, self.result.n_classes);
        let images = picture::seen(result.images("classes")?, result.images("coverage")?)?;
        let photons = result.numbers("frames/photons", result.n_frames)?;
        let steps =
            photon_steps(extremes(self.members.iter().flatten().map(|&frame| photons[frame])));
        let (tallies, scale) = (self.tallies(&photons, &steps)?, self.scale(&images));
        let largest = (0..n_classes).max_by_key(|&class| self.members[class].len()).unwrap_or(0);
        let (mut classes, most_dots) =
            (vec![String::new(); n_classes], (DOTS / n_classes).isqrt().min(MAX_DOTS));
        for (place, (class, angle)) in self.plan.by_likeness(largest)?.into_iter().enumerate() {
            let image = thinned(images.index_axis(Axis(0), class), most_dots);
            let (least, most) = extremes(image.iter().copied());
            let high = if most > 0.0 { most } else { 1.0 };
            let own = LogScale { low: least.clamp(1e-6 * high, 0.1 * high), high };
            // The page sorts the greatest first.
            let (width, likeness) = (self.fringe_widths[class], n_classes - place);
            let [size, resolution] = [1.0 / width, self.radii[class]]
                .map(|rank| if rank.is_finite() { rank } else { 0.0 });
            classes[class] = format!(
                r#"{{"count":{},"likeness":{likeness},"size":{size:e},"resolution":{resolution:e},"angle":{angle:.4},"picture":{},"tally":"{}","examples":[{}]}}"#,
                self.members[class].len(),
                levels(image.view(), own),
                tallies[class],
                examples[class]
            );
        }
        // Another result must not get this one's selection, even under the same name.
        let key = result
            .images("classes")?
            .iter()
            .map(|value| value.to_bits())
            .chain(photons.iter().map(|value| value.to_bits()))
            .fold(1, mix);
        Ok(format!(
            r#"{{"key":"emc2d {key:016x}","scale":[{:.4},{:.4}],"palettes":["{}","{}"],"photonSteps":{steps:?},"hasErrors":{},"classes":[{}]}}"#,
            scale.low.log10(),
            scale.high.log10(),
            palette(colorous::MAGMA, false),
            palette(colorous::RED_BLUE, true),
            result.has("frames/model_error"),
            classes.join(",\n")
        ))
    }
}
