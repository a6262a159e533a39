//! The structures that the kernels read and write. Their meanings are in kernels/.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    pub mean_total: f64,
    pub negligible: f64,
    pub n_pixels: u32,
    pub n_blocks: u32,
    pub image_size: u32,
    pub n_classes: u32,
    pub n_states: u32,
    pub n_backgrounds: u32,
    pub pitch: u32,
    pub n_shots: u32,
    pub half_set: u32,
    pub first: u32,
    pub width: u32,
    pub flags: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Matrix {
    pub n_rows: u32,
    pub n_columns: u32,
    pub weight_step: u32,
    pub first_sum: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pixel {
    pub orients: f64,
    pub x: f64,
    pub y: f64,
    pub correction: f64,
    pub reference: f64,
    pub least: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Spot {
    pub x: f64,
    pub y: f64,
    pub pixel: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    pub cos: f64,
    pub sin: f64,
    pub scale: f64,
    pub total: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Shot {
    pub first_lit: u64,
    pub first_term: u32,
    pub n_lit: u32,
    pub photons: f64,
    pub beta: f64,
    pub expected: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Fit {
    pub log_likelihood: f64,
    pub state: u32,
    pub probability: f32,
    pub mutual_information: f32,
    unused: f32,
}
