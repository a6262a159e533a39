//! Particles in three dimensions, made of balls, as a flat Ewald sphere sees them.
//!
//! Lengths are in units of the resolution at the detector's edge, and q is in detector radii.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use num_complex::Complex64;
use rand::RngExt;
use rand_pcg::Pcg64;

use super::panel::{Panel, Pixel};
use super::random::direction;

/// Entries for each radian in the table of a ball's form factor, and the radians that it spans.
/// Beyond them the intensity is under 1e-9 of its peak.
const STEPS: f64 = 64.0;
const SPAN: f64 = 320.0;
const LOBES: usize = 4;

/// 3 (sin u - u cos u) / u³, at the middle of each step.
static FORM: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let middles = (0..(STEPS * SPAN) as usize).map(|step| (step as f64 + 0.5) / STEPS);
    middles.map(|u| 3.0 * (u.sin() - u * u.cos()) / u.powi(3)).collect()
});

#[derive(Clone, Copy)]
pub struct Ball {
    centre: [f64; 3],
    radius: f64,
}

impl Ball {
    pub fn droplet(diameter: f64) -> Self {
        Self { centre: [0.0; 3], radius: diameter / 2.0 }
    }
}

/// A core with lobes that reach out to a sphere of diameter 1. It has no symmetry.
pub struct Particle(Vec<Ball>);

impl Particle {
    pub fn random(rng: &mut Pcg64) -> Self {
        let axis = direction::<3>(rng);
        let lobe = |index: usize| {
            // Two lobes face each other, so that the diameter is the particle's greatest length.
            let towards = [axis, axis.map(|part| -part), direction(rng)][index.min(2)];
            let radius = rng.random_range(0.14..0.24);
            Ball { centre: towards.map(|part| part * (0.5 - radius)), radius }
        };
        Self((0..LOBES).map(lobe).chain([Ball::droplet(0.6)]).collect())
    }

    /// Its balls, once it has been turned by a unit quaternion, scaled and moved.
    pub fn placed(&self, [w, x, y, z]: [f64; 4], diameter: f64, offset: [f64; 3]) -> Vec<Ball> {
        let cross = |[a, b, c]: [f64; 3]| [y * c - z * b, z * a - x * c, x * b - y * a];
        let place = |&Ball { centre, radius }: &Ball| {
            let (once, twice) = (cross(centre), cross(cross(centre)));
            let turned = |axis: usize| centre[axis] + 2.0 * (w * once[axis] + twice[axis]);
            let centre = std::array::from_fn(|axis| offset[axis] + diameter * turned(axis));
            Ball { centre, radius: diameter * radius }
        };
        self.0.iter().map(place).collect()
    }
}

/// I(q) = |Σ R³ F(2π |q| R) exp(2π i q·r)|² on each pixel, for a beam at `centre` detector radii.
pub fn intensities(balls: &[Ball], panel: Panel, pixels: &[Pixel], centre: [f64; 2]) -> Vec<f64> {
    let radius = |pixel: &Pixel| {
        let [x, y] = [0, 1].map(|axis| pixel.place[axis] - centre[axis]);
        (x * x + y * y).sqrt()
    };
    let (radii, form) = (Vec::from_iter(pixels.iter().map(radius)), FORM.as_slice());
    let mut amplitudes = vec![Complex64::ZERO; pixels.len()];
    for ball in balls {
        // The phase is a row's times a column's, so a pixel takes no sine.
        let [rows, columns] = [0, 1].map(|axis| {
            let q = |line| {
                panel.place(line * (panel.side() + 1))[axis] / panel.radius as f64 - centre[axis]
            };
            let phase = |line| Complex64::cis(TAU * q(line) * ball.centre[axis]);
            Vec::from_iter((0..panel.side()).map(phase))
        });
        let (volume, steps) = (ball.radius.powi(3), TAU * ball.radius * STEPS);
        for ((amplitude, pixel), q) in amplitudes.iter_mut().zip(pixels).zip(&radii) {
            let form = form.get((q * steps) as u32 as usize).unwrap_or(&0.0);
            *amplitude += rows[pixel.row] * columns[pixel.column] * (volume * form);
        }
    }
    amplitudes.iter().map(Complex64::norm_sqr).collect()
}
