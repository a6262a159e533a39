//! What a CXI file says about its detector: positions, mask and background.

use super::Geometry;
use crate::data::detector::{BAD, MAX_PIXELS};
use crate::data::memory;
use crate::error::{Error, Result, ensure, error};
use crate::io::h5::File;
use crate::io::{background, mask, shape_text, volume};

const DETECTOR: &str = "/entry_1/instrument_1/detector_1";
pub const FRAMES: [&str; 2] = ["/entry_1/data_1/data", "/entry_1/instrument_1/detector_1/data"];
pub const BACKGROUND_WEIGHTS: &str = "/entry_1/background_weighting";

pub fn item(name: &str) -> String {
    format!("{DETECTOR}/{name}")
}

pub fn no_positions() -> Error {
    error!(File, "it has no pixel positions: {DETECTOR} lacks both xyz_map and corner_position")
}

/// The pixels that a sparse CXI file keeps. Its detector arrays hold only these.
pub struct KeptPixels {
    pub frame_shape: Vec<usize>,
    pub pixels: Vec<usize>,
}

impl KeptPixels {
    pub fn read(file: &File) -> Result<Option<Self>> {
        let Some(indices) = file.first_of(&[item("pixel_indices")])? else { return Ok(None) };
        let shape = file.dataset(&item("frame_shape"))?;
        ensure!((1..=4).contains(&shape.len()), File, "frame_shape must have 1 to 4 values");
        let frame_shape: Vec<_> = shape.read::<u64>()?.iter().map(|&n| n as usize).collect();
        let n_pixels = volume(&frame_shape);
        ensure!(
            (1..=MAX_PIXELS).contains(&n_pixels) && (1..=n_pixels).contains(&indices.len()),
            File,
            "a frame_shape of {} with {} pixel_indices is no detector of 1 to {MAX_PIXELS} pixels",
            shape_text(&frame_shape),
            indices.len()
        );
        let indices = indices.read::<i64>()?;
        if let Some(index) = indices.iter().find(|index| !(0..n_pixels as i64).contains(index)) {
            return Err(error!(
                File,
                "pixel_indices holds {index}, outside the {n_pixels}-pixel frame"
            ));
        }
        let pixels = memory::collect(indices.iter().map(|&index| index as usize))?;
        Ok(Some(Self { frame_shape, pixels }))
    }
}

/// Maps the file's detector arrays onto whole frames.
struct Pixels {
    n_frame: usize,
    kept: Option<Vec<usize>>,
}

impl Pixels {
    fn new(file: &File, n_frame: usize) -> Result<Self> {
        let kept = KeptPixels::read(file)?;
        let n_described = kept.as_ref().map_or(n_frame, |kept| volume(&kept.frame_shape));
        ensure!(
            n_described == n_frame,
            File,
            "frame_shape has {n_described} pixels, but the frames have {n_frame}"
        );
        Ok(Self { n_frame, kept: kept.map(|kept| kept.pixels) })
    }

    fn n_stored(&self) -> usize {
        self.kept.as_ref().map_or(self.n_frame, Vec::len)
    }

    fn spread<T: Copy>(&self, images: Vec<T>, absent: T) -> Result<Vec<T>> {
        let Some(kept) = &self.kept else { return Ok(images) };
        let mut whole = memory::filled(images.len() / kept.len() * self.n_frame, absent)?;
        for (whole, image) in whole.chunks_mut(self.n_frame).zip(images.chunks(kept.len())) {
            kept.iter().zip(image).for_each(|(&pixel, &value)| whole[pixel] = value);
        }
        Ok(whole)
    }
}

/// How many axes a frame has, where the positions tell.
pub fn frame_axes(file: &File) -> Result<Option<usize>> {
    if let Some(map) = file.first_of(&[item("xyz_map")])? {
        return Ok(map.shape().len().checked_sub(1));
    }
    Ok(file.first_of(&[item("corner_position")])?.map(|corners| 2 + usize::from(corners.len() > 3)))
}

/// The shape of a frame, for a CXI file that serves as a detector only.
pub fn frame_shape(file: &File) -> Result<Vec<usize>> {
    if let Some(kept) = KeptPixels::read(file)? {
        return Ok(kept.frame_shape);
    }
    let n_axes = frame_axes(file)?.ok_or_else(no_positions)?;
    let [data, detector_data] = FRAMES.map(String::from);
    let shaped = file.first_of(&[item("xyz_map"), data, detector_data, item("mask")])?;
    let shaped = shaped.ok_or_else(|| error!(File, "dataset {} is missing", FRAMES[0]))?;
    Ok(shaped.shape()[shaped.shape().len().saturating_sub(n_axes)..].to_vec())
}

/// The file's mask, if it has one, and a warning if that changes from frame to frame.
pub fn read_mask(file: &File, n_pixels: usize) -> Result<Option<(Vec<u8>, Option<String>)>> {
    let pixels = Pixels::new(file, n_pixels)?;
    let (mask, warning) = match file.first_of(&[item("mask"), item("good_pixels")])? {
        Some(dataset) => mask::cxi(&dataset, pixels.n_stored())?,
        None if pixels.kept.is_some() => (memory::zeros(pixels.n_stored())?, None),
        None => return Ok(None),
    };
    Ok(Some((pixels.spread(mask, BAD)?, warning)))
}

