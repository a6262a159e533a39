//! A detector image from few photons, with only the detail that they can vouch for.
//!
//! It starts as their rings. Ever finer cells, and at last the pixels, then each scale it by
//! `(1 + v F) / (1 + v E)`, where `F` photons were found and `E` expected. `v` is the variance of
//! `F / E` over all cells of that size, beyond noise.

use std::f64::consts::PI;

use crate::data::geometry::ratio;
use crate::data::{Geometry, memory, stack};
use crate::error::Result;

/// Photons spread over the whole detector, so that no ring starts at 0.
const UNSEEN_PHOTONS: f64 = 10.0;

/// `counts` has the photons of each pixel. One that is not in use gets 0.
pub fn smoothed(geometry: &Geometry, counts: &[f64]) -> Result<Vec<f64>> {
    let (outer, n_used) = (geometry.span.1, geometry.used().count() as f64);
    let lifted = memory::collect(counts.iter().map(|count| count + UNSEEN_PHOTONS / n_used))?;
    let mut image = geometry.rounded(&lifted)?;
    let sides = std::iter::successors(Some(4usize), |across| Some(2 * across));
    for across in sides.take_while(|&across| PI / 2.0 * ((across * across) as f64) < n_used) {
        let index = |at: f64| ((0.5 * (at / outer + 1.0) * across as f64) as usize).min(across - 1);
        let cell =
            |i: usize| index(geometry.positions[i].0) * across + index(geometry.positions[i].1);
        refine(geometry, counts, across * across, cell, &mut image)?;
    }
    refine(geometry, counts, counts.len(), |i| i, &mut image)?;
    Ok(image)
}

fn refine(
    geometry: &Geometry,
    counts: &[f64],
    n_cells: usize,
    cell: impl Fn(usize) -> usize,
    image: &mut [f64],
) -> Result<()> {
    let mut cells: Vec<[f64; 2]> = memory::zeros(n_cells)?;
    geometry.used().for_each(|i| stack::add(&mut cells[cell(i)], &[counts[i], image[i]]));
    let excess =
        |&[found, expected]: &[f64; 2]| ratio((found - expected).powi(2) - found, expected);
    let variance = ratio(cells.iter().map(excess).sum(), image.iter().sum()).max(0.0);
    for i in geometry.used() {
        let [found, expected] = cells[cell(i)];
        image[i] *= (1.0 + variance * found) / (1.0 + variance * expected);
    }
    Ok(())
}
