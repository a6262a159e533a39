//! Keeping the faults that were found out of the run, and saying what they are.

use super::parts::Plan;
use super::run::shared;
use crate::cluster::Cluster;
use crate::data::detector::Calibration;
use crate::data::memory;
use crate::emc::faults::{self, Findings};
use crate::error::Result;
use crate::options::Method;

/// A warning lists so many pixels or frames.
const LISTED: usize = 5;

/// The first few items, and how many more there are.
fn list(items: &[usize], text: impl Fn(usize) -> String) -> String {
    let first = Vec::from_iter(items.iter().take(LISTED).map(|&item| text(item))).join(", ");
    match items.len().saturating_sub(LISTED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// To four digits, whatever the unit.
fn brief(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

impl Plan {
    /// Searches all frames if any is new to the search, and gives the warnings.
    ///
    /// A pixel stays faulty when the frames are replaced, since a few might not give it away.
    pub(super) fn screen(&mut self, cluster: &Cluster) -> Result<Vec<String>> {
        if !self.options.find_faults || self.options.method == Method::Classic {
            return self.forget_faults().map(|()| Vec::new());
        }
        let (frames, taking_part) = (&self.run.solution.values.frames, self.taking_part()?);
        let is_new = |frame: usize| taking_part[frame] && !frames[frame].screened;
        if !cluster.any((0..frames.len()).any(is_new))? {
            return Ok(Vec::new());
        }
        let found = self.on_pixels(cluster, faults::find)?;

        let first_frame = self.census().first_frame;
        let frames = self.run.unshared()?.values.frames.iter_mut().zip(taking_part);
        let mut has_changed = false;
        for (place, (frame, takes_part)) in (first_frame..).zip(frames) {
            let is_among = |places: &[usize]| places.binary_search(&place).is_ok();
            let spoilt = is_among(&found.flooded) || is_among(&found.flashing);
            has_changed |= spoilt != frame.spoilt;
            (frame.spoilt, frame.screened) = (spoilt, takes_part);
        }
        let has_changed = cluster.any(has_changed)?;
        let mut new_pixels = found.pixels.hot.iter().chain(&found.pixels.erratic).peekable();
        if has_changed || new_pixels.peek().is_some() {
            self.run.progress.reopen();
        }
        if new_pixels.peek().is_some() {
            let mut faulty = memory::collect(self.faulty_pixels())?;
            new_pixels.for_each(|&pixel| faulty[pixel] = true);
            self.run.calibration = shared(Calibration { faulty, ..**self.run.calibration });
        }
        self.describe_faults(&found, has_changed)
    }

    pub(super) fn faulty_pixels(&self) -> impl ExactSizeIterator<Item = bool> {
        (0..self.n_pixels()).map(|pixel| self.run.calibration.is_faulty(pixel))
    }

    fn forget_faults(&mut self) -> Result<()> {
        if self.run.calibration.faulty.contains(&true) {
            let faulty = Vec::new();
            self.run.calibration = shared(Calibration { faulty, ..**self.run.calibration });
        }
        if self.run.solution.values.frames.iter().any(|frame| frame.screened || frame.spoilt) {
            let frames = self.run.unshared()?.values.frames.iter_mut();
            frames.for_each(|frame| (frame.spoilt, frame.screened) = (false, false));
        }
        Ok(())
    }

    fn describe_faults(&self, found: &Findings, frames_are_news: bool) -> Result<Vec<String>> {
        let (detector, mut warnings) = (self.detector()?, Vec::new());
        let pixel =
            |i: usize| format!("{i} at ({}, {})", brief(detector.x[i]), brief(detector.y[i]));
        for (pixels, fault) in [
            (&found.pixels.hot, "count far more than their neighbours"),
            (&found.pixels.erratic, "flicker or saturate"),
        ] {
            if !pixels.is_empty() {
                warnings.push(format!(
                    "{} of {} pixels {fault}, and are ignored (see faulty_pixels and find_faults): pixel {}",
                    pixels.len(),
                    detector.n_pixels(),
                    list(pixels, pixel)
                ));
            }
        }
        if found.pixels.n_rough > 0 {
            warnings.push(format!(
                "{} pixels count far more than their neighbours, which is too many to be faults, so none is ignored: check the pixels' order and correction",
                found.pixels.n_rough
            ));
        }
        for (frames, fault) in [
            (&found.flooded, "are flooded with even light"),
            (&found.flashing, "have a strip or a module that flashes"),
        ] {
            if frames_are_news && !frames.is_empty() {
                warnings.push(format!(
                    "{} of {} frames {fault}, and are kept out of the model (see outlier and find_faults): frame {}",
                    frames.len(),
                    self.census().n_frames,
                    list(frames, |frame| frame.to_string())
                ));
            }
        }
        Ok(warnings)
    }
}
