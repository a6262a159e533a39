//! Joins photon files, a detector, a mask and backgrounds into the input of one run.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::Array2;

use super::geometry::binning::Binning;
use super::geometry::{DetectorFile, Geometry, cxi};
use super::photons::{Counter, PhotonFile, Picks};
use super::result::Origin;
use super::settings::Settings;
use super::{background, failed, h5, in_file, mask, selection, shape_text};
use crate::data::detector::BAD;
use crate::data::frames::mix;
use crate::data::{Detector, Frames, memory};
use crate::error::{Result, ensure, error};

pub struct Input {
    pub detector: Detector,
    /// Those of `origin` from `first_frame` on; of several ranks, one's share.
    pub frames: Frames,
    pub first_frame: usize,
    /// `[background, pixel]`
    pub backgrounds: Array2<f64>,
    /// `[frame, background]`, for all the frames of `origin`.
    pub background_weights: Option<Vec<f64>>,
    /// 1 for each frame that the blacklist excludes.
    pub excluded: Option<Vec<f64>>,
    pub origin: Origin,
    pub warnings: Vec<String>,
}

impl Input {
    /// The places of `frames` among those of `origin`.
    pub fn share(&self) -> Range<usize> {
        self.first_frame..self.first_frame + self.frames.n_frames()
    }

    /// Notes the backgrounds and exclusions. Result files store the sum, so its recipe never changes.
    pub fn sum_up_start(&mut self) {
        let excluded =
            self.excluded.iter().flatten().enumerate().filter(|(_, value)| **value != 0.0);
        let words = self
            .backgrounds
            .iter()
            .map(|value| value.to_bits())
            .chain(excluded.map(|(d, _)| d as u64));
        self.origin.start_checksum = format!("{:016x}", words.fold(1, mix));
    }
}

/// What the headers say, before any frame is read.
pub struct Survey<'a> {
    paths: &'a [PathBuf],
    settings: &'a Settings,
    dataset: Option<String>,
    geometry: Geometry,
    binning: Option<Binning>,
    /// The file or object that the positions came from, for messages.
    detector_name: String,
    /// Whether the backgrounds are the photon files' own, so that their weights apply.
    has_own_backgrounds: bool,
    /// For each file, its number of frames and those that the filter picks.
    files: Vec<(usize, Option<Vec<bool>>)>,
    /// The lit pixels of the files that tell.
    n_entries: usize,
}

/// Whether the settings or the photon file say where its pixels are.
pub fn has_positions(photons: &Path, settings: &Settings) -> Result<bool> {
    if settings.detector.is_some() || settings.beam_centre.is_some() {
        return Ok(true);
    }
    in_file(photons, || {
        Ok(h5::is_hdf5(photons)? && cxi::frame_axes(&h5::File::open(photons)?)?.is_some())
    })
}

/// Positions from the first of: the detector file, the photon file, `fallback`, a plain grid.
fn find_positions(
    detector: Option<DetectorFile>,
    first: Option<&PhotonFile>,
    settings: &Settings,
    fallback: Option<&Detector>,
) -> Result<(Geometry, String)> {
    if let Some((detector, path)) = detector.zip(settings.detector.as_ref()) {
        return Ok((
            in_file(path, || detector.place(first, settings))?,
            path.display().to_string(),
        ));
    }
    let own = first.and_then(|first| Some((first, first.hdf5.as_ref()?)));
    if let Some((first, file)) = own
        && let Some(geometry) =
            in_file(&first.path, || cxi::read_positions(file, &first.layout.frame_shape))?
    {
        return Ok((geometry, first.path.display().to_string()));
    }
    let image = first.filter(|first| matches!(first.layout.frame_shape[..], [_, _] | [1, _, _]));
    match (fallback, image, first) {
        (_, Some(image), _) if settings.beam_centre.is_some() => {
            Ok((Geometry::grid(&image.layout.frame_shape)?, image.path.display().to_string()))
        }
        (Some(detector), ..) => {
            Ok((Geometry::of_detector(detector)?, "the plan's detector".into()))
        }
        (.., Some(first)) => Err(error!(
            Argument,
            "{}: it has no pixel positions; give --detector{}",
            first.path.display(),
            if image.is_some() { ", or --beam-centre for a plain grid of pixels" } else { "" }
        )),
        (.., None) => {
            Err(error!(Argument, "there is neither a photon file nor a detector to read"))
        }
    }
}

