//! Exports that read and write files.

use std::ffi::{c_char, c_int};

use super::arguments::{Output, file_path, input, size, text};
use super::guard::guard;
use super::handle::{Handle, getter, setter};
use crate::error::{Result, error};
use crate::plan::Plan;

fn name_value_pairs(settings: &str) -> Result<Vec<(&str, &str)>> {
    let lines = settings.lines().filter(|line| !line.trim().is_empty());
    lines
        .map(|line| match line.split_once('=') {
            Some((name, value)) => Ok((name.trim(), value.trim())),
            None => Err(error!(Argument, "a setting is `name = value`, not {line:?}")),
        })
        .collect()
}

/// Replaces the frames with those of `n_files` photon files, and the detector and backgrounds with
/// those that come with them. Formats are told by content: Dragonfly, CXI, dense HDF5, CrystFEL.
///
/// `settings` is NULL, or a `name = value` on each line: detector, background, mask, blacklist,
/// dataset, filter, photon_value, min_radius, max_radius, bin, distance, beam_centre, polarisation,
/// mask_dataset, mask_polarity, bad_bits, bad_values, frame_axes.
/// Where the files bring no detector, the plan's own serves. Photons on ignored pixels are not
/// kept. With no photon file, only the detector and backgrounds are read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_read_files(
    plan: *mut Handle,
    n_files: i64,
    photon_files: *const *const c_char,
    settings: *const c_char,
) -> c_int {
    unsafe {
        setter(plan, |plan| {
            let pointers = input("photon_files", photon_files, size("n_files", n_files)?)?;
            let path = |(k, &pointer)| file_path(&format!("photon_files[{k}]"), pointer);
            let paths = pointers.iter().enumerate().map(path).collect::<Result<Vec<_>>>()?;
            let settings = if settings.is_null() { "" } else { text("settings", settings)? };
            plan.read_files(&paths, &name_value_pairs(settings)?)
        })
    }
}

/// Sets the classes from a result file, a Dragonfly model or raw float64. They must be on the
/// plan's grid, so this needs the detector.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_read_classes(plan: *mut Handle, path: *const c_char) -> c_int {
    unsafe { setter(plan, |plan| plan.read_classes(file_path("path", path)?)) }
}

/// Writes the result file, which is also a checkpoint. A file at `path` is replaced, but only once
/// the new one is whole. Like a getter, this leaves the run as it is and is allowed in a callback.
/// Of several ranks, all must call it, and rank 0 writes the results of all to its `path`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_save(plan: *mut Handle, path: *const c_char) -> c_int {
    unsafe {
        getter(plan, |plan| plan.cluster().together("save", || plan.save(file_path("path", path)?)))
    }
}

/// Makes a plan from a result file. It has all but the frames, and its getters give the saved
/// results. Given the same frames, by any call, it goes on bit for bit; others start a new run
/// against its classes, or are for `emc2d_label`. Of several ranks, each loads the file, is given
/// its communicator and any share of those frames, and takes up the run in its next collective call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn emc2d_load(path: *const c_char, plan: *mut *mut Handle) -> c_int {
    guard(|| {
        let out = unsafe { Output::new("plan", plan, 1) }?;
        out.fill([Handle::create(Plan::load(unsafe { file_path("path", path) }?)?)]);
        Ok(())
    })
}
