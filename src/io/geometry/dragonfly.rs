//! Dragonfly's detector files, which hold each pixel's place on the Ewald sphere.

use std::path::Path;

use super::FileGeometry;
use crate::data::detector::{BAD, GOOD};
use crate::data::{Detector, memory};
use crate::error::{Result, bail, ensure, error};
use crate::io::home::Home;
use crate::io::settings::InputSettings;
use crate::io::shapes::FrameShape;
use crate::io::{background, h5, mask, text};

/// qx, qy, qz and corr.
type Columns = [Vec<f64>; 4];

pub fn read_hdf5(home: &Home) -> Result<FileGeometry> {
    let file = &home.file;
    let frame = FrameShape::plain(file.dataset("qx")?.shape());
    let mut geometry = FileGeometry::unplaced("Dragonfly detector, HDF5", &frame.lengths)?;
    let column = |name| {
        let dataset = file.dataset(name)?;
        let values = dataset.read_exactly::<f64>(frame.n_pixels(), "pixels")?;
        frame.leading_axes(&format!("dataset {name}"), dataset.shape()).map(|_| values)
    };
    let columns = [column("qx")?, column("qy")?, column("qz")?, column("corr")?];
    geometry.mask = mask::dragonfly(&column("mask")?)?;
    if file.has("background") {
        geometry.backgrounds = background::images(home, "background", &frame, None)?;
    }
    let distances = file.optional_number("detd")?.zip(file.optional_number("ewald_rad")?);
    place(geometry, columns, distances)
}

pub fn parse_text(text: &str) -> Result<FileGeometry> {
    let mut lines = text::lines(text, &['#', '%', '!']).filter(|(_, line)| !line.starts_with(';'));
    let (number, line) = lines.next().ok_or_else(|| error!(File, "it holds no detector"))?;
    let header: Vec<_> = text::fields(line).collect();
    let parsed = match header[..] {
        [pixels] => text::whole(pixels).map(|n_pixels| (n_pixels, None)),
        [pixels, detd, ewald_rad] => {
            text::whole(pixels).zip(text::finite(detd).zip(text::number(ewald_rad)).map(Some))
        }
        _ => None,
    };
    let (n_pixels, distances) = parsed.ok_or_else(|| {
        let line = text::quoted(line);
        error!(File, "line {number}: a detector starts with `pixels detd ewald_rad`, not {line}")
    })?;
    let (mut columns, mut masks) = (Columns::default(), Vec::new());
    for (number, line) in lines.filter(|(_, line)| text::fields(line).next().is_some()) {
        let row: Option<Vec<f64>> = text::fields(line).map(text::number).collect();
        let row = row.filter(|row| row.len() == 5).ok_or_else(|| {
            let line = text::quoted(line);
            error!(File, "line {number}: a row is five numbers, `qx qy qz corr mask`, not {line}")
        })?;
        for (column, value) in columns.iter_mut().chain([&mut masks]).zip(row) {
            memory::push(column, value)?;
        }
    }
    let n_rows = masks.len();
    let is_whole = n_rows == n_pixels;
    ensure!(is_whole, File, "its header promises {n_pixels} pixels, but it has {n_rows} rows");
    let mut geometry = FileGeometry::unplaced("Dragonfly detector, text", &[n_pixels])?;
    geometry.mask = mask::dragonfly(&masks)?;
    place(geometry, columns, distances)
}

/// Speaks up where the mask may have 1 as good. A small ring to orient on is common.
pub fn question_mask(mask: &[u8], settings: &InputSettings) -> Option<String> {
    let n_good = mask.iter().filter(|&&value| value == GOOD).count();
    let n_used = mask.iter().filter(|&&value| value != BAD).count();
    let is_flagged = mask::Rule::of_settings(settings).is_some() && settings.mask_dataset.is_none();
    (settings.mask.is_none() && (is_flagged || 10 * n_good < n_used)).then(|| {
        format!(
            "its mask orients on the {n_good} of {n_used} usable pixels that hold 0; \
             --mask-polarity and --bad-bits apply to it only if it is given as --mask"
        )
    })
}

