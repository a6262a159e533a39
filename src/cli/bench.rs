//! `emc2d devices` and `emc2d bench`.

use super::console::{say, warn};
use crate::backend::Ceilings;
use crate::backend::monitor::{STAGES, Stage};
use crate::error::{Result, ensure};
use crate::plan::devices::{self, Device};
use crate::range::within;
use crate::simulate::{Recipe, Simulation};

pub fn list_devices() -> Result<()> {
    for Device { backend, index, name, flaw } in devices::list()? {
        let index = index.map_or("-".into(), |index| index.to_string());
        let parts = [name, flaw.map(|flaw| format!("cannot be used: {flaw}")).unwrap_or_default()];
        say(format_args!("{backend:6} {index}  {}", parts.join(" ").trim()));
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Bench {
    /// Only this backend [default: each one that is present]
    #[arg(long, value_parser = ["cpu", "cuda", "opencl"])]
    backend: Option<String>,
    /// Only this engine [default: both]
    #[arg(long, value_parser = ["direct", "harmonic"])]
    engine: Option<String>,
    /// The number of simulated frames
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = within(1..=i32::MAX as usize))]
    frames: usize,
    /// The radius of the round detector
    #[arg(long, value_name = "PIXELS", default_value_t = 64, value_parser = within(8..=1000usize))]
    radius: usize,
    /// The number of classes
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = within(1..=1000usize))]
    classes: usize,
    /// The number of rotations
    #[arg(long, value_name = "M", default_value_t = 180, value_parser = within(1..=100_000usize))]
    rotations: usize,
    /// Mean photons a frame from the particle
    #[arg(long, value_name = "N", default_value_t = 2000.0, value_parser = within(1e-3..=1e8))]
    photons: f64,
    /// Mean photons a frame from the background
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = within(0.0..=1e8))]
    background_photons: f64,
    /// CPU threads; 0 takes all
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = within(0..=1024i64))]
    threads: i64,
    /// Timed iterations, of which the fastest is shown
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = within(1..=1000usize))]
    repeats: usize,
}

