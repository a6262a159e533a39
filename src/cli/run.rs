//! `emc2d run` and `emc2d classify`.

use std::path::{Path, PathBuf};

use super::choosing::Sequel;
use super::console::{say, warn, wrong_usage};
use super::flags::{InputFlags, OptionFlags};
use super::iterate::Pace;
use super::output::{claim_result, make_folder};
use crate::cluster::Cluster;
use crate::error::{Result, ensure};
use crate::io::config::Project;
use crate::io::settings::InputSettings;
use crate::io::{h5, in_file, model};
use crate::options::{self, OptionSpec, Scope};
use crate::plan::{Carryover, Plan, Taken};
use crate::range::within;

#[derive(clap::Args)]
pub struct Run {
    /// Photon files, whose frames are taken one file after another [with --resume: the result's]
    #[arg(required_unless_present_any = ["config", "from", "resume"])]
    photons: Vec<PathBuf>,
    /// A Dragonfly project's config.ini; other flags override it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The number of classes [default: chosen from the frames, or as --start or --from has it]
    #[arg(long, value_name = "N", value_parser = within(1..=i32::MAX as usize))]
    classes: Option<usize>,
    /// The number of angles about the beam [default: chosen from the frames, or as --from has it]
    #[arg(long, value_name = "M", value_parser = within(1..=i32::MAX as usize))]
    rotations: Option<usize>,
    /// The result file [default with --config: result.h5 in its output_folder]
    #[arg(short, long, value_name = "FILE", required_unless_present = "config")]
    output: Option<PathBuf>,
    /// Start from the classes of a result file or a Dragonfly model
    #[arg(long, value_name = "FILE")]
    start: Option<PathBuf>,
    /// Go on from the result file if it exists, with its inputs and settings
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the result file if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    sequel: Sequel,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    options: OptionFlags,
}

/// The files that a command reads.
fn files(photons: &[PathBuf], settings: &InputSettings, other: Option<&PathBuf>) -> Vec<PathBuf> {
    photons.iter().chain(other).cloned().chain(settings.files()).collect()
}

/// Says which input settings were taken over.
fn as_flags(taken: &Taken) -> String {
    let flag = |(name, value): (&String, &String)| {
        format!(" --{} {}", name.replace('_', "-"), shlex::try_quote(value).unwrap_or_default())
    };
    let flags: String = taken.iter().map(flag).collect();
    if flags.is_empty() { flags } else { format!(", and with its{flags}") }
}

impl Run {
    pub fn run(mut self, cluster: &Cluster) -> Result<()> {
        h5::available()?;
        let project = self.adopt_project()?;
        let output = self.output.clone().unwrap_or_default();
        let earlier = self.sequel.from.as_deref().filter(|_| !(self.resume && output.exists()));
        let earlier = earlier.map(|path| Plan::from_file(path, false)).transpose()?;
        let mut inputs = files(&self.photons, &self.input.0, self.config.as_ref());
        inputs.extend(earlier.iter().flat_map(Plan::input_files).chain(self.sequel.files()));
        let resumes = claim_result(cluster, &output, self.overwrite, Some(self.resume), &inputs)?;
        let (mut plan, has_news) = match (resumes, earlier) {
            (true, _) => self.resumed(&output, cluster)?,
            (_, Some(earlier)) => (self.continued(&earlier, cluster)?, true),
            _ => (self.started(&project, cluster)?, true),
        };
        self.pace.prepare(&mut plan)?;
        if !has_news && self.pace.is_finished(&plan)? {
            if !self.pace.quiet {
                let (name, done) = (output.display(), plan.get_int("iteration")?);
                say(format_args!("{name} is finished already, after {done} iterations"));
            }
            return Ok(());
        }
        self.pace.run(&mut plan, &output)
    }

