//! A beam that is not where the detector has it, in all frames or in each.

use emc2d::Plan;
use ndarray::{Array2, Axis};
use rand::SeedableRng;
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64;

use crate::mishaps::{add_light, off_centre};
use crate::mixture::{ENGINES, Mixture, Recipe, converged};

const BEAM: [f64; 2] = [1.2, -0.9];

fn centre_error(plan: &mut Plan) -> f64 {
    let centre = plan.array("beam_centre").unwrap();
    (centre[0] - BEAM[0]).hypot(centre[1] - BEAM[1])
}

fn log_likelihood(plan: &mut Plan) -> f64 {
    plan.array("frame_log_likelihood").unwrap().sum()
}

/// The rms over both axes.
fn shift_error(plan: &mut Plan, mixture: &Mixture) -> f64 {
    let truth = Array2::from(mixture.shifts.clone()).into_dyn();
    (plan.array("shifts").unwrap() - truth).pow2().mean().unwrap().sqrt()
}

#[test]
fn the_centre_is_fitted_without_friedels_law() {
    for background_photons in [0.0, 200.0] {
        let recipe = Recipe { background_photons, ..Recipe::new(&[300, 300], 500.0) };
        let mixture = off_centre(Mixture::new(&recipe), BEAM);
        let mut plan = converged(mixture.plan(2, &[("fit_beam_centre", "1")]));
        assert!(centre_error(&mut plan) < 0.1, "{}", plan.array("beam_centre").unwrap());
        mixture.assert_sorted(&mut plan, 0.98);
        assert_eq!(plan.take_warnings(), [""; 0]);
    }
}

#[test]
fn a_wrong_centre_is_warned_of_once_and_can_be_fitted_later() {
    let mixture = off_centre(Mixture::new(&Recipe::new(&[500, 500], 500.0)), BEAM);
    let mut plan = mixture.plan(2, &[]);
    plan.iterate(3).unwrap();
    let [warning] = &plan.take_warnings()[..] else { panic!("not one warning") };
    let place = warning.split(['(', ')']).nth(1).unwrap().split(", ");
    let error = place.zip(BEAM).map(|(text, truth)| (text.parse::<f64>().unwrap() - truth).abs());
    assert!(error.sum::<f64>() < 0.4 && warning.contains("fit_beam_centre"), "{warning}");
    assert_eq!(plan.array("beam_centre").unwrap().as_slice().unwrap(), [0.0; 2]);

    plan.set("fit_beam_centre", 1).unwrap();
    assert!(centre_error(&mut converged(plan)) < 0.1);
}

#[test]
fn lopsided_frames_are_not_taken_for_a_wrong_centre() {
    let mut mixture = Mixture::new(&Recipe::new(&[500, 500], 300.0));
    add_light(&mut mixture, 0..1000, |x, y| 3.0 * (-((x - 5.0).powi(2) + y * y) / 8.0).exp());
    let mut plan = mixture.plan(2, &[]);
    plan.iterate(1).unwrap();
    assert_eq!(plan.take_warnings(), [""; 0]);
}

#[test]
fn shifts_are_found_and_every_result_has_them() {
    let mixture = Mixture::new(&Recipe { jitter: 0.8, ..Recipe::new(&[250, 250], 3000.0) });
    let blurred = log_likelihood(&mut converged(mixture.plan(2, &[])));
    for engine in &ENGINES {
        let mut plan = converged(mixture.plan(2, &[("fit_shifts", "1"), ("engine", engine)]));
        mixture.assert_sorted(&mut plan, 0.99);
        let error = shift_error(&mut plan, &mixture);
        assert!(error < 0.25, "{engine}: {error}");

        let exact = |frame: usize| {
            let expected = plan.expected_counts(frame).unwrap();
            (&mixture.counts.row(frame) * &expected.ln() - expected).sum()
        };
        let exact: f64 = (0..500).map(exact).sum();
        let best = plan.log_likelihoods(0..500).unwrap().into_shape_with_order((500, 120)).unwrap();
        let best = best.fold_axis(Axis(1), f64::MIN, |a, b| a.max(*b)).sum();
        // Steadied frames all meet the mean mask, which changes their totals by a percent or two.
        let tolerance = 0.02 * mixture.signal_photons;
        assert!(exact - blurred > 2.0 * tolerance, "{exact} from {blurred}");
        for found in [best, log_likelihood(&mut plan), plan.get_real("log_likelihood").unwrap()] {
            assert!((found - exact).abs() < tolerance, "{engine}: {found} for {exact}");
        }
    }
}

