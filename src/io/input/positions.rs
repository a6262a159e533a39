//! Where a run's pixel positions come from, and whether all its files agree with them.

use std::path::{Path, PathBuf};

use super::survey::Survey;
use crate::data::Detector;
use crate::error::{Result, bail, ensure};
use crate::io::filter::Picker;
use crate::io::geometry::crystfel::Panels;
use crate::io::geometry::file::{DetectorFile, has_own_positions, own_positions};
use crate::io::geometry::{FileGeometry, cxi, is_same_scale};
use crate::io::photons::{self, PhotonFile};
use crate::io::settings::InputSettings;
use crate::io::warnings::Warnings;
use crate::io::{h5, in_file, units, wavelength};

/// Whether the settings or the photon file say where its pixels are.
pub fn has_positions(photons: &Path, settings: &InputSettings) -> Result<bool> {
    if settings.detector.is_some() || settings.beam_centre.is_some() {
        return Ok(true);
    }
    let photons = PhotonFile::open(photons, settings)?;
    // Many a NeXus file gives only part of a geometry, and its frames can still be described.
    let is_whole = |own: FileGeometry| own.distance.is_some() || settings.distance.is_some();
    Ok(photons.hdf5.as_ref().is_some_and(cxi::has_positions)
        || of_photons(&photons, settings).is_ok_and(|own| own.is_some_and(is_whole)))
}

/// Whether a photon file says where its pixels are, if only with the settings' help.
pub fn brings_positions(photons: &PhotonFile, settings: &InputSettings) -> bool {
    is_grid(photons, settings) || photons.hdf5.as_ref().is_some_and(has_own_positions)
}

/// Opens the first photon file as a CrystFEL geometry describes it, and adds that to the settings.
fn open_with_panels(
    path: &Path,
    panels: &Panels,
    settings: &mut InputSettings,
) -> Result<PhotonFile> {
    if let (None, Ok(file)) = (&settings.dataset, h5::File::open(path)) {
        // A file that was made from the one that the geometry describes may lack its dataset.
        let is_stack = |name: &str| file.shape_of(name).is_some_and(|shape| shape.len() > 1);
        let name = match (&panels.dataset, photons::has_frames(&file)) {
            (Some(name), true) => {
                Some(name.as_str()).filter(|name| is_stack(name) || name.contains('%'))
            }
            (Some(name), false) => Some(name.as_str()),
            (None, has_frames) => Some("/data/data").filter(|name| !has_frames && is_stack(name)),
        };
        name.map(|name| settings.set("dataset", name)).transpose()?;
    }
    let is_dropped = settings.bad_values.as_ref().is_some_and(Vec::is_empty);
    if !is_dropped && !panels.values.flagged.is_empty() {
        let given = settings.given.get("bad_values").into_iter();
        let all = Vec::from_iter(given.chain(&panels.values.flagged).cloned());
        settings.set("bad_values", &all.join(","))?;
    }
    let mut photons = PhotonFile::open(path, settings)?;
    let stack = photons.hdf5.as_ref().and_then(|home| home.stack.as_ref());
    let stored = stack.filter(|_| settings.frame_axes.is_none());
    if let Some(axes) = stored.map(|stack| panels.frame_axes(&stack.shape)).transpose()?.flatten() {
        // Whether the first axis counts frames follows, for each file, from the number of pixels.
        if axes.last() > Some(&0) {
            let list: Vec<_> = axes.iter().map(usize::to_string).collect();
            settings.set("frame_axes", &list.join(","))?;
        }
        photons.set_frame_axes(axes)?;
    }
    Ok(photons)
}

/// A plain grid, with the pixel size and distance that the file states.
fn grid(photons: &PhotonFile, [_, centre_row]: [f64; 2]) -> Result<FileGeometry> {
    let mut grid = FileGeometry::grid(&photons.layout.frame.lengths)?;
    let Some(home) = &photons.hdf5 else { return Ok(grid) };
    let Some([width, height]) = cxi::pixel_sizes(home)? else { return Ok(grid) };
    let stretch = if photons.layout.frame.is_x_slow { width / height } else { height / width };
    grid.y.iter_mut().for_each(|y| *y += (*y - centre_row) * (stretch - 1.0));
    grid.pixel_size = Some(if photons.layout.frame.is_x_slow { height } else { width });
    grid.distance =
        home.distance(Some(width)).zip(grid.pixel_size).map(|(metres, size)| metres / size);
    grid.correction = grid.correction.filter(|_| grid.distance.is_none());
    Ok(grid)
}

/// Whether a beam centre makes a plain grid of this file, as it does of any image but CXI's.
fn is_grid(photons: &PhotonFile, settings: &InputSettings) -> bool {
    settings.beam_centre.is_some()
        && is_image(photons)
        && !photons.hdf5.as_ref().is_some_and(cxi::has_positions)
}

fn is_image(photons: &PhotonFile) -> bool {
    matches!(photons.layout.frame.lengths[..], [_, _] | [1, _, _])
}

/// The positions that a photon file gives by itself.
fn of_photons(photons: &PhotonFile, settings: &InputSettings) -> Result<Option<FileGeometry>> {
    in_file(&photons.path, || match (settings.beam_centre, &photons.hdf5) {
        (Some(centre), _) if is_grid(photons, settings) => grid(photons, centre).map(Some),
        (_, Some(home)) => own_positions(home, &photons.layout.frame),
        (_, None) => Ok(None),
    })
}

