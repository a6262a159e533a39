//! Saving, stopping and resuming.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use emc2d::{ErrorKind, Plan};
use rand::{RngExt, SeedableRng};

use crate::sample::*;
use crate::support::{Folder, Limit, assert_has, finish, hdf5_turn, limited, printed, spawn};

const RUN: &str = "run photons.emc --detector detector.h5 --classes 3 --rotations 8 --threads 2";

fn iteration(folder: &Folder) -> f64 {
    folder.value("result.h5", "iteration")
}

#[test]
fn resuming_gives_the_bits_of_an_unbroken_run() {
    let folder = Folder::with_sample();
    folder.write("flat.bin", bytemuck::cast_slice(&[0.05f64; PIXELS]));
    folder.write("blacklist.txt", "1\n0\n0\n".repeat(FRAMES / 3));
    for flags in [
        "",
        "--method classic",
        "--background flat.bin --fit-backgrounds 1 --blacklist blacklist.txt --bin 2",
    ] {
        folder.ok(&format!("{RUN} {flags} --iterations 14 -o whole.h5 --overwrite"));
        for total in [1, 5, 6, 14, 14] {
            folder.ok(&format!("{RUN} {flags} --iterations {total} -o result.h5 --resume"));
        }
        folder.assert_same_result("result.h5", "whole.h5");
        std::fs::remove_file(folder.path("result.h5")).unwrap();
    }
}

/// Annealing and the moves then work on samples, and sure blanks are scored only now and then.
#[test]
fn resuming_keeps_its_bits_with_many_frames_for_each_class() {
    let folder = Folder::new();
    folder.ok("simulate . --frames 6000 --radius 12 --classes 2 --rotations 24 --photons 600 \
        --background-photons 60 --blanks 0.4");
    folder.ok("run --config config.ini --iterations 6 -o whole.h5");
    for total in 1..=6 {
        folder.ok(&format!("run --config config.ini --iterations {total} -o result.h5 --resume"));
    }
    assert!(folder.value("result.h5", "search/steps") > 6.0, "no step was on a sample");
    folder.assert_same_result("result.h5", "whole.h5");
}

#[test]
fn resuming_refuses_other_input() {
    let folder = Folder::with_sample();
    folder.ok(&format!("{RUN} --iterations 2 -o result.h5"));
    let before = folder.bytes("result.h5");
    let mut counts = counts();
    counts[500] += 1;
    folder.write("other.emc", sparse_binary(&counts));
    folder.write("flat.bin", bytemuck::cast_slice(&[0.05f64; PIXELS]));
    for (command, cause) in [
        (RUN.replace("photons.emc", "other.emc"), "the frames differ"),
        (RUN.replace("classes 3", "classes 2"), "it has 3 classes, not 2"),
        (format!("{RUN} --max-radius 5"), "the detector or its mask differs"),
        (format!("{RUN} --background flat.bin"), "the background or the blacklist differs"),
        (format!("{RUN} --voxel-size 2"), "voxel_size"),
    ] {
        folder.fails(
            &format!("{command} -o result.h5 --resume"),
            &["cannot resume result.h5", cause],
        );
    }
    assert!(folder.bytes("result.h5") == before);
}

#[test]
fn the_output_is_checked_before_any_work() {
    let folder = Folder::new();
    folder.write("result.h5", "precious");
    folder.write("photons.emc", "precious");
    folder.fails(&format!("{RUN} -o result.h5"), &["result.h5 exists", "--resume", "--overwrite"]);
    folder.fails(&format!("{RUN} -o result.h5 --resume"), &["result.h5: this is no emc2d result"]);
    folder.fails(&format!("{RUN} -o photons.emc --overwrite"), &["photons.emc is an input"]);
    folder.fails(&format!("{RUN} -o absent/result.h5"), &["absent/result.h5: cannot write"]);
    folder.fails(&format!("{RUN} -o . --overwrite"), &["cannot write"]);
    assert_eq!([folder.text("result.h5"), folder.text("photons.emc")], ["precious"; 2]);
}

/// Starts a run that has no end, and signals it some time after its second iteration.
fn signal_a_run(
    folder: &Folder,
    flags: &str,
    signal: i32,
    delay: Duration,
) -> std::process::Output {
    let mut child = spawn(
        &mut folder.command(&format!("{RUN} --iterations 100000000 -o result.h5 --resume {flags}")),
    );
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines
        .by_ref()
        .filter(|line| line.as_ref().unwrap().starts_with("iteration"))
        .nth(1)
        .unwrap()
        .unwrap();
    std::thread::sleep(delay);
    // SAFETY: the child has not been waited for, so the number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    lines.for_each(drop);
    child.wait_with_output().unwrap()
}

