//! `E[r][voxel]`, the correction spread onto the grid at each rotation. It makes the sum of every
//! tomogram, and the exposure of every voxel, a matrix product.
//!
//! A quarter turn takes the grid onto itself. So rotations that are a quarter or a half turn apart
//! share one map, which is stored by *orbits*: four voxels that such turns take into each other.

use std::ops::Range;
use std::sync::Arc;

use super::lanes::{Four, Lanes, Rows, larger, products, vectorised};
use crate::backend::Budget;
use crate::backend::monitor::Monitor;
use crate::data::cache::{Cache, Stamp};
use crate::data::geometry::{Grid, Turn};
use crate::data::{Geometry, Stack, memory};
use crate::error::Result;
use crate::parallel;

/// Orbits and images in one task of a product. The images' rows stay in the L2 cache while the
/// maps stream past, and would fight over its sets if their length were a power of two.
const STRIP: usize = 500;
const IMAGES: usize = 8;
/// Orbits whose exposure is summed together, in the L1 cache.
const SHORT_STRIP: usize = 125;
/// Pixels whose taps are found together.
const PIXELS: usize = 64;
/// Unless memory is limited, maps are kept up to so many bytes a voxel, as much as four classes take.
const KEPT_BYTES: usize = 600;

pub type KeptMaps = Cache<(Stamp, usize), Maps>;

pub struct Maps {
    /// Each voxel is the one before it, a quarter turn on. The centre is named four times.
    orbits: Vec<[u32; 4]>,
    /// Rotation `r` has map `r % n_maps`, after so many quarter turns for each `n_maps`.
    n_maps: usize,
    quarters: usize,
    /// `[map][orbit]`, after [`fold`]: for pixels that orient and, if there are more, for all in
    /// use. None if they do not fit.
    kept: Vec<Stack<Four>>,
}

pub struct Exposure<'a> {
    pub geometry: &'a Geometry,
    pub monitor: &'a Monitor<'a>,
    pub budget: Budget,
    pub is_limited: bool,
    pub kept: &'a KeptMaps,
}

/// The quarter turns from one rotation to the next that shares its map, and the number of maps.
fn sharing(geometry: &Geometry) -> (usize, usize) {
    let full_turn = geometry.n_rotations() * geometry.symmetry;
    let quarters = 4 >> full_turn.trailing_zeros().min(2);
    (quarters, (full_turn * quarters / 4).min(geometry.n_rotations()))
}

/// The most bytes of maps that are kept.
fn room(geometry: &Geometry, budget: Budget, is_limited: bool) -> usize {
    budget.cache.max(if is_limited { 0 } else { KEPT_BYTES * geometry.grid.n_voxels() })
}

/// About the most that the maps hold. Their orbits cover a disc, which is 4/5 of the grid.
pub fn exposure_bytes(geometry: &Geometry, budget: Budget, is_limited: bool) -> usize {
    let n_maps = sharing(geometry).1 << usize::from(geometry.has_merge_only);
    let all = n_maps * geometry.grid.n_voxels() * size_of::<Four>() / 5;
    if all <= room(geometry, budget, is_limited) { all } else { budget.batch }
}

/// The orbits that pixels can touch.
fn orbits(geometry: &Geometry) -> Result<Vec<[u32; 4]>> {
    let (grid, (inner, outer)) = (geometry.grid, geometry.span);
    let (centre, reach) = (grid.centre() as i32, grid.reach() as i32);
    // Eight rows at a time, so that turned voxels share their cache lines too.
    let rows =
        |first: i32| (0..=reach).flat_map(move |y| (first..=reach).take(8).map(move |x| (x, y)));
    let quadrant = (1..=reach).step_by(8).flat_map(rows);
    let is_touched = |&(x, y): &(i32, i32)| {
        (inner - 1.5..outer + 1.5).contains(&f64::from(x * x + y * y).sqrt())
    };
    let voxel = |(x, y): (i32, i32)| ((centre + x) * grid.size as i32 + centre + y) as u32;
    let orbit = |(x, y): (i32, i32)| [(x, y), (-y, x), (-x, -y), (y, -x)].map(voxel);
    memory::gather([(0, 0)].into_iter().chain(quadrant).filter(is_touched).map(orbit))
}

/// The sums and then the differences of an orbit's opposite voxels. Folding twice doubles them.
#[inline(always)]
fn fold(orbit: Four) -> Four {
    orbit.pick([0, 1, 0, 1]) + orbit.pick([2, 3, 2, 3]) * Four([1.0, 1.0, -1.0, -1.0])
}

#[inline(always)]
fn read(image: &[f64], orbit: &[u32; 4]) -> Four {
    Four::from_fn(|lane| image[orbit[lane] as usize])
}

