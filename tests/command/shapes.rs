//! Axes, units and detector groups of CXI files, and geometry that cannot be.

use crate::beamline::*;
use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

const CORNER: [f64; 3] = [-6.25, -4.75, DISTANCE];
const BASIS: [f64; 6] = [0.0, 1.0, 0.0, 1.0, 0.0, 0.0];

/// A file whose `corner_position` and `basis_vectors` have these shapes and values, in pixels.
fn with_corners(corner: (&[usize], &[f64]), basis: (&[usize], &[f64])) -> Folder {
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        put(file, CXI_FRAMES, &STACK, &counts());
        put(file, &item("corner_position"), corner.0, &metres(corner.1));
        put(file, &item("basis_vectors"), basis.0, &metres(basis.1));
        put(file, &item("x_pixel_size"), &[], &[PIXEL_SIZE]);
    });
    folder
}

#[test]
fn per_pixel_arrays_with_swapped_axes_are_refused_unless_they_say_so() {
    let folder = Folder::with_sample();
    folder.bare_cxi("run.cxi", |_| ());
    folder.h5("turned.h5", |file| {
        put(file, "good_pixels", &[FAST, SLOW], &transposed(&each_pixel(is_good)));
        put(file, "background", &[FAST, SLOW], &transposed(&each_pixel(|i| i as f64 / 1e3)));
    });
    for input in [
        "run.cxi --mask turned.h5",
        "run.cxi --background turned.h5",
        "run.cxi --detector detector.h5 --mask turned.h5",
    ] {
        folder.refuses(input, &["turned.h5: ", "is 12 x 10, but a frame is 10 x 12"]);
    }
    folder.h5("turned.h5", |file| {
        ["good_pixels", "background"].iter().for_each(|name| label(file, name, "axes", "x:y"))
    });
    folder.reads("run.cxi --mask turned.h5 --background turned.h5");
    assert_eq!(masked(&folder), BAD_PIXELS);
    assert_eq!(
        good(folder.values("result.h5", "backgrounds")),
        good(each_pixel(|i| i as f64 / 1e3))
    );

    folder.h5("map.cxi", |file| {
        put(file, CXI_FRAMES, &STACK, &counts());
        put_positions(file, &[FAST, SLOW], &each_pixel(|i| i));
    });
    folder.refuses("map.cxi", &["xyz_map is 3 x 12 x 10, but a frame is 10 x 12"]);
}

#[test]
fn frames_may_be_counted_on_any_axes() {
    let counts = counts();
    let at = |index: &dyn Fn(usize) -> usize| {
        Vec::from_iter((0..counts.len()).map(|i| counts[index(i)]))
    };
    let half = PIXELS / 2;
    let modules_first = at(&|i| i / half % FRAMES * PIXELS + i / half / FRAMES * half + i % half);
    for (shape, axes, flag, values) in [
        (
            &[2, FRAMES, SLOW / 2, FAST][..],
            "module_identifier:experiment_identifier:y:x",
            "1",
            modules_first,
        ),
        (&[SLOW, FAST, FRAMES], "y:x:shot", "2", at(&|i| i % FRAMES * PIXELS + i / FRAMES)),
        (&[5, 6, SLOW, FAST], "train:pulse:y:x", "0,1", counts.clone()),
    ] {
        let folder = Folder::new();
        folder.h5("run.cxi", |file| {
            put(file, CXI_FRAMES, shape, &values);
            put_positions(file, &IMAGE, &each_pixel(|i| i));
        });
        folder.reads(&format!("run.cxi --frame-axes {flag}"));
        folder.assert_sample_frames();
        folder.h5("run.cxi", |file| fixed_label(file, CXI_FRAMES, "axes", axes));
        folder.reads("run.cxi");
        folder.assert_sample_frames();
    }
}

#[test]
fn single_images_and_an_entry_for_each() {
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        for (d, frame) in counts().chunks(PIXELS).enumerate() {
            put(file, &format!("entry_{}/data_1/data", d + 1), &IMAGE, frame);
        }
    });
    assert_has(&folder.ok("info run.cxi"), &["frames              1\n", "120 (10 x 12)"]);
    folder.warns(&format!("run.cxi {GRID}"), &["not /entry_2/data_1/data", "--dataset"]);
    assert_eq!(folder.value("result.h5", "n_frames"), 1.0);
    folder.reads(&format!("run.cxi {GRID} --dataset /entry_%/data_1/data"));
    folder.assert_sample_frames();
}

