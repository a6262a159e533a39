//! How long a device should take, from what it says of itself. Choices come from this and never from
//! a timer, so that a run gives the same bits every time.
//!
//! Work is priced in cycles of one float32 lane. The prices are counted from the kernels, and are
//! meant to be good to a factor of two. None has been held against a GPU yet; `emc2d bench` prints
//! the stage times to do that with.

use super::device::Description;
use super::kernels::Tiling;
use crate::backend::cpu::cost::Shape;
use crate::backend::polar::Rings;
use crate::data::Geometry;
use crate::data::chunk::Lit;

/// The products should reach half of the peak, their padding included.
pub const MULTIPLY_ADD: f64 = 2.0;
/// One lit pixel in one state, in a stage of the direct engine. Shared memory bounds it.
pub const TERM: f64 = 10.0;
/// The same by the sampler, or one lit pixel on its way to the rings or to the terms.
pub const SAMPLED: f64 = 200.0;
/// The same in float64, at which most GPUs are 32 or 64 times slower; or one value of a table.
pub const FLOAT64_SAMPLED: f64 = 2000.0;
/// One state of one shot, in a kernel that goes over the posteriors.
pub const STATE: f64 = 60.0;

/// A run, with its samples and trials, costs about so many steps on all frames.
pub const PASSES: f64 = 10.0;
/// The states of a frame that typically go through the sampler under background.
const DELEGATES: f64 = 3.0;
/// The frames that typically share one expansion of the direct engine's tables.
const TABLE_FRAMES: f64 = 20_000.0;
/// Between the host and a device of its own, in bytes a second.
const LINK: f64 = 8e9;
/// Each pass waits for its launches and its small copies.
const PASS_SECONDS: f64 = 5e-3;

/// The longest launch in seconds. Displays' watchdogs end one after two, or some after less.
const WATCHED_LAUNCH: f64 = 0.05;
const UNWATCHED_LAUNCH: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Speed {
    /// Of all lanes, in a second.
    cycles: f64,
    /// Of its memory, in a second.
    bytes: f64,
    memory: f64,
    longest_launch: f64,
}

impl Speed {
    /// What a device does not tell is taken to be modest.
    pub fn of(device: &Description) -> Self {
        let clock = if device.clock_hz > 0.0 { device.clock_hz } else { 1e9 };
        let cycles =
            (device.compute_units.max(1) * device.lanes_per_unit.unwrap_or(16)) as f64 * clock;
        let bytes = if device.is_integrated { 4e10 } else { cycles / 30.0 };
        Self {
            cycles,
            bytes: device.bytes_per_second.unwrap_or(bytes),
            memory: device.memory as f64,
            longest_launch: if device.has_watchdog { WATCHED_LAUNCH } else { UNWATCHED_LAUNCH },
        }
    }

    /// What each of so many processes gets.
    pub fn shared(self, sharers: usize) -> Self {
        let [cycles, bytes, memory] =
            [self.cycles, self.bytes, self.memory].map(|all| all / sharers as f64);
        Self { cycles, bytes, memory, ..self }
    }

    /// How many of a kernel's groups may go into one launch, if all of them cost `work`.
    pub fn groups_in_a_launch(self, n_groups: usize, work: f64) -> usize {
        let n_launches = (work / (self.cycles * self.longest_launch)).ceil();
        n_groups.div_ceil((n_launches as usize).max(1)).max(1)
    }

    /// Of the frames' side of one step on all frames.
    pub fn pass_seconds(self, geometry: &Geometry, shape: &Shape, is_harmonic: bool) -> f64 {
        let (n_frames, n_classes) = (shape.n_frames.max(1) as f64, shape.n_classes as f64);
        let (lit, states) = (shape.entries_a_frame(), n_classes * geometry.n_rotations() as f64);
        let is_mixed = shape.n_backgrounds > 0;
        // For each frame: cycles, and floats read or written. For each class: bytes to and fro.
        let (cycles, floats, class_bytes) = if is_harmonic {
            let rings = Rings::new(geometry);
            let (length, n_harmonics) =
                (rings.spectrum_length() as f64, rings.n_harmonics() as f64);
            let folded = rings.rings.iter().map(|ring| ring.n_samples * ring.n_harmonics / 2);
            let transform = folded.sum::<usize>() as f64;
            let products = 4.0 * length * n_classes + 2.0 * n_harmonics * states;
            // Each band of the rings reads all of a frame's pixels.
            let n_bands = rings.n_samples.div_ceil(4 * Tiling::ALL[0].band()) as f64;
            let sampled = 1.0 + n_bands + if is_mixed { DELEGATES } else { 0.0 };
            (
                MULTIPLY_ADD * (transform + 2.0 * products) + SAMPLED * sampled * lit,
                2.0 * rings.n_samples as f64 + 6.0 * length + 8.0 * n_harmonics * n_classes,
                64.0 * length * shape.n_layers(),
            )
        } else {
            let tables = FLOAT64_SAMPLED * geometry.n_pixels() as f64 / n_frames.min(TABLE_FRAMES);
            let terms = TERM * lit * if is_mixed { 5.0 } else { 2.0 };
            (states * (terms + tables) + SAMPLED * lit, 0.0, 24.0 * geometry.grid.n_voxels() as f64)
        };
        let work =
            (cycles + STATE * states) / self.cycles + 4.0 * (floats + 12.0 * states) / self.bytes;
        // Frames go up once in a run. Those that do not fit travel again while the kernels run.
        let lit_bytes = size_of::<Lit>() as f64 * lit;
        let travel = if n_frames * lit_bytes > 0.3 * self.memory { lit_bytes / LINK } else { 0.0 };
        let copies = (4.0 * (n_classes + 30.0) + lit_bytes / PASSES) / LINK;
        n_frames * (work.max(travel) + copies) + n_classes * class_bytes / LINK + PASS_SECONDS
    }
}
