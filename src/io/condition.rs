//! Conditions on a number for each frame, such as `model_error<0.2`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::cell::Cell;
use super::text;

/// Those of two characters come first, since the others begin them.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

#[derive(Clone, Debug)]
pub struct Condition {
    /// Of the values.
    pub name: String,
    accepted: &'static [Ordering],
    limit: f64,
    /// The limit rounded down, with all its digits.
    floor: i128,
}

impl Condition {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_at(text.find(['<', '>', '=', '!'])?);
        let after = |(operator, accepted)| Some((rest.strip_prefix(operator)?, accepted));
        let (limit, accepted) = OPERATORS.into_iter().find_map(after)?;
        let (name, word) = (name.trim().to_owned(), limit.trim());
        let limit = text::finite(word)?;
        let floor = word.parse().unwrap_or(limit.floor() as i128);
        (!name.is_empty()).then_some(Self { name, accepted, limit, floor })
    }

    pub fn not_zero(name: &str) -> Self {
        Self { name: name.to_owned(), accepted: &[Less, Greater], limit: 0.0, floor: 0 }
    }

    /// Compares in the value's own type, so that a float32 0.1 is 0.1. NaN and text meet no condition.
    pub fn holds(&self, value: &Cell) -> bool {
        let order = match *value {
            Cell::Whole(value) if self.limit.fract() == 0.0 => Some(value.cmp(&self.floor)),
            Cell::Whole(value) => Some(value.cmp(&self.floor).then(Less)),
            Cell::Single(value) if (self.limit as f32).is_normal() => {
                value.partial_cmp(&(self.limit as f32))
            }
            Cell::Single(value) => f64::from(value).partial_cmp(&self.limit),
            Cell::Real(value) => value.partial_cmp(&self.limit),
            Cell::Text(_) => None,
        };
        order.is_some_and(|order| self.accepted.contains(&order))
    }
}
