//! The commands that reports suggest. Each works when it is pasted into a shell.

use indexmap::IndexSet;

use super::words::is_blocking;
use crate::model::{Finding, Invocation, Reference, Report, Verdict};
use crate::plan::Selection;

/// A command names at most this many benchmarks. Nobody would read a longer one.
const MOST_FILTERS: usize = 50;
/// The flags of a check that choose its benchmarks. `rebaseline` takes them too.
const SELECTION_FLAGS: [&str; 4] = ["--filter", "--tag", "--stage", "--shard"];

/// Quotes and joins words into a command line for a POSIX shell.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words
        .into_iter()
        .map(|word| shell_escape::unix::escape(word.into()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The words that give a flag its value, even one that looks like a flag itself.
pub fn option(flag: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        vec![format!("{flag}={value}")]
    } else {
        vec![flag.into(), value.into()]
    }
}

/// The command that repeats a check.
pub fn check(report: &Report) -> String {
    let Invocation { project, check, .. } = &report.invocation;
    ending_in_command(
        [&["perf-gate".into(), "check".into()], &project[..], check].concat(),
        report,
    )
}

/// A command line, with the command that the check had after `--`.
fn ending_in_command(mut words: Vec<String>, report: &Report) -> String {
    if !report.invocation.command.is_empty() {
        words.push("--".into());
        words.extend_from_slice(&report.invocation.command);
    }
    command_line(words.iter().map(String::as_str))
}

/// The commands that take some of a report's findings into the baselines.
///
/// One command writes one subtype's baselines, so those of the null subtype need their own.
pub fn rebaseline(report: &Report, findings: &[&Finding]) -> Vec<String> {
    let with_own_baselines: IndexSet<&str> = report
        .results
        .iter()
        .filter(|finding| finding.baseline_subtype.is_some())
        .map(|finding| finding.id.benchmark.as_str())
        .collect();
    let mut of_subtype = Vec::new();
    let mut of_any = Vec::new();
    for &finding in findings {
        let has_null_baseline = finding.baseline.is_some()
            && finding.baseline_subtype.is_none()
            && finding.against != Some(Reference::Base);
        // A rebaseline writes all of a benchmark's metrics, and a figure that belongs to one
        // subtype must not become every device's. Only a removal has no other way.
        let is_mixed = with_own_baselines.contains(finding.id.benchmark.as_str());
        if has_null_baseline && (!is_mixed || finding.verdict == Verdict::Missing) {
            of_any.push(finding);
        } else {
            of_subtype.push(finding);
        }
    }
    let mut commands = Vec::new();
    if !of_subtype.is_empty() {
        commands.push(one_rebaseline(report, &of_subtype, false));
    }
    if !of_any.is_empty() {
        commands.push(one_rebaseline(report, &of_any, true));
    }
    commands
}

fn one_rebaseline(report: &Report, findings: &[&Finding], any_subtype: bool) -> String {
    let mut words = vec!["perf-gate".to_string(), "rebaseline".into()];
    words.extend_from_slice(&report.invocation.project);

    let benchmarks: IndexSet<&str> = findings.iter().map(|it| it.id.benchmark.as_str()).collect();
    // The check's whole selection would put a subtype's own figures among those for every device.
    let must_name_each = any_subtype
        && report
            .results
            .iter()
            .any(|it| it.baseline_subtype.is_some());
    let names_each = benchmarks.len() <= MOST_FILTERS || must_name_each;
    if names_each {
        for benchmark in &benchmarks {
            let ids = report.results.iter().map(|finding| &finding.id);
            words.extend(option("--filter", &Selection::filter_for(benchmark, ids)));
        }
    } else {
        words.extend(selection_of(report));
    }

    if any_subtype {
        words.push("--any-subtype".into());
    }
    // The other metrics of the same benchmarks are measured too, and their pools have to stay.
    let is_selected = |it: &Finding| !names_each || benchmarks.contains(it.id.benchmark.as_str());
    if report.results.iter().any(|it| it.pooled && is_selected(it)) {
        words.push("--move-pool".into());
    }
    if findings.iter().any(|it| it.verdict == Verdict::Missing) {
        words.push("--prune".into());
    }
    // Without a reason, a baseline that is new or has not moved would leave the pair to decide.
    let needs_reason = |it: &&Finding| {
        it.against == Some(Reference::Base) && (it.verdict == Verdict::Regressed || is_blocking(it))
    };
    if findings.iter().any(needs_reason) {
        words.extend(option("--comment", "REASON"));
    }
    ending_in_command(words, report)
}

/// The flags by which a check chose its benchmarks.
fn selection_of(report: &Report) -> Vec<String> {
    let mut words = Vec::new();
    let mut given = report.invocation.check.iter();
    while let Some(flag) = given.next() {
        if SELECTION_FLAGS.contains(&flag.as_str())
            && let Some(value) = given.next()
        {
            words.extend(option(flag, value));
        }
    }
    words
}
