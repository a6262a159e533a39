//! Text files as people save them.

use std::path::Path;

use crate::error::{Result, ensure};

const MAX_BYTES: u64 = 256 << 20;

fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// The text at the start of a file, or `None` for a binary file.
pub fn opening(path: &Path) -> Result<Option<String>> {
    Ok(Some(decode(&super::opening(path)?)).filter(|text| !text.contains('\0')))
}

pub fn read(path: &Path) -> Result<String> {
    ensure!(opening(path)?.is_some(), File, "this is not a text file");
    let length = super::open(path)?.1;
    ensure!(length <= MAX_BYTES, File, "a text file has at most {MAX_BYTES} bytes, not {length}");
    Ok(decode(&super::read_raw(path)?))
}

/// Lines under any convention of line ends.
pub fn all_lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| line.split('\r'))
}

/// The lines that hold more than a comment, trimmed, with their numbers from 1.
pub fn lines<'a>(
    text: &'a str,
    comment: &'a [char],
) -> impl Iterator<Item = (usize, &'a str)> + Clone {
    let content = move |line: &'a str| line.split(comment).next().unwrap_or("").trim();
    (1..).zip(all_lines(text).map(content)).filter(|(_, line)| !line.is_empty())
}

/// The values in a row of a table.
pub fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || c == ',' || c == ';').filter(|word| !word.is_empty())
}

/// A number, which may have Fortran's exponent, as in `1.0D-3`.
pub fn number(word: &str) -> Option<f64> {
    word.parse().or_else(|_| word.replace(['D', 'd'], "e").parse()).ok()
}

pub fn finite(word: &str) -> Option<f64> {
    number(word).filter(|value| value.is_finite())
}

pub fn positive(word: &str) -> Option<f64> {
    finite(word).filter(|&value| value > 0.0)
}

/// The meaning of a word, in whichever case it is written.
pub fn one_of<T, const N: usize>(word: &str, meanings: [(&str, T); N]) -> Option<T> {
    Some(meanings.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(word))?.1)
}

/// A whole number that is not negative, however it is written: `3`, `3.0` or `3.000e+00`.
pub fn whole(word: &str) -> Option<usize> {
    let value = number(word)?;
    (value.fract() == 0.0 && (0.0..1e15).contains(&value)).then_some(value as usize)
}

/// A set of bits, in decimal or as `0xff`.
pub fn bits(word: &str) -> Option<u64> {
    match word.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => whole(word).map(|value| value as u64),
    }
}

/// Text from a file, quoted for a message and cut to a readable length.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A yes or a no, in any of the usual spellings.
pub fn switch(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => whole(word).filter(|&value| value <= 1).map(|value| value == 1),
    }
}
