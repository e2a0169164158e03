//! Analyses that inform and never gate: `compare`, and the trends of a history. No I/O.

mod coincident;
mod compare;
pub mod kernels;
mod timeline;
mod track;
mod trends;

pub use compare::compare;
pub use trends::trends;
