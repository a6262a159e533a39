//! An automatic run's choices. Each sets an option that was left open, and says why.

use std::f64::consts::TAU;

use ndarray::{Axis, aview1};

use super::parts::Plan;
use crate::cluster::Cluster;
use crate::data::Detector;
use crate::data::geometry::MIN_IMAGE_SIZE;
use crate::emc::speckle::{self, LEAST_RADIUS, VOXELS_A_SPECKLE, two_digits};
use crate::emc::survey::{self, Background};
use crate::emc::{NO_FRAME, Solution, mismatch};
use crate::error::{Result, ensure};
use crate::options::{MAX_STATES, Method, Value};

/// The line of the choices that changes as the run goes on starts so.
pub const CLASSES: &str = "classes ";

const ALL_ALIKE: &str = "the frames differ only by noise, so they may all be blank. They count as hits unless a background is given";
const BLIND_TO_BLANKS: &str = "the model's run found no blank shots and chose find_blanks=0, so every frame gets a class. Set find_blanks=1 if these frames may be blank";

/// The most voxels from the beam to the edge: while the frames are measured, and if they show no speckle.
const MOST_RADIUS: f64 = 512.0;
const BLIND_RADIUS: f64 = 128.0;
/// Images reach this much further than the signal, and are cut only to under this share of the detector.
const SPARE_RADIUS: f64 = 1.1;
const WORTH_CUTTING: f64 = 0.8;
/// Rotations that take the image's edge across one speckle.
const STEPS_A_SPECKLE: f64 = 5.0;
/// The rotations in a full turn: the least, the most, the number without speckle, and their factor.
const ROTATIONS: (f64, f64) = (60.0, 720.0);
const BLIND_ROTATIONS: f64 = 120.0;
const ROUND_ROTATIONS: f64 = 12.0;
/// The search starts from a class for so many hits, and from a few at most: to split a class costs
/// less than to anneal a spare one.
const HITS_A_CLASS: usize = 50;
const FIRST_CLASSES: usize = 8;

/// The voxel size until one is chosen: a pixel's, unless images would then be too small or too large.
fn finest_voxel(detector: &Detector) -> f64 {
    let reach = detector.reach();
    let size = detector.pitch().max(reach / MOST_RADIUS).min(reach / MIN_IMAGE_SIZE as f64);
    if size > 0.0 { format!("{size:.2e}").parse().unwrap_or(size) } else { 1.0 }
}

impl Plan {
    /// Whether the voxel size is still the run's to choose.
    pub(super) fn picks_voxel(&self) -> bool {
        self.run.has_to_choose && self.run.grid.is_none() && !self.options.is_given("voxel_size")
    }

    /// Lets an automatic run look at a new detector, whatever its unit.
    pub(super) fn suit_voxel(&mut self, detector: &Detector) {
        if self.picks_voxel() {
            self.options.voxel_size = finest_voxel(detector);
        }
    }

    /// Keeps an automatic run from changing an option's default.
    pub(super) fn rule_out(&mut self, name: &str) -> Result<()> {
        if self.run.has_to_choose { self.set(name, self.get(name)?) } else { Ok(()) }
    }

    /// Whether the run finds its own number of classes.
    pub(crate) fn counts_classes(&self) -> bool {
        self.run.progress.counts_classes
    }

    pub(crate) fn let_count_classes(&mut self, does: bool) {
        self.run.progress.counts_classes = does;
    }

    /// A line for each choice that has been made.
    pub(super) fn choices(&self) -> String {
        let lines = self.run.choices.lines().map(String::from);
        Vec::from_iter(lines.chain(self.about_classes())).join("\n")
    }

    pub(crate) fn has_chosen(&self, option: &str) -> bool {
        self.run.choices.lines().any(|line| line.split(' ').next() == Some(option))
    }

    /// For new frames that are fitted by this plan's options and by the model of `chooser`.
    pub(super) fn warn_if_blind_to_blanks(&self, chooser: &Self) {
        let is_blind = chooser.has_chosen("find_blanks") && !self.options.find_blanks;
        self.warn(is_blind.then(|| BLIND_TO_BLANKS.into()));
    }

    /// The line on their number, if that is the run's choice.
    pub(crate) fn about_classes(&self) -> Option<String> {
        let (n_classes, most) = (self.n_classes(), self.options.max_classes);
        let reason = match self.run.progress.converged {
            _ if !self.counts_classes() || n_classes == 0 => return None,
            false => format!("for now; they split and merge while that pays, up to {most}"),
            true if n_classes >= most => "that is max_classes, and more might pay".into(),
            true => "no further split paid, and those that were alike have merged".into(),
        };
        Some(format!("{CLASSES}{n_classes}: {reason}"))
    }

