//! Where a CXI file puts its pixels.

use super::FileGeometry;
use crate::data::detector::MAX_PIXELS;
use crate::data::memory;
use crate::error::{Result, bail, ensure};
use crate::io::home::Home;
use crate::io::images::Images;
use crate::io::shapes::{AxisNames, FrameShape, agree, is_x_slow, long_axes};
use crate::io::{shape_text, units, volume};

/// A member of the first detector's group.
pub fn item(name: &str) -> String {
    format!("/entry_1/instrument_1/detector_1/{name}")
}

/// The pixels that a sparse CXI file keeps. Its detector arrays hold only these.
pub struct KeptPixels {
    pub frame_shape: Vec<usize>,
    pub pixels: Vec<usize>,
}

impl KeptPixels {
    pub fn read(home: &Home) -> Result<Option<Self>> {
        let Some(name) = home.item("pixel_indices") else { return Ok(None) };
        let indices = home.file.dataset(&name)?;
        let shape = home.file.dataset(&name.replace("pixel_indices", "frame_shape"))?;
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
            bail!(File, "pixel_indices holds {index}, outside the {n_pixels}-pixel frame");
        }
        let pixels = memory::collect(indices.iter().map(|&index| index as usize))?;
        Ok(Some(Self { frame_shape, pixels }))
    }
}

/// Maps the arrays of a detector's group onto whole frames.
pub struct StoredPixels {
    /// That of the arrays.
    pub shape: FrameShape,
    n_frame: usize,
    pub kept: Option<Vec<usize>>,
}

impl StoredPixels {
    fn whole(frame: &FrameShape) -> Self {
        Self { shape: frame.clone(), n_frame: frame.n_pixels(), kept: None }
    }

    /// Those of one dataset, which may lie outside that group.
    pub fn of(home: &Home, path: &str, frame: &FrameShape) -> Result<Self> {
        if home.is_detectors(path) { Self::new(home, frame) } else { Ok(Self::whole(frame)) }
    }

    pub fn new(home: &Home, frame: &FrameShape) -> Result<Self> {
        let Some(kept) = KeptPixels::read(home)? else { return Ok(Self::whole(frame)) };
        let (n_described, n_frame) = (volume(&kept.frame_shape), frame.n_pixels());
        ensure!(
            n_described == n_frame,
            File,
            "frame_shape has {n_described} pixels, but the frames have {n_frame}"
        );
        let shape = FrameShape::plain(&[kept.pixels.len()]);
        Ok(Self { shape, n_frame, kept: Some(kept.pixels) })
    }

    pub fn spread<T: Copy>(&self, images: Vec<T>, absent: T) -> Result<Vec<T>> {
        let Some(kept) = &self.kept else { return Ok(images) };
        let mut whole = memory::filled(images.len() / kept.len() * self.n_frame, absent)?;
        for (whole, image) in whole.chunks_mut(self.n_frame).zip(images.chunks(kept.len())) {
            kept.iter().zip(image).for_each(|(&pixel, &value)| whole[pixel] = value);
        }
        Ok(whole)
    }
}

pub fn has_positions(home: &Home) -> bool {
    home.item("xyz_map").or(home.item("corner_position")).is_some()
}

/// The shape of the frames that an `xyz_map` describes, whose x, y and z come first or last.
pub fn map_shape(home: &Home) -> Option<Vec<usize>> {
    match &home.file.shape_of(&home.item("xyz_map")?)?[..] {
        [3, pixels @ ..] | [pixels @ .., 3] | pixels => Some(pixels.to_vec()),
    }
}

