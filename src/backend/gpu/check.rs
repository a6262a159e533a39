//! A small problem that a device must get right before `auto` trusts it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::backend::cpu::{Cpu, SimdLevel};
use crate::backend::monitor::Monitor;
use crate::backend::polar::Polar;
use crate::backend::{
    Accuracy, Backend, Batch, Brightness, Budget, Member, Mixture, Model, Purpose, Shot, Tomograms,
    Trial, Typical,
};
use crate::data::geometry::Grid;
use crate::data::{Detector, Frames, Geometry, Pose, Stack, StateSpace};
use crate::error::{Result, ensure};

const SIDE: usize = 15;
const N_PIXELS: usize = SIDE * SIDE;
const N_FRAMES: usize = 70;
/// More states than a tile holds, and than there are frames.
const SPACE: StateSpace = StateSpace { n_classes: 3, n_rotations: 25 };
/// Those of the first shots and of the rest, under background.
const LEVELS: [u8; 2] = [5, 6];
/// Of the largest value.
const TOLERANCE: f64 = 1e-3;
/// For what goes by delegates, since rounding may choose another one.
const DELEGATES_TOLERANCE: f64 = 3e-2;

type Results = BTreeMap<&'static str, Vec<f64>>;

fn results(backend: &mut dyn Backend, model: &Model, mut shots: Batch) -> Result<Results> {
    let (mut scorer, mut results) = (backend.set_model(model)?, Results::new());
    let mut note = |name, values: &[f64]| results.entry(name).or_default().extend(values);
    let values = &Stack::filled(SPACE.n_states(), N_PIXELS, 0.5)?;
    let mut slopes = Stack::zeros(SPACE.n_states(), N_PIXELS)?;
    while let Some(first) = shots.shots.first() {
        let (n_shots, scored) = (scorer.load(shots)?, scorer.posteriors()?);
        shots = shots.part(n_shots..shots.shots.len());
        scored.fits.iter().for_each(|fit| note("log-likelihoods", &[fit.log_likelihood]));
        scored.occupancy.values().iter().for_each(|&share| note("occupancies", &[share.into()]));
        if model.purpose.class_sums {
            note("background photons", scorer.accumulate()?.values());
        }
        if model.harmonic.is_some() {
            continue;
        }

        // Each shot has two states, in steps, so the members are in order both ways.
        let member =
            |k| Member { shot: k / 2, state: first.frame as u32 + k - k / 2, probability: 0.5 };
        let members: Vec<Member> = (0..2 * n_shots as u32).map(member).collect();
        let weights = Stack::filled(n_shots, 1 + model.n_backgrounds(), 2.0)?;
        let trial = Trial { members: &members, weights: &weights };
        note("weights' slopes", scorer.weight_slopes(trial, 0)?.as_flattened());
        scorer.tomogram_slopes(trial, Tomograms { first: 0, values, slopes: &mut slopes })?;
    }
    let sums = scorer.take_sums()?;
    note("tomograms' slopes", slopes.values().as_flattened());
    note("class sums", sums.gain.values());
    note("signals", sums.signal.values());
    note("summed spectra", sums.spectra.values());
    note("spectra's signals", sums.spectral_signal.values());
    note("background sums", sums.background_gain.values());
    Ok(results)
}

fn with_spectra<'a>(model: Model<'a>, polar: &Arc<Polar>) -> Result<Model<'a>> {
    model.with_spectra(Arc::clone(polar), |width, fill| {
        let mut classes = Stack::zeros(SPACE.n_classes, width)?;
        classes.rows_mut().enumerate().try_for_each(|(class, row)| fill(class, row))?;
        Ok(classes)
    })
}

fn compare(found: &Results, right: &Results, engine: &str) -> Result<()> {
    for (name, right) in right {
        let is_delegated = engine == "harmonic" && name.starts_with("background");
        let tolerance = if is_delegated { DELEGATES_TOLERANCE } else { TOLERANCE };
        let allowed = tolerance * right.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
        let agree = right.iter().zip(&found[name]).filter(|(a, b)| (*a - *b).abs() <= allowed);
        ensure!(
            agree.count() == right.len().max(found[name].len()),
            Device,
            "on a test problem, the {engine} engine's {name} differ from the CPU's"
        );
    }
    Ok(())
}

