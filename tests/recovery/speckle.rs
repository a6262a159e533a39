//! The warning about voxels that are far finer than the speckle.

use std::f64::consts::TAU;

use emc2d::{Detector, Frames, Plan};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64;

/// The width and the voxel size that a run names, for straight fringes of some `(period, contrast)`
/// at random angles. Half the frames are blank, and all have a streak, a gap and flickering pixels.
fn advice(fringes: &[(f64, f64)], unit: f64, n_rotations: usize) -> Option<(f64, f64)> {
    let grid = (-60..=60).flat_map(|m| (-60..=60).map(move |n| (f64::from(m), f64::from(n) + 0.3)));
    let is_seen =
        |&(x, y): &(f64, f64)| (5.0..60.0).contains(&x.hypot(y)) && (x - 20.0).abs() > 2.0;
    let (x, y): (Vec<f64>, Vec<f64>) = grid.filter(is_seen).unzip();
    let (mut rng, mut counts) = (Pcg64::seed_from_u64(1), Array2::<f64>::zeros((400, x.len())));
    for (frame, mut counts) in counts.rows_mut().into_iter().enumerate() {
        let ((sin, cos), phase) =
            (rng.random_range(0.0..TAU).sin_cos(), rng.random_range(0.0..TAU));
        for (i, count) in counts.iter_mut().enumerate() {
            let wave = |&(period, contrast): &(f64, f64)| {
                1.0 + contrast * (TAU * (x[i] * cos + y[i] * sin) / period + phase).cos()
            };
            let particle = fringes.iter().map(wave).product::<f64>() * (frame % 2) as f64;
            let background = 0.3 + (-(y[i] - 0.4 * x[i]).powi(2) / 8.0).exp();
            let mean = (particle + background) * 600.0 / (400.0 + x[i] * x[i] + y[i] * y[i]);
            let flicker = if i % 997 == 0 && rng.random_bool(0.1) { 30.0 } else { 0.0 };
            *count = Poisson::new(mean).unwrap().sample(&mut rng) + flicker;
        }
    }
    let [x, y] = [x, y].map(|all| all.iter().map(|at| at * unit).collect::<Vec<_>>());
    let mut plan = Plan::new(1, n_rotations).unwrap();
    plan.set("backend", "cpu").unwrap();
    plan.set("voxel_size", 0.5 * unit).unwrap();
    plan.set_detector(Detector::new(&x, &y, None, None).unwrap()).unwrap();
    plan.set_frames(Frames::from_dense(counts.view()).unwrap()).unwrap();
    plan.iterate(1).unwrap();
    let warning = plan.take_warnings().into_iter().find(|warning| warning.contains("speckle"))?;
    plan.iterate(1).unwrap();
    assert_eq!(plan.take_warnings(), [""; 0]);
    let after = |words: &str| {
        let number = warning.split_once(words).unwrap().1.split(' ').next().unwrap();
        number.parse::<f64>().unwrap() / unit
    };
    Some((after("about "), after("voxel_size of ")))
}

#[test]
fn wide_fringes_are_measured_in_any_unit() {
    // A run that chooses its rotations is still warned of a voxel size that it was given.
    for (period, unit, n_rotations) in [(32.0, 1.0, 4), (48.0, 1e-12, 4), (32.0, 1e-12, 0)] {
        let (width, size) = advice(&[(period, 0.9)], unit, n_rotations).expect("a warning");
        assert!((0.7..1.4).contains(&(width / period)), "{width} for {period}");
        assert!((1.5..period / 10.0).contains(&size), "{size} for {period}");
    }
}

#[test]
fn fine_fringes_and_none_bring_no_warning() {
    for fringes in [&[(8.0, 0.9)][..], &[(48.0, 0.9), (6.0, 0.5)], &[]] {
        assert_eq!(advice(fringes, 1.0, 4), None, "{fringes:?}");
    }
}