/// The maps of four rotations from `first` on, by voxel. They take turns, since neighbouring pixels
/// would otherwise wait to add to the same voxels.
fn four_maps(geometry: &Geometry, first: usize, merging: bool) -> Result<Stack> {
    let (size, last) = (geometry.grid.size, geometry.n_rotations() - 1);
    let mut maps = Stack::zeros(4, size * size)?;
    let (sums, mut taps) = (maps.values_mut(), [[[0.0; PIXELS]; 3]; 4]);
    vectorised(
        #[inline(always)]
        |_| {
            for (start, positions) in (0..).step_by(PIXELS).zip(geometry.positions.chunks(PIXELS)) {
                for (map, taps) in taps.iter_mut().enumerate() {
                    let turn = geometry.rotations[last.min(first + map)];
                    find_taps(geometry.grid, positions, turn, map * size * size, taps);
                }
                for (i, at) in (start..).zip(0..positions.len().min(PIXELS)) {
                    let counts = merging || geometry.orients(i);
                    let correction = if counts { geometry.correction[i] } else { 0.0 };
                    for [corners, along_x, along_y] in &taps {
                        let square = &mut sums[corners[at].to_bits() as u32 as usize..][..size + 2];
                        let shares = [1.0 - along_y[at], along_y[at]];
                        for (row, share) in [(0, 1.0 - along_x[at]), (size, along_x[at])] {
                            let pair: &mut [f64; 2] =
                                square[row..].first_chunk_mut().expect("on the grid");
                            *pair = [0, 1].map(|k| pair[k] + correction * share * shares[k]);
                        }
                    }
                }
            }
        },
    );
    Ok(maps)
}

/// [`Grid::turned_tap`] in a form that can be vectorised: each corner, plus `offset`, in the low
/// bits of a float, and the ways on from it along x and y.
#[inline(always)]
fn find_taps(
    grid: Grid,
    positions: &[(f64, f64)],
    turn: Turn,
    offset: usize,
    taps: &mut [[f64; PIXELS]; 3],
) {
    let (size, centre, whole) =
        (grid.size as f64, grid.centre(), ((1u64 << 52) + offset as u64) as f64);
    let within = |value: f64, most: f64| if value < most { larger(value, 0.0) } else { most };
    for (at, &(x, y)) in positions.iter().enumerate().take(PIXELS) {
        let u = within(centre + (x * turn.cos - y * turn.sin), size - 1.0);
        let v = within(centre + (x * turn.sin + y * turn.cos), size - 1.0);
        let (m, n) = (within(u.floor(), size - 2.0), within(v.floor(), size - 2.0));
        (taps[0][at], taps[1][at], taps[2][at]) = (whole + m * size + n, u - m, v - n);
    }
}

/// `[image][row][orbit]`: folded images, whose second row is a quarter turn on.
fn fold_images(images: &[&[f64]], orbits: &[[u32; 4]], n_rows: usize) -> Result<Vec<Four>> {
    let mut folded = memory::zeros(images.len() * n_rows * orbits.len())?;
    for (rows, image) in folded.chunks_mut(n_rows * orbits.len()).zip(images) {
        let (plain, turned) = rows.split_at_mut(orbits.len());
        // Reading alone first lets many cache misses overlap.
        plain.iter_mut().zip(orbits).for_each(|(slot, orbit)| *slot = read(image, orbit));
        turned
            .iter_mut()
            .zip(&*plain)
            .for_each(|(slot, four)| *slot = fold(four.pick([1, 2, 3, 0])));
        plain.iter_mut().for_each(|slot| *slot = fold(*slot));
    }
    Ok(folded)
}

impl Maps {
    /// The rotations that share a map, each with its quarter turns.
    fn rotations(&self, map: usize, n_rotations: usize) -> impl Iterator<Item = (usize, usize)> {
        (map..n_rotations).step_by(self.n_maps).zip((0..).step_by(self.quarters))
    }
}

