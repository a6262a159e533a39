//! The backend under test against the CPU, over several iterations. These are ignored unless asked
//! for, since with the default backend they would hold the CPU against itself.

use emc2d::Plan;

use crate::compare::assert_close;
use crate::problem::{Options, Problem, Recipe, SMALL, backend, current_model};
use crate::repeatability::outcome;

fn assert_same_model(found: &mut Plan, right: &mut Plan, what: impl std::fmt::Debug) {
    assert_eq!(found.get("active_backend").unwrap().to_string(), backend());
    assert_ne!(backend(), "cpu", "set EMC2D_TEST_BACKEND");
    let [found, right] = [found, right].map(current_model);
    assert_close(
        &found.classes,
        &right.classes,
        (5e-3, right.classes.mean().unwrap()),
        ("I", &what),
    );
    assert_close(&found.fluence, &right.fluence, (5e-3, 0.1), ("w", &what));
    assert_close(&found.background_weights, &right.background_weights, (5e-3, 0.3), ("b", &what));
    assert_close(&found.backgrounds, &right.backgrounds, (5e-3, 0.1), ("B", &what));
}

fn assert_runs_agree(problem: &Problem, options: &Options, memory_limit: &str, iterations: usize) {
    let setups = [[("memory_limit", memory_limit)], [("backend", "cpu")]];
    let [mut found, mut right] = setups.map(|setup| {
        let mut plan = problem.unstarted_plan(&[options, &setup, &[("engine", "direct")]].concat());
        plan.iterate(iterations).unwrap();
        plan
    });
    assert_same_model(&mut found, &mut right, (options, memory_limit));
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

/// Two iterations, with a change between them to something that the device keeps.
fn assert_change_is_seen(what: &str, change: impl Fn(&mut Plan)) {
    let problem = Recipe { seed: 1, ..SMALL }.make();
    let [mut found, mut right] = [backend(), "cpu".into()].map(|backend| {
        let mut plan = problem.plan(&[("backend", &backend), ("engine", "direct")]);
        plan.iterate(1).unwrap();
        change(&mut plan);
        plan.iterate(1).unwrap();
        plan
    });
    assert_same_model(&mut found, &mut right, what);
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
    let problem = Recipe { backgrounds: 1, ..SMALL }.make();
    let run = || {
        let mut plan = problem.unstarted_plan(&[]);
        plan.iterate(6).unwrap();
        outcome(&mut plan)
    };
    let alone = run();
    std::thread::scope(|scope| {
        for other in [scope.spawn(run), scope.spawn(run)] {
            assert!(other.join().unwrap() == alone);
        }
    });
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
}
