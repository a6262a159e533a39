//! Result files that 0.1.0 wrote open whole, and go on. tests/released/README.md describes them.

use emc2d::Plan;
use hdf5::types::VarLenUnicode;

use crate::support::{Folder, assert_has, assert_near, hdf5_turn};

const RESUME: &str = "run photons.emc --detector detector.h5 --background background.h5 --resume";
const CHECKPOINTS: [&str; 2] = ["annealing.h5", "moving.h5"];
/// A loaded plan leaves the choice of backend and threads to the machine that it is on.
const OF_THE_MACHINE: [&str; 4] =
    ["/version", "/options/backend", "/options/threads", "/search/options_given"];

fn released() -> Folder {
    let folder = Folder::new();
    folder.shell(concat!("cp '", env!("CARGO_MANIFEST_DIR"), "'/tests/released/results/* ."));
    folder
}

/// Each dataset's path and its shape and values as text.
fn contents(group: &hdf5::Group) -> Vec<(String, String)> {
    let values = |dataset: hdf5::Dataset| match dataset.read_dyn::<f64>() {
        Ok(numbers) => (dataset.name(), format!("{:?} {:?}", numbers.shape(), numbers.as_slice())),
        Err(_) => (dataset.name(), format!("{:?}", dataset.read_raw::<VarLenUnicode>().unwrap())),
    };
    let own = group.datasets().unwrap().into_iter().map(values);
    own.chain(group.groups().unwrap().iter().flat_map(contents)).collect()
}

#[test]
fn loading_and_saving_keeps_every_dataset() {
    let folder = released();
    let _turn = hdf5_turn();
    for name in CHECKPOINTS.into_iter().chain(["finished.h5"]) {
        Plan::load(folder.path(name)).unwrap().save(folder.path("again.h5")).unwrap();
        let [old, new] =
            [name, "again.h5"].map(|name| contents(&hdf5::File::open(folder.path(name)).unwrap()));
        assert!(old.len() > 70, "{}", old.len());
        for dataset in old.iter().filter(|(path, _)| !OF_THE_MACHINE.contains(&&path[..])) {
            assert!(new.contains(dataset), "{name}: {} is lost or has changed", dataset.0);
        }
    }
}

#[test]
fn what_the_release_did_not_store_comes_with_the_frames() {
    let folder = released();
    let _turn = hdf5_turn();
    let mut plan = Plan::load(folder.path("finished.h5")).unwrap();
    assert_has(&plan.array("model_error").unwrap_err().to_string(), &["give the plan its frames"]);
    plan.read_files(&[folder.path("photons.emc")], &[]).unwrap();
    let errors = plan.array("model_error").unwrap();
    assert!(errors.len() == 150 && errors.sum() > 0.0 && errors.mean() < Some(0.2), "{errors}");
}

#[test]
fn a_checkpoint_goes_on_as_it_did_in_the_release() {
    let folder = released();
    for name in CHECKPOINTS {
        let done = folder.value(name, "iteration") as usize;
        assert_has(&folder.ok(&format!("{RESUME} -o {name}")), &["converged after"]);
        // The past is as it was, and the next step is the release's to rounding.
        for (history, tolerance) in [("history/log_likelihood", 3.0), ("history/beta", 1e-3)] {
            let [found, expected] = [name, "finished.h5"].map(|name| folder.values(name, history));
            assert_eq!(found[..done], expected[..done]);
            assert_near(&found[done..=done], &expected[done..=done], tolerance);
        }
        let [found, expected] =
            [name, "finished.h5"].map(|name| folder.values(name, "frames/class"));
        let mut pairs =
            Vec::from_iter(found.iter().zip(&expected).map(|(&a, &b)| (a as i8, b as i8)));
        pairs.sort_unstable();
        pairs.dedup();
        assert!(pairs.len() == 3 && pairs.is_sorted_by(|a, b| a.0 < b.0), "{name}: {pairs:?}");
    }
}

#[test]
fn a_finished_run_serves_every_command() {
    let folder = released();
    let labels = folder.values("finished.h5", "frames/class");
    assert_has(&folder.ok("info finished.h5"), &["format version 1", "25, converged"]);
    folder.ok("report finished.h5");
    folder.ok("export finished.h5 -o dragonfly");
    let select = "select finished.h5 --classes 0 -o first.emc --photons photons.emc";
    assert_has(&folder.ok(select), &["selected 46 of 150 frames"]);
    folder.ok("classify photons.emc --model finished.h5 -o labels.h5");
    assert_eq!(folder.values("labels.h5", "frames/class"), labels);

    assert_has(&folder.ok(&format!("{RESUME} -o finished.h5")), &["finished already"]);
    folder.ok(&format!("{RESUME} -o finished.h5 --iterations 27"));
    assert_eq!(folder.value("finished.h5", "iteration"), 27.0);
    assert_eq!(folder.values("finished.h5", "frames/class"), labels);
}