/// At the first beta every state of every frame is accumulated, and at the second hardly any.
const REGIMES: [(&str, f64); 2] = [("flat", 1e-9), ("sharp", 1.0)];
const TITLES: [&str; STAGES] =
    ["expand", "transform", "score", "normalise", "accumulate", "compress", "all else"];

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut devices = devices::list()?;
        devices.retain(|device| self.backend.as_ref().is_none_or(|name| name == device.backend));
        let flaws: Vec<_> = devices.iter().filter_map(|device| device.flaw.clone()).collect();
        devices.retain(|device| device.flaw.is_none());
        ensure!(!devices.is_empty(), Device, "{}", flaws.join("; "));
        devices.dedup_by_key(|device| device.backend);

        let Self { frames, radius, classes, rotations, photons, background_photons, .. } = self;
        let simulation = Simulation::new(Recipe {
            frames,
            radius,
            classes,
            rotations,
            photons,
            background_photons,
            ..Recipe::parse("")?
        })?;
        say(format_args!(
            "{} frames, {} pixels, {} lit a frame, {} classes x {} rotations: {:.3} G terms an iteration",
            self.frames,
            simulation.detector.n_pixels(),
            simulation.frames.n_entries() / self.frames,
            self.classes,
            self.rotations,
            self.terms(&simulation) / 1e9
        ));
        devices.iter().try_for_each(|device| self.time_device(&simulation, device))
    }

    fn terms(&self, simulation: &Simulation) -> f64 {
        simulation.frames.n_entries() as f64 * (self.classes * self.rotations) as f64
    }

    fn time_device(&self, simulation: &Simulation, device: &Device) -> Result<()> {
        let mut plan = simulation.plan(&[
            ("backend", device.backend),
            ("device", &device.index.unwrap_or(0).to_string()),
            ("threads", &self.threads.to_string()),
            ("split_merge", "0"),
        ])?;
        let ceilings = plan.ceilings()?;
        say(format_args!("\n{}: {}", device.backend, device.name));
        let (arithmetic, memory) = (ceilings.multiply_adds / 1e9, ceilings.bytes / 1e9);
        say(format_args!("measured ceilings: {arithmetic:.1} G multiply-adds/s, {memory:.1} GB/s"));
        let classes = simulation.classes()?.into_dyn();
        for engine in ["direct", "harmonic"] {
            if self.engine.as_ref().is_some_and(|name| name != engine) {
                continue;
            }
            plan.set("engine", engine)?;
            let multiply_adds = if engine == "direct" {
                self.terms(simulation)
            } else {
                plan.harmonic_multiply_adds()? as f64 * (self.frames * self.classes) as f64
            };
            for (regime, beta) in REGIMES {
                plan.set("beta", beta)?;
                let (mut best, mut shared) = (vec![f64::INFINITY; STAGES], 0.0);
                // The first one compiles kernels and fills buffers.
                for _ in 0..=self.repeats {
                    plan.set_array("classes", classes.view())?;
                    let before = (plan.array("stage_seconds")?, plan.shared_seconds());
                    plan.iterate(1)?;
                    let seconds = plan.array("stage_seconds")? - before.0;
                    if seconds.sum() < best.iter().sum() {
                        (best, shared) =
                            (seconds.into_iter().collect(), plan.shared_seconds() - before.1);
                    }
                }
                warn(plan.take_warnings());
                say(format_args!("\n  {engine} engine, {regime} posteriors"));
                self.print(simulation, &best, multiply_adds, beta < 1.0, &ceilings);
                if device.backend == "cpu" {
                    let serial = (best.iter().sum::<f64>() - shared).max(0.0);
                    let work = serial + shared * plan.get_real("active_threads")?;
                    let percent = 100.0 * serial / work;
                    say(format_args!("  only one thread can do {percent:.1} % of the work"));
                }
            }
        }
        Ok(())
    }

    /// Shares count only the work that a stage cannot avoid.
    fn print(
        &self,
        simulation: &Simulation,
        seconds: &[f64],
        multiply_adds: f64,
        flat: bool,
        ceilings: &Ceilings,
    ) {
        let (terms, n_states) = (self.terms(simulation), (self.classes * self.rotations) as f64);
        let lit_bytes = 2.0 * simulation.frames.n_entries() as f64;
        let score_bytes = 4.0 * self.frames as f64 * n_states;
        let mut work = [(0.0, 0.0); STAGES];
        work[Stage::Transform as usize] = (0.0, lit_bytes);
        work[Stage::Score as usize] = (multiply_adds, lit_bytes + score_bytes);
        work[Stage::Normalise as usize] = (0.0, 2.0 * score_bytes);
        if flat {
            work[Stage::Accumulate as usize] = work[Stage::Score as usize];
        }
        let row = |title: &str, seconds: &str, rate: &str, arithmetic: &str, memory: &str| {
            say(format!("  {title:10} {seconds:>9} {rate:>10} {arithmetic:>11} {memory:>8}")
                .trim_end());
        };
        let timed = |title: &str, seconds: f64, terms: f64, (multiply_adds, bytes): (f64, f64)| {
            let cell = |amount: f64, unit: &str| {
                if amount > 0.0 { format!("{:.1}{unit}", amount / seconds) } else { String::new() }
            };
            let shares = [multiply_adds / ceilings.multiply_adds, bytes / ceilings.bytes];
            let [arithmetic, memory] = shares.map(|share| cell(100.0 * share, " %"));
            row(title, &format!("{seconds:.4}"), &cell(terms / 1e9, ""), &arithmetic, &memory);
        };
        row("stage", "seconds", "G terms/s", "arithmetic", "memory");
        for ((title, &seconds), work) in TITLES.into_iter().zip(seconds).zip(work) {
            timed(title, seconds, if work.0 > 0.0 { terms } else { 0.0 }, work);
        }
        timed("iteration", seconds.iter().sum(), terms, (0.0, 0.0));
    }
}
