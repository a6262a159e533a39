//! The result file, which is also the checkpoint. docs/result-file.md specifies it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{ArrayD, ArrayView3, Ix3};

use super::h5::{self, Dataset, Kind};
use super::{failed, in_file, shape_text};
use crate::data::memory;
use crate::data::optics::Optics;
use crate::data::snapshot::{Item, Snapshot};
use crate::error::{Result, ensure, error};

pub const FORMAT_VERSION: i64 = 1;

pub const OCCUPANCY: &str = "frames/occupancy";
const LABEL: &str = "frames/label";
const FILES: &str = "input/files";
const SETTINGS: &str = "input/settings/";

/// The files that a plan's frames came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameOrigin {
    /// Absolute paths.
    pub files: Vec<String>,
    /// How many frames each file has, before any filter.
    pub file_frames: Vec<i32>,
    /// How many pixels the files' frames have, before binning.
    pub file_pixels: usize,
    pub settings: BTreeMap<String, String>,
    /// For each frame, its place in `files` and its index in that file.
    pub source_file: Vec<i32>,
    pub source_index: Vec<i32>,
    /// Of the backgrounds and exclusions that the run started with.
    pub start_checksum: String,
    /// Of the frames that this describes.
    pub frames_checksum: String,
}

impl FrameOrigin {
    pub fn n_file_frames(&self) -> usize {
        self.file_frames.iter().map(|&count| count as usize).sum()
    }

    /// Each frame's place among the frames of all files, taken one file after another.
    pub fn places(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        let advance =
            |next: &mut usize, &count: &i32| Some(std::mem::replace(next, *next + count as usize));
        let starts: Vec<_> = self.file_frames.iter().scan(0, advance).collect();
        let sources = self.source_file.iter().zip(&self.source_index);
        sources.map(move |(&file, &index)| starts[file as usize] + index as usize)
    }

    /// Of a value for each frame of the files, those of the frames that were read.
    pub fn of_frames<T: Copy>(&self, all: &[T]) -> Result<Vec<T>> {
        memory::collect(self.places().map(|place| all[place]))
    }

    /// The frames that came from a file.
    pub fn frames_of(&self, file: usize) -> Range<usize> {
        let start = |file| self.source_file.partition_point(|&source| (source as usize) < file);
        start(file)..start(file + 1)
    }

    /// For each file, a mark for each of its frames that is one of these.
    pub fn marks(&self, frames: &[usize]) -> Result<Vec<Vec<bool>>> {
        let unmarked = self.file_frames.iter().map(|&count| memory::zeros(count as usize));
        let mut marks = unmarked.collect::<Result<Vec<_>>>()?;
        for &frame in frames {
            marks[self.source_file[frame] as usize][self.source_index[frame] as usize] = true;
        }
        Ok(marks)
    }

    /// Requires that a list of the files' new places has one for each.
    pub fn expect_files(&self, n_moved: usize) -> Result<()> {
        let n_files = self.files.len();
        ensure!(n_moved == n_files, Argument, "the run had {n_files} photon files, not {n_moved}");
        Ok(())
    }

    /// Where a file is now. `moved` has the new places of all, as `--photons` gives them, or is empty.
    pub fn path(&self, file: usize, moved: &[PathBuf]) -> Result<PathBuf> {
        self.locate(file, moved, "give its new place with --photons")
    }

    /// `advice` says how a file that has moved is named.
    pub fn locate(&self, file: usize, moved: &[PathBuf], advice: &str) -> Result<PathBuf> {
        ensure!(self.file_pixels > 0, State, "the result's frames came from no file");
        if !moved.is_empty() {
            self.expect_files(moved.len())?;
        }
        let path = moved.get(file).cloned().unwrap_or_else(|| self.files[file].clone().into());
        ensure!(path.exists(), File, "{}: the file is missing; {advice}", path.display());
        Ok(path)
    }

    pub fn paths(&self, moved: &[PathBuf]) -> Result<Vec<PathBuf>> {
        (0..self.files.len()).map(|file| self.path(file, moved)).collect()
    }

