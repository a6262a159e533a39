//! One frame in one state at a time: each lit pixel samples the class image where it falls.
//! This is the cheap way when few states matter.

use super::credits::Credits;
use super::simd::{Isa, LANES, Lanes, floats, floats_mut, grow, vectorised};
use super::tables::{Tables, Taps};
use crate::backend::monitor::Stage;
use crate::backend::rules::{BRIGHT, FLOOR};
use crate::backend::{Accuracy, Batch, Member, Shot, Sums};
use crate::data::detector::{GOOD, MERGE_ONLY};
use crate::data::geometry::Turn;
use crate::data::{Stack, memory, stack};
use crate::error::Result;
use crate::parallel;

/// A task takes about so many terms for each voxel, and one for each byte of its backgrounds' sums.
/// That dwarfs clearing and adding its images.
const TERMS_A_VOXEL: usize = 24;
/// Lines that are added in float32, before their sum joins one in float64.
const SHORT_SUM: usize = 16;

/// Sixteen lit pixels. Padding has a count of 0.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct LitLanes {
    x: Lanes,
    y: Lanes,
    /// `signal · c`
    signal: Lanes,
    background: Lanes,
    count: Lanes,
    pixel: [u32; LANES],
}

#[derive(Default)]
pub struct Sampler {
    groups: Vec<LitLanes>,
    /// The groups of pixels that orient come first.
    n_orienting: usize,
    n_groups: usize,
}

impl Sampler {
    pub fn unpack(&mut self, tables: &Tables, batch: Batch, shot: &Shot) -> Result<()> {
        let (model, lit, pixels) = (tables.model, batch.lit(shot), &tables.pixels[..]);
        grow(&mut self.groups, lit.len() / LANES + 3)?;
        lit.prefetch(pixels);
        let mut next = 0;
        for mask in [GOOD, MERGE_ONLY] {
            if mask == GOOD || model.geometry.has_merge_only {
                for lit in lit.clone() {
                    let pixel = &pixels[lit.pixel as usize];
                    let (group, lane) = (&mut self.groups[next / LANES], next % LANES);
                    group.x.0[lane] = pixel.x;
                    group.y.0[lane] = pixel.y;
                    group.signal.0[lane] = pixel.correction;
                    group.count.0[lane] = lit.count as i32 as f32;
                    group.pixel[lane] = lit.pixel;
                    next += usize::from(pixel.mask == mask);
                }
                self.groups[next / LANES].count.0[next % LANES..].fill(0.0);
                self.groups[next / LANES].signal.0[next % LANES..].fill(0.0);
                let pixels = &mut self.groups[next / LANES].pixel;
                // An ignored pixel's background may be anything, so padding repeats one in use.
                let first = pixels[0];
                pixels[next % LANES..].fill(first);
                next = next.next_multiple_of(LANES);
            }
            if mask == GOOD {
                self.n_orienting = next / LANES;
            }
        }
        self.n_groups = next / LANES;
        for group in &mut self.groups[..self.n_groups] {
            group.signal.0.iter_mut().for_each(|signal| *signal *= shot.signal as f32);
            group.background = Lanes([FLOOR as f32; LANES]);
        }
        for (image, weight) in model.backgrounds.rows().zip(batch.weights(shot)) {
            for group in &mut self.groups[..self.n_groups] {
                for (background, &pixel) in group.background.0.iter_mut().zip(&group.pixel) {
                    *background += (weight * image[pixel as usize]) as f32;
                }
            }
        }
        Ok(())
    }

    /// The exact `logR` of the shot that is unpacked.
    pub fn log_likelihood(&self, tables: &Tables, batch: Batch, shot: &Shot, state: usize) -> f64 {
        let model = tables.model;
        // In a search, the harmonic engine's shortlist is rougher than float32.
        let is_rough = model.purpose.accuracy == Accuracy::Search && model.harmonic.is_some();
        let sum = if shot.photons > BRIGHT && !is_rough {
            let (tomogram, weights) = (model.tomogram(state), batch.weights(shot));
            let expected = |pixel| shot.signal * tomogram(pixel) + model.background(weights, pixel);
            let lit = model.geometry.orienting_lit(batch.lit(shot));
            lit.map(|lit| f64::from(lit.count) * expected(lit.pixel as usize).max(FLOOR).ln()).sum()
        } else {
            let groups = &self.groups[..self.n_orienting];
            vectorised!(tables.simd, score(groups, &View::new(tables, state)))
        };
        sum - model.expected_photons(&batch, shot, model.total(state))
    }
}

