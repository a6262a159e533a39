//! Frames moved back by their own shifts, so that every backend can take them for still ones.
//!
//! Photons go to cells that are finer than voxels. A cell's correction and backgrounds are the means
//! of what the shifts bring to it, so that classes are exposed rightly beside the mask. One frame's
//! own share of the mask is thereby replaced by the mean one.

use super::detector::{Detector, MERGE_ONLY};
use super::frames::{CHUNK, Frames};
use super::geometry::{Geometry, Grid, ratio};
use super::{Stack, memory};
use crate::error::Result;
use crate::parallel;

/// Cells along a voxel. To round a shift to them costs 0.1 voxel rms, under half the grid's own blur.
const FINENESS: f64 = 3.0;
/// The longest shift, in voxels.
pub const MOST_SHIFT: f64 = 6.0;
const MOST_STEP: i32 = (MOST_SHIFT * FINENESS) as i32;
const STEPS: usize = 2 * MOST_STEP as usize + 1;

/// A shift in whole cells.
fn step_of(shift: [f32; 2], grid: Grid) -> [i32; 2] {
    let cells = |shift: f32| (f64::from(shift) / grid.voxel_size * FINENESS).round() as i32;
    shift.map(|shift| cells(shift).clamp(-MOST_STEP, MOST_STEP))
}

/// How many photons have each shift. It is empty if no frame has a shift that shows.
#[derive(Clone, Default, PartialEq)]
pub struct Jitter(Vec<([i32; 2], f64)>);

impl Jitter {
    /// From frames' shifts and photons. `add_up` sums over the ranks, exactly, since all is whole.
    pub fn new(
        frames: impl Iterator<Item = ([f32; 2], f64)>,
        grid: Grid,
        add_up: impl FnOnce(&mut [f64]) -> Result<()>,
    ) -> Result<Self> {
        let place = |step: [i32; 2]| {
            (step[0] + MOST_STEP) as usize * STEPS + (step[1] + MOST_STEP) as usize
        };
        let mut photons = vec![0.0; STEPS * STEPS];
        frames.for_each(|(shift, own)| photons[place(step_of(shift, grid))] += own + 1.0);
        add_up(&mut photons)?;
        // Frames that come later have no shift yet.
        photons[place([0, 0])] += 1.0;
        let (all, total) = (-MOST_STEP..=MOST_STEP, photons.iter().sum::<f64>());
        let steps = all.clone().flat_map(|m| all.clone().map(move |n| [m, n]));
        let shares = steps.map(|step| (step, photons[place(step)] / total));
        let shares = Vec::from_iter(shares.filter(|share| share.1 > 0.0));
        Ok(Self(if shares.len() > 1 { shares } else { Vec::new() }))
    }

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }
}

/// The cells as a detector.
pub struct Cells {
    pub geometry: Geometry,
    jitter: Jitter,
    side: usize,
    /// Each pixel in use, by its place in a square of cells. Those that only merge have a second one.
    places: Vec<Option<u32>>,
    /// For each place that light reaches, its pixel of `geometry`.
    cell_at: Vec<u32>,
}

impl Cells {
    pub fn new(pixels: &Geometry, jitter: &Jitter) -> Result<Self> {
        let half = (pixels.span.1 * FINENESS) as usize + 2 + MOST_STEP as usize;
        let side = 2 * half + 1;
        let place = |i: usize| {
            let (x, y) = pixels.positions[i];
            let [m, n] = [x, y].map(|at| (at * FINENESS + half as f64).round() as usize);
            ((usize::from(pixels.mask[i]) * side + m) * side + n) as u32
        };
        let places =
            memory::collect((0..pixels.n_pixels()).map(|i| pixels.uses(i).then(|| place(i))))?;
        let mut sums: Vec<[f64; 3]> =
            memory::zeros(side * side * (1 + usize::from(pixels.has_merge_only)))?;
        for &(step, share) in &jitter.0 {
            for i in pixels.used() {
                let ((x, y), c) = (pixels.positions[i], share * pixels.correction[i]);
                let [u, v] = step.map(|step| f64::from(step) / FINENESS);
                let sum = &mut sums[moved(places[i].unwrap_or(0), step, side)];
                *sum = [sum[0] + c * (x - u), sum[1] + c * (y - v), sum[2] + c];
            }
        }
        let reached = memory::gather((0..sums.len()).filter(|&place| sums[place][2] > 0.0))?;
        let mut cell_at = memory::zeros(sums.len())?;
        (0..).zip(&reached).for_each(|(cell, &place)| cell_at[place] = cell);
        // A cell lies where its light does, but stays on the grid.
        let (grid, edge) = (pixels.grid, pixels.grid.reach() - 1e-6);
        let position = |place: usize, axis: usize| {
            let [x, y, c] = sums[place];
            [x, y][axis] / c.max(x.hypot(y) / edge) * grid.voxel_size
        };
        let each = |value: &dyn Fn(usize) -> f64| {
            memory::collect(reached.iter().map(|&place| value(place)))
        };
        let detector = Detector {
            x: each(&|place| position(place, 0))?,
            y: each(&|place| position(place, 1))?,
            correction: each(&|place| sums[place][2])?,
            mask: memory::collect(
                reached.iter().map(|&place| MERGE_ONLY * u8::from(place >= side * side)),
            )?,
        };
        let geometry =
            Geometry::new(&detector, grid, pixels.n_rotations(), pixels.symmetry, (0.0, 1e30))?;
        Ok(Self { geometry, jitter: jitter.clone(), side, places, cell_at })
    }

