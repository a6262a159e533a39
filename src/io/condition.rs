//! Conditions on a number for each frame, such as `model_error<0.2`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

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
}

impl Condition {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_at(text.find(['<', '>', '=', '!'])?);
        let after = |(operator, accepted)| Some((rest.strip_prefix(operator)?, accepted));
        let (limit, accepted) = OPERATORS.into_iter().find_map(after)?;
        let (name, limit) = (name.trim().to_owned(), text::finite(limit.trim())?);
        (!name.is_empty()).then_some(Self { name, accepted, limit })
    }

    pub fn not_zero(name: &str) -> Self {
        Self { name: name.to_owned(), accepted: &[Less, Greater], limit: 0.0 }
    }

    /// NaN meets no condition.
    pub fn holds(&self, value: f64) -> bool {
        value.partial_cmp(&self.limit).is_some_and(|order| self.accepted.contains(&order))
    }
}
