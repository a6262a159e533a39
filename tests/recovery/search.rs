//! The class search, given only the number of classes.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, Axis};

use crate::mixture::{ENGINES, Mixture, ROTATIONS, Recipe, converged, correlation};

#[test]
fn recovers_classes_angles_and_fluences_with_either_engine() {
    let mixture = Mixture::new(&Recipe::new(&[250, 200, 200, 150], 500.0));
    for engine in ["direct", "harmonic"] {
        let mut plan = converged(mixture.plan(4, &[("engine", engine)]));
        mixture.assert_sorted(&mut plan, 0.99);
        let (angles, fluences) =
            (plan.assignments().unwrap().angles, plan.array("fluence").unwrap());
        for kind in 0..4 {
            // A class is found at some angle of its own.
            let offsets = mixture.members(kind).map(|frame| angles[frame] - mixture.angles[frame]);
            let common = offsets
                .clone()
                .map(f64::sin)
                .sum::<f64>()
                .atan2(offsets.clone().map(f64::cos).sum());
            let near = offsets
                .clone()
                .filter(|offset| (offset - common).cos() > (TAU / ROTATIONS as f64).cos())
                .count();
            assert!(
                near as f64 >= 0.98 * offsets.count() as f64,
                "{engine}: kind {kind} has {near} good angles"
            );
        }
        let pairs = fluences.iter().copied().zip(mixture.fluences.iter().copied());
        assert!(correlation(pairs) > 0.97, "{engine}");
        assert!((fluences.mean().unwrap() - 1.0).abs() < 1e-6, "{engine}");
    }
}

#[test]
fn finds_a_rare_kind_from_every_seed_and_learns_its_weight() {
    let mixture = Mixture::new(&Recipe { seed: 2, ..Recipe::new(&[700, 400, 150, 60, 25], 600.0) });
    for seed in ["0", "1", "2"] {
        let mut plan = converged(mixture.plan(5, &[("seed", seed)]));
        let classes = mixture.assert_sorted(&mut plan, 0.95);
        let weight = plan.array("class_weights").unwrap()[classes[4]];
        assert!((weight * 1335.0 - 25.0).abs() < 3.0, "seed {seed}: {weight}");
    }
}

#[test]
fn sorts_dim_frames() {
    let mixture = Mixture::new(&Recipe { seed: 3, ..Recipe::new(&[1200, 1200, 1200], 80.0) });
    mixture.assert_sorted(&mut converged(mixture.plan(3, &[])), 0.85);
}

#[test]
fn only_class_moves_revive_a_dead_class() {
    let mixture = Mixture::new(&Recipe::new(&[400, 100, 100], 600.0));
    let mut solved = converged(mixture.plan(3, &[]));
    let classes = mixture.assert_sorted(&mut solved, 0.99);
    // The first class fits no frame, which leaves two classes for three kinds.
    let mut start =
        solved.classes().unwrap().select(Axis(0), &[classes[0], classes[0], classes[1]]);
    let size = start.shape()[1];
    start
        .index_axis_mut(Axis(0), 0)
        .assign(&Array2::from_shape_fn((size, size), |(m, _)| f64::from(m < 8)));
    for (split_merge, moved) in [("0", false), ("1", true)] {
        let mut plan = mixture.plan(3, &[("split_merge", split_merge)]);
        plan.set_array("classes", start.view().into_dyn()).unwrap();
        let mut plan = converged(plan);
        assert_eq!(plan.array("history_moves").unwrap().sum() > 0.0, moved);
        assert_eq!(plan.array("class_empty").unwrap().sum() == 0.0, moved);
        if moved {
            mixture.assert_sorted(&mut plan, 0.99);
        }
    }
}

#[test]
fn junk_ends_in_the_class_that_does_not_rotate() {
    let mixture = Mixture::new(&Recipe { junk: 80, ..Recipe::new(&[250, 250], 500.0) });
    for (seed, engine) in [("0", "direct"), ("1", "direct"), ("2", "harmonic")] {
        let mut plan = converged(
            mixture.plan(3, &[("fixed_classes", "1"), ("seed", seed), ("engine", engine)]),
        );
        assert_eq!(mixture.assert_sorted(&mut plan, 0.99)[2], 2, "seed {seed}");
        let angles = plan.assignments().unwrap().angles;
        assert!(mixture.members(2).all(|frame| angles[frame] == 0.0));
    }
}

fn under_background() -> Mixture {
    Mixture::new(&Recipe { background_photons: 400.0, ..Recipe::new(&[400, 400], 400.0) })
}

#[test]
fn tells_signal_from_a_background_in_any_unit() {
    let mixture = under_background();
    for unit in [1.0, 1e-4] {
        let mut plan = mixture.plan(2, &[]);
        let background = (&mixture.diffuse + &mixture.streak) * unit;
        plan.set_backgrounds(background.view().insert_axis(Axis(0))).unwrap();
        let mut plan = converged(plan);
        mixture.assert_sorted(&mut plan, 0.97);
        let found = plan.array("photons").unwrap().sum()
            - plan.array("background_weights").unwrap().sum() * background.sum();
        assert!(
            (found / mixture.signal_photons - 1.0).abs() < 0.05,
            "{found} of {}",
            mixture.signal_photons
        );
    }
}

