//! What must give the same bits.

use std::sync::LazyLock;

use emc2d::Plan;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::problem::{Options, Problem, Recipe, SMALL, backend, current_model, fetch};

/// Enough for annealing and class moves to have had their turn.
const ITERATIONS: usize = 10;

const METHODS: [&Options; 4] = [
    &[("engine", "direct")],
    &[("engine", "harmonic")],
    &[("fit_backgrounds", "1"), ("threads", "3"), ("memory_limit", "1")],
    &[("method", "classic")],
];

static PROBLEMS: LazyLock<[Problem; 2]> =
    LazyLock::new(|| [0, 2].map(|backgrounds| Recipe { frames: 60, backgrounds, ..SMALL }.make()));

/// Everything about a run that the same calls must reproduce.
pub fn outcome(plan: &mut Plan) -> impl PartialEq + use<> {
    let history = fetch::<ndarray::Ix1>(plan, "history_log_likelihood");
    let facts = ["iteration", "converged", "n_frames"].map(|name| plan.get_int(name).unwrap());
    (current_model(plan), history, facts, plan.assignments().unwrap().angles)
}

#[test]
fn the_seed_alone_decides_a_run() {
    for (problem, options) in
        PROBLEMS.iter().flat_map(|problem| METHODS.map(|options| (problem, options)))
    {
        let [first, again, other] = ["7", "7", "8"].map(|seed| {
            let mut plan = problem.unstarted_plan(&[options, &[("seed", seed)]].concat());
            plan.iterate(ITERATIONS).unwrap();
            outcome(&mut plan)
        });
        assert!(first == again && first != other, "{options:?}");
    }
}

fn use_every_getter(plan: &mut Plan) {
    // Some are refused before the first iteration, which must do no harm either.
    let _ = plan.assignments();
    let _ = plan.log_likelihoods(0..4);
    let _ = plan.posterior(2..9, 2);
    let _ = plan.expected_counts(0);
    for name in
        ["classes", "coverage", "occupancy", "misfit", "class_resolution", "class_duplicate_of"]
    {
        let found = plan.array(name);
        assert!(found.is_ok() || plan.get_int("iteration").unwrap() == 0, "{name}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn neither_pauses_nor_getters_alter_a_run(
        problem in 0..2_usize,
        method in 0..METHODS.len(),
        legs in prop::collection::vec((any::<bool>(), 0..5_usize), 2..6),
    ) {
        let [mut paused, mut straight] = [(); 2].map(|()| PROBLEMS[problem].unstarted_plan(METHODS[method]));
        for &(looks, iterations) in &legs {
            if looks {
                use_every_getter(&mut paused);
            }
            paused.iterate(iterations).unwrap();
        }
        paused.iterate(1).unwrap();
        straight.iterate(1 + legs.iter().map(|leg| leg.1).sum::<usize>()).unwrap();
        prop_assert!(outcome(&mut paused) == outcome(&mut straight));
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let setups: [(usize, &Options); 7] = [
        (0, &[("engine", "direct")]),
        (0, &[("engine", "harmonic")]),
        (0, &[("engine", "harmonic"), ("fixed_classes", "1"), ("memory_limit", "3000000")]),
        (2, &[("engine", "direct"), ("fit_backgrounds", "1")]),
        (2, &[("engine", "harmonic"), ("fit_backgrounds", "1")]),
        (1, &[("engine", "harmonic"), ("fit_fluence", "0"), ("memory_limit", "3000000")]),
        (1, &[("method", "classic"), ("beta", "1")]),
    ];
    for (backgrounds, options) in setups.into_iter().filter(|_| backend() == "cpu") {
        // Enough frames for several batches, and for several tasks on each table.
        let (frames, iterations) = if options[0].0 == "method" { (100, 2) } else { (4500, 6) };
        let problem =
            Recipe { frames, backgrounds, rotations: 30, brightness: 0.3, ..SMALL }.make();
        let [one, two, many] = ["1", "2", "13"].map(|threads| {
            let mut plan = problem
                .unstarted_plan(&[options, &[("threads", threads), ("beta_growth", "3")]].concat());
            plan.iterate(iterations).unwrap();
            (
                outcome(&mut plan),
                ["occupancy", "coverage", "misfit"].map(|name| plan.array(name).unwrap()),
            )
        });
        assert!(one == two && one == many, "{options:?} under {backgrounds}");
    }
}
