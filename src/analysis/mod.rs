//! Analyses that inform and never gate: `compare`, explanations, and the trends of a history. No I/O.

mod coincident;
mod compare;
mod context;
mod differences;
pub mod explain;
mod history;
pub mod kernels;
mod landmarks;
mod releases;
mod stopped;
mod suite;
mod timeline;
mod track;
mod trend;
mod trends;

pub use compare::compare;
pub use context::add_context;
pub use differences::{Basis, CompareReport, Difference, Summary};
pub use history::{BaselineState, Gap, History, Origin, Pair, Record, Runner, Track};
pub use landmarks::{CommitRange, Landmarks, Mark, MarkKind};
pub use releases::{Between, Movement, Window, between};
pub use trend::{Cause, Kind, Point, Shift, Trend, Trends};
pub use trends::trends;
