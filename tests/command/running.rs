//! Whole runs on simulated frames, whose right answer is known.

use std::f64::consts::{PI, TAU};

use crate::support::{Folder, assert_has, put};

const SIMULATE: &str =
    "simulate . --frames 400 --radius 14 --classes 2 --rotations 40 --photons 600";

fn share_right(folder: &Folder, result: &str) -> f64 {
    let (found, truth) =
        (folder.values(result, "frames/class"), folder.values("truth.h5", "class"));
    found.iter().zip(&truth).filter(|(found, truth)| found == truth).count() as f64
        / truth.len() as f64
}

#[test]
fn simulated_frames_fit_their_true_classes_and_angles() {
    let folder = Folder::new();
    folder.ok(&format!("{SIMULATE} --background-photons 200 --pixels-a-voxel 1.25"));
    let printed = folder.ok("run --config config.ini --start true_classes.h5 --fit-classes 0 --iterations 3 -o result.h5");
    assert_eq!(printed.lines().filter(|line| line.starts_with("iteration")).count(), 3);
    assert!(share_right(&folder, "result.h5") > 0.98);
    // A pattern with two-fold symmetry would put half of the frames half a turn off.
    let angles = folder
        .values("result.h5", "frames/angle")
        .into_iter()
        .zip(folder.values("truth.h5", "angle"));
    let n_near = angles
        .filter(|(found, truth)| ((found - truth + PI).rem_euclid(TAU) - PI).abs() < TAU / 40.0)
        .count();
    assert!(n_near > 380, "{n_near}");
    let mean = folder.values("result.h5", "frames/photons").iter().sum::<f64>() / 400.0;
    assert!((mean / 800.0 - 1.0).abs() < 0.06, "{mean}");
}

#[test]
fn the_progress_says_when_classes_moved() {
    let folder = Folder::new();
    folder.ok("simulate . --frames 900 --radius 14 --classes 3 --rotations 40 --photons 600");
    // With one class given twice, only a move can free a class for the kind that has none.
    let mut images = folder.values("true_classes.h5", "intens");
    images.copy_within(..31 * 31, 2 * 31 * 31);
    folder.write("twice.bin", bytemuck::cast_slice(&images));
    let printed =
        folder.ok("run --config config.ini --start twice.bin --split-merge 1 -o result.h5");
    let lines = printed.lines().filter(|line| line.starts_with("iteration"));
    let said = lines
        .map(|line| line.split_once("moved ").map_or(0.0, |(_, rest)| rest[..1].parse().unwrap()));
    let moves = folder.values("result.h5", "history/moves");
    assert!(moves.iter().sum::<f64>() > 0.0 && said.eq(moves), "{printed}");
}

#[test]
fn a_seed_fixes_the_simulation() {
    let folder = Folder::new();
    let photons = |flags: &str| {
        folder.ok(&format!("{SIMULATE} --overwrite {flags}"));
        folder.bytes("photons.emc")
    };
    let (first, stack) = (photons("--seed 1 --cxi"), folder.bytes("frames.cxi"));
    // HDF5 can stamp its objects with the time, in whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(first == photons("--seed 1 --cxi") && stack == folder.bytes("frames.cxi"));
    assert!(photons("--seed 1") != photons("--seed 2 --rarest 0.1"));
    let n_rare = folder.values("truth.h5", "class").iter().sum::<f64>();
    assert!((15.0..60.0).contains(&n_rare), "{n_rare}");
    folder.fails(SIMULATE, &["photons.emc exists"]);
}

#[test]
fn classify_labels_frames_and_keeps_the_classes() {
    let folder = Folder::new();
    folder.ok(&format!("{SIMULATE} --background-photons 100"));
    folder.ok("run --config config.ini --start true_classes.h5 --iterations 4 -o model.h5");
    folder.ok("select model.h5 --classes 1 -o ones.emc");
    for detector in ["", "--detector detector.h5"] {
        folder
            .ok(&format!("classify ones.emc {detector} --model model.h5 -o labels.h5 --overwrite"));
        let labels = folder.values("labels.h5", "frames/class");
        assert!(labels.len() > 150 && labels.iter().sum::<f64>() >= 0.99 * labels.len() as f64);
        assert_eq!(
            folder.values("labels.h5", "backgrounds"),
            folder.values("model.h5", "backgrounds")
        );
        assert!(folder.values("labels.h5", "classes") == folder.values("model.h5", "classes"));
    }
}

#[test]
fn a_start_model_on_another_grid_is_refused_with_both_grids() {
    let folder = Folder::new();
    folder.ok(SIMULATE);
    let run = "run --config config.ini --iterations 1";
    folder.h5("small.h5", |file| put(file, "intens", &[2, 9, 9], &[1.0; 162]));
    folder.fails(
        &format!("{run} --start small.h5 -o result.h5"),
        &["small.h5: ", "2 x 9 x 9", "2 x 31 x 31"],
    );
    folder.write("raw.bin", bytemuck::cast_slice(&folder.values("true_classes.h5", "intens")));
    folder.ok(&format!("{run} --start raw.bin -o first.h5"));
    folder.ok(&format!("{run} --start first.h5 -o second.h5"));
    assert!(share_right(&folder, "second.h5") > 0.98);
    let other = "--voxel-size 1.01 --model-size 31";
    folder.fails(
        &format!("{run} --start first.h5 {other} -o result.h5"),
        &["of size 1, but", "of size 1.01"],
    );
}

#[test]
fn the_demo_finds_its_classes() {
    let folder = Folder::new();
    let printed = folder.ok("demo --mixture");
    let line = printed.lines().find(|line| line.contains("in the right class")).unwrap();
    assert!(line.split(' ').next().unwrap().parse::<f64>().unwrap() > 95.0, "{line}");
    assert!(folder.bytes("emc2d-demo.png").starts_with(b"\x89PNG"));
}

#[test]
fn the_demo_sorts_out_a_beamtime() {
    let printed = Folder::new().ok("demo");
    let numbers = |part: &str| {
        let line = printed.lines().find(|line| line.contains(part)).unwrap();
        Vec::from_iter(line.split(' ').flat_map(str::parse::<f64>))
    };
    for part in ["lying pixels were found", "spoilt frames are", "blank shots are"] {
        assert!(numbers(part)[0] > 0.9 * numbers(part)[1], "{printed}");
    }
    assert!(numbers("fitted beam centre")[0] < 0.1, "{printed}");
    let shares = numbers("of the single hits");
    assert!(shares[0] > 85.0 && shares[shares.len() - 1] > 85.0, "{printed}");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &Folder::new().ok(&format!("completions {shell}")),
            &["voxel-size", "photon-value", "min-probability"],
        );
    }
}
