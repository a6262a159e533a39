//! The harmonic engine's results against the direct engine's.

use emc2d::{Detector, Frames};
use ndarray::{Array1, Array2, Axis, s};

use crate::mixture::{Mixture, Recipe, converged};

/// Results under the harmonic engine come from a shortlist. With `--nocapture` this prints how
/// often that misses the best state.
#[test]
fn the_shortlist_holds_the_states_that_matter() {
    let cases = [
        ("bright", 20_000.0, 0.0, 10),
        ("medium", 500.0, 0.0, 10),
        ("dim", 40.0, 0.0, 10),
        ("flat", 8.0, 0.0, 1),
        ("under background", 500.0, 500.0, 10),
    ];
    for (name, photons, background_photons, iterations) in cases {
        let mixture =
            Mixture::new(&Recipe { background_photons, ..Recipe::new(&[500; 4], photons) });
        let mut trained = mixture.plan(4, &[("split_merge", "0")]);
        trained.iterate(iterations).unwrap();
        let [direct, harmonic] = ["direct", "harmonic"].map(|engine| {
            let mut plan = mixture.plan(4, &[("engine", engine)]);
            for array in ["classes", "class_weights", "fluence", "background_weights"] {
                plan.set_array(array, trained.array(array).unwrap().view()).unwrap();
            }
            (
                plan.assignments().unwrap(),
                plan.array("frame_log_likelihood").unwrap(),
                plan.array("occupancy").unwrap(),
            )
        });

        let differs = |frame: &usize| {
            (direct.0.classes[*frame], direct.0.angles[*frame])
                != (harmonic.0.classes[*frame], harmonic.0.angles[*frame])
        };
        let largest = |difference: ndarray::ArrayD<f64>| {
            difference.fold(0.0, |largest, value| value.abs().max(largest))
        };
        let (misses, likelihood, occupancy) = (
            (0..2000).filter(differs).count(),
            largest(direct.1 - harmonic.1),
            largest(direct.2 - harmonic.2),
        );
        println!(
            "{name}: {misses} of 2000 best states differ; log-likelihood within {likelihood:.1e}, occupancy within {occupancy:.1e}"
        );
        assert!(misses <= 1 && likelihood < 1e-3 + 3e-6 * photons && occupancy < 2e-3, "{name}");
    }
}

/// One update by each engine from the same model, with posteriors from broad to sharp, and with
/// pixels that are merged but do not orient.
#[test]
fn both_engines_make_the_same_update() {
    let mixture = Mixture::new(&Recipe::new(&[400; 3], 500.0));
    let mut trained = mixture.plan(3, &[]);
    trained.iterate(8).unwrap();
    let start = trained.array("classes").unwrap();
    for (beta, reach, fit_fluence) in
        [("0.02", "0", "1"), ("1", "0", "1"), ("1", "12", "1"), ("0.02", "12", "0")]
    {
        let [direct, harmonic] = ["direct", "harmonic"].map(|engine| {
            let mut plan = mixture.plan(
                3,
                &[
                    ("engine", engine),
                    ("beta", beta),
                    ("orient_max_radius", reach),
                    ("fit_fluence", fit_fluence),
                ],
            );
            plan.set_array("classes", start.view()).unwrap();
            plan.iterate(1).unwrap();
            plan.array("classes").unwrap()
        });
        let weights = trained.array("coverage").unwrap();
        let error = (((&direct - &harmonic).powi(2) * &weights).sum()
            / (direct.powi(2) * weights).sum())
        .sqrt();
        assert!(error < 0.03, "beta {beta}, reach {reach}: {error}");
    }
}

/// Spectra are kept for none, some and all of the frames, and not past a change of frames.
#[test]
fn kept_spectra_change_nothing_but_rounding() {
    let [first, second] =
        [1, 2].map(|seed| Mixture::new(&Recipe { seed, ..Recipe::new(&[101; 3], 500.0) }));
    let [none, some, all] = ["1", "300000", "0"].map(|limit| {
        let mut plan = first.plan(3, &[("engine", "harmonic"), ("memory_limit", limit)]);
        plan.iterate(2).unwrap();
        plan.set_frames(second.frames()).unwrap();
        plan.iterate(1).unwrap();
        plan.classes().unwrap()
    });
    for kept in [some, all] {
        let error = ((&kept - &none).powi(2).sum() / none.powi(2).sum()).sqrt();
        assert!(error < 1e-5, "{error}");
    }
}

/// The harmonic engine only approximates a background that is not round, but must do so without bias.
#[test]
fn both_engines_settle_on_the_same_classes_under_a_streak() {
    let mixture =
        Mixture::new(&Recipe { background_photons: 1500.0, ..Recipe::new(&[700; 2], 400.0) });
    let start = converged(mixture.plan(2, &[("engine", "harmonic")])).array("classes").unwrap();
    let [mut direct, mut harmonic] = ["direct", "harmonic"].map(|engine| {
        let mut plan = mixture.plan(2, &[("engine", engine), ("split_merge", "0")]);
        let parts = ndarray::stack![Axis(0), mixture.diffuse, mixture.streak];
        plan.set_backgrounds(parts.view()).unwrap();
        plan.set_array("classes", start.view()).unwrap();
        plan.iterate(10).unwrap();
        plan
    });
    let weights = direct.array("coverage").unwrap();
    let [right, found] = [&mut direct, &mut harmonic].map(|plan| plan.array("classes").unwrap());
    let error =
        (((&right - found).powi(2) * &weights).sum() / (right.powi(2) * weights).sum()).sqrt();
    assert!(error < 0.05, "{error}");
    let [right, found] = [&mut direct, &mut harmonic]
        .map(|plan| plan.array("background_weights").unwrap().sum_axis(Axis(0)));
    assert!(
        (&found / &right).iter().all(|ratio| (ratio - 1.0).abs() < 0.01),
        "{found} for {right}"
    );
}

/// A large detector has no table of its pixels for each level of background.
#[test]
fn many_ignored_pixels_change_nothing_under_background() {
    let mixture =
        Mixture::new(&Recipe { background_photons: 300.0, ..Recipe::new(&[30; 2], 600.0) });
    let n_seen = mixture.pixels.len();
    let [small, large] = [n_seen, 140_000].map(|n_pixels| {
        let (x, y): (Vec<f64>, Vec<f64>) =
            mixture.pixels.iter().copied().cycle().take(n_pixels).unzip();
        let mask = Vec::from_iter((0..n_pixels).map(|i| if i < n_seen { 0 } else { 2 }));
        let (mut counts, mut background) = (Array2::zeros((60, n_pixels)), Array1::zeros(n_pixels));
        counts.slice_mut(s![.., ..n_seen]).assign(&mixture.counts);
        background.slice_mut(s![..n_seen]).assign(&(&mixture.diffuse + &mixture.streak));
        let mut plan = mixture.plan(2, &[("engine", "harmonic"), ("beta", "0.1")]);
        plan.set_detector(Detector::new(&x, &y, None, Some(&mask)).unwrap()).unwrap();
        plan.set_frames(Frames::from_dense(counts.view()).unwrap()).unwrap();
        plan.set_backgrounds(background.view().insert_axis(Axis(0))).unwrap();
        plan.iterate(2).unwrap();
        plan.array("classes").unwrap()
    });
    assert!((&small - large).abs().sum() < 1e-4 * small.sum());
}
