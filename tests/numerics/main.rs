//! Holds the library against a plain float64 version of its equations, through the public API.

mod compare;
mod oracle;
mod problem;
mod updates;

mod controls;
mod device;
mod harmonic;
mod iterations;
mod likelihood;
mod repeatability;
mod scoring;
mod setters;