#[test]
fn learns_a_streak_that_the_start_lacks() {
    let mixture = under_background();
    let starts = [
        (mixture.diffuse.clone().insert_axis(Axis(0)), ("fit_backgrounds", "1")),
        (Array2::zeros((0, 0)), ("background_count", "1")),
    ];
    for (start, option) in starts {
        let mut plan = mixture.plan(2, &[option]);
        plan.set_backgrounds(start.view()).unwrap();
        let mut plan = converged(plan);
        mixture.assert_sorted(&mut plan, 0.97);

        // Only what is not round can be told from the particles, so compare without the rings' means.
        let ring = |i: usize| mixture.pixels[i].0.hypot(mixture.pixels[i].1) as usize;
        let unround = |image: &Array1<f64>| {
            let mean = |of: usize| {
                (0..image.len())
                    .filter(|&i| ring(i) == of)
                    .map(|i| image[i])
                    .collect::<Array1<f64>>()
                    .mean()
                    .unwrap()
            };
            Array1::from_shape_fn(image.len(), |i| image[i] - mean(ring(i)))
        };
        let learned = unround(&plan.array("backgrounds").unwrap().into_iter().collect());
        let truth = unround(&mixture.streak);
        let strength = learned.dot(&truth) / truth.dot(&truth);
        assert!((strength - 1.0).abs() < 0.1, "{option:?}: {strength}");
        assert!(correlation(learned.into_iter().zip(truth)) > 0.97, "{option:?}");
    }
}

/// The third iteration from given classes starts with a round.
#[test]
fn a_move_trades_a_copy_for_the_kind_that_had_no_class() {
    let mixture = Mixture::new(&Recipe::new(&[300, 200, 100], 600.0));
    let mut solved = converged(mixture.plan(3, &[]));
    let [a, b, c] = mixture.assert_sorted(&mut solved, 0.99)[..] else { unreachable!() };
    for engine in ENGINES {
        let mut run = |start: [usize; 3], split_merge| {
            let mut plan = mixture.plan(3, &[("engine", engine), ("split_merge", split_merge)]);
            let classes = solved.classes().unwrap().select(Axis(0), &start);
            plan.set_array("classes", classes.view().into_dyn()).unwrap();
            plan.iterate(3).unwrap();
            (plan.array("history_moves").unwrap().into_iter().collect::<Vec<_>>(), plan)
        };
        let (moves, mut plan) = run([b, a, a], "1");
        assert_eq!(moves, [0.0, 0.0, 1.0], "{engine}");
        mixture.assert_sorted(&mut plan, 0.99);

        // A round that finds nothing leaves no trace.
        let [(moves, mut tried), (_, mut untried)] =
            ["1", "0"].map(|split_merge| run([a, b, c], split_merge));
        assert_eq!(moves, [0.0; 3], "{engine}");
        assert!(tried.classes().unwrap() == untried.classes().unwrap(), "{engine}");
    }
}

/// Every angle suits a round class alike, so plain steps may leave it round for good.
#[test]
fn a_move_gives_a_round_class_its_detail() {
    for (seed, kind) in [(1, 0), (1, 1), (2, 0), (2, 1)] {
        let mixture = Mixture::new(&Recipe { seed, ..Recipe::new(&[300, 300], 100.0) });
        let mut solved = converged(mixture.plan(2, &[]));
        let (class, mut start) =
            (mixture.assert_sorted(&mut solved, 0.8)[kind], solved.classes().unwrap());
        let right = start.index_axis(Axis(0), class);
        let middle = (right.nrows() / 2) as f64;
        let radius = |(m, n): (usize, usize)| (m as f64 - middle).hypot(n as f64 - middle);
        let round = Array2::from_shape_fn(right.dim(), |voxel| {
            let nearness = |other| (-(radius(other) - radius(voxel)).powi(2)).exp();
            let nearness = Array2::from_shape_fn(right.dim(), nearness);
            (&nearness * &right).sum() / nearness.sum()
        });
        start.index_axis_mut(Axis(0), class).assign(&round);
        let total =
            |plan: &mut emc2d::Plan| plan.array("frame_log_likelihood").unwrap().sum() / 600.0;
        let losses = ["0", "1"].map(|split_merge| {
            let mut plan = mixture.plan(2, &[("split_merge", split_merge)]);
            plan.set_array("classes", start.view().into_dyn()).unwrap();
            total(&mut solved) - total(&mut converged(plan))
        });
        assert!(losses[0] > 5.0 && losses[1] < 0.3, "seed {seed}, kind {kind}: {losses:?}");
    }
}

