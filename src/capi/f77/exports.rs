//! Generated from src/capi by tests/generated; do not edit.

use std::ffi::{c_char, c_int, c_void};

use super::arguments::*;
use super::callbacks;
use crate::capi::arguments::Output;
use crate::capi::{files::*, inputs::*, life_cycle::*, named::*, ranks::*, results::*, running::*};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_plan_create_(n_classes: *const i32, n_rotations: *const i32, plan: *mut i64, status: *mut c_int) {
    unsafe { report(status, || {
        let n_classes = i64::from(scalar("n_classes", n_classes)?);
        let n_rotations = i64::from(scalar("n_rotations", n_rotations)?);
        let (out, mut plan) = (Output::new("plan", plan, 1)?, std::ptr::null_mut());
        passed(emc2d_plan_create(n_classes, n_rotations, &raw mut plan))?;
        out.fill([address(plan)]);
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_compute_correction_(n_pixels: *const i32, x: *const f64, y: *const f64, z: *const f64, area: *const f64, polarisation: *const c_int, correction: *mut f64, status: *mut c_int) {
    unsafe { report(status, || {
        let n_pixels = i64::from(scalar("n_pixels", n_pixels)?);
        let area = scalar("area", area)?;
        let polarisation = scalar("polarisation", polarisation)?;
        passed(emc2d_compute_correction(n_pixels, x, y, z, area, polarisation, correction))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_detector_(plan: *const i64, n_pixels: *const i32, x: *const f64, y: *const f64, correction: *const f64, mask: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_pixels = i64::from(scalar("n_pixels", n_pixels)?);
        let mask = mask_bytes(mask, n_pixels)?;
        passed(emc2d_set_detector(plan, n_pixels, x, y, correction, mask.as_ptr()))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_frames_sparse_(plan: *const i64, n_frames: *const i32, n_entries: *const i32, offsets: *const i32, pixels: *const i32, counts: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let n_entries = i64::from(scalar("n_entries", n_entries)?);
        let offsets = all_from_zero::<i64>("offsets", offsets, n_frames + 1)?;
        let pixels = all_from_zero::<i32>("pixels", pixels, n_entries)?;
        passed(emc2d_set_frames_sparse(plan, n_frames, n_entries, offsets.as_ptr(), pixels.as_ptr(), counts))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_add_frames_sparse_(plan: *const i64, n_frames: *const i32, n_entries: *const i32, offsets: *const i32, pixels: *const i32, counts: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let n_entries = i64::from(scalar("n_entries", n_entries)?);
        let offsets = all_from_zero::<i64>("offsets", offsets, n_frames + 1)?;
        let pixels = all_from_zero::<i32>("pixels", pixels, n_entries)?;
        passed(emc2d_add_frames_sparse(plan, n_frames, n_entries, offsets.as_ptr(), pixels.as_ptr(), counts))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_frames_dense_(plan: *const i64, n_frames: *const i32, count_type: *const c_int, counts: *const c_void, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let count_type = scalar("count_type", count_type)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_set_frames_dense(plan, n_frames, count_type, counts, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_add_frames_dense_(plan: *const i64, n_frames: *const i32, count_type: *const c_int, counts: *const c_void, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let count_type = scalar("count_type", count_type)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_add_frames_dense(plan, n_frames, count_type, counts, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_backgrounds_(plan: *const i64, n_backgrounds: *const i32, images: *const f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_backgrounds = i64::from(scalar("n_backgrounds", n_backgrounds)?);
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_set_backgrounds(plan, n_backgrounds, images, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_iterate_(plan: *const i64, n_iterations: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_iterations = i64::from(scalar("n_iterations", n_iterations)?);
        passed(emc2d_iterate(plan, n_iterations))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_converge_(plan: *const i64, max_iterations: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let max_iterations = i64::from(scalar("max_iterations", max_iterations)?);
        passed(emc2d_converge(plan, max_iterations))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_label_(plan: *const i64, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        passed(emc2d_label(plan))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_poll_callback_(plan: *const i64, callback: *mut c_void, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let relay = (!callback.is_null()).then_some(callbacks::poll as _);
        passed(emc2d_set_poll_callback(plan, relay, callback))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_progress_callback_(plan: *const i64, callback: *mut c_void, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let relay = (!callback.is_null()).then_some(callbacks::progress as _);
        passed(emc2d_set_progress_callback(plan, relay, callback))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_log_callback_(plan: *const i64, callback: *mut c_void, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let relay = (!callback.is_null()).then_some(callbacks::log as _);
        passed(emc2d_set_log_callback(plan, relay, callback))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_classes_(plan: *const i64, out: *mut f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_classes(plan, out, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_assignments_(plan: *const i64, classes: *mut i32, angles: *mut f64, probabilities: *mut f64, n_frames: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        passed(emc2d_get_assignments(plan, classes, angles, probabilities, n_frames))?;
        count_from_one(classes, n_frames);
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_posterior_(plan: *const i64, first_frame: *const i32, n_frames: *const i32, n_states: *const i32, classes: *mut i32, angles: *mut f64, probabilities: *mut f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let first_frame = from_zero("first_frame", scalar("first_frame", first_frame)?)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let n_states = i64::from(scalar("n_states", n_states)?);
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_posterior(plan, first_frame, n_frames, n_states, classes, angles, probabilities, length))?;
        count_from_one(classes, length);
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_log_likelihoods_(plan: *const i64, first_frame: *const i32, n_frames: *const i32, out: *mut f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let first_frame = from_zero("first_frame", scalar("first_frame", first_frame)?)?;
        let n_frames = i64::from(scalar("n_frames", n_frames)?);
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_log_likelihoods(plan, first_frame, n_frames, out, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_counts_(plan: *const i64, frame: *const i32, out: *mut f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let frame = from_zero("frame", scalar("frame", frame)?)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_counts(plan, frame, out, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_expected_counts_(plan: *const i64, frame: *const i32, out: *mut f64, length: *const i32, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let frame = from_zero("frame", scalar("frame", frame)?)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_expected_counts(plan, frame, out, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_int_(plan: *const i64, name: *const c_char, value: *const i32, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let value = i64::from(scalar("value", value)?);
        passed(emc2d_set_int(plan, name.as_ptr(), value))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_real_(plan: *const i64, name: *const c_char, value: *const f64, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let value = scalar("value", value)?;
        passed(emc2d_set_real(plan, name.as_ptr(), value))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_text_(plan: *const i64, name: *const c_char, value: *const c_char, status: *mut c_int, name_length: usize, value_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let value = string("value", value, value_length)?;
        passed(emc2d_set_text(plan, name.as_ptr(), value.as_ptr()))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_int_(plan: *const i64, name: *const c_char, value: *mut i32, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let mut wide = 0;
        passed(emc2d_get_int(plan, name.as_ptr(), &raw mut wide))?;
        put_integers("value", value, &[wide])?;
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_real_(plan: *const i64, name: *const c_char, value: *mut f64, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        passed(emc2d_get_real(plan, name.as_ptr(), value))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_text_(plan: *const i64, name: *const c_char, value: *mut c_char, status: *mut c_int, name_length: usize, value_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        put_text(value, value_length, |value, capacity, needed| emc2d_get_text(plan, name.as_ptr(), value, capacity, needed))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_shape_(plan: *const i64, name: *const c_char, shape: *mut i32, n_axes: *mut i32, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let mut axes = [0; 4];
        let mut wide = 0;
        passed(emc2d_get_shape(plan, name.as_ptr(), axes.as_mut_ptr(), &raw mut wide))?;
        axes[..wide as usize].reverse();
        put_integers("shape", shape, &axes)?;
        put_integers("n_axes", n_axes, &[wide])?;
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_get_array_(plan: *const i64, name: *const c_char, out: *mut f64, length: *const i32, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_get_array(plan, name.as_ptr(), out, length))?;
        if is_of_classes(&name) { count_from_one(out, length) }
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_array_(plan: *const i64, name: *const c_char, values: *const f64, length: *const i32, status: *mut c_int, name_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let name = string("name", name, name_length)?;
        let length = i64::from(scalar("length", length)?);
        passed(emc2d_set_array(plan, name.as_ptr(), values, length))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_list_(table: *const c_char, value: *mut c_char, status: *mut c_int, table_length: usize, value_length: usize) {
    unsafe { report(status, || {
        let table = string("table", table, table_length)?;
        put_text(value, value_length, |value, capacity, needed| emc2d_list(table.as_ptr(), value, capacity, needed))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_read_files_(plan: *const i64, n_files: *const i32, photon_files: *const c_char, settings: *const c_char, status: *mut c_int, photon_files_length: usize, settings_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let n_files = i64::from(scalar("n_files", n_files)?);
        let paths = strings("photon_files", photon_files, photon_files_length, n_files)?;
        let photon_files = Vec::from_iter(paths.iter().map(|path| path.as_ptr()));
        let settings = string("settings", settings, settings_length)?;
        passed(emc2d_read_files(plan, n_files, photon_files.as_ptr(), settings.as_ptr()))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_read_classes_(plan: *const i64, path: *const c_char, status: *mut c_int, path_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let path = string("path", path, path_length)?;
        passed(emc2d_read_classes(plan, path.as_ptr()))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_save_(plan: *const i64, path: *const c_char, status: *mut c_int, path_length: usize) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let path = string("path", path, path_length)?;
        passed(emc2d_save(plan, path.as_ptr()))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_load_(path: *const c_char, plan: *mut i64, status: *mut c_int, path_length: usize) {
    unsafe { report(status, || {
        let path = string("path", path, path_length)?;
        let (out, mut plan) = (Output::new("plan", plan, 1)?, std::ptr::null_mut());
        passed(emc2d_load(path.as_ptr(), &raw mut plan))?;
        out.fill([address(plan)]);
        Ok(())
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_communicator_(plan: *const i64, fortran_handle: *const c_int, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let fortran_handle = scalar("fortran_handle", fortran_handle)?;
        passed(emc2d_set_communicator(plan, fortran_handle))
    }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_set_sum_callback_(plan: *const i64, rank: *const i32, n_ranks: *const i32, callback: *mut c_void, status: *mut c_int) {
    unsafe { report(status, || {
        let plan = handle(plan)?;
        let rank = i64::from(scalar("rank", rank)?);
        let n_ranks = i64::from(scalar("n_ranks", n_ranks)?);
        let relay = (!callback.is_null()).then_some(callbacks::sum as _);
        passed(emc2d_set_sum_callback(plan, rank, n_ranks, relay, callback))
    }) }
}
