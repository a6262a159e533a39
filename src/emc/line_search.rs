//! A line search of the classic method. It looks for the `x >= 0` where
//! `Σ P K · shape / (x · shape + rest)` falls to a cost. A backend supplies that sum and its slope.

use crate::data::geometry::ratio;

pub const MOST_STEPS: usize = 60;
/// A search that would go below this share of its upper bound has its answer at 0.
const NEAR_ZERO: f64 = 1e-9;
const TOLERANCE: f64 = 1e-7;

/// Newton's method on the reciprocal of the sum, which is concave, and straight if `rest` is 0.
#[derive(Clone, Copy)]
pub struct LineSearch {
    pub x: f64,
    upper: f64,
    cost: f64,
    pub done: bool,
}

impl LineSearch {
    /// Starts from the answer without any `rest`, which can only lower it.
    pub fn new(photons: f64, cost: f64) -> Self {
        let upper = ratio(photons, cost);
        Self { x: upper, upper, cost, done: upper == 0.0 }
    }

    /// Takes the sum at `x`, and the size of its slope there.
    pub fn step(&mut self, [sum, slope]: [f64; 2]) {
        let least = NEAR_ZERO * self.upper;
        if slope == 0.0 || (self.x <= least && sum <= self.cost) {
            (self.x, self.done) = (0.0, true);
            return;
        }
        let next = (self.x + sum * (sum / self.cost - 1.0) / slope).clamp(least, self.upper);
        self.done = (next - self.x).abs() <= TOLERANCE * next;
        self.x = next;
    }
}