/// The sample of a trial would hold about one of its frames.
#[test]
fn finds_a_kind_that_is_too_rare_for_a_sample() {
    let mixture = Mixture::new(&Recipe { seed: 4, ..Recipe::new(&[5000, 5000, 14], 1000.0) });
    let mut plan = converged(mixture.plan(3, &[]));
    mixture.assert_sorted(&mut plan, 0.9);
    assert!(plan.get_int("iteration").unwrap() <= 12);
}

#[test]
fn a_schedule_that_was_given_counts_in_iterations() {
    let mixture = Mixture::new(&Recipe::new(&[1500, 1500], 500.0));
    let mut plan = mixture.plan(2, &[("beta_start", "0.125"), ("beta_growth", "2")]);
    plan.iterate(4).unwrap();
    assert_eq!(plan.array("history_beta").unwrap().as_slice().unwrap(), [0.125, 0.25, 0.5, 1.0]);
}

#[test]
fn one_frame_cannot_take_a_class_however_bright() {
    let mixture = Mixture::new(&Recipe::new(&[300, 200, 100], 600.0));
    let solved = converged(mixture.plan(3, &[])).array("classes").unwrap();
    let stranger = Mixture::new(&Recipe { seed: 9, ..Recipe::new(&[1], 5e4) });
    let mut plan = mixture.plan(3, &[("find_faults", "0")]);
    plan.add_frames(stranger.frames()).unwrap();
    plan.set_array("classes", solved.view()).unwrap();
    let mut plan = converged(plan);
    mixture.assert_sorted(&mut plan, 0.95);
    assert_eq!(plan.array("history_moves").unwrap().sum(), 0.0);
}

/// The strangers have as many photons as all the others.
#[test]
fn bright_frames_that_fit_nothing_hardly_bend_a_class() {
    let mixture = Mixture::new(&Recipe::new(&[300], 600.0));
    let strangers = Mixture::new(&Recipe { seed: 9, ..Recipe::new(&[1; 4], 3.5e4) });
    let right = converged(mixture.plan(1, &[])).array("classes").unwrap();
    for engine in ENGINES {
        let [wary, plain] = ["1", "0"].map(|prior| {
            let options = [("engine", engine), ("find_faults", "0"), ("prior", prior)];
            let mut plan = mixture.plan(1, &options);
            plan.add_frames(strangers.frames()).unwrap();
            plan.set_array("classes", right.view()).unwrap();
            plan.iterate(4).unwrap();
            let (found, coverage) =
                (plan.array("classes").unwrap(), plan.array("coverage").unwrap());
            let seen = right.iter().zip(&found).zip(&coverage).filter(|pair| *pair.1 > 100.0);
            1.0 - correlation(seen.map(|((&right, &found), _)| (right, found)))
        });
        assert!(wary < 0.005 && plain > 5.0 * wary, "{engine}: {wary} against {plain}");
    }
}

/// A step that is too long makes the classes and the frames' weights swing, or wipes out faint detail.
#[test]
fn kinds_part_and_settle_under_heavy_backgrounds() {
    for (photons, background_photons) in [(400.0, 400.0), (600.0, 1500.0)] {
        let mixture =
            Mixture::new(&Recipe { background_photons, ..Recipe::new(&[300; 3], photons) });
        let mut plan = mixture.plan(3, &[]);
        plan.set_backgrounds(ndarray::stack![Axis(0), mixture.diffuse, mixture.streak].view())
            .unwrap();
        let mut plan = converged(plan);
        mixture.assert_sorted(&mut plan, 0.85);
        let change = plan.array("history_model_change").unwrap().into_iter().last().unwrap();
        assert!(change < 0.03, "{photons} photons: {change}");
    }
}

/// With fewer classes than kinds, there is always another way to cut them.
#[test]
fn moves_end_by_themselves_and_never_lose_ground() {
    let mixture = Mixture::new(&Recipe::new(&[25; 24], 1500.0));
    let mut plan = converged(mixture.plan(6, &[]));
    let [history, betas, photons] =
        ["history_log_likelihood", "history_beta", "photons"].map(|name| plan.array(name).unwrap());
    let cold: Vec<f64> = history.iter().zip(&betas).filter(|x| *x.1 == 1.0).map(|x| *x.0).collect();
    let slump = cold.iter().fold(f64::MIN, |best, &value| best.max(value)) - cold[cold.len() - 1];
    assert!(slump < 2e-4 * photons.sum() && cold.len() < 40, "{slump} after {}", cold.len());

    let last = |seed: usize, split_merge| {
        let options = [("seed", &*seed.to_string()), ("split_merge", split_merge)];
        let history = converged(mixture.plan(6, &options)).array("history_log_likelihood").unwrap();
        history[history.len() - 1] / photons.sum()
    };
    let gains = Vec::from_iter((0..8).map(|seed| last(seed, "1") - last(seed, "0")));
    assert!(
        gains.iter().all(|&gain| gain > -2e-4) && gains.iter().any(|&gain| gain > 1e-3),
        "{gains:?}"
    );
}
