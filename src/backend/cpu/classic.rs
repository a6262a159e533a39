//! The sums that steer the published iteration's line searches, in float64.

use crate::backend::monitor::Stage;
use crate::backend::rules::FLOOR;
use crate::backend::{Batch, Member, Model, Tomograms, Trial};
use crate::error::Result;
use crate::parallel;

/// Adds the terms of `count` photons that expect `expected`, of which `shape` is the derivative.
#[inline]
fn add_terms(slopes: &mut [f64; 2], count: f64, shape: f64, expected: f64) {
    let q = shape / expected.max(FLOOR);
    slopes[0] += count * q;
    slopes[1] += count * q * q;
}

/// The members whose `key` is `value`, among members that are ordered by it.
fn with_key(members: &[Member], key: fn(&Member) -> u32, value: usize) -> &[Member] {
    let start = |value: usize| members.partition_point(|member| (key(member) as usize) < value);
    &members[start(value)..start(value + 1)]
}

pub fn weight_slopes(
    model: &Model,
    batch: Batch,
    Trial { members, weights }: Trial,
    which: usize,
) -> Result<Vec<[f64; 2]>> {
    parallel::map(batch.shots.iter().zip(weights.rows()).enumerate(), |(index, (shot, weights))| {
        let (mut clock, mut slopes) = (model.monitor.task()?, [0.0; 2]);
        for member in with_key(members, |member| member.shot, index) {
            let tomogram = model.tomogram(member.state as usize);
            for lit in model.geometry.orienting_lit(batch.lit(shot)) {
                let (pixel, signal) = (lit.pixel as usize, tomogram(lit.pixel as usize));
                let shape = if which == 0 { signal } else { model.backgrounds[which - 1][pixel] };
                let expected = weights[0] * signal + model.background(&weights[1..], pixel);
                let count = f64::from(member.probability) * f64::from(lit.count);
                add_terms(&mut slopes, count, shape, expected);
            }
        }
        clock.lap(Stage::Accumulate);
        Ok(slopes)
    })
}

pub fn tomogram_slopes(
    model: &Model,
    batch: Batch,
    Trial { members, weights }: Trial,
    Tomograms { first, values, slopes }: Tomograms,
) -> Result<()> {
    let states = (first..).zip(values.rows()).zip(slopes.rows_mut());
    parallel::each(states, |((state, tomogram), slopes)| {
        let mut clock = model.monitor.task()?;
        for member in with_key(members, |member| member.state, state) {
            let (shot, weights) =
                (&batch.shots[member.shot as usize], &weights[member.shot as usize]);
            for lit in batch.lit(shot).filter(|lit| tomogram[lit.pixel as usize] > 0.0) {
                let pixel = lit.pixel as usize;
                let expected =
                    weights[0] * tomogram[pixel] + model.background(&weights[1..], pixel);
                let count = f64::from(member.probability) * f64::from(lit.count);
                add_terms(&mut slopes[pixel], count, weights[0], expected);
            }
        }
        clock.lap(Stage::Compress);
        Ok(())
    })
}
