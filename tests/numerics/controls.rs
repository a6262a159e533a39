//! The manual controls, each under both methods.

use ndarray::{Array1, Axis, Ix1, Ix2, array, s};

use crate::compare::assert_close;
use crate::oracle::Model;
use crate::problem::{Options, PLAIN_EM, Problem, Recipe, SMALL, current_model, fetch, put};

const METHODS: [(&str, &str); 2] = [("method", "auto"), ("method", "classic")];
const RECIPE: Recipe = Recipe { frames: 60, backgrounds: 1, ..SMALL };

fn after_one_step(problem: &Problem, options: &Options) -> Model {
    let mut plan = problem.plan(&[&PLAIN_EM, options].concat());
    plan.iterate(1).unwrap();
    current_model(&mut plan)
}

#[test]
fn symmetry_holds_for_the_rotating_classes_alone() {
    for method in METHODS {
        let problem = Recipe { symmetry: 4, fixed_classes: 1, ..RECIPE }.make();
        let mut plan = problem.unstarted_plan(&[method]);
        plan.iterate(3).unwrap();
        // The middle, all of which the detector reaches. The prior filters it in float32.
        let classes = plan.classes().unwrap().slice_move(s![.., 2..9, 2..9]);
        let turned = classes.slice(s![.., ..;-1, ..]).permuted_axes([0, 2, 1]);
        assert_close(
            &turned.slice(s![..2, .., ..]),
            &classes.slice(s![..2, .., ..]),
            (1e-3, 0.0),
            method,
        );
        assert!((&turned - &classes).slice(s![2, .., ..]).iter().any(|change| change.abs() > 1e-2));
    }
}

#[test]
fn a_frozen_class_keeps_its_image() {
    let problem = RECIPE.make();
    for method in METHODS {
        let mut plan = problem.plan(&[method]);
        put(&mut plan, "frozen", &array![0.0, 1.0, 0.0]);
        plan.iterate(10).unwrap();
        let classes = plan.classes().unwrap();
        let kept =
            classes.outer_iter().zip(problem.model.classes.outer_iter()).map(|(a, b)| a == b);
        assert_eq!(kept.collect::<Vec<_>>(), [false, true, false], "{method:?}");
    }
}

#[test]
fn an_excluded_frame_is_as_good_as_empty() {
    let problem = RECIPE.make();
    let excluded = Array1::from_shape_fn(RECIPE.frames, |d| f64::from(d % 3 == 0));
    let mut emptied = problem.clone();
    emptied.experiment.counts.slice_mut(s![..;3, ..]).fill(0.0);
    for method in METHODS {
        let [mut plan, mut other] =
            [&problem, &emptied].map(|problem| problem.unstarted_plan(&[method]));
        put(&mut plan, "excluded", &excluded);
        plan.iterate(4).unwrap();
        other.iterate(4).unwrap();
        let (found, right) = (current_model(&mut plan), current_model(&mut other));
        assert_close(&found.classes, &right.classes, (1e-3, 1.0), method);
        assert_close(&found.fluence, &right.fluence, (1e-3, 0.0), method);
        assert_eq!(plan.assignments().unwrap().classes[3], -1);
        assert_eq!(fetch::<Ix2>(&mut plan, "occupancy").row(3).sum(), 0.0);
    }
}

#[test]
fn damping_keeps_a_share_of_the_old_classes() {
    let problem = RECIPE.make();
    for method in METHODS {
        let [free, damped] = ["0", "0.25"].map(|damping| {
            after_one_step(&problem, &[method, ("fit_fluence", "0"), ("damping", damping)]).classes
        });
        assert_close(&damped, &(0.75 * free + 0.25 * &problem.model.classes), (1e-12, 1.0), method);
    }
}

fn mean_betas(problem: &Problem, options: &Options) -> Array1<f64> {
    let mut plan = problem.unstarted_plan(options);
    plan.iterate(7).unwrap();
    fetch(&mut plan, "history_beta")
}

#[test]
fn beta_follows_its_schedule() {
    let problem = RECIPE.make();
    let photons = problem.experiment.photons().select(Axis(0), &problem.experiment.active());
    let starts = photons.mapv(|photons| 2.0 * (-6.5 * (photons / 1e5).powf(0.15)).exp());
    let own = Array1::from_shape_fn(7, |step| {
        starts.mapv(|start| (start * 1.3_f64.powi(step as i32)).min(1.0)).mean().unwrap()
    });
    for method in METHODS {
        assert_close(&mean_betas(&problem, &[method]), &own, (1e-6, 0.0), method);
        let manual = [method, ("beta_start", "0.05"), ("beta_growth", "3"), ("beta_period", "2")];
        let steps = array![0.05, 0.05, 0.15, 0.15, 0.45, 0.45, 1.0];
        assert_close(&mean_betas(&problem, &manual), &steps, (1e-6, 0.0), method);
    }
}

#[test]
fn the_orientation_radii_act_as_mask_1() {
    let problem = RECIPE.make();
    let mut masked = problem.clone();
    for i in problem.experiment.orienting() {
        masked.experiment.mask[i] = u8::from(!(0.5..=1.5).contains(&problem.experiment.radius(i)));
    }
    for method in METHODS {
        let radii = [method, ("orient_min_radius", "0.5"), ("orient_max_radius", "1.5")];
        let found = after_one_step(&problem, &radii);
        assert!(found == after_one_step(&masked, &[method]), "{method:?}");
        assert!(found != after_one_step(&problem, &[method]), "{method:?}");
    }
}

#[test]
fn labelling_finds_each_frame_s_weights_and_leaves_the_classes() {
    let truth = Recipe { brightness: 300.0, odd_frames: false, ..RECIPE }.make();
    for method in METHODS {
        let mut plan = truth.unstarted_plan(&[method, ("fit_classes", "0"), ("beta", "0.01")]);
        put(&mut plan, "classes", &truth.model.classes);
        let weights = fetch::<Ix1>(&mut plan, "class_weights");
        plan.iterate(100).unwrap();
        let found = current_model(&mut plan);
        assert_eq!((&found.classes, &found.class_weights), (&truth.model.classes, &weights));
        assert!(fetch::<Ix1>(&mut plan, "history_beta").iter().all(|&beta| beta == 1.0));
        assert_close(&found.fluence, &truth.model.fluence, (0.03, 1.0), method);
        assert_close(
            &found.background_weights,
            &truth.model.background_weights,
            (0.1, 1.0),
            method,
        );
    }
}

#[test]
fn a_background_on_an_ignored_pixel_has_no_effect() {
    let mut problem = Recipe { backgrounds: 1, ..SMALL }.make();
    problem.experiment.mask[0] = 2;
    let [plain, wild] = [0.0, 1e300].map(|value| {
        problem.model.backgrounds[[0, 0]] = value;
        let mut plan = problem.unstarted_plan(&[("fit_backgrounds", "1"), ("engine", "direct")]);
        plan.iterate(3).unwrap();
        plan.classes().unwrap()
    });
    assert!(plain == wild);
}
