//! Runs in which most shots miss.

use std::ops::Range;

use emc2d::Plan;
use ndarray::{Array1, Axis, aview1, s, stack};

use crate::mixture::{ENGINES, Mixture, Recipe, converged};

const HITS: usize = 750;
const BLANKS: usize = 2000;

fn hits() -> Mixture {
    Mixture::new(&Recipe { background_photons: 200.0, ..Recipe::new(&[250; 3], 400.0) })
}

fn blanks(count: usize, seed: u64) -> Mixture {
    Mixture::new(&Recipe { background_photons: 200.0, seed, ..Recipe::new(&[count], 0.0) })
}

/// The hits, and then the blanks.
fn plan(hits: &Mixture, options: &[(&str, &str)]) -> Plan {
    let mut plan = hits.plan(3, options);
    plan.add_frames(blanks(BLANKS, 2).frames()).unwrap();
    plan
}

fn values(plan: &mut Plan, name: &str) -> Array1<f64> {
    plan.array(name).unwrap().into_iter().collect()
}

fn assert_told(hits: &Mixture, plan: &mut Plan, what: &str) {
    let labels: Vec<i32> = values(plan, "label").iter().map(|&label| label as i32).collect();
    hits.assert_labelled(&labels, 0.95);
    let told = labels[HITS..].iter().filter(|&&label| label == -1).count();
    assert!(told as f64 >= 0.99 * BLANKS as f64, "{what}: {told} blanks told");
}

#[test]
fn blanks_are_told_and_count_for_nothing() {
    let hits = hits();
    for engine in ENGINES {
        let mut plan = converged(plan(&hits, &[("engine", engine)]));
        assert_told(&hits, &mut plan, engine);
        let [labels, fluence, probability, weights, photons] =
            ["label", "fluence", "hit_probability", "background_weights", "photons"]
                .map(|name| values(&mut plan, name));
        let n_labelled = labels.iter().filter(|&&label| label >= 0.0).count() as f64;
        assert_eq!(values(&mut plan, "class_counts").sum(), n_labelled);
        for sum in [probability.sum(), values(&mut plan, "class_soft_counts").sum()] {
            assert!((sum / HITS as f64 - 1.0).abs() < 0.02, "{engine}: {sum} hits");
        }
        let of_hits: f64 = fluence.iter().zip(&labels).filter(|x| *x.1 >= 0.0).map(|x| x.0).sum();
        assert!((of_hits / n_labelled - 1.0).abs() < 1e-6, "{engine}");
        assert!(fluence.slice(s![HITS..]).mean().unwrap() < 0.005, "{engine}");
        let explained = 200.0 * weights.slice(s![HITS..]).sum() / photons.slice(s![HITS..]).sum();
        assert!((explained - 1.0).abs() < 0.01, "{engine}: {explained}");
        // A caller may index by the class of any frame that takes part.
        assert!(plan.assignments().unwrap().classes.iter().all(|class| (0..3).contains(class)));
    }
}

#[test]
fn no_blank_is_found_where_there_is_none_or_when_none_is_sought() {
    let hits = hits();
    let labels = values(&mut converged(hits.plan(3, &[])), "label");
    assert!(labels.iter().filter(|&&label| label < 0.0).count() <= HITS / 200);
    for option in [("find_blanks", "0"), ("method", "classic")] {
        let mut plan = plan(&hits, &[option]);
        plan.iterate(1).unwrap();
        assert!(values(&mut plan, "hit_probability").iter().all(|&hit| hit == 1.0), "{option:?}");
    }
}