impl Exposure<'_> {
    fn make(&self, orbits: &[[u32; 4]], maps: Range<usize>, merging: bool) -> Result<Stack<Four>> {
        let Self { geometry, monitor, .. } = *self;
        let mut made = Stack::zeros(maps.len(), orbits.len())?;
        let groups = made.values_mut().chunks_mut(4 * orbits.len());
        parallel::each(groups.zip(maps.step_by(4)), |(group, first)| {
            monitor.check()?;
            let sums = four_maps(geometry, first, merging)?;
            for (map, sums) in group.chunks_mut(orbits.len()).zip(sums.rows()) {
                for (values, orbit) in map.iter_mut().zip(orbits) {
                    let share = if orbit[0] == orbit[1] { 0.25 } else { 1.0 };
                    *values = fold(read(sums, orbit)) * Four::splat(share);
                }
            }
            Ok(())
        })?;
        Ok(made)
    }

    fn maps(&self) -> Result<Arc<Maps>> {
        let (geometry, room) = (self.geometry, room(self.geometry, self.budget, self.is_limited));
        self.kept.get((geometry.stamp, room), || {
            let ((quarters, n_maps), orbits) = (sharing(geometry), orbits(geometry)?);
            let kinds = if geometry.has_merge_only { &[false, true][..] } else { &[false] };
            let fits = kinds.len() * n_maps * orbits.len() * size_of::<Four>() <= room;
            let kept = kinds
                .iter()
                .filter(|_| fits)
                .map(|&merging| self.make(&orbits, 0..n_maps, merging));
            Ok(Maps { kept: kept.collect::<Result<_>>()?, orbits, n_maps, quarters })
        })
    }

    /// Hands `work` the numbers of some maps and those maps, until it has had all.
    fn for_each_block(
        &self,
        maps: &Maps,
        merging: bool,
        mut work: impl FnMut(Range<usize>, &[Four]) -> Result<()>,
    ) -> Result<()> {
        let kept = if merging { maps.kept.last() } else { maps.kept.first() };
        let width = maps.orbits.len();
        let block = (self.budget.batch / (width * size_of::<Four>())).max(1);
        (0..maps.n_maps).step_by(block).try_for_each(|first| {
            let numbers = first..maps.n_maps.min(first + block);
            match kept {
                Some(kept) => {
                    work(numbers.clone(), &kept.values()[first * width..numbers.end * width])
                }
                None => work(numbers.clone(), self.make(&maps.orbits, numbers, merging)?.values()),
            }
        })
    }

    /// `[image][r]`: `Σ E[r][voxel] · image[voxel]`, with the pixels that orient.
    ///
    /// The products of the even parts and of the odd parts give the totals at a rotation and a half
    /// turn on, as their sum and their difference.
    pub fn totals(&self, images: &[&[f64]]) -> Result<Vec<f64>> {
        let (maps, n_rotations) = (self.maps()?, self.geometry.n_rotations());
        let (n_maps, n_orbits) = (maps.n_maps, maps.orbits.len());
        // An image has a second row, a quarter turn on, if a rotation needs that.
        let n_rows = if maps.quarters == 1 && n_rotations > n_maps { 2 } else { 1 };
        let mut totals = memory::zeros(images.len() * n_rotations)?;
        let groups = (0..).step_by(IMAGES).zip(images.chunks(IMAGES));
        let strips = |group| (0..n_orbits).step_by(STRIP).map(move |start| (group, start));
        let tasks = memory::gather(groups.flat_map(strips))?;
        self.for_each_block(&maps, false, |numbers, block| {
            let work = |&((first, images), start): &((usize, &[&[f64]]), usize)| {
                self.monitor.check()?;
                let orbits = &maps.orbits[start..n_orbits.min(start + STRIP)];
                let (folded, width) = (fold_images(images, orbits, n_rows)?, images.len() * n_rows);
                let mut sums = memory::zeros(numbers.len() * width)?;
                let maps = Rows { values: &block[start..], stride: n_orbits };
                let factors = [maps, Rows { values: &folded, stride: orbits.len() }];
                products(factors, orbits.len(), (&mut sums, width), |_| width, |sum| sum);
                Ok((first, width, sums))
            };
            let bytes = numbers.len() * IMAGES * n_rows * size_of::<Four>();
            parallel::in_waves(&tasks, bytes, work, |parts| {
                for (first, width, sums) in parts {
                    for (map, sums) in numbers.clone().zip(sums.chunks(width)) {
                        for (image, sums) in (first..).zip(sums.chunks(n_rows)) {
                            for (r, quarters) in maps.rotations(map, n_rotations) {
                                let Four([a, b, c, d]) = sums[quarters % 2];
                                let sign = if quarters < 2 { 1.0 } else { -1.0 };
                                totals[image * n_rotations + r] += 0.5 * (a + b + sign * (c + d));
                            }
                        }
                    }
                }
                Ok(())
            })
        })?;
        Ok(totals)
    }

    /// Adds `Σ fluences[image][r] · E[r][voxel]` to each image, with all the pixels in use. A
    /// fluence of 0 costs nothing.
    pub fn spread(&self, fluences: &[f64], mut images: Vec<&mut [f64]>) -> Result<()> {
        let (maps, n_rotations) = (self.maps()?, self.geometry.n_rotations());
        let threads = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
        // Images that share a strip of the maps while it is in cache. It changes no bit.
        let group = images.len().div_ceil(threads).clamp(1, IMAGES);
        self.for_each_block(&maps, true, |numbers, block| {
            let tasks = images.chunks_mut(group).zip(fluences.chunks(group * n_rotations));
            parallel::each(tasks, |(images, fluences)| {
                for (first, orbits) in
                    (0..).step_by(SHORT_STRIP).zip(maps.orbits.chunks(SHORT_STRIP))
                {
                    self.monitor.check()?;
                    for (image, fluences) in images.iter_mut().zip(fluences.chunks(n_rotations)) {
                        let mut sums = [[Four::ZERO; SHORT_STRIP]; 4];
                        for (number, map) in numbers.clone().zip(block.chunks(maps.orbits.len())) {
                            for (r, quarters) in maps.rotations(number, n_rotations) {
                                add_map(fluences[r], &map[first..], &mut sums[quarters]);
                            }
                        }
                        add_turns(&sums, orbits, image);
                    }
                }
                Ok(())
            })
        })
    }
}