#[test]
fn corners_and_basis_vectors_in_every_shape() {
    let columns = [0.0, 1.0, 1.0, 0.0, 0.0, 0.0];
    for folder in [
        with_corners((&[3], &CORNER), (&[3, 2], &columns)),
        with_corners((&[FRAMES, 3], &CORNER.repeat(FRAMES)), (&[2, 3], &BASIS)),
        with_corners((&[1, 3], &CORNER), (&[FRAMES, 2, 3], &BASIS.repeat(FRAMES))),
    ] {
        folder.reads("run.cxi");
        assert_detector(&folder, x, y, correction);
        folder.assert_sample_frames();
    }
}

#[test]
fn a_detector_that_moves_within_a_file_is_named() {
    let mut corners = CORNER.repeat(FRAMES);
    corners[2] = 60.0;
    let folder = with_corners((&[FRAMES, 3], &corners), (&[2, 3], &BASIS));
    folder.h5("run.cxi", |file| {
        label(file, CXI_FRAMES, "axes", "experiment_identifier:y:x");
        put(file, "keep", &[FRAMES], &Vec::from_iter((0..FRAMES).map(|d| d > 0)));
    });
    folder.warns("run.cxi", &["corner_position departs from its median", "--filter"]);
    assert_detector(&folder, x, y, correction);
    folder.reads("run.cxi --filter keep");
}

#[test]
fn units_are_honoured() {
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        put(file, CXI_FRAMES, &STACK, &counts());
        for (name, unit, values) in [
            ("x_pixel_size", "\u{b5}m", &[200.0][..]),
            ("y_pixel_size", "microns", &[200.0]),
            ("corner_position", "pixels", &[6.25, 4.75, 0.0]),
            ("distance", "mm", &[8.0]),
        ] {
            put(file, &item(name), &[values.len()], values);
            label(file, &item(name), "units", unit);
        }
    });
    folder.reads("run.cxi");
    assert_detector(&folder, |i| -x(i), |i| -y(i), correction);

    folder.bare_cxi("odd.cxi", |file| label(file, &item("xyz_map"), "units", "SI"));
    folder.warns("odd.cxi", &["xyz_map has the unit \"SI\"", "taken as 1 m"]);
    assert_detector(&folder, x, y, correction);
    folder.bare_cxi("adu.cxi", |file| label(file, CXI_FRAMES, "units", "ADU"));
    folder.warns("adu.cxi", &["its frames are in ADU", "--photon-value"]);
    folder.reads("adu.cxi --photon-value 1");
}

#[test]
fn frames_take_the_detector_that_they_belong_to() {
    let second = |name: &str| item(name).replace("detector_1", "detector_2");
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        put_positions(file, &IMAGE, &each_pixel(|i| i));
        put(file, &item("data"), &STACK, &counts());
        put(file, &item("mask"), &IMAGE, &each_pixel(is_good));
        file.relink(DETECTOR, second("").trim_end_matches('/')).unwrap();
        put_positions(file, &IMAGE, &each_pixel(|i| PIXELS - 1 - i));
        put(file, &item("mask"), &IMAGE, &each_pixel(|i| i > 20));
        file.link_soft(&second("data"), CXI_FRAMES).unwrap();
        file.link_hard(&second("data"), "/entry_1/hard").unwrap();
    });
    for flags in
        [String::new(), "--dataset entry_1/hard".into(), format!("--dataset {}", second("data"))]
    {
        folder.reads(&format!("run.cxi {flags}"));
        assert_detector(&folder, x, y, correction);
        assert_eq!(masked(&folder), BAD_PIXELS);
    }
    folder.h5("run.cxi", |file| put(file, "/entry_1/copy", &STACK, &counts()));
    folder.warns("run.cxi --dataset entry_1/copy", &["2 detectors", "detector_1 serves"]);
}

#[test]
fn files_at_another_distance_or_energy() {
    let folder = with_corners((&[3], &[-6.25, -4.75, 56.0]), (&[2, 3], &BASIS));
    for (name, energy) in [("near.cxi", 1e-15), ("harder.cxi", 1.2e-15)] {
        folder.bare_cxi(name, |file| {
            put(file, "entry_1/instrument_1/source_1/energy", &[], &[energy])
        });
    }
    folder.refuses(
        "near.cxi run.cxi",
        &["run.cxi: its detector is at another distance", "--distance"],
    );
    folder.reads("near.cxi run.cxi --distance 40px");
    folder.warns("near.cxi harder.cxi", &["harder.cxi: ", "energy differs"]);
}

