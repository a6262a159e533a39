//! What is worked out once for a geometry, each part when it is first needed.

use std::sync::Arc;

use super::exposure::KeptMaps;
use super::prior::Prior;
use super::sectors::Sectors;
use crate::backend::polar::Polar;
use crate::data::Geometry;
use crate::data::cache::{Cache, Stamp};
use crate::error::Result;

#[derive(Default)]
pub struct GeometryTables {
    pub(super) exposure: KeptMaps,
    polar: Cache<Stamp, Polar>,
    prior: Cache<Stamp, Prior>,
    sectors: Cache<Stamp, Sectors>,
}

impl GeometryTables {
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
