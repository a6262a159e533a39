//! The passes over frames. A backend takes a model and returns results for each frame and sums
//! over frames. It knows nothing of annealing, class moves or files, and processes that hold
//! different frames need only add their [`Sums`].
//!
//! A *state* is a class `t` at a rotation `r`, numbered `r * n_classes + t`.

pub mod cpu;
mod exposure;
pub mod gpu;
mod reference;
pub mod search;
mod tally;
mod timers;

use std::sync::atomic::{AtomicBool, Ordering};

pub use exposure::Exposure;
pub use timers::{STAGES, Stage, Stopwatch, Timers};

use crate::data::{Frames, Geometry, Stack};
use crate::error::{Result, ensure};

/// The least expected count.
pub const FLOOR: f64 = 1e-12;
/// Stands for the score of a state that is ruled out, and stays finite when it is scaled.
const NEVER: f32 = -1e30;
/// Above this many photons, float32 sums would blur the differences between leading states.
const BRIGHT: f64 = 3e4;
/// The share of a frame's probability that the model-space update may drop.
const NEGLIGIBLE: f32 = 1e-4;
/// The same for the classic one: far below the total under which a class counts as starved.
pub const CLASSIC_NEGLIGIBLE: f32 = 1e-10;

/// How states are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Direct,
    Harmonic,
}

/// A frame that takes part in a pass.
#[derive(Clone, Copy)]
pub struct Shot {
    pub frame: usize,
    /// Its photons on pixels that orient.
    pub photons: f64,
    /// Its fluence or, in a profiled scene, its signal photons.
    pub amplitude: f64,
    pub beta: f32,
}

/// A model and the frames to hold against it.
///
/// Frame `d` expects `T[i] = amplitude[d] · scale[s] · W[s, i] + Σ b[d, l] · B[l, i]` in state `s`.
pub struct Scene<'a> {
    pub geometry: &'a Geometry,
    pub exposure: &'a Exposure,
    pub frames: &'a Frames,
    /// `I[t][voxel]`
    pub images: &'a Stack,
    /// `Σ W[s, i]` over the pixels that orient.
    pub totals: &'a [f64],
    /// The log of each state's prior probability; `-inf` rules a state out.
    pub log_prior: &'a [f64],
    /// `B[l][pixel]`
    pub backgrounds: &'a Stack,
    /// `b[frame][l]`
    pub background_weights: &'a Stack,
    /// Whether `scale[s]` is `1 / totals[s]`, so that each state has its own best fluence, or 1.
    pub profiled: bool,
    pub engine: Engine,
    /// Two half sets, which are summed apart: the first `half` shots, and the rest.
    pub shots: &'a [Shot],
    pub half: usize,
    pub interrupt: &'a AtomicBool,
}

impl Scene<'_> {
    pub fn n_classes(&self) -> usize {
        self.images.n_rows()
    }

    pub fn n_states(&self) -> usize {
        self.totals.len()
    }

    pub fn n_backgrounds(&self) -> usize {
        self.backgrounds.n_rows()
    }

    pub fn class_and_rotation(&self, state: usize) -> (usize, usize) {
        (state % self.n_classes(), state / self.n_classes())
    }

    /// Whether a class may take more than one rotation.
    pub fn turns(&self, class: usize) -> bool {
        self.log_prior.get(self.n_classes() + class).is_some_and(|prior| prior.is_finite())
    }

    pub fn scale(&self, state: usize) -> f64 {
        if self.profiled { 1.0 / self.totals[state].max(FLOOR) } else { 1.0 }
    }

    /// The photons that an amplitude of 1 gives on the pixels that orient.
    pub fn total(&self, state: usize) -> f64 {
        self.scale(state) * self.totals[state]
    }

    /// `Σ b[frame, l] · B[l, pixel]`
    #[inline]
    pub fn background(&self, frame: usize, pixel: usize) -> f64 {
        let weights = self.background_weights[frame].iter().enumerate();
        weights.map(|(l, weight)| weight * self.backgrounds[l][pixel]).sum()
    }

    /// On each ring, the background over the amplitude and the correction, for the shots as a whole.
    pub fn typical_background(&self) -> Vec<f64> {
        let geometry = self.geometry;
        let mut typical = vec![0.0; geometry.n_rings()];
        let amplitude = self.shots.iter().map(|shot| shot.amplitude).sum::<f64>();
        for (l, image) in self.backgrounds.rows().enumerate() {
            let weight =
                self.shots.iter().map(|shot| self.background_weights[shot.frame][l]).sum::<f64>();
            let (photons, exposure) =
                (geometry.ring_sums(|i| image[i]), geometry.ring_sums(|i| geometry.correction[i]));
            for (ring, typical) in typical.iter_mut().enumerate() {
                *typical += weight * photons[ring] / (amplitude * exposure[ring]).max(FLOOR);
            }
        }
        typical
    }

    pub fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupt.load(Ordering::Relaxed), Cancelled, "the work was cancelled");
        Ok(())
    }
}

