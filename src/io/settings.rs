//! How input files are read. One table serves the command's flags and the library's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::text;
use crate::data::Polarisation;
use crate::error::{Result, error};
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
    spec("detector", "FILE", "Dragonfly detector, CrystFEL geometry or CXI file"),
    spec(
        "background",
        "FILE",
        "Background images, in photons a pixel; `none` drops an input's own",
    ),
    spec("mask", "FILE", "Mask to use in place of the input's own"),
    spec("blacklist", "FILE", "Text with a line for each frame: 0 keeps it and 1 excludes it"),
    spec("dataset", "PATH", "Dense HDF5 stack that holds the frames"),
    spec("filter", "DATASET", "Read only the frames for which this HDF5 dataset is not 0"),
    spec(
        "photon_value",
        "VALUE",
        "Stored value of one photon; values are divided by it and rounded",
    ),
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

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub detector: Option<PathBuf>,
    pub background: Option<PathBuf>,
    pub mask: Option<PathBuf>,
    pub blacklist: Option<PathBuf>,
    pub dataset: Option<String>,
    pub filter: Option<String>,
    pub photon_value: Option<f64>,
    pub min_radius: Option<f64>,
    pub max_radius: Option<f64>,
    pub bin: Option<usize>,
    pub distance: Option<Length>,
    pub beam_centre: Option<[f64; 2]>,
    pub polarisation: Option<Polarisation>,
    /// The settings as they were given, for the result file.
    pub given: BTreeMap<String, String>,
}

impl Settings {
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
                return Err(error!(
                    Argument,
                    "no setting is named {name:?}; the nearest is {nearest}"
                ));
            }
        }
        self.given.insert(name.to_owned(), value.to_owned());
        Ok(())
    }
}
