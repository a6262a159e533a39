//! Blank and spoilt frames have a likeliest class, but the commands put them in none.

use crate::support::{Folder, assert_has, put};

const BLANK: [usize; 3] = [2, 3, 40];
const SPOILT: [usize; 2] = [7, 41];

/// A result of 60 frames in one class, five of which have no label.
fn labelled() -> Folder {
    let folder = Folder::new();
    folder.ok("simulate . --frames 60 --radius 10 --classes 1 --rotations 12");
    folder.ok("run --config config.ini --iterations 2 -o result.h5");
    let labels = (0..60).map(|d| -i32::from(BLANK.contains(&d) || SPOILT.contains(&d)));
    let hits = (0..60).map(|d| if BLANK.contains(&d) { 0.1 } else { 1.0 });
    let outliers = (0..60).map(|d| i32::from(SPOILT.contains(&d)));
    folder.h5("result.h5", |file| {
        for name in ["label", "hit_probability", "outlier"] {
            let _ = file.unlink(&format!("frames/{name}"));
        }
        put(file, "frames/label", &[60], &Vec::from_iter(labels));
        put(file, "frames/hit_probability", &[60], &Vec::from_iter(hits));
        put(file, "frames/outlier", &[60], &Vec::from_iter(outliers));
    });
    folder
}

#[test]
fn select_and_export_leave_them_out() {
    let folder = labelled();
    let printed = folder.ok("select result.h5 --classes 0 -o blacklist.txt");
    assert_has(&printed, &["selected 55 of 60 frames; 3 blank and 2 spoilt are in no class"]);
    folder.ok("export result.h5 -o out");
    let orientations = folder.values("out/output_002.h5", "orientations");
    for (d, line) in folder.text("blacklist.txt").lines().enumerate() {
        let is_out = BLANK.contains(&d) || SPOILT.contains(&d);
        assert_eq!((line == "1", orientations[d] < 0.0), (is_out, is_out), "frame {d}");
    }
}

#[test]
fn info_and_the_report_count_them_apart() {
    let folder = labelled();
    let counts = ["60, of which 60 take part", "3 blank and 2 spoilt", "55 frames, resolved"];
    assert_has(&folder.ok("info result.h5"), &counts);
    folder.ok("report result.h5");
    let parts = [
        "55 of 60 frames",
        "3 blank and 2 spoilt",
        "55 frames, 100.0 %",
        "<td>41<td>41<td>spoilt",
        "<th>Model error",
    ];
    assert_has(&folder.text("result.html"), &parts);
}

#[test]
fn a_label_that_is_no_class_is_refused() {
    let folder = labelled();
    folder
        .h5("result.h5", |file| file.dataset("frames/label").unwrap().write_raw(&[1; 60]).unwrap());
    for command in ["info", "report", "export -o out", "select --classes 0"] {
        folder.fails(
            &format!("{command} result.h5"),
            &["result.h5: ", "frames/label holds a number"],
        );
    }
}
