//! Detectors, masks, and the flags that change them.

use crate::beamline::{assert_detector, good, masked};
use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

#[test]
fn every_detector_format_gives_the_same_detector() {
    let folder = Folder::with_sample();
    folder.write("detector.dat", detector_text());
    folder.write("panels.geom", geom_text());
    folder.write("mask.byt", each_pixel(|i| if is_good(i) { 0u8 } else { 2 }));
    folder.cxi("map.cxi", &counts());
    folder.h5("corners.cxi", |file| {
        put(file, CXI_FRAMES, &[FRAMES, 2, SLOW / 2, FAST], &counts());
        let metres =
            |pixels: &[f64]| Vec::from_iter(pixels.iter().map(|length| length * PIXEL_SIZE));
        put(
            file,
            &item("corner_position"),
            &[2, 3],
            &metres(&[-6.25, -4.75, DISTANCE, -6.25, 0.25, DISTANCE]),
        );
        put(
            file,
            &item("basis_vectors"),
            &[2, 2, 3],
            &metres(&[0.0, 1.0, 0.0, 1.0, 0.0, 0.0].repeat(2)),
        );
        // The bit that marks signal is no fault.
        put(
            file,
            &item("mask"),
            &[2, SLOW / 2, FAST],
            &each_pixel(|i| if is_good(i) { 0x1000u32 } else { 0x1008 }),
        );
    });
    folder.h5("stack.h5", |file| {
        put(file, "run/frames", &[FRAMES, SLOW, FAST], &counts());
        put(file, "run/clen", &[FRAMES], &[1e3 * DISTANCE * PIXEL_SIZE; FRAMES]);
    });
    let clen = geom_text().lines().nth(1).unwrap().to_owned();
    folder.write(
        "paths.geom",
        geom_text()
            .replace(&clen, "clen = /run/clen\ndata = /run/frames\ndim0 = %\ndim1 = ss\ndim2 = fs"),
    );
    folder.write("no_clen.geom", geom_text().replace(&clen, ""));
    for input in [
        "photons.emc --detector detector.h5",
        "photons.emc --detector detector.dat",
        "photons.emc --detector panels.geom --mask mask.byt",
        "photons.emc --detector no_clen.geom --mask detector.h5 --distance 9.765625mm",
        "map.cxi",
        "map.cxi --detector panels.geom",
        "corners.cxi",
        "stack.h5 --detector paths.geom --mask corners.cxi",
        "stack.h5 --dataset run/frames --beam-centre 5.75,4.25 --distance 40px --mask map.cxi",
    ] {
        println!("{input}");
        folder.run(input, "result.h5");
        assert_detector(&folder, x, y, correction);
        assert_eq!(masked(&folder), BAD_PIXELS);
    }
    folder.fails(
        "run photons.emc --detector no_clen.geom --classes 1 --rotations 1 -o r.h5",
        &["no_clen.geom", "--distance"],
    );
}

#[test]
fn the_old_text_header_gives_positions_in_the_unit_of_q() {
    let folder = Folder::with_sample();
    folder.write("old.dat", detector_text().replacen(" 40 25", "", 1));
    assert_has(
        &folder.run("photons.emc --detector old.dat", "result.h5"),
        &["warning: old.dat: it gives no detd"],
    );
    let expected = good(each_pixel(|i| x(i) * 25.0 / DISTANCE));
    assert_near(&good(folder.values("result.h5", "detector/x")), &expected, 1e-9);
}

#[test]
fn cxi_basis_vectors_have_a_default() {
    let folder = Folder::new();
    folder.h5("plain.cxi", |file| {
        put(file, CXI_FRAMES, &[FRAMES, SLOW, FAST], &counts());
        put(
            file,
            &item("corner_position"),
            &[3],
            &[6.25, 4.75, DISTANCE].map(|length| length * PIXEL_SIZE),
        );
        put(file, &item("x_pixel_size"), &[], &[PIXEL_SIZE]);
        put(file, &item("y_pixel_size"), &[], &[PIXEL_SIZE]);
        put(file, &item("good_pixels"), &[SLOW, FAST], &each_pixel(is_good));
    });
    folder.run("plain.cxi", "result.h5");
    assert_detector(&folder, |i| -x(i), |i| -y(i), correction);
}

