//! The getters against float64: expand, score and normalise. These classes are noise, which only the
//! direct engine is made for.

use emc2d::Plan;
use ndarray::{Array1, Array3, ArrayView1, Axis, s};

use crate::compare::assert_close;
use crate::oracle::Experiment;
use crate::problem::{Problem, Recipe, SMALL, awkward, fetch};

/// Float32 leaves scores this close, which is also the relative error of a probability.
const PROBABILITY: f64 = 2e-3;

/// The awkward problems with unequal class weights, and some with symmetry and fixed classes.
fn problems() -> impl Iterator<Item = (Recipe, Problem)> {
    let special = [0, 1].into_iter().flat_map(|backgrounds| {
        [(2, 0), (3, 1), (1, 3)].map(|(symmetry, fixed_classes)| Recipe {
            symmetry,
            fixed_classes,
            backgrounds,
            ..SMALL
        })
    });
    awkward().chain(special).map(|recipe| {
        let mut problem = recipe.make();
        let weights = Array1::linspace(1.0, 3.0, recipe.classes);
        problem.model.class_weights = &weights / weights.sum();
        (recipe, problem)
    })
}

/// Runs a check on every plan of a problem, with the right `logR` and `P`.
fn for_each_plan(check: impl Fn(&Problem, &mut Plan, &Array3<f64>, &Array3<f64>, &str)) {
    for (recipe, problem) in problems() {
        let scores = problem.experiment.log_likelihoods(&problem.model);
        let posterior = problem.experiment.posterior(&scores, &problem.model.class_weights, 1.0);
        for (setup, mut plan) in problem.plans(&[("engine", "direct")]) {
            check(&problem, &mut plan, &scores, &posterior, &format!("{recipe:?} {setup}"));
        }
    }
}

fn greatest(values: ArrayView1<f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, |greatest, &value| greatest.max(value))
}

/// The class and rotation that a reported class and angle stand for.
fn state(experiment: &Experiment, class: i32, angle: f64) -> (usize, usize) {
    let t = usize::try_from(class).unwrap();
    let on_grid =
        (0..experiment.rotations).find(|&r| (experiment.angle(t, r) - angle).abs() < 1e-9);
    (t, on_grid.unwrap_or_else(|| panic!("class {t} has no angle {angle}")))
}

#[test]
fn log_likelihoods_match() {
    for_each_plan(|problem, plan, scores, _, what| {
        let n_frames = scores.dim().0;
        // A score is a sum of terms of either sign, each about as large as its photons.
        let tolerance = (2e-6, greatest(problem.experiment.photons().view()));
        assert_close(&plan.log_likelihoods(0..n_frames).unwrap(), scores, tolerance, what);
        let later = plan.log_likelihoods(n_frames / 2..n_frames).unwrap();
        assert_close(&later, &scores.slice(s![n_frames / 2.., .., ..]), tolerance, what);
        let mixed = problem.experiment.frame_likelihoods(&problem.model);
        assert_close(&fetch(plan, "frame_log_likelihood"), &mixed, tolerance, what);
    });
}

#[test]
fn assignments_and_occupancy_match() {
    for_each_plan(|Problem { experiment, .. }, plan, _, posterior, what| {
        let occupancy = posterior.sum_axis(Axis(2));
        assert_close(&fetch(plan, "occupancy"), &occupancy, (PROBABILITY, 0.1), what);
        assert_eq!(fetch(plan, "photons"), experiment.photons(), "{what}");
        let (found, active) = (plan.assignments().unwrap(), experiment.active());
        for d in 0..occupancy.nrows() {
            let (class, angle, probability) =
                (found.classes[d], found.angles[d], found.probabilities[d]);
            if !active.contains(&d) {
                assert_eq!((class, angle, probability), (-1, 0.0, 0.0), "{what}");
                continue;
            }
            let (t, r) = state(experiment, class, angle);
            assert!((probability - occupancy[[d, t]]).abs() < PROBABILITY, "{what}: frame {d}");
            assert!(
                occupancy[[d, t]] > greatest(occupancy.row(d)) - PROBABILITY,
                "{what}: frame {d}"
            );
            let best = greatest(posterior.slice(s![d, t, ..]));
            assert!(posterior[[d, t, r]] > best * (1.0 - PROBABILITY), "{what}: frame {d}");
        }
    });
}