impl<'a> Survey<'a> {
    pub fn new(
        paths: &'a [PathBuf],
        settings: &'a Settings,
        fallback: Option<&Detector>,
    ) -> Result<Self> {
        let detector = settings.detector.as_deref().map(DetectorFile::open).transpose()?;
        let dataset = settings.dataset.clone().or_else(|| {
            // A CrystFEL geometry names a dataset, which a file that was made from it may not have.
            let name = detector.as_ref()?.dataset()?;
            let file = h5::File::open(paths.first()?).ok()?;
            (file.dataset(name).is_ok_and(|data| data.shape().len() > 1)
                || !super::photons::has_frames(&file))
            .then(|| name.to_owned())
        });
        let first =
            paths.first().map(|path| PhotonFile::open(path, dataset.as_deref())).transpose()?;
        let (geometry, detector_name) =
            find_positions(detector, first.as_ref(), settings, fallback)?;
        let has_own_backgrounds = settings.background.is_none() && geometry.backgrounds.is_empty();
        let mut survey = Self {
            paths,
            settings,
            dataset,
            geometry,
            binning: None,
            detector_name,
            has_own_backgrounds,
            files: Vec::new(),
            n_entries: 0,
        };
        let warnings = std::mem::take(&mut survey.geometry.warnings);
        warnings.iter().for_each(|warning| survey.warn(survey.detector_name.clone(), warning));
        // One at a time: a run may have more files than a process may keep open.
        for path in paths {
            survey.add(&survey.open(path)?)?;
        }
        survey.apply_settings()?;
        Ok(survey)
    }

    fn warn(&mut self, place: impl std::fmt::Display, warning: &str) {
        self.geometry.warnings.push(format!("{place}: {warning}"));
    }

