//! One iteration: old solution in, new solution out.

use super::classes::OVERFLOW;
use super::context::Context;
use super::passes::{Record, Step};
use super::progress::Progress;
use super::solution::Solution;
use super::{auto, classic, start};
use crate::backend::Backend;
use crate::data::Stack;
use crate::data::geometry::ratio;
use crate::error::{Result, bail, ensure};
use crate::options::Method;
use crate::parallel;

pub const NO_FRAME: &str =
    "no frame can take part: each is excluded or has no photon on a pixel of mask 0";

/// The solution and the progress after one more iteration. The old ones are left as they were.
pub fn iterate(
    context: &Context,
    backend: &mut dyn Backend,
    old: &Solution,
    mut progress: Progress,
) -> Result<(Solution, Progress, Record)> {
    let options = context.options;
    if !context.any(context.active(&old.values).next().is_some())? {
        bail!(State, "{NO_FRAME}");
    } else if !old.has_classes() && !options.fit_classes {
        bail!(State, "fit_classes is 0, but there are no classes yet: set them first");
    } else if !old.has_classes() && old.frozen.contains(&true) {
        bail!(State, "a class is frozen, but there are no classes yet: set them first");
    } else if options.method != Method::Auto && options.learns_backgrounds() {
        bail!(Unsupported, "method=classic cannot learn backgrounds: use method=auto");
    }

    let started = start::complete(context, backend, old, &progress)?;
    let Step { solution, pass, moves } = match options.method {
        Method::Auto => auto::iterate(context, backend, started, &mut progress)?,
        Method::Classic => classic::iterate(context, backend, started, &progress)?,
    };

    let terms = pass.shots.iter().zip(&pass.fits).map(|(shot, fit)| {
        let frame = &solution.values.frames[shot.frame];
        let class_before = old.values.frames[shot.frame].pose.map(|pose| pose.class());
        let changed = f64::from(class_before != Some(fit.pose.class()));
        let weights =
            frame.fluence + solution.values.background_weights[shot.frame].iter().sum::<f64>();
        let information = frame.hit * f64::from(fit.mutual_information);
        [shot.photons, fit.log_likelihood, frame.hit, frame.hit * changed, information, weights]
    });
    let blanks = [pass.passed_over[0], pass.passed_over[1], 0.0, 0.0, 0.0, 0.0];
    let [photons, log_likelihood, hits, changed, information, weights] =
        context.sum(terms.chain([blanks]))?;
    let record = Record {
        log_likelihood,
        mutual_information: ratio(information, hits),
        model_change: change(&old.images, &solution.images)?,
        changed_share: ratio(changed, hits),
        beta: pass.beta,
        moves: moves as f64,
        seconds: 0.0,
    };
    let is_finite = [log_likelihood, weights, record.model_change].iter().all(|x| x.is_finite());
    ensure!(is_finite, Argument, "{OVERFLOW}");
    progress.note_iteration(options, &solution, &pass, &record, photons);
    Ok((solution, progress, record))
}

/// The size of the step, over the size of the new classes. It is not finite if they are not.
fn change(old: &Stack, new: &Stack) -> Result<f64> {
    let classes = parallel::map(new.rows().enumerate(), |(class, new)| {
        let old = if class < old.n_rows() { &old[class] } else { &[] }
            .iter()
            .chain(std::iter::repeat(&0.0));
        let add =
            |(step, size), (new, old): (&f64, &f64)| (step + (new - old).powi(2), size + new * new);
        Ok(new.iter().zip(old).fold((0.0, 0.0), add))
    })?;
    let (step, size) =
        classes.iter().fold((0.0, 0.0), |sums, class| (sums.0 + class.0, sums.1 + class.1));
    Ok(if size.is_finite() { ratio(step, size).sqrt() } else { size })
}
