//! What the frames show before there are classes: their background, and how far their signal reaches.

mod background;
mod radius;

pub use background::{Background, background};
pub use radius::useful_radius;
