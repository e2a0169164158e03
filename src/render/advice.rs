//! What to do after a check.

use std::collections::HashSet;

use super::words::{amount, is_blocking};
use super::{commands, rules};
use crate::model::text::count;
use crate::model::{Change, Finding, MetricId, Outcome, Report, Verdict};

/// The most dropped results that a step names. The JSON has them all.
const NAMED: usize = 10;

/// One sentence of advice. Its commands are kept apart, so that no format shortens or alters them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Advice {
    /// The sentence up to its commands, without a full stop.
    pub text: String,
    /// The commands that end it.
    pub commands: Vec<String>,
    /// Lines for the config, which follow the sentence.
    pub config: Option<String>,
}

impl Advice {
    fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            commands: Vec::new(),
            config: None,
        }
    }

    /// A step that ends with the commands which take `findings` into the baselines.
    fn rebaseline(text: impl Into<String>, report: &Report, findings: &[&Finding]) -> Self {
        Self {
            commands: commands::rebaseline(report, findings),
            ..Self::new(text)
        }
    }

    /// The whole sentence, given how a format writes prose and a command.
    pub fn written(
        &self,
        prose: impl Fn(&str) -> String,
        command: impl Fn(&str) -> String,
    ) -> String {
        let text = prose(&self.text);
        if self.commands.is_empty() {
            return format!("{text}.");
        }
        let commands: Vec<_> = self.commands.iter().map(|it| command(it)).collect();
        format!("{text} {}.", commands.join(" and "))
    }
}

/// What to do next, most pressing first. It is empty if there is nothing to do.
///
/// `edits` are those of the change under test, which a fleet knows of even if this report does not.
pub fn next_steps(report: &Report, edits: &[Change]) -> Vec<Advice> {
    if report.outcome == Outcome::Cancelled {
        return vec![Advice::new(
            "The check was stopped before its end; run it again",
        )];
    }
    let mut steps = for_failures(report);
    steps.extend(for_other_verdicts(report));
    if steps.is_empty() && report.outcome != Outcome::Pass {
        steps.push(Advice::new("Deal with the errors above, and check again"));
    }
    let unpaired = report
        .results
        .iter()
        .filter(|it| report.base.is_some() && it.verdict == Verdict::Pass && it.base.is_none());
    let unpaired = unpaired.count();
    if unpaired > 0 {
        steps.push(Advice::new(format!(
            "The base commit gave no figure for {}, which passed by a baseline alone; see that the base can run, unless this change adds the benchmark",
            count(unpaired, "result")
        )));
    }
    if !report.dropped.is_empty() && report.count(Verdict::Missing) == 0 {
        steps.push(for_dropped(&report.dropped));
    }
    if !edits.is_empty() {
        let edits = count(edits.len(), "edit");
        steps.push(Advice::new(format!(
            "A reviewer should look at the {edits} that this change makes to its own gate"
        )));
    }
    if let Some(table) = &report.invocation.config {
        steps.push(Advice {
            config: Some(table.clone()),
            ..Advice::new("To keep this benchmark, add it to perf-gate.toml")
        });
    }
    steps
}

/// The findings with a verdict, except those that block.
fn with_verdict(report: &Report, verdict: Verdict) -> Vec<&Finding> {
    let findings = report.results.iter();
    findings
        .filter(|it| it.verdict == verdict && !is_blocking(it))
        .collect()
}

