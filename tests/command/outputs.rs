//! `info`, `select` and `export`.

use std::f64::consts::TAU;

use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

/// A result on two files, of which a filter kept all but the first 4 frames of each.
fn filtered_result(flags: &str) -> Folder {
    let folder = Folder::with_sample();
    for name in ["a.cxi", "=b, \"c\".cxi"] {
        folder.cxi(name, &counts());
        folder.h5(name, |file| {
            put(file, "hit", &[FRAMES], &Vec::from_iter((0..FRAMES).map(|d| u8::from(d >= 4))))
        });
    }
    folder.ok(&format!(
        "run a.cxi '=b, \"c\".cxi' --filter hit --rotations 8 --iterations 6 -o result.h5 {flags}"
    ));
    folder
}

/// The place of a frame of that result among the frames of both files.
fn place(frame: usize) -> usize {
    frame + 4 * (1 + frame / (FRAMES - 4))
}

#[test]
fn select_writes_the_same_frames_in_each_form() {
    let folder = filtered_result("--classes 4 --bin 2");
    let (classes, probability) = (
        folder.values("result.h5", "frames/class"),
        folder.values("result.h5", "frames/probability"),
    );
    let mut frames: Vec<_> =
        (0..classes.len()).filter(|&d| [0.0, 2.0, 3.0].contains(&classes[d])).collect();
    let least = frames.iter().map(|&d| probability[d]).sum::<f64>() / frames.len() as f64;
    frames.retain(|&d| probability[d] >= least);
    assert!(!frames.is_empty());
    let select = format!("select result.h5 --classes 0,2-3 --min-probability {least}");

    folder.ok(&format!("{select} -o chosen.csv"));
    let rows: Vec<_> = csv::Reader::from_path(folder.path("chosen.csv"))
        .unwrap()
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rows.len(), frames.len());
    for (row, &d) in rows.iter().zip(&frames) {
        let file = folder.path(["a.cxi", "=b, \"c\".cxi"][place(d) / FRAMES]).display().to_string();
        let expected =
            [d.to_string(), file, (place(d) % FRAMES).to_string(), classes[d].to_string()];
        assert_eq!(row.iter().take(4).collect::<Vec<_>>(), expected);
    }
    assert!(folder.ok(&select).starts_with(&folder.text("chosen.csv")));

    folder.ok(&format!("{select} -o blacklist.txt"));
    let line = |at| if frames.iter().any(|&d| place(d) == at) { "0\n" } else { "1\n" };
    assert_eq!(folder.text("blacklist.txt"), (0..2 * FRAMES).map(line).collect::<String>());

    let counts = counts();
    let chosen: Vec<_> = frames
        .iter()
        .flat_map(|&d| &counts[place(d) % FRAMES * PIXELS..][..PIXELS])
        .copied()
        .collect();
    folder.ok(&format!("{select} -o chosen.emc"));
    assert!(folder.bytes("chosen.emc") == sparse_binary(&chosen));

    std::fs::rename(folder.path("a.cxi"), folder.path("moved.cxi")).unwrap();
    folder.fails(
        "select result.h5 --classes 0-3 -o again.emc",
        &["a.cxi: the file is missing", "--photons"],
    );
    folder.ok(&format!("{select} -o again.emc --photons moved.cxi moved.cxi"));
    assert!(folder.bytes("again.emc") == folder.bytes("chosen.emc"));
    folder.fails(&format!("{select} -o chosen.csv"), &["chosen.csv exists"]);
    folder.fails("select result.h5 --classes 4", &["classes 0 to 3, and no class 4"]);
}

#[test]
fn export_writes_dragonflys_output_and_log() {
    let folder = filtered_result("--classes 3 --fixed-classes 1 --symmetry 2");
    folder.ok("export result.h5 -o out");
    let (ours, theirs) =
        (|name| folder.values("result.h5", name), |name| folder.values("out/output_006.h5", name));
    assert_eq!(theirs("intens"), ours("classes"));
    assert_eq!(theirs("inter_weight"), ours("coverage"));
    let (mut orientations, mut scale) = (vec![-1.0; 2 * FRAMES], vec![1.0; 2 * FRAMES]);
    let (angles, fluence, occupancy, shares) = (
        ours("frames/angle"),
        ours("frames/fluence"),
        ours("frames/occupancy"),
        theirs("occupancies"),
    );
    for (d, class) in
        ours("frames/class").into_iter().enumerate().filter(|(_, class)| *class >= 0.0)
    {
        orientations[place(d)] =
            if class == 2.0 { 16.0 } else { (angles[d] / TAU * 16.0).round() * 2.0 + class };
        scale[place(d)] = fluence[d];
        assert_near(&shares[3 * place(d)..][..3], &occupancy[3 * d..][..3], 0.0);
    }
    assert_eq!((theirs("orientations"), theirs("scale")), (orientations, scale));
    let log = folder.text("out/EMC.log");
    let last: Vec<f64> =
        log.lines().last().unwrap().split('\t').map(|cell| cell.parse().unwrap()).collect();
    assert_eq!((last.len(), last[0], last[5]), (7, 6.0, 8.0));
    folder.ok("run a.cxi --start out/output_006.h5 --rotations 8 --iterations 1 -o again.h5");
}

