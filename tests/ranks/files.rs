//! One result file from all ranks, and going on from it with any number of them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use emc2d::{ErrorKind, Plan};
use ndarray::Array1;

use crate::failures::assert_all_say;
use crate::team::*;

const OPTIONS: Options = &[("beta", "1"), ("fit_backgrounds", "1"), ("engine", "direct")];

fn exclude(plan: &mut Plan, frames: std::ops::Range<usize>, every: usize) {
    let excluded: Array1<f64> = frames.map(|frame| f64::from(frame % every == 0)).collect();
    if !excluded.is_empty() {
        plan.set_array("excluded", excluded.view().into_dyn()).unwrap();
    }
}

/// Saves after three iterations, and makes two more.
fn run(ends: &[usize], path: &Path) -> Vec<Plan> {
    on_ranks(ends, |_, rank| {
        let frames = rank.frames.clone();
        let mut plan = rank.plan(&UNDER_BACKGROUND, OPTIONS);
        exclude(&mut plan, frames, 50);
        plan.iterate(3).unwrap();
        let own = plan.array("coverage").unwrap();
        plan.save(path).unwrap();
        assert_eq!(plan.array("coverage").unwrap(), own);
        plan.iterate(2).unwrap();
        plan
    })
}

fn resume(
    ends: &[usize],
    path: &Path,
    change: impl Fn(&mut Plan, std::ops::Range<usize>) + Sync,
) -> Vec<Plan> {
    on_ranks(ends, |_, rank| {
        let frames = rank.frames.clone();
        let mut plan = rank.join(Plan::load(path).unwrap());
        plan.set("threads", 1).unwrap();
        plan.set("backend", std::env::var("EMC2D_TEST_BACKEND").unwrap_or("cpu".into())).unwrap();
        if !frames.is_empty() {
            plan.set_frames(UNDER_BACKGROUND.frames_in(frames.clone())).unwrap();
        }
        change(&mut plan, frames);
        plan.iterate(2).unwrap();
        plan
    })
}

#[test]
fn the_file_is_that_of_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let [mut alone, mut joint] = [&[FRAMES], THREE].map(|ends| {
        let path = folder.path().join("result.h5");
        run(ends, &path);
        Plan::load(path).unwrap()
    });
    assert_eq!(joint.get("frames_checksum").unwrap(), alone.get("frames_checksum").unwrap());
    assert_eq!(joint.assignments().unwrap().classes, alone.assignments().unwrap().classes);
    let of_classes = [
        "classes",
        "coverage",
        "class_counts",
        "class_soft_counts",
        "ring_correlation",
        "class_duplicate_of",
        "class_empty",
    ];
    let of_frames = [
        "fluence",
        "background_weights",
        "excluded",
        "occupancy",
        "photons",
        "frame_log_likelihood",
        "misfit",
        "model_error",
        "outlier",
    ];
    for name in of_classes.into_iter().chain(of_frames) {
        assert_close(&joint.array(name).unwrap(), &alone.array(name).unwrap(), 1e-3, name);
    }
}

#[test]
fn a_run_resumes_on_any_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    let mut unbroken = run(TWO, &path);
    for (ends, tolerance) in
        [(TWO, 0.0), (THREE, 1e-4), (&[FRAMES], 1e-4), (&[FRAMES, FRAMES], 1e-4)]
    {
        let mut resumed = resume(ends, &path, |_, _| ());
        for name in ["classes", "backgrounds", "history_log_likelihood"] {
            assert_close(
                &resumed[0].array(name).unwrap(),
                &unbroken[0].array(name).unwrap(),
                tolerance,
                name,
            );
        }
        for name in ["fluence", "background_weights", "excluded"] {
            assert_close(
                &joined(&mut resumed, name),
                &joined(&mut unbroken, name),
                tolerance,
                name,
            );
        }
    }
}

