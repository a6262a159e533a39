//! A loaded run that waits for its frames, and goes on where it stopped once it has them.

use std::ops::Range;

use ndarray::aview1;

use super::Plan;
use crate::data::{Stack, memory};
use crate::emc::{FrameValues, Search};
use crate::error::Result;

pub struct SavedRun {
    pub checksum: u64,
    /// Set aside while the plan holds other frames, which may be the first batches of the right
    /// ones, or one rank's share of them.
    set_aside: Option<SetAside>,
}

struct SetAside {
    values: FrameValues,
    search: Search,
    backgrounds: Stack,
    /// A rank learns that its frames are the right ones only in the next collective call. What the
    /// host has changed since it gave them must then hold: the problem, and these arrays.
    is_reopened: bool,
    arrays: Vec<(&'static str, Vec<f64>)>,
}

impl SavedRun {
    pub fn new(checksum: u64) -> Self {
        Self { checksum, set_aside: None }
    }
}

impl Plan {
    fn set_aside(&mut self) -> Option<&mut SetAside> {
        self.saved_run.as_mut()?.set_aside.as_mut()
    }

    /// Replaces the frames' values, and keeps the old ones if they are those of a loaded run.
    pub(super) fn replace_values(&mut self, values: FrameValues) -> Result<()> {
        let Some(run) = self.saved_run.as_mut().filter(|_| self.frames.is_none()) else {
            self.state.values = values;
            return Ok(());
        };
        run.set_aside = Some(SetAside {
            backgrounds: self.state.model.backgrounds.duplicate()?,
            values: std::mem::replace(&mut self.state.values, values),
            search: self.state.search,
            is_reopened: false,
            arrays: Vec::new(),
        });
        Ok(())
    }

    pub(super) fn reopen_search(&mut self) {
        self.state.search.reopen();
        if let Some(set_aside) = self.set_aside() {
            set_aside.is_reopened = true;
        }
    }

    /// Call before setting an array that changes the frames' values.
    pub(super) fn note_array(&mut self, name: &'static str, values: &[f64]) -> Result<()> {
        if let Some(set_aside) = self.set_aside() {
            let copy = memory::copy(values)?;
            set_aside.arrays.retain(|(earlier, _)| *earlier != name);
            set_aside.arrays.push((name, copy));
        }
        Ok(())
    }

    pub(super) fn forget_changes(&mut self) {
        if let Some(set_aside) = self.set_aside() {
            (set_aside.is_reopened, set_aside.arrays) = (false, Vec::new());
        }
    }

    /// If the frames are now those of the loaded run, it goes on.
    pub(super) fn frames_changed(&mut self) -> Result<()> {
        self.photons.take();
        self.forget_backend_frames();
        self.forget_results();
        self.state.search.reopen();
        if let Some(set_aside) = self.set_aside() {
            set_aside.arrays.retain(|(name, _)| ["classes", "backgrounds"].contains(name));
        }
        let n_frames = self.n_frames();
        if self.awaits(n_frames) {
            self.resume_if_awaited(0..n_frames, n_frames, self.frames_checksum())?;
        }
        Ok(())
    }

    /// Whether so many frames could be those of the loaded run.
    fn awaits(&mut self, n_frames: usize) -> bool {
        self.set_aside().is_some_and(|set_aside| set_aside.values.frames.len() == n_frames)
    }

    /// Goes on with the loaded run if it had `n_frames` with this checksum. The plan holds `own`.
    pub(super) fn resume_if_awaited(
        &mut self,
        own: Range<usize>,
        n_frames: usize,
        checksum: u64,
    ) -> Result<()> {
        let awaited = self.awaits(n_frames);
        let run = self.saved_run.take_if(|run| awaited && run.checksum == checksum);
        let Some(mut saved) = run.and_then(|run| run.set_aside) else { return Ok(()) };
        saved.values.keep(own);
        self.state.values = saved.values;
        (self.state.search, self.state.model.backgrounds) = (saved.search, saved.backgrounds);
        self.forget_results();
        if saved.is_reopened {
            self.reopen();
        }
        saved
            .arrays
            .iter()
            .try_for_each(|(name, values)| self.set_array(name, aview1(values).into_dyn()))
    }
}
