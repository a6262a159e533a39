//! The detector as the class grid sees it, at every rotation.

use std::f64::consts::TAU;
use std::fmt;

use super::cache::Stamp;
use super::chunk::{Lit, LitPixels};
use super::detector::{BAD, Detector, GOOD, MERGE_ONLY};
use super::{Stack, memory};
use crate::error::{Result, ensure};

pub const MIN_IMAGE_SIZE: usize = 7;
/// Kernels form a voxel's index in float32, which is exact up to 2²³.
pub const MAX_IMAGE_SIZE: usize = 2049;

/// A length in voxels, without the last bits that its unit left behind. They would decide which
/// ring a pixel at a whole radius belongs to, and how wide the grid is.
fn in_voxels(length: f64, voxel_size: f64) -> f64 {
    const STEPS: f64 = (1u64 << 36) as f64;
    (length / voxel_size * STEPS).round() / STEPS
}

/// `above / below`, or 0 if there is nothing below. A small constant below would tie it to a unit.
pub fn ratio(above: f64, below: f64) -> f64 {
    if below > 0.0 { above / below } else { 0.0 }
}

/// The square grid of a class image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub size: usize,
    pub voxel_size: f64,
}

impl Grid {
    /// A `model_size` of 0 covers the detector.
    pub fn new(detector: &Detector, voxel_size: f64, model_size: usize) -> Result<Self> {
        let reach = detector.reach();
        let covering = 2.0 * in_voxels(reach, voxel_size).ceil() + 3.0;
        let size = if model_size == 0 { covering } else { model_size as f64 };
        ensure!(
            (MIN_IMAGE_SIZE as f64..=MAX_IMAGE_SIZE as f64).contains(&size)
                && covering >= MIN_IMAGE_SIZE as f64,
            Argument,
            "the detector reaches {reach} from the beam, which at a voxel_size of {voxel_size} makes images {covering} voxels wide; \
             they must be {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}. Give voxel_size in the unit of the pixel positions"
        );
        Ok(Self { size: size as usize, voxel_size })
    }

    pub fn n_voxels(&self) -> usize {
        self.size * self.size
    }

    pub fn centre(&self) -> f64 {
        (self.size / 2) as f64
    }

    /// Points nearer the centre than this many voxels stay on the grid at every angle.
    pub fn reach(&self) -> f64 {
        (self.size - 1 - self.size / 2) as f64
    }

    /// A voxel's place relative to the centre.
    pub fn position(&self, voxel: usize) -> (f64, f64) {
        ((voxel / self.size) as f64 - self.centre(), (voxel % self.size) as f64 - self.centre())
    }

    pub fn radius(&self, voxel: usize) -> f64 {
        let (x, y) = self.position(voxel);
        (x * x + y * y).sqrt()
    }

    /// The four voxels round a point, which is given relative to the centre and kept on the grid.
    #[inline]
    pub fn tap(&self, x: f64, y: f64) -> Tap {
        let edge = (self.size - 1) as f64;
        let split = |offset: f64| {
            let place = (self.centre() + offset).clamp(0.0, edge);
            let whole = (place as u32).min(self.size as u32 - 2);
            (whole as usize, place - f64::from(whole))
        };
        let ((m, a), (n, b)) = (split(x), split(y));
        let corner = m * self.size + n;
        Tap {
            voxels: [corner, corner + 1, corner + self.size, corner + self.size + 1],
            weights: [(1.0 - a) * (1.0 - b), (1.0 - a) * b, a * (1.0 - b), a * b],
        }
    }

    /// The tap at `(x, y)` after it has been turned.
    #[inline]
    pub fn turned_tap(&self, (x, y): (f64, f64), turn: Turn) -> Tap {
        self.tap(x * turn.cos - y * turn.sin, x * turn.sin + y * turn.cos)
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{0} x {0} voxels of size {1}", self.size, self.voxel_size)
    }
}

/// Bilinear weights.
#[derive(Clone, Copy)]
pub struct Tap {
    pub voxels: [usize; 4],
    pub weights: [f64; 4],
}

