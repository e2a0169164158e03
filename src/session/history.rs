//! Records runs in a history, and analyses what it holds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Error, saved_reports, watch};
use crate::analysis;
use crate::analysis::{Between, CommitRange, Landmarks, Mark, MarkKind, Trends, Window};
use crate::model::text::{count, short_commit};
use crate::model::{MetricId, Percent, Report, Subtype};
use crate::stats::{Variance, run_variance};
use crate::store::history::{Archive, Wanted};
use crate::store::{self, git};

/// A comparison learns the noise from this many recorded commits before each of its ends.
const WINDOW: usize = 12;
/// The usual folder, beside the config.
const FOLDER: &str = ".perf-gate/history";

/// The history in the folder that the user gave, or else the one beside the config.
pub fn archive(given: Option<&Path>, config_dir: &Path) -> Archive {
    let default = config_dir
        .strip_prefix(".")
        .unwrap_or(config_dir)
        .join(FOLDER);
    Archive::at(given.map_or(default, PathBuf::from))
}

/// Records a check that has just ended.
pub fn record(archive: &Archive, report: &Report, config_dir: &Path) -> Result<(), store::Error> {
    if report.uncommitted {
        log::warn!(
            "the working tree has changes, so this run is recorded but left out of trends; \
             if they do not matter, record its report with `history add --commit HEAD` instead"
        );
    }
    if report.conditions.facts.commit.is_none() {
        log::warn!(
            "no commit is known for this run, which will go by the time of measuring; check that \
             `git rev-parse HEAD` works here, or record its report with `history add --commit`"
        );
    }
    store(archive, std::slice::from_ref(report), config_dir).map(drop)
}

/// Stores reports, and gives the number of them that the history did not have yet.
fn store(archive: &Archive, reports: &[Report], config_dir: &Path) -> Result<usize, store::Error> {
    let ids = reports
        .iter()
        .filter_map(|report| report.conditions.facts.commit.as_deref());
    let commits = git::describe(config_dir, ids);
    let times: HashMap<_, _> = commits
        .iter()
        .map(|commit| (&commit.id, commit.time.as_str()))
        .collect();
    let mut new = 0;
    for report in reports {
        let committed = report
            .conditions
            .facts
            .commit
            .as_ref()
            .and_then(|id| times.get(id));
        new += usize::from(archive.add(report, committed.copied())?);
    }
    Ok(new)
}

/// What came of adding saved reports.
#[derive(Default)]
pub struct Added {
    /// The runs that were new.
    pub new: usize,
    /// The runs that the history had already.
    pub known: usize,
    /// A message for each file that could not be added.
    pub problems: Vec<String>,
}

/// Records saved reports. `revision` replaces the commit that each of them names.
pub fn add(
    archive: &Archive,
    paths: &[PathBuf],
    revision: Option<&str>,
    config_dir: &Path,
) -> Result<Added, Error> {
    let commit = revision
        .map(|revision| git::resolve(config_dir, revision))
        .transpose()?;
    archive.prepare()?;
    let add_file = |path: &PathBuf| {
        let (mut reports, _) = saved_reports::read_one(path)?;
        let mut without_commit = 0;
        for report in &mut reports {
            report.uncommitted &= commit.is_none();
            let own = &mut report.conditions.facts.commit;
            *own = commit.clone().or(own.take());
            without_commit += usize::from(own.is_none());
        }
        let new = store(archive, &reports, config_dir)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        Ok((new, reports.len() - new, without_commit))
    };
    let mut added = Added::default();
    let mut without_commit = 0;
    for result in paths.par_iter().map(add_file).collect::<Vec<_>>() {
        match result {
            Ok((new, known, unplaced)) => {
                added.new += new;
                added.known += known;
                without_commit += unplaced;
            }
            Err(problem) => added.problems.push(problem),
        }
    }
    if without_commit > 0 {
        let runs = count(without_commit, "run");
        log::warn!(
            "no commit is known for {runs}, which will go by the time of measuring; --commit gives one"
        );
    }
    Ok(added)
}

/// The commits of `--commits`: its range if it has a start, and all first parents of its end.
pub fn commits_of(
    range: &str,
    config_dir: &Path,
) -> Result<(Option<CommitRange>, HashSet<String>), Error> {
    let (start, end) = git::ends_of(config_dir, range)?;
    let line = git::first_parents(config_dir, &[&end])?;
    let Some(start) = start else {
        return Ok((None, HashSet::from_iter(line)));
    };
    let later = HashSet::from_iter(git::first_parents(
        config_dir,
        &[&end, &format!("^{start}")],
    )?);
    let all = line.into_iter().chain([start.clone()]).collect();
    Ok((Some(CommitRange { start, later }), all))
}

/// The trends of the wanted rows. Runs of other branches are left out unless `wanted` names commits.
pub fn trends(
    archive: &Archive,
    wanted: &Wanted,
    range: Option<CommitRange>,
    max_drift: Option<Percent>,
    config_dir: &Path,
) -> Result<Trends, Error> {
    let (mut history, problems) = archive.load(wanted)?;
    let elsewhere = match &wanted.commits {
        None => git::strays(config_dir, history.commits()),
        Some(line) => history
            .commits()
            .filter(|it| !line.contains(*it))
            .map(String::from)
            .collect(),
    };
    let is_elsewhere =
        |commit: &Option<String>| commit.as_ref().is_some_and(|it| elsewhere.contains(it));
    let dropped = history.drop_runs(|run| is_elsewhere(&run.commit));
    for run in history.runs.iter_mut().filter(|it| is_elsewhere(&it.base)) {
        run.base = None;
    }
    let mut marks = watch::notes::marks(archive)?;
    let tag = |(text, commit)| Mark {
        commit,
        kind: MarkKind::Tag,
        worsening: 0.0,
        text,
        metrics: None,
    };
    marks.extend(git::tags(config_dir).into_iter().map(tag));
    let lineage = git::lineage(config_dir, history.commits());
    let mut trends = analysis::trends(
        history,
        &Landmarks {
            lineage,
            range,
            marks,
        },
        max_drift,
    );
    trends.problems.extend(problems);
    if dropped > 0 {
        let runs = count(dropped, "run");
        trends.warnings.push(format!(
            "left out {runs} of other branches; --commits BRANCH shows those"
        ));
    }
    Ok(trends)
}