#[test]
fn flags_override_distance_centre_and_polarisation() {
    let folder = Folder::new();
    folder.cxi("run.cxi", &counts());
    folder
        .run("run.cxi --beam-centre -1,0.5 --distance 0.00244140625 --polarisation y", "result.h5");
    let (x, y) = (|i| x(i) + 1.0, |i| y(i) - 0.5);
    let length = |i| f64::hypot(x(i), y(i)).hypot(10.0);
    assert_detector(&folder, x, y, |i| (1.0 - (y(i) / length(i)).powi(2)) / length(i).powi(3));
}

#[test]
fn bad_regions_and_a_radial_range_mask_pixels() {
    let folder = Folder::with_sample();
    let regions = "bad_a/min_fs = 1\nbad_a/max_fs = 2\nbad_a/min_ss = 4\nbad_a/max_ss = 5\nbad_a/panel = high\n\
                   badb/min_x = 4\nbadb/max_x = 9\nbadb/min_y = -9\nbadb/max_y = -4\nrigid_group_0 = low,high\n";
    folder.write("panels.geom", geom_text() + regions);
    folder.run("photons.emc --detector panels.geom", "result.h5");
    assert_eq!(masked(&folder), [10, 11, 61, 62]);

    folder.run("photons.emc --detector detector.h5 --min-radius 2 --max-radius 5", "result.h5");
    let is_outside = |&i: &usize| !is_good(i) || !(2.0..=5.0).contains(&x(i).hypot(y(i)));
    assert_eq!(masked(&folder), Vec::from_iter((0..PIXELS).filter(is_outside)));
}

#[test]
fn masks_of_several_files_and_of_single_frames_add_up() {
    let folder = Folder::new();
    folder.cxi("first.cxi", &counts());
    folder.h5("second.cxi", |file| {
        put(file, CXI_FRAMES, &[FRAMES, SLOW, FAST], &counts());
        let mask: Vec<_> = (0..FRAMES * PIXELS).map(|i| u16::from(i == 3 * PIXELS + 99)).collect();
        put(file, &item("mask"), &[FRAMES, SLOW, FAST], &mask);
    });
    assert_has(
        &folder.run("first.cxi second.cxi", "result.h5"),
        &["second.cxi: there are no per-frame masks, so 1 pixels"],
    );
    assert_eq!(masked(&folder), [0, 53, 54, 99]);
}

#[test]
fn binning_adds_counts_corrections_and_backgrounds() {
    let folder = Folder::with_sample();
    folder.write("flat.bin", bytemuck::cast_slice(&[0.25f64; PIXELS]));
    folder.run("photons.emc --detector detector.h5 --bin 2 --background flat.bin", "result.h5");
    let bin = |i: usize| i / FAST / 2 * (FAST / 2) + i % FAST / 2;
    let sums = |value: &dyn Fn(usize) -> f64| {
        let mut sums = vec![0.0; PIXELS / 4];
        (0..PIXELS).filter(|&i| is_good(i)).for_each(|i| sums[bin(i)] += value(i));
        sums
    };
    let weights = sums(&correction);
    let centres: Vec<_> = sums(&|i| x(i) * correction(i))
        .iter()
        .zip(&weights)
        .map(|(sum, weight)| sum / weight)
        .collect();
    assert_near(&folder.values("result.h5", "detector/x"), &centres, 1e-9);
    assert_eq!(folder.values("result.h5", "backgrounds"), sums(&|_| 0.25));
    let found = folder.values("result.h5", "detector/correction");
    assert_near(&[found[0] / found[9]], &[weights[0] / weights[9]], 1e-9);
    assert_eq!(folder.value("result.h5", "options/voxel_size"), 2.0);
    let total = folder.values("result.h5", "frames/photons").iter().sum::<f64>();
    assert_eq!(total, f64::from(counts().iter().sum::<i32>()));
}