impl Tap {
    #[inline]
    pub fn sample(&self, image: &[f64]) -> f64 {
        (0..4).map(|corner| self.weights[corner] * image[self.voxels[corner]]).sum()
    }

    #[inline]
    pub fn spread(&self, value: f64, image: &mut [f64]) {
        for corner in 0..4 {
            image[self.voxels[corner]] += self.weights[corner] * value;
        }
    }
}

/// An angle, ready to turn points by.
#[derive(Clone, Copy)]
pub struct Turn {
    pub cos: f64,
    pub sin: f64,
}

impl Turn {
    pub fn new(angle: f64) -> Self {
        Self { cos: angle.cos(), sin: angle.sin() }
    }
}

/// Pixels in voxel units. An ignored pixel sits at the centre with a correction of 0.
pub struct Geometry {
    pub stamp: Stamp,
    pub grid: Grid,
    pub positions: Vec<(f64, f64)>,
    pub radii: Vec<f64>,
    pub correction: Vec<f64>,
    /// Over the pixels in use. Float32 tables hold the correction in this unit.
    pub mean_correction: f64,
    /// The correction, summed on each ring.
    pub ring_exposure: Vec<f64>,
    /// The detector's mask, tightened by the grid's reach and the orientation range.
    pub mask: Vec<u8>,
    pub has_merge_only: bool,
    /// The least and greatest radius of a pixel that is used.
    pub span: (f64, f64),
    pub symmetry: usize,
    pub rotations: Vec<Turn>,
}

impl Geometry {
    /// Pixels outside `orient_radii`, in the detector's unit, are merged but do not orient.
    pub fn new(
        detector: &Detector,
        grid: Grid,
        n_rotations: usize,
        symmetry: usize,
        orient_radii: (f64, f64),
    ) -> Result<Self> {
        let n = detector.n_pixels();
        let turn = |r: usize| Turn::new(TAU * r as f64 / (n_rotations * symmetry) as f64);
        let mut geometry = Self {
            stamp: Stamp::new(),
            grid,
            positions: memory::filled(n, (0.0, 0.0))?,
            radii: memory::zeros(n)?,
            correction: memory::zeros(n)?,
            mean_correction: 0.0,
            ring_exposure: Vec::new(),
            mask: memory::filled(n, BAD)?,
            has_merge_only: false,
            span: (f64::INFINITY, 0.0),
            symmetry,
            rotations: memory::collect((0..n_rotations).map(turn))?,
        };
        let voxels = |length: f64| in_voxels(length, grid.voxel_size);
        for i in detector.usable() {
            let radius = voxels(detector.radius(i));
            if radius < grid.reach() {
                let orients = (voxels(orient_radii.0)..=voxels(orient_radii.1)).contains(&radius);
                geometry.positions[i] = (voxels(detector.x[i]), voxels(detector.y[i]));
                geometry.radii[i] = radius;
                geometry.correction[i] = detector.correction[i];
                geometry.mask[i] = if orients { detector.mask[i] } else { MERGE_ONLY };
                geometry.span = (geometry.span.0.min(radius), geometry.span.1.max(radius));
            }
        }
        geometry.has_merge_only = geometry.mask.contains(&MERGE_ONLY);
        ensure!(
            geometry.mask.contains(&GOOD),
            Argument,
            "no pixel of mask 0 lies on the grid of {grid} and between orient_min_radius and orient_max_radius"
        );
        geometry.ring_exposure = geometry.ring_sums(|i| geometry.correction[i]);
        geometry.mean_correction =
            geometry.ring_exposure.iter().sum::<f64>() / geometry.used().count() as f64;
        Ok(geometry)
    }

    pub fn n_pixels(&self) -> usize {
        self.mask.len()
    }

    pub fn n_rotations(&self) -> usize {
        self.rotations.len()
    }

    /// Rings lie one voxel apart from the centre, and every pixel lies between two of them.
    pub fn n_rings(&self) -> usize {
        self.span.1 as usize + 2
    }