/// `sums += fluence · map`. Each term is unfolded by itself, so that a voxel's exposure is not lost
/// in the rounding of the opposite one's.
fn add_map(fluence: f64, map: &[Four], sums: &mut [Four]) {
    if fluence == 0.0 {
        return;
    }
    let weight = Four::splat(0.5 * fluence);
    vectorised(
        #[inline(always)]
        move |fused| {
            for (sum, &orbit) in sums.iter_mut().zip(map) {
                *sum = sum.add_product(weight, fold(orbit), fused);
                // Or else the compiler makes vectors across the orbits, and shuffles them all.
                std::hint::black_box(());
            }
        },
    );
}

/// Adds `sums[quarters][orbit]` to an image, so many quarter turns on.
fn add_turns(sums: &[[Four; SHORT_STRIP]; 4], orbits: &[[u32; 4]], image: &mut [f64]) {
    for (at, orbit) in orbits.iter().enumerate() {
        for (lane, &voxel) in orbit.iter().enumerate() {
            let turned = |quarters: usize| sums[quarters][at].0[(lane + 4 - quarters) % 4];
            image[voxel as usize] += (0..4).map(turned).sum::<f64>();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::data::Detector;
    use crate::emc::random::scramble;

    #[test]
    fn shared_maps_give_the_sums_over_pixels_whether_kept_or_not() {
        let random = |seed: u64, n: usize| -> Vec<f64> {
            (0..n).map(|index| scramble(seed, index) as f64 / u64::MAX as f64).collect()
        };
        let [x, y] = [1, 2]
            .map(|seed| random(seed, 900).iter().map(|at| 30.0 * at - 15.0).collect::<Vec<_>>());
        let detector = Detector::new(&x, &y, Some(&random(3, 900)), None).unwrap();
        let interrupt = AtomicBool::new(false);
        let monitor = &Monitor::new(&interrupt);
        let cases = [
            (1, 1, 0),
            (7, 1, 30),
            (6, 1, 0),
            (12, 1, 30),
            (6, 2, 0),
            (4, 3, 31),
            (2, 3, 0),
            (3, 8, 0),
            (200, 1, 0),
        ];
        for (n_rotations, symmetry, size) in cases {
            let grid = Grid::new(&detector, 1.0, size).unwrap();
            let geometry =
                &Geometry::new(&detector, grid, n_rotations, symmetry, (0.0, 12.0)).unwrap();
            let (image, fluences) = (random(4, grid.n_voxels()), random(5, n_rotations));
            let [kept, remade] = [1 << 30, 0].map(|cache| {
                let (budget, kept) = (Budget { batch: 50_000, cache }, &KeptMaps::default());
                let exposure = Exposure { geometry, monitor, budget, is_limited: true, kept };
                let mut spread = vec![0.0; grid.n_voxels()];
                exposure.spread(&fluences, vec![&mut spread]).unwrap();
                [exposure.totals(&[&image]).unwrap(), spread]
            });
            assert_eq!(kept, remade);

            let mut spread = vec![0.0; grid.n_voxels()];
            for (r, &total) in kept[0].iter().enumerate() {
                let right: f64 =
                    geometry.orienting().map(|i| geometry.expected(&image, i, r)).sum();
                assert!(
                    (total / right - 1.0).abs() < 1e-12,
                    "{r} of {n_rotations}: {total} for {right}"
                );
                for i in geometry.used() {
                    geometry.tap(i, r).spread(fluences[r] * geometry.correction[i], &mut spread);
                }
            }
            for (found, right) in kept[1].iter().zip(spread) {
                assert!(
                    (found - right).abs() <= 1e-12 * right + 1e-13,
                    "{n_rotations}: {found} for {right}"
                );
            }
        }
    }
}
