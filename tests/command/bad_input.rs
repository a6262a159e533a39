//! Each fault gets one line that names the file and the cause, within 1 GB of memory.

use crate::sample::*;
use crate::support::{Folder, SHORT_RUN, assert_has, put};

#[track_caller]
fn refused(folder: &Folder, input: &str, parts: &[&str]) {
    folder.fails(&format!("run {input} {SHORT_RUN} -o result.h5"), parts);
    assert!(!folder.path("result.h5").exists());
}

#[test]
fn truncated_files() {
    let folder = Folder::with_sample();
    folder.cxi("run.cxi", &counts());
    folder.write("detector.dat", detector_text());
    for name in ["photons.emc", "run.cxi"] {
        let bytes = folder.bytes(name);
        for length in [600, bytes.len() / 2, bytes.len() - 1] {
            folder.write("cut", &bytes[..length]);
            refused(&folder, "cut --detector detector.h5", &["cut: ", "truncated"]);
        }
    }
    folder.write("cut", &folder.bytes("detector.h5")[..3000]);
    refused(&folder, "photons.emc --detector cut", &["cut: ", "truncated"]);
    folder.write("cut", detector_text().lines().take(50).collect::<Vec<_>>().join("\n"));
    refused(
        &folder,
        "photons.emc --detector cut",
        &["cut: ", "promises 120 pixels, but it has 49 rows"],
    );
    folder.write("cut", "");
    refused(&folder, "cut --detector detector.h5", &["cut: the file is empty"]);
    refused(&folder, "absent --detector detector.h5", &["absent: No such file"]);
    refused(&folder, ". --detector detector.h5", &["folder"]);
}

#[test]
fn headers_that_promise_terabytes() {
    let folder = Folder::with_sample();
    for kind in 0..3 {
        folder.write("huge", header(2_000_000_000, 100_000, kind));
        refused(&folder, "huge --detector detector.h5", &["huge: ", "2000000000 frames"]);
    }
    folder.write("huge", [header(1000, PIXELS, 0), vec![0x7f; 8000]].concat());
    refused(&folder, "huge --detector detector.h5", &["huge: ", "truncated or damaged"]);
    folder.h5("huge.h5", |file| {
        let shape = [2_000_000_000, SLOW, FAST];
        file.new_dataset::<f64>().chunk((1, SLOW, FAST)).shape(shape).create("chunked").unwrap();
        file.new_dataset::<f64>().shape(shape).create("plain").unwrap();
        file.new_dataset::<f64>().shape([1usize << 40]).create("qx").unwrap();
    });
    for dataset in ["chunked", "plain"] {
        refused(
            &folder,
            &format!("huge.h5 --dataset {dataset} --detector detector.h5"),
            &["huge.h5: ", "promises 2000000000 x 10 x 12"],
        );
    }
    refused(&folder, "photons.emc --detector huge.h5", &["huge.h5: dataset qx", "promises"]);
    folder.write("huge.dat", detector_text().replacen("120", "999999999999", 1));
    refused(
        &folder,
        "photons.emc --detector huge.dat",
        &["huge.dat: ", "promises 999999999999 pixels"],
    );
    folder.write("huge.geom", geom_text().replace("max_fs = 11", "max_fs = 99999999"));
    refused(&folder, "photons.emc --detector huge.geom", &["huge.geom: ", "10 x 100000000 pixels"]);
}

#[test]
fn pixel_counts_that_differ_from_the_detector() {
    let folder = Folder::with_sample();
    folder.write("other.emc", [header(1, 121, 1), vec![0; 4 * 121]].concat());
    refused(
        &folder,
        "photons.emc other.emc --detector detector.h5",
        &["other.emc: its frames have 121 pixels, but detector.h5 has 120"],
    );
    folder.write("short", [0u8; 96]);
    refused(
        &folder,
        "photons.emc --detector detector.h5 --mask short",
        &["short: ", "96", "120 pixels"],
    );
    refused(
        &folder,
        "photons.emc --detector detector.h5 --background short",
        &["short: ", "12 values", "120 pixels"],
    );
    folder.write("short", "0\n1\n");
    refused(
        &folder,
        "photons.emc --detector detector.h5 --blacklist short",
        &["short: it has 2 entries", "30 frames"],
    );
    folder.cxi("run.cxi", &counts());
    folder.h5("turned.h5", |file| put(file, "frames", &[FRAMES, FAST, SLOW], &counts()));
    refused(
        &folder,
        "turned.h5 --dataset frames --detector run.cxi",
        &["turned.h5: its frames are 12 x 10", "10 x 12"],
    );
}

