//! The model as every backend reads it, free of the caller's units. A shot expects
//!
//! ```text
//! T[i] = signal · scale[s] · c[i] · (A U[t])[i] + Σ b[l] · B[l, i]
//! ```
//!
//! in state `s`. Here `c` is the relative correction, `A` turns and samples an image, and the
//! *pattern* `U` is a class scaled to give about one photon. So `c` and `scale` are near 1.

use std::ops::Deref;
use std::sync::Arc;

use super::batch::{Batch, Shot};
use super::monitor::Monitor;
use super::polar::lift::Ground;
use super::polar::{Polar, Spectra};
use super::rules::FLOOR;
use crate::data::geometry::{at_radius, ratio, spread_on_rings};
use crate::data::{Geometry, Stack, StateSpace, memory, stack};
use crate::error::Result;
use crate::parallel;

/// Float32 cannot weigh a smaller prior against the rest.
const LEAST_PRIOR: f64 = 1e-17;
/// The reference stays above this share of its brightest ring, so that tables fit float32.
const DARKEST_RING: f64 = 1e-9;

/// Classes with what it takes to score them, in the caller's units.
#[derive(Clone)]
pub struct Mixture {
    pub space: StateSpace,
    /// `I[t][voxel]`
    pub images: Arc<Stack>,
    pub weights: Vec<f64>,
    /// False for the classes that have only rotation 0.
    pub rotates: Vec<bool>,
    /// For each state, the photons that a fluence of 1 gives on the pixels that orient.
    pub totals: Arc<Vec<f64>>,
}

/// How a shot's signal sets its fluence in each state.
#[derive(Clone, Copy, PartialEq)]
pub enum Brightness {
    /// Each state has the fluence that gives the shot its signal.
    Profiled,
    /// All states have one fluence: the signal over `unit`, the photons of the average state.
    Held { unit: f64 },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Accuracy {
    /// For an iteration, which loses little by a blurred score.
    Search,
    /// Exact scores for the states that matter, whatever the engine.
    Exact,
    /// Likewise, but where those are many, only for the best rotation of each class. No sums.
    Anchored,
    /// Exact, and with even the faint states kept.
    Classic,
}

impl Accuracy {
    /// The share of a shot's probability that may be dropped. For the classic method it is far
    /// below the total under which a class counts as starved.
    pub fn negligible(self) -> f32 {
        if self == Self::Classic { 1e-10 } else { 1e-4 }
    }
}

/// What the batches of a model are for.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub accuracy: Accuracy,
    /// Whether to sum the classes' gain and signal.
    pub class_sums: bool,
    pub background_sums: bool,
    /// Whether each shot's photons from the backgrounds are wanted.
    pub background_photons: bool,
    /// Whether narrow posteriors must be scored, and reach the classes, without the harmonic engine's blur.
    pub keeps_detail: bool,
}

impl Purpose {
    /// Only to score, in an iteration.
    pub const SCORES: Self = Self {
        accuracy: Accuracy::Search,
        class_sums: false,
        background_sums: false,
        background_photons: false,
        keeps_detail: false,
    };
    /// To update the classes, and nothing else.
    pub const CLASS_SUMS: Self = Self { class_sums: true, ..Self::SCORES };
}

/// The shots as a whole, as far as tables depend on them.
#[derive(Clone)]
pub struct Typical {
    pub brightness: Brightness,
    pub signal: f64,
    pub least_signal: f64,
    pub background_weights: Vec<f64>,
    /// Under background, the levels that have shots, in ascending order.
    pub levels: Vec<u8>,
}

pub struct Model<'a> {
    pub geometry: &'a Geometry,
    pub monitor: &'a Monitor<'a>,
    pub mixture: &'a Mixture,
    pub space: StateSpace,
    pub typical: &'a Typical,
    pub purpose: Purpose,
    /// `B[l][pixel]`
    pub backgrounds: &'a Stack,
    pub scaled: Scaled,
}

/// The part of a model that is worked out from its classes and backgrounds. It can serve other shots.
pub struct Scaled {
    /// The backgrounds' sums over the pixels that orient.
    pub background_totals: Vec<f64>,
    /// For each class, `U / I`.
    pub pattern_factors: Vec<f64>,
    pub patterns: Stack<f32>,
    pub scale: Vec<f64>,
    /// For each state; `-inf` rules it out.
    pub log_prior: Vec<f64>,
    /// The patterns' mean on each ring. Tables hold `V = scale · A U / reference`, which is near 1,
    /// and so keeps scores small enough for float32.
    pub reference: Vec<f64>,
    /// The mean of [`Model::total`].
    pub mean_total: f64,
    /// For the harmonic engine.
    pub harmonic: Option<Spectra>,
}

type FillClass<'a> = dyn Fn(usize, &mut [f64]) -> Result<()> + Sync + 'a;

