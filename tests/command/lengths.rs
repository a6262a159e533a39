//! The wavelength, and the classes' size and resolution in nm.

use hdf5::types::VarLenUnicode;

use crate::sample::*;
use crate::support::{Folder, assert_has, assert_near, put};

const OPTICS: [&str; 3] = ["options/wavelength", "options/distance", "options/pixel_size"];

#[test]
fn the_optics_come_from_files_or_flags_and_stay_in_the_result() {
    let folder = Folder::with_sample();
    // 6.199 keV is 0.2 nm.
    for (name, dataset, value, unit) in [
        ("joules.cxi", "energy", 9.932e-16, ""),
        ("volts.cxi", "energy", 6199.0, ""),
        ("named.cxi", "energy", 6.199, "keV"),
        ("length.cxi", "wavelength", 2.0, "Angstrom"),
        ("bare.cxi", "energy", 6.199, ""),
    ] {
        folder.cxi(name, &counts());
        folder.h5(name, |file| {
            let path = format!("entry_1/instrument_1/source_1/{dataset}");
            put(file, &path, &[], &[value]);
            let attribute =
                file.dataset(&path).unwrap().new_attr::<VarLenUnicode>().create("units");
            attribute.unwrap().write_scalar(&unit.parse::<VarLenUnicode>().unwrap()).unwrap();
        });
    }
    folder.write("beam.geom", format!("photon_energy = 6199\n{}", geom_text()));
    let in_file = "photon_energy = /entry_1/instrument_1/source_1/energy";
    folder.write("in_file.geom", format!("{in_file}\n{}", geom_text()));
    let optics = || OPTICS.map(|name| folder.value("result.h5", name));
    for input in [
        "joules.cxi",
        "volts.cxi",
        "named.cxi --bin 2",
        "length.cxi",
        "bare.cxi --wavelength 6.199keV",
        "photons.emc --detector joules.cxi",
        "photons.emc --detector beam.geom",
        "volts.cxi --detector in_file.geom",
        "photons.emc --detector detector.h5 --wavelength '2 A' --pixel-size 244.14um",
    ] {
        assert!(!folder.run(input, "result.h5").contains("wavelength"), "{input}");
        let [wavelength, distance, size] = optics();
        assert_near(&[wavelength / 2e-10, distance / DISTANCE, size / PIXEL_SIZE], &[1.0; 3], 1e-4);
    }

    assert_has(&folder.run("bare.cxi", "result.h5"), &["energy is 6.199e0", "give --wavelength"]);
    assert_eq!((optics()[0], folder.values("result.h5", "class/size_nm")), (0.0, vec![0.0; 2]));
    let classes = folder.values("result.h5", "classes");
    folder.ok("run --resume -o result.h5 --iterations 2 --wavelength 0.2nm");
    assert_eq!(folder.values("result.h5", "classes"), classes);
    assert_has(&folder.ok("info result.h5"), &["0.2000 nm", "244.1 um"]);
    assert_has(&folder.exits(2, "info bare.cxi --wavelength 0.2"), &["like 0.2nm"]);
}

/// For each class, its frames' kinds and their mean size in nm, weighted by fluence.
fn truth(folder: &Folder, class: usize) -> ([usize; 4], f64) {
    let [kinds, sizes, fluences] =
        ["kind", "size", "fluence"].map(|name| folder.values("truth.h5", name));
    let (mut counts, mut sums) = ([0; 4], [0.0; 2]);
    for (d, label) in folder.values("result.h5", "frames/label").into_iter().enumerate() {
        if label == class as f64 {
            counts[kinds[d] as usize] += 1;
            sums = [sums[0] + 10.0 * sizes[d] * fluences[d], sums[1] + fluences[d]];
        }
    }
    (counts, sums[0] / sums[1])
}

#[test]
fn spheres_and_cubes_have_their_sizes_and_only_particles_a_resolution() {
    let folder = Folder::new();
    folder.ok("simulate . --beamtime --cubes --frames 1200 --radius 18 --size 3.5 --droplets 0.4 --doubles 0");
    let run = "run --config config.ini --classes 8 --rotations 36 --fit-beam-centre 1 --iterations 16 -o result.h5";
    folder.ok(run);
    let of_classes = |name| folder.values("result.h5", &format!("class/{name}"));
    let (sizes, radii, periods) =
        (of_classes("size_nm"), of_classes("resolution"), of_classes("resolution_nm"));
    let (mut n_round, mut n_cubic) = (0, 0);
    for class in (0..8).filter(|&class| of_classes("count")[class] >= 10.0) {
        let ([_, cubes, _, spheres], size) = truth(&folder, class);
        assert!((sizes[class] / size - 1.0).abs() < 0.1, "{class}: {sizes:?}, not {size}");
        if cubes == 0 {
            n_round += 1;
            assert_eq!((radii[class], periods[class]), (0.0, 0.0), "class {class}");
        } else if cubes > 5 * spheres && radii[class] > 0.0 {
            n_cubic += 1;
            // The detector's edge is at 10 nm.
            assert_near(&[periods[class] * radii[class] / 18.0], &[10.0], 0.1);
        }
    }
    assert!(n_round >= 2 && n_cubic >= 2, "{radii:?}");

    // Without their background, the blanks make a class whose streak reaches the edge.
    folder.ok(&format!("{run} --background none --overwrite"));
    let (blank, radii) =
        ((0..8).max_by_key(|&class| truth(&folder, class).0[0]).unwrap(), of_classes("resolution"));
    assert!(
        radii[blank] == 0.0 && radii.iter().any(|&radius| radius > 10.0),
        "{blank} of {radii:?}"
    );
    assert_eq!(of_classes("size_nm")[blank], 0.0);
}

#[test]
fn a_few_frames_have_no_resolution_and_many_faint_ones_do() {
    let resolution = |flags: &str| {
        let folder = Folder::new();
        folder.ok(&format!("simulate . --radius 16 --classes 1 {flags}"));
        folder.ok("run --config config.ini --start true_classes.h5 --iterations 4 -o result.h5");
        folder.value("result.h5", "class/resolution")
    };
    assert_eq!(resolution("--frames 6 --photons 1e5"), 0.0);
    assert!(resolution("--frames 2000 --photons 20 --seed 3") > 10.0);
}
