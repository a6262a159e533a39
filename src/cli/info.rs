//! `emc2d info`: what a file is, judged by its content.

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use indicatif::{DecimalBytes, HumanCount};
use ndarray::ArrayView2;

use super::console::{optics_rows, to_stdout, unlabelled, warn};
use super::flags::{InputFlags, OptionFlags};
use crate::data::detector::{BAD, GOOD, MERGE_ONLY};
use crate::data::geometry::Grid;
use crate::data::optics::Optics;
use crate::data::{Detector, memory};
use crate::error::Result;
use crate::io::config::Project;
use crate::io::filter::Picker;
use crate::io::geometry::FileGeometry;
use crate::io::geometry::file::DetectorFile;
use crate::io::identify::{Content, identify};
use crate::io::input::{self, Survey};
use crate::io::photons::{Counter, PhotonFile};
use crate::io::result::{FORMAT_VERSION, ResultFile};
use crate::io::settings::InputSettings;
use crate::io::{failed, h5, handover, in_file, model, npy, selection, shape_text};
use crate::plan::Plan;
use crate::range::within;

#[derive(clap::Args)]
pub struct Info {
    /// Photon, detector, config, mask, background, model or result files
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The number of classes of the run whose memory is estimated [default: 16]
    #[arg(long, value_name = "N", value_parser = within(1..=i32::MAX as usize))]
    classes: Option<usize>,
    /// Its number of rotations [default: 180]
    #[arg(long, value_name = "M", value_parser = within(1..=i32::MAX as usize))]
    rotations: Option<usize>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    options: OptionFlags,
}

#[derive(Default)]
struct Sheet(String);

impl Sheet {
    fn row(&mut self, name: &str, value: impl Display) {
        let _ = writeln!(self.0, "  {name:<20}{value}");
    }

    fn mask(&mut self, mask: &[u8]) {
        let [good, merged, bad] =
            [GOOD, MERGE_ONLY, BAD].map(|kind| count(mask.iter().filter(|&&m| m == kind).count()));
        self.row("mask 0 / 1 / 2", format_args!("{good} / {merged} / {bad}"));
    }

    fn pixels(&mut self, shape: &[usize]) {
        let axes =
            if shape.len() > 1 { format!(" ({})", shape_text(shape)) } else { String::new() };
        self.row("pixels", format_args!("{}{axes}", count(shape.iter().product())));
    }

    fn optics(&mut self, optics: Optics) {
        optics_rows(optics).for_each(|(name, value)| self.row(name, value));
    }

    fn geometry(&mut self, geometry: &FileGeometry, detector: &Detector, voxel_size: f64) {
        self.mask(&detector.mask);
        let radii = || detector.usable().map(|i| detector.radius(i));
        let (least, most) = (radii().fold(f64::MAX, f64::min), radii().fold(0.0, f64::max));
        self.row("radius", format_args!("{least:.2} to {most:.2} pixels"));
        self.optics(geometry.optics());
        if geometry.optics().distance.is_none() {
            self.row("distance", "not given");
        }
        self.row("backgrounds", geometry.backgrounds.len() / geometry.n_pixels());
        match Grid::new(detector, voxel_size, 0) {
            Ok(grid) => self.row("model size", grid.size),
            Err(cause) => self.row("model size", format_args!("none: {cause}")),
        }
    }

    /// The least, median and greatest of each frame's photons.
    fn photons(&mut self, name: &str, mut totals: Vec<u64>) {
        totals.sort_unstable();
        let sum: u64 = totals.iter().sum();
        self.row(name, HumanCount(sum));
        if let (Some(&least), Some(&most)) = (totals.first(), totals.last()) {
            let (mean, median) = (sum as f64 / totals.len() as f64, totals[totals.len() / 2]);
            let [least, median, most] = [least, median, most].map(HumanCount);
            let text = format!("mean {mean:.1}, least {least}, median {median}, most {most}");
            self.row("photons a frame", text);
        }
    }
}

/// What the frames of some photon files come to.
#[derive(Clone, Copy, Default)]
struct Load {
    n_frames: usize,
    n_lit: usize,
}

/// The numbers of classes and of rotations, where they are given.
type Sizes = (Option<usize>, Option<usize>);

/// An automatic run's own numbers need all the frames in memory, which `info` does without.
const ASSUMED: &str = "for an automatic run, give the most --classes that it may reach, and the \
                       --rotations and --voxel-size that `emc2d inspect` prints";

fn count(value: usize) -> HumanCount {
    HumanCount(value as u64)
}

