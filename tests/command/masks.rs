//! Masks as other programs keep them.

use crate::beamline::*;
use crate::sample::*;
use crate::support::{Folder, put};

fn with_frames() -> Folder {
    let folder = Folder::with_sample();
    folder.bare_cxi("run.cxi", |_| ());
    folder
}

fn one_is_good() -> Vec<u8> {
    each_pixel(|i| is_good(i).into())
}

fn one_is_bad() -> Vec<u8> {
    each_pixel(|i| (!is_good(i)).into())
}

#[test]
fn a_name_tells_the_polarity() {
    let folder = with_frames();
    folder.h5("editor.h5", |file| {
        put(file, "entry_1/bad_pixels", &IMAGE, &each_pixel(|i| !is_good(i)));
        put(file, "entry_1/good_pixels", &IMAGE, &each_pixel(is_good));
    });
    folder.h5("bad.h5", |file| put(file, "BadPixels", &IMAGE, &each_pixel(|i| !is_good(i))));
    folder.h5("good.h5", |file| {
        put(file, "run/goodpixel_map", &IMAGE, &one_is_good());
        put(file, "run/powder", &IMAGE, &[0.5; PIXELS]);
    });
    for name in ["editor.h5", "bad.h5", "good.h5"] {
        folder.reads(&format!("run.cxi --mask {name}"));
        assert_eq!(masked(&folder), BAD_PIXELS, "{name}");
    }
}

#[test]
fn a_mask_that_would_keep_only_scattered_pixels_is_read_the_other_way() {
    let folder = with_frames();
    folder.h5("cheetah.h5", |file| put(file, "data/data", &IMAGE, &one_is_good()));
    folder
        .h5("flat.h5", |file| put(file, "mask", &[PIXELS], &each_pixel(|i| f32::from(is_good(i)))));
    folder.write("raw.byt", one_is_good());
    folder.write("masked_array.npy", npy("|b1", false, IMAGE, &one_is_bad()));
    for (name, polarity) in [
        ("cheetah.h5", "one"),
        ("flat.h5", "one"),
        ("raw.byt", "one"),
        ("masked_array.npy", "zero"),
    ] {
        folder.warns(
            &format!("run.cxi --mask {name}"),
            &["would leave only 3 of 120", "--mask-polarity"],
        );
        assert_eq!(masked(&folder), BAD_PIXELS, "{name}");
        folder.reads(&format!("run.cxi --mask {name} --mask-polarity {polarity}-is-good"));
        assert_eq!(masked(&folder), BAD_PIXELS, "{name}");
        assert_eq!(
            folder.string("result.h5", "input/settings/mask_polarity"),
            format!("{polarity}-is-good")
        );
    }
}

#[test]
fn a_patch_about_the_beam_and_a_cxi_mask_are_read_as_they_stand() {
    let folder = with_frames();
    let is_outside = |i: &usize| x(*i).hypot(y(*i)) > 3.0;
    folder.h5("patch.h5", |file| {
        put(file, "data", &IMAGE, &each_pixel(|i| u8::from(is_outside(&i))))
    });
    folder.warns("run.cxi --mask patch.h5", &["leaves only", "--mask-polarity one-is-good"]);
    assert_eq!(masked(&folder), Vec::from_iter((0..PIXELS).filter(is_outside)));

    folder.bare_cxi("own.cxi", |file| {
        put(file, &item("mask"), &IMAGE, &each_pixel(|i| u8::from(i % 7 > 0)))
    });
    folder.warns("own.cxi", &["leaves only 18 of 120", "--mask-polarity one-is-good"]);
    folder.reads("own.cxi --mask-polarity one-is-good");
    assert_eq!(masked(&folder), Vec::from_iter((0..PIXELS).step_by(7)));
    folder.reads("own.cxi --mask none");
    assert_eq!(masked(&folder), []);
}

#[test]
fn bad_bits_choose_among_the_marks() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        put(file, &item("mask"), &IMAGE, &each_pixel(|i| if is_good(i) { 0x20u16 } else { 0x24 }))
    });
    folder.refuses("run.cxi", &["no usable pixel", "--bad-bits"]);
    folder.reads("run.cxi --bad-bits 0x1f");
    assert_eq!(masked(&folder), BAD_PIXELS);
}

