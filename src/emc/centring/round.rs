//! The frames as views of one round particle, which no class has bent toward a wrong centre.

use crate::data::Pose;
use crate::emc::context::Context;
use crate::emc::solution::Solution;
use crate::emc::start;
use crate::error::Result;

/// A solution with that particle as its one class. Only `frames`, which ascend, take part in it.
pub fn solution(context: &Context, old: &Solution, frames: &[usize]) -> Result<Solution> {
    let mut round = old.duplicate()?;
    round.values.frames.iter_mut().for_each(|frame| frame.excluded = true);
    frames.iter().for_each(|&frame| round.values.frames[frame].excluded = false);
    start::make_round(context, &mut round)?;
    frames.iter().for_each(|&frame| round.values.frames[frame].pose = Some(Pose::new(0, 0)));
    Ok(round)
}
