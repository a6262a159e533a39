//! However the frames are shared out, the run is that of one process.

use std::sync::atomic::Ordering;

use emc2d::{Detector, Frames, Plan};
use ndarray::{Array1, Array2, Axis, s};
use rand::{RngExt, SeedableRng};

use crate::mixture::{Mixture, ROTATIONS, Recipe, converged};
use crate::team::*;

const MODEL: [&str; 8] = [
    "classes",
    "class_weights",
    "backgrounds",
    "history_log_likelihood",
    "history_mutual_information",
    "history_model_change",
    "history_beta",
    "history_moves",
];

#[track_caller]
fn assert_one_model(plans: &mut [Plan]) {
    for name in MODEL {
        let arrays: Vec<_> = plans.iter_mut().map(|plan| plan.array(name).unwrap()).collect();
        assert!(
            arrays.iter().all(|array| *array == arrays[0]),
            "the ranks' {name} have drifted apart"
        );
    }
}

#[track_caller]
fn assert_same_run(plans: &mut [Plan], alone: &mut Plan, case: &str) {
    assert_one_model(plans);
    for name in MODEL.into_iter().chain(["fluence", "background_weights"]) {
        let found =
            if MODEL.contains(&name) { plans[0].array(name).unwrap() } else { joined(plans, name) };
        assert_close(&found, &alone.array(name).unwrap(), 1e-4, &format!("{name} with {case}"));
    }
}

fn assert_five_iterations_agree(
    mixture: &Mixture,
    options: Options,
    start: impl Fn(&mut Plan) + Sync,
) {
    let run = |ends| {
        on_ranks(ends, |_, rank| {
            let mut plan = rank.plan(mixture, options);
            start(&mut plan);
            plan.iterate(5).unwrap();
            plan
        })
    };
    let alone = &mut run(&[FRAMES])[0];
    for ends in [TWO, THREE] {
        assert_same_run(&mut run(ends), alone, &format!("{options:?} on {ends:?}"));
    }
}

#[test]
fn five_iterations_agree() {
    let cases: [Options; 5] = [
        &[("engine", "direct")],
        &[("engine", "harmonic")],
        // Without annealing, the third and the fifth iteration try moves.
        &[("beta", "1"), ("engine", "direct"), ("symmetry", "2"), ("fixed_classes", "1")],
        &[("fit_fluence", "0"), ("damping", "0.3"), ("prior", "0")],
        &[("method", "classic")],
    ];
    cases.iter().for_each(|options| assert_five_iterations_agree(&PLAIN, options, |_| ()));
}

#[test]
fn five_iterations_agree_under_background() {
    let cases: [Options; 3] = [
        &[("engine", "direct"), ("beta", "1")],
        &[("engine", "harmonic")],
        &[("fit_backgrounds", "1")],
    ];
    cases
        .iter()
        .for_each(|options| assert_five_iterations_agree(&UNDER_BACKGROUND, options, |_| ()));
    assert_five_iterations_agree(&UNDER_BACKGROUND, &[("background_count", "2")], |plan| {
        plan.set_backgrounds(Array2::zeros((0, 0)).view()).unwrap();
    });
}

#[test]
fn the_classic_search_under_background_spans_the_ranks() {
    assert_five_iterations_agree(
        &UNDER_BACKGROUND,
        &[("method", "classic"), ("beta", "0.5")],
        |_| (),
    );
}

#[test]
fn the_classic_search_takes_as_many_passes_as_a_ranks_memory_needs() {
    // Enough states for three groups of tomograms, of which rank 1 can hold only one at a time.
    let run = |ends| {
        on_ranks(ends, |number, rank| {
            let limit = ["0", "1000"][number];
            let options = [("method", "classic"), ("beta", "1"), ("memory_limit", limit)];
            let mut plan = UNDER_BACKGROUND.without_frames(Plan::new(6, 400).unwrap(), &options);
            plan.set_frames(UNDER_BACKGROUND.frames_in(rank.frames.clone())).unwrap();
            let mut plan = rank.join(plan);
            plan.iterate(1).unwrap();
            plan
        })
    };
    assert_same_run(&mut run(&[5, 12]), &mut run(&[12])[0], "a memory limit");
}

