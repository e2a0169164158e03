//! Converts a report into the rows of a history file.

use std::borrow::Cow;
use std::time::SystemTime;

use polars::prelude::{DataFrame, PolarsResult, df};

use super::table::VERSION;
use crate::model::text::{is_commit, stable_hash};
use crate::model::{Finding, Reference, Report, Verdict};
use crate::stats::median;

/// A report that is about to be recorded.
pub struct RecordedRun<'a> {
    report: &'a Report,
    committed: Option<&'a str>,
    time: Option<SystemTime>,
    id: String,
}

impl<'a> RecordedRun<'a> {
    /// Prepares a report for recording. The run's id depends on what was measured, when and where,
    /// but not on the verdicts, which `publish` may revise.
    pub fn of(report: &'a Report, committed: Option<&'a str>) -> Result<Self, String> {
        let Report {
            time,
            subtype,
            stage,
            shard,
            conditions,
            results,
            ..
        } = report;
        let mut figures: Vec<_> = results
            .iter()
            .map(|it| (&it.id, it.value.map(f64::to_bits)))
            .collect();
        figures.sort();
        let identity = serde_json::json!([
            time,
            subtype,
            stage,
            shard,
            conditions.card,
            conditions.facts.commit,
            figures
        ]);
        let parsed = |text: &str| {
            humantime::parse_rfc3339_weak(text).map_err(|_| {
                format!("its time `{text}` is not one in UTC, like 2026-01-31T12:00:00Z")
            })
        };
        let time = time.as_deref().map(parsed).transpose()?;
        Ok(Self {
            report,
            committed,
            time,
            id: format!("{:016x}", stable_hash(identity.to_string())),
        })
    }

    /// Returns the file's name, which starts with the time so that names sort by it.
    pub fn file_name(&self) -> String {
        format!(
            "{}-{}.parquet",
            stamp(self.time.unwrap_or(SystemTime::UNIX_EPOCH)),
            self.id
        )
    }

    /// The run's rows. A run without results gets one row, which says why.
    pub fn table(&self) -> PolarsResult<DataFrame> {
        let report = self.report;
        let (conditions, facts) = (&report.conditions, &report.conditions.facts);
        let time = humantime::format_rfc3339_micros(self.time.unwrap_or_else(SystemTime::now));
        let run = df!(
            "version" => [VERSION],
            "run" => [self.id.as_str()],
            "time" => [time.to_string()],
            "commit" => [facts.commit.as_deref()],
            "committed" => [self.committed],
            "subtype" => [report.subtype.as_ref().map(|it| it.as_str())],
            "outcome" => [report.outcome.to_string()],
            "stage" => [report.stage.as_deref()],
            "card" => [conditions.card.as_ref().map(|it| it.as_str())],
            "driver" => [facts.driver.as_deref()],
            "clocks" => [conditions.clocks.to_string()],
            "lowest_sm_mhz" => [conditions.sm_mhz.map(|(lowest, _)| f64::from(lowest))],
            "temperature_c" => [conditions.temperature_c.map(f64::from)],
            "power_limit_w" => [facts.power_limit_w.map(f64::from)],
            "host_cpu" => [facts.host_cpu.as_deref()],
            "faults" => [Some(conditions.faults.join("; ")).filter(|it| !it.is_empty())],
            "base" => [report.base.as_deref().filter(|it| is_commit(it))],
            "uncommitted" => [report.uncommitted],
            "filtered" => [!report.narrowed_by.is_empty() || report.shard.is_some()],
        )?;
        let mut all: Vec<_> = report.results.iter().map(by_whole_runs).collect();
        // A loss that the change has declared is no result. Its row tells the history that the metric ends on purpose.
        let declared = report
            .dropped
            .iter()
            .filter(|id| !report.results.iter().any(|it| it.id == **id));
        all.extend(declared.map(|id| Cow::Owned(Finding::new(id.clone(), Verdict::Skipped))));
        let verdict = |it: &Finding| match it.verdict {
            Verdict::Skipped if report.dropped.contains(&it.id) => "dropped".into(),
            verdict => verdict.to_string(),
        };
        let results = df!(
            "benchmark" => cells(&all, |it| Some(it.id.benchmark.as_str())),
            "metric" => cells(&all, |it| Some(it.id.metric.as_str())),
            "value" => cells(&all, |it| it.value),
            "unit" => cells(&all, |it| it.unit.as_ref().map(ToString::to_string)),
            "better" => cells(&all, |it| it.better.map(|way| way.to_string())),
            "runs" => cells(&all, |it| Some(it.runs as i64)),
            "mean" => cells(&all, |it| it.mean),
            "sd" => cells(&all, |it| it.sd),
            "method" => cells(&all, |it| it.method.as_deref()),
            "verdict" => cells(&all, |it| Some(verdict(it))),
            "against" => cells(&all, |it| it.against.map(|against| match against {
                Reference::Base => "base",
                Reference::Baseline => "baseline",
            })),
            "baseline" => cells(&all, |it| it.baseline),
            "change" => cells(&all, |it| it.change),
            "threshold" => cells(&all, |it| it.threshold),
            "accepted_from" => cells(&all, |it| it.accepted_from),
            "accepted" => cells(&all, |it| it.accepted.as_deref()),
            "workload" => cells(&all, |it| it.workload.as_ref().map(ToString::to_string)),
        )?;
        results.hstack(run.new_from_index(0, results.height()).columns())
    }
}

/// A time as the start of a file's name.
pub fn stamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time)
        .to_string()
        .replace(['-', ':', '.'], "")
}

/// One cell for each finding, or a single null if there is none.
fn cells<'a, T>(
    all: &'a [Cow<Finding>],
    cell: impl Fn(&'a Finding) -> Option<T>,
) -> Vec<Option<T>> {
    (0..all.len().max(1))
        .map(|row| cell(all.get(row)?))
        .collect()
}

/// A finding with the figures of its whole runs. Those of narrowed runs would show as a step in its history.
fn by_whole_runs(finding: &Finding) -> Cow<'_, Finding> {
    if !finding.narrowed {
        return Cow::Borrowed(finding);
    }
    let value = finding.series().map(|whole| median(&whole.medians()));
    Cow::Owned(Finding {
        value,
        baseline: value
            .zip(finding.change)
            .map(|(value, change)| value / (1.0 + change)),
        runs: finding.whole_figures.len(),
        mean: None,
        sd: None,
        ..finding.clone()
    })
}