#[test]
fn blanks_are_told_under_two_backgrounds_a_measured_one_and_a_learned_one() {
    let hits = hits();
    let mut measured = blanks(2000, 3).counts.mean_axis(Axis(0)).unwrap();
    // As if its dimmest pixels had seen no photon.
    let least = measured.fold(f64::MAX, |least, &count| least.min(count));
    measured.mapv_inplace(|count| if count < 1.15 * least { 0.0 } else { count });
    let cases = [
        ("two", stack![Axis(0), hits.diffuse, hits.streak], "0"),
        ("measured", measured.insert_axis(Axis(0)), "0"),
        ("learned", hits.diffuse.clone().insert_axis(Axis(0)), "1"),
    ];
    for (what, backgrounds, is_learned) in cases {
        let mut plan = plan(&hits, &[("fit_backgrounds", is_learned)]);
        plan.set_backgrounds(backgrounds.view()).unwrap();
        assert_told(&hits, &mut converged(plan), what);
    }
}

#[test]
fn a_few_blanks_are_told_by_a_background_that_starts_from_the_dimmest() {
    let hits = hits();
    let mut plan = hits.plan(3, &[("background_count", "1")]);
    plan.set_array("backgrounds", aview1(&[]).into_dyn()).unwrap();
    plan.add_frames(
        Mixture::new(&Recipe { background_photons: 60.0, ..Recipe::new(&[200], 0.0) }).frames(),
    )
    .unwrap();
    let labels = values(&mut converged(plan), "label");
    let n_blank = |frames: Range<usize>| {
        labels.slice(s![frames]).iter().filter(|&&label| label < 0.0).count()
    };
    assert!(n_blank(0..HITS) <= 4 && n_blank(HITS..HITS + 200) >= 190, "{labels}");
}

#[test]
fn a_noisy_or_drifted_background_is_warned_of_and_mended_when_learned() {
    let hits = hits();
    let noisy = blanks(25, 3).counts.mean_axis(Axis(0)).unwrap();
    let right = &hits.diffuse + &hits.streak;
    let drifted = &hits.diffuse + &(0.6 * &hits.streak);
    let is_warned =
        |plan: &mut Plan| plan.take_warnings().iter().any(|text| text.contains("noisy"));
    for (what, background) in [("noisy", noisy), ("drifted", drifted), ("right", right)] {
        let given =
            |plan: &mut Plan| plan.set_backgrounds(background.view().insert_axis(Axis(0))).unwrap();
        for (mut held, has_blanks) in [(plan(&hits, &[]), true), (hits.plan(3, &[]), false)] {
            given(&mut held);
            held.iterate(1).unwrap();
            assert_eq!(
                is_warned(&mut held),
                what == "noisy" || (has_blanks && what == "drifted"),
                "{what}"
            );
        }
        let mut learned = plan(&hits, &[("fit_backgrounds", "1")]);
        given(&mut learned);
        let mut learned = converged(learned);
        assert!(!is_warned(&mut learned));
        assert_told(&hits, &mut learned, what);

        let mut started = plan(&hits, &[("fit_backgrounds", "1")]);
        given(&mut started);
        started.set_array("classes", learned.array("classes").unwrap().view()).unwrap();
        assert_told(&hits, &mut converged(started), what);
    }
}

#[test]
fn without_the_prior_blanks_are_labelled_and_the_fit_is_the_same() {
    let hits = hits();
    let start = converged(plan(&hits, &[])).array("classes").unwrap();
    let [mut sought, mut unsought] = ["1", "0"].map(|find_blanks| {
        let options = [("prior", "0"), ("split_merge", "0"), ("find_blanks", find_blanks)];
        let mut plan = plan(&hits, &options);
        plan.set_array("classes", start.view()).unwrap();
        plan.iterate(12).unwrap();
        plan
    });
    assert_told(&hits, &mut sought, "prior 0");
    let [a, b] = [&mut sought, &mut unsought].map(|plan| plan.get_real("log_likelihood").unwrap());
    assert!((a / b - 1.0).abs() < 1e-5, "{a} against {b}");
}

#[test]
fn calls_of_any_length_give_the_same_bits() {
    let hits = hits();
    let [whole, pieces] = [&[5][..], &[1, 1, 3]].map(|calls| {
        let mut plan = plan(&hits, &[]);
        calls.iter().for_each(|&count| plan.iterate(count).unwrap());
        ["classes", "fluence", "hit_probability"].map(|name| values(&mut plan, name))
    });
    assert!(whole == pieces);
}
