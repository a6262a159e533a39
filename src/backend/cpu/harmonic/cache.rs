//! Frames' spectra, kept from pass to pass as far as they fit. Under background a frame's weights
//! enter its spectrum, so none can be kept.
//!
//! They stay float32. With 16 bits twice as many would fit, but which frames are kept would then
//! change a run by 2e-4, and that depends on the threads and the ranks.

use crate::backend::polar::Spectrum;
use crate::data::cache::Stamp;
use crate::data::frames::CHUNK;
use crate::data::{Frames, Geometry};

#[derive(Default)]
pub struct SpectrumCache {
    /// The geometry and the frames that it serves.
    source: Option<[Stamp; 2]>,
    /// For each chunk of the frames, its stamp and as many of its spectra as are kept.
    chunks: Vec<(Stamp, Vec<Option<Spectrum>>)>,
    bytes: usize,
}

impl SpectrumCache {
    /// Drops what was made from another geometry or other frames.
    pub fn follow(&mut self, geometry: &Geometry, frames: &Frames) {
        let source = [geometry.stamp, frames.stamp()];
        match self.source.replace(source) {
            Some(old) if old == source => return,
            Some([old, _]) if old == geometry.stamp => {}
            _ => self.chunks.clear(),
        }
        let mut old = std::mem::take(&mut self.chunks).into_iter();
        let kept = |stamp| old.next().filter(|old| old.0 == stamp).unwrap_or((stamp, Vec::new()));
        self.chunks = frames.chunk_stamps().map(kept).collect();
        let spectra = self.chunks.iter().flat_map(|(_, spectra)| spectra.iter().flatten());
        self.bytes = spectra.map(|spectrum| size_of_val(&spectrum.values[..])).sum();
    }

    pub fn get(&self, frame: usize) -> Option<&Spectrum> {
        self.chunks[frame / CHUNK].1.get(frame % CHUNK)?.as_ref()
    }

    /// Takes the spectrum, unless the frame has one or that would exceed `limit` bytes.
    pub fn offer(&mut self, frame: usize, spectrum: &mut Spectrum, limit: usize) {
        let bytes = self.bytes + size_of_val(&spectrum.values[..]);
        if bytes <= limit && self.get(frame).is_none() {
            let spectra = &mut self.chunks[frame / CHUNK].1;
            spectra.resize_with(CHUNK, || None);
            (spectra[frame % CHUNK], self.bytes) = (Some(std::mem::take(spectrum)), bytes);
        }
    }
}
