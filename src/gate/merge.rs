//! One outcome for the reports of a fleet.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use crate::model::text::{is_commit, short_commit};
use crate::model::{Fleet, Narrowing, Outcome, Report, Shard, Subtype, Verdict};
use crate::plan::Job;

/// Joins reports. `required` jobs must be among them; `problems` are those met in gathering them.
pub fn merge(reports: Vec<Report>, required: &[Job], mut problems: Vec<String>) -> Fleet {
    let stages: BTreeSet<&str> = reports
        .iter()
        .filter_map(|report| report.stage.as_deref())
        .collect();
    // For a stage that has any report, `absent_shards` finds the shards that are missing.
    let absent = required
        .iter()
        .filter(|job| job.shard.index == 1 && !stages.contains(job.stage.as_str()));
    problems.extend(absent.map(|job| format!("stage {} has no report", job.stage)));
    let filtered = reports
        .iter()
        .filter(|report| report.narrowed_by.contains(&Narrowing::Filter))
        .filter_map(|report| report.stage.as_ref());
    let filtered = filtered.filter(|stage| required.iter().any(|job| job.stage == **stage));
    problems
        .extend(filtered.map(|stage| format!("stage {stage} ran only in part, under --filter")));
    problems.extend(absent_shards(&reports));
    problems.extend(unlike_shards(&reports));
    let commits: BTreeSet<_> = reports
        .iter()
        .filter_map(|report| report.conditions.facts.commit.as_deref())
        .collect();
    if commits.len() > 1 {
        let commits: Vec<_> = commits.into_iter().map(short_commit).collect();
        problems.push(format!(
            "the reports are of different commits: {}",
            commits.join(", ")
        ));
    }

    let outcomes: Vec<_> = reports
        .iter()
        .map(|report| counted(report, &reports))
        .collect();
    let mut outcome = outcomes.iter().copied().max().unwrap_or(Outcome::Broken);
    if outcome == Outcome::Pass && !reports.iter().any(Report::is_settled) {
        problems.push("nothing was compared".into());
    }
    let problems = Vec::from_iter(IndexSet::<_>::from_iter(problems));
    if !problems.is_empty() {
        outcome = outcome.max(Outcome::Broken);
    }
    let mut order: Vec<_> = outcomes.into_iter().zip(reports).collect();
    order.sort_by(|(a, x), (b, y)| {
        (b, &x.subtype, &x.stage, x.shard).cmp(&(a, &y.subtype, &y.stage, y.shard))
    });
    let reports: Vec<Report> = order.into_iter().map(|(_, report)| report).collect();
    let changes = reports
        .iter()
        .map(|report| &report.changes)
        .max_by_key(|changes| changes.len());
    Fleet {
        version: Report::VERSION,
        outcome,
        problems,
        changes: changes.cloned().unwrap_or_default(),
        reports,
    }
}

/// A report's outcome within its fleet. Its verdicts outrank the outcome that it states.
fn counted(report: &Report, fleet: &[Report]) -> Outcome {
    if report.count(Verdict::Regressed) > 0 {
        return Outcome::Regression;
    }
    if report.results.iter().any(|finding| finding.blocks) {
        return Outcome::Unfit;
    }
    if report.outcome == Outcome::Cancelled {
        return Outcome::Broken;
    }
    // A shard that settled nothing is no failure if the undivided suite would have passed.
    let is_shard = report.shard.is_some_and(|shard| shard != Shard::WHOLE);
    let all_skipped = report.count(Verdict::Skipped) == report.results.len();
    let makes_up_for_it = |other: &Report| {
        other.stage == report.stage
            && (all_skipped || other.subtype == report.subtype)
            && other.is_settled()
    };
    if report.inconclusive && is_shard && fleet.iter().any(makes_up_for_it) {
        return Outcome::Pass;
    }
    let has_failures = report.count(Verdict::Failed) + report.count(Verdict::Missing) > 0;
    if report.outcome == Outcome::Pass && (has_failures || !report.is_settled()) {
        return Outcome::Broken;
    }
    report.outcome
}

/// Shards of one suite may land on different subtypes, or a suite be run once on each. Either way,
/// every shard must have been run on as many subtypes as any other.
fn absent_shards(reports: &[Report]) -> Vec<String> {
    type Seen<'a> = BTreeMap<Shard, BTreeSet<Option<&'a Subtype>>>;
    let mut suites: BTreeMap<(Option<&str>, u32), Seen> = BTreeMap::new();
    for (report, shard) in reports
        .iter()
        .filter_map(|report| Some((report, report.shard?)))
    {
        let suite = suites
            .entry((report.stage.as_deref(), shard.count))
            .or_default();
        suite
            .entry(shard)
            .or_default()
            .insert(report.subtype.as_ref());
    }
    let (mut absent, none) = (Vec::new(), BTreeSet::new());
    for ((stage, count), seen) in &suites {
        let fullest = seen
            .values()
            .max_by_key(|subtypes| subtypes.len())
            .unwrap_or(&none);
        for shard in Shard::all(*count) {
            let subtypes = seen.get(&shard).unwrap_or(&none);
            if subtypes.len() < fullest.len() {
                let of = stage
                    .map(|name| format!(" of stage {name}"))
                    .unwrap_or_default();
                let on = match fullest.difference(subtypes).flatten().next() {
                    Some(subtype) if fullest.len() > 1 => format!(" on {subtype}"),
                    _ => String::new(),
                };
                absent.push(format!("shard {shard}{of} has no report{on}"));
            }
        }
    }
    absent
}

/// The shards of one suite add up to a verdict only if all had the same base commit and the same narrowing.
fn unlike_shards(reports: &[Report]) -> Vec<String> {
    let mut first_of_suite: BTreeMap<_, (&Report, Shard)> = BTreeMap::new();
    let mut problems = Vec::new();
    for report in reports {
        let Some(shard) = report.shard else { continue };
        let suite = (report.stage.as_deref(), shard.count);
        let (first, its_shard) = *first_of_suite.entry(suite).or_insert((report, shard));
        let bases = first.base.as_deref().zip(report.base.as_deref());
        let how = if bases.is_some_and(|(a, b)| a != b && is_commit(a) && is_commit(b)) {
            "ran against different commits"
        } else if first.narrowed_by != report.narrowed_by {
            "differ in --filter or --tag"
        } else {
            continue;
        };
        if its_shard != shard {
            problems.push(format!("the shards {its_shard} and {shard} {how}"));
        }
    }
    problems
}
