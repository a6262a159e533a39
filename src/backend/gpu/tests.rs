//! The tests that need a driver or a compiler are ignored unless asked for, as scripts/test-gpu does.

use std::collections::HashSet;

use rayon::prelude::*;

use super::check;
use super::choice::{Api, Request, pick};
use super::cuda::Cuda;
use super::cuda::nvrtc::{Compiler, Release};
use super::device::{Description, Device};
use super::kernels::{File, MANY_BACKGROUNDS, Tiling, Variant};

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
    for file in File::ALL {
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
