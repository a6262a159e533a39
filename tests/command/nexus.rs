//! NeXus files after NXmx, and the values that counting detectors write for no count.

use crate::beamline::*;
use crate::sample::*;
use crate::support::{Folder, put};

const EIGER: &str = "/entry/instrument/eiger";

fn part(name: &str) -> String {
    format!("{EIGER}/{name}")
}

/// The sample with `gap` on its bad pixels.
fn with_gaps(gap: u16) -> Vec<u16> {
    let value = |(i, count): (usize, i32)| if is_good(i % PIXELS) { count as u16 } else { gap };
    counts().into_iter().enumerate().map(value).collect()
}

/// A master file whose frames are in two others.
fn master(more: impl FnOnce(&hdf5::File)) -> Folder {
    let folder = Folder::new();
    for (block, values) in with_gaps(u16::MAX).chunks(20 * PIXELS).enumerate() {
        folder.h5(&format!("{block}.h5"), |file| {
            put(file, "data", &[values.len() / PIXELS, SLOW, FAST], values)
        });
    }
    folder.h5("run.nxs", |file| {
        put(file, &part("x_pixel_size"), &[], &[0.25]);
        fixed_label(file, &part("x_pixel_size"), "units", "mm");
        fixed_label(file, EIGER, "NX_class", "NXdetector");
        file.create_group("/entry/data").unwrap();
        for block in 0..2 {
            file.link_external(
                &format!("{block}.h5"),
                "data",
                &format!("/entry/data/data_00000{}", block + 1),
            )
            .unwrap();
        }
        // The highest bit marks a pixel as interpolated, which is no fault.
        put(file, &part("pixel_mask"), &IMAGE, &each_pixel(|i| 1 << 31 | u32::from(i == 0)));
        put(file, &part("pixel_mask_2"), &IMAGE, &each_pixel(|i| u32::from(i > 0 && !is_good(i))));
        more(file);
    });
    folder
}

fn transformation(
    file: &hdf5::File,
    name: &str,
    (amount, unit): (f64, &str),
    vector: [f64; 3],
    next: &str,
) {
    let name = part(name);
    put(file, &name, &[], &[amount]);
    let kind = if name.ends_with("turn") { "rotation" } else { "translation" };
    for (attribute, text) in [("units", unit), ("transformation_type", kind), ("depends_on", next)]
    {
        fixed_label(file, &name, attribute, text);
    }
    number_label(file, &name, "vector", &vector);
}

/// The modules are described in a frame that a quarter turn about the beam takes to the sample's.
fn with_modules(turn: (f64, &str)) -> Folder {
    master(|file| {
        transformation(file, "axes/z", (0.01, "m"), [0.0, 0.0, 1.0], ".");
        transformation(file, "axes/turn", turn, [0.0, 0.0, 1.0], "z");
        for (module, first_row) in [("low", 0), ("high", 5)] {
            let name = |name| format!("{module}/{name}");
            put(file, &part(&name("data_origin")), &[2], &[first_row, 0]);
            put(file, &part(&name("data_size")), &[2], &[5, FAST as i32]);
            transformation(
                file,
                &name("module_offset"),
                (0.0, "mm"),
                [1.0, 0.0, 0.0],
                &part("axes/turn"),
            );
            let corner = [f64::from(first_row) - 4.75, 6.25, 0.0].map(|pixels| 0.25 * pixels);
            number_label(file, &part(&name("module_offset")), "offset", &corner);
            transformation(
                file,
                &name("fast_pixel_direction"),
                (0.25, "mm"),
                [0.0, -1.0, 0.0],
                "module_offset",
            );
            transformation(
                file,
                &name("slow_pixel_direction"),
                (250.0, "um"),
                [1.0, 0.0, 0.0],
                "module_offset",
            );
        }
    })
}