/// What a pass should return beside each frame's [`Fit`].
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// Exact scores for the states that matter, whatever the engine.
    pub exact: bool,
    pub occupancy: bool,
    /// Each shot's photons that are put down to each background.
    pub background_photons: bool,
    pub class_sums: bool,
    pub background_sums: bool,
}

impl Wanted {
    pub fn shares_out_photons(&self) -> bool {
        self.background_photons || self.class_sums || self.background_sums
    }
}

/// A frame against the model, at beta 1.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub struct Fit {
    /// The likeliest class, at its best rotation.
    pub state: u32,
    pub probability: f32,
    pub log_likelihood: f64,
    pub mutual_information: f32,
}

/// Sums over one half set. `counts / exposure` is its estimate of the classes.
pub struct Sums {
    /// `[t][voxel]`: the photons put down to the particle.
    pub counts: Stack,
    /// `[t][voxel]`: the photons that an intensity of 1 would have given.
    pub exposure: Stack,
    /// `[l][pixel]`: the photons put down to each background.
    pub background_counts: Stack,
    /// `[t]`: the frames' probabilities at beta 1.
    pub class_frames: Vec<f64>,
}

/// The result of a pass. What was not [`Wanted`] is empty.
pub struct Outcome {
    pub fits: Vec<Fit>,
    /// `[shot][t]`
    pub occupancy: Stack<f32>,
    /// `[shot][l]`
    pub background_photons: Stack,
    pub halves: [Sums; 2],
}

/// Which of the classic line searches to make.
#[derive(Clone, Copy)]
pub struct Searches {
    pub fluence: bool,
    pub background_weights: bool,
    pub tomograms: bool,
}

/// The result of a classic iteration's passes.
pub struct ClassicOutcome {
    pub fits: Vec<Fit>,
    /// `[shot]`: the fluence, then the background weights.
    pub weights: Stack,
    /// Over all shots, with `class_frames` at their own beta.
    pub sums: Sums,
}

/// The most that the hardware does in a second.
pub struct Ceilings {
    /// In float32.
    pub multiply_adds: f64,
    /// Read plus written, from and to main memory.
    pub bytes: f64,
}

/// Each call runs inside the plan's thread pool.
pub trait Backend: Send {
    /// Scores every shot in every state, and shares its photons out by its tempered posterior.
    fn pass(&mut self, scene: &Scene, wanted: Wanted) -> Result<Outcome>;

    /// Sums the shots in the states given for them, without scoring.
    fn merge(&mut self, scene: &Scene, states: &[u32]) -> Result<[Sums; 2]>;

    /// `logR[shot][state]`, exactly.
    fn log_likelihoods(&mut self, scene: &Scene) -> Result<Stack>;

    /// The published iteration, on a scene that is not profiled.
    fn classic(&mut self, scene: &Scene, searches: Searches) -> Result<ClassicOutcome>;

    /// Call when later scenes will have other frames than the earlier ones.
    fn forget_frames(&mut self);

    /// Measures the hardware, which takes a second or so.
    fn ceilings(&mut self) -> Result<Ceilings>;

    /// The time spent since the last call.
    fn take_timers(&mut self) -> Timers;
}

/// What the cost of a pass depends on, beside the geometry.
pub struct Shape {
    pub n_frames: usize,
    pub n_entries: usize,
    pub n_classes: usize,
    pub n_backgrounds: usize,
    pub has_moves: bool,
}