#[test]
fn the_posterior_lists_the_likeliest_states() {
    for_each_plan(|Problem { experiment, .. }, plan, _, posterior, what| {
        // A class that does not turn is one state.
        let mut posterior = posterior.clone();
        let mut fixed = posterior.slice_mut(s![.., experiment.rotating_classes.., ..]);
        fixed *= experiment.rotations as f64;
        fixed.slice_mut(s![.., .., 1..]).fill(0.0);

        let (n_frames, n_classes, _) = posterior.dim();
        let n_states = n_classes.min(3);
        let found = plan.posterior(0..n_frames, n_states).unwrap();
        for d in experiment.active() {
            let mut sorted: Vec<f64> = posterior.slice(s![d, .., ..]).iter().copied().collect();
            sorted.sort_by(|a, b| b.total_cmp(a));
            let leaders = ArrayView1::from(&sorted[..n_states]);
            assert_close(&found.probabilities.row(d), &leaders, (PROBABILITY, 1e-6), what);
            let named = Array1::from_shape_fn(n_states, |k| {
                let (t, r) = state(experiment, found.classes[[d, k]], found.angles[[d, k]]);
                posterior[[d, t, r]]
            });
            assert_close(&named, &leaders, (2.0 * PROBABILITY, 1e-6), what);
        }
    });
}

#[test]
fn expected_counts_match() {
    for_each_plan(|Problem { experiment, model }, plan, _, _, what| {
        let (tomograms, used) = (experiment.tomograms(&model.classes), experiment.used());
        let found = plan.assignments().unwrap();
        for d in experiment.active() {
            let right =
                model.expected(&tomograms, d, state(experiment, found.classes[d], found.angles[d]));
            let counts = plan.expected_counts(d).unwrap();
            let [counts, right] = [counts, right].map(|image| image.select(Axis(0), &used));
            assert_close(&counts, &right, (1e-9, 1e-2), what);
        }
    });
}

/// Frames of 4e7 photons, 1e6 of them in one pixel, and classes that differ by a few nats in all.
fn bright_problem(backgrounds: usize) -> Problem {
    let recipe = Recipe {
        frames: 6,
        pixels: 1500,
        size: 25,
        classes: 4,
        backgrounds,
        brightness: 2.7e4,
        odd_frames: false,
        ..SMALL
    };
    let mut problem = recipe.make();
    let hot = problem.experiment.orienting()[0];
    problem.experiment.correction[hot] = 50.0;
    let first = problem.model.classes.index_axis(Axis(0), 0).to_owned();
    for mut class in problem.model.classes.outer_iter_mut().skip(1) {
        class.zip_mut_with(&first, |voxel, first| {
            *voxel = first + 4e-4 * (*voxel - recipe.brightness)
        });
    }
    problem.draw_counts(recipe.seed);
    problem
}

#[test]
fn bright_frames_keep_the_differences_between_leading_states() {
    for backgrounds in [0, 1] {
        let problem @ Problem { experiment, model } = &bright_problem(backgrounds);
        assert!(greatest(experiment.photons().view()) > 4e7);
        assert!(experiment.counts.iter().any(|&count| count > 1e6));
        let scores = experiment.log_likelihoods(model);
        let posterior = experiment.posterior(&scores, &model.class_weights, 1.0);
        let occupancy = posterior.sum_axis(Axis(2));
        assert!(occupancy.iter().filter(|share| (0.05..0.95).contains(*share)).count() > 6);

        for (setup, mut plan) in problem.plans(&[("engine", "direct")]) {
            let what = (backgrounds, setup);
            assert_close(&fetch(&mut plan, "occupancy"), &occupancy, (0.01, 0.1), &what);
            let error = plan.log_likelihoods(0..scores.dim().0).unwrap() - &scores;
            for (error, _) in error.iter().zip(&posterior).filter(|&(_, &share)| share > 1e-3) {
                assert!(error.abs() < 0.01, "{what:?}: a leading state's score is off by {error}");
            }
        }
    }
}
