//! Runs that are given neither classes nor rotations.

use emc2d::{ErrorKind, Plan};
use ndarray::{Array1, Axis, aview1};

use crate::mishaps::{HOT, flagged, off_centre, with_faults};
use crate::mixture::{Mixture, Recipe, converged};

fn automatic(mixture: &Mixture, sizes: (usize, usize), options: &[(&str, &str)]) -> Plan {
    let mut plan = mixture.without_frames(Plan::new(sizes.0, sizes.1).unwrap(), options);
    plan.set_frames(mixture.frames()).unwrap();
    plan
}

/// A plan that has made its choices, and no iteration.
fn chosen(mut plan: Plan) -> Plan {
    plan.iterate(0).unwrap();
    plan
}

fn choices(plan: &Plan) -> String {
    plan.get("choices").unwrap().to_string()
}

fn count(plan: &Plan, name: &str) -> i64 {
    plan.get_int(name).unwrap()
}

fn under_background(counts: &[usize], photons: f64, seed: u64) -> Mixture {
    Mixture::new(&Recipe { background_photons: 200.0, seed, ..Recipe::new(counts, photons) })
}

/// 600 hits and then 900 blanks, with their true background.
fn with_blanks(options: &[(&str, &str)]) -> (Mixture, Plan) {
    let hits = under_background(&[200; 3], 500.0, 1);
    let mut plan = automatic(&hits, (0, 0), options);
    plan.add_frames(under_background(&[900], 0.0, 2).frames()).unwrap();
    (hits, plan)
}

fn without_background(mut plan: Plan) -> Plan {
    plan.set_array("backgrounds", aview1(&[]).into_dyn()).unwrap();
    plan
}

#[test]
fn classes_grow_or_shrink_to_the_number_of_kinds() {
    for counts in [&[400][..], &[150; 3], &[80; 11]] {
        let mixture = Mixture::new(&Recipe::new(counts, 600.0));
        let mut plan = converged(automatic(&mixture, (0, 0), &[]));
        assert_eq!(count(&plan, "n_classes"), counts.len() as i64, "{}", choices(&plan));
        assert_eq!(count(&plan, "n_backgrounds"), 0);
        mixture.assert_sorted(&mut plan, 0.97);
    }
}

#[test]
fn a_kind_too_rare_for_a_sample_keeps_its_class() {
    let mixture = Mixture::new(&Recipe::new(&[3000, 3000, 14], 1000.0));
    let mut plan = converged(automatic(&mixture, (0, 0), &[]));
    assert_eq!(count(&plan, "n_classes"), 3);
    mixture.assert_sorted(&mut plan, 0.9);
}

#[test]
fn copies_between_two_rotations_merge() {
    let mixture = Mixture::new(&Recipe::new(&[250; 2], 3000.0));
    assert_eq!(count(&converged(automatic(&mixture, (0, 48), &[])), "n_classes"), 2);
}

#[test]
fn max_classes_holds_even_when_it_falls() {
    let mixture = Mixture::new(&Recipe::new(&[80; 5], 600.0));
    let mut plan = converged(automatic(&mixture, (0, 0), &[("max_classes", "4")]));
    assert!(choices(&plan).contains("classes 4: that is max_classes"), "{}", choices(&plan));
    plan.set("max_classes", 2).unwrap();
    assert_eq!(converged(plan).shape("classes").unwrap()[0], 2);
}

#[test]
fn frozen_and_fixed_classes_outlive_a_change_of_number() {
    let mixture = Mixture::new(&Recipe { junk: 80, ..Recipe::new(&[160; 2], 600.0) });
    let mut plan = converged(automatic(&mixture, (0, 0), &[("fixed_classes", "1")]));
    assert_eq!(plan.array("class_counts").unwrap().as_slice().unwrap(), [160.0, 160.0, 80.0]);
    assert_eq!(mixture.assert_sorted(&mut plan, 0.97)[2], 2);

    let image = plan.classes().unwrap().index_axis_move(Axis(0), 1);
    plan.set_array("frozen", aview1(&[0.0, 1.0, 0.0]).into_dyn()).unwrap();
    plan.set("fit_beam_centre", false).unwrap();
    plan.set("max_classes", 2).unwrap();
    let mut plan = converged(plan);
    assert_eq!(flagged(&mut plan, "frozen"), [0]);
    assert_eq!(plan.classes().unwrap().index_axis(Axis(0), 0), image);
}

