//! The kernels' source for each variant, and the buffers that their signatures ask for.

use std::collections::HashMap;

use super::device::Description;
use super::records::typedefs;
use crate::backend::rules::*;

/// Shots that a row of work items scores against a staged table.
const ROW_SHOTS: usize = 8;
/// Classes for each work item of `compress`.
pub const CLASS_RUN: usize = 4;
/// States for each group that sums the signal: one sector of memory.
pub const COLUMN_RUN: usize = 8;
/// Shots in a patch of the posteriors that is turned round: a warp's worth.
pub const SIDE: usize = 32;
/// Shots that one group sums over in the last product. More would leave too few groups, and round more.
pub const PIECE: usize = 1024;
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

    /// Shots that lie side by side in the harmonic engine, and work items in a group of its products.
    pub fn strip(self) -> usize {
        self.group.min(128)
    }

    /// The folds that a group spreads photons onto. They take the shared memory of a block.
    pub fn band(self) -> usize {
        self.block * TILE / 4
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

macro_rules! files {
    ($($file:ident $name:literal),+) => {
        /// A file in kernels/, which is compiled as one program.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum File { $($file),+ }

        impl File {
            pub const ALL: &[Self] = &[$(Self::$file),+];

            fn body(self) -> &'static str {
                [$(include_str!(concat!("../../../kernels/", $name, ".cl"))),+][self as usize]
            }
        }
    };
}

files! {
    Photons "photons", Tables "tables", Score "score", Posterior "posterior",
    Accumulate "accumulate", Rescore "rescore", Slopes "slopes", Ceilings "ceilings",
    Rings "rings", Product "product", Shortlist "shortlist", Members "members"
}

impl File {
    /// Leaves out what this file does not look at, so that variants share programs.
    pub fn narrow(self, Variant { mixed, backgrounds, staged }: Variant) -> Variant {
        let plain = Variant::default();
        match self {
            Self::Photons => Variant { mixed, backgrounds, ..plain },
            Self::Tables | Self::Accumulate => Variant { mixed, ..plain },
            Self::Score => Variant { mixed, staged, ..plain },
            Self::Rescore | Self::Slopes => Variant { backgrounds, ..plain },
            Self::Posterior | Self::Ceilings | Self::Product => plain,
            Self::Rings | Self::Shortlist | Self::Members => {
                Variant { backgrounds: MANY_BACKGROUNDS, ..plain }
            }
        }
    }

    /// Its kernels' work items in a group.
    pub fn group(self, tiling: Tiling) -> usize {
        if self == Self::Product { tiling.strip() } else { tiling.group }
    }

    /// The most groups that share 65,536 registers without spilling any.
    fn resident_groups(self, variant: Variant) -> usize {
        match self {
            Self::Accumulate if variant.mixed => 2,
            Self::Score if variant.mixed => 3,
            Self::Rescore | Self::Slopes | Self::Shortlist => 2,
            Self::Product | Self::Members => 3,
            _ => 4,
        }
    }

    pub fn source(self, prelude: &str, tiling: Tiling, variant: Variant) -> String {
        let integers = [
            ("GROUP", self.group(tiling)),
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
            ("MOST_LEADERS", MOST_LEADERS),
            ("STRIP", tiling.strip()),
            ("BAND", tiling.band()),
            ("SIDE", SIDE),
            ("PIECE", PIECE),
            ("LINE", LINE),
            ("DELEGATES", DELEGATES),
            ("RANKS", RANKS),
            ("RANK_SHIFT", RANK_SHIFT),
        ];
        let doubles = [("FLOOR", FLOOR), ("BRIGHT", BRIGHT), ("ROUNDING", ROUNDING)];
        let floats = [
            ("NEVER", NEVER),
            ("LEADER_MARGIN", LEADER_MARGIN),
            ("FIRST_CUT", FIRST_CUT),
            ("CUT_STEP", CUT_STEP),
        ];
        let parts = [
            &integers.map(|(name, value)| format!("#define {name} {value}\n")).concat(),
            &doubles.map(|(name, value)| format!("#define {name} ({value:e})\n")).concat(),
            &floats.map(|(name, value)| format!("#define {name} ({value:e}f)\n")).concat(),
            prelude,
            &typedefs(variant.mixed),
            include_str!("../../../kernels/common.h"),
            include_str!("../../../kernels/sampler.h"),
            self.body(),
        ];
        parts.concat()
    }
}

pub struct Signature {
    pub file: File,
    /// Each one's element type and name.
    pub buffers: Vec<(&'static str, &'static str)>,
}

/// Reads every `KERNEL name(Sizes z, IN(type, name), OUT(type, name), ..) {`.
pub fn signatures() -> HashMap<&'static str, Signature> {
    let mut signatures = HashMap::new();
    for &file in File::ALL {
        for kernel in file.body().split("\nKERNEL ").skip(1) {
            let words = kernel.split(['(', ')', ',']).flat_map(str::split_whitespace);
            let words: Vec<_> = words.take_while(|&word| word != "{").collect();
            let buffers = words[3..].chunks(3).map(|words| (words[1], words[2])).collect();
            signatures.insert(words[0], Signature { file, buffers });
        }
    }
    signatures
}
