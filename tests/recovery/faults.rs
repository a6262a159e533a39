//! Pixels that lie and frames that are spoilt, and what only looks like them.

use emc2d::{Detector, Frames, Plan};
use ndarray::{Array2, Axis};

use crate::mishaps::{HOT, SPOILT, add_light, flagged, with_faults};
use crate::mixture::{Mixture, Recipe, converged};

/// The warnings of one iteration, with the plan.
fn screened(mixture: &Mixture, options: &[(&str, &str)]) -> (String, Plan) {
    let mut plan = mixture.plan(2, options);
    plan.iterate(1).unwrap();
    (plan.take_warnings().join("\n"), plan)
}

#[test]
fn faults_are_found_and_named_and_the_classes_come_out() {
    let mixture = with_faults(&Recipe::new(&[200, 200, 200], 300.0));
    let mut plan = converged(mixture.plan(3, &[]));
    mixture.assert_sorted(&mut plan, 0.96);
    assert_eq!(flagged(&mut plan, "faulty_pixels"), HOT);
    let labels = plan.assignments().unwrap().classes;
    assert!(SPOILT.iter().all(|&frame| labels[frame] >= 0));
    assert_eq!(plan.get_int("n_active_frames").unwrap(), 600);
    assert_eq!(plan.expected_counts(0).unwrap()[HOT[0]], 0.0);

    let warnings = plan.take_warnings();
    let expected = [
        format!("3 of 966 pixels count far more than their neighbours|pixel {} at (", HOT[0]),
        format!("2 of 966 pixels flicker or saturate|pixel {} at (", HOT[3]),
        "1 of 600 frames are flooded|frame 7".into(),
        "3 of 600 frames have a strip or a module that flashes|frame 40, 90, 200".into(),
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    for (warning, parts) in warnings.iter().zip(expected) {
        assert!(parts.split('|').all(|part| warning.contains(part)), "{warning}");
    }
}

#[test]
fn the_run_is_that_of_a_user_who_masked_and_excluded_the_same() {
    let mixture = with_faults(&Recipe::new(&[150, 150], 300.0));
    let (mut found, mut told) = (mixture.plan(2, &[]), mixture.plan(2, &[("find_faults", "0")]));
    let (x, y): (Vec<f64>, Vec<f64>) = mixture.pixels.iter().copied().unzip();
    let mask = Vec::from_iter((0..x.len()).map(|i| 2 * u8::from(HOT.contains(&i))));
    told.set_detector(Detector::new(&x, &y, None, Some(&mask)).unwrap()).unwrap();
    let excluded = ndarray::Array1::from_shape_fn(300, |frame| f64::from(SPOILT.contains(&frame)));
    told.set_array("excluded", excluded.view().into_dyn()).unwrap();
    [&mut found, &mut told].into_iter().for_each(|plan| plan.iterate(4).unwrap());
    for name in ["classes", "class_weights", "history_log_likelihood"] {
        assert_eq!(found.array(name).unwrap(), told.array(name).unwrap(), "{name}");
    }
}

#[test]
fn the_search_can_be_switched_off_and_the_classic_method_has_none() {
    let mixture = with_faults(&Recipe::new(&[150, 150], 300.0));
    for option in [("find_faults", "0"), ("method", "classic")] {
        let (said, mut plan) = screened(&mixture, &[option]);
        assert!(said.is_empty() && flagged(&mut plan, "faulty_pixels").is_empty(), "{said}");

        let (_, mut plan) = screened(&mixture, &[]);
        plan.set(option.0, option.1).unwrap();
        plan.iterate(1).unwrap();
        assert_eq!(flagged(&mut plan, "faulty_pixels"), []);
        assert_eq!(plan.array("photons").unwrap(), mixture.counts.sum_axis(Axis(1)).into_dyn());
    }
}

#[test]
fn later_frames_are_searched_and_a_pixel_stays_faulty() {
    let recipe = Recipe::new(&[150, 150], 300.0);
    let (clean, faulty) = (Mixture::new(&recipe), with_faults(&recipe));
    let (said, mut plan) = screened(&clean, &[]);
    assert_eq!(said, "");
    plan.add_frames(faulty.frames()).unwrap();
    plan.iterate(2).unwrap();
    assert_eq!(flagged(&mut plan, "faulty_pixels"), HOT);
    let said = plan.take_warnings().join("\n");
    assert!(said.contains("frame 340, 390, 500") && said.lines().count() == 4, "{said}");

    plan.set_frames(clean.frames_in(0..3)).unwrap();
    plan.iterate(1).unwrap();
    assert_eq!(flagged(&mut plan, "faulty_pixels"), HOT);
}

#[test]
fn a_turned_detector_in_any_order_has_the_same_faults() {
    let mut mixture = with_faults(&Recipe::new(&[150, 150], 300.0));
    let n_pixels = mixture.pixels.len();
    let order = Vec::from_iter((0..n_pixels).map(|i| i * 401 % n_pixels));
    let turned = |(x, y): (f64, f64)| (0.8 * x - 0.6 * y, 0.6 * x + 0.8 * y);
    mixture.pixels = order.iter().map(|&i| turned(mixture.pixels[i])).collect();
    mixture.counts = mixture.counts.select(Axis(1), &order);
    let (said, mut plan) = screened(&mixture, &[]);
    let mut found = Vec::from_iter(flagged(&mut plan, "faulty_pixels").iter().map(|&i| order[i]));
    found.sort_unstable();
    assert_eq!(found, HOT);
    assert!(said.contains("frame 7") && said.contains("frame 40, 90, 200"), "{said}");
}

#[test]
fn a_hot_clump_and_a_hot_column_are_found_whole() {
    let mut mixture = Mixture::new(&Recipe::new(&[150, 150], 300.0));
    let is_hot = |x: f64, y: f64| {
        ((x + 10.0).abs() < 1.5 && (y - 9.0).abs() < 1.5) || (x.round() == 12.0 && y.abs() < 6.0)
    };
    add_light(&mut mixture, 0..300, |x, y| 10.0 * f64::from(is_hot(x, y)));
    let hot = (0..).zip(&mixture.pixels).filter(|(_, (x, y))| is_hot(*x, *y)).map(|(i, _)| i);
    assert_eq!(flagged(&mut screened(&mixture, &[]).1, "faulty_pixels"), Vec::from_iter(hot));
}

#[test]
fn what_diffraction_and_backgrounds_do_is_no_fault() {
    let recipe = Recipe::new(&[100, 100, 3], 300.0);
    let mut cases = vec![
        ("a streak", Mixture::new(&Recipe { background_photons: 3000.0, ..recipe.clone() })),
        ("a spot", Mixture::new(&Recipe { junk: 5, ..recipe.clone() })),
        ("one frame", Mixture::new(&Recipe::new(&[1], 1e6))),
        ("a few photons", Mixture::new(&Recipe::new(&[500], 10.0))),
    ];
    let mut add = |name, frames: std::ops::Range<usize>, light: &dyn Fn(f64, f64) -> f64| {
        let mut mixture = Mixture::new(&recipe);
        add_light(&mut mixture, frames, light);
        cases.push((name, mixture));
    };
    let fringes = |x: f64| (x * std::f64::consts::PI / 3.0).cos().powi(2);
    let envelope = |x: f64, y: f64| (-(x * x + y * y) / 80.0).exp();
    add("a bright double", 0..2, &|x, y| 1e4 * fringes(x) * envelope(x, y));
    add("one angle", 0..203, &|x, y| 50.0 * fringes(x) * fringes(y) * envelope(x, y));
    add("a brighter module", 0..203, &|x, y| f64::from(x > 0.0 && y > -3.0));
    add("a jet", 0..4, &|x, y| 500.0 * (-y * y).exp() / (1.0 + x * x));
    for (name, mixture) in cases {
        let (said, _) = screened(&mixture, &[]);
        assert!(!said.contains("find_faults"), "{name}: {said}");
    }
}

#[test]
fn a_square_fringe_is_told_from_a_flash_by_its_twin_across_the_beam() {
    let fringe = |x: f64, y: f64| f64::from((8.0..14.0).contains(&x) && (-3.0..7.0).contains(&y));
    let check = |name: &str, is_flash: bool, light: &dyn Fn(f64, f64) -> f64| {
        let mut mixture = Mixture::new(&Recipe::new(&[150, 150], 300.0));
        add_light(&mut mixture, 0..3, |x, y| 20.0 * light(x, y));
        // The beam is then not in the middle of the detector.
        let kept =
            Vec::from_iter((0..mixture.pixels.len()).filter(|&i| mixture.pixels[i].1 > -10.0));
        mixture.counts = mixture.counts.select(Axis(1), &kept);
        mixture.pixels = kept.iter().map(|&i| mixture.pixels[i]).collect();
        let (said, _) = screened(&mixture, &[]);
        assert_eq!(said.contains("3 of 300 frames have a strip"), is_flash, "{name}: {said}");
        assert_eq!(said.contains("find_faults"), is_flash, "{name}: {said}");
    };
    check("twins", false, &|x, y| fringe(x, y) + 0.8 * fringe(-x, -y));
    check("a faint twin", true, &|x, y| fringe(x, y) + 0.2 * fringe(-x, -y));
    check("two long strips", true, &|x, _| f64::from((x.abs() - 11.0).abs() < 1.5));
    check("a block on the beam", true, &|x, y| 20.0 * f64::from(x.abs() < 7.0 && y.abs() < 6.0));
}

#[test]
fn light_that_a_given_background_explains_spoils_nothing() {
    let mut mixture = Mixture::new(&Recipe::new(&[150, 150], 300.0));
    let lights: [fn(f64, f64) -> f64; 2] = [|_, _| 5.0, |x, _| 10.0 * f64::from(x < -9.0)];
    add_light(&mut mixture, 0..5, lights[0]);
    add_light(&mut mixture, 5..10, lights[1]);
    assert_eq!(screened(&mixture, &[]).0.matches("5 of 300 frames").count(), 2);

    let mut plan = mixture.plan(2, &[]);
    let light = |(l, i): (usize, usize)| lights[l](mixture.pixels[i].0, mixture.pixels[i].1);
    plan.set_backgrounds(Array2::from_shape_fn((2, mixture.pixels.len()), light).view()).unwrap();
    plan.iterate(1).unwrap();
    assert_eq!(plan.take_warnings(), [""; 0]);
}

#[test]
fn cosmic_rays_and_a_wrong_pixel_order_do_not_mask_the_detector() {
    let mixture = Mixture::new(&Recipe::new(&[300, 300], 1000.0));
    let n_pixels = mixture.pixels.len();
    let mut struck = mixture.counts.clone();
    (0..200).for_each(|frame| struck[[frame, frame * 37 % n_pixels]] += 60.0);
    let mut rough = mixture.counts.clone();
    (0..n_pixels).step_by(7).for_each(|i| rough.column_mut(i).mapv_inplace(|count| 20.0 * count));
    for (counts, warning) in [(struck, ""), (rough, "too many to be faults")] {
        let mut plan = mixture.plan(2, &[]);
        plan.set_frames(Frames::from_dense(counts.view()).unwrap()).unwrap();
        plan.iterate(1).unwrap();
        assert_eq!(flagged(&mut plan, "faulty_pixels"), []);
        assert!(plan.take_warnings().concat().contains(warning));
    }
}
