//! An HDF5 file as seen from its frames: the entry and the detector group that they belong to.

use std::cell::RefCell;

use super::h5::File;
use super::{shape_text, units};
use crate::data::memory;
use crate::error::{Result, ensure, error};

pub const CXI_FRAMES: [&str; 2] = ["/entry_1/data_1/data", "/entry_1/instrument_1/detector_1/data"];

/// How a dense dataset holds its frames.
pub struct StackShape {
    pub shape: Vec<usize>,
    pub frame_axes: Vec<usize>,
    /// Of all the datasets, if there are several.
    pub n_frames: usize,
}

pub struct Home {
    pub file: File,
    /// The path of the frames' dataset, or of the first of several. It may be absent.
    pub frames: String,
    /// The path of the CXI or NeXus entry, or else empty.
    pub entry: String,
    pub detector: Option<String>,
    pub stack: Option<StackShape>,
    /// The frames that the filter picks.
    pub picks: Option<Vec<bool>>,
    warnings: RefCell<Vec<String>>,
}

/// The group that holds `path`. The root is empty.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(group, _)| group)
}

pub fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A name without its number, as `detector` of `detector_2`.
pub fn stem(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
}

/// The path of a name that may be relative to `group`.
pub fn joined(group: &str, name: &str) -> String {
    let mut path = if name.starts_with('/') { String::new() } else { group.to_owned() };
    for part in name.split('/').filter(|part| !["", "."].contains(part)) {
        path = if part == ".." { parent(&path).to_owned() } else { format!("{path}/{part}") };
    }
    path
}

/// The groups of a class within `group`: NeXus tells them by an attribute, and CXI by their names.
pub fn groups_of(file: &File, group: &str, class: &str) -> Vec<String> {
    /// A group with more members than this holds frames, and to open each would take long.
    const MOST_OPENED: usize = 256;
    let names = file.members(&format!("{group}/"));
    let is_of_class = |path: &String| {
        let is_marked = || file.text_attribute(path, "NX_class") == [format!("NX{class}")];
        stem(last_name(path)) == class || names.len() <= MOST_OPENED && is_marked()
    };
    let paths = names.iter().map(|name| joined(group, name));
    paths.filter(is_of_class).filter(|path| file.is_group(path)).collect()
}

pub fn detectors(file: &File, entry: &str) -> Vec<String> {
    let instruments = groups_of(file, entry, "instrument");
    instruments.iter().flat_map(|group| groups_of(file, group, "detector")).collect()
}