/// What some shots add to one class.
struct ClassSums {
    class: usize,
    gain: Vec<f32>,
    /// By rotation.
    signal: Vec<f64>,
    credits: Credits,
}

fn same_shot(a: &Member, b: &Member) -> bool {
    a.shot == b.shot
}

/// Adds the members to the backgrounds' `sums` and `photons[shot][l]`, and to the classes' sums if
/// `to_classes`. Each shot's must lie together.
pub fn accumulate(
    tables: &Tables,
    batch: Batch,
    members: &[Member],
    to_classes: bool,
    sums: &mut Sums,
    photons: &mut Stack,
) -> Result<()> {
    let (model, space, n_voxels) =
        (tables.model, tables.model.space, tables.model.patterns.width());
    // A class at a time keeps its image and its gain in cache.
    let mut by_class = vec![Vec::new(); space.n_classes];
    for &member in members {
        let class = if to_classes { space.pose(member.state as usize).class() } else { 0 };
        memory::push(&mut by_class[class], member)?;
    }
    let (mut runs, enough) = (Vec::new(), TERMS_A_VOXEL * n_voxels + Credits::bytes(model, 0));
    for members in &by_class {
        let (mut start, mut end, mut terms) = (0, 0, 0);
        for of_shot in members.chunk_by(same_shot) {
            end += of_shot.len();
            terms += (1 + of_shot.len()) * batch.lit(&batch.shots[of_shot[0].shot as usize]).len();
            if terms >= enough || end == members.len() {
                memory::push(&mut runs, &members[start..end])?;
                (start, terms) = (end, 0);
            }
        }
    }
    let bytes = 4 * n_voxels + 8 * space.n_rotations + Credits::bytes(model, 0);
    let add = |parts: Vec<ClassSums>| {
        parts.iter().try_for_each(|part| part.credits.add_to(sums, photons))?;
        if !to_classes {
            return Ok(());
        }
        let signal = sums.signal.or_zeros(space.n_rotations, space.n_classes)?;
        for part in &parts {
            signal.rows_mut().zip(&part.signal).for_each(|(row, more)| row[part.class] += more);
        }
        let gains = sums.gain.or_zeros(space.n_classes, n_voxels)?.rows_mut().enumerate();
        let classes = parts[0].class..=parts[parts.len() - 1].class;
        parallel::each(gains.filter(|(class, _)| classes.contains(class)), |(class, gain)| {
            let own = parts.iter().filter(|part| part.class == class);
            own.for_each(|part| stack::add(gain, &part.gain));
            Ok(())
        })
    };
    parallel::in_waves(&runs, bytes, |run| accumulate_run(tables, batch, run, to_classes), add)
}

fn accumulate_run(
    tables: &Tables,
    batch: Batch,
    members: &[Member],
    to_classes: bool,
) -> Result<ClassSums> {
    let (model, space, size) = (tables.model, tables.model.space, tables.model.geometry.grid.size);
    let (mut clock, mut sampler, mut ratios) =
        (model.monitor.task()?, Sampler::default(), Vec::new());
    let n_voxels = if to_classes { size * size } else { 0 };
    // Each voxel holds its own share and its three neighbours', so that a photon is one addition.
    let mut quads: Vec<[f32; 4]> = memory::zeros(n_voxels)?;
    let mut part = ClassSums {
        class: space.pose(members[0].state as usize).class(),
        gain: memory::zeros(n_voxels)?,
        signal: memory::zeros(space.n_rotations)?,
        credits: Credits::new(model, members.chunk_by(same_shot).map(|of_shot| of_shot[0].shot))?,
    };
    for (nth, of_shot) in members.chunk_by(same_shot).enumerate() {
        let shot = &batch.shots[of_shot[0].shot as usize];
        sampler.unpack(tables, batch, shot)?;
        let groups = &sampler.groups[..sampler.n_groups];
        grow(&mut ratios, groups.len())?;
        let ratios = &mut ratios[..groups.len()];
        floats_mut(ratios).fill(0.0);
        for &Member { state, probability, .. } in of_shot {
            let view = View::new(tables, state as usize);
            let photons = vectorised!(
                tables.simd,
                spread(groups, sampler.n_orienting, &view, probability, ratios, &mut quads)
            );
            part.signal[space.pose(state as usize).rotation()] += if model.is_profiled() {
                photons.into()
            } else {
                f64::from(probability) * shot.signal
            };
        }
        if let Some(photons) = part.credits.only_photons(model, nth) {
            let orienting = &groups[..sampler.n_orienting];
            *photons += vectorised!(tables.simd, background_photons(orienting, ratios));
            continue;
        }
        let pixels = groups.iter().flat_map(|group| group.pixel).map(|pixel| pixel as usize);
        part.credits.credit(model, batch, nth, pixels.zip(floats(ratios).iter().copied()));
    }
    for (corner, step) in [0, 1, size, size + 1].into_iter().enumerate() {
        part.gain.iter_mut().skip(step).zip(&quads).for_each(|(sum, quad)| *sum += quad[corner]);
    }
    clock.lap(Stage::Accumulate);
    Ok(part)
}

