//! How input files are read. One table serves the command's flags and the library's settings.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::text;
use crate::data::Polarisation;
use crate::error::{Result, bail, error};
use crate::names;

pub struct SettingSpec {
    pub name: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
}

const fn spec(name: &'static str, value_name: &'static str, help: &'static str) -> SettingSpec {
    SettingSpec { name, value_name, help }
}

pub const SETTINGS: &[SettingSpec] = &[
    spec("detector", "FILE", "Dragonfly detector, CrystFEL geometry, pixel map, CXI or NeXus file"),
    spec(
        "background",
        "FILE",
        "Background images, in photons a pixel; `none` drops an input's own",
    ),
    spec("mask", "FILE", "Mask to use in place of the input's own; `none` drops that"),
    spec("mask_dataset", "PATH", "HDF5 dataset of the mask, in --mask or else in each photon file"),
    spec("mask_polarity", "WHICH", "one-is-good or zero-is-good [default: by its name and type]"),
    spec("bad_bits", "BITS", "The bits of a mask that make a pixel bad, like 0xffff"),
    spec("blacklist", "FILE", "Text with a line for each frame: 0 keeps it and 1 excludes it"),
    spec("dataset", "PATH", "Dense HDF5 stack that holds the frames; % joins several"),
    spec("frame_axes", "LIST", "The axes of that stack that count frames, like 0 or 0,1 or none"),
    spec("filter", "DATASET", "Read only the frames for which this HDF5 dataset is not 0"),
    spec(
        "photon_value",
        "VALUE",
        "Stored value of one photon; values are divided by it and rounded",
    ),
    spec("bad_values", "LIST", "Stored values that are no counts, like 9999 or 4000: or none"),
    spec("min_radius", "PIXELS", "Ignore pixels nearer to the beam than this"),
    spec("max_radius", "PIXELS", "Ignore pixels further from the beam than this"),
    spec("bin", "N", "Merge squares of N x N pixels"),
    spec("distance", "LENGTH", "From the sample to the detector: 0.085 (metres), 85mm or 113px"),
    spec(
        "beam_centre",
        "X,Y",
        "Where the beam meets the detector, in its own coordinates, in pixels",
    ),
    spec("polarisation", "AXIS", "x, y or none [default: x]"),
];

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

    fn is_positive(&self) -> bool {
        matches!(self, Self::Metres(length) | Self::Pixels(length) if *length > 0.0)
    }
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

#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    pub detector: Option<PathBuf>,
    pub background: Option<PathBuf>,
    pub mask: Option<PathBuf>,
    pub mask_dataset: Option<String>,
    pub one_is_good: Option<bool>,
    pub bad_bits: Option<u64>,
    pub blacklist: Option<PathBuf>,
    pub dataset: Option<String>,
    pub frame_axes: Option<Vec<usize>>,
    /// Added to those that a file marks by itself. An empty list drops those.
    pub bad_values: Option<Vec<RangeInclusive<f64>>>,
    pub filter: Option<String>,
    pub photon_value: Option<f64>,
    pub min_radius: Option<f64>,
    pub max_radius: Option<f64>,
    pub bin: Option<usize>,
    pub distance: Option<Length>,
    pub beam_centre: Option<[f64; 2]>,
    pub polarisation: Option<Polarisation>,
    pub project: ProjectInput,
    /// The settings as they were given, for the result file.
    pub given: BTreeMap<String, String>,
}

impl InputSettings {
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let must_be = |what: &str| error!(Argument, "{name} must be {what}, not {value:?}");
        let word = || match value {
            "" => Err(must_be("a name")),
            _ => Ok(Some(value.to_owned())),
        };
        let path = || Ok(word()?.map(PathBuf::from));
        let radius = || {
            let radius = text::finite(value).filter(|&radius| radius >= 0.0);
            radius.map(Some).ok_or_else(|| must_be("a number of pixels, 0 or more"))
        };
        match name {
            "detector" => self.detector = path()?,
            "background" => self.background = path()?,
            "mask" => self.mask = path()?,
            "mask_dataset" => self.mask_dataset = word()?,
            "mask_polarity" => {
                self.one_is_good = Some(match value.to_lowercase().replace('_', "-").as_str() {
                    "one-is-good" => true,
                    "zero-is-good" => false,
                    _ => return Err(must_be("one-is-good or zero-is-good")),
                });
            }
            "bad_bits" => {
                self.bad_bits = Some(text::bits(value).ok_or_else(|| must_be("like 0xffff or 3"))?);
            }
            "bad_values" => {
                let ranges = list(value, value_range);
                self.bad_values =
                    Some(ranges.ok_or_else(|| must_be("like 9999 or 4000: or none"))?);
            }
            "frame_axes" => {
                let axes = list(value, text::whole).filter(|axes| axes.is_sorted_by(|a, b| a < b));
                self.frame_axes = Some(axes.ok_or_else(|| must_be("like 0 or 0,1 or none"))?);
            }
            "blacklist" => self.blacklist = path()?,
            "dataset" => self.dataset = word()?,
            "filter" => self.filter = word()?,
            "min_radius" => self.min_radius = radius()?,
            "max_radius" => self.max_radius = radius()?,
            "photon_value" => {
                let photon = text::finite(value).filter(|&photon| photon > 0.0);
                self.photon_value = Some(photon.ok_or_else(|| must_be("a positive number"))?);
            }
            "bin" => {
                let bin = text::whole(value).filter(|bin| (1..=1024).contains(bin));
                self.bin = Some(bin.ok_or_else(|| must_be("a whole number from 1 to 1024"))?);
            }
            "distance" => {
                let length = Length::parse(value).filter(Length::is_positive);
                self.distance = Some(length.ok_or_else(|| must_be("like 0.085, 85mm or 113px"))?);
            }
            "beam_centre" => {
                let numbers: Option<Vec<_>> = text::fields(value).map(text::finite).collect();
                let centre = numbers.and_then(|numbers| numbers.try_into().ok());
                self.beam_centre = Some(centre.ok_or_else(|| must_be("two numbers, X,Y"))?);
            }
            "polarisation" => {
                self.polarisation = Some(match value.to_lowercase().as_str() {
                    "x" => Polarisation::X,
                    "y" => Polarisation::Y,
                    "none" => Polarisation::None,
                    _ => return Err(must_be("x, y or none")),
                });
            }
            _ => {
                let nearest = names::nearest(name, SETTINGS.iter().map(|spec| spec.name));
                bail!(Argument, "no setting is named {name:?}; the nearest is {nearest}");
            }
        }
        self.given.insert(name.to_owned(), value.to_owned());
        Ok(())
    }
}
