//! The command without `--classes` and `--rotations`.

use crate::support::{Folder, assert_has};

const RUN: &str = "run a/photons.emc --detector a/detector.h5 --threads 2";

fn simulated() -> Folder {
    let folder = Folder::new();
    folder.ok("simulate a --frames 900 --radius 30 --classes 3 --photons 800 --background-photons 80 --blanks 0.4");
    folder
}

#[test]
fn it_says_what_it_chose_and_resumes_with_the_same_bits() {
    let folder = simulated();
    let said = folder.ok(&format!("{RUN} -o whole.h5"));
    let choices = folder.string("whole.h5", "choices");
    for line in choices.lines() {
        assert_has(&said, &[&format!("chose {line}")]);
        assert_has(&folder.ok("info whole.h5"), &[line]);
    }
    let value = |name| folder.value("whole.h5", name);
    let voxel = format!("voxel_size {}:", value("voxel_size"));
    let rotations = format!("rotations {}:", value("n_rotations"));
    assert_has(&choices, &["background of", &voxel, &rotations, "classes 3:"]);
    assert_eq!([value("n_classes"), value("options/fit_beam_centre")], [3.0, 1.0]);

    for stop in 1..value("iteration") as usize {
        folder.ok(&format!("{RUN} -o broken.h5 --resume --iterations {stop}"));
    }
    folder.ok("run --resume -o broken.h5 --threads 2");
    folder.assert_same_result("whole.h5", "broken.h5");
    assert_eq!(folder.string("broken.h5", "choices"), choices);
}

#[test]
fn later_runs_take_over_its_choices() {
    let folder = simulated();
    folder.ok(&format!("{RUN} -o first.h5"));
    folder.ok("classify --model first.h5 -o labels.h5");
    folder.ok("run --from first.h5 --keep 0,2 -o second.h5");
    folder.ok(&format!("{RUN} --start first.h5 --iterations 1 -o started.h5"));
    for (name, n_classes) in [("labels.h5", 3.0), ("second.h5", 2.0), ("started.h5", 3.0)] {
        assert_eq!(folder.value(name, "n_classes"), n_classes, "{name}");
        for dataset in ["voxel_size", "backgrounds"] {
            assert!(folder.values(name, dataset) == folder.values("first.h5", dataset), "{name}");
        }
    }
    let [first, again] = ["first.h5", "labels.h5"].map(|name| folder.values(name, "frames/label"));
    assert!(first.iter().zip(&again).filter(|(a, b)| a != b).count() <= 5);
}

#[test]
fn a_flag_overrides_its_part() {
    let folder = simulated();
    let flags = "--rotations 20 --voxel-size 3 --background none --max-classes 2 --iterations 1";
    let said = folder.ok(&format!("{RUN} {flags} -o result.h5"));
    let values =
        ["n_rotations", "voxel_size", "n_classes"].map(|name| folder.value("result.h5", name));
    assert_eq!(values, [20.0, 3.0, 2.0]);
    assert!(folder.values("result.h5", "backgrounds").is_empty());
    assert!(!said.contains("chose rotations") && !said.contains("chose voxel_size"), "{said}");
    folder.fails(
        &format!("{RUN} --method classic -o classic.h5"),
        &["number of classes", "must be given"],
    );
}
