//! `emc2d simulate`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::aview2;

use super::console::{say, shell_word, wrong_usage};
use super::output::{claim, make_folder};
use crate::data::memory;
use crate::error::{Result, bail};
use crate::io::geometry::{cxi, dragonfly};
use crate::io::home::CXI_FRAMES;
use crate::io::photons::binary;
use crate::io::wavelength::HC;
use crate::io::{atomic, failed, h5};
use crate::range::within;
use crate::simulate::{Kind, Recipe, Simulation, Truth, WAVELENGTH};

#[derive(clap::Args)]
pub struct Simulate {
    /// The folder to write, which is made if need be
    folder: PathBuf,
    /// Write frames.cxi too: the same frames, dense, with their geometry, mask and background
    #[arg(long)]
    cxi: bool,
    /// Share the frames out among run1.cxi, run2.cxi, ... too, which have no background in them
    #[arg(long, value_name = "N", value_parser = within(1..=9999usize))]
    runs: Option<usize>,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    recipe: Recipe,
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        h5::available()?;
        let (n_runs, n_frames) = (self.runs.unwrap_or(0), self.recipe.frames);
        if n_runs > n_frames {
            wrong_usage::<Self>("simulate", "there are more --runs than --frames");
        }
        make_folder(&self.folder)?;
        let claimed = |name: &str| {
            let path = self.folder.join(name);
            claim(&path, self.overwrite, &[]).map(|()| path)
        };
        let (photons, detector) = (&claimed("photons.emc")?, &claimed("detector.h5")?);
        let (config, classes) = (&claimed("config.ini")?, &claimed("true_classes.h5")?);
        let (truth, background) = (&claimed("truth.h5")?, &claimed("background.h5")?);
        let cxi = self.cxi.then(|| claimed("frames.cxi")).transpose()?;
        // With leading zeros, so that a shell lists them in order.
        let digits = n_runs.to_string().len();
        let runs = (1..=n_runs).map(|run| claimed(&format!("run{run:0digits$}.cxi")));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        refuse_other_runs(&self.folder, &runs)?;
        let simulation = Simulation::new(self.recipe)?;
        let (recipe, images) = (&simulation.recipe, simulation.classes()?);
        let has_background = recipe.background_photons > 0.0;
        binary::write(photons, &simulation.frames)?;
        dragonfly::write(detector, &simulation.detector, simulation.distance(), 1.0)?;
        write_or_remove(classes, !recipe.beamtime, |file| file.array("intens", images.view()))?;
        write_or_remove(background, has_background, |file| {
            file.list("background", &simulation.background)
        })?;
        h5::write(truth, |file| write_truth(file, &simulation))?;
        if let Some(path) = &cxi {
            write_cxi(path, &simulation, 0..n_frames, has_background)?;
        }
        for (run, path) in runs.iter().enumerate() {
            let own = run * n_frames / n_runs..(run + 1) * n_frames / n_runs;
            write_cxi(path, &simulation, own, false)?;
        }
        // Dragonfly does not make its own output folder.
        make_folder(&self.folder.join("data"))?;
        let text = format!(
            "[parameters]\nlambda = {}\n\n[emc]\nrecon_type = 2d\nin_photons_file = photons.emc\nin_detector_file = detector.h5\n{}\
             num_modes = {}\nnum_rot = {}\nneed_scaling = 1\noutput_folder = data/\n",
            (1e10 * WAVELENGTH) as f32,
            if has_background { "background_file = background.h5\n" } else { "" },
            recipe.classes,
            recipe.rotations
        );
        atomic::write(config, |out| out.write_all(text.as_bytes()))?;
        let n_pixels = simulation.detector.n_pixels();
        say(format_args!("wrote {n_frames} frames of {n_pixels} pixels; classify them with"));
        say(match n_runs {
            0 => format!("  emc2d run --config {}", shell_word(config)),
            _ => format!("  emc2d run {}*.cxi -o result.h5", shell_word(&self.folder.join("run"))),
        });
        Ok(())
    }
}

/// `run*.cxi` would mix them with the new ones. They may be measured data, so none is removed.
fn refuse_other_runs(folder: &Path, runs: &[PathBuf]) -> Result<()> {
    let is_run = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("run") && name.ends_with(".cxi")
    };
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    match paths.filter(|path| !runs.is_empty() && is_run(path) && !runs.contains(path)).min() {
        Some(path) => {
            bail!(File, "{} would pass for one of the new runs: remove it", path.display())
        }
        None => Ok(()),
    }
}

/// A file that an earlier simulation left would pass for a part of this one.
fn write_or_remove(
    path: &Path,
    is_wanted: bool,
    fill: impl FnOnce(&h5::Writer) -> Result<()>,
) -> Result<()> {
    if is_wanted {
        h5::write(path, fill)?;
    } else if path.exists() {
        std::fs::remove_file(path).map_err(|cause| failed(cause).at(path.display()))?;
    }
    Ok(())
}

fn write_truth(file: &h5::Writer, simulation: &Simulation) -> Result<()> {
    let (recipe, shots) = (&simulation.recipe, &simulation.shots);
    let ints = |name, value: &dyn Fn(&Truth) -> i32| {
        file.list(name, &memory::collect(shots.iter().map(value))?)
    };
    let reals = |name, value: &dyn Fn(&Truth) -> f64| {
        file.list(name, &memory::collect(shots.iter().map(value))?)
    };
    if recipe.beamtime {
        let quaternions = memory::collect(shots.iter().map(|shot| shot.view.quaternion))?;
        file.array("quaternion", aview2(&quaternions))?;
    } else {
        ints("class", &|shot| simulation.class_of(shot).map_or(-1, |class| class as i32))?;
        reals("angle", &|shot| shot.view.angle)?;
    }
    reals("fluence", &|shot| shot.fluence)?;
    reals("background_weight", &|shot| shot.background_weight)?;
    if !recipe.has_mishaps() {
        return Ok(());
    }
    ints("kind", &|shot| shot.kind as i32)?;
    ints("spoilt", &|shot| shot.spoilt as i32)?;
    let has_size = |kind| kind == Kind::Droplet || (recipe.beamtime && kind != Kind::Blank);
    reals("size", &|shot| if has_size(shot.kind) { shot.view.size } else { 0.0 })?;
    file.array("shift", aview2(&memory::collect(shots.iter().map(|shot| shot.shift))?))?;
    file.list("beam_centre", &simulation.beam_centre)?;
    let mut faulty = memory::zeros(simulation.detector.n_pixels())?;
    simulation.liars.iter().for_each(|liar| faulty[liar.pixel] = liar.fault as i32);
    file.list("faulty", &faulty)
}

fn write_cxi(
    path: &Path,
    simulation: &Simulation,
    own: Range<usize>,
    has_background: bool,
) -> Result<()> {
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
        file.stack(CXI_FRAMES[1], [own.len(), side, side], &|frame, counts| {
            frames
                .frame(own.start + frame)
                .for_each(|lit| counts[cells[lit.pixel as usize]] = lit.count);
        })?;
        file.link(CXI_FRAMES[0], CXI_FRAMES[1])?;
        file.array(&cxi::item("xyz_map"), positions.view())?;
        file.array(&cxi::item("mask"), mask.view())?;
        file.scalar(&cxi::item("x_pixel_size"), PIXEL_SIZE)?;
        file.scalar(&cxi::item("y_pixel_size"), PIXEL_SIZE)?;
        file.scalar("/entry_1/instrument_1/source_1/energy", HC / WAVELENGTH)?;
        if has_background {
            file.array(&cxi::item("background"), background.view())?;
        }
        Ok(())
    })
}
