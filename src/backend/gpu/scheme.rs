//! Which parts of the pipeline a model needs.

use super::kernels::Tiling;
use super::layout::Layout;
use crate::backend::listing::Listing;
use crate::backend::polar::Spectra;
use crate::backend::{Accuracy, Model};
use crate::error::Result;

pub struct Scheme<'a> {
    pub is_mixed: bool,
    /// Whether any shot may go through the direct engine's tables.
    pub has_tables: bool,
    pub harmonic: Option<Harmonic<'a>>,
}

pub struct Harmonic<'a> {
    pub spectra: &'a Spectra,
    pub layout: Layout<'a>,
    pub listing: Listing<'a>,
    /// Whether the sampler shares out any photons.
    pub shares_by_list: bool,
    /// The entries in a shot's list.
    pub list_pitch: usize,
    /// The classes and the backgrounds whose photons the sampler tallies.
    pub n_tallied: [usize; 2],
}

impl<'a> Scheme<'a> {
    pub fn new(model: &'a Model<'a>, tiling: Tiling) -> Result<Self> {
        let (is_mixed, purpose, n_classes) =
            (model.is_mixed(), model.purpose, model.space.n_classes);
        let listing = Listing::new(model, is_mixed);
        // Exact sums gain nothing from the spectra.
        let has_sums = purpose.class_sums || purpose.background_sums || purpose.background_photons;
        let is_direct = purpose.accuracy == Accuracy::Classic || listing.is_exact() && has_sums;
        let Some(spectra) = model.harmonic.as_ref().filter(|_| !is_direct) else {
            return Ok(Self { is_mixed, has_tables: true, harmonic: None });
        };
        let lists = purpose.class_sums && listing.lists_any();
        let anchors = if purpose.accuracy == Accuracy::Anchored { 2 * n_classes } else { 0 };
        let harmonic = Harmonic {
            spectra,
            layout: Layout::new(&spectra.polar, n_classes, tiling.strip())?,
            listing,
            shares_by_list: lists || listing.credits_backgrounds(),
            list_pitch: listing.longest.max(anchors),
            n_tallied: [
                if lists { n_classes } else { 0 },
                if purpose.background_sums { model.n_backgrounds() } else { 0 },
            ],
        };
        let has_tables = purpose.accuracy == Accuracy::Exact;
        Ok(Self { is_mixed, has_tables, harmonic: Some(harmonic) })
    }

    /// Whether anything samples the patterns in float64.
    pub fn is_exact(&self) -> bool {
        self.harmonic.as_ref().is_none_or(|harmonic| harmonic.listing.is_exact())
    }
}

impl Harmonic<'_> {
    pub fn has_sampler(&self) -> bool {
        self.shares_by_list || self.listing.most_leaders() > 0
    }

    pub fn n_tallies(&self, model: &Model) -> usize {
        self.n_tallied[0] * model.patterns.width() + self.n_tallied[1] * model.geometry.n_pixels()
    }
}
