//! Warnings about input, each said once however many files give cause for it.

use std::fmt::Display;

/// Each text with the places that gave cause for it.
#[derive(Default)]
pub struct Warnings(Vec<(String, Vec<String>)>);

impl Warnings {
    pub fn add(&mut self, place: impl Display, texts: impl IntoIterator<Item = String>) {
        texts.into_iter().for_each(|text| self.one(&place, text));
    }

    pub fn one(&mut self, place: impl Display, text: impl Into<String>) {
        let (place, text) = (place.to_string(), text.into());
        match self.0.iter_mut().find(|known| known.0 == text) {
            Some((_, places)) => places.extend((!places.contains(&place)).then_some(place)),
            None => self.0.push((text, vec![place])),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(text, places): &(String, Vec<String>)| match places.len() - 1 {
            0 => format!("{}: {text}", places[0]),
            more => format!("{} and {more} more: {text}", places[0]),
        };
        self.0.iter().map(line).collect()
    }
}
