//! Exports for what is reached by name: options, facts and arrays.

use std::ffi::{c_char, c_int};

use ndarray::ArrayView1;

use super::arguments::{Output, input, size, text, write_text};
use super::guard::{c_string, guard};
use super::handle::{Handle, getter, setter};
use super::tables;
use crate::error::ensure;

/// The room in the `shape` of `emc2d_get_shape`.
const MAX_AXES: usize = 4;

/// Sets an option to a whole number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_int(
    plan: *mut Handle,
    name: *const c_char,
    value: i64,
) -> c_int {
    unsafe { setter(plan, |plan| plan.set(text("name", name)?, value)) }
}

/// Sets an option to a real number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_real(
    plan: *mut Handle,
    name: *const c_char,
    value: f64,
) -> c_int {
    unsafe { setter(plan, |plan| plan.set(text("name", name)?, value)) }
}

/// Sets any option from text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_text(
    plan: *mut Handle,
    name: *const c_char,
    value: *const c_char,
) -> c_int {
    unsafe { setter(plan, |plan| plan.set(text("name", name)?, text("value", value)?)) }
}

/// Reads an option or a fact that is a whole number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_int(
    plan: *mut Handle,
    name: *const c_char,
    value: *mut i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            Output::new("value", value, 1)?.fill([plan.get_int(text("name", name)?)?]);
            Ok(())
        })
    }
}

/// Reads an option or a fact that is a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_real(
    plan: *mut Handle,
    name: *const c_char,
    value: *mut f64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            Output::new("value", value, 1)?.fill([plan.get_real(text("name", name)?)?]);
            Ok(())
        })
    }
}

/// Reads any option or fact as text, into `value`, which has room for `capacity` bytes.
/// `needed`, which may be NULL, receives the size with the closing NUL, even when the call fails
/// for lack of room. To ask for the size alone, pass a NULL `value` and a `capacity` of 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_text(
    plan: *mut Handle,
    name: *const c_char,
    value: *mut c_char,
    capacity: i64,
    needed: *mut i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let found = plan.get(text("name", name)?)?.to_string();
            write_text(&c_string(&found), value, capacity, needed)
        })
    }
}

/// Gives an array's number of axes and their lengths. The rest of `shape` is set to 1, so the
/// product of all four is the array's length.
/// cbindgen:ptrs-as-arrays=[[shape;4]]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_shape(
    plan: *mut Handle,
    name: *const c_char,
    shape: *mut i64,
    n_axes: *mut i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let shape = Output::new("shape", shape, MAX_AXES)?;
            let n_axes = Output::new("n_axes", n_axes, 1)?;
            let axes = plan.shape(text("name", name)?)?;
            ensure!(axes.len() <= MAX_AXES, Internal, "the shape {axes:?} has too many axes");
            shape.fill(axes.iter().map(|&axis| axis as i64).chain(std::iter::repeat(1)));
            n_axes.fill([axes.len() as i64]);
            Ok(())
        })
    }
}

/// Copies an array, row-major, into `out`, which holds `length` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_array(
    plan: *mut Handle,
    name: *const c_char,
    out: *mut f64,
    length: i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let (name, length) = (text("name", name)?, size("length", length)?);
            let out = Output::new("out", out, length)?;
            let values = plan.array(name)?;
            out.check_shape(values.shape()).map_err(|wrong| wrong.at(name))?;
            out.fill(values);
            Ok(())
        })
    }
}

/// Sets an array from `length` row-major `values`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_array(
    plan: *mut Handle,
    name: *const c_char,
    values: *const f64,
    length: i64,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            let values = ArrayView1::from(input("values", values, size("length", length)?)?);
            plan.set_array(text("name", name)?, values.into_dyn())
        })
    }
}

/// Describes the "options", "facts", "arrays" or "devices" as text: a line of column titles, then a
/// line for each entry, with tabs between the columns. The first column is the name, or for a device
/// its backend. A backend without devices has one line, for device -1, that says why.
/// `value`, `capacity` and `needed` are as in `emc2d_get_text`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_list(
    table: *const c_char,
    value: *mut c_char,
    capacity: i64,
    needed: *mut i64,
) -> c_int {
    guard(|| unsafe {
        write_text(&c_string(&tables::listing(text("table", table)?)?), value, capacity, needed)
    })
}
