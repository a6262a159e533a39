//! Background images, in photons a pixel, and each frame's weights for them.

use std::path::Path;

use super::geometry::cxi::StoredPixels;
use super::home::{Home, joined, last_name};
use super::images::Images;
use super::shapes::FrameShape;
use super::{h5, in_file, npy, shape_text, units};
use crate::data::detector::BAD;
use crate::data::memory;
use crate::error::{Result, ensure};

/// The most images that a run's files may bring. More are frames, given by mistake.
pub const MAX_IMAGES: usize = 256;

fn check_count(n_images: usize, name: &str) -> Result<()> {
    let is_allowed = n_images <= MAX_IMAGES;
    ensure!(is_allowed, File, "{name} has {n_images} images; the limit is {MAX_IMAGES}");
    Ok(())
}

/// One image or a stack. `photon_value` scales one that is in the unit of the frames.
pub fn images(
    home: &Home,
    name: &str,
    frame: &FrameShape,
    photon_value: Option<f64>,
) -> Result<Vec<f64>> {
    let stored = StoredPixels::of(home, name, frame)?;
    let images = Images::of_dataset(home, name, &stored.shape)?;
    check_count(images.count, &format!("the background {name}"))?;
    let mut values = images.read_all()?;
    let is_reading = match home.unit(name) {
        Some(unit) if unit.to_lowercase().contains("photon") => false,
        unit => {
            last_name(name) == "data_white" || unit.is_some_and(|unit| units::is_reading(&unit))
        }
    };
    if let Some(photon) = photon_value.filter(|_| is_reading) {
        values.iter_mut().for_each(|value| *value /= photon);
    }
    stored.spread(values, 0.0)
}

/// The backgrounds that a photon or detector file brings, if any.
pub fn own(home: &Home, frame: &FrameShape, photon_value: Option<f64>) -> Result<Vec<f64>> {
    let Some(name) = home.nearby(&["background", "data_white"]) else { return Ok(Vec::new()) };
    images(home, &name, frame, photon_value).or_else(|cause| {
        // Outside the detector's group the name may mean anything.
        if home.is_detectors(&name) {
            return Err(cause);
        }
        home.warn(format!("a background is not applied: {cause}"));
        Ok(Vec::new())
    })
}

pub fn read(path: &Path, frame: &FrameShape, photon_value: Option<f64>) -> Result<Vec<f64>> {
    in_file(path, || {
        if h5::is_hdf5(path)? {
            let home = Home::new(h5::File::open(path)?, None);
            let name = match home.nearby(&["background", "data_white"]) {
                Some(name) => name,
                None => home.file.named_or_only(&["background", "backgrounds"])?.name().to_owned(),
            };
            return images(&home, &name, frame, photon_value);
        }
        if npy::is_npy(path)? {
            let images = Images::of_npy(path, frame)?;
            return check_count(images.count, "it").and_then(|()| images.read_all());
        }
        let (length, n_pixels) = (super::open(path)?.1 as usize / 8, frame.n_pixels());
        ensure!(
            length.is_multiple_of(n_pixels),
            File,
            "as raw float64, it has {length} values, but the detector has {n_pixels} pixels"
        );
        check_count(length / n_pixels, "as raw float64, it")?;
        super::read_raw(path)
    })
}

/// Puts the mean of the known weights in place of those of picked frames that are no weights, such
/// as -1 and NaN, and gives a warning for them.
pub fn fill_unknown(weights: &mut [f64], picks: &[bool], name: &str) -> Option<String> {
    let is_known = |weight: &f64| weight.is_finite() && *weight >= 0.0;
    let known = || weights.iter().filter(|weight| is_known(weight));
    let mean = known().sum::<f64>() / known().count() as f64;
    let mean = if mean > 0.0 { mean } else { 1.0 };
    let (width, mut n_unknown) = (weights.len() / picks.len().max(1), 0);
    for (i, weight) in weights.iter_mut().enumerate().filter(|(_, weight)| !is_known(weight)) {
        (*weight, n_unknown) = (mean, n_unknown + usize::from(picks[i / width]));
    }
    (n_unknown > 0).then(|| {
        format!("{n_unknown} values of {name} are negative or NaN, and start from {mean:.3}")
    })
}

/// The entry's weights come first. The detector's may be for other frames, and are then left out.
fn weights_name(home: &Home, fits: impl Fn(usize) -> bool) -> Option<String> {
    const NAME: &str = "background_weighting";
    let in_entry = Some(joined(&home.entry, NAME)).filter(|name| home.file.has(name));
    let name = in_entry.or_else(|| home.nearby(&[NAME]))?;
    let is_misfit = home.file.len_of(&name).is_some_and(|length| !fits(length));
    if is_misfit && home.is_detectors(&name) {
        home.warn(format!(
            "{name} is not applied, since it does not fit the frames and backgrounds"
        ));
        return None;
    }
    Some(name)
}

/// `[frame, image]` for all the frames of a file, if it has weights or says which image is whose.
pub fn weights(home: &Home, picks: &[bool], n_images: usize) -> Result<Option<Vec<f64>>> {
    let n_frames = picks.len();
    let index = home.nearby(&["background_index"]);
    let fits = |length| length == n_frames * n_images || index.is_some() && length == n_frames;
    let mut weights = match weights_name(home, fits) {
        None if index.is_none() => return Ok(None),
        None => memory::filled(n_frames, 1.0)?,
        Some(name) => {
            let dataset = home.file.dataset(&name)?;
            let is_turned = dataset.shape() == [n_images, n_frames] && n_images != n_frames;
            ensure!(
                fits(dataset.len()),
                File,
                "dataset {name} is {}, but there are {n_frames} frames and {n_images} backgrounds; \
                 one weight a frame needs a background_index",
                shape_text(dataset.shape())
            );
            let mut weights = match is_turned {
                true => memory::collect(dataset.array::<f64>()?.t().iter().copied())?,
                false => dataset.read()?,
            };
            fill_unknown(&mut weights, picks, &name).into_iter().for_each(|text| home.warn(text));
            weights
        }
    };
    if let Some(name) = index {
        if weights.len() != n_frames {
            home.warn(format!("{name} is not applied, since there is a weight for each image"));
            return Ok(Some(weights));
        }
        let index = home.file.dataset(&name)?.read_exactly::<f64>(n_frames, "frames")?;
        let (mut table, mut n_lost) = (memory::zeros(n_frames * n_images)?, 0);
        for (frame, row) in table.chunks_mut(n_images).enumerate() {
            if (0.0..n_images as f64).contains(&index[frame]) {
                row[index[frame] as usize] = weights[frame];
            } else {
                row.fill(weights[frame] / n_images as f64);
                n_lost += usize::from(picks[frame]);
            }
        }
        if n_lost > 0 {
            home.warn(format!(
                "for {n_lost} frames {name} names none of the {n_images} backgrounds, \
                 so they start from the mean of all"
            ));
        }
        weights = table;
    }
    Ok(Some(weights))
}

/// Sets bad pixels and values that are no rates to 0, and counts the latter.
pub fn clean(images: &mut [f64], mask: &[u8]) -> usize {
    let mut n_faults = 0;
    for (value, &mask) in images.iter_mut().zip(mask.iter().cycle()) {
        let is_rate = value.is_finite() && *value >= 0.0;
        n_faults += usize::from(mask != BAD && !is_rate);
        if mask == BAD || !is_rate {
            *value = 0.0;
        }
    }
    n_faults
}
