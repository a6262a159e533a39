//! The structures that the kernels read and write. Their C declarations are made from these.

use crate::backend::Member;
use crate::data::chunk::Lit;
use crate::data::record::{Record, records};

/// [`records!`], with a list of their declarations.
macro_rules! listed_records {
    ($($(#[$note:meta])* $name:ident $fields:tt)+) => {
        records! { $($(#[$note])* $name $fields)+ }
        const OWN: &[fn() -> String] = &[$(typedef::<$name>),+];
    };
}

listed_records! {
    /// Every kernel's first argument.
    Sizes {
        mean_total: f64,
        /// The share of a shot's probability that may be dropped.
        negligible: f64,
        n_pixels: u32, n_blocks: u32, image_size: u32,
        n_classes: u32, n_states: u32, n_backgrounds: u32, n_shots: u32, n_members: u32,
        /// The states, padded to whole tiles.
        pitch: u32,
        /// The run of states that the tables hold.
        first: u32, width: u32,
        /// The weight whose slopes are wanted.
        searched_weight: u32,
        /// Of the kernel's groups, the first in this launch.
        first_group: u32,
        /// Whether the slab has merged photons already. This and the other flags are 1 or 0.
        has_merged: u32,

        /// The rest is for the harmonic engine.
        n_folds: u32, n_rings: u32, n_harmonics: u32, first_job: u32, n_jobs: u32,
        /// Whether the pixels that do not orient count too.
        merges: u32,
        /// The entries in a shot's list, and the limits of [`crate::backend::listing::Listing`].
        list_pitch: u32, most_leaders: u32, longest_still: u32, longest_turning: u32,
        /// Whether float32 will do for a bright shot's leaders.
        is_rough: u32,
        is_profiled: u32,
        /// Whether the backgrounds' photons are wanted.
        credits: u32,
        n_class_tallies: u32, n_background_tallies: u32, padding: u32,
    }
    /// The correction is the relative one, and `orients` is 1 or 0.
    PixelPlace { x: f64, y: f64, correction: f64, orients: f64 }
    /// A model's reference on a pixel, and the least `V` that counts there.
    PixelLevel { reference: f64, least: f64 }
    /// A pixel in use, among those that lie in the same cell of the grid before any rotation.
    CellPixel { x: f32, y: f32, pixel: u64 }
    /// How a state turns and scales its pattern, and the photons that one of signal then gives.
    StateView { cos: f64, sin: f64, scale: f64, total: f64 }
    /// Where a shot's lit pixels and terms are. It expects `expected` in a state of the mean total.
    ShotHeader {
        first_lit: u64, first_term: u32, n_lit: u32, photons: f64, beta: f32, weight: f32, expected: f64,
    }
    PackedFit {
        log_likelihood: f64, state: u32, probability: f32, mutual_information: f32, padding: f32,
    }
    /// `Σ P K q` and `Σ P K q²`
    SlopeSums { linear: f64, square: f64 }

    /// A [`PixelPlace`] in float32.
    Spot { x: f32, y: f32, correction: f32, orients: f32 }
    /// One of a pixel's four samples on the rings.
    RingTap { sample: u32, weight: f32 }
    /// A part of a matrix product. Each matrix has a start and a step, both in quads.
    Job {
        left: u32, left_step: u32, right: u32, right_step: u32, out: u32, out_step: u32,
        n_rows: u32, n_columns: u32, depth: u32,
    }
    /// What [`crate::backend::completion`] and [`crate::backend::listing`] say of a shot.
    RingShot { offset: f64, signal: f32, sharpness: f32, slack: f32, first_visited: u32 }
    /// A shot's photons on the pixels in use; and times their worth, on those that orient and on all.
    ShotTotals { photons: f32, orienting: f32, merging: f32 }
    /// A state with its exact score, or with its probability.
    Listed { value: f64, state: u32, padding: u32 }
    /// Whether a shot's list has all of its states, or only its delegates.
    Route { is_listed: u32, n_members: u32 }
}

pub mod plain {
    super::records! {
        /// A lit pixel, ready for the tables. The count is negative if the pixel does not orient.
        Term { pixel: u32, count: f32 }
    }
}

pub mod mixed {
    super::records! {
        /// The same where `T` is proportional to `signal · V + background`. The two add up to 1.
        Term { pixel: u32, count: f32, signal: f32, background: f32 }
    }
}

fn typedef<T: Record>() -> String {
    // A record that is aligned to its size is loaded by one instruction.
    let size = size_of::<T>();
    let alignment = if size == 8 || size == 16 { size } else { align_of::<T>() };
    format!("typedef struct ALIGNED({alignment}) {{ {} }} {};\n", T::fields(), T::NAME)
}

pub fn typedefs(is_mixed: bool) -> String {
    let term = if is_mixed { typedef::<mixed::Term>() } else { typedef::<plain::Term>() };
    OWN.iter().map(|own| own()).chain([typedef::<Lit>(), typedef::<Member>(), term]).collect()
}