fn count_set(values: &[f64]) -> HumanCount {
    count(values.iter().filter(|&&value| value != 0.0).count())
}

impl Info {
    pub fn run(self) -> Result<()> {
        let (settings, sizes) = (&self.input.0, (self.classes, self.rotations));
        let print = |sheet: Sheet| to_stdout(|out| out.write_all(sheet.0.as_bytes()));
        let (mut photon_files, mut total) = (Vec::new(), Load::default());
        for path in &self.files {
            let mut sheet = Sheet(format!("{}\n", path.display()));
            if let Some(load) = self.describe(path, &mut sheet)? {
                photon_files.push(path.clone());
                total.n_frames += load.n_frames;
                total.n_lit += load.n_lit;
            }
            print(sheet)?;
        }
        if photon_files.len() < 2 {
            return Ok(());
        }
        let mut sheet = Sheet(format!("total of {} photon files\n", photon_files.len()));
        sheet.row("frames", count(total.n_frames));
        sheet.row("lit pixels", count(total.n_lit));
        let together = || {
            let Some(survey) = survey(&photon_files, settings)? else {
                let n_pixels = PhotonFile::open(&photon_files[0], settings)?.layout.n_pixels();
                for path in &photon_files {
                    PhotonFile::open(path, settings)?.expect_pixels(n_pixels, "the first file")?;
                }
                return Ok(Pixels::Count(n_pixels));
            };
            let counter = survey.counter()?;
            let (geometry, detector, _) = survey.finish(&counter)?;
            Ok(Pixels::Known(detector, geometry.backgrounds))
        };
        sheet.memory(self.plan(settings, sizes)?, sizes, together(), total);
        print(sheet)
    }

    /// Gives the load of a photon file.
    fn describe(&self, path: &Path, sheet: &mut Sheet) -> Result<Option<Load>> {
        let (settings, config) = (&self.input.0, path.join(handover::CONFIG));
        let path = if config.is_file() { &config } else { path };
        match identify(path, settings.dataset.is_some() || settings.detector.is_some())? {
            Content::Photons => {
                let sizes = (self.classes, self.rotations);
                return self.photons(&[path.to_owned()], settings, sizes, sheet).map(Some);
            }
            Content::Detector => self.detector(path, sheet)?,
            Content::Project => self.project(path, sheet)?,
            Content::Result => {
                let result = ResultFile::read(path)?;
                in_file(path, || describe_result(&result, sheet))?;
            }
            Content::Model => {
                sheet.row("format", "Dragonfly model");
                sheet.row("classes", shape_text(model::read(path)?.images.shape()));
            }
            Content::RawMask(mask) => {
                sheet.row("format", "raw mask");
                sheet.pixels(&[mask.len()]);
                sheet.mask(&mask);
            }
            Content::Numpy => {
                let array = in_file(path, || npy::read(path))?;
                sheet.row("format", "NumPy array");
                sheet.pixels(&array.shape);
                sheet.row("not 0", count_set(&array.values));
            }
            Content::Blacklist => {
                let excluded = selection::read_blacklist(path, None)?;
                sheet.row("format", "blacklist");
                sheet.row("frames", count(excluded.len()));
                sheet.row("excluded", count_set(&excluded));
            }
            Content::Table(columns) => {
                sheet.row("format", "table of selected frames");
                sheet.row("columns", columns);
            }
            Content::OtherHdf5(format) => in_file(path, || {
                sheet.row("format", format);
                let file = h5::File::open(path)?;
                for name in file.dataset_names() {
                    let shape = shape_text(file.dataset(&name)?.shape());
                    sheet.row("dataset", format_args!("{name}: {shape}"));
                }
                Ok(())
            })?,
        }
        Ok(None)
    }

    /// A plan with the options that a run would have.
    fn plan(&self, settings: &InputSettings, (classes, rotations): Sizes) -> Result<Plan> {
        let mut plan = Plan::new(classes.unwrap_or(16), rotations.unwrap_or(180))?;
        plan.set("voxel_size", settings.bin.unwrap_or(1) as f64)?;
        self.options.apply(&mut plan)?;
        Ok(plan)
    }

