//! Every random choice comes from an index, so it does not depend on which thread or rank makes it.

/// Well-mixed bits.
pub fn scramble(seed: u64, index: usize) -> u64 {
    let mut bits = seed.wrapping_mul(0xd6e8_feb8_6659_fd93)
        ^ (index as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for _ in 0..2 {
        bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    bits ^ bits >> 32
}
