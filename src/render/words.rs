//! The phrases that every human-readable report shares.

use crate::model::text::{count, round_to};
use crate::model::{Clocks, Finding, Outcome, Report, Verdict};

/// A change with its sign, to about the precision that it can have.
pub fn signed_percent(change: f64) -> String {
    match change * 100.0 {
        huge if huge.abs() >= 1e5 => format!("{huge:+.0e}%"),
        small if small.abs() < 0.995 => format!("{small:+.2}%"),
        percent => format!("{percent:+.1}%"),
    }
}

/// A threshold or a noise.
pub fn percent(fraction: f64) -> String {
    format!("{}%", round_to(fraction * 100.0, 3))
}

/// The device and the state of its clocks.
pub fn setting(report: &Report) -> String {
    let subtype = report.subtype.as_ref().map_or("unknown device", |subtype| subtype.as_str());
    match (report.conditions.clocks, report.conditions.sm_mhz) {
        (Clocks::Unknown, _) => subtype.into(),
        (Clocks::Unlocked, Some((low, high))) if low == high => {
            format!("{subtype}, clocks unlocked ({low} MHz)")
        }
        (Clocks::Unlocked, Some((low, high))) => format!("{subtype}, clocks unlocked ({low}-{high} MHz)"),
        (clocks, _) => format!("{subtype}, clocks {}", clocks.describe()),
    }
}

/// "1 regressed, 3 pass", from findings that are sorted by verdict.
pub fn tally(findings: &[Finding]) -> String {
    let groups = findings.chunk_by(|a, b| a.verdict == b.verdict);
    let parts: Vec<_> = groups.map(|group| format!("{} {}", group.len(), group[0].verdict)).collect();
    if parts.is_empty() { "no results".into() } else { parts.join(", ") }
}

/// Quotes a word for a POSIX shell.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=,:".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// What to do next, most pressing first. Never empty.
pub fn next_steps(report: &Report) -> Vec<String> {
    if report.outcome == Outcome::Cancelled {
        return vec!["The check was stopped before its end; run it again.".into()];
    }
    let filter = |verdict| {
        let mut names =
            report.results.iter().filter(|finding| finding.verdict == verdict).map(|f| &f.id.benchmark);
        let first = names.next();
        first
            .filter(|first| names.all(|name| name == *first))
            .map(|only| format!(" --filter {}", shell_word(only)))
    };
    let rebaseline = |verdict| format!("`perf-gate rebaseline{}`", filter(verdict).unwrap_or_default());
    let step =
        |verdict, text: &dyn Fn(usize) -> String| Some(report.count(verdict)).filter(|n| *n > 0).map(text);
    let faulty = !report.conditions.faults.is_empty();
    let steps = [
        step(Verdict::Regressed, &|_| {
            format!(
                "Fix the regression or, if it is intended, accept it with {}.",
                rebaseline(Verdict::Regressed)
            )
        }),
        faulty.then(|| "Mend this runner, or use another; `perf-gate device` shows its state.".into()),
        step(Verdict::Failed, &|_| "Fix what failed; the errors above give the cause.".into()),
        step(Verdict::Missing, &|n| {
            format!(
                "Bring back {}, or remove their baselines with `perf-gate rebaseline --prune`.",
                count(n, "missing result")
            )
        })
        .filter(|_| !faulty),
        step(Verdict::Unclear, &|n| format!("Settle {} as the notes above say.", count(n, "unclear result"))),
        step(Verdict::New, &|n| {
            format!("Record {} with {}.", count(n, "new baseline"), rebaseline(Verdict::New))
        }),
        step(Verdict::Improved, &|_| format!("Keep the gain with {}.", rebaseline(Verdict::Improved))),
    ];
    let mut steps: Vec<String> = steps.into_iter().flatten().collect();
    if steps.is_empty() {
        let passed = report.outcome == Outcome::Pass;
        steps.push(
            if passed { "Nothing to do." } else { "Deal with the errors above, and check again." }.into(),
        );
    }
    steps
}
