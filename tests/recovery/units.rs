//! No result may depend on the unit of the correction, the fluence, the background or the positions.

use emc2d::{Detector, Plan};
use ndarray::{Array1, Array3, Axis};

use crate::mixture::{ENGINES, Mixture, Recipe};

/// Annealing is over by then, and two rounds of moves.
const ITERATIONS: usize = 9;

#[derive(Clone, Copy, Debug)]
struct Units {
    correction: f64,
    fluence: f64,
    background: f64,
    position: f64,
}

const ONES: Units = Units { correction: 1.0, fluence: 1.0, background: 1.0, position: 1.0 };

/// The labels, and the photons that each class gives for the same pixel and the same shot.
fn run(mixture: &Mixture, options: &[(&str, &str)], units: Units) -> (Vec<i32>, Array3<f64>) {
    let mut plan = mixture.without_frames(Plan::new(2, 24).unwrap(), options);
    let (x, y): (Vec<f64>, Vec<f64>) =
        mixture.pixels.iter().map(|(x, y)| (x * units.position, y * units.position)).unzip();
    let correction: Vec<f64> =
        mixture.pixels.iter().map(|(x, _)| units.correction * (1.0 + 0.002 * x)).collect();
    plan.set("voxel_size", units.position).unwrap();
    plan.set("orient_max_radius", 17.0 * units.position).unwrap();
    plan.set("beta_growth", 2.0).unwrap();
    plan.set_detector(Detector::new(&x, &y, Some(&correction), None).unwrap()).unwrap();
    plan.set_frames(mixture.frames()).unwrap();
    if mixture.streak.sum() > 0.0 {
        let background = (&mixture.diffuse + &mixture.streak) * units.background;
        plan.set_backgrounds(background.view().insert_axis(Axis(0))).unwrap();
    }
    let fluences = Array1::from(mixture.fluences.clone()) * units.fluence;
    plan.set_array("fluence", fluences.view().into_dyn()).unwrap();
    let is_classic = options.contains(&("method", "classic"));
    plan.iterate(if is_classic { 2 } else { ITERATIONS }).unwrap();
    let fluence = plan.array("fluence").unwrap().mean().unwrap();
    (plan.assignments().unwrap().classes, plan.classes().unwrap() * units.correction * fluence)
}

#[test]
fn labels_and_classes_are_the_same_in_any_unit() {
    let mut setups: Vec<Vec<(&str, &str)>> = vec![vec![("method", "classic"), ("beta", "1")]];
    for engine in ENGINES {
        setups.extend(["1", "0"].map(|fitted| vec![("engine", engine), ("fit_fluence", fitted)]));
    }
    for background_photons in [0.0, 150.0] {
        let mixture = Mixture::new(&Recipe { background_photons, ..Recipe::new(&[40, 30], 400.0) });
        for options in &setups {
            let (labels, classes) = run(&mixture, options, ONES);
            if !options.contains(&("method", "classic")) {
                mixture.assert_labelled(&labels, 0.95);
            }
            for factor in [1e-12, 3e-5, 1e12] {
                for units in [
                    Units { correction: factor, ..ONES },
                    Units { fluence: factor, ..ONES },
                    Units { background: factor, ..ONES },
                    Units { position: factor, ..ONES },
                ] {
                    let (found_labels, found) = run(&mixture, options, units);
                    let error = ((&found - &classes).powi(2).sum() / classes.powi(2).sum()).sqrt();
                    let what = format!("{options:?} under {background_photons} in {units:?}");
                    assert!(error < 1e-3, "{what}: the classes are off by {error}");
                    assert_eq!(found_labels, labels, "{what}");
                }
            }
        }
    }
}