/// How many modules `corner_position` describes. Its rows may instead, or also, be frames.
pub fn count_modules(home: &Home) -> Result<Option<usize>> {
    let Some(name) = home.item("corner_position") else { return Ok(None) };
    let corners = home.file.dataset(&name)?;
    let (shape, n_corners) = (corners.shape(), (corners.len() / 3).max(1));
    if let Some(names) = AxisNames::of(&home.file, &name, shape.len()) {
        let n_frames: usize = names.frame_axes().iter().map(|&axis| shape[axis]).product();
        return Ok(Some((n_corners / n_frames.max(1)).max(1)));
    }
    if shape.len() < 2 || shape[0] < 2 || n_corners < 2 {
        return Ok(Some(n_corners));
    }
    // Two modules cannot start within a pixel of each other.
    let pixel = pixel_sizes(home)?.map(|[x, _]| x);
    let (rows, scale) = (corners.rows::<f64>(0..2)?, home.metres_a_unit(&name, pixel)?);
    let (first, second) = rows.split_at(rows.len() / 2);
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() * scale <= pixel.unwrap_or(0.0);
    let are_frames = shape.len() == 3
        && home.file.shape_of(&home.frames).is_some_and(|data| data.len() == 4)
        || first.iter().zip(second).all(is_near);
    Ok(Some(if are_frames { n_corners / shape[0] } else { n_corners }))
}

/// Whether the file's positions, if it has any, are those of frames of this shape.
pub fn describes(home: &Home, frame: &[usize]) -> Result<Option<bool>> {
    if let Some(map) = map_shape(home) {
        return Ok(Some(volume(&map) == volume(frame)));
    }
    let is_whole = |n_modules| frame.len() >= 2 && volume(&frame[..frame.len() - 2]) == n_modules;
    Ok(count_modules(home)?.map(is_whole))
}

/// The width and height of a pixel in metres. One stands in for the other.
pub fn pixel_sizes(home: &Home) -> Result<Option<[f64; 2]>> {
    let (x, y) = (home.length("x_pixel_size", None)?, home.length("y_pixel_size", None)?);
    Ok(x.or(y).zip(y.or(x)).map(Into::into))
}

/// The side of a square pixel whose `pixel_area` is given.
fn side_of_area(home: &Home, name: &str) -> Result<Option<f64>> {
    let unit = home.unit(name).unwrap_or_else(|| "m".into());
    let metres = units::metres_in(unit.trim_end_matches(['2', '\u{b2}', '^', '*']));
    let side = home.typical(name)?.map(f64::sqrt).filter(|side| side.is_normal());
    Ok(side.zip(metres).map(|(side, metres)| side * metres))
}

/// The positions of frames of this shape. Mask and backgrounds are left empty.
pub fn read_positions(home: &Home, frame: &FrameShape) -> Result<FileGeometry> {
    let (stored, sizes) = (StoredPixels::new(home, frame)?, pixel_sizes(home)?);
    home.warn_of_unused_positions(&["geometry_1"]);
    let areas = home.item("pixel_area");
    let pixel_size = match (sizes, &areas) {
        (None, Some(name)) => side_of_area(home, name)?,
        _ => sizes.map(|[x, _]| x),
    };
    let metres = match home.item("xyz_map") {
        Some(name) => stored.spread(from_map(home, &name, &stored.shape, pixel_size)?, f64::NAN)?,
        None => from_corners(home, frame, sizes)?,
    };
    let distance = home.distance(pixel_size);
    let mut geometry =
        FileGeometry::from_metres("CXI detector", &frame.lengths, &metres, pixel_size, distance)?;
    if let Some(name) = areas.filter(|name| home.file.len_of(name) > Some(1)) {
        geometry.area =
            stored.spread(Images::of_dataset(home, &name, &stored.shape)?.read(0)?, 0.0)?;
    }
    Ok(geometry)
}

