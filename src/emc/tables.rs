//! What is worked out once for a geometry, each part when it is first needed.

use std::sync::{Arc, OnceLock};

use super::blank_shapes::BlankShapes;
use super::exposure::KeptMaps;
use super::prior::Prior;
use super::sectors::Sectors;
use crate::backend::polar::Polar;
use crate::data::cache::{Cache, Stamp};
use crate::data::{Geometry, Stack};
use crate::error::Result;

#[derive(Default)]
pub struct GeometryTables {
    pub(super) exposure: KeptMaps,
    blank_shapes: Cache<(Stamp, Arc<Stack>), BlankShapes>,
    /// By the stamps of the shapes and the frames: each frame's `Σ K log` of the only shape.
    pub(super) blank_logs: Cache<[Stamp; 2], Vec<OnceLock<f64>>>,
    polar: Cache<Stamp, Polar>,
    prior: Cache<Stamp, Prior>,
    sectors: Cache<Stamp, Sectors>,
}

impl GeometryTables {
    pub(super) fn blank_shapes(
        &self,
        geometry: &Geometry,
        backgrounds: &Arc<Stack>,
    ) -> Result<Arc<BlankShapes>> {
        let key = (geometry.stamp, Arc::clone(backgrounds));
        self.blank_shapes.get(key, || BlankShapes::new(geometry, backgrounds))
    }

    pub(super) fn polar(&self, geometry: &Geometry) -> Result<Arc<Polar>> {
        self.polar.get(geometry.stamp, || Polar::new(geometry))
    }

    pub(super) fn prior(&self, geometry: &Geometry) -> Result<Arc<Prior>> {
        self.prior.get(geometry.stamp, || Prior::new(geometry))
    }

    pub(super) fn sectors(&self, geometry: &Geometry) -> Result<Arc<Sectors>> {
        self.sectors.get(geometry.stamp, || Sectors::new(geometry))
    }
}
