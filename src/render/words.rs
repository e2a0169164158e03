//! The phrases that every human-readable report shares.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::model::text::{clipped, printable, round_to, short_commit};
use crate::model::{Clocks, Finding, Outcome, Reference, Report, Unit, Verdict};

/// How a null subtype is shown.
const ANY: &str = "any";
/// The longest id in a headline, in characters. A commit status holds only 140 in all.
const HEADLINE_ID: usize = 60;

/// A change with its sign, to about the precision that it can have.
pub fn signed_percent(change: f64) -> String {
    match change * 100.0 {
        huge if huge.abs() >= 1e5 => format!("{huge:+.0e}%"),
        none if none.abs() < 0.005 => "+0.00%".into(),
        small if small.abs() < 0.995 => format!("{small:+.2}%"),
        percent => format!("{percent:+.1}%"),
    }
}

/// A finding's change. No percentage describes one from zero.
pub fn change(finding: &Finding) -> Option<String> {
    match finding.change? {
        change if change > 0.0 && finding.baseline == Some(0.0) => Some("from 0".into()),
        change => Some(signed_percent(change)),
    }
}

/// A change without its sign.
pub fn amount(change: f64) -> String {
    signed_percent(change)[1..].into()
}

/// The interval of a change.
pub fn span((low, high): (f64, f64)) -> String {
    format!("{} to {}", signed_percent(low), signed_percent(high))
}

/// Formats a threshold or a noise level as a percentage.
pub fn percent(fraction: f64) -> String {
    format!("{}%", round_to(fraction * 100.0, 3))
}

/// The device and the state of its clocks.
pub fn setting(report: &Report) -> String {
    let subtype = subtype(report);
    let device = match (report.conditions.clocks, report.conditions.sm_mhz) {
        (Clocks::Unknown, _) => subtype.into(),
        (Clocks::Unlocked, Some((low, high))) if low == high => {
            format!("{subtype}, clocks unlocked ({low} MHz)")
        }
        (Clocks::Unlocked, Some((low, high))) => {
            format!("{subtype}, clocks unlocked ({low}-{high} MHz)")
        }
        (clocks, _) if report.conditions.locked_by_administrator => {
            format!(
                "{subtype}, clocks {} by an administrator",
                clocks.describe()
            )
        }
        (clocks, _) => format!("{subtype}, clocks {}", clocks.describe()),
    };
    report.base.as_ref().map_or(device.clone(), |base| {
        format!("{device}, against {}", short_commit(base))
    })
}

/// The subtype that a report is of.
pub fn subtype(report: &Report) -> &str {
    report
        .subtype
        .as_ref()
        .map_or("unknown device", |subtype| subtype.as_str())
}

/// A label that distinguishes a report from the others in its fleet.
pub fn label(report: &Report) -> String {
    let parts = [
        Some(subtype(report).into()),
        report.stage.clone(),
        report.shard.map(|shard| shard.to_string()),
    ];
    parts
        .into_iter()
        .flatten()
        .collect::<Vec<String>>()
        .join(" ")
}

/// Whether a finding is unclear and fails the check all the same.
pub fn is_blocking(finding: &Finding) -> bool {
    finding.blocks && finding.verdict == Verdict::Unclear
}

/// Whether a finding fails the check, and so has to stand out.
pub fn is_failing(finding: &Finding) -> bool {
    is_blocking(finding)
        || matches!(
            finding.verdict,
            Verdict::Regressed | Verdict::Failed | Verdict::Missing
        )
}

/// A finding's verdict as people see it.
pub fn verdict(finding: &Finding) -> String {
    if is_blocking(finding) {
        format!("{} (blocks)", finding.verdict)
    } else {
        finding.verdict.to_string()
    }
}

/// The verdicts of some reports, the weakest bound of a pass, and the results that the change drops.
pub fn summary(reports: &[Report]) -> String {
    let mut text = tally(reports.iter().flat_map(|report| &report.results));
    let results = reports.iter().flat_map(|report| &report.results);
    let weakest = results.filter_map(|it| it.at_most).reduce(f64::max);
    if let Some(weakest) = weakest.filter(|_| reports.iter().all(|it| it.outcome == Outcome::Pass))
    {
        text += &format!(
            "; at most {} worse",
            percent((weakest * 1000.0 - 1e-3).ceil().abs() / 1000.0)
        );
    }
    let dropped: IndexSet<_> = reports.iter().flat_map(|report| &report.dropped).collect();
    if let Some(first) = dropped.first() {
        let name = first.to_string();
        text += &format!("; dropped: {}", printable(&clipped(&name, HEADLINE_ID)));
    }
    if dropped.len() > 1 {
        text += &format!(" and {} more", dropped.len() - 1);
    }
    text
}