    pub fn angle(&self, rotation: usize) -> f64 {
        TAU * rotation as f64 / (self.n_rotations() * self.symmetry) as f64
    }

    #[inline]
    pub fn orients(&self, pixel: usize) -> bool {
        self.mask[pixel] == GOOD
    }

    #[inline]
    pub fn uses(&self, pixel: usize) -> bool {
        self.mask[pixel] != BAD
    }

    /// The pixels that orient.
    pub fn orienting(&self) -> impl Iterator<Item = usize> {
        (0..self.n_pixels()).filter(|&i| self.orients(i))
    }

    /// Those of a frame's lit pixels that orient.
    #[inline]
    pub fn orienting_lit(&self, frame: LitPixels) -> impl Iterator<Item = Lit> {
        frame.filter(|lit| self.orients(lit.pixel as usize))
    }

    /// The pixels in use.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.n_pixels()).filter(|&i| self.uses(i))
    }

    #[inline]
    pub fn relative_correction(&self, pixel: usize) -> f64 {
        self.correction[pixel] / self.mean_correction
    }

    #[inline]
    pub fn tap(&self, pixel: usize, rotation: usize) -> Tap {
        self.grid.turned_tap(self.positions[pixel], self.rotations[rotation])
    }

    /// One pixel of a tomogram.
    #[inline]
    pub fn expected(&self, image: &[f64], pixel: usize, rotation: usize) -> f64 {
        self.correction[pixel] * self.tap(pixel, rotation).sample(image)
    }

    /// The sum of a detector image over the pixels that orient.
    pub fn orient_sum(&self, image: &[f64]) -> f64 {
        self.orienting().map(|i| image[i]).sum()
    }

    pub fn orient_sums(&self, images: &Stack) -> Vec<f64> {
        images.rows().map(|image| self.orient_sum(image)).collect()
    }

    /// Sums `value(pixel)` onto the rings, each used pixel sharing itself between its two.
    pub fn ring_sums(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.n_rings()];
        self.used().for_each(|i| spread_on_rings(&mut sums, self.radii[i], value(i)));
        sums
    }

    /// A frame as it would be without detail round its rings.
    pub fn rounded(&self, frame: &[f64]) -> Result<Vec<f64>> {
        let sums = self.ring_sums(|i| frame[i]).into_iter().zip(&self.ring_exposure);
        let profile: Vec<f64> = sums.map(|(sum, &exposure)| ratio(sum, exposure)).collect();
        let pixels = self.correction.iter().zip(&self.radii);
        memory::collect(pixels.map(|(factor, &radius)| factor * at_radius(&profile, radius)))
    }
}

#[inline]
fn between_rings(n_rings: usize, radius: f64) -> (usize, f64) {
    let ring = (radius as u32 as usize).min(n_rings - 2);
    (ring, (radius - ring as f64).min(1.0))
}

/// Interpolates a radial profile, which goes on flat beyond its last ring.
#[inline]
pub fn at_radius(profile: &[f64], radius: f64) -> f64 {
    let (ring, outer) = between_rings(profile.len(), radius);
    (1.0 - outer) * profile[ring] + outer * profile[ring + 1]
}

/// The adjoint of [`at_radius`].
#[inline]
pub fn spread_on_rings(profile: &mut [f64], radius: f64, value: f64) {
    let (ring, outer) = between_rings(profile.len(), radius);
    profile[ring] += (1.0 - outer) * value;
    profile[ring + 1] += outer * value;
}

/// Gives each ring that pixels miss, or only graze, the value of the nearest one that they cover.
pub fn extend_profile(profile: &mut [f64], exposure: &[f64]) {
    let least = 1e-5 * exposure.iter().copied().fold(0.0, f64::max);
    let (covered, missed): (Vec<usize>, Vec<usize>) =
        (0..profile.len()).partition(|&ring| exposure[ring] > least);
    for ring in missed {
        let nearest = covered.iter().min_by_key(|other| other.abs_diff(ring));
        profile[ring] = nearest.map_or(0.0, |&other| profile[other]);
    }
}
