//! Why the bot declines a command.

use std::path::PathBuf;

use crate::model::Invalid;
use crate::model::text::short_commit;
use crate::{github, session};

/// A reason to do nothing. Its text is the bot's reply.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("commands need write permission on this repository")]
    NoPermission,
    #[error(
        "`--debug` is not offered, as it would be a shell on a shared runner; try `--detailed-log`"
    )]
    DebugShell,
    #[error("this pull request is closed")]
    Closed,
    #[error("the head is `{head}`, not `{pinned}`; review what was pushed, and ask again")]
    OtherHead { head: String, pinned: String },
    #[error(
        "this is a fork, so name the commit that you have reviewed with `--sha`; its head is now `{head}`"
    )]
    ForkNotPinned { head: String },
    #[error("the base branch has no {}", .0.display())]
    NoConfig(PathBuf),
    #[error("the last verdict, of run {0}, is a regression")]
    LastRunRegressed(u64),
    #[error("the last run, {0}, ended in an error")]
    LastRunFailed(u64),
    #[error("no full run has passed on this pull request")]
    NeverPassed,
    #[error("there is no valid measurement of `{}`; `{prefix} run` makes one", short_commit(.sha))]
    NotMeasured { sha: String, prefix: String },
    #[error("the measurements of `{}` hold nothing to accept within that choice", short_commit(.0))]
    NothingToAccept(String),
    #[error("the branch is no longer at `{0}`, which was measured; run again first")]
    BranchMoved(String),
    #[error("{} is not UTF-8, so no patch can change it", .0.display())]
    CannotPatch(PathBuf),
    #[error("the patch is too large for a comment; narrow it with `--filter`")]
    PatchTooLarge,
}

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bot declined it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The project's files or the command's options are wrong, or GitHub failed.
    #[error(transparent)]
    Failed(#[from] session::Error),
}

impl From<github::Error> for Error {
    fn from(error: github::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Invalid> for Error {
    fn from(error: Invalid) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Error> for session::Error {
    /// Outside a comment there is nobody to reply to, so a refusal fails the job.
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::Usage(refusal.to_string()),
            Error::Failed(error) => error,
        }
    }
}
