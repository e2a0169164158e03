//! What a commit ran on, by which the next night tells whether anything but the code has moved.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Bump, Culprit, Slowdown, Version};
use crate::model::{Figure, Finding, LoadedPackage, MetricId, Report, nonzero};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Surroundings {
    commit: String,
    card: Option<String>,
    driver: Option<String>,
    packages: Vec<LoadedPackage>,
    /// The lowest and the highest of each metric's runs.
    levels: Vec<(MetricId, (f64, f64))>,
}

fn span(finding: &Finding, runs: &[Figure]) -> Option<(f64, f64)> {
    let medians = || {
        runs.iter()
            .filter(|_| !finding.narrowed)
            .map(|it| nonzero(it.median))
    };
    medians().reduce(f64::min).zip(medians().reduce(f64::max))
}

impl Surroundings {
    /// Those of a check's head. A package that it has not loaded is taken to be as it was.
    pub fn of(commit: &str, report: &Report, before: Option<&Self>) -> Self {
        let loaded = report.inputs.iter().flat_map(|it| &it.loaded);
        let mut packages = Vec::from_iter(
            loaded
                .chain(before.iter().flat_map(|it| &it.packages))
                .cloned(),
        );
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        packages.dedup_by(|a, b| a.name == b.name);
        let level = |it: &Finding| Some((it.id.clone(), span(it, &it.figures)?));
        Self {
            commit: commit.into(),
            card: report.conditions.card.as_ref().map(ToString::to_string),
            driver: report.conditions.facts.driver.clone(),
            packages,
            levels: report.results.iter().filter_map(level).collect(),
        }
    }

    /// The version of a package, or of the driver.
    pub fn version_of(&self, name: &str) -> Option<&String> {
        let of_package = self
            .packages
            .iter()
            .find(|it| it.name == name)
            .map(|it| &it.version);
        self.driver
            .as_ref()
            .filter(|_| name == Bump::DRIVER)
            .or(of_package)
    }

    /// The old state of each package that is another in `now`, on both sides of its check.
    pub fn moved_packages(&self, now: &Self, report: &Report) -> Vec<LoadedPackage> {
        let is_by_commit = |name: &str| {
            report
                .inputs
                .iter()
                .flat_map(|it| &it.packages)
                .any(|it| it.name == name)
        };
        let has_moved = |it: &&LoadedPackage| {
            now.version_of(&it.name) != Some(&it.version) && !is_by_commit(&it.name)
        };
        self.packages.iter().filter(has_moved).cloned().collect()
    }

    /// How a package or the driver has moved, if it has.
    pub fn bump(&self, now: &Self, name: &str) -> Option<Bump> {
        let (good, bad) = (
            self.version_of(name)?.clone(),
            now.version_of(name)?.clone(),
        );
        (good != bad).then(|| Bump {
            name: name.into(),
            good,
            bad,
        })
    }

    /// How far each of its metrics has moved at least, where tonight's base is its commit on its card.
    pub fn shifts(&self, now: &Self, report: &Report) -> Option<Vec<Slowdown>> {
        if report.base.as_ref() != Some(&self.commit) || now.card != self.card {
            return None;
        }
        let levels = HashMap::<_, _>::from_iter(self.levels.iter().map(|(id, span)| (id, span)));
        let shift = |finding: &Finding| {
            let ((low, high), then) = (
                span(finding, &finding.base_figures)?,
                levels.get(&finding.id)?,
            );
            let (better, gap) = (
                finding.better?,
                (low / then.1).ln().max(0.0) + (high / then.0).ln().min(0.0),
            );
            Some(Slowdown {
                id: finding.id.clone(),
                better,
                size: better.sign() * gap,
                limit: better.sign() * (better.sign() * finding.threshold?).ln_1p(),
                is_of_mean: false,
                narrowed: false,
                margin: 0.0,
            })
        };
        Some(
            report
                .results
                .iter()
                .filter(|it| !it.quarantined)
                .filter_map(shift)
                .collect(),
        )
    }
}

/// Blames what has moved for the slowdowns between two nights, with no pair to confirm it.
pub fn suspect(commit: &str, bumps: &[Bump], slowdowns: Vec<Slowdown>) -> Culprit {
    let key = Vec::from_iter(bumps.iter().map(|it| format!("{}=={}", it.name, it.bad))).join(",");
    let moves = Vec::from_iter(
        bumps
            .iter()
            .map(|it| format!("{} went from {} to {}", it.name, it.good, it.bad)),
    );
    let version = Version::of(commit);
    Culprit {
        package: bumps.first().filter(|_| bumps.len() == 1).cloned(),
        note: Some(format!(
            "the same commit was faster on this card the night before, and since then {}",
            moves.join(", and ")
        )),
        ..Culprit::new(key, &version, &version, slowdowns)
    }
}