#[test]
fn numpy_files_in_any_type_and_order() {
    let folder = with_frames();
    let wide = |bytes: Vec<u8>| {
        bytes.iter().flat_map(|&byte| i32::from(byte).to_be_bytes()).collect::<Vec<_>>()
    };
    for bytes in [
        npy("|b1", false, IMAGE, &one_is_good()),
        npy("|b1", true, IMAGE, &transposed(&one_is_good())),
        npy(">i4", false, IMAGE, &wide(one_is_bad())),
        npy(
            "<f8",
            false,
            IMAGE,
            bytemuck::cast_slice(&each_pixel(|i| if is_good(i) { 0.0 } else { f64::NAN })),
        ),
    ] {
        folder.write("mask.npy", bytes);
        folder.reads("run.cxi --mask mask.npy");
        assert_eq!(masked(&folder), BAD_PIXELS);
    }
    folder.write("mask.npy", npy("|b1", false, [1 << 20, 1 << 20], &one_is_good()));
    folder.refuses("run.cxi --mask mask.npy", &["mask.npy: ", "truncated"]);
    folder.write("mask.npy", npy("|b1", false, [FAST, SLOW], &one_is_good()));
    folder
        .refuses("run.cxi --mask mask.npy", &["mask.npy: ", "is 12 x 10, but a frame is 10 x 12"]);
}

#[test]
fn masks_are_found_where_other_programs_keep_them() {
    let places =
        ["/entry_1/data_1/mask".into(), item("mask_shared"), item("bad_pixels"), "/mask".into()];
    for place in places {
        let folder = Folder::new();
        folder.bare_cxi("run.cxi", |file| {
            put(file, &place, &IMAGE, &each_pixel(|i| 4 * u16::from(!is_good(i))))
        });
        folder.reads("run.cxi");
        assert_eq!(masked(&folder), BAD_PIXELS, "{place}");
    }
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| put(file, &item("edge_mask"), &IMAGE, &one_is_bad()));
    folder.warns("run.cxi", &["edge_mask may be a mask, but is not applied", "--mask-dataset"]);
    folder.reads(&format!("run.cxi --mask-dataset {}", item("edge_mask")));
    assert_eq!(masked(&folder), BAD_PIXELS);
}

#[test]
fn masks_that_disagree_are_named() {
    let folder = with_frames();
    folder.bare_cxi("two.cxi", |file| {
        put(file, &item("good_pixels"), &IMAGE, &each_pixel(is_good));
        put(file, &item("mask"), &IMAGE, &each_pixel(|i| u8::from(is_good(i) && i != 99)));
    });
    folder.warns("two.cxi", &["agrees with", "disagree on 1 pixels"]);
    assert_eq!(masked(&folder), [0, 53, 54, 99]);
    folder.cxi("own.cxi", &counts());
    folder.write("other.byt", each_pixel(|i| 2 * u8::from(i == 0)));
    folder.warns("own.cxi --mask other.byt", &["uses 2 pixels that are bad in that"]);
    assert_eq!(masked(&folder), [0]);
    folder.warns("own.cxi two.cxi", &["two.cxi: its mask differs from the first one"]);
}

#[test]
fn only_frames_that_take_part_add_to_the_mask() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        let value = |i: usize| if i / PIXELS == 4 || !is_good(i % PIXELS) { u32::MAX } else { 0 };
        put(file, &item("mask"), &STACK, &Vec::from_iter((0..FRAMES * PIXELS).map(value)));
        put(file, "keep", &[FRAMES], &Vec::from_iter((0..FRAMES).map(|d| d != 4)));
    });
    folder.write(
        "black.txt",
        String::from_iter((0..FRAMES).map(|d| if d == 4 { "1\n" } else { "0\n" })),
    );
    for flags in ["--filter keep", "--blacklist black.txt", "--filter keep --mask run.cxi"] {
        folder.reads(&format!("run.cxi {flags}"));
        assert_eq!(masked(&folder), BAD_PIXELS, "{flags}");
    }
    folder.refuses("run.cxi", &["no usable pixel", "--filter"]);
}

