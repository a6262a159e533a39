//! Choosing a backend, and the CUDA calls against the stand-in driver of tests/stand_in.
//! Those need NVRTC, so they are ignored unless asked for, as scripts/test-gpu does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::{Folder, assert_has, finish, printed};

pub const RUN: &str = "run --config config.ini -o result.h5 --overwrite --threads 2";

/// Enough work for `auto` to want a GPU, which the CPU still does in a second or so.
pub const HEAVY: &str =
    "--iterations 1 --classes 40 --rotations 1000 --engine direct --simd portable --split-merge 0";

pub fn project(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.ok(&format!("simulate . --frames 150 --radius 10 --classes 3 --rotations 50 {flags}"));
    folder
}

/// A machine with no GPU, whatever this one has.
fn without_devices(folder: &Folder, status: i32, arguments: &str) -> String {
    let mut command = folder.command(arguments);
    command.env("OCL_ICD_VENDORS", folder.path("data")).env_remove("OCL_ICD_FILENAMES");
    let output = finish(command.env("CUDA_VISIBLE_DEVICES", "-1"));
    assert_eq!(output.status.code(), Some(status), "{}", printed(&output));
    printed(&output)
}

#[test]
fn a_missing_backend_says_why_and_auto_takes_the_cpu_quietly() {
    let folder = project("");
    let listed = without_devices(&folder, 0, "devices");
    assert_has(
        &listed,
        &["cuda   -  cannot be used: no ", "opencl -  cannot be used: no ", "cpu    0  "],
    );
    for backend in ["cuda", "opencl"] {
        let said = without_devices(&folder, 1, &format!("{RUN} --backend {backend}"));
        assert_has(&said, &[&format!("backend {backend}: no ")]);
        assert!(!folder.path("result.h5").exists());
    }
    let said = without_devices(&folder, 0, &format!("{RUN} --iterations 1"));
    assert!(said.contains("on cpu") && !said.contains("warning"), "{said}");
}

#[test]
fn bench_times_every_stage() {
    let said = Folder::new()
        .ok("bench --backend cpu --frames 100 --radius 10 --classes 2 --rotations 9 --repeats 1");
    assert_has(&said, &["G multiply-adds/s", "harmonic engine, sharp"]);
    for stage in ["expand", "score", "normalise", "accumulate", "compress", "iteration"] {
        assert_eq!(said.lines().filter(|line| line.starts_with(&format!("  {stage} "))).count(), 4);
    }
}

pub fn stand_in_driver() -> PathBuf {
    let built = Path::new(env!("CARGO_BIN_EXE_emc2d")).with_file_name("examples/libstand_in.so");
    assert!(built.exists(), "first run: cargo build --release --example stand_in");
    built
}

struct StandIn(Folder);

impl StandIn {
    fn new(flags: &str) -> Self {
        let folder = project(flags);
        std::os::unix::fs::symlink(stand_in_driver(), folder.path("libcuda.so.1")).unwrap();
        Self(folder)
    }

    /// What the command printed, and the driver's log, which must show no fault. It runs no kernel
    /// unless the settings say so.
    #[track_caller]
    fn call(&self, status: i32, arguments: &str, settings: &[(&str, &str)]) -> (String, String) {
        self.0.write("log", "");
        let mut command = self.0.command(arguments);
        command
            .env("LD_LIBRARY_PATH", self.0.path(""))
            .env("STAND_IN_LOG", "log")
            .env("STAND_IN_IDLE", "1")
            .env("OCL_ICD_VENDORS", self.0.path("data"));
        let output =
            finish(command.env("EMC2D_KERNEL_CACHE", "cache").envs(settings.iter().copied()));
        let (said, log) = (printed(&output), self.0.text("log"));
        assert_eq!(
            log.lines().find(|line| line.starts_with("FAULT")),
            None,
            "{arguments} {settings:?}"
        );
        // Such a copy would hold up the host.
        assert_eq!(count(&log, "pageable copy beside kernels"), 0, "{arguments} {settings:?}");
        assert_eq!(output.status.code(), Some(status), "{arguments} {settings:?}\n{said}");
        (said, log)
    }

    #[track_caller]
    fn run(&self, status: i32, flags: &str, settings: &[(&str, &str)]) -> (String, String) {
        self.call(status, &format!("{RUN} --backend cuda --split-merge 0 {flags}"), settings)
    }
}

fn count(log: &str, line: &str) -> usize {
    log.lines().filter(|found| *found == line).count()
}

fn bytes(log: &str, copy: &str) -> usize {
    log.lines().filter_map(|line| line.strip_prefix(copy)?.trim().parse::<usize>().ok()).sum()
}