/// `Σ background · P K / T`
#[inline(always)]
fn background_photons<S: Isa>(isa: S, groups: &[LitLanes], ratios: &[Lanes]) -> f64 {
    let mut total = 0.0;
    for (groups, ratios) in groups.chunks(SHORT_SUM).zip(ratios.chunks(SHORT_SUM)) {
        let mut sum = isa.splat(0.0);
        for (group, ratio) in groups.iter().zip(ratios) {
            let background = isa.load(&group.background) - isa.splat(FLOOR as f32);
            sum = background.mul_add(isa.load(ratio), sum);
        }
        total += f64::from(sum.sum());
    }
    total
}

/// A class image in one state.
struct View<'a> {
    image: &'a [f32],
    size: usize,
    turn: Turn,
    scale: f32,
}

impl<'a> View<'a> {
    fn new(tables: &'a Tables, state: usize) -> Self {
        let (geometry, pose) = (tables.model.geometry, tables.model.space.pose(state));
        Self {
            image: &tables.model.patterns[pose.class()],
            size: geometry.grid.size,
            turn: geometry.rotations[pose.rotation()],
            scale: floats(&tables.scale)[state],
        }
    }
}

/// `Σ K log T`
#[inline(always)]
fn score<S: Isa>(isa: S, groups: &[LitLanes], view: &View) -> f64 {
    let mut total = 0.0;
    for run in groups.chunks(SHORT_SUM) {
        let mut sum = isa.splat(0.0);
        for group in run {
            let taps = Taps::new(isa, isa.load(&group.x), isa.load(&group.y), view.turn, view.size);
            let slope = isa.load(&group.signal) * isa.splat(view.scale);
            let expected =
                taps.sample(isa, view.image, view.size).mul_add(slope, isa.load(&group.background));
            sum = expected.ln().mul_add(isa.load(&group.count), sum);
        }
        total += f64::from(sum.sum());
    }
    total
}

/// `ratios += P K / T` and `quads += A'(P K / T · ∂T / ∂ A U)`, unless that is empty. Returns the photons on orienting
/// pixels that are put down to the particle.
#[inline(always)]
fn spread<S: Isa>(
    isa: S,
    groups: &[LitLanes],
    n_orienting: usize,
    view: &View,
    probability: f32,
    ratios: &mut [Lanes],
    quads: &mut [[f32; 4]],
) -> f32 {
    /// Groups worked out before any is spread, so that their long chains of arithmetic overlap.
    const RUN: usize = 8;
    let mut photons = isa.splat(0.0);
    let mut corners = [[0; LANES]; RUN];
    let mut weights = [[[0.0; 4]; LANES]; RUN];
    for (run, (groups, ratios)) in groups.chunks(RUN).zip(ratios.chunks_mut(RUN)).enumerate() {
        for (index, (group, sum)) in groups.iter().zip(ratios).enumerate() {
            let taps = Taps::new(isa, isa.load(&group.x), isa.load(&group.y), view.turn, view.size);
            let slope = isa.load(&group.signal) * isa.splat(view.scale);
            let intensity = taps.sample(isa, view.image, view.size);
            let expected = intensity.mul_add(slope, isa.load(&group.background));
            let ratio = isa.load(&group.count) * isa.splat(probability) * expected.recip();
            *sum = (isa.load(sum) + ratio).line();
            let gain = ratio * slope;
            if run * RUN + index < n_orienting {
                photons = gain.mul_add(intensity, photons);
            }
            corners[index] = taps.corners;
            weights[index] = isa.interleave(taps.weights(gain));
        }
        if !quads.is_empty() {
            let used = groups.len() * LANES;
            for (&corner, weights) in
                corners.as_flattened()[..used].iter().zip(weights.as_flattened())
            {
                let quad = &mut quads[corner as usize];
                *quad = [
                    quad[0] + weights[0],
                    quad[1] + weights[1],
                    quad[2] + weights[2],
                    quad[3] + weights[3],
                ];
            }
        }
    }
    photons.sum()
}