    /// The files that it takes to read the frames again.
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        let named = ["detector", "mask", "background"].map(|name| self.settings.get(name));
        self.files.iter().chain(named.into_iter().flatten()).map(PathBuf::from)
    }

    fn write(&self, file: &h5::Writer) -> Result<()> {
        file.texts(FILES, &self.files)?;
        file.list("input/file_frames", &self.file_frames)?;
        file.scalar("input/file_pixels", self.file_pixels as i64)?;
        file.text("input/start_checksum", &self.start_checksum)?;
        file.list("frames/source_file", &self.source_file)?;
        file.list("frames/source_index", &self.source_index)?;
        self.settings
            .iter()
            .try_for_each(|(name, value)| file.text(&format!("{SETTINGS}{name}"), value))
    }

    fn read(files: Vec<String>, snapshot: &Snapshot) -> Result<Self> {
        let list = |name| memory::collect(snapshot.ints(name)?.iter().copied());
        let settings = snapshot.items.iter().filter_map(|(path, item)| match item {
            Item::Text(value) => Some((path.strip_prefix(SETTINGS)?.to_owned(), value.clone())),
            _ => None,
        });
        let origin = Self {
            files,
            file_frames: list("input/file_frames")?,
            file_pixels: *snapshot.int("input/file_pixels")? as usize,
            settings: settings.collect(),
            source_file: list("frames/source_file")?,
            source_index: list("frames/source_index")?,
            start_checksum: snapshot.text("input/start_checksum")?.clone(),
            frames_checksum: snapshot.text("frames_checksum")?.clone(),
        };
        let n_frames = *snapshot.int("n_frames")? as usize;
        let mut sources = origin.source_file.iter().zip(&origin.source_index);
        let is_in_file = |(&file, index)| {
            origin.file_frames.get(file as usize).is_some_and(|&n| (0..n).contains(index))
        };
        ensure!(
            origin.file_frames.len() == origin.files.len()
                && origin.file_frames.iter().all(|&count| count >= 0)
                && [origin.source_file.len(), origin.source_index.len()] == [n_frames; 2]
                && sources.clone().is_sorted_by(|a, b| a < b)
                && sources.all(is_in_file),
            File,
            "frames/source_file and frames/source_index do not match the input files"
        );
        Ok(origin)
    }
}

pub fn write(path: &Path, snapshot: &Snapshot, origin: Option<&FrameOrigin>) -> Result<()> {
    h5::write(path, |file| {
        file.attribute("format_version", FORMAT_VERSION)?;
        file.text("version", env!("CARGO_PKG_VERSION"))?;
        for (name, item) in &snapshot.items {
            match item {
                Item::Int(value) => file.scalar(name, *value),
                Item::Real(value) => file.scalar(name, *value),
                Item::Text(text) => file.text(name, text),
                Item::Ints(values) => file.array(name, values.view()),
                Item::Singles(values) => file.array(name, values.view()),
                Item::Reals(values) => file.array(name, values.view()),
            }?;
        }
        origin.map_or(Ok(()), |origin| origin.write(file))
    })
}

pub fn is_result(file: &h5::File) -> bool {
    file.attribute("format_version").is_some() && file.has("n_classes")
}

/// Requires a result file of a format that this version knows.
pub fn check_version(file: &h5::File) -> Result<()> {
    let version = file.attribute("format_version");
    let version =
        version.ok_or_else(|| error!(File, "this is no emc2d result: it has no format_version"))?;
    ensure!(
        version == FORMAT_VERSION,
        File,
        "its format_version is {version}, but this emc2d reads version {FORMAT_VERSION}"
    );
    Ok(())
}

/// What a user may have added in another type is left out.
fn item(dataset: &Dataset) -> Result<Option<Item>> {
    Ok(Some(match (dataset.kind(), dataset.shape().is_empty()) {
        (Kind::Text, true) => Item::Text(dataset.texts()?.concat()),
        (Kind::Float { .. }, true) => Item::Real(dataset.first()?),
        (Kind::Float { bytes: 4 }, false) => Item::Singles(dataset.array()?),
        (Kind::Float { .. }, false) => Item::Reals(dataset.array()?),
        (kind, true) if kind.is_number() => Item::Int(dataset.first()?),
        (kind, false) if kind.is_number() => Item::Ints(dataset.array()?),
        _ => return Ok(None),
    }))
}

