//! New frames against the classes of an earlier run.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use emc2d::{ErrorKind, Frames, Plan};
use ndarray::{Array2, ArrayD, Axis, s, stack};

use crate::mixture::{ENGINES, Mixture, ROTATIONS, Recipe, converged, correlation};

const HITS: usize = 300;

fn made(counts: &[usize], photons: f64, seed: u64) -> Mixture {
    Mixture::new(&Recipe { background_photons: 200.0, seed, ..Recipe::new(counts, photons) })
}

static CLASSES: LazyLock<ArrayD<f64>> =
    LazyLock::new(|| converged(made(&[200; 3], 400.0, 1).plan(3, &[])).array("classes").unwrap());
/// The same kinds of particle in other frames.
static NEW: LazyLock<Mixture> = LazyLock::new(|| made(&[HITS / 3; 3], 400.0, 1));
/// Those, and then as many blanks.
static COUNTS: LazyLock<Array2<f64>> =
    LazyLock::new(|| ndarray::concatenate![Axis(0), NEW.counts, made(&[HITS], 0.0, 2).counts]);

/// A plan with the classes and the background, and no frames.
fn model(options: &[(&str, &str)]) -> Plan {
    let mut plan = NEW.without_frames(Plan::new(3, ROTATIONS).unwrap(), options);
    plan.set_array("classes", CLASSES.view()).unwrap();
    plan
}

fn labels(plan: &mut Plan, counts: &Array2<f64>, batch: usize) -> Vec<i32> {
    let mut labels = Vec::new();
    for counts in counts.axis_chunks_iter(Axis(0), batch) {
        plan.set_frames(Frames::from_dense(counts).unwrap()).unwrap();
        plan.label().unwrap();
        labels.extend(plan.array("label").unwrap().iter().map(|&label| label as i32));
    }
    labels
}

fn assert_right(labels: &[i32], most_false_hits: usize) {
    NEW.assert_labelled(labels, 0.95);
    let false_hits = labels[HITS..].iter().filter(|&&label| label >= 0).count();
    assert!(false_hits <= most_false_hits, "{false_hits} blanks were taken for hits");
}

#[test]
fn batches_of_any_size_and_mix_get_their_labels_and_leave_the_model() {
    for engine in ENGINES {
        let mut plan = model(&[("engine", engine)]);
        let parts = ["classes", "class_weights", "backgrounds", "faulty_pixels"];
        let before = parts.map(|name| plan.array(name).unwrap());
        // The batches of 100 have only hits, or only blanks. Seven frames say little of either kind.
        for (batch, most_false_hits) in [(7, 9), (100, 3), (2 * HITS, 3)] {
            assert_right(&labels(&mut plan, &COUNTS, batch), most_false_hits);
        }
        let fluences = plan.array("fluence").unwrap().into_iter().zip(NEW.fluences.clone());
        assert!(correlation(fluences) > 0.95, "{engine}");
        assert!(parts.map(|name| plan.array(name).unwrap()) == before, "{engine}");
        assert_eq!((plan.get_int("iteration").unwrap(), plan.take_warnings()), (0, vec![]));
    }
}

#[test]
fn the_values_are_those_that_iterations_come_to() {
    let two = stack![Axis(0), NEW.diffuse, NEW.streak];
    let held = |name| [("engine", "harmonic"), (name, "0")];
    for option in ["fit_classes", "fit_fluence", "fit_background_weights", "find_blanks"] {
        let [mut labelled, mut iterated] = [(); 2].map(|()| {
            let mut plan = model(&held(option));
            plan.set("fit_classes", 0).unwrap();
            plan.set_backgrounds(two.view()).unwrap();
            plan.set_frames(NEW.frames_in(0..150)).unwrap();
            plan.set_array("fluence", ndarray::aview1(&NEW.fluences[..150]).into_dyn()).unwrap();
            plan
        });
        labelled.label().unwrap();
        iterated.iterate(20).unwrap();
        for name in ["fluence", "background_weights"] {
            let [a, b] = [&mut labelled, &mut iterated].map(|plan| plan.array(name).unwrap());
            let error = (&a - &b).abs().sum() / b.sum();
            // A frame settles within a quarter of its background's noise: 3.5 photons in 100.
            assert!(error < 0.05, "{name} is off by {error} without {option}");
        }
    }
}

