//! The commands of docs/tutorial.md, as they are written there.

use crate::support::{Folder, assert_has, assert_near};

const SINGLE: f64 = 1.0;

fn blocks() -> Vec<&'static str> {
    let starts = include_str!("../../docs/tutorial.md").split("```sh\n").skip(1);
    starts.map(|block| block.split("```").next().unwrap()).collect()
}

/// The F1 of a user who keeps each class that is mostly single hits.
fn best_choice(labels: &[f64], kinds: &[f64]) -> f64 {
    let count = |is: &dyn Fn(f64, bool) -> bool| {
        labels.iter().zip(kinds).filter(|&(&label, &kind)| is(label, kind == SINGLE)).count()
    };
    let (mut kept, mut right) = (0, 0);
    for class in (0..64).map(f64::from) {
        let all = count(&|label, _| label == class);
        let singles = count(&|label, is_single| label == class && is_single);
        if 2 * singles > all {
            (kept, right) = (kept + all, right + singles);
        }
    }
    2.0 * right as f64 / (kept + count(&|_, is_single| is_single)) as f64
}

#[test]
fn four_commands_lead_from_faulty_runs_to_a_project() {
    let (folder, blocks) = (Folder::new(), blocks());
    let (steps, more) = blocks.split_at(4);
    assert!(steps.iter().all(|step| step.lines().count() == 1), "{steps:?}");
    let printed: String = steps.iter().map(|step| folder.shell(step)).collect();
    assert_has(&printed, &["chose background", "converged after", "dragonfly.emc"]);

    let found = |name| folder.values("result.h5", name);
    let truth = |name| folder.values("example/truth.h5", name);
    assert_eq!(found("input/file_frames"), [1000.0; 3]);
    assert!(found("detector/faulty").iter().sum::<f64>() >= 6.0);
    assert_near(&found("detector/beam_centre"), &truth("beam_centre"), 0.2);
    let f1 = best_choice(&found("frames/label"), &truth("kind"));
    assert!(f1 > 0.9, "{f1}");

    assert_has(&folder.text("project/config.ini"), &["recon_type = 3d", "background_file"]);
    let n_selected = folder.text("project/frames.csv").lines().count() - 1;
    assert!(n_selected > 50 && folder.values("project/scales.h5", "scale").len() == n_selected);
    assert_has(&folder.ok("info project/photons.emc"), &[&format!(" {n_selected}\n")]);

    more.iter().for_each(|block| drop(folder.shell(block)));
    assert_eq!(folder.value("second.h5", "n_frames"), n_selected as f64);
}
