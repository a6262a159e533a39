//! Runs that go on from a result, and two results compared.

use std::collections::BTreeSet;

use emc2d::Plan;

use crate::sample::CXI_FRAMES;
use crate::support::{Folder, assert_has, assert_near, hdf5_turn, put};

const FRAMES: usize = 400;
const SIDE: usize = 29;
const FLAGS: &str =
    "--beam-centre 0.6,-0.4 --mask mask.h5 --mask-polarity one-is-good --max-radius 13";

/// A result whose flags all matter, on `a/frames.cxi`.
fn finished(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.ok(&format!(
        "simulate a --cxi --frames {FRAMES} --radius 14 --classes 3 --photons 1500 \
         --background-photons 60 --blanks 0.3 --hot-pixels 2 --centre-error 1.5"
    ));
    let own = folder.values("a/frames.cxi", "/entry_1/instrument_1/detector_1/mask");
    let good = Vec::from_iter((0..SIDE * SIDE).map(|i| u8::from(own[i] == 0.0 && i % SIDE != 20)));
    folder.h5("mask.h5", |file| put(file, "mask", &[SIDE, SIDE], &good));
    folder.ok(&format!(
        "run a/frames.cxi {FLAGS} {flags} --classes 3 --rotations 36 --fit-beam-centre 1 --iterations 14 -o first.h5"
    ));
    folder
}

#[track_caller]
fn assert_same_detector(folder: &Folder, name: &str) {
    for dataset in ["detector/mask", "detector/faulty", "detector/beam_centre", "backgrounds"] {
        assert!(folder.values(name, dataset) == folder.values("first.h5", dataset), "{dataset}");
    }
    for dataset in ["detector/x", "detector/y"] {
        assert_near(&folder.values(name, dataset), &folder.values("first.h5", dataset), 1e-9);
    }
}

#[track_caller]
fn assert_agree(found: &[f64], expected: &[f64]) {
    let n_changed = found.iter().zip(expected).filter(|(a, b)| a != b).count();
    assert!(found.len() == expected.len() && 50 * n_changed <= found.len(), "{n_changed} differ");
}

#[test]
fn classify_keeps_the_models_centre_mask_and_binning() {
    for flags in ["--fit-backgrounds 1", "--bin 2"] {
        let folder = finished(flags);
        let labels = folder.values("first.h5", "frames/label");
        let said =
            folder.shell("cd a && emc2d classify frames.cxi --model ../first.h5 -o ../all.h5");
        assert_has(&said, &["--beam-centre '0.6,-0.4'", "--max-radius 13"]);
        assert_same_detector(&folder, "all.h5");
        assert_agree(&folder.values("all.h5", "frames/label"), &labels);

        folder.ok("select first.h5 -o hits.emc");
        folder.ok("classify hits.emc --model first.h5 -o hits.h5");
        assert_same_detector(&folder, "hits.h5");
        let hits = Vec::from_iter(labels.iter().copied().filter(|&label| label >= 0.0));
        assert_agree(&folder.values("hits.h5", "frames/label"), &hits);
    }
}

#[test]
fn a_loaded_plan_reads_files_as_classify_does() {
    for flags in ["--fit-backgrounds 1", "--bin 2"] {
        let folder = finished(flags);
        let mut shifted = folder.values("a/frames.cxi", CXI_FRAMES);
        shifted.rotate_left(SIDE * SIDE);
        folder.shell("cp a/frames.cxi new.cxi; emc2d simulate b --cxi --frames 9 --radius 9");
        folder.h5("new.cxi", |file| file.dataset(CXI_FRAMES).unwrap().write_raw(&shifted).unwrap());
        let said = folder.ok("classify new.cxi --model first.h5 -o command.h5");
        {
            let _turn = hdf5_turn();
            let load = || Plan::load(folder.path("first.h5")).unwrap();
            let mut plan = load();
            // The settings outlast the first files.
            for _ in 0..2 {
                plan.read_files(&[folder.path("new.cxi")], &[]).unwrap();
                plan.label().unwrap();
            }
            plan.save(folder.path("library.h5")).unwrap();
            // Each has its own remedy after the colon.
            let cause = |warning: &str| warning.split(':').next().unwrap().to_owned();
            let warned = said.lines().filter_map(|line| line.split_once("warning: "));
            assert_eq!(
                BTreeSet::from_iter(plan.take_warnings().iter().map(|warning| cause(warning))),
                BTreeSet::from_iter(warned.map(|(_, warning)| cause(warning)))
            );

            let mut plan = load();
            plan.read_files(&[folder.path("a/frames.cxi")], &[]).unwrap();
            assert!(plan.array("fluence").unwrap() == load().array("fluence").unwrap());
            plan.read_files(&[folder.path("new.cxi")], &[("beam_centre", "0,0")]).unwrap();
            assert_has(&plan.take_warnings().concat(), &["its pixels lie elsewhere"]);
            plan.read_files(&[folder.path("b/frames.cxi")], &[]).unwrap();
            assert_has(&plan.take_warnings().concat(), &["its input settings cannot serve"]);
            assert_eq!(plan.get_int("n_pixels").unwrap(), 19 * 19);
        }
        assert_same_detector(&folder, "library.h5");
        let [found, expected] =
            ["library.h5", "command.h5"].map(|name| folder.values(name, "frames/label"));
        assert_agree(&found, &expected);
    }
}

