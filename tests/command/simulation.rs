//! Simulated frames hold the mishaps that their truth says they hold.

use ndarray::{Array1, Array2, Axis};

use crate::support::{Folder, assert_has};

/// A simulation's dense frames and its truth, by the pixels of its detector file.
struct Simulated {
    folder: Folder,
    counts: Array2<f64>,
    places: Vec<[f64; 2]>,
    usable: Array1<f64>,
}

impl Simulated {
    fn new(flags: &str) -> Self {
        const RADIUS: f64 = 16.0;
        let folder = Folder::new();
        folder.ok(&format!("simulate . --cxi --radius {RADIUS} {flags}"));
        let side = 2 * RADIUS as usize + 1;
        let map = folder.values("frames.cxi", "entry_1/instrument_1/detector_1/xyz_map");
        let place = |cell: usize| [map[cell] / 200e-6, map[side * side + cell] / 200e-6];
        let cells = Vec::from_iter((0..side * side).filter(|&cell| length(place(cell)) <= RADIUS));
        let dense = folder.values("frames.cxi", "entry_1/data_1/data");
        let dense =
            Array2::from_shape_vec((dense.len() / (side * side), side * side), dense).unwrap();
        let usable = folder
            .values("detector.h5", "mask")
            .iter()
            .map(|&mask| f64::from(mask == 0.0))
            .collect();
        let places = cells.iter().map(|&cell| place(cell)).collect();
        Self { folder, counts: dense.select(Axis(1), &cells), places, usable }
    }

    fn truth(&self, name: &str) -> Vec<f64> {
        self.folder.values("truth.h5", name)
    }

    fn marked(&self, name: &str, value: u8) -> Vec<usize> {
        let marks = self.truth(name);
        (0..marks.len()).filter(|&index| marks[index] == f64::from(value)).collect()
    }

    fn photons(&self, frames: &[usize]) -> f64 {
        self.counts.select(Axis(0), frames).sum() / frames.len() as f64
    }

    /// Of a round pattern, the centre about which pixels at one radius differ least.
    fn centre(&self, frame: usize) -> [f64; 2] {
        let roughness = |[x, y]: [f64; 2]| {
            let pixels = self.places.iter().zip(self.counts.row(frame)).zip(&self.usable);
            let mut profile =
                Vec::from_iter(pixels.filter(|pixel| *pixel.1 > 0.0).map(|((place, count), _)| {
                    (length([place[0] - x, place[1] - y]), count.sqrt())
                }));
            profile.sort_by(|a, b| a.0.total_cmp(&b.0));
            profile.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()).sum::<f64>()
        };
        let steps = || (-40..=40).map(|step| 0.1 * f64::from(step));
        let trials = steps().flat_map(|x| steps().map(move |y| [x, y]));
        trials
            .map(|centre| (roughness(centre), centre))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap()
            .1
    }
}

fn length([x, y]: [f64; 2]) -> f64 {
    x.hypot(y)
}

#[track_caller]
fn assert_about(found: f64, expected: f64, share: f64) {
    assert!((found / expected - 1.0).abs() < share, "{found} is not about {expected}");
}

#[test]
fn the_flags_of_the_release_give_its_photons() {
    let folder = Folder::new();
    folder.ok("simulate . --frames 150 --radius 8 --classes 3 --rotations 24 --photons 250 --background-photons 60 --seed 2");
    assert!(folder.bytes("photons.emc") == include_bytes!("../released/results/photons.emc"));
}

#[test]
fn each_kind_of_shot_has_its_share_and_its_photons() {
    for source in [
        "--beamtime --hot-pixels 0 --flickering-pixels 0 --saturated-pixels 0 --flashes 0 --floods 0 --centre-error 0",
        "",
    ] {
        let made = Simulated::new(&format!(
            "{source} --frames 6000 --photons 400 --background-photons 50 --blanks 0.4 --doubles 0.25 --droplets 0.25 --fluence-decades 2"
        ));
        let kinds = [0, 1, 2, 3].map(|kind| made.marked("kind", kind));
        for (frames, share) in kinds.iter().zip([0.4, 0.3, 0.15, 0.15]) {
            assert_about(frames.len() as f64 / 6000.0, share, 0.1);
        }
        assert_about(made.photons(&kinds[0]), 50.0, 0.03);
        assert_about(made.photons(&kinds[1]), 450.0, 0.1);
        assert_about(made.photons(&kinds[2]), 850.0, 0.2);
        let fluence = made.truth("fluence");
        let of_hits = || kinds[1].iter().map(|&frame| fluence[frame]);
        assert_about(
            of_hits().fold(0.0, f64::max) / of_hits().fold(f64::MAX, f64::min),
            100.0,
            0.05,
        );
        assert!(kinds[0].iter().all(|&frame| fluence[frame] == 0.0));
    }
}

#[test]
fn a_droplet_goes_dark_where_its_size_says() {
    let made = Simulated::new("--frames 10 --droplets 1 --size 2 --photons 1e7");
    for (counts, size) in made.counts.rows().into_iter().zip(made.truth("size")) {
        // A ball's first minimum is at 1.43 fringes, and its second at 2.46.
        let fringes = |pixel: usize| length(made.places[pixel]) / 16.0 * size;
        let near =
            (0..counts.len()).filter(|&pixel| made.usable[pixel] > 0.0 && fringes(pixel) < 2.0);
        let darkest = near.min_by(|&a, &b| counts[a].total_cmp(&counts[b])).unwrap();
        assert_about(fringes(darkest), size.min(1.43), 0.02);
    }
}

