//! The kernels, their arguments, and the source text of each variant.

use super::buffers::Name::{self, *};
use super::device::Description;
use crate::backend::BRIGHT;
use crate::backend::search::MOST_STEPS;

/// States in a tile.
pub const TILE: usize = 64;
/// Shots that a row of work items scores against a staged table.
const ROW_SHOTS: usize = 8;
/// Classes for each work item of `compress`.
pub const CLASS_RUN: usize = 4;
/// Columns for each group of `sum_columns`: one sector of memory.
pub const COLUMN_RUN: usize = 8;
/// Of `multiply_add`.
pub const CHAINS: usize = 4;
pub const ROUNDS: usize = 1024;
/// From so many on, the loops over backgrounds are not unrolled.
pub const MANY_BACKGROUNDS: usize = 3;

/// The sizes that suit a device's limits.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// Work items.
    pub group: usize,
    /// Pixels.
    pub block: usize,
}

impl Tiling {
    /// Best first. A block takes 260 bytes of shared memory for each pixel, and 8 KiB more.
    pub const ALL: [Self; 4] = [
        Self { group: 256, block: 128 },
        Self { group: 256, block: 64 },
        Self { group: 128, block: 64 },
        Self { group: 64, block: 32 },
    ];

    pub fn of(device: &Description) -> Option<Self> {
        let fits = |tiling: &Self| {
            tiling.group <= device.largest_group
                && 260 * tiling.block + 8192 <= device.shared_memory
        };
        Self::ALL.into_iter().find(fits)
    }

    /// For each group of `score`.
    pub fn shots(self, staged: bool) -> usize {
        self.group / (TILE / 4) * row_shots(staged)
    }
}

fn row_shots(staged: bool) -> usize {
    if staged { ROW_SHOTS } else { 1 }
}

/// What of a problem is compiled into the kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    pub mixed: bool,
    pub backgrounds: usize,
    pub staged: bool,
}

/// A file in kernels/, which is compiled as one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    Photons,
    Tables,
    Score,
    Posterior,
    Accumulate,
    Rescore,
    Classic,
    Ceilings,
}

impl File {
    /// Leaves out what this file does not look at, so that variants share programs.
    pub fn narrow(self, Variant { mixed, backgrounds, staged }: Variant) -> Variant {
        let plain = Variant::default();
        match self {
            Self::Photons => Variant { mixed, backgrounds, ..plain },
            Self::Tables | Self::Accumulate => Variant { mixed, ..plain },
            Self::Score => Variant { mixed, staged, ..plain },
            Self::Rescore | Self::Classic => Variant { backgrounds, ..plain },
            Self::Posterior | Self::Ceilings => plain,
        }
    }

    /// The most groups that share 65,536 registers without spilling any.
    fn resident_groups(self, variant: Variant) -> usize {
        match self {
            Self::Accumulate if variant.mixed => 2,
            Self::Score if variant.mixed => 3,
            Self::Rescore | Self::Classic => 2,
            _ => 4,
        }
    }

    pub fn source(self, prelude: &str, tiling: Tiling, variant: Variant) -> String {
        let body = match self {
            Self::Photons => include_str!("../../../kernels/photons.cl"),
            Self::Tables => include_str!("../../../kernels/tables.cl"),
            Self::Score => include_str!("../../../kernels/score.cl"),
            Self::Posterior => include_str!("../../../kernels/posterior.cl"),
            Self::Accumulate => include_str!("../../../kernels/accumulate.cl"),
            Self::Rescore => include_str!("../../../kernels/rescore.cl"),
            Self::Classic => include_str!("../../../kernels/classic.cl"),
            Self::Ceilings => include_str!("../../../kernels/ceilings.cl"),
        };
        let constants = [
            ("GROUP", tiling.group),
            ("BLOCK", tiling.block),
            ("TILE", TILE),
            ("RESIDENT_GROUPS", self.resident_groups(variant)),
            ("MIXED", variant.mixed.into()),
            ("BACKGROUNDS", variant.backgrounds),
            ("MANY_BACKGROUNDS", MANY_BACKGROUNDS),
            ("STAGED", variant.staged.into()),
            ("ROW_SHOTS", row_shots(variant.staged)),
            ("CLASS_RUN", CLASS_RUN),
            ("COLUMN_RUN", COLUMN_RUN),
            ("CHAINS", CHAINS),
            ("ROUNDS", ROUNDS),
            ("BRIGHT", BRIGHT as usize),
            ("MOST_STEPS", MOST_STEPS),
        ];
        let defines = constants.map(|(name, value)| format!("#define {name} {value}\n")).concat();
        [&defines, prelude, include_str!("../../../kernels/common.h"), body].concat()
    }
}

