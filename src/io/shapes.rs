//! Whether an array lays out its pixels as a frame does.

use super::h5::File;
use super::{shape_text, volume};
use crate::data::detector::MAX_PIXELS;
use crate::error::{Result, ensure, error};

/// What every per-pixel array of a run must match.
#[derive(Clone, Debug, Default)]
pub struct FrameShape {
    pub lengths: Vec<usize>,
    /// Whether the last two axes are declared as `x:y`, and not the usual `y:x`.
    pub is_x_slow: bool,
}

impl FrameShape {
    pub fn plain(lengths: &[usize]) -> Self {
        Self { lengths: lengths.to_vec(), is_x_slow: false }
    }

    pub fn n_pixels(&self) -> usize {
        volume(&self.lengths)
    }

    /// How many of the first axes of `shape` count images, the others being those of a frame.
    pub fn leading_axes(&self, name: &str, shape: &[usize]) -> Result<usize> {
        let (found, n_pixels) = (shape_text(shape), self.n_pixels());
        let leading = (0..=shape.len()).rfind(|&axis| volume(&shape[axis..]) == n_pixels);
        let leading = leading.filter(|_| volume(shape) > 0).ok_or_else(|| {
            error!(File, "{name} is {found}, but the detector has {n_pixels} pixels")
        })?;
        ensure!(
            agree(&shape[leading..], &self.lengths),
            File,
            "{name} is {found}, but a frame is {}; transpose or reshape it to match",
            shape_text(&self.lengths)
        );
        Ok(leading)
    }
}

/// The most frames that one file may hold.
pub const MAX_FRAMES: usize = i32::MAX as usize;

/// What a file's header says.
pub struct FrameLayout {
    pub format: &'static str,
    pub n_frames: usize,
    pub frame: FrameShape,
    /// Whether its photons have been counted already. Other values may be a detector's readings.
    pub are_counts: bool,
}

impl FrameLayout {
    pub fn n_pixels(&self) -> usize {
        self.frame.n_pixels()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            (1..=MAX_PIXELS).contains(&self.n_pixels()),
            File,
            "its frames have {} pixels, but a frame has 1 to {MAX_PIXELS}",
            shape_text(&self.frame.lengths)
        );
        let n_frames = self.n_frames;
        ensure!(
            n_frames <= MAX_FRAMES,
            File,
            "it promises {n_frames} frames, but a file has at most {MAX_FRAMES}"
        );
        Ok(())
    }
}

pub fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length > 1).collect()
}

/// Whether two shapes of one volume have their pixels in one order. Axes may be merged, as when
/// modules are stacked along the slow axis, but not swapped.
pub fn agree(first: &[usize], second: &[usize]) -> bool {
    let [mut first, mut second] = [first, second].map(long_axes);
    let is_merged = |coarse: &[usize], fine: &[usize]| {
        let is_shared = |stride| (0..fine.len()).any(|axis| volume(&fine[axis..]) == stride);
        (0..coarse.len()).all(|axis| is_shared(volume(&coarse[axis..])))
    };
    if is_merged(&first, &second) || is_merged(&second, &first) {
        return true;
    }
    let has_same_rows = first.last() == second.last();
    first.sort_unstable();
    second.sort_unstable();
    has_same_rows && first != second
}

/// The names of a dataset's axes: CXI's `axes = "experiment_identifier:y:x"`, or NeXus's list.
pub struct AxisNames(Vec<String>);

impl AxisNames {
    /// Nothing, unless the object names `rank` axes.
    pub fn of(file: &File, object: &str, rank: usize) -> Option<Self> {
        let text = file.text_attribute(object, "axes").join(":").to_lowercase();
        let names: Vec<String> = text.split([':', ',']).map(|name| name.trim().into()).collect();
        (!text.is_empty() && names.len() == rank).then_some(Self(names))
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|own| own == name)
    }

    /// Whether x comes before y, if both are named.
    pub fn is_x_slow(&self) -> Option<bool> {
        Some(self.place("x")? < self.place("y")?)
    }

    fn is_module(name: &str) -> bool {
        let words = ["module", "panel", "tile", "asic", "quad", "segment", "sensor"];
        words.iter().any(|word| name.contains(word))
    }

    pub fn has_modules(&self) -> bool {
        self.0.iter().any(|name| Self::is_module(name))
    }

    /// The axes that are scanned, and so count frames.
    pub fn frame_axes(&self) -> Vec<usize> {
        let is_within_frame =
            |name: &str| ["x", "y", "coordinate"].contains(&name) || Self::is_module(name);
        (0..self.0.len()).filter(|&axis| !is_within_frame(&self.0[axis])).collect()
    }
}

/// Whether a dataset's x comes before its y, if it names both.
pub fn is_x_slow(file: &File, dataset: &str) -> Option<bool> {
    AxisNames::of(file, dataset, file.shape_of(dataset)?.len())?.is_x_slow()
}

#[test]
fn axes_may_be_merged_but_not_swapped() {
    let modules = [16, 512, 128];
    for same in [&[8192, 128][..], &[1 << 20], &[16, 65536], &[128, 64, 128], &[1, 16, 512, 128]] {
        assert!(agree(&modules, same) && agree(same, &modules), "{same:?}");
    }
    for other in [&[16, 128, 512][..], &[512, 16, 128], &[512, 2048], &[1024, 1024]] {
        assert!(!agree(&modules, other) && !agree(other, &modules), "{other:?}");
    }
}
