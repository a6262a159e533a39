//! Processes that each hold some of the frames. All that passes between them is made of one
//! operation, a sum of doubles that every rank receives, so any transport that has it will do.

mod channel;
mod collectives;
pub mod mpi;
mod node;

pub use collectives::Cluster;
pub use node::Node;
