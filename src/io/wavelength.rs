//! The beam's wavelength, as users and files give it or the photons' energy.

use super::home::{Home, joined, parent};
use super::{text, units};
use crate::data::optics::WAVELENGTHS;

/// Planck's constant times the speed of light, in joule metres, and an electronvolt in joules.
pub const HC: f64 = 1.986_445_857e-25;
const ELECTRONVOLT: f64 = 1.602_176_634e-19;

/// Datasets relative to the instrument, with the units that they may have if they name none. No
/// number makes a wavelength of X-rays in two of those.
const PLACES: [(&str, &[&str]); 7] = [
    ("source_1/energy", &["J", "eV"]),
    ("source_1/photon_energy", &["J", "eV"]),
    ("source_1/wavelength", &["m"]),
    ("beam/incident_wavelength", &["m"]),
    ("../sample/beam/incident_wavelength", &["m"]),
    ("/LCLS/photon_energy_eV", &["eV"]),
    ("/LCLS/photon_wavelength_A", &["A"]),
];
/// In metres. An energy in keV or a pulse's in mJ that names no unit would pass for a longer one.
const LONGEST_UNNAMED: f64 = 2e-8;

/// In metres, from a length or a photon's energy.
pub fn metres(value: f64, unit: &str) -> Option<f64> {
    let metres = match unit.trim().to_lowercase().trim_end_matches('s') {
        "j" | "joule" => HC / value,
        "ev" => HC / (value * ELECTRONVOLT),
        "kev" => HC / (1e3 * value * ELECTRONVOLT),
        "a" | "\u{e5}" | "angstrom" | "angstroem" | "\u{e5}ngstr\u{f6}m" => 1e-10 * value,
        "pm" => 1e-12 * value,
        _ => units::metres_in(unit)? * value,
    };
    WAVELENGTHS.contains(&metres).then_some(metres)
}

/// From `0.2nm`, `2 A` or `6keV`. A bare number has the `usual` unit.
pub fn parse(text: &str, usual: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = Some(&text[number.len()..]).filter(|unit| !unit.is_empty());
    metres(text::finite(number.trim())?, unit.unwrap_or(usual))
}

/// The median of a dataset, in the unit that it names or else in one of the `usual` ones.
pub fn of_dataset(home: &Home, path: &str, usual: &[&str]) -> Option<f64> {
    let value = home.typical(path).ok()?.filter(|&value| value > 0.0)?;
    let found = match home.unit(path) {
        Some(unit) => metres(value, &unit),
        None => {
            let mut readings = usual.iter().filter_map(|unit| metres(value, unit));
            readings.find(|&metres| metres < LONGEST_UNNAMED)
        }
    };
    if found.is_none() {
        home.warn(format!(
            "{path} is {value:e}, which is no wavelength or photon energy in its unit; give --wavelength"
        ));
    }
    found
}

/// That of a CXI or NeXus file, with the dataset that gives it.
pub fn of_file(home: &Home) -> Option<(String, f64)> {
    let instrument = match &home.detector {
        Some(detector) => parent(detector).to_owned(),
        None => joined(&home.entry, "instrument_1"),
    };
    let places = PLACES.iter().map(|(name, usual)| (joined(&instrument, name), usual));
    places
        .filter(|(path, _)| home.file.has(path))
        .find_map(|(path, usual)| of_dataset(home, &path, usual).map(|metres| (path, metres)))
}