    pub fn open(&self, path: &Path) -> Result<PhotonFile> {
        let mut file = PhotonFile::open(path, self.dataset.as_deref())?;
        file.expect_pixels(self.geometry.n_pixels(), &self.detector_name)?;
        let long_axes = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&n| n > 1));
        let (found, expected) =
            (long_axes(&file.layout.frame_shape), long_axes(&self.geometry.shape));
        // Modules may be stacked along the slow axis, but other rows mean that the axes are swapped.
        ensure!(
            found.len() < 2 || expected.len() < 2 || found.last() == expected.last(),
            File,
            "{}: its frames are {}, but {} describes {}",
            path.display(),
            shape_text(&found),
            self.detector_name,
            shape_text(&expected)
        );
        Ok(file)
    }

    /// Takes what a photon file brings beside its frames.
    fn add(&mut self, photons: &PhotonFile) -> Result<()> {
        let picks = self.settings.filter.as_deref().map(|name| photons.filter(name)).transpose()?;
        let is_first = self.files.is_empty();
        if picks.is_none() {
            self.n_entries += photons.layout.n_entries.unwrap_or(0);
        }
        self.files.push((photons.layout.n_frames, picks));
        let Some(file) = &photons.hdf5 else { return Ok(()) };
        let (place, n_pixels) = (photons.path.display(), self.geometry.n_pixels());
        in_file(&photons.path, || {
            if self.settings.detector.is_none()
                && !is_first
                && let Some(own) = cxi::read_positions(file, &photons.layout.frame_shape)?
            {
                ensure!(
                    own.has_positions_of(&self.geometry),
                    File,
                    "its pixels lie elsewhere than those of {}; run the files apart, or give one --detector for all",
                    self.detector_name
                );
            }
            if self.settings.mask.is_none()
                && let Some((mask, warning)) = cxi::read_mask(file, n_pixels)?
            {
                self.geometry.mask.iter_mut().zip(mask).for_each(|(all, own)| *all = own.max(*all));
                warning.inspect(|warning| self.warn(&place, warning));
            }
            if self.has_own_backgrounds {
                let own = cxi::read_backgrounds(file, n_pixels)?;
                let bits = bytemuck::cast_slice::<f64, u64>;
                if self.geometry.backgrounds.is_empty() {
                    self.geometry.backgrounds = own;
                } else if bits(&own) != bits(&self.geometry.backgrounds) {
                    self.warn(
                        &place,
                        "its background differs from the first one, which serves for all files",
                    );
                }
            }
            Ok(())
        })
    }

    fn apply_settings(&mut self) -> Result<()> {
        let (settings, n_pixels) = (self.settings, self.geometry.n_pixels());
        if let Some(path) = &settings.mask {
            let warning;
            (self.geometry.mask, warning) = mask::read(path, n_pixels)?;
            warning.inspect(|warning| self.warn(path.display(), warning));
        }
        if let Some(path) = &settings.background {
            let is_none = path.as_os_str() == "none";
            self.geometry.backgrounds =
                if is_none { Vec::new() } else { background::read(path, n_pixels)? };
        }
        let name = Path::new(&self.detector_name);
        in_file(name, || self.geometry.adjust(settings))?;
        // A fault in the detector should show before the frames are read.
        in_file(name, || self.geometry.detector())?;
        let side = settings.bin.filter(|&side| side > 1);
        self.binning = side.map(|side| Binning::new(&self.geometry, side)).transpose()?;
        Ok(())
    }

    /// 1 for each frame that the blacklist excludes.
    pub fn excluded(&self, origin: &Origin) -> Result<Option<Vec<f64>>> {
        let read = |path| {
            origin.of_frames(&selection::read_blacklist(path, Some(origin.n_file_frames()))?)
        };
        self.settings.blacklist.as_deref().map(read).transpose()
    }

    fn reopen(&self, path: &Path, n_frames: usize) -> Result<PhotonFile> {
        let file = self.open(path)?;
        ensure!(
            file.layout.n_frames == n_frames,
            File,
            "{}: it changed while it was read",
            path.display()
        );
        Ok(file)
    }

    /// Reads a range of the frames that the filter picks.
    pub fn frames(&self, wanted: Range<usize>, counter: &mut Counter) -> Result<Frames> {
        let binning = &self.binning;
        let mut frames =
            Frames::empty(binning.as_ref().map_or(self.geometry.n_pixels(), |bins| bins.n_bins))?;
        let n_stored: usize = self.files.iter().map(|file| file.0).sum();
        let n_entries = self.n_entries as f64 * (wanted.len() as f64 / n_stored as f64);
        frames.reserve(wanted.len(), if binning.is_some() { 0 } else { n_entries as usize })?;
        let mut places = 0..;
        for (path, (n_frames, picks)) in self.paths.iter().zip(&self.files) {
            let is_wanted = |d: usize| {
                picks.as_ref().is_none_or(|picks| picks[d])
                    && places.next().is_some_and(|place| wanted.contains(&place))
            };
            let picks = memory::collect((0..*n_frames).map(is_wanted))?;
            if !picks.contains(&true) {
                continue;
            }
            self.reopen(path, *n_frames)?.stream(Picks(Some(&picks)), counter, &mut |_, lit| {
                let target =
                    |pixel: u32| binning.as_ref().map_or(pixel, |bins| bins.bin_of[pixel as usize]);
                frames
                    .push_sparse(lit.iter().map(|lit| (target(lit.pixel).into(), lit.count.into())))
            })?;
        }
        Ok(frames)
    }

    /// `counter` has seen all the frames.
    pub fn into_input(
        self,
        origin: Origin,
        excluded: Option<Vec<f64>>,
        frames: Frames,
        first_frame: usize,
        counter: &Counter,
    ) -> Result<Input> {
        let weights = self.paths.iter().zip(&self.files).map(|(path, (n_frames, picks))| {
            self.background_weights(path, *n_frames, picks.as_deref())
        });
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let n_pixels = frames.n_pixels();
        let (geometry, detector, mut warnings) = self.finish(counter)?;
        let shape = (geometry.backgrounds.len() / n_pixels, n_pixels);
        let backgrounds = Array2::from_shape_vec(shape, geometry.backgrounds).map_err(failed)?;
        if weights.iter().any(Option::is_some) && weights.iter().any(Option::is_none) {
            warnings.push("only some files have background weights, so none are used".into());
        }
        let weights: Option<Vec<_>> = weights.into_iter().collect();
        let background_weights =
            weights.filter(|files| !files.is_empty()).map(|files| files.concat());
        let mut input = Input {
            detector,
            frames,
            first_frame,
            backgrounds,
            background_weights,
            excluded,
            origin,
            warnings,
        };
        input.sum_up_start();
        Ok(input)
    }

    pub fn counter(&self) -> Result<Counter> {
        let wanted = memory::collect(self.geometry.mask.iter().map(|&mask| mask != BAD))?;
        Counter::new(wanted, self.settings.photon_value)
    }

    /// The binned pixels, their detector and all warnings, once `counter` has seen the frames.
    pub fn finish(mut self, counter: &Counter) -> Result<(Geometry, Detector, Vec<String>)> {
        let mut warnings = std::mem::take(&mut self.geometry.warnings);
        warnings.extend(counter.warning());
        counter.dead_pixels().for_each(|pixel| self.geometry.mask[pixel] = BAD);
        let n_faults = background::clean(&mut self.geometry.backgrounds, &self.geometry.mask);
        if n_faults > 0 {
            warnings.push(format!(
                "{n_faults} NaN, infinite or negative background values were read as 0"
            ));
        }
        let geometry = match &self.binning {
            Some(binning) => binning.merge(&self.geometry)?,
            None => self.geometry,
        };
        let detector = in_file(Path::new(&self.detector_name), || geometry.detector())?;
        Ok((geometry, detector, warnings))
    }

    /// Where each frame will come from.
    pub fn origin(&self) -> Result<Origin> {
        let mut origin = Origin { settings: self.settings.given.clone(), ..Origin::default() };
        origin.settings.extend(self.dataset.clone().map(|name| ("dataset".into(), name)));
        origin.file_pixels = self.geometry.n_pixels();
        for (number, (path, (n_frames, picks))) in (0..).zip(self.paths.iter().zip(&self.files)) {
            origin.files.push(std::path::absolute(path).map_err(failed)?.to_string_lossy().into());
            origin.file_frames.push(*n_frames as i32);
            let picked = (0..*n_frames).filter(|&d| picks.as_ref().is_none_or(|picks| picks[d]));
            let count = picks.as_ref().map_or(*n_frames, |_| picked.clone().count());
            in_file(path, || {
                memory::reserve(&mut origin.source_file, count)?;
                memory::reserve(&mut origin.source_index, count)
            })?;
            origin.source_file.extend(std::iter::repeat_n(number, count));
            origin.source_index.extend(picked.map(|frame| frame as i32));
        }
        if let (Some(path), true) = (self.paths.first(), origin.source_index.is_empty()) {
            return Err(match &self.settings.filter {
                Some(name) => error!(File, "{}: the filter {name} picks no frame", path.display()),
                None => error!(File, "{}: it holds no frames", path.display()),
            });
        }
        Ok(origin)
    }

    fn background_weights(
        &self,
        path: &Path,
        n_frames: usize,
        picks: Option<&[bool]>,
    ) -> Result<Option<Vec<f64>>> {
        let n_images = self.geometry.backgrounds.len() / self.geometry.n_pixels();
        if !self.has_own_backgrounds || n_images == 0 {
            return Ok(None);
        }
        let name = cxi::BACKGROUND_WEIGHTS;
        let Some(file) = self.reopen(path, n_frames)?.hdf5.filter(|file| file.has(name)) else {
            return Ok(None);
        };
        in_file(path, || {
            let all = file
                .dataset(name)?
                .read_exactly::<f64>(n_frames * n_images, "frames times backgrounds")?;
            let mut weights = Vec::new();
            for (frame, row) in all
                .chunks(n_images)
                .enumerate()
                .filter(|(d, _)| picks.is_none_or(|picks| picks[*d]))
            {
                let are_weights = row.iter().all(|weight| weight.is_finite() && *weight >= 0.0);
                ensure!(
                    are_weights,
                    File,
                    "frame {frame}: {name} holds {row:?}, but a weight is 0 or more"
                );
                memory::reserve(&mut weights, n_images)?;
                weights.extend(row);
            }
            Ok(Some(weights))
        })
    }
}