#[test]
fn a_picture_has_x_to_the_right_and_y_upward() {
    let folder = filtered_result("--classes 1");
    let mut image = ndarray::Array3::from_elem((1, 19, 19), 0.01);
    image[[0, 12, 13]] = 5.0;
    folder.h5("result.h5", |file| file.dataset("classes").unwrap().write(&image).unwrap());
    folder.ok("export result.h5 -o classes.png");
    let mut reader =
        png::Decoder::new(std::io::Cursor::new(folder.bytes("classes.png"))).read_info().unwrap();
    let mut dots = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut dots).unwrap().width as usize;
    let bright = dots.chunks(3).position(|dot| dot[0] > 200).unwrap();
    assert_eq!((bright % width * 19 / width, bright / width * 19 / width), (12, 18 - 13));
}

#[test]
fn info_knows_every_kind_of_file() {
    let folder = filtered_result("--classes 2");
    folder.ok("export result.h5 -o .");
    folder.write("panels", geom_text().replace("clen", "; clen"));
    folder.write("table", detector_text());
    folder.write("mask", each_pixel(|i| (i % 3) as u8));
    folder.write("list", "0\n1\n1\n");
    folder.write("config", "[emc]\nrecon_type = 2d\nin_photons_file = photons.emc\nin_detector_file = table\nnum_rot = 9");
    folder.h5("white", |file| put(file, "background", &[PIXELS], &[0.5; PIXELS]));
    let total = counts().iter().sum::<i32>();
    let photons = format!("photons {},{:03}\n", total / 1000, total % 1000);
    for (file, facts) in [
        (
            "photons.emc",
            &["Dragonfly binary", "frames 30\n", "pixels 120\n", &photons, "memory of a run about"]
                [..],
        ),
        ("a.cxi --filter hit", &["CXI", "frames 26 of 30", "(1 x 10 x 12)", "117 / 0 / 3"]),
        (
            "detector.h5",
            &["Dragonfly detector, HDF5", "117 / 0 / 3", "model size 19", "ewald_rad 25.00"],
        ),
        ("table", &["Dragonfly detector, text", "distance 40.00 pixels"]),
        ("panels", &["CrystFEL", "(10 x 12)", "distance not given"]),
        ("mask", &["raw mask", "40 / 40 / 40"]),
        ("list", &["blacklist", "excluded 2"]),
        ("white", &["background: 120"]),
        ("config", &["Dragonfly project", &photons, "1 classes and 9 rotations"]),
        ("output_006.h5", &["Dragonfly model", "2 x 19 x 19"]),
        ("result.h5", &["emc2d result", "frames 52, of which 50 take part", "a.cxi", "class 1 "]),
    ] {
        let printed = folder.ok(&format!("info {file}"));
        let words: Vec<_> = printed.split(' ').filter(|word| !word.is_empty()).collect();
        assert_has(&words.join(" "), facts);
    }
    let is_assumed = |flags| folder.ok(&format!("info a.cxi {flags}")).contains("automatic run");
    assert!(is_assumed("--classes 3") && !is_assumed("--classes 3 --rotations 8"));
}

#[test]
fn a_damaged_result_is_refused_by_each_command() {
    let folder = filtered_result("--classes 2");
    folder.h5("result.h5", |file| {
        file.unlink("frames/fluence").unwrap();
        put(file, "frames/fluence", &[3], &[1.0; 3]);
    });
    for command in ["report result.h5", "select result.h5 --classes 0", "export result.h5 -o out"] {
        folder.fails(command, &["result.h5: dataset frames/fluence is 3, but must be 52"]);
    }
}