#[test]
fn what_is_set_after_the_frames_outlasts_the_resumption() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    run(TWO, &path);
    let sequences: [&[&str]; 5] = [
        &["excluded"],
        &["fluence", "classes"],
        &["classes", "fluence"],
        &["background_weights"],
        &["background_weights", "backgrounds"],
    ];
    for names in sequences {
        let change = |plan: &mut Plan, frames: std::ops::Range<usize>| {
            for &name in names {
                if name == "excluded" {
                    exclude(plan, frames.clone(), 3);
                } else {
                    let is_model = ["classes", "backgrounds"].contains(&name);
                    let values = plan
                        .array(name)
                        .unwrap()
                        .mapv(|old| if is_model { 2.0 * old } else { 0.7 });
                    plan.set_array(name, values.view()).unwrap();
                }
            }
        };
        let [mut alone, mut shared] = [&[FRAMES], TWO].map(|ends| resume(ends, &path, change));
        let n_excluded = if names == ["excluded"] { FRAMES / 3 } else { FRAMES.div_ceil(50) };
        assert_eq!(joined(&mut shared, "excluded").sum(), n_excluded as f64);
        for name in ["classes", "backgrounds", "history_log_likelihood"] {
            let [found, right] =
                [&mut shared[1], &mut alone[0]].map(|plan| plan.array(name).unwrap());
            assert_close(&found, &right, 1e-4, &format!("{name} after {names:?}"));
        }
    }
}

#[test]
fn other_frames_start_a_new_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    run(TWO, &path);
    let mut swapped = resume(&[120, FRAMES], &path, |plan, frames| {
        plan.set_frames(UNDER_BACKGROUND.frames_in(FRAMES - frames.end..FRAMES - frames.start))
            .unwrap();
    });
    assert_eq!(joined(&mut swapped, "excluded").sum(), 0.0);
}

#[test]
fn ranks_that_read_a_file_each_resume_with_what_they_learned() {
    let folder = tempfile::tempdir().unwrap();
    let (path, flat) = (folder.path().join("result.h5"), folder.path().join("flat.bin"));
    let n_pixels = PLAIN.pixels.len();
    std::fs::write(&flat, bytemuck::cast_slice(&vec![0.05f64; n_pixels])).unwrap();
    on_ranks(&[9, 20], |number, rank| {
        // Dragonfly's dense format: a header of 256 words, then the counts.
        let mut words = vec![0; 256];
        words[..3].copy_from_slice(&[rank.frames.len() as i32, n_pixels as i32, 1]);
        words.extend(
            (0..rank.frames.len() * n_pixels).map(|i| i32::from(i * i % (7 + number) == 1)),
        );
        let photons = [folder.path().join(format!("{number}.emc"))];
        std::fs::write(&photons[0], bytemuck::cast_slice(&words)).unwrap();
        let read = |plan: &mut Plan| {
            plan.read_files(&photons, &[("background", flat.to_str().unwrap())]).unwrap()
        };

        let sum = Arc::new(Mutex::new(rank.into_sum()));
        let join = |plan: &mut Plan| {
            let sum = Arc::clone(&sum);
            plan.set_sum_callback(number as i64, 2, move |values| sum.lock().unwrap()(values))
                .unwrap();
        };
        let mut unbroken = PLAIN.without_frames(Plan::new(2, 12).unwrap(), OPTIONS);
        read(&mut unbroken);
        join(&mut unbroken);
        unbroken.iterate(2).unwrap();
        unbroken.save(&path).unwrap();
        let mut resumed = Plan::load(&path).unwrap();
        resumed.set("backend", unbroken.get("backend").unwrap()).unwrap();
        read(&mut resumed);
        join(&mut resumed);
        let [unbroken, resumed] = [unbroken, resumed].map(|mut plan| {
            plan.iterate(1).unwrap();
            ["classes", "backgrounds", "background_weights"].map(|name| plan.array(name).unwrap())
        });
        assert!(resumed == unbroken);
    });
}

#[test]
fn a_file_that_rank_0_cannot_write_fails_on_all() {
    let folder = tempfile::tempdir().unwrap();
    let errors = on_ranks(TWO, |_, rank| {
        let mut plan = rank.plan(&PLAIN, &[]);
        plan.iterate(1).unwrap();
        let error = plan.save(folder.path().join("absent/result.h5")).unwrap_err();
        plan.iterate(1).unwrap();
        error
    });
    assert_all_say(&errors, ErrorKind::File, "rank 0: ");
}
