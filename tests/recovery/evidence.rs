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