    /// Fills in what the flags leave out from the config, and returns the rest of that.
    fn adopt_project(&mut self) -> Result<Project> {
        let Some(config) = &self.config else { return Ok(Project::default()) };
        let mut project = Project::read(config)?;
        warn(std::mem::take(&mut project.warnings));
        if self.photons.is_empty() {
            self.photons = project.photons.clone();
        }
        self.classes = self.classes.or(project.n_classes);
        self.rotations = self.rotations.or(project.n_rotations);
        self.start = self.start.take().or(project.start.clone());
        let settings = &mut self.input.0;
        in_file(config, || {
            let has_photons = !self.photons.is_empty();
            ensure!(has_photons, File, "it has neither in_photons_file nor in_photons_list");
            ensure!(self.rotations.is_some(), File, "num_rot is missing");
            project.complete(settings)?;
            for (name, text) in &project.options {
                let value = options::spec(name)?.parse(text)?;
                if !self.options.has(name) {
                    self.options.0.insert(0, (name, value));
                }
            }
            Ok(())
        })?;
        if let (None, Some(folder)) = (&self.output, &project.output_folder) {
            make_folder(folder)?;
            self.output = Some(folder.join("result.h5"));
        }
        Ok(project)
    }

    fn started(&self, project: &Project, cluster: &Cluster) -> Result<Plan> {
        let model = self.start.as_deref().map(model::read).transpose()?;
        let shaped = model.as_ref().filter(|model| model.images.ndim() == 3);
        let n_classes = self.classes.or(shaped.map(|model| model.images.shape()[0]));
        if model.is_some() && n_classes.is_none() {
            wrong_usage::<Self>("run", "the file of --start has no shape, so give --classes");
        }
        if self.photons.is_empty() {
            wrong_usage::<Self>(
                "run",
                "there is no result to resume, and a new run needs photon files",
            );
        }
        if self.pace.iterations == Some(0) && model.is_none() {
            let message = "--iterations 0 leaves no classes to write, unless --start gives them";
            wrong_usage::<Self>("run", message);
        }
        let mut plan = Plan::new(n_classes.unwrap_or(0), self.rotations.unwrap_or(0))?;
        self.configure(&mut plan, cluster)?;
        let start = self.start.as_deref().zip(model);
        plan.start_run((&self.photons, &self.input.0), start, project.scale.as_deref())?;
        Ok(plan)
    }

    fn configure(&self, plan: &mut Plan, cluster: &Cluster) -> Result<()> {
        plan.set_cluster(cluster.clone());
        // An automatic run finds the size of the pixels itself, unless it must fit a model's grid.
        let is_automatic = plan.get_int("n_classes")? * plan.get_int("n_rotations")? == 0;
        let is_open = is_automatic && self.start.is_none() && self.sequel.from.is_none();
        if let Some(side) = self.input.0.bin.filter(|_| !is_open) {
            plan.set("voxel_size", side as f64)?;
        }
        self.options.apply(plan)
    }