/// Projects the sphere back onto the detector. `distances` are detd and ewald_rad.
fn place(
    mut geometry: FileGeometry,
    columns: Columns,
    distances: Option<(f64, f64)>,
) -> Result<FileGeometry> {
    let [qx, qy, qz, correction] = columns;
    let usable = || (0..qx.len()).filter(|&i| geometry.mask[i] != BAD && correction[i] != 0.0);
    if let Some(i) = usable().find(|&i| !(qx[i] + qy[i] + qz[i]).is_finite()) {
        bail!(File, "pixel {i}: qx, qy and qz must be finite");
    }
    let sum_qz: f64 = usable().map(|i| qz[i]).sum();
    let (detd, ewald_rad) = match distances.filter(|&given| given != (0.0, 0.0)) {
        // A flat sphere marks a detector made for 2D work, whose qx and qy are the positions.
        Some((detd, f64::INFINITY)) => {
            geometry.distance = Some(detd).filter(|detd| detd.is_finite() && *detd > 0.0);
            return Ok(FileGeometry { x: qx, y: qy, correction: Some(correction), ..geometry });
        }
        Some((detd, ewald_rad)) => {
            ensure!(
                [detd, ewald_rad].iter().all(|length| length.is_finite() && *length > 0.0),
                File,
                "detd and ewald_rad must be positive, not {detd} and {ewald_rad}"
            );
            (geometry.distance, geometry.ewald_radius) = (Some(detd), Some(ewald_rad));
            (detd, ewald_rad)
        }
        None => {
            // On a sphere through the origin, |q|^2 = 2 radius |qz|.
            let sum_q2: f64 = usable().map(|i| qx[i].powi(2) + qy[i].powi(2) + qz[i].powi(2)).sum();
            let radius = (sum_q2 / (2.0 * sum_qz.abs())).min(1e30);
            let warning =
                "it gives no detd and ewald_rad, so positions are in the unit of qx and qy";
            geometry.warnings.push(warning.into());
            (radius, radius)
        }
    };
    let towards_detector = if sum_qz > 0.0 { -1.0 } else { 1.0 };
    for i in 0..qx.len() {
        let along_beam = ewald_rad + towards_detector * qz[i];
        ensure!(
            along_beam > 0.0 || geometry.mask[i] == BAD || correction[i] == 0.0,
            File,
            "pixel {i}: qz is {}, which is behind the sample for ewald_rad {ewald_rad}",
            qz[i]
        );
        (geometry.x[i], geometry.y[i]) = (qx[i] * detd / along_beam, qy[i] * detd / along_beam);
    }
    geometry.correction = Some(correction);
    Ok(geometry)
}

/// Writes the HDF5 form of a detector at `distance`, in the unit of its positions. A voxel of
/// Dragonfly's model is `voxel_size` of those wide.
pub fn write(path: &Path, detector: &Detector, distance: f64, voxel_size: f64) -> Result<()> {
    let n_pixels = detector.n_pixels();
    let radius = distance / voxel_size;
    let shrink = |i: usize| radius / detector.radius(i).hypot(distance);
    let column = |value: &dyn Fn(usize) -> f64| memory::collect((0..n_pixels).map(value));
    h5::write(path, |file| {
        file.list("qx", &column(&|i| detector.x[i] * shrink(i))?)?;
        file.list("qy", &column(&|i| detector.y[i] * shrink(i))?)?;
        file.list("qz", &column(&|i| distance * shrink(i) - radius)?)?;
        file.list("corr", &detector.correction)?;
        file.list("mask", &detector.mask)?;
        file.scalar("detd", distance)?;
        file.scalar("ewald_rad", radius)
    })
}
