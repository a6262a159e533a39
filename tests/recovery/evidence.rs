//! What a result says about itself.

use crate::mixture::{Mixture, RADIUS, Recipe, converged};

#[test]
fn spare_classes_are_reported_and_true_ones_are_not() {
    let mixture = Mixture::new(&Recipe::new(&[300, 300], 500.0));
    for n_classes in [2, 4] {
        let mut plan = converged(mixture.plan(n_classes, &[]));
        let (original, empty) =
            (plan.array("class_duplicate_of").unwrap(), plan.array("class_empty").unwrap());
        let distinct = (0..n_classes).filter(|&class| original[class] < 0.0 && empty[class] == 0.0);
        assert_eq!(
            distinct.count(),
            2,
            "{original} {empty} {}",
            plan.array("class_counts").unwrap()
        );
        for counts in ["class_counts", "class_soft_counts"] {
            assert!((plan.array(counts).unwrap().sum() - 600.0).abs() < 0.01);
        }
    }
}

#[test]
fn labelling_keeps_the_model_and_flags_frames_that_fit_no_class() {
    let recipe = Recipe::new(&[300, 300], 500.0);
    let mut plan = converged(Mixture::new(&recipe).plan(2, &[]));
    let classes = plan.classes().unwrap();

    let later = Mixture::new(&Recipe { counts: vec![150, 150, 10], junk: 10, ..recipe });
    plan.set_frames(later.frames()).unwrap();
    plan.set("fit_classes", 0).unwrap();
    let mut plan = converged(plan);
    assert_eq!(plan.classes().unwrap(), classes);
    let outliers = plan.array("outlier").unwrap();
    let flagged = |kind: usize| later.members(kind).map(|frame| outliers[frame]).sum::<f64>();
    assert!(
        flagged(0) + flagged(1) <= 1.0 && flagged(2) >= 8.0 && flagged(3) == 10.0,
        "{outliers}"
    );
}

#[cfg(feature = "cli")]
#[test]
fn the_model_error_is_that_of_the_shape_however_bright_the_frame() {
    use emc2d::simulate::{Kind, Simulation};

    let flags =
        "--frames 1500 --radius 20 --classes 2 --rotations 120 --photons 20000 --fluence-decades 2";
    let made = Simulation::of(&format!("{flags} --doubles 0.05")).unwrap();
    let judged = |classes: ndarray::Array3<f64>| {
        let mut plan = made.plan(&[("fit_classes", "0")]).unwrap();
        plan.set_array("classes", classes.into_dyn().view()).unwrap();
        plan.iterate(4).unwrap();
        ["model_error", "misfit", "outlier"].map(|name| plan.array(name).unwrap())
    };
    let sorted = |values: &ndarray::ArrayD<f64>, kind: Kind, fluences: std::ops::Range<f64>| {
        let shots = made.shots.iter().zip(values);
        let chosen =
            shots.filter(|(shot, _)| shot.kind == kind && fluences.contains(&shot.fluence));
        let mut chosen = Vec::from_iter(chosen.map(|(_, &value)| value));
        chosen.sort_by(f64::total_cmp);
        chosen
    };
    let median = |values: Vec<f64>| values[values.len() / 2];
    let (dim, bright, all) = (0.0..0.15, 1.5..9.0, 0.0..9.0);

    let [errors, _, outliers] = judged(made.classes().unwrap());
    let [singles, doubles] =
        [Kind::Single, Kind::Double].map(|kind| sorted(&errors, kind, all.clone()));
    assert!(
        median(singles.clone()) < 0.04 && median(doubles.clone()) > 0.15,
        "{singles:?} {doubles:?}"
    );
    assert_eq!(sorted(&outliers, Kind::Single, all).last(), Some(&0.0));
    assert_eq!(median(sorted(&outliers, Kind::Double, bright.clone())), 1.0);

    // Rings that are 20 % too bright and too dark in turn, which no angle or fluence can mend.
    let mut wrong = made.classes().unwrap();
    let centre = (wrong.dim().1 / 2) as f64;
    for ((_, m, n), value) in wrong.indexed_iter_mut() {
        *value *= 1.0 + 0.2 * ((m as f64 - centre).hypot(n as f64 - centre) / 1.5).cos().signum();
    }
    let [errors, misfits, outliers] = judged(wrong);
    let of_singles =
        |values| [&dim, &bright].map(|range| median(sorted(values, Kind::Single, range.clone())));
    let (errors, misfits) = (of_singles(&errors), of_singles(&misfits));
    assert!(errors.iter().all(|error| (0.12..0.22).contains(error)), "{errors:?}");
    assert!(
        (errors[0] / errors[1] - 1.0).abs() < 0.15 && misfits[1] > 4.0 * misfits[0],
        "{errors:?} {misfits:?}"
    );
    assert_eq!(sorted(&outliers, Kind::Single, bright).last(), Some(&0.0));
}

#[test]
fn resolution_rises_with_the_photons_and_coverage_shows_the_beamstop() {
    let resolution = |frames: usize, photons: f64| {
        let mut plan = converged(Mixture::new(&Recipe::new(&[frames], photons)).plan(1, &[]));
        let coverage = plan.array("coverage").unwrap();
        let centre = coverage.shape()[1] / 2;
        assert!(
            coverage[[0, centre, centre]] == 0.0
                && coverage[[0, centre + 8, centre]] > 0.5 * frames as f64
        );
        plan.array("class_resolution").unwrap()[0]
    };
    let (poor, rich) = (resolution(12, 100.0), resolution(500, 1000.0));
    assert!(rich >= RADIUS - 1.0 && poor <= rich - 3.0, "{poor} and {rich}");
}