#[test]
fn a_steady_beam_is_given_next_to_no_shifts() {
    let mixture = Mixture::new(&Recipe::new(&[300, 300], 300.0));
    let mut plan = converged(mixture.plan(2, &[("fit_shifts", "1")]));
    mixture.assert_sorted(&mut plan, 0.98);
    let error = shift_error(&mut plan, &mixture);
    assert!(error < 0.15, "{error}");
}

#[test]
fn centre_shifts_and_background_are_fitted_together() {
    let recipe =
        Recipe { jitter: 0.6, background_photons: 500.0, ..Recipe::new(&[250, 250], 2000.0) };
    let mixture = off_centre(Mixture::new(&recipe), BEAM);
    let options = [("fit_shifts", "1"), ("fit_beam_centre", "1"), ("fit_backgrounds", "1")];
    let mut plan = mixture.plan(2, &options);
    plan.converge(25).unwrap();
    mixture.assert_sorted(&mut plan, 0.98);
    let errors = [centre_error(&mut plan), shift_error(&mut plan, &mixture)];
    assert!(errors[0] < 0.15 && errors[1] < 0.3, "{errors:?}");
    let (learned, truth) = (plan.array("backgrounds").unwrap(), &mixture.diffuse + &mixture.streak);
    let likeness = crate::mixture::correlation(learned.iter().copied().zip(truth));
    assert!(likeness > 0.9, "{likeness}");
}

fn blanks() -> Mixture {
    Mixture::new(&Recipe { background_photons: 200.0, seed: 2, ..Recipe::new(&[600], 0.0) })
}

#[test]
fn blanks_alone_move_no_centre_and_are_warned_of() {
    for (is_free, is_learned) in [("1", "0"), ("0", "0"), ("1", "1")] {
        let options = [("fit_beam_centre", is_free), ("fit_backgrounds", is_learned)];
        let mut plan = converged(blanks().plan(2, &options));
        assert!(plan.array("beam_centre").unwrap().iter().all(|&x| x == 0.0), "{options:?}");
        let mut warnings = plan.take_warnings();
        warnings.dedup();
        assert!(matches!(&warnings[..], [only] if only.contains("surely a hit")), "{warnings:?}");
    }
}

#[test]
fn even_light_has_no_centre_to_be_wrong() {
    for seed in 0..8 {
        let (mut mixture, mut rng) =
            (Mixture::new(&Recipe::new(&[400], 1.0)), Pcg64::seed_from_u64(seed));
        mixture.counts.mapv_inplace(|_| Poisson::new(0.3).unwrap().sample(&mut rng));
        let mut plan = mixture.plan(1, &[("split_merge", "0")]);
        plan.iterate(1).unwrap();
        assert_eq!(plan.take_warnings(), [""; 0]);
    }
}

#[test]
fn a_steady_beam_gets_no_shifts_among_blanks() {
    let hits = Mixture::new(&Recipe { background_photons: 200.0, ..Recipe::new(&[150; 2], 500.0) });
    let mut plan = hits.plan(2, &[("fit_shifts", "1")]);
    plan.add_frames(blanks().frames()).unwrap();
    let shifts = converged(plan).array("shifts").unwrap();
    let rms = shifts.slice_axis(Axis(0), (0..300).into()).pow2().mean().unwrap().sqrt();
    assert!(rms < 0.1, "{rms}");
}