#[test]
fn faults_and_the_centre_are_found_in_any_unit() {
    let mut mixture = off_centre(with_faults(&Recipe::new(&[150; 3], 600.0)), [1.5, -1.0]);
    mixture.pixels.iter_mut().for_each(|(x, y)| (*x, *y) = (*x * 2e-4, *y * 2e-4));
    let mut plan = converged(automatic(&mixture, (0, 0), &[]));
    assert_eq!(count(&plan, "n_classes"), 3);
    assert_eq!(flagged(&mut plan, "faulty_pixels"), HOT);
    assert!((2e-4..3e-4).contains(&plan.get_real("voxel_size").unwrap()), "{}", choices(&plan));
    let centre = plan.array("beam_centre").unwrap() / 2e-4;
    assert!((centre[0] - 1.5).hypot(centre[1] + 1.0) < 0.2, "{centre}");
}

#[test]
fn the_blanks_give_the_background() {
    let (hits, plan) = with_blanks(&[]);
    let mut plan = converged(without_background(plan));
    assert_eq!(count(&plan, "n_classes"), 3, "{}", choices(&plan));
    let labels = Vec::from_iter(plan.array("label").unwrap().iter().map(|&label| label as i32));
    hits.assert_labelled(&labels, 0.95);
    assert!(labels[600..].iter().filter(|&&label| label == -1).count() >= 890);
    let found: Array1<f64> = plan.array("backgrounds").unwrap().into_iter().collect();
    let error = (found - &hits.diffuse - &hits.streak).mapv(f64::abs).sum();
    assert!(error < 0.08 * 200.0, "{error}");
}

#[test]
fn a_background_is_learned_if_it_is_wrong_or_has_no_blanks() {
    let (hits, mut plan) = with_blanks(&[]);
    assert_eq!(count(&chosen(with_blanks(&[]).1), "fit_backgrounds"), 0);
    plan.set_backgrounds((&hits.diffuse + 0.3 * &hits.streak).view().insert_axis(Axis(0))).unwrap();
    assert_eq!(count(&chosen(plan), "fit_backgrounds"), 1);
    let plan = chosen(without_background(automatic(&hits, (0, 0), &[])));
    assert_eq!(count(&plan, "background_count"), 1, "{}", choices(&plan));
}

#[test]
fn a_background_that_changes_halfway_is_learned_or_warned_of() {
    let (hits, mut later) = (with_blanks(&[]).0, under_background(&[900], 0.0, 3));
    later.counts += &Mixture::new(&Recipe { junk: 900, ..Recipe::new(&[], 40.0) }).counts;
    let plan = |options| {
        let mut plan = with_blanks(options).1;
        plan.add_frames(later.frames()).unwrap();
        plan
    };
    assert_eq!(count(&chosen(plan(&[])), "fit_backgrounds"), 1);
    let mut learned = converged(without_background(plan(&[])));
    let labels = Vec::from_iter(learned.array("label").unwrap().iter().map(|&label| label as i32));
    hits.assert_labelled(&labels, 0.9);
    let n_told = labels[600..].iter().filter(|&&label| label == -1).count();
    let is_warned = |plan: &mut Plan| plan.take_warnings().concat().contains("has drifted");
    // One image cannot fit both stretches, but the remedy that the warning names can.
    assert!(is_warned(&mut learned) && n_told > 1600, "{n_told}: {}", choices(&learned));
    let mut two = converged(without_background(plan(&[("background_count", "2")])));
    let labels = two.array("label").unwrap();
    let n_told = labels.iter().skip(600).filter(|&&label| label == -1.0).count();
    assert!(!is_warned(&mut two) && n_told >= 1782, "{n_told}");

    let mut held = plan(&[("fit_backgrounds", "0")]);
    held.iterate(1).unwrap();
    assert!(is_warned(&mut held));
    for (frames, has_drifted) in [(later.frames(), true), (hits.frames(), false)] {
        held.set_frames(frames).unwrap();
        held.label().unwrap();
        assert_eq!(is_warned(&mut held), has_drifted);
    }
}

