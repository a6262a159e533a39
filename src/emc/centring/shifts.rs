//! Each frame's own shift, under a round normal prior whose spread is learned from the frames.

use std::sync::Arc;

use super::centre::{EVERYWHERE, Offset};
use super::pull::{Pull, Puller, Vector};
use super::round;
use crate::data::geometry::ratio;
use crate::data::steadied::MOST_SHIFT;
use crate::data::{Pose, memory};
use crate::emc::context::Context;
use crate::emc::random::BEYOND_CHANCE;
use crate::emc::solution::Solution;
use crate::error::Result;
use crate::parallel;

/// Newton steps against the round particle, whose slopes are gentle and hold over a long way.
const FIRST_STEPS: usize = 3;
const SPREAD_STEPS: usize = 8;
/// The longest step in voxels. Beyond it, a speckle's slope no longer holds.
const LONGEST_STEP: f64 = 1.5;
/// A step of so many voxels changes what a frame looks like.
const REAL_STEP: f64 = 0.25;
/// A class that is less off its centre stays, since to move an image blurs it.
const LEAST_MOVE: f64 = 0.05;

/// First shifts, before there are classes, so that those form from steadier frames.
pub fn start_shifts(context: &Context, old: &Solution) -> Result<Solution> {
    let frames = memory::gather(context.active(&old.values))?;
    let (mut round, mut new) = (round::solution(context, old, &frames)?, old.duplicate()?);
    let puller = Puller::new(context, &round.images, EVERYWHERE)?;
    for _ in 0..FIRST_STEPS {
        step(context, &puller, &mut round, &frames, false)?;
    }
    let pairs = new.values.frames.iter_mut().zip(&round.values.frames);
    pairs.for_each(|(frame, fitted)| frame.shift = fitted.shift);
    Ok(new)
}

/// The solution after one step, with the share of the frames that really moved. If `is_centre_free`,
/// the shifts are from a new centre, which is given too.
pub fn fit_shifts(
    context: &Context,
    old: &Solution,
    is_centre_free: bool,
) -> Result<(Solution, f64, Vector)> {
    let (frames, mut new) = (memory::gather(context.active(&old.values))?, old.duplicate()?);
    let puller = Puller::new(context, &old.images, EVERYWHERE)?;
    let centre = step(context, &puller, &mut new, &frames, is_centre_free)?;
    if context.options.fit_classes && context.geometry.symmetry == 1 {
        centre_classes(context, &puller, &mut new, &frames)?;
    }
    let has_moved = |frame: usize| {
        let [before, after] = [old, &new].map(|solution| shift_of(context, solution, frame));
        (after[0] - before[0]).hypot(after[1] - before[1]) > REAL_STEP
    };
    let [moved, all] = context.sum(frames.iter().map(|&frame| [has_moved(frame).into(), 1.0]))?;
    Ok((new, ratio(moved, all), centre))
}

/// In voxels.
fn shift_of(context: &Context, solution: &Solution, frame: usize) -> Vector {
    let voxel_size = context.geometry.grid.voxel_size;
    solution.values.frames[frame].shift.map(|shift| f64::from(shift) / voxel_size)
}

fn set_shift(context: &Context, solution: &mut Solution, frame: usize, shift: Vector) {
    let voxel_size = context.geometry.grid.voxel_size;
    let shift = within(MOST_SHIFT, shift).map(|shift| (shift * voxel_size) as f32);
    solution.values.frames[frame].shift = shift;
}

fn within(most: f64, [x, y]: Vector) -> Vector {
    let length = x.hypot(y);
    if length.is_finite() { [x, y].map(|part| part * most / length.max(most)) } else { [0.0; 2] }
}