/// Each metric at two revisions. On each subtype, a revision that has no run is stood in for by its nearest first parent that has.
pub fn compare(
    archive: &Archive,
    revisions: [&str; 2],
    wanted: &Wanted,
    config_dir: &Path,
) -> Result<Between, Error> {
    let mut lines = Vec::new();
    for revision in revisions {
        lines.push(git::first_parents(
            config_dir,
            &[&git::resolve(config_dir, revision)?],
        )?);
    }
    let mut recorded: BTreeMap<String, HashMap<String, Vec<String>>> = BTreeMap::new();
    for check in archive.index()? {
        if wanted.subtypes.is_empty()
            || wanted
                .subtypes
                .iter()
                .any(|it| it.as_str() == check.subtype)
        {
            recorded
                .entry(check.subtype)
                .or_default()
                .entry(check.commit)
                .or_default()
                .push(check.file);
        }
    }
    let (mut windows, mut files, mut warnings) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for (subtype, by_commit) in recorded {
        let window: Window = [0, 1].map(|side| {
            lines[side]
                .iter()
                .filter(|it| by_commit.contains_key(*it))
                .take(WINDOW)
                .cloned()
                .collect()
        });
        if window.iter().any(Vec::is_empty) || window[0][0] == window[1][0] {
            warnings.push(format!("{subtype} is left out, since it lacks a run at or before one of the revisions, or has the same one for both"));
            continue;
        }
        for ((revision, line), commits) in revisions.iter().zip(&lines).zip(&window) {
            let behind = line.iter().take_while(|it| **it != commits[0]).count();
            if behind > 0 {
                let (stand_in, behind) = (short_commit(&commits[0]), count(behind, "commit"));
                warnings.push(format!("on {subtype}, {revision} has no run, so {stand_in} stands in for it, {behind} earlier"));
            }
        }
        files.extend(window.iter().flatten().flat_map(|it| by_commit[it].clone()));
        windows.insert(subtype, window);
    }
    let (history, mut problems) = archive.load_from(&files, wanted)?;
    let results = analysis::between(&history, &windows);
    if results.iter().all(|it| it.change.is_none()) {
        problems.push(format!(
            "{} has no metric with a figure at both revisions; record them, or run `history pull`",
            archive.dir().display()
        ));
    }
    let [a, b] = revisions.map(String::from);
    Ok(Between {
        version: 1,
        a,
        b,
        results,
        problems,
        warnings,
    })
}

/// For each metric, the variance of the logarithm of one process run's figure. A history that is
/// absent, damaged or too short gives nothing. Nor does a metric that has never varied, since a
/// coarse timer can hide its noise.
pub fn noise_of_runs(archive: &Archive, subtype: &Subtype) -> HashMap<MetricId, Variance> {
    let mut all = HashMap::new();
    for (id, setups) in archive.recent(subtype) {
        if let Some(noise) = run_variance(&setups).filter(|it| it.variance > 0.0) {
            all.insert(id, noise);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Records a check of one process run, at some minute of one hour.
    fn record_at(archive: &Archive, minute: u32, subtype: &str, driver: &str, value: f64) {
        let result = json!({"benchmark": "a", "metric": "time", "verdict": "pass", "value": value, "runs": 1});
        let mut report: Report = serde_json::from_value(json!({
            "version": 1,
            "outcome": "pass",
            "subtype": subtype,
            "time": format!("2026-01-01T00:{minute:02}:00Z"),
            "results": [result],
        }))
        .unwrap();
        report.conditions.facts.driver = Some(driver.into());
        archive.add(&report, None).unwrap();
    }

    #[test]
    fn noise_comes_from_the_newest_readable_runs_of_a_subtype() {
        let dir = tempfile::tempdir().unwrap();
        let archive = Archive::at(dir.path().join("history"));
        let subtype = "H200".parse().unwrap();
        assert!(noise_of_runs(&archive, &subtype).is_empty());
        archive.prepare().unwrap();
        std::fs::write(archive.dir().join("damaged.parquet"), "PAR1").unwrap();
        assert!(noise_of_runs(&archive, &subtype).is_empty());

        for minute in 0..10 {
            record_at(&archive, minute, "H200", "1", f64::from(1 + minute % 2));
            record_at(&archive, 50 + minute, "L4", "1", f64::from(1 + minute % 2));
        }
        // Two drivers take turns at levels far apart, and each moves by 2% from run to run.
        for minute in 10..40 {
            let (driver, level) = [("1", 1.0), ("2", 5.0)][minute as usize % 2];
            let value = level * (0.02 * f64::from(minute / 2 % 2)).exp();
            record_at(&archive, minute, "H200", driver, value);
        }
        let noise = noise_of_runs(&archive, &subtype);
        let Variance { variance, df } = noise[&MetricId::new("a", "time")];
        assert_eq!((noise.len(), df), (1, 14.0));
        assert!((variance - 0.02 * 0.02 / 2.0).abs() < 1e-9, "{variance}");
    }
}
