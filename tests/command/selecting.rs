//! Conditions, columns and flags of `select`, filters, and the project for 3D.

use hdf5::types::VarLenUnicode;

use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

/// More than a float holds.
const FIRST_TRAIN: u64 = (1 << 60) + 1;

fn on_two_files() -> Folder {
    let folder = Folder::with_sample();
    for (number, name) in (0..).zip(["a.cxi", "b.cxi"]) {
        folder.cxi(name, &counts());
        folder.h5(name, |file| {
            let frames = || 0..FRAMES as u64;
            put(
                file,
                "train",
                &[FRAMES],
                &Vec::from_iter(frames().map(|d| FIRST_TRAIN + 100 * number + d)),
            );
            put(file, "pulse", &[FRAMES], &Vec::from_iter(frames().map(|d| (d % 5) as i16)));
            put(
                file,
                "=note",
                &[FRAMES],
                &vec!["=1+1, \"x\"".parse::<VarLenUnicode>().unwrap(); FRAMES],
            );
        });
    }
    folder.run("a.cxi b.cxi", "result.h5");
    folder
}

fn rows(folder: &Folder, flags: &str) -> Vec<csv::StringRecord> {
    folder.ok(&format!("select result.h5 {flags} -o table.csv --overwrite"));
    let reader = csv::Reader::from_path(folder.path("table.csv")).unwrap();
    reader.into_records().map(Result::unwrap).collect()
}

fn sources(folder: &Folder, name: &str) -> Vec<(f64, f64)> {
    let indices = folder.values(name, "frames/source_index");
    folder.values(name, "frames/source_file").into_iter().zip(indices).collect()
}

#[test]
fn conditions_cut_and_columns_carry() {
    let folder = on_two_files();
    let [photons, shares] =
        ["frames/photons", "frames/occupancy"].map(|name| folder.values("result.h5", name));
    let flags = "--where 'photons >= 71' --where /pulse!=2 --where 'occupancy[1]<=1' \
                 --column /train --column /=note --column photons --column 'occupancy[1]'";
    let expected = Vec::from_iter((0..2 * FRAMES).filter(|&d| photons[d] >= 71.0 && d % 5 != 2));
    let found = rows(&folder, flags);
    assert!(found.len() == expected.len() && (5..45).contains(&found.len()), "{photons:?}");
    for (row, d) in found.iter().zip(expected) {
        let train = FIRST_TRAIN + (100 * (d / FRAMES) + d % FRAMES) as u64;
        assert_eq!(
            [&row[0], &row[7], &row[8]],
            [&d.to_string(), &train.to_string(), "'=1+1, \"x\""]
        );
        assert_near(
            &[9, 10].map(|at| row[at].parse().unwrap()),
            &[photons[d], shares[2 * d + 1]],
            1e-7,
        );
    }
    for (flags, cause) in [
        ("--where 'model_eror<1'", "the nearest is \"model_error\""),
        ("--where 'shift<1'", "shift[0]"),
        ("--column /absent", "a.cxi: dataset /absent is missing"),
        ("--column /entry_1/data_1/data", "but there are 30 frames"),
    ] {
        folder.fails(&format!("select result.h5 {flags}"), &[cause]);
    }
    assert_has(&folder.exits(2, "select result.h5 --where model_error"), &["in quotes"]);
}

#[test]
fn a_condition_compares_in_the_values_own_type() {
    let folder = on_two_files();
    folder.h5("a.cxi", |file| {
        put(file, "energy", &[FRAMES], &Vec::from_iter((0..FRAMES).map(|d| [0.1f32, 0.2][d % 2])));
    });
    folder.run("a.cxi", "result.h5");
    let train = FIRST_TRAIN + 2;
    for (condition, expected) in [
        ("/energy==0.1".to_owned(), 15),
        ("/energy<=0.1".to_owned(), 15),
        ("/energy<0.2".to_owned(), 15),
        (format!("/train=={train}"), 1),
        (format!("/train<={train}"), 3),
        ("/pulse<1.5".to_owned(), 12),
    ] {
        assert_eq!(rows(&folder, &format!("--where '{condition}'")).len(), expected, "{condition}");
        let said = folder.ok(&format!("info a.cxi --filter '{condition}'"));
        assert_has(&said, &[&format!(" {expected} of 30")]);
    }
}

