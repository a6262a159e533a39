//! `emc2d simulate` and `emc2d demo`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::console::{say, shell_word};
use super::flags::within;
use super::iterate::Pace;
use super::output::{claim, make_folder};
use crate::data::geometry::Grid;
use crate::data::memory;
use crate::error::Result;
use crate::io::geometry::{cxi, dragonfly};
use crate::io::home::CXI_FRAMES;
use crate::io::photons::binary;
use crate::io::{atomic, failed, h5, picture};
use crate::plan::Plan;
use crate::simulate::{Recipe, Simulation, Truth};

#[derive(clap::Args)]
pub struct Simulate {
    /// The folder to write, which is made if need be
    folder: PathBuf,
    /// The number of frames
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = within(1..=i32::MAX as usize))]
    frames: usize,
    /// The radius of the round detector
    #[arg(long, value_name = "PIXELS", default_value_t = 32, value_parser = within(8..=1000usize))]
    radius: usize,
    /// The number of classes
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = within(1..=1000usize))]
    classes: usize,
    /// The number of rotations that config.ini asks for; the true angles are continuous
    #[arg(long, value_name = "M", default_value_t = 60, value_parser = within(1..=100_000usize))]
    rotations: usize,
    /// Mean photons a frame from the particle
    #[arg(long, value_name = "N", default_value_t = 500.0, value_parser = within(1e-3..=1e8))]
    photons: f64,
    /// Mean photons a frame from the background
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = within(0.0..=1e8))]
    background_photons: f64,
    /// The width of a voxel, which is also the unit of the detector file
    #[arg(long, value_name = "PIXELS", default_value_t = 1.0, value_parser = within(0.1..=100.0))]
    pixels_a_voxel: f64,
    /// The weight of the rarest class over that of the commonest
    #[arg(long, value_name = "RATIO", default_value_t = 1.0, value_parser = within(1e-6..=1.0))]
    rarest: f64,
    /// Write frames.cxi too: the same frames, dense, with their geometry, mask and background
    #[arg(long)]
    cxi: bool,
    /// The same seed gives the same files
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        h5::available()?;
        make_folder(&self.folder)?;
        let has_background = self.background_photons > 0.0;
        let claimed = |name| {
            let path = self.folder.join(name);
            claim(&path, self.overwrite, None::<&Path>).map(|()| path)
        };
        let (photons, detector) = (&claimed("photons.emc")?, &claimed("detector.h5")?);
        let (config, classes) = (&claimed("config.ini")?, &claimed("true_classes.h5")?);
        let (truth, background) = (&claimed("truth.h5")?, &claimed("background.h5")?);
        let cxi = self.cxi.then(|| claimed("frames.cxi")).transpose()?;
        let simulation = Simulation::new(&Recipe {
            n_frames: self.frames,
            radius: self.radius,
            n_classes: self.classes,
            photons: self.photons,
            background_photons: self.background_photons,
            pixels_a_voxel: self.pixels_a_voxel,
            rarest: self.rarest,
            seed: self.seed,
        })?;
        let images = simulation.classes(Grid::new(&simulation.detector, 1.0, 0)?.size)?;
        binary::write(photons, &simulation.frames)?;
        dragonfly::write(detector, &simulation.detector, simulation.distance)?;
        h5::write(classes, |file| file.array("intens", images.view()))?;
        if has_background {
            h5::write(background, |file| file.list("background", &simulation.background))?;
        } else if background.exists() {
            std::fs::remove_file(background)
                .map_err(|cause| failed(cause).at(background.display()))?;
        }
        let column = |value: fn(&Truth) -> f64| memory::collect(simulation.shots.iter().map(value));
        h5::write(truth, |file| {
            let classes = simulation.shots.iter().map(|shot| shot.class as i32);
            file.list("class", &memory::collect(classes)?)?;
            file.list("angle", &column(|shot| shot.angle)?)?;
            file.list("fluence", &column(|shot| shot.fluence)?)?;
            file.list("background_weight", &column(|shot| shot.background_weight)?)
        })?;
        if let Some(path) = &cxi {
            write_cxi(path, &simulation, has_background)?;
        }
        // Dragonfly does not make its own output folder.
        make_folder(&self.folder.join("data"))?;
        let text = format!(
            "[emc]\nrecon_type = 2d\nin_photons_file = photons.emc\nin_detector_file = detector.h5\n{}\
             num_modes = {}\nnum_rot = {}\nneed_scaling = 1\noutput_folder = data/\n",
            if has_background { "background_file = background.h5\n" } else { "" },
            self.classes,
            self.rotations
        );
        atomic::write(config, |out| out.write_all(text.as_bytes()))?;
        let (n_frames, n_pixels) = (self.frames, simulation.detector.n_pixels());
        say(format_args!("wrote {n_frames} frames of {n_pixels} pixels; classify them with"));
        say(format_args!("  emc2d run --config {}", shell_word(config)));
        Ok(())
    }
}

