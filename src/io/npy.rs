//! Arrays saved by `numpy.save`.

use std::io::{BufReader, Read};
use std::path::Path;

use ndarray::{ArrayView, ShapeBuilder};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};

use super::{failed, shape_text, volume};
use crate::data::memory;
use crate::error::{Result, ensure, error};

pub struct Array {
    pub shape: Vec<usize>,
    pub is_bool: bool,
    /// With the last axis fastest.
    pub values: Vec<f64>,
}

pub fn is_npy(path: &Path) -> Result<bool> {
    Ok(super::opening(path)?.starts_with(b"\x93NUMPY"))
}

fn reals<T: Deserialize>(file: NpyFile<impl Read>, real: fn(T) -> f64) -> Result<Vec<f64>> {
    let mut values = memory::zeros(file.len() as usize)?;
    for (out, value) in values.iter_mut().zip(file.data().map_err(failed)?) {
        *out = real(value.map_err(failed)?);
    }
    Ok(values)
}

pub fn read(path: &Path) -> Result<Array> {
    let (file, length) = super::open(path)?;
    let file = NpyFile::new(BufReader::new(file))
        .map_err(|cause| error!(File, "its NumPy header is damaged: {cause}"))?;
    let shape: Vec<_> = file.shape().iter().map(|&length| length as usize).collect();
    let refusal = error!(File, "its NumPy type {} is not read", file.dtype().descr());
    let DType::Plain(kind) = file.dtype() else { return Err(refusal) };
    ensure!(
        (volume(&shape) as u64).saturating_mul(kind.size_field()) < length,
        File,
        "the file is truncated: its NumPy header promises {} values",
        shape_text(&shape)
    );
    let is_fortran = file.order() == Order::Fortran;
    let stored = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, 1) => reals::<bool>(file, f64::from),
        (TypeChar::Uint, 1) => reals::<u8>(file, f64::from),
        (TypeChar::Uint, 2) => reals::<u16>(file, f64::from),
        (TypeChar::Uint, 4) => reals::<u32>(file, f64::from),
        (TypeChar::Uint, 8) => reals::<u64>(file, |value| value as f64),
        (TypeChar::Int, 1) => reals::<i8>(file, f64::from),
        (TypeChar::Int, 2) => reals::<i16>(file, f64::from),
        (TypeChar::Int, 4) => reals::<i32>(file, f64::from),
        (TypeChar::Int, 8) => reals::<i64>(file, |value| value as f64),
        (TypeChar::Float, 4) => reals::<f32>(file, f64::from),
        (TypeChar::Float, 8) => reals::<f64>(file, f64::from),
        _ => Err(refusal),
    }?;
    let view = ArrayView::from_shape(shape.clone().set_f(is_fortran), &stored).map_err(failed)?;
    let values = memory::collect(view.iter().copied())?;
    Ok(Array { shape, is_bool: kind.type_char() == TypeChar::Bool, values })
}