#[test]
fn angles_are_in_their_units() {
    use std::f64::consts::FRAC_PI_2;
    for turn in [(FRAC_PI_2, "Radians"), (1e3 * FRAC_PI_2, "mrad")] {
        let folder = with_modules(turn);
        folder.reads("run.nxs");
        assert_detector(&folder, x, y, correction);
    }
    with_modules((100.0, "gon")).refuses("run.nxs", &["no known angle"]);
    let folder = with_modules((90.0, "deg"));
    folder.h5("run.nxs", |file| label(file, &part("low/module_offset"), "offset_units", "pixels"));
    folder.refuses("run.nxs", &["offset_units \"pixels\""]);
}

#[test]
fn what_is_not_applied_is_named() {
    let folder = master(|file| {
        for (name, value) in [("beam_center_x", 6.25), ("beam_center_y", 4.75), ("distance", 0.01)]
        {
            put(file, &part(name), &[], &[value]);
        }
        put(file, "/entry/data/data_scale_factor", &[], &[1.0]);
    });
    folder.reads("run.nxs");
    folder.h5("run.nxs", |file| {
        put(file, "/entry/data/data_offset", &[], &[-10.0]);
        put(file, &part("countrate_correction_lookup_table"), &[3], &[0, 1, 3]);
        put(file, &part("x_pixel_offset"), &[FAST], &[0.0; FAST]);
        put(
            file,
            &part("saturation_value"),
            &[],
            &[hdf5::types::FixedAscii::<3>::from_ascii("n/a").unwrap()],
        );
    });
    for name in ["data_offset", "lookup_table", "x_pixel_offset", "saturation_value"] {
        folder.warns("run.nxs", &[&format!("{name} is not applied")]);
    }
}

#[test]
fn modules_are_placed_by_their_chains() {
    let folder = with_modules((90.0, "deg"));
    folder.write("photons.emc", sparse_binary(&counts()));
    for input in ["run.nxs", "photons.emc --detector run.nxs"] {
        folder.reads(input);
        assert_detector(&folder, x, y, correction);
        assert_eq!(masked(&folder), BAD_PIXELS);
        folder.assert_sample_frames();
    }
}

#[test]
fn a_beam_centre_places_a_flat_detector() {
    let folder = master(|file| {
        for (name, value, unit) in [
            ("beam_center_x", 6.25, "pixel"),
            ("beam_center_y", 1.1875, "mm"),
            ("detector_distance", 0.01, "m"),
        ] {
            put(file, &part(name), &[], &[value]);
            label(file, &part(name), "units", unit);
        }
    });
    folder.reads("run.nxs");
    assert_detector(&folder, |i| -x(i), |i| -y(i), correction);
    folder.reads("run.nxs --beam-centre 5.75,4.25");
    assert_detector(&folder, x, y, correction);
    std::fs::remove_file(folder.path("1.h5")).unwrap();
    folder.refuses("run.nxs", &["data_000002"]);
}

#[test]
fn values_that_mark_gaps_are_no_photons() {
    let folder = Folder::new();
    folder.h5("plain.h5", |file| {
        put(file, "greatest", &STACK, &with_gaps(u16::MAX));
        put(file, "other", &STACK, &with_gaps(5000));
    });
    folder.h5("saturated.nxs", |file| {
        put(file, "entry/data/data", &STACK, &with_gaps(5000));
        put(file, "entry/instrument/detector/saturation_value", &[], &[4999]);
    });
    for input in [
        "plain.h5 --dataset greatest",
        "plain.h5 --dataset other --bad-values 4000:",
        "saturated.nxs",
    ] {
        folder.warns(&format!("{input} {GRID}"), &["90 values that mark gaps", "3 pixels"]);
        assert_eq!(masked(&folder), BAD_PIXELS);
        folder.assert_sample_frames();
    }
    folder.h5("plain.h5", |file| {
        put(
            file,
            "bytes",
            &STACK,
            &Vec::from_iter(with_gaps(255).into_iter().map(|value| value as u8)),
        )
    });
    folder.warns(
        &format!("plain.h5 --dataset bytes {GRID}"),
        &["90 values are the greatest", "--bad-values"],
    );
    folder.reads(&format!("plain.h5 --dataset greatest --bad-values none --find-faults 0 {GRID}"));
    assert_eq!(folder.values("result.h5", "frames/photons")[7], 3.0 * 65535.0);
}
