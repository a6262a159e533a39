//! The units that files give their lengths and their frames.

/// The metres in a unit of length, in any of the usual spellings.
pub fn metres_in(unit: &str) -> Option<f64> {
    let unit = unit.trim().to_lowercase().replace("meter", "metre");
    Some(match unit.strip_suffix('s').filter(|word| word.len() > 2).unwrap_or(&unit) {
        "m" | "metre" => 1.0,
        "cm" | "centimetre" => 1e-2,
        "mm" | "millimetre" => 1e-3,
        "um" | "\u{b5}m" | "\u{3bc}m" | "micrometre" | "micron" => 1e-6,
        "nm" | "nanometre" => 1e-9,
        _ => return None,
    })
}

/// In metres, from `0.1` or `100 mm`.
pub fn length(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = if number == text { 1.0 } else { metres_in(&text[number.len()..])? };
    Some(super::text::finite(number.trim())? * unit)
}

/// The radians in a unit of angle.
pub fn radians_in(unit: &str) -> Option<f64> {
    Some(match unit.trim().to_lowercase().trim_end_matches('s') {
        "deg" | "degree" | "\u{b0}" => 1f64.to_radians(),
        "rad" | "radian" => 1.0,
        "mrad" | "milliradian" => 1e-3,
        "urad" | "\u{b5}rad" | "\u{3bc}rad" | "microradian" => 1e-6,
        _ => return None,
    })
}

pub fn is_pixels(unit: &str) -> bool {
    ["px", "pix", "pixel", "pixels"].contains(&unit.trim().to_lowercase().as_str())
}

/// Whether values in this unit are a detector's readings, and not photons.
pub fn is_reading(unit: &str) -> bool {
    let unit = unit.to_lowercase();
    ["adu", "ev", "joule", "electron"].iter().any(|word| unit.contains(word)) || unit == "j"
}

/// The warning for frames that give a `sign` of holding readings.
pub fn taken_as_photons(sign: &str) -> String {
    format!("{sign}, but each unit is read as a photon; give --photon-value, which may be 1")
}
