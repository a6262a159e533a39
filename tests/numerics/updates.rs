//! One iteration of each method, in float64.

use ndarray::{Array1, Array3, Axis, Zip, s};

use crate::oracle::{Experiment, FLOOR, Model};

/// A class with less probability than this, over all frames, keeps its image under `classic`.
const STARVED: f64 = 1e-6;

/// `weight · (count · log T - T)`, where `T = x · slope + rest` for the unknown `x`.
struct Term {
    weight: f64,
    count: f64,
    slope: f64,
    rest: f64,
}

/// The `x >= 0` at which a sum of terms is greatest. The sum is concave, so bisection finds it.
fn maximise(terms: impl Iterator<Item = Term>) -> f64 {
    let mut terms: Vec<Term> = terms.filter(|term| term.weight * term.slope > 0.0).collect();
    let cost: f64 = terms.iter().map(|term| term.weight * term.slope).sum();
    terms.retain(|term| term.count > 0.0);
    if terms.is_empty() {
        return 0.0;
    }
    let gain = |x: f64, term: &Term| {
        term.weight * term.count * term.slope / (x * term.slope + term.rest).max(FLOOR)
    };
    // The answer without any `rest`, which can only lower it.
    let mut step = terms.iter().map(|term| term.weight * term.count).sum::<f64>() / cost;
    let mut x = 0.0;
    for _ in 0..36 {
        step /= 2.0;
        if terms.iter().map(|term| gain(x + step, term)).sum::<f64>() > cost {
            x += step;
        }
    }
    x
}

/// The published iteration: the posterior, each `w`, each `b` in turn, each `W`, and compress.
/// Also gives each voxel's exposure.
pub fn classic(experiment: &Experiment, old: &Model, beta: f64) -> (Model, Array3<f64>) {
    let Experiment { counts, correction, .. } = experiment;
    let tomograms = experiment.tomograms(&old.classes);
    let posterior =
        experiment.posterior(&experiment.log_likelihoods(old), &old.class_weights, beta);
    let orienting = experiment.orienting();
    let mut new = old.clone();

    for (d, shares) in posterior.outer_iter().enumerate() {
        let best = |slope_and_rest: &dyn Fn(f64, usize) -> (f64, f64)| {
            let places =
                shares.indexed_iter().flat_map(|state| orienting.iter().map(move |&i| (state, i)));
            maximise(places.map(|(((t, r), &weight), i)| {
                let (slope, rest) = slope_and_rest(tomograms[[t, r, i]], i);
                Term { weight, count: counts[[d, i]], slope, rest }
            }))
        };
        let background = old.background(d);
        let fluence = best(&|tomogram, i| (tomogram, background[i]));
        new.fluence[d] = fluence;
        for (l, image) in old.backgrounds.outer_iter().enumerate() {
            new.background_weights[[d, l]] = 0.0;
            let others = new.background(d);
            new.background_weights[[d, l]] =
                best(&|tomogram, i| (image[i], fluence * tomogram + others[i]));
        }
    }

    let backgrounds = new.background_weights.dot(&new.backgrounds);
    let exposure = exposure(&posterior, &new.fluence, experiment.x.len());
    let weighted_views = Array3::from_shape_fn(tomograms.dim(), |(t, r, i)| {
        let tomogram = maximise((0..counts.nrows()).map(|d| Term {
            weight: posterior[[d, t, r]],
            count: counts[[d, i]],
            slope: new.fluence[d],
            rest: backgrounds[[d, i]],
        }));
        exposure[[t, r, i]] * tomogram / correction[i]
    });
    let exposure = experiment.spread(&exposure);
    let merged = ratio(&experiment.spread(&weighted_views), &exposure);
    for (t, shares) in posterior.axis_iter(Axis(1)).enumerate() {
        if shares.sum() >= STARVED {
            new.classes.slice_mut(s![t, .., ..]).assign(&merged.slice(s![t, .., ..]));
        }
    }
    (new, exposure)
}

/// `Σ P[d, t, r] · w[d]`, the same at every pixel.
fn exposure(posterior: &Array3<f64>, fluence: &Array1<f64>, n_pixels: usize) -> Array3<f64> {
    let sums = posterior.map_axis(Axis(0), |frames| frames.dot(fluence));
    Array3::from_shape_fn((sums.nrows(), sums.ncols(), n_pixels), |(t, r, _)| sums[[t, r]])
}

fn ratio(above: &Array3<f64>, below: &Array3<f64>) -> Array3<f64> {
    Zip::from(above)
        .and(below)
        .map_collect(|above, &below| if below > 0.0 { above / below } else { 0.0 })
}

/// What an `auto` iteration fits beside the classes.
#[derive(Clone, Copy, Debug)]
pub struct Fits {
    pub fluence: bool,
    pub background_weights: bool,
    pub backgrounds: bool,
}

/// The photons of every frame, shared between the particle and the backgrounds.
struct Shares {
    /// `[t, r, i]`, summed over frames.
    signal: Array3<f64>,
    /// `[d, l, i]`, summed over states.
    background: Array3<f64>,
}

/// `fluences[d, t, r]` is a frame's fluence in each state.
fn share_out(
    experiment: &Experiment,
    model: &Model,
    fluences: &Array3<f64>,
    posterior: &Array3<f64>,
) -> Shares {
    let tomograms = experiment.tomograms(&model.classes);
    let (n_frames, n_pixels) = experiment.counts.dim();
    let mut shares = Shares {
        signal: Array3::zeros(tomograms.dim()),
        background: Array3::zeros((n_frames, model.backgrounds.nrows(), n_pixels)),
    };
    for ((d, t, r), probability) in posterior.indexed_iter() {
        let background = model.background(d);
        for i in experiment.used() {
            let signal = fluences[[d, t, r]] * tomograms[[t, r, i]];
            let gain =
                probability * experiment.counts[[d, i]] / (signal + background[i]).max(FLOOR);
            shares.signal[[t, r, i]] += gain * signal;
            for (l, weight) in model.background_weights.row(d).indexed_iter() {
                shares.background[[d, l, i]] += gain * weight * model.backgrounds[[l, i]];
            }
        }
    }
    shares
}

