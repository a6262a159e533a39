//! How far a frame is from its class, on simulated shots whose truth is known.

use std::ops::Range;

use emc2d::Plan;
use ndarray::{Array3, ArrayD};

use crate::support::{Folder, hdf5_turn};

/// As the truth's `kind` has them.
const SINGLE: f64 = 1.0;
const DOUBLE: f64 = 2.0;

#[test]
fn the_model_error_is_that_of_the_shape_however_bright_the_frame() {
    let flags =
        "--frames 1500 --radius 20 --classes 2 --rotations 120 --photons 20000 --fluence-decades 2";
    let folder = Folder::new();
    folder.ok(&format!("simulate . {flags} --doubles 0.05"));
    let [kinds, fluences] = ["kind", "fluence"].map(|name| folder.values("truth.h5", name));
    let classes = folder.values("true_classes.h5", "intens");
    let side = (classes.len() / 2).isqrt();
    let classes = Array3::from_shape_vec((2, side, side), classes).unwrap();
    let judged = |classes: Array3<f64>| {
        let (_turn, mut plan) = (hdf5_turn(), Plan::new(2, 120).unwrap());
        let detector = folder.path("detector.h5").display().to_string();
        plan.read_files(&[folder.path("photons.emc")], &[("detector", &detector)]).unwrap();
        plan.set("backend", "cpu").unwrap();
        plan.set("fit_classes", 0).unwrap();
        plan.set_array("classes", classes.into_dyn().view()).unwrap();
        plan.iterate(4).unwrap();
        ["model_error", "misfit", "outlier"].map(|name| plan.array(name).unwrap())
    };
    let sorted = |values: &ArrayD<f64>, kind: f64, range: Range<f64>| {
        let shots = kinds.iter().zip(&fluences).zip(values);
        let chosen = shots.filter(|((own, fluence), _)| **own == kind && range.contains(fluence));
        let mut chosen = Vec::from_iter(chosen.map(|(_, &value)| value));
        chosen.sort_by(f64::total_cmp);
        chosen
    };
    let median = |values: Vec<f64>| values[values.len() / 2];
    let (dim, bright, all) = (0.0..0.15, 1.5..9.0, 0.0..9.0);

    let [errors, _, outliers] = judged(classes.clone());
    let [singles, doubles] = [SINGLE, DOUBLE].map(|kind| sorted(&errors, kind, all.clone()));
    assert!(
        median(singles.clone()) < 0.04 && median(doubles.clone()) > 0.15,
        "{singles:?} {doubles:?}"
    );
    assert_eq!(sorted(&outliers, SINGLE, all).last(), Some(&0.0));
    assert_eq!(median(sorted(&outliers, DOUBLE, bright.clone())), 1.0);

    // Rings that are 20 % too bright and too dark in turn, which no angle or fluence can mend.
    let mut wrong = classes.clone();
    let centre = (wrong.dim().1 / 2) as f64;
    for ((_, m, n), value) in wrong.indexed_iter_mut() {
        *value *= 1.0 + 0.2 * ((m as f64 - centre).hypot(n as f64 - centre) / 1.5).cos().signum();
    }
    let [errors, misfits, outliers] = judged(wrong);
    let of_singles =
        |values| [&dim, &bright].map(|range| median(sorted(values, SINGLE, range.clone())));
    let (errors, misfits) = (of_singles(&errors), of_singles(&misfits));
    assert!(errors.iter().all(|error| (0.12..0.22).contains(error)), "{errors:?}");
    assert!(
        (errors[0] / errors[1] - 1.0).abs() < 0.15 && misfits[1] > 4.0 * misfits[0],
        "{errors:?} {misfits:?}"
    );
    assert_eq!(sorted(&outliers, SINGLE, bright).last(), Some(&0.0));
}
