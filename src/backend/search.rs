//! A line search of the classic method. It looks for the `x >= 0` where
//! `Σ weight · shape / (x · shape + rest)` falls to a cost.

use super::FLOOR;

pub const MOST_STEPS: usize = 60;

/// Newton's method on the reciprocal of the sum, which is concave, and straight if `rest` is 0.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Search {
    pub x: f64,
    pub upper: f64,
    /// The sum and its slope, over the terms added since the last step.
    pub terms: [f64; 2],
    pub done: bool,
}

impl Search {
    pub fn from(upper: f64) -> Self {
        Self { x: upper, upper, terms: [0.0; 2], done: upper == 0.0 }
    }

    #[inline]
    pub fn add(&mut self, weight: f64, shape: f64, rest: f64) {
        let ratio = shape / (self.x * shape + rest).max(FLOOR);
        self.terms[0] += weight * ratio;
        self.terms[1] += weight * ratio * ratio;
    }

    pub fn step(&mut self, cost: f64) {
        let [sum, slope] = std::mem::take(&mut self.terms);
        if self.done {
            return;
        }
        let least = 1e-9 * self.upper;
        if slope == 0.0 || (self.x <= least && sum <= cost) {
            (self.x, self.done) = (0.0, true);
            return;
        }
        let next = (self.x + sum * (sum / cost - 1.0) / slope).clamp(least, self.upper);
        self.done = (next - self.x).abs() <= 1e-7 * next;
        self.x = next;
    }
}