/// A first iteration of `auto`, without prior or class moves. Also gives each voxel's exposure.
///
/// It is `I ← I · A'(C Σ P w K / T) / A'(C Σ P w)`. While the fluence is fitted, a frame keeps its
/// number of signal photons `n` from state to state, so that `w = n / Σ W`.
pub fn auto(experiment: &Experiment, old: &Model, beta: f64, fits: Fits) -> (Model, Array3<f64>) {
    let (orienting, photons) = (experiment.orienting(), experiment.photons());
    let sum_orienting = |images: &Array3<f64>| images.select(Axis(2), &orienting).sum_axis(Axis(2));
    let tomograms = experiment.tomograms(&old.classes);
    let totals = sum_orienting(&tomograms);
    let shape = (photons.len(), totals.nrows(), totals.ncols());
    let fluences =
        Array3::from_shape_fn(shape, |(d, t, r)| match (fits.fluence, old.backgrounds.nrows()) {
            (false, _) => old.fluence[d],
            (true, 0) => photons[d] / totals[[t, r]],
            (true, _) => old.fluence[d] * totals.mean().unwrap() / totals[[t, r]],
        });
    let backgrounds = old.background_weights.dot(&old.backgrounds);
    let scores = Array3::from_shape_fn(shape, |(d, t, r)| {
        experiment.poisson_score(d, &orienting, |i| {
            fluences[[d, t, r]] * tomograms[[t, r, i]] + backgrounds[[d, i]]
        })
    });
    let posterior = experiment.posterior(&scores, &old.class_weights, beta);
    let shares = share_out(experiment, old, &fluences, &posterior);

    let state_fluences = if fits.fluence {
        sum_orienting(&shares.signal) / &totals
    } else {
        (&posterior * &fluences).sum_axis(Axis(0))
    };
    let exposure = experiment
        .spread(&Array3::from_shape_fn(tomograms.dim(), |(t, r, _)| state_fluences[[t, r]]));
    let mut new = old.clone();
    let gains = ratio(&experiment.spread(&ratio(&shares.signal, &tomograms)), &exposure);
    Zip::from(&mut new.classes).and(&gains).and(&exposure).for_each(|voxel, gain, &exposure| {
        *voxel *= if exposure > 0.0 { *gain } else { 1.0 };
    });

    let plain = experiment.posterior(&scores, &old.class_weights, 1.0);
    let occupancy = plain.sum_axis(Axis(2));
    // Class weights wait until the classes have cooled.
    if beta > 0.9 {
        new.class_weights = occupancy.sum_axis(Axis(0)) / occupancy.sum();
    }

    let background_photons = sum_orienting(&shares.background);
    if fits.background_weights {
        new.background_weights =
            &background_photons / &old.backgrounds.select(Axis(1), &orienting).sum_axis(Axis(1));
    }
    if fits.backgrounds {
        learn_backgrounds(experiment, &shares, fits, &mut new);
    }
    if fits.fluence {
        fit_fluences(
            experiment,
            &plain,
            &(&photons - &background_photons.sum_axis(Axis(1))),
            &mut new,
        );
    }
    for d in (0..photons.len()).filter(|&d| photons[d] == 0.0) {
        new.fluence[d] = 0.0;
        new.background_weights.row_mut(d).fill(0.0);
    }
    (new, exposure)
}

/// `B = Σ photons / Σ b`, and then the scale that gives fitted weights a mean of 1.
fn learn_backgrounds(experiment: &Experiment, shares: &Shares, fits: Fits, model: &mut Model) {
    let active = experiment.active();
    let weights = model.background_weights.select(Axis(0), &active).sum_axis(Axis(0));
    let counts = shares.background.sum_axis(Axis(0));
    for (l, weight) in weights.indexed_iter() {
        experiment
            .used()
            .into_iter()
            .for_each(|i| model.backgrounds[[l, i]] = counts[[l, i]] / weight);
        let scale = if fits.background_weights { weight / active.len() as f64 } else { 1.0 };
        model.backgrounds.row_mut(l).mapv_inplace(|value| value * scale);
        model.background_weights.column_mut(l).mapv_inplace(|value| value / scale);
    }
}

/// Each frame's fluence in its best state, and then the scale that gives each class's a mean of 1.
fn fit_fluences(
    experiment: &Experiment,
    posterior: &Array3<f64>,
    signal: &Array1<f64>,
    model: &mut Model,
) {
    let totals = experiment
        .tomograms(&model.classes)
        .select(Axis(2), &experiment.orienting())
        .sum_axis(Axis(2));
    let first_greatest = |values: Array1<f64>| {
        (0..values.len()).rev().max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap()
    };
    let mut members = vec![Vec::new(); totals.nrows()];
    for d in experiment.active() {
        let t = first_greatest(posterior.slice(s![d, .., ..]).sum_axis(Axis(1)));
        let r = first_greatest(posterior.slice(s![d, t, ..]).to_owned());
        model.fluence[d] = signal[d] / totals[[t, r]];
        members[t].push(d);
    }
    for (mut class, frames) in model.classes.outer_iter_mut().zip(members) {
        let mean = model.fluence.select(Axis(0), &frames).mean().unwrap_or(1.0);
        class *= mean;
        frames.into_iter().for_each(|d| model.fluence[d] /= mean);
    }
}
