//! The command's jobs: a new run, a resumed one, one that goes on from a result, and labelling. In
//! each, all ranks read the same photon files, and the plan of each takes its share of the frames.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ndarray::aview1;

use super::parts::Plan;
use super::rereading::Sources;
use super::sequel::Earlier;
use super::share;
use crate::error::{Result, error};
use crate::io::in_file;
use crate::io::inherit::is_same_file;
use crate::io::model::{self, StartModel};
use crate::io::photons::PhotonFile;
use crate::io::settings::{EarlierFrames, InputSettings};

/// The options that say what the classes mean, and which frames they explain.
const INHERITED: [&str; 10] = [
    "voxel_size",
    "symmetry",
    "fixed_classes",
    "orient_min_radius",
    "orient_max_radius",
    "fit_fluence",
    "fit_background_weights",
    "find_faults",
    "find_blanks",
    "fit_shifts",
];

/// Photon files, and how to read them.
pub type Files<'a> = (&'a [PathBuf], &'a InputSettings);

/// The input settings that a run has taken over from a result.
pub type Taken = BTreeMap<String, String>;

/// The frames of a run that goes on from a result.
pub struct Carryover<'a> {
    /// Where the result's files are, if they have moved.
    pub moved: &'a [PathBuf],
    /// Those of its frames that stay, ascending, unless all do.
    pub kept: Option<&'a [usize]>,
    /// Whether the run starts from the result's classes.
    pub keeps_classes: bool,
}

impl Plan {
    /// `start` is a model with its file, and `scale` a file of fluences.
    pub(crate) fn start_run(
        &mut self,
        (photons, settings): Files,
        start: Option<(&Path, StartModel)>,
        scale: Option<&Path>,
    ) -> Result<()> {
        // Reading may take minutes, so a missing GPU is reported first.
        self.check_backend()?;
        let input = share::read(photons, settings, None, &self.cluster)?;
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

    /// Gives a plan that was loaded from `result` the input of its run, and refuses any other. It
    /// takes from the result whatever `files` leave out.
    pub(crate) fn resume_run(&mut self, (photons, given): Files, result: &Path) -> Result<()> {
        let place = format!("cannot resume {}", result.display());
        let mut sources = match photons.is_empty() || self.are_own_files(photons, given) {
            true => self.named_sources(photons).map_err(|cause| cause.at(&place))?,
            false => Sources::other(photons),
        };
        let has_exclusions = given.blacklist.is_some() || given.project.kept_parity.is_some();
        if given.filter.is_some() || has_exclusions {
            sources.earlier.excluded.clear();
        }
        if given.filter.is_some() {
            sources.earlier.picks.clear();
        }
        let (mut input, inheritance) =
            self.read_after(&Earlier { plan: self, path: result }, sources, given)?;
        if let Ok(origin) = self.origin() {
            // The result has the backgrounds and exclusions, so their files matter only if named.
            if given.background.is_none() && !has_exclusions {
                input.origin.start_checksum = origin.start_checksum.clone();
            }
            for name in ["filter", "blacklist"] {
                let stated = origin.settings.get(name).filter(|_| !given.given.contains_key(name));
                input.origin.settings.extend(stated.map(|value| (name.to_owned(), value.clone())));
            }
        }
        match self.difference_from(&input)? {
            None => self.resume_with(input),
            Some(difference) => {
                let cause =
                    error!(State, "{place}: {difference} from the input that it was made with");
                let hints = inheritance.warnings.iter();
                Err(hints.fold(cause, |cause, hint| cause.advised(hint)))
            }
        }
    }

    /// Whether these may be this loaded run's files, moved or in another format.
    fn are_own_files(&self, photons: &[PathBuf], given: &InputSettings) -> bool {
        let Ok(origin) = self.origin() else { return false };
        let is_own = |(path, (name, &count)): (&PathBuf, (&String, &i32))| {
            let open = || PhotonFile::open(path, given)?.expect_frames(count as usize);
            open().is_ok() || Path::new(name).file_name() == path.file_name()
        };
        photons.len() == origin.files.len()
            && photons.iter().zip(origin.files.iter().zip(&origin.file_frames)).all(is_own)
    }

    /// A new plan with this one's options, for [`start_round`](Self::start_round).
    pub(crate) fn successor(&self, sizes: (usize, usize), carried: &Carryover) -> Result<Self> {
        let mut plan = Self::new(sizes.0, sizes.1)?;
        plan.take_options(self, |name| match name {
            // Chosen frames are hits, whose light the backgrounds would learn.
            "fit_backgrounds" | "background_count" => carried.kept.is_some(),
            // New classes must be fitted, on a grid that labelling has not fixed.
            "fit_classes" | "model_size" => !carried.keeps_classes && !self.options.fit_classes,
            // Classes that are given need no annealing.
            _ => carried.keeps_classes && name.starts_with("beta_"),
        })?;
        if carried.kept.is_some() {
            plan.rule_out("fit_backgrounds")?;
            plan.rule_out("background_count")?;
        }
        plan.set("voxel_size", self.get("voxel_size")?)?;
        if carried.keeps_classes {
            plan.set("model_size", self.get("image_size")?)?;
        }
        Ok(plan)
    }

    /// Gives a successor the frames of `model`, which was loaded from `path`, and then those of any
    /// of `files` that it does not have yet.
    pub(crate) fn start_round(
        &mut self,
        (more, given): Files,
        carried: &Carryover,
        model: &Self,
        path: &Path,
    ) -> Result<Taken> {
        let mut sources = in_file(path, || model.own_sources(carried.moved, carried.kept))?;
        let is_new = |new: &&PathBuf| !sources.paths.iter().any(|own| is_same_file(own, new));
        let new = Vec::from_iter(more.iter().filter(is_new).cloned());
        sources.with_filter = !new.is_empty();
        sources.paths.extend(new);
        let earlier = Earlier { plan: model, path };
        let (input, inheritance) = self.read_after(&earlier, sources, given)?;
        self.start_after(&earlier, input, &inheritance)?;
        if carried.keeps_classes {
            self.read_classes(path)?;
        }
        Ok(inheritance.taken)
    }

    /// A new plan that will label frames by this one's classes.
    pub(crate) fn labeller(&self) -> Result<Self> {
        let mut plan = Self::new(self.n_classes(), self.problem.n_rotations)?;
        INHERITED.iter().try_for_each(|name| plan.set(name, self.get(name)?))?;
        plan.set("model_size", self.get("image_size")?)?;
        plan.set("fit_classes", false).map(|()| plan)
    }

    /// Gives a labeller its frames: those of `files` or, if these name none, those of `model`,
    /// which was loaded from `path`.
    pub(crate) fn start_labelling(
        &mut self,
        (photons, given): Files,
        model: &Self,
        path: &Path,
    ) -> Result<Taken> {
        let mut sources = match photons.is_empty() {
            true => in_file(path, || model.named_sources(&[]))?,
            false => Sources::other(photons),
        };
        if given.filter.is_some() {
            sources.earlier = EarlierFrames::default();
        }
        let earlier = Earlier { plan: model, path };
        let (input, inheritance) = self.read_after(&earlier, sources, given)?;
        self.start_after(&earlier, input, &inheritance)?;
        self.read_classes(path).map(|()| inheritance.taken)
    }

    /// The files that this loaded run has read.
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        self.problem.origin.iter().flat_map(|origin| origin.inputs()).collect()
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