/// How many frames take part, and how many of those have no label for either reason.
#[derive(Clone, Default)]
pub struct Census {
    pub taking_part: usize,
    pub blank: usize,
    pub spoilt: usize,
    /// Those that would take part, if they had a photon.
    pub dark: usize,
}

pub struct ResultFile {
    pub snapshot: Snapshot,
    pub origin: Option<Arc<FrameOrigin>>,
    /// The datasets that were not read.
    pub skipped: &'static [&'static str],
    pub n_frames: usize,
    pub n_classes: usize,
}

impl ResultFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_without(path, &[])
    }

    pub fn read_without(path: &Path, skipped: &'static [&'static str]) -> Result<Self> {
        in_file(path, || {
            ensure!(h5::is_hdf5(path)?, File, "this is no emc2d result: it is not HDF5");
            let file = h5::File::open(path)?;
            check_version(&file)?;
            let mut snapshot = Snapshot::default();
            let names = file.every_dataset_name()?;
            for name in names.into_iter().filter(|name| !skipped.contains(&&name[..])) {
                if let Some(item) = item(&file.dataset(&name)?)? {
                    snapshot.insert(name, item);
                }
            }
            let files = file.first_of(&[FILES])?.map(|files| files.texts()).transpose()?;
            let origin = files.map(|files| FrameOrigin::read(files, &snapshot)).transpose()?;
            let (n_frames, n_classes) =
                (*snapshot.int("n_frames")? as usize, *snapshot.int("n_classes")? as usize);
            ensure!(n_classes > 0, File, "dataset n_classes is 0");
            let result =
                Self { snapshot, origin: origin.map(Arc::new), skipped, n_frames, n_classes };
            result.images("classes")?;
            result.frame_classes()?;
            Ok(result)
        })
    }

    /// `classes` or `coverage`.
    pub fn images(&self, name: &str) -> Result<ArrayView3<'_, f64>> {
        let values = self.snapshot.reals(name)?;
        let size = self.snapshot.reals("classes")?.shape().last().map_or(1, |&size| size.max(1));
        shaped(values, name, &[self.n_classes, size, size])?;
        values.view().into_dimensionality::<Ix3>().map_err(failed)
    }

    fn classes_in(&self, name: &str) -> Result<&[i32]> {
        let classes = self.ints(name, &[self.n_frames])?;
        let is_class = |&class: &i32| (-1..self.n_classes as i64).contains(&class.into());
        let are_classes = classes.iter().all(is_class);
        ensure!(are_classes, File, "dataset {name} holds a number that is no class");
        Ok(classes)
    }

    /// Each frame's likeliest class, as if it were a hit.
    pub fn frame_classes(&self) -> Result<&[i32]> {
        self.classes_in("frames/class")
    }

    /// The same, but -1 for a frame that is blank or spoilt. The files of 0.1.0 know of neither.
    pub fn labels(&self) -> Result<&[i32]> {
        if self.has(LABEL) { self.classes_in(LABEL) } else { self.frame_classes() }
    }

    /// How many frames have each label.
    pub fn class_counts(&self) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.n_classes];
        let labels = self.labels()?.iter().filter(|&&label| label >= 0);
        labels.for_each(|&label| counts[label as usize] += 1);
        Ok(counts)
    }

    pub fn census(&self) -> Result<Census> {
        Ok(self.count_frames(1, |_| 0)?.remove(0))
    }

    pub fn census_by_file(&self) -> Result<Vec<Census>> {
        let origin = self.origin_or_nameless()?;
        self.count_frames(origin.files.len(), |frame| origin.source_file[frame] as usize)
    }

    fn count_frames(&self, n_groups: usize, group: impl Fn(usize) -> usize) -> Result<Vec<Census>> {
        let (classes, labels) = (self.frame_classes()?, self.labels()?);
        let flags = |name| self.ints(name, &[self.n_frames]);
        let (is_outlier, is_excluded) = (flags("frames/outlier")?, flags("frames/excluded")?);
        let mut groups = vec![Census::default(); n_groups];
        for frame in 0..self.n_frames {
            let census = &mut groups[group(frame)];
            if classes[frame] < 0 {
                census.dark += usize::from(is_excluded[frame] == 0);
                continue;
            }
            census.taking_part += 1;
            if labels[frame] < 0 {
                // A spoilt frame is always an outlier, and a blank one never.
                *if is_outlier[frame] != 0 { &mut census.spoilt } else { &mut census.blank } += 1;
            }
        }
        Ok(groups)
    }

    /// How many frames have a label although their fluence or background weights were never fitted.
    pub fn n_unfitted(&self) -> Result<usize> {
        let (labels, has_backgrounds) = (self.labels()?, self.n_backgrounds()? > 0);
        let mut known = Vec::new();
        for (option, flags, applies) in [
            ("options/fit_fluence", "search/fluence_known", true),
            ("options/fit_background_weights", "search/background_known", has_backgrounds),
        ] {
            if applies && self.int(option).is_ok_and(|fits| fits != 0) && self.has(flags) {
                known.push(self.ints(flags, &[self.n_frames])?);
            }
        }
        let is_unfitted = |&d: &usize| labels[d] >= 0 && known.iter().any(|flags| flags[d] == 0);
        Ok((0..self.n_frames).filter(is_unfitted).count())
    }

    pub fn has(&self, name: &str) -> bool {
        self.snapshot.items.contains_key(name)
    }

    pub fn optics(&self) -> Optics {
        let known = |name| match self.snapshot.items.get(&format!("options/{name}")) {
            Some(&Item::Real(value)) if value > 0.0 => Some(value),
            _ => None,
        };
        let [wavelength, distance, pixel_size] =
            ["wavelength", "distance", "pixel_size"].map(known);
        Optics { wavelength, distance, pixel_size }
    }

    pub fn n_backgrounds(&self) -> Result<usize> {
        Ok(self.snapshot.reals("backgrounds")?.shape().first().copied().unwrap_or(0))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.snapshot.int(name).copied()
    }

    pub fn reals(&self, name: &str, shape: &[usize]) -> Result<&[f64]> {
        shaped(self.snapshot.reals(name)?, name, shape)
    }

    pub fn ints(&self, name: &str, shape: &[usize]) -> Result<&[i32]> {
        shaped(self.snapshot.ints(name)?, name, shape)
    }

    pub fn occupancy(&self) -> Result<&[f32]> {
        shaped(self.snapshot.singles(OCCUPANCY)?, OCCUPANCY, &[self.n_frames, self.n_classes])
    }

    /// A dataset of `frames/` with a real number for each frame.
    pub fn of_frames(&self, name: &str) -> Result<&[f64]> {
        self.reals(&format!("frames/{name}"), &[self.n_frames])
    }

    /// A dataset of `history/`, whatever its type.
    pub fn history(&self, name: &str) -> Result<Vec<f64>> {
        self.numbers(&format!("history/{name}"), self.int("iteration")? as usize)
    }

    /// A dataset of one axis, whatever its type.
    pub fn numbers(&self, name: &str, length: usize) -> Result<Vec<f64>> {
        match self.snapshot.items.get(name) {
            Some(Item::Ints(_)) => {
                memory::collect(self.ints(name, &[length])?.iter().map(|&value| value.into()))
            }
            _ => memory::copy(self.reals(name, &[length])?),
        }
    }

    /// The frames' sources. Frames that came from no file count as one file without a name.
    pub fn origin_or_nameless(&self) -> Result<Arc<FrameOrigin>> {
        if let Some(origin) = &self.origin {
            return Ok(origin.clone());
        }
        Ok(Arc::new(FrameOrigin {
            files: vec![String::new()],
            file_frames: vec![self.n_frames as i32],
            source_file: memory::zeros(self.n_frames)?,
            source_index: memory::collect(0..self.n_frames as i32)?,
            ..FrameOrigin::default()
        }))
    }
}

fn shaped<'a, T>(values: &'a ArrayD<T>, name: &str, shape: &[usize]) -> Result<&'a [T]> {
    values.as_slice().filter(|_| values.shape() == shape).ok_or_else(|| {
        let (found, needed) = (shape_text(values.shape()), shape_text(shape));
        error!(File, "dataset {name} is {found}, but must be {needed}")
    })
}