    /// Makes all choices that are still open, without iterating. An error leaves them all open.
    pub(super) fn choose(&mut self) -> Result<()> {
        if !self.run.has_to_choose {
            return Ok(());
        }
        let (cluster, mut warnings) = (self.cluster(), Vec::new());
        self.atomically(|plan| {
            cluster.together("iterate", || plan.make_choices(&cluster)).map(|all| warnings = all)
        })?;
        self.warn(warnings);
        Ok(())
    }

    /// Gives the warnings.
    fn make_choices(&mut self, cluster: &Cluster) -> Result<Vec<String>> {
        let options = &self.options;
        ensure!(
            !self.counts_classes()
                || (options.method == Method::Auto && options.split_merge && options.fit_classes),
            State,
            "the number of classes is found by splitting and merging them, so with method=classic, split_merge=0 or fit_classes=0 it must be given"
        );
        ensure!(
            !self.counts_classes() || options.fixed_classes <= options.max_classes,
            State,
            "fixed_classes is {}, but max_classes is only {}",
            options.fixed_classes,
            options.max_classes
        );
        // A size that was given is in voxels, and so means nothing yet.
        let model_size = options.model_size;
        if self.picks_voxel() {
            self.options.model_size = 0;
        }
        let has_frames = cluster.any(self.taking_part()?.contains(&true))?;
        ensure!(has_frames, State, "{NO_FRAME}");

        // Faults and a wrong centre would spoil every other measure.
        let (mut warnings, uncentred) = (self.screen(cluster)?, self.run.calibration.clone());
        self.start_centre(cluster)?;
        let n_blanks = self.choose_background(cluster, &mut warnings)?;
        if n_blanks > 0 {
            self.run.calibration = uncentred;
            self.start_centre(cluster)?;
        }
        self.explain_centre()?;

        let voxel_size = self.grid()?.voxel_size;
        let width = self.on_pixels(cluster, speckle::width)?.map(|width| width * voxel_size);
        let radius = self.choose_grid(cluster, width, model_size)?;
        self.choose_rotations(width, radius);
        self.choose_first_classes(cluster, n_blanks)?;
        self.run.has_to_choose = false;
        self.geometry().map(|_| warnings)
    }

    fn explain(&mut self, choice: &str, reason: &str) {
        self.run.choices += &format!("{choice}: {reason}\n");
    }

    fn settle(&mut self, name: &str, value: impl Into<Value>, reason: &str) -> Result<()> {
        self.set(name, value)?;
        self.explain(&format!("{name} {}", self.get(name)?), reason);
        Ok(())
    }

    fn explain_centre(&mut self) -> Result<()> {
        if self.options.is_given("fit_beam_centre") {
            return Ok(());
        }
        let reason = match self.run.calibration.centre {
            [0.0, 0.0] => {
                "the frames' rings do not show the centre to be wrong, but the classes may".into()
            }
            [x, y] => {
                let digits = self.digits_of_lengths()?;
                format!(
                    "the frames put the beam at ({x:.digits$}, {y:.digits$}) from the centre that was given"
                )
            }
        };
        self.settle("fit_beam_centre", true, &reason)
    }

    /// Gives the number of blank shots that a background was made from.
    fn choose_background(
        &mut self,
        cluster: &Cluster,
        warnings: &mut Vec<String>,
    ) -> Result<usize> {
        let options = &self.options;
        let may_learn = options.method == Method::Auto
            && options.fit_classes
            && !options.is_given("fit_backgrounds");
        let is_open = self.n_backgrounds() == 0 && !options.is_given("background_count");
        let n_blanks =
            if is_open { self.find_background(cluster, may_learn, warnings)? } else { 0 };
        if may_learn && self.on_pixels(cluster, mismatch::warning)?.is_some() {
            self.settle(
                "fit_backgrounds",
                true,
                "the background misses some of the dimmest frames",
            )?;
        }
        Ok(n_blanks)
    }

    fn find_background(
        &mut self,
        cluster: &Cluster,
        may_learn: bool,
        warnings: &mut Vec<String>,
    ) -> Result<usize> {
        match self.on_pixels(cluster, survey::background)? {
            Background::Blanks(mean, count) => {
                let photons = two_digits(self.geometry()?.orient_sum(&mean));
                self.set_backgrounds(aview1(&mean).insert_axis(Axis(0)))?;
                let reason = format!(
                    "the mean of {count} blank shots, which are alike and unlike the brightest frames"
                );
                self.explain(&format!("background of {photons} photons"), &reason);
                return Ok(count);
            }
            Background::Alike => {
                self.explain("background none", "all frames are alike");
                warnings.push(ALL_ALIKE.into());
            }
            Background::Fixed { lacks_blanks } if may_learn => {
                let reason = "no blank shots stand out, but there is light that does not turn with the particles";
                self.settle("background_count", 1, reason)?;
                if lacks_blanks && !self.options.is_given("find_blanks") {
                    let reason =
                        "the dimmest frames run on into the others without a gap, as hits do";
                    self.settle("find_blanks", false, reason)?;
                }
            }
            _ => self.explain("background none", "the dimmest frames do not look like blank shots"),
        }
        Ok(0)
    }

