//! The hand-written layer of each language keeps up with the library.

use std::collections::BTreeSet;

use crate::header::HEADER;
use crate::reference::listing;
use crate::{files_in, read};

/// The MATLAB class loops over single iterations itself, and runs its progress function between them.
const NO_PROGRESS_CALLBACK: &str = "emc2d_set_progress_callback";
/// Only an interpreter needs it, in order to learn of Ctrl-C.
const NO_POLL_CALLBACK: &str = "emc2d_set_poll_callback";
/// It is `emc2d_get_array` for "classes", whose axes a column-major language puts in its own order.
const NO_GET_CLASSES: &str = "emc2d_get_classes";

/// Each wrapper's folder, the ending of its files, and the exports that it does without.
const WRAPPERS: &[(&str, &str, &[&str])] = &[
    ("include", ".hpp", &[NO_POLL_CALLBACK]),
    ("include/emc2d", ".inc", &[NO_POLL_CALLBACK, NO_GET_CLASSES]),
    ("bindings/julia/src", ".jl", &[NO_GET_CLASSES]),
    ("bindings/matlab/src", ".c", &[NO_PROGRESS_CALLBACK, NO_GET_CLASSES]),
    ("bindings/python/emc2d", ".py", &[]),
];

#[test]
fn every_wrapper_uses_every_export() {
    for (folder, ending, left_out) in WRAPPERS {
        let paths = files_in(folder).into_iter().filter(|path| path.ends_with(ending));
        let source: String =
            paths.filter(|path| !path.contains("declarations")).map(|path| read(&path)).collect();
        let words: BTreeSet<_> = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let names = HEADER.calls.iter().map(|call| call.name.as_str());
        let unused: BTreeSet<_> = names.filter(|name| !words.contains(name)).collect();
        assert_eq!(unused, left_out.iter().copied().collect(), "exports that {folder} lacks");
    }
}

/// Fortran, Julia and MATLAB tell a stack of images by its three axes, and put its x before its y.
#[test]
fn an_array_with_three_axes_is_a_stack_of_images() {
    for row in listing(c"arrays").lines() {
        let axes = row.split('\t').nth(1).unwrap();
        assert!(axes.split(", ").count() < 3 || axes == "class, x, y", "{row}");
    }
}

#[test]
fn the_julia_package_has_the_crates_version() {
    let line = format!("version = \"{}\"", env!("CARGO_PKG_VERSION"));
    assert!(read("bindings/julia/Project.toml").lines().any(|found| found == line), "not {line}");
}
