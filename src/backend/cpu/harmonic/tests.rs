use std::sync::atomic::AtomicBool;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::backend::cpu::Level;
use crate::backend::cpu::simd::{Line, floats, floats_mut};
use crate::backend::cpu::tables::Tables;
use crate::backend::{Engine, Exposure, Scene, Shot};
use crate::data::geometry::Grid;
use crate::data::{Detector, Frames, Geometry, Stack};

/// `<scores(L), P> = <L, merged(P)>` for any values `L` on the rings and any weights `P`.
fn assert_adjoint(level: Level, n_classes: usize, n_rotations: usize, symmetry: usize) {
    let mut rng = Pcg64::seed_from_u64(7);
    let mut draw = |n: usize, low: f64, high: f64| {
        (0..n).map(|_| rng.random_range(low..high)).collect::<Vec<f64>>()
    };
    let (n_pixels, n_frames, n_states) = (700, 11, n_classes * n_rotations);
    let detector =
        Detector::new(&draw(n_pixels, -21.0, 19.0), &draw(n_pixels, -20.0, 20.0), None, None)
            .unwrap();
    let grid = Grid::new(&detector, 1.0, 0).unwrap();
    let geometry =
        Geometry::new(&detector, grid, n_rotations, symmetry, (0.0, f64::INFINITY)).unwrap();
    let mut frames = Frames::empty(n_pixels).unwrap();
    (0..n_frames).for_each(|_| {
        frames.push_dense(draw(n_pixels, 0.0, 2.5).into_iter().map(f64::floor)).unwrap()
    });
    let shots: Vec<Shot> = (0..n_frames)
        .map(|frame| Shot { frame, photons: 1.0, amplitude: 1.0, beta: 1.0 })
        .collect();
    let scene = Scene {
        geometry: &geometry,
        exposure: &Exposure::new(&geometry, 0).unwrap(),
        frames: &frames,
        images: &Stack::filled(n_classes, grid.n_voxels(), 1.0).unwrap(),
        totals: &vec![1.0; n_states],
        log_prior: &vec![0.0; n_states],
        backgrounds: &Stack::default(),
        background_weights: &Stack::zeros(n_frames, 0).unwrap(),
        profiled: false,
        engine: Engine::Harmonic,
        shots: &shots,
        half: 0,
        interrupt: &AtomicBool::new(false),
    };
    let (tables, polar) = (Tables::new(&scene, level).unwrap(), Polar::new(&geometry).unwrap());
    let layout = polar.layout();

    let on_rings: Vec<Vec<f64>> =
        (0..n_classes).map(|_| draw(layout.n_samples, -1.0, 1.0)).collect();
    let samples_in_use =
        || layout.rings.iter().flat_map(|ring| ring.start..ring.start + ring.n_samples);
    let spectrum = |values: &Vec<f64>| {
        let (mut samples, [mut spectrum, mut unused]) =
            (polar.transform.samples().unwrap(), polar.transform.spectra().unwrap());
        samples_in_use().for_each(|at| samples.values[at].re = values[at] as f32);
        polar.transform.analyse(&mut samples, &mut spectrum, &mut unused);
        spectrum
    };
    let classes = polar.to_waves(&on_rings.iter().map(spectrum).collect::<Vec<_>>()).unwrap();

    let mut batch = Batch::new(&tables, &polar, None).unwrap();
    batch.transform(&tables, None, &shots);
    batch.correlate(&tables, &classes, n_frames);
    let (mut forward, mut size) = (0.0, 0.0);
    for frame in 0..n_frames {
        let (mut scores, mut weights) =
            (vec![Line::ZERO; tables.n_lines()], vec![Line::ZERO; tables.n_lines()]);
        batch.write_scores(&tables, frame, &mut scores);
        for (state, weight) in draw(n_states, 0.0, 1.0).into_iter().enumerate() {
            floats_mut(&mut weights)[state] = weight as f32;
            forward += weight * f64::from(floats(&scores)[state]);
            size += (weight * f64::from(floats(&scores)[state])).powi(2);
        }
        batch.hold(&tables, frame, &weights);
    }
    let mut sums = SpectralSums::new(&tables, &polar).unwrap();
    batch.gather(&tables, &mut sums.photons);
    let of_class = |class: usize| {
        let merged = polar.to_samples([&sums.photons, &sums.photons], class).unwrap();
        samples_in_use()
            .map(|at| on_rings[class][at] * f64::from(merged.values[at].re))
            .sum::<f64>()
    };
    let backward: f64 = (0..n_classes).map(of_class).sum();
    assert!(
        size > 1.0 && (forward - backward).abs() < 1e-4 * size.sqrt(),
        "{forward} against {backward} on {}",
        level.name()
    );
}

#[test]
fn scoring_and_merging_are_adjoint() {
    for level in Level::available() {
        for (n_classes, n_rotations, symmetry) in
            [(1, 1, 1), (3, 7, 1), (17, 36, 1), (5, 130, 1), (2, 9, 2), (4, 10, 3)]
        {
            assert_adjoint(level, n_classes, n_rotations, symmetry);
        }
    }
}
