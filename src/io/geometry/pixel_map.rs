//! Cheetah's and Hummingbird's pixel maps: the datasets x, y and perhaps z.

use super::{FileGeometry, WIDEST_PIXEL, pitch};
use crate::data::memory;
use crate::error::{Result, error};
use crate::io::h5::File;
use crate::io::home::Home;
use crate::io::images::Images;
use crate::io::shapes::FrameShape;
use crate::io::units;

pub fn is_pixel_map(file: &File) -> bool {
    file.has("x") && file.has("y")
}

pub fn read(home: &Home) -> Result<FileGeometry> {
    let frame = FrameShape::plain(home.file.dataset("x")?.shape());
    let n = FileGeometry::count_pixels(&frame.lengths)?;
    let mut positions = memory::zeros(3 * n)?;
    for (name, values) in ["x", "y", "z"].iter().zip(positions.chunks_mut(n)) {
        if home.file.has(name) {
            values.copy_from_slice(&Images::of_dataset(home, name, &frame)?.read(0)?);
        }
    }
    let step = pitch(&positions[..n], &positions[n..2 * n])
        .ok_or_else(|| error!(File, "this pixel map puts all its pixels in one place"))?;
    let metres = match home.unit("x") {
        Some(unit) => units::metres_in(&unit),
        None => (step < WIDEST_PIXEL).then_some(1.0),
    };
    // Steps of one pixel are a little off in a turned module, or in single precision.
    let step = if (step - 1.0).abs() < 0.01 { 1.0 } else { step };
    let geometry =
        FileGeometry::from_metres("pixel map", &frame.lengths, &positions, Some(step), None)?;
    Ok(FileGeometry { pixel_size: metres.map(|metres| metres * step), ..geometry })
}