    fn detector(&self, path: &Path, sheet: &mut Sheet) -> Result<()> {
        let (file, settings) = (DetectorFile::open(path)?, &self.input.0);
        let voxel_size = self.plan(settings, (None, None))?.get_real("voxel_size")?;
        in_file(path, || {
            let mut geometry = file.place(None, settings)?;
            // Only the correction needs the distance, and it is not shown.
            if geometry.correction.is_none() && geometry.distance.is_none() {
                geometry.correction = Some(memory::filled(geometry.n_pixels(), 1.0)?);
            }
            geometry.adjust(settings)?;
            warn(std::mem::take(&mut geometry.warnings));
            sheet.row("format", geometry.format);
            sheet.pixels(&geometry.shape);
            sheet.geometry(&geometry, &geometry.detector()?, voxel_size);
            if let Some(radius) = geometry.ewald_radius {
                sheet.row("ewald_rad", format_args!("{radius:.2}"));
            }
            Ok(())
        })
    }

    fn project(&self, path: &Path, sheet: &mut Sheet) -> Result<()> {
        let project = Project::read_any(path)?;
        warn(project.warnings.clone());
        let mut settings = self.input.0.clone();
        in_file(path, || project.complete(&mut settings))?;
        sheet.row("format", "Dragonfly project");
        if let Some(kind) = &project.other_kind {
            sheet.row(
                "recon_type",
                format_args!("{kind}, which is for Dragonfly; emc2d runs only 2d"),
            );
        }
        sheet.row("photon files", project.photons.len());
        for (name, value) in &project.options {
            sheet.row(name, value);
        }
        let sizes = (self.classes.or(project.n_classes), self.rotations.or(project.n_rotations));
        self.photons(&project.photons, &settings, sizes, sheet).map(drop)
    }

    fn photons(
        &self,
        paths: &[PathBuf],
        settings: &InputSettings,
        sizes: Sizes,
        sheet: &mut Sheet,
    ) -> Result<Load> {
        let Some(first) = paths.first() else { return Ok(Load::default()) };
        let survey = survey(paths, settings)?;
        let open = |path| match &survey {
            Some(survey) => survey.open(path),
            None => PhotonFile::open(path, settings),
        };
        let layout = open(first)?.layout;
        let mut counter = match &survey {
            Some(survey) => survey.counter()?,
            None => Counter::of_every_pixel(layout.n_pixels(), settings.photon_value)?,
        };
        let (mut totals, mut n_entries, mut brightest, mut n_stored) = (Vec::new(), 0, 0, 0);
        let mut picker = Picker::new(settings)?;
        for path in paths {
            let mut file = open(path)?;
            file.expect_pixels(layout.n_pixels(), &first.display().to_string())?;
            let picks = picker.pick(&mut file)?;
            if survey.is_none() {
                let place = path.display();
                warn(file.take_warnings().iter().map(|warning| format!("{place}: {warning}")));
            }
            n_stored += file.layout.n_frames;
            file.stream(picks.as_deref(), &mut counter, |lit| {
                memory::push(&mut totals, lit.iter().map(|lit| u64::from(lit.count)).sum())?;
                n_entries += lit.len();
                brightest = lit.iter().fold(brightest, |most, lit| lit.count.max(most));
                Ok(())
            })?;
        }
        picker.finish()?;
        let n_frames = totals.len();
        sheet.row("photon format", layout.format);
        let of_all = settings.filter.as_ref().map(|_| format!(" of {}", count(n_stored)));
        sheet.row("frames", format_args!("{}{}", count(n_frames), of_all.unwrap_or_default()));
        sheet.pixels(&layout.frame.lengths);
        sheet.photons("photons", totals);
        let mean_lit = n_entries as f64 / n_frames.max(1) as f64;
        sheet.row("lit pixels a frame", format_args!("{mean_lit:.1}"));
        sheet.row("brightest pixel", HumanCount(brightest.into()));

        let plan = self.plan(settings, sizes)?;
        let pixels = match survey {
            Some(survey) => {
                let (geometry, detector, warnings) = survey.finish(&counter)?;
                warn(warnings);
                sheet.geometry(&geometry, &detector, plan.get_real("voxel_size")?);
                Pixels::Known(detector, geometry.backgrounds)
            }
            None => {
                warn(counter.warnings());
                Pixels::Count(layout.n_pixels())
            }
        };
        let load = Load { n_frames, n_lit: n_entries };
        sheet.memory(plan, sizes, Ok(pixels), load);
        Ok(load)
    }
}

/// Nothing, if neither the first file nor the settings say where the pixels are.
fn survey<'a>(paths: &'a [PathBuf], settings: &InputSettings) -> Result<Option<Survey<'a>>> {
    let has_positions = input::has_positions(&paths[0], settings)?;
    has_positions.then(|| Survey::new(paths, settings, None)).transpose()
}

