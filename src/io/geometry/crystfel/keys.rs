//! The lines of a geometry file, gathered by panel.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::data::detector::MAX_PIXELS;
use crate::error::{Result, ensure, error};
use crate::io::text;

pub const COMMENT: &[char] = &[';', '#'];

/// The keys of a panel or bad region, each with its line and value.
#[derive(Clone, Default)]
pub struct Block<'a> {
    pub name: &'a str,
    pub keys: HashMap<String, (usize, &'a str)>,
}

impl<'a> Block<'a> {
    pub fn optional<T>(
        &self,
        key: &str,
        what: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parsed = self.keys.get(key).map(|&(line, value)| {
            let refuse =
                || error!(File, "line {line}: {key} must be {what}, not {}", text::quoted(value));
            parse(value).ok_or_else(refuse)
        });
        parsed.transpose()
    }

    pub fn required<T>(
        &self,
        key: &str,
        what: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<T> {
        self.optional(key, what, parse)?
            .ok_or_else(|| error!(File, "{}/{key} is missing", self.name))
    }

    pub fn indices(&self, axis: &str) -> Result<RangeInclusive<usize>> {
        let index = |value| text::whole(value).filter(|&index| index < MAX_PIXELS);
        let end = |end| self.required(&format!("{end}_{axis}"), "a pixel's index", index);
        let (min, max) = (end("min")?, end("max")?);
        ensure!(min <= max, File, "{}: min_{axis} is {min}, above max_{axis}, {max}", self.name);
        Ok(min..=max)
    }
}

/// The panels, each with the values that it inherits, and the bad regions.
pub fn blocks(text: &str) -> Result<(Vec<Block<'_>>, Vec<Block<'_>>)> {
    let (mut defaults, mut blocks, mut index) = (Block::default(), Vec::new(), HashMap::new());
    let is_bad = |name: &str| name.to_lowercase().starts_with("bad");
    for (number, line) in text::lines(text, COMMENT) {
        let (path, value) = line.split_once('=').ok_or_else(|| {
            error!(File, "line {number}: expected `key = value`, not {}", text::quoted(line))
        })?;
        let lower = path.to_lowercase();
        if lower.starts_with("group") || lower.starts_with("rigid_group") {
            continue;
        }
        let (block, key) = match path.split_once('/') {
            None => (&mut defaults, path),
            Some((name, key)) => {
                let name = name.trim();
                let position = *index.entry(name).or_insert_with(|| {
                    let keys = if is_bad(name) { HashMap::new() } else { defaults.keys.clone() };
                    blocks.push(Block { name, keys });
                    blocks.len() - 1
                });
                (&mut blocks[position], key)
            }
        };
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        // This key alone may come several times, and its values add up.
        let key = if key == "flag_equal" { format!("{key} = {value}") } else { key };
        block.keys.insert(key, (number, value));
    }
    let (bad, mut panels): (Vec<_>, Vec<_>) =
        blocks.into_iter().partition(|block| is_bad(block.name));
    ensure!(!panels.is_empty(), File, "it describes no panel");
    // A value at the end of the file is meant for the panels that have none.
    for panel in &mut panels {
        for (key, value) in &defaults.keys {
            panel.keys.entry(key.clone()).or_insert(*value);
        }
    }
    Ok((panels, bad))
}