#[test]
fn unlike_ranks_find_the_rare_classes_and_keep_one_model() {
    let mixture = Mixture::new(&Recipe::new(&[400, 200, 60, 40], 300.0));
    let run = |ends| {
        on_ranks(ends, |number, rank| {
            let (threads, simd) = [("1", "auto"), ("3", "auto"), ("2", "portable")][number];
            let options = [("threads", threads), ("simd", simd), ("damping", "0.1")];
            let mut plan = mixture.without_frames(Plan::new(4, ROTATIONS).unwrap(), &options);
            plan.set_frames(mixture.frames_in(rank.frames.clone())).unwrap();
            converged(rank.join(plan))
        })
    };
    let alone = mixture.assert_sorted(&mut run(&[700])[0], 0.97);
    // The frames are sorted by kind, so no rank sees them all.
    let mut plans = run(&[390, 620, 700]);
    assert_one_model(&mut plans);
    assert!(plans[0].array("history_moves").unwrap().sum() > 0.0);
    let labels: Vec<i32> =
        plans.iter_mut().flat_map(|plan| plan.assignments().unwrap().classes).collect();
    assert_eq!(mixture.assert_labelled(&labels, 0.97), alone);
}

#[test]
fn ranks_draw_the_samples_of_one_process() {
    let mixture = Mixture::new(&Recipe::new(&[800; 3], 1500.0));
    let [mut alone, mut three] = [&[2400][..], &[500, 1700, 2400]].map(|ends| {
        on_ranks(ends, |_, rank| {
            let mut plan = rank.plan(&mixture, &[]);
            plan.iterate(1).unwrap();
            // One step on all frames would have left them hot.
            assert!(plan.array("history_beta").unwrap()[0] > 0.9);
            plan
        })
    });
    assert_one_model(&mut three);
    let [found, right] = [&mut three, &mut alone].map(|plans| plans[0].array("classes").unwrap());
    assert_close(&found, &right, 1e-2, "classes");
}

#[test]
fn a_rank_that_labels_holds_its_own_frames_against_the_background() {
    let recipe = Recipe { background_photons: 300.0, ..Recipe::new(&[80; 3], 600.0) };
    let hits = Mixture::new(&recipe);
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let moved_streak = |(x, y): (f64, f64)| 1.2 * (-(y + 0.6 * x).powi(2) / 2.0).exp();
    let blanks = Array2::from_shape_fn((100, hits.diffuse.len()), |(_, i)| {
        let mean = hits.diffuse[i] + moved_streak(hits.pixels[i]);
        rng.sample(rand_distr::Poisson::new(mean).unwrap())
    });
    let warned = on_ranks(TWO, |_, rank| {
        let mut plan = rank.plan(&hits, &[]);
        plan.iterate(1).unwrap();
        plan.take_warnings();
        plan.set_frames(Frames::from_dense(blanks.view()).unwrap()).unwrap();
        plan.label().unwrap();
        plan.take_warnings().concat().contains("has drifted")
    });
    assert_eq!(warned, [true; 2]);
}

#[test]
fn two_backgrounds_are_told_apart_in_the_dimmest_frames() {
    // Every tenth frame is blank, and lights either the upper or the lower half of the detector.
    let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
    let is_upper: Vec<bool> = (0..600).map(|_| rng.random_bool(0.5)).collect();
    let counts = Array2::from_shape_fn((600, 100), |(frame, i)| {
        let background = if (i < 50) == is_upper[frame] { 0.3 } else { 0.02 };
        u8::from(rng.random_bool(background)) + u8::from(frame % 10 > 0)
    });
    let [x, y] =
        [1, 10].map(|step| Vec::from_iter((0..100).map(|i| f64::from(i / step % 10) - 4.5)));
    for ends in [&[600][..], &[100, 600]] {
        let found = on_ranks(ends, |_, rank| {
            let mut plan = Plan::new(1, 4).unwrap();
            plan.set("background_count", 2).unwrap();
            plan.set("fit_backgrounds", false).unwrap();
            plan.set_detector(Detector::new(&x, &y, None, None).unwrap()).unwrap();
            let own = counts.slice_axis(Axis(0), rank.frames.clone().into());
            plan.set_frames(Frames::from_dense(own).unwrap()).unwrap();
            let mut plan = rank.join(plan);
            plan.iterate(1).unwrap();
            plan.array("backgrounds").unwrap()
        });
        let upper =
            found[0].slice(s![.., ..50]).sum_axis(Axis(1)).into_dyn() / found[0].sum_axis(Axis(1));
        assert!((upper[0] - upper[1]).abs() > 0.7, "{upper}");
    }
}

#[test]
fn a_change_to_one_ranks_frames_reopens_the_search_on_all() {
    let run = |ends| {
        on_ranks(ends, |_, rank| {
            let frames = rank.frames.clone();
            let mut plan =
                converged(rank.plan(&PLAIN, &[("split_merge", "0"), ("tolerance", "1")]));
            let done = plan.get_int("iteration").unwrap();
            if frames.end == FRAMES {
                let excluded: Array1<f64> = frames.map(|frame| f64::from(frame >= 200)).collect();
                plan.set_array("excluded", excluded.view().into_dyn()).unwrap();
            }
            let plan = converged(plan);
            assert!(plan.get_int("iteration").unwrap() > done);
            plan
        })
    };
    assert_one_model(&mut run(THREE));
}

