//! Blank and spoilt frames have a likeliest class, but the commands put them in none.

use crate::support::{Folder, assert_has};

/// A run on frames of one class, and which of them are blank and which spoilt.
fn labelled() -> (Folder, Vec<bool>, Vec<bool>) {
    let folder = Folder::new();
    folder.ok("simulate . --frames 300 --radius 12 --classes 1 --rotations 24 --photons 2000 --background-photons 50 --blanks 0.3 --floods 0.02");
    folder.ok("run --config config.ini --iterations 12 -o result.h5");
    let spoilt = Vec::from_iter(folder.values("truth.h5", "spoilt").iter().map(|&mark| mark > 0.0));
    let kinds = folder.values("truth.h5", "kind");
    let blank = kinds.iter().zip(&spoilt).map(|(&kind, spoilt)| kind == 0.0 && !spoilt).collect();
    (folder, blank, spoilt)
}

fn count(marks: &[bool]) -> usize {
    marks.iter().filter(|&&mark| mark).count()
}

#[test]
fn select_and_export_leave_them_out() {
    let (folder, blank, spoilt) = labelled();
    let (n_blank, n_spoilt) = (count(&blank), count(&spoilt));
    assert!(n_blank > 50 && n_spoilt > 1);
    let printed = folder.ok("select result.h5 --classes 0 -o blacklist.txt");
    assert_has(
        &printed,
        &[&format!("of 300 frames; {n_blank} blank and {n_spoilt} spoilt are in no class")],
    );
    folder.ok("export result.h5 -o out");
    let orientations = folder.values("out/output_012.h5", "orientations");
    let [outliers, errors] =
        ["frames/outlier", "frames/model_error"].map(|name| folder.values("result.h5", name));
    for (d, line) in folder.text("blacklist.txt").lines().enumerate() {
        let is_out = blank[d] || spoilt[d];
        assert_eq!((line == "1", orientations[d] < 0.0), (is_out, is_out), "frame {d}");
        assert!(!blank[d] || (outliers[d], errors[d]) == (0.0, 0.0), "frame {d}");
        assert!(!spoilt[d] || outliers[d] == 1.0 && errors[d] > 0.3, "frame {d}");
    }
}

#[test]
fn info_and_the_report_count_them_apart() {
    let (folder, blank, spoilt) = labelled();
    let apart = format!("{} blank and {} spoilt", count(&blank), count(&spoilt));
    let n_hits = 300 - count(&blank) - count(&spoilt);
    let resolved = format!("{n_hits} frames, resolved");
    assert_has(&folder.ok("info result.h5"), &["300, of which 300 take part", &apart, &resolved]);
    folder.ok("report result.h5");
    let (page, share) = (folder.text("result.html"), format!("{n_hits} frames, 100.0 %"));
    assert_has(&page, &[&format!("{n_hits} of 300 frames"), &apart, &share, "<th>Model error"]);
    assert_eq!(page.matches("<td>spoilt").count(), count(&spoilt));
}

#[test]
fn a_label_that_is_no_class_is_refused() {
    let (folder, ..) = labelled();
    folder.h5("result.h5", |file| {
        file.dataset("frames/label").unwrap().write_raw(&[1; 300]).unwrap()
    });
    for command in ["info", "report", "export -o out", "select --classes 0"] {
        folder.fails(
            &format!("{command} result.h5"),
            &["result.h5: ", "frames/label holds a number"],
        );
    }
}
