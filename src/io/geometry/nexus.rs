//! NeXus files after NXmx: where the frames are, and where the pixels lie.

use super::{FileGeometry, cxi};
use crate::data::memory;
use crate::error::{Result, bail, ensure, error};
use crate::io::h5::File;
use crate::io::home::{Home, detectors, groups_of, joined, last_name, parent};
use crate::io::{shape_text, units, volume};

type Vector = [f64; 3];

/// The signal of the first entry's data group, or the blocks into which an Eiger splits it.
pub fn frames(file: &File) -> Option<String> {
    let entry = groups_of(file, "", "entry").into_iter().next()?;
    let attribute = |group: &str, name| file.text_attribute(group, name).into_iter().next();
    let default = attribute(&entry, "default").map(|name| joined(&entry, &name));
    let groups =
        default.into_iter().chain(groups_of(file, &entry, "data")).chain(detectors(file, &entry));
    let candidates = |group: String| {
        // A signal that names the first block stands for all of them.
        let signal = attribute(&group, "signal").filter(|name| !name.starts_with("data_0"));
        [signal.as_deref().unwrap_or("data"), "data_0%"].map(|name| joined(&group, name))
    };
    groups.flat_map(candidates).find(|name| !file.expand(name).is_empty())
}

fn modules(home: &Home) -> Vec<String> {
    let members = |group: &String| {
        Vec::from_iter(home.file.members(group).iter().map(|name| joined(group, name)))
    };
    let groups = home.detector.iter().flat_map(members);
    groups.filter(|group| home.file.has(&joined(group, "fast_pixel_direction"))).collect()
}

pub fn has_positions(home: &Home) -> bool {
    !modules(home).is_empty() || home.item("beam_center_x").is_some()
}

/// One link of a `depends_on` chain, in metres and radians.
struct Transformation {
    is_rotation: bool,
    amount: f64,
    vector: Vector,
    offset: Vector,
    next: Option<String>,
}

impl Transformation {
    fn read(home: &Home, path: &str) -> Result<Self> {
        let text = |name| home.file.text_attribute(path, name).into_iter().next();
        let vector = |name| Vector::try_from(home.file.number_attribute(path, name)).ok();
        let is_rotation = text("transformation_type").is_some_and(|kind| kind == "rotation");
        let scale = match home.unit(path) {
            _ if !is_rotation => home.metres_a_unit(path, None)?,
            None => 1f64.to_radians(),
            Some(unit) => units::radians_in(&unit)
                .ok_or_else(|| error!(File, "{path} has the unit {unit:?}, no known angle"))?,
        };
        let amount = home.steady(path, 1, scale)?[0];
        let offset = vector("offset").unwrap_or_default();
        let metres =
            match text("offset_units").filter(|unit| !unit.is_empty() && offset != [0.0; 3]) {
                Some(unit) => units::metres_in(&unit).ok_or_else(|| {
                    error!(File, "{path} has the offset_units {unit:?}, no known length")
                })?,
                None if is_rotation => 1.0,
                None => scale,
            };
        Ok(Self {
            is_rotation,
            amount,
            vector: vector("vector")
                .ok_or_else(|| error!(File, "{path} has no vector attribute"))?,
            offset: offset.map(|length| length * metres),
            next: text("depends_on")
                .filter(|name| name != ".")
                .map(|name| joined(parent(path), &name)),
        })
    }

    fn apply(&self, point: Vector) -> Vector {
        if !self.is_rotation || self.amount == 0.0 {
            return [0, 1, 2].map(|k| point[k] + self.amount * self.vector[k] + self.offset[k]);
        }
        let dot = |a: Vector, b: Vector| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let axis = self.vector.map(|part| part / dot(self.vector, self.vector).sqrt());
        let (sin, cos) = self.amount.sin_cos();
        // Rodrigues' formula.
        [0, 1, 2].map(|k| {
            let across =
                axis[(k + 1) % 3] * point[(k + 2) % 3] - axis[(k + 2) % 3] * point[(k + 1) % 3];
            point[k] * cos
                + across * sin
                + axis[k] * dot(axis, point) * (1.0 - cos)
                + self.offset[k]
        })
    }
}

/// A module's corner, and the step to its next pixel along `direction`, in the laboratory.
fn corner_and_step(home: &Home, direction: &str) -> Result<[Vector; 2]> {
    const MAX_LINKS: usize = 100;
    let first = Transformation::read(home, direction)?;
    let (mut points, mut next) = ([first.offset, first.apply([0.0; 3])], first.next);
    for _ in 0..MAX_LINKS {
        let Some(path) = next else {
            return Ok([points[0], [0, 1, 2].map(|k| points[1][k] - points[0][k])]);
        };
        let link = Transformation::read(home, &path)?;
        // One pixel direction may depend on the other, which is no step of the corner.
        if !last_name(&path).ends_with("_pixel_direction") {
            points = points.map(|point| link.apply(point));
        }
        next = link.next;
    }
    Err(error!(File, "the depends_on chain of {direction} is a loop"))
}