    fn cell(&self, pixel: usize, step: [i32; 2]) -> Option<usize> {
        Some(self.cell_at[moved(self.places[pixel]?, step, self.side)] as usize)
    }

    /// Hands `each` every pixel with every cell that it feeds, and the share of it that goes there.
    fn for_each_link(&self, mut each: impl FnMut(usize, usize, f64)) {
        for &(step, share) in &self.jitter.0 {
            let links = (0..self.places.len()).filter_map(|i| Some((i, self.cell(i, step)?)));
            links.for_each(|(pixel, cell)| each(pixel, cell, share));
        }
    }

    /// Images on the pixels, as the cells see them.
    pub fn blur(&self, images: &Stack) -> Result<Stack> {
        let mut blurred = Stack::zeros(images.n_rows(), self.geometry.n_pixels())?;
        parallel::each(blurred.rows_mut().zip(images.rows()), |(blurred, image)| {
            self.for_each_link(|pixel, cell, share| blurred[cell] += share * image[pixel]);
            Ok(())
        })?;
        Ok(blurred)
    }

    /// Images on the pixels for some that were fitted on the cells, by a Richardson-Lucy step from
    /// `old` or, if that has no rows, from even light.
    pub fn unblur(&self, pixels: &Geometry, fitted: &Stack, old: &Stack) -> Result<Stack> {
        let mut images = match old.n_rows() {
            0 => Stack::from_values(1, pixels.n_pixels(), memory::copy(&pixels.correction)?)
                .select(std::iter::repeat_n(0, fitted.n_rows()))?,
            _ => old.duplicate()?,
        };
        let blurred = self.blur(&images)?;
        parallel::each(images.rows_mut().enumerate(), |(l, image)| {
            let mut new: Vec<f64> = memory::zeros(image.len())?;
            self.for_each_link(|pixel, cell, share| {
                // A pixel at 0 takes its cells' level, since no factor could raise it.
                let (level, c) = (fitted[l][cell], self.geometry.correction[cell]);
                new[pixel] += share
                    * match image[pixel] > 0.0 {
                        true => image[pixel] * ratio(level, blurred[l][cell]),
                        false => pixels.correction[pixel] * ratio(level, c),
                    };
            });
            pixels.used().for_each(|i| image[i] = new[i]);
            Ok(())
        })?;
        Ok(images)
    }
}

/// Where light falls that a pixel at `place` saw under a shift.
fn moved(place: u32, step: [i32; 2], side: usize) -> usize {
    (i64::from(place) - i64::from(step[0]) * side as i64 - i64::from(step[1])) as usize
}

/// Frames on the cells.
pub struct Steadied {
    pub frames: Frames,
    /// What each frame's log-likelihood has lost, in any state, to the cells' smaller corrections.
    pub losses: Vec<f64>,
}

impl Steadied {
    pub fn new(
        pixels: &Geometry,
        cells: &Cells,
        frames: &Frames,
        shift: impl Fn(usize) -> [f32; 2] + Sync,
    ) -> Result<Self> {
        let logs = |geometry: &Geometry| {
            parallel::tabulate(geometry.n_pixels(), |i| geometry.correction[i].ln())
        };
        let (of_pixels, of_cells, n_cells) =
            (logs(pixels)?, logs(&cells.geometry)?, cells.geometry.n_pixels());
        let mut losses: Vec<f64> = memory::zeros(frames.n_frames())?;
        let parts = parallel::map(
            (0..).step_by(CHUNK).zip(losses.chunks_mut(CHUNK)),
            |(first, losses)| {
                let mut part = Frames::empty(n_cells)?;
                for (frame, loss) in (first..).zip(losses) {
                    let step = step_of(shift(frame), pixels.grid);
                    part.push_sparse(frames.frame(frame).filter_map(|lit| {
                        let (i, cell) = (lit.pixel as usize, cells.cell(lit.pixel as usize, step)?);
                        if pixels.orients(i) {
                            *loss += f64::from(lit.count) * (of_pixels[i] - of_cells[cell]);
                        }
                        Some((cell as i64, lit.count.into()))
                    }))?;
                }
                Ok(part)
            },
        )?;
        Ok(Self { frames: Frames::joined(n_cells, parts)?, losses })
    }
}