/// Positions from the first of: the detector file, the first photon file, `fallback`. With them
/// come a CrystFEL geometry's panels, and the name of their source.
pub fn find(
    first: Option<&PathBuf>,
    settings: &mut InputSettings,
    fallback: Option<&Detector>,
    warnings: &mut Warnings,
) -> Result<(FileGeometry, Option<Panels>, String)> {
    let detector = settings.detector.as_deref().map(DetectorFile::open).transpose()?;
    let first = first.map(|path| match &detector {
        Some(DetectorFile::Panels(panels)) => open_with_panels(path, panels, settings),
        _ => PhotonFile::open(path, settings),
    });
    let mut first = first.transpose()?;
    if let Some(first) = &mut first {
        // What is wrong with the filter shows later, once the frames' axes are sure.
        let _ = Picker::new(settings)?.pick(first);
    }
    if let Some((detector, path)) = detector.zip(settings.detector.as_ref()) {
        let name = path.display().to_string();
        return in_file(path, || match detector {
            DetectorFile::Panels(panels) => {
                let has_readings = settings.photon_value.is_none()
                    && first.as_ref().is_some_and(|first| !first.layout.are_counts);
                let gain = panels.values.gain.as_ref().filter(|_| has_readings);
                warnings
                    .add(&name, gain.map(|key| units::taken_as_photons(&format!("it has {key}"))));
                let geometry = panels.place(first.as_ref(), settings.distance.is_some())?;
                Ok((geometry, Some(*panels), name))
            }
            other => Ok((other.place(first.as_ref(), settings)?, None, name)),
        });
    }
    let own = first.as_ref().map(|first| of_photons(first, settings)).transpose()?.flatten();
    let (geometry, name) = match (own, fallback, first) {
        (Some(geometry), _, Some(first)) => (geometry, first.path.display().to_string()),
        (_, Some(detector), _) => {
            (FileGeometry::of_detector(detector)?, "the plan's detector".into())
        }
        (.., Some(first)) => bail!(
            Argument,
            "{}: it has no pixel positions; give --detector{}",
            first.path.display(),
            if is_image(&first) { ", or --beam-centre for a plain grid of pixels" } else { "" }
        ),
        (.., None) => bail!(Argument, "there is neither a photon file nor a detector to read"),
    };
    Ok((geometry, None, name))
}

/// What sets the size and centre of a file's patterns, beside the positions that it gives.
pub struct Setup {
    /// The wavelength, and its dataset.
    beam: Option<(String, f64)>,
    /// The camera length and shifts that a CrystFEL geometry takes from the file.
    pose: [Option<f64>; 3],
}

impl Survey<'_> {
    /// A run has one geometry, which must hold for each of its files.
    pub(super) fn compare_setup(
        &mut self,
        photons: &PhotonFile,
        first: &mut Option<Setup>,
    ) -> Result<()> {
        let (settings, place) = (&self.settings, photons.path.display());
        if settings.detector.is_none()
            && let Some(home) = &photons.hdf5
            && (has_own_positions(home) || is_grid(photons, settings))
            && let Some(own) = of_photons(photons, settings)?
        {
            let name = &self.detector_name;
            ensure!(
                own.has_positions_of(&self.geometry),
                File,
                "{place}: its pixels lie elsewhere than those of {name}; run the files apart, or give one --detector for all"
            );
            ensure!(
                settings.distance.is_some() || own.has_distance_of(&self.geometry),
                File,
                "{place}: its detector is at another distance than that of {name}; run the files apart, or give one --distance for all"
            );
        }
        let pose = |panels: &Panels| panels.pose(Some(photons), settings.distance.is_some()).ok();
        let pose = self.panels.as_ref().and_then(pose).unwrap_or_default();
        let beam = photons.hdf5.as_ref().and_then(|home| {
            let (before, beam) = (home.take_warnings(), wavelength::of_file(home));
            let is_known = settings.wavelength.or(self.geometry.wavelength).is_some();
            let of_beam = home.take_warnings().into_iter().filter(|_| !is_known);
            before.into_iter().chain(of_beam).for_each(|warning| home.warn(warning));
            beam
        });
        let own = Setup { beam, pose };
        let Some(first) = first else {
            let stated = own.beam.as_ref().map(|(_, metres)| *metres);
            // A file that only lends its pixels may have been taken in another beam.
            self.geometry.wavelength = match self.panels {
                Some(_) => self.geometry.wavelength.or(stated),
                None => stated.or(self.geometry.wavelength),
            };
            *first = Some(own);
            return Ok(());
        };
        let pixel = self.geometry.pixel_size.unwrap_or(0.0);
        let distance = self.geometry.mean_distance().unwrap_or(0.0) * pixel;
        let moved = [0, 1, 2]
            .map(|k| own.pose[k].zip(first.pose[k]).map_or(0.0, |(own, first)| own - first));
        if !is_same_scale(distance, distance + moved[0]) || moved[1].hypot(moved[2]) > 0.1 * pixel {
            let warning =
                "its clen or detector_shift differs from the first file's, which serves for all";
            self.warnings.one(&place, warning);
        }
        if let Some(((name, own), (first_name, first))) = own.beam.zip(first.beam.as_ref())
            && name == *first_name
            && !is_same_scale(*first, own)
        {
            let warning = format!(
                "its {name} differs from the first file's, so its patterns have another size"
            );
            self.warnings.one(&place, warning);
        }
        Ok(())
    }
}