pub fn against_cpu(device: &mut dyn Backend) -> Result<()> {
    let rng = &mut Pcg64::seed_from_u64(0);
    let (x, y): (Vec<f64>, Vec<f64>) =
        (0..N_PIXELS).map(|i| ((i / SIDE) as f64 - 6.7, (i % SIDE) as f64 - 7.2)).unzip();
    let detector = Detector::new(&x, &y, None, None)?;
    let grid = Grid::new(&detector, 1.0, 0)?;
    let geometry = Geometry::new(&detector, grid, SPACE.n_rotations, 1, (0.0, f64::INFINITY))?;
    let counts = Array2::from_shape_simple_fn((N_FRAMES, N_PIXELS), || rng.random_range(0..3u8));
    let frames = &Frames::from_dense(counts.view())?;
    let shot = |frame: usize| {
        let photons = counts.row(frame).iter().map(|&count| f64::from(count)).sum();
        Shot {
            frame,
            photons,
            signal: photons,
            // From posteriors that are too broad for a list, to those of one state.
            beta: [0.05, 0.5, 4.0][frame % 3],
            weight: 0.25 + (frame % 4) as f32,
            hit: 1.0,
            level: LEVELS[2 * frame / N_FRAMES],
        }
    };
    let shots = &(0..N_FRAMES).map(shot).collect::<Vec<_>>();
    let mut random = |n_rows: usize, width: usize| {
        let values = (0..n_rows * width).map(|_| rng.random_range(0.5..1.5));
        Stack::from_values(n_rows, width, values.collect())
    };
    let images = random(SPACE.n_classes, grid.n_voxels());
    let total = |pose: Pose| -> f64 {
        (0..N_PIXELS).map(|i| geometry.expected(&images[pose.class()], i, pose.rotation())).sum()
    };
    let mixture = Mixture {
        space: SPACE,
        totals: Arc::new((0..SPACE.n_states()).map(|state| total(SPACE.pose(state))).collect()),
        images: images.into(),
        weights: vec![1.0; SPACE.n_classes],
        rotates: vec![true; SPACE.n_classes],
    };
    let sums = Purpose {
        accuracy: Accuracy::Search,
        class_sums: true,
        background_sums: true,
        background_photons: true,
        keeps_detail: true,
    };
    let [exact, anchored] = [Accuracy::Exact, Accuracy::Anchored]
        .map(|accuracy| Purpose { accuracy, ..Purpose::SCORES });
    let polar = Arc::new(Polar::new(&geometry)?);
    let never = AtomicBool::new(false);
    let monitor = Monitor::new(&never);
    let mut cpu = Cpu::new(SimdLevel::named("auto")?, Budget { batch: 1 << 20, cache: 0 });

    let mut outcomes = Vec::new();
    for n_backgrounds in [0, 1] {
        let typical = Typical {
            brightness: Brightness::Profiled,
            signal: N_PIXELS as f64,
            least_signal: 1.0,
            background_weights: vec![1.0; n_backgrounds],
            levels: LEVELS.into(),
        };
        let backgrounds = random(n_backgrounds, N_PIXELS);
        let shots = Batch { shots, frames, background_weights: &random(N_FRAMES, n_backgrounds) };
        for (engine, purpose) in
            [("direct", sums), ("harmonic", sums), ("harmonic", exact), ("harmonic", anchored)]
        {
            let mut model =
                Model::new(&geometry, &monitor, &mixture, &backgrounds, &typical, purpose)?;
            if engine == "harmonic" {
                model = with_spectra(model, &polar)?;
            }
            outcomes.push((
                engine,
                results(device, &model, shots)?,
                results(&mut cpu, &model, shots)?,
            ));
        }
    }
    outcomes.iter().try_for_each(|(engine, found, right)| compare(found, right, engine))
}
