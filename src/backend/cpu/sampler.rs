//! One frame in one state at a time: each lit pixel samples the class image where it falls.
//! This is the cheap way when few states matter.

use super::posterior::{Pair, Posterior};
use super::simd::{Isa, LANES, Line, floats, floats_mut, grow, vectorised};
use super::tables::{Tables, Taps};
use crate::backend::tally::Tally;
use crate::backend::{BRIGHT, FLOOR, Shot};
use crate::data::detector::{GOOD, MERGE_ONLY};
use crate::data::geometry::Turn;
use crate::error::Result;

/// Sixteen lit pixels. Padding has a count of 0.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Group {
    x: Line,
    y: Line,
    /// `amplitude · C`
    signal: Line,
    background: Line,
    count: Line,
    pixel: [u32; LANES],
}

#[derive(Default)]
pub struct Sampler {
    groups: Vec<Group>,
    /// The groups of pixels that orient come first.
    n_orienting: usize,
    n_groups: usize,
    /// `Σ P K / T` for each lit pixel.
    ratios: Vec<Line>,
    /// One class's gain. Each voxel holds its own share and its three neighbours', so that a
    /// photon is one addition.
    quads: Vec<[f32; 4]>,
}

impl Sampler {
    fn unpack(&mut self, tables: &Tables, shot: &Shot) -> Result<()> {
        let scene = tables.scene;
        let lit = scene.frames.frame(shot.frame);
        grow(&mut self.groups, lit.len() / LANES + 3)?;
        let mut next = 0;
        for mask in [GOOD, MERGE_ONLY] {
            if mask == GOOD || scene.geometry.has_merge_only {
                for lit in lit {
                    let pixel = &tables.pixels[lit.pixel as usize];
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
                self.groups[next / LANES].pixel[next % LANES..].fill(0);
                next = next.next_multiple_of(LANES);
            }
            if mask == GOOD {
                self.n_orienting = next / LANES;
            }
        }
        self.n_groups = next / LANES;
        for group in &mut self.groups[..self.n_groups] {
            group.signal.0.iter_mut().for_each(|signal| *signal *= shot.amplitude as f32);
            group.background = Line([FLOOR as f32; LANES]);
        }
        for (image, weight) in scene.backgrounds.rows().zip(&scene.background_weights[shot.frame]) {
            for group in &mut self.groups[..self.n_groups] {
                for (background, &pixel) in group.background.0.iter_mut().zip(&group.pixel) {
                    *background += (weight * image[pixel as usize]) as f32;
                }
            }
        }
        Ok(())
    }

    /// The exact `logR` of the shot that is unpacked.
    fn log_likelihood(&self, tables: &Tables, shot: &Shot, state: usize) -> f64 {
        let scene = tables.scene;
        let sum = if shot.photons > BRIGHT {
            let (class, rotation) = scene.class_and_rotation(state);
            let fluence = shot.amplitude * scene.scale(state);
            let lit = scene
                .frames
                .frame(shot.frame)
                .iter()
                .map(|lit| (lit.pixel as usize, f64::from(lit.count)));
            let terms =
                lit.filter(|&(pixel, _)| scene.geometry.orients(pixel)).map(|(pixel, count)| {
                    let signal =
                        fluence * scene.geometry.expected(&scene.images[class], pixel, rotation);
                    count * (signal + scene.background(shot.frame, pixel)).max(FLOOR).ln()
                });
            terms.sum()
        } else {
            vectorised!(
                tables.level,
                score(&self.groups[..self.n_orienting], &View::new(tables, state))
            )
        };
        sum - tables.expected(shot, state)
    }

    /// Exact log-likelihoods of every state that could matter, given scores whose error is
    /// expected to be under `slack`. Where it proves larger, the net is widened to match.
    /// Gives up if that takes more than `limit` states.
    pub fn rescore(
        &mut self,
        tables: &Tables,
        shot: &Shot,
        posterior: &Posterior,
        slack: f32,
        limit: usize,
    ) -> Result<Option<Vec<(u32, f64)>>> {
        // A state this far behind has 2e-5 of the leader's probability.
        let margin = 11.0 / shot.beta + slack;
        let best = posterior.best_score(tables);
        let mut depth = margin;
        let mut exact: Vec<(u32, f64)> = Vec::new();
        loop {
            let Some(leaders) = posterior.leaders(tables, best - depth, limit) else {
                return Ok(None);
            };
            if leaders.len() <= exact.len() {
                return Ok(Some(exact).filter(|exact| !exact.is_empty()));
            }
            if exact.is_empty() {
                self.unpack(tables, shot)?;
            }
            let known = |state: u32| {
                exact.binary_search_by_key(&state, |pair| pair.0).ok().map(|at| exact[at].1)
            };
            let value = |state: u32| {
                known(state).unwrap_or_else(|| self.log_likelihood(tables, shot, state as usize))
            };
            exact = leaders.into_iter().map(|state| (state, value(state))).collect();

            let errors = exact.iter().map(|&(state, value)| {
                value - f64::from(floats(&posterior.scores)[state as usize])
            });
            let (low, high) = errors
                .fold((f64::MAX, f64::MIN), |(low, high), error| (low.min(error), high.max(error)));
            depth = depth.max(margin + (high - low) as f32);
        }
    }

    /// Adds the pairs to the tally, and empties the list.
    pub fn accumulate(
        &mut self,
        tables: &Tables,
        shots: &[Shot],
        pairs: &mut Vec<Pair>,
        tally: &mut Tally,
    ) -> Result<()> {
        let scene = tables.scene;
        let size = scene.geometry.grid.size;
        let class_of = |pair: &Pair| pair.state % scene.n_classes() as u32;
        // A class at a time keeps its image and its gain in cache.
        pairs.sort_unstable_by_key(|pair| (class_of(pair), pair.shot, pair.state));
        grow(&mut self.quads, size * size)?;
        for of_class in pairs.chunk_by(|a, b| class_of(a) == class_of(b)) {
            scene.check_interrupt()?;
            self.quads.fill([0.0; 4]);
            for of_shot in of_class.chunk_by(|a, b| a.shot == b.shot) {
                self.accumulate_shot(tables, &shots[of_shot[0].shot as usize], of_shot, tally)?;
            }
            if tally.wants_classes() {
                let gain = &mut tally.gain[class_of(&of_class[0]) as usize];
                for (corner, quad) in self.quads[..size * size - size - 1].iter().enumerate() {
                    for (step, &value) in [0, 1, size, size + 1].into_iter().zip(quad) {
                        gain[corner + step] += f64::from(value);
                    }
                }
            }
        }
        pairs.clear();
        Ok(())
    }

    fn accumulate_shot(
        &mut self,
        tables: &Tables,
        shot: &Shot,
        pairs: &[Pair],
        tally: &mut Tally,
    ) -> Result<()> {
        let scene = tables.scene;
        self.unpack(tables, shot)?;
        grow(&mut self.ratios, self.n_groups)?;
        let ratios = &mut self.ratios[..self.n_groups];
        floats_mut(ratios).fill(0.0);
        let groups = &self.groups[..self.n_groups];
        for pair in pairs {
            let view = View::new(tables, pair.state as usize);
            let quads = tally.wants_classes().then_some(&mut self.quads[..]);
            let photons = vectorised!(
                tables.level,
                spread(groups, self.n_orienting, &view, pair.probability, ratios, quads)
            );
            let amplitude = if scene.profiled {
                f64::from(photons)
            } else {
                f64::from(pair.probability) * shot.amplitude
            };
            tally.amplitudes.values_mut()[pair.state as usize] += amplitude;
        }
        let pixels = groups.iter().flat_map(|group| group.pixel).map(|pixel| pixel as usize);
        tally.credit_backgrounds(
            scene,
            pairs[0].shot as usize,
            shot,
            pixels.zip(floats(ratios).iter().copied()),
        );
        Ok(())
    }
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
        let geometry = tables.scene.geometry;
        let (class, rotation) = tables.scene.class_and_rotation(state);
        Self {
            image: &tables.images[class],
            size: geometry.grid.size,
            turn: geometry.turns[rotation],
            scale: floats(&tables.scale)[state],
        }
    }
}

/// `Σ K log T`
#[inline(always)]
fn score<S: Isa>(isa: S, groups: &[Group], view: &View) -> f64 {
    let mut total = 0.0;
    // Short float32 sums, added in float64.
    for run in groups.chunks(16) {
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

/// `ratios += P K / T` and `quads += A'(P K / T · ∂T / ∂ A I)`. Returns the photons on orienting
/// pixels that are put down to the particle.
#[inline(always)]
fn spread<S: Isa>(
    isa: S,
    groups: &[Group],
    n_orienting: usize,
    view: &View,
    probability: f32,
    ratios: &mut [Line],
    mut quads: Option<&mut [[f32; 4]]>,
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
        if let Some(quads) = &mut quads {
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
