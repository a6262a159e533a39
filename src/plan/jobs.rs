//! The command's three jobs: a new run, a resumed one, and labelling. In each, all ranks read the
//! same photon files, and the plan of each takes its share of the frames.

use std::path::{Path, PathBuf};

use ndarray::aview1;

use super::parts::Plan;
use super::share;
use crate::data::Detector;
use crate::data::detector::BAD;
use crate::error::{Result, ensure, error};
use crate::io::input::Input;
use crate::io::model::{self, StartModel};
use crate::io::settings::InputSettings;
use crate::io::{failed, in_file};

/// The options that say what the classes mean, and which frames they explain.
const INHERITED: [&str; 8] = [
    "voxel_size",
    "symmetry",
    "fixed_classes",
    "orient_min_radius",
    "orient_max_radius",
    "fit_fluence",
    "fit_background_weights",
    "find_faults",
];

/// Photon files, and how to read them.
pub type Files<'a> = (&'a [PathBuf], &'a InputSettings);

impl Plan {
    fn read_share(&self, (photons, settings): Files, fallback: Option<&Detector>) -> Result<Input> {
        // Reading may take minutes, so a missing GPU is reported first.
        self.check_backend()?;
        share::read(photons, settings, fallback, &self.cluster)
    }

    /// `start` is a model with its file, and `scale` a file of fluences.
    pub(crate) fn start_run(
        &mut self,
        files: Files,
        start: Option<(&Path, StartModel)>,
        scale: Option<&Path>,
    ) -> Result<()> {
        let input = self.read_share(files, None)?;
        let (origin, own) = (&input.origin, input.share());
        let read_scale = |path| origin.of_frames(&model::read_scale(path, origin.n_file_frames())?);
        let fluences = scale.map(read_scale).transpose()?;
        self.start_with(input)?;
        if let Some((path, model)) = start {
            in_file(path, || self.start_from(&model))?;
        }
        let Some((path, fluences)) = scale.zip(fluences) else { return Ok(()) };
        in_file(path, || self.set_array("fluence", aview1(&fluences[own]).into_dyn()))
    }

    /// Gives a plan that was loaded from `result` the input of its run, and refuses any other.
    pub(crate) fn resume_run(&mut self, files: Files, result: &Path) -> Result<()> {
        let (input, name) = (self.read_share(files, None)?, result.display());
        match self.difference_from(&input)? {
            None => self.resume_with(input),
            Some(difference) => Err(error!(
                State,
                "cannot resume {name}: {difference} from the input that it was made with"
            )),
        }
    }

    /// A new plan that will label frames by this one's classes.
    pub(crate) fn labeller(&self) -> Result<Self> {
        let mut plan = Self::new(self.n_classes(), self.problem.n_rotations)?;
        INHERITED.iter().try_for_each(|name| plan.set(name, self.get(name)?))?;
        plan.set("model_size", self.get("image_size")?)?;
        plan.set("fit_classes", false).map(|()| plan)
    }

    /// Gives a labeller its frames. `model` was loaded from `path`, and its detector and
    /// backgrounds serve where the files bring none. So does what it found wrong with that detector.
    pub(crate) fn start_labelling(
        &mut self,
        files: Files,
        mut model: Self,
        path: &Path,
    ) -> Result<()> {
        let mut input = self.read_share(files, Some(model.detector()?))?;
        if files.1.background.is_none() && input.backgrounds.is_empty() && model.n_backgrounds() > 0
        {
            let (own, new) = (model.detector()?, &input.detector);
            let is_covered = |i: usize| {
                own.mask[i] != BAD && (own.x[i] - new.x[i]).hypot(own.y[i] - new.y[i]) < 0.5
            };
            ensure!(
                own.n_pixels() == new.n_pixels() && new.usable().all(is_covered),
                State,
                "{}: its backgrounds are for other pixels; give --background FILE or --background none",
                path.display()
            );
            input.backgrounds =
                model.array("backgrounds")?.into_dimensionality().map_err(failed)?;
            input.sum_up_start();
        }
        self.start_with(input)?;
        if self.detector()?.has_places_of(model.detector()?) {
            self.run.calibration = model.run.calibration;
        }
        self.read_classes(path)
    }

    /// A line on the input of all ranks and, if they are several, one on their shares.
    pub(crate) fn describe_input(&self) -> Result<String> {
        let (frames, detector) = (self.frames()?, self.detector()?);
        let lit = (0..frames.n_frames()).flat_map(|frame| frames.frame(frame));
        let photons = self.cluster.total(lit.map(|lit| f64::from(lit.count)).sum())?;
        let (mut shares, _) = self.cluster.gather(&[frames.n_frames() as f64])?;
        let n_frames: f64 = shares.iter().sum();
        let mut text = format!(
            "{n_frames} frames with {:.1} photons each, on {} of {} pixels; backgrounds: {}",
            photons / n_frames,
            detector.usable().count(),
            detector.n_pixels(),
            self.n_backgrounds()
        );
        shares.sort_by(f64::total_cmp);
        if let [least, .., most] = shares[..] {
            text += &format!("\n{} ranks, with {least} to {most} frames each", shares.len());
        }
        Ok(text)
    }
}
