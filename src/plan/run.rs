//! Where a run stands, and how a loaded one goes on once it has its frames again.

use std::ops::Range;
use std::sync::Arc;

use crate::data::cache::Stamped;
use crate::data::detector::Calibration;
use crate::data::geometry::Grid;
use crate::data::memory;
use crate::data::steadied::Jitter;
use crate::emc::{FrameValues, Progress, Solution};
use crate::error::Result;

/// A large value whose clones are free, and keep its stamp.
pub type Shared<T> = Arc<Stamped<T>>;

pub fn shared<T>(value: T) -> Shared<T> {
    Arc::new(Stamped::new(value))
}

#[derive(Clone)]
pub struct Run {
    pub solution: Shared<Solution>,
    pub progress: Progress,
    pub calibration: Shared<Calibration>,
    /// Of the frames of all ranks, as the last iteration left them.
    pub jitter: Shared<Jitter>,
    /// Fixed once classes exist.
    pub grid: Option<Grid>,
    /// Whether the run is automatic and has yet to look at its frames.
    pub has_to_choose: bool,
    /// What it chose then, a line for each thing.
    pub choices: String,
    /// From loading until the run has its frames, or iterates on others.
    pub saved: Option<SavedRun>,
}

#[derive(Clone)]
pub struct SavedRun {
    /// Of the frames that it waits for.
    pub checksum: u64,
    /// Set aside while the plan holds other frames, which may be the first batches of the right
    /// ones, or one rank's share of them.
    set_aside: Option<(Shared<Solution>, Progress)>,
    /// A rank learns that its frames are the right ones only in the next collective call. What the
    /// host has changed since it gave them must then hold. The latest change is last.
    changes: Vec<Change>,
}

/// What the host has set.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Classes,
    Backgrounds,
    Fluence,
    BackgroundWeights,
    Excluded,
    /// Something that a saved run does not put back, such as an option.
    Other,
}

impl SavedRun {
    pub fn new(checksum: u64) -> Self {
        Self { checksum, set_aside: None, changes: Vec::new() }
    }
}

/// Copies the solution first, if it has another holder.
fn unshared(solution: &mut Shared<Solution>) -> Result<&mut Solution> {
    if Arc::get_mut(solution).is_none() {
        *solution = shared(solution.duplicate()?);
    }
    Ok(Arc::get_mut(solution).expect("it has one holder").edit())
}

/// What was fitted to the old classes says nothing about new ones.
pub fn forget_poses(values: &mut FrameValues) {
    values.frames.iter_mut().for_each(|frame| frame.fluence_known &= frame.pose.take().is_none());
}

impl Run {
    pub fn new(n_classes: usize) -> Self {
        Self {
            solution: shared(Solution::new(n_classes)),
            progress: Progress::default(),
            calibration: shared(Calibration::default()),
            jitter: shared(Jitter::default()),
            grid: None,
            has_to_choose: false,
            choices: String::new(),
            saved: None,
        }
    }

    /// Call when the problem has changed under the search.
    pub fn reopen(&mut self, change: Change) {
        self.progress.reopen();
        if let Some(saved) = &mut self.saved {
            saved.changes.retain(|&earlier| earlier != change);
            saved.changes.push(change);
        }
    }

    /// The solution, for the run itself to change.
    pub fn unshared(&mut self) -> Result<&mut Solution> {
        unshared(&mut self.solution)
    }

    /// The solution, for the host to change.
    pub fn edit(&mut self, change: Change) -> Result<&mut Solution> {
        unshared(&mut self.solution)?;
        self.reopen(change);
        unshared(&mut self.solution)
    }

    /// Takes the values of frames that replace the plan's. A loaded run is set aside.
    pub fn set_frames(&mut self, values: FrameValues) -> Result<()> {
        let waiting = self.saved.as_mut().filter(|saved| saved.set_aside.is_none());
        let before = waiting.map(|saved| (saved, self.solution.clone()));
        unshared(&mut self.solution)?.values = values;
        if let Some((saved, solution)) = before {
            (saved.set_aside, saved.changes) = (Some((solution, self.progress)), Vec::new());
        }
        self.frames_changed();
        Ok(())
    }

    /// Takes the values of more frames, if `append` can add those.
    pub fn add_frames(
        &mut self,
        added: FrameValues,
        append: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let values = &mut unshared(&mut self.solution)?.values;
        memory::reserve(&mut values.frames, added.frames.len())?;
        let n_before = values.frames.len();
        values.background_weights.append(&added.background_weights)?;
        append().inspect_err(|_| values.background_weights.keep(0..n_before))?;
        values.frames.extend(added.frames);
        self.frames_changed();
        Ok(())
    }

    fn frames_changed(&mut self) {
        self.progress.reopen();
        for change in self.saved.iter_mut().flat_map(|saved| &mut saved.changes) {
            // Values that were given for the earlier frames do not cover these.
            if ![Change::Classes, Change::Backgrounds].contains(change) {
                *change = Change::Other;
            }
        }
    }

    /// Lets the saved run prevail over all that has been set so far, should it go on.
    pub fn forget_changes(&mut self) {
        self.saved.iter_mut().for_each(|saved| saved.changes.clear());
    }

    /// Goes on with the saved run if it had `n_frames` with this checksum. The plan holds `own`.
    pub fn resume(
        &mut self,
        own: Range<usize>,
        n_frames: usize,
        checksum: impl FnOnce() -> u64,
    ) -> Result<()> {
        let Some(SavedRun { checksum: awaited, set_aside: Some((saved, progress)), changes }) =
            &mut self.saved
        else {
            return Ok(());
        };
        if saved.values.frames.len() != n_frames || checksum() != *awaited {
            return Ok(());
        }
        let (current, saved) = (unshared(&mut self.solution)?, unshared(saved)?);
        saved.values.keep(own);
        merge(current, saved, changes);
        self.progress = *progress;
        self.progress.formed |= changes.contains(&Change::Classes);
        if !changes.is_empty() {
            self.progress.reopen();
        }
        self.saved = None;
        Ok(())
    }
}

/// Gives `current` the saved backgrounds and frames' values, but for those that the host has set.
fn merge(current: &mut Solution, saved: &mut Solution, changes: &[Change]) {
    for change in changes {
        let pairs = saved.values.frames.iter_mut().zip(&current.values.frames);
        match change {
            Change::Classes => forget_poses(&mut saved.values),
            Change::Backgrounds | Change::BackgroundWeights => {
                pairs.for_each(|(frame, given)| frame.background_known = given.background_known);
            }
            Change::Fluence => pairs.for_each(|(frame, given)| {
                (frame.fluence, frame.fluence_known) = (given.fluence, given.fluence_known);
            }),
            Change::Excluded => pairs.for_each(|(frame, given)| frame.excluded = given.excluded),
            Change::Other => {}
        }
    }
    current.values.frames = std::mem::take(&mut saved.values.frames);
    if changes.contains(&Change::Backgrounds) {
        return;
    }
    if !changes.contains(&Change::BackgroundWeights) {
        current.values.background_weights = std::mem::take(&mut saved.values.background_weights);
    }
    // Weights that were given for another number of backgrounds keep those.
    if current.values.background_weights.width() == saved.backgrounds.n_rows() {
        current.backgrounds = std::mem::take(&mut saved.backgrounds);
    }
}
