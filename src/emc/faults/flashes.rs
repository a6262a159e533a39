//! Frames with even light on the whole detector, or on a block of its rows and columns.
//!
//! To be unlike the other frames is not enough, since a rare particle is that too. A frame that is
//! unlike them is fitted as `K = scale · usual + level · [in the block]`, and the block must then
//! prove to be large, even, sharp at its edges, and without a twin across the beam.

use std::ops::Range;

use super::lattice::{Block, Cell, Lattice};
use crate::data::geometry::ratio;
use crate::data::{Stack, memory};
use crate::emc::context::Context;
use crate::emc::random::Draw;
use crate::emc::tally::{RUN, tally};
use crate::error::Result;
use crate::parallel;

/// Tiles along each side of the detector, on which frames are first compared.
const SIDE: usize = 16;
const TILES: usize = SIDE * SIDE;
/// The usual frame is the mean of about so many, with those above this quantile dimmed to it.
const SAMPLE: f64 = 4096.0;
const BRIGHTEST: f64 = 0.9;
/// Stray light is at least this many times the usual light where it falls.
const CONTRAST: f64 = 4.0;
/// A frame is looked at closely if its tiles exceed even that by this log-likelihood.
const SUSPECT: f64 = 10.0;
/// To judge a frame's brightness, a tile counts for at most so many times its share.
const CLIP: f64 = 2.0;
/// Fewer stray photons than this show no shape, and do little harm.
const LEAST_PHOTONS: f64 = 40.0;

/// Parts of the detector, from its darkest to its brightest. A flood lights even the first.
const ZONES: usize = 8;
/// A flood is at least this share of its frame, and this many times the share of even light that
/// the usual frame and the backgrounds have.
const FLOOD_SHARE: f64 = 0.5;
const FLOOD_EXCESS: f64 = 1.5;

const FIT_STEPS: usize = 4;
/// A block spans at least so many pixels and this share of the detector, as no single speckle does.
const LEAST_LENGTH: (f64, f64) = (8.0, 0.1);
/// Each quarter of a block, and its rim, have at least this share of its level.
const EVEN: f64 = 0.8;
/// A rim is deep enough to hold so many photons, but is only a part of its block's width.
const RIM_PHOTONS: f64 = 200.0;
const WIDTH_IN_RIMS: usize = 6;
/// Across such a rim, a speckle falls to no less than this share. A flash falls further, by this
/// log-likelihood, and stays down for as many pixels as a fine fringe would need to rise again.
const SMOOTH: f64 = 0.45;
const STEP: f64 = 12.0;
const NEXT_FRINGE: usize = 6;
/// The share of the rim that must lie where the flash outshines the usual light.
const IN_THE_DARK: f64 = 0.25;
/// A square fringe can pass all that. It spans under half of the detector, and mostly has a twin
/// across the beam with over this share of its brightness and of its pixels.
const TWIN: f64 = 0.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Spoiler {
    Flood,
    Flash,
}

/// The last is for pixels that are left out.
type Tiles = [f64; TILES + 1];

/// A lit pixel, with what the usual frame has there.
struct LitCell {
    cell: Cell,
    count: f64,
    usual: f64,
}

/// Stray light on a block, in photons a pixel, over a multiple of the usual frame.
struct Flash {
    block: Block,
    level: f64,
    scale: f64,
}

struct Judge<'a> {
    context: &'a Context<'a>,
    lattice: &'a Lattice,
    backgrounds: &'a Stack,
    tile_of: Vec<u16>,
    areas: Tiles,
    usual: Tiles,
    usual_photons: f64,
    zone_of: [usize; TILES],
    /// The least photons a pixel, and the least share of its frame, that make a flood.
    least_flood: (f64, f64),
}

/// What spoils each of `frames`.
pub fn find(
    context: &Context,
    lattice: &Lattice,
    backgrounds: &Stack,
    frames: &[usize],
) -> Result<Vec<Option<Spoiler>>> {
    let (judge, mut verdicts) =
        (Judge::new(context, lattice, backgrounds, frames)?, memory::filled(frames.len(), None)?);
    parallel::each(frames.chunks(RUN).zip(verdicts.chunks_mut(RUN)), |(frames, verdicts)| {
        context.monitor.check()?;
        let mut pairs = frames.iter().zip(verdicts);
        pairs.try_for_each(|(&frame, verdict)| judge.judge(frame).map(|found| *verdict = found))
    })?;
    Ok(verdicts)
}

