//! The life cycle: create a plan, give it a detector and frames, iterate, fetch.

mod arrays;
mod centring;
mod choosing;
mod dataset;
mod derived;
pub(crate) mod devices;
pub(crate) mod facts;
mod faults;
mod fields;
mod files;
mod footprint;
mod getters;
mod handing;
mod iterating;
mod jobs;
mod labelling;
mod machine;
mod matching;
mod overview;
mod parts;
mod pool;
mod ranks;
mod rereading;
mod run;
mod saving;
pub(crate) mod schema;
mod sequel;
mod setters;
mod share;
mod units;

pub(crate) use dataset::Dataset;
pub use getters::{Assignments, Posterior};
pub(crate) use iterating::{Driver, Goal, drive};
pub(crate) use jobs::{Carryover, Taken};
pub(crate) use overview::Overview;
pub use parts::Plan;
