//! Holds a runner's report to the base branch's thresholds. The job that made it is not trusted.

use super::Policy;
use super::comparison::Threshold;
use super::constants::ROUNDING;
use super::trust::governing;
use crate::model::{Baseline, Finding, Outcome, Report, Verdict};
use crate::plan::{CommitSettings, Date, Selection};

/// Judges again whatever a runner let through at a looser threshold than `trusted` sets.
pub fn enforce(report: &mut Report, trusted: &CommitSettings, today: &Date) {
    let selection = Selection::default();
    let rules = trusted.plan.rules_in_force(report.subtype.as_ref(), today);
    let policy = Policy {
        rules: &rules,
        ..Policy::new(&trusted.plan, &selection)
    };
    let mut was_loosened = false;
    for finding in &mut report.results {
        let baseline = governing(trusted, report.subtype.as_ref(), &finding.id, None);
        let is_known = baseline.is_some() || trusted.plan.owner(&finding.id).is_some();
        if finding.quarantined && policy.quarantine(&finding.id).is_none() {
            finding.quarantined = false;
            finding.verdict = Verdict::Unclear;
            finding.blocks = finding.worsening() > finding.threshold.unwrap_or(f64::INFINITY);
            finding.note = Some("the base branch does not have it in quarantine".into());
            was_loosened = true;
        }
        if is_known && matches!(finding.verdict, Verdict::Pass | Verdict::Unclear) {
            was_loosened |= tighten(finding, baseline, &policy);
        }
    }
    if was_loosened {
        let warning = "the runner used looser thresholds than the base branch sets; those apply";
        report.warnings.push(warning.into());
        report.sort();
    }
    if report.count(Verdict::Regressed) > 0 {
        report.outcome = report.outcome.max(Outcome::Regression);
    } else if report.results.iter().any(|finding| finding.blocks) {
        report.outcome = report.outcome.max(Outcome::Unfit);
    }
}

/// Applies the trusted threshold, and says whether it was tighter than the finding's own.
fn tighten(finding: &mut Finding, baseline: Option<&Baseline>, policy: &Policy) -> bool {
    let (Some(unit), Some(better), Some(reference), Some(used)) = (
        &finding.unit,
        finding.better,
        finding.baseline,
        finding.threshold,
    ) else {
        return false;
    };
    let relative = policy.threshold(&finding.id, baseline, finding.method.as_deref());
    let threshold = Threshold::new(unit, better, baseline, relative).share_of(reference);
    if used <= threshold + ROUNDING {
        return false;
    }
    finding.threshold = Some(threshold);
    if finding.worsening() > threshold + ROUNDING {
        let may_be_noise = finding
            .interval
            .is_some_and(|(low, high)| low <= 0.0 && high >= 0.0);
        finding.verdict = if may_be_noise {
            Verdict::Unclear
        } else {
            Verdict::Regressed
        };
        // The runner stopped measuring as soon as its own threshold was met.
        finding.blocks = may_be_noise;
        finding.note = Some("it is past the base branch's threshold".into());
    }
    true
}
