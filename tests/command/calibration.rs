//! Faults, the beam centre and shifts, through files.

use crate::support::{Folder, assert_has, assert_near};

const FITTED: [&str; 4] =
    ["detector/faulty", "detector/beam_centre", "frames/shift", "frames/label"];
const RUN: &str = "run --config config.ini --threads 2";

fn simulated(mishaps: &str) -> Folder {
    let folder = Folder::new();
    folder.ok(&format!(
        "simulate . --frames 400 --radius 20 --classes 2 --rotations 36 --photons 1500 {mishaps}"
    ));
    folder
}

#[test]
fn a_resumed_run_keeps_its_bits_and_a_model_passes_its_findings_on() {
    let folder = simulated("--hot-pixels 3 --floods 0.01 --centre-error 1 --jitter 0.5");
    let run = format!("{RUN} --fit-beam-centre 1 --fit-shifts 1");
    let said = folder.ok(&format!("{run} --iterations 4 -o whole.h5"));
    assert_has(&said, &["than their neighbours", "flooded"]);
    for total in [1, 3, 4] {
        let said = folder.ok(&format!("{run} --iterations {total} -o parts.h5 --resume"));
        assert_eq!(said.contains("flooded"), total == 1, "{said}");
    }
    folder.assert_same_result("parts.h5", "whole.h5");
    for name in FITTED {
        let values = folder.values("whole.h5", name);
        assert!(
            values == folder.values("parts.h5", name) && values.iter().any(|&value| value != 0.0),
            "{name}"
        );
    }
    assert_eq!(folder.values("whole.h5", "detector/mask"), folder.values("detector.h5", "mask"));
    let spoilt = folder.values("truth.h5", "spoilt");
    for (name, mark) in [("frames/label", -1.0), ("frames/outlier", 1.0)] {
        let values = folder.values("whole.h5", name);
        assert!(spoilt.iter().zip(values).all(|(&spoilt, value)| spoilt == 0.0 || value == mark));
    }

    folder.ok("classify photons.emc --model whole.h5 -o labels.h5");
    for name in &FITTED[..2] {
        assert_eq!(folder.values("labels.h5", name), folder.values("whole.h5", name));
    }
}

#[test]
fn the_warning_of_a_wrong_centre_has_the_flag_that_ends_it() {
    let folder = simulated("--centre-error 2");
    let run =
        |flag: &str| folder.ok(&format!("{RUN} {flag} --iterations 1 -o result.h5 --overwrite"));
    for given in ["", "--beam-centre -1,0.5"] {
        let said = run(given);
        let advice = said.split("--beam-centre ").nth(1).expect(&said).split(' ').next().unwrap();
        let place = Vec::from_iter(advice.split(',').map(|text| text.parse::<f64>().unwrap()));
        assert_near(&place, &folder.values("truth.h5", "beam_centre"), 0.3);
        assert!(!run(&format!("--beam-centre {advice}")).contains("warning"));
    }
}