/// A kernel with the buffers that follow its first argument.
#[derive(Clone, Copy)]
pub struct Kernel(pub File, pub &'static str, pub &'static [Name]);

#[rustfmt::skip]
mod table {
    use super::*;

    pub const PREPARE: Kernel = Kernel(File::Photons, "prepare", &[Shots, Weights, Lit, Pixels, Backgrounds, Terms, Starts, Offsets]);
    pub const PREPARE_FITTED: Kernel = Kernel(File::Photons, "prepare", &[Shots, Fitted, Lit, Pixels, Backgrounds, Terms, Starts, Offsets]);
    pub const SHARE: Kernel = Kernel(File::Photons, "share", &[Shots, Terms, Table, Scores, InUse, Shares]);
    pub const CREDIT: Kernel = Kernel(File::Photons, "credit", &[Shots, Weights, Terms, Pixels, Backgrounds, Shares, BackgroundPhotons]);
    pub const GATHER_BACKGROUNDS: Kernel = Kernel(File::Photons, "gather_backgrounds", &[Weights, Terms, Starts, Shares, BackgroundGain]);

    pub const EXPAND: Kernel = Kernel(File::Tables, "expand", &[Images, Pixels, States, Table]);
    pub const DERIVE: Kernel = Kernel(File::Tables, "derive", &[Pixels, States, Table, Sums]);
    pub const COMPRESS: Kernel = Kernel(File::Tables, "compress", &[Spots, CellStarts, States, Sums, Gain]);

    pub const SCORE: Kernel = Kernel(File::Score, "score", &[Terms, Starts, Table, Weights, Excess, Scores]);
    pub const RESCORE: Kernel = Kernel(File::Rescore, "rescore", &[Shots, Weights, Lit, Pixels, Backgrounds, Images, States, LogPrior, Scores, Offsets]);

    pub const NORMALISE: Kernel = Kernel(File::Posterior, "normalise", &[Shots, LogPrior, Offsets, Scores, Fits, Occupancy]);
    pub const PLACE: Kernel = Kernel(File::Posterior, "place", &[Given, Scores]);
    pub const MARK: Kernel = Kernel(File::Posterior, "mark", &[Scores, InUse]);
    pub const ENLIST: Kernel = Kernel(File::Posterior, "enlist", &[InUse, Members]);
    pub const SUM_OCCUPANCY: Kernel = Kernel(File::Posterior, "sum_columns", &[Occupancy, Weights, FrameSums]);
    pub const SUM_PROBABILITIES: Kernel = Kernel(File::Posterior, "sum_columns", &[Scores, Weights, FrameSums]);
    pub const SUM_AMPLITUDES: Kernel = Kernel(File::Posterior, "sum_columns", &[Scores, Weights, Amplitudes]);
    pub const SUM_FLUENCES: Kernel = Kernel(File::Posterior, "sum_columns", &[Scores, Fitted, Amplitudes]);
    pub const SUM_SIGNAL: Kernel = Kernel(File::Posterior, "sum_columns", &[Sums, Pixels, Amplitudes]);

    pub const SUM_COUNTS: Kernel = Kernel(File::Accumulate, "sum_counts", &[Terms, Starts, Members, Scores, Sums]);
    pub const SUM_PHOTONS: Kernel = Kernel(File::Accumulate, "sum_photons", &[Terms, Starts, Members, Scores, Table, Sums]);
    pub const SUM_SLOPES: Kernel = Kernel(File::Accumulate, "sum_slopes", &[Terms, Starts, Members, Scores, Tomograms, Sums, Slopes]);

    pub const SEARCH_WEIGHTS: Kernel = Kernel(File::Classic, "search_weights", &[Shots, Weights, Lit, Pixels, Backgrounds, BackgroundTotals, Images, States, Scores, InUse, Fitted]);
    pub const START_TOMOGRAMS: Kernel = Kernel(File::Classic, "start_tomograms", &[Pixels, Amplitudes, Sums, Tomograms, Bounds]);
    pub const STEP_TOMOGRAMS: Kernel = Kernel(File::Classic, "step_tomograms", &[Pixels, Amplitudes, Sums, Slopes, Tomograms, Bounds, Unfinished]);
    pub const WEIGH_TOMOGRAMS: Kernel = Kernel(File::Classic, "weigh_tomograms", &[Pixels, Amplitudes, Tomograms, Sums]);

    pub const MULTIPLY_ADD: Kernel = Kernel(File::Ceilings, "multiply_add", &[Table]);
    pub const COPY: Kernel = Kernel(File::Ceilings, "copy", &[Table, Sums]);
}
pub use table::*;