#[test]
fn only_the_pixels_and_frames_that_are_marked_hold_more_light() {
    let flags = "--frames 3000 --photons 100";
    let (clean, made) = (
        Simulated::new(flags),
        Simulated::new(&format!(
            "{flags} --hot-pixels 5 --flickering-pixels 4 --saturated-pixels 3"
        )),
    );
    let [before, after] = [&clean, &made].map(|one| one.counts.sum_axis(Axis(0)));
    for (pixel, fault) in made.truth("faulty").into_iter().enumerate() {
        let is_brighter =
            after[pixel] - before[pixel] > 5.0 * (after[pixel] + before[pixel]).sqrt();
        assert_eq!(is_brighter, fault > 0.0, "pixel {pixel}");
    }
    assert_eq!([1, 2, 3].map(|fault| made.marked("faulty", fault).len()), [5, 4, 3]);
    for pixel in made.marked("faulty", 3) {
        let n_full = made.counts.column(pixel).iter().filter(|&&count| count == 4095.0).count();
        assert!((12..55).contains(&n_full), "{n_full}");
    }

    let made = Simulated::new(&format!("{flags} --flashes 0.05 --floods 0.02"));
    let [sound, flashed, flooded] = [0, 1, 2].map(|spoilt| made.marked("spoilt", spoilt));
    assert!(made.counts.select(Axis(0), &sound) == clean.counts.select(Axis(0), &sound));
    assert_eq!(
        made.marked("spoilt", 0).len(),
        made.truth("class").iter().filter(|&&class| class >= 0.0).count()
    );
    assert_about(flashed.len() as f64, 150.0, 0.3);
    // The means of factors spread from 10 to 100 on a thirteenth of the disc, and from 5 to 50.
    assert_about(made.photons(&flashed) - 100.0, 3900.0 / 13.0, 0.3);
    assert_about(made.photons(&flooded) - 100.0, 1950.0, 0.3);
}

#[test]
fn the_beam_is_where_the_truth_puts_it() {
    let made = Simulated::new(
        "--frames 4 --droplets 1 --size 1.5 --photons 1e7 --centre-error 1.5 --jitter 0.7",
    );
    let (centre, shifts) = (made.truth("beam_centre"), made.truth("shift"));
    assert_about(length([centre[0], centre[1]]), 1.5, 1e-9);
    assert!(shifts.iter().any(|shift| shift.abs() > 0.5));
    for (frame, shift) in shifts.chunks(2).enumerate() {
        let found = made.centre(frame);
        assert!(
            length([0, 1].map(|axis| found[axis] - centre[axis] - shift[axis])) < 0.15,
            "{found:?}"
        );
    }

    // Whatever its angle, a discrete class is as bright on one side of the beam as on the other.
    let made = Simulated::new("--frames 3000 --photons 3000 --centre-error 1.5");
    let sum = made.counts.sum_axis(Axis(0)).insert_axis(Axis(0));
    let (centre, found) = (made.truth("beam_centre"), Simulated { counts: sum, ..made }.centre(0));
    assert!(length([found[0] - centre[0], found[1] - centre[1]]) < 0.15, "{found:?}");
}

#[test]
fn a_beamtime_is_the_same_on_any_threads_and_leaves_no_stale_classes() {
    let folder = Folder::new();
    folder.ok("simulate . --frames 20 --radius 10");
    let [one, three] = [1, 3].map(|threads| {
        folder.shell(&format!("RAYON_NUM_THREADS={threads} emc2d simulate . --beamtime --frames 600 --radius 10 --overwrite"));
        folder.bytes("photons.emc")
    });
    assert!(one == three && !folder.path("true_classes.h5").exists());
    assert_eq!(folder.values("truth.h5", "quaternion").len(), 4 * 600);
}

#[test]
fn runs_share_out_the_frames_in_order() {
    let folder = Folder::new();
    folder.ok("simulate . --cxi --runs 10 --frames 25 --radius 8");
    let counts = |name: &str| folder.values(name, "entry_1/data_1/data");
    let runs = (1..=10).flat_map(|run| counts(&format!("run{run:02}.cxi")));
    assert!(Vec::from_iter(runs) == counts("frames.cxi"));
    folder.exits(2, "simulate other --runs 3 --frames 2");
}

#[test]
fn mishaps_that_cannot_be_are_refused() {
    let folder = Folder::new();
    folder.fails("simulate . --doubles 0.6 --droplets 0.6", &["--doubles and --droplets"]);
    folder.fails("simulate . --flashes 0.6 --floods 0.6", &["--flashes and --floods"]);
    folder.fails("simulate . --radius 8 --hot-pixels 500", &["500 pixels are to lie"]);
    assert_has(&folder.exits(2, "simulate . --beamtime --rarest 0.1"), &["--rarest"]);
    assert_has(&folder.exits(2, "simulate . --size-spread 0.1"), &["--beamtime"]);
}

#[test]
fn runs_that_an_earlier_simulation_left_are_refused_and_kept() {
    let folder = Folder::new();
    let simulate = |runs| format!("simulate . --frames 20 --radius 8 --overwrite --runs {runs}");
    folder.ok(&simulate(3));
    let before = folder.bytes("run1.cxi");
    folder.fails(&simulate(2), &["run3.cxi would pass for one of the new runs"]);
    assert!(folder.path("run3.cxi").exists() && folder.bytes("run1.cxi") == before);
    folder.ok(&simulate(4));
}
