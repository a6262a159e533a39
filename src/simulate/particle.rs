//! Particles in three dimensions, made of balls or a cube, as a flat Ewald sphere sees them.
//!
//! Lengths are in units of the resolution at the detector's edge, and q is in detector radii.

use std::f64::consts::{PI, TAU};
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

/// A ball, or the cube of its volume.
#[derive(Clone, Copy)]
pub struct Solid {
    centre: [f64; 3],
    radius: f64,
    /// The directions of a cube's edges.
    edges: Option<[[f64; 3]; 3]>,
}

impl Solid {
    pub fn droplet(diameter: f64) -> Self {
        Self { centre: [0.0; 3], radius: diameter / 2.0, edges: None }
    }

    /// The amplitude at q over that at 0. For a cube it is Π sinc(π side q·edge).
    fn form(&self, [x, y]: [f64; 2], q: f64) -> f64 {
        let Some(edges) = self.edges else {
            let step = q * (TAU * self.radius * STEPS);
            return FORM.get(step as u32 as usize).copied().unwrap_or(0.0);
        };
        let side = self.radius * (4.0 * PI / 3.0).cbrt();
        let sinc = |u: f64| if u == 0.0 { 1.0 } else { u.sin() / u };
        edges.iter().map(|edge| sinc(PI * side * (x * edge[0] + y * edge[1]))).product()
    }
}

/// Its size is 1.
pub struct Particle(Vec<Solid>);

impl Particle {
    /// With the volume of a ball of diameter 1.
    pub fn cube() -> Self {
        let edges = Some([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);
        Self(vec![Solid { edges, ..Solid::droplet(1.0) }])
    }

    /// A core with lobes that reach out to a sphere of diameter 1. It has no symmetry.
    pub fn random(rng: &mut Pcg64) -> Self {
        let axis = direction::<3>(rng);
        let lobe = |index: usize| {
            // Two lobes face each other, so that the diameter is the particle's greatest length.
            let towards = [axis, axis.map(|part| -part), direction(rng)][index.min(2)];
            let radius = rng.random_range(0.14..0.24);
            Solid { centre: towards.map(|part| part * (0.5 - radius)), radius, edges: None }
        };
        Self((0..LOBES).map(lobe).chain([Solid::droplet(0.6)]).collect())
    }

    /// Its solids, once it has been turned by a unit quaternion, scaled and moved.
    pub fn placed(&self, [w, x, y, z]: [f64; 4], diameter: f64, offset: [f64; 3]) -> Vec<Solid> {
        let cross = |[a, b, c]: [f64; 3]| [y * c - z * b, z * a - x * c, x * b - y * a];
        let turned = |vector: [f64; 3]| -> [f64; 3] {
            let (once, twice) = (cross(vector), cross(cross(vector)));
            std::array::from_fn(|axis| vector[axis] + 2.0 * (w * once[axis] + twice[axis]))
        };
        let place = |&Solid { centre, radius, edges }: &Solid| Solid {
            centre: std::array::from_fn(|axis| offset[axis] + diameter * turned(centre)[axis]),
            radius: diameter * radius,
            edges: edges.map(|edges| edges.map(turned)),
        };
        self.0.iter().map(place).collect()
    }
}

/// I(q) = |Σ R³ F(q) exp(2π i q·r)|² on each pixel, for a beam at `centre` detector radii.
pub fn intensities(solids: &[Solid], panel: Panel, pixels: &[Pixel], centre: [f64; 2]) -> Vec<f64> {
    let scattering = |pixel: &Pixel| {
        let [x, y] = [0, 1].map(|axis| pixel.place[axis] - centre[axis]);
        ([x, y], (x * x + y * y).sqrt())
    };
    let vectors = Vec::from_iter(pixels.iter().map(scattering));
    let mut amplitudes = vec![Complex64::ZERO; pixels.len()];
    for solid in solids {
        // The phase is a row's times a column's, so a pixel takes no sine.
        let [rows, columns] = [0, 1].map(|axis| {
            let q = |line| {
                panel.place(line * (panel.side() + 1))[axis] / panel.radius as f64 - centre[axis]
            };
            let phase = |line| Complex64::cis(TAU * q(line) * solid.centre[axis]);
            Vec::from_iter((0..panel.side()).map(phase))
        });
        let volume = solid.radius.powi(3);
        for ((amplitude, pixel), &(vector, q)) in amplitudes.iter_mut().zip(pixels).zip(&vectors) {
            let form = solid.form(vector, q);
            *amplitude += rows[pixel.row] * columns[pixel.column] * (volume * form);
        }
    }
    amplitudes.iter().map(Complex64::norm_sqr).collect()
}