#[test]
fn a_column_may_follow_one_of_two_frame_axes() {
    let folder = Folder::with_sample();
    folder.h5("trains.h5", |file| {
        put(file, "frames", &[6, 5, PIXELS], &counts());
        put(file, "train", &[6], &[10, 11, 12, 13, 14, 15]);
        put(file, "pulse", &[5], &[0, 2, 4, 6, 8]);
    });
    folder.run("trains.h5 --dataset frames --frame-axes 0,1 --detector detector.h5", "result.h5");
    let found = rows(&folder, "--column /train --column /pulse");
    assert_eq!(found.len(), FRAMES - 1);
    for row in found {
        let [index, train, pulse] = [2, 7, 8].map(|at| row[at].parse::<usize>().unwrap());
        assert_eq!([train, pulse], [10 + index / 5, 2 * (index % 5)]);
    }
}

#[test]
fn a_filter_takes_a_threshold_and_another_file() {
    let folder = on_two_files();
    let picked = |is_picked: fn(usize) -> bool| {
        let frames = (0..2 * FRAMES).filter(|&d| is_picked(d));
        Vec::from_iter(frames.map(|d| ((d / FRAMES) as f64, (d % FRAMES) as f64)))
    };
    folder.run("a.cxi b.cxi --filter 'pulse > 2'", "late.h5");
    assert_eq!(sources(&folder, "late.h5"), picked(|d| d % 5 > 2));
    folder.h5("scores.h5", |file| {
        let score = |d| if d == 3 { f64::NAN } else { d as f64 };
        put(file, "lit", &[2 * FRAMES], &Vec::from_iter((0..2 * FRAMES).map(score)));
    });
    folder.run("a.cxi photons.emc --filter 'scores.h5:/lit<40'", "low.h5");
    assert_eq!(sources(&folder, "low.h5"), picked(|d| d < 40 && d != 3));
    let refused = |input, cause| {
        folder.fails(&format!("run {input} --classes 2 --rotations 8 -o no.h5"), &[cause]);
    };
    refused("a.cxi --filter scores.h5:/lit", "it has 60 values, but the photon files have 30");
    refused("a.cxi b.cxi a.cxi --filter scores.h5:/lit", "0 values for the 30 frames of a.cxi");

    // Flags know their files, in any order.
    let said =
        folder.ok("select result.h5 --where 'source_file==1' --where '/pulse<1' -o flags.h5");
    assert_has(&said, &["--filter flags.h5:/selected"]);
    folder.run("b.cxi a.cxi --filter flags.h5:/selected", "again.h5");
    assert_eq!(sources(&folder, "again.h5"), picked(|d| d < FRAMES && d % 5 == 0));
    refused("photons.emc --detector a.cxi --filter flags.h5:/selected", "which flags are for");
}

