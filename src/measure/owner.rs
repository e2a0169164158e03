//! The mark in a child's environment that says which perf-gate process started it.

use std::fmt;
use std::process::Command;
use std::sync::LazyLock;

use crate::device::{self, Process};
use crate::model::text::stable_hash;

/// The variable that holds the mark.
pub const MARK: &str = "PERF_GATE_OWNER";
/// A server's processes also have this variable, which holds the name of their service.
pub const SERVICE_MARK: &str = "PERF_GATE_SERVICE";

/// Identifies one perf-gate process. A PID can be reused, but not with the same start time.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The process id.
    pub pid: u32,
    started: u64,
    /// A hash of its PID namespace and lock folder. Only a process that shares both can tell
    /// whether the owner is dead, or should clean up after it.
    realm: u64,
}

impl Owner {
    /// This process.
    pub fn this() -> &'static Self {
        static THIS: LazyLock<Owner> = LazyLock::new(|| {
            let (pid, realm) = (
                std::process::id(),
                stable_hash(format!("{} {:?}", device::namespace(), device::lock_dir())),
            );
            Owner {
                pid,
                started: Process::find(pid).map_or(0, |process| process.started),
                realm: realm % 1_000_000_000,
            }
        });
        &THIS
    }

    /// Reads what [`fmt::Display`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse::<u64>().ok());
        Some(Self {
            pid: numbers.next()??.try_into().ok()?,
            started: numbers.next()??,
            realm: numbers.next()??,
        })
    }

    pub fn is_dead(&self) -> bool {
        self.realm == Self::this().realm
            && Process::find(self.pid).is_none_or(|it| it.started != self.started || it.is_zombie)
    }

    /// The perf-gate process whose mark a process carries.
    pub fn of(process: &Process) -> Option<Self> {
        Self::parse(process.variable(MARK)?.to_str()?)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.pid, self.started, self.realm)
    }
}

/// Marks a child as ours. Its descendants inherit the mark.
pub fn mark(child: &mut Command) {
    child.env(MARK, Owner::this().to_string());
}

/// Whether a process has our mark.
pub fn is_marked(process: &Process) -> bool {
    Owner::of(process).as_ref() == Some(Owner::this())
}
