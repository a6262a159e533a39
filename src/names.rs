//! Looking a name up in a table.

use crate::error::{Error, error};

/// The known name that was likeliest meant.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    // The comparison is quadratic, and no name is this long.
    let start: String = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |known: &str| {
        strsim::jaro_winkler(&start, known) + strsim::normalized_damerau_levenshtein(&start, known)
    };
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

/// Names the nearest known one.
pub fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let nearest = nearest(name, known);
    error!(Argument, "there is no {what} \"{name}\"; the nearest is \"{nearest}\"")
}
