//! Empty: build.rs does the work.
