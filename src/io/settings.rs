//! How input files are read. One table serves the command's flags and the library's settings.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::condition::Condition;
use super::{text, units, wavelength};
use crate::data::Polarisation;
use crate::error::{Result, bail, ensure};
use crate::names;

pub struct SettingSpec {
    pub name: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    /// What a value that is refused should have been.
    must_be: &'static str,
    store: fn(&mut InputSettings, &str) -> Option<()>,
}

/// A row is `name: type = parser, "VALUE_NAME", "what it must be", "help";`.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $parse:expr, $value_name:literal, $must_be:literal, $help:literal;)+) => {
        #[derive(Clone, Debug, Default)]
        pub struct InputSettings {
            $($(#[$doc])* pub $name: Option<$type>,)+
            pub project: ProjectInput,
            pub earlier: EarlierFrames,
            /// The settings as they were given, for the result file.
            pub given: BTreeMap<String, String>,
        }

        pub const SETTINGS: &[SettingSpec] = &[$(SettingSpec {
            name: stringify!($name),
            value_name: $value_name,
            help: $help,
            must_be: $must_be,
            store: |settings, value| $parse(value).map(|parsed| settings.$name = Some(parsed)),
        }),+];
    };
}

settings! {
    detector: PathBuf = name, "FILE", "a name",
        "Dragonfly detector, CrystFEL geometry, pixel map, CXI or NeXus file";
    background: PathBuf = name, "FILE", "a name",
        "Background images, in photons a pixel; `none` drops an input's own";
    mask: PathBuf = name, "FILE", "a name",
        "Mask to use in place of the input's own; `none` drops that";
    mask_dataset: String = name, "PATH", "a name",
        "HDF5 dataset of the mask, in --mask or else in each photon file";
    /// Whether 1 is good.
    mask_polarity: bool = polarity, "WHICH", "one-is-good or zero-is-good",
        "one-is-good or zero-is-good [default: by its name and type]";
    bad_bits: u64 = text::bits, "BITS", "like 0xffff or 3",
        "The bits of a mask that make a pixel bad, like 0xffff";
    blacklist: PathBuf = name, "FILE", "a name",
        "Text with a line for each frame: 0 keeps it and 1 excludes it";
    dataset: String = name, "PATH", "a name",
        "Dense HDF5 stack that holds the frames; % joins several";
    frame_axes: Vec<usize> = axes, "LIST", "like 0 or 0,1 or none",
        "The axes of that stack that count frames, like 0 or 0,1 or none";
    filter: Filter = Filter::parse, "DATASET", "a name",
        "Read only the frames for which an HDF5 dataset is not 0, or meets a condition: /hit, '/lit>200', flags.h5:/selected";
    photon_value: f64 = text::positive, "VALUE", "a positive number",
        "Stored value of one photon; values are divided by it and rounded";
    /// Added to those that a file marks by itself. An empty list drops those.
    bad_values: Vec<RangeInclusive<f64>> = |value| list(value, value_range), "LIST", "like 9999 or 4000: or none",
        "Stored values that are no counts, like 9999 or 4000: or none";
    min_radius: f64 = radius, "PIXELS", "a number of pixels, 0 or more",
        "Ignore pixels nearer to the beam than this";
    max_radius: f64 = radius, "PIXELS", "a number of pixels, 0 or more",
        "Ignore pixels further from the beam than this";
    bin: usize = |value| text::whole(value).filter(|bin| (1..=1024).contains(bin)), "N", "a whole number from 1 to 1024",
        "Merge squares of N x N pixels";
    distance: Length = |value| Length::parse(value).filter(Length::is_positive), "LENGTH", "like 0.085, 85mm or 113px",
        "From the sample to the detector: 0.085 (metres), 85mm or 113px";
    /// In metres, as is the next.
    wavelength: f64 = |value| wavelength::parse(value, "m"), "LENGTH", "like 0.2nm, 2A, 6keV or 2e-10",
        "For lengths in nm: 0.2nm, 2A, 2e-10 (metres), or a photon's energy, 6keV";
    pixel_size: f64 = |value| units::length(value).filter(|size| (1e-7..=0.05).contains(size)), "LENGTH", "like 200um, 0.2mm or 2e-4",
        "The side of a detector pixel: 200um, 0.2mm or 2e-4 (metres)";
    beam_centre: [f64; 2] = |value| list(value, text::finite)?.try_into().ok(), "X,Y", "two numbers, X,Y",
        "Where the beam meets the detector, in its own coordinates, in pixels";
    polarisation: Polarisation = polarisation, "AXIS", "x, y or none",
        "x, y or none [default: x]";
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Metres(f64),
    Pixels(f64),
}

impl Length {
    pub fn parse(value: &str) -> Option<Self> {
        let value = value.to_lowercase();
        let with = |unit| text::finite(value.strip_suffix(unit)?.trim());
        let millimetres = with("mm").map(|length| length / 1e3);
        let metres = millimetres.or_else(|| with("m")).or_else(|| with(""));
        metres.map(Self::Metres).or_else(|| with("px").map(Self::Pixels))
    }