#[test]
fn missing_datasets() {
    let folder = Folder::with_sample();
    folder.cxi("run.cxi", &counts());
    refused(&folder, "run.cxi --dataset /no/such", &["run.cxi: dataset /no/such is missing"]);
    refused(&folder, "run.cxi --filter /no/hits", &["run.cxi: dataset /no/hits is missing"]);
    refused(
        &folder,
        "detector.h5 --detector detector.h5",
        &["detector.h5: it has no photons", "--dataset", "corr"],
    );
    refused(&folder, "photons.emc", &["photons.emc: it has no pixel positions; give --detector"]);
    folder.h5("detector.h5", |file| file.unlink("corr").unwrap());
    refused(
        &folder,
        "photons.emc --detector detector.h5",
        &["detector.h5: dataset corr is missing"],
    );
}

#[test]
fn a_compression_filter_that_this_build_lacks() {
    let folder = Folder::with_sample();
    folder.h5("packed.h5", |file| {
        let dataset = file.new_dataset::<i32>().chunk((1, PIXELS)).lzf().shape((FRAMES, PIXELS));
        dataset.create("frames").unwrap().write_raw(&counts()).unwrap();
    });
    // The file's filter table gives the number 8 bytes before the name. 32000 is lzf.
    let mut bytes = folder.bytes("packed.h5");
    let at = bytes.windows(4).position(|window| window == b"lzf\0").unwrap() - 8;
    assert_eq!(bytes[at..at + 2], 32000u16.to_le_bytes());
    bytes[at..at + 2].copy_from_slice(&411u16.to_le_bytes());
    folder.write("packed.h5", bytes);
    refused(
        &folder,
        "packed.h5 --dataset frames --detector detector.h5",
        &["packed.h5: dataset frames", "filter 411"],
    );
}

#[test]
fn a_virtual_dataset_with_a_missing_source() {
    let folder = Folder::with_sample();
    let input = "virtual.h5 --dataset frames --detector detector.h5";
    folder.h5("here.h5", |file| {
        put(file, "half", &[FRAMES / 2, SLOW, FAST], &counts()[..FRAMES / 2 * PIXELS])
    });
    folder.virtual_stack("virtual.h5", ["here.h5", "gone.h5"]);
    refused(&folder, input, &["virtual.h5: dataset frames", "source gone.h5 is missing"]);
    folder.h5("gone.h5", |file| put(file, "renamed", &[1], &[0]));
    refused(&folder, input, &["virtual.h5: ", "gone.h5: dataset half is missing"]);
    folder.h5("gone.h5", |file| put(file, "half", &[1, SLOW, FAST], &[0; PIXELS]));
    refused(
        &folder,
        input,
        &["virtual.h5: ", "gone.h5: dataset half is 1 x 10 x 12, but must be at least 15"],
    );
}

#[test]
fn values_that_are_no_counts() {
    let folder = Folder::with_sample();
    folder.cxi("adu.cxi", &Vec::from_iter(counts().iter().map(|&count| count as f32 * 7.25)));
    refused(&folder, "adu.cxi", &["adu.cxi: frame 0: pixel", "--photon-value"]);
    let sparse = |body: &[i32]| [&header(1, PIXELS, 0), bytemuck::cast_slice(body)].concat();
    for (body, cause) in [
        (&[1, 0, 120][..], "frame 0: pixel 120 is outside the 120-pixel detector"),
        (&[0, 1, 5, -2], "frame 0: pixel 5 has a negative count"),
        (&[-1, 0], "frame 0: ones is negative"),
    ] {
        folder.write("odd.emc", sparse(body));
        refused(&folder, "photons.emc odd.emc --detector detector.h5", &["odd.emc: ", cause]);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::with_sample();
    let run = "run photons.emc --detector detector.h5 --rotations 8 -o result.h5";
    for (flags, cause) in [
        ("--classes 0", "--classes"),
        ("--classes 2 --iterations 0", "--start"),
        ("--classes 2 --beta 7", "--beta"),
        ("--classes 2 --distance far", "--distance"),
        ("--classes 2 --voxel-sise 1", "--voxel-size"),
    ] {
        assert_has(&folder.exits(2, &format!("{run} {flags}")), &[cause]);
    }
}
