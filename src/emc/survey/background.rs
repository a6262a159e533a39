//! Whether frames that came without a background have one.
//!
//! Frames are compared by the shares `q` and `p` of their photons in sectors of rings, through
//! `χ² = Σ (q - p)² / p`. The dimmest are blank shots if they are alike, and unlike the brightest.

use std::sync::Arc;

use crate::data::geometry::ratio;
use crate::data::{memory, stack};
use crate::emc::context::Context;
use crate::emc::sectors::{N_SECTORS, Sectors};
use crate::emc::smoothing::smoothed;
use crate::emc::solution::Solution;
use crate::emc::tally::{summed_frames, tally};
use crate::error::Result;
use crate::parallel;

/// The shares of the frames that are tried as blanks, and as hits, since either may be rare.
const SHARES: [f64; 3] = [0.1, 0.03, 0.01];
/// Fewer frames or photons say too little about their mean.
const LEAST_FRAMES: usize = 16;
const LEAST_PHOTONS: f64 = 1000.0;
/// The χ² by which blanks may differ from their mean, and by which the hits' mean must.
const ALIKE: f64 = 0.02;
/// Of how far hits differ, blanks seem to do so by under the first share, and surely by under the second.
const CONTRAST: (f64, f64) = (0.03, 0.25);
/// The standard errors that those two allow for. A doubt favours the first, and must not the second.
const DOUBT: (f64, f64) = (2.0, 3.0);
/// The χ² from its own rings under which a mean frame is round, and over which it is clearly not.
const ROUND: f64 = 0.02;
const LOPSIDED: f64 = 0.05;
/// Light is fixed on the detector if dim frames are so many times as lopsided as bright ones.
const FIXED_LIGHT: f64 = 2.0;
/// Standard errors by which a measure must be clear of its limit.
const SURE: f64 = 4.0;
/// Round frames whose log photons spread more are small particles: few hit the beam's middle.
const STEADY: f64 = 0.35;
/// Times that the blanks are picked again, by the mean of the last ones.
const REFINEMENTS: usize = 3;
/// The share of a particle's photons that a blank may seem to have, however bright it is.
const TRACE: f64 = 0.01;
/// Blanks lie within the first of these deviations of their mean, on the way to the hits. They
/// are a crowd: out to the second there are under this share as many frames again. The dimmest of
/// some hits look alike too, but the others follow on without a gap.
const CROWD: (f64, f64) = (2.0, 6.0);
const NEAR_MISSES: f64 = 0.6;

pub enum Background {
    None,
    /// All frames are alike, so either all are blank or none is.
    Alike,
    /// The mean of so many blank shots.
    Blanks(Vec<f64>, usize),
    /// No blanks stand out, but there is light that does not turn with the particles.
    Fixed {
        /// Whether the dimmest frames are alike only as the dimmest of some hits are.
        lacks_blanks: bool,
    },
}

type Shares = [f64; N_SECTORS];

/// Some of this rank's frames, with the mean of those of all ranks.
struct Group {
    frames: Vec<usize>,
    shares: Shares,
    photons: f64,
}

struct Survey<'a> {
    context: &'a Context<'a>,
    sectors: Arc<Sectors>,
}

pub fn background(context: &Context, solution: &Solution) -> Result<Background> {
    let survey = Survey { context, sectors: context.tables.sectors(context.geometry)? };
    let order = context.rank_active(&solution.values, |frame| context.photons[frame])?;
    if order.len() < 4 * LEAST_FRAMES {
        return Ok(Background::None);
    }
    let group = |part: &[(usize, f64)]| {
        survey.group(memory::gather(part.iter().filter_map(|frame| context.own_frame(frame.0)))?)
    };
    let counts = SHARES.map(|share| ((share * order.len() as f64) as usize).max(LEAST_FRAMES));
    let ends =
        |count: &usize| Ok([group(&order[..*count])?, group(&order[order.len() - count..])?]);
    let ends = counts.iter().map(ends).collect::<Result<Vec<_>>>()?;

    let (mut hits, mut are_alike) = ((&ends[0][1], 0.0), noise(&ends[0][0]) < ALIKE / SURE);
    for [_, bright] in &ends {
        let (scatter, error) = survey.scatter(bright)?;
        let unlike = distance(&ends[0][0], bright) + scatter;
        are_alike &= unlike < ALIKE / SURE + SURE * error;
        hits = if unlike > hits.1 { (bright, unlike) } else { hits };
    }
    if are_alike {
        return Ok(Background::Alike);
    }
    let mut lacks_blanks = false;
    for [dim, _] in &ends {
        if survey.are_blanks(dim, hits)? {
            let (blanks, near_misses) = survey.all_like(solution, dim, hits.0)?;
            let are_particles =
                survey.spread(&blanks)? > STEADY && survey.lopsidedness(&blanks)? < ROUND;
            lacks_blanks = near_misses > NEAR_MISSES;
            // Faint hits may pass for blanks while they are few.
            if survey.are_blanks(&blanks, hits)? && !are_particles && !lacks_blanks {
                return survey.mean_of(&blanks);
            }
            break;
        }
    }
    // Aligned particles and a wrong centre are lopsided too, but as much so in bright frames.
    let [dim, bright] = &ends[0];
    let (in_dim, in_bright) = (survey.lopsidedness(dim)?, survey.lopsidedness(bright)?);
    let is_fixed = in_dim - SURE * noise(dim) > LOPSIDED.max(FIXED_LIGHT * in_bright);
    Ok(if is_fixed { Background::Fixed { lacks_blanks } } else { Background::None })
}

