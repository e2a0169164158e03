//! Converts a report into the rows of a history file.

use std::borrow::Cow;
use std::time::SystemTime;

use super::table::{self, Row, VERSION};
use crate::model::text::stable_hash;
use crate::model::{Conditions, Finding, Reference, Report};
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
        let time = humantime::format_rfc3339_millis(self.time.unwrap_or(SystemTime::UNIX_EPOCH));
        format!(
            "{}-{}.parquet",
            time.to_string().replace(['-', ':', '.'], ""),
            self.id
        )
    }

    /// Encodes the run as Parquet. A run without results gets one row, which says why.
    pub fn encode(&self) -> Result<Vec<u8>, String> {
        let report = self.report;
        let Conditions {
            clocks,
            locked_by_administrator: _,
            sm_mhz,
            temperature_c,
            faults,
            card,
            facts,
        } = &report.conditions;
        let time =
            humantime::format_rfc3339_micros(self.time.unwrap_or_else(SystemTime::now)).to_string();
        let outcome = report.outcome.to_string();
        let clocks = clocks.to_string();
        let faults = faults.join("; ");
        let shared = Row {
            version: Some(VERSION),
            run: Some(&self.id),
            time: Some(&time),
            commit: facts.commit.as_deref(),
            committed: self.committed,
            subtype: report.subtype.as_ref().map(|subtype| subtype.as_str()),
            outcome: Some(&outcome),
            stage: report.stage.as_deref(),
            card: card.as_ref().map(|card| card.as_str()),
            driver: facts.driver.as_deref(),
            clocks: Some(&clocks),
            lowest_sm_mhz: sm_mhz.map(|(lowest, _)| lowest.into()),
            temperature_c: temperature_c.map(f64::from),
            power_limit_w: facts.power_limit_w.map(f64::from),
            host_cpu: facts.host_cpu.as_deref(),
            faults: Some(faults.as_str()).filter(|faults| !faults.is_empty()),
            ..Row::default()
        };
        let spelt = |it: &Finding| {
            [
                it.unit.as_ref().map(ToString::to_string),
                it.better.map(|way| way.to_string()),
                Some(it.verdict.to_string()),
            ]
        };
        let words: Vec<_> = report.results.iter().map(spelt).collect();
        let findings: Vec<_> = report.results.iter().map(by_whole_runs).collect();
        let rows = findings
            .iter()
            .zip(&words)
            .map(|(finding, [unit, better, verdict])| Row {
                benchmark: Some(&finding.id.benchmark),
                metric: Some(&finding.id.metric),
                value: finding.value,
                unit: unit.as_deref(),
                better: better.as_deref(),
                runs: Some(finding.runs as i64),
                mean: finding.mean,
                sd: finding.sd,
                method: finding.method.as_deref(),
                verdict: verdict.as_deref(),
                against: finding.against.map(|against| {
                    if against == Reference::Base {
                        "base"
                    } else {
                        "baseline"
                    }
                }),
                baseline: finding.baseline,
                change: finding.change,
                threshold: finding.threshold,
                accepted_from: finding.accepted_from,
                accepted: finding.accepted.as_deref(),
                ..shared
            });
        let mut rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            rows.push(shared);
        }
        table::encode(&rows)
    }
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
