//! What a dataset holds.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "hdf5-files"), allow(dead_code))]
pub enum Kind {
    Bool,
    Signed {
        bytes: usize,
    },
    Unsigned {
        bytes: usize,
    },
    Float {
        bytes: usize,
    },
    Text,
    /// Rows of integers, each of its own length.
    Ragged,
    Other,
}

impl Kind {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed { .. } | Self::Unsigned { .. })
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || matches!(self, Self::Bool | Self::Float { .. })
    }
}
