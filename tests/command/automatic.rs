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

#[test]
fn inspect_shows_what_a_run_would_choose_and_writes_its_inputs() {
    let folder = Folder::new();
    let recipe =
        "--frames 600 --radius 20 --classes 2 --photons 800 --hot-pixels 4 --centre-error 1.5";
    folder.ok(&format!("simulate a {recipe} --background-photons 80 --blanks 0.5"));
    let input = "a/photons.emc --detector a/detector.h5";
    let said = folder.ok(&format!(
        "inspect {input} -o page.html --write-mask mask.h5 --write-background blank.h5"
    ));
    let run = folder.ok(&format!("run {input} -o result.h5"));
    let choices =
        Vec::from_iter(said.lines().filter_map(|line| line.strip_prefix("would choose ")));
    assert!(choices.len() >= 5, "{said}");
    assert_has(&run, &choices);
    let n_faulty: f64 = folder.values("result.h5", "detector/faulty").iter().sum();
    assert!(n_faulty > 0.0);
    assert_has(&said, &[&format!("faulty pixels: {n_faulty}"), "the frames put the beam at"]);
    assert_has(
        &folder.text("page.html"),
        &["The mean of all frames", &format!("<p>{n_faulty} of "), "blank shots, which"],
    );
    let n_hits =
        folder.values("result.h5", "frames/label").iter().filter(|&&label| label >= 0.0).count();
    let rate: f64 = said.split_once(" %").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((rate - n_hits as f64 / 6.0).abs() < 2.0, "{rate} % for {n_hits} hits");

    folder.ok(&format!(
        "run {input} --mask mask.h5 --background blank.h5 --iterations 1 -o again.h5"
    ));
    let [mask, faulty] =
        ["detector/mask", "detector/faulty"].map(|name| folder.values("result.h5", name));
    let both = Vec::from_iter(mask.iter().zip(faulty).map(|(mask, lies)| mask.max(2.0 * lies)));
    assert!(folder.values("again.h5", "detector/mask") == both);
    assert!(folder.values("again.h5", "backgrounds") == folder.values("result.h5", "backgrounds"));

    folder.fails(&format!("inspect {input} --write-mask mask.h5"), &["exists"]);
    folder.fails(
        &format!("inspect {input} --background none --write-background none.h5"),
        &["no background"],
    );
}
