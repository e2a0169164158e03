//! One piece of a watch's unfinished work.

use serde::{Deserialize, Serialize};

use super::{Bump, Slowdown, Version};
use crate::model::LoadedPackage;

/// A line of versions, and what is to be found out about it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lead {
    pub line: Vec<Version>,
    /// How much worse its last version is than its first, with what known culprits add. With none, all metrics are open.
    pub slowdowns: Vec<Slowdown>,
    pub task: Task,
    /// The key of the culprit that it makes more exact, if it does not look for new ones.
    pub refines: Option<String>,
    /// The nights on which its ends would not run.
    pub failures: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Compare the ends, which have been searched this many times.
    Compare { searches: u32 },
    /// The same for packages that have moved by themselves. `shifts` are the slowdowns between the two nights' figures, if
    /// those can be compared, and `bumps` is all that has moved, whether the line can put it back or not.
    Moved {
        shifts: Option<Vec<Slowdown>>,
        bumps: Vec<Bump>,
    },
    /// Halve the line, avoiding the versions that gave no figure.
    Search { skipped: Vec<Version> },
}

impl Lead {
    pub fn new(line: Vec<Version>, slowdowns: Vec<Slowdown>, task: Task) -> Self {
        Self {
            line,
            slowdowns,
            task,
            refines: None,
            failures: 0,
        }
    }

    pub fn ends(&self) -> (&Version, &Version) {
        (&self.line[0], &self.line[self.line.len() - 1])
    }

    /// The lead that ranks highest goes first: searches before second looks, and then the worst.
    pub fn rank(&self) -> (bool, f64) {
        let is_second_look = matches!(self.task, Task::Compare { searches: 1.. });
        let worst = self.slowdowns.iter().map(|it| it.size).reduce(f64::max);
        (!is_second_look, worst.unwrap_or(f64::INFINITY))
    }
}

pub fn of_commits(commits: &[String]) -> Vec<Version> {
    commits.iter().map(|it| Version::of(it)).collect()
}

/// A commit with all the old packages, then with one after another as it has them now.
pub fn of_packages(commit: &str, old: &[LoadedPackage]) -> Vec<Version> {
    let version = |first| Version {
        commit: commit.into(),
        pins: old[first..].to_vec(),
    };
    (0..=old.len()).map(version).collect()
}
