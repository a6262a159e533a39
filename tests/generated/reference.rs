//! The library's tables of options, facts and arrays, and the reference page made from them.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

// Nothing else names the crate, whose export is declared below.
use emc2d as _;

unsafe extern "C" {
    fn emc2d_list(table: *const c_char, value: *mut u8, capacity: i64, needed: *mut i64) -> c_int;
}

pub fn listing(table: &CStr) -> String {
    let mut needed = 0;
    // SAFETY: a request for the size writes only `needed`.
    assert_eq!(unsafe { emc2d_list(table.as_ptr(), ptr::null_mut(), 0, &mut needed) }, 0);
    let mut bytes = vec![0; needed as usize];
    // SAFETY: `bytes` has room for `needed` bytes.
    assert_eq!(unsafe { emc2d_list(table.as_ptr(), bytes.as_mut_ptr(), needed, &mut needed) }, 0);
    CStr::from_bytes_with_nul(&bytes).unwrap().to_str().unwrap().to_owned()
}

fn markdown_table(table: &CStr) -> String {
    let listing = listing(table).replace('|', "\\|");
    let mut lines = listing.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let titles: Vec<_> = (lines.next().unwrap().iter())
        .map(|title| title[..1].to_uppercase() + &title[1..])
        .collect();
    let mut text = format!("| {} |\n{}|\n", titles.join(" | "), "|---".repeat(titles.len()));
    for cells in lines {
        assert_eq!(cells.len(), titles.len(), "{cells:?} holds a tab or a line break");
        text += &format!("| `{}` | {} |\n", cells[0], cells[1..].join(" | "));
    }
    text
}

pub fn page() -> String {
    format!(
        "<!-- Generated from the tables in src by tests/generated; do not edit. -->
# Options, facts and arrays

## Options

Set them with `emc2d_set_int`, `emc2d_set_real` or `emc2d_set_text` in C, with `Plan::set` in Rust,
or as flags of the command (`voxel_size` is `--voxel-size`). An option reads back as it was set.

{}
## Facts

Facts say what is in force. They are read like options and cannot be set.

{}
## Arrays

Fetch them with `emc2d_get_array` or `Plan::array`, and set them with `emc2d_set_array` or
`Plan::set_array`. They are row-major float64. The dataset is the array's place in a result file.

{}",
        markdown_table(c"options"),
        markdown_table(c"facts"),
        markdown_table(c"arrays"),
    )
}
