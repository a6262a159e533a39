//! CrystFEL's geometry files: panels, each a rectangle of the stored frame, and bad regions.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::Geometry;
use crate::data::detector::MAX_PIXELS;
use crate::error::{Error, Result, ensure, error};
use crate::io::photons::PhotonFile;
use crate::io::settings::Length;
use crate::io::{in_file, shape_text, text};

const COMMENT: &[char] = &[';', '#'];

pub fn is_geometry(text: &str) -> bool {
    text::lines(text, COMMENT).any(|(_, line)| line.contains('='))
}

/// The keys of a panel or bad region, each with its line and value.
#[derive(Clone, Default)]
struct Block<'a> {
    name: &'a str,
    keys: HashMap<String, (usize, &'a str)>,
}

impl<'a> Block<'a> {
    fn optional<T>(
        &self,
        key: &str,
        what: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parsed = self.keys.get(key).map(|&(line, value)| {
            let refuse =
                || error!(File, "line {line}: {key} must be {what}, not {}", text::quoted(value));
            parse(value).ok_or_else(refuse)
        });
        parsed.transpose()
    }

    fn required<T>(
        &self,
        key: &str,
        what: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<T> {
        self.optional(key, what, parse)?
            .ok_or_else(|| error!(File, "{}/{key} is missing", self.name))
    }

    fn indices(&self, axis: &str) -> Result<RangeInclusive<usize>> {
        let index = |value| text::whole(value).filter(|&index| index < MAX_PIXELS);
        let end = |end| self.required(&format!("{end}_{axis}"), "a pixel's index", index);
        let (min, max) = (end("min")?, end("max")?);
        ensure!(min <= max, File, "{}: min_{axis} is {min}, above max_{axis}, {max}", self.name);
        Ok(min..=max)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Slow,
    Fast,
    Fixed(usize),
}

enum CameraLength {
    Metres(f64),
    /// A dataset of the photon file, in millimetres.
    Dataset(String),
}

struct Panel {
    name: String,
    axes: Vec<Axis>,
    fast: RangeInclusive<usize>,
    slow: RangeInclusive<usize>,
    corner: [f64; 2],
    fast_step: [f64; 3],
    slow_step: [f64; 3],
    pixels_a_metre: f64,
    camera_length: Option<CameraLength>,
    offset: f64,
    is_bad: bool,
}

enum BadRegion {
    Placed { x: RangeInclusive<f64>, y: RangeInclusive<f64> },
    Stored { panel: Option<String>, fast: RangeInclusive<usize>, slow: RangeInclusive<usize> },
}

pub struct Panels {
    panels: Vec<Panel>,
    bad: Vec<BadRegion>,
    pub dataset: Option<String>,
    warnings: Vec<String>,
}

pub fn parse(text: &str) -> Result<Panels> {
    let (mut defaults, mut blocks, mut index) = (Block::default(), Vec::new(), HashMap::new());
    let is_bad = |name: &str| name.to_lowercase().starts_with("bad");
    for (number, line) in text::lines(text, COMMENT) {
        let (path, value) = line.split_once('=').ok_or_else(|| {
            error!(File, "line {number}: expected `key = value`, not {}", text::quoted(line))
        })?;
        let lower = path.to_lowercase();
        if lower.starts_with("group") || lower.starts_with("rigid_group") {
            continue;
        }
        let (block, key) = match path.split_once('/') {
            None => (&mut defaults, path),
            Some((name, key)) => {
                let name = name.trim();
                let position = *index.entry(name).or_insert_with(|| {
                    let keys = if is_bad(name) { HashMap::new() } else { defaults.keys.clone() };
                    blocks.push(Block { name, keys });
                    blocks.len() - 1
                });
                (&mut blocks[position], key)
            }
        };
        block.keys.insert(key.trim().to_lowercase(), (number, value.trim()));
    }
    let (bad, mut panels): (Vec<_>, Vec<_>) =
        blocks.into_iter().partition(|block| is_bad(block.name));
    ensure!(!panels.is_empty(), File, "it describes no panel");
    // A value at the end of the file is meant for the panels that have none.
    for panel in &mut panels {
        for (key, value) in &defaults.keys {
            panel.keys.entry(key.clone()).or_insert(*value);
        }
    }
    let datasets: BTreeSet<_> = panels.iter().filter_map(|p| Some(p.keys.get("data")?.1)).collect();
    ensure!(
        datasets.len() <= 1,
        File,
        "its panels are in different datasets, {datasets:?}; join them in one"
    );
    let keys = panels.iter().flat_map(|panel| panel.keys.keys());
    let unapplied: BTreeSet<_> =
        keys.filter(|key| key.starts_with("mask") || key.starts_with("flag_")).collect();
    let warning = format!("keys {unapplied:?} are not applied; give bad pixels with --mask");
    let warnings = Vec::from_iter((!unapplied.is_empty()).then_some(warning));
    let dataset = datasets.first().map(|&name| name.to_owned());
    let panels = panels.iter().map(Panel::new).collect::<Result<Vec<_>>>()?;
    let bad = bad.iter().map(|block| BadRegion::new(block, &panels)).collect::<Result<_>>()?;
    Ok(Panels { panels, bad, dataset, warnings })
}

/// A vector written like `+0.003x -0.999y`.
fn direction(value: &str) -> Option<[f64; 3]> {
    let mut vector = [0.0; 3];
    for term in value.to_lowercase().split_inclusive(['x', 'y', 'z']) {
        let axis = "xyz".find(term.chars().last()?)?;
        let term = term[..term.len() - 1].trim();
        let (sign, factor) = match term.strip_prefix('-') {
            Some(factor) => (-1.0, factor.trim()),
            None => (1.0, term.strip_prefix('+').unwrap_or(term).trim()),
        };
        vector[axis] += sign * if factor.is_empty() { 1.0 } else { text::finite(factor)? };
    }
    (vector != [0.0; 3]).then_some(vector)
}

fn metres(value: &str) -> Option<f64> {
    match Length::parse(value)? {
        Length::Metres(metres) => Some(metres),
        Length::Pixels(_) => None,
    }
}

impl Panel {
    fn new(block: &Block) -> Result<Self> {
        let number = |key| block.required(key, "a number", text::finite);
        let step = |key| block.required(key, "a direction like +0.003x -0.999y", direction);
        let camera_length = block.optional("clen", "a length or an HDF5 path", |value| {
            let dataset = value.starts_with('/').then(|| CameraLength::Dataset(value.to_owned()));
            dataset.or_else(|| metres(value).map(CameraLength::Metres))
        })?;
        let is_bad = block.optional("no_index", "true or false", text::switch)?;
        let positive = |value| text::finite(value).filter(|&res| res > 0.0);
        Ok(Self {
            name: block.name.to_owned(),
            axes: Self::axes(block)?,
            fast: block.indices("fs")?,
            slow: block.indices("ss")?,
            corner: [number("corner_x")?, number("corner_y")?],
            fast_step: step("fs")?,
            slow_step: step("ss")?,
            pixels_a_metre: block.required("res", "a positive number", positive)?,
            camera_length,
            offset: block.optional("coffset", "a length", metres)?.unwrap_or(0.0),
            is_bad: is_bad.unwrap_or(false),
        })
    }

    /// The axes of a frame, which leave out the one that counts frames.
    fn axes(block: &Block) -> Result<Vec<Axis>> {
        let mut axes = Vec::new();
        for dim in 0..8 {
            let axis =
                block.optional(
                    &format!("dim{dim}"),
                    "%, ss, fs or an index",
                    |value| match value.to_lowercase().as_str() {
                        "%" => Some(None),
                        "ss" => Some(Some(Axis::Slow)),
                        "fs" => Some(Some(Axis::Fast)),
                        index => text::whole(index).map(|index| Some(Axis::Fixed(index))),
                    },
                )?;
            ensure!(
                axis != Some(None) || dim == 0,
                File,
                "{}: only dim0 may count the frames",
                block.name
            );
            axes.extend(axis.flatten());
        }
        let count = |axis| axes.iter().filter(|&&other| other == axis).count();
        match (count(Axis::Slow), count(Axis::Fast)) {
            (0, 0) => axes.extend([Axis::Slow, Axis::Fast]),
            (1, 1) => {}
            _ => {
                return Err(error!(File, "{}: its dims must name ss and fs once each", block.name));
            }
        }
        Ok(axes)
    }

    fn index(&self, slow: usize, fast: usize) -> impl Iterator<Item = usize> {
        self.axes.iter().map(move |axis| match axis {
            Axis::Slow => slow,
            Axis::Fast => fast,
            Axis::Fixed(index) => *index,
        })
    }

    fn camera_length(&self, photons: Option<&PhotonFile>) -> Result<Option<f64>> {
        match (&self.camera_length, photons.and_then(|p| Some((&p.path, p.hdf5.as_ref()?)))) {
            (Some(CameraLength::Metres(metres)), _) => Ok(Some(*metres)),
            (Some(CameraLength::Dataset(name)), Some((path, file))) => {
                let millimetres = in_file(path, || file.dataset(name)?.first::<f64>());
                Ok(Some(millimetres.map_err(|cause| cause.at("clen"))? / 1e3))
            }
            _ => Ok(None),
        }
    }
}

impl BadRegion {
    fn new(block: &Block, panels: &[Panel]) -> Result<Self> {
        if !block.keys.keys().any(|key| key.ends_with("_fs") || key.ends_with("_ss")) {
            let end = |key| block.required(key, "a number", text::finite);
            return Ok(Self::Placed {
                x: end("min_x")?..=end("max_x")?,
                y: end("min_y")?..=end("max_y")?,
            });
        }
        let known = |name| panels.iter().find(|panel| panel.name == name).map(|p| p.name.clone());
        let panel = block.optional("panel", "a panel's name", known)?;
        Ok(Self::Stored { panel, fast: block.indices("fs")?, slow: block.indices("ss")? })
    }

    fn covers(
        &self,
        panel: &Panel,
        [at_slow, at_fast]: [usize; 2],
        [at_x, at_y]: [f64; 2],
    ) -> bool {
        match self {
            Self::Placed { x, y } => x.contains(&at_x) && y.contains(&at_y),
            Self::Stored { panel: name, fast, slow } => {
                fast.contains(&at_fast)
                    && slow.contains(&at_slow)
                    && name.as_ref().is_none_or(|name| *name == panel.name)
            }
        }
    }
}

impl Panels {
    /// The least shape that holds every panel, or the frames' own where that is larger.
    fn frame_shape(&self, photons: Option<&PhotonFile>) -> Result<Vec<usize>> {
        let mut shape = vec![0; self.panels[0].axes.len()];
        for panel in &self.panels {
            ensure!(
                panel.axes.len() == shape.len(),
                File,
                "{}: its dims differ from the first panel's",
                panel.name
            );
            let last = panel.index(*panel.slow.end(), *panel.fast.end());
            shape.iter_mut().zip(last).for_each(|(length, last)| *length = (last + 1).max(*length));
        }
        let Some(photons) = photons.filter(|p| p.layout.frame_shape.len() == shape.len()) else {
            return Ok(shape);
        };
        let stored = &photons.layout.frame_shape;
        let too_small = || -> Error {
            let (needed, found, path) =
                (shape_text(&shape), shape_text(stored), photons.path.display());
            error!(File, "its panels need frames of {needed} pixels, but {path} has {found}")
        };
        let fits = shape.iter().zip(stored).all(|(needed, found)| needed <= found);
        fits.then(|| stored.clone()).ok_or_else(too_small)
    }

    /// Places each pixel. Where the caller has a distance, that takes the place of clen.
    pub fn place(self, photons: Option<&PhotonFile>, has_distance: bool) -> Result<Geometry> {
        let shape = self.frame_shape(photons)?;
        let mut geometry = Geometry::unplaced("CrystFEL geometry", &shape)?;
        let unit = self.panels[0].pixels_a_metre;
        let lengths =
            self.panels.iter().map(|panel| panel.camera_length(photons.filter(|_| !has_distance)));
        let lengths = lengths.collect::<Result<Vec<_>>>()?;
        for (panel, length) in self.panels.iter().zip(&lengths).filter(|(panel, _)| !panel.is_bad) {
            let scale = unit / panel.pixels_a_metre;
            let behind_first = length.zip(lengths[0]).map_or(0.0, |(own, first)| own - first);
            let corner = [panel.corner[0], panel.corner[1], 0.0];
            let (along, across) = (panel.fast_step, panel.slow_step);
            let area = (along[0] * across[1] - along[1] * across[0]).abs() * scale * scale;
            for slow in panel.slow.clone() {
                for fast in panel.fast.clone() {
                    let u = (fast - panel.fast.start()) as f64 + 0.5;
                    let v = (slow - panel.slow.start()) as f64 + 0.5;
                    let [x, y, z] = [0, 1, 2].map(|k| corner[k] + u * along[k] + v * across[k]);
                    if self.bad.iter().any(|region| region.covers(panel, [slow, fast], [x, y])) {
                        continue;
                    }
                    let i = panel
                        .index(slow, fast)
                        .zip(&shape)
                        .fold(0, |i, (at, length)| i * length + at);
                    ensure!(
                        geometry.x[i].is_nan(),
                        File,
                        "{}: it overlaps an earlier panel in the frame",
                        panel.name
                    );
                    (geometry.x[i], geometry.y[i], geometry.area[i]) = (x * scale, y * scale, area);
                    geometry.depth[i] = z * scale + (panel.offset + behind_first) * unit;
                }
            }
        }
        geometry.distance = lengths[0].map(|metres| metres * unit);
        geometry.pixel_size = Some(1.0 / unit);
        geometry.warnings = self.warnings;
        Ok(geometry)
    }
}
