//! What is found wrong with the frames, and chosen for them, does not depend on who holds them.

use emc2d::Plan;
use ndarray::Axis;

use crate::mishaps::{HOT, flagged, off_centre, with_faults};
use crate::mixture::{Mixture, Recipe};
use crate::team::*;

#[test]
fn all_ranks_and_threads_find_the_same_faults() {
    let mixture = with_faults(&Recipe::new(&[130, 110], 200.0));
    let run = |ends, threads| {
        on_ranks(ends, |_, rank| {
            let mut plan = rank.plan(&mixture, &[("threads", threads)]);
            plan.iterate(2).unwrap();
            assert_eq!(flagged(&mut plan, "faulty_pixels"), HOT);
            (plan.take_warnings(), plan.array("classes").unwrap())
        })
    };
    let alone = run(&[FRAMES], "1").remove(0);
    assert!(alone.0.concat().contains("frame 40, 90, 200"), "{:?}", alone.0);
    assert_eq!(run(&[FRAMES], "3")[0], alone);
    for (warnings, classes) in [TWO, THREE].into_iter().flat_map(|ends| run(ends, "1")) {
        assert_eq!(warnings, alone.0);
        assert_close(&classes, &alone.1, 1e-4, "classes");
    }
}

#[test]
fn all_ranks_and_threads_fit_the_same_centre_and_shifts() {
    let recipe = Recipe { jitter: 0.5, ..Recipe::new(&[130, 110], 1000.0) };
    let mixture = off_centre(Mixture::new(&recipe), [2.0, -1.0]);
    for fit_shifts in ["0", "1"] {
        let run = |ends, threads| {
            let options =
                [("threads", threads), ("fit_beam_centre", "1"), ("fit_shifts", fit_shifts)];
            let mut plans = on_ranks(ends, |_, rank| {
                let mut plan = rank.plan(&mixture, &options);
                plan.iterate(2).unwrap();
                plan
            });
            let centres =
                Vec::from_iter(plans.iter_mut().map(|plan| plan.array("beam_centre").unwrap()));
            assert!(
                centres.iter().all(|centre| *centre == centres[0] && centre[0] > 1.0),
                "{centres:?}"
            );
            [
                centres[0].clone(),
                joined(&mut plans, "shifts"),
                plans[0].array("history_log_likelihood").unwrap(),
            ]
        };
        let alone = run(&[FRAMES], "1");
        assert_eq!(run(&[FRAMES], "3"), alone);
        for (found, expected) in run(THREE, "1").iter().zip(&alone) {
            assert_close(found, expected, 1e-2, fit_shifts);
        }
    }
}

#[test]
fn all_ranks_and_threads_make_the_same_choices() {
    let recipe =
        |counts, photons| Recipe { background_photons: 100.0, ..Recipe::new(counts, photons) };
    let mut mixture = Mixture::new(&recipe(&[130, 110], 600.0));
    mixture.counts.append(Axis(0), Mixture::new(&recipe(&[260], 0.0)).counts.view()).unwrap();
    mixture.streak.fill(0.0);
    let run = |ends, threads| {
        let mut plans = on_ranks(ends, |_, rank| {
            let mut plan =
                mixture.without_frames(Plan::new(0, 0).unwrap(), &[("threads", threads)]);
            if !rank.frames.is_empty() {
                plan.set_frames(mixture.frames_in(rank.frames.clone())).unwrap();
            }
            let mut plan = rank.join(plan);
            plan.converge(100).unwrap();
            plan
        });
        let choices =
            Vec::from_iter(plans.iter().map(|plan| plan.get("choices").unwrap().to_string()));
        assert!(choices.iter().all(|own| *own == choices[0]), "{choices:?}");
        (choices[0].clone(), joined(&mut plans, "label"), plans[0].array("classes").unwrap())
    };
    let alone = run(&[500], "1");
    assert!(
        alone.0.contains("blank shots, which") && alone.0.contains("classes 2:"),
        "{}",
        alone.0
    );
    assert_eq!(run(&[500], "3"), alone);
    let shared = run(&[150, 150, 500], "1");
    assert_eq!((shared.0, shared.1), (alone.0, alone.1));
}
