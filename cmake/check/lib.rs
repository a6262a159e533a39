//! Empty: the build script of `soonest` does the work.