/// The geometric mean of a report's changes, if it has enough of them.
pub fn geometric_mean(report: &Report) -> Option<String> {
    let suite = report.suite_change()?;
    Some(format!(
        "Geometric mean of {} timings: {} in time; {} got worse",
        suite.timings,
        signed_percent(suite.change),
        suite.worse
    ))
}

/// Counts the verdicts, as in "1 regressed, 2 unclear (1 blocking), 3 pass".
pub fn tally<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let mut counts = BTreeMap::new();
    let mut blocking = 0;
    for finding in findings {
        *counts.entry(finding.verdict).or_insert(0) += 1;
        if is_blocking(finding) {
            blocking += 1;
        }
    }
    let mut parts = Vec::new();
    for (verdict, count) in counts {
        if verdict == Verdict::Unclear && blocking > 0 {
            parts.push(format!("{count} {verdict} ({blocking} blocking)"));
        } else {
            parts.push(format!("{count} {verdict}"));
        }
    }
    if parts.is_empty() {
        "no results".into()
    } else {
        parts.join(", ")
    }
}

/// One scale for all of a finding's figures, so that they compare at a glance.
pub fn scale(finding: &Finding) -> Option<Unit> {
    Some(
        finding
            .unit
            .as_ref()?
            .fitting(finding.baseline.or(finding.value)?),
    )
}

/// A finding's value and baseline, with their unit.
pub fn amounts(finding: &Finding) -> [Option<String>; 2] {
    let unit = scale(finding);
    [finding.value, finding.baseline].map(|value| {
        unit.as_ref()
            .zip(value)
            .map(|(unit, x)| format!("{} {unit}", unit.number(x)))
    })
}

/// "2.958 TB/s (88%)": a kernel's rates, with their shares of the card's peak.
pub fn throughput(finding: &Finding) -> Option<String> {
    let (details, seconds) = (&finding.details, finding.value?);
    let rate = |amount: Option<f64>, peak: Option<f64>, unit: &str| {
        let rate = amount? / seconds;
        let share = peak
            .map(|peak| format!(" ({:.0}%)", 100.0 * rate / peak))
            .unwrap_or_default();
        Some(unit.parse::<Unit>().ok()?.show(rate) + &share)
    };
    let rates = [
        rate(details.bytes, details.peak_bytes_per_second, "B/s"),
        rate(details.flops, details.peak_flops_per_second, "FLOP/s"),
    ];
    rates
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first}, {second}"))
}

/// A finding as one sentence.
pub fn describe(finding: &Finding) -> String {
    let figures = match (amounts(finding), finding.change.zip(finding.threshold)) {
        ([Some(value), Some(baseline)], Some((change, threshold))) => {
            format!(
                ", {value} against {baseline} ({}; the threshold is {})",
                signed_percent(change),
                percent(threshold)
            )
        }
        ([Some(value), _], _) => format!(", {value}"),
        _ => String::new(),
    };
    let note = finding
        .note
        .as_ref()
        .map(|note| format!("; {note}"))
        .unwrap_or_default();
    format!("{}: {}{figures}{note}", finding.id, verdict(finding))
}

/// "184.4 ± 0.31", in a scaled unit that is named elsewhere.
pub fn mean_and_sd(unit: &Unit, mean: f64, sd: f64) -> String {
    format!("{} ± {}", unit.number(mean), round_to(unit.express(sd), 2))
}

/// What a finding was compared with: the base commit, or the subtype of a baseline.
pub fn source(finding: &Finding) -> Option<String> {
    finding
        .baseline
        .map(|_| match (finding.against, &finding.baseline_subtype) {
            (Some(Reference::Base), _) => "base commit".into(),
            (_, subtype) => subtype.as_ref().map_or(ANY.into(), ToString::to_string),
        })
}

/// How a change moves a baseline, if it does.
pub fn acceptance(finding: &Finding) -> Option<String> {
    let unit = finding.unit.as_ref().filter(|_| finding.is_accepted())?;
    let mut how = match (finding.accepted_from, finding.baseline) {
        (Some(from), Some(to)) => {
            format!(
                "moves its baseline from {} to {} ({})",
                unit.show(from),
                unit.show(to),
                signed_percent(to / from - 1.0)
            )
        }
        (Some(from), None) => format!("moves its baseline from {}", unit.show(from)),
        (None, _) => "sets its baseline".into(),
    };
    if let (Some(value), Some(base)) = (finding.value, finding.base) {
        let change = signed_percent(value / base - 1.0);
        how += &format!(", and measures {change} against the base commit");
    }
    let why = finding
        .accepted
        .as_ref()
        .map(|reason| format!(", because: {reason}"))
        .unwrap_or_default();
    Some(format!("{}: this change {how}{why}", finding.id))
}
