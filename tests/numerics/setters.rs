//! What each setter resets, and that a refused one changes nothing.

use emc2d::{Detector, ErrorKind, Frames, Plan, Result};
use ndarray::{Array1, Array2, Array3, Ix1, s};

use crate::compare::assert_close;
use crate::problem::{Problem, Recipe, SMALL, current_model, fetch, put};
use crate::repeatability::outcome;

const RECIPE: Recipe = Recipe { backgrounds: 2, odd_frames: false, ..SMALL };

fn running() -> (Problem, Plan) {
    let problem = RECIPE.make();
    let mut plan = problem.unstarted_plan(&[]);
    plan.iterate(2).unwrap();
    (problem, plan)
}

fn first_frame_excluded() -> Array1<f64> {
    Array1::from_shape_fn(RECIPE.frames, |d| f64::from(d == 0))
}

#[test]
fn a_new_mask_keeps_frames_and_model_and_takes_effect() {
    let (mut problem, mut plan) = running();
    let before = current_model(&mut plan);
    problem.experiment.mask[10..90].fill(2);
    plan.set_detector(problem.detector()).unwrap();
    let after = current_model(&mut plan);
    assert_eq!(after.classes, before.classes);
    assert_close(&after.fluence, &before.fluence, (1e-12, 0.0), "fluence");
    assert_close(&after.background_weights, &before.background_weights, (1e-12, 0.0), "weights");
    let right = problem.experiment.log_likelihoods(&after);
    assert_close(&plan.log_likelihoods(0..RECIPE.frames).unwrap(), &right, (1e-5, 100.0), "logR");
}

#[test]
fn another_detector_clears_frames_and_backgrounds_but_keeps_the_grid() {
    let problem = RECIPE.make();
    let mut plan = problem.unstarted_plan(&[("model_size", "0")]);
    plan.iterate(1).unwrap();
    let classes = plan.classes().unwrap();
    let wider = Recipe { pixels: 400, size: 31, ..RECIPE }.make();
    plan.set_detector(wider.detector()).unwrap();
    assert_eq!(["n_frames", "n_backgrounds"].map(|name| plan.get_int(name).unwrap()), [0, 0]);
    assert_eq!(plan.iterate(1).unwrap_err().kind(), ErrorKind::State);
    assert_eq!(plan.classes().unwrap(), classes);
    plan.set_frames(wider.frames()).unwrap();
    plan.iterate(1).unwrap();
    assert_eq!(plan.classes().unwrap().dim(), classes.dim());
}

#[test]
fn new_frames_reset_their_values_and_keep_the_classes() {
    let (problem, mut plan) = running();
    put(&mut plan, "excluded", &first_frame_excluded());
    plan.converge(1000).unwrap();
    assert_eq!(plan.get_int("converged").unwrap(), 1);
    let trained = current_model(&mut plan);
    plan.set_frames(problem.frames()).unwrap();

    let mut fresh = problem.unstarted_plan(&[]);
    put(&mut fresh, "classes", &trained.classes);
    let (found, right) = (current_model(&mut plan), current_model(&mut fresh));
    assert_eq!(found.classes, trained.classes);
    assert_close(&found.fluence, &right.fluence, (1e-9, 0.0), "fluence");
    assert_close(&found.background_weights, &right.background_weights, (1e-9, 0.0), "weights");
    assert_ne!(found.fluence, trained.fluence);
    assert_eq!(fetch::<Ix1>(&mut plan, "excluded").sum(), 0.0);
    assert_eq!(plan.get_int("converged").unwrap(), 0);
}

#[test]
fn added_frames_leave_the_earlier_ones_their_values() {
    let (problem, mut plan) = running();
    put(&mut plan, "excluded", &first_frame_excluded());
    let before = current_model(&mut plan);
    plan.add_frames(problem.frames()).unwrap();
    let (after, n) = (current_model(&mut plan), RECIPE.frames);
    assert_eq!(after.classes, before.classes);
    assert_eq!(after.fluence.slice(s![..n]), before.fluence);
    assert_eq!(after.background_weights.slice(s![..n, ..]), before.background_weights);
    plan.iterate(1).unwrap();
    let classes = plan.assignments().unwrap().classes;
    assert_eq!(classes.len(), 2 * n);
    assert!(classes[0] == -1 && classes[1..].iter().all(|&class| class >= 0));
}

#[test]
fn new_backgrounds_reset_only_their_weights() {
    let problem = RECIPE.make();
    let mut plan = problem.plan(&[]);
    plan.set_backgrounds(problem.model.backgrounds.view()).unwrap();
    let after = current_model(&mut plan);
    assert_eq!(
        (after.classes, after.fluence),
        (problem.model.classes.clone(), problem.model.fluence.clone())
    );
    let fresh = fetch(&mut problem.unstarted_plan(&[]), "background_weights");
    assert_close(&after.background_weights, &fresh, (1e-9, 0.0), "weights");
}

#[test]
fn given_classes_are_neither_seeded_nor_melted() {
    let problem = RECIPE.make();
    let [first, second] = ["1", "2"].map(|seed| {
        let mut plan = problem.plan(&[("seed", seed), ("split_merge", "0")]);
        plan.iterate(2).unwrap();
        assert_eq!(fetch::<Ix1>(&mut plan, "history_beta").to_vec(), [1.0, 1.0]);
        plan.assignments().unwrap().classes
    });
    assert_eq!(first, second);
}