#[test]
fn the_results_are_those_of_the_exact_getters() {
    // Against flat classes every rotation leads, which is too many to score one by one.
    let level = |class: usize| (0.9 + 0.1 * class as f64) * CLASSES.mean().unwrap();
    let flat = ArrayD::from_shape_fn(CLASSES.shape(), |voxel| level(voxel[0]));
    for (classes, fit_fluence) in [(&*CLASSES, "1"), (&flat, "0")] {
        let engine = "harmonic";
        let mut plan = model(&[("engine", engine), ("fit_fluence", fit_fluence)]);
        plan.set_array("classes", classes.view()).unwrap();
        labels(&mut plan, &COUNTS, 2 * HITS);
        let names = ["occupancy", "frame_log_likelihood"];
        let prompt = names.map(|name| plan.array(name).unwrap());
        // Any setter makes the getters work their results out afresh.
        plan.set_array("frozen", ndarray::aview1(&[0.0; 3]).into_dyn()).unwrap();
        for ((name, prompt), most) in names.into_iter().zip(prompt).zip([0.1, 0.3]) {
            let errors = (plan.array(name).unwrap() - prompt).abs();
            let error = errors.fold(0.0, |most: f64, &error| most.max(error));
            assert!(error < most, "{name} is off by {error}");
        }
    }
}

#[test]
fn neither_threads_nor_earlier_batches_nor_the_classes_unit_matter() {
    for engine in ENGINES {
        let [mut fresh, mut used] =
            ["1", "3"].map(|threads| model(&[("engine", engine), ("threads", threads)]));
        used.set_array("classes", (&*CLASSES * 1e6).view()).unwrap();
        assert_right(&labels(&mut used, &COUNTS, 200), 3);
        used.set_array("classes", CLASSES.view()).unwrap();
        labels(&mut used, &COUNTS.slice(s![..40, ..]).to_owned(), 20);
        let [fresh, used] = [&mut fresh, &mut used].map(|plan| {
            labels(plan, &COUNTS, 2 * HITS);
            ["fluence", "hit_probability", "occupancy"].map(|name| plan.array(name).unwrap())
        });
        assert!(fresh == used, "{engine}");
    }
}

#[test]
fn to_converge_with_the_classes_held_is_to_label() {
    let [mut plan, mut held] = [model(&[]), model(&[("fit_classes", "0")])];
    labels(&mut plan, &COUNTS, 2 * HITS);
    held.set_frames(Frames::from_dense(COUNTS.view()).unwrap()).unwrap();
    let mut held = converged(held);
    assert_eq!(held.get_int("iteration").unwrap(), 1);
    assert_eq!(held.array("fluence").unwrap(), plan.array("fluence").unwrap());
}

#[test]
fn frames_that_were_never_fitted_bring_a_warning() {
    let mut plan = model(&[]);
    plan.set_frames(NEW.frames()).unwrap();
    plan.cancel_flag().store(true, Ordering::Relaxed);
    assert_eq!(plan.label().unwrap_err().kind(), ErrorKind::Cancelled);
    plan.cancel_flag().store(false, Ordering::Relaxed);
    plan.assignments().unwrap();
    plan.label().unwrap();
    plan.assignments().unwrap();
    plan.add_frames(NEW.frames_in(0..5)).unwrap();
    plan.array("label").unwrap();
    let warnings = plan.take_warnings();
    assert!(warnings.len() == 2 && warnings[0].contains("emc2d_label"), "{warnings:?}");
    assert!(warnings[0].starts_with("300 of 300 ") && warnings[1].starts_with("5 of 305 "));
}

#[test]
fn a_flood_is_in_no_class_and_a_new_hot_pixel_is_named_and_left_out() {
    let (mut plan, mut counts) = (model(&[]), COUNTS.clone());
    counts.row_mut(7).fill(30.0);
    assert_eq!(labels(&mut plan, &counts, 2 * HITS)[7], -1);
    counts.column_mut(400).fill(200.0);
    assert_right(&labels(&mut plan, &counts, 2 * HITS), 3);
    assert_eq!(plan.counts(0).unwrap(), counts.row(0));
    assert!(plan.take_warnings().concat().contains("pixel 400 "));
    assert_eq!(plan.array("faulty_pixels").unwrap().sum(), 0.0);
}

#[test]
fn labelling_needs_classes_and_frames_but_no_photons() {
    let mut bare = NEW.plan(3, &[]);
    assert!(bare.label().unwrap_err().to_string().contains("no classes"));
    let mut plan = model(&[]);
    assert!(plan.label().unwrap_err().to_string().contains("no frames"));
    assert_eq!(labels(&mut plan, &Array2::zeros((2, NEW.pixels.len())), 2), [-1, -1]);
    plan.set_frames(NEW.frames_in(0..0)).unwrap();
    plan.label().unwrap();
    assert!(plan.assignments().unwrap().classes.is_empty());
}
