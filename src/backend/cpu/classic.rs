//! The published iteration's line searches, in float64.

use std::ops::Range;

use rayon::prelude::*;

use super::posterior::Pair;
use super::worker::Worker;
use crate::backend::search::{MOST_STEPS, Search};
use crate::backend::{CLASSIC_NEGLIGIBLE, Scene, Searches, Shot, Stage};
use crate::data::{Stack, memory};
use crate::error::Result;

/// Solves one search, whose terms `add_terms` supplies afresh at each step.
fn solve(photons: f64, cost: f64, add_terms: impl Fn(&mut Search)) -> f64 {
    let mut search = Search::from(if cost > 0.0 { photons / cost } else { 0.0 });
    for _ in 0..MOST_STEPS {
        if search.done {
            break;
        }
        add_terms(&mut search);
        search.step(cost);
    }
    search.x
}

/// Finds a shot's fluence and then each of its background weights, in place in `weights`.
fn search_weights(
    scene: &Scene,
    background_totals: &[f64],
    shot: &Shot,
    pairs: &[Pair],
    searches: Searches,
    weights: &mut [f64],
) {
    let geometry = scene.geometry;
    weights[0] = shot.amplitude;
    weights[1..].copy_from_slice(&scene.background_weights[shot.frame]);
    let wanted =
        |which: &usize| if *which == 0 { searches.fluence } else { searches.background_weights };
    for which in (0..weights.len()).filter(wanted) {
        let cost = match which {
            0 => pairs
                .iter()
                .map(|pair| f64::from(pair.probability) * scene.totals[pair.state as usize])
                .sum(),
            _ => background_totals[which - 1],
        };
        weights[which] = solve(shot.photons, cost, |search| {
            for lit in scene
                .frames
                .frame(shot.frame)
                .iter()
                .filter(|lit| geometry.orients(lit.pixel as usize))
            {
                let pixel = lit.pixel as usize;
                let others = (1..weights.len()).filter(|&l| l != which);
                let background: f64 =
                    others.map(|l| weights[l] * scene.backgrounds[l - 1][pixel]).sum();
                for pair in pairs {
                    let (class, rotation) = scene.class_and_rotation(pair.state as usize);
                    let tomogram = geometry.expected(&scene.images[class], pixel, rotation);
                    let weight = f64::from(pair.probability) * f64::from(lit.count);
                    match which {
                        0 => search.add(weight, tomogram, background),
                        _ => search.add(
                            weight,
                            scene.backgrounds[which - 1][pixel],
                            background + weights[0] * tomogram,
                        ),
                    }
                }
            }
        });
    }
}

/// Scores the worker's shots and hands each one's states to `each`.
fn for_each_posterior(
    worker: &mut Worker,
    mut each: impl FnMut(&Shot, usize, &[Pair]) -> Result<()>,
) -> Result<()> {
    let each_frame = |worker: &mut Worker, index: usize, _, leaders| {
        worker.shared.tables.scene.check_interrupt()?;
        worker.weigh(index, leaders, CLASSIC_NEGLIGIBLE);
        worker.pairs.clear();
        worker.posterior.list(&worker.shared.tables, index, &mut worker.pairs)?;
        worker.clock.lap(Stage::Normalise);
        each(&worker.shots[index], index, &worker.pairs)?;
        worker.clock.lap(Stage::Accumulate);
        Ok(())
    };
    worker.sweep(&worker.everyone()?, each_frame, |_, _| Ok(()))
}

/// The first pass: each shot's new weights, and how many shots each state has.
pub fn fit_weights(worker: &mut Worker, searches: Searches) -> Result<(Stack, Vec<usize>)> {
    let scene = worker.shared.tables.scene;
    let background_totals = &worker.shared.tables.reference.background_totals;
    let mut weights = Stack::zeros(worker.shots.len(), 1 + scene.n_backgrounds())?;
    let mut members: Vec<usize> = memory::zeros(scene.n_states())?;
    for_each_posterior(worker, |shot, index, pairs| {
        search_weights(scene, background_totals, shot, pairs, searches, &mut weights[index]);
        pairs.iter().for_each(|pair| members[pair.state as usize] += 1);
        Ok(())
    })?;
    Ok((weights, members))
}

