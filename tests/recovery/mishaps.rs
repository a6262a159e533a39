//! Mixtures with something wrong.

use std::ops::Range;

use emc2d::Plan;
use rand::SeedableRng;
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64;

use crate::mixture::{Mixture, Recipe};

/// Three that are steady, of which two touch; one that flickers; and one that saturates once.
pub const HOT: [usize; 5] = [100, 101, 300, 520, 560];
/// Flooded; and with a strip along y, one along x, and a module.
pub const SPOILT: [usize; 4] = [7, 40, 90, 200];

/// Adds photons to some frames, with a mean of `light(x, y)`.
pub fn add_light(mixture: &mut Mixture, frames: Range<usize>, light: impl Fn(f64, f64) -> f64) {
    let mut rng = Pcg64::seed_from_u64(frames.start as u64);
    for frame in frames {
        for (count, &(x, y)) in mixture.counts.row_mut(frame).iter_mut().zip(&mixture.pixels) {
            *count += Poisson::new(1e-9 + light(x, y)).unwrap().sample(&mut rng);
        }
    }
}

pub fn with_faults(recipe: &Recipe) -> Mixture {
    let mut mixture = Mixture::new(recipe);
    let steady = [0, 1, 2].map(|n| mixture.pixels[HOT[n]]);
    let all = 0..mixture.kinds.len();
    add_light(&mut mixture, all, |x, y| 4.0 * f64::from(steady.contains(&(x, y))));
    [3, 111].into_iter().for_each(|frame| mixture.counts[[frame, HOT[3]]] += 40.0);
    mixture.counts[[11, HOT[4]]] += 127.0;
    let lights: [fn(f64, f64) -> f64; 4] = [
        |_, _| 1e4,
        |x, _| 4.0 * f64::from((x + 11.0).abs() < 1.5),
        |_, y| 20.0 * f64::from((y - 2.0).abs() < 1.0),
        |x, y| 10.0 * f64::from(x > 6.0 && y < -2.0),
    ];
    for (frame, light) in SPOILT.into_iter().zip(lights) {
        add_light(&mut mixture, frame..frame + 1, light);
    }
    mixture
}

/// With a detector that has the beam at `beam`, and not at 0.
pub fn off_centre(mut mixture: Mixture, beam: [f64; 2]) -> Mixture {
    mixture.pixels.iter_mut().for_each(|(x, y)| (*x, *y) = (*x + beam[0], *y + beam[1]));
    mixture
}

/// Where an array is 1.
pub fn flagged(plan: &mut Plan, name: &str) -> Vec<usize> {
    let flags = plan.array(name).unwrap();
    (0..flags.len()).filter(|&at| flags[at] == 1.0).collect()
}
