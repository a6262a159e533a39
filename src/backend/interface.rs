//! All that the algorithm asks of a backend.

use super::batch::Batch;
use super::model::Model;
use crate::data::record::records;
use crate::data::{Pose, Stack};
use crate::error::Result;

/// What a backend makes of a geometry or of frames it keeps, for as long as their stamps hold.
/// Every call runs inside the plan's thread pool.
pub trait Backend: Send {
    fn set_model<'a>(&'a mut self, model: &'a Model<'a>) -> Result<Box<dyn Scorer<'a> + 'a>>;

    /// Another like this one, if two can score at the same time.
    fn twin(&self) -> Option<Box<dyn Backend>> {
        None
    }

    /// Measures the hardware, which takes a second or so.
    fn ceilings(&mut self) -> Result<Ceilings>;
}

/// A backend that has a model. It holds one batch at a time, with that batch's posteriors, and
/// the sums of the batches so far. Indices: `d` shot of the batch, `s` state, `i` pixel.
pub trait Scorer<'a> {
    /// Makes as many of the first shots as fit the batch, and says how many. There is at least
    /// one. Those after them are likely to be loaded next.
    fn load(&mut self, shots: Batch<'a>) -> Result<usize>;

    /// Scores every shot in every state, and holds its tempered posterior `P[d, s]`.
    fn posteriors(&mut self) -> Result<Scored>;

    /// Holds posteriors that are certain of the pose given for each shot, without scoring. This and
    /// [`Self::log_likelihoods`] need a model for the direct engine.
    fn assign(&mut self, poses: &[Pose]) -> Result<()>;

    /// Shares the photons out by the posteriors held, and adds them to the sums that the model
    /// asks for. Gives `[d][l]`, the photons on orienting pixels that go to each background, if it
    /// asks for those. Like the sums, they are multiplied by the shot's weight.
    fn accumulate(&mut self) -> Result<Stack>;

    /// The sums since the last call.
    fn take_sums(&mut self) -> Result<Sums>;

    /// `logR[d][s]`
    fn log_likelihoods(&mut self) -> Result<Stack>;

    /// The posteriors held, ordered by shot and then by state. Needs [`super::Accuracy::Classic`].
    fn members(&mut self) -> Result<Vec<Member>>;

    /// For the classic search of the weight `x` at `which`. With `q = ∂ log T / ∂x`, gives
    /// `[Σ P K q, Σ P K q²]` for each shot, over its members and the pixels that orient. The
    /// members are ordered by shot.
    fn weight_slopes(&mut self, trial: Trial, which: usize) -> Result<Vec<[f64; 2]>>;

    /// For the classic search of the tomograms `X`, where `T = signal · X + background`. With
    /// `q = ∂ log T / ∂X`, adds `[Σ P K q, Σ P K q²]` over the members to the slopes, at every lit
    /// pixel where `X` is positive. The members are ordered by state, and then by shot.
    fn tomogram_slopes(&mut self, trial: Trial, tomograms: Tomograms) -> Result<()>;
}

/// Where a classic search stands, for the shots of the batch.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub members: &'a [Member],
    /// `[d]`: the shot's signal, and then its background weights.
    pub weights: &'a Stack,
}

/// The tomograms of the states from `first` on, and their slopes, as `[s - first][i]`.
pub struct Tomograms<'a> {
    pub first: usize,
    pub values: &'a Stack,
    pub slopes: &'a mut Stack<[f64; 2]>,
}

/// A shot against the model, at beta 1.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub struct Fit {
    /// The likeliest class, at its best rotation.
    pub pose: Pose,
    pub probability: f32,
    pub log_likelihood: f64,
    pub mutual_information: f32,
}

pub struct Scored {
    pub fits: Vec<Fit>,
    /// `[d][t]`: each class's probability at beta 1.
    pub occupancy: Stack<f32>,
}

records! {
    /// A state that matters to a shot of the batch.
    Member { shot: u32, state: u32, probability: f32 }
}

/// Sums over shots, all of them linear, so that ranks need only add theirs up. A part to which
/// nothing was added has no rows.
///
/// A state's *signal* is `Σ P · shot.signal`. With a profiled brightness it is the photons on
/// orienting pixels that went to the particle, `Σ P K · (1 - background / T)`.
#[derive(Default)]
pub struct Sums {
    /// `[t][voxel]`: `Σ P K · ∂ log T / ∂U`, which times the pattern `U` is its photons.
    pub gain: Stack,
    /// `[r][t]`: the signal of the shots in `gain`.
    pub signal: Stack,
    /// `[t][layer][m, ring]`, as real and imaginary parts: the spectra of the shots that the harmonic
    /// engine added, each turned by its posterior.
    pub spectra: Stack,
    /// `[layer][r, t]`: `Σ P · shot.signal` of those.
    pub spectral_signal: Stack,
    /// `[l][i]`: `Σ P K b / T`, which times the background is its photons.
    pub background_gain: Stack,
}

/// Bytes that the host may use beside the frames, the model and its sums.
#[derive(Clone, Copy, PartialEq)]
pub struct Budget {
    /// For the frames that are being worked on. It decides how sums are cut, and so the last bits.
    pub batch: usize,
    /// For frames' spectra, which the harmonic engine keeps between passes. It changes no bit.
    pub cache: usize,
}

impl Budget {
    /// The bytes of the frames' spectra that are kept, if all would take `needed`. A cache that could
    /// not hold an eighth would hardly speed a pass. It then takes only an eighth of its room, which
    /// serves the search's samples.
    pub fn for_spectra(self, needed: usize) -> usize {
        if needed / 8 > self.cache { self.cache / 8 } else { self.cache.min(needed) }
    }

    /// A batch then holds some thousands of frames, and the direct engine's tables cost it about 3 %.
    pub const fn for_threads(threads: usize) -> Self {
        Self { batch: 96 << 20, cache: threads * (112 << 20) }
    }
}

/// The most that the hardware does in a second.
pub struct Ceilings {
    /// In float32.
    pub multiply_adds: f64,
    /// Read plus written, from and to main memory.
    pub bytes: f64,
}
