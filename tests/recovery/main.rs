//! Whole runs on simulated mixtures with known answers.

mod automatic;
mod blanks;
mod centring;
mod engines;
mod evidence;
mod faults;
mod labelling;
mod mishaps;
mod mixture;
mod search;
mod speckle;
mod units;
