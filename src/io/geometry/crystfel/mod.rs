//! CrystFEL's geometry files: panels, each a rectangle of the stored frame, and bad regions.

mod keys;
mod values;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use keys::Block;
pub use values::Values;

use super::FileGeometry;
use crate::error::{Result, bail, ensure};
use crate::io::photons::PhotonFile;
use crate::io::{in_file, shape_text, text, units, volume, wavelength};

const LENGTH: &str = "a length or an HDF5 path";

pub fn is_geometry(text: &str) -> bool {
    text::lines(text, keys::COMMENT).any(|(_, line)| line.contains('='))
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Frames,
    Slow,
    Fast,
    Fixed(usize),
}

#[derive(Clone)]
enum Measure {
    Metres(f64),
    /// A dataset of the photon file, and the metres in the unit that follows its name or is usual.
    Dataset {
        pattern: String,
        unit: Option<f64>,
        usual: f64,
    },
}

impl Measure {
    /// `0.1`, `100 mm` or `/path mm`. A number is in metres, and a dataset in `usual` ones.
    fn parse(value: &str, usual: f64) -> Option<Self> {
        if !value.starts_with('/') {
            return units::length(value).map(Self::Metres);
        }
        let split = value.rsplit_once(char::is_whitespace);
        let with_unit = split.and_then(|(name, unit)| Some((name, units::metres_in(unit)?)));
        let (name, unit) = with_unit.unzip();
        Some(Self::Dataset { pattern: name.unwrap_or(value).trim().to_owned(), unit, usual })
    }

    /// Nothing, if it is in a photon file and there is none.
    fn read(&self, key: &str, photons: Option<&PhotonFile>) -> Result<Option<f64>> {
        match (self, photons.and_then(|photons| Some((&photons.path, photons.hdf5.as_ref()?)))) {
            (Self::Metres(metres), _) => Ok(Some(*metres)),
            (Self::Dataset { pattern, unit, usual }, Some((path, home))) => {
                let names = home.file.expand(pattern);
                let name = names.first().unwrap_or(pattern);
                let unit = unit.unwrap_or_else(|| home.metres_a_unit_or(name, *usual));
                let read = || Ok(Some(home.steady(name, 1, unit)?[0]));
                in_file(path, read).map_err(|cause| cause.at(key))
            }
            _ => Ok(None),
        }
    }
}

struct Panel {
    name: String,
    /// The axes of the dataset.
    dims: Vec<Axis>,
    fast: RangeInclusive<usize>,
    slow: RangeInclusive<usize>,
    corner: [f64; 2],
    fast_step: [f64; 3],
    slow_step: [f64; 3],
    pixels_a_metre: f64,
    camera_length: Option<Measure>,
    offset: f64,
    /// The pixels along each edge that are bad.
    edge: usize,
    is_bad: bool,
}

enum BadRegion {
    Placed { x: RangeInclusive<f64>, y: RangeInclusive<f64> },
    Stored { panel: Option<String>, fast: RangeInclusive<usize>, slow: RangeInclusive<usize> },
}

