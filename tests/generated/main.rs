//! The committed files that are made from the source must be current, and the wrappers complete.
//! `EMC2D_REGENERATE=1 cargo test --release --test generated` rewrites those files.

mod f77;
mod fortran;
mod header;
mod julia;
mod python;
mod reference;
mod released;
mod snippets;
mod wrappers;

use std::path::{Path, PathBuf};
use std::{env, fs};

use header::HEADER;

const NOTICE: &str = "Generated from src/capi by tests/generated; do not edit.";

fn in_repository(path: &str) -> PathBuf {
    Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the test")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|cause| panic!("{path}: {cause}"))
}

/// The paths, from the repository's root, of a folder's own files.
fn files_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(in_repository(folder)).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    files.map(|entry| format!("{folder}/{}", entry.file_name().display())).collect()
}

fn assert_current(path: &str, fresh: &str) {
    if env::var("EMC2D_REGENERATE").is_ok_and(|value| value == "1") {
        fs::write(in_repository(path), fresh).unwrap();
    }
    assert!(
        fs::read_to_string(in_repository(path)).is_ok_and(|committed| committed == fresh),
        "{path} is stale; run: EMC2D_REGENERATE=1 cargo test --release --test generated"
    );
}

#[test]
fn the_header_is_current() {
    assert_current("include/emc2d.h", &HEADER.text);
}

#[test]
fn the_fortran_interfaces_are_current() {
    assert_current("include/emc2d.f90", &fortran::module(&HEADER));
}

#[test]
fn the_fortran_77_calls_are_current() {
    assert_current("src/capi/f77/exports.rs", &f77::exports(&HEADER));
    assert_current("include/emc2d_f77.inc", &f77::include_file(&HEADER));
}

#[test]
fn the_julia_declarations_are_current() {
    assert_current("bindings/julia/src/declarations.jl", &julia::declarations(&HEADER));
}

#[test]
fn the_python_declarations_are_current() {
    assert_current("bindings/python/emc2d/_declarations.py", &python::declarations(&HEADER));
}

#[test]
fn the_reference_page_is_current() {
    assert_current("docs/reference.md", &reference::page());
}