#[test]
fn sums_that_differ_in_their_last_bits_do_not_reopen_the_search() {
    let iterations = |error: f64| {
        on_ranks(TWO, |number, rank| {
            let mut plan = PLAIN.without_frames(Plan::new(2, 12).unwrap(), &[("threads", "1")]);
            plan.set_frames(PLAIN.frames_in(rank.frames.clone())).unwrap();
            let mut sum = rank.into_sum();
            // As in any order of adding, a sum is exact if it is whole or has one term.
            let rounding = move |values: &mut [f64]| {
                let own = values.to_vec();
                sum(values)?;
                for (value, own) in values.iter_mut().zip(own) {
                    if value.fract() != 0.0 && own != 0.0 && own != *value {
                        *value *= 1.0 + error * number as f64;
                    }
                }
                Ok(())
            };
            plan.set_sum_callback(number as i64, 2, rounding).unwrap();
            // Each call compares the ranks.
            (1..=60).find(|_| plan.iterate(1).is_ok() && plan.get_int("converged").unwrap() == 1)
        })
    };
    let exact = iterations(0.0);
    assert!(exact[0].is_some());
    assert_eq!(iterations(f64::EPSILON), exact);
}

#[test]
#[ignore = "needs a device in EMC2D_TEST_BACKEND"]
fn a_rank_on_a_device_shares_the_engine_of_one_on_the_cpu() {
    let device = std::env::var("EMC2D_TEST_BACKEND").unwrap();
    let mut plans = on_ranks(TWO, |number, rank| {
        let backend = ["cpu", &device][number];
        let mut plan = rank.plan(&PLAIN, &[("backend", backend), ("engine", "harmonic")]);
        (0..2).for_each(|_| plan.iterate(1).unwrap());
        assert_eq!(plan.get("active_backend").unwrap().to_string(), backend);
        assert_eq!(plan.get("active_engine").unwrap().to_string(), "harmonic");
        assert_eq!(plan.take_warnings(), [""; 0]);
        plan
    });
    let mut alone = on_ranks(&[FRAMES], |_, rank| {
        rank.plan(&PLAIN, &[("backend", "cpu"), ("engine", "harmonic")])
    });
    alone[0].iterate(2).unwrap();
    assert_close(
        &plans[0].array("classes").unwrap(),
        &alone[0].array("classes").unwrap(),
        1e-3,
        "classes",
    );
}

#[test]
fn an_iteration_exchanges_at_most_five_models_whatever_the_frames() {
    let exchanged = |ends: &[usize]| {
        on_ranks(ends, |_, rank| {
            let summed = rank.values_summed.clone();
            let mut plan = rank.plan(&PLAIN, &[]);
            plan.iterate(1).unwrap();
            summed.store(0, Ordering::Relaxed);
            plan.iterate(1).unwrap();
            let in_iteration = summed.swap(0, Ordering::Relaxed);
            plan.array("ring_correlation").unwrap();
            assert_eq!(summed.load(Ordering::Relaxed), 0, "a getter was collective");
            (in_iteration, plan.classes().unwrap().len())
        })[0]
    };
    let (values, model) = exchanged(TWO);
    assert_eq!(exchanged(&[10, 20]).0, values);
    assert!((model..5 * model + 2000).contains(&values), "{values} for a model of {model}");
}

#[test]
fn ranks_on_one_node_share_its_threads() {
    let threads = |ends| {
        on_ranks(ends, |_, rank| {
            rank.plan(&PLAIN, &[("threads", "0")]).get_int("active_threads").unwrap()
        })
    };
    assert_eq!(threads(TWO), [(threads(&[FRAMES])[0] / 2).max(1); 2]);
}

#[test]
fn ranks_that_only_label_converge_as_one_process_does() {
    let mixture =
        Mixture::new(&Recipe { background_photons: 100.0, ..Recipe::new(&[80; 3], 60.0) });
    let classes = converged(mixture.plan(3, &[])).array("classes").unwrap();
    let [mut alone, mut three] = [&[FRAMES], THREE].map(|ends| {
        on_ranks(ends, |_, rank| {
            let mut plan = rank.plan(&mixture, &[("fit_classes", "0")]);
            plan.set_array("classes", classes.view()).unwrap();
            converged(plan)
        })
    });
    for name in ["fluence", "hit_probability"] {
        assert_close(&joined(&mut three, name), &joined(&mut alone, name), 1e-4, name);
    }
}
