//! The code in the guides comes from examples, which the tests build and run.

use crate::{files_in, read};

const GUIDES: &[&str] =
    &["building", "c-api", "cpp", "files", "fortran", "julia", "matlab", "mpi", "python"];
const LANGUAGES: &[&str] = &["c", "cmake", "cpp", "fortran", "julia", "matlab", "python"];
const EXAMPLES: &[&str] = &[
    "c_examples",
    "bindings/julia/examples",
    "bindings/matlab/examples",
    "bindings/python/examples",
    "tests/install/fetch_content",
];

/// Whole lines without their indentation.
fn flush_left(text: &str) -> String {
    text.lines().fold(String::from("\n"), |joined, line| joined + line.trim() + "\n")
}

#[test]
fn every_snippet_is_part_of_an_example() {
    let paths = EXAMPLES.iter().flat_map(|folder| files_in(folder));
    let examples: Vec<_> = paths.map(|path| flush_left(&read(&path))).collect();
    for guide in GUIDES {
        let page = read(&format!("docs/{guide}.md"));
        let blocks = page.split("```").skip(1).step_by(2).filter_map(|text| text.split_once('\n'));
        let snippets: Vec<_> =
            blocks.filter(|(language, _)| LANGUAGES.contains(language)).collect();
        assert!(!snippets.is_empty(), "docs/{guide}.md shows no code");
        for (_, code) in snippets {
            assert!(
                examples.iter().any(|example| example.contains(&flush_left(code))),
                "docs/{guide}.md shows lines that no example has:\n{code}"
            );
        }
    }
}
