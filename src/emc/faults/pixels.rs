//! Pixels that count far more than those next to them: in the summed frames, or in single ones.

use super::neighbours::{Buckets, NEIGHBOURS};
use crate::data::{Geometry, memory};
use crate::emc::context::Context;
use crate::emc::tally::{summed_frames, tally};
use crate::error::Result;
use crate::parallel;

/// How many times its neighbours' counts a pixel may truly have.
struct Contrast {
    /// Over the second brightest of them, which a streak or an edge keeps bright.
    alone: f64,
    /// Over most of them, for faults that come in lines and clumps.
    in_company: f64,
}

/// A speckle two pixels wide, the least that can be sampled, peaks at 2.5 and 6 times those.
const IN_SUM: Contrast = Contrast { alone: 3.0, in_company: 10.0 };
/// Among millions of single frames' peaks, some are sharper: those of double hits above all.
const IN_FRAME: Contrast = Contrast { alone: 6.0, in_company: 100.0 };
/// Five standard deviations of the root of a count.
const NOISE: f64 = 2.5;
/// A clump is taken from the outside in, a layer in each sweep.
const SWEEPS: usize = 4;
/// If more than this share of the pixels stand out in the sum, the patterns are not smooth.
const MOST_STEADY: f64 = 0.05;
/// One absurd count condemns a pixel, unless more than this share have one, as from cosmic rays.
const MOST_ERRATIC: f64 = 0.01;

/// The count that is too high beside a neighbour's.
fn limit(contrast: f64, beside: f64) -> f64 {
    ((contrast * (beside + 1.0)).sqrt() + NOISE).powi(2)
}

impl Contrast {
    /// No count up to this stands out.
    fn least(&self) -> f64 {
        limit(self.alone, 0.0)
    }

    fn is_exceeded(
        &self,
        geometry: &Geometry,
        pixel: usize,
        neighbours: &[u32; NEIGHBOURS],
        count: impl Fn(usize) -> f64,
    ) -> bool {
        let (own, correction) = (count(pixel), &geometry.correction);
        // Whether so many neighbours make the count plausible, by the inverse of `limit`.
        let is_backed = |contrast: f64, by: usize| {
            let least = ((own.sqrt() - NOISE).powi(2) / contrast - 1.0) / correction[pixel];
            let others = neighbours.iter().map(|&other| other as usize);
            others.filter(|&other| count(other) >= least * correction[other]).nth(by - 1).is_some()
        };
        own > self.least() && !(is_backed(self.alone, 2) && is_backed(self.in_company, 4))
    }
}

#[derive(Default)]
pub struct Liars {
    /// Too bright in the sum of the frames.
    pub hot: Vec<usize>,
    /// Absurd in single frames only.
    pub erratic: Vec<usize>,
    /// The pixels that stood out, if they were too many to be faults.
    pub n_rough: usize,
}

pub fn find(context: &Context, buckets: &Buckets, frames: &[usize]) -> Result<Liars> {
    let (geometry, n_used) = (context.geometry, context.geometry.used().count() as f64);
    let sums = summed_frames(context, frames)?;
    let mut is_faulty = memory::zeros(geometry.n_pixels())?;
    let table = Table::new(geometry, buckets, &sums, &is_faulty)?;
    let hot = table.standing_out(&sums, &mut is_faulty)?;
    if hot.len() as f64 > MOST_STEADY * n_used {
        return Ok(Liars { n_rough: hot.len(), ..Liars::default() });
    }
    let events = table.count_absurd(context, frames, &is_faulty)?;
    let mut erratic = memory::gather(geometry.used().filter(|&i| events[i] > 0.0))?;
    if erratic.len() as f64 > MOST_ERRATIC * n_used {
        erratic = table.standing_out(&events, &mut is_faulty)?;
    }
    Ok(Liars { hot, erratic, n_rough: 0 })
}

/// The neighbours of the pixels that have counted enough to be suspect.
struct Table<'a> {
    geometry: &'a Geometry,
    buckets: &'a Buckets<'a>,
    /// All 0 for any other pixel.
    neighbours: Vec<[u32; NEIGHBOURS]>,
}

impl<'a> Table<'a> {
    fn new(
        geometry: &'a Geometry,
        buckets: &'a Buckets,
        sums: &[f64],
        left_out: &[bool],
    ) -> Result<Self> {
        let neighbours = parallel::tabulate(sums.len(), |i| {
            let is_suspect = geometry.uses(i) && sums[i] > IN_SUM.least();
            is_suspect.then(|| buckets.nearest(i, left_out)).flatten().unwrap_or_default()
        })?;
        Ok(Self { geometry, buckets, neighbours })
    }

    fn of(&self, pixel: usize) -> Option<&[u32; NEIGHBOURS]> {
        Some(&self.neighbours[pixel]).filter(|near| near[0] != near[1])
    }

    /// Marks and lists the pixels whose sums stand out.
    fn standing_out(&self, sums: &[f64], is_faulty: &mut [bool]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for sweep in 0..SWEEPS {
            let stands_out = |i: usize| {
                let near = self.of(i).filter(|_| !is_faulty[i] && sums[i] > IN_SUM.least())?;
                let near = match near.iter().any(|&other| is_faulty[other as usize]) {
                    true => self.buckets.nearest(i, is_faulty)?,
                    false => (sweep == 0).then_some(*near)?,
                };
                Some(IN_SUM.is_exceeded(self.geometry, i, &near, |i| sums[i]))
            };
            let verdicts = parallel::tabulate(sums.len(), |i| stands_out(i) == Some(true))?;
            let n_before = found.len();
            for i in (0..sums.len()).filter(|&i| verdicts[i]) {
                is_faulty[i] = true;
                memory::push(&mut found, i)?;
            }
            if found.len() == n_before {
                break;
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// For each pixel that is not known to lie, the frames in which its count is absurd.
    fn count_absurd(
        &self,
        context: &Context,
        frames: &[usize],
        known: &[bool],
    ) -> Result<Vec<f64>> {
        let (n_pixels, least) = (known.len(), IN_FRAME.least() as u32);
        tally(context, frames, n_pixels, |run, events| {
            let mut counts: Vec<u32> = Vec::new();
            for frame in run.iter().map(|&frame| context.frames.frame(frame)) {
                let high = frame.clone().filter(|lit| lit.count > least);
                let mut suspects =
                    high.map(|lit| lit.pixel as usize).filter(|&i| !known[i]).peekable();
                if suspects.peek().is_none() {
                    continue;
                } else if counts.is_empty() {
                    counts = memory::zeros(n_pixels)?;
                }
                frame.clone().for_each(|lit| counts[lit.pixel as usize] = lit.count);
                for (i, near) in suspects.filter_map(|i| Some((i, self.of(i)?))) {
                    let is_absurd =
                        IN_FRAME.is_exceeded(self.geometry, i, near, |i| counts[i].into());
                    events[i] += f64::from(is_absurd);
                }
                frame.for_each(|lit| counts[lit.pixel as usize] = 0);
            }
            Ok(())
        })
    }
}