/// Writes the positions of a module's pixels into `metres`, which has all x, then all y and z.
fn place_module(home: &Home, module: &str, shape: &[usize], metres: &mut [f64]) -> Result<()> {
    let indices = |name: &str, absent: usize| {
        let Some(dataset) = home.file.first_of(&[joined(module, name)])? else {
            return Ok(vec![absent; shape.len()]);
        };
        // Some writers count the axis of frames too, and some leave out that of modules.
        let given = dataset.read::<u32>()?.into_iter().rev().map(|index| index as usize);
        let mut all = Vec::from_iter(given.chain(std::iter::repeat(absent)).take(shape.len()));
        all.reverse();
        Ok(all)
    };
    let (origin, mut size) = (indices("data_origin", 0)?, indices("data_size", 1)?);
    // Eiger's firmware gives the size of its one module as fast, slow.
    if !home.file.has(&joined(module, "data_size")) || size.iter().rev().eq(shape) {
        size = shape.to_vec();
    }
    let rank = shape.len();
    ensure!(
        rank >= 2
            && (0..rank).all(|axis| origin[axis] + size[axis] <= shape[axis])
            && volume(&size[..rank - 2]) == 1
            && indices("data_stride", 1)?.iter().all(|&stride| stride == 1),
        File,
        "{module}: {} pixels from {origin:?} are no plain rectangle in frames of {}",
        shape_text(&size),
        shape_text(shape)
    );
    let [corner, fast] = corner_and_step(home, &joined(module, "fast_pixel_direction"))?;
    let [_, slow] = corner_and_step(home, &joined(module, "slow_pixel_direction"))?;
    let first = origin.iter().zip(shape).fold(0, |i, (at, length)| i * length + at);
    for (axis, values) in metres.chunks_mut(volume(shape)).enumerate() {
        let rows = values[first..].chunks_mut(shape[rank - 1]).take(size[rank - 2]);
        for (row, values) in rows.enumerate() {
            for (column, value) in values[..size[rank - 1]].iter_mut().enumerate() {
                *value = corner[axis]
                    + (row as f64 + 0.5) * slow[axis]
                    + (column as f64 + 0.5) * fast[axis];
            }
        }
    }
    Ok(())
}

/// A flat detector across the beam. Seen from the sample, its first pixel is at the top left.
fn from_beam_centre(home: &Home, shape: &[usize], [width, height]: [f64; 2]) -> Result<Vec<f64>> {
    let ([n_rows, n_columns] | [1, n_rows, n_columns]) = shape else {
        bail!(File, "beam_center_x cannot place frames of {}", shape_text(shape));
    };
    let centre = |name: &str, pixel: f64| {
        let path = home.item(name).ok_or_else(|| error!(File, "{name} is missing"))?;
        // Without a unit it is in pixels: no beam is a metre from the detector's corner.
        let is_pixels =
            home.unit(&path).is_none() && home.typical(&path)?.is_some_and(|at| at.abs() >= 1.0);
        let scale = if is_pixels { pixel } else { home.metres_a_unit(&path, Some(pixel))? };
        Ok(home.steady(&path, 1, scale)?[0])
    };
    let (left, top) = (centre("beam_center_x", width)?, centre("beam_center_y", height)?);
    let n = n_rows * n_columns;
    memory::collect((0..3 * n).map(|i| match i / n {
        0 => left - ((i % n_columns) as f64 + 0.5) * width,
        1 => top - ((i % n / n_columns) as f64 + 0.5) * height,
        _ => 0.0,
    }))
}

pub fn read_positions(home: &Home, shape: &[usize]) -> Result<FileGeometry> {
    let (modules, sizes) = (modules(home), cxi::pixel_sizes(home)?);
    let metres = if modules.is_empty() {
        let sizes = sizes.ok_or_else(|| error!(File, "x_pixel_size is missing"))?;
        home.warn_of_unused_positions(&["x_pixel_offset", "y_pixel_offset"]);
        let chain =
            home.item("depends_on").and_then(|path| home.file.dataset(&path).ok()?.texts().ok());
        if chain.is_none_or(|chain| chain != ["."]) {
            home.warn_of_unused_positions(&["depends_on"]);
        }
        from_beam_centre(home, shape, sizes)?
    } else {
        let mut metres = memory::filled(3 * volume(shape), f64::NAN)?;
        modules.iter().try_for_each(|module| place_module(home, module, shape, &mut metres))?;
        metres
    };
    let pixel_size = sizes.map(|[width, _]| width);
    let distance = home.distance(pixel_size);
    FileGeometry::from_metres("NeXus detector", shape, &metres, pixel_size, distance)
}

/// How many axes a frame has, where the modules tell.
pub fn frame_rank(home: &Home) -> Option<usize> {
    home.file.len_of(&joined(modules(home).first()?, "data_origin"))
}
