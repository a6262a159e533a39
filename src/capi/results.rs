//! Exports that describe the current model and how each frame fits it.

use std::ffi::c_int;

use ndarray::Array1;

use super::arguments::{Output, check_length, frame_range, size};
use super::handle::{Handle, getter};
use super::named::emc2d_get_array;
use crate::error::Result;
use crate::plan::Plan;

fn fact(plan: &Plan, name: &str) -> Result<usize> {
    size(name, plan.get_int(name)?)
}

/// Copies the class images, `[class][x][y]`, into `out`, which holds `length` values.
/// The fact "image_size" is the length of both sides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_classes(plan: *mut Handle, out: *mut f64, length: i64) -> c_int {
    unsafe { emc2d_get_array(plan, c"classes".as_ptr(), out, length) }
}

/// Gives each frame's likeliest class, that class's best angle in radians, and the class's
/// probability. Any of the three may be NULL. A frame that takes no part has class -1, but a blank
/// one has a class: the array "label" tells it apart. New frames need `emc2d_label` or an iteration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_assignments(
    plan: *mut Handle,
    classes: *mut i32,
    angles: *mut f64,
    probabilities: *mut f64,
    n_frames: i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let n_frames = size("n_frames", n_frames)?;
            let classes = Output::optional("classes", classes, n_frames)?;
            let angles = Output::optional("angles", angles, n_frames)?;
            let probabilities = Output::optional("probabilities", probabilities, n_frames)?;
            let found = plan.assignments()?;
            check_length("the assignments", n_frames, &[found.classes.len()])?;
            classes.fill(found.classes);
            angles.fill(found.angles);
            probabilities.fill(found.probabilities);
            Ok(())
        })
    }
}

/// Gives the `n_states` likeliest pairs of class and angle for each of `n_frames` frames from
/// `first_frame`, with their probabilities, likeliest first. Each output is `[frame][state]` and
/// holds `length` values; any may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_posterior(
    plan: *mut Handle,
    first_frame: i64,
    n_frames: i64,
    n_states: i64,
    classes: *mut i32,
    angles: *mut f64,
    probabilities: *mut f64,
    length: i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let frames = frame_range(first_frame, n_frames)?;
            let (n_states, length) = (size("n_states", n_states)?, size("length", length)?);
            check_length("the posterior", length, &[frames.len(), n_states])?;
            let classes = Output::optional("classes", classes, length)?;
            let angles = Output::optional("angles", angles, length)?;
            let probabilities = Output::optional("probabilities", probabilities, length)?;
            let found = plan.posterior(frames, n_states)?;
            classes.fill(found.classes);
            angles.fill(found.angles);
            probabilities.fill(found.probabilities);
            Ok(())
        })
    }
}

/// Gives the log-likelihoods `[frame][class][rotation]` of `n_frames` frames from `first_frame`,
/// under the current classes, fluences and background weights, without the term log(count!).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_log_likelihoods(
    plan: *mut Handle,
    first_frame: i64,
    n_frames: i64,
    out: *mut f64,
    length: i64,
) -> c_int {
    unsafe {
        getter(plan, |plan| {
            let frames = frame_range(first_frame, n_frames)?;
            let out = Output::new("out", out, size("length", length)?)?;
            out.check_shape(&[frames.len(), fact(plan, "n_classes")?, fact(plan, "n_rotations")?])?;
            out.fill(plan.log_likelihoods(frames)?);
            Ok(())
        })
    }
}

/// Gives the photons at each pixel of `frame`. `length` is the number of pixels, whose positions are
/// the arrays "pixel_x" and "pixel_y".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_counts(
    plan: *mut Handle,
    frame: i64,
    out: *mut f64,
    length: i64,
) -> c_int {
    unsafe { get_image(plan, frame, out, length, |plan, frame| plan.counts(frame)) }
}

/// Gives the counts that the model expects at each pixel of `frame`, for the frame's class, angle,
/// fluence and background weights. `length` is the number of pixels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_expected_counts(
    plan: *mut Handle,
    frame: i64,
    out: *mut f64,
    length: i64,
) -> c_int {
    unsafe { get_image(plan, frame, out, length, Plan::expected_counts) }
}

/// # Safety
/// The arguments are those of `emc2d_get_counts`.
unsafe fn get_image(
    plan: *mut Handle,
    frame: i64,
    out: *mut f64,
    length: i64,
    image: impl FnOnce(&mut Plan, usize) -> Result<Array1<f64>>,
) -> c_int {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        getter(plan, |plan| {
            let out = Output::new("out", out, size("length", length)?)?;
            out.check_shape(&[plan.detector()?.n_pixels()])?;
            out.fill(image(plan, size("frame", frame)?)?);
            Ok(())
        })
    }
}
