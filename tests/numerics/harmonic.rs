//! The default engine's iteration against float64. It is approximate by design, so the classes here
//! are smooth on the scale of a voxel, and the detector covers them evenly, as real ones do.

use ndarray::{Array2, Array3, Axis};

use crate::compare::assert_close;
use crate::problem::{Problem, Recipe, SMALL, current_model, fetch};
use crate::updates::{self, Fits};

const SIZE: usize = 29;

/// `contrast` is that of the lobes, which have no symmetry.
fn lobes(n_classes: usize, contrast: f64) -> Array3<f64> {
    Array3::from_shape_fn((n_classes, SIZE, SIZE), |(t, m, n)| {
        let [x, y] = [m, n].map(|at| at as f64 - (SIZE / 2) as f64);
        let (along, across) = (0.2 + 0.07 * t as f64, 0.3 - 0.05 * t as f64);
        let lobes = (along * x + 0.6).sin() * (across * y + t as f64).cos();
        (1.0 + contrast * lobes) * (-(x * x + y * y) / 250.0).exp()
    })
}

/// Frames drawn from classes of more contrast than the model's, so that a step has far to go.
pub fn problem(backgrounds: usize, masks: bool) -> Problem {
    let grid = (0..SIZE * SIZE).map(|i| ((i / SIZE) as f64 - 13.7, (i % SIZE) as f64 - 14.2));
    let pixels: Vec<(f64, f64)> =
        grid.filter(|(x, y)| (2.0..13.0).contains(&x.hypot(*y))).collect();
    let recipe = Recipe {
        frames: 400,
        pixels: pixels.len(),
        rotations: 16,
        size: SIZE,
        backgrounds,
        masks,
        ..SMALL
    };
    let mut problem = Recipe { odd_frames: false, ..recipe }.make();
    let unit = problem.experiment.voxel_size;
    (problem.experiment.x, problem.experiment.y) =
        pixels.iter().map(|(x, y)| (unit * x, unit * y)).unzip();
    problem.model.classes = lobes(recipe.classes, 0.9);
    problem.draw_counts(1);
    problem.model.classes = lobes(recipe.classes, 0.5);
    problem
}

#[test]
fn the_harmonic_step_matches() {
    // Posteriors from broad to sharp, which the engine adds up in different ways.
    for (backgrounds, masks, beta, fluence) in [
        (0, false, 0.1, true),
        (0, false, 1.0, true),
        (0, true, 1.0, true),
        (0, true, 0.1, false),
        (1, true, 1.0, true),
    ] {
        let problem = problem(backgrounds, masks);
        let fits = Fits { fluence, background_weights: true, backgrounds: false };
        let (right, exposure) = updates::auto(&problem.experiment, &problem.model, beta, fits);
        let (beta, fitted) = (beta.to_string(), u8::from(fluence).to_string());
        let options = [
            ("engine", "harmonic"),
            ("prior", "0"),
            ("beta", &beta),
            ("fit_fluence", &fitted),
            ("find_blanks", "0"),
        ];
        for (setup, mut plan) in problem.plans(&options) {
            plan.iterate(1).unwrap();
            let (found, what) = (current_model(&mut plan), (backgrounds, masks, &beta, setup));
            // The rings smooth a class's photon noise, so compare blocks of 3 x 3 voxels.
            let blocks = |classes: &Array3<f64>| {
                let photons = classes * &exposure;
                let sums = photons.exact_chunks((1, 3, 3)).into_iter().map(|block| block.sum());
                Array2::from_shape_vec((3, 81), sums.collect()).unwrap()
            };
            let [before, after, found_after] =
                [&problem.model.classes, &right.classes, &found.classes].map(blocks);
            let distance = |other: &Array2<f64>| (other - &after).powi(2).sum().sqrt();
            let (error, step) = (distance(&found_after), distance(&before));
            // Under background a step's length is that of the frames' level, and not their own. That
            // its goal is the same is held by tests/recovery/engines.rs.
            let allowed = if backgrounds > 0 { 0.25 } else { 0.1 };
            assert!(error < allowed * step, "{what:?}: off by {error} in a step of {step}");
            assert_close(&found.fluence, &right.fluence, (0.02, 0.1), ("w", &what));
            assert_close(&found.class_weights, &right.class_weights, (0.01, 0.0), ("pi", &what));
            if !fluence {
                let right = problem.experiment.frame_likelihoods(&problem.model).sum();
                let found = fetch::<ndarray::Ix1>(&mut plan, "history_log_likelihood")[0];
                assert!((found / right - 1.0).abs() < 2e-3, "{what:?}: {found} for {right}");
            }
        }
    }
}

#[test]
fn harmonic_results_are_exact() {
    for backgrounds in [0, 1] {
        let problem @ Problem { experiment, model } = &problem(backgrounds, true);
        let posterior =
            experiment.posterior(&experiment.log_likelihoods(model), &model.class_weights, 1.0);
        let mut plan = problem.plan(&[("engine", "harmonic")]);
        let (occupancy, likelihoods) =
            (posterior.sum_axis(Axis(2)), experiment.frame_likelihoods(model));
        assert_close(&fetch(&mut plan, "occupancy"), &occupancy, (2e-3, 0.1), backgrounds);
        assert_close(
            &fetch(&mut plan, "frame_log_likelihood"),
            &likelihoods,
            (1e-5, 0.0),
            backgrounds,
        );
    }
}
