//! Warnings about input, each said once however many files give cause for it.

use std::collections::BTreeSet;
use std::fmt::Display;

#[derive(Default)]
pub struct Warnings(Vec<Warning>);

struct Warning {
    text: String,
    first_place: String,
    places: BTreeSet<String>,
}

impl Warnings {
    pub fn add(&mut self, place: impl Display, texts: impl IntoIterator<Item = String>) {
        for text in texts {
            let place = place.to_string();
            match self.0.iter_mut().find(|known| known.text == text) {
                Some(known) => _ = known.places.insert(place),
                None => self.0.push(Warning {
                    text,
                    first_place: place.clone(),
                    places: [place].into(),
                }),
            }
        }
    }

    pub fn one(&mut self, place: impl Display, text: impl Into<String>) {
        self.add(place, [text.into()]);
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |Warning { text, first_place, places }: &Warning| match places.len() - 1 {
            0 => format!("{first_place}: {text}"),
            more => format!("{first_place} and {more} more: {text}"),
        };
        self.0.iter().map(line).collect()
    }
}
