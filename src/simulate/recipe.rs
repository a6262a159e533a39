//! What to simulate. Each field is a flag of `emc2d simulate`.

use clap::{Args, FromArgMatches};

use crate::error::{Result, error};
use crate::range::within;

#[derive(Args)]
pub struct Recipe {
    /// One particle in random 3D orientations instead of a few classes, and some of every mishap
    #[arg(long, conflicts_with = "rarest")]
    pub beamtime: bool,
    /// Make the beamtime's particle a cube, with the volume of a ball of --size
    #[arg(long, requires = "beamtime")]
    pub cubes: bool,
    /// The number of frames [with --beamtime: 8000]
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = within(1..=i32::MAX as usize))]
    #[arg(default_value_if("beamtime", "true", "8000"))]
    pub frames: usize,
    /// The radius of the round detector
    #[arg(long, value_name = "PIXELS", default_value_t = 32, value_parser = within(8..=1000usize))]
    pub radius: usize,
    /// The number of classes [with --beamtime, only what config.ini asks for: 24]
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = within(1..=1000usize))]
    #[arg(default_value_if("beamtime", "true", "24"))]
    pub classes: usize,
    /// The number of rotations that config.ini asks for; the true angles are continuous
    #[arg(long, value_name = "M", default_value_t = 60, value_parser = within(1..=100_000usize))]
    pub rotations: usize,
    /// Mean photons a frame from the particle [with --beamtime: 2000]
    #[arg(long, value_name = "N", default_value_t = 500.0, value_parser = within(1e-3..=1e8))]
    #[arg(default_value_if("beamtime", "true", "2000"))]
    pub photons: f64,
    /// Mean photons a frame from the background [with --beamtime: 100]
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = within(0.0..=1e8))]
    #[arg(default_value_if("beamtime", "true", "100"))]
    pub background_photons: f64,
    /// The width of a voxel, which is also the unit of the detector file
    #[arg(long, value_name = "PIXELS", default_value_t = 1.0, value_parser = within(0.1..=100.0))]
    pub pixels_a_voxel: f64,
    /// The weight of the rarest class over that of the commonest
    #[arg(long, value_name = "RATIO", default_value_t = 1.0, value_parser = within(1e-6..=1.0))]
    pub rarest: f64,
    /// The diameter of the beamtime's particle, and of a typical droplet, over the resolution at
    /// the detector's edge: the number of its fringes from the beam to there
    #[arg(long, value_name = "FRINGES", default_value_t = 4.0, value_parser = within(0.5..=100.0))]
    pub size: f64,
    /// The relative standard deviation of the particle's size
    #[arg(long, value_name = "SHARE", default_value_t = 0.02, value_parser = within(0.0..=0.5))]
    #[arg(requires = "beamtime")]
    pub size_spread: f64,
    /// The same seed gives the same files
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub mishaps: Mishaps,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Mishaps")]
pub struct Mishaps {
    /// The share of frames that hold no particle [with --beamtime: 0.5]
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    #[arg(default_value_if("beamtime", "true", "0.5"))]
    pub blanks: f64,
    /// The share of hits that hold two particles [with --beamtime: 0.15]
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    #[arg(default_value_if("beamtime", "true", "0.15"))]
    pub doubles: f64,
    /// The share of hits that hold a round droplet [with --beamtime: 0.2]
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    #[arg(default_value_if("beamtime", "true", "0.2"))]
    pub droplets: f64,
    /// Spread the fluence evenly over so many decades, and not log-normally by 40 % [with --beamtime: 2]
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = within(0.0..=8.0))]
    #[arg(default_value_if("beamtime", "true", "2"))]
    pub fluence_decades: f64,
    /// Unmasked pixels that add 0.3 to 10 photons to every frame [with --beamtime: 6]
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(default_value_if("beamtime", "true", "6"))]
    pub hot_pixels: usize,
    /// Unmasked pixels that add 5 to 50 photons to one frame in 20 [with --beamtime: 4]
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(default_value_if("beamtime", "true", "4"))]
    pub flickering_pixels: usize,
    /// Unmasked pixels that read 4095 in one frame in 100 [with --beamtime: 2]
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(default_value_if("beamtime", "true", "2"))]
    pub saturated_pixels: usize,
    /// The share of frames in which one of 16 modules lights up [with --beamtime: 0.005]
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    #[arg(default_value_if("beamtime", "true", "0.005"))]
    pub flashes: f64,
    /// The share of frames in which the whole detector lights up [with --beamtime: 0.002]
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    #[arg(default_value_if("beamtime", "true", "0.002"))]
    pub floods: f64,
    /// How far the beam is from where the detector file says [with --beamtime: 0.8]
    #[arg(long, value_name = "PIXELS", default_value_t = 0.0, value_parser = within(0.0..=20.0))]
    #[arg(default_value_if("beamtime", "true", "0.8"))]
    pub centre_error: f64,
    /// The standard deviation of each frame's own centre, along x and y [with --beamtime: 0.1]
    #[arg(long, value_name = "PIXELS", default_value_t = 0.0, value_parser = within(0.0..=5.0))]
    #[arg(default_value_if("beamtime", "true", "0.1"))]
    pub jitter: f64,
}

impl Recipe {
    /// From flags such as `--frames 500 --hot-pixels 3`.
    pub fn parse(flags: &str) -> Result<Self> {
        let command = Self::augment_args(clap::Command::new("simulate").no_binary_name(true));
        let matches = command.try_get_matches_from(flags.split_whitespace());
        matches
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|cause| error!(Argument, "{cause}"))
    }

    /// Whether frames may differ from a few classes on a sound detector.
    pub fn has_mishaps(&self) -> bool {
        self.beamtime || self.mishaps != Mishaps::default()
    }
}