#[test]
fn classify_says_what_it_cannot_take_over() {
    let folder = finished("");
    std::fs::remove_file(folder.path("mask.h5")).unwrap();
    assert_has(&folder.ok("classify --model first.h5 -o own.h5"), &["mask.h5 is missing"]);
    assert_same_detector(&folder, "own.h5");
    let said = folder.ok(
        "classify a/photons.emc --detector a/detector.h5 --background a/background.h5 --model first.h5 -o other.h5",
    );
    assert_has(&said, &["another detector file", "--beam-centre", "centre is fitted anew"]);
    let truth = folder.values("a/truth.h5", "beam_centre");
    assert_near(&folder.values("other.h5", "detector/beam_centre"), &truth, 0.3);
    folder.fails("classify --model first.h5 -o a/frames.cxi --overwrite", &["is an input"]);
}

#[test]
fn resuming_needs_no_flag_and_no_list_of_frames() {
    let folder = Folder::with_sample();
    folder.write("flat.bin", bytemuck::cast_slice(&[0.05f64; crate::sample::PIXELS]));
    folder.write("black.txt", "1\n0\n0\n".repeat(10));
    folder.h5("lit.h5", |file| put(file, "lit", &[30], &Vec::from_iter(0..30)));
    let run = "run photons.emc --detector detector.h5 --background flat.bin --blacklist black.txt \
               --filter 'lit.h5:/lit>=4' --bin 2 --classes 2 --rotations 8 --threads 2";
    folder.ok(&format!("{run} --iterations 6 -o whole.h5"));
    folder.ok(&format!("{run} --iterations 2 -o parts.h5"));
    folder.shell("rm flat.bin black.txt lit.h5; mkdir other; cd other; emc2d run --resume -o ../parts.h5 --iterations 4 --threads 2");
    folder.shell("mv photons.emc moved.emc");
    folder
        .fails("run --resume -o parts.h5", &["cannot resume", "photons.emc: the file is missing"]);
    folder.ok("run moved.emc --resume -o parts.h5 --iterations 6 --threads 2");
    folder.assert_same_result("parts.h5", "whole.h5");
    assert_has(
        &folder.exits(2, "run --resume -o new.h5 --classes 2 --rotations 8"),
        &["needs photon"],
    );
}

