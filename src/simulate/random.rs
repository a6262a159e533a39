//! Random streams, and the distributions that the simulation draws from.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

#[derive(Clone, Copy)]
pub enum Stream {
    Pattern(usize),
    Shots,
    Photons(usize),
    Faults,
    Particle,
    Beam,
    Mishaps(usize),
    Flickers(usize),
}

impl Stream {
    /// Each has its own numbers, so neither threads nor one mishap change what another draws.
    pub fn of(self, seed: u64) -> Pcg64 {
        let (family, index) = match self {
            Self::Pattern(class) => (0, class),
            Self::Shots => (1, 0),
            Self::Photons(frame) => (2, frame),
            Self::Faults => (3, 0),
            Self::Particle => (3, 1),
            Self::Beam => (3, 2),
            Self::Mishaps(frame) => (3, 3 + 2 * frame),
            Self::Flickers(frame) => (3, 4 + 2 * frame),
        };
        let first: u64 = Pcg64::seed_from_u64(seed ^ (family << 62)).random();
        Pcg64::seed_from_u64(first.wrapping_add(index as u64))
    }
}

pub fn normal(rng: &mut Pcg64) -> f64 {
    rng.sample(StandardNormal)
}

/// Log-normal, with a mean of 1.
pub fn about_one(spread: f64, rng: &mut Pcg64) -> f64 {
    (spread * normal(rng) - spread * spread / 2.0).exp()
}

pub fn log_uniform(low: f64, high: f64, rng: &mut Pcg64) -> f64 {
    low * (high / low).powf(rng.random())
}

/// A unit vector, as likely in one direction as in any other.
pub fn direction<const N: usize>(rng: &mut Pcg64) -> [f64; N] {
    let vector = [(); N].map(|()| normal(rng));
    let length = vector.iter().map(|part| part * part).sum::<f64>().sqrt();
    vector.map(|part| part / length)
}