fn total(tiles: &Tiles) -> f64 {
    tiles[..TILES].iter().sum()
}

impl<'a> Judge<'a> {
    fn new(
        context: &'a Context,
        lattice: &'a Lattice,
        backgrounds: &'a Stack,
        frames: &[usize],
    ) -> Result<Self> {
        let tile = |cell: Cell| {
            let [m, n] = [0, 1].map(|axis| usize::from(cell[axis]) * SIDE / lattice.shape[axis]);
            m * SIDE + n
        };
        let tile_of = lattice.cells.iter().map(|cell| cell.map_or(TILES, tile) as u16);
        let mut judge = Self {
            context,
            lattice,
            backgrounds,
            tile_of: memory::collect(tile_of)?,
            areas: [0.0; _],
            usual: [0.0; _],
            usual_photons: 0.0,
            zone_of: [0; _],
            least_flood: (0.0, 0.0),
        };
        judge.areas = judge.sums((0..lattice.cells.len()).map(|i| (i, 1.0)));
        judge.usual = judge.usual_frame(frames)?;
        judge.usual_photons = total(&judge.usual);

        let mut order: [usize; TILES] = std::array::from_fn(|tile| tile);
        order.sort_by(|&a, &b| judge.usual_level(a).total_cmp(&judge.usual_level(b)));
        let (area, mut before) = (total(&judge.areas), 0.0);
        for tile in order {
            judge.zone_of[tile] = ((before / area * ZONES as f64) as usize).min(ZONES - 1);
            before += judge.areas[tile];
        }
        let images = backgrounds.rows().map(|image| judge.sums(image.iter().copied().enumerate()));
        let even_share = |tiles: Tiles| ratio(judge.floor(&tiles, 0.0) * area, total(&tiles));
        let share = images.chain([judge.usual]).map(even_share).fold(0.0, f64::max);
        let level = (CONTRAST * judge.floor(&judge.usual, 0.0)).max(LEAST_PHOTONS / area);
        Ok(Self { least_flood: (level, FLOOD_SHARE.max(FLOOD_EXCESS * share)), ..judge })
    }

    fn sums(&self, values: impl Iterator<Item = (usize, f64)>) -> Tiles {
        let mut sums = [0.0; _];
        values.for_each(|(pixel, value)| sums[usize::from(self.tile_of[pixel])] += value);
        sums
    }

    fn counts(&self, frame: usize) -> Tiles {
        self.sums(
            self.context.frames.frame(frame).map(|lit| (lit.pixel as usize, lit.count.into())),
        )
    }

    fn usual_frame(&self, frames: &[usize]) -> Result<Tiles> {
        const STEPS: f64 = 1024.0;
        let context = self.context;
        let [n_frames] = context.sum(std::iter::once([frames.len() as f64]))?;
        let is_drawn =
            |&frame: &usize| context.is_drawn(Draw::USUAL_FRAME, frame, SAMPLE / n_frames);
        let sample = memory::gather(frames.iter().copied().filter(is_drawn))?;
        let photons = parallel::map(&sample, |&frame| Ok(total(&self.counts(frame))))?;
        let (mut photons, _) = context.gather(&photons)?;
        photons.sort_unstable_by(f64::total_cmp);
        let place = BRIGHTEST * photons.len().saturating_sub(1) as f64;
        let most = photons.get(place as usize).copied().unwrap_or(0.0);
        let sums = tally(context, &sample, TILES + 1, |run, sums| {
            for counts in run.iter().map(|&frame| self.counts(frame)) {
                let weight = STEPS * ratio(most, total(&counts)).min(1.0);
                sums.iter_mut().zip(counts).for_each(|(sum, k)| *sum += (weight * k).round());
            }
            Ok(())
        })?;
        // One more photon keeps a tile that saw none from being taken for black.
        Ok(std::array::from_fn(|tile| {
            (sums[tile] / STEPS + self.areas[tile].min(1.0)) / photons.len().max(1) as f64
        }))
    }

    fn usual_level(&self, tile: usize) -> f64 {
        ratio(self.usual[tile], self.areas[tile])
    }

    /// The photons a pixel that every zone has, less so many standard deviations.
    fn floor(&self, tiles: &Tiles, deviations: f64) -> f64 {
        let mut zones = [(0.0, 0.0); ZONES];
        for (tile, &zone) in self.zone_of.iter().enumerate() {
            zones[zone] = (zones[zone].0 + tiles[tile], zones[zone].1 + self.areas[tile]);
        }
        let level = |(count, area): (f64, f64)| (count - deviations * count.sqrt()) / area;
        zones.into_iter().filter(|zone| zone.1 > 0.0).map(level).fold(f64::MAX, f64::min)
    }