    /// A run on the frames of `earlier`, on chosen ones, or on those and more.
    fn continued(&self, earlier: &Plan, cluster: &Cluster) -> Result<Plan> {
        let (path, settings) = (self.sequel.from.clone().unwrap_or_default(), &self.input.0);
        if settings.filter.is_some() && self.photons.is_empty() {
            wrong_usage::<Self>(
                "run",
                "--filter is for more files; --where picks among those of --from",
            );
        }
        let kept = self.sequel.kept_frames(&path)?;
        let stored = |name| earlier.get_int(name).map(|count| count as usize);
        let (n_classes, n_rotations) = (stored("n_classes")?, stored("n_rotations")?);
        let sizes = (self.classes.unwrap_or(n_classes), self.rotations.unwrap_or(n_rotations));
        let mut round =
            Carryover { moved: &self.sequel.moved, kept: kept.as_deref(), keeps_classes: false };
        let mut plan = earlier.successor(sizes, &round)?;
        self.configure(&mut plan, cluster)?;
        let is_unchanged = |spec: &OptionSpec| {
            let is_free = spec.name == "model_size" && !self.options.has(spec.name);
            spec.scope != Scope::Grid
                || is_free
                || plan.get(spec.name).ok() == earlier.get(spec.name).ok()
        };
        round.keeps_classes =
            kept.is_none() && sizes.0 == n_classes && options::OPTIONS.iter().all(is_unchanged);
        if !round.keeps_classes && self.pace.iterations == Some(0) {
            wrong_usage::<Self>("run", "--iterations 0 leaves no classes to write");
        }
        let counts_classes = earlier.counts_classes() && self.classes.is_none();
        let first_classes = if counts_classes && !round.keeps_classes { 0 } else { sizes.0 };
        plan = earlier.successor((first_classes, sizes.1), &round)?;
        plan.let_count_classes(counts_classes);
        self.configure(&mut plan, cluster)?;
        // The size that a run chose stood for a radius, which it does not with other voxels.
        let is_regridded = plan.get("voxel_size")? != earlier.get("voxel_size")?;
        if is_regridded && earlier.has_chosen("model_size") && !self.options.has("model_size") {
            plan.set("model_size", 0)?;
        }
        let taken = plan.start_round((&self.photons, settings), &round, earlier, &path)?;
        if !self.pace.quiet {
            let start = if round.keeps_classes { "from its classes" } else { "with new classes" };
            say(format_args!("going on from {}, {start}{}", path.display(), as_flags(&taken)));
        }
        Ok(plan)
    }

    /// The plan, and whether it has learned anything that its file lacks.
    fn resumed(&self, output: &Path, cluster: &Cluster) -> Result<(Plan, bool)> {
        let mut plan = Plan::from_file(output, false)?;
        plan.set_cluster(cluster.clone());
        let place = format!("cannot resume {}", output.display());
        for (name, asked) in [("classes", self.classes), ("rotations", self.rotations)] {
            let stored = plan.get_int(&format!("n_{name}"))? as usize;
            let asked = asked.unwrap_or(stored);
            ensure!(asked == stored, State, "{place}: it has {stored} {name}, not {asked}");
        }
        if self.classes.is_some() {
            plan.let_count_classes(false);
        }
        for (name, value) in &self.options.0 {
            let stored = plan.get(name)?;
            plan.set(name, value.clone()).map_err(|cause| cause.at(&place))?;
            let is_stored = |spec: &OptionSpec| spec.scope != Scope::Machine;
            if stored != *value && options::spec(name).is_ok_and(is_stored) {
                warn([format!("{name} was {stored} until now, and goes on as {value}")]);
            }
        }
        let (mut settings, optics) = (self.input.0.clone(), plan.optics());
        let mut photons = &self.photons[..];
        if self.sequel.from.is_some() {
            // These described only a part of the input, all of which the result now knows.
            (photons, settings.filter, settings.blacklist) = (&[], None, None);
        }
        plan.resume_run((photons, &settings), output)?;
        let has_news =
            plan.optics() != optics && (settings.wavelength.or(settings.pixel_size).is_some());
        Ok((plan, has_news))
    }
}

#[derive(clap::Args)]
pub struct Classify {
    /// Photon files, whose frames are taken one file after another [default: the model's]
    photons: Vec<PathBuf>,
    /// The result file whose classes label the frames, and whose input settings serve
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The result file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    options: OptionFlags,
}

impl Classify {
    pub fn run(self, cluster: &Cluster) -> Result<()> {
        let settings = &self.input.0;
        let model = Plan::from_file(&self.model, false)?;
        let inputs =
            [files(&self.photons, settings, Some(&self.model)), model.input_files()].concat();
        claim_result(cluster, &self.output, self.overwrite, None, &inputs)?;
        let mut plan = model.labeller()?;
        plan.set_cluster(cluster.clone());
        self.options.apply(&mut plan)?;
        let taken = plan.start_labelling((&self.photons, settings), &model, &self.model)?;
        if !self.pace.quiet {
            say(format_args!("labelling by {}{}", self.model.display(), as_flags(&taken)));
        }
        self.pace.prepare(&mut plan)?;
        self.pace.run(&mut plan, &self.output)
    }
}