/// Splits the states into runs whose pairs fit in `bytes`.
pub fn state_blocks(members: &[usize], bytes: usize) -> Vec<Range<usize>> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    let mut room = 0;
    for (state, &count) in members.iter().enumerate() {
        match blocks.last_mut() {
            Some(block) if count <= room => block.end += 1,
            _ => {
                blocks.push(state..state + 1);
                room = bytes / (2 * size_of::<Pair>());
            }
        }
        room = room.saturating_sub(count);
    }
    blocks
}

/// A later pass: the worker's pairs within a block of states.
pub fn pairs_in(worker: &mut Worker, states: &Range<usize>) -> Result<Vec<Pair>> {
    let mut found = Vec::new();
    for_each_posterior(worker, |_, _, pairs| {
        let inside = pairs.iter().filter(|pair| states.contains(&(pair.state as usize)));
        memory::reserve(&mut found, inside.clone().count())?;
        found.extend(inside);
        Ok(())
    })?;
    Ok(found)
}

/// Sums over the tomograms found so far.
pub struct Merged {
    /// `[t][voxel]`: `A'(fluence · W)`
    pub counts: Stack,
    /// `[r][t]`: `Σ P w`
    pub fluences: Stack,
    pub class_frames: Vec<f64>,
}

/// Finds the tomogram of every state in `pairs`, whose shots count through the whole scene.
pub fn merge_tomograms(
    scene: &Scene,
    weights: &Stack,
    pairs: &mut [Pair],
    merged: &mut Merged,
) -> Result<()> {
    let geometry = scene.geometry;
    pairs.par_sort_unstable_by_key(|pair| (pair.state, pair.shot));
    let states: Vec<&[Pair]> = pairs.chunk_by(|a, b| a.state == b.state).collect();
    for states in states.chunks(4 * rayon::current_num_threads()) {
        scene.check_interrupt()?;
        let tomograms: Vec<_> = states
            .par_iter()
            .map(|pairs| search_tomogram(scene, weights, pairs))
            .collect::<Result<_>>()?;
        for (pairs, (fluence, tomogram)) in states.iter().zip(tomograms) {
            let (class, rotation) = scene.class_and_rotation(pairs[0].state as usize);
            merged.fluences[rotation][class] = fluence;
            merged.class_frames[class] +=
                pairs.iter().map(|pair| f64::from(pair.probability)).sum::<f64>();
            for (pixel, search) in tomogram.iter().enumerate().filter(|(_, search)| search.x > 0.0)
            {
                geometry.tap(pixel, rotation).spread(fluence * search.x, &mut merged.counts[class]);
            }
        }
    }
    Ok(())
}

/// One state's `Σ P w`, and the search for each of its pixels.
fn search_tomogram(scene: &Scene, weights: &Stack, pairs: &[Pair]) -> Result<(f64, Vec<Search>)> {
    let members = || {
        pairs.iter().map(|pair| {
            (
                f64::from(pair.probability),
                &weights[pair.shot as usize],
                scene.shots[pair.shot as usize].frame,
            )
        })
    };
    let cost: f64 = members().map(|(probability, weights, _)| probability * weights[0]).sum();
    let mut searches: Vec<Search> = memory::zeros(scene.geometry.n_pixels())?;
    for (probability, _, frame) in members().filter(|(_, weights, _)| weights[0] > 0.0) {
        scene.frames.frame(frame).iter().for_each(|lit| {
            searches[lit.pixel as usize].upper += probability * f64::from(lit.count)
        });
    }
    for (pixel, search) in searches.iter_mut().enumerate() {
        *search = Search::from(if cost > 0.0 && scene.geometry.uses(pixel) {
            search.upper / cost
        } else {
            0.0
        });
    }
    // Without background the upper bound is the answer.
    for _ in 0..if scene.n_backgrounds() > 0 { MOST_STEPS } else { 0 } {
        for (probability, weights, frame) in members() {
            for lit in scene.frames.frame(frame) {
                let search = &mut searches[lit.pixel as usize];
                if !search.done {
                    let background = weights[1..]
                        .iter()
                        .zip(scene.backgrounds.rows())
                        .map(|(b, image)| b * image[lit.pixel as usize]);
                    search.add(probability * f64::from(lit.count), weights[0], background.sum());
                }
            }
        }
        searches.iter_mut().for_each(|search| search.step(cost));
        if searches.iter().all(|search| search.done) {
            break;
        }
    }
    Ok((cost, searches))
}
