//! The tests that need a driver or a compiler are ignored unless asked for, as scripts/test-gpu does.

use std::collections::HashSet;
use std::io::Write;
use std::process::Command;

use rayon::prelude::*;

use super::auto::Workload;
use super::check;
use super::choice::{Api, Request, pick};
use super::cuda::Cuda;
use super::cuda::nvrtc::{Compiler, Release};
use super::device::{Description, Device};
use super::kernels::{File, MANY_BACKGROUNDS, Tiling, Variant};
use super::speed::Speed;
use crate::backend::cpu::SimdLevel;
use crate::backend::cpu::cost::Shape;
use crate::data::geometry::Grid;
use crate::data::{Detector, Geometry};

fn device(is_gpu: bool, flaw: Option<&str>) -> Description {
    Description {
        name: String::new(),
        software: String::new(),
        is_gpu,
        memory: 0,
        largest_buffer: 0,
        largest_group: 1024,
        shared_memory: 48 << 10,
        compute_units: 1,
        clock_hz: 1e9,
        lanes_per_unit: None,
        bytes_per_second: None,
        is_integrated: false,
        has_watchdog: false,
        flaw: flaw.map(String::from),
    }
}

#[test]
fn processes_take_the_sound_gpus_in_turn() {
    let devices =
        [device(true, None), device(true, Some("old")), device(true, None), device(false, None)];
    assert_eq!([0, 1, 2].map(|turn| pick(&devices, turn)), [0, 2, 0]);
    assert_eq!(pick(&[device(true, Some("old")), device(false, None)], 0), 1);
    assert_eq!(pick(&[iris_xe(), t4()], 0), 1);
}

/// A GPU by its maker's figures.
fn gpu(
    name: &str,
    [units, lanes, megahertz, gigabytes]: [usize; 4],
    bytes: Option<f64>,
) -> Description {
    Description {
        name: name.into(),
        compute_units: units,
        lanes_per_unit: Some(lanes),
        clock_hz: 1e6 * megahertz as f64,
        memory: gigabytes << 30,
        largest_buffer: gigabytes << 28,
        bytes_per_second: bytes,
        ..device(true, None)
    }
}

fn h100() -> Description {
    gpu("H100", [132, 128, 1980, 80], Some(3.35e12))
}

fn t4() -> Description {
    gpu("T4", [40, 64, 1590, 15], Some(3.2e11))
}

fn iris_xe() -> Description {
    Description {
        is_integrated: true,
        has_watchdog: true,
        ..gpu("Iris Xe", [96, 8, 1300, 12], None)
    }
}

/// What `auto` makes of a device that some processes share, each with so many frames of 2,000 lit
/// pixels at 128 classes x 180 rotations, and so many threads.
fn weigh(device: &Description, sharers: usize, n_frames: usize, threads: usize) -> (bool, String) {
    let (x, y): (Vec<f64>, Vec<f64>) = (0..128 * 128)
        .map(|i| (f64::from(i / 128) - 63.5, f64::from(i % 128) - 63.5))
        .filter(|(x, y)| x.hypot(*y) < 64.0)
        .unzip();
    let detector = Detector::new(&x, &y, None, None).unwrap();
    let grid = Grid::new(&detector, 1.0, 0).unwrap();
    let geometry = &Geometry::new(&detector, grid, 180, 1, (0.0, f64::INFINITY)).unwrap();
    let shape = Shape {
        n_frames,
        n_entries: 2000 * n_frames,
        n_classes: 128,
        n_backgrounds: 0,
        has_moves: true,
    };
    // The verdicts must hold on whatever CPU runs the test.
    let verdicts = SimdLevel::available()
        .map(|level| Workload { geometry, shape, is_harmonic: true, cpu: (level, threads) })
        .map(|workload| workload.weigh(device, sharers));
    let verdicts: Vec<_> = verdicts.collect();
    assert!(verdicts.iter().all(|verdict| verdict.0 == verdicts[0].0), "{verdicts:?}");
    println!("{verdicts:?}");
    verdicts[0].clone()
}

#[test]
fn auto_takes_an_h100_for_a_million_frames_but_not_for_a_thousand() {
    let (pays, why) = weigh(&h100(), 1, 1_000_000, 16);
    assert!(pays && why.contains(" s on H100 and ") && why.ends_with(" s on the CPU"), "{why}");
    let (pays, why) = weigh(&h100(), 1, 1000, 16);
    assert!(!pays && why.ends_with("too little gain to count on"), "{why}");
}

#[test]
fn auto_takes_the_cpu_over_an_integrated_gpu() {
    let uhd_630 = Description { compute_units: 24, ..iris_xe() };
    for (device, threads) in [(uhd_630, 4), (iris_xe(), 12)] {
        assert!(!weigh(&device, 1, 1_000_000, threads).0);
    }
}

#[test]
fn auto_weighs_a_small_gpu_against_the_threads_and_among_its_sharers() {
    assert!(weigh(&t4(), 1, 1_000_000, 2).0);
    assert!(!weigh(&t4(), 1, 1_000_000, 64).0);
    assert!(!weigh(&t4(), 32, 100_000, 2).0);
}

#[test]
fn auto_passes_over_a_gpu_that_cannot_hold_the_model() {
    for small in [
        Description { memory: 1 << 28, ..h100() },
        Description { largest_buffer: 1 << 24, ..h100() },
    ] {
        let (pays, why) = weigh(&small, 1, 1_000_000, 16);
        assert!(!pays && why.starts_with("H100 has no room"), "{why}");
    }
}