pub struct Panels {
    panels: Vec<Panel>,
    bad: Vec<BadRegion>,
    shift: [Option<Measure>; 2],
    /// The value of `wavelength` or `photon_energy`, and the unit that it has unless it names one.
    beam: Option<(String, &'static str)>,
    pub dataset: Option<String>,
    pub values: Values,
}

/// `folder` is where the geometry lies.
pub fn parse(text: &str, folder: &Path) -> Result<Panels> {
    let (panels, bad) = keys::blocks(text)?;
    let datasets: BTreeSet<_> = panels.iter().filter_map(|p| Some(p.keys.get("data")?.1)).collect();
    ensure!(
        datasets.len() <= 1,
        File,
        "its panels are in different datasets, {datasets:?}; join them in one"
    );
    let values = Values::new(&panels, folder)?;
    let shift = |key| panels[0].optional(key, LENGTH, |value| Measure::parse(value, 1.0));
    let shift = [shift("detector_shift_x")?, shift("detector_shift_y")?];
    let stated = |(key, unit)| Some((panels[0].keys.get(key)?.1.to_owned(), unit));
    let beam = [("wavelength", "m"), ("photon_energy", "eV")].into_iter().find_map(stated);
    let dataset = datasets.first().map(|&name| name.to_owned());
    let panels = panels.iter().map(Panel::new).collect::<Result<Vec<_>>>()?;
    let bad = bad.iter().map(|block| BadRegion::new(block, &panels)).collect::<Result<_>>()?;
    Ok(Panels { panels, bad, shift, beam, dataset, values })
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

impl Panel {
    fn new(block: &Block) -> Result<Self> {
        let number = |key| block.required(key, "a number", text::finite);
        let step = |key| block.required(key, "a direction like +0.003x -0.999y", direction);
        let camera_length = block.optional("clen", LENGTH, |value| Measure::parse(value, 1e-3))?;
        let is_set =
            |value| text::switch(value).or(text::finite(value).map(|number| number != 0.0));
        let is_bad = block.optional("no_index", "true or false", is_set)?;
        Ok(Self {
            name: block.name.to_owned(),
            dims: Self::dims(block)?,
            fast: block.indices("fs")?,
            slow: block.indices("ss")?,
            corner: [number("corner_x")?, number("corner_y")?],
            fast_step: step("fs")?,
            slow_step: step("ss")?,
            pixels_a_metre: block.required("res", "a positive number", text::positive)?,
            camera_length,
            offset: block.optional("coffset", "a length", units::length)?.unwrap_or(0.0),
            edge: block.optional("mask_edge_pixels", "a whole number", text::whole)?.unwrap_or(0),
            is_bad: is_bad.unwrap_or(false),
        })
    }

    fn dims(block: &Block) -> Result<Vec<Axis>> {
        let axis = |value: &str| match value.to_lowercase().as_str() {
            "%" => Some(Axis::Frames),
            "ss" => Some(Axis::Slow),
            "fs" => Some(Axis::Fast),
            index => text::whole(index).map(Axis::Fixed),
        };
        let mut axes = Vec::new();
        for dim in 0..8 {
            axes.extend(block.optional(&format!("dim{dim}"), "%, ss, fs or an index", axis)?);
        }
        let count = |axis| axes.iter().filter(|&&other| other == axis).count();
        match (count(Axis::Slow), count(Axis::Fast)) {
            (0, 0) => axes.extend([Axis::Slow, Axis::Fast]),
            (1, 1) => {}
            _ => bail!(File, "{}: its dims must name ss and fs once each", block.name),
        }
        Ok(axes)
    }

    /// A pixel's index on each axis of a frame.
    fn index(&self, slow: usize, fast: usize) -> impl Iterator<Item = usize> {
        self.dims.iter().filter_map(move |axis| match axis {
            Axis::Frames => None,
            Axis::Slow => Some(slow),
            Axis::Fast => Some(fast),
            Axis::Fixed(index) => Some(*index),
        })
    }

    fn frame_axes(&self) -> Vec<usize> {
        (0..self.dims.len()).filter(|&dim| self.dims[dim] == Axis::Frames).collect()
    }

    fn inner(&self, indices: &RangeInclusive<usize>) -> std::ops::Range<usize> {
        indices.start() + self.edge..(indices.end() + 1).saturating_sub(self.edge)
    }

    fn camera_length(&self, photons: Option<&PhotonFile>) -> Result<Option<f64>> {
        self.camera_length.as_ref().map_or(Ok(None), |length| length.read("clen", photons))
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

    fn covers(&self, panel: &Panel, [row, column]: [usize; 2], [at_x, at_y]: [f64; 2]) -> bool {
        match self {
            Self::Placed { x, y } => x.contains(&at_x) && y.contains(&at_y),
            Self::Stored { panel: name, fast, slow } => {
                fast.contains(&column)
                    && slow.contains(&row)
                    && name.as_ref().is_none_or(|name| *name == panel.name)
            }
        }
    }
}

impl Panels {
    /// The least shape that holds every panel.
    fn least_shape(&self) -> Result<Vec<usize>> {
        let mut shape = vec![0; self.panels[0].index(0, 0).count()];
        for panel in &self.panels {
            let (name, rank) = (&panel.name, panel.index(0, 0).count());
            ensure!(rank == shape.len(), File, "{name}: its dims differ from the first panel's");
            let last = panel.index(*panel.slow.end(), *panel.fast.end());
            shape.iter_mut().zip(last).for_each(|(length, last)| *length = (last + 1).max(*length));
        }
        Ok(shape)
    }

    /// The axes of a dataset of this shape that count frames, where the dims tell.
    pub fn frame_axes(&self, stored: &[usize]) -> Result<Option<Vec<usize>>> {
        let (needed, axes) = (self.least_shape()?, self.panels[0].frame_axes());
        if stored.len() == self.panels[0].dims.len() && !axes.is_empty() {
            return Ok(Some(axes));
        }
        let is_flat_stack = stored.last() == Some(&volume(&needed)) && stored != needed;
        Ok((stored.len() == needed.len() && !is_flat_stack).then(Vec::new))
    }

    /// The least shape, or the frames' own where that is larger.
    fn frame_shape(&self, photons: Option<&PhotonFile>) -> Result<Vec<usize>> {
        let shape = self.least_shape()?;
        let Some(photons) = photons.filter(|p| p.layout.frame.lengths.len() == shape.len()) else {
            return Ok(shape);
        };
        let stored = &photons.layout.frame.lengths;
        let (needed, found, path) =
            (shape_text(&shape), shape_text(stored), photons.path.display());
        let fits = shape.iter().zip(stored).all(|(needed, found)| needed <= found);
        ensure!(fits, File, "its panels need frames of {needed} pixels, but {path} has {found}");
        Ok(stored.clone())
    }

    /// The first panel's clen, and the detector's shift in x and y, all in metres.
    pub fn pose(
        &self,
        photons: Option<&PhotonFile>,
        has_distance: bool,
    ) -> Result<[Option<f64>; 3]> {
        let shift = |axis: usize| match &self.shift[axis] {
            Some(shift) => shift.read("detector_shift", photons),
            None => Ok(Some(0.0)),
        };
        Ok([self.panels[0].camera_length(photons.filter(|_| !has_distance))?, shift(0)?, shift(1)?])
    }

    /// In metres. It places no pixel, so one that cannot be read stops nothing.
    fn wavelength(&self, photons: Option<&PhotonFile>, warnings: &mut Vec<String>) -> Option<f64> {
        let (value, usual) = self.beam.as_ref()?;
        if value.starts_with('/') {
            let home = photons?.hdf5.as_ref()?;
            let (pattern, unit) = value.split_once(char::is_whitespace).unwrap_or((value, usual));
            return wavelength::of_dataset(home, home.file.expand(pattern).first()?, &[unit]);
        }
        let found = wavelength::parse(value, usual);
        warnings.extend(found.is_none().then(|| {
            format!("{} is no wavelength or photon energy; give --wavelength", text::quoted(value))
        }));
        found
    }

    /// Places each pixel. Where the caller has a distance, that takes the place of clen.
    pub fn place(&self, photons: Option<&PhotonFile>, has_distance: bool) -> Result<FileGeometry> {
        let shape = self.frame_shape(photons)?;
        let mut geometry = FileGeometry::unplaced("CrystFEL geometry", &shape)?;
        let unit = self.panels[0].pixels_a_metre;
        let lengths =
            self.panels.iter().map(|panel| panel.camera_length(photons.filter(|_| !has_distance)));
        let lengths = lengths.collect::<Result<Vec<_>>>()?;
        let [_, shift @ ..] = self.pose(photons, true)?;
        let [shift_x, shift_y] = shift.map(|metres| metres.unwrap_or(0.0) * unit);
        for (panel, length) in self.panels.iter().zip(&lengths).filter(|(panel, _)| !panel.is_bad) {
            let scale = unit / panel.pixels_a_metre;
            let behind_first = length.zip(lengths[0]).map_or(0.0, |(own, first)| own - first);
            let corner = [panel.corner[0], panel.corner[1], 0.0];
            let (along, across) = (panel.fast_step, panel.slow_step);
            let area = (along[0] * across[1] - along[1] * across[0]).abs() * scale * scale;
            let name = &panel.name;
            ensure!(area > 0.0, File, "{name}: its fs and ss are parallel, seen along the beam");
            for slow in panel.inner(&panel.slow) {
                for fast in panel.inner(&panel.fast) {
                    let u = (fast - panel.fast.start()) as f64 + 0.5;
                    let v = (slow - panel.slow.start()) as f64 + 0.5;
                    let [x, y, z] = [0, 1, 2].map(|k| corner[k] + u * along[k] + v * across[k]);
                    if self.bad.iter().any(|region| region.covers(panel, [slow, fast], [x, y])) {
                        continue;
                    }
                    let indices = panel.index(slow, fast).zip(&shape);
                    let i = indices.fold(0, |i, (at, length)| i * length + at);
                    let is_free = geometry.x[i].is_nan();
                    ensure!(is_free, File, "{name}: it overlaps an earlier panel in the frame");
                    (geometry.x[i], geometry.y[i]) = (x * scale + shift_x, y * scale + shift_y);
                    geometry.area[i] = area;
                    geometry.depth[i] = z * scale + (panel.offset + behind_first) * unit;
                }
            }
        }
        geometry.distance = lengths[0].map(|metres| metres * unit);
        geometry.pixel_size = Some(1.0 / unit);
        geometry.warnings = self.values.warnings.clone();
        geometry.wavelength = self.wavelength(photons, &mut geometry.warnings);
        if shift.contains(&None) {
            let warning = "detector_shift is in no HDF5 photon file, and is not applied";
            geometry.warnings.push(warning.into());
        }
        Ok(geometry)
    }
}
