//! The backend under test against the CPU, over several iterations. These are ignored unless asked
//! for, since with the default backend they would hold the CPU against itself.

use std::fmt::Debug;

use emc2d::Plan;
use ndarray::{Ix1, Ix2};

use crate::compare::assert_close;
use crate::problem::{Options, Problem, Recipe, SMALL, backend, current_model, fetch};
use crate::repeatability::outcome;

const DIRECT: (&str, &str) = ("engine", "direct");
const HARMONIC: (&str, &str) = ("engine", "harmonic");

fn assert_same_model(found: &mut Plan, right: &mut Plan, tolerance: f64, what: impl Debug) {
    assert_eq!(found.get("active_backend").unwrap().to_string(), backend());
    assert_ne!(backend(), "cpu", "set EMC2D_TEST_BACKEND");
    let [found, right] = [found, right].map(current_model);
    let mean = right.classes.mean().unwrap();
    assert_close(&found.classes, &right.classes, (tolerance, mean), ("I", &what));
    assert_close(&found.fluence, &right.fluence, (tolerance, 0.1), ("w", &what));
    let weights = [&found.background_weights, &right.background_weights];
    assert_close(weights[0], weights[1], (tolerance, 0.3), ("b", &what));
    assert_close(&found.backgrounds, &right.backgrounds, (tolerance, 0.1), ("B", &what));
}

fn assert_runs_agree(problem: &Problem, options: &Options, memory_limit: &str, iterations: usize) {
    let setups = [[("memory_limit", memory_limit)], [("backend", "cpu")]];
    let [mut found, mut right] = setups.map(|setup| {
        let mut plan = problem.unstarted_plan(&[&[DIRECT], options, &setup].concat());
        plan.iterate(iterations).unwrap();
        plan
    });
    assert_same_model(&mut found, &mut right, 5e-3, (options, memory_limit));
}

#[test]
#[ignore = "needs a device"]
fn runs_from_seeding_on_match_the_cpu_in_one_batch_and_in_many() {
    for backgrounds in 0..4 {
        // More frames than a group takes, and more states than two tiles hold.
        let recipe =
            Recipe { frames: 300, pixels: 400, rotations: 50, size: 15, backgrounds, ..SMALL };
        for memory_limit in ["0", "600000"] {
            assert_runs_agree(&recipe.make(), &[("fit_backgrounds", "1")], memory_limit, 3);
            assert_runs_agree(&recipe.make(), &[("method", "classic")], memory_limit, 1);
        }
    }
}

/// From the problem's model, under the harmonic engine. The results come from its shortlists.
fn assert_harmonic_agrees(
    problem: &Problem,
    options: &Options,
    memory_limit: &str,
    iterations: usize,
) {
    let what = (problem.model.backgrounds.nrows(), options, memory_limit);
    let [mut found, mut right] =
        [("memory_limit", memory_limit), ("backend", "cpu")].map(|setup| {
            let mut plan =
                problem.plan(&[&[HARMONIC, ("split_merge", "0"), setup], options].concat());
            plan.iterate(iterations).unwrap();
            plan
        });
    assert_same_model(&mut found, &mut right, 1e-3, what);
    let [found, right] = [found, right].map(|mut plan| {
        (fetch::<Ix2>(&mut plan, "occupancy"), fetch::<Ix1>(&mut plan, "frame_log_likelihood"))
    });
    assert_close(&found.0, &right.0, (1e-3, 1.0), ("occupancy", what));
    assert_close(&found.1, &right.1, (1e-3, 1.0), ("log-likelihood", what));
}

#[test]
#[ignore = "needs a device"]
fn five_harmonic_iterations_match_the_cpu_in_one_batch_and_in_many() {
    // Under the limit a batch is at most a strip, and its frames travel.
    for (backgrounds, masks, options, memory_limit) in [
        (0, false, &[][..], "0"),
        (0, true, &[("fit_fluence", "0"), ("beta", "0.1")], "900000"),
        (1, false, &[], "900000"),
        (2, true, &[("fit_backgrounds", "1")], "0"),
    ] {
        let problem = crate::harmonic::problem(backgrounds, masks);
        assert_harmonic_agrees(&problem, options, memory_limit, 5);
    }
}

/// Small enough for an interpreter of PTX.
#[test]
#[ignore = "needs a device"]
fn five_harmonic_iterations_of_a_few_frames_match_the_cpu() {
    for (backgrounds, memory_limit) in [(0, "0"), (0, "1"), (1, "0"), (1, "1")] {
        let recipe = Recipe { frames: 12, backgrounds, fixed_classes: backgrounds, ..SMALL };
        assert_harmonic_agrees(&recipe.make(), &[], memory_limit, 5);
    }
}

