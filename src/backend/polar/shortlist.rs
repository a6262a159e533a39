//! When harmonic scores only shortlist the states that are then scored exactly.

use crate::backend::{Accuracy, Model, Shot};

/// The measured bound on a score's error, in nats: a constant, a part that grows as the photons'
/// noise (without and with a background), and one that grows as the photons, from the grid's blur.
const LEAST_ERROR: f64 = 2.0;
const NOISE: [f64; 2] = [0.1, 0.2];
const BLUR: f64 = 0.002;
/// An iteration loses little by missing a minor state, so it takes this share of the bound.
const SEARCH_SHARE: f64 = 0.2;

/// A background does not turn with the particle. The classes then stand on a typical background,
/// and each photon counts for less where its own is higher, which is too rough for an update.
pub fn is_needed(model: &Model) -> bool {
    model.purpose.accuracy != Accuracy::Search || model.n_backgrounds() > 0
}

/// How far harmonic scores may misplace one leading state against another.
pub fn score_error(model: &Model, shot: &Shot) -> f32 {
    let noise = NOISE[usize::from(model.n_backgrounds() > 0)];
    let bound = LEAST_ERROR + noise * shot.photons.sqrt() + BLUR * shot.photons;
    (if model.purpose.accuracy == Accuracy::Search { SEARCH_SHARE * bound } else { bound }) as f32
}
