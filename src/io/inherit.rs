//! The input settings of an earlier run, in so far as they suit the files that are read now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::h5;
use super::input::brings_positions;
use super::photons::PhotonFile;
use super::result::FrameOrigin;
use super::settings::{Filter, InputSettings, is_none};
use crate::error::Result;

const MASK: [&str; 4] = ["mask", "mask_dataset", "mask_polarity", "bad_bits"];
/// With the mask, these mean nothing for another detector.
const PLACING: [&str; 5] = ["detector", "beam_centre", "distance", "polarisation", "pixel_size"];
const RANGE: [&str; 3] = ["min_radius", "max_radius", "bin"];
const VALUES: [&str; 4] = ["dataset", "frame_axes", "photon_value", "bad_values"];

pub struct Inheritance {
    /// Those that were given, and those that were taken over.
    pub settings: InputSettings,
    /// The latter.
    pub taken: BTreeMap<String, String>,
    /// Whether no setting that was given changes which pixels are used.
    pub keeps_mask: bool,
    /// Whether none changes that, nor what is read on them.
    pub keeps_counts: bool,
    /// Whether the earlier run's backgrounds serve in place of any that the files bring.
    pub keeps_backgrounds: bool,
    pub warnings: Vec<String>,
}

/// Whether both name one file, or the first has moved to the second.
pub fn is_same_file(earlier: &Path, given: &Path) -> bool {
    match earlier.canonicalize() {
        Ok(earlier) => given.canonicalize().is_ok_and(|given| given == earlier),
        Err(_) => earlier.file_name() == given.file_name(),
    }
}

/// The earlier run's settings, while those that no longer apply are struck out.
struct Heir<'a> {
    origin: &'a FrameOrigin,
    given: &'a InputSettings,
    taken: BTreeMap<String, String>,
    keeps_backgrounds: bool,
    warnings: Vec<String>,
}