impl Deref for Model<'_> {
    type Target = Scaled;

    fn deref(&self) -> &Scaled {
        &self.scaled
    }
}

impl Mixture {
    /// Whether a class is only ever seen at one angle.
    pub fn is_still(&self, class: usize) -> bool {
        !self.rotates[class] || self.space.n_rotations == 1
    }

    /// The photons that a fluence of 1 gives in the average state, or 1 if all are dark.
    pub fn mean_total(&self) -> f64 {
        let mean = self.totals.iter().sum::<f64>() / self.totals.len() as f64;
        if mean > 0.0 { mean } else { 1.0 }
    }

    /// How much of the classes is detail of a few voxels: their mean departure from the four
    /// voxels round them, over their mean.
    pub fn roughness(&self, size: usize) -> Result<f64> {
        let classes = parallel::map(self.images.rows(), |image| {
            let step = |voxel: usize| {
                let around =
                    image[voxel - 1] + image[voxel + 1] + image[voxel - size] + image[voxel + size];
                (image[voxel] - 0.25 * around).abs()
            };
            Ok(ratio((size..image.len() - size).map(step).sum(), image.iter().sum()))
        })?;
        Ok(classes.iter().sum::<f64>() / classes.len() as f64)
    }

    /// The fluence that one photon of signal stands for in a state.
    pub fn fluence_per_signal(&self, brightness: Brightness, state: usize) -> f64 {
        match brightness {
            Brightness::Profiled => ratio(1.0, self.totals[state]),
            Brightness::Held { unit } => unit.recip(),
        }
    }

    fn log_prior(&self) -> Result<Vec<f64>> {
        let (space, sum) = (self.space, self.weights.iter().sum::<f64>());
        let mut log_prior = memory::filled(space.n_states(), f64::NEG_INFINITY)?;
        for (class, &weight) in self.weights.iter().enumerate().filter(|(_, w)| **w > 0.0) {
            let n_angles = if self.rotates[class] { space.n_rotations } else { 1 };
            let log = (weight / sum / n_angles as f64).max(LEAST_PRIOR).ln();
            space.states_of(class).take(n_angles).for_each(|state| log_prior[state] = log);
        }
        Ok(log_prior)
    }
}

impl<'a> Model<'a> {
    /// A model for the direct engine.
    pub fn new(
        geometry: &'a Geometry,
        monitor: &'a Monitor,
        mixture: &'a Mixture,
        backgrounds: &'a Stack,
        typical: &'a Typical,
        purpose: Purpose,
    ) -> Result<Self> {
        let space = mixture.space;
        let fluence = |state: usize| mixture.fluence_per_signal(typical.brightness, state);
        let class_fluence =
            |class| space.states_of(class).map(fluence).sum::<f64>() / space.n_rotations as f64;
        let class_fluences: Vec<f64> = (0..space.n_classes).map(class_fluence).collect();
        let pattern_factors: Vec<f64> =
            class_fluences.iter().map(|fluence| fluence * geometry.mean_correction).collect();
        let scale = parallel::tabulate(space.n_states(), |state| {
            ratio(fluence(state), class_fluences[space.pose(state).class()])
        })?;
        let mut patterns = Stack::zeros(space.n_classes, mixture.images.width())?;
        let classes = patterns.rows_mut().zip(mixture.images.rows()).zip(&pattern_factors);
        parallel::each(classes, |((pattern, image), factor)| {
            pattern.iter_mut().zip(image).for_each(|(slot, value)| *slot = (factor * value) as f32);
            Ok(())
        })?;

        let totals = (0..space.n_states()).map(|state| fluence(state) * mixture.totals[state]);
        let scaled = Scaled {
            background_totals: geometry.orient_sums(backgrounds),
            reference: ring_reference(geometry, &patterns)?,
            pattern_factors,
            patterns,
            scale,
            log_prior: mixture.log_prior()?,
            mean_total: totals.sum::<f64>() / space.n_states() as f64,
            harmonic: None,
        };
        Ok(Self { geometry, monitor, mixture, space, typical, purpose, backgrounds, scaled })
    }

    /// The same model for the harmonic engine. `map_classes(width, fill)` gives a row of that width
    /// for each class, which `fill` has filled.
    pub fn with_spectra(
        mut self,
        polar: Arc<Polar>,
        map_classes: impl FnOnce(usize, &FillClass) -> Result<Stack>,
    ) -> Result<Self> {
        let Self { geometry, backgrounds, typical, .. } = self;
        let ground =
            || Ground::new(geometry, &self.reference, backgrounds, &typical.background_weights);
        let ground = (backgrounds.n_rows() > 0).then(ground).transpose()?;
        let levels = ground
            .iter()
            .flat_map(|ground| typical.levels.iter().map(move |&level| (ground, level)));
        let lifts = parallel::map(levels, |(ground, level)| {
            ground.lift(geometry, &polar, backgrounds, level)
        })?;
        let (classes, shelf) = Default::default();
        let mut spectra = Spectra { polar, ground, lifts, classes, shelf };
        let fill = |t, row: &mut [f64]| spectra.expand(&self.patterns[t], &self.reference, row);
        spectra.classes = map_classes(spectra.class_width(), &fill)?;
        self.scaled.harmonic = Some(spectra);
        Ok(self)
    }

