//! Whole runs on simulated mixtures with known answers.

mod engines;
mod evidence;
mod mixture;
mod search;
mod units;
