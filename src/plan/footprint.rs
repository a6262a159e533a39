//! The memory that a run will take, before it starts.

use super::parts::Plan;
use crate::backend::Budget;
use crate::backend::polar::Rings;
use crate::emc::{self, Engine};
use crate::error::Result;

/// The program with HDF5, and what a thread's tasks leave with the allocator.
const PROGRAM_BYTES: usize = 20 << 20;
const THREAD_BYTES: usize = 3 << 20;

impl Plan {
    /// About the most bytes that a run on such frames would hold on the CPU. The bytes for each
    /// item are counted from the structures, and rounded up to cover measured runs.
    pub(crate) fn memory_estimate(&self, n_frames: usize, n_entries: usize) -> Result<usize> {
        let (geometry, budget @ Budget { batch, .. }) = (self.geometry()?, self.budget());
        let shape = self.cost_shape(n_frames, n_entries);
        let (n_backgrounds, n_voxels) = (shape.n_backgrounds, geometry.grid.n_voxels());
        let n_classes = shape.n_classes + emc::n_children(shape.n_classes);
        let spectrum = match self.engine_for(&shape)? {
            Engine::Harmonic => 8 * Rings::new(&geometry).spectrum_length(),
            Engine::Direct => 0,
        };
        // Frames that have shifts are held as they came, and steadied.
        let copies = 1 + usize::from(self.options.fit_shifts);
        let row = 4 * n_classes * geometry.n_rotations();
        // The harmonic engine's batch is of one half set, and under background of one level.
        let held = match spectrum {
            0 => n_frames * row + 20 * n_entries,
            _ => n_frames * (row + spectrum) / if n_backgrounds == 0 { 2 } else { 4 },
        };
        let bytes = [
            PROGRAM_BYTES + self.threads() * THREAD_BYTES,
            copies * 5 * n_entries / 2 + n_frames * (250 + 6 * n_classes + 32 * n_backgrounds),
            self.n_pixels() * (200 + 100 * n_backgrounds.min(1) + 32 * n_backgrounds),
            n_classes * (72 * n_voxels + 6 * (1 + shape.n_layers() as usize) * spectrum),
            200 * n_voxels + emc::exposure_bytes(&geometry, budget, self.options.memory_limit > 0),
            held.min(batch),
            if n_backgrounds == 0 { budget.for_spectra(n_frames * spectrum) } else { 0 },
        ];
        Ok(bytes.into_iter().fold(0, usize::saturating_add))
    }
}
