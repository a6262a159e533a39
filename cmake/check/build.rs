//! It is there only to wait for the check in `soonest`.

fn main() {}