    pub fn n_backgrounds(&self) -> usize {
        self.backgrounds.n_rows()
    }

    pub fn is_profiled(&self) -> bool {
        self.typical.brightness == Brightness::Profiled
    }

    /// The photons on orienting pixels that one photon of signal gives in a state.
    pub fn total(&self, state: usize) -> f64 {
        self.mixture.fluence_per_signal(self.typical.brightness, state) * self.mixture.totals[state]
    }

    /// `Σ T` over the pixels that orient, in a state with this [total](Self::total).
    pub fn expected_photons(&self, batch: &Batch, shot: &Shot, total: f64) -> f64 {
        shot.signal * total + stack::dot(batch.weights(shot), &self.background_totals)
    }

    #[inline]
    pub fn background(&self, weights: &[f64], pixel: usize) -> f64 {
        self.backgrounds.weighted(weights, pixel)
    }

    /// What one photon of signal gives on each pixel in a state, in float64.
    pub fn tomogram(&self, state: usize) -> impl Fn(usize) -> f64 + '_ {
        let pose = self.space.pose(state);
        let image = &self.mixture.images[pose.class()];
        let fluence = self.mixture.fluence_per_signal(self.typical.brightness, state);
        move |pixel| fluence * self.geometry.expected(image, pixel, pose.rotation())
    }

    pub fn reference_at(&self, pixel: usize) -> f64 {
        at_radius(&self.reference, self.geometry.radii[pixel])
    }

    /// The `V` at which the typical shot expects [`FLOOR`] on a pixel, within float32's comfort.
    pub fn least_value(&self, pixel: usize) -> f64 {
        let unit = self.geometry.relative_correction(pixel) * self.reference_at(pixel);
        (FLOOR / (self.typical.signal * unit)).clamp(1e-25, 1e-3)
    }

    /// Whether `T` has a part that does not scale with the classes: a background, or the floor on
    /// a voxel where some shot expects less than ten times that.
    pub fn is_mixed(&self) -> bool {
        if self.n_backgrounds() > 0 || self.is_profiled() {
            return self.n_backgrounds() > 0;
        }
        let geometry = self.geometry;
        let correction =
            geometry.used().map(|i| geometry.relative_correction(i)).fold(f64::MAX, f64::min);
        let dark = (10.0 * FLOOR / (self.typical.least_signal * correction)) as f32;
        let reach = geometry.span.0 - 0.5..geometry.span.1 + 0.5;
        let is_dark = |(voxel, &value): (usize, &f32)| {
            value < dark && reach.contains(&geometry.grid.radius(voxel))
        };
        self.patterns.rows().any(|pattern| pattern.iter().enumerate().any(is_dark))
    }

    /// The typical shot's photons from the backgrounds.
    pub fn typical_background(&self) -> f64 {
        stack::dot(&self.typical.background_weights, &self.background_totals)
    }

    /// On each ring, the typical background over `c`, for one photon of it.
    pub fn background_profile(&self) -> Vec<f64> {
        let (geometry, weights) = (self.geometry, &self.typical.background_weights);
        let sums = geometry.ring_sums(|i| self.background(weights, i));
        let unit = self.typical_background() / geometry.mean_correction;
        sums.iter().zip(&geometry.ring_exposure).map(|(b, c)| ratio(*b, unit * c)).collect()
    }
}

fn ring_reference(geometry: &Geometry, patterns: &Stack<f32>) -> Result<Vec<f64>> {
    let (grid, n_rings) = (geometry.grid, geometry.n_rings());
    let mean = parallel::tabulate(grid.n_voxels(), |voxel| {
        let sum: f32 = patterns.rows().map(|pattern| pattern[voxel]).sum();
        [grid.radius(voxel), f64::from(sum) / patterns.n_rows() as f64]
    })?;
    let (mut sums, mut areas) = (vec![0.0; n_rings], vec![0.0; n_rings]);
    for [radius, value] in mean.into_iter().filter(|[radius, _]| *radius < n_rings as f64 - 0.5) {
        spread_on_rings(&mut sums, radius, value);
        spread_on_rings(&mut areas, radius, 1.0);
    }
    let profile: Vec<f64> = sums.iter().zip(areas).map(|(&sum, area)| ratio(sum, area)).collect();
    let least = DARKEST_RING * profile.iter().copied().fold(FLOOR, f64::max);
    Ok(profile.iter().map(|value| value.max(least)).collect())
}
