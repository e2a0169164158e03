//! A whole config.

use std::path::PathBuf;

use super::{Benchmark, Command, Date, Env, OnUnclear, Rule, Stage};
use crate::model::text::unknown;
use crate::model::{Baselines, ClockMode, Invalid, MetricId, Percent, SmClock, Subtype, Wildcard};

/// A whole config.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The folder in which commands run.
    pub dir: PathBuf,
    /// The smallest change for the worse that fails, where nothing more specific is set.
    pub threshold: Percent,
    /// What an `unclear` verdict does to a check.
    pub unclear: OnUnclear,
    /// The variables of every build and command.
    pub env: Env,
    /// Globs of the working tree's untracked paths that other commits' checkouts share.
    pub links: Vec<String>,
    /// The paths and the addresses that both sides of a pair are meant to use.
    pub shared: Vec<String>,
    /// The benchmarks that a change removes on purpose.
    pub dropped: Vec<Wildcard>,
    /// The command by which the night watch installs another version of a package.
    pub pin: Option<Command>,
    /// What to do to the clocks.
    pub clocks: ClockPlan,
    /// The benchmarks in the config's order. No name is another's prefix up to a `/`.
    pub benchmarks: Vec<Benchmark>,
    /// The stages in the config's order.
    pub stages: Vec<Stage>,
    /// The rules in the config's order.
    pub rules: Vec<Rule>,
}

impl Plan {
    /// The threshold of a config that sets none.
    pub const DEFAULT_THRESHOLD: Percent = Percent::from_fraction(0.05);

    /// A plan that runs nothing, for judging result files.
    pub fn empty(dir: PathBuf) -> Self {
        Self {
            dir,
            threshold: Self::DEFAULT_THRESHOLD,
            unclear: OnUnclear::Warn,
            env: Env::new(),
            links: Vec::new(),
            shared: Vec::new(),
            dropped: Vec::new(),
            pin: None,
            clocks: ClockPlan::default(),
            benchmarks: Vec::new(),
            stages: Vec::new(),
            rules: Vec::new(),
        }
    }

    /// The benchmark that produces a metric.
    pub fn owner(&self, id: &MetricId) -> Option<&Benchmark> {
        id.owners().find_map(|name| self.benchmark(name))
    }

    /// The benchmark of this name.
    pub fn benchmark(&self, name: &str) -> Option<&Benchmark> {
        self.benchmarks
            .iter()
            .find(|benchmark| benchmark.name == name)
    }

    /// The stage of this name.
    pub fn stage(&self, name: &str) -> Result<&Stage, Invalid> {
        let names = self.stages.iter().map(|stage| stage.name.as_str());
        self.stages
            .iter()
            .find(|stage| stage.name == name)
            .ok_or_else(|| Invalid(unknown("stage", name, names)))
    }

    /// The rules that apply on this subtype and this day, in the config's order.
    pub fn rules_in_force(&self, subtype: Option<&Subtype>, today: &Date) -> Vec<Rule> {
        let rules = self.rules.iter();
        rules
            .filter(|rule| rule.subtypes.admit(subtype) && !rule.has_lapsed(today))
            .cloned()
            .collect()
    }

    /// A warning for each rule that is past its last day.
    pub fn lapsed_rules(&self, today: &Date) -> Vec<String> {
        let mut warnings = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.has_lapsed(today)) {
            warnings.extend(rule.until.as_ref().map(|until| {
                format!(
                    "the rule for `{}` lapsed after {until}, and no longer applies; remove it, or move its `until`",
                    rule.pattern
                )
            }));
        }
        warnings
    }
}

/// The `[clocks]` table.
#[derive(Debug, Clone, Default)]
pub struct ClockPlan {
    /// Whether to lock.
    pub mode: ClockMode,
    /// The clock to lock at.
    pub sm: SmClock,
    /// Exceptions for some subtypes.
    pub subtypes: Vec<(Subtype, Option<ClockMode>, Option<SmClock>)>,
}

impl ClockPlan {
    /// The mode and clock for one subtype.
    pub fn resolve(&self, subtype: Option<&Subtype>) -> (ClockMode, SmClock) {
        match self.subtypes.iter().find(|(key, ..)| Some(key) == subtype) {
            Some((_, mode, sm)) => (mode.unwrap_or(self.mode), sm.unwrap_or(self.sm)),
            None => (self.mode, self.sm),
        }
    }
}

/// The config and baselines of one commit.
#[derive(Debug, Clone)]
pub struct CommitSettings {
    /// Its config.
    pub plan: Plan,
    /// Its baselines.
    pub baselines: Baselines,
}
