//! Why each slowdown of a report happened, in the sentences that every format shows.

use super::diff::{self, short_name};
use super::words::signed_percent;
use crate::model::text::{clipped, round_to, short_commit};
use crate::model::{
    AlongAxis, CauseKind, EntryInputs, Explanation, Finding, MetricId, Moved, PackageChange,
    Report, SlowdownCause, Unit,
};

/// The most results that get an account, and the most items of a list in one. The JSON has them all.
const MOST_ACCOUNTS: usize = 10;
const MOST_ITEMS: usize = 5;
const MOST_PACKAGES: usize = 12;
/// What no cause explains is worth a line from this share on.
const NOTABLE_SHARE: f64 = 0.05;

/// All that a report knows of why one result got slower. Names in its lines are in backticks.
pub struct Account<'a> {
    pub id: &'a MetricId,
    /// Its traced explanation, if it has one.
    pub explanation: Option<&'a Explanation>,
    /// The causes, and then the context.
    pub lines: Vec<String>,
}

/// The accounts of a report's worst results, for those of which anything is known.
pub fn accounts(report: &Report) -> Vec<Account<'_>> {
    let mut accounts = Vec::new();
    for finding in &report.results {
        let explanation = report.explanations.iter().find(|it| it.id == finding.id);
        let mut lines = explanation.map(lines).unwrap_or_default();
        lines.extend(packages(report, finding));
        lines.extend(context(finding));
        if !lines.is_empty() {
            accounts.push(Account {
                id: &finding.id,
                explanation,
                lines,
            });
        }
        if accounts.len() == MOST_ACCOUNTS {
            break;
        }
    }
    accounts
}

/// The packages and the libraries that differ between the sides of a slowdown.
fn packages(report: &Report, finding: &Finding) -> Option<String> {
    let is_its_entry = |entry: &&EntryInputs| finding.id.owners().any(|it| it == entry.benchmark);
    let all = &report.inputs.iter().find(is_its_entry)?.packages;
    let described = |PackageChange { name, base, head }: &PackageChange| match (base, head) {
        (Some(base), Some(head)) => format!("`{name}` went from {base} to {head}"),
        (None, Some(head)) => format!("`{name}` {head} is new"),
        _ => format!("`{name}` is gone"),
    };
    let mut listed: Vec<_> = all.iter().take(MOST_PACKAGES).map(described).collect();
    if all.len() > MOST_PACKAGES {
        listed.push(format!("and {} more", all.len() - MOST_PACKAGES));
    }
    (finding.is_slowdown() && !all.is_empty())
        .then(|| format!("dependencies differ too: {}", listed.join(", ")))
}

/// The commits between the two sides, a line each.
pub fn commits(report: &Report) -> Vec<String> {
    let listed = report.commits.iter().take(MOST_ITEMS);
    let mut lines: Vec<_> = listed
        .map(|it| format!("{} {}", short_commit(&it.id), clipped(&it.subject, 100)))
        .collect();
    if report.commits.len() > MOST_ITEMS {
        lines.push(
            "... and earlier ones, among which `perf-gate bisect` can find the culprit".into(),
        );
    }
    lines
}

/// A share of a slowdown, to a whole percent.
pub fn share(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A sentence for each cause, then what is left, then the kernels that differ in the binaries.
pub fn lines(explanation: &Explanation) -> Vec<String> {
    let mut lines = Vec::new();
    for (rank, cause) in explanation.causes.iter().enumerate() {
        let of = if rank == 0 { " of the slowdown" } else { "" };
        lines.push(format!(
            "{}{of} is in {}: {}",
            share(cause.share),
            subject(cause),
            evidence(cause)
        ));
    }
    if !explanation.causes.is_empty() && explanation.unexplained >= NOTABLE_SHARE {
        lines.push(format!("{} is unexplained", share(explanation.unexplained)));
    }
    lines.extend(explanation.note.iter().map(|note| format!("Note: {note}")));
    for kernel in explanation.kernels.iter().take(MOST_ITEMS) {
        lines.push(format!("In its binaries, {}", diff::describe(kernel)));
    }
    if explanation.kernels.len() > MOST_ITEMS {
        lines.push("More kernels differ in its binaries; `perf-gate diff` lists them".into());
    }
    lines
}

/// What a cause is, as it follows "is in".
pub fn subject(cause: &SlowdownCause) -> String {
    let name = short_name(&cause.name);
    match cause.kind {
        CauseKind::Kernel => format!("`{name}`"),
        CauseKind::Launches => format!("more launches of `{name}`"),
        CauseKind::NewKernel => format!("the new kernel `{name}`"),
        CauseKind::Copy if name == "memset" => "memsets".into(),
        CauseKind::Copy => format!("copies from {name}"),
        CauseKind::Allocation => format!("allocations, as by `{name}`"),
        CauseKind::Sync => format!("waits for the GPU, as by `{name}`"),
        CauseKind::Host if cause.is_function() => format!("the Python function `{}`", cause.name),
        CauseKind::Host => "the host".into(),
    }
}

fn seconds(value: f64) -> String {
    if value == 0.0 {
        "0".into()
    } else {
        Unit::seconds().show(round_to(value, 3))
    }
}

fn evidence(cause: &SlowdownCause) -> String {
    let times = format!("{} to {}", seconds(cause.base), seconds(cause.head));
    let [before, after] = cause
        .counts
        .unwrap_or_default()
        .map(|count| round_to(count, 4));
    match cause.kind {
        CauseKind::Kernel => match diff::changes(&cause.changes) {
            changes if changes.is_empty() => format!("{times} a launch"),
            changes => format!("{times} a launch; {changes}"),
        },
        CauseKind::Launches => format!("{before} to {after} an iteration, which take {times}"),
        CauseKind::NewKernel => match &cause.replaces[..] {
            [] => format!("{} an iteration", seconds(cause.head)),
            [first, rest @ ..] => {
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", rest.len())
                };
                format!(
                    "{times} an iteration, in place of `{}`{more}",
                    short_name(first)
                )
            }
        },
        CauseKind::Copy => {
            let bytes: Unit = "B".parse().expect("a valid unit");
            let [from, to] = cause.bytes.unwrap_or_default().map(|size| bytes.show(size));
            format!("{before} to {after} an iteration, of {from} to {to}, which take {times}")
        }
        CauseKind::Allocation | CauseKind::Sync => {
            format!("{before} to {after} calls an iteration")
        }
        CauseKind::Host if cause.is_function() => format!("{times} a call, while profiled"),
        CauseKind::Host => {
            format!("the GPU's idle time went from {times} an iteration, while traced")
        }
    }
}

fn context(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if !finding.moved.is_empty() {
        let moved = |Moved {
                         metric,
                         unit,
                         base,
                         head,
                     }: &Moved| {
            let [base, head] =
                [base, head].map(|value| unit.show(*value).replace(" (no unit)", ""));
            format!("`{metric}` {base} to {head}")
        };
        lines.push(format!(
            "Also moved: {}",
            Vec::from_iter(finding.moved.iter().map(moved)).join(", ")
        ));
    }
    for AlongAxis { axis, changes } in &finding.along {
        let points = changes
            .iter()
            .map(|(value, change)| format!("{} at {value}", signed_percent(*change)));
        let axis = if axis.is_empty() {
            "its argument".into()
        } else {
            format!("`{axis}`")
        };
        lines.push(format!(
            "Along {axis}: {}",
            Vec::from_iter(points).join(", ")
        ));
    }
    lines
}
