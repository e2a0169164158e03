//! One check, rebaseline or bisection from start to end.
//!
//! A session joins the other modules: it loads the config and baselines, checks out other commits,
//! has the benchmarks measured, and gives the gate's answer to its caller. It prints no report.

pub mod action_base;
pub mod bisect;
pub mod build;
pub mod check;
mod commit_files;
mod commit_pair;
mod earlier;
mod edits;
#[cfg(feature = "history")]
pub mod history;
pub mod import;
mod machine;
mod measuring;
mod other_commit;
mod pins;
mod project;
pub mod rebaseline;
pub mod results;
pub mod saved_reports;
pub mod signals;
#[cfg(feature = "history")]
pub mod watch;

pub use commit_files::CommitFiles;
pub use other_commit::BaseChoice;
pub use project::{Options, Project};

use crate::model::Invalid;
use crate::plan::Date;
use crate::{config, device, store};

/// The day by which rules lapse.
pub fn today() -> Date {
    Date::of(std::time::SystemTime::now())
}

/// What ends a command before it has a report. A verdict is never an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The flags are wrong, or do not fit the project.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
    #[cfg(feature = "github")]
    #[error(transparent)]
    Github(#[from] crate::github::Error),
    /// The command was given properly, but could not do its work.
    #[error("{0}")]
    Broken(String),
}
