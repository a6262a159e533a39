//! A scene in the float32 layouts that the kernels read. All workers share one.

use super::simd::{Isa, LANES, Level, Line, Vector, floats_mut, padded_lines};
use crate::backend::reference::Reference;
use crate::backend::{NEVER, Scene, Shot};
use crate::data::geometry::Turn;
use crate::data::{Stack, memory};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Pixel {
    pub x: f32,
    pub y: f32,
    pub correction: f32,
    pub mask: u8,
}

pub struct Tables<'a> {
    pub scene: &'a Scene<'a>,
    pub level: Level,
    pub pixels: Vec<Pixel>,
    pub images: Stack<f32>,
    pub reference: Reference,
    /// `ln(C · reference)`
    pub log_reference: Vec<f64>,
    pub scale: Vec<Line>,
    pub log_prior: Vec<Line>,
    pub excess_total: Vec<Line>,
}

fn state_lines(n_states: usize, padding: f32, value: impl Fn(usize) -> f64) -> Result<Vec<Line>> {
    let mut lines = padded_lines(n_states.next_multiple_of(super::direct::TILE))?;
    for (state, slot) in floats_mut(&mut lines).iter_mut().enumerate() {
        *slot = if state < n_states { (value(state) as f32).max(NEVER) } else { padding };
    }
    Ok(lines)
}

impl<'a> Tables<'a> {
    pub fn new(scene: &'a Scene<'a>, level: Level) -> Result<Self> {
        let geometry = scene.geometry;
        let (n_states, n_classes) = (scene.n_states(), scene.n_classes());
        let reference = Reference::new(scene)?;
        let pixels = (0..geometry.n_pixels()).map(|i| Pixel {
            x: geometry.positions[i].0 as f32,
            y: geometry.positions[i].1 as f32,
            correction: geometry.correction[i] as f32,
            mask: geometry.mask[i],
        });
        let images = memory::collect(scene.images.values().iter().map(|&value| value as f32))?;
        Ok(Self {
            scene,
            level,
            pixels: memory::collect(pixels)?,
            images: Stack::from_values(n_classes, scene.images.width(), images),
            log_reference: memory::collect(
                reference.pixels.iter().zip(&geometry.correction).map(|(r, c)| (r * c).ln()),
            )?,
            scale: state_lines(n_states, 1.0, |state| scene.scale(state))?,
            log_prior: state_lines(n_states, NEVER, |state| scene.log_prior[state])?,
            excess_total: state_lines(n_states, 0.0, |state| reference.excess_total(scene, state))?,
            reference,
        })
    }

    /// Lines in a row that holds a value for every state.
    pub fn n_lines(&self) -> usize {
        self.log_prior.len()
    }

    /// Lines that hold a value for every class.
    pub fn class_lines(&self) -> usize {
        self.scene.n_classes().div_ceil(LANES)
    }

    /// `Σ T` over the pixels that orient.
    pub fn expected(&self, shot: &Shot, state: usize) -> f64 {
        self.reference.mean_expected(self.scene, shot)
            + shot.amplitude * self.reference.excess_total(self.scene, state)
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
    pub fn weights(&self, value: Vector<S>) -> [Line; 4] {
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