fn assert_resumes_exactly(folder: &Folder) {
    let total = iteration(folder) + 2.0;
    folder.ok(&format!("{RUN} --iterations {total} -o result.h5 --resume"));
    folder.ok(&format!("{RUN} --iterations {total} -o whole.h5"));
    folder.assert_same_result("result.h5", "whole.h5");
}

#[test]
fn sigint_and_sigterm_save_and_stop() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let folder = Folder::with_sample();
        let output = signal_a_run(&folder, "", signal, Duration::ZERO);
        assert_eq!(output.status.code(), Some(1));
        assert!(iteration(&folder) >= 2.0);
        assert_has(
            &printed(&output),
            &[&format!("result.h5 holds iteration {}", iteration(&folder))],
        );
        assert_resumes_exactly(&folder);
    }
}

#[test]
fn twenty_kills_each_leave_a_whole_checkpoint() {
    let folder = Folder::with_sample();
    let mut rng = rand_pcg::Pcg64::seed_from_u64(5);
    let mut reached = 0.0;
    for _ in 0..20 {
        // This run spends most of its time writing checkpoints.
        let delay = Duration::from_micros(rng.random_range(0..30_000));
        let output = signal_a_run(&folder, "--checkpoint-seconds 0", libc::SIGKILL, delay);
        assert_eq!(output.status.code(), None);
        assert!(iteration(&folder) > reached);
        reached = iteration(&folder);
    }
    assert_resumes_exactly(&folder);
}

#[test]
fn a_disk_without_room_leaves_the_last_checkpoint() {
    let folder = Folder::with_sample();
    folder.ok(&format!("{RUN} --iterations 2 -o result.h5"));
    let before = folder.bytes("result.h5");
    for room in [100, 3000, before.len() / 2, before.len() - 100] {
        let command = folder
            .command(&format!("{RUN} --iterations 4 -o result.h5 --resume --checkpoint-seconds 0"));
        let output = finish(&mut limited(command, Limit::FileSize, room as u64));
        assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
        assert_has(
            &printed(&output),
            &["warning: no checkpoint was written", "error: result.h5: cannot write"],
        );
        assert!(folder.bytes("result.h5") == before);
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3);
    }
    assert_resumes_exactly(&folder);
}

#[test]
fn the_library_and_the_command_share_their_files() {
    let folder = Folder::with_sample();
    folder.ok(&format!("{RUN} --iterations 3 -o result.h5"));
    {
        let _turn = hdf5_turn();
        let (photons, detector) = ([folder.path("photons.emc")], folder.path("detector.h5"));
        let mut plan = Plan::load(folder.path("result.h5")).unwrap();
        let refused = plan.read_files(&photons, &[("detecter", "x")]).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Argument);
        assert_has(&refused.to_string(), &["the nearest is detector"]);
        plan.read_files(&photons, &[("detector", detector.to_str().unwrap())]).unwrap();
        plan.iterate(2).unwrap();
        plan.save(folder.path("result.h5")).unwrap();
    }
    assert_eq!(iteration(&folder), 5.0);
    assert_resumes_exactly(&folder);
}

/// tests/data/format-1.h5 is never made again: it stands for the files that users have.
#[test]
fn a_file_of_format_1_always_opens() {
    let folder = Folder::new();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    for name in ["format-1.h5", "format-1.cxi"] {
        std::fs::copy(data.join(name), folder.path(name)).unwrap();
    }
    assert_has(
        &folder.ok("info format-1.h5"),
        &["format version 1", "2 x 19 x 19", "3, not converged"],
    );
    folder.ok("report format-1.h5");
    folder.ok("export format-1.h5 -o dragonfly");
    assert_has(&folder.ok("select format-1.h5 --classes 0-1"), &["selected 12 of 12 frames"]);
    folder.ok("classify format-1.cxi --model format-1.h5 -o labels.h5");
    folder.ok("run format-1.cxi -o format-1.h5 --resume --iterations 4");
    assert_eq!(folder.values("format-1.h5", "history/beta").len(), 4);

    folder.h5("format-1.h5", |file| file.attr("format_version").unwrap().write_scalar(&2).unwrap());
    folder.fails("info format-1.h5", &["format-1.h5: its format_version is 2"]);
}
