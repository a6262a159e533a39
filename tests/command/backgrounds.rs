//! Backgrounds and their weights as beamlines store them.

use crate::beamline::*;
use crate::sample::*;
use crate::support::{Folder, assert_near, put};

const FIXED: &str = "--fit-background-weights 0";

fn weight(frame: usize) -> f64 {
    0.5 + frame as f64 / 32.0
}

fn weights() -> Vec<f64> {
    (0..FRAMES).map(weight).collect()
}

/// Frame 7 of each file is blank, and has no weights in a result.
#[track_caller]
fn assert_weights<const N: usize>(folder: &Folder, expected: impl Fn(usize) -> [f64; N]) {
    let found = folder.values("result.h5", "frames/background_weights");
    assert_eq!(found.len(), N * folder.value("result.h5", "n_frames") as usize);
    for (frame, row) in found.chunks(N).enumerate().filter(|(frame, _)| frame % FRAMES != 7) {
        assert_near(row, &expected(frame), 1e-12);
    }
}

fn one_of_two(which: usize, weight: f64) -> [f64; 2] {
    [0, 1].map(|image| if image == which { weight } else { 0.0 })
}

fn two_images() -> Vec<f64> {
    [[0.125; PIXELS], [0.25; PIXELS]].concat()
}

#[test]
fn an_index_says_which_image_is_whose() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        put(file, &item("background"), &[2, SLOW, FAST], &two_images());
        put(file, "entry_1/background_weighting", &[FRAMES], &weights());
    });
    folder.refuses("run.cxi", &["30 frames and 2 backgrounds", "background_index"]);
    let index = Vec::from_iter((0..FRAMES as i32).map(|d| if d == 3 { -1 } else { d % 2 }));
    folder.h5("run.cxi", |file| put(file, "entry_1/background_index", &[FRAMES], &index));
    folder.warns(&format!("run.cxi {FIXED}"), &["for 1 frames", "names none of the 2"]);
    assert_weights(&folder, |d| {
        if d == 3 { [weight(d) / 2.0; 2] } else { one_of_two(d % 2, weight(d)) }
    });
}

#[test]
fn each_file_keeps_its_own_background() {
    let folder = Folder::new();
    for (name, rate) in [("a.cxi", 0.125), ("b.cxi", 0.25), ("c.cxi", 0.125)] {
        folder.bare_cxi(name, |file| {
            put(file, &item("data_white"), &IMAGE, &[rate; PIXELS]);
            put(file, &item("background_weighting"), &[FRAMES], &weights());
        });
    }
    folder.reads(&format!("a.cxi b.cxi c.cxi {FIXED}"));
    assert_eq!(folder.values("result.h5", "backgrounds"), two_images());
    assert_weights(&folder, |d| one_of_two(d / FRAMES % 2, weight(d % FRAMES)));
    folder.reads(&format!("a.cxi --detector c.cxi {FIXED}"));
    assert_weights(&folder, |d| [weight(d)]);
    folder.warns(
        "a.cxi b.cxi c.cxi --detector b.cxi",
        &["a.cxi and 1 more: the detector file's background serves"],
    );
}

#[test]
fn unknown_weights_start_from_the_mean_of_the_others() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        let mut weights = [1.0, 2.0].repeat(FRAMES / 2);
        (weights[2], weights[3]) = (-1.0, f64::NAN);
        put(file, &item("background"), &IMAGE, &[0.125; PIXELS]);
        put(file, "entry_1/background_weighting", &[FRAMES], &weights);
    });
    folder.warns(&format!("run.cxi {FIXED}"), &["2 values of /entry_1/background_weighting"]);
    assert_weights(&folder, |d| [if d / 2 == 1 { 1.5 } else { (1 + d % 2) as f64 }]);
}

#[test]
fn data_white_is_in_the_unit_of_the_frames() {
    let folder = Folder::new();
    for (file, name) in [("white.cxi", "data_white"), ("other.cxi", "background")] {
        folder.cxi(file, &Vec::from_iter(counts().iter().map(|count| 100 * count)));
        folder.h5(file, |file| put(file, &item(name), &IMAGE, &[12.5; PIXELS]));
    }
    for input in ["white.cxi", "other.cxi --background white.cxi"] {
        folder.reads(&format!("{input} --photon-value 100"));
        assert_eq!(good(folder.values("result.h5", "backgrounds")), good(vec![0.125; PIXELS]));
    }
    folder.warns("other.cxi --photon-value 100", &["it must be in photons a pixel and frame"]);
}

#[test]
fn a_project_has_a_background_for_each_file_and_a_scale_for_each_frame() {
    let folder = Folder::with_sample();
    std::fs::create_dir(folder.path("back")).unwrap();
    folder.h5("back/a.h5", |file| put(file, "background", &[PIXELS], &[0.125; PIXELS]));
    folder.write("back/b.npy", npy("<f4", false, IMAGE, bytemuck::cast_slice(&[0.25f32; PIXELS])));
    folder.write("back/list.txt", "a.h5\nb.npy\n");
    folder.write("photons.txt", "photons.emc\nphotons.emc\n");
    folder.write(
        "run7.npy",
        npy("<f8", false, [2, FRAMES], bytemuck::cast_slice(&weights().repeat(2))),
    );
    folder.write(
        "config.ini",
        "[DEFAULT]\nrun = run%(number)s\n[emc]\nnumber = 7\nrecon_type = 2d\nin_photons_list = photons.txt\n\
         in_detector_file = detector.h5\nneed_scaling = 1\nbackground_list = back/list.txt\nbgscale_file = %(Run)s.npy\n",
    );
    let printed = folder.run("--config config.ini", "result.h5");
    assert!(!printed.contains("config.ini"), "{printed}");
    assert_eq!(
        good(folder.values("result.h5", "backgrounds").split_off(PIXELS)),
        good(vec![0.25; PIXELS])
    );
    assert_weights(&folder, |d| one_of_two(d / FRAMES, weight(d % FRAMES)));
}

#[test]
fn the_entrys_weights_come_before_the_detectors() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        put(file, &item("background"), &IMAGE, &[0.125; PIXELS]);
        put(file, &item("background_weighting"), &[50], &[2.0; 50]);
    });
    folder.warns(&format!("run.cxi {FIXED}"), &["background_weighting is not applied"]);
    assert_weights(&folder, |_| [1.0]);
    folder.h5("run.cxi", |file| put(file, "entry_1/background_weighting", &[FRAMES], &weights()));
    folder.reads(&format!("run.cxi {FIXED}"));
    assert_weights(&folder, |d| [weight(d)]);
}