#[test]
fn a_dragonfly_mask_of_two_or_more_is_bad() {
    let folder = Folder::with_sample();
    folder.write("bits.dat", detector_text().replace(" 2\n", " 3\n"));
    folder.reads("photons.emc --detector bits.dat");
    assert_eq!(masked(&folder), BAD_PIXELS);
}

#[test]
fn the_library_takes_the_same_settings() {
    let folder = with_frames();
    folder.write("mask.byt", one_is_good());
    let (mut plan, mask) = (emc2d::Plan::new(1, 4).unwrap(), folder.path("mask.byt"));
    let settings =
        [("mask", mask.to_str().unwrap()), ("mask_polarity", "one-is-good"), ("frame_axes", "0")];
    let turn = crate::support::hdf5_turn();
    plan.read_files(&[folder.path("run.cxi")], &settings).unwrap();
    plan.iterate(1).unwrap();
    plan.save(folder.path("result.h5")).unwrap();
    drop(turn);
    assert_eq!(masked(&folder), BAD_PIXELS);
    assert_eq!(folder.string("result.h5", "input/settings/frame_axes"), "0");
}

#[test]
fn a_detectors_mask_is_not_turned_to_agree_with_a_small_patch() {
    let (folder, is_inside) = (Folder::new(), |i| x(i).hypot(y(i)) < 3.0);
    folder.bare_cxi("run.cxi", |file| {
        put(file, &item("mask"), &IMAGE, &one_is_bad());
        put(file, "entry_1/good_pixels", &IMAGE, &each_pixel(is_inside));
    });
    folder.warns("run.cxi", &["disagree on"]);
    assert_eq!(
        masked(&folder),
        Vec::from_iter((0..PIXELS).filter(|&i| !is_inside(i) || !is_good(i)))
    );
}

#[test]
fn bad_bits_keep_the_polarity_and_reach_every_mask() {
    let folder = Folder::new();
    folder.bare_cxi("name.cxi", |file| put(file, &item("good_pixels"), &IMAGE, &one_is_good()));
    folder.cxi("type.cxi", &counts());
    folder.bare_cxi("two.cxi", |file| {
        for name in ["pixel_mask", "detectorSpecific/pixel_mask"] {
            put(file, &item(name), &IMAGE, &each_pixel(|i| 4 + u8::from(!is_good(i))));
        }
    });
    for name in ["name.cxi", "type.cxi", "two.cxi"] {
        folder.reads(&format!("{name} --bad-bits 0x3"));
        assert_eq!(masked(&folder), BAD_PIXELS, "{name}");
    }
}

#[test]
fn a_thin_ring_and_a_mostly_dead_detector_are_read_as_they_stand() {
    let folder = with_frames();
    let ring = each_pixel(|i| u8::from(!(2.0..2.5).contains(&x(i).hypot(y(i)))));
    folder.write("ring.byt", &ring);
    folder.warns("run.cxi --mask ring.byt", &["leaves only"]);
    let expected = each_pixel(|i| f64::from(ring[i]));
    assert_eq!(folder.values("result.h5", "detector/mask"), expected);

    folder.h5("dead.h5", |file| put(file, "mask", &IMAGE, &each_pixel(|i| u8::from(i % FAST < 8))));
    folder.warns("run.cxi --mask dead.h5", &["leaves only 40 of 120"]);
    assert_eq!(masked(&folder), Vec::from_iter((0..PIXELS).filter(|i| i % FAST < 8)));
}

#[test]
fn masks_that_are_not_read_as_they_may_be_meant_are_named() {
    let folder = Folder::with_sample();
    let ones = detector_text().replace(" 0\n", " 1\n").replace(" 2\n", " 0\n");
    // The three bad pixels are dark, and the run needs a few that have photons.
    folder.write("ones.dat", ones.replacen(" 1\n", " 0\n", 4));
    folder.warns("photons.emc --detector ones.dat", &["the 7 of 120 usable pixels"]);
    folder.warns(
        "photons.emc --detector detector.h5 --mask-polarity one-is-good",
        &["only if it is given as --mask"],
    );
    folder.bare_cxi("run.cxi", |file| put(file, "entry_1/image_1/mask", &IMAGE, &one_is_bad()));
    folder.warns("run.cxi", &["image_1/mask may be a mask"]);
}
