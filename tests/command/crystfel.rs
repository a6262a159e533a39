//! CrystFEL geometries, key by key as its manual has them.

use crate::beamline::*;
use crate::sample::*;
use crate::support::{Folder, assert_has, put};

/// The sample's geometry with more keys before it, and its frames at CrystFEL's default place.
fn with_keys(keys: &str, more: impl FnOnce(&hdf5::File)) -> Folder {
    let (folder, text) = (Folder::new(), geom_text());
    let own = text.lines().filter(|line| !(line.starts_with("clen") && keys.contains("clen")));
    folder.write("a.geom", format!("{keys}\n{}", Vec::from_iter(own).join("\n")));
    folder.h5("run.h5", |file| {
        put(file, "data/data", &STACK, &counts());
        more(file);
    });
    folder
}

const INPUT: &str = "run.h5 --detector a.geom";

#[test]
fn lengths_in_the_file_and_their_units() {
    for clen in ["/z_mm", "/z_mm mm", "/z_m m", "9.765625mm", "-0.490234375\ncoffset = 0.5"] {
        let folder = with_keys(
            &format!(
                "clen = {clen}\ndetector_shift_y = /shift mm\ndetector_shift_x = 0.48828125 mm"
            ),
            |file| {
                put(file, "z_m", &[], &metres(&[DISTANCE]));
                put(file, "z_mm", &[FRAMES], &metres(&[1e3 * DISTANCE; FRAMES]));
                put(file, "shift", &[], &metres(&[-1e3]));
            },
        );
        folder.reads(INPUT);
        let (x, y) = (|i| x(i) + 2.0, |i| y(i) - 1.0);
        let length = |i| f64::hypot(x(i), y(i)).hypot(DISTANCE);
        assert_detector(&folder, x, y, |i| (1.0 - (x(i) / length(i)).powi(2)) / length(i).powi(3));
        assert_has(&folder.ok(&format!("info {INPUT}")), &["40.00 pixels, 0.00977 m"]);
    }
}

#[test]
fn a_file_at_another_camera_length_is_named() {
    let folder = with_keys("clen = /z", |file| put(file, "z", &[], &[10.0]));
    folder.h5("far.h5", |file| {
        put(file, "data/data", &STACK, &counts());
        put(file, "z", &[], &[14.0]);
    });
    folder.warns(&format!("{INPUT} far.h5"), &["far.h5: its clen or detector_shift differs"]);
}

#[test]
fn placeholders_in_the_path_and_among_the_dims() {
    let counts = counts();
    let folder = with_keys("data = /shots/%/image", |file| {
        for (d, frame) in counts.chunks(PIXELS).enumerate() {
            put(file, &format!("shots/{d}/image"), &IMAGE, frame);
        }
    });
    folder.reads(INPUT);
    folder.assert_sample_frames();

    let folder = with_keys("data = /last\ndim0 = ss\ndim1 = fs\ndim2 = %", |file| {
        let values = (0..counts.len()).map(|i| counts[i % FRAMES * PIXELS + i / FRAMES]);
        put(file, "last", &[SLOW, FAST, FRAMES], &Vec::from_iter(values));
    });
    folder.reads(INPUT);
    folder.assert_sample_frames();
}

#[test]
fn single_frames_that_are_larger_than_the_panels() {
    let folder = with_keys("data = /one", |file| {
        put(file, "one", &[SLOW + 2, FAST], &counts()[..PIXELS + 2 * FAST])
    });
    folder.shell("cp run.h5 next.h5");
    folder.reads(&format!("{INPUT} next.h5"));
    let total = f64::from(counts()[..PIXELS].iter().sum::<i32>());
    assert_eq!(folder.values("result.h5", "frames/photons"), [total; 2]);
}

#[test]
fn masks_by_their_bits_and_at_the_edges() {
    let keys = "mask = /data/mask\nmask_good = 0x1\nmask_bad = 0x4\n\
                mask1_file = more.h5\nmask1_data = /data\nmask1_badbits = 255";
    let folder = with_keys(keys, |file| {
        put(
            file,
            "data/mask",
            &IMAGE,
            &each_pixel(|i| {
                if i == 0 {
                    2
                } else if i == 53 {
                    5
                } else {
                    3
                }
            }),
        );
    });
    folder.warns(INPUT, &["its mask_file is not applied", "more.h5"]);
    folder.h5("more.h5", |file| put(file, "data", &IMAGE, &each_pixel(|i| u8::from(i == 54))));
    folder.reads(INPUT);
    assert_eq!(masked(&folder), BAD_PIXELS);

    let folder = with_keys("mask_edge_pixels = 1", |_| ());
    folder.reads(INPUT);
    let is_edge = |i: &usize| [0, 11].contains(&(i % FAST)) || [0, 4].contains(&(i / FAST % 5));
    assert_eq!(masked(&folder), Vec::from_iter((0..PIXELS).filter(is_edge)));
}

#[test]
fn flagged_values_are_dark_and_other_keys_are_named() {
    let folder = with_keys(
        "data = /hot\nflag_morethan = 3\nflag_lessthan = -9\nsaturation_map = /x\nadu_per_photon = 7",
        |file| {
            let value = |(i, count): (usize, i32)| if is_good(i % PIXELS) { count } else { 4 };
            put(file, "hot", &STACK, &Vec::from_iter(counts().into_iter().enumerate().map(value)));
        },
    );
    folder.warns(
        INPUT,
        &[
            "{\"saturation_map\"} are not applied",
            "it has adu_per_photon = 7",
            "90 values that mark",
        ],
    );
    assert_eq!(masked(&folder), BAD_PIXELS);
    folder.assert_sample_frames();
}

#[test]
fn flagged_values_add_up() {
    for (keys, flag) in
        [("flag_equal = 153\nflag_equal = 154", ""), ("flag_equal = 153", "--bad-values 154")]
    {
        let folder = with_keys(&format!("data = /hot\nflag_equal = 100\n{keys}"), |file| {
            let value = |(i, count): (usize, i32)| {
                if is_good(i % PIXELS) { count } else { 100 + (i % PIXELS) as i32 }
            };
            put(file, "hot", &STACK, &Vec::from_iter(counts().into_iter().enumerate().map(value)));
        });
        folder.warns(&format!("{INPUT} {flag}"), &["90 values that mark"]);
        assert_eq!(masked(&folder), BAD_PIXELS);
        folder.assert_sample_frames();
    }
}

#[test]
fn a_gain_for_each_panel_is_named() {
    with_keys("adu_per_photon = 1\nhigh/adu_per_photon = 30", |_| ())
        .warns(INPUT, &["adu_per_photon differs between panels"]);
}

#[test]
fn a_camera_length_is_in_the_unit_of_its_dataset() {
    let folder = with_keys("clen = /z", |file| {
        put(file, "z", &[], &metres(&[DISTANCE]));
        label(file, "z", "units", "m");
    });
    folder.reads(INPUT);
    assert_detector(&folder, x, y, correction);
}