pub fn peak(log: &str) -> usize {
    log.lines().find_map(|line| line.strip_prefix("peak ")).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_sees_every_kernel_launched_as_its_ptx_declares() {
    let (plain, mixed) = (StandIn::new("--photons 50000"), StandIn::new("--background-photons 50"));
    let mut logs = plain.call(0, "bench --backend cuda --frames 9 --radius 8 --repeats 1", &[]).1;
    // Downloads give no state any members, so only the check of `auto` has some to search over. It
    // also has all of the harmonic engine.
    logs += &plain.call(0, &format!("{RUN} {HEAVY}"), &[]).1;
    for limit in [0, 100_000] {
        let flags = format!("--iterations 1 --engine direct --memory-limit {limit}");
        logs += &plain.run(0, &flags, &[]).1;
        logs += &mixed.run(0, &format!("{flags} --fit-backgrounds 1"), &[]).1;
        logs += &mixed.run(0, &format!("{flags} --method classic"), &[]).1;
    }
    let launched: BTreeSet<_> =
        logs.lines().filter_map(|line| line.strip_prefix("launch ")).collect();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap();
    let source: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let declared =
        source.lines().filter_map(|line| Some(line.strip_prefix("KERNEL ")?.split_once('(')?.0));
    assert_eq!(launched, declared.collect());
    assert_eq!(count(&logs, "loaded CUBIN"), 0);
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_sees_buffers_made_once_and_copies_beside_kernels() {
    let stand_in = StandIn::new("");
    let run =
        |flags: &str, settings| stand_in.run(0, &format!("--engine direct {flags}"), settings).1;
    let [short, long] = [2, 5].map(|n| run(&format!("--iterations {n}"), &[]));
    assert_eq!(count(&short, "cuMemAlloc_v2"), count(&long, "cuMemAlloc_v2"));
    assert!(count(&short, "launch score") < count(&long, "launch score"));
    // Frames alone go through pinned memory, and these go once.
    assert!(bytes(&short, "pinned upload") > 0);
    assert_eq!(bytes(&short, "pinned upload"), bytes(&long, "pinned upload"));

    let free = peak(&short) * 4 / 5;
    let tight = stand_in
        .run(0, "--iterations 2 --engine direct", &[("STAND_IN_FREE", &free.to_string())])
        .1;
    assert!(peak(&tight) <= free * 3 / 5 + 1000, "{} of {free}", peak(&tight));

    // Frames stay only if they take at most half the limit.
    let limit = bytes(&short, "pinned upload") * 2 - 2;
    let [few, more] = [2, 5].map(|n| run(&format!("--iterations {n} --memory-limit {limit}"), &[]));
    assert_eq!(count(&few, "cuMemAlloc_v2"), count(&more, "cuMemAlloc_v2"));
    // Only the first batch of a run of shots has no kernels to travel beside.
    let sent = few.lines().filter(|line| line.starts_with("pinned upload")).count();
    assert!(count(&few, "pinned copy beside kernels") > sent / 2, "of {sent}");
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_sees_harmonic_buffers_made_once_and_launches_cut_for_a_watchdog() {
    let stand_in = StandIn::new("");
    let run = |n: usize, settings: &[(&str, &str)]| {
        stand_in.run(0, &format!("--engine harmonic --iterations {n}"), settings).1
    };
    let [short, long] = [2, 5].map(|n| run(n, &[]));
    assert_eq!(count(&short, "cuMemAlloc_v2"), count(&long, "cuMemAlloc_v2"));
    assert_eq!(bytes(&short, "pinned upload"), bytes(&long, "pinned upload"));
    assert_eq!(count(&short, "launch transform"), count(&short, "launch survey"));
    let slow = [("STAND_IN_UNITS", "1"), ("STAND_IN_KHZ", "1000"), ("STAND_IN_WATCHDOG", "1")];
    assert!(count(&run(2, &slow), "launch transform") > count(&short, "launch transform"));
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_is_weighed_by_auto_which_says_why() {
    let stand_in = StandIn::new("");
    let (said, log) = stand_in.call(0, &format!("{RUN} --iterations 1"), &[]);
    assert!(said.contains("on cpu") && log.is_empty(), "{said}{log}");

    let slow = [("STAND_IN_UNITS", "1"), ("STAND_IN_KHZ", "1000")];
    let (said, log) = stand_in.call(0, &format!("{RUN} {HEAVY}"), &slow);
    assert_has(&said, &["on cpu", "since a pass should take", "s on Stand-in 0 and"]);
    assert_eq!(count(&log, "cuDevicePrimaryCtxRetain"), 0);
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_failures_come_back_as_errors_and_all_is_released() {
    let stand_in = StandIn::new("");
    let said = stand_in.run(1, "--iterations 1", &[("STAND_IN_MEMORY", "200000")]).0;
    assert_has(&said, &["Stand-in 0", "out of memory", "memory_limit"]);
    let calls = "cuDevicePrimaryCtxRetain 1, cuStreamCreate 2, cuMemGetInfo_v2 1, cuMemHostAlloc 1, cuModuleLoadData 2, \
        cuModuleGetFunction 3, cuLaunchKernel 30, cuMemcpyHtoDAsync_v2 14, cuMemcpyDtoHAsync_v2 6, cuMemsetD8Async 2, \
        cuEventCreate 9, cuEventRecord 9, cuEventSynchronize 4";
    for call in calls.split(", ") {
        let said =
            stand_in.run(1, "--iterations 2", &[("STAND_IN_FAIL", &format!("{call} 700"))]).0;
        assert_has(
            &said,
            &["Stand-in 0", &format!("{} failed with error 700", call.split_once(' ').unwrap().0)],
        );
        assert!(!said.contains("panicked"), "{said}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_is_listed_with_reasons_and_fails_the_check_of_auto_if_idle() {
    let stand_in = StandIn::new("");
    let said = stand_in.call(0, &format!("{RUN} {HEAVY}"), &[]).0;
    assert_has(
        &said,
        &["warning: backend cuda is not used: Stand-in 0", "differ from the CPU's", "on cpu"],
    );

    for (code, warns) in [(100, false), (803, true)] {
        let failing = [("STAND_IN_FAIL", &*format!("cuInit 1 {code}"))];
        let said = stand_in.call(0, &format!("{RUN} {HEAVY}"), &failing).0;
        assert_eq!(said.contains("warning: backend cuda is not used: cuInit"), warns, "{said}");
    }

    let two = [("STAND_IN_DEVICES", "2")];
    assert_has(
        &stand_in.call(0, "devices", &two).0,
        &["cuda   0  Stand-in 0", "cuda   1  Stand-in 1"],
    );
    let small = [("STAND_IN_SM", "75"), ("STAND_IN_INTEGRATED", "1"), ("STAND_IN_WATCHDOG", "1")];
    assert_has(
        &stand_in.call(0, "devices", &small).0,
        &[
            "(integrated GPU, 132 units of 64 lanes at 1.98 GHz, 8.6 GB at 3352 GB/s, watchdog, sm_75",
        ],
    );
    assert_eq!(count(&stand_in.run(0, "--iterations 1 --device 1", &two).1, "device 1"), 1);
    assert_has(&stand_in.run(1, "--device 2", &two).0, &["there is no device 2"]);
    for (setting, reason) in [
        (("STAND_IN_DEVICES", "0"), "no device"),
        (("STAND_IN_FAIL", "cuInit 1 100"), "no device"),
        (("STAND_IN_DRIVER", "10020"), "too old: the driver is for CUDA 10.2"),
        (("STAND_IN_DRIVER", "11020"), "cannot run what NVRTC 13"),
        (("STAND_IN_SM", "30"), "cannot compile for sm_30"),
    ] {
        assert_has(&stand_in.call(0, "devices", &[setting]).0, &[reason]);
        assert_has(&stand_in.run(1, "", &[setting]).0, &[reason]);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_gets_cubin_through_a_cache_that_may_be_damaged_or_unwritable() {
    let stand_in = StandIn::new("");
    let run = |cache| {
        let log = stand_in
            .run(0, "--iterations 1", &[("STAND_IN_SM", "90"), ("EMC2D_KERNEL_CACHE", cache)])
            .1;
        assert!(count(&log, "loaded CUBIN") > 0 && count(&log, "loaded PTX") == 0);
    };
    let files = || {
        let paths =
            std::fs::read_dir(stand_in.0.path("cache")).unwrap().map(|file| file.unwrap().path());
        paths
            .map(|path| (path.metadata().unwrap().modified().unwrap(), path))
            .collect::<BTreeSet<_>>()
    };
    run("cache");
    let compiled = files();
    run("cache");
    assert_eq!(files(), compiled);

    let damaged = &compiled.first().unwrap().1;
    let whole = std::fs::read(damaged).unwrap();
    std::fs::write(damaged, &whole[..whole.len() / 2]).unwrap();
    run("cache");
    assert_eq!(std::fs::read(damaged).unwrap().len(), whole.len());
    assert_eq!(files().intersection(&compiled).count(), compiled.len() - 1);
    // No one can make a folder inside a file, not even root.
    run("config.ini/cache");
}