/// The middle one of the finite values.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.retain(|value| value.is_finite());
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Home {
    /// Without a dataset's name, the frames are taken to be where CXI has them.
    pub fn new(file: File, dataset: Option<&str>) -> Self {
        let pattern = dataset.unwrap_or(CXI_FRAMES[0]);
        let frames = joined("", file.expand(pattern).first().map_or(pattern, |name| name));
        let (entry, detector, stack, picks, warnings) = Default::default();
        let mut home = Self { file, frames, entry, detector, stack, picks, warnings };
        let entries = groups_of(&home.file, "", "entry");
        let own = entries.iter().find(|entry| home.lies_in(entry));
        if let Some(entry) = own.or(entries.first()) {
            home.entry = entry.clone();
            home.detector = home.find_detector(entry).or_else(|| home.find_detector(&entries[0]));
        }
        home
    }

    /// Each path of the frames, from the one given to the end of its soft links.
    fn frame_paths(&self) -> impl Iterator<Item = String> + '_ {
        let follow = |path: &String| Some(joined(parent(path), &self.file.link_target(path)?));
        std::iter::successors(Some(self.frames.clone()), follow).take(8)
    }

    fn lies_in(&self, group: &str) -> bool {
        self.frame_paths().any(|path| path.starts_with(&format!("{group}/")))
    }

    fn find_detector(&self, entry: &str) -> Option<String> {
        let file = &self.file;
        let all = detectors(file, entry);
        let holds_frames = |detector: &&String| {
            self.lies_in(detector) || file.is_same(&format!("{detector}/data"), &self.frames)
        };
        let holder = all.iter().find(holds_frames).cloned();
        // A CXI image links to the detector that it came from.
        let linked = || groups_of(file, parent(&self.frames), "detector").into_iter().next();
        holder.or_else(linked).or_else(|| {
            let number = |path: &str| path.rsplit_once('_').map(|(_, number)| number.to_owned());
            let likeliest = all.iter().find(|path| number(path) == number(parent(&self.frames)));
            let detector = likeliest.or(all.first())?;
            if all.len() > 1 {
                self.warn(format!(
                    "it has {} detectors and links the frames to none, so {detector} serves; \
                     name another's own data with --dataset, or give --detector and --mask",
                    all.len()
                ));
            }
            Some(detector.clone())
        })
    }

    pub fn warn(&self, warning: String) {
        self.warnings.borrow_mut().push(warning);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    /// Where programs keep what belongs to the frames, the likeliest place first.
    pub fn groups(&self) -> Vec<String> {
        let beside = self.frame_paths().map(|path| parent(&path).to_owned());
        let wider = [self.entry.clone(), String::new()];
        let mut groups = Vec::new();
        for group in self.detector.clone().into_iter().chain(beside).chain(wider) {
            if !groups.contains(&group) {
                groups.push(group);
            }
        }
        groups
    }

    /// The first of `names` in the first of those groups that has one.
    pub fn nearby(&self, names: &[&str]) -> Option<String> {
        let within = |group: String| names.iter().map(move |name| joined(&group, name));
        let mut paths = self.groups().into_iter().flat_map(within);
        paths.find(|path| self.file.has(path) && !self.file.is_group(path))
    }

    /// Whether a dataset lies in the detector's group, where CXI and NeXus say what it means.
    pub fn is_detectors(&self, path: &str) -> bool {
        self.detector.as_deref() == Some(parent(&joined("", path)))
    }

    /// The path of a member of the detector's group, if it has one.
    pub fn item(&self, name: &str) -> Option<String> {
        Some(joined(self.detector.as_ref()?, name)).filter(|path| self.file.has(path))
    }

    pub fn unit(&self, path: &str) -> Option<String> {
        let given = ["units", "unit"].iter().flat_map(|name| self.file.text_attribute(path, name));
        given.into_iter().find(|unit| !unit.is_empty())
    }

    /// The metres in the unit of a dataset of lengths, which is the metre unless it names one.
    pub fn metres_a_unit(&self, path: &str, pixel_size: Option<f64>) -> Result<f64> {
        match self.unit(path).filter(|unit| units::is_pixels(unit)) {
            None => Ok(self.metres_a_unit_or(path, 1.0)),
            Some(unit) => pixel_size.ok_or_else(|| {
                error!(File, "dataset {path} has the unit {unit:?}, no known length")
            }),
        }
    }

    /// The metres in the unit that a dataset names, or else `usual`.
    pub fn metres_a_unit_or(&self, path: &str, usual: f64) -> f64 {
        let Some(unit) = self.unit(path) else { return usual };
        units::metres_in(&unit).unwrap_or_else(|| {
            self.warn(format!(
                "{path} has the unit {unit:?}, no known length, so it is taken as {usual} m"
            ));
            usual
        })
    }

    /// Names those of these members of the detector's group that it has.
    pub fn warn_of_unused_positions(&self, names: &[&str]) {
        for path in names.iter().filter_map(|name| self.item(name)) {
            self.warn(format!("{path} is not applied; if it moves the pixels, give a --detector"));
        }
    }

    /// A length in the detector's group, in metres. Files hold 0 or NaN for one that is unknown.
    pub fn length(&self, name: &str, pixel_size: Option<f64>) -> Result<Option<f64>> {
        let Some(path) = self.item(name) else { return Ok(None) };
        let metres = self.steady(&path, 1, self.metres_a_unit(&path, pixel_size)?)?[0];
        Ok(Some(metres).filter(|metres| metres.is_normal() && *metres > 0.0))
    }

    /// The detector's stated distance. Its positions often give one too, so a fault stops nothing.
    pub fn distance(&self, pixel_size: Option<f64>) -> Option<f64> {
        let name = if self.item("distance").is_some() { "distance" } else { "detector_distance" };
        let read = self.length(name, pixel_size);
        read.inspect_err(|cause| self.warn(format!("its distance is not used: {cause}"))).ok()?
    }

    /// A column of a table, without the rows of frames that are not picked.
    fn column(&self, table: &[f64], width: usize, column: usize) -> Result<Vec<f64>> {
        let picks = self.picks.as_ref().filter(|picks| picks.len() * width == table.len());
        let mut values = memory::collect(table.chunks(width).map(|row| row[column]))?;
        let mut is_picked = picks.into_iter().flatten().copied();
        values.retain(|_| is_picked.next().unwrap_or(true));
        Ok(values)
    }

    /// The median of a dataset that may have a value for each frame.
    pub fn typical(&self, path: &str) -> Result<Option<f64>> {
        Ok(median(self.column(&self.file.dataset(path)?.read()?, 1, 0)?))
    }

    /// `width` lengths times `scale`, which the file may repeat for each frame. A run has one
    /// geometry, so their medians serve, with a warning if the frames differ.
    pub fn steady(&self, path: &str, width: usize, scale: f64) -> Result<Vec<f64>> {
        /// A motor's encoder jitters by less than this, in metres and as a share of its reading.
        const JITTER: (f64, f64) = (2e-5, 1e-3);
        let dataset = self.file.dataset(path)?;
        ensure!(
            dataset.len() > 0 && dataset.len().is_multiple_of(width),
            File,
            "dataset {path} is {}, but must hold {width} values, or as many for each frame",
            shape_text(dataset.shape())
        );
        let (table, mut medians, mut widest) = (dataset.read()?, Vec::new(), 0.0f64);
        for column in 0..width {
            let values = self.column(&table, width, column)?;
            let middle = median(memory::copy(&values)?).unwrap_or(f64::NAN);
            let departure = values.iter().map(|value| (value - middle).abs()).fold(0.0, f64::max);
            if departure * scale > JITTER.0 + JITTER.1 * middle.abs() * scale {
                widest = widest.max(departure);
            }
            medians.push(middle * scale);
        }
        if widest > 0.0 {
            self.warn(format!(
                "{path} departs from its median by up to {widest:.3e}, but the median serves for \
                 all frames; --filter picks those of one position"
            ));
        }
        Ok(medians)
    }
}
