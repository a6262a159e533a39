//! Chooses the masks in a file, and the rule by which each is read.

mod judge;
mod rule;
mod search;

use std::path::Path;

use judge::Mask;
pub use judge::{Reader, merge};
pub use rule::{Rule, dragonfly};

use super::geometry::{FileGeometry, cxi};
use super::home::Home;
use super::images::Images;
use super::settings::InputSettings;
use super::shapes::FrameShape;
use super::{h5, in_file, npy};
use crate::data::detector::BAD;
use crate::data::memory;
use crate::error::{Result, ensure};

/// A mask that a CrystFEL geometry names, with its rule if the geometry gives one.
#[derive(Clone, PartialEq)]
pub struct Named {
    pub dataset: String,
    pub rule: Option<Rule>,
}

impl<'a> Reader<'a> {
    /// `used` marks the frames that take part, for a mask that has an image for each frame.
    pub fn new(
        geometry: &'a FileGeometry,
        frame: &'a FrameShape,
        settings: &'a InputSettings,
        used: &'a [bool],
    ) -> Self {
        Self { geometry, frame, settings, used, warnings: Vec::new() }
    }

    /// All the masks that a photon or detector file brings, and those that a geometry names in it.
    pub fn own(&mut self, home: &Home, named: &[Named]) -> Result<Option<Vec<u8>>> {
        let settings = self.settings;
        if settings.mask.is_none() {
            return self.of_home(home, named, false);
        }
        // They are replaced, and are read only to be compared. So they may be faulty, and a stack
        // of them is not worth its time.
        let plain = InputSettings::default();
        let mut quiet = Reader::new(self.geometry, self.frame, &plain, &[]);
        let n_pixels = self.frame.n_pixels();
        let is_one_image = |path: &String| home.file.len_of(path).is_some_and(|n| n <= n_pixels);
        let are_images = search::near_frames(home, self.frame).0.iter().all(is_one_image);
        let is_compared = are_images && named.is_empty();
        Ok(is_compared.then(|| quiet.of_home(home, &[], false).ok()?).flatten())
    }

    /// A file that is given as a mask. `named` is the dataset that a geometry names in it.
    pub fn file(&mut self, path: &Path, named: Option<&Named>) -> Result<Vec<u8>> {
        in_file(path, || {
            if h5::is_hdf5(path)? {
                let home = Home::new(h5::File::open(path)?, None);
                let mask = match named {
                    Some(named) => self.of_pattern(&home, named, true).map(|mask| mask.values)?,
                    None => self.of_home(&home, &[], true)?.unwrap_or_default(),
                };
                self.warnings.extend(home.take_warnings());
                return Ok(mask);
            }
            let (images, usual) = self.without_hdf5(path)?;
            let mut mask = self.decode("it", &images, Rule::of_polarity(self.settings), usual)?;
            self.question(&mut mask, true);
            Ok(mask.values)
        })
    }

    fn without_hdf5(&self, path: &Path) -> Result<(Images, Rule)> {
        if npy::is_npy(path)? {
            let images = Images::of_npy(path, self.frame)?;
            let first = images.read(0)?;
            let usual = match first.iter().copied().fold(0.0, f64::max) {
                _ if images.is_bool => Rule::ONE_IS_GOOD,
                2.0 if images.is_flat => Rule::Dragonfly,
                _ => Rule::ZERO_IS_GOOD,
            };
            return Ok((images, usual));
        }
        let (length, n_pixels) = (super::open(path)?.1, self.frame.n_pixels());
        ensure!(
            length == n_pixels as u64,
            File,
            "it is neither HDF5 nor NumPy's .npy, and a raw mask has a byte a pixel; \
             this has {length}, but the detector has {n_pixels} pixels"
        );
        let values = memory::collect(super::read_raw::<u8>(path)?.into_iter().map(f64::from))?;
        Ok((Images::of_values(values, self.frame), Rule::Dragonfly))
    }