impl Heir<'_> {
    fn is_changed(&self, name: &str) -> bool {
        let earlier = self.origin.settings.get(name);
        self.given.given.get(name).is_some_and(|given| match (name, earlier) {
            ("detector" | "mask", Some(earlier)) => !is_same_file(earlier.as_ref(), given.as_ref()),
            _ => earlier != Some(given),
        })
    }

    /// Gives the flags that it has struck out, but for those that were given anew.
    fn strike(&mut self, names: &[&str]) -> Vec<String> {
        let struck = names.iter().filter(|name| self.taken.remove(**name).is_some());
        let lost = struck.filter(|name| !self.given.given.contains_key(**name));
        lost.map(|name| format!("--{}", name.replace('_', "-"))).collect()
    }

    fn strike_aloud(&mut self, names: &[&str], reason: &str) {
        let lost = self.strike(names).join(", ");
        self.warnings
            .extend((!lost.is_empty()).then(|| format!("{reason}, so its {lost} cannot serve")));
    }

    fn settings(&self) -> Result<InputSettings> {
        let mut settings = self.given.clone();
        let mut taken = self.taken.iter().filter(|(name, _)| !self.given.given.contains_key(*name));
        taken.try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    fn missing(&self, name: &str) -> Option<String> {
        let path = self.taken.get(name).filter(|_| !self.given.given.contains_key(name))?;
        (!is_none(path.as_ref()) && !Path::new(path).exists()).then(|| format!("{path} is missing"))
    }

    /// The result holds the detector, mask and backgrounds too, which serve if their files are gone.
    fn suit_detector(&mut self) {
        let is_own = |given: &PathBuf| {
            !self.taken.contains_key("detector")
                && self.origin.files.iter().any(|file| is_same_file(file.as_ref(), given))
        };
        let of_detector = [&PLACING[..], &MASK].concat();
        if self.is_changed("detector") && !self.given.detector.as_ref().is_some_and(is_own) {
            self.strike_aloud(&of_detector, "it was made with another detector file");
            self.strike(&["background"]);
            self.keeps_backgrounds = false;
        }
        if let Some(reason) = self.missing("detector") {
            self.strike_aloud(&of_detector, &reason);
        }
        if let Some(reason) = self.missing("mask") {
            self.strike_aloud(&MASK, &reason);
        }
        if self.is_changed("mask") {
            self.strike(&MASK);
        }
        if self.missing("background").is_some() {
            self.taken.insert("background".into(), "none".into());
        }
    }

    /// The frames may come in another format now, as those that `select` has copied do.
    fn suit_format(&mut self, first: &Path) -> Result<()> {
        let file = h5::is_hdf5(first).is_ok_and(|is| is).then(|| h5::File::open(first).ok());
        let lacks = |name: &str| file.iter().flatten().all(|file| file.expand(name).is_empty());
        if self.is_changed("dataset") || self.taken.get("dataset").is_some_and(|name| lacks(name)) {
            self.strike(&["dataset", "frame_axes"]);
        }
        if self.taken.get("mask_dataset").is_some_and(|name| lacks(name))
            && self.settings()?.mask.is_none()
        {
            self.strike(&MASK);
        }
        let filter = self.taken.get("filter").and_then(|text| Filter::parse(text));
        if filter.is_some_and(|filter| filter.file.is_some() || lacks(&filter.condition.name)) {
            self.strike_aloud(&["filter"], &format!("{} has no such flags", first.display()));
        }
        let settings = self.settings()?;
        let photons = PhotonFile::open(first, &settings);
        // A CrystFEL geometry may yet say where the frames are.
        let Ok(photons) = photons else { return Ok(()) };
        if photons.layout.are_counts {
            self.strike(&["photon_value", "frame_axes"]);
        }
        if settings.detector.is_none() && !brings_positions(&photons, &settings) {
            self.borrow_positions(&photons);
        }
        Ok(())
    }

    /// From the earlier run's first file if it can serve, and else from the result, whose detector
    /// has the settings in it already.
    fn borrow_positions(&mut self, photons: &PhotonFile) {
        let is_placed = |name: &&String| {
            let plain = InputSettings::default();
            PhotonFile::open(name.as_ref(), &plain)
                .is_ok_and(|file| brings_positions(&file, &plain))
        };
        let is_alike = photons.layout.n_pixels() == self.origin.file_pixels
            && !self.origin.settings.contains_key("detector");
        match self.origin.files.first().filter(|_| is_alike).filter(is_placed) {
            Some(name) => {
                self.taken.insert("detector".into(), name.clone());
                self.keeps_backgrounds = true;
            }
            None => drop(self.strike(&[&PLACING[..], &MASK, &RANGE, &["background"]].concat())),
        }
    }
}

/// Completes `given` for a run whose format is that of the file `first`. A blacklist is never taken
/// over, and the filter only if asked for: the result itself says which frames they left.
pub fn inherit(
    origin: &FrameOrigin,
    first: &Path,
    given: &InputSettings,
    with_filter: bool,
) -> Result<Inheritance> {
    let (taken, keeps_backgrounds) =
        (origin.settings.clone(), origin.settings.contains_key("background"));
    let mut heir = Heir { origin, given, taken, keeps_backgrounds, warnings: Vec::new() };
    heir.strike(if with_filter { &["blacklist"] } else { &["blacklist", "filter"] });
    heir.suit_detector();
    heir.suit_format(first)?;
    let is_kept = |names: &[&str]| !names.iter().any(|name| heir.is_changed(name));
    let keeps_mask = is_kept(&MASK) && is_kept(&RANGE) && is_kept(&["detector"]);
    let (keeps_counts, settings) = (keeps_mask && is_kept(&VALUES), heir.settings()?);
    let Heir { mut taken, warnings, keeps_backgrounds, .. } = heir;
    taken.retain(|name, _| !given.given.contains_key(name));
    let keeps_backgrounds = keeps_backgrounds && given.background.is_none();
    Ok(Inheritance { settings, taken, keeps_mask, keeps_counts, keeps_backgrounds, warnings })
}
