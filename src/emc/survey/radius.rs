//! How far from the beam the particles scatter.
//!
//! Where they do, bright frames have more photons than dim ones, whatever the background. Even pixels
//! say which frames are bright, and odd ones are counted, so that noise cannot pass for brightness.

use crate::data::memory;
use crate::emc::context::Context;
use crate::emc::solution::Solution;
use crate::emc::tally::tally;
use crate::error::Result;
use crate::parallel;

/// What may lie further out: this share of the signal, but no more than so many photons of a frame.
const NEGLIGIBLE: (f64, f64) = (1e-3, 0.25);
/// Standard errors that noise may add to it, and the share of the signal that those may come to.
const MARGIN: f64 = 3.0;
const MOST_DOUBT: f64 = 0.02;

/// In voxels. It is the detector's own, unless the frames show that there is nothing beyond.
pub fn useful_radius(context: &Context, solution: &Solution) -> Result<f64> {
    let (geometry, values, n_rings) =
        (context.geometry, &solution.values, context.geometry.n_rings());
    let lit = |frame: usize, parity: u32| {
        let lit = context.frames.frame(frame);
        lit.filter(move |lit| lit.pixel % 2 == parity && geometry.uses(lit.pixel as usize))
    };
    let even = parallel::tabulate(context.photons.len(), |frame| {
        lit(frame, 0).map(|lit| f64::from(lit.count)).sum::<f64>()
    })?;
    let order = context.rank_active(values, |frame| even[frame])?;
    let n_each = order.len() / 2;
    let rings = |half: &[(usize, f64)]| {
        let frames = memory::gather(half.iter().filter_map(|frame| context.own_frame(frame.0)))?;
        tally(context, &frames, n_rings, |run, sums| {
            for lit in run.iter().flat_map(|&frame| lit(frame, 1)) {
                sums[geometry.radii[lit.pixel as usize] as usize] += f64::from(lit.count);
            }
            Ok(())
        })
    };
    let (dim, bright) = (rings(&order[..n_each])?, rings(&order[order.len() - n_each..])?);
    // The signal from a ring outward, and what noise may make of it.
    let beyond = |ring: usize| {
        let [dim, bright] = [&dim, &bright].map(|rings| rings[ring..].iter().sum::<f64>());
        (bright - dim, MARGIN * (bright + dim).sqrt())
    };
    let (signal, _) = beyond(0);
    let negligible = (NEGLIGIBLE.0 * signal).min(NEGLIGIBLE.1 * n_each as f64);
    let last = (0..n_rings).rev().find(|&ring| beyond(ring).0 > negligible + beyond(ring).1);
    let last = last.filter(|ring| beyond(ring + 1).1 < MOST_DOUBT * signal);
    Ok(last.map_or(f64::INFINITY, |ring| ring as f64 + 1.0).min(geometry.span.1))
}