#[test]
fn a_second_round_has_the_chosen_frames_and_all_that_the_first_knew() {
    let folder = finished("--fit-backgrounds 1 --seed 5");
    let round = "run --from first.h5 --keep 0,2 --where 'photons>900' --classes 2 \
                 --fit-beam-centre 0 --threads 2";
    assert_has(&folder.ok(&format!("{round} --iterations 12 -o second.h5")), &["with new classes"]);
    let [labels, photons] =
        ["frames/label", "frames/photons"].map(|name| folder.values("first.h5", name));
    let chosen = (0..FRAMES).filter(|&d| [0.0, 2.0].contains(&labels[d]) && photons[d] > 900.0);
    let chosen = Vec::from_iter(chosen.map(|d| d as f64));
    assert!(chosen.len() > 50 && chosen == folder.values("second.h5", "frames/source_index"));
    assert_same_detector(&folder, "second.h5");
    assert_eq!(
        ["options/seed", "n_rotations"].map(|name| folder.value("second.h5", name)),
        [5.0, 36.0]
    );
    let shared = format!("{} frames take part in both", chosen.len());
    assert_has(&folder.ok("compare first.h5 second.h5"), &[&shared]);

    for total in [3, 7] {
        folder.ok(&format!("{round} --iterations {total} -o parts.h5 --resume"));
    }
    folder.ok("run --resume -o parts.h5 --iterations 12 --threads 2");
    folder.assert_same_result("parts.h5", "second.h5");

    folder.fails("run --from first.h5 --keep 3 -o no.h5", &["no class 3"]);
    folder.fails("run --from first.h5 --where 'photons<0' -o no.h5", &["none of its frames"]);
    folder.exits(2, "run a/frames.cxi --keep 0 --classes 2 --rotations 8 -o no.h5");
    folder.ok(&format!("simulate a --cxi --frames {FRAMES} --radius 14 --seed 1 --overwrite"));
    folder.fails(&format!("{round} -o no.h5"), &["frames.cxi has", "has changed"]);
}

#[test]
fn more_files_join_a_finished_run_and_its_classes() {
    let folder = finished("");
    folder.shell("cp a/frames.cxi more.cxi");
    let said = folder.ok("run --from first.h5 a/frames.cxi more.cxi --iterations 3 -o both.h5");
    assert_has(&said, &["from its classes", "800 frames"]);
    let labels = folder.values("first.h5", "frames/label");
    assert_agree(&folder.values("both.h5", "frames/label"), &labels.repeat(2));
    assert_eq!(
        folder.values("both.h5", "detector/mask"),
        folder.values("first.h5", "detector/mask")
    );
}

#[test]
fn compare_pairs_the_classes_and_a_selection_can_require_both() {
    let folder = finished("");
    // The same result with its classes renamed, and ten frames of class 0 put among those of class 1.
    folder.shell("cp first.h5 other.h5");
    let labels = folder.values("first.h5", "frames/label");
    let members = Vec::from_iter((0..FRAMES).filter(|&d| labels[d] == 0.0));
    let mut renamed = Vec::from_iter(
        labels.iter().map(|&label| if label < 0.0 { -1 } else { (label as i32 + 1) % 3 }),
    );
    members[..10].iter().for_each(|&frame| renamed[frame] = 2);
    let mut images = folder.values("first.h5", "classes");
    let n_voxels = images.len() / 3;
    images.rotate_right(n_voxels);
    folder.h5("other.h5", |file| {
        file.dataset("frames/label").unwrap().write_raw(&renamed).unwrap();
        file.dataset("classes").unwrap().write_raw(&images).unwrap();
    });

    let said = folder.ok("compare first.h5 other.h5 --classes 0");
    let (n_hits, n_both) =
        (labels.iter().filter(|&&label| label >= 0.0).count(), members.len() - 10);
    let paired = format!("{:.1} % of those", 100.0 * (n_hits - 10) as f64 / n_hits as f64);
    assert_has(&said, &[&paired, "classes 1 match them", &format!("{n_both} are in both")]);
    let rows = said.lines().skip_while(|line| !line.starts_with("class ")).skip(1).take(3);
    for (class, row) in rows.enumerate() {
        let (cells, other) =
            (Vec::from_iter(row.split_whitespace()), ((class + 1) % 3).to_string());
        assert_eq!([cells[2], cells[6], cells[7]], [&other, "0.0000", &other], "{said}");
    }
    assert_has(&folder.ok("compare first.h5 first.h5"), &["100.0 % of those", "index is 1.000"]);

    let count = |n| format!("selected {n} of");
    assert_has(&folder.shell(said.lines().last().unwrap()), &[&count(n_both)]);
    assert_has(
        &folder.ok("select first.h5 --classes 0 --also other.h5 --also-classes 2"),
        &[&count(10)],
    );

    folder.ok("simulate b --frames 50 --radius 14 --classes 3");
    folder.ok("run --config b/config.ini --iterations 1 -o apart.h5");
    assert_has(&folder.ok("compare first.h5 apart.h5"), &["no frame in common"]);
    folder.fails("select first.h5 --also apart.h5", &["no frame in common"]);
}
