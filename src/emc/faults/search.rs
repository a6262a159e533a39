//! The whole search, in which each kind of fault is kept from hiding the other.

use super::flashes::{self, Spoiler};
use super::lattice::Lattice;
use super::neighbours::Buckets;
use super::pixels::{self, Liars};
use crate::data::memory;
use crate::emc::context::Context;
use crate::emc::solution::Solution;
use crate::error::Result;

/// With fewer frames than this, what is usual cannot be told from what is not.
const LEAST_FRAMES: f64 = 8.0;

#[derive(Default)]
pub struct Findings {
    /// Among the pixels that the geometry uses.
    pub pixels: Liars,
    /// Frames by their place among those of all ranks.
    pub flooded: Vec<usize>,
    pub flashing: Vec<usize>,
}

/// Searches the frames that take part.
pub fn find(context: &Context, solution: &Solution) -> Result<Findings> {
    let (geometry, all) = (context.geometry, 0..context.photons.len());
    let frames = memory::gather(all.filter(|&frame| context.takes_part(&solution.values, frame)))?;
    if context.sum(frames.iter().map(|_| [1.0]))?[0] < LEAST_FRAMES {
        return Ok(Findings::default());
    }
    let buckets = Buckets::new(geometry)?;
    let mut pixels = pixels::find(context, &buckets, &frames)?;

    let mut is_faulty = memory::zeros(geometry.n_pixels())?;
    pixels.hot.iter().chain(&pixels.erratic).for_each(|&i| is_faulty[i] = true);
    let lattice = Lattice::new(geometry, &buckets, &is_faulty)?;
    let verdicts = flashes::find(context, &lattice, &solution.backgrounds, &frames)?;
    let with = |verdict: Option<Spoiler>| {
        frames.iter().zip(&verdicts).filter(move |pair| *pair.1 == verdict).map(|pair| *pair.0)
    };
    let places = |spoiler: Spoiler| {
        let own = with(Some(spoiler)).map(|frame| (context.first_frame + frame) as f64);
        let (all, _) = context.gather(&memory::gather(own)?)?;
        memory::collect(all.into_iter().map(|place| place as usize))
    };
    let (flooded, flashing) = (places(Spoiler::Flood)?, places(Spoiler::Flash)?);
    if flooded.len() + flashing.len() > 0 {
        pixels = pixels::find(context, &buckets, &memory::gather(with(None))?)?;
    }
    Ok(Findings { pixels, flooded, flashing })
}
