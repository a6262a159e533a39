//! The likeliest way to share one frame's photons between a given pattern and the backgrounds.
//!
//! With `T = n u + m β`, where the pattern `u` and the weighted backgrounds `β` each give one
//! photon, Newton's method finds the peak of `Σ K log T - n - m`. Expectation-maximisation would
//! take a hundred steps to it, where the particle outshines the background.

use crate::backend::Model;
use crate::backend::rules::FLOOR;
use crate::data::geometry::ratio;
use crate::data::{memory, stack};
use crate::emc::context::Context;
use crate::emc::weights::{LEAST_SHARE, fill_up};
use crate::error::Result;

/// Several backgrounds share their photons out by so many steps of expectation-maximisation.
const ROUNDS: usize = 6;
/// The search starts this share of the photons away from either end, where its steps would be tiny.
const MARGIN: f64 = 0.01;
const NEWTON_STEPS: usize = 16;
/// In photons.
const LAST_STEP: f64 = 0.1;

/// A lit pixel, with its `K`, `u` and `β`.
struct Term {
    pixel: usize,
    count: f64,
    pattern: f64,
    background: f64,
}

impl Term {
    fn weighted(&self, [signal, background]: [f64; 2]) -> f64 {
        signal * self.pattern + background * self.background
    }
}

/// Improves whichever of a frame's `signal` and `weights` are fitted.
pub fn share_out(
    context: &Context,
    model: &Model,
    frame: usize,
    pattern: impl Fn(usize) -> f64,
    signal: &mut f64,
    weights: &mut [f64],
) -> Result<()> {
    let (options, photons, totals) =
        (context.options, context.photons[frame], &model.background_totals);
    let lit = context.geometry.orienting_lit(context.frames.frame(frame));
    let mut terms = memory::gather(lit.map(|lit| {
        let pixel = lit.pixel as usize;
        Term { pixel, count: lit.count.into(), pattern: pattern(pixel), background: 0.0 }
    }))?;
    let is_mixed = options.fit_background_weights && weights.len() > 1;
    for _ in 0..if is_mixed { ROUNDS } else { 1 } {
        if is_mixed {
            mix(model, &terms, *signal, weights, LEAST_SHARE * photons);
        }
        let background = stack::dot(weights, totals);
        for term in &mut terms {
            term.background = ratio(model.background(weights, term.pixel), background);
        }
        let (origin, way, start) = match (options.fit_fluence, options.fit_background_weights) {
            (true, true) if background > 0.0 => ([0.0, photons], [1.0, -1.0], *signal),
            (true, _) => ([0.0, background], [1.0, 0.0], *signal),
            (false, true) => ([*signal, 0.0], [0.0, 1.0], background),
            (false, false) => return Ok(()),
        };
        let at = |x: f64| [0, 1].map(|part| origin[part] + x * way[part]);
        let [found, background] = at(peak(&terms, at, way, start, photons));
        *signal = found;
        if options.fit_background_weights {
            fill_up(weights, totals, background);
        }
    }
    Ok(())
}

/// `b[l] = Σ K b[l] B[l] / T / Σ B[l]`
fn mix(model: &Model, terms: &[Term], signal: f64, weights: &mut [f64], least: f64) {
    let mut gains = vec![0.0; weights.len()];
    for term in terms {
        let expected = signal * term.pattern + model.background(weights, term.pixel) + FLOOR;
        for (gain, image) in gains.iter_mut().zip(model.backgrounds.rows()) {
            *gain += term.count * image[term.pixel] / expected;
        }
    }
    for ((weight, gain), &total) in weights.iter_mut().zip(gains).zip(&model.background_totals) {
        if *weight > 0.0 && total > 0.0 {
            *weight = (*weight * gain).max(least) / total;
        }
    }
}

/// The `x` of the greatest likelihood, where `[n, m]` is `at(x)` and changes by `way`.
fn peak(terms: &[Term], at: impl Fn(f64) -> [f64; 2], way: [f64; 2], start: f64, most: f64) -> f64 {
    let (mut low, mut high) = (LEAST_SHARE * most, (1.0 - LEAST_SHARE) * most);
    let mut x = start.clamp(MARGIN * most, (1.0 - MARGIN) * most);
    for _ in 0..NEWTON_STEPS {
        let (place, mut slope, mut bend) = (at(x), -way[0] - way[1], 0.0);
        for term in terms {
            let change = term.weighted(way) / (term.weighted(place) + FLOOR);
            slope += term.count * change;
            bend += term.count * change * change;
        }
        (low, high) = if slope > 0.0 { (x, high) } else { (low, x) };
        let aim = x + slope / bend;
        let next = if (low..=high).contains(&aim) { aim } else { 0.5 * (low + high) };
        if (next - std::mem::replace(&mut x, next)).abs() < LAST_STEP {
            break;
        }
    }
    x
}