#[test]
#[ignore = "needs a device"]
fn a_harmonic_iteration_matches_the_cpu_at_awkward_sizes() {
    let shapes = [
        // More shots than a piece in each half set.
        Recipe { frames: 2300, ..SMALL },
        // More classes, rotations and harmonics than a tile has rows.
        Recipe { classes: 35, rotations: 7, ..SMALL },
        Recipe { classes: 2, rotations: 150, pixels: 3000, size: 75, brightness: 0.1, ..SMALL },
        // More rings than a strip has columns, and more folds than a band.
        Recipe { pixels: 30_000, size: 151, brightness: 0.02, ..SMALL },
        Recipe { symmetry: 3, fixed_classes: 1, ..SMALL },
        Recipe { rotations: 1, zeros: true, ..SMALL },
        Recipe { brightness: 400.0, fixed_classes: 1, ..SMALL },
    ];
    for (shape, backgrounds) in shapes.into_iter().flat_map(|shape| [(shape, 0), (shape, 3)]) {
        let recipe = Recipe { backgrounds, ..shape };
        println!("{recipe:?}");
        assert_harmonic_agrees(&recipe.make(), &[("fit_backgrounds", "1")], "0", 1);
    }
}

/// Two iterations, with a change between them to something that the device keeps.
fn assert_change_is_seen(what: &str, change: impl Fn(&mut Plan)) {
    let problem = Recipe { seed: 1, ..SMALL }.make();
    for engine in [DIRECT, HARMONIC] {
        let [mut found, mut right] = [backend(), "cpu".into()].map(|backend| {
            let mut plan = problem.plan(&[("backend", &backend), engine]);
            plan.iterate(1).unwrap();
            change(&mut plan);
            plan.iterate(1).unwrap();
            plan
        });
        assert_same_model(&mut found, &mut right, 5e-3, (what, engine));
    }
}

#[test]
#[ignore = "needs a device"]
fn new_frames_and_a_new_mask_replace_those_on_the_device() {
    let other = Recipe { seed: 2, ..SMALL }.make();
    assert_change_is_seen("new frames", |plan| plan.set_frames(other.frames()).unwrap());
    let radius = 3.0 * other.experiment.voxel_size;
    assert_change_is_seen("new mask", |plan| plan.set("orient_min_radius", radius).unwrap());
}

#[test]
#[ignore = "needs a device"]
fn plans_in_two_threads_give_the_bits_of_one_alone() {
    let problem = Recipe { backgrounds: 1, fixed_classes: 1, ..SMALL }.make();
    for engine in [DIRECT, HARMONIC] {
        let run = || {
            let mut plan = problem.unstarted_plan(&[engine, ("fit_backgrounds", "1")]);
            plan.iterate(6).unwrap();
            outcome(&mut plan)
        };
        let alone = run();
        std::thread::scope(|scope| {
            for other in [scope.spawn(run), scope.spawn(run)] {
                assert!(other.join().unwrap() == alone, "{engine:?}");
            }
        });
    }
}

/// Small enough for an interpreter that looks for races.
#[test]
#[ignore = "needs a device"]
fn every_kernel_on_the_least_problem() {
    let least = Recipe {
        frames: 4,
        pixels: 70,
        classes: 2,
        rotations: 3,
        size: 7,
        odd_frames: false,
        ..SMALL
    };
    let bright = Recipe { brightness: 1000.0, backgrounds: 1, ..least }.make();
    assert_runs_agree(&bright, &[("fit_backgrounds", "1")], "0", 1);
    let dim = Recipe { frames: 2, pixels: 900, brightness: 0.005, masks: false, ..least };
    assert_runs_agree(&dim.make(), &[], "0", 1);
    let two_tiles = Recipe { frames: 2, rotations: 33, ..least };
    assert_runs_agree(&two_tiles.make(), &[], "1", 1);
    assert_runs_agree(
        &Recipe { frames: 2, backgrounds: 1, ..least }.make(),
        &[("method", "classic")],
        "0",
        1,
    );
    // With a still class and a background, some shots are listed and the others have delegates.
    let listed = Recipe { backgrounds: 1, fixed_classes: 1, ..least }.make();
    assert_harmonic_agrees(&listed, &[("fit_backgrounds", "1")], "0", 1);
    // Labelling scores the best rotation of each class exactly.
    let [found, right] = [("memory_limit", "0"), ("backend", "cpu")].map(|setup| {
        let mut plan = listed.plan(&[HARMONIC, setup]);
        plan.label().unwrap();
        fetch::<Ix2>(&mut plan, "occupancy")
    });
    assert_close(&found, &right, (1e-3, 1.0), "labels");
}