fn step(
    context: &Context,
    puller: &Puller,
    solution: &mut Solution,
    frames: &[usize],
    is_centre_free: bool,
) -> Result<Vector> {
    let mut pulls = puller.pulls(solution, frames)?;
    let (mut centre, mut variance) = ([0.0; 2], learn_variance(context, &pulls)?);
    if is_centre_free {
        centre = Offset::of(context, &pulls, variance)?.worthwhile_step();
        pulls.iter_mut().for_each(|pull| *pull = pull.from(centre));
        variance = learn_variance(context, &pulls)?;
    }
    for (&frame, pull) in frames.iter().zip(&pulls) {
        let (old, best) = (shift_of(context, solution, frame), pull.loosened(variance).slope);
        let step = within(LONGEST_STEP, [0, 1].map(|n| variance * best[n] - old[n]));
        set_shift(context, solution, frame, [0, 1].map(|n| old[n] + step[n]));
    }
    Ok(centre)
}

/// MacKay's iteration: the squared shifts, over the number of them that the frames determine.
fn learn_variance(context: &Context, pulls: &[Pull]) -> Result<f64> {
    (0..SPREAD_STEPS).try_fold(1.0, |variance: f64, _| {
        let terms = pulls.iter().map(|pull| {
            let Pull { slope: [x, y], curvature: [xx, _, yy] } = pull.loosened(variance);
            [x * x + y * y, xx + yy]
        });
        let [squares, determined] = context.sum(terms)?;
        Ok((variance * ratio(squares, determined)).min(MOST_SHIFT.powi(2)))
    })
}

/// A class that lies off its centre fits as well as ever, with shifts that turn with the particle.
/// The beam knows nothing of that angle, so in the class's own axes its shifts must average to 0.
///
/// That fails under Friedel's symmetry, where each frame takes whichever of its two poses needs less
/// shift. But then the class shows its centre itself.
fn centre_classes(
    context: &Context,
    puller: &Puller,
    solution: &mut Solution,
    frames: &[usize],
) -> Result<()> {
    let (geometry, grid) = (context.geometry, context.geometry.grid);
    let hits = frames.iter().filter(|&&frame| !solution.values.frames[frame].is_blank());
    let posed = hits.filter_map(|&frame| Some((frame, solution.values.frames[frame].pose?)));
    let posed: Vec<(usize, Pose)> = memory::gather(posed)?;
    let terms = posed.iter().map(|&(frame, pose)| {
        let ([x, y], turn) =
            (shift_of(context, solution, frame), geometry.rotations[pose.rotation()]);
        let terms = [x * turn.cos - y * turn.sin, x * turn.sin + y * turn.cos, x * x + y * y, 1.0];
        (pose.class(), terms)
    });
    let sums = context.sum_by_class(solution.n_classes(), terms)?;
    let offsets = parallel::map(sums.iter().enumerate(), |(class, &[x, y, squares, count])| {
        let (mean, rms) = ([x, y].map(|sum| ratio(sum, count)), ratio(squares, count).sqrt());
        // The choice of poses cannot move a class by more than its frames' shifts.
        let is_in_reach = |[u, v]: &Vector| (u - mean[0]).hypot(v - mean[1]) < rms;
        let symmetric = puller.symmetry_centre(class).map(|centre| centre.map(|part| -part));
        let is_significant = x * x + y * y > BEYOND_CHANCE * squares;
        let offset = symmetric.filter(is_in_reach).or(is_significant.then_some(mean));
        Ok(offset.filter(|[u, v]| u.hypot(*v) > LEAST_MOVE && !solution.frozen[class]))
    })?;
    for (frame, pose) in posed {
        let Some([u, v]) = offsets[pose.class()] else { continue };
        let ([x, y], turn) =
            (shift_of(context, solution, frame), geometry.rotations[pose.rotation()]);
        let shift = [x - u * turn.cos - v * turn.sin, y + u * turn.sin - v * turn.cos];
        set_shift(context, solution, frame, shift);
    }
    if offsets.iter().any(Option::is_some) {
        let mut images = solution.images.duplicate()?;
        for ((new, old), offset) in images.rows_mut().zip(solution.images.rows()).zip(offsets) {
            let Some([u, v]) = offset else { continue };
            for (voxel, value) in new.iter_mut().enumerate() {
                let (x, y) = grid.position(voxel);
                *value = grid.tap(x - u, y - v).sample(old);
            }
        }
        solution.images = Arc::new(images);
    }
    Ok(())
}
