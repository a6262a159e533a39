//! `emc2d demo`: a simulation, its run, and how right that was.

use std::path::PathBuf;
use std::time::Instant;

use super::console::say;
use super::iterate::Pace;
use crate::error::Result;
use crate::io::{atomic, failed, picture};
use crate::plan::Plan;
use crate::simulate::{Kind, Simulation, Spoilt, Truth};

const BEAMTIME: &str = "--beamtime --frames 4000 --classes 16 --size 5";
const MIXTURE: &str = "--frames 4000 --rotations 90 --photons 300 --rarest 0.5";

#[derive(clap::Args)]
pub struct Demo {
    /// The picture of the classes, which is replaced if it exists
    #[arg(short, long, value_name = "FILE", default_value = "emc2d-demo.png")]
    output: PathBuf,
    /// Another seed gives other particles
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Show a clean mixture of four kinds of particle, and not a beamtime
    #[arg(long)]
    mixture: bool,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        atomic::check_writable(&self.output)?;
        let flags = if self.mixture { MIXTURE } else { BEAMTIME };
        let simulation = Simulation::of(&format!("{flags} --seed {}", self.seed))?;
        introduce(&simulation);
        let start = Instant::now();
        let mut plan =
            simulation.plan(if self.mixture { &[] } else { &[("fit_beam_centre", "1")] })?;
        Pace { iterations: None, checkpoint_seconds: 0.0, quiet: false }
            .iterate(&mut plan, None)?;
        let labels = Vec::from_iter(plan.array("label")?.iter().map(|&label| label as i32));
        let (iterations, seconds) = (plan.get_int("iteration")?, start.elapsed().as_secs_f64());
        let effort = format!("after {iterations} iterations in {seconds:.1} s");
        if self.mixture {
            let percent = 100.0 * simulation.accuracy(&labels);
            say(format_args!("{percent:.1} % of the frames are in the right class, {effort}."));
        } else {
            say(format_args!("Against the truth, {effort}:"));
            judge_beamtime(&simulation, &mut plan, &labels)?;
        }
        let coverage = plan.array("coverage")?.into_dimensionality().map_err(failed)?;
        let png = picture::gallery(picture::seen(plan.classes()?.view(), coverage.view())?.view())?;
        atomic::write(&self.output, |out| out.write_all(&png))?;
        say(format_args!("The classes are drawn in {}.", self.output.display()));
        Ok(())
    }
}

fn introduce(Simulation { recipe, shots, liars, .. }: &Simulation) {
    if !recipe.beamtime {
        return say(format_args!(
            "Simulated {} frames of about {} photons, from {} kinds of particle at random angles.",
            recipe.frames, recipe.photons, recipe.classes
        ));
    }
    let [blanks, singles, doubles, droplets] =
        [Kind::Blank, Kind::Single, Kind::Double, Kind::Droplet]
            .map(|kind| shots.iter().filter(|shot| shot.kind == kind).count());
    say(format_args!(
        "Simulated a beamtime: {singles} single hits of one particle in random 3D orientations, \
         {doubles} doubles, {droplets} droplets and {blanks} blank shots.\n\
         {} pixels lie, some frames are spoilt, and the beam centre is {} pixels off.",
        liars.len(),
        recipe.mishaps.centre_error
    ));
}

fn judge_beamtime(simulation: &Simulation, plan: &mut Plan, labels: &[i32]) -> Result<()> {
    let count = |is_counted: &dyn Fn(&Truth, i32) -> bool| {
        simulation
            .shots
            .iter()
            .zip(labels)
            .filter(|&(shot, &label)| is_counted(shot, label))
            .count()
    };
    let faulty = plan.array("faulty_pixels")?;
    let n_found = simulation.liars.iter().filter(|liar| faulty[liar.pixel] > 0.0).count();
    say(format_args!("  {n_found} of {} lying pixels were found.", simulation.liars.len()));
    let (fitted, [x, y]) = (plan.array("beam_centre")?, simulation.beam_centre);
    let miss = (fitted[0] - x).hypot(fitted[1] - y);
    say(format_args!("  {miss:.2} pixels lie between the fitted beam centre and the true one."));
    let set_aside = |name: &str, is_one: fn(&Truth) -> bool| {
        let (told, all) =
            (count(&|shot, label| is_one(shot) && label < 0), count(&|shot, _| is_one(shot)));
        say(format_args!("  {told} of {all} {name} are in no class."));
    };
    set_aside("spoilt frames", |shot| shot.spoilt != Spoilt::No);
    set_aside("blank shots", |shot| shot.kind == Kind::Blank);

    let is_single = |shot: &Truth| (shot.kind, shot.spoilt) == (Kind::Single, Spoilt::No);
    let is_mostly_single = |&class: &i32| {
        2 * count(&|shot, label| label == class && is_single(shot))
            > count(&|_, label| label == class)
    };
    let kept = Vec::from_iter((0..simulation.recipe.classes as i32).filter(is_mostly_single));
    let n_right = count(&|shot, label| is_single(shot) && kept.contains(&label));
    let percent_of = |all: usize| 100.0 * n_right as f64 / all.max(1) as f64;
    say(format_args!(
        "  {:.1} % of the single hits are in the right classes, {kept:?}, which are {:.1} % pure.",
        percent_of(count(&|shot, _| is_single(shot))),
        percent_of(count(&|_, label| kept.contains(&label)))
    ));
    Ok(())
}
