//! Analyses that inform and never gate: `compare`, explanations, and the trends of a history. No I/O.

mod coincident;
mod compare;
mod context;
pub mod explain;
pub mod kernels;
mod timeline;
mod track;
mod trends;

pub use compare::compare;
pub use context::add_context;
pub use trends::trends;