#[test]
fn a_project_holds_the_frames_as_the_run_saw_them() {
    let folder = Folder::new();
    folder.ok("simulate . --beamtime --cxi --frames 400 --radius 16 --size 2 --centre-error 1.5");
    folder.ok("run frames.cxi --bin 2 --classes 3 --rotations 12 --fit-beam-centre 1 --iterations 6 -o result.h5");
    folder.ok("select result.h5 --where 'photons>500' -o project/");
    let config = folder.text("project/config.ini");
    assert_has(&config, &["recon_type = 3d", "num_div = 4", "lambda = 12.5", "detd = 25.6"]);

    let said = folder.shell("emc2d info project project/*.*");
    assert_has(&said, &["3d, which is for Dragonfly", "table of selected frames", "a scale for"]);

    // Read as a project for 2D, it gives the same pixels, photons and background again.
    folder.write("project/flat.ini", config.replace("3d", "2d\nnum_rot = 4"));
    folder.ok("run --config project/flat.ini --find-faults 0 --iterations 1 -o again.h5");
    let (old, new) =
        (|name| folder.values("result.h5", name), |name| folder.values("again.h5", name));
    let (labels, photons, centre) =
        (old("frames/label"), old("frames/photons"), old("detector/beam_centre"));
    let chosen = Vec::from_iter((0..400).filter(|&d| labels[d] >= 0.0 && photons[d] > 500.0));
    assert_eq!(new("frames/photons"), Vec::from_iter(chosen.iter().map(|&d| photons[d])));
    assert_eq!(folder.text("project/frames.csv").lines().count(), 1 + chosen.len());
    let (mask, faulty) = (new("detector/mask"), old("detector/faulty"));
    assert!(centre[0].hypot(centre[1]) > 1.0 && faulty.contains(&1.0));
    assert!(mask.iter().zip(&faulty).all(|(&mask, &faulty)| mask == 2.0 || faulty == 0.0));
    let used = |values: Vec<f64>, less: f64| {
        Vec::from_iter(
            values
                .iter()
                .zip(&mask)
                .filter(|(_, mask)| **mask < 2.0)
                .map(|(value, _)| value - less),
        )
    };
    for (name, offset) in ["detector/x", "detector/y"].into_iter().zip(centre) {
        assert_near(&used(new(name), 0.0), &used(old(name), offset), 1e-5);
    }
    let of_project = |file, name| folder.values(&format!("project/{file}.h5"), name);
    assert_eq!(
        [of_project("detector", "detd"), of_project("detector", "ewald_rad")],
        [[128.0], [64.0]]
    );
    let (weights, level) =
        (old("frames/background_weights"), used(old("backgrounds"), 0.0).iter().sum::<f64>());
    let mean: f64 = of_project("background", "background").iter().sum();
    let found =
        Vec::from_iter(of_project("background_scales", "scale").iter().map(|scale| scale * mean));
    assert_near(&found, &Vec::from_iter(chosen.iter().map(|&d| weights[d] * level)), 1e-6);
    let signals =
        Vec::from_iter(chosen.iter().zip(found).map(|(&d, background)| photons[d] - background));
    let typical = signals.iter().sum::<f64>() / signals.len() as f64;
    for (scale, signal) in of_project("scales", "scale").into_iter().zip(signals) {
        assert!((scale * typical / signal - 1.0).abs() < 0.3, "{scale} for {signal}");
    }

    folder.fails("select result.h5 -o project/", &["photons.emc exists"]);
    folder.fails("select result.h5 --where 'photons<0' -o none/", &["no frame is selected"]);
    assert!(!folder.path("none").exists());
}

#[test]
fn a_project_comes_from_a_crystfel_geometry_and_needs_a_distance() {
    let folder = Folder::with_sample();
    folder.write("panels.geom", format!("photon_energy = 6 keV\n{}", geom_text()));
    folder.h5("stack.h5", |file| put(file, "data/data", &[FRAMES, SLOW, FAST], &counts()));
    folder.run("stack.h5 --detector panels.geom", "result.h5");
    folder.ok("select result.h5 --format dragonfly -o project");
    assert_has(&folder.text("project/config.ini"), &["lambda = 2.066", "pixsize = 0.2441"]);
    let q = each_pixel(|i| DISTANCE * x(i) / x(i).hypot(y(i)).hypot(DISTANCE));
    assert_near(&folder.values("project/detector.h5", "qx"), &q, 1e-9);
    assert!(!folder.text("project/config.ini").contains("background"));

    folder.run("stack.h5 --dataset data/data --beam-centre 5.75,4.25", "grid.h5");
    folder.fails("select grid.h5 -o grid/", &["give --distance"]);
    folder.ok("select grid.h5 -o grid/ --distance 40px");
    assert_near(&folder.values("grid/detector.h5", "qx"), &q, 1e-9);
}