/// x, y and z of every pixel, one after another.
fn from_map(
    home: &Home,
    name: &str,
    frame: &FrameShape,
    pixel_size: Option<f64>,
) -> Result<Vec<f64>> {
    let (map, pixels) = (home.file.dataset(name)?, map_shape(home).unwrap_or_default());
    ensure!(
        map.len() == 3 * frame.n_pixels()
            && volume(&pixels) == frame.n_pixels()
            && agree(&pixels, &frame.lengths),
        File,
        "xyz_map is {}, but a frame is {}",
        shape_text(map.shape()),
        shape_text(&frame.lengths)
    );
    // A square's shape cannot show a swap, but the names of its axes can.
    let [own, frames] = [name, &home.frames].map(|name| is_x_slow(&home.file, name));
    let is_swapped = own.zip(frames).is_some_and(|(own, frames)| own != frames);
    ensure!(
        !(is_swapped && matches!(pixels[..], [.., slow, fast] if slow == fast)),
        File,
        "the axes of xyz_map have x and y in the other order than the frames'; transpose it to match"
    );
    let (values, scale) = (map.read::<f64>()?, home.metres_a_unit(name, pixel_size)?);
    let (n, is_first) = (frame.n_pixels(), map.n_rows() == 3);
    let place = |i: usize| if is_first { i } else { i % n * 3 + i / n };
    memory::collect((0..3 * n).map(|i| values[place(i)] * scale))
}

/// The same, from each module's corner and basis vectors.
fn from_corners(home: &Home, frame: &FrameShape, sizes: Option<[f64; 2]>) -> Result<Vec<f64>> {
    let [modules @ .., n_slow, n_fast] = &frame.lengths[..] else {
        bail!(File, "corner_position needs frames with a slow and a fast axis");
    };
    let (n_modules, n_pixels) = (volume(modules), frame.n_pixels());
    // Vectors that may come once for each frame.
    let vectors = |name: &str, width: usize, ends: &[&[usize]]| {
        let shape = home.file.dataset(name)?.shape().to_vec();
        ensure!(
            long_axes(&shape).len() < 2 || ends.iter().any(|end| shape.ends_with(end)),
            File,
            "dataset {name} is {}, but its shape must end in {}",
            shape_text(&shape),
            shape_text(ends[0])
        );
        let n_frames = home.stack.as_ref().map(|stack| stack.n_frames);
        ensure!(
            n_frames.is_none_or(|n_frames| [width, n_frames * width].contains(&volume(&shape))),
            File,
            "dataset {name} is {}, which does not fit frames of {}; --frame-axes says which axes count frames",
            shape_text(&shape),
            shape_text(&frame.lengths)
        );
        home.steady(name, width, home.metres_a_unit(name, sizes.map(|[x, _]| x))?)
    };
    let corners =
        vectors(&home.item("corner_position").unwrap_or_default(), 3 * n_modules, &[&[3]])?;
    let bases = match (home.item("basis_vectors"), sizes) {
        (Some(name), _) => {
            let shape = home.file.dataset(&name)?.shape().to_vec();
            let width = if volume(&shape) == 6 { 6 } else { 6 * n_modules };
            let mut bases = vectors(&name, width, &[&[2, 3], &[3, 2], &[6]])?;
            // Some writers store the two vectors as columns.
            for basis in bases.chunks_mut(6).filter(|_| shape.ends_with(&[3, 2])) {
                basis.copy_from_slice(&[0, 2, 4, 1, 3, 5].map(|k| basis[k]));
            }
            bases
        }
        (None, Some([x, y])) if frame.is_x_slow => vec![-x, 0.0, 0.0, 0.0, -y, 0.0],
        (None, Some([x, y])) => vec![0.0, -y, 0.0, -x, 0.0, 0.0],
        (None, None) => bail!(File, "it has neither basis_vectors nor x_pixel_size"),
    };
    memory::collect((0..3 * n_pixels).map(|index| {
        let (axis, pixel) = (index / n_pixels, index % n_pixels);
        let (module, slow, fast) =
            (pixel / n_fast / n_slow, pixel / n_fast % n_slow, pixel % n_fast);
        let basis = &bases[6 * module % bases.len()..];
        corners[3 * module + axis]
            + (slow as f64 + 0.5) * basis[axis]
            + (fast as f64 + 0.5) * basis[3 + axis]
    }))
}
