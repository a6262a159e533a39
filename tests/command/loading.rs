//! Files through the library: what is saved is loaded, and what is refused changes nothing.

use emc2d::{ErrorKind, Plan};
use ndarray::{Array2, ArrayD};

use crate::sample::*;
use crate::support::{Folder, assert_has, hdf5_turn, put};

const ARRAYS: [&str; 13] = [
    "classes",
    "class_weights",
    "backgrounds",
    "fluence",
    "background_weights",
    "coverage",
    "class_counts",
    "class_duplicate_of",
    "occupancy",
    "frame_mutual_information",
    "misfit",
    "model_error",
    "history_moves",
];

fn outcome(plan: &mut Plan) -> (Vec<ArrayD<f64>>, emc2d::Assignments) {
    (ARRAYS.map(|name| plan.array(name).unwrap()).into(), plan.assignments().unwrap())
}

fn read_sample(plan: &mut Plan, folder: &Folder) {
    let detector = folder.path("detector.h5");
    let settings = [("detector", detector.to_str().unwrap()), ("background", "none")];
    plan.read_files(&[folder.path("photons.emc")], &settings).unwrap();
}

fn new_plan(folder: &Folder) -> Plan {
    let mut plan = Plan::new(2, 8).unwrap();
    plan.set("backend", "cpu").unwrap();
    read_sample(&mut plan, folder);
    plan
}

#[test]
fn what_is_saved_is_loaded_though_no_setter_would_take_it() {
    let folder = Folder::with_sample();
    let _turn = hdf5_turn();
    let mut plan = new_plan(&folder);
    plan.set_backgrounds(Array2::from_elem((1, PIXELS), 1e-35).view()).unwrap();
    plan.iterate(2).unwrap();
    assert!(plan.array("background_weights").unwrap().iter().any(|&weight| weight > 1e30));
    plan.save(folder.path("result.h5")).unwrap();
    assert!(outcome(&mut Plan::load(folder.path("result.h5")).unwrap()) == outcome(&mut plan));
}

#[test]
fn a_dataset_of_the_wrong_shape_or_range_is_named() {
    let folder = Folder::with_sample();
    folder.run("photons.emc --detector detector.h5", "sound.h5");
    let cases: [(&str, &[usize], f64, &str); 9] = [
        ("frames/fluence", &[FRAMES], -1.0, "holds -1"),
        ("frames/fluence", &[FRAMES + 1], 1.0, "has the shape"),
        ("class/weight", &[2], 0.0, "is all 0"),
        ("class/frozen", &[2], 0.5, "holds 0.5"),
        ("class/duplicate_of", &[2], 2.0, "holds 2"),
        ("search/state", &[FRAMES], 16.0, "holds 16"),
        ("search/rounds", &[], -1.0, "holds -1"),
        ("search/idle_weights", &[3 * FRAMES], 1.0, "too long"),
        ("history/beta", &[2, 1], 1.0, "has the shape"),
    ];
    for (name, shape, value, words) in cases {
        std::fs::copy(folder.path("sound.h5"), folder.path("edited.h5")).unwrap();
        folder.h5("edited.h5", |file| {
            file.unlink(name).unwrap();
            put(file, name, shape, &vec![value; shape.iter().product()]);
        });
        let _turn = hdf5_turn();
        let error = Plan::load(folder.path("edited.h5")).err().expect(name);
        assert_eq!(error.kind(), ErrorKind::File);
        assert_has(&error.to_string(), &[&format!("edited.h5: dataset {name}"), words]);
    }
}

#[test]
fn files_that_are_refused_at_their_last_step_change_nothing() {
    let folder = Folder::with_sample();
    folder.cxi("other.cxi", &counts().iter().map(|count| count + 1).collect::<Vec<_>>());
    folder.h5("other.cxi", |file| {
        put(file, &item("data_white"), &[1, SLOW, FAST], &[0.1; PIXELS]);
        put(file, "/entry_1/background_weighting", &[FRAMES], &[1e31; FRAMES]);
    });
    folder.run("photons.emc --detector detector.h5 --seed 5", "model.h5");
    let size = folder.with_dataset("model.h5", "classes", |classes| Ok(classes.shape()[1]));
    folder.h5("model.h5", |file| {
        file.unlink("classes").unwrap();
        put(file, "classes", &[2, size, size], &vec![-1.0; 2 * size * size]);
    });

    let _turn = hdf5_turn();
    let [mut undisturbed, mut running] = [(); 2].map(|()| new_plan(&folder));
    undisturbed.iterate(2).unwrap();
    running.iterate(2).unwrap();
    running.save(folder.path("result.h5")).unwrap();
    let mut loaded = Plan::load(folder.path("result.h5")).unwrap();
    loaded.set("backend", "cpu").unwrap();
    for plan in [&mut running, &mut loaded] {
        // The loaded plan would else keep to the `background` of its run, which is none.
        let other = folder.path("other.cxi");
        let error =
            plan.read_files(&[&other], &[("background", other.to_str().unwrap())]).unwrap_err();
        assert_has(&error.to_string(), &["background_weights", "1e31"]);
        assert_has(&plan.read_classes(folder.path("model.h5")).unwrap_err().to_string(), &["-1"]);
        assert!(outcome(plan) == outcome(&mut undisturbed));
    }
    read_sample(&mut loaded, &folder);
    undisturbed.iterate(2).unwrap();
    for plan in [&mut running, &mut loaded] {
        plan.iterate(2).unwrap();
        assert!(outcome(plan) == outcome(&mut undisturbed));
    }
}

#[test]
fn a_detector_that_a_loaded_plan_is_given_outranks_the_results() {
    let folder = Folder::with_sample();
    folder.run("photons.emc --detector detector.h5 --max-radius 4", "result.h5");
    let _turn = hdf5_turn();
    let mut plan = Plan::load(folder.path("result.h5")).unwrap();
    let detector = emc2d::Detector::new(&each_pixel(|i| x(i) + 0.5), &each_pixel(y), None, None);
    plan.set_detector(detector.unwrap()).unwrap();
    plan.read_files(&[folder.path("photons.emc")], &[]).unwrap();
    assert_eq!(plan.array("pixel_x").unwrap()[0], x(0) + 0.5);
    assert_eq!(plan.counts(0).unwrap().sum(), counts()[..PIXELS].iter().sum::<i32>().into());
}

#[test]
fn what_rests_on_unfitted_frames_comes_with_a_warning() {
    let folder = Folder::with_sample();
    {
        let _turn = hdf5_turn();
        let mut plan = new_plan(&folder);
        plan.iterate(2).unwrap();
        read_sample(&mut plan, &folder);
        for (name, is_fitted) in [("raw.h5", false), ("fitted.h5", true)] {
            plan.take_warnings();
            plan.save(folder.path(name)).unwrap();
            plan.expected_counts(0).unwrap();
            for array in ["model_error", "misfit", "class_counts"] {
                plan.array(array).unwrap();
            }
            let said = plan.take_warnings().concat();
            assert_eq!(said.matches("not been fitted").count(), if is_fitted { 0 } else { 5 });
            plan.label().unwrap();
        }
    }
    assert_has(&folder.ok("select raw.h5"), &["29 of its frames were saved before"]);
    assert!(!folder.ok("select fitted.h5").contains("warning"));
}
