//! How far harmonic scores can be trusted, when they only shortlist states that are then scored exactly.

/// The measured bound on a score's error, in nats: a constant, a part that grows as the photons'
/// noise (without and with a background), and one that grows as the photons, from the grid's blur.
const LEAST_ERROR: f64 = 2.0;
const NOISE: [f64; 2] = [0.1, 0.2];
const BLUR: f64 = 0.002;

/// How far harmonic scores may misplace one leading state against another.
pub fn score_error(photons: f64, has_background: bool) -> f32 {
    (LEAST_ERROR + NOISE[usize::from(has_background)] * photons.sqrt() + BLUR * photons) as f32
}
