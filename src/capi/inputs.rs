//! Exports that give a plan its detector, frames and backgrounds.

use std::ffi::{c_int, c_void};

use super::arguments::{Output, input, matrix, optional_input, size};
use super::guard::guard;
use super::handle::{Handle, setter};
use crate::data::{Detector, Frames, Polarisation, memory};
use crate::error::{Result, bail, ensure, error};
use crate::plan::Plan;

/// Dense counts are `uint8_t`.
pub const EMC2D_U8: c_int = 1;
/// Dense counts are `uint16_t`.
pub const EMC2D_U16: c_int = 2;
/// Dense counts are `int32_t`.
pub const EMC2D_I32: c_int = 3;
/// Dense counts are `float`.
pub const EMC2D_F32: c_int = 4;
/// Dense counts are `double`.
pub const EMC2D_F64: c_int = 5;

/// The beam is not polarised.
pub const EMC2D_POLARISATION_NONE: c_int = 0;
/// The beam's electric field is along x.
pub const EMC2D_POLARISATION_X: c_int = 1;
/// The beam's electric field is along y.
pub const EMC2D_POLARISATION_Y: c_int = 2;

/// Computes the `correction` of `emc2d_set_detector`: each pixel's solid angle times its
/// polarisation factor. The sample is at the origin and the beam runs along z. `x`, `y`, `z` and a
/// pixel's `area` share one unit of length. `polarisation` is an `EMC2D_POLARISATION_` value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_compute_correction(
    n_pixels: i64,
    x: *const f64,
    y: *const f64,
    z: *const f64,
    area: f64,
    polarisation: c_int,
    correction: *mut f64,
) -> c_int {
    guard(|| {
        let n = size("n_pixels", n_pixels)?;
        let (x, y, z) = unsafe { (input("x", x, n)?, input("y", y, n)?, input("z", z, n)?) };
        let out = unsafe { Output::new("correction", correction, n) }?;
        ensure!(area.is_finite() && area > 0.0, Argument, "area is {area}, but must be positive");
        let polarisation = match polarisation {
            EMC2D_POLARISATION_NONE => Polarisation::None,
            EMC2D_POLARISATION_X => Polarisation::X,
            EMC2D_POLARISATION_Y => Polarisation::Y,
            other => bail!(Argument, "polarisation is {other}, but must be 0, 1 or 2"),
        };
        let position = |i: usize| [x[i], y[i], z[i]];
        let values = memory::collect((0..n).map(|i| polarisation.correction(position(i), area)))?;
        for (i, value) in values.iter().enumerate() {
            ensure!(
                value.is_finite() && z[i] != 0.0,
                Argument,
                "pixel {i}: the position is {:?}, but must be finite and have a z other than 0",
                position(i)
            );
        }
        out.fill(values);
        Ok(())
    })
}

/// Sets the detector. `x` and `y` are measured from the beam axis, in the unit of "voxel_size".
/// `correction` is solid angle times polarisation; NULL means 1. `mask` is 0 (used), 1 (merged
/// into the classes but not used to orient) or 2 (ignored); NULL means 0.
/// A detector with as many pixels as the last keeps frames and backgrounds; any other clears them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_detector(
    plan: *mut Handle,
    n_pixels: i64,
    x: *const f64,
    y: *const f64,
    correction: *const f64,
    mask: *const u8,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            let n = size("n_pixels", n_pixels)?;
            plan.set_detector(Detector::new(
                input("x", x, n)?,
                input("y", y, n)?,
                optional_input("correction", correction, n)?,
                optional_input("mask", mask, n)?,
            )?)
        })
    }
}

/// Replaces the frames. Needs the detector. Frame d owns entries `offsets[d]` to
/// `offsets[d + 1] - 1` of `pixels` and `counts`, in any order; a repeated pixel adds up.
/// `offsets[0]` is 0 and `offsets[n_frames]` is `n_entries`.
/// Fluences, background weights, exclusions and "converged" are reset; the classes are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_frames_sparse(
    plan: *mut Handle,
    n_frames: i64,
    n_entries: i64,
    offsets: *const i64,
    pixels: *const i32,
    counts: *const i32,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            plan.set_frames(sparse(plan, n_frames, n_entries, offsets, pixels, counts)?)
        })
    }
}