#[test]
fn geometry_that_cannot_be_is_questioned() {
    let basis = (&[2, 3][..], &BASIS[..]);
    with_corners((&[3], &CORNER), (&[2, 3], &BASIS.map(|step| step / PIXEL_SIZE)))
        .refuses("run.cxi", &["pixel sizes apart", "units"]);
    with_corners((&[3], &CORNER), (&[2, 3], &[1.0, 0.0, 0.0].repeat(2)))
        .refuses("run.cxi", &["120 pixels lie in only 21 places"]);
    with_corners((&[3], &[f64::NAN; 3]), basis).refuses("run.cxi", &["finite position"]);
    with_corners((&[3], &CORNER), (&[2, 1, 3], &BASIS)).refuses("run.cxi", &["must end in 2 x 3"]);
    with_corners((&[3], &[0.0, 0.0, DISTANCE]), basis)
        .warns("run.cxi", &["corner of the detector", "--beam-centre"]);
    with_corners((&[3], &[-6.25, -4.75, 1e6]), basis)
        .warns("run.cxi", &["cannot be right", "--distance"]);
    let folder = with_corners((&[3], &CORNER), basis);
    folder.h5("run.cxi", |file| put(file, &item("distance"), &[], &[0.7]));
    folder.warns("run.cxi", &["its distance is 2867.2 pixels, but its pixels lie at 40.0"]);
}

#[test]
fn pixel_maps_and_flat_dragonfly_detectors() {
    let folder = Folder::with_sample();
    for (name, unit) in [("metres.h5", PIXEL_SIZE), ("pixels.h5", 1.0)] {
        folder.h5(name, |file| {
            for (axis, place) in ["x", "y", "z"].into_iter().zip([x, y, |_| 0.0]) {
                put(file, axis, &IMAGE, &each_pixel(|i| place(i) * unit));
            }
        });
    }
    let rows = each_pixel(|i| format!("{} {} 0 {} 0\n", x(i), y(i), correction(i)));
    folder.write("flat.dat", format!("{PIXELS} 40 inf\n{}", rows.concat()));
    for detector in ["metres.h5 --distance 9.765625mm", "pixels.h5 --distance 40px", "flat.dat"] {
        folder.reads(&format!("photons.emc --detector {detector}"));
        assert_detector(&folder, x, y, correction);
    }
}

#[test]
fn a_plain_grid_takes_the_pixel_sizes_of_its_file() {
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        put(file, CXI_FRAMES, &STACK, &counts());
        put(file, &item("x_pixel_size"), &[], &[1e-4]);
        put(file, &item("y_pixel_size"), &[], &[2e-4]);
    });
    folder.reads("run.cxi --beam-centre 5.75,4.25 --distance 4mm");
    assert_near(&folder.values("result.h5", "detector/y"), &each_pixel(|i| 2.0 * y(i)), 1e-9);
}

#[test]
fn info_adds_up_several_files() {
    let folder = Folder::with_sample();
    folder.cxi("run.cxi", &counts());
    let n_lit = counts().iter().filter(|&&count| count > 0).count();
    let printed = folder.ok("info run.cxi photons.emc detector.h5");
    let total = printed.split_once("total of 2 photon files\n").unwrap().1.replace(',', "");
    assert_has(
        &total,
        &["frames              60\n", &format!("lit pixels          {}\n", 2 * n_lit), "about "],
    );
}

#[test]
fn a_square_map_whose_axes_are_swapped_is_refused() {
    let folder = Folder::new();
    folder.h5("run.cxi", |file| {
        put(file, CXI_FRAMES, &[FRAMES, SLOW, SLOW], &counts()[..FRAMES * SLOW * SLOW]);
        put_positions(
            file,
            &[SLOW, SLOW],
            &Vec::from_iter((0..PIXELS).filter(|i| i % FAST < SLOW)),
        );
        label(file, CXI_FRAMES, "axes", "experiment_identifier:y:x");
        label(file, &item("xyz_map"), "axes", "coordinate:x:y");
    });
    folder.refuses("run.cxi", &["xyz_map have x and y in the other order"]);
}

#[test]
fn what_would_move_the_pixels_is_named() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| {
        put(file, &item("geometry_1/translation"), &[3], &[1e-3, 0.0, 0.0]);
        put(file, "entry_1/data_1/is_fft_shifted", &[], &[1]);
    });
    folder.warns("run.cxi", &["geometry_1 is not applied", "is_fft_shifted is not applied"]);
}
