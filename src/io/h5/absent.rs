//! A build without HDF5: no file opens, so no value of these types exists.

use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;

use ndarray::{ArrayView, Dimension};

use super::kind::Kind;
use crate::error::{Error, Result, error};

pub trait Number: bytemuck::Pod + Send {}
impl<T: bytemuck::Pod + Send> Number for T {}

// The fields are private, so that the compiler does not call all code that uses them unreachable.
pub struct File(Infallible);
pub struct Dataset(Infallible);
pub struct Writer(Infallible);

fn unsupported() -> Error {
    error!(Unsupported, "this needs HDF5, and emc2d was built without it")
}

pub fn available() -> Result<()> {
    Err(unsupported())
}

pub fn write(path: &Path, _: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
    Err(unsupported().at(path.display()))
}

pub fn check_writable(path: &Path) -> Result<()> {
    write(path, |_| Ok(()))
}

macro_rules! unreachable_methods {
    ($type:ty { $(fn $name:ident $(<$($generic:ident: $bound:path),+>)? ($($argument:ty),*) -> $output:ty;)+ }) => {
        impl $type {
            $(pub fn $name $(<$($generic: $bound),+>)? (&self, $(_: $argument),*) -> $output {
                match self.0 {}
            })+
        }
    };
}

impl File {
    pub fn open(_: &Path) -> Result<Self> {
        Err(unsupported())
    }
}

impl Dataset {
    pub fn with_marked_holes(self) -> Self {
        self
    }
}

unreachable_methods!(File {
    fn has(&str) -> bool;
    fn dataset(&str) -> Result<Dataset>;
    fn walk() -> (Vec<String>, Result<()>);
    fn attribute(&str) -> Option<i64>;
    fn is_group(&str) -> bool;
    fn members(&str) -> Vec<String>;
    fn shape_of(&str) -> Option<Vec<usize>>;
    fn is_same(&str, &str) -> bool;
    fn link_target(&str) -> Option<String>;
    fn text_attribute(&str, &str) -> Vec<String>;
    fn number_attribute(&str, &str) -> Vec<f64>;
});

unreachable_methods!(Dataset {
    fn name() -> &str;
    fn shape() -> &[usize];
    fn len() -> usize;
    fn kind() -> Kind;
    fn n_holes() -> usize;
    fn source_kinds() -> Vec<Kind>;
    fn has_unwritten_parts() -> Result<bool>;
    fn chunk_length(usize) -> usize;
    fn fill<T: Number>(&[Range<usize>], &mut [T]) -> Result<()>;
    fn ragged_rows(Range<usize>) -> Result<Vec<Vec<i32>>>;
    fn texts() -> Result<Vec<String>>;
});

unreachable_methods!(Writer {
    fn array<T: Number, D: Dimension>(&str, ArrayView<T, D>) -> Result<()>;
    fn stack(&str, [usize; 3], &dyn Fn(usize, &mut [u32])) -> Result<()>;
    fn link(&str, &str) -> Result<()>;
    fn text(&str, &str) -> Result<()>;
    fn texts(&str, &[String]) -> Result<()>;
    fn attribute(&str, i64) -> Result<()>;
});