    /// The datasets to read, each with whether a fault in it stops the run.
    fn choose(
        &mut self,
        home: &Home,
        named: &[Named],
        is_given: bool,
    ) -> Result<Vec<(Named, bool)>> {
        let required = |dataset| (Named { dataset, rule: None }, true);
        if let Some(dataset) = &self.settings.mask_dataset {
            return Ok(vec![required(dataset.clone())]);
        }
        let (mut found, mut others) = search::near_frames(home, self.frame);
        if is_given && found.is_empty() {
            return Ok(search::anywhere(home, self.frame)?.into_iter().map(required).collect());
        }
        let is_named = |path: &String| {
            let first = |named: &Named| home.file.expand(&named.dataset).into_iter().next();
            named.iter().filter_map(first).any(|name| home.file.is_same(&name, path))
        };
        found.retain(|path| !is_named(path));
        others.retain(|path| !is_named(path));
        self.warnings.extend(others.iter().map(|path| {
            format!("{path} may be a mask, but is not applied; --mask-dataset chooses it")
        }));
        let found = found.into_iter().map(|dataset| {
            let is_required = is_given || home.is_detectors(&dataset);
            (Named { dataset, rule: None }, is_required)
        });
        Ok(named.iter().map(|named| (named.clone(), false)).chain(found).collect())
    }

    fn of_home(&mut self, home: &Home, named: &[Named], is_given: bool) -> Result<Option<Vec<u8>>> {
        let chosen = self.choose(home, named, is_given)?;
        let mut masks = Vec::new();
        for (named, is_required) in &chosen {
            match self.of_pattern(home, named, chosen.len() == 1) {
                Ok(mask) => masks.push(mask),
                Err(cause) if *is_required => return Err(cause),
                Err(cause) => self.warnings.push(format!("a mask is not applied: {cause}")),
            }
        }
        masks.sort_by_key(|mask| mask.is_in_doubt);
        let mut masks = masks.into_iter();
        let Some(mut all) = masks.next() else {
            let stored = cxi::StoredPixels::new(home, self.frame)?;
            let all_but_kept = |kept: &Vec<usize>| stored.spread(memory::zeros(kept.len())?, BAD);
            return stored.kept.as_ref().map(all_but_kept).transpose();
        };
        for mask in masks {
            self.join(&mut all, mask, !named.is_empty());
        }
        Ok(Some(all.values))
    }

    /// One dataset, or one for each frame. Of several, the polarity rules those whose names do not.
    fn of_pattern(&mut self, home: &Home, named: &Named, is_alone: bool) -> Result<Mask> {
        let name = &named.dataset;
        let (flags, told) = (Rule::of_polarity(self.settings), named.rule.or(Rule::of_name(name)));
        let rule = if is_alone { flags.or(told) } else { told.or(flags) };
        let stored = cxi::StoredPixels::of(home, name, self.frame)?;
        let read = |reader: &mut Self, path: &str| {
            let images = Images::of_dataset(home, path, &stored.shape)?;
            let is_dragonfly = ["mask", "detector/mask"].contains(&path.trim_start_matches('/'));
            let usual = match () {
                () if images.is_bool => Rule::ONE_IS_GOOD,
                () if images.is_flat && is_dragonfly => Rule::Dragonfly,
                () => Rule::ZERO_IS_GOOD,
            };
            reader.decode(name, &images, rule, usual)
        };
        let paths = home.file.expand(name);
        let is_used = |(k, _): &(usize, _)| paths.len() != self.used.len() || self.used[*k];
        let paths: Vec<_> =
            paths.iter().enumerate().filter(is_used).map(|(_, path)| path).collect();
        let mut mask = read(self, paths.first().map_or(name, |path| path))?;
        for path in paths.iter().skip(1) {
            merge(&mut mask.values, &read(self, path)?.values);
            mask.is_in_doubt = false;
        }
        self.question(&mut mask, !home.is_detectors(name));
        mask.values = stored.spread(mask.values, BAD)?;
        Ok(mask)
    }
}