    /// `pixel_size` is in metres.
    pub fn in_pixels(self, pixel_size: Option<f64>) -> Result<f64> {
        match (self, pixel_size) {
            (Self::Pixels(pixels), _) => Ok(pixels),
            (Self::Metres(metres), Some(pixel_size)) => Ok(metres / pixel_size),
            (Self::Metres(_), None) => {
                bail!(File, "it has no pixel size, so give --distance in pixels, like 600px")
            }
        }
    }

    fn is_positive(&self) -> bool {
        matches!(self, Self::Metres(length) | Self::Pixels(length) if *length > 0.0)
    }
}

/// `[FILE:]DATASET[CONDITION]`
#[derive(Clone, Debug)]
pub struct Filter {
    /// Without one, each photon file has the dataset.
    pub file: Option<PathBuf>,
    /// What follows the file.
    pub text: String,
    pub condition: Condition,
}

impl Filter {
    pub fn parse(value: &str) -> Option<Self> {
        let (file, text) = match value.rfind(":/") {
            Some(colon) => (Some(name(&value[..colon])?), &value[colon + 1..]),
            None => (None, value),
        };
        let condition = Condition::parse(text).unwrap_or_else(|| Condition::not_zero(text));
        Some(Self { file, text: name(text)?, condition })
    }
}

/// What an earlier run says of the first photon files, which were its own.
#[derive(Clone, Debug, Default)]
pub struct EarlierFrames {
    /// For each of those files, the frames to read. No filter applies to them.
    pub picks: Vec<Vec<bool>>,
    /// Places among the frames of all files.
    pub excluded: Vec<usize>,
}

/// Input that only a Dragonfly project can ask for.
#[derive(Clone, Debug, Default)]
pub struct ProjectInput {
    /// Keeps every other frame of those that the blacklist leaves, from the first (0) or second (1).
    pub kept_parity: Option<usize>,
    /// A background for each photon file.
    pub backgrounds: Vec<PathBuf>,
    /// Each frame's background weight.
    pub background_scale: Option<PathBuf>,
}

fn name<T: From<String>>(value: &str) -> Option<T> {
    (!value.is_empty()).then(|| value.to_owned().into())
}

fn radius(value: &str) -> Option<f64> {
    text::finite(value).filter(|&radius| radius >= 0.0)
}

fn axes(value: &str) -> Option<Vec<usize>> {
    list(value, text::whole).filter(|axes| axes.is_sorted_by(|a, b| a < b))
}

fn polarity(value: &str) -> Option<bool> {
    text::one_of(&value.replace('_', "-"), [("one-is-good", true), ("zero-is-good", false)])
}

fn polarisation(value: &str) -> Option<Polarisation> {
    let axes = [("x", Polarisation::X), ("y", Polarisation::Y), ("none", Polarisation::None)];
    text::one_of(value, axes)
}

/// `9999`, `4000:`, `:-5` or `100:200`.
fn value_range(word: &str) -> Option<RangeInclusive<f64>> {
    let (least, most) = word.split_once(':').unwrap_or((word, word));
    let end = |text: &str, open| if text.is_empty() { Some(open) } else { text::finite(text) };
    Some(end(least, f64::MIN)?..=end(most, f64::MAX)?)
        .filter(|range| word != ":" && !range.is_empty())
}

/// Items between commas, or `none`.
fn list<T>(value: &str, item: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    if value.eq_ignore_ascii_case("none") {
        return Some(Vec::new());
    }
    text::fields(value).map(item).collect::<Option<Vec<_>>>().filter(|items| !items.is_empty())
}

/// Whether a setting that names a file says that there is to be none.
pub fn is_none(path: &Path) -> bool {
    path.as_os_str() == "none"
}

impl InputSettings {
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let Some(spec) = SETTINGS.iter().find(|spec| spec.name == name) else {
            let nearest = names::nearest(name, SETTINGS.iter().map(|spec| spec.name));
            bail!(Argument, "no setting is named {name:?}; the nearest is {nearest}");
        };
        let is_stored = (spec.store)(self, value).is_some();
        ensure!(is_stored, Argument, "{name} must be {}, not {value:?}", spec.must_be);
        self.given.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// The settings as they were given, but with paths that hold in any folder.
    pub fn for_result(&self) -> BTreeMap<String, String> {
        let mut given = self.given.clone();
        for spec in SETTINGS.iter().filter(|spec| spec.value_name == "FILE") {
            let named = given.get_mut(spec.name).filter(|value| !is_none(value.as_ref()));
            if let Some(value) = named
                && let Ok(path) = std::path::absolute(&value)
            {
                *value = path.to_string_lossy().into();
            }
        }
        given
    }

    /// The files that the settings name.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let flags = self.filter.as_ref().and_then(|filter| filter.file.clone());
        let named = [&self.detector, &self.background, &self.mask, &self.blacklist];
        named.map(Option::clone).into_iter().flatten().chain(flags)
    }
}
