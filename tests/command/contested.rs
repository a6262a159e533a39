//! Outputs that another program takes, or that stop being writable, while a run is under way.

use std::io::{BufRead, BufReader};

use crate::support::{Folder, assert_has, printed, spawn};

const RUN: &str = "run photons.emc --detector detector.h5 --classes 3 --rotations 8 --threads 1";

/// Starts a run that has no end, does `meanwhile` after its first iteration, and then stops it.
fn disturb(folder: &Folder, flags: &str, meanwhile: impl FnOnce()) -> String {
    let mut child = spawn(&mut folder.command(&format!("{RUN} --iterations 100000000 {flags}")));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with("iteration")).unwrap();
    meanwhile();
    // SAFETY: the child has not been waited for, so the number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, libc::SIGTERM) }, 0);
    lines.for_each(drop);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
    printed(&output)
}

#[test]
fn two_runs_with_one_output_both_keep_their_results() {
    let folder = Folder::with_sample();
    // The first pair starts with no file, and the second goes on with one.
    for (pair, flags) in [(1, "-o result.h5"), (2, "-o result.h5 --resume")] {
        let printed = disturb(&folder, flags, || {
            folder.ok(&format!("{RUN} {flags} --iterations {pair} --seed 5"));
        });
        let rescued = format!("result.rescued-{pair}.h5");
        let done = folder.value(&rescued, "iteration");
        assert_has(&printed, &["another program", &format!("iteration {done} is in {rescued}")]);
        assert_eq!(folder.value("result.h5", "iteration"), f64::from(pair));
        assert_eq!(folder.value("result.h5", "options/seed"), 5.0);
    }
    disturb(&folder, "-o result.h5 --overwrite", || folder.write("result.h5", "doomed"));
    assert_eq!(folder.value("result.h5", "options/seed"), 0.0);
}

#[test]
fn a_run_whose_folder_has_gone_is_saved_in_the_current_one() {
    let folder = Folder::with_sample();
    std::fs::create_dir(folder.path("out")).unwrap();
    let printed =
        disturb(&folder, "-o out/result.h5", || std::fs::remove_dir(folder.path("out")).unwrap());
    assert_has(&printed, &["there is no folder", "is in result.rescued-1.h5"]);
    let total = folder.value("result.rescued-1.h5", "iteration") + 1.0;
    folder.ok(&format!("{RUN} -o result.rescued-1.h5 --resume --iterations {total}"));
    assert_eq!(folder.value("result.rescued-1.h5", "iteration"), total);
}

#[test]
fn a_link_to_a_file_yet_to_be_made_is_written_through() {
    let folder = Folder::with_sample();
    std::os::unix::fs::symlink("real.h5", folder.path("link.h5")).unwrap();
    folder.ok(&format!("{RUN} -o link.h5 --iterations 3 --checkpoint-seconds 0"));
    assert_eq!(folder.value("real.h5", "iteration"), 3.0);
    std::os::unix::fs::symlink("loop.h5", folder.path("loop.h5")).unwrap();
    folder.fails(&format!("{RUN} -o loop.h5"), &["loop.h5: cannot write"]);
}
