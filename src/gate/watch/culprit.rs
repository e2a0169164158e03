//! What made some metrics worse: a commit, a range of them, a package or a driver.

use serde::{Deserialize, Serialize};

use super::{Slowdown, Version};
use crate::model::text::short_commit;
use crate::model::{Explanation, MetricId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Open,
    Accepted,
    Fixed,
}

/// A dependency's two versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bump {
    pub name: String,
    pub good: String,
    pub bad: String,
}

impl Bump {
    /// The name under which the GPU's driver counts as a package.
    pub const DRIVER: &str = "driver";
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    /// Names it for good, on every subtype: `to`'s commit, the range, or the packages with their new versions.
    pub key: String,
    /// The last version without it, and the first with it. A merge stands for the commits that it brings.
    pub from: Version,
    pub to: Version,
    /// The one commit to blame, with its author and subject.
    pub commit: Option<String>,
    pub author: Option<String>,
    pub subject: Option<String>,
    pub package: Option<Bump>,
    /// Worst first.
    pub slowdowns: Vec<Slowdown>,
    pub explanations: Vec<Explanation>,
    /// What limits the answer.
    pub note: Option<String>,
    /// Why its own commits accept it, by their baselines.
    pub rebaselined: Option<String>,
    /// Why it is accepted: that, or what the history's acceptances say.
    #[serde(skip)]
    pub accepted: Option<String>,
    /// What later commits have won back.
    pub gains: Vec<Gain>,
    /// The first commit that was seen to be without it again.
    pub fixed_at: Option<String>,
    /// Whether its commits do not lead to the last one examined, as after a force push.
    pub is_gone: bool,
}

/// A part of a culprit's slowdown that is won back as of some commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub commit: String,
    pub id: MetricId,
    pub size: f64,
}

impl Gain {
    /// Whether it is of this metric, and lies between the ends of a line.
    pub fn is_within(&self, line: &[Version], id: &MetricId) -> bool {
        self.id == *id
            && line[0].commit != self.commit
            && line.iter().any(|it| it.commit == self.commit)
    }
}

impl Culprit {
    /// One that blames nothing more exact than its two versions.
    pub fn new(key: String, from: &Version, to: &Version, slowdowns: Vec<Slowdown>) -> Self {
        let mut culprit = Self {
            key,
            from: from.clone(),
            to: to.clone(),
            commit: None,
            author: None,
            subject: None,
            package: None,
            slowdowns: Vec::new(),
            explanations: Vec::new(),
            note: None,
            rebaselined: None,
            accepted: None,
            gains: Vec::new(),
            is_gone: false,
            fixed_at: None,
        };
        culprit.add(slowdowns);
        culprit
    }

    /// Takes in some slowdowns, each in place of any earlier one of its metric.
    pub fn add(&mut self, slowdowns: Vec<Slowdown>) {
        self.slowdowns
            .retain(|it| slowdowns.iter().all(|new| new.id != it.id));
        self.gains
            .retain(|it| slowdowns.iter().all(|new| new.id != it.id));
        self.slowdowns.extend(slowdowns);
        self.slowdowns.sort_by(|a, b| b.size.total_cmp(&a.size));
    }

    pub fn state(&self) -> State {
        match (&self.fixed_at, &self.accepted) {
            _ if self.is_gone => State::Fixed,
            (Some(_), _) => State::Fixed,
            (None, Some(_)) => State::Accepted,
            (None, None) => State::Open,
        }
    }

    /// Whether it lies in the commits, and not in what they run on.
    pub fn is_in_code(&self) -> bool {
        self.from.commit != self.to.commit
    }

    /// The word by which `history accept` knows it.
    pub fn name(&self) -> String {
        match (&self.commit, &self.package) {
            (Some(commit), _) => short_commit(commit).into(),
            (None, Some(package)) => package.name.clone(),
            _ if self.is_in_code() => format!(
                "{}..{}",
                short_commit(&self.from.commit),
                short_commit(&self.to.commit)
            ),
            _ => self.key.clone(),
        }
    }

    pub fn slowdown_of(&self, id: &MetricId) -> Option<&Slowdown> {
        self.slowdowns.iter().find(|it| it.id == *id)
    }

    /// How much of one of its slowdowns is not won back.
    pub fn rest_of(&self, slowdown: &Slowdown) -> f64 {
        let gains = self.gains.iter().filter(|it| it.id == slowdown.id);
        slowdown.size - gains.map(|it| it.size).sum::<f64>()
    }

    /// What it adds to a metric's score between the ends of a line of versions.
    pub fn share_in(&self, line: &[Version], id: &MetricId) -> f64 {
        let is_of_commits = line[0].commit != line[line.len() - 1].commit;
        let Some(slowdown) = self
            .slowdown_of(id)
            .filter(|_| is_of_commits == self.is_in_code())
        else {
            return 0.0;
        };
        let is_within = |it: &&Gain| it.is_within(line, id);
        let won_back: f64 = self.gains.iter().filter(is_within).map(|it| it.size).sum();
        let comes = line[1..].contains(&self.to) && (is_of_commits || line.contains(&self.from));
        slowdown.size * f64::from(comes) - won_back
    }
}
