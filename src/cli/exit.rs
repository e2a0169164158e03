//! Exit codes. Users' scripts depend on them.

use std::process::ExitCode;

use crate::model::{Cancel, Invalid, Outcome};
use crate::{config, device, store};

pub const HELP: &str = "\
Exit codes:
  0      something was settled, and nothing regressed
  1      a regression
  2      bad usage, config or baseline file
  3      a benchmark failed, a result is unreadable or missing, or nothing was compared
  4      this runner cannot give a valid measurement, or every verdict is unclear
  128+N  stopped by signal N";

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Regression,
    Usage,
    Broken,
    Unfit,
    Signal(u8),
}

impl Exit {
    /// The exit that goes with an outcome.
    pub fn of(outcome: Outcome, cancel: &Cancel) -> Self {
        match outcome {
            Outcome::Pass => Self::Success,
            Outcome::Regression => Self::Regression,
            Outcome::Broken => Self::Broken,
            Outcome::Unfit => Self::Unfit,
            Outcome::Cancelled => cancel.signal().map_or(Self::Broken, Self::Signal),
        }
    }

    /// After something was lost: a success becomes a failure, and any other exit stays as it is.
    pub fn after_loss(self) -> Self {
        if self == Self::Success {
            Self::Broken
        } else {
            self
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Regression => 1,
            Exit::Usage => 2,
            Exit::Broken => 3,
            Exit::Unfit => 4,
            Exit::Signal(signal) => 128 + signal,
        })
    }
}

/// What ends a command before it has a report. A verdict is never an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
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
    #[error("{0}")]
    Broken(String),
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) | Self::Invalid(_) | Self::Config(_) | Self::Store(_) => Exit::Usage,
            Self::Broken(_) => Exit::Broken,
            #[cfg(feature = "github")]
            Self::Github(crate::github::Error::Setup(_)) => Exit::Usage,
            #[cfg(feature = "github")]
            Self::Github(_) => Exit::Broken,
            Self::Device(_) => Exit::Unfit,
        }
    }
}
