//! First backgrounds where none are given: the means of groups of dim frames that look alike.

use super::context::Context;
use super::smoothing::smoothed;
use super::solution::FrameValues;
use crate::data::{Stack, memory, stack};
use crate::error::Result;

/// The share of the frames that count as the dimmest.
const DIMMEST: f64 = 0.1;
const MOST_SWEEPS: usize = 10;
/// The frames of a batch choose their groups at once, so the ranks that hold them make no
/// difference. With one batch, groups could trade their frames back and forth for ever.
const BATCHES: usize = 8;
/// Photons on every pixel while the groups form, which keep the logarithms finite.
const UNSEEN: f64 = 0.5;

struct DimFrame {
    frame: usize,
    /// Among the dimmest frames of all ranks.
    place: usize,
    group: usize,
}

pub fn backgrounds(context: &Context, values: &FrameValues) -> Result<Stack> {
    let (geometry, count) = (context.geometry, context.options.background_count);
    let mut dimmest = context.rank_active(values, |frame| context.photons[frame])?;
    dimmest.truncate(((DIMMEST * dimmest.len() as f64) as usize).max(count));
    let mut members = Vec::new();
    memory::reserve(&mut members, dimmest.len())?;
    members.extend(dimmest.iter().enumerate().filter_map(|(place, &(frame, _))| {
        Some(DimFrame { frame: context.own_frame(frame)?, place, group: place % count })
    }));

    let lit = |member: &DimFrame| {
        let frame = context.frames.frame(member.frame);
        let used = frame.filter(|lit| geometry.uses(lit.pixel as usize));
        used.map(|lit| (lit.pixel as usize, f64::from(lit.count)))
    };
    let shift = |sums: &mut Stack, member: &DimFrame, sign: f64| {
        lit(member).for_each(|(i, count)| sums[member.group][i] += sign * count);
    };
    let mut sums = Stack::filled(count, geometry.n_pixels(), UNSEEN)?;
    let mut changes = Stack::zeros(count, geometry.n_pixels())?;
    let settle = |sums: &mut Stack, changes: &mut Stack| {
        context.add_up(changes.values_mut())?;
        stack::add(sums.values_mut(), changes.values());
        changes.values_mut().fill(0.0);
        let used = |image: &[f64]| geometry.used().map(|i| image[i]).sum();
        Ok(sums.rows().map(used).collect::<Vec<f64>>())
    };
    members.iter().for_each(|member| shift(&mut changes, member, 1.0));
    let mut totals = settle(&mut sums, &mut changes)?;

    for _ in 0..if count > 1 { MOST_SWEEPS } else { 0 } {
        context.monitor.check()?;
        let mut moved = false;
        for batch in 0..BATCHES {
            let is_due = |member: &&mut DimFrame| member.place / count % BATCHES == batch;
            for member in members.iter_mut().filter(is_due) {
                let photons: f64 = lit(member).map(|(_, count)| count).sum();
                // A frame is left out of its own group, which would otherwise always suit it best.
                let score = |l: usize| {
                    let own = f64::from(l == member.group);
                    let share =
                        |i, count: f64| (sums[l][i] - own * count) / (totals[l] - own * photons);
                    lit(member).map(|(i, count)| count * share(i, count).ln()).sum::<f64>()
                };
                let scores = (0..count).map(|l| (l, score(l)));
                let best = scores.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);
                if best != member.group {
                    shift(&mut changes, member, -1.0);
                    (member.group, moved) = (best, true);
                    shift(&mut changes, member, 1.0);
                }
            }
            totals = settle(&mut sums, &mut changes)?;
        }
        if !context.any(moved)? {
            break;
        }
    }
    // A class would fit the other blanks better than these few frames' noise does, and take them.
    for image in sums.rows_mut() {
        image.iter_mut().for_each(|sum| *sum -= UNSEEN);
        let smooth = smoothed(geometry, image)?;
        image.iter_mut().zip(smooth).for_each(|(mean, sum)| *mean = sum / dimmest.len() as f64);
    }
    Ok(sums)
}
