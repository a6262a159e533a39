//! As plain expectation-maximisation, `auto` never lowers the likelihood.

use crate::problem::{Options, PLAIN_EM, Recipe, SMALL, current_model};

const ITERATIONS: usize = 25;

/// Starts from the model of another problem, and judges each iteration in float64.
fn assert_climbs(recipe: Recipe, options: &Options) {
    let recipe = Recipe { frames: 60, masks: false, ..recipe };
    let mut problem = recipe.make();
    problem.model = Recipe { seed: recipe.seed + 100, ..recipe }.make().model;
    let mut plan = problem.plan(&[&PLAIN_EM[..], &[("beta", "1")], options].concat());
    let mut climb = vec![problem.experiment.frame_likelihoods(&problem.model).sum()];
    let mut reported = Vec::new();
    for _ in 0..ITERATIONS {
        plan.iterate(1).unwrap();
        climb.push(problem.experiment.frame_likelihoods(&current_model(&mut plan)).sum());
        reported.push(plan.get_real("log_likelihood").unwrap());
    }
    let never_falls =
        |series: &[f64]| series.windows(2).all(|pair| pair[1] >= pair[0] - 1e-6 * pair[0].abs());
    let what = format!("{recipe:?} {options:?}\nreported {reported:?}\nfloat64 {climb:?}");
    assert!(never_falls(&reported), "{what}");
    assert!(climb[ITERATIONS] > climb[0] + 1e-3 * climb[0].abs(), "{what}");
    // While the fluence is fitted, an iteration scores each state at its own fluence. The float64
    // figure has one fluence a frame, and under background that one can dip as a frame changes state.
    if recipe.backgrounds == 0 || options.contains(&("fit_fluence", "0")) {
        assert!(never_falls(&climb), "{what}");
    }
}

fn assert_climbs_when_dim_and_bright(recipe: Recipe, options: &Options) {
    for (brightness, seed) in [(0.03, 1), (0.5, 2), (40.0, 3)] {
        assert_climbs(Recipe { brightness, seed, ..recipe }, options);
    }
}

#[test]
fn without_background() {
    assert_climbs_when_dim_and_bright(SMALL, &[]);
    assert_climbs_when_dim_and_bright(SMALL, &[("fit_fluence", "0")]);
}

#[test]
fn with_backgrounds() {
    assert_climbs_when_dim_and_bright(Recipe { backgrounds: 1, ..SMALL }, &[]);
    assert_climbs_when_dim_and_bright(Recipe { backgrounds: 3, zeros: true, ..SMALL }, &[]);
    let recipe = Recipe { backgrounds: 2, ..SMALL };
    assert_climbs_when_dim_and_bright(recipe, &[("fit_fluence", "0")]);
    assert_climbs_when_dim_and_bright(recipe, &[("fit_background_weights", "0")]);
}

#[test]
fn while_learning_backgrounds() {
    for backgrounds in [1, 2] {
        assert_climbs_when_dim_and_bright(
            Recipe { backgrounds, ..SMALL },
            &[("fit_backgrounds", "1")],
        );
    }
}

#[test]
fn while_learning_backgrounds_at_fixed_fluence() {
    let options = [("fit_backgrounds", "1"), ("fit_fluence", "0")];
    assert_climbs_when_dim_and_bright(Recipe { backgrounds: 2, ..SMALL }, &options);
}

#[test]
fn with_symmetry_a_fixed_class_and_damping() {
    let recipe = Recipe { symmetry: 2, fixed_classes: 1, ..SMALL };
    assert_climbs_when_dim_and_bright(recipe, &[("damping", "0.3")]);
}
