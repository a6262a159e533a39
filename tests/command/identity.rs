//! A result's photon files are told from others of their size and name.

use crate::sample::*;
use crate::support::{Folder, SHORT_RUN, assert_has, put};

const ANOTHER: &str = "this is another file, or it has changed";

/// Three runs in files of one name, with the same frames in other orders. Each is classified
/// into `N.h5`.
fn three_runs(flags: &str) -> Folder {
    let folder = Folder::with_sample();
    for (number, shift) in [(1, 0), (2, 4), (3, 11)] {
        let (name, mut counts) = (format!("r{number}/data.cxi"), counts());
        counts.rotate_left(shift * PIXELS);
        std::fs::create_dir(folder.path(&format!("r{number}"))).unwrap();
        folder.cxi(&name, &counts);
        folder.h5(&name, |file| put(file, "train", &[FRAMES], &[number; FRAMES]));
        folder.run(&format!("{name} {flags}"), &format!("{number}.h5"));
    }
    folder
}

#[test]
fn select_and_a_second_round_refuse_other_files() {
    for flags in ["--max-radius 6", "--bin 2"] {
        let folder = three_runs(flags);
        folder.run(&format!("r1/data.cxi r2/data.cxi {flags}"), "both.h5");
        let uses = ["-o no.emc", "--column /train", "--where /train==1 -o no.txt", "", "-o no.h5"];
        for line in uses.map(|flags| format!("select both.h5 {flags}")) {
            let swapped = format!("{line} --photons r2/data.cxi r1/data.cxi");
            folder.fails(&swapped, &["r2/data.cxi: frame ", ANOTHER]);
        }

        folder.shell("mv r1 moved; mkdir r1; cp r3/data.cxi r1");
        let round = "run --from 1.h5 --keep 0,1 --iterations 1 -o next.h5 --overwrite";
        for line in [
            "select 1.h5 -o no.emc".to_owned(),
            "select 1.h5 --column /train".to_owned(),
            format!("{round} --max-radius 5"),
            format!("{round} --bin 3"),
            "classify --model 1.h5 --min-radius 2 -o labels.h5 --overwrite".to_owned(),
        ] {
            folder.fails(&line, &["r1/data.cxi: frame ", ANOTHER]);
            if !line.starts_with("classify") {
                let said = folder.ok(&format!("{line} --photons moved/data.cxi"));
                assert!(!said.contains("roughly"), "{said}");
            }
        }
        let table = folder.ok("select 1.h5 --photons moved/data.cxi");
        assert_has(&table, &[&format!("\n0,{},0,", folder.path("moved/data.cxi").display())]);
    }
}

#[test]
fn photons_are_copied_without_the_detector_file_and_each_is_checked() {
    for flags in ["", "--bin 2"] {
        let folder = Folder::with_sample();
        folder.write("photons.emc", sparse_binary(&counts().repeat(3)));
        folder.run(&format!("photons.emc --detector detector.h5 {flags}"), "result.h5");
        folder.ok("select result.h5 -o before.emc");
        folder.shell("rm detector.h5");
        let said = folder.ok("select result.h5 -o after.emc");
        assert_eq!(said.contains("only roughly"), !flags.is_empty(), "{said}");
        assert!(folder.bytes("before.emc") == folder.bytes("after.emc"));

        let mut changed = counts().repeat(3);
        changed[PIXELS..][..PIXELS].fill(0);
        folder.write("photons.emc", sparse_binary(&changed));
        folder.fails("select result.h5 -o no.emc", &["frame 1 has 0 photons"]);
    }
}

#[test]
fn flags_go_to_their_own_frames_whatever_the_files_name() {
    let folder = three_runs("");
    folder.run("r1/data.cxi r2/data.cxi", "both.h5");
    folder.ok("select both.h5 --where source_file==1 --where 'source_index>=20' -o flags.h5");
    let run = |files: &str| {
        format!("run {files} --filter flags.h5:/selected {SHORT_RUN} -o out.h5 --overwrite")
    };
    let takes_the_last_ten_of = |files: &str, file: f64| {
        folder.ok(&run(files));
        assert_eq!(folder.values("out.h5", "frames/source_file"), [file; 10]);
    };
    folder.fails(&run("r3/data.cxi"), &["its flags are for other frames", ANOTHER]);
    folder.shell("cp -r r2 copy");
    takes_the_last_ten_of("r1/data.cxi copy/data.cxi", 1.0);
    folder.shell("mv r1 m1; mv r2 m2");
    takes_the_last_ten_of("m2/data.cxi m1/data.cxi", 0.0);
    folder.fails(&run("r3/data.cxi"), &["its flags are for other frames"]);
    folder.shell("cp -r r3 r2");
    folder.fails(&run("r2/data.cxi"), &["its flags are for other frames", "/input/witness"]);

    // Flags that know only names take a namesake just if their own file is gone.
    folder.h5("flags.h5", |file| file.unlink("input/witness").unwrap());
    takes_the_last_ten_of("r2/data.cxi", 0.0);
    folder.shell("cp -r m1 r1");
    folder.fails(&run("r3/data.cxi"), &["do not tell which flags are for"]);
}

#[test]
fn two_results_share_only_the_same_shots() {
    let folder = Folder::new();
    for seed in [1, 2] {
        folder.ok(&format!("simulate r{seed} --cxi --frames 100 --radius 10 --seed {seed}"));
        folder.run(&format!("r{seed}/frames.cxi"), &format!("{seed}.h5"));
    }
    folder.shell("mv r1 moved");
    folder.run("moved/frames.cxi --max-radius 7", "narrow.h5");
    assert_has(&folder.ok("compare 1.h5 narrow.h5"), &["100 frames take part in both"]);
    assert_has(&folder.ok("compare 1.h5 2.h5"), &["no frame in common"]);
    folder.fails("select 1.h5 --also 2.h5", &["no frame in common"]);

    folder.shell("mv r2 r1");
    folder.run("r1/frames.cxi", "replaced.h5");
    assert_has(&folder.ok("compare 1.h5 replaced.h5"), &["no frame in common"]);
}

#[test]
fn a_file_that_is_missing_or_named_twice_is_named() {
    let folder = Folder::with_sample();
    let said = folder.run("photons.emc ./photons.emc --detector detector.h5", "twice.h5");
    assert_has(&said, &["./photons.emc: it is named more than once", "60 frames"]);
    folder.shell("rm photons.emc");
    for line in ["classify --model twice.h5 -o labels.h5", "run --resume -o twice.h5"] {
        let said = folder.exits(1, line);
        assert!(said.contains("where they are now") && !said.contains("--photons"), "{said}");
    }
}
