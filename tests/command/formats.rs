//! The same frames, in every photon format.

use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

fn as_type<T>(convert: impl Fn(i32) -> T) -> Vec<T> {
    counts().into_iter().map(convert).collect()
}

#[test]
fn every_photon_format_gives_the_same_counts_and_bits() {
    let folder = Folder::with_sample();
    let counts = counts();
    let (first, second) = counts.split_at(counts.len() / 2);
    folder.write("ints", [&header(FRAMES, PIXELS, 1), bytemuck::cast_slice(&counts)].concat());
    folder.write(
        "reals",
        [&header(FRAMES, PIXELS, 2), bytemuck::cast_slice(&as_type(f64::from))].concat(),
    );
    folder.dragonfly_hdf5("hdf5.emc");
    folder.dragonfly_flat("flat");
    folder.cxi("bytes", &as_type(|count| count as u8));
    folder.cxi("floats", &as_type(|count| count as f32));
    folder.cxi("adu", &as_type(|count| f64::from(count) * 7.3 - 1.1));
    folder.sparse_cxi("sparse");
    folder.write("first", sparse_binary(first));
    folder.cxi("second", second);
    folder.h5("stack", |file| {
        let values =
            ndarray::Array::from_shape_vec((FRAMES, PIXELS), as_type(|count| count as u16))
                .unwrap();
        file.new_dataset_builder().chunk((7, 50)).lzf().with_data(&values).create("a/b").unwrap();
    });
    folder.h5("part0", |file| put(file, "half", &[FRAMES / 2, SLOW, FAST], first));
    folder.h5("part1", |file| put(file, "half", &[FRAMES / 2, SLOW, FAST], second));
    folder.virtual_stack("virtual", ["part0", "/moved/away/part1"]);

    folder.run("photons.emc --detector detector.h5", "expected.h5");
    let totals: Vec<f64> =
        counts.chunks(PIXELS).map(|frame| frame.iter().sum::<i32>().into()).collect();
    assert_eq!(folder.values("expected.h5", "frames/photons"), totals);
    for input in [
        "ints",
        "reals",
        "hdf5.emc",
        "flat",
        "bytes",
        "floats",
        "adu --photon-value 7.3",
        "sparse",
        "first second",
        "stack --dataset /a/b",
        "virtual --dataset frames",
    ] {
        folder.run(&format!("{input} --detector detector.h5"), "found.h5");
        assert_eq!(
            folder.string("found.h5", "frames_checksum"),
            folder.string("expected.h5", "frames_checksum"),
            "{input}"
        );
        folder.assert_same_result("found.h5", "expected.h5");
    }
}

#[test]
fn a_cxi_file_brings_its_geometry_mask_background_and_weights() {
    let folder = Folder::with_sample();
    let background = each_pixel(|i| if is_good(i) { 0.01 + i as f64 / 1e3 } else { 0.0 });
    folder.write("background.bin", bytemuck::cast_slice(&background));
    folder.cxi("dense.cxi", &counts());
    folder.h5("dense.cxi", |file| put(file, &item("data_white"), &[1, SLOW, FAST], &background));
    folder.sparse_cxi("sparse.cxi");
    let kept: Vec<_> = background.iter().copied().filter(|&value| value > 0.0).collect();
    folder.h5("sparse.cxi", |file| put(file, &item("background"), &[kept.len()], &kept));

    folder.run("photons.emc --detector detector.h5 --background background.bin", "expected.h5");
    for input in ["dense.cxi", "sparse.cxi", "photons.emc --detector dense.cxi"] {
        folder.run(input, "found.h5");
        assert_eq!(folder.values("found.h5", "backgrounds"), background);
        for name in ["detector/mask", "classes", "frames/fluence"] {
            assert_near(
                &folder.values("found.h5", name),
                &folder.values("expected.h5", name),
                1e-4,
            );
        }
    }
    folder.run("dense.cxi --background none", "found.h5");
    assert!(folder.values("found.h5", "backgrounds").is_empty());

    let weights: Vec<_> = (0..FRAMES).map(|d| 0.5 + d as f64 / 32.0).collect();
    folder.h5("dense.cxi", |file| put(file, "/entry_1/background_weighting", &[FRAMES], &weights));
    folder.run("dense.cxi --fit-background-weights 0", "found.h5");
    assert_eq!(folder.values("found.h5", "frames/background_weights")[8..], weights[8..]);
}

#[test]
fn a_filter_picks_frames_and_the_result_knows_their_sources() {
    let folder = Folder::with_sample();
    folder.cxi("dense.cxi", &counts());
    folder.sparse_cxi("sparse.cxi");
    folder.dragonfly_hdf5("ragged.h5");
    folder.dragonfly_flat("flat.h5");
    let picked = [1, 2, 17, 29];
    let hits: Vec<_> = (0..FRAMES).map(|d| picked.contains(&d)).collect();
    for name in ["dense.cxi", "sparse.cxi", "ragged.h5", "flat.h5"] {
        folder.h5(name, |file| put(file, "hits/good", &[FRAMES], &hits));
    }
    folder.run("dense.cxi sparse.cxi ragged.h5 flat.h5 --filter /hits/good", "result.h5");
    assert_eq!(
        folder.values("result.h5", "frames/source_index"),
        picked.map(|d| d as f64).repeat(4)
    );
    assert_eq!(folder.values("result.h5", "frames/source_file")[3..6], [0.0, 1.0, 1.0]);
    let totals = picked.map(|d| f64::from(counts()[d * PIXELS..][..PIXELS].iter().sum::<i32>()));
    assert_eq!(folder.values("result.h5", "frames/photons"), totals.repeat(4));
}

#[test]
fn nan_and_negative_values_are_dark_and_counted() {
    let folder = Folder::with_sample();
    let (mut values, mut clean) = (as_type(|count| count as f32), counts());
    for frame in 0..FRAMES {
        (values[frame * PIXELS + 20], clean[frame * PIXELS + 20]) = (f32::NAN, 0);
        // A masked pixel may hold anything.
        values[frame * PIXELS + BAD_PIXELS[0]] = 0.37;
    }
    (values[31], clean[31]) = (-2.0, 0);
    folder.cxi("faulty.cxi", &values);
    let printed = folder.run("faulty.cxi", "found.h5");
    assert_has(
        &printed,
        &[
            "30 NaN or infinite and 1 negative",
            "1 pixels had such a value in every frame",
            "no per-frame masks",
        ],
    );

    folder.cxi("clean.cxi", &clean);
    folder.write("mask.byt", each_pixel(|i| if is_good(i) && i != 20 { 0u8 } else { 2 }));
    folder.run("clean.cxi --mask mask.byt", "expected.h5");
    folder.assert_same_result("found.h5", "expected.h5");
    for name in ["found", "expected"] {
        folder.ok(&format!("select {name}.h5 --classes 0,1 -o {name}.emc"));
    }
    assert!(folder.bytes("found.emc") == folder.bytes("expected.emc"));
}

#[test]
fn a_stack_without_a_frame_axis_is_one_frame() {
    let folder = Folder::with_sample();
    folder.h5("one.h5", |file| put(file, "image", &[SLOW, FAST], &counts()[..PIXELS]));
    let info = folder.ok("info one.h5 --dataset image --detector detector.h5");
    assert_has(&info, &["frames              1\n", "120 (10 x 12)"]);
}
