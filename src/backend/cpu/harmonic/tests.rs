use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::kernels::{correlate, from_states, gather, to_states};
use super::product::Rows;
use crate::backend::cpu::simd::{LANES, Lanes, SimdLevel, vectorised};
use crate::backend::polar::Polar;
use crate::data::geometry::Grid;
use crate::data::{Detector, Geometry, StateSpace};

/// `<scores(L), P> = <L, merged(P)>` for any frame, any values `L` on the rings and any weights `P`.
fn assert_adjoint(simd: SimdLevel, space: StateSpace, symmetry: usize) {
    let mut rng = Pcg64::seed_from_u64(7);
    let mut draw = |n: usize| (0..n).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
    let detector = Detector::new(&[0.4, 19.0, -7.0], &[2.0, -9.0, 3.0], None, None).unwrap();
    let grid = Grid::new(&detector, 1.0, 0).unwrap();
    let geometry =
        Geometry::new(&detector, grid, space.n_rotations, symmetry, (0.0, 99.0)).unwrap();
    let Polar { transform, rotations, .. } = &Polar::new(&geometry).unwrap();
    let (rings, n_harmonics) = (&transform.rings, rotations.n_harmonics);
    let in_use = || rings.rings.iter().flat_map(|ring| ring.samples().take(ring.n_samples));
    let spectrum = |values: &[f32]| {
        let mut samples = transform.samples().unwrap();
        in_use().for_each(|at| samples.values[at] = values[at]);
        transform.analyse(&mut samples).to_vec()
    };

    let (frame, class) = (spectrum(&draw(rings.n_samples)), draw(rings.n_samples));
    let (line, lane) = ((space.n_classes - 1) / LANES, (space.n_classes - 1) % LANES);
    let waves = |length: usize| vec![[Lanes::ZERO; 2]; length];
    let (mut classes, mut harmonics) = (waves(frame.len()), waves((line + 1) * n_harmonics));
    for ((wave, value), weight) in classes.iter_mut().zip(spectrum(&class)).zip(&transform.weights)
    {
        (wave[0].0[lane], wave[1].0[lane]) = (weight * value.re, -weight * value.im);
    }
    let (mut work, mut scores) =
        (waves((line + 3) * rotations.n_rows), draw(space.n_states() + LANES));
    vectorised!(
        simd,
        correlate(rings, &[&frame], &classes, lane + 1, &mut harmonics[line * n_harmonics..])
    );
    vectorised!(simd, to_states(rotations, &harmonics, n_harmonics, space, &mut work, &mut scores));
    let weights = draw(scores.len());
    let terms = (0..space.n_states()).map(|state| f64::from(weights[state] * scores[state]));
    let (forward, size) = (terms.clone().sum::<f64>(), terms.map(f64::abs).sum::<f64>());

    let (weights, mut sums) = (&weights[line * LANES..], waves(frame.len()));
    let out = Rows { waves: &mut harmonics, n_rows: n_harmonics, step: 1, n_classes: lane + 1 };
    vectorised!(simd, from_states(rotations, weights, space, &mut work, out));
    for (m, at) in rings.starts.windows(2).enumerate() {
        vectorised!(
            simd,
            gather(at[0]..at[1], &[&frame], &harmonics[m..], lane + 1, &mut sums[at[0]..])
        );
    }
    let sum = |at: usize| num_complex::Complex32::new(sums[at][0].0[lane], sums[at][1].0[lane]);
    let merged = transform.synthesise(sum).unwrap();
    let backward: f64 = in_use().map(|at| f64::from(class[at] * merged[at])).sum();
    assert!(size > 0.1 && (forward - backward).abs() < 1e-4 * size, "{forward} against {backward}");
}

#[test]
fn scoring_and_merging_are_adjoint() {
    for simd in SimdLevel::available() {
        for (n_classes, n_rotations, symmetry) in [
            (1, 1, 1),
            (3, 7, 1),
            (17, 36, 1),
            (5, 130, 1),
            (2, 9, 2),
            (4, 10, 3),
            (2, 2, 1),
            (12, 6, 1),
        ] {
            assert_adjoint(simd, StateSpace { n_classes, n_rotations }, symmetry);
        }
    }
}