#[test]
fn launches_are_shorter_on_a_slower_or_a_watched_device() {
    let groups = |device: Description| Speed::of(&device).groups_in_a_launch(1000, 1e13);
    assert_eq!(groups(h100()), 1000);
    assert_eq!(groups(t4()), 200);
    assert_eq!(groups(Description { has_watchdog: true, ..t4() }), 20);
    assert_eq!(groups(iris_xe()), 5);
}

#[test]
fn tiles_follow_the_limits() {
    let tiling = |largest_group, kib: usize| {
        let tiling = Tiling::of(&Description {
            largest_group,
            shared_memory: kib << 10,
            ..device(true, None)
        });
        tiling.map(|tiling| (tiling.group, tiling.block))
    };
    assert_eq!(tiling(1024, 48), Some((256, 128)));
    assert_eq!(tiling(256, 32), Some((256, 64)));
    assert_eq!(tiling(100, 64), Some((64, 32)));
    assert_eq!(tiling(32, 64), None);
}

#[test]
#[ignore = "needs a device"]
fn the_device_passes_the_check_of_auto() {
    let name = std::env::var("EMC2D_TEST_BACKEND").unwrap();
    let api = Api::ALL.into_iter().find(|api| api.name() == name).unwrap();
    // In one batch, in several whose frames travel, and a frame at a time.
    for memory_limit in [0, 165_000, 1] {
        let request = Request { device: None, turn: 0, peers: 1, memory_limit };
        check::against_cpu(&mut *api.open(request).unwrap().backend).unwrap();
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_variant_without_spills() {
    let compiler = Compiler::find(Release { major: 13, minor: 0 }, 90).unwrap();
    let mut programs = HashSet::new();
    for &file in File::ALL {
        for backgrounds in 0..=MANY_BACKGROUNDS {
            for [floored, staged] in [[false, false], [false, true], [true, false], [true, true]] {
                programs.insert((
                    file,
                    file.narrow(Variant { mixed: floored || backgrounds > 0, backgrounds, staged }),
                ));
            }
        }
    }
    // Every CUDA device has these limits.
    let tiling = Tiling::of(&device(true, None)).unwrap();
    let builds: Vec<_> =
        programs.iter().flat_map(|&program| [75, 80, 90].map(|sm| (program, sm))).collect();
    builds.into_par_iter().for_each(|((file, variant), sm)| {
        let source = file.source(Cuda::PRELUDE, tiling, variant);
        // NVRTC's own cache would hide the log.
        let (binary, log) =
            compiler.compile(&source, sm, &["--ptxas-options=-v", "--no-cache"]).unwrap();
        let what = format!("{file:?} {variant:?} sm_{sm}:\n{log}");
        assert!(binary.starts_with(b"\x7fELF") && !log.contains("warning"), "{what}");
        let n_kernels = log.matches("Compiling entry function").count();
        let n_clean =
            log.matches(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads").count();
        assert!(n_kernels > 0 && n_clean == n_kernels, "{what}");
        println!("{what}");
    });
}

/// Each release has defaults of its own, such as the C++ standard.
#[test]
#[ignore = "needs NVRTC 11"]
fn the_oldest_compiler_takes_every_file() {
    let compiler = Compiler::find(Release { major: 11, minor: 8 }, 80).unwrap();
    let tiling = Tiling::of(&h100()).unwrap();
    assert_eq!(compiler.release.major, 11);
    File::ALL.par_iter().for_each(|&file| {
        let source = file.source(Cuda::PRELUDE, tiling, Variant::default());
        assert!(compiler.compile(&source, 80, &[]).unwrap().0.starts_with(b"\x7fELF"), "{file:?}");
    });
}

/// The instructions of each loop in a listing: from a label to a later branch back to it.
fn loops(listing: &str) -> Vec<Vec<&str>> {
    let lines: Vec<&str> = listing.lines().collect();
    let body = |(end, line): (usize, &&str)| {
        let label = line.split_once("BRA `(")?.1.split_once(')')?.0;
        let start = lines[..end].iter().rposition(|line| line.strip_suffix(':') == Some(label))?;
        Some(lines[start..=end].iter().copied().filter(|line| line.ends_with(';')).collect())
    };
    lines.iter().enumerate().filter_map(body).collect()
}

#[test]
#[ignore = "needs NVRTC, and nvdisasm on the path"]
fn nvrtc_fills_the_products_loops_with_multiply_adds() {
    let tiling = Tiling::of(&h100()).unwrap();
    let source = File::Product.source(Cuda::PRELUDE, tiling, Variant::default());
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let compiler = Compiler::find(Release { major: 13, minor: 0 }, 90).unwrap();
    file.write_all(&compiler.compile(&source, 90, &[]).unwrap().0).unwrap();
    let listing = Command::new("nvdisasm").arg("--print-code").arg(file.path()).output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    // Each kernel has its inner loop, the loop over slices, and then an endless one of a branch.
    let loops: Vec<_> = loops(&listing).into_iter().filter(|body| body.len() > 1).collect();
    assert_eq!(loops.len(), 2 * source.matches("\nKERNEL ").count());
    for [inner, outer] in loops.as_chunks().0 {
        let n_fused = inner.iter().filter(|line| line.contains(" FFMA")).count();
        // A slice has 16 values of k for an item's 8 x 8 sums.
        let n_turns = 16 * 64 / n_fused;
        let whole = outer.len() + (n_turns - 1) * inner.len();
        let shares = [100 * n_fused / inner.len(), 100 * n_turns * n_fused / whole];
        println!("{} % of the inner loop, and {} % with loads and barriers", shares[0], shares[1]);
        assert!(shares.iter().all(|&percent| percent >= 75));
    }
}
