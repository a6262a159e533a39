//! Every random choice comes from an index, so it does not depend on which thread or rank makes it.

/// By chance alone, the square of a sum is about the sum of the squares. It is seldom so many times that.
pub const BEYOND_CHANCE: f64 = 4.0;

/// What a frame's random bits are for. Choices that must be independent have draws of their own.
#[derive(Clone, Copy)]
pub struct Draw(pub u64);

impl Draw {
    pub const HALF_SETS: Self = Self(0);
    pub const BLANKS_DUE: Self = Self(1);
    /// The same bits will do, since this one goes by the highest and that one by the lowest.
    pub const USUAL_FRAME: Self = Self(1);
    pub const CENTRING: Self = Self(2);
    pub const RARE_KINDS: Self = Self(3);
}

/// Well-mixed bits.
pub fn scramble(seed: u64, index: usize) -> u64 {
    let mut bits = seed.wrapping_mul(0xd6e8_feb8_6659_fd93)
        ^ (index as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for _ in 0..2 {
        bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    bits ^ bits >> 32
}
