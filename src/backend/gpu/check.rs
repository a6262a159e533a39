//! A small problem that a device must get right before `auto` trusts it.

use std::sync::atomic::AtomicBool;

use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::backend::cpu::{Cpu, Level};
use crate::backend::{Backend, Engine, Exposure, Outcome, Scene, Shot, Sums, Wanted};
use crate::data::geometry::Grid;
use crate::data::{Detector, Frames, Geometry, Stack};
use crate::error::{Result, ensure};

const SIDE: usize = 15;
const N_FRAMES: usize = 70;
const N_CLASSES: usize = 3;
const N_ROTATIONS: usize = 23;
/// Of the largest value.
const TOLERANCE: f64 = 2e-3;

fn parts(outcome: &Outcome) -> [(&'static str, Vec<f64>); 5] {
    let halves = |stack: fn(&Sums) -> &Stack| {
        outcome.halves.each_ref().map(|sums| stack(sums).values()).concat()
    };
    [
        ("log-likelihoods", outcome.fits.iter().map(|fit| fit.log_likelihood).collect()),
        ("occupancies", outcome.occupancy.values().iter().map(|&share| share.into()).collect()),
        ("background photons", outcome.background_photons.values().to_vec()),
        ("class sums", halves(|sums| &sums.counts)),
        ("exposures", halves(|sums| &sums.exposure)),
    ]
}

pub fn against_cpu(device: &mut dyn Backend) -> Result<()> {
    let (rng, n_pixels) = (&mut Pcg64::seed_from_u64(0), SIDE * SIDE);
    let (x, y): (Vec<f64>, Vec<f64>) =
        (0..n_pixels).map(|i| ((i / SIDE) as f64 - 6.7, (i % SIDE) as f64 - 7.2)).unzip();
    let detector = Detector::new(&x, &y, None, None)?;
    let geometry = Geometry::new(
        &detector,
        Grid::new(&detector, 1.0, 0)?,
        N_ROTATIONS,
        1,
        (0.0, f64::INFINITY),
    )?;
    let exposure = Exposure::new(&geometry, 1 << 20)?;
    let counts = Array2::from_shape_simple_fn((N_FRAMES, n_pixels), || rng.random_range(0..3u8));
    let frames = Frames::from_dense(counts.view())?;
    let mut random = |n_rows: usize, width: usize| {
        Stack::from_values(
            n_rows,
            width,
            (0..n_rows * width).map(|_| rng.random_range(0.5..1.5)).collect(),
        )
    };
    let images = random(N_CLASSES, geometry.grid.n_voxels());
    let totals = exposure.totals(&geometry, &images)?;
    let shot = |frame: usize| {
        let photons = counts.row(frame).iter().map(|&count| f64::from(count)).sum();
        Shot { frame, photons, amplitude: photons, beta: 0.5 }
    };
    let shots: Vec<Shot> = (0..N_FRAMES).map(shot).collect();

    for n_backgrounds in [0, 1] {
        let scene = Scene {
            geometry: &geometry,
            exposure: &exposure,
            frames: &frames,
            images: &images,
            totals: &totals,
            log_prior: &vec![-(totals.len() as f64).ln(); totals.len()],
            backgrounds: &random(n_backgrounds, n_pixels),
            background_weights: &random(N_FRAMES, n_backgrounds),
            profiled: true,
            engine: Engine::Direct,
            shots: &shots,
            half: N_FRAMES / 2,
            interrupt: &AtomicBool::new(false),
        };
        let wanted = Wanted {
            occupancy: true,
            background_photons: true,
            class_sums: true,
            ..Wanted::default()
        };
        let right = Cpu::new(Level::named("auto")?, 1 << 20).pass(&scene, wanted)?;
        let found = device.pass(&scene, wanted)?;
        for ((name, right), (_, found)) in parts(&right).into_iter().zip(parts(&found)) {
            let allowed =
                TOLERANCE * right.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
            let agree =
                right.iter().zip(found).all(|(right, found)| (right - found).abs() <= allowed);
            ensure!(agree, Device, "on a test problem, its {name} differ from the CPU's");
        }
    }
    device.forget_frames();
    device.take_timers();
    Ok(())
}