#[test]
fn dim_hits_are_taken_for_neither_blanks_nor_a_background() {
    let over_two_decades = |background_photons, photons, seed| {
        let recipe =
            Recipe { background_photons, seed, decades: 2.0, ..Recipe::new(&[150; 2], photons) };
        chosen(without_background(automatic(&Mixture::new(&recipe), (0, 0), &[])))
    };
    for seed in 1..=8 {
        let sparse = over_two_decades(0.0, 100.0, seed);
        assert!(choices(&sparse).contains("background none"), "{}", choices(&sparse));
    }
    // The dimmest have about 15 photons under 100, so a few may be lost.
    let labels = converged(over_two_decades(100.0, 6000.0, 1)).array("label").unwrap();
    assert!(labels.iter().filter(|&&label| label < 0.0).count() <= 3, "{labels}");
}

#[test]
fn a_model_that_found_no_blanks_warns_that_new_frames_may_be_blank() {
    let recipe =
        Recipe { background_photons: 100.0, seed: 2, decades: 1.5, ..Recipe::new(&[1500; 2], 1e3) };
    let mut plan = without_background(automatic(&Mixture::new(&recipe), (2, 0), &[]));
    plan.iterate(1).unwrap();
    assert_eq!(count(&plan, "find_blanks"), 0, "{}", choices(&plan));
    for find_blanks in [false, true] {
        plan.set("find_blanks", find_blanks).unwrap();
        plan.label().unwrap();
        assert_eq!(plan.take_warnings().concat().contains("chose find_blanks=0"), !find_blanks);
    }
}

#[test]
fn frames_that_are_all_alike_are_warned_of() {
    for (photons, are_alike) in [(0.0, true), (100.0, false)] {
        let mixture = under_background(&[600], photons, 1);
        let mut plan = chosen(without_background(automatic(&mixture, (0, 0), &[])));
        assert_eq!(plan.take_warnings().concat().contains("all be blank"), are_alike);
    }
}

#[test]
fn images_end_where_the_signal_does() {
    let mut mixture = Mixture::new(&Recipe::new(&[200; 2], 600.0));
    let whole = count(&chosen(automatic(&mixture, (0, 0), &[("voxel_size", "1")])), "image_size");
    for (mut counts, (x, y)) in mixture.counts.columns_mut().into_iter().zip(&mixture.pixels) {
        counts *= f64::from(x.hypot(*y) < 10.0);
    }
    let cut = count(&chosen(automatic(&mixture, (0, 0), &[("voxel_size", "1")])), "image_size");
    assert!(whole == 39 && (23..=29).contains(&cut), "{whole} and {cut}");
}

#[test]
fn what_is_given_is_not_chosen() {
    let given = [("voxel_size", "1.5"), ("fit_beam_centre", "0"), ("background_count", "0")];
    let plan = chosen(without_background(with_blanks(&given).1));
    given.iter().for_each(|&(name, value)| assert_eq!(plan.get(name).unwrap().to_string(), value));
    assert_eq!(count(&plan, "n_backgrounds"), 0);

    let mixture = Mixture::new(&Recipe::new(&[100; 2], 600.0));
    let plan = converged(automatic(&mixture, (3, 0), &[("symmetry", "2"), ("model_size", "21")]));
    assert_eq!([count(&plan, "n_classes"), count(&plan, "image_size")], [3, 21]);
    assert!((2.0..2.3).contains(&plan.get_real("voxel_size").unwrap()), "{}", choices(&plan));
    let full_turn = count(&chosen(automatic(&mixture, (3, 0), &[])), "n_rotations");
    assert_eq!(2 * count(&plan, "n_rotations"), full_turn);
}

#[test]
fn a_refusal_leaves_the_choices_open() {
    let mixture = Mixture::new(&Recipe::new(&[100; 2], 600.0));
    let mut plan = automatic(&mixture, (0, 0), &[("split_merge", "0")]);
    for (cause, part) in [
        (plan.iterate(1).unwrap_err(), "split_merge=0"),
        (plan.classes().unwrap_err(), "no classes yet"),
        (plan.set_array("classes", aview1(&[1.0]).into_dyn()).unwrap_err(), "still to be chosen"),
    ] {
        assert!(cause.kind() == ErrorKind::State && cause.to_string().contains(part), "{cause}");
    }
    assert_eq!((count(&plan, "n_rotations"), choices(&plan)), (0, String::new()));
    plan.set("split_merge", true).unwrap();
    assert_eq!(count(&converged(plan), "n_classes"), 2);
}
