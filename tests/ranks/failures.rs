//! What goes wrong on one rank reaches all of them.

use std::io;

use emc2d::{Detector, Error, ErrorKind, Plan};
use ndarray::{Array2, ArrayD};

use crate::team::*;

#[track_caller]
pub fn assert_all_say(errors: &[Error], kind: ErrorKind, message: &str) {
    for error in errors {
        assert!(error.to_string().starts_with(message), "{error}");
        assert_eq!(error.kind(), kind, "{error}");
    }
}

fn fill(plan: &mut Plan, name: &str, value: f64) {
    let values = ArrayD::from_elem(plan.shape(name).unwrap(), value);
    plan.set_array(name, values.view()).unwrap();
}

fn move_detector(plan: &mut Plan, shift: f64, first_mask: u8) {
    let (x, y): (Vec<f64>, Vec<f64>) = PLAIN.pixels.iter().map(|&(x, y)| (x + shift, y)).unzip();
    let mut mask = vec![0; x.len()];
    mask[0] = first_mask;
    plan.set_detector(Detector::new(&x, &y, None, Some(&mask)).unwrap()).unwrap();
}

#[test]
fn ranks_that_disagree_are_told_about_what() {
    type Change = fn(&mut Plan);
    let cases: [(Change, &str); 9] = [
        (|plan| plan.set("seed", 4).unwrap(), "seed is 4, but on rank 0 seed is 0"),
        (|plan| plan.set("method", "classic").unwrap(), "method is classic, but"),
        (|plan| plan.set("beta_growth", 1.3).unwrap(), "a schedule of beta is set, but"),
        (|plan| move_detector(plan, 1e-3, 0), "the detector's x differs from rank 0's"),
        (|plan| move_detector(plan, 0.0, 2), "the detector's mask differs"),
        (
            |plan| plan.set_detector(Detector::new(&[3.0], &[0.0], None, None).unwrap()).unwrap(),
            "n_pixels is 1, but",
        ),
        (|plan| fill(plan, "classes", 1.0), "the array classes is set, but"),
        (|plan| fill(plan, "frozen", 1.0), "the array frozen differs"),
        (
            |plan| plan.set_backgrounds(Array2::ones((1, PLAIN.pixels.len())).view()).unwrap(),
            "n_backgrounds is 1, but",
        ),
    ];
    for (change, message) in cases {
        let errors = on_ranks(THREE, |number, rank| {
            let mut plan = rank.plan(&PLAIN, &[]);
            if number == 2 {
                change(&mut plan);
            }
            let error = plan.iterate(1).unwrap_err();
            assert_eq!(plan.get_int("iteration").unwrap(), 0);
            error
        });
        assert_all_say(&errors, ErrorKind::State, &format!("rank 2: {message}"));
    }
}

#[test]
fn a_detector_that_differs_by_rounding_is_the_same() {
    let classes = on_ranks(TWO, |number, rank| {
        let mut plan = rank.plan(&PLAIN, &[]);
        move_detector(&mut plan, 1e-13 * number as f64, 0);
        plan.iterate(2).unwrap();
        plan.classes().unwrap()
    });
    assert_eq!(classes[0], classes[1]);
}

#[test]
fn detectors_are_compared_in_their_own_unit() {
    let outcome = |unit: f64, other: [f64; 2]| {
        on_ranks(TWO, |number, rank| {
            let [stretch, gain] = [[1.0; 2], other][number];
            let (mut x, y): (Vec<f64>, Vec<f64>) =
                PLAIN.pixels.iter().map(|&(x, y)| (x * unit * stretch, y * unit)).unzip();
            // What an ignored pixel holds sets no scale.
            let mut correction = vec![1e-9 * unit * gain; x.len()];
            (x[0], correction[0]) = (1e30, 0.0);
            let mut plan = rank.plan(&PLAIN, &[("voxel_size", &unit.to_string())]);
            plan.set_detector(Detector::new(&x, &y, Some(&correction), None).unwrap()).unwrap();
            plan.iterate(0).map_err(|error| error.to_string())
        })
        .remove(0)
    };
    for unit in [1e-12, 1e-4, 1.0, 1e12] {
        assert_eq!(outcome(unit, [1.0 + 1e-13; 2]), Ok(()));
        assert!(outcome(unit, [1.0 + 1e-6, 1.0]).unwrap_err().contains("x differs"));
        assert!(outcome(unit, [1.0, 1.0 + 1e-6]).unwrap_err().contains("correction differs"));
    }
}

