//! Dragonfly projects, and text files as people save them.

use crate::sample::*;
use crate::support::{Folder, assert_has, put};

const CONFIG: &str = "[make_detector]\nout_detector_file = detector.h5\n[emc]\nrecon_type = 2d\n\
                      in_photons_file = photons.emc\nin_detector_file = make_detector:::out_detector_file\n\
                      num_modes = 2\nnum_rot = 8\nneed_scaling = 1\n";
const PACE: &str = "--iterations 2 --threads 2 --overwrite";

fn blacklist() -> String {
    (0..FRAMES).map(|d| if d % 5 == 3 { "1\n" } else { "0\n" }).collect()
}

#[test]
fn a_config_runs_like_the_flags_that_it_stands_for() {
    let folder = Folder::with_sample();
    let keys = "num_nonrot_modes = 1\nfriedel_sym = 1\nalpha = 0.25\nbeta = 0.125\nbeta_factor = 2\n\
                beta_schedule = 2.0 1\noutput_folder = out/\nsym_icosahedral = 1\nlog_file = EMC.log\n";
    folder.write("config.ini", format!("{CONFIG}{keys}"));
    // From another folder, since paths are relative to the config.
    let printed =
        Folder::new().ok(&format!("run --config '{}' {PACE}", folder.path("config.ini").display()));
    assert_has(&printed, &["\"sym_icosahedral\" cannot be honoured", "log_file is not written"]);
    assert_eq!(folder.values("out/result.h5", "history/beta"), [0.25, 0.5]);
    folder.ok(&format!(
        "run photons.emc --detector detector.h5 --classes 3 --fixed-classes 1 --rotations 8 --symmetry 2 \
         --damping 0.25 --beta-start 0.25 --beta-growth 2 {PACE} -o flags.h5"
    ));
    folder.assert_same_result("out/result.h5", "flags.h5");

    folder.ok(&format!("run --config config.ini --classes 4 --symmetry 1 {PACE} -o overridden.h5"));
    assert_eq!(
        ["n_classes", "options/symmetry"].map(|name| folder.value("overridden.h5", name)),
        [4.0, 1.0]
    );
}

#[test]
fn lists_blacklist_selection_and_scale_are_honoured() {
    let folder = Folder::with_sample();
    folder.dragonfly_hdf5("more.h5");
    folder.write("detector.dat", detector_text());
    folder.write("photons.txt", "photons.emc\nmore.h5\n");
    folder.write("detectors.txt", "detector.h5\ndetector.dat\n");
    folder.write("blacklist.txt", blacklist().repeat(2));
    let scale: Vec<_> = (0..2 * FRAMES).map(|d| 0.5 + d as f64 / 64.0).collect();
    folder.h5("scale.h5", |file| put(file, "scale", &[scale.len()], &scale));
    folder.write(
        "config.ini",
        "[emc]\nrecon_type = 2d\nin_photons_list = photons.txt\nin_detector_list = detectors.txt\nnum_modes = 2\n\
         num_rot = 8\nblacklist_file = blacklist.txt\nselection = odd_only\nneed_scaling = 1\nupdate_scale = 0\n\
         scale_file = scale.h5\n",
    );
    assert_has(
        &folder.ok(&format!("run --config config.ini {PACE} -o result.h5")),
        &["keeps the first, third"],
    );
    let (classes, fluence) =
        (folder.values("result.h5", "frames/class"), folder.values("result.h5", "frames/fluence"));
    let kept = Vec::from_iter((0..2 * FRAMES).filter(|d| d % 5 != 3).step_by(2));
    for d in 0..2 * FRAMES {
        // Frame 7 of each file is blank.
        assert_eq!(classes[d] >= 0.0, kept.contains(&d) && d % FRAMES != 7, "frame {d}");
        assert!(classes[d] < 0.0 || fluence[d] == scale[d], "frame {d}");
    }

    folder.write("detector.dat", detector_text().replacen(" 40 ", " 41 ", 1));
    folder.fails(
        "run --config config.ini -o other.h5",
        &["in_detector_list", "detector.dat is another detector than detector.h5"],
    );
}

#[test]
fn a_config_that_cannot_run_names_the_key() {
    let folder = Folder::with_sample();
    for (from, to, cause) in [
        ("recon_type = 2d\n", "", "recon_type is 3d"),
        ("num_rot = 8", "num_rot = eight", "num_rot must be a whole number"),
        ("num_rot = 8", "", "num_rot is missing"),
        (
            "out_detector_file =",
            "other =",
            "in_detector_file refers to make_detector:::out_detector_file",
        ),
        ("= detector.h5", "= emc:::in_detector_file", "in a loop"),
        ("[emc]", "[other]", "no [emc] section"),
    ] {
        folder.write("config.ini", CONFIG.replace(from, to));
        folder.fails("run --config config.ini -o result.h5", &["config.ini", cause]);
    }
}

#[test]
fn text_as_people_save_it_gives_the_same_bits() {
    let folder = Folder::with_sample();
    let config = |detector| {
        let config = CONFIG
            .replace("detector.h5", detector)
            .replace("file = photons.emc", "list = photons.txt");
        config + "blacklist_file = blacklist.txt\nalpha = 1.0e-1\n"
    };
    let run = |detector, save: &dyn Fn(&str) -> Vec<u8>, name: &str| {
        let texts =
            [config(detector), detector_text(), geom_text(), blacklist(), "photons.emc\n".into()];
        let names = ["config.ini", "detector.dat", "panels.geom", "blacklist.txt", "photons.txt"];
        names.iter().zip(texts).for_each(|(name, text)| folder.write(name, save(&text)));
        folder.ok(&format!("run --config config.ini {PACE} -o {name}"));
    };
    fn upper_keys(line: &str) -> String {
        match line.split_once('=') {
            Some((key, value)) => format!("{}={}\n", key.to_uppercase(), value.replace("2d", "2D")),
            None => line.replace("[emc]", "[EMC]") + "\n",
        }
    }
    let habits: [fn(&str) -> Vec<u8>; 8] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace(' ', "\t").replace('\n', " \n\n  ").into(),
        |text| {
            format!(
                "; from the d\u{e9}tecteur\n# second = line\n{}",
                text.replace('\n', "  # note\n")
            )
            .into()
        },
        |text| text.lines().map(upper_keys).collect::<String>().into(),
        |text| text.replace("e-", "D-").replace("e0", "d0").into(),
    ];
    for detector in ["detector.dat", "panels.geom"] {
        run(detector, &|text| text.into(), "clean.h5");
        for habit in habits {
            run(detector, &habit, "saved.h5");
            folder.assert_same_result("saved.h5", "clean.h5");
        }
    }
}
