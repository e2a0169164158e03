//! Exit codes. Users' scripts depend on them.

use std::process::ExitCode;

use crate::model::{Cancel, Outcome};
use crate::session::Error;

pub const HELP: &str = "\
Exit codes:
  0      something was settled, nothing regressed, and no slowdown is probable
  1      a regression
  2      bad usage, config or baseline file
  3      a benchmark failed, a result is unreadable or missing, both sides ran the same code,
         nothing was compared, or a report could not be written
  4      this runner cannot give a valid measurement, a slowdown is probable but not settled,
         or every verdict is unclear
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

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Usage(_) | Error::Invalid(_) | Error::Config(_) | Error::Store(_) => Self::Usage,
            Error::Broken(_) => Self::Broken,
            #[cfg(feature = "github")]
            Error::Github(crate::github::Error::Setup(_)) => Self::Usage,
            #[cfg(feature = "github")]
            Error::Github(_) => Self::Broken,
            Error::Device(_) => Self::Unfit,
        }
    }
}