    /// Gives the radius that the images cover. It and the speckle's `width` are in the unit of x and y.
    fn choose_grid(&mut self, cluster: &Cluster, width: Option<f64>, size: usize) -> Result<f64> {
        let (finest, options) = (self.grid()?.voxel_size, &self.options);
        let (edge, picks_voxel) = (self.geometry()?.span.1 * finest, self.picks_voxel());
        let has_radius = ["orient_min_radius", "orient_max_radius", "model_size"]
            .iter()
            .any(|name| options.is_given(name));
        let mut radius = edge;
        if self.run.grid.is_none() && !has_radius {
            let useful = self.on_pixels(cluster, survey::useful_radius)?;
            let spared = (SPARE_RADIUS * useful).max(MIN_IMAGE_SIZE as f64) * finest;
            radius = if spared < WORTH_CUTTING * edge { spared } else { edge };
        }
        if picks_voxel {
            let (voxel_size, reason) = match width {
                _ if size > 0 => (
                    radius / ((size - 3) / 2) as f64,
                    "an image of model_size then covers the detector".into(),
                ),
                Some(width) => (
                    (width / VOXELS_A_SPECKLE).min(radius / LEAST_RADIUS),
                    format!("the speckle is about {} wide", two_digits(width)),
                ),
                None => {
                    (radius / BLIND_RADIUS, "no speckle stands out of the frames' noise".into())
                }
            };
            self.options.model_size = size;
            // Rounding must not take an image of a given size off the detector's edge.
            let voxel_size = two_digits(if size > 0 { 1.05 * voxel_size } else { voxel_size });
            let limit = if voxel_size > finest { "" } else { ", and the pixels allow no finer" };
            self.settle("voxel_size", voxel_size.max(finest), &(reason + limit))?;
        }
        if radius < edge {
            let size = 2.0 * (radius / self.options.voxel_size).ceil() + 3.0;
            let [radius, edge] = [radius, edge].map(two_digits);
            let reason =
                format!("the signal ends within a radius of {radius}, and the detector at {edge}");
            self.settle("model_size", size.max(MIN_IMAGE_SIZE as f64), &reason)?;
        }
        Ok(radius)
    }

    fn choose_rotations(&mut self, width: Option<f64>, radius: f64) {
        if self.problem.n_rotations > 0 {
            return;
        }
        let limit = self.options.orient_max_radius;
        let radius = if limit > 0.0 { radius.min(limit) } else { radius };
        let (full_turn, reason) = match width {
            Some(width) => (
                STEPS_A_SPECKLE * TAU * radius / width,
                format!(
                    "a step at a radius of {} is well under a speckle's width of {}",
                    two_digits(radius),
                    two_digits(width)
                ),
            ),
            None => (BLIND_ROTATIONS, "there is no speckle to go by".into()),
        };
        let full_turn =
            (full_turn.clamp(ROTATIONS.0, ROTATIONS.1) / ROUND_ROTATIONS).ceil() * ROUND_ROTATIONS;
        let n_rotations = (full_turn as usize).div_ceil(self.options.symmetry);
        self.problem.n_rotations = n_rotations.min(MAX_STATES / self.n_classes().max(1));
        self.explain(&format!("rotations {}", self.problem.n_rotations), &reason);
    }

    fn choose_first_classes(&mut self, cluster: &Cluster, n_blanks: usize) -> Result<()> {
        if self.n_classes() > 0 {
            return Ok(());
        }
        let n_frames = cluster.count(self.n_frames() - self.idle_frames()?.count())?;
        let n_rotating = (n_frames.saturating_sub(n_blanks) / HITS_A_CLASS).clamp(1, FIRST_CLASSES);
        let n_classes = (n_rotating + self.options.fixed_classes).min(self.options.max_classes);
        let n_rotations = self.problem.n_rotations;
        ensure!(
            n_classes * n_rotations <= MAX_STATES,
            State,
            "{n_classes} classes at {n_rotations} rotations make more than the limit of {MAX_STATES} states"
        );
        let (solution, first) = (self.run.unshared()?, Solution::new(n_classes));
        (solution.class_weights, solution.frozen) = (first.class_weights, first.frozen);
        Ok(())
    }
}
