//! The C calls as Fortran 77 makes them through gfortran: an underscore after the name, every
//! argument by reference, and the length of each string after them all.

mod arguments;
mod callbacks;
#[rustfmt::skip]
mod exports;
mod irregular;
