//! What a run holds at its peak, against what the user was told and what the user allowed.
#![cfg(target_os = "linux")]

use crate::support::{Folder, spawn};

/// In bytes. A child's `ru_maxrss` would include the size of this process, which it was forked from.
fn peak(folder: &Folder, flags: &str) -> f64 {
    let run = format!("run {flags} --backend cpu --iterations 3 --beta 1 -q --overwrite -o r.h5");
    let mut child = spawn(&mut folder.command(&run));
    let (status, mut most) = (format!("/proc/{}/status", child.id()), 0.0);
    while child.try_wait().unwrap().is_none() {
        let text = std::fs::read_to_string(&status).unwrap_or_default();
        let line = text.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        most = line.map_or(most, |line| {
            1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().unwrap()
        });
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    most
}

#[test]
fn info_says_what_a_run_will_hold() {
    let folder = Folder::new();
    folder.ok(
        "simulate s --frames 5000 --radius 48 --classes 4 --photons 300 --background-photons 30",
    );
    for engine in ["direct", "harmonic", "harmonic --background s/background.h5"] {
        let flags = format!(
            "s/photons.emc --detector s/detector.h5 --classes 4 --rotations 180 --threads 4 --engine {engine}"
        );
        let said = folder.ok(&format!("info {flags}"));
        let megabytes = said.split_once(" MB").unwrap().0.rsplit_once("about ").unwrap().1;
        let ratio = peak(&folder, &flags) / (1e6 * megabytes.parse::<f64>().unwrap());
        assert!((0.5..1.15).contains(&ratio), "{engine}: {ratio} times the estimate in {said}");
    }
}

#[test]
fn a_memory_limit_holds_under_background() {
    let folder = Folder::new();
    folder.ok(
        "simulate s --frames 5000 --radius 24 --classes 2 --photons 100 --background-photons 1000",
    );
    let flags = "s/photons.emc --detector s/detector.h5 --background s/background.h5 \
        --classes 2 --rotations 32 --threads 2 --engine direct --memory-limit";
    let [least, allowed] = [1e6, 40e6].map(|limit| peak(&folder, &format!("{flags} {limit}")));
    assert!((5e6..40e6).contains(&(allowed - least)), "{allowed} against {least}");
}