#[test]
fn calls_that_differ_are_refused_and_the_plans_go_on() {
    let errors = on_ranks(THREE, |number, rank| {
        let mut plan = rank.plan(&PLAIN, &[]);
        let longer = plan.iterate(1 + number % 2).unwrap_err();
        let other = if number == 2 { plan.save("") } else { plan.iterate(1) }.unwrap_err();
        plan.iterate(1).unwrap();
        assert_eq!(plan.get_int("iteration").unwrap(), 1);
        (longer, other)
    });
    let (longer, other): (Vec<_>, Vec<_>) = errors.into_iter().unzip();
    assert_all_say(
        &longer,
        ErrorKind::State,
        "rank 1: n_iterations is 2, but on rank 0 n_iterations is 1",
    );
    assert_all_say(&other, ErrorKind::State, "ranks 0 and 2 are out of step");
}

#[test]
fn a_rank_that_is_not_ready_stops_the_others() {
    let errors = on_ranks(THREE, |number, rank| {
        let mut plan =
            if number == 1 { rank.join(Plan::new(3, 12).unwrap()) } else { rank.plan(&PLAIN, &[]) };
        plan.converge(5).unwrap_err()
    });
    assert_all_say(&errors, ErrorKind::State, "rank 1: there is no detector yet");
    let errors = on_ranks(&[0, 0], |_, rank| rank.plan(&PLAIN, &[]).iterate(1).unwrap_err());
    assert_all_say(&errors, ErrorKind::State, "there are no frames yet");
}

#[test]
fn a_failed_iteration_is_kept_by_no_rank() {
    let errors = on_ranks(TWO, |number, rank| {
        let mut plan = rank.plan(&PLAIN, &[("fit_fluence", "0"), ("fit_classes", "0")]);
        fill(&mut plan, "classes", 1e30);
        if number == 1 {
            fill(&mut plan, "fluence", 1e30);
        }
        let error = plan.iterate(1).unwrap_err();
        assert_eq!(plan.get_int("iteration").unwrap(), 0);
        fill(&mut plan, "classes", 1.0);
        fill(&mut plan, "fluence", 1.0);
        plan.iterate(1).unwrap();
        error
    });
    assert_all_say(&errors, ErrorKind::Argument, "the iteration overflowed");
}

#[test]
fn wrong_numbers_are_refused_on_every_rank() {
    for (claims, message) in [
        ([(0, 2), (0, 2)], "none of the 2 ranks gave 1 as its number"),
        ([(-1, 2), (1, 2)], "none of the 2 ranks gave 0 as its number"),
        ([(0, 2), (1, 3)], "the sum runs over 2 ranks, but not all gave that as n_ranks"),
    ] {
        let errors = on_ranks(TWO, |number, rank| {
            let (mut plan, (claimed, n_ranks)) = (Plan::new(1, 1).unwrap(), claims[number]);
            let error = plan.set_sum_callback(claimed, n_ranks, rank.into_sum()).unwrap_err();
            assert_eq!(plan.get_int("n_ranks").unwrap(), 1);
            error
        });
        assert_all_say(&errors, ErrorKind::Argument, message);
    }
}

#[test]
fn a_callback_that_fails_is_not_called_again() {
    on_ranks(TWO, |number, rank| {
        let mut plan = PLAIN.plan(2, &[]);
        let (mut sum, mut has_failed) = (rank.into_sum(), false);
        let brittle = move |values: &mut [f64]| {
            assert!(!has_failed);
            has_failed = values.len() > 2000;
            if has_failed { Err(io::Error::other("no route")) } else { sum(values) }
        };
        plan.set_sum_callback(number as i64, 2, brittle).unwrap();
        let message = format!("rank {number}: the sum callback failed: no route");
        assert_all_say(&[plan.iterate(1).unwrap_err()], ErrorKind::Device, &message);
        assert_all_say(&[plan.iterate(1).unwrap_err()], ErrorKind::State, "an earlier sum");
    });
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_says_so() {
    let error = Plan::new(1, 1).unwrap().set_communicator(0).unwrap_err();
    assert_all_say(&[error], ErrorKind::Unsupported, "this emc2d was built without MPI");
}

#[test]
fn one_ranks_cancel_flag_stops_all_until_it_is_cleared() {
    use std::sync::atomic::Ordering::SeqCst;
    let outcomes = on_ranks(&[40, 90], |number, rank| {
        let mut plan = rank.plan(&PLAIN, &[]);
        plan.iterate(1).unwrap();
        plan.cancel_flag().store(number == 1, SeqCst);
        let kinds = [(); 2].map(|()| plan.iterate(5).unwrap_err().kind());
        plan.cancel_flag().store(false, SeqCst);
        plan.iterate(1).unwrap();
        (kinds, plan.get_int("iteration").unwrap())
    });
    assert_eq!(outcomes, [([ErrorKind::Cancelled; 2], 2); 2]);
}
