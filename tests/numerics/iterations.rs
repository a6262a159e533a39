//! One iteration of each method against float64.

use crate::compare::assert_close;
use crate::problem::{PLAIN_EM, Recipe, SMALL, awkward, current_model};
use crate::updates::{self, Fits};

fn recipes() -> impl Iterator<Item = Recipe> {
    awkward().chain([Recipe { fixed_classes: 1, ..SMALL }])
}

/// A beta at which most states matter, and 1, at which few do.
fn betas(recipe: Recipe) -> [f64; 2] {
    [(4.0 / (recipe.pixels as f64 * recipe.brightness)).min(0.5), 1.0]
}

#[test]
fn the_classic_iteration_matches() {
    // Line searches are slow, so only the small detectors get several backgrounds.
    let recipes = recipes().filter(|recipe| recipe.backgrounds < 2 || recipe.pixels < 1000);
    for (recipe, beta) in recipes.flat_map(|recipe| betas(recipe).map(|beta| (recipe, beta))) {
        let problem = recipe.make();
        let (right, exposure) = updates::classic(&problem.experiment, &problem.model, beta);
        // States with a probability under 1e-10 are dropped, so a voxel that only they reach is 0.
        let judged = exposure.mapv(|exposure| f64::from(exposure == 0.0 || exposure > 1e-6));
        for (setup, mut plan) in
            problem.plans(&[("method", "classic"), ("beta", &beta.to_string())])
        {
            plan.iterate(1).unwrap();
            let (found, what) = (current_model(&mut plan), (recipe, beta, setup));
            assert_close(&found.fluence, &right.fluence, (1e-4, 0.1), ("w", &what));
            assert_close(
                &found.background_weights,
                &right.background_weights,
                (1e-4, 1.0),
                ("b", &what),
            );
            let [found_classes, classes] =
                [&found.classes, &right.classes].map(|classes| classes * &judged);
            assert_close(&found_classes, &classes, (1e-3, recipe.brightness), ("I", &what));
            assert_close(&found.class_weights, &right.class_weights, (1e-12, 0.0), ("pi", &what));
        }
    }
}

fn assert_auto_matches(fits: Fits, recipes: impl Iterator<Item = Recipe>) {
    // Zeros are lifted before the step, which has its own test.
    let recipes = recipes.map(|recipe| Recipe { zeros: false, ..recipe });
    for (recipe, beta) in recipes.flat_map(|recipe| betas(recipe).map(|beta| (recipe, beta))) {
        let problem = recipe.make();
        let (right, exposure) = updates::auto(&problem.experiment, &problem.model, beta, fits);
        let beta = beta.to_string();
        let switch = |on| if on { "1" } else { "0" };
        let options = [
            ("beta", &*beta),
            ("fit_fluence", switch(fits.fluence)),
            ("fit_background_weights", switch(fits.background_weights)),
            ("fit_backgrounds", switch(fits.backgrounds)),
            // The oracle pins the fluence by all frames.
            ("find_blanks", "0"),
        ];
        for (setup, mut plan) in problem.plans(&[&PLAIN_EM[..], &options].concat()) {
            plan.iterate(1).unwrap();
            let (found, what) = (current_model(&mut plan), (recipe, &beta, setup));
            // The step may drop 1e-4 of a frame's probability, so a voxel counts by its photons.
            let [found_photons, photons] =
                [&found.classes, &right.classes].map(|classes| classes * &exposure);
            assert_close(&found_photons, &photons, (1e-3, photons.mean().unwrap()), ("I", &what));
            assert_close(&found.fluence, &right.fluence, (1e-3, 0.1), ("w", &what));
            assert_close(
                &found.background_weights,
                &right.background_weights,
                (1e-3, 0.1),
                ("b", &what),
            );
            assert_close(
                &found.backgrounds,
                &right.backgrounds,
                (1e-3, 0.1 * recipe.brightness),
                ("B", &what),
            );
            assert_close(&found.class_weights, &right.class_weights, (2e-3, 1.0), ("pi", &what));
        }
    }
}

#[test]
fn the_auto_step_matches_at_fixed_weights() {
    assert_auto_matches(
        Fits { fluence: false, background_weights: false, backgrounds: false },
        recipes(),
    );
}

#[test]
fn the_auto_step_matches_while_fitting_weights() {
    assert_auto_matches(
        Fits { fluence: true, background_weights: true, backgrounds: false },
        recipes(),
    );
}

#[test]
fn the_auto_step_matches_while_learning_backgrounds() {
    let recipes = || recipes().filter(|recipe| recipe.backgrounds > 0);
    assert_auto_matches(
        Fits { fluence: true, background_weights: true, backgrounds: true },
        recipes(),
    );
    assert_auto_matches(
        Fits { fluence: false, background_weights: false, backgrounds: true },
        recipes(),
    );
}

#[test]
fn zeros_in_a_start_model_do_not_stay() {
    for backgrounds in [0, 2] {
        let recipe = Recipe { backgrounds, frames: 200, ..SMALL };
        let mut problem = recipe.make();
        problem.model.classes[[0, 5, 5]] = 0.0;
        problem.model.fluence[0] = 0.0;
        problem.model.background_weights.row_mut(4).fill(0.0);
        let mut plan = problem.plan(&PLAIN_EM);
        plan.iterate(2).unwrap();
        let found = current_model(&mut plan);
        assert!(found.classes[[0, 5, 5]] > 0.0 && found.fluence[0] > 0.0);
        assert!(found.background_weights.row(4).iter().all(|&weight| weight > 0.0));
    }
}

#[test]
fn every_awkward_problem_stays_finite_from_seeding_on() {
    for (recipe, method) in
        awkward().flat_map(|recipe| ["auto", "classic"].map(|method| (recipe, method)))
    {
        let mut plan = recipe.make().unstarted_plan(&[("method", method), ("beta_growth", "4")]);
        plan.iterate(if method == "auto" { 12 } else { 2 }).unwrap();
        for name in ["classes", "fluence", "background_weights", "occupancy", "coverage", "misfit"]
        {
            assert!(
                plan.array(name).unwrap().iter().all(|value| value.is_finite()),
                "{recipe:?} {method} {name}"
            );
        }
    }
}