/// About the standard error of a χ² that is measured on a group's mean.
fn noise(group: &Group) -> f64 {
    2.0 * (N_SECTORS as f64).sqrt() / group.photons
}

/// The χ² between two means, less what their noise gives.
fn distance(a: &Group, b: &Group) -> f64 {
    let term = |(p, q): (&f64, &f64)| 2.0 * (p - q).powi(2) / (p + q);
    let noise = N_SECTORS as f64 * (a.photons.recip() + b.photons.recip());
    a.shares.iter().zip(&b.shares).map(term).sum::<f64>() - noise
}

/// A frame's χ² from some shares, times its photons. Its noise adds nothing on average.
fn departure(counts: &Shares, shares: &Shares) -> f64 {
    let photons: f64 = counts.iter().sum();
    let pairs = counts.iter().zip(shares).map(|(count, share)| count * (count - 1.0) / share);
    if photons > 1.0 { pairs.sum::<f64>() / (photons - 1.0) - photons } else { 0.0 }
}

impl Survey<'_> {
    fn sums(&self, values: impl Iterator<Item = (usize, f64)>) -> Shares {
        let sums = self.sectors.sums(values);
        std::array::from_fn(|sector| sums[sector])
    }

    fn counts(&self, frame: usize) -> Shares {
        let counts = self.sectors.counts(self.context.frames.frame(frame));
        std::array::from_fn(|sector| counts[sector])
    }

    fn group(&self, frames: Vec<usize>) -> Result<Group> {
        let sums = tally(self.context, &frames, N_SECTORS, |run, sums| {
            run.iter().for_each(|&frame| stack::add(sums, &self.counts(frame)));
            Ok(())
        })?;
        // Half a photon keeps a sector that has seen none from ruling a χ².
        let photons = sums.iter().sum::<f64>() + 0.5 * N_SECTORS as f64;
        let shares = std::array::from_fn(|sector| (sums[sector] + 0.5) / photons);
        Ok(Group { frames, shares, photons })
    }

    /// The χ² of a group's frames from their mean, and its standard error.
    fn scatter(&self, group: &Group) -> Result<(f64, f64)> {
        let Group { frames, shares, photons } = group;
        let each =
            parallel::tabulate(frames.len(), |at| departure(&self.counts(frames[at]), shares))?;
        let [sum] = self.context.sum(each.iter().map(|&departure| [departure]))?;
        let residual = |(departure, &frame): (&f64, &usize)| {
            [(departure - sum / photons * self.context.photons[frame]).powi(2)]
        };
        let [squares] = self.context.sum(each.iter().zip(frames).map(residual))?;
        // The mean has followed the frames' noise in each of its sectors.
        Ok(((sum + N_SECTORS as f64) / photons, squares.sqrt() / photons))
    }

    /// The χ² of a group's mean from its own rings. Two halves have neither noise nor speckle in common.
    fn lopsidedness(&self, group: &Group) -> Result<f64> {
        let context = self.context;
        let detail = |half: usize| {
            let own = group.frames.iter().filter(|&&frame| context.half_of(frame) == half);
            let sum = summed_frames(context, &memory::gather(own.copied())?)?;
            let round = self.sums(context.geometry.rounded(&sum)?.into_iter().enumerate());
            let found = self.sums(sum.into_iter().enumerate());
            let photons: f64 = found.iter().sum();
            // Each ring keeps its own total: to pick dim frames is to pick those with dim rings.
            let ring =
                |shares: &Shares, sector| shares[Sectors::ring_of(sector)].iter().sum::<f64>();
            let even = |sector| round[sector] * ratio(ring(&found, sector), ring(&round, sector));
            let pair =
                |sector| [found[sector] - even(sector), even(sector)].map(|x| ratio(x, photons));
            Ok(std::array::from_fn(pair))
        };
        let [first, second]: [[_; N_SECTORS]; 2] = [detail(0)?, detail(1)?];
        // A sector that chance has left empty must not set its own scale.
        let term = |sector: usize| {
            let ([a, even], [b, also_even]) = (first[sector], second[sector]);
            a * b / group.shares[sector].max(0.5 * (even + also_even))
        };
        Ok((0..N_SECTORS).map(term).sum())
    }

    /// The standard deviation of the frames' log photons, beyond that of counting them.
    fn spread(&self, group: &Group) -> Result<f64> {
        let photons = group.frames.iter().map(|&frame| self.context.photons[frame]);
        let [count, sum, squares, noise] =
            self.context.sum(photons.map(|n| [1.0, n.ln(), n.ln().powi(2), n.recip()]))?;
        Ok((ratio(squares - noise, count) - ratio(sum, count).powi(2)).max(0.0).sqrt())
    }

    /// The frames that are like `blanks`, with no more of `hits` in them than so many deviations of
    /// noise. The cut is the same to either side, and so leaves their mean as it is.
    fn alike(&self, all: &[usize], blanks: &Shares, hits: &Shares, cut: f64) -> Result<Vec<usize>> {
        let gains: Shares = std::array::from_fn(|sector| hits[sector] / blanks[sector] - 1.0);
        let apart: f64 = gains.iter().zip(blanks).map(|(gain, share)| share * gain * gain).sum();
        let is_blank = parallel::tabulate(all.len(), |at| {
            let (counts, photons) = (self.counts(all[at]), self.context.photons[all[at]]);
            let gain: f64 = counts.iter().zip(&gains).map(|(count, gain)| count * gain).sum();
            let variance = photons * apart + (TRACE * photons * apart).powi(2);
            let allowed = SURE * (2.0 * N_SECTORS as f64).sqrt() + 2.0 * ALIKE * photons;
            let unexplained = departure(&counts, blanks) - gain * gain / (photons * apart);
            gain * gain < cut * cut * variance && unexplained < allowed
        })?;
        self.context.monitor.check()?;
        memory::gather(all.iter().zip(is_blank).filter_map(|(&frame, is)| is.then_some(frame)))
    }

    /// `unlike` is how far the hits differ from each other and from the dimmest frames.
    fn are_blanks(&self, group: &Group, (hits, unlike): (&Group, f64)) -> Result<bool> {
        let (scatter, error) = self.scatter(group)?;
        Ok(group.photons >= LEAST_PHOTONS
            && distance(group, hits) > ALIKE
            && scatter - DOUBT.0 * error < ALIKE.min(CONTRAST.0 * unlike)
            && scatter + DOUBT.1 * error < CONTRAST.1 * unlike)
    }

    /// The blanks, and the frames that nearly pass for them as a share of those.
    fn all_like(&self, solution: &Solution, dim: &Group, hits: &Group) -> Result<(Group, f64)> {
        let all = memory::gather(self.context.active(&solution.values))?;
        let within = |cut: f64, blanks: &Group| self.alike(&all, &blanks.shares, &hits.shares, cut);
        let mut blanks = self.group(within(CROWD.0, dim)?)?;
        for _ in 1..REFINEMENTS {
            blanks = self.group(within(CROWD.0, &blanks)?)?;
        }
        let counts = [blanks.frames.len(), within(CROWD.1, &blanks)?.len()];
        let [n_blanks, n_near] =
            self.context.sum([counts.map(|count| count as f64)].into_iter())?;
        Ok((blanks, ratio(n_near - n_blanks, n_blanks)))
    }

    fn mean_of(&self, blanks: &Group) -> Result<Background> {
        let context = self.context;
        let [count] = context.sum(blanks.frames.iter().map(|_| [1.0]))?;
        let mut mean = smoothed(context.geometry, &summed_frames(context, &blanks.frames)?)?;
        mean.iter_mut().for_each(|sum| *sum /= count);
        Ok(Background::Blanks(mean, count as usize))
    }
}
