//! A model in the float32 layouts that the kernels read.

use std::sync::Arc;

use super::simd::{Isa, LANES, Lanes, SimdLevel, Vector, floats_mut, padded_lines};
use crate::backend::listing::Listing;
use crate::backend::model::Model;
use crate::backend::rules::{self, NEVER};
use crate::data::Geometry;
use crate::data::geometry::Turn;
use crate::error::Result;
use crate::parallel;

/// States in a tile: a frame's sums over them stay in registers.
pub const TILE: usize = rules::TILE;
const _: () = assert!(LANES == rules::LINE);

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Pixel {
    pub x: f32,
    pub y: f32,
    pub correction: f32,
    pub mask: u8,
}

impl Pixel {
    pub fn all(geometry: &Geometry) -> Result<Vec<Self>> {
        parallel::tabulate(geometry.n_pixels(), |i| Self {
            x: geometry.positions[i].0 as f32,
            y: geometry.positions[i].1 as f32,
            correction: geometry.relative_correction(i) as f32,
            mask: geometry.mask[i],
        })
    }
}

pub struct Tables<'a> {
    pub model: &'a Model<'a>,
    pub simd: SimdLevel,
    pub pixels: Arc<Vec<Pixel>>,
    /// Whether the direct engine must add a background, or the floor, to each term.
    pub is_mixed: bool,
    pub listing: Listing<'a>,
    pub scale: Vec<Lanes>,
    pub log_prior: Vec<Lanes>,
    /// Each state's total, less the mean one.
    pub excess_total: Vec<Lanes>,
}

/// A value for each state, padded to whole tiles.
pub fn by_state(model: &Model, padding: f32, value: impl Fn(usize) -> f64) -> Result<Vec<Lanes>> {
    let n_states = model.space.n_states();
    let mut lines = padded_lines(n_states.next_multiple_of(TILE))?;
    for (state, slot) in floats_mut(&mut lines).iter_mut().enumerate() {
        *slot = if state < n_states { (value(state) as f32).max(NEVER) } else { padding };
    }
    Ok(lines)
}

impl<'a> Tables<'a> {
    pub fn new(model: &'a Model<'a>, simd: SimdLevel, pixels: Arc<Vec<Pixel>>) -> Result<Self> {
        let is_mixed = model.is_mixed();
        Ok(Self {
            model,
            simd,
            pixels,
            is_mixed,
            listing: Listing::new(model, is_mixed),
            scale: by_state(model, 1.0, |state| model.scale[state])?,
            log_prior: by_state(model, NEVER, |state| model.log_prior[state])?,
            excess_total: by_state(model, 0.0, |state| model.total(state) - model.mean_total)?,
        })
    }

    /// Lines in a row that holds a value for every state.
    pub fn n_lines(&self) -> usize {
        self.log_prior.len()
    }

    pub fn n_tiles(&self) -> usize {
        self.model.space.n_states().div_ceil(TILE)
    }

    /// Lines that hold a value for every class.
    pub fn class_lines(&self) -> usize {
        self.model.space.n_classes.div_ceil(LANES)
    }
}

/// Where sixteen pixels fall on the grid at one rotation.
pub struct Taps<S: Isa> {
    /// The lowest of the four voxels. The highest, `corner + size + 1`, is always on the grid.
    pub corners: [u32; LANES],
    pub along_x: Vector<S>,
    pub along_y: Vector<S>,
}

impl<S: Isa> Taps<S> {
    #[inline(always)]
    pub fn new(isa: S, x: Vector<S>, y: Vector<S>, turn: Turn, size: usize) -> Self {
        let (cos, sin) = (isa.splat(turn.cos as f32), isa.splat(turn.sin as f32));
        // Splitting before the centre is added keeps the fractions precise near the beam.
        let (u, v) = (y.mul_sub_from(sin, x * cos), y.mul_add(cos, x * sin));
        let centre = (size / 2) as f32;
        let (low, high) = (isa.splat(-centre), isa.splat(size as f32 - 2.0 - centre));
        let half = isa.splat(0.5);
        let (m, n) = ((u - half).round().max(low).min(high), (v - half).round().max(low).min(high));
        let corners = m.mul_add(isa.splat(size as f32), n + isa.splat(centre * (size + 1) as f32));
        let (zero, one) = (isa.splat(0.0), isa.splat(1.0));
        Self {
            corners: corners.to_indices(),
            along_x: (u - m).max(zero).min(one),
            along_y: (v - n).max(zero).min(one),
        }
    }

    /// For the voxels at `corner`, `+ 1`, `+ size` and `+ size + 1`, times `value`.
    #[inline(always)]
    pub fn weights(&self, value: Vector<S>) -> [Lanes; 4] {
        let far = value * self.along_x;
        let near = value - far;
        let (near_far, far_far) = (near * self.along_y, far * self.along_y);
        [(near - near_far).line(), near_far.line(), (far - far_far).line(), far_far.line()]
    }

    #[inline(always)]
    pub fn sample(&self, isa: S, image: &[f32], size: usize) -> Vector<S> {
        assert!(image.len() == size * size);
        // SAFETY: `new` keeps each corner's row and column under `size - 1`; positions are finite.
        let ([a, b], [c, d]) = unsafe {
            (
                isa.gather_pairs(image, &self.corners),
                isa.gather_pairs(&image[size..], &self.corners),
            )
        };
        let rest = isa.splat(1.0) - self.along_y;
        let (near, far) = (a.mul_add(rest, b * self.along_y), c.mul_add(rest, d * self.along_y));
        near.mul_add(isa.splat(1.0) - self.along_x, far * self.along_x)
    }
}