/// Like `emc2d_set_frames_sparse`, but appends, and the earlier frames keep their values.
/// Offsets, and frame numbers in messages, count from the start of the batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_add_frames_sparse(
    plan: *mut Handle,
    n_frames: i64,
    n_entries: i64,
    offsets: *const i64,
    pixels: *const i32,
    counts: *const i32,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            plan.add_frames(sparse(plan, n_frames, n_entries, offsets, pixels, counts)?)
        })
    }
}

/// Like `emc2d_set_frames_sparse`, from `counts[frame][pixel]`, which holds `length` whole numbers
/// of `count_type`: `EMC2D_U8`, `EMC2D_U16`, `EMC2D_I32`, `EMC2D_F32` or `EMC2D_F64`.
/// On a pixel of mask 2, what is no count, such as NaN or -1, is stored as 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_frames_dense(
    plan: *mut Handle,
    n_frames: i64,
    count_type: c_int,
    counts: *const c_void,
    length: i64,
) -> c_int {
    unsafe {
        setter(plan, |plan| plan.set_frames(dense(plan, n_frames, count_type, counts, length)?))
    }
}

/// Like `emc2d_set_frames_dense`, but appends, and the earlier frames keep their values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_add_frames_dense(
    plan: *mut Handle,
    n_frames: i64,
    count_type: c_int,
    counts: *const c_void,
    length: i64,
) -> c_int {
    unsafe {
        setter(plan, |plan| plan.add_frames(dense(plan, n_frames, count_type, counts, length)?))
    }
}

/// Replaces the backgrounds with `images[background][pixel]`, which holds `length` values, and
/// resets their weights. Needs the detector. 0 backgrounds removes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_backgrounds(
    plan: *mut Handle,
    n_backgrounds: i64,
    images: *const f64,
    length: i64,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            let shape = [size("n_backgrounds", n_backgrounds)?, plan.detector()?.n_pixels()];
            plan.set_backgrounds(matrix("images", images, length, shape)?)
        })
    }
}

/// # Safety
/// The arguments are those of `emc2d_set_frames_sparse`.
unsafe fn sparse(
    plan: &Plan,
    n_frames: i64,
    n_entries: i64,
    offsets: *const i64,
    pixels: *const i32,
    counts: *const i32,
) -> Result<Frames> {
    let (n_frames, n_entries) = (size("n_frames", n_frames)?, size("n_entries", n_entries)?);
    // SAFETY: the caller's promise is passed on.
    unsafe {
        Frames::from_sparse_masked(
            plan.detector()?.n_pixels(),
            input("offsets", offsets, n_frames.saturating_add(1))?,
            input("pixels", pixels, n_entries)?,
            input("counts", counts, n_entries)?,
            &plan.detector()?.mask,
        )
    }
}

/// # Safety
/// The arguments are those of `emc2d_set_frames_dense`.
unsafe fn dense(
    plan: &Plan,
    n_frames: i64,
    count_type: c_int,
    counts: *const c_void,
    length: i64,
) -> Result<Frames> {
    let detector = plan.detector()?;
    let shape = [size("n_frames", n_frames)?, detector.n_pixels()];
    macro_rules! of {
        ($type:ty) => {
            Frames::from_dense_masked(
                matrix::<$type>("counts", counts.cast(), length, shape)?,
                detector,
            )
        };
    }
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match count_type {
            EMC2D_U8 => of!(u8),
            EMC2D_U16 => of!(u16),
            EMC2D_I32 => of!(i32),
            EMC2D_F32 => of!(f32),
            EMC2D_F64 => of!(f64),
            other => Err(error!(
                Argument,
                "count_type is {other}, but must be EMC2D_U8, _U16, _I32, _F32 or _F64 (1 to 5)"
            )),
        }
    }
}
