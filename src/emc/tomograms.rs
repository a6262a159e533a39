//! The classic search for each tomogram pixel, when ranks share the frames and there is background.
//!
//! It looks for the `W >= 0` where `Σ P K w / (w W + background)` falls to `Σ P w`. That is not
//! linear in the frames, so a backend cannot find its part alone: the ranks add up every step.

use rayon::prelude::*;

use super::context::Context;
use crate::backend::search::{MOST_STEPS, Search};
use crate::backend::{Backend, CLASSIC_NEGLIGIBLE, Scene, Sums};
use crate::data::{Stack, memory};
use crate::error::Result;

/// Tomogram pixels that are searched at once, and values of `logR` that are held at once.
const VALUES: usize = 1 << 20;

struct Member {
    state: u32,
    shot: usize,
    probability: f64,
}

/// A weight under which all add up to at most `allowance`. It must be the one that a backend finds,
/// since a voxel that only one faint state sees takes that state's value in full.
fn cut(weights: &[f64], allowance: f64) -> f64 {
    let mut cut = allowance / 4.0;
    while weights.iter().filter(|&&weight| weight < cut).sum::<f64>() > allowance {
        cut /= 6.0;
    }
    cut
}

/// This rank's members of the states from `first` on, by state, and where those states end: after
/// as many whole groups as fit the memory limit, and at least one.
fn members_from(
    context: &Context,
    backend: &mut dyn Backend,
    scene: &Scene,
    first: usize,
    group: usize,
) -> Result<(Vec<Member>, usize)> {
    let (mut members, mut end) = (Vec::new(), scene.n_states());
    let step = VALUES.div_ceil(scene.n_states());
    for (start, shots) in (0..).step_by(step).zip(scene.shots.chunks(step)) {
        let mut rows =
            backend.log_likelihoods(&Scene { shots, half: shots.len() / 2, ..*scene })?;
        for (index, shot) in shots.iter().enumerate() {
            let row = &mut rows[index];
            let temper = |(value, prior): (&mut f64, &f64)| {
                *value = f64::from(shot.beta) * *value + prior;
                *value
            };
            let peak = row.iter_mut().zip(scene.log_prior).map(temper).fold(f64::MIN, f64::max);
            row.iter_mut().for_each(|value| *value = (*value - peak).exp());
            let sum: f64 = row.iter().sum();
            let least = cut(row, f64::from(CLASSIC_NEGLIGIBLE) * sum);
            memory::reserve(&mut members, end - first)?;
            members.extend((first..end).filter(|&state| row[state] >= least).map(|state| Member {
                state: state as u32,
                shot: start + index,
                probability: row[state] / sum,
            }));
            while 4 * size_of_val(&members[..]) > context.memory_limit && end - first > group {
                end = first + (end - first).div_ceil(2 * group) * group;
                members.retain(|member| (member.state as usize) < end);
            }
        }
    }
    members.par_sort_unstable_by_key(|member| (member.state, member.shot));
    Ok((members, end))
}

/// The tomograms of some states, each with its `Σ P w`.
fn search_group(
    context: &Context,
    scene: &Scene,
    weights: &Stack,
    members: &[&[Member]],
) -> Result<(Stack<Search>, Vec<f64>)> {
    let (cluster, n_pixels) = (context.cluster, scene.geometry.n_pixels());
    let lit = |member: &Member| {
        let (frame, probability) =
            (scene.frames.frame(scene.shots[member.shot].frame), member.probability);
        frame.iter().map(move |lit| (lit.pixel as usize, probability * f64::from(lit.count)))
    };
    let cost = |member: &Member| member.probability * weights[member.shot][0];
    let mut costs: Vec<f64> =
        members.iter().map(|members| members.iter().map(cost).sum()).collect();
    cluster.sum(&mut costs)?;
    let mut photons = Stack::<f64>::zeros(members.len(), n_pixels)?;
    photons.par_rows_mut().zip(members).for_each(|(photons, members)| {
        let lit = members.iter().filter(|member| cost(member) > 0.0).flat_map(lit);
        lit.for_each(|(pixel, count)| photons[pixel] += count);
    });
    cluster.sum(photons.values_mut())?;
    let unknowns = memory::collect(photons.values().iter().enumerate().map(|(at, &photons)| {
        let is_open = photons > 0.0 && scene.geometry.uses(at % n_pixels);
        Search::from(if is_open { photons / costs[at / n_pixels] } else { 0.0 })
    }))?;
    let mut unknowns = Stack::from_values(members.len(), n_pixels, unknowns);

    let mut open = memory::collect(0..unknowns.values().len())?;
    for _ in 0..MOST_STEPS {
        scene.check_interrupt()?;
        open.retain(|&at| !unknowns.values()[at].done);
        if open.is_empty() {
            break;
        }
        unknowns.par_rows_mut().zip(members).for_each(|(unknowns, members)| {
            for member in *members {
                let (fluence, backgrounds) = (weights[member.shot][0], &weights[member.shot][1..]);
                for (pixel, count) in lit(member) {
                    if unknowns[pixel].done {
                        continue;
                    }
                    let background: f64 = backgrounds
                        .iter()
                        .zip(scene.backgrounds.rows())
                        .map(|(b, image)| b * image[pixel])
                        .sum();
                    unknowns[pixel].add(count, fluence, background);
                }
            }
        });
        let mut terms = memory::collect(open.iter().map(|&at| unknowns.values()[at].terms))?;
        cluster.sum(terms.as_flattened_mut())?;
        for (&at, terms) in open.iter().zip(terms) {
            let unknown = &mut unknowns.values_mut()[at];
            unknown.terms = terms;
            unknown.step(costs[at / n_pixels]);
        }
    }
    Ok((unknowns, costs))
}

/// This rank's part of the class sums. `weights` has each shot's new fluence and background weights.
pub fn search(
    context: &Context,
    backend: &mut dyn Backend,
    scene: &Scene,
    weights: &Stack,
) -> Result<Sums> {
    let (geometry, n_classes, n_states) = (scene.geometry, scene.n_classes(), scene.n_states());
    let mut counts = Stack::zeros(n_classes, scene.images.width())?;
    let mut fluences = Stack::zeros(geometry.n_rotations(), n_classes)?;
    let mut class_frames = vec![0.0; n_classes];
    // The groups are the same on every rank, though each holds as many as its own memory allows.
    let group = VALUES.div_ceil(geometry.n_pixels());
    let (mut held, mut held_until) = (Vec::new(), 0);
    for first in (0..n_states).step_by(group) {
        if first == held_until {
            held.clear();
            (held, held_until) = members_from(context, backend, scene, first, group)?;
        }
        let states = first..n_states.min(first + group);
        let start = |state: usize| held.partition_point(|member| (member.state as usize) < state);
        let members: Vec<_> =
            states.clone().map(|state| &held[start(state)..start(state + 1)]).collect();
        let (tomograms, costs) = search_group(context, scene, weights, &members)?;
        for (index, state) in states.enumerate() {
            let (class, rotation) = scene.class_and_rotation(state);
            class_frames[class] +=
                members[index].iter().map(|member| member.probability).sum::<f64>();
            if context.cluster.owns(state) {
                fluences[rotation][class] = costs[index];
                for (pixel, found) in
                    tomograms[index].iter().enumerate().filter(|(_, found)| found.x > 0.0)
                {
                    geometry
                        .tap(pixel, rotation)
                        .spread(costs[index] * found.x, &mut counts[class]);
                }
            }
        }
    }
    let exposure = scene.exposure.spread(geometry, &fluences)?;
    Ok(Sums { counts, exposure, background_counts: Stack::default(), class_frames })
}