pub fn read_backgrounds(file: &File, n_pixels: usize) -> Result<Vec<f64>> {
    let Some(dataset) = file.first_of(&[item("background"), item("data_white")])? else {
        return Ok(Vec::new());
    };
    let pixels = Pixels::new(file, n_pixels)?;
    pixels.spread(background::images(&dataset, pixels.n_stored())?, 0.0)
}

/// The positions of frames of this shape, if the file has any. Mask and backgrounds are left empty.
pub fn read_positions(file: &File, shape: &[usize]) -> Result<Option<Geometry>> {
    if frame_axes(file)?.is_none() {
        return Ok(None);
    }
    let mut geometry = Geometry::unplaced("CXI detector", shape)?;
    let size = |name| {
        Ok(file.optional_number(&item(name))?.filter(|size| size.is_normal() && *size > 0.0))
    };
    let (x_size, y_size, area) =
        (size("x_pixel_size")?, size("y_pixel_size")?, size("pixel_area")?);
    let pixels = Pixels::new(file, geometry.n_pixels())?;
    let metres = match file.first_of(&[item("xyz_map")])? {
        Some(map) => {
            ensure!(
                map.n_rows() == 3 && map.len() == 3 * pixels.n_stored(),
                File,
                "xyz_map is {}, but the frames have {} pixels",
                shape_text(map.shape()),
                pixels.n_stored()
            );
            pixels.spread(map.read()?, f64::NAN)?
        }
        None => from_corners(file, shape, x_size.or(y_size).zip(y_size.or(x_size)))?,
    };
    let n = geometry.n_pixels();
    let (x, y, z) = (&metres[..n], &metres[n..2 * n], &metres[2 * n..]);
    let pixel_size = x_size.or(y_size).or(area.map(f64::sqrt)).or_else(|| pitch(x, y));
    let pixel_size =
        pixel_size.ok_or_else(|| error!(File, "dataset {} is missing", item("x_pixel_size")))?;
    let placed = || z.iter().filter(|z| z.is_finite());
    let mean_z = placed().sum::<f64>() / placed().count() as f64;
    for i in 0..n {
        (geometry.x[i], geometry.y[i]) = (x[i] / pixel_size, y[i] / pixel_size);
        geometry.depth[i] = (z[i] - mean_z) * mean_z.signum() / pixel_size;
    }
    // Positions within the detector's own plane leave the distance to its own dataset.
    let in_plane = mean_z.abs() < pixel_size;
    let distance = if in_plane { size("distance")? } else { Some(mean_z.abs()) };
    geometry.distance = distance.map(|metres| metres / pixel_size);
    geometry.pixel_size = Some(pixel_size);
    if let Some(areas) = file.first_of(&[item("pixel_area")])?.filter(|areas| areas.len() > 1) {
        geometry.area = pixels.spread(areas.read_exactly(pixels.n_stored(), "pixels")?, 0.0)?;
    }
    Ok(Some(geometry))
}

/// Positions, mask and backgrounds of a file that serves as a detector only.
pub fn read(file: &File) -> Result<Geometry> {
    let mut geometry = read_positions(file, &frame_shape(file)?)?.ok_or_else(no_positions)?;
    if let Some((mask, warning)) = read_mask(file, geometry.n_pixels())? {
        geometry.mask = mask;
        geometry.warnings.extend(warning);
    }
    geometry.backgrounds = read_backgrounds(file, geometry.n_pixels())?;
    Ok(geometry)
}

/// The median step between neighbouring pixels.
fn pitch(x: &[f64], y: &[f64]) -> Option<f64> {
    let steps = (1..x.len()).map(|i| (x[i] - x[i - 1]).hypot(y[i] - y[i - 1]));
    let mut steps: Vec<_> = steps.filter(|step| step.is_normal()).take(1001).collect();
    steps.sort_by(f64::total_cmp);
    steps.get(steps.len() / 2).copied()
}

/// x, y and z of every pixel's centre, from each module's corner and basis vectors.
fn from_corners(file: &File, shape: &[usize], sizes: Option<(f64, f64)>) -> Result<Vec<f64>> {
    let [modules @ .., n_slow, n_fast] = shape else {
        return Err(error!(File, "corner_position needs frames with a slow and a fast axis"));
    };
    let (n_modules, n_pixels) = (volume(modules), volume(shape));
    let vectors =
        |name, count| file.dataset(&item(name))?.read_exactly::<f64>(count, "values to give");
    let corners = vectors("corner_position", 3 * n_modules)?;
    let bases = match (file.has(&item("basis_vectors")), sizes) {
        (true, _) => vectors("basis_vectors", 6 * n_modules)?,
        (false, Some((x, y))) => [0.0, -y, 0.0, -x, 0.0, 0.0].repeat(n_modules),
        (false, None) => return Err(error!(File, "dataset {} is missing", item("x_pixel_size"))),
    };
    memory::collect((0..3 * n_pixels).map(|index| {
        let (axis, pixel) = (index / n_pixels, index % n_pixels);
        let (module, slow, fast) =
            (pixel / n_fast / n_slow, pixel / n_fast % n_slow, pixel % n_fast);
        corners[3 * module + axis]
            + (slow as f64 + 0.5) * bases[6 * module + axis]
            + (fast as f64 + 0.5) * bases[6 * module + 3 + axis]
    }))
}