#[test]
fn an_option_holds_from_the_next_iteration() {
    let (_, mut plan) = running();
    let before = outcome(&mut plan);
    plan.set("beta", 0.125).unwrap();
    assert!(outcome(&mut plan) == before);
    plan.iterate(1).unwrap();
    assert_eq!(fetch::<Ix1>(&mut plan, "history_beta")[2], 0.125);
}

#[test]
fn positions_in_metres_are_refused_by_naming_voxel_size() {
    let mut plan = Plan::new(2, 4).unwrap();
    let detector = Detector::new(&[0.01, 0.02], &[0.0, 0.01], None, None).unwrap();
    let frames = Frames::from_dense(Array2::<u8>::ones((3, 2)).view()).unwrap();
    let run = plan
        .set_detector(detector)
        .and_then(|()| plan.set_frames(frames))
        .and_then(|()| plan.iterate(1));
    assert!(run.unwrap_err().to_string().contains("voxel_size"));
}

fn set_filled(plan: &mut Plan, name: &str, last: f64) -> Result<()> {
    let mut values = plan.array(name)?.mapv(|_| 1.0);
    *values.last_mut().unwrap() = last;
    plan.set_array(name, values.view())
}

#[test]
fn a_refused_call_changes_nothing() {
    use ErrorKind::{Argument, State};
    type Call = fn(&mut Plan) -> Result<()>;
    let refusals: [(ErrorKind, &str, Call); 18] = [
        (State, "model_size", |plan| plan.set("model_size", 15)),
        (State, "voxel_size", |plan| plan.set("voxel_size", 0.5)),
        (State, "symmetry", |plan| plan.set("symmetry", 2)),
        (State, "fixed_classes", |plan| plan.set("fixed_classes", 1)),
        (Argument, "beta", |plan| plan.set("beta", -0.5)),
        (Argument, "threads", |plan| plan.set("threads", 1.5)),
        (Argument, "13", |plan| {
            plan.set_array("classes", Array3::ones((3, 13, 13)).into_dyn().view())
        }),
        (Argument, "11", |plan| {
            plan.set_array("classes", Array3::ones((3, 13, 13)).into_dyn().view())
        }),
        (Argument, "classes", |plan| set_filled(plan, "classes", f64::INFINITY)),
        (Argument, "class_weights", |plan| set_filled(plan, "class_weights", -1.0)),
        (Argument, "fluence", |plan| set_filled(plan, "fluence", f64::NAN)),
        (Argument, "background 1: pixel 210", |plan| set_filled(plan, "backgrounds", -1.0)),
        (Argument, "background_weights", |plan| set_filled(plan, "background_weights", -1.0)),
        (Argument, "excluded", |plan| set_filled(plan, "excluded", 0.5)),
        (Argument, "frozen", |plan| set_filled(plan, "frozen", 2.0)),
        (Argument, "211", |plan| plan.set_backgrounds(Array2::ones((1, 5)).view())),
        (Argument, "211", |plan| plan.set_frames(Recipe { pixels: 5, ..SMALL }.make().frames())),
        (Argument, "211", |plan| plan.add_frames(Recipe { pixels: 5, ..SMALL }.make().frames())),
    ];
    let (_, mut undisturbed) = running();
    undisturbed.iterate(1).unwrap();
    for (kind, words, call) in refusals {
        let (_, mut plan) = running();
        let error = call(&mut plan).expect_err(words);
        assert!(error.kind() == kind && error.to_string().contains(words), "{words}: {error:?}");
        plan.iterate(1).unwrap();
        assert!(outcome(&mut plan) == outcome(&mut undisturbed), "{words}");
    }
}

#[test]
fn an_ignored_pixel_of_dense_frames_may_hold_what_is_no_count() {
    let problem = RECIPE.make();
    let pixel_of = |mask| problem.experiment.mask.iter().position(|&own| own == mask).unwrap();
    let with = |pixel: usize, value: f64| {
        let mut counts = problem.experiment.counts.clone();
        counts[[3, pixel]] = value;
        emc2d::Frames::from_dense_masked(counts.view(), &problem.detector())
    };
    for value in [f64::NAN, -1.0, 0.5, f64::INFINITY] {
        assert_eq!(with(pixel_of(2), value).unwrap(), with(pixel_of(2), 0.0).unwrap());
        let refusal = with(pixel_of(1), value).unwrap_err().to_string();
        assert!(refusal.contains(&format!("frame 3: pixel {} holds", pixel_of(1))), "{refusal}");
    }
    // A count is kept, since a later mask may use the pixel.
    assert_eq!(with(pixel_of(2), 1000.0).unwrap(), problem.frames());
}

#[test]
fn a_weight_of_0_beside_another_says_that_a_background_is_absent() {
    let mut problem = RECIPE.make();
    problem.model.background_weights.column_mut(1).fill(0.0);
    let mut plan = problem.plan(&[]);
    plan.iterate(1).unwrap();
    let found = plan.array("background_weights").unwrap();
    assert!(found.rows().into_iter().all(|row| row[1] < 1e-3 * row[0]), "{found}");
}