    /// No frame is expected to be dimmer than usual, since its background need not be.
    fn scale(&self, photons: f64) -> f64 {
        ratio(photons, self.usual_photons).max(1.0)
    }

    fn judge(&self, frame: usize) -> Result<Option<Spoiler>> {
        let counts = self.counts(frame);
        if self.has_flash(frame, &counts)? {
            return Ok(Some(Spoiler::Flash));
        }
        let (floor, (level, share)) = (self.floor(&counts, 1.0), self.least_flood);
        let is_flood = floor > level && floor * total(&self.areas) > share * total(&counts);
        Ok(is_flood.then_some(Spoiler::Flood))
    }

    fn has_flash(&self, frame: usize, counts: &Tiles) -> Result<bool> {
        // A flash must not hide itself by making its frame seem bright.
        let (photons, usual) = (total(counts), &self.usual[..TILES]);
        let clipped =
            |scale: f64| counts.iter().zip(usual).map(|(k, u)| k.min(CLIP * scale * u + 1.0)).sum();
        let scale = (0..2).fold(self.scale(photons), |scale, _| self.scale(clipped(scale)));
        let excess = |tile: usize| {
            let (count, allowed) = (counts[tile], CONTRAST * scale * self.usual[tile]);
            if count > allowed { count * (count / allowed).ln() - count + allowed } else { 0.0 }
        };
        if (0..TILES).map(excess).sum::<f64>() < SUSPECT {
            return Ok(false);
        }
        let height = |tile: usize| counts[tile] / (1.0 + scale * self.usual[tile]);
        let tile = (0..TILES).max_by(|&a, &b| height(a).total_cmp(&height(b))).unwrap_or(0);
        let range = |axis: usize| {
            let start = |index: usize| (index * self.lattice.shape[axis]).div_ceil(SIDE);
            let index = [tile / SIDE, tile % SIDE][axis];
            start(index)..start(index + 1)
        };
        let level = counts[tile] / self.areas[tile];
        let lit_cells = memory::gather(self.context.frames.frame(frame).filter_map(|lit| {
            let (i, count) = (lit.pixel as usize, lit.count.into());
            let cell = self.lattice.cells[i]?;
            Some(LitCell { cell, count, usual: self.usual_level(self.tile_of[i].into()) })
        }))?;
        let mut flash = Flash { block: Block([0, 1].map(range)), level, scale };
        for _ in 0..FIT_STEPS {
            let before = flash.block.clone();
            self.refit(&mut flash, &lit_cells, photons);
            if flash.block == before || flash.level == 0.0 {
                break;
            }
        }
        Ok(self.has_shape(&flash, &lit_cells) && !self.is_background(&flash.block))
    }

    /// Finds the likeliest range on each axis in turn, and then the level and the scale.
    fn refit(&self, flash: &mut Flash, lit_cells: &[LitCell], photons: f64) {
        let Flash { block, level, scale } = flash;
        for axis in [0, 1] {
            let length = self.lattice.shape[axis];
            let cost = |at: usize| -*level * self.lattice.area(&block.with(axis, at..at + 1));
            let (mut gains, band) =
                (Vec::from_iter((0..length).map(cost)), block.with(axis, 0..length));
            for lit in lit_cells.iter().filter(|lit| band.contains(lit.cell)) {
                let gain = (1.0 + *level / (*scale * lit.usual)) as f32;
                gains[usize::from(lit.cell[axis])] += lit.count * f64::from(gain.ln());
            }
            block.0[axis] = best_run(&gains);
        }
        let (area, inside) =
            (self.lattice.area(block), lit_cells.iter().filter(|lit| block.contains(lit.cell)));
        let stray = |lit: &LitCell| lit.count * *level / (*level + *scale * lit.usual);
        let stray: f64 = inside.map(stray).sum();
        (*level, *scale) = (ratio(stray, area), self.scale(photons - stray));
    }

