//! What is found wrong with the detector and the frames does not depend on who holds them.

use crate::mishaps::{HOT, flagged, with_faults};
use crate::mixture::Recipe;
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