/// The steps for what fails a check.
fn for_failures(report: &Report) -> Vec<Advice> {
    let mut steps = Vec::new();
    let regressed = with_verdict(report, Verdict::Regressed);
    if !regressed.is_empty() {
        let text = "Fix the regression or, if it is intended, accept it with";
        steps.push(Advice::rebaseline(text, report, &regressed));
    }
    let is_faulty = !report.conditions.faults.is_empty();
    if is_faulty {
        steps.push(Advice::new(
            "Fix this runner, or use another; `perf-gate device` shows its state",
        ));
    }
    if !report.unreadable.is_empty() {
        steps.push(Advice::new("Fix the result files that could not be read"));
    }
    if report.count(Verdict::Failed) > 0 {
        steps.push(Advice::new(
            "Fix what failed; the errors above give the cause",
        ));
    }
    // A fault or an unreadable file explains missing results, and their baselines should stay.
    let (missing, lost): (Vec<_>, Vec<_>) = with_verdict(report, Verdict::Missing)
        .into_iter()
        .partition(|it| it.baseline.is_some());
    if !lost.is_empty() {
        let results = count(lost.len(), "missing result");
        steps.push(Advice::new(format!(
            "Bring back {results}, or declare the loss with the line above"
        )));
    }
    if !missing.is_empty() && !is_faulty && report.unreadable.is_empty() {
        let results = count(missing.len(), "missing result");
        let text = format!("Bring back {results}, or drop the baselines with");
        steps.push(Advice::rebaseline(text, report, &missing));
    }
    let blocking: Vec<_> = report.results.iter().filter(|it| is_blocking(it)).collect();
    if !blocking.is_empty() {
        let text = format!(
            "Settle {}, probably past the threshold: allow more runs as the notes say, \
             fix the slowdown, or accept it with",
            count(blocking.len(), "blocking result")
        );
        steps.push(Advice::rebaseline(text, report, &blocking));
    }
    steps
}

/// The steps for verdicts that let a check pass.
fn for_other_verdicts(report: &Report) -> Vec<Advice> {
    let mut steps = Vec::new();
    let mut unclear = with_verdict(report, Verdict::Unclear);
    // The fix of a case will change its other metrics too.
    let regressed = with_verdict(report, Verdict::Regressed);
    let to_fix: HashSet<_> = regressed.iter().map(|it| &it.id.benchmark).collect();
    unclear.retain(|it| !to_fix.contains(&it.id.benchmark) && !it.was_left_for_gpu());
    if !unclear.is_empty() {
        let results = count(unclear.len(), "unclear result");
        steps.push(Advice::new(format!("Settle {results} as the notes say")));
    }
    if let Some(rules) = rules::for_noisy_cases(report) {
        steps.push(Advice {
            config: Some(rules),
            ..Advice::new("If the noise cannot be cured, add this to the config on the base branch")
        });
    }
    if let Some(suite) = report.suite_change()
        && suite.is_broad_slowdown()
        && report.outcome == Outcome::Pass
        && report.count(Verdict::Inherited) == 0
    {
        let cause = if report.base.is_some() {
            "look for a cost that they share"
        } else {
            "`--against` tells this change from the card"
        };
        steps.push(Advice::new(format!(
            "The suite is {} slower as a whole, though no case failed: {cause}",
            amount(suite.change)
        )));
    }
    if report.count(Verdict::Inherited) > 0 {
        steps.push(Advice::new(
            "What is inherited predates this change: fix or rebaseline it on the base branch",
        ));
    }
    let new = with_verdict(report, Verdict::New);
    if !new.is_empty() {
        let text = format!("Record {} with", count(new.len(), "new baseline"));
        steps.push(Advice::rebaseline(text, report, &new));
    }
    let improved = with_verdict(report, Verdict::Improved);
    if !improved.is_empty() {
        steps.push(Advice::rebaseline("Keep the gain with", report, &improved));
    }
    steps
}

fn for_dropped(dropped: &[MetricId]) -> Advice {
    let mut names: Vec<_> = dropped
        .iter()
        .take(NAMED)
        .map(ToString::to_string)
        .collect();
    if dropped.len() > NAMED {
        names.push(format!("and {} more", dropped.len() - NAMED));
    }
    Advice::new(format!(
        "A reviewer should agree to the loss of {} that only the base commit has: {}",
        count(dropped.len(), "result"),
        names.join(", ")
    ))
}
