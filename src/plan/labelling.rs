//! Fitting frames to a model that stays as it is.

use super::parts::{Plan, Timers};
use super::run::shared;
use crate::backend::cpu::cost::{self, Shape};
use crate::cluster::Cluster;
use crate::data::Frames;
use crate::data::frames::Lit;
use crate::emc::faults::{self, Findings};
use crate::emc::labelling::{self, Prepared};
use crate::emc::results::Labels;
use crate::emc::{Context, Engine, Record, mismatch};
use crate::error::Result;
use crate::options::{EngineChoice, Method};

/// The engine is chosen for so many frames, with one pixel in so many lit, and not for the batch at
/// hand. Otherwise a frame's label would depend on its batch, and the model be prepared again.
const SUPPOSED_FRAMES: usize = 10_000;
const SUPPOSED_SPACING: usize = 20;

/// The arrays that say which class a frame is in and how well it fits there, or that count such frames.
const VERDICTS: [&str; 11] = [
    "label",
    "occupancy",
    "hit_probability",
    "frame_log_likelihood",
    "frame_mutual_information",
    "misfit",
    "model_error",
    "outlier",
    "class_counts",
    "class_soft_counts",
    "class_empty",
];

impl Plan {
    /// Fits each frame's fluence, background weights and probability of being a hit, and finds its
    /// class. The model stays as it is, and ready for the next frames.
    ///
    /// Of several ranks, each labels its own frames by itself.
    pub fn label(&mut self) -> Result<()> {
        self.require_classes()?;
        let found = match self.options.find_faults {
            true => self.on_pixels(&Cluster::ALONE, faults::find)?,
            false => Findings::default(),
        };
        let mut liars = [&found.pixels.hot[..], &found.pixels.erratic].concat();
        liars.sort_unstable();
        let mut complaint = None;
        self.atomically(|plan| {
            // To ignore the pixels themselves would be to change the model.
            let given = plan.problem.frames.clone();
            if !liars.is_empty() {
                plan.problem.frames = Some(shared(plan.frames_without(&liars)?));
            }
            plan.mark_spoilt(&found)?;
            complaint = plan.on_pixels(&Cluster::ALONE, mismatch::complaint)?;
            plan.fit_frames(&Cluster::ALONE, None)?;
            plan.run.progress.reopen();
            let labels = plan.prompt_labels()?;
            plan.problem.frames = given;
            let Some(labels) = labels else { return Ok(()) };
            plan.derived.labels.get(plan.results_key()?, || Ok(labels)).map(drop)
        })?;
        self.warn_if_blind_to_blanks(self);
        self.warn(complaint.map(|words| words + ". Give a fresh one"));
        self.warn(liars.first().map(|first| {
            format!(
                "{} pixels lie in these frames, pixel {first} among them, so their photons were left out of the labels: mask them in the detector",
                liars.len()
            )
        }));
        Ok(())
    }

    /// None for steadied frames, which change with their values, and their model with them.
    fn prompt_labels(&self) -> Result<Option<Labels>> {
        let (engine, prepared) = (self.labelling_engine()?, &self.derived.labelling);
        let results = || {
            self.compute(&Cluster::ALONE, |context, backend, solution| {
                labelling::results(&Context { engine, ..*context }, backend, prepared, solution)
            })
        };
        self.steadied(&Cluster::ALONE)?.is_none().then(results).transpose()
    }

    /// The frames without their photons on these pixels, which ascend. One that has no others keeps
    /// them, and so still takes part.
    fn frames_without(&self, pixels: &[usize]) -> Result<Frames> {
        let (geometry, mut cleaned) = (self.geometry()?, Frames::empty(self.n_pixels())?);
        let is_sound = |lit: &Lit| pixels.binary_search(&(lit.pixel as usize)).is_err();
        for frame in self.frames()?.iter() {
            let has_others = geometry.orienting_lit(frame.clone()).any(|lit| is_sound(&lit));
            let kept = frame.filter(|lit| !has_others || is_sound(lit));
            cleaned.push_sparse(kept.map(|lit| (lit.pixel.into(), lit.count.into())))?;
        }
        Ok(cleaned)
    }

