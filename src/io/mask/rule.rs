//! What the values of a mask mean.

use crate::data::detector::{BAD, GOOD};
use crate::data::memory;
use crate::error::{Result, bail};
use crate::io::home::last_name;
use crate::io::settings::InputSettings;

/// The bit of a CXI mask that marks signal, and is no fault.
const SIGNAL: u64 = 0x1000;
/// NeXus keeps its upper bits for tags that do not reject a pixel.
const NEXUS_FAULTS: u64 = 0xffff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// 0 is good, 1 is merged only, and more is bad.
    Dragonfly,
    /// A pixel needs every one of `good` and none of `bad`.
    Bits { zero_is_bad: bool, good: u64, bad: u64 },
}

impl Rule {
    pub const ONE_IS_GOOD: Self = Self::Bits { zero_is_bad: true, good: 0, bad: 0 };
    pub const ZERO_IS_GOOD: Self = Self::of_bits(0, !SIGNAL);

    pub const fn of_bits(good: u64, bad: u64) -> Self {
        Self::Bits { zero_is_bad: false, good, bad }
    }

    pub fn of_settings(settings: &InputSettings) -> Option<Self> {
        Some(match (settings.mask_polarity, settings.bad_bits) {
            (None, None) => return None,
            (Some(true), bad) => Self::Bits { zero_is_bad: true, good: 0, bad: bad.unwrap_or(0) },
            (_, bad) => Self::of_bits(0, bad.unwrap_or(!SIGNAL)),
        })
    }

    /// That of the settings, if they say which value is good.
    pub fn of_polarity(settings: &InputSettings) -> Option<Self> {
        settings.mask_polarity.and(Self::of_settings(settings))
    }

    /// Bad bits leave the polarity as it is, so they mean nothing where 0 is bad and the rest good.
    pub fn with_bad_bits(self, bits: Option<u64>) -> Self {
        match (self, bits) {
            (_, None) | (Self::Bits { zero_is_bad: true, .. }, _) => self,
            (Self::Bits { good, .. }, Some(bad)) => Self::of_bits(good, bad & !good),
            (Self::Dragonfly, Some(bad)) => Self::of_bits(0, bad),
        }
    }

    /// The rule of a dataset whose name tells it.
    pub fn of_name(path: &str) -> Option<Self> {
        let name = last_name(path).to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match () {
            () if has(&["bad", "dead", "hot_", "invalid"]) => Some(Self::ZERO_IS_GOOD),
            () if has(&["good", "valid"]) => Some(Self::ONE_IS_GOOD),
            () if name.starts_with("pixel_mask") => Some(Self::of_bits(0, NEXUS_FAULTS)),
            () => None,
        }
    }

    pub fn takes_zero_as_good(self) -> bool {
        self.apply(0.0) == GOOD
    }

    pub fn apply(self, value: f64) -> u8 {
        let Self::Bits { zero_is_bad, good, bad } = self else {
            return if value == 0.0 || value == 1.0 { value as u8 } else { BAD };
        };
        // A fraction is not 0, so it counts as the lowest bit.
        let bits = if value.fract() == 0.0 { value as i128 as u64 } else { 1 };
        let is_bad =
            value.is_nan() || (zero_is_bad && bits == 0) || bits & good != good || bits & bad != 0;
        if is_bad { BAD } else { GOOD }
    }
}

/// The mask of a Dragonfly detector. Some writers set bits, so a pixel both bad and merged is 3.
pub fn dragonfly(values: &[f64]) -> Result<Vec<u8>> {
    if let Some(i) = values.iter().position(|value| value.fract() != 0.0 || *value < 0.0) {
        bail!(File, "pixel {i}: mask is {}, but must be 0, 1, or 2 or more", values[i]);
    }
    memory::collect(values.iter().map(|&value| Rule::Dragonfly.apply(value)))
}
