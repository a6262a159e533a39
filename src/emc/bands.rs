//! Two images split into bands of spatial frequency, on one quadrant of the grid.
//!
//! An image is the sum of four parts, each even or odd in x and in y, and a round filter keeps them
//! apart. The parts of both images are the eight lanes of a vector. Their Fourier transforms are
//! products with tables of cosines and sines, which stop at a band's highest frequency. The finest
//! band is what the others leave, so no product goes beyond the second. That beats full FFTs on
//! any grid that is allowed.

use std::f64::consts::TAU;

use super::lanes::{Eight, Rows, products};
use crate::data::geometry::Grid;
use crate::data::{Stack, memory};
use crate::error::Result;
use crate::parallel;

/// The centre of the finest band, in cycles a voxel, and the ratio from each band to the next.
const FINEST: f64 = 0.33;
const BAND_RATIO: f64 = 1.5;
/// The coarsest band holds about so many cycles across the whole image.
const COARSEST_CYCLES: f64 = 4.0;
/// The fewest and the most bands. More would cost a transform each, for detail that is never noise.
const BANDS: (f64, f64) = (3.0, 10.0);
/// Products of vectors in one task, which take about a tenth of a millisecond.
const TASK: usize = 1 << 19;

/// The lanes that are odd in y. Each image has the parts even-even, odd-odd, even-odd and odd-even.
const ODD_IN_Y: [bool; 4] = [false, true, true, false];
/// The same parts, once x and y have changed places.
const TRANSPOSED: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

pub struct Bands {
    /// For each `|x|`, how many `|y|` matter.
    widths: Vec<usize>,
    /// `[frequency][|y|]` and `[|y|][frequency]`
    forward: Stack<Eight>,
    inverse: Stack<Eight>,
    /// For every band but the finest, its share of each frequency `[|u|][|v|]` that it reaches.
    windows: Vec<Stack<f32>>,
}

/// The arrays of one split. Images are indexed `[|x|][|y|]`.
pub struct Split {
    /// They must stay 0 where they do not matter. A split leaves their finest band here.
    pub images: Vec<Eight>,
    band: Vec<Eight>,
    spectrum: Vec<Eight>,
    windowed: Vec<Eight>,
    half_way: Vec<Eight>,
}

/// The period of a band in voxels. Band 0 is the finest.
pub fn period(band: usize) -> f64 {
    BAND_RATIO.powi(band as i32) / FINEST
}

impl Bands {
    pub fn new(grid: Grid, widths: Vec<usize>) -> Result<Self> {
        // The images repeat after this length. Any with a gap would do, but changes results a little.
        let side = (grid.size + 2..)
            .find(|n| [1, 3, 5, 9].contains(&(n >> n.trailing_zeros())))
            .expect("powers of two go on");
        let steps = (FINEST * grid.size as f64 / COARSEST_CYCLES).ln() / BAND_RATIO.ln();
        let coarsest = steps.round().clamp(BANDS.0 - 1.0, BANDS.1 - 1.0);
        let window = |band: usize| {
            let reach = (side as f64 / period(band - 1)) as usize + 1;
            table(reach, reach, |u, v| {
                let frequency = ((u * u + v * v) as f64).sqrt() / side as f64;
                let place = (FINEST / frequency).log(BAND_RATIO).min(coarsest);
                (1.0 - (place - band as f64).abs()).max(0.0) as f32
            })
        };
        let windows = (1..=coarsest as usize).map(window).collect::<Result<Vec<_>>>()?;

        // All but the first term of a sum stand for their mirror images too.
        let wave = |index: usize, term: usize, scale: f64| {
            let (sin, cos) = (TAU * (index * term % side) as f64 / side as f64).sin_cos();
            let scale = if term == 0 { scale } else { 2.0 * scale };
            Eight::from_fn(|lane| (scale * if ODD_IN_Y[lane % 4] { sin } else { cos }) as f32)
        };
        let (length, reach) = (widths.len(), windows[0].width());
        let forward = table(reach, length, |frequency, y| wave(frequency, y, 1.0))?;
        let inverse = table(length, reach, |y, frequency| wave(y, frequency, 1.0 / side as f64))?;
        Ok(Self { widths, forward, inverse, windows })
    }

    /// Arrays whose images are 0.
    pub fn new_split(&self) -> Result<Split> {
        let (length, reach) = (self.widths.len(), self.forward.n_rows());
        Ok(Split {
            images: memory::zeros(length * length)?,
            band: memory::zeros(length * length)?,
            spectrum: memory::zeros(reach * reach)?,
            windowed: memory::zeros(reach * reach)?,
            half_way: memory::zeros(length * reach)?,
        })
    }

    /// Hands `take` the number and the images of each band.
    pub fn split(&self, split: &mut Split, mut take: impl FnMut(usize, &[Eight])) -> Result<()> {
        let Split { images, band, spectrum, windowed, half_way } = split;
        let (length, most) = (self.widths.len(), self.forward.n_rows());
        transform(&self.forward, (images, length), (half_way, length), |_| length)?;
        transform(&self.forward, (half_way, length), (spectrum, most), |_| most)?;
        for (number, window) in (1..).zip(&self.windows) {
            let reach = window.width();
            let rows = windowed.chunks_mut(reach).zip(spectrum.chunks(most)).zip(window.rows());
            for ((out, values), shares) in rows {
                for ((out, &value), &share) in out.iter_mut().zip(values).zip(shares) {
                    *out = value * Eight::splat(share);
                }
            }
            let half_way = &mut half_way[..length * reach];
            transform(&self.inverse, (windowed, reach), (half_way, reach), |_| reach)?;
            transform(&self.inverse, (half_way, reach), (band, length), |x| self.widths[x])?;
            let rows = images.chunks_mut(length).zip(band.chunks(length)).zip(&self.widths);
            for ((rest, band), &width) in rows {
                rest[..width].iter_mut().zip(band).for_each(|(rest, &band)| *rest = *rest - band);
            }
            take(number, band);
        }
        take(0, images);
        Ok(())
    }
}

fn table<T: Copy + bytemuck::Zeroable + Send + Sync>(
    n_rows: usize,
    width: usize,
    value: impl Fn(usize, usize) -> T + Sync,
) -> Result<Stack<T>> {
    let values = parallel::tabulate(n_rows * width, |at| value(at / width, at % width))?;
    Ok(Stack::from_values(n_rows, width, values))
}

/// Transforms each row of `values` and transposes: `out[i][j] = Σ waves[i][k] · values[j][k]`, for
/// `j < wanted(i)`. Both come with the length of their rows.
fn transform(
    waves: &Stack<Eight>,
    (values, depth): (&[Eight], usize),
    (out, width): (&mut [Eight], usize),
    wanted: impl Fn(usize) -> usize + Sync,
) -> Result<()> {
    let step = (TASK / (depth * width)).max(1).next_multiple_of(12);
    parallel::each((0..).step_by(step).zip(out.chunks_mut(step * width)), |(first, out)| {
        let waves =
            Rows { values: &waves.values()[first * waves.width()..], stride: waves.width() };
        let factors = [waves, Rows { values, stride: depth }];
        products(factors, depth, (out, width), |i| wanted(first + i), |sum| sum.pick(TRANSPOSED));
        Ok(())
    })
}
