//! Fails unless the bundled HDF5 will find a CMake that can build it.

use std::env;
use std::path::Path;
use std::process::Command;

const LEAST: (u32, u32) = (3, 26);

/// Whether one target has a CMake of its own, which the `cmake` crate prefers. In a checkout,
/// .cargo/config.toml names one that fetches what it lacks; `cargo install --git` ignores that file.
fn is_named_for_a_target() -> bool {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok()).any(|name| {
        let is_triple = |rest: &str| rest.starts_with(char::is_lowercase);
        name.strip_prefix("CMAKE_").is_some_and(is_triple)
            || ["HOST_CMAKE", "TARGET_CMAKE"].contains(&&name[..])
    })
}

fn version() -> Option<(u32, u32)> {
    let program = env::var_os("CMAKE").unwrap_or("cmake".into());
    let text =
        String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    let mut numbers = text.split_once(" version ")?.1.split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

fn main() {
    // A check that failed is made again anyway. To repeat one that passed would rebuild emc2d.
    println!("cargo::rerun-if-changed=Cargo.toml");
    // On Windows the `cmake` crate also looks in Visual Studio.
    if cfg!(windows) || is_named_for_a_target() {
        return;
    }
    let found = match version() {
        Some(found) if found >= LEAST => return,
        Some((major, minor)) => format!("{major}.{minor}"),
        None => "none".into(),
    };
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let mut scripts = folders.map(|folder| folder.join("scripts/find-cmake"));
    // A vendored copy has no such script.
    let remedy =
        scripts.find(|script| script.exists()).map_or("Name one in CMAKE".into(), |script| {
            let script = script.to_string_lossy().replace('\'', r"'\''");
            format!("To get one, run this line and try again: export CMAKE=\"$('{script}')\"")
        });
    let (major, minor) = LEAST;
    println!(
        "cargo::error=the bundled HDF5 needs CMake {major}.{minor} or later, and found {found}. {remedy}"
    );
}