fn write_cxi(path: &Path, simulation: &Simulation, has_background: bool) -> Result<()> {
    const PIXEL_SIZE: f64 = 200e-6;
    let Simulation { panel, detector, frames, .. } = simulation;
    let (side, cells) = (panel.side(), panel.disc());
    let mut positions = memory::zero_array((3, side, side))?;
    for ((axis, row, column), position) in positions.indexed_iter_mut() {
        *position = panel.place(row * side + column)[axis] * PIXEL_SIZE;
    }
    let mut mask = memory::zero_array((side, side))?;
    let mut background = memory::zero_array((side, side))?;
    mask.fill(1u32);
    for i in detector.usable() {
        let at = [cells[i] / side, cells[i] % side];
        (mask[at], background[at]) = (0, simulation.background[i]);
    }
    h5::write(path, |file| {
        file.scalar("cxi_version", 160)?;
        file.stack(CXI_FRAMES[1], [frames.n_frames(), side, side], &|frame, counts| {
            frames.frame(frame).for_each(|lit| counts[cells[lit.pixel as usize]] = lit.count);
        })?;
        file.link(CXI_FRAMES[0], CXI_FRAMES[1])?;
        file.array(&cxi::item("xyz_map"), positions.view())?;
        file.array(&cxi::item("mask"), mask.view())?;
        file.scalar(&cxi::item("x_pixel_size"), PIXEL_SIZE)?;
        file.scalar(&cxi::item("y_pixel_size"), PIXEL_SIZE)?;
        if has_background {
            file.array(&cxi::item("background"), background.view())?;
        }
        Ok(())
    })
}

#[derive(clap::Args)]
pub struct Demo {
    /// The picture of the classes, which is replaced if it exists
    #[arg(short, long, value_name = "FILE", default_value = "emc2d-demo.png")]
    output: PathBuf,
    /// Another seed gives other particles
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        const ROTATIONS: usize = 90;
        let recipe = Recipe {
            n_frames: 4000,
            radius: 32,
            n_classes: 4,
            photons: 300.0,
            background_photons: 0.0,
            pixels_a_voxel: 1.0,
            rarest: 0.5,
            seed: self.seed,
        };
        atomic::check_writable(&self.output)?;
        let simulation = Simulation::new(&recipe)?;
        say(format_args!(
            "Simulated {} frames of about {} photons, from {} kinds of particle at random angles.",
            recipe.n_frames, recipe.photons, recipe.n_classes
        ));
        let start = Instant::now();
        let mut plan = Plan::new(recipe.n_classes, ROTATIONS)?;
        plan.set_detector(simulation.detector.clone())?;
        plan.set_frames(simulation.frames.clone())?;
        Pace { iterations: None, checkpoint_seconds: 0.0, quiet: false }
            .iterate(&mut plan, None)?;
        let accuracy = simulation.accuracy(&plan.assignments()?.classes);
        say(format_args!(
            "{:.1} % of the frames are in the right class, after {} iterations in {:.1} s.",
            100.0 * accuracy,
            plan.get_int("iteration")?,
            start.elapsed().as_secs_f64()
        ));
        let coverage = plan.array("coverage")?.into_dimensionality().map_err(failed)?;
        let png = picture::gallery(picture::seen(plan.classes()?.view(), coverage.view())?.view())?;
        atomic::write(&self.output, |out| out.write_all(&png))?;
        say(format_args!("The classes are drawn in {}.", self.output.display()));
        Ok(())
    }
}
