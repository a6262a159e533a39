//! The work on frames. A backend holds a batch of them against a model, through a few small
//! operations. It knows nothing of annealing, class moves, half sets, ranks or files.

mod batch;
mod completion;
pub mod cpu;
pub mod gpu;
mod interface;
mod listing;
mod model;
pub mod monitor;
pub mod polar;
pub mod rules;

pub use batch::{Batch, Shot};
pub use interface::{
    Backend, Budget, Ceilings, Fit, Member, Scored, Scorer, Sums, Tomograms, Trial,
};
pub use model::{Accuracy, Brightness, Mixture, Model, Purpose, Scaled, Typical};
