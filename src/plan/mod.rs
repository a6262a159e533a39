//! The life cycle: create a plan, give it a detector and frames, iterate, fetch.

mod arrays;
mod centring;
mod dataset;
mod derived;
pub(crate) mod devices;
pub(crate) mod facts;
mod faults;
mod fields;
mod files;
mod getters;
mod iterating;
mod jobs;
mod labelling;
mod machine;
mod parts;
mod pool;
mod ranks;
mod run;
mod saving;
pub(crate) mod schema;
mod setters;
mod share;

pub(crate) use dataset::Dataset;
pub use getters::{Assignments, Posterior};
pub(crate) use iterating::{Driver, Goal, drive};
pub use parts::Plan;