    fn has_shape(&self, &Flash { ref block, level, scale }: &Flash, lit_cells: &[LitCell]) -> bool {
        let lattice = self.lattice;
        let axis = usize::from(block.0[1].len() > block.0[0].len());
        let (start, length) = (block.0[axis].start, block.0[axis].len());
        let is_long =
            length as f64 >= LEAST_LENGTH.0.max(LEAST_LENGTH.1 * lattice.shape[axis] as f64);
        if !is_long || level * lattice.area(block) < LEAST_PHOTONS {
            return false;
        }
        // Between two blocks: the photons, weighted by the usual light, and those of the level alone.
        let between = |outer: &Block, inner: &Block, weight: &dyn Fn(f64) -> f64| {
            let is_between = |lit: &&LitCell| outer.contains(lit.cell) && !inner.contains(lit.cell);
            let photons = lit_cells
                .iter()
                .filter(is_between)
                .map(|lit| lit.count * weight(scale * lit.usual));
            (photons.sum::<f64>(), level * (lattice.area(outer) - lattice.area(inner)))
        };
        let is_even = |outer: &Block, inner: &Block| {
            let (found, expected) = between(outer, inner, &|_| 1.0);
            found + expected.sqrt() >= EVEN * expected
        };
        let deepest = (block.0[1 - axis].len() / WIDTH_IN_RIMS).max(1);
        let is_enough = |other: &Block| {
            level * (lattice.area(other) - lattice.area(block)).abs() >= RIM_PHOTONS
        };
        let depth = (1..deepest).find(|&depth| is_enough(&block.shrunk(depth))).unwrap_or(deepest);
        let (core, nothing) = (block.shrunk(depth), Block([0..0, 0..0]));
        let quarter =
            |n: usize| block.with(axis, start + n * length / 4..start + (n + 1) * length / 4);
        if !is_even(block, &core) || !(0..4).all(|n| is_even(&quarter(n), &nothing)) {
            return false;
        }
        // A step cannot be seen where the usual light is strong, so those parts count for little.
        let weight = |usual: f64| (level / (level + usual)).powi(2);
        let inside = between(block, &core, &weight);
        // The outer rim reaches across the gap that a module has round it.
        let rim = lattice.area(block) - lattice.area(&core);
        let is_across = |&depth: &usize| {
            lattice.area(&lattice.grown(block, depth)) - lattice.area(block) > rim / 4.0
        };
        let depth = (depth..length).find(is_across).unwrap_or(depth);
        let is_step = |depth: usize| {
            step_evidence(inside, between(&lattice.grown(block, depth), block, &weight)) > STEP
        };
        let opposite = lattice.opposite(block);
        let [own, twin] = [block, &opposite].map(|block| between(block, &nothing, &weight));
        let has_twin = 2 * length < lattice.shape[axis]
            && !opposite.overlaps(block)
            && twin.1 > TWIN * own.1
            && twin.0 / twin.1 > TWIN * own.0 / own.1;
        let is_sharp = is_step(depth) && is_step(depth + NEXT_FRINGE);
        inside.0 > IN_THE_DARK * inside.1 && is_sharp && !has_twin
    }

    /// Whether a background that was given has the same step.
    fn is_background(&self, block: &Block) -> bool {
        let (lattice, around) = (self.lattice, self.lattice.grown(block, NEXT_FRINGE));
        self.backgrounds.rows().any(|image| {
            let sum = |block: &Block| -> f64 {
                let is_inside =
                    |&i: &usize| lattice.cells[i].is_some_and(|cell| block.contains(cell));
                (0..image.len()).filter(is_inside).map(|i| image[i]).sum()
            };
            let (inside, area) = (sum(block), lattice.area(block));
            ratio(sum(&around) - inside, lattice.area(&around) - area) < SMOOTH * inside / area
        })
    }
}

/// The log-likelihood by which a drop between two rims, each given as photons and size, is steeper
/// than diffraction makes.
fn step_evidence(inside: (f64, f64), outside: (f64, f64)) -> f64 {
    let photons = inside.0 + outside.0;
    let smooth = ratio(SMOOTH * outside.1, inside.1 + SMOOTH * outside.1);
    let term = |found: f64, share: f64| {
        if found > 0.0 { found * (found / (share * photons)).ln() } else { 0.0 }
    };
    if outside.0 < smooth * photons {
        term(outside.0, smooth) + term(inside.0, 1.0 - smooth)
    } else {
        0.0
    }
}

/// The run of values with the greatest sum.
fn best_run(values: &[f64]) -> Range<usize> {
    let (mut best, mut most, mut start, mut sum) = (0..0, 0.0, 0, 0.0);
    for (at, value) in values.iter().enumerate() {
        sum += value;
        if sum <= 0.0 {
            (start, sum) = (at + 1, 0.0);
        } else if sum > most {
            (best, most) = (start..at + 1, sum);
        }
    }
    best
}