enum Pixels {
    /// With the backgrounds.
    Known(Detector, Vec<f64>),
    Count(usize),
}

impl Sheet {
    fn memory(&mut self, mut plan: Plan, sizes: Sizes, pixels: Result<Pixels>, load: Load) {
        let estimate = || -> Result<String> {
            let (detector, backgrounds, caveat) = match pixels? {
                Pixels::Known(detector, backgrounds) => (detector, backgrounds, ""),
                Pixels::Count(n_pixels) => {
                    (square_detector(n_pixels)?, Vec::new(), ", if the detector is a square")
                }
            };
            let shape = (backgrounds.len() / detector.n_pixels(), detector.n_pixels());
            plan.set_detector(detector)?;
            plan.set_backgrounds(ArrayView2::from_shape(shape, &backgrounds).map_err(failed)?)?;
            let bytes = DecimalBytes(plan.memory_estimate(load.n_frames, load.n_lit)? as u64);
            let (n_classes, n_rotations) =
                (plan.get_int("n_classes")?, plan.get_int("n_rotations")?);
            Ok(format!("about {bytes} for {n_classes} classes and {n_rotations} rotations{caveat}"))
        };
        self.row("memory of a run", estimate().unwrap_or_else(|cause| format!("unknown: {cause}")));
        if sizes.0.zip(sizes.1).is_none() {
            self.row("", ASSUMED);
        }
    }
}

/// Stands in for a detector of which only the number of pixels is known.
fn square_detector(n_pixels: usize) -> Result<Detector> {
    let side = n_pixels.isqrt();
    let centred = |index: fn(usize, usize) -> usize| {
        memory::collect((0..n_pixels).map(|i| index(i, side) as f64 - side as f64 / 2.0))
    };
    Detector::new(&centred(|i, side| i / side)?, &centred(|i, side| i % side)?, None, None)
}

fn describe_result(result: &ResultFile, sheet: &mut Sheet) -> Result<()> {
    let snapshot = &result.snapshot;
    let version = snapshot.text("version")?;
    let format = format!("emc2d result, format version {FORMAT_VERSION}, by emc2d {version}");
    sheet.row("format", format);
    let (counts, census) = (result.class_counts()?, result.census()?);
    let (n_frames, n_active) = (count(result.n_frames), count(census.taking_part));
    sheet.row("frames", format_args!("{n_frames}, of which {n_active} take part"));
    if let Some(text) = unlabelled(&census) {
        sheet.row("in no class", text);
    }
    let mask = snapshot.ints("detector/mask")?;
    sheet.pixels(&[mask.len()]);
    sheet.mask(&memory::collect(mask.iter().map(|&mask| mask as u8))?);
    let photons = result.numbers("frames/photons", result.n_frames)?;
    let totals = photons.iter().map(|&photons| photons.clamp(0.0, 1e12) as u64);
    sheet.photons("orienting photons", memory::collect(totals)?);
    sheet.row("classes", shape_text(result.images("classes")?.shape()));
    sheet.row("rotations", result.int("n_rotations")?);
    sheet.row("backgrounds", result.n_backgrounds()?);
    for line in snapshot.text("choices").iter().flat_map(|text| text.lines()) {
        sheet.row("chose", line);
    }
    let state = if result.int("converged")? == 1 { "converged" } else { "not converged" };
    sheet.row("iterations", format_args!("{}, {state}", result.int("iteration")?));
    if let Some(last) = result.history("log_likelihood")?.last() {
        sheet.row("log-likelihood", format_args!("{last:.7e}"));
    }
    result.origin.iter().flat_map(|origin| &origin.files).for_each(|file| sheet.row("input", file));
    sheet.optics(result.optics());
    let resolution = result.numbers("class/resolution", result.n_classes)?;
    let lengths =
        |name| result.has(name).then(|| result.numbers(name, result.n_classes)).transpose();
    let (periods, sizes) = (lengths("class/resolution_nm")?, lengths("class/size_nm")?);
    for (class, (&n_frames, radius)) in counts.iter().zip(resolution).enumerate() {
        let mut text = format!("{} frames, resolved to a radius of {radius:.1}", count(n_frames));
        let known =
            |lengths: &Option<Vec<f64>>| Some(lengths.as_ref()?[class]).filter(|nm| *nm > 0.0);
        text.extend(known(&periods).map(|period| format!(" ({period:.1} nm)")));
        text.extend(known(&sizes).map(|size| format!(", {size:.1} nm across")));
        sheet.row(&format!("class {class}"), text);
    }
    Ok(())
}