    fn mark_spoilt(&mut self, found: &Findings) -> Result<()> {
        let first_frame = self.census().first_frame;
        let frames = &mut self.run.unshared()?.values.frames;
        frames.iter_mut().for_each(|frame| (frame.spoilt, frame.screened) = (false, false));
        for place in found.flooded.iter().chain(&found.flashing) {
            frames[place - first_frame].spoilt = true;
        }
        Ok(())
    }

    fn labelling_engine(&self) -> Result<Engine> {
        let shape = Shape {
            n_frames: SUPPOSED_FRAMES,
            n_entries: SUPPOSED_FRAMES * self.n_pixels() / SUPPOSED_SPACING,
            n_classes: self.n_classes(),
            n_backgrounds: self.n_backgrounds(),
            has_moves: false,
        };
        let is_harmonic = match self.options.engine {
            EngineChoice::Auto => cost::favours_harmonic(&*self.geometry()?, &shape),
            named => named == EngineChoice::Harmonic,
        };
        Ok(if is_harmonic { Engine::Harmonic } else { Engine::Direct })
    }

    /// With the plan's own prepared model, unless another is given. Gives the stages' seconds too.
    pub(super) fn fit_frames(
        &mut self,
        cluster: &Cluster,
        prepared: Option<&Prepared>,
    ) -> Result<(Record, Timers)> {
        let (engine, prepared) =
            (self.labelling_engine()?, prepared.unwrap_or(&self.derived.labelling));
        let losses = self.losses(cluster)?;
        let (solution, record, timers) = self.compute(cluster, |context, backend, old| {
            let context = Context { engine, ..*context };
            let (new, mut record) = labelling::fit(&context, backend, prepared, old.duplicate()?)?;
            let [loss] = context.sum(context.active(&new.values).map(|frame| [losses(frame)]))?;
            record.log_likelihood += loss;
            Ok((new, record, Timers { stages: context.monitor.seconds(), shared: 0.0 }))
        })?;
        self.run.solution = shared(self.unsteady(cluster, solution)?);
        Ok((record, timers))
    }

    /// Whether there is nothing to fit but what [`Self::label`] does.
    pub(super) fn only_labels(&self, cluster: &Cluster) -> Result<bool> {
        let options = &self.options;
        let fits_model = options.fit_classes
            || options.learns_backgrounds()
            || options.background_count > self.n_backgrounds()
            || options.fit_beam_centre
            || options.fit_shifts;
        Ok(options.method == Method::Auto
            && !fits_model
            && self.run.solution.has_classes()
            && cluster.any(self.taking_part()?.contains(&true))?)
    }

    /// Labelling, as the one iteration in which such a plan converges.
    pub(super) fn label_all(&mut self, cluster: &Cluster) -> Result<(Record, Timers)> {
        let found = self.fit_frames(cluster, Some(&Prepared::default()))?;
        (self.run.progress.converged, self.run.saved) = (true, None);
        Ok(found)
    }

    /// Call before an array is fetched.
    pub(super) fn warn_of_verdict(&self, name: &str) -> Result<()> {
        if VERDICTS.contains(&name) { self.warn_if_unfitted() } else { Ok(()) }
    }

    /// Whether a frame that is not spoilt has values that are still to be fitted.
    pub(super) fn is_unfitted(&self, frame: usize) -> bool {
        let (options, frame) = (&self.options, &self.run.solution.values.frames[frame]);
        let fits_weights = options.fit_background_weights && self.n_backgrounds() > 0;
        !frame.spoilt
            && ((options.fit_fluence && !frame.fluence_known)
                || (fits_weights && !frame.background_known))
    }

    /// At a fluence of 1 a frame takes whichever class is as bright as it is.
    pub(super) fn warn_if_unfitted(&self) -> Result<()> {
        let frames = self.taking_part()?;
        let unfitted = (0..frames.len()).filter(|&frame| frames[frame] && self.is_unfitted(frame));
        let count = if self.run.solution.has_classes() { unfitted.count() } else { 0 };
        self.warn((count > 0).then(|| {
            format!(
                "{count} of {} frames have not been fitted to these classes, so many of their labels will be wrong: call emc2d_label (a plan's method label) first",
                frames.len()
            )
        }));
        Ok(())
    }
}
