//! Analyses that inform and never gate: `compare`, and the trends of a history. No I/O.

mod compare;
mod timeline;
mod track;
mod trends;

pub use compare::compare;
pub use trends::trends;
