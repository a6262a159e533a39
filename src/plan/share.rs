//! Reading a run's input so that each rank gets an equal share of the work.

use std::ops::Range;
use std::path::PathBuf;

use crate::cluster::Cluster;
use crate::data::{Detector, Frames, memory};
use crate::error::Result;
use crate::io::input::{Input, Survey};
use crate::io::settings::InputSettings;

/// What a frame costs beside its lit pixels, in lit pixels.
const FRAME_COST: usize = 100;
/// Shares this close to even are kept, since moving frames would cost a short run more than it saves.
const EVEN: f64 = 1.02;

/// The run of frames whose costs make up this rank's part of the whole.
fn balanced(costs: &[f64], cluster: &Cluster) -> Range<usize> {
    let part = costs.iter().sum::<f64>() / cluster.n_ranks() as f64;
    let boundary = |rank: usize| {
        let mut spent = 0.0;
        let is_before = |cost: &&f64| {
            spent += **cost;
            spent - **cost / 2.0 < rank as f64 * part
        };
        costs.iter().take_while(is_before).count()
    };
    boundary(cluster.rank())..boundary(cluster.rank() + 1)
}

/// Not every format tells a frame's lit pixels before it is read. So each rank first reads an equal
/// number of frames, and then only those that it lacks of its final share.
fn rebalance(survey: &Survey, cluster: &Cluster, frames: &mut Frames) -> Result<usize> {
    let cost = |frame: usize| (FRAME_COST + frames.frame(frame).len()) as f64;
    let (costs, held) = cluster.gather(&memory::collect((0..frames.n_frames()).map(cost))?)?;
    let most = EVEN * costs.iter().sum::<f64>() / cluster.n_ranks() as f64;
    if !cluster.any(costs[held.clone()].iter().sum::<f64>() > most)? {
        return Ok(held.start);
    }
    let share = balanced(&costs, cluster);
    let [first, end] = [share.start, share.end].map(|at| at.clamp(held.start, held.end));
    // The ranks that read these first have counted their faults.
    let mut counter = survey.counter()?;
    let mut read =
        |range: Range<usize>| survey.frames(|frame| range.contains(&frame), &mut counter);
    let own = std::mem::replace(frames, read(share.start..share.end.min(first))?);
    frames.append(own, first - held.start..end - held.start)?;
    frames.append(read(share.start.max(end)..share.end)?, 0..usize::MAX)?;
    Ok(share.start)
}

/// Reads this rank's frames, and the whole of everything else. `fallback` serves where neither the
/// settings nor the files bring a detector.
pub fn read(
    paths: &[PathBuf],
    settings: &InputSettings,
    fallback: Option<&Detector>,
    cluster: &Cluster,
) -> Result<Input> {
    let survey = Survey::new(paths, settings, fallback)?;
    let mut origin = survey.origin()?;
    let own = format!("{:?} frames of {} pixels", origin.file_frames, origin.file_pixels);
    let n_frames = origin.source_index.len();
    cluster.require_same(&format!("the photon files have {own}\n{n_frames} frames are picked"))?;
    let excluded = survey.excluded(&origin)?;

    let [start, end] = [0, 1].map(|next| n_frames * (cluster.rank() + next) / cluster.n_ranks());
    let mut counter = survey.counter()?;
    let mut frames = survey.frames(|frame| (start..end).contains(&frame), &mut counter)?;
    let mut first_frame = 0;
    if !cluster.is_alone() {
        counter.add_up(|tallies| cluster.sum(tallies))?;
        first_frame = rebalance(&survey, cluster, &mut frames)?;
    }
    origin.frames_checksum = format!("{:016x}", cluster.checksum(&frames)?);
    survey.into_input(origin, excluded, frames, first_frame, &counter)
}
